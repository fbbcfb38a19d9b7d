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
    state::{Activity, Entry, Journal, Plan, Progress, Run},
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
            }
            PoolRollStep::DropPin => return self.drop_pin(),
            PoolRollStep::Pause(until) => {
                self.run.say(format!("{pool} waits with {}.", counted(old.len(), "old node")));
                self.entry.set(Progress::Paused, now);
                self.entry.next_look = until;
            }
            PoolRollStep::Done => {
                self.finish(&roll);
                writes.ends_hold = true;
            }
            PoolRollStep::Lapse => {
                let finding = pool::held(change, &old, pod_holds);
                self.run.say(&finding.message);
                let has_begun = roll.has_begun() || change.drift == Drift::Leave;
                self.entry.close(if has_begun { Progress::Lapsed } else { Progress::Unneeded }, finding, now);
                writes.ends_hold = true;
            }
            PoolRollStep::Fail(finding, image) => {
                if image.is_some() {
                    self.journal.mark_image_failed(image.as_ref(), None, now);
                }
                roll.halt();
                writes.pin = self.fail(&roll, finding);
            }
        }
        self.mark(roll, writes)
    }

    /// Ends the roll of a run that is stopping. Nodes that were released and not yet taken are held again.
    pub fn halt(mut self, mut roll: PoolRoll) -> Writes {
        let (PoolState { change, now, .. }, mut writes) = (self.state, Writes::default());
        roll.halt();
        if change.drift == Drift::Leave {
            self.entry.set(Progress::Lapsed, now);
        } else if roll.has_begun() {
            let left = counted(self.state.old_nodes().len(), "old node");
            let message = format!("The roll of {} was halted with {left} left.", change.pool);
            writes.pin = self.fail(&roll, Code::RollHalted.warning(&change.pool, message, "Run again, to finish it."));
        } else {
            self.entry.set(Progress::Dropped, now);
        }
        self.mark(roll, writes)
    }

    /// Gives the write that takes an unproven pin back, since every new node of the pool would get its image.
    fn fail(&mut self, roll: &PoolRoll, mut finding: Finding) -> Option<PinChange> {
        let PoolState { change, pools, now, .. } = self.state;
        let is_still_ours = |pin: &&PinChange| pools.class_of(&change.pool).and_then(|it| it.pin()) == Some(&pin.to);
        let undone = change.pin.as_ref().filter(is_still_ours);
        let undone = undone.filter(|_| roll.has_unproven_pin() && self.plan.direction == Direction::Up);
        if let Some(PinChange { class, from, .. }) = undone {
            finding.message = format!("{} The run has put {} back on {from}.", finding.message, class.resource());
        }
        self.run.say(&finding.message);
        self.entry.close(if undone.is_some() { Progress::Undone } else { Progress::Failed }, finding, now);
        undone.map(|pin| PinChange { from: pin.to.clone(), to: pin.from.clone(), ..pin.clone() })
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
    fn mark(self, roll: PoolRoll, mut writes: Writes) -> Writes {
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
