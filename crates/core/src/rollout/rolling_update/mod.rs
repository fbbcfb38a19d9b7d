//! Replacing a self-managed group's instances, and removing the extra capacity that it took.
//!
//! The group grows by one batch. Each batch is then drained once every new node is Ready, and terminated, and the
//! group launches its successors. The last batch takes the extra capacity with it, where that leaves the zones even.
//! With nothing left to replace, the same steps wind a roll down from wherever it stopped.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::Clock;
use crate::{
    base::{Code, Finding, GroupName, InstanceId, NodeName},
    cluster::{GroupInstance, Lifecycle, Mark, Node, NodeState, ScalingGroup, WorkloadPod},
};

pub const LOOK_INTERVAL: SignedDuration = SignedDuration::from_secs(20);

/// The process that terminates instances, undrained, to even out the zones.
pub const REBALANCING: &str = "AZRebalance";

/// With it, those by which a scaling policy would remove the spare nodes, and an instance refresh replace any.
const UNDRAINING: [&str; 3] = [REBALANCING, "AlarmNotification", "InstanceRefresh"];

/// Those of the group's processes that terminate instances undrained, and are not suspended.
pub(super) fn undraining_processes(group: &ScalingGroup) -> Vec<String> {
    UNDRAINING.into_iter().filter(|it| !group.suspended.contains(*it)).map(str::to_owned).collect()
}

/// A lifecycle hook's longest timeout without a heartbeat, and then the time to join.
pub const HOOK_WAIT_MAX: SignedDuration = SignedDuration::from_mins(135);

/// What EKS gives a managed group's nodes to join, and again to drain.
pub const WAIT_MAX: SignedDuration = SignedDuration::from_mins(15);

/// Auto Scaling shows a change only eventually, and lowering a size on an old view of it would cost a node.
pub const LAG: SignedDuration = SignedDuration::from_mins(2);

/// What EKS gives load balancers to stop sending traffic to a node.
const DEREGISTRATION: SignedDuration = SignedDuration::from_mins(1);

pub(super) const MARKS_PER_STEP: usize = 50;

/// What a roll has changed in a group, and how far it has come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RollingUpdate {
    /// The group's sizes before the roll.
    desired: usize,
    max: usize,
    raised_max: usize,
    extra: usize,
    /// Whether rebalancing was on, and so must be resumed.
    was_rebalancing: bool,
    /// The other processes that it has suspended.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    paused: BTreeSet<String>,
    /// How many instances go at once, if the request says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub width: Option<usize>,
    growth: Growth,
    /// Whether an instance has gone whose successor is yet to be seen Ready.
    awaits_successor: bool,
    /// Whether another run began it, whose instances that never joined say nothing of this run's chances.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_inherited: bool,
    /// Whether it has grown the group once more, to even out the zones. One that has no capacity stays short.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_evening_out: bool,
    draining: BTreeSet<InstanceId>,
    /// Those that were asked to take a unit of the extra capacity with them.
    returned: BTreeSet<InstanceId>,
    /// Those whose termination was accepted, while the group still lists them.
    terminated: BTreeSet<InstanceId>,
    /// When the wait that is under way began.
    since: Timestamp,
    /// When the batch's nodes were first seen to be out of their load balancers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    excluded_since: Option<Timestamp>,
    /// When a launch hook was last seen to hold an instance, which may begin to join only then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    held_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Growth {
    Unasked,
    Asked,
    Seen,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RollStep {
    Suspend(Vec<String>),
    Raise {
        desired: usize,
        max: usize,
    },
    /// Withdraw capacity that could not be launched.
    Lower {
        desired: usize,
    },
    Claim(TemporaryMark, Vec<NodeName>),
    Unclaim(TemporaryMark, Vec<NodeName>),
    /// Evict the pods of these instances, and terminate each that has none.
    Drain(Vec<(InstanceId, Option<NodeName>)>),
    Wait,
    /// These have had their time to become Ready. With none, the group cannot launch enough.
    NotJoining(Vec<InstanceId>),
    /// Put these settings back, which is the end.
    Restore {
        max: Option<usize>,
        resume: Vec<String>,
    },
}

