//! Judging the cluster after a change, by what has got worse since the plan was made.

use jiff::Timestamp;

use crate::{
    base::{
        Code, Finding,
        text::{counted, listed},
    },
    change::{Change, GroupChange},
    cluster::{Baseline, FIX_AND_RUN_AGAIN, IgnoredNodes, NodeState, Resource, Snapshot, Status, short_of_pods},
    state::{Entry, Progress},
};

/// Everything that is worse than the baseline, or not as this run's `entries` should have left it.
pub fn problems<'a>(
    snapshot: &Snapshot,
    baseline: &Baseline,
    entries: impl Iterator<Item = &'a Entry> + Clone,
    now: Timestamp,
) -> Vec<Finding> {
    let rolling: Vec<_> = entries
        .clone()
        .filter(|entry| entry.is_under_way())
        .filter_map(|entry| Some(&entry.change.group()?.name))
        .collect();
    let ignored = IgnoredNodes::new(&snapshot.nodes, baseline, &rolling, now);
    let applied = entries.filter(|entry| entry.progress == Progress::Applied);

    let mut problems = Vec::from_iter(new_cluster_issues(snapshot, baseline));
    problems.extend(unready_nodes(snapshot, &ignored));
    problems.extend(snapshot.workloads.iter().filter_map(|workload| short_of_pods(workload, baseline, &ignored)));
    problems.extend(applied.filter_map(|entry| not_in_effect(&entry.change, snapshot, baseline)));
    problems
}

fn new_cluster_issues(snapshot: &Snapshot, baseline: &Baseline) -> Option<Finding> {
    let new: Vec<_> = snapshot.cluster.issues.iter().filter(|issue| !baseline.cluster_issues.contains(issue)).collect();
    let message = format!("EKS reports new health issues: {}.", listed(&new));
    (!new.is_empty()).then(|| Code::HealthWorse.blocker(Resource::ControlPlane, message, "Fix them, then run again."))
}

fn unready_nodes(snapshot: &Snapshot, ignored: &IgnoredNodes) -> Option<Finding> {
    let unready = snapshot.nodes.iter().filter(|node| node.state == NodeState::NotReady).map(|node| &node.name);
    let names: Vec<_> = unready.filter(|name| !ignored.cover_node(name)).collect();
    let message = format!("Nodes are not Ready: {}.", listed(&names));
    (!names.is_empty()).then(|| Code::HealthWorse.blocker("nodes", message, FIX_AND_RUN_AGAIN))
}

fn not_in_effect(change: &Change, snapshot: &Snapshot, baseline: &Baseline) -> Option<Finding> {
    let trouble = match change {
        Change::Addon(change) => {
            let live = snapshot.addon(&change.name)?;
            let is_well = live.status == Status::Active
                || (live.status == Status::Degraded && baseline.degraded_addons.contains(&live.name));
            let (lower, higher) = if change.from.is_newer_than(&change.to) {
                (&change.to, &live.version)
            } else {
                (&live.version, &change.to)
            };
            (higher.is_newer_than(lower) || !is_well)
                .then(|| format!("is {} at {} (issues: {})", live.status, live.version, listed(&live.issues)))?
        }
        Change::Nodegroup(change) => group_trouble(change, snapshot, baseline)?,
        // The agreement check and the watched rollout have already judged these by live state.
        Change::ControlPlane { .. } | Change::Workload(_) | Change::Pool(_) => return None,
    };
    let resource = change.resource();
    Some(Code::HealthWorse.blocker(&resource, format!("After its update {resource} {trouble}."), FIX_AND_RUN_AGAIN))
}

fn group_trouble(change: &GroupChange, snapshot: &Snapshot, baseline: &Baseline) -> Option<String> {
    let live = snapshot.group(&change.name)?;
    let target = change.to.version;
    let nodes = || snapshot.nodes_of(&change.name);
    let old: Vec<_> = nodes().filter(|node| node.kubelet != target).map(|node| &node.name).collect();
    let ready = nodes().filter(|node| node.state == NodeState::Ready).count();
    // The group may have been scaled in since, or been short of capacity all along.
    let needed = live.desired_size.min(baseline.ready_nodes.get(&change.name).copied().unwrap_or(0).max(1));
    if live.is_behind(target) {
        Some(format!("is at {} instead of {target}", live.version))
    } else if !old.is_empty() {
        Some(format!("has nodes whose kubelet is not {target}: {}", listed(old)))
    } else {
        (ready < needed).then(|| format!("has {} instead of {needed}", counted(ready, "Ready node")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        base::Minor,
        cluster::{GroupRelease, PodState},
        fixtures,
        fixtures::at,
        state::Activity,
    };

    fn resources(before: &Snapshot, after: &Snapshot, entries: &[Entry]) -> Vec<String> {
        let found = problems(after, &Baseline::of(before, at(0)), entries.iter(), at(1_000));
        found.into_iter().map(|finding| finding.resource).collect()
    }

    fn group_entry(snapshot: &Snapshot, progress: Progress) -> Entry {
        let to = GroupRelease { version: Minor::v1(35), release: None, ami: None };
        let change = Change::Nodegroup(GroupChange::new(&snapshot.groups[0], to));
        Entry { progress, ..Entry::intend(&"run".into(), None, change, at(0)) }
    }

    #[test]
    fn only_what_got_worse_counts() {
        let healthy = fixtures::snapshot(34);
        let mut ill = healthy.clone();
        ill.nodes[0].state = NodeState::NotReady;
        ill.workloads[0].pods[1].state = PodState::Crashing;
        assert_eq!(resources(&healthy, &ill, &[]), ["nodes", "daemonset/kube-proxy"]);
        assert_eq!(resources(&ill, &ill, &[]), [""; 0]);
    }

    #[test]
    fn nodes_that_are_joining_or_being_replaced_are_excused() {
        let before = fixtures::snapshot(34);
        let mut after = before.clone();
        after.nodes[0].state = NodeState::NotReady;
        after.workloads[0].pods[0].state = PodState::NotReady;
        let rolling = group_entry(&before, Progress::Active(Activity::EksUpdate { update: "u".into() }));
        assert_eq!(resources(&before, &after, &[rolling]), [""; 0]);
        after.nodes[0].created = at(900);
        assert_eq!(resources(&before, &after, &[]), [""; 0]);
    }

    #[test]
    fn a_group_is_judged_by_its_kubelets_not_by_what_eks_says() {
        let before = fixtures::snapshot(34);
        let applied = [group_entry(&before, Progress::Applied)];
        let mut after = fixtures::snapshot(35);
        assert_eq!(resources(&before, &after, &applied), [""; 0]);
        after.nodes[0].kubelet = Minor::v1(34);
        assert_eq!(resources(&before, &after, &applied), ["nodegroup/general"]);
        after.nodes.remove(0);
        assert_eq!(resources(&before, &after, &applied), ["nodegroup/general"]);
    }
}
