//! Letting Karpenter or Auto Mode replace a pool's nodes: one to prove the image, then the rest in steps.
//!
//! The run never drains a node here. It takes its hold off some, and their controller does the rest.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::pool::PodHolds;
use crate::{
    base::{
        AmiId, Code, Finding, NodeName, later,
        text::{listed, spoken},
    },
    change::{Drift, PinChange, PoolChange},
    cluster::{Mark, Node, NodePools, NodeState, StartingNode, heeds_pods, node_hold},
};

/// Twice as long as Karpenter can take to notice drift.
const STALL_MAX: SignedDuration = SignedDuration::from_mins(30);

/// A node that is being drained takes as long as its slowest pod.
const DRAIN_MAX: SignedDuration = SignedDuration::from_hours(2);

/// Karpenter gives an instance 15 minutes, and then deletes the evidence.
const JOIN_MAX: SignedDuration = SignedDuration::from_mins(12);

/// How long the first node's pods run before any other node is released.
const PROOF: SignedDuration = SignedDuration::from_mins(2);

/// One step that Karpenter does not take may be its nodes' fault. Two in a row are not.
const STALLS_MAX: u8 = 2;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolRoll {
    /// The nodes that are released and awaited.
    step: BTreeSet<NodeName>,
    /// Those that were released in vain, and are held again.
    passed_over: BTreeSet<NodeName>,
    /// How many were old at the last look.
    old: usize,
    /// When it last made progress.
    since: Timestamp,
    /// While it is paused, for how long it had made none.
    idle_before_pause: SignedDuration,
    /// Whether a pause has taken its last step back, so that the next only goes on with that wait.
    was_cut_short: bool,
    stalls: u8,
    has_released: bool,
    /// Whether a new node has been Ready, with the workloads well.
    is_proven: bool,
    pin: PinStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum PinStatus {
    Untouched,
    /// Written down. The call may or may not have been made.
    Intended,
    Moved,
    /// Another pool of the class, or its owner, had moved it already.
    Found,
}

/// One look at the pool.
#[derive(Clone, Copy)]
pub struct PoolState<'a> {
    pub change: &'a PoolChange,
    /// All of the cluster's.
    pub nodes: &'a [Node],
    pub pools: &'a NodePools,
    /// When its nodes may next drift, whatever the windows say. `None` if its owner has shut it.
    pub opening: Option<Timestamp>,
    /// Whether the windows and freezes have room for a step.
    pub is_in_window: bool,
    /// Whether the workloads have recovered from the last step.
    pub are_workloads_well: bool,
    pub now: Timestamp,
}

#[derive(Debug, PartialEq, Eq)]
pub enum PoolRollStep<'a> {
    Wait,
    MovePin(&'a PinChange),
    /// Its owner has changed the class since the plan was made, and the roll goes on with the owner's choice.
    DropPin,
    /// Find out which nodes their pods hold, and call [`PoolRoll::choose`].
    Choose,
    /// This many have joined the step.
    Release(usize),
    /// Until this time, and then until a window has room.
    Pause(Timestamp),
    Done,
    /// The nodes that are left will not move, for reasons of their owner's.
    Lapse,
    /// With the image, if that is to blame.
    Fail(Finding, Option<AmiId>),
}

impl<'a> PoolState<'a> {
    pub fn old_nodes(&self) -> Vec<&'a Node> {
        self.change.old_nodes(self.nodes, self.pools)
    }

    pub(crate) fn members(&self) -> impl Iterator<Item = &'a Node> {
        self.nodes.iter().filter(|node| node.pool.as_ref() == Some(&self.change.pool) && node.may_stay())
    }

    pub(crate) fn new_nodes(&self) -> Vec<&'a Node> {
        let old: BTreeSet<_> = self.old_nodes().into_iter().map(|node| &node.name).collect();
        self.members().filter(|node| !old.contains(&node.name)).collect()
    }

    /// What to do in place of releasing a node, if none may be released now.
    fn closure(&self) -> Option<PoolRollStep<'a>> {
        match self.opening {
            None => Some(PoolRollStep::Lapse),
            Some(opening) if opening > self.now || !self.is_in_window => Some(PoolRollStep::Pause(opening)),
            Some(_) => None,
        }
    }

    /// An instance of the new image that should have joined by now, in a pool where none has.
    fn dud(&self) -> Option<&'a StartingNode> {
        let (pools, pool) = (self.pools, &self.change.pool);
        let has_joined =
            |image| self.members().any(|it| it.state == NodeState::Ready && pools.image_of(it) == Some(image));
        let is_new =
            |it: &&StartingNode| pools.class_of(pool).is_some_and(|class| class.images.contains_key(&it.image));

        pools
            .starting_nodes(pool)
            .filter(is_new)
            .find(|it| self.now.duration_since(it.since) >= JOIN_MAX && !has_joined(&it.image))
    }

    fn failure(&self, code: Code, message: String, remedy: &str) -> Finding {
        code.blocker(&self.change.pool, message, remedy)
    }
}