/// What came of a step.
#[derive(Debug)]
pub enum RollStatus {
    /// With what was done, if anything.
    Pending(Option<String>),
    /// The group has its own sizes and settings again.
    Done,
    NotJoining(Vec<InstanceId>),
    /// The drain has had its time, and these pods are still there.
    Undrained(Vec<WorkloadPod>),
}

/// What a roll does to a node for a while, with a note on the node that a run has done it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TemporaryMark {
    Cordon,
    /// Keeps Cluster Autoscaler from removing it.
    Guard,
    /// Takes it out of load balancers.
    Exclude,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Capacity {
    Replace,
    Shrink,
}

/// A group as it is now.
#[derive(Clone, Copy)]
pub struct GroupState<'a> {
    pub group: &'a ScalingGroup,
    pub nodes: &'a [Node],
    /// The instances to replace. With none, the roll winds down.
    pub outdated: &'a BTreeSet<InstanceId>,
    pub now: Timestamp,
}

type InstanceWithNode<'a> = (&'a GroupInstance, Option<&'a Node>);

fn is_ready((instance, node): &InstanceWithNode<'_>) -> bool {
    instance.lifecycle != Lifecycle::HeldAtLaunch && node.is_some_and(|node| node.state == NodeState::Ready)
}

fn nodes_where(
    instances: &[InstanceWithNode<'_>],
    test: impl Fn(&GroupInstance, &Node) -> bool,
) -> Option<Vec<NodeName>> {
    let found = instances.iter().filter_map(|(member, node)| node.filter(|node| test(member, node)));
    Some(found.take(MARKS_PER_STEP).map(|node| node.name.clone()).collect()).filter(|all: &Vec<_>| !all.is_empty())
}

fn zone_sizes<'a>(members: impl Iterator<Item = &'a GroupInstance>) -> BTreeMap<&'a str, usize> {
    let mut sizes = BTreeMap::new();
    for it in members {
        *sizes.entry(it.zone.as_str()).or_default() += 1;
    }
    sizes
}

/// How many instances must change zones for none to have two more than another.
fn misplaced(zones: &[String], instances: &[InstanceWithNode<'_>]) -> usize {
    let sizes = || zones.iter().map(|zone| instances.iter().filter(|(it, _)| it.zone == *zone).count());
    let (total, count) = (sizes().sum::<usize>(), zones.len().max(1));
    let missing: usize = sizes().map(|size| (total / count).saturating_sub(size)).sum();
    missing.max(sizes().map(|size| size.saturating_sub(total.div_ceil(count))).sum())
}

/// Those that do not work, then the newest of the fullest zone. Rebalancing would fix uneven zones without a drain.
fn choose(count: usize, among: &[InstanceWithNode<'_>], beside: &[InstanceWithNode<'_>]) -> BTreeSet<InstanceId> {
    let (mut zones, mut chosen) = (zone_sizes(among.iter().chain(beside).map(|(it, _)| *it)), BTreeSet::new());
    for _ in 0..count {
        let rank = |instance: &&InstanceWithNode<'_>| {
            (!is_ready(instance), zones.get(instance.0.zone.as_str()).copied(), instance.1.map(|it| it.created))
        };
        let Some((member, _)) = among.iter().filter(|(it, _)| !chosen.contains(&it.id)).max_by_key(rank) else { break };
        zones.entry(&member.zone).and_modify(|size| *size -= 1);
        chosen.insert(member.id.clone());
    }
    chosen
}

impl RollingUpdate {
    pub fn of(GroupState { group, now, .. }: GroupState<'_>) -> Self {
        Self {
            desired: group.desired,
            max: group.max,
            raised_max: group.max,
            extra: 0,
            was_rebalancing: !group.suspended.contains(REBALANCING),
            paused: BTreeSet::new(),
            width: None,
            growth: Growth::Unasked,
            awaits_successor: false,
            is_inherited: false,
            is_evening_out: false,
            draining: BTreeSet::new(),
            returned: BTreeSet::new(),
            terminated: BTreeSet::new(),
            since: now,
            excluded_since: None,
            held_at: None,
        }
    }

