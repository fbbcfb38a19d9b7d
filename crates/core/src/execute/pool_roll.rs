//! What a pool's roll means for the journal, and which writes each of its steps takes.

use jiff::Timestamp;

use super::holds::{self, NewHolds};
use crate::{
    base::{Code, Direction, Finding, NodeName, later, text::counted},
    change::{Change, Drift, PinChange, PoolChange, pace},
    cluster::{DRIFT_LAG, Mark, Node, NodePools, Pin},
    rollout::{
        pool::{self, LOOK_INTERVAL, PodHolds},
        pool_roll::{PoolRoll, PoolRollStep, PoolState},
    },
    state::{Activity, CleanupId, Entry, Journal, Plan, Progress, Run},
};

/// What must be written after a look, in this order, once the journal has it.
#[derive(Debug, Default)]
pub struct Writes {
    pub holds: NewHolds,
    pub pin: Option<PinChange>,
    pub releases: Vec<NodeName>,
    /// Whether no node of the pool is held after them.
    pub ends_hold: bool,
}

/// One look at a pool, on behalf of its entry.
pub struct Turn<'a> {
    pub run: &'a mut Run,
    pub plan: &'a Plan,
    pub journal: &'a mut Journal,
    pub entry: &'a mut Entry,
    pub state: PoolState<'a>,
}

/// Has the entry's pin start from the live one, if an earlier leg has not got as far as the plan expected.
pub fn catch_up(entry: &mut Entry, plan: &Plan, pools: &NodePools) {
    let Change::Pool(PoolChange { pool, pin: Some(pin), .. }) = &mut entry.change else { return };
    let Some(live) = pools.class_of(pool).and_then(|class| class.pin()).filter(|live| **live != pin.to) else { return };
    let mut planned = plan.changes().filter_map(|change| change.pool()?.pin.as_ref());
    if planned.any(|it| it.class == pin.class && it.from == *live) {
        pin.from = live.clone();
    }
}

/// The entry's roll as it was left, or a new one.
pub fn roll_of(entry: &Entry, now: Timestamp) -> PoolRoll {
    let mut roll = entry.pool_roll.clone().unwrap_or_else(|| PoolRoll::starting(now));
    if entry.is_pending() {
        roll.resume(now);
    }
    roll
}

/// The pool as it is, with whether the plan and its budgets let it move. Its workloads are taken to be well.
pub fn state_of<'a>(
    change: &'a PoolChange,
    (nodes, pools): (&'a [Node], &'a NodePools),
    plan: &Plan,
    journal: &Journal,
    now: Timestamp,
) -> PoolState<'a> {
    // Until Karpenter has learnt of a rollback, an alias would bring the newer version back.
    let restores_alias = change.pin.as_ref().is_some_and(|pin| matches!(pin.to, Pin::Alias(_)));
    let earliest = match journal.last_hop_end() {
        Some((Direction::Back, end)) if restores_alias => later(end, DRIFT_LAG).max(now),
        _ => now,
    };
    PoolState {
        change,
        nodes,
        pools,
        opening: pools.opening(&change.pool, earliest),
        is_in_window: plan.controls.calendar.opening(now, pace::POOL_STEP_ROOM) == Some(now),
        are_workloads_well: true,
        now,
    }
}

