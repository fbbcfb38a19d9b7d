//! Moving a group's workloads to another group.
//!
//! The other group grows first. Every old node is then cordoned, so that no pod moves twice, and they are drained in
//! batches. None is terminated until the last has been drained, so up to then uncordoning them is a way back.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{
    Clock,
    rolling_update::{LAG, MARKS_PER_STEP, TemporaryMark, WAIT_MAX, undraining_processes},
};
use crate::{
    base::{InstanceId, NodeName},
    change::GroupMove,
    cluster::{Mark, Node, NodeState, Nodegroup, ScalingGroup},
};

/// From the last drain until the old nodes go. Load balancers need a minute, and a pod that will crash may need more.
const LAST_LOOK: SignedDuration = SignedDuration::from_mins(2);

/// EKS's own lifecycle hook holds a node for up to 15 minutes.
const EMPTYING_MAX: SignedDuration = SignedDuration::from_mins(30);

/// How often nodes that pods have come back to are drained again.
const REDRAINS_MAX: u8 = 3;

/// One of the two groups as it is now.
#[derive(Clone, Debug)]
pub struct LiveGroup {
    pub desired: usize,
    pub nodes: Vec<Node>,
    /// The instances that scale-in protection would keep.
    pub protected: Vec<InstanceId>,
    /// The processes by which Auto Scaling may terminate its instances undrained. A managed group's are EKS's business.
    pub undraining: Vec<String>,
}

impl LiveGroup {
    pub fn managed(group: &Nodegroup, nodes: &[Node]) -> Self {
        let nodes =
            nodes.iter().filter(|node| node.group.as_ref() == Some(&group.name) && node.state != NodeState::Leaving);
        Self {
            desired: group.desired_size,
            nodes: nodes.cloned().collect(),
            protected: Vec::new(),
            undraining: Vec::new(),
        }
    }

    pub fn self_managed(group: &ScalingGroup, nodes: &[Node]) -> Self {
        let staying = || group.members.iter().filter(|member| !member.is_leaving());
        let instances: BTreeSet<_> = staying().map(|member| &member.id).collect();
        let is_member = |node: &&Node| node.instance.as_ref().is_some_and(|id| instances.contains(id));
        Self {
            desired: group.desired,
            nodes: nodes.iter().filter(is_member).cloned().collect(),
            protected: staying().filter(|it| it.is_protected_from_scale_in).map(|it| it.id.clone()).collect(),
            undraining: undraining_processes(group),
        }
    }

