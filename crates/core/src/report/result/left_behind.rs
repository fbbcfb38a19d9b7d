//! What a result says of temporary things that may still be there.

use super::Evidence;
use crate::{
    base::{Code, Finding, Outcome, sentence},
    cluster::{Pool, Resource},
    report::notice::RunRef,
    request::Mode,
    state::{Cleanup, Run, Undo},
};

pub(super) fn findings(evidence: &Evidence<'_>) -> Vec<Finding> {
    if evidence.request.is_none_or(|request| request.mode == Mode::DryRun) {
        return Vec::new();
    }
    // Without the lock, what another run has made is in use. A run that lost its lock still names its own.
    let has_lock =
        evidence.run.ending.as_ref().is_none_or(|it| !matches!(it.outcome, Outcome::Busy | Outcome::CleanedUp));
    let is_ours = |cleanup: &&Cleanup| has_lock || cleanup.owner.as_ref() == Some(&evidence.run.root.execution);
    let command = RunRef::of(evidence.run, evidence.stack).command("cleanup", "");
    let remedy = format!("Run `{}`. The next run also cleans up.", command.as_deref().unwrap_or("stepup cleanup"));
    if has_lock && !evidence.is_journal_read {
        let message = "The journal could not be read. If a run made a canary, a change set, an override in a template \
                       or extra nodes, they may still be there.";
        return vec![Code::LeftBehind.warning("run", message, remedy)];
    }
    evidence
        .journal
        .cleanups
        .iter()
        .filter(is_ours)
        .flat_map(|cleanup| of_cleanup(cleanup, evidence.run, &remedy))
        .collect()
}

/// Whether a hold has stayed on purpose.
fn is_kept(cleanup: &Cleanup, run: &Run) -> bool {
    cleanup.setback.is_none() && !run.ends_holds
}

/// The pools whose nodes stay held after the run. That is no failure to clean up.
pub(super) fn kept_holds<'a>(Evidence { request, run, journal, .. }: &Evidence<'a>) -> Vec<&'a Pool> {
    let is_busy = run.ending.as_ref().is_some_and(|it| it.outcome == Outcome::Busy);
    if is_busy || request.is_none_or(|request| request.mode == Mode::DryRun) {
        return Vec::new();
    }
    let kept = journal.cleanups.iter().filter(|cleanup| is_kept(cleanup, run));
    kept.filter_map(|it| if let Undo::ReleaseNodes { pool } = &it.undo { Some(pool) } else { None }).collect()
}

pub(super) fn hold_findings(evidence: &Evidence<'_>) -> Vec<Finding> {
    let command = RunRef::of(evidence.run, evidence.stack).command("cleanup", "");
    let remedy = format!(
        "`stepup resume` replaces them in steps. `{}` ends the hold, and they then drift with nobody watching.",
        command.as_deref().unwrap_or("stepup cleanup")
    );
    let finding = |pool: &Pool| {
        let message = format!(
            "The old nodes of {pool} stay held, so {} neither replaces nor consolidates them. The hold does not stop \
             expiry or an interruption, and a new node gets whatever image the pool selects now.",
            pool.owner()
        );
        Code::DriftHeld.warning(pool, message, &remedy)
    };
    kept_holds(evidence).into_iter().map(finding).collect()
}

fn of_cleanup(cleanup @ Cleanup { undo, setback, .. }: &Cleanup, run: &Run, remedy: &str) -> Vec<Finding> {
    let why = setback.as_ref().map(|it| format!(" Its cleanup failed: {}", sentence(it.clone()))).unwrap_or_default();
    let left = |resource: &str, what: String, remedy: &str| Code::LeftBehind.warning(resource, what + &why, remedy);
    match undo {
        Undo::TerminateCanaries { groups } => groups
            .iter()
            .map(|group| left("canary", format!("A canary of nodegroup/{group} may still be running."), remedy))
            .collect(),
        Undo::DeleteChangeSet { stack, name } => {
            vec![left(stack.name(), format!("The change set {name} may still exist."), remedy)]
        }
        Undo::RevertTemplate { stack, overrides } => {
            let finish = "Finish the upgrade. It is reverted once all that its parameter feeds has the new value.";
            let remedy = |is_switch| if is_switch { remedy } else { finish };
            overrides
                .iter()
                .map(|it| left(stack.name(), format!("{it}, for the time being."), remedy(it.is_switch())))
                .collect()
        }
        Undo::RestoreGroup { group, .. } => {
            let what = format!("nodegroup/{group} may still have extra or cordoned nodes, and processes suspended.");
            vec![left(&format!("nodegroup/{group}"), what, remedy)]
        }
        Undo::RestoreWidth { group, width } => {
            let what = format!(
                "nodegroup/{group} may still have a maxUnavailable of {} instead of its own {}.",
                width.ours, width.own
            );
            vec![left(&format!("nodegroup/{group}"), what, remedy)]
        }
        Undo::UnmarkNodes { from, into, .. } => {
            let what = format!(
                "Nodes of nodegroup/{} may still be cordoned and its processes suspended, and nodes of nodegroup/{} kept from Cluster Autoscaler.",
                from.name, into.name
            );
            vec![left(&format!("nodegroup/{}", from.name), what, remedy)]
        }
        Undo::RestorePin { pin } => {
            let class = pin.class.resource();
            vec![left(&class, format!("{class} may still be on {}, which no node has proven.", pin.to), remedy)]
        }
        Undo::ReleaseNodes { .. } if is_kept(cleanup, run) => Vec::new(),
        Undo::ReleaseNodes { pool } => {
            vec![left(&pool.to_string(), format!("Nodes of {pool} may still be marked do-not-disrupt."), remedy)]
        }
        Undo::RestoreImage { workload } => {
            let resource = Resource::Workload(*workload).to_string();
            vec![left(&resource, format!("{resource} may have a new image whose pods were never seen ready."), remedy)]
        }
    }
}