impl PoolRoll {
    pub fn starting(now: Timestamp) -> Self {
        Self {
            step: BTreeSet::new(),
            passed_over: BTreeSet::new(),
            old: 0,
            since: now,
            idle_before_pause: SignedDuration::ZERO,
            was_cut_short: false,
            stalls: 0,
            has_released: false,
            is_proven: false,
            pin: PinStatus::Untouched,
        }
    }

    pub(crate) fn pause(&mut self, now: Timestamp) {
        self.idle_before_pause = self.idle(now);
    }

    /// A pause is no part of the time that Karpenter may take. Nor does it begin that anew, or a short window would never see its end.
    pub(crate) fn resume(&mut self, now: Timestamp) {
        self.since = later(now, -std::mem::take(&mut self.idle_before_pause));
    }

    /// Whether it has released a node or moved a pin.
    pub fn has_begun(&self) -> bool {
        self.has_released || matches!(self.pin, PinStatus::Intended | PinStatus::Moved)
    }

    pub fn note_pin_moved(&mut self) {
        self.pin = PinStatus::Moved;
    }

    pub(crate) fn is_proven(&self) -> bool {
        self.is_proven
    }

    pub(crate) fn is_released(&self, node: &NodeName) -> bool {
        self.step.contains(node)
    }

    /// Takes back the step that is under way.
    pub(crate) fn halt(&mut self) {
        self.step.clear();
    }

    fn idle(&self, now: Timestamp) -> SignedDuration {
        now.duration_since(self.since)
    }

