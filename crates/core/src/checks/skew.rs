//! Kubernetes' version skew policy and EKS's support dates, held against every hop.

use std::collections::BTreeMap;

use super::Facts;
use crate::{
    base::{Code, Finding, GroupName, Minor, text::listed},
    change::Change,
    cluster::{Node, Pool, Resource, SystemWorkload, support_warning},
    state::Ahead,
};

pub(super) fn check(facts: Facts<'_>, ahead: Ahead<'_>) -> Vec<Finding> {
    let mut findings = kubelets(facts, ahead);
    findings.extend(kube_proxy(facts, ahead));
    findings.extend(groups_left_behind(facts, ahead));
    findings.extend(fargate_left_behind(facts, ahead));
    findings.extend(support(facts, ahead));
    findings
}

/// The first control plane that does not support a component of `version`, which `moved_to` follows through the plan.
fn first_breach(
    ahead: Ahead<'_>,
    mut version: Minor,
    moved_to: impl Fn(&Change) -> Option<Minor>,
) -> Option<(Minor, Minor)> {
    // As after a rollback of the control plane alone, which going up again at once cures.
    let is_cured = matches!(ahead.changes().next(), Some(Change::ControlPlane { to, .. }) if *to == version);
    if version > ahead.from && !is_cured {
        return Some((version, ahead.from));
    }
    for change in ahead.changes() {
        match change {
            Change::ControlPlane { to, .. } if !version.may_serve(*to) => return Some((version, *to)),
            _ => version = moved_to(change).unwrap_or(version),
        }
    }
    None
}

/// Nodes of every kind count, and so does an empty group, whose next node would have its version.
fn kubelets(Facts { snapshot, inspection, .. }: Facts<'_>, ahead: Ahead<'_>) -> Vec<Finding> {
    // By their owner, the resource whose changes move them, and their kubelet.
    let mut alike: BTreeMap<(String, Option<Resource>, Minor), Vec<String>> = BTreeMap::new();
    let is_moved = |group: &GroupName| ahead.moves().any(|change| change.from.name == *group);
    for node in snapshot.lasting_nodes().filter(|node| !node.group.as_ref().is_some_and(is_moved)) {
        let hold = inspection.summary.holds.get(&node.name);
        let name = hold.map_or_else(|| node.name_and_kind(), |why| format!("{} ({why})", node.name));
        let moved_by = if hold.is_none() { node.resource() } else { None };
        alike.entry((node.owner(), moved_by, node.kubelet)).or_default().push(name);
    }
    let empty = snapshot.groups.iter().filter(|group| group.desired_size == 0 || is_moved(&group.name));
    for group in empty.filter(|group| !group.ami_type.is_custom()) {
        let resource = Resource::Nodegroup(group.name.clone());
        alike
            .entry((resource.to_string(), Some(resource), group.version))
            .or_default()
            .push(format!("the next node of {}", group.name));
    }
    let finding = |((owner, mover, kubelet), names): ((String, Option<Resource>, Minor), Vec<String>)| {
        let moved_to = |change: &Change| match change {
            _ if Some(change.resource()) != mover => None,
            Change::Pool(pool) => Some(pool.to),
            _ => Some(change.group()?.to.version),
        };
        let (kubelet, server) = first_breach(ahead, kubelet, moved_to)?;
        let message =
            format!("Kubelets of {kubelet} are not supported with a {server} control plane: {}.", listed(names));
        Some(Code::VersionSkew.blocker(owner, message, "Replace those nodes first, or choose a lower target."))
    };
    alike.into_iter().filter_map(finding).collect()
}

fn kube_proxy(Facts { snapshot, .. }: Facts<'_>, ahead: Ahead<'_>) -> Option<Finding> {
    // A tag that does not exist is no version, and is repaired.
    let running = snapshot.workload(SystemWorkload::KubeProxy).and_then(|live| live.oldest_running());
    let version = running.or_else(|| Some(snapshot.kube_proxy_minor()?.min(ahead.from)))?;
    let moved_to = |change: &Change| if change.is_kube_proxy() { change.addon_version()?.minor() } else { None };
    let (message, remedy) = match first_breach(ahead, version, moved_to)? {
        (version, server) if version > server => (
            format!("kube-proxy is at {version}, ahead of the {server} control plane."),
            format!("Put it back to {server} first."),
        ),
        (version, server) => (
            format!("kube-proxy stays on {version}, which a {server} control plane does not support."),
            "Let the run move it, update it yourself, or choose a lower target.".to_owned(),
        ),
    };
    Some(Code::VersionSkew.blocker(SystemWorkload::KubeProxy.addon(), message, remedy))
}

/// Kubernetes allows it, but EKS's documents also say that it refuses a hop while a managed group lags.
fn groups_left_behind(Facts { snapshot, request, .. }: Facts<'_>, ahead: Ahead<'_>) -> Vec<Finding> {
    let skipped = snapshot
        .groups
        .iter()
        .filter(|group| group.self_managed.is_none() && !request.upgrades(&group.name) && ahead.moves_control_plane());
    let finding = |name: &GroupName, hop: Minor| {
        let (state, remedy) = if request.skips(name) {
            ("skipped", "Upgrade that group too, or remove it.")
        } else {
            ("only emptied", "Choose a lower target, delete the group, and then go on.")
        };
        let message = format!("nodegroup/{name} is {state} and so lags before the hop to {hop}, which EKS may refuse.");
        Code::VersionSkew.warning(Resource::Nodegroup(name.clone()), message, remedy)
    };
    skipped
        .filter(|group| group.version.next() < ahead.target && group.version.may_serve(ahead.target))
        .map(|group| finding(&group.name, group.version.next().max(ahead.from).next()))
        .collect()
}

/// EKS has refused hops for these too.
fn fargate_left_behind(Facts { snapshot, inspection, .. }: Facts<'_>, ahead: Ahead<'_>) -> Option<Finding> {
    let stays = |node: &&Node| {
        !ahead.touches(&Resource::Pool(Pool::Fargate)) || inspection.summary.holds.contains_key(&node.name)
    };
    let on_fargate = snapshot.staying_nodes().filter(|node| node.pool == Some(Pool::Fargate)).filter(stays);
    let lagging: Vec<_> = on_fargate.filter(|node| node.kubelet.next() < ahead.target).map(|node| &node.name).collect();
    let message = format!("Fargate pods would lag before a hop, which EKS may refuse: {}.", listed(&lagging));
    (ahead.moves_control_plane() && !lagging.is_empty())
        .then(|| Code::VersionSkew.warning("fargate", message, "Go one minor at a time, and restart them before each."))
}

fn support(Facts { snapshot, versions, now, .. }: Facts<'_>, ahead: Ahead<'_>) -> Option<Finding> {
    support_warning(versions, ahead.target, snapshot.cluster.support, now)
}
