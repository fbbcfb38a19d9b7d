//! Puts right what is temporary: canaries, unexecuted change sets, flags lent to stacks, and extra nodes.
//!
//! It runs at the end of every run, and at the start of one that follows an abort.

mod canaries;

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use stepup_core::{
    base::{Outcome, Result},
    change::Eviction,
    cloudformation::{ChangeSetState, Purpose, Task},
    cluster::Resource,
    execute::{control_plane, stack_update},
    state::{Debts, Journal, Next, Run},
};
use stepup_step::{Access, Deployment, Event, GroupRoller, Intent, RollStatus, StackUpdateStatus, StackUpdater};

const INTERVAL: SignedDuration = SignedDuration::from_secs(20);
/// What is still there after this is named in the result, and left to the next run.
const WAIT_MAX: SignedDuration = SignedDuration::from_mins(30);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum State {
    Tidy,
    UnderWay,
}

pub async fn handle(deployment: &Deployment, Event { now, mut run, .. }: Event) -> Result<Run> {
    let state = if run.cluster.is_some() { tidy(deployment, &mut run, now).await? } else { State::Tidy };
    if state == State::UnderWay && now.duration_since(*run.tidying_since.get_or_insert(now)) < WAIT_MAX {
        return Ok(run.pause(INTERVAL));
    }
    run.tidying_since = None;
    let next = if run.is_sweeping() { Next::Plan } else { Next::Report };
    Ok(run.then(next))
}

async fn tidy(deployment: &Deployment, run: &mut Run, now: Timestamp) -> Result<State> {
    let records = &deployment.records(run)?;
    let ledger = &mut records.ledger().await?;
    if ledger.journal.debts == Debts::default() || !records.holds_lock().await? {
        return Ok(State::Tidy);
    }
    let mut updater = StackUpdater { operator: &deployment.operator(run).await?, records, ledger };
    let mut state = canaries::remove(&mut updater, run, now).await?;
    if run.pending.is_none() {
        state = state.max(delete_change_sets(&mut updater, run).await?);
    }
    if !run.is_sweeping() {
        state = state.max(revert_overrides(&mut updater, run, now).await?);
        state = state.max(wind_down(&mut updater, run, now).await?);
    }
    records.save(updater.ledger).await?;
    Ok(state)
}

async fn delete_change_sets(
    StackUpdater { operator, records, ledger }: &mut StackUpdater<'_>,
    run: &mut Run,
) -> Result<State> {
    let (sets, mut state) = (operator.account.change_sets(), State::Tidy);
    for debt @ (stack, name) in &ledger.journal.debts.change_sets.clone() {
        let set = if operator.account.stack(stack).await?.is_some() { sets.describe(stack, name).await? } else { None };
        match set.map(|set| set.state) {
            Some(ChangeSetState::Creating) => {
                state = State::UnderWay;
                continue;
            }
            Some(ChangeSetState::Ready | ChangeSetState::Failed(_) | ChangeSetState::Obsolete) => {
                records.save_before_change(ledger).await?;
                sets.delete(stack, name).await?;
                run.say(format!("Deleted the change set {name}, which was left behind."));
            }
            _ => {}
        }
        ledger.journal.debts.change_sets.remove(debt);
    }
    Ok(state)
}

async fn is_settled(access: &Access, run: &Run, journal: &Journal, now: Timestamp) -> Result<bool> {
    let updates = access.eks.updates(&Resource::ControlPlane, &journal.past_updates).await?;
    Ok(control_plane::is_settled(run, access.cluster().await?.version, &updates, now))
}

/// Gives self-managed groups their sizes and settings back. Extra nodes go only by a drain within their budgets.
async fn wind_down(
    StackUpdater { operator, records, ledger }: &mut StackUpdater<'_>,
    run: &mut Run,
    now: Timestamp,
) -> Result<State> {
    if run.tidying_since.is_none() {
        ledger.journal.debts.restart_surges(now);
    }
    for name in Vec::from_iter(ledger.journal.debts.surges.keys().cloned()) {
        let Some(group) = &operator.account.auto_scaling().group(&name).await? else {
            ledger.journal.debts.surges.remove(&name);
            continue;
        };
        let mut roller = GroupRoller { operator, records, ledger, group, eviction: Eviction::WithinBudgets, now };
        match roller.advance(&BTreeSet::new()).await? {
            RollStatus::Pending(note) => {
                if let Some(note) = note {
                    run.say(note);
                }
            }
            RollStatus::Done => run.say(format!("nodegroup/{name} has its own sizes and settings again.")),
            RollStatus::NotJoining(_) | RollStatus::Undrained(_) => {
                let written_off =
                    ledger.journal.debts.surges.get_mut(&name).map(|surge| surge.keep_extra_nodes(&name, now));
                run.stop(Outcome::Failed, written_off);
            }
        }
    }
    Ok(if ledger.journal.debts.surges.is_empty() { State::Tidy } else { State::UnderWay })
}

/// One stack at a time. A loan that cannot be repaid now stays, and the result names it.
async fn revert_overrides(updater: &mut StackUpdater<'_>, run: &mut Run, now: Timestamp) -> Result<State> {
    if let Some(mut pending) = run.pending.take() {
        match updater.advance(&mut pending, "the settings that the run lent", Intent::Execute).await? {
            StackUpdateStatus::Pending => run.pending = Some(pending),
            StackUpdateStatus::Succeeded => {
                run.say(format!("Put the template's own settings back in the stack {}.", pending.stack.name()))
            }
            StackUpdateStatus::StartOver | StackUpdateStatus::Withdrawn => {}
            StackUpdateStatus::Failed(_, Some(cause))
                if let Some(warning) = updater.ledger.journal.debts.write_off_mode(&pending.stack, &cause.resource) =>
            {
                run.warn(warning)
            }
            StackUpdateStatus::Refused(finding) | StackUpdateStatus::Failed(finding, _) => {
                run.stop(Outcome::Failed, [finding]);
                return Ok(State::Tidy);
            }
        }
        return Ok(State::UnderWay);
    }
    if updater.ledger.journal.debts.overrides.is_empty()
        || !is_settled(updater.operator, run, &updater.ledger.journal, now).await?
    {
        return Ok(State::Tidy);
    }
    let mut state = State::Tidy;
    let stacks: BTreeSet<_> = updater.ledger.journal.debts.overrides.iter().map(|entry| entry.stack.clone()).collect();
    for id in stacks {
        let debts = &mut updater.ledger.journal.debts;
        match updater.operator.account.chain(&id, &id).await? {
            None => debts.overrides.retain(|entry| entry.stack != id),
            Some(chain) if chain.busy().is_some() => state = State::UnderWay,
            Some(chain) => {
                debts.reconcile(&chain.stack);
                if let Ok(Some(update)) = chain.update(&"".into(), Task::Tidy, &debts.overrides) {
                    let token = stack_update::tidy_token(&run.root.execution, &id, now);
                    run.pending = Some(updater.submit(&id, &update, token, Purpose::Switch).await?);
                    return Ok(State::UnderWay);
                }
            }
        }
    }
    Ok(state)
}
