//! Putting a managed add-on back when its new version does not become healthy.

use jiff::{SignedDuration, Timestamp};

use crate::{
    base::{Code, Direction, Finding, text::listed},
    change::{AddonChange, Change},
    cluster::{Addon, Resource, Status, SystemWorkload, Update, UpdateResponse, UpdateStatus},
    state::{Activity, Entry, Journal, Part, Plan, Progress, Run},
};

const LOOK_INTERVAL: SignedDuration = SignedDuration::from_secs(30);

/// Begins to undo the entry, if it is an upgrade that this run made by API. CloudFormation rolls its own back.
pub fn begin(entry: &mut Entry, plan: &Plan, now: Timestamp) -> Option<String> {
    let Change::Addon(change) = &entry.change else { return None };
    let is_ours = entry.slot.is_some() && plan.stack_of(&entry.change.resource(), Part::Itself).is_none();
    if !is_ours || plan.direction == Direction::Back || !change.to.is_newer_than(&change.from) {
        return None;
    }
    let note = format!("{} is not healthy on {}, so {} goes back.", entry.change.resource(), change.to, change.from);
    entry.next_attempt(Progress::Planned, now);
    entry.launch(Activity::AddonUndo { update: None }, now);
    entry.look_again(SignedDuration::ZERO, now);
    Some(note)
}

/// Begins to undo each add-on that a failed health check blames. Says whether there is one.
pub(crate) fn begin_for(run: &mut Run, blamed: &[Finding], plan: &Plan, journal: &mut Journal, now: Timestamp) -> bool {
    let is_blamed = |change: &Change| {
        let own = SystemWorkload::ALL.into_iter().filter(|id| change.moves(*id)).map(Resource::Workload);
        own.chain([change.resource()]).any(|resource| blamed.iter().any(|it| it.resource == resource.to_string()))
    };
    let (execution, mut seen, mut has_begun) = (run.root.execution.clone(), Vec::new(), false);
    // An add-on that moves one minor at a time goes back by its last step.
    for entry in
        journal.entries_mut().iter_mut().rev().filter(|it| it.run == execution && it.progress == Progress::Applied)
    {
        let resource = entry.change.resource();
        if is_blamed(&entry.change)
            && !seen.contains(&resource)
            && let Some(note) = begin(entry, plan, now)
        {
            run.say(note);
            has_begun = true;
        }
        seen.push(resource);
    }
    has_begun
}

/// Moves the undo on by what EKS shows of the add-on and its `updates`. Returns the update to ask for, if one is due.
pub fn advance(entry: &mut Entry, live: Option<&Addon>, updates: &[Update], now: Timestamp) -> Option<AddonChange> {
    let (Change::Addon(change), Some(Activity::AddonUndo { update: asked })) =
        (entry.change.clone(), entry.activity().cloned())
    else {
        return None;
    };
    entry.look_again(LOOK_INTERVAL, now);
    // The answer to an earlier call may have been lost.
    let is_the_undo = |it: &&Update| match &asked {
        Some(id) => it.id == *id,
        None => it.created >= entry.updated_at && it.addon_version.as_ref() == Some(&change.from),
    };
    match (updates.iter().find(is_the_undo), live) {
        (_, None) => entry.set(Progress::Failed, now),
        (Some(Update { status: UpdateStatus::InProgress, .. }), _) => {}
        (Some(update), Some(live)) => {
            if update.status == UpdateStatus::Successful
                || (live.version == change.from && live.status == Status::Active)
            {
                entry.set(Progress::Undone, now);
            } else {
                fail(entry, &format!("update {} failed too ({})", update.id, listed(&update.errors)), now);
            }
        }
        (None, Some(_)) if asked.is_some() => {}
        (None, Some(_)) => return Some(AddonChange { from: change.to, to: change.from, ..change }),
    }
    None
}

/// Records EKS's answer to the call that [`advance`] asked for.
pub fn answered(entry: &mut Entry, answer: UpdateResponse, now: Timestamp) {
    match answer {
        UpdateResponse::Accepted(id) => entry.progress = Progress::Active(Activity::AddonUndo { update: Some(id) }),
        UpdateResponse::Busy(_) => {}
        UpdateResponse::BadParameter(why) | UpdateResponse::Refused(why) => fail(entry, &why, now),
    }
}

fn fail(entry: &mut Entry, why: &str, now: Timestamp) {
    let (resource, prior) = (entry.change.resource(), entry.change.before());
    let message = format!("{resource} could not be put back on {prior}: {why}");
    let remedy = "Look at its pods now. A request may name the earlier version under `addons`, while EKS lists it.";
    entry.close(Progress::Failed, Code::RolloutFailed.blocker(resource, message, remedy), now);
}

/// What the undo amounts to, for people.
pub fn describe(entry: &Entry) -> String {
    let (resource, prior) = (entry.change.resource(), entry.change.before());
    match (&entry.progress, entry.findings.last()) {
        (Progress::Undone, _) => format!("{resource} is healthy again on {prior}."),
        (Progress::Failed, Some(finding)) => finding.message.clone(),
        _ => format!("Putting {resource} back on {prior}."),
    }
}
