//! What must be true of the cluster for the plan to be safe.

use std::collections::BTreeMap;

use super::{Draft, Inputs, kube_proxy};
use crate::{
    change::Resource,
    finding::Code,
    health::{self, Baseline},
    live::{NodeState, PodState, Status, SystemWorkload},
    names::NodeName,
    request::VersionChoice,
    text::listed,
    version::Minor,
};

pub(super) fn run(inputs: Inputs<'_>, draft: &mut Draft) {
    statuses(inputs, draft);
    ill_health(inputs, draft);
    node_skew(inputs, draft);
    kube_proxy_skew(inputs, draft);
    kube_proxy_health(inputs, draft);
    unmanaged_nodes(inputs, draft);
    empty_groups(inputs, draft);
}

/// EKS updates nothing that is being created or deleted, and it is better to know before the control plane moves.
fn statuses(Inputs { snapshot, .. }: Inputs<'_>, draft: &mut Draft) {
    let cluster = (Resource::ControlPlane, &snapshot.cluster.status, &snapshot.cluster.issues);
    let addons = snapshot.addons.iter().map(|it| (Resource::Addon(it.name.clone()), &it.status, &it.issues));
    let groups = snapshot.groups.iter().map(|it| (Resource::Nodegroup(it.name.clone()), &it.status, &it.issues));
    for (resource, status, issues) in addons.chain(groups).chain([cluster]) {
        let message = format!("{resource} is {status} (issues: {}).", listed(issues));
        match status {
            Status::Active if issues.is_empty() => {}
            Status::Updating => {}
            Status::Other(_) if draft.changes(&resource) => {
                draft.note(Code::ResourceUnhealthy.blocker(resource, message, "Mend or remove it, or leave it out."));
            }
            _ => draft.note(Code::ResourceUnhealthy.warning(resource, message, "Look into it: its update may fail.")),
        }
    }
}

/// Health checks forgive what was wrong before the run, so it is said here.
fn ill_health(Inputs { snapshot, now, .. }: Inputs<'_>, draft: &mut Draft) {
    for problem in health::problems(snapshot, &Baseline::default(), std::iter::empty(), now) {
        if problem.resource != Resource::ControlPlane.to_string() {
            let remedy = "Look into it. Health checks during the run count only what gets worse.";
            draft.note(Code::ResourceUnhealthy.warning(problem.resource, problem.message, remedy));
        }
    }
}

fn node_skew(Inputs { request, route, snapshot, .. }: Inputs<'_>, draft: &mut Draft) {
    let mut offenders: BTreeMap<Minor, Vec<_>> = BTreeMap::new();
    for node in snapshot.staying_nodes() {
        let is_moved = node.group.as_ref().is_some_and(|name| snapshot.group(name).is_some() && !request.skips(name));
        let falls_behind = !is_moved && route.target > route.from && !node.kubelet.may_serve(route.target);
        if falls_behind || node.kubelet > route.from {
            offenders.entry(node.kubelet).or_default().push(&node.name);
        }
    }
    for (kubelet, names) in offenders {
        let api_server = if kubelet > route.from { route.from } else { route.target };
        let message =
            format!("Kubelets of {kubelet} are not supported with a {api_server} control plane: {}.", listed(names));
        draft.note(Code::VersionSkew.blocker("nodes", message, "Replace those nodes first, or choose a lower target."));
    }
}

fn kube_proxy_skew(Inputs { request, route, snapshot, .. }: Inputs<'_>, draft: &mut Draft) {
    let name = SystemWorkload::KubeProxy.addon();
    // A tag that does not exist is no version, and is repaired.
    let running = snapshot.workload(SystemWorkload::KubeProxy).and_then(|live| live.oldest_running());
    if let Some(minor) = running.filter(|minor| *minor > route.from) {
        let message = format!("kube-proxy is at {minor}, ahead of the {} control plane.", route.from);
        draft.note(Code::VersionSkew.blocker(&name, message, format!("Put it back to {} first.", route.from)));
    }
    let is_kept = request.addon_version(&name) == Some(&VersionChoice::Keep) && route.target > route.from;
    if let Some(minor) = kube_proxy::live_minor(snapshot).filter(|minor| is_kept && !minor.may_serve(route.target)) {
        let message =
            format!("kube-proxy is kept on {minor}, which a {} control plane does not support.", route.target);
        draft.note(Code::VersionSkew.blocker(name, message, "Remove its `keep`, or choose a lower target."));
    }
}

fn kube_proxy_health(Inputs { route, snapshot, .. }: Inputs<'_>, draft: &mut Draft) {
    let Some(live) = snapshot.workload(SystemWorkload::KubeProxy) else { return };
    let resource = Resource::Workload(live.id);
    let is_down =
        |name: &NodeName| snapshot.nodes.iter().any(|node| node.name == *name && node.state == NodeState::NotReady);
    let stuck: Vec<_> =
        live.pods.iter().filter(|pod| pod.state != PodState::Ready).filter_map(|pod| pod.node.as_ref()).collect();
    let stuck: Vec<_> = stuck.into_iter().filter(|node| is_down(node)).collect();
    if live.is_dead() {
        if !draft.is_empty() && !draft.changes_kube_proxy(..=route.from) {
            let message = format!("No pod of {resource} can run {}, so no new node would become Ready.", live.image);
            draft.note(Code::ResourceUnhealthy.blocker(resource, message, "Mend kube-proxy first."));
        }
    } else if stuck.len() >= live.max_unavailable.max(1) && draft.changes_kube_proxy(..) {
        let message = format!(
            "Nodes that are not Ready use up the `maxUnavailable` of {resource}, so its rollout would stall: {}.",
            listed(stuck)
        );
        draft.note(Code::ResourceUnhealthy.blocker(resource, message, "Mend or remove those nodes."));
    }
}

/// A custom image is tried on a canary whatever the group's size.
fn empty_groups(Inputs { snapshot, .. }: Inputs<'_>, draft: &mut Draft) {
    for group in snapshot.groups.iter().filter(|group| group.desired_size == 0 && !group.ami_type.is_custom()) {
        let resource = Resource::Nodegroup(group.name.clone());
        if draft.changes(&resource) {
            let message = format!("{resource} has no nodes, so its update proves nothing about its new image.");
            draft.note(Code::Untested.info(resource, message, "Scale it up once before you rely on it."));
        }
    }
}

fn unmanaged_nodes(Inputs { route, snapshot, .. }: Inputs<'_>, draft: &mut Draft) {
    let old = snapshot.staying_nodes().filter(|node| node.group.is_none() && node.kubelet < route.target);
    let names: Vec<_> = old.map(|node| &node.name).collect();
    if !names.is_empty() {
        let message =
            format!("These nodes are in no managed group, so this run does not replace them: {}.", listed(names));
        let remedy =
            format!("Replace them once the control plane is at {}. Until then runs end Incomplete.", route.target);
        draft.note(Code::NodesUnmanaged.warning("nodes", message, remedy));
    }
}
