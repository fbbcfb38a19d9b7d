//! Judging the cluster after a change, by what has got worse since the plan was made.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    change::{Change, GroupChange, Resource},
    finding::{Code, Finding},
    journal::{Entry, Progress},
    live::{Node, NodeState, Pod, PodState, Snapshot, Status, SystemWorkload, Workload},
    names::{AddonName, GroupName, NodeName},
    text::{counted, listed},
};

const REMEDY: &str = "Find the cause with `kubectl describe`, mend it, then run again.";

/// What was already wrong before the run changed anything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Baseline {
    cluster_issues: Vec<String>,
    degraded_addons: BTreeSet<AddonName>,
    pub(crate) unready_nodes: BTreeSet<NodeName>,
    ready_nodes: BTreeMap<GroupName, usize>,
    missing_pods: BTreeMap<SystemWorkload, usize>,
}

impl Baseline {
    pub(crate) fn of(snapshot: &Snapshot, now: Timestamp) -> Self {
        let unready = snapshot.nodes.iter().filter(|node| node.state == NodeState::NotReady);
        let ready = |group| snapshot.nodes_of(group).filter(|node| node.state == NodeState::Ready).count();
        let degraded = snapshot.addons.iter().filter(|addon| addon.status == Status::Degraded);
        let mut baseline = Self {
            cluster_issues: snapshot.cluster.issues.clone(),
            degraded_addons: degraded.map(|addon| addon.name.clone()).collect(),
            unready_nodes: unready.map(|node| node.name.clone()).collect(),
            ready_nodes: snapshot.groups.iter().map(|group| (group.name.clone(), ready(&group.name))).collect(),
            missing_pods: BTreeMap::new(),
        };
        let excuses = Excuses::new(&snapshot.nodes, &baseline, &[], now);
        baseline.missing_pods = snapshot.workloads.iter().map(|each| (each.id, missing_pods(each, &excuses))).collect();
        baseline
    }
}

/// Nodes whose state says nothing about a change: down before it, joining, leaving or being replaced.
#[derive(Debug, Default)]
pub struct Excuses(BTreeSet<NodeName>);

impl Excuses {
    pub fn new(nodes: &[Node], baseline: &Baseline, rolling: &[&GroupName], now: Timestamp) -> Self {
        let is_excused = |node: &&Node| {
            node.state == NodeState::Leaving
                || node.is_joining(now)
                || (node.state == NodeState::NotReady && baseline.unready_nodes.contains(&node.name))
                || node.group.as_ref().is_some_and(|group| rolling.contains(&group))
        };
        Self(nodes.iter().filter(is_excused).map(|node| node.name.clone()).collect())
    }

    pub(crate) fn cover(&self, pod: &Pod) -> bool {
        pod.node.as_ref().is_some_and(|node| self.0.contains(node))
    }
}

fn missing_pods(workload: &Workload, excuses: &Excuses) -> usize {
    let ready = workload.pods.iter().filter(|pod| pod.state == PodState::Ready).count();
    let excused = workload.pods.iter().filter(|pod| pod.state != PodState::Ready && excuses.cover(pod)).count();
    // No excuse covers a workload that has no ready pod at all.
    workload.desired.saturating_sub(if ready == 0 { 0 } else { ready + excused })
}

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
    let excuses = Excuses::new(&snapshot.nodes, baseline, &rolling, now);
    let applied = entries.filter(|entry| entry.progress == Progress::Applied);

    let mut problems = Vec::from_iter(new_cluster_issues(snapshot, baseline));
    problems.extend(unready_nodes(snapshot, &excuses));
    problems.extend(snapshot.workloads.iter().filter_map(|workload| short_of_pods(workload, baseline, &excuses)));
    problems.extend(applied.filter_map(|entry| not_in_effect(&entry.change, snapshot, baseline)));
    problems
}

fn new_cluster_issues(snapshot: &Snapshot, baseline: &Baseline) -> Option<Finding> {
    let new: Vec<_> = snapshot.cluster.issues.iter().filter(|issue| !baseline.cluster_issues.contains(issue)).collect();
    let message = format!("EKS reports new health issues: {}.", listed(&new));
    (!new.is_empty()).then(|| Code::HealthWorse.blocker(Resource::ControlPlane, message, "Mend them, then run again."))
}

fn unready_nodes(snapshot: &Snapshot, excuses: &Excuses) -> Option<Finding> {
    let unready = snapshot.nodes.iter().filter(|node| node.state == NodeState::NotReady).map(|node| &node.name);
    let names: Vec<_> = unready.filter(|name| !excuses.0.contains(name)).collect();
    let message = format!("Nodes are not Ready: {}.", listed(&names));
    (!names.is_empty()).then(|| Code::HealthWorse.blocker("nodes", message, REMEDY))
}

fn short_of_pods(workload: &Workload, baseline: &Baseline, excuses: &Excuses) -> Option<Finding> {
    let missing = missing_pods(workload, excuses);
    if missing <= baseline.missing_pods.get(&workload.id).copied().unwrap_or(0) {
        return None;
    }
    let resource = Resource::Workload(workload.id);
    let unready = workload.pods.iter().filter(|pod| pod.state != PodState::Ready);
    let reasons = listed(unready.map(|pod| format!("{} {}", pod.name, pod.state)));
    let message = format!("{resource} lacks {missing} of {} ({reasons}).", counted(workload.desired, "ready pod"));
    Some(Code::HealthWorse.blocker(resource, message, REMEDY))
}

/// Says which of the workload's pods are missing, if any are.
pub(crate) fn shortage(workload: &Workload, nodes: &[Node], now: Timestamp) -> Option<String> {
    let flawless = Baseline::default();
    short_of_pods(workload, &flawless, &Excuses::new(nodes, &flawless, &[], now)).map(|finding| finding.message)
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
    Some(Code::HealthWorse.blocker(&resource, format!("After its update {resource} {trouble}."), REMEDY))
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
        change::GroupRelease,
        fixtures::{self, at},
        version::Minor,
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
        let rolling = group_entry(&before, Progress::Running { update: "u".into() });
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
