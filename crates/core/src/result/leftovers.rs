//! What is not at the target, judged by live state alone.

use std::collections::BTreeMap;

use crate::{
    change::{Change, Resource},
    finding::{Code, Finding},
    journal::{Entry, Progress},
    live::{PodState, Snapshot, SystemWorkload, Workload},
    plan::Plan,
    request::{Request, VersionChoice},
    text::listed,
    version::Minor,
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

    let mut old: BTreeMap<Resource, String> =
        goals.into_iter().filter_map(|(resource, goal)| Some((resource, short_of(goal?, live)?))).collect();
    if live.cluster.version < target {
        old.insert(Resource::ControlPlane, format!("is at {}, not {target}", live.cluster.version));
    }
    old.extend(old_kube_proxy(request, live, target).or_else(|| dead_kube_proxy(live)));
    for group in live.groups.iter().filter(|group| !request.skips(&group.name)) {
        let nodes: Vec<_> =
            live.nodes_of(&group.name).filter(|node| node.kubelet < target).map(|node| &node.name).collect();
        let resource = Resource::Nodegroup(group.name.clone());
        if !nodes.is_empty() {
            old.insert(resource, format!("has kubelets older than {target}: {}", listed(nodes)));
        } else if group.version < target {
            old.insert(resource, format!("is at {}, not {target}", group.runs()));
        }
    }

    let finding =
        |(resource, state)| Code::NotAtTarget.warning(&resource, format!("{resource} {state}."), "Run again.");
    old.into_iter().map(finding).chain(old_unmanaged_nodes(live, target)).collect()
}

fn short_of(goal: &Change, live: &Snapshot) -> Option<String> {
    let actual = match goal {
        Change::ControlPlane { .. } => None,
        Change::Addon(change) => {
            live.addon(&change.name).filter(|it| change.to.is_newer_than(&it.version)).map(|it| it.version.to_string())
        }
        Change::Workload(change) => {
            let workload = live.workload(change.workload)?;
            (workload.image != change.to).then(|| workload.image.label().to_owned())
        }
        Change::Nodegroup(change) => {
            let group = live.group(&change.name)?;
            let has_release = change.to.release.is_none() || change.to.release == group.release;
            (!has_release && !change.is_overtaken_by(group)).then(|| group.runs().to_string())
        }
    };
    actual.map(|actual| format!("is at {actual}, not {}", goal.after()))
}

/// A kube-proxy that appeared, or went back, after the plan was made.
fn old_kube_proxy(request: &Request, live: &Snapshot, target: Minor) -> Option<(Resource, String)> {
    let id = SystemWorkload::KubeProxy;
    let tag = live.self_managed(id)?.image.tag.as_ref()?;
    let is_held = matches!(request.addon_version(&id.addon()), Some(VersionChoice::Keep | VersionChoice::Exact(_)));
    (!is_held && tag.minor()? < target).then(|| (Resource::Workload(id), format!("is at {tag}, older than {target}")))
}

/// The right image in the template counts for nothing while no pod runs it.
fn dead_kube_proxy(live: &Snapshot) -> Option<(Resource, String)> {
    let Workload { id, pods, image, .. } = live.workload(SystemWorkload::KubeProxy)?;
    let is_dead = pods.iter().any(|pod| pod.state.is_broken()) && pods.iter().all(|pod| pod.state != PodState::Ready);
    is_dead.then(|| (Resource::Workload(*id), format!("has no pod that can run {}", image.label())))
}

fn old_unmanaged_nodes(live: &Snapshot, target: Minor) -> Option<Finding> {
    let unmanaged =
        live.staying_nodes().filter(|node| node.group.as_ref().is_none_or(|name| live.group(name).is_none()));
    let names: Vec<_> = unmanaged.filter(|node| node.kubelet < target).map(|node| &node.name).collect();
    let message = format!("Nodes outside managed groups have kubelets older than {target}: {}.", listed(&names));
    (!names.is_empty()).then(|| Code::NotAtTarget.warning("nodes", message, "Replace them, then run again to confirm."))
}
