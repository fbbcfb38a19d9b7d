//! What is not at the target, judged by live state alone.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    base::{
        Code, Direction, Finding, GroupName, Minor,
        text::{counted, listed},
    },
    change::Change,
    cluster::{Node, Pool, Resource, Snapshot, SystemWorkload},
    request::{Request, VersionChoice},
    state::{Entry, Plan, Progress},
};

/// Each thing that the request covers and that is still old, with what it is at.
pub(super) fn leftovers(request: &Request, plan: &Plan, entries: &[&Entry], live: &Snapshot) -> Vec<Finding> {
    let target = plan.target;
    // What was done may differ from what was planned, as when EKS chose the release.
    let made = entries.iter().filter(|entry| entry.slot.is_some() && entry.has_succeeded());
    let mut goals: BTreeMap<_, _> = plan.changes().map(|change| (change.resource(), Some(change))).collect();
    for entry in made.filter(|entry| entry.slot.is_some_and(|slot| plan.is_last_for_its_resource(slot))) {
        goals.insert(entry.change.resource(), (entry.progress != Progress::Unneeded).then_some(&entry.change));
    }

    if plan.direction == Direction::Back {
        return not_back(plan, goals.into_values().flatten(), live);
    }
    let mut old: BTreeMap<Resource, String> =
        goals.into_iter().filter_map(|(resource, goal)| Some((resource, short_of(goal?, live)?))).collect();
    if live.cluster.version < target {
        old.insert(Resource::ControlPlane, format!("is at {}, not {target}", live.cluster.version));
    }
    old.extend(old_kube_proxy(request, live, target));
    for group in live.groups.iter().filter(|group| request.drain_into(&group.name).is_some()) {
        old.extend(not_empty(&group.name, live).map(|state| (Resource::Nodegroup(group.name.clone()), state)));
    }
    for group in live.groups.iter().filter(|group| request.upgrades(&group.name)) {
        let nodes: Vec<_> =
            live.nodes_of(&group.name).filter(|node| node.kubelet < target).map(|node| &node.name).collect();
        let resource = Resource::Nodegroup(group.name.clone());
        if !nodes.is_empty() {
            old.insert(resource, format!("has kubelets older than {target}: {}", listed(nodes)));
        } else if group.is_behind(target) {
            old.insert(resource, format!("is at {}, not {target}", group.runs()));
        }
    }

    let finding = |(resource, state): (Resource, String)| {
        let is_edited = matches!(resource, Resource::Workload(id) if live.addon(&id.addon()).is_some());
        let remedy = if is_edited {
            "If its image was edited, run again with its `resolveConflicts` set to OVERWRITE."
        } else {
            "Run again."
        };
        Code::NotAtTarget.warning(&resource, format!("{resource} {state}."), remedy)
    };
    old.into_iter()
        .map(finding)
        .chain(old_pools(request, plan, entries, live))
        .chain(old_unmanaged_nodes(live, target))
        .collect()
}

fn short_of(goal: &Change, live: &Snapshot) -> Option<String> {
    let actual = match goal {
        Change::ControlPlane { .. } | Change::Pool(_) | Change::Canary(_) => None,
        Change::Move(change) => return not_empty(&change.from.name, live),
        Change::Addon(change) => {
            live.addon(&change.name).filter(|it| change.to.is_newer_than(&it.version)).map(|it| it.version.to_string())
        }
        Change::Workload(change) => {
            let workload = live.workload(change.workload)?;
            (workload.image != change.to).then(|| workload.image.label().to_owned())
        }
        Change::Nodegroup(change) => {
            let group = live.group(&change.name)?;
            // A self-managed group's roll ends only once it has seen every instance on the image.
            let has_release =
                change.to.release.is_none() || change.to.release == group.release || group.self_managed.is_some();
            (!has_release && !change.is_overtaken_by(group)).then(|| group.runs().to_string())
        }
    };
    actual.map(|actual| format!("is at {actual}, not {}", goal.after()))
}

fn not_empty(group: &GroupName, live: &Snapshot) -> Option<String> {
    let nodes = live.nodes_of(group).count().max(live.group(group)?.desired_size);
    (nodes > 0).then(|| format!("still has {}", counted(nodes, "node")))
}

/// Judged by its pods: a template or an add-on at the target counts for nothing while they are not.
fn old_kube_proxy(request: &Request, live: &Snapshot, target: Minor) -> Option<(Resource, String)> {
    let workload = live.workload(SystemWorkload::KubeProxy)?;
    let is_held = live.is_kept_by_tool(workload.id)
        || matches!(request.addon_version(&workload.id.addon()), Some(VersionChoice::Keep | VersionChoice::Exact(_)));
    let state = match workload.oldest_running().filter(|minor| *minor < target && !is_held) {
        Some(minor) => format!("has pods of {minor}, older than {target}"),
        None => workload.is_dead().then(|| format!("has no pod that can run {}", workload.image.label()))?,
    };
    Some((Resource::Workload(workload.id), state))
}