    /// For a group that had `before` nodes until a stack update gave it its template's size. The difference is given back.
    pub fn after_reset(group: &ScalingGroup, before: usize, now: Timestamp) -> Self {
        let fresh = Self::of(GroupState { group, nodes: &[], outdated: &BTreeSet::new(), now });
        Self { desired: before, extra: group.desired.saturating_sub(before), growth: Growth::Seen, ..fresh }
    }

    /// Whether a batch has gone and the next has not been chosen.
    pub fn is_between_batches(&self) -> bool {
        self.draining.is_empty() && self.awaits_successor
    }

    /// Whether load balancers have had their time to let go of the batch.
    pub fn is_deregistered(&self, now: Timestamp) -> bool {
        self.excluded_since.is_some_and(|since| now.duration_since(since) >= DEREGISTRATION)
    }

    /// For whoever takes the group over: the drains under way are called off, and the clock starts anew.
    pub fn restart(&mut self, now: Timestamp) {
        self.draining.clear();
        (self.awaits_successor, self.is_inherited, self.since) = (false, true, now);
    }

    /// Leaves the extra nodes in the group, since they cannot be drained.
    pub(crate) fn keep_extra_nodes(&mut self, group: &GroupName, now: Timestamp) -> Finding {
        self.extra = 0;
        self.restart(now);
        let message =
            format!("nodegroup/{group} keeps the nodes that its roll added, because they could not be drained.");
        let remedy =
            format!("Drain them, then set its desired size to {} and its maximum to {}.", self.desired, self.max);
        Code::LeftBehind.warning(format!("nodegroup/{group}"), message, remedy)
    }

    pub fn clock(&self, now: Timestamp) -> Clock {
        if self.is_late(now) { Clock::Late } else { Clock::InTime }
    }

    fn is_late(&self, now: Timestamp) -> bool {
        now.duration_since(self.since) >= WAIT_MAX
    }

    fn batch(&self, group: &ScalingGroup) -> usize {
        self.width.unwrap_or_else(|| group.batch())
    }

