//! Undoing everything temporary. Each of the journal's cleanups takes one step a round, and fails alone.
//!
//! The `tidy-up` function reads what a cleanup is about, asks [`steps`] what to do, does it, and reports back here.

pub mod groups;
pub mod pools;
pub mod steps;
#[cfg(test)]
mod tests;

use std::ops::ControlFlow;

use jiff::{SignedDuration, Timestamp};

use self::steps::{Call, CleanupStep};
use crate::{
    base::{Class, Code, Error, Minor, NOTHING_TO_DO, Outcome},
    cloudformation::PendingChangeSet,
    cluster::Resource,
    request::Controls,
    rollout::agreement::{self, AgreementStatus, Round},
    state::{Cleanup, CleanupId, CleanupPass, Journal, Next, Phase, Run, Stage, Undo, Until},
};

const INTERVAL: SignedDuration = SignedDuration::from_secs(20);

const SLOW_INTERVAL: SignedDuration = SignedDuration::from_mins(1);

/// What is still there after this is named in the result.
const WAIT_MAX: SignedDuration = SignedDuration::from_mins(30);

/// Of errors that do not pass by themselves, such as a denial. IAM is eventually consistent, so one proves little.
const FAILURES_MAX: usize = 3;

/// Sends `run` to `tidy-up` if an earlier run has left something that must go before this one plans.
pub fn before_planning(mut run: Run, controls: &Controls, journal: &Journal) -> ControlFlow<Run, Run> {
    run.may_be_held = controls.needs_approval() || controls.has_calendar();
    if journal.cleanups.iter().all(|it| can_carry_on(&run, &it.undo)) {
        return ControlFlow::Continue(run);
    }
    run.stage = Stage::CleaningUp;
    ControlFlow::Break(run.then(Next::Report))
}

/// A run that may wait for days must not leave cordoned nodes or an unwatched rollout as they are meanwhile.
fn can_carry_on(run: &Run, undo: &Undo) -> bool {
    match undo.until() {
        Until::ChangeEnds => false,
        Until::RunEnds => !run.may_be_held,
        Until::Resumed => true,
    }
}

/// The pass that `run` is in the middle of, or a new one.
pub fn begin(run: &mut Run, journal: &mut Journal, now: Timestamp) -> CleanupPass {
    let Phase::CleaningUp(mut pass) = std::mem::take(&mut run.phase) else {
        journal.cleanups.restart_rolls(None, now);
        return CleanupPass::starting(now);
    };
    pass.reverting = reverting(&pass, journal).cloned();
    *pass
}

/// The stack update that is reverting overrides, unless its cleanup has been finished or given up.
fn reverting<'a>(pass: &'a CleanupPass, journal: &Journal) -> Option<&'a PendingChangeSet> {
    pass.reverting.as_ref().filter(|pending| {
        let id = CleanupId::Template(pending.stack.clone());
        journal.cleanups.get(&id).is_some() && !is_given_up(pass, &id)
    })
}

/// The cleanups that take a step in this round.
pub fn due(run: &Run, pass: &CleanupPass, journal: &Journal) -> Vec<Cleanup> {
    let is_due = |cleanup: &&Cleanup| {
        let id = cleanup.undo.id();
        let is_in_use = reverting(pass, journal).is_some_and(|it| id == CleanupId::ChangeSet(it.change_set()));
        let is_needed = run.plans_after_cleanup() && can_carry_on(run, &cleanup.undo);
        !is_in_use && !is_needed && !is_given_up(pass, &id)
    };
    let mut due: Vec<_> = journal.cleanups.iter().filter(is_due).cloned().collect();
    due.sort_by_key(|cleanup| cleanup.undo.id());
    due
}

fn is_given_up(pass: &CleanupPass, id: &CleanupId) -> bool {
    pass.failures.iter().filter(|failed| *failed == id).count() >= FAILURES_MAX || pass.left.contains(id)
}

/// Records a step of `cleanup` whose calls have all been made.
pub fn note_step(run: &mut Run, pass: &mut CleanupPass, journal: &mut Journal, cleanup: &Cleanup, step: &CleanupStep) {
    let (id, is_inherited) = (cleanup.undo.id(), cleanup.owner.as_ref() != Some(&run.root.execution));
    let (calls, mut setback) = (step.calls(), None);
    if let CleanupStep::Leave(reason) = step {
        pass.left.insert(id.clone());
        setback.clone_from(reason);
    }
    if let Some(open) = journal.cleanups.get_mut(&id) {
        open.setback = setback;
    }
    for note in calls.iter().filter_map(Call::note) {
        run.say(note);
    }
    if is_inherited && calls.iter().any(Call::is_a_write) {
        pass.inherited.insert(id.clone());
        run.has_cleaned_up = true;
    }
    if matches!(step, CleanupStep::Finish(_)) {
        journal.cleanups.forget(&id);
        if pass.inherited.remove(&id) {
            let (resource, deed) = deed(&cleanup.undo);
            let owner =
                cleanup.owner.as_ref().map_or("an earlier run".to_owned(), |it| format!("the run {}", it.name()));
            run.warn(Code::CleanedUp.info(resource, format!("{deed}, which {owner} had left behind."), NOTHING_TO_DO));
        }
    }
}

