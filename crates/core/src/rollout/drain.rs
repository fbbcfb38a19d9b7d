//! What becomes of one node of the batch that is being drained.

use crate::{
    change::Eviction,
    cluster::{Node, WorkloadPod},
};

/// The pods on a node that a drain removes.
#[derive(Debug, Default)]
pub struct EvictablePods {
    pub staying: Vec<WorkloadPod>,
    /// In their grace period.
    pub leaving: Vec<WorkloadPod>,
}

#[derive(Debug)]
pub enum DrainStep {
    /// It is empty, or its pods are to go with it.
    Terminate,
    /// With none, those that were evicted are still leaving.
    Evict(Vec<WorkloadPod>),
    /// The drain has had its time, and these are still there.
    GiveUp(Vec<WorkloadPod>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    InTime,
    Late,
}

impl EvictablePods {
    pub fn next(mut self, node: &Node, eviction: Eviction, clock: Clock) -> DrainStep {
        // Only a kubelet that answers can say that a pod has gone.
        if !node.answers() {
            self.leaving.clear();
        }
        match (clock, eviction) {
            _ if self.staying.is_empty() && self.leaving.is_empty() => DrainStep::Terminate,
            (Clock::InTime, _) => DrainStep::Evict(self.staying),
            (Clock::Late, Eviction::Forced) => DrainStep::Terminate,
            (Clock::Late, Eviction::WithinBudgets) => DrainStep::GiveUp([self.staying, self.leaving].concat()),
        }
    }
}