    pub(crate) fn nodes_where(&self, test: impl Fn(&Node) -> bool) -> Option<Vec<NodeName>> {
        let found: Vec<_> =
            self.nodes.iter().filter(|it| test(it)).take(MARKS_PER_STEP).map(|it| it.name.clone()).collect();
        (!found.is_empty()).then_some(found)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MoveProgress {
    phase: Phase,
    /// When the wait that is under way began.
    since: Timestamp,
    /// When AWS last accepted this phase's new size.
    resized_at: Option<Timestamp>,
    batch: BTreeSet<NodeName>,
    drained: BTreeSet<NodeName>,
    redrains: u8,
    /// When the workloads were last seen well, if that was after the latest batch.
    well_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Phase {
    Growing,
    Draining,
    Emptying,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MoveStep {
    /// Give the other group its new size.
    Grow,
    /// Suspend these processes of the old group.
    Suspend(Vec<String>),
    Claim(TemporaryMark, Vec<NodeName>),
    Unclaim(TemporaryMark, Vec<NodeName>),
    Drain(Vec<NodeName>),
    CheckWorkloads,
    /// Scale the old group to zero.
    Empty,
    Terminate(Vec<InstanceId>),
    Wait,
    /// The other group has had its time, and has only this many Ready nodes.
    NotJoining(usize),
    /// The old group has had its time, and still has nodes.
    NotEmpty,
    Done,
}

impl MoveProgress {
    pub fn new(now: Timestamp) -> Self {
        let (batch, drained) = (BTreeSet::new(), BTreeSet::new());
        Self { phase: Phase::Growing, since: now, resized_at: None, batch, drained, redrains: 0, well_at: Some(now) }
    }

    /// Whether the old nodes may be going, so that it can only be seen through.
    pub fn is_emptying(&self) -> bool {
        self.phase == Phase::Emptying
    }

    pub fn clock(&self, now: Timestamp) -> Clock {
        if now.duration_since(self.since) >= WAIT_MAX { Clock::Late } else { Clock::InTime }
    }

    pub fn note_resized(&mut self, now: Timestamp) {
        self.resized_at = Some(now);
    }

    pub fn note_well(&mut self, now: Timestamp) {
        self.well_at = Some(now);
    }

    pub fn note_drained(&mut self, node: &NodeName, now: Timestamp) {
        self.batch.remove(node);
        self.drained.insert(node.clone());
        if self.batch.is_empty() {
            self.since = now;
        }
    }

    pub fn has_drained_all(&self, from: &LiveGroup) -> bool {
        from.nodes.iter().all(|node| self.drained.contains(&node.name))
    }

    /// For nodes that pods which tolerate a cordon have come back to. False if that has happened too often.
    pub fn drain_again(&mut self, nodes: &[NodeName]) -> bool {
        self.drained.retain(|name| !nodes.contains(name));
        self.redrains = self.redrains.saturating_add(1);
        self.redrains <= REDRAINS_MAX
    }

    pub fn next(&mut self, change: &GroupMove, from: &LiveGroup, into: &LiveGroup, now: Timestamp) -> MoveStep {
        if self.phase == Phase::Emptying {
            return self.empty(from, into, now);
        }
        // Cluster Autoscaler would take the idle nodes of either group for waste.
        if let Some(open) = [into, from].iter().find_map(|group| group.nodes_where(|it| !it.has(Mark::NoScaleDown))) {
            return MoveStep::Claim(TemporaryMark::Guard, open);
        }
        if self.phase == Phase::Growing {
            if let Some(step) = self.grow(change.grows_to, into, now) {
                return step;
            }
            self.enter(Phase::Draining, now);
        }
        self.drain(change.batch, from, now).unwrap_or_else(|| {
            self.enter(Phase::Emptying, now);
            self.empty(from, into, now)
        })
    }

    fn enter(&mut self, phase: Phase, now: Timestamp) {
        (self.phase, self.since, self.resized_at) = (phase, now, None);
    }

    /// A new size shows only eventually.
    fn may_resize(&self, now: Timestamp) -> bool {
        self.resized_at.is_none_or(|at| now.duration_since(at) >= LAG)
    }

    /// `None` once the group has its nodes.
    fn grow(&self, size: usize, into: &LiveGroup, now: Timestamp) -> Option<MoveStep> {
        let ready = into.nodes.iter().filter(|it| it.state == NodeState::Ready && !it.is_cordoned).count();
        let is_long_out = |it: &&Node| it.created < self.since && (it.state != NodeState::Ready || it.is_cordoned);
        // A few nodes that were out before the move are no reason to wait. More are what an earlier run could not get to join.
        let excused = into.nodes.iter().filter(is_long_out).count().min(size.div_ceil(10));
        if ready > 0 && ready + excused >= size {
            None
        } else if self.clock(now) == Clock::Late {
            Some(MoveStep::NotJoining(ready))
        } else if into.desired < size && self.may_resize(now) {
            Some(MoveStep::Grow)
        } else {
            Some(MoveStep::Wait)
        }
    }

    /// `None` once the old nodes may go.
    fn drain(&mut self, width: usize, from: &LiveGroup, now: Timestamp) -> Option<MoveStep> {
        // As the nodes empty, a scaling policy would take them for idle.
        if !from.undraining.is_empty() {
            return Some(MoveStep::Suspend(from.undraining.clone()));
        }
        if let Some(open) = from.nodes_where(|node| !node.is_cordoned) {
            // Someone may have uncordoned a drained node, and pods come back to it.
            self.drained.retain(|name| !open.contains(name));
            return Some(MoveStep::Claim(TemporaryMark::Cordon, open));
        }
        self.batch.retain(|name| from.nodes.iter().any(|node| node.name == *name));
        if self.batch.is_empty() {
            let Some(well_at) = self.well_at else { return Some(MoveStep::CheckWorkloads) };
            let left = from.nodes.iter().filter(|node| !self.drained.contains(&node.name));
            self.batch = left.take(width.max(1)).map(|node| node.name.clone()).collect();
            if self.batch.is_empty() {
                return match (now.duration_since(self.since) >= LAST_LOOK, well_at == now) {
                    (false, _) => Some(MoveStep::Wait),
                    (true, false) => Some(MoveStep::CheckWorkloads),
                    (true, true) => None,
                };
            }
            (self.since, self.well_at) = (now, None);
        }
        Some(match from.nodes_where(|node| self.batch.contains(&node.name) && !node.has(Mark::Excluded)) {
            Some(serving) => MoveStep::Claim(TemporaryMark::Exclude, serving),
            None => MoveStep::Drain(self.batch.iter().cloned().collect()),
        })
    }

    fn empty(&self, from: &LiveGroup, into: &LiveGroup, now: Timestamp) -> MoveStep {
        if from.desired == 0 && from.nodes.is_empty() {
            match into.nodes_where(|node| node.has(Mark::Guarded)) {
                Some(guarded) => MoveStep::Unclaim(TemporaryMark::Guard, guarded),
                None => MoveStep::Done,
            }
        } else if now.duration_since(self.since) >= EMPTYING_MAX {
            MoveStep::NotEmpty
        } else if from.desired > 0 && self.may_resize(now) {
            // A node that an autoscaler has added since would go undrained.
            if self.has_drained_all(from) { MoveStep::Empty } else { MoveStep::NotEmpty }
        } else if from.desired == 0 && !from.protected.is_empty() {
            MoveStep::Terminate(from.protected.clone())
        } else {
            MoveStep::Wait
        }
    }
}