    pub fn next<'a>(&mut self, state: &PoolState<'a>) -> PoolRollStep<'a> {
        let (old, now) = (state.old_nodes(), state.now);
        if old.len() < self.old {
            (self.since, self.stalls, self.was_cut_short) = (now, 0, false);
        }
        self.old = old.len();
        if let Some(step) = state.change.pin.as_ref().and_then(|pin| self.next_for_pin(pin, state)) {
            return step;
        }
        if let Some(StartingNode { claim, image, .. }) = state.dud() {
            let message = format!(
                "The NodeClaim {claim} of {}, with {image}, has not become a Ready node in {}.",
                state.change.pool,
                spoken(JOIN_MAX)
            );
            let remedy = "Find the cause with `kubectl describe nodeclaim` and in the instance's console output.";
            return PoolRollStep::Fail(state.failure(Code::NodesDidNotJoin, message, remedy), Some(image.clone()));
        }
        if state.change.drift == Drift::Leave {
            self.is_proven |= !state.new_nodes().is_empty();
            return match state.opening {
                _ if old.is_empty() => PoolRollStep::Done,
                Some(opening) if opening > now => PoolRollStep::Pause(opening),
                Some(_) if self.idle(now) < STALL_MAX => PoolRollStep::Wait,
                _ => PoolRollStep::Lapse,
            };
        }

        // Once the window has closed, only a node that is being drained already may go on.
        let is_open = state.closure().is_none();
        let awaited: Vec<_> =
            old.iter().filter(|it| self.step.contains(&it.name) && (is_open || it.has(Mark::Draining))).collect();
        self.was_cut_short |= !is_open && old.iter().any(|node| self.step.contains(&node.name));
        self.step = awaited.iter().map(|node| node.name.clone()).collect();
        if !awaited.is_empty() {
            let is_draining = awaited.iter().any(|node| node.has(Mark::Draining));
            if self.idle(now) < if is_draining { DRAIN_MAX } else { STALL_MAX } {
                return PoolRollStep::Wait;
            }
            self.passed_over.append(&mut self.step);
            (self.stalls, self.was_cut_short) = (self.stalls + 1, false);
        }
        let is_proving = self.has_released && !self.is_proven && self.idle(now) < PROOF;
        if is_proving || !state.are_workloads_well {
            return PoolRollStep::Wait;
        }
        self.is_proven |=
            self.has_released && self.stalls == 0 && state.new_nodes().iter().any(|it| it.state == NodeState::Ready);
        if old.is_empty() { PoolRollStep::Done } else { state.closure().unwrap_or(PoolRollStep::Choose) }
    }

    /// `None` once the pin is in effect.
    fn next_for_pin<'a>(&mut self, pin: &'a PinChange, state: &PoolState<'a>) -> Option<PoolRollStep<'a>> {
        let (class, name) = (state.pools.class_of(&state.change.pool), pin.class.resource());
        let live = class.filter(|class| class.name == pin.class).and_then(|class| class.pin());
        match (self.pin, live == Some(&pin.to)) {
            (PinStatus::Untouched, true) => self.pin = PinStatus::Found,
            (PinStatus::Intended, true) => self.pin = PinStatus::Moved,
            (PinStatus::Moved | PinStatus::Found, true) => {}
            (PinStatus::Moved | PinStatus::Found, false) => {
                let message = format!("Someone else has moved {name} away from {} during its roll.", pin.to);
                let remedy = "If a tool deploys that class, put the new value in its source. Then run again.";
                return Some(PoolRollStep::Fail(state.failure(Code::ChangedMeanwhile, message, remedy), None));
            }
            _ if live != Some(&pin.from) || class.is_some_and(|it| it.pin_owner().is_some()) => {
                self.pin = PinStatus::Untouched;
                return Some(PoolRollStep::DropPin);
            }
            _ if let Some(closure) = state.closure() => return Some(closure),
            // A pin is of no use while no node could prove it.
            _ if state.change.drift == Drift::Hold && self.old > 0 => return Some(PoolRollStep::Choose),
            _ => return Some(self.move_pin(pin, state.now)),
        }
        if state.change.is_pin_in_effect(state.pools) {
            None
        } else if self.idle(state.now) < STALL_MAX {
            Some(PoolRollStep::Wait)
        } else {
            let message =
                format!("Karpenter has not found the AMIs of {} for {name} in {}.", pin.to, spoken(STALL_MAX));
            let remedy = "Read Karpenter's log and the class's conditions, then run again.";
            Some(PoolRollStep::Fail(state.failure(Code::PoolStalled, message, remedy), None))
        }
    }

    fn move_pin<'a>(&mut self, pin: &'a PinChange, now: Timestamp) -> PoolRollStep<'a> {
        (self.pin, self.since) = (PinStatus::Intended, now);
        PoolRollStep::MovePin(pin)
    }

    /// Picks the next step's nodes. Those that pods hold go last, and only if a grace period will get them drained.
    pub fn choose<'a>(&mut self, state: &PoolState<'a>, holds: &PodHolds) -> PoolRollStep<'a> {
        let (PoolState { pools, now, .. }, pool, old) = (*state, &state.change.pool, state.old_nodes());
        let untried = old.iter().filter(|it| !self.passed_over.contains(&it.name) && node_hold(pool, it).is_none());
        let (held, free): (Vec<&&Node>, Vec<_>) = untried.partition(|node| holds.contains_key(&node.name));
        let has_lost_hope =
            if free.is_empty() { !self.is_proven && self.stalls > 0 } else { self.stalls >= STALLS_MAX };
        if has_lost_hope {
            let message =
                format!("{} has not replaced the released nodes {}.", pool.owner(), listed(&self.passed_over));
            let remedy =
                "Read their events and the NodePool's, which may show a limit or a lack of capacity. Then run again.";
            return PoolRollStep::Fail(state.failure(Code::PoolStalled, message, remedy), None);
        }
        let candidates = if free.is_empty() && self.stalls == 0 && !heeds_pods(pool, pools) { held } else { free };
        if candidates.is_empty() {
            return if self.idle(now) < STALL_MAX { PoolRollStep::Wait } else { PoolRollStep::Lapse };
        }
        if let Some(pin) = &state.change.pin
            && matches!(self.pin, PinStatus::Untouched | PinStatus::Intended)
        {
            return self.move_pin(pin, now);
        }
        let size = state.members().count();
        let width = if self.is_proven { pools.allowed(pool, size, now).min(size.div_ceil(3)).max(1) } else { 1 };
        self.step = candidates.into_iter().take(width).map(|node| node.name.clone()).collect();
        if !std::mem::take(&mut self.was_cut_short) {
            self.since = now;
        }
        self.has_released = true;
        PoolRollStep::Release(self.step.len())
    }
}
