//! Which hook a stage must see pass before it goes on.

use jiff::SignedDuration;

use super::{Row, Scheduler};
use crate::{
    change::{Change, Drift},
    request::{Hook, HookPoint},
    state::{Entry, HookCall, HookStatus, Progress, Stage},
};

/// However long a hook asks for, the run wakes this often to see whether it has been stopped.
const SLEEP_MAX: SignedDuration = SignedDuration::from_mins(5);

impl<'a> Scheduler<'a> {
    /// The hook to call now, if there is one.
    pub fn callable_hook(&self) -> Option<(&'a Hook, &'a HookCall)> {
        self.awaited_hook().filter(|(_, call)| call.next_call <= self.now)
    }

    /// How long until the awaited hook's next call.
    pub(super) fn hook_wait(&self) -> Option<SignedDuration> {
        self.awaited_hook().map(|(_, call)| call.next_call.duration_since(self.now).min(SLEEP_MAX))
    }

    /// Hooks are called one at a time: by their point, then in the order in which they were listed.
    pub(super) fn awaited_hook(&self) -> Option<(&'a Hook, &'a HookCall)> {
        let version = self.plan.legs.get(self.run.leg)?.version;
        let with_call =
            |hook: &'a Hook| Some((hook, self.journal.hooks.iter().find(|call| call.is_of(hook, version))?));
        let unpassed =
            self.plan.controls.hooks.iter().filter_map(with_call).filter(|(_, call)| call.status != HookStatus::Passed);
        unpassed.filter(|(_, call)| !self.is_stopping() && self.has_reached(call)).min_by_key(|(hook, _)| hook.at)
    }

    fn has_reached(&self, call: &HookCall) -> bool {
        let is_over = |row: &Row| row.is(|entry| !entry.is_open());
        let is_checked =
            self.journal.of(&self.run.root.execution).all(|it| it.slot.is_none() || it.progress != Progress::Applied);
        let is_stage_over = is_checked && self.rows.iter().all(is_over);
        match (call.at, self.run.stage) {
            // It waits for the window, so that what it finds is fresh when the hop begins.
            (HookPoint::BeforeHop, Stage::ControlPlane) => self.rows.iter().any(|row| {
                row.is_waiting() && (call.status == HookStatus::Running || self.opening(row) == Some(self.now))
            }),
            (HookPoint::AfterControlPlane, Stage::Addons) | (HookPoint::AfterNodes, Stage::Nodes) => is_stage_over,
            (HookPoint::AfterControlPlane, Stage::Nodes) => true,
            (HookPoint::AfterFirstGroup, Stage::Nodes) => {
                // The first group may have been an earlier run's.
                let has_rolled = |entry: &Entry| {
                    let is_of_this_leg = match &entry.change {
                        Change::Nodegroup(group) => group.nodes > 0 && group.to.version == call.version,
                        Change::Move(_) => self.entries().any(|own| own == entry),
                        Change::Pool(pool) => pool.drift == Drift::Hold && pool.nodes > 0 && pool.to == call.version,
                        _ => false,
                    };
                    is_of_this_leg
                        && entry.updated_at >= call.opened_at
                        && matches!(entry.progress, Progress::Applied | Progress::Confirmed)
                };
                is_stage_over || (is_checked && self.journal.entries().iter().any(has_rolled))
            }
            _ => false,
        }
    }

    /// A hook after the first group would be of no use with others rolling beside it.
    pub(super) fn rolls_first_group_alone(&self) -> bool {
        self.plan.first_group_alone || self.plan.controls.hooks.iter().any(|hook| hook.at == HookPoint::AfterFirstGroup)
    }
}