/// Without those that the request skips, or that their owner holds back on purpose.
fn old_pools(request: &Request, plan: &Plan, entries: &[&Entry], live: &Snapshot) -> Vec<Finding> {
    let mut findings = Vec::new();
    let pools = live.karpenter_pools().into_iter().chain([Pool::Fargate]);
    for pool in pools.filter(|pool| request.drift(pool).is_some() && !plan.held_pools.contains(pool)) {
        let behind: Vec<_> = live.nodes_in(&pool).filter(|it| it.kubelet < plan.target).map(|it| &it.name).collect();
        let state = if !behind.is_empty() {
            format!("has kubelets older than {}: {}", plan.target, listed(behind))
        } else if let Some(state) = unfinished_roll(&pool, plan, entries, live) {
            state
        } else {
            continue;
        };
        findings.push(Code::NotAtTarget.warning(
            &pool,
            format!("{pool} {state}."),
            "Release or replace them, then run again.",
        ));
    }
    findings
}

/// A roll that has ended has seen every node on its image. A release that AWS has published since is no fault of it.
fn unfinished_roll(pool: &Pool, plan: &Plan, entries: &[&Entry], live: &Snapshot) -> Option<String> {
    let last = plan.changes().filter_map(Change::pool).rfind(|change| change.pool == *pool)?;
    let has_ended = |it: &&Entry| {
        it.change.pool().is_some_and(|change| change.pool == *pool)
            && it.slot.is_some_and(|slot| plan.is_last_for_its_resource(slot))
            && matches!(it.progress, Progress::Applied | Progress::Confirmed)
    };
    let old = if entries.iter().any(has_ended) { Vec::new() } else { last.old_nodes(&live.nodes, &live.pools) };
    (!old.is_empty())
        .then(|| format!("has nodes that are not at {}: {}", last.after(), listed(old.iter().map(|it| &it.name))))
}

/// What to say of the nodes that stay on an older version or a stale image, whoever wanted that, if there are any.
pub(super) fn nodes_left_old(plan: &Plan, live: &Snapshot) -> Option<String> {
    let is_stale = |node: &Node| {
        plan.pools.as_ref().zip(node.pool.as_ref()).is_some_and(|(pools, pool)| pools.stale.contains(pool))
            || (node.pool.as_ref().is_some_and(|pool| plan.held_pools.contains(pool)) && live.pools.has_drifted(node))
    };
    let (behind, current): (Vec<_>, Vec<_>) = live.lasting_nodes().partition(|node| node.kubelet < plan.target);
    let stale = current.into_iter().filter(|node| is_stale(node)).collect();
    let sentence = |(nodes, what): (Vec<&Node>, &str)| {
        let owners: BTreeSet<_> = nodes.iter().map(|node| node.owner()).collect();
        let verb = if nodes.len() == 1 { "is" } else { "are" };
        (!nodes.is_empty())
            .then(|| format!("{} {verb} left on {what}: {}.", counted(nodes.len(), "node"), listed(owners)))
    };
    let sentences: Vec<_> =
        [(behind, "an old version"), (stale, "an old image")].into_iter().filter_map(sentence).collect();
    (!sentences.is_empty() && plan.direction == Direction::Up).then(|| sentences.join(" "))
}

/// What a rollback has not taken back.
fn not_back<'a>(plan: &Plan, goals: impl Iterator<Item = &'a Change>, live: &Snapshot) -> Vec<Finding> {
    let is_back = |goal: &&Change| match goal {
        Change::ControlPlane { to, .. } => live.cluster.version == *to,
        Change::Addon(change) => live.addon(&change.name).is_none_or(|it| it.version == change.to),
        Change::Nodegroup(change) => {
            live.group(&change.name).is_none_or(|it| it.self_managed.is_some() || it.release == change.to.release)
        }
        Change::Pool(change) => {
            change.is_pin_in_effect(&live.pools) && change.old_nodes(&live.nodes, &live.pools).is_empty()
        }
        other => short_of(other, live).is_none(),
    };
    let finding = |resource: String, state: String| {
        Code::NotAtTarget.warning(&resource, format!("{resource} {state}."), "Run again.")
    };
    let behind = goals
        .filter(|goal| !is_back(goal))
        .map(|it| (it.resource().to_string(), format!("is not back at {}", it.after())));
    let newer = live.lasting_nodes().filter(|node| node.kubelet > plan.target);
    let newer = newer.map(|node| (node.owner(), format!("has kubelets newer than {}", plan.target)));
    let proxy = live.kube_proxy_minor().filter(|minor| *minor > plan.target);
    let proxy = proxy.map(|minor| ("kube-proxy".to_owned(), format!("is at {minor}")));
    BTreeMap::from_iter(behind.chain(newer).chain(proxy))
        .into_iter()
        .map(|(resource, state)| finding(resource, state))
        .collect()
}

fn old_unmanaged_nodes(live: &Snapshot, target: Minor) -> Option<Finding> {
    let unmanaged = live
        .staying_nodes()
        .filter(|node| node.pool.is_none() && node.group.as_ref().is_none_or(|name| live.group(name).is_none()));
    let names: Vec<_> = unmanaged.filter(|node| node.kubelet < target).map(Node::name_and_kind).collect();
    let message = format!("Nodes in no group or pool have kubelets older than {target}: {}.", listed(&names));
    (!names.is_empty()).then(|| Code::NotAtTarget.warning("nodes", message, "Replace them, then run again to confirm."))
}
