//! The life of a self-managed workload's rollout in the journal.

use jiff::Timestamp;

use crate::{
    base::{Code, Error},
    change::{OnFailure, WorkloadChange},
    cluster::{IgnoredNodes, Workload},
    images::Images,
    rollout::workload::{RolloutProgress, RolloutStatus, assess},
    state::{Activity, Entry, Progress},
};

/// Moves a workload's entry on by what `live` shows. Returns the images to set, if any must be set.
///
/// The entry must be saved before the image is set. Asking again after a crash gives the same answer.
pub fn advance(
    entry: &mut Entry,
    change: &WorkloadChange,
    live: Option<&Workload>,
    ignored: &IgnoredNodes,
    now: Timestamp,
) -> Option<Images> {
    let resource = entry.change.resource();
    let Some(live) = live else {
        entry.set(Progress::Unneeded, now);
        return None;
    };
    let (on_prior, on_new) = (live.image == change.from, live.image == change.to);
    match entry.progress {
        Progress::Planned | Progress::Intended if on_new => {
            entry.launch(Activity::Rollout { watch: RolloutProgress::starting(now) }, now)
        }
        Progress::Planned | Progress::Intended if on_prior => {
            entry.set(Progress::Intended, now);
            return Some(change.goal());
        }
        Progress::Active(Activity::RolloutUndo { .. }) if on_new => return Some(change.prior()),
        Progress::Active(Activity::Rollout { watch }) if on_new => match assess(live, ignored, watch, now) {
            RolloutStatus::Complete => entry.set(Progress::Applied, now),
            RolloutStatus::Advancing(watch) => entry.progress = Progress::Active(Activity::Rollout { watch }),
            RolloutStatus::Stuck(why) => return give_up(entry, change, &why, now),
            RolloutStatus::HeldUp(nodes) => hold_up(entry, &nodes, now),
        },
        Progress::Active(Activity::RolloutUndo { watch }) if on_prior => match assess(live, ignored, watch, now) {
            RolloutStatus::Complete => entry.set(Progress::Undone, now),
            RolloutStatus::Advancing(watch) => entry.progress = Progress::Active(Activity::RolloutUndo { watch }),
            RolloutStatus::HeldUp(nodes) => hold_up(entry, &nodes, now),
            RolloutStatus::Stuck(why) => {
                let message = format!("{} is back, but its pods did not recover: {why}.", change.from);
                let remedy = "Look at the pods now: the fault is not the new image's alone.";
                entry.close(Progress::Failed, Code::RolloutFailed.blocker(resource, message, remedy), now);
            }
        },
        _ => {
            let message = format!("Something else set the image of {resource} to {} during the run.", live.image);
            let remedy = "If another tool owns this workload, set its add-on's `version` to `keep`. Then run again.";
            entry.close(Progress::Failed, Code::ChangedMeanwhile.blocker(resource, message, remedy), now);
        }
    }
    None
}

/// Records that the image which [`advance`] asked for has been set, or that the cluster refused it.
///
/// A refused undo stays open, so that a cleanup tries it again.
pub fn patched(entry: &mut Entry, refusal: Option<&Error>, now: Timestamp) {
    let is_undo = matches!(entry.progress, Progress::Active(Activity::RolloutUndo { .. }));
    match refusal {
        None if is_undo => {}
        None => entry.launch(Activity::Rollout { watch: RolloutProgress::starting(now) }, now),
        Some(error) => {
            let what = if is_undo { "the undo of " } else { "" };
            let message = format!("Kubernetes refused {what}{}: {error}", entry.change);
            let remedy = "Let the operator role make this change, then run again.";
            let finding = Code::UpdateRefused.blocker(entry.change.resource(), message, remedy);
            if !is_undo {
                entry.close(Progress::Dropped, finding, now);
            } else if !entry.findings.contains(&finding) {
                entry.findings.push(finding);
            }
        }
    }
}

/// What a rollout's entry amounts to, for people.
pub fn describe(entry: &Entry) -> String {
    let change = &entry.change;
    match (&entry.progress, entry.findings.last()) {
        (Progress::Active(Activity::Rollout { .. }), _) => format!("Rolling out {change}."),
        (Progress::Applied, _) => format!("Every pod is ready after {change}."),
        (Progress::Undone, _) => format!("{} is ready again on {}.", change.resource(), change.before()),
        (_, Some(finding)) => finding.message.clone(),
        (_, None) => format!("{} needs no update any more.", change.resource()),
    }
}

/// An undo would stall in the same way, so the image stays.
fn hold_up(entry: &mut Entry, nodes: &str, now: Timestamp) {
    let resource = entry.change.resource();
    let message =
        format!("The rollout of {resource} is held up by nodes that are not Ready: {nodes}. Its image stays.");
    let remedy = "Fix or remove those nodes, which lets the rollout finish. Then run again.";
    entry.close(Progress::Failed, Code::RolloutFailed.blocker(resource, message, remedy), now);
}

fn give_up(entry: &mut Entry, change: &WorkloadChange, why: &str, now: Timestamp) -> Option<Images> {
    let (progress, restore, sequel) = match change.undo {
        OnFailure::RestorePrior => (
            Progress::Active(Activity::RolloutUndo { watch: RolloutProgress::starting(now) }),
            Some(change.prior()),
            "The run goes back to the old image",
        ),
        OnFailure::Impossible => (Progress::Failed, None, "The old image does not exist, so the new one stays"),
    };
    let finding = Code::RolloutFailed.blocker(
        entry.change.resource(),
        format!("The rollout of {} failed: {why}. {sequel}.", change.to),
        "Check that nodes can pull this image and that it starts, or name another under `addons`. Then run again.",
    );
    entry.close(progress, finding, now);
    restore
}
