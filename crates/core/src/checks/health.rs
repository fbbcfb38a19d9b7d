//! What is unwell before a leg. It blocks where it would make a planned change fail.

use std::collections::BTreeSet;

use super::Facts;
use crate::{
    base::{Code, Finding, NodeName, Severity, text::listed},
    change::Change,
    cluster::{
        Addon, Node, NodeState, Nodegroup, PodState, Resource, Status, SystemWorkload, Workload, WorkloadKind, are_few,
        shortage,
    },
    state::Ahead,
};

pub(super) fn check(facts @ Facts { snapshot, now, .. }: Facts<'_>, ahead: Ahead<'_>) -> Vec<Finding> {
    let cluster = &snapshot.cluster;
    // Taking an add-on back may be its cure.
    let goes_down = |resource: &Resource| {
        ahead.changes().any(|it| it.resource() == *resource && matches!(it, Change::Addon(addon) if addon.goes_down()))
    };
    let is_cure = |resource: &Resource| {
        matches!(resource, Resource::Addon(_)) && (ahead.target < ahead.from || goes_down(resource))
    };
    let is_moved = |resource: Resource, would_fail: bool| {
        (would_fail && !is_cure(&resource) && ahead.touches(&resource), resource)
    };
    let control_plane = (is_moved(Resource::ControlPlane, true), &cluster.status, &cluster.issues);
    let addons = snapshot
        .addons
        .iter()
        .map(|it| (is_moved(Resource::Addon(it.name.clone()), addon_would_fail(it, facts)), &it.status, &it.issues));
    let groups = snapshot.groups.iter().map(|it| {
        (is_moved(Resource::Nodegroup(it.name.clone()), group_would_fail(it, ahead)), &it.status, &it.issues)
    });
    let statuses = [control_plane].into_iter().chain(addons).chain(groups);

    let mut findings: Vec<_> =
        statuses.filter_map(|(subject, status, issues)| of_status(subject, status, issues)).collect();
    let is_down =
        |node: &&Node| node.state == NodeState::NotReady && !node.is_joining(now) && !ahead.has_accepted(&node.name);
    let down: Vec<_> = snapshot.nodes.iter().filter(is_down).collect();
    // A dead kube-proxy or CNI takes nodes down with it, and the run's first change is their cure.
    let has_cure =
        snapshot.workloads.iter().any(|it| it.id.kind() == WorkloadKind::DaemonSet && is_repaired(it, ahead));
    let is_rolled = |node: &Node| node.group.as_ref().is_some_and(|group| ahead.roll_of(group).is_some());
    let are_too_many = !has_cure && !are_few(down.iter().filter(|node| is_rolled(node)).count(), snapshot.nodes.len());
    for node in &down {
        findings.push(of_node(node, is_rolled(node), Severity::blocker_if(are_too_many && is_rolled(node))));
    }
    let obstacles: BTreeSet<_> = if has_cure { BTreeSet::new() } else { down.iter().map(|node| &node.name).collect() };
    findings.extend(snapshot.workloads.iter().filter_map(|workload| of_workload(workload, &obstacles, facts, ahead)));
    findings
}

fn is_repaired(live: &Workload, ahead: Ahead<'_>) -> bool {
    live.is_dead() && ahead.before(ahead.from.next()).any(|change| change.moves(live.id))
}

fn of_status((would_fail, resource): (bool, Resource), status: &Status, issues: &[String]) -> Option<Finding> {
    let is_well = *status == Status::Updating || (*status == Status::Active && issues.is_empty());
    let message = format!("{resource} is {status} (issues: {}).", listed(issues));
    let remedy = if would_fail { "Fix it or leave it out: its update would fail." } else { "Look into it." };
    (!is_well).then(|| Code::ResourceUnhealthy.finding(Severity::blocker_if(would_fail), resource, message, remedy))
}

/// Updating it again is the cure for a failed update or a dead kube-proxy. Without nodes, Degraded is normal.
fn addon_would_fail(addon: &Addon, Facts { snapshot, .. }: Facts<'_>) -> bool {
    let is_dead = snapshot.has_dead_workload(&addon.name);
    match addon.status {
        Status::Degraded => !is_dead && !snapshot.nodes.is_empty(),
        Status::Other(_) => true,
        _ => false,
    }
}

/// The health issues in spite of which EKS updates a group. They outlast their cause, and the surge check measures it.
const TOLERATED: [&str; 4] =
    ["AsgInstanceLaunchFailures", "InstanceLimitExceeded", "InsufficientFreeAddresses", "ClusterUnreachable"];

fn group_would_fail(group: &Nodegroup, ahead: Ahead<'_>) -> bool {
    // Nodes that did not join are what an earlier update left. Another image is worth a try, but not a hop.
    let rolls_first = ahead.before(ahead.from.next()).filter_map(Change::group).any(|roll| roll.name == group.name);
    let is_tolerated = |issue: &String| {
        TOLERATED.iter().any(|code| issue.starts_with(code))
            || (rolls_first && issue.starts_with("NodeCreationFailure"))
    };
    matches!(group.status, Status::Other(_)) || !group.issues.iter().all(is_tolerated)
}

/// Pods on a node that does not answer never finish leaving, so its drain can fail.
fn of_node(Node { name, group, .. }: &Node, is_rolled: bool, severity: Severity) -> Finding {
    let message = match group {
        Some(group) if is_rolled => {
            format!("Node {name} is not Ready, which may hold up the roll of nodegroup/{group}.")
        }
        _ => format!("Node {name} is not Ready."),
    };
    Code::NodeNotReady.finding(severity, format!("node/{name}"), message, "Fix it or remove it.")
}

fn of_workload(
    live: &Workload,
    down: &BTreeSet<&NodeName>,
    Facts { snapshot, now, .. }: Facts<'_>,
    ahead: Ahead<'_>,
) -> Option<Finding> {
    let resource = Resource::Workload(live.id);
    let unready = live.pods.iter().filter(|pod| pod.state != PodState::Ready);
    let stuck: Vec<_> = unready.filter_map(|pod| pod.node.as_ref()).filter(|node| down.contains(node)).collect();
    let is_on_every_node = live.id.kind() == WorkloadKind::DaemonSet;

    if live.is_dead() && !ahead.is_empty() && !is_repaired(live, ahead) {
        let sequel = if live.id == SystemWorkload::Coredns { "no name resolves" } else { "no new node would work" };
        let message = format!("No pod of {resource} can run {}, so {sequel}.", live.image);
        Some(Code::ResourceUnhealthy.blocker(resource, message, "Fix it first."))
    } else if is_on_every_node
        && stuck.len() >= live.max_unavailable.max(1)
        && ahead.changes().any(|it| it.moves(live.id))
    {
        let message = format!(
            "Nodes that are not Ready use up the `maxUnavailable` of {resource}, so its rollout would stall: {}.",
            listed(stuck)
        );
        Some(Code::ResourceUnhealthy.blocker(resource, message, "Fix or remove those nodes."))
    } else {
        let remedy = "Look into it. Health checks during the run count only what gets worse.";
        Some(Code::ResourceUnhealthy.warning(resource, shortage(live, &snapshot.nodes, now)?, remedy))
    }
}
