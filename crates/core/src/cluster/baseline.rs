//! What was already wrong with the cluster before a run changed anything.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Node, NodeState, Pod, PodState, Resource, Snapshot, Status, SystemWorkload, Workload};
use crate::base::{
    AddonName, Code, Finding, GroupName, NodeName,
    text::{counted, listed},
};

pub(crate) const FIX_AND_RUN_AGAIN: &str = "Find the cause with `kubectl describe`, fix it, then run again.";

/// What was already wrong before the run changed anything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Baseline {
    pub(crate) cluster_issues: Vec<String>,
    pub(crate) degraded_addons: BTreeSet<AddonName>,
    pub(crate) unready_nodes: BTreeSet<NodeName>,
    pub(crate) ready_nodes: BTreeMap<GroupName, usize>,
    missing_pods: BTreeMap<SystemWorkload, usize>,
    /// The groups and pools that the request skips.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    skipped: BTreeSet<GroupName>,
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
            skipped: BTreeSet::new(),
        };
        let ignored = IgnoredNodes::new(&snapshot.nodes, &baseline, &[], now);
        baseline.missing_pods = snapshot.workloads.iter().map(|each| (each.id, missing_pods(each, &ignored))).collect();
        baseline
    }

    #[must_use]
    pub(crate) fn skipping(self, skipped: BTreeSet<GroupName>) -> Self {
        Self { skipped, ..self }
    }

    /// The nodes that have gone down since, if they deserve no more than a warning: those of skipped groups, and the
    /// others while they are few.
    pub(crate) fn tolerated_nodes<'a>(&self, nodes: &'a [Node], now: Timestamp) -> Vec<&'a Node> {
        let is_newly_down = |node: &&Node| {
            node.state == NodeState::NotReady && !node.is_joining(now) && !self.unready_nodes.contains(&node.name)
        };
        let is_skipped = |node: &&Node| node.owner_name().is_some_and(|name| self.skipped.contains(&name));
        let (mut tolerated, others): (Vec<_>, Vec<_>) = nodes.iter().filter(is_newly_down).partition(is_skipped);
        if are_few(others.len(), nodes.len()) {
            tolerated.extend(others);
        }
        tolerated
    }
}

/// Whether so many dead nodes, of `all`, are what any cluster has now and then: one, or a tenth. The last is never few.
pub(crate) fn are_few(dead: usize, all: usize) -> bool {
    dead <= (all / 10).max(1) && dead < all
}

/// Nodes whose state says nothing about a change: down before it or tolerated, joining, leaving or being replaced.
#[derive(Debug, Default)]
pub struct IgnoredNodes(BTreeSet<NodeName>);

impl IgnoredNodes {
    pub fn new(nodes: &[Node], baseline: &Baseline, rolling: &[&GroupName], now: Timestamp) -> Self {
        let is_ignored = |node: &&Node| {
            node.state == NodeState::Leaving
                || node.is_joining(now)
                || (node.state == NodeState::NotReady && baseline.unready_nodes.contains(&node.name))
                || node.group.as_ref().is_some_and(|group| rolling.contains(&group))
        };
        Self(
            nodes
                .iter()
                .filter(is_ignored)
                .chain(baseline.tolerated_nodes(nodes, now))
                .map(|node| node.name.clone())
                .collect(),
        )
    }

    /// For whoever has no baseline: every node that is not Ready now.
    pub(crate) fn down(nodes: &[Node], now: Timestamp) -> Self {
        let unready_nodes = nodes.iter().map(|node| node.name.clone()).collect();
        Self::new(nodes, &Baseline { unready_nodes, ..Baseline::default() }, &[], now)
    }

    pub(crate) fn cover_node(&self, node: &NodeName) -> bool {
        self.0.contains(node)
    }

    pub(crate) fn cover(&self, pod: &Pod) -> bool {
        pod.node.as_ref().is_some_and(|node| self.0.contains(node))
    }
}

fn missing_pods(workload: &Workload, ignored: &IgnoredNodes) -> usize {
    let ready = workload.pods.iter().filter(|pod| pod.state == PodState::Ready).count();
    let ignored_count = workload.pods.iter().filter(|pod| pod.state != PodState::Ready && ignored.cover(pod)).count();
    // A workload without any ready pod is down, wherever its pods are.
    workload.desired.saturating_sub(if ready == 0 { 0 } else { ready + ignored_count })
}

pub(crate) fn short_of_pods(workload: &Workload, baseline: &Baseline, ignored: &IgnoredNodes) -> Option<Finding> {
    let missing = missing_pods(workload, ignored);
    // On a large cluster some node is always starting its pod.
    if missing <= baseline.missing_pods.get(&workload.id).copied().unwrap_or(0) + workload.desired / 20 {
        return None;
    }
    let resource = Resource::Workload(workload.id);
    let unready = workload.pods.iter().filter(|pod| pod.state != PodState::Ready);
    let reasons = listed(unready.map(|pod| format!("{} {}", pod.name, pod.state)));
    let message = format!("{resource} lacks {missing} of {} ({reasons}).", counted(workload.desired, "ready pod"));
    Some(Code::HealthWorse.blocker(resource, message, FIX_AND_RUN_AGAIN))
}

/// Says which of the workload's pods are missing, if any are.
pub(crate) fn shortage(workload: &Workload, nodes: &[Node], now: Timestamp) -> Option<String> {
    let flawless = Baseline::default();
    short_of_pods(workload, &flawless, &IgnoredNodes::new(nodes, &flawless, &[], now)).map(|finding| finding.message)
}