/// Records that a step of `cleanup` failed, so that the others go on. Only a lost lock stops them all.
pub fn note_error(pass: &mut CleanupPass, journal: &mut Journal, cleanup: &Cleanup, error: Error) -> Result<(), Error> {
    if error.class == Class::LockLost {
        return Err(error);
    }
    let id = cleanup.undo.id();
    if let Some(open) = journal.cleanups.get_mut(&id) {
        open.setback = Some(error.to_string());
    }
    if !error.may_pass() {
        pass.failures.push(id);
    }
    Ok(())
}

/// Records one round of asking the API servers whether they all run the control plane's `live` version.
pub fn note_round(run: &mut Run, pass: &mut CleanupPass, live: Minor, round: &Round, now: Timestamp) {
    match agreement::judge(live, pass.streak.take(), round, pass.since, now) {
        AgreementStatus::Agreed { note } => {
            run.say(note);
            run.agreed_on = Some(live);
        }
        AgreementStatus::NotYet { streak, note } => {
            run.say(note);
            pass.streak = streak;
        }
        AgreementStatus::GiveUp(finding) => run.warn(finding),
    }
}

/// Records that the control plane is being updated, so that its API servers cannot agree yet.
pub fn note_moving(run: &mut Run, pass: &mut CleanupPass) {
    run.say("The control plane is being updated, and the cleanup waits for that to end.");
    pass.streak = None;
}

/// Points `run` at another round, or at what follows the cleanup.
pub fn next_step(mut run: Run, pass: CleanupPass, journal: &Journal, now: Timestamp) -> Run {
    if run.plans_after_cleanup() && is_given_up(&pass, &CleanupId::Canaries) {
        let message = "An earlier run's canary could not be terminated, so no other is launched.";
        let remedy = "Fix the error that the `left-behind` finding names, then run again.";
        run.stop(Outcome::Blocked, [Code::StepFailed.blocker("canary", message, remedy)]);
    }
    let (waited, is_late) =
        (now.duration_since(pass.awaited_roll_at.unwrap_or(pass.since)), now.duration_since(pass.since) >= WAIT_MAX);
    if !due(&run, &pass, journal).is_empty() && waited < WAIT_MAX {
        run.phase = Phase::CleaningUp(Box::new(pass));
        return run.pause(if is_late { SLOW_INTERVAL } else { INTERVAL });
    }
    finish(run)
}

/// Also for a run that has nothing to clean up, or no right to.
pub fn finish(mut run: Run) -> Run {
    run.phase = Phase::Working;
    let next = if run.plans_after_cleanup() { Next::Plan } else { Next::Report };
    run.then(next)
}

/// The resource that a finished cleanup was about, and what it did.
fn deed(undo: &Undo) -> (String, String) {
    match undo {
        Undo::TerminateCanaries { .. } => ("canary".to_owned(), "Terminated each canary".to_owned()),
        Undo::DeleteChangeSet { stack, name } => (stack.name().to_owned(), format!("Deleted the change set {name}")),
        Undo::RevertTemplate { stack, .. } => {
            (stack.name().to_owned(), format!("Reverted the overrides in the template of {}", stack.name()))
        }
        Undo::RestoreGroup { group, .. } => {
            (format!("nodegroup/{group}"), format!("Wound down the roll of nodegroup/{group}"))
        }
        Undo::RestoreWidth { group, .. } => {
            (format!("nodegroup/{group}"), format!("Gave nodegroup/{group} its own maxUnavailable back"))
        }
        Undo::UnmarkNodes { from, .. } => {
            (format!("nodegroup/{}", from.name), format!("Uncordoned the nodes of nodegroup/{}", from.name))
        }
        Undo::RestorePin { pin } => {
            (pin.class.resource(), format!("Put {} back on {}", pin.class.resource(), pin.from))
        }
        Undo::ReleaseNodes { pool } => (pool.to_string(), format!("Took the hold off the nodes of {pool}")),
        Undo::RestoreImage { workload } => {
            let resource = Resource::Workload(*workload);
            (resource.to_string(), format!("Undid the failed rollout of {resource}"))
        }
    }
}
