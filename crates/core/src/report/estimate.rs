//! How long a plan should take, and when: the real scheduler, run on each change's typical duration.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::{
    base::later,
    change::{Change, Drift, pace},
    execute::schedule::Scheduler,
    request::Calendar,
    state::{Activity, Dates, Entry, Journal, Plan, Progress, Root, Run, Slot, Stage},
};

/// The shortest streak of answers that shows the API servers to agree.
const AGREEMENT: SignedDuration = SignedDuration::from_mins(1);

/// How long a held pool takes for one of its steps, between any two of which it can pause.
const POOL_STEP: SignedDuration = SignedDuration::from_mins(4);

/// With its soaks and bakes, and without waits for a window, an approval or a hook.
pub fn duration(plan: &Plan) -> SignedDuration {
    let mut plan = plan.clone();
    plan.controls.calendar = Calendar::default();
    dates(&plan, Timestamp::UNIX_EPOCH)
        .map_or(SignedDuration::ZERO, |dates| dates.end.duration_since(Timestamp::UNIX_EPOCH))
}

/// For a run that begins at `start`, with its waits for windows too. `None` if some change fits none.
pub(crate) fn dates(plan: &Plan, start: Timestamp) -> Option<Dates> {
    let mut walk = Walk { plan, starts: BTreeMap::new(), now: start };
    for (index, leg) in plan.legs.iter().enumerate() {
        walk.through(index, Stage::ControlPlane)?;
        walk.wait(AGREEMENT);
        walk.through(index, Stage::Addons)?;
        if plan.stage(index, Stage::ControlPlane).next().is_some() {
            walk.wait(plan.controls.soak);
        }
        walk.through(index, Stage::Nodes)?;
        if plan.is_tested(leg) {
            walk.wait(plan.controls.bake);
        }
    }
    Some(Dates { starts: walk.starts.into_values().collect(), end: walk.now })
}

struct Walk<'a> {
    plan: &'a Plan,
    starts: BTreeMap<Slot, Timestamp>,
    now: Timestamp,
}

impl Walk<'_> {
    fn wait(&mut self, time: SignedDuration) {
        self.now = later(self.now, time);
    }

    fn through(&mut self, leg: usize, stage: Stage) -> Option<()> {
        let mut run =
            Run::new(Root { execution: "estimate".into(), state_machine: "none".into(), started_at: self.now });
        (run.leg, run.stage) = (leg, stage);
        let mut journal = Journal::default();
        loop {
            while let Some((slot, change)) = Scheduler::new(self.plan, &journal, &run, self.now).startable() {
                let mut entry = Entry::intend(&run.root.execution, Some(slot), change.clone(), self.now);
                entry.launch(Activity::Canary, self.now);
                entry.next_look = self.end_of(change)?;
                entry.deadline = Timestamp::MAX;
                journal.record(entry);
                self.starts.insert(slot, self.now);
            }
            let opening = Scheduler::new(self.plan, &journal, &run, self.now).next_opening();
            let under_way = journal.entries_mut().iter_mut().filter(|entry| entry.is_under_way());
            match (under_way.min_by_key(|entry| entry.next_look), opening) {
                (Some(first), _) if opening.is_none_or(|opening| first.next_look <= opening) => {
                    self.now = first.next_look;
                    first.set(Progress::Confirmed, self.now);
                }
                (_, Some(opening)) => self.now = opening,
                _ => return self.plan.stage(leg, stage).all(|(slot, _)| self.starts.contains_key(&slot)).then_some(()),
            }
        }
    }

    fn end_of(&self, change: &Change) -> Option<Timestamp> {
        let (mut left, mut now) = (pace::expected_in_all(change), self.now);
        while change.pool().is_some_and(|pool| pool.drift == Drift::Hold) && left > POOL_STEP {
            now = self.plan.controls.calendar.opening(later(now, POOL_STEP), pace::POOL_STEP_ROOM)?;
            left -= POOL_STEP;
        }
        Some(later(now, left))
    }
}