    fn staying<'a>(&self, group: &'a ScalingGroup) -> impl Iterator<Item = &'a GroupInstance> {
        group.members.iter().filter(|it| !it.is_leaving() && !self.terminated.contains(&it.id))
    }

    /// How much of the group's desired size is still the roll's. Whoever has scaled it in, or raised its minimum, has
    /// taken that back.
    pub(crate) fn surplus(&self, group: &ScalingGroup) -> usize {
        let returned = self.returned.iter().filter(|id| self.staying(group).all(|it| it.id != **id)).count();
        self.extra.saturating_sub(returned).min(group.desired.saturating_sub(self.desired.max(group.min)))
    }

    pub fn next(&mut self, GroupState { group, nodes, outdated, now }: GroupState<'_>) -> RollStep {
        let nodes: BTreeMap<_, _> = nodes.iter().filter_map(|node| Some((node.instance.as_ref()?, node))).collect();
        let instances: Vec<InstanceWithNode<'_>> =
            self.staying(group).map(|it| (it, nodes.get(&it.id).copied())).collect();
        let (old, new): (Vec<InstanceWithNode<'_>>, Vec<InstanceWithNode<'_>>) =
            instances.iter().partition(|(it, _)| outdated.contains(&it.id));
        self.draining.retain(|id| instances.iter().any(|(it, _)| it.id == *id));
        if self.growth == Growth::Asked && group.desired >= self.desired + self.extra {
            self.growth = Growth::Seen;
        }

        // Someone has taken the spare capacity back, so a working node would go with nothing in its place.
        let surplus = self.surplus(group);
        if instances.iter().filter(|it| is_ready(it) && self.draining.contains(&it.0.id)).count() > surplus {
            self.draining.clear();
        }

        let is_spared = |it: &GroupInstance, node: &Node| node.has(Mark::Cordoned) && !self.draining.contains(&it.id);
        if let Some(spared) = nodes_where(&instances, is_spared) {
            return RollStep::Unclaim(TemporaryMark::Cordon, spared);
        }
        let is_spared =
            |it: &GroupInstance, node: &Node| node.has(Mark::ExcludedByRun) && !self.draining.contains(&it.id);
        if let Some(spared) = nodes_where(&instances, is_spared) {
            return RollStep::Unclaim(TemporaryMark::Exclude, spared);
        }
        let running = undraining_processes(group);
        if !old.is_empty() && !running.is_empty() {
            self.paused.extend(running.iter().filter(|process| *process != REBALANCING).cloned());
            return RollStep::Suspend(running);
        }
        // Cluster Autoscaler would take the spare nodes for waste.
        let needs_spares = !old.is_empty() || surplus > 0;
        if let Some(open) = nodes_where(&instances, |_, node| needs_spares && !node.has(Mark::NoScaleDown)) {
            return RollStep::Claim(TemporaryMark::Guard, open);
        }
        if self.draining.is_empty() {
            match self.next_batch(group, &old, &new, now) {
                Err(step) => return step,
                Ok(batch) => (self.draining, self.since, self.excluded_since) = (batch, now, None),
            }
        }
        if let Some(serving) =
            nodes_where(&instances, |it, node| self.draining.contains(&it.id) && !node.has(Mark::Excluded))
        {
            return RollStep::Claim(TemporaryMark::Exclude, serving);
        }
        self.excluded_since.get_or_insert(now);
        match nodes_where(&instances, |it, node| self.draining.contains(&it.id) && !node.is_cordoned) {
            Some(open) => RollStep::Claim(TemporaryMark::Cordon, open),
            None => RollStep::Drain(
                self.draining.iter().map(|id| (id.clone(), nodes.get(id).map(|it| it.name.clone()))).collect(),
            ),
        }
    }

    /// Asks for spare capacity on top of the sizes that the group has now, which someone may have changed.
    fn grow(&mut self, group: &ScalingGroup, wanted: usize, now: Timestamp) {
        if self.growth != Growth::Asked {
            self.max = if group.max == self.raised_max { self.max } else { group.max };
            (self.growth, self.since) = (Growth::Asked, now);
        }
        (self.desired, self.extra) = (group.desired, self.batch(group).min(wanted));
        self.raised_max = group.max.max(self.desired + self.extra);
        self.returned.clear();
    }

    fn raise(&self, group: &ScalingGroup) -> RollStep {
        RollStep::Raise { desired: self.desired + self.extra, max: self.raised_max.max(group.max) }
    }

    /// The next batch or, if its time has not come, what to do instead.
    fn next_batch(
        &mut self,
        group: &ScalingGroup,
        old: &[InstanceWithNode<'_>],
        new: &[InstanceWithNode<'_>],
        now: Timestamp,
    ) -> Result<BTreeSet<InstanceId>, RollStep> {
        if !old.is_empty() && self.surplus(group) == 0 {
            self.grow(group, old.len(), now);
        }
        if !old.is_empty() && self.growth == Growth::Asked {
            return Err(self.raise(group));
        }
        let unready: Vec<_> = new.iter().filter(|instance| !is_ready(instance)).map(|(it, _)| it.id.clone()).collect();
        let is_whole = unready.is_empty() && old.len() + new.len() >= group.desired;
        if !is_whole && (!old.is_empty() || self.awaits_successor) {
            let never_joined: BTreeSet<_> =
                new.iter().filter(|(_, node)| node.is_none()).map(|(it, _)| it.id.clone()).collect();
            if new.iter().any(|(it, _)| it.lifecycle == Lifecycle::HeldAtLaunch) {
                self.held_at = Some(now);
            }
            let was_held = self.held_at.is_some_and(|at| now.duration_since(at) < WAIT_MAX);
            return match self.clock(now) {
                Clock::InTime => Err(RollStep::Wait),
                Clock::Late if was_held && now.duration_since(self.since) < HOOK_WAIT_MAX => Err(RollStep::Wait),
                Clock::Late if std::mem::take(&mut self.is_inherited) && !never_joined.is_empty() => Ok(never_joined),
                Clock::Late => Err(RollStep::NotJoining(unready)),
            };
        }
        (self.awaits_successor, self.is_inherited) = (false, false);
        if old.is_empty() {
            self.wind_down(group, new, now)
        } else {
            Ok(choose(self.surplus(group).min(self.batch(group)), old, new))
        }
    }

    /// The instances that take the extra capacity back.
    fn wind_down(
        &mut self,
        group: &ScalingGroup,
        instances: &[InstanceWithNode<'_>],
        now: Timestamp,
    ) -> Result<BTreeSet<InstanceId>, RollStep> {
        let (surplus, is_settled) = (self.surplus(group), now.duration_since(self.since) >= LAG);
        let is_short = surplus > 0 && instances.len() < group.desired;
        let is_booting = self.is_evening_out && surplus > 0 && !instances.iter().all(is_ready);
        // A termination hook can hold a drained instance for hours, and no size counts that one.
        let counted = group.members.iter().filter(|it| it.lifecycle != Lifecycle::HeldAtTermination).count();
        if (!is_settled && (is_short || self.growth == Growth::Asked))
            || ((is_booting || instances.len() < counted) && !self.is_late(now))
        {
            return Err(RollStep::Wait);
        }
        if is_short {
            return Err(RollStep::Lower { desired: instances.len().max(group.desired - surplus) });
        }
        if surplus > 0 {
            return Ok(choose(surplus.min(self.batch(group)), instances, &[]));
        }
        // Someone else's scaling in can leave the zones uneven. New instances go to the emptiest.
        let misplaced = misplaced(&group.zones, instances);
        if misplaced > 0 && self.was_rebalancing && (!self.is_evening_out || self.growth == Growth::Asked) {
            self.is_evening_out = true;
            self.grow(group, misplaced, now);
            return Err(self.raise(group));
        }
        // A maximum below the desired size would terminate nodes, and one that someone has changed is theirs.
        let max =
            Some(self.max).filter(|max| group.max > *max && group.max == self.raised_max && group.desired <= *max);
        let resume =
            self.was_rebalancing.then(|| REBALANCING.to_owned()).into_iter().chain(self.paused.clone()).collect();
        Err(match nodes_where(instances, |_, node| node.has(Mark::Guarded)) {
            Some(guarded) => RollStep::Unclaim(TemporaryMark::Guard, guarded),
            None => RollStep::Restore { max, resume },
        })
    }

    /// Decides what becomes of a drained instance's place. It must be saved before the instance is terminated.
    pub fn release(&mut self, instance: &InstanceId, GroupState { group, outdated, .. }: GroupState<'_>) -> Capacity {
        let old = self.staying(group).filter(|it| outdated.contains(&it.id)).count();
        let (surplus, zones) = (self.surplus(group), zone_sizes(self.staying(group)));
        let own_zone = self.staying(group).find(|it| it.id == *instance).and_then(|it| zones.get(it.zone.as_str()));
        if surplus > 0 && (old == 0 || (old <= surplus && own_zone == zones.values().max())) {
            self.returned.insert(instance.clone());
            return Capacity::Shrink;
        }
        self.returned.remove(instance);
        self.awaits_successor = true;
        Capacity::Replace
    }

    pub fn note_terminated(&mut self, instance: &InstanceId, GroupState { group, now, .. }: GroupState<'_>) {
        self.terminated.retain(|id| group.members.iter().any(|it| it.id == *id));
        self.terminated.insert(instance.clone());
        self.draining.remove(instance);
        if self.draining.is_empty() {
            self.since = now;
        }
    }
}
