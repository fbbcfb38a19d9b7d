//! Choosing the Fargate pods to restart next, and naming the nodes of any pool that stay old.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    base::{
        Code, Finding, NodeName,
        text::{listed, spoken},
    },
    change::PoolChange,
    cluster::{Mark, Node, Pdb, Phase, Pool, WorkloadPod, node_hold, pod_hold},
};

pub const LOOK_INTERVAL: SignedDuration = SignedDuration::from_secs(30);

const RESTART_STALL_MAX: SignedDuration = SignedDuration::from_mins(15);

const RESTARTS_MAX: usize = 10;

/// The best that a pool has done so far.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolProgress {
    old: usize,
    since: Timestamp,
    /// Each workload that had a ready pod evicted and has not recovered, with that pod's node.
    restarting: BTreeMap<String, NodeName>,
}

#[derive(Debug)]
pub enum PoolStep<'a> {
    Done,
    /// Evict these, which may be none, and look again.
    Go(Vec<&'a WorkloadPod>),
    /// The nodes that are left will not move.
    Lapse,
    Fail(Finding),
}

impl PoolProgress {
    pub fn starting(old: usize, now: Timestamp) -> Self {
        Self { old, since: now, restarting: BTreeMap::new() }
    }

    fn stall(&mut self, old: usize, now: Timestamp) -> SignedDuration {
        if old < self.old {
            (self.old, self.since) = (old, now);
        }
        now.duration_since(self.since)
    }

    /// One pod of a workload at a time, and only while its others are ready, whether or not it has a budget.
    ///
    /// `pods` are all on Fargate, and `waiting` those that have no node yet.
    pub fn restart<'a>(
        &mut self,
        old: &[&Node],
        (pods, waiting): (&'a [WorkloadPod], &[WorkloadPod]),
        budgets: &[Pdb],
        now: Timestamp,
    ) -> PoolStep<'a> {
        let old: BTreeSet<_> = old.iter().map(|node| &node.name).collect();
        let (due, renewed): (Vec<_>, Vec<_>) = pods.iter().partition(|pod| old.contains(&pod.node));
        let starting = renewed.into_iter().filter(|pod| pod.phase != Phase::Ready).chain(waiting);
        let mut unsettled: BTreeSet<_> = starting.map(|pod| pod.workload().to_string()).collect();
        // An evicted pod that is still there was refused, and is asked for again.
        let is_leaving = |node: &NodeName| old.contains(node) && due.iter().all(|pod| pod.node != *node);
        self.restarting.retain(|workload, node| is_leaving(node) || unsettled.contains(workload));
        unsettled.extend(self.restarting.keys().cloned());

        let may_go = |pod: &&WorkloadPod| {
            let covering: Vec<_> = budgets.iter().filter(|budget| budget.covers(pod)).collect();
            pod_hold(&Pool::Fargate, pod, &covering).is_none()
        };
        let (mut due, held): (Vec<_>, Vec<_>) = due.into_iter().partition(may_go);
        // A ready pod goes only after its unready peers.
        unsettled.extend(held.iter().filter(|pod| pod.phase != Phase::Ready).map(|pod| pod.workload().to_string()));
        due.sort_by_key(|pod| pod.phase == Phase::Ready);
        let is_late = self.stall(old.len(), now) >= RESTART_STALL_MAX;
        if self.restarting.is_empty() && (due.is_empty() || is_late) {
            return if old.is_empty() { PoolStep::Done } else { PoolStep::Lapse };
        }
        if is_late {
            return PoolStep::Fail(self.failure());
        }
        let is_free = |pod: &&WorkloadPod| unsettled.insert(pod.workload().to_string());
        let chosen: Vec<_> =
            due.into_iter().filter(is_free).take(RESTARTS_MAX.saturating_sub(self.restarting.len())).collect();
        let ready = chosen.iter().filter(|pod| pod.phase == Phase::Ready);
        self.restarting.extend(ready.map(|pod| (pod.workload().to_string(), pod.node.clone())));
        PoolStep::Go(chosen)
    }

    fn failure(&self) -> Finding {
        let (names, wait_max) = (listed(self.restarting.keys()), spoken(RESTART_STALL_MAX));
        let message = format!(
            "Restarted Fargate pods of {names} were not ready after {wait_max}. Their other pods were left alone."
        );
        Code::PodsDidNotReturn.blocker(
            Pool::Fargate,
            message,
            "Find the cause with `kubectl describe`, fix it, then run again.",
        )
    }
}

/// For each node that some pod keeps from being replaced, why.
pub type PodHolds = BTreeMap<NodeName, String>;

/// Names each of the `old` nodes with its reason, as far as `holds` show one.
pub fn held(change: &PoolChange, old: &[&Node], holds: &PodHolds) -> Finding {
    let pool = &change.pool;
    let reason = |node: &&Node| {
        let otherwise = match pool {
            Pool::Fargate => "its pod is still leaving, or its workload was not ready for a restart",
            _ if node.has(Mark::Draining) => "it is still being drained",
            _ => "no pod holds it, so look at the NodePool's budgets and events",
        };
        let why = node_hold(pool, node).or_else(|| holds.get(&node.name).cloned());
        format!("{} ({})", node.name, why.as_deref().unwrap_or(otherwise))
    };
    let message = format!("Nodes of {pool} have not reached {}: {}.", change.after(), listed(old.iter().map(reason)));
    Code::NodeHeld.warning(pool, message, "Release or replace them, then run again. Or `skip` them.")
}
