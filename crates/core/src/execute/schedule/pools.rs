//! When it is a pool's turn, and when the run looks for nodes that it does not hold yet.

use super::{NextStep, Row, Scheduler};
use crate::{
    change::PoolChange,
    execute::holds,
    state::{Entry, Next, Progress, Slot, Stage},
};

impl Scheduler<'_> {
    /// Pools come after every group, since Karpenter itself runs on one. Those of one class go in turn.
    pub(super) fn is_pools_turn(&self, slot: Slot, pool: &PoolChange) -> bool {
        let is_over = |row: &Row| row.is(|entry| !entry.is_open() && entry.progress != Progress::Applied);
        let others = || self.rows.iter().filter(|row| row.slot != slot && row.change.rolls_nodes());
        let has_rolled_any = others().any(|row| row.is(|entry| entry.progress == Progress::Confirmed));
        let at_once =
            if self.rolls_first_group_alone() && !has_rolled_any { 1 } else { self.plan.max_concurrent_groups };
        let shares_the_pin = |row: &&Row| {
            row.slot < slot && pool.pin.is_some() && row.change.pool().is_some_and(|other| other.pin == pool.pin)
        };
        others().filter(|row| row.change.drain().is_some()).all(is_over)
            && self.rows.iter().filter(shares_the_pin).all(is_over)
            && others().filter(|row| row.is(Entry::is_under_way)).count() < at_once
    }

    /// Puts a look at the pools before `step` if one is due, and always before the run stops watching them.
    pub(super) fn minding_pools(&self, step: NextStep) -> NextStep {
        let Self { run, journal, now, .. } = *self;
        let Some(looks) = run.pool_looks else { return step };
        let is_parting = match step {
            NextStep::Stop | NextStep::Hold(_) => true,
            NextStep::StageDone | NextStep::Now(Next::Hook) => run.stage == Stage::Nodes && run.baking_since.is_none(),
            NextStep::Now(_) | NextStep::After(..) => false,
        };
        let until_look = looks.next.duration_since(now);
        if !until_look.is_positive() || (is_parting && looks.last < now) {
            NextStep::Now(Next::Pools)
        } else if matches!(step, NextStep::Hold(_)) && journal.cleanups.has_holds() && holds::may_lag(journal, now) {
            // A sleeping run could not hold a node that is launched on the old image meanwhile.
            NextStep::After(until_look, Next::Wait)
        } else if let NextStep::After(wait, next) = step
            && holds::may_lag(journal, now)
        {
            NextStep::After(wait.min(until_look), next)
        } else {
            step
        }
    }
}