impl Turn<'_> {
    /// Records `step`. `pod_holds` are only needed to explain a lapse.
    pub fn take(mut self, mut roll: PoolRoll, step: PoolRollStep<'_>, pod_holds: &PodHolds) -> Writes {
        let (PoolState { change, now, .. }, old) = (self.state, self.state.old_nodes());
        let (pool, mut writes) = (&change.pool, Writes::default());
        self.date_the_start(&roll);
        match step {
            PoolRollStep::Wait | PoolRollStep::Choose => {
                // The health check has said what it is waiting for.
                if self.state.are_workloads_well {
                    self.run.say(awaited(&self.state));
                }
                self.entry.go_on(Activity::PoolRoll, LOOK_INTERVAL, now);
            }
            PoolRollStep::Release(count) => {
                self.run.say(format!("Released {count} of {} of {pool}.", counted(old.len(), "old node")));
                self.entry.launch(Activity::PoolRoll, now);
                self.entry.look_again(LOOK_INTERVAL, now);
            }
            PoolRollStep::MovePin(pin) => {
                self.run.say(format!("Moving {} from {} to {}.", pin.class.resource(), pin.from, pin.to));
                self.entry.go_on(Activity::PoolRoll, LOOK_INTERVAL, now);
                let look = (self.state.nodes, self.state.pools);
                writes.holds = holds::before_moving(pin, look, self.run, self.plan, self.journal);
                writes.holds.remove(pool);
                writes.pin = Some(pin.clone());
                if self.plan.direction == Direction::Up {
                    self.journal.cleanups.record_pin(&self.run.root.execution, pin);
                }
            }
            PoolRollStep::DropPin => return self.drop_pin(),
            PoolRollStep::Pause(until) => {
                self.run.say(format!("{pool} waits with {}.", counted(old.len(), "old node")));
                roll.pause(now);
                self.entry.set(Progress::Paused, now);
                self.entry.next_look = until;
            }
            PoolRollStep::Done => {
                self.finish(&roll);
                self.keep_pin();
                writes.ends_hold = true;
            }
            PoolRollStep::Lapse => {
                let finding = pool::held(change, &old, pod_holds);
                self.run.say(&finding.message);
                let has_begun = roll.has_begun() || change.drift == Drift::Leave;
                self.entry.close(if has_begun { Progress::Lapsed } else { Progress::Unneeded }, finding, now);
                // No node may drift to an image that none has proven. The cleanup puts the pin back first.
                writes.ends_hold = roll.is_proven() || self.unproven_pin().is_none();
            }
            PoolRollStep::Fail(finding, image) => {
                if image.is_some() {
                    self.journal.mark_image_failed(image.as_ref(), None, now);
                }
                roll.halt();
                self.fail(finding);
            }
        }
        self.mark(roll, writes)
    }

    /// Ends the roll of a run that is stopping. Nodes that were released and not yet taken are held again.
    pub fn halt(mut self, mut roll: PoolRoll) -> Writes {
        let PoolState { change, now, .. } = self.state;
        roll.halt();
        if change.drift == Drift::Leave {
            self.entry.set(Progress::Lapsed, now);
        } else if roll.has_begun() {
            let left = counted(self.state.old_nodes().len(), "old node");
            let message = format!("The roll of {} was halted with {left} left.", change.pool);
            self.fail(Code::RollHalted.warning(&change.pool, message, "Run again, to finish it."));
        } else {
            self.entry.set(Progress::Dropped, now);
        }
        self.mark(roll, Writes::default())
    }

    fn fail(&mut self, finding: Finding) {
        self.run.say(&finding.message);
        self.entry.close(Progress::Failed, finding, self.state.now);
    }

    /// It may be an earlier run's.
    fn unproven_pin(&self) -> Option<CleanupId> {
        let id = CleanupId::Pin(self.state.pools.class_of(&self.state.change.pool)?.name.clone());
        self.journal.cleanups.get(&id).is_some().then_some(id)
    }

    fn keep_pin(&mut self) {
        if let Some(id) = self.unproven_pin() {
            self.journal.cleanups.forget(&id);
        }
    }

    fn drop_pin(self) -> Writes {
        if let Change::Pool(change) = &mut self.entry.change
            && let Some(pin) = change.pin.take()
        {
            let message = format!(
                "Someone else has changed {} since the plan was made, so the run leaves its pin.",
                pin.class.resource()
            );
            self.run.say(&message);
            self.entry.findings.push(Code::ChangedMeanwhile.warning(&change.pool, message, "Run again to move it."));
        }
        self.entry.pool_roll = None;
        self.entry.set(Progress::Planned, self.state.now);
        Writes::default()
    }

    /// When the nodes that have joined since the run began did so.
    fn arrivals(&self) -> Vec<Timestamp> {
        let times = self.state.new_nodes().into_iter().map(|node| node.created);
        times.filter(|created| *created >= self.run.root.started_at).collect()
    }

    /// A roll begins with its first step or, if the run did not hold it, with its first new node.
    fn date_the_start(&mut self, roll: &PoolRoll) {
        if self.state.change.is_only_followed() {
            self.entry.began_at = self.arrivals().into_iter().fold(self.entry.began_at, Timestamp::min);
        } else if !roll.has_begun() {
            self.entry.began_at = self.state.now;
        }
    }

    fn finish(&mut self, roll: &PoolRoll) {
        let (PoolState { change, now, .. }, arrivals) = (self.state, self.arrivals());
        let was_watched = roll.has_begun() || self.entry.is_under_way();
        match arrivals.iter().min().zip(arrivals.iter().max()) {
            _ if was_watched => self.entry.set(Progress::Applied, now),
            Some((first, last)) => {
                self.entry.set(Progress::Applied, *last);
                self.entry.began_at = *first;
            }
            None => return self.entry.set(Progress::Unneeded, now),
        }
        self.run.say(format!("Every node of {} is at {}.", change.pool, change.after()));
    }

    /// Adds the writes after which the nodes of the step are released, and every other old one is held.
    fn mark(mut self, roll: PoolRoll, mut writes: Writes) -> Writes {
        if roll.is_proven() {
            self.keep_pin();
        }
        let PoolState { change, nodes, .. } = self.state;
        writes.ends_hold |= change.drift == Drift::Leave && self.run.ending.is_none() && self.entry.is_under_way();
        if change.drift == Drift::Hold && !writes.ends_hold {
            let waiting = self.state.old_nodes().into_iter().filter(|node| !roll.is_released(&node.name));
            holds::add(&mut writes.holds, &change.pool, waiting);
        }
        let held = nodes.iter().filter(|node| node.pool.as_ref() == Some(&change.pool) && node.has(Mark::Held));
        let released = held.filter(|node| writes.ends_hold || roll.is_released(&node.name));
        writes.releases = released.map(|node| node.name.clone()).collect();
        self.entry.pool_roll = Some(roll);
        writes
    }
}

fn awaited(state: &PoolState<'_>) -> String {
    let PoolState { change, pools, .. } = state;
    match (&change.pin, state.old_nodes().len()) {
        (Some(pin), _) if !change.is_pin_in_effect(pools) => {
            format!("Waiting for Karpenter to find the AMIs of {}.", pin.to)
        }
        (_, 0) => format!("Watching the new node of {}.", change.pool),
        (_, old) => format!("Waiting for {} of {}.", counted(old, "old node"), change.pool),
    }
}
