//! How wide a drain the pods of a group can bear.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use crate::{
    base::GroupName,
    change::times,
    checks::{PodSummary, pod_summary::WorkloadSummary},
    cluster::ObjectId,
};

/// What a replacement pod is taken to need, unless the present ones show something else.
const USUAL_STARTUP: SignedDuration = SignedDuration::from_mins(1);

/// How long `auto` lets the worst batch wait for budgets, of the 15 minutes that a drain has.
const AUTO_WAIT_MAX: SignedDuration = SignedDuration::from_mins(9);

/// One disruption budget, as it bears on one group.
pub(super) struct Load {
    pub(super) budget: ObjectId,
    /// Its pods on each node that has any, the fullest first.
    pods: Vec<usize>,
    /// How many of them may be missing at once.
    pub(super) allowed: usize,
    pub(super) startup: SignedDuration,
}

impl Load {
    pub(super) fn all_on(summary: &PodSummary, group: &GroupName) -> Vec<Self> {
        let covering = summary.budgets().filter(|coverage| coverage.spread.nodes_in(group) > 0);
        let loads = covering.map(|coverage| Self {
            budget: coverage.budget.id(),
            pods: coverage.spread.loads_in(group),
            // One that allows none is a finding of its own.
            allowed: usize::try_from(coverage.budget.count.disruptions_allowed).unwrap_or(0).max(1),
            startup: coverage.startup().unwrap_or(USUAL_STARTUP),
        });
        loads.collect()
    }

    /// Each round of evictions but the first waits for the replacements of the one before.
    fn waits(&self, pods: usize) -> usize {
        pods.div_ceil(self.allowed).saturating_sub(1)
    }

    /// EKS picks a batch's nodes at random, so it may pick the fullest.
    pub(super) fn most_pods(&self, width: usize) -> usize {
        self.pods.iter().take(width).sum()
    }

    /// Some batch has at least this many, however the nodes are picked.
    pub(super) fn fewest_pods(&self, width: usize, nodes: usize) -> usize {
        self.most_pods(usize::MAX).div_ceil(nodes.div_ceil(width).max(1))
    }

    pub(super) fn wait_for(&self, pods: usize) -> SignedDuration {
        times(self.startup, self.waits(pods))
    }

    /// The widest batch, up to `ceiling`, that drains well in time. A pod also takes time to stop, so none counts as quick.
    pub(super) fn widest(&self, ceiling: usize) -> usize {
        let fits =
            |width: &usize| times(self.startup.max(USUAL_STARTUP), self.waits(self.most_pods(*width))) <= AUTO_WAIT_MAX;
        (2..=ceiling).take_while(fits).last().unwrap_or(1)
    }
}

/// The workloads that have replicas and no budget, and all of whose pods are in groups that drain.
pub(super) fn unguarded(
    summary: &PodSummary,
    drains: impl Fn(&GroupName) -> bool,
) -> impl Iterator<Item = (&ObjectId, &WorkloadSummary)> {
    summary.workloads.iter().filter(move |(id, workload)| {
        let is_replicated = workload.pods > 1 && id.kind != "Job";
        is_replicated
            && workload.budgets.is_empty()
            && workload.spread.pods() == workload.pods
            && workload.spread.groups().all(&drains)
    })
}

/// The group that can spare one of the workload's nodes from every batch, with how many of its nodes the workload has.
pub(super) fn refuge(workload: &WorkloadSummary) -> Option<(&GroupName, usize)> {
    let counts = workload.spread.groups().map(|group| (group, workload.spread.nodes_in(group)));
    counts.max_by_key(|(_, nodes)| *nodes).filter(|(_, nodes)| *nodes > 1)
}

/// For a workload with one node in each of several groups, two of those groups. No width spares it if both roll.
pub(super) fn must_take_turns(workload: &WorkloadSummary) -> Option<BTreeSet<GroupName>> {
    let pair: BTreeSet<_> = workload.spread.groups().take(2).cloned().collect();
    (pair.len() == 2 && refuge(workload).is_none()).then_some(pair)
}
