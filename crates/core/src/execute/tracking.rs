//! The life of an EKS update in the journal: asking for it, tracking it, and taking over one that is under way.

use jiff::Timestamp;

use crate::{
    base::{
        Code, Direction, ExecutionArn, Finding, Minor, NOTHING_TO_DO, Release,
        text::{listed, spoken},
    },
    change::{AddonChange, Change, GroupChange, OnRefusal, pace},
    cluster::{
        Addon, GroupRelease, Node, NodeState, Nodegroup, Resource, Snapshot, Status, Update, UpdateResponse,
        UpdateStatus,
    },
    state::{Activity, Entry, Journal, Progress},
};

/// The resource that an entry is about, as it is now.
#[derive(Clone, Copy, Debug)]
pub enum LiveResource<'a> {
    ControlPlane(Minor),
    Addon(&'a Addon),
    Nodegroup(&'a Nodegroup, &'a [Node]),
    Gone,
}

/// Looks before asking: brings a pending entry up to date with the resource and its `updates`.
/// EKS is asked only if the entry is `Intended` afterwards.
pub fn prepare(
    entry: &mut Entry,
    subject: LiveResource<'_>,
    updates: &[Update],
    direction: Direction,
    now: Timestamp,
) -> Option<String> {
    let resource = entry.change.resource();
    let running = || updates.iter().filter(|update| update.status == UpdateStatus::InProgress);
    if let Some(update) = running().find(|update| entry.change.is_made_by(update)) {
        entry.launch(Activity::EksUpdate { update: update.id.clone() }, now);
        return Some(format!("Following the update already under way: {}.", entry.change));
    }
    if let Some(update) = running().next() {
        return Some(defer(entry, &format!("update {} is running", update.id), now));
    }
    let is_there = match (&mut entry.change, subject) {
        (Change::ControlPlane { from, to }, LiveResource::ControlPlane(live)) if live != *from && live != *to => {
            // Asking now would skip a minor or, worse, start a rollback.
            let message = format!("The control plane is at {live}, which the plan's move to {to} did not foresee.");
            let finding = Code::ChangedMeanwhile.blocker(resource, message, "Run again, to plan from where it is.");
            entry.close(Progress::Dropped, finding, now);
            return None;
        }
        (Change::ControlPlane { to, .. }, LiveResource::ControlPlane(live)) => live == *to,
        (Change::Addon(change), LiveResource::Addon(live)) => rebase_addon(change, live, direction),
        (Change::Nodegroup(change), LiveResource::Nodegroup(live, nodes)) => {
            rebase_group(change, live, nodes, direction)
        }
        _ => true,
    };
    if let Some(update) = finished_unseen(entry, updates)
        && !is_there
    {
        entry.launch(Activity::EksUpdate { update: update.id.clone() }, now);
        return None;
    }
    let (progress, note) = match (is_there, &entry.progress, subject) {
        (false, ..) => (Progress::Intended, None),
        // A call went out and its answer was lost, or its retry got a 409, and the update has finished since.
        (
            true,
            Progress::Intended | Progress::Deferred,
            LiveResource::ControlPlane(_) | LiveResource::Addon(_) | LiveResource::Nodegroup(..),
        ) => {
            note_choice(&mut entry.change, None, subject);
            (Progress::Applied, Some(format!("EKS finished {}.", entry.change)))
        }
        (true, ..) => (Progress::Unneeded, Some(format!("{resource} needs no update any more."))),
    };
    entry.set(progress, now);
    note
}

/// The update of a call whose answer was lost. For a moment after it ends, the resource can be read as it was before.
fn finished_unseen<'u>(entry: &Entry, updates: &'u [Update]) -> Option<&'u Update> {
    let has_asked = matches!(entry.progress, Progress::Intended | Progress::Deferred);
    let mut finished = updates.iter().filter(|it| it.status == UpdateStatus::Successful);
    finished.find(|it| has_asked && it.created >= entry.began_at && entry.change.is_made_by(it))
}

/// Makes the live value the change's prior value, unless the add-on is already there.
fn rebase_addon(change: &mut AddonChange, live: &Addon, direction: Direction) -> bool {
    // A change to the same version reinstalls an add-on whose pods are not what EKS says.
    let is_repair = change.from == change.to || live.status == Status::UpdateFailed;
    let is_upward = direction == Direction::Up && !change.goes_down();
    let is_past = is_upward && live.version.is_newer_than(&change.to);
    let is_there = is_past || (live.version == change.to && !is_repair);
    if !is_there {
        change.from = live.version.clone();
    }
    is_there
}

fn rebase_group(change: &mut GroupChange, live: &Nodegroup, nodes: &[Node], direction: Direction) -> bool {
    let has_old_nodes = nodes.iter().any(|node| {
        node.group.as_ref() == Some(&live.name)
            && node.state != NodeState::Leaving
            && direction.is_short(node.kubelet, change.to.version)
    });
    let has_release = match &change.to.release {
        Some(wanted) => live.release.as_ref() == Some(wanted),
        None => live.runs() != change.from,
    };
    let is_short = !change.strategy.uses_launch_template() && direction.is_short(live.version, change.to.version);
    let is_past = direction == Direction::Up && change.is_overtaken_by(live);
    let in_use = live.launch_template.as_ref().map(|template| template.version);
    let has_settings = change.prepared.is_none_or(|it| in_use != Some(it.replaces) || it.number == it.replaces);
    let is_there = is_past || (!is_short && has_release && has_settings && !has_old_nodes);
    if !is_there {
        let version = if change.strategy.uses_launch_template() { change.from.version } else { live.version };
        (change.from, change.nodes, change.batches) = (
            GroupRelease { version, ..live.runs() },
            live.desired_size,
            change.batches_in(live.desired_size, live.width()),
        );
    }
    is_there
}

/// Records EKS's answer to the call for `entry`, and says what happened.
pub fn answered(entry: &mut Entry, answer: UpdateResponse, now: Timestamp) -> String {
    let resource = entry.change.resource();
    match (answer, &mut entry.change) {
        (UpdateResponse::Accepted(update), _) => {
            entry.launch(Activity::EksUpdate { update }, now);
            format!("Started {}.", entry.change)
        }
        (UpdateResponse::Busy(why), _) => defer(entry, &why, now),
        (UpdateResponse::BadParameter(why), Change::Nodegroup(change))
            if change.on_refusal == OnRefusal::LetEksChoose && change.to.release.is_some() =>
        {
            let message = format!("EKS refused {} for {resource} ({why}), so it chooses the release.", change.to);
            change.to.release = None;
            entry.next_attempt(Progress::Planned, now);
            entry.findings.push(Code::ReleaseLeftToEks.warning(resource, &message, NOTHING_TO_DO));
            message
        }
        (UpdateResponse::BadParameter(why) | UpdateResponse::Refused(why), _) => {
            let message = format!("EKS refused {}: {why}", entry.change);
            let finding = Code::UpdateRefused.blocker(resource, &message, "Fix what EKS names, then run again.");
            entry.close(Progress::Dropped, finding, now);
            entry.was_refused = true;
            message
        }
    }
}

pub fn defer(entry: &mut Entry, why: &str, now: Timestamp) -> String {
    let resource = entry.change.resource();
    if now < entry.deadline {
        entry.set(Progress::Deferred, now);
        return format!("AWS is busy with {resource} ({why}). Waiting.");
    }
    let message = format!("AWS was busy with {resource} for {}: {why}", spoken(pace::BUSY_MAX));
    entry.close(Progress::Dropped, Code::EksBusy.blocker(resource, &message, "Run again later."), now);
    message
}

/// Records what DescribeUpdate says about a running entry. Says what happened if the update has ended.
pub fn observe(entry: &mut Entry, update: &Update, subject: LiveResource<'_>, now: Timestamp) -> Option<String> {
    let resource = entry.change.resource();
    let errors = listed(&update.errors);
    // On a large cluster EKS can stop waiting for an add-on that then arrives all the same.
    let landed = match (&entry.change, subject) {
        (Change::Addon(change), LiveResource::Addon(live)) if live.version == change.to => Some(&live.status),
        _ => None,
    };
    match (update.status, landed) {
        (UpdateStatus::InProgress, _) => return None,
        (UpdateStatus::Failed, Some(Status::Degraded | Status::Updating)) if now <= entry.deadline => return None,
        (UpdateStatus::Failed, Some(Status::Active)) => {
            let message = format!("EKS called update {} Failed ({errors}), yet the add-on arrived.", update.id);
            entry.close(Progress::Applied, Code::UpdateLandedLate.warning(resource, message, NOTHING_TO_DO), now);
        }
        (UpdateStatus::Successful, _) => {
            note_choice(&mut entry.change, update.release.as_ref(), subject);
            entry.set(Progress::Applied, now);
        }
        (UpdateStatus::Failed | UpdateStatus::Cancelled, _) => {
            let ended = if update.status == UpdateStatus::Failed { "failed" } else { "was cancelled" };
            let message = format!("Update {} ({}) {ended}. EKS's errors: {errors}", update.id, entry.change);
            entry.close(
                Progress::Failed,
                Code::UpdateFailed.blocker(&resource, &message, remedy(&resource, update)),
                now,
            );
            return Some(message);
        }
    }
    Some(format!("EKS finished {}.", entry.change))
}

/// Whether the entry's failed update has left its add-on on the new version.
pub fn has_left_addon_unwell(entry: &Entry, subject: LiveResource<'_>) -> bool {
    let (Change::Addon(change), LiveResource::Addon(live)) = (&entry.change, subject) else { return false };
    entry.progress == Progress::Failed && live.version == change.to
}

/// Fills in the release that EKS chose, where it was left to.
fn note_choice(change: &mut Change, reported: Option<&Release>, subject: LiveResource<'_>) {
    if let (Change::Nodegroup(change), LiveResource::Nodegroup(live, _)) = (change, subject) {
        change.to.release = change.to.release.take().or_else(|| reported.or(live.release.as_ref()).cloned());
    }
}

fn remedy(resource: &Resource, update: &Update) -> &'static str {
    match resource {
        _ if update.errors.iter().any(|error| error.code == "ConfigurationConflict") => {
            "Those fields were edited in the cluster. Run again with its `resolveConflicts` at PRESERVE to keep them, \
             or at OVERWRITE to reset them."
        }
        Resource::Nodegroup(_) => "The group may hold old and new nodes. Fix the cause, then run again.",
        _ => "Fix what EKS names, then run again.",
    }
}

/// Takes over what earlier runs left open and the updates that are `under_way`, whoever started them.
///
/// Afterwards this run has one `Running` entry for each update to follow. A rollout that an earlier run
/// was watching stays open, for the planner to pick up.
pub fn resume_tracking(
    journal: &mut Journal,
    run: &ExecutionArn,
    snapshot: &Snapshot,
    under_way: &[(Change, Update)],
    now: Timestamp,
) {
    journal.prune(now);
    journal.root_only.clear();
    for entry in journal.entries_mut().iter_mut().filter(|entry| entry.run != *run && entry.is_open()) {
        if let Change::Workload(change) = &entry.change {
            if snapshot.self_managed(change.workload).is_none_or(|live| live.image != change.to) {
                let was_undoing = matches!(entry.progress, Progress::Active(Activity::RolloutUndo { .. }));
                entry.set(if was_undoing { Progress::Undone } else { Progress::Dropped }, now);
            }
        } else if entry.is_pending() || entry.is_watched() {
            // Its canary is cleaned up, its stack is waited for, and the plan is made from what they leave.
            entry.set(
                if matches!(entry.activity(), Some(Activity::RollingUpdate | Activity::Move { .. }))
                    || entry.has_rolled_part_of_a_pool()
                {
                    Progress::Failed
                } else {
                    Progress::Dropped
                },
                now,
            );
        } else if let Some(update) = entry.activity().cloned() {
            (entry.run, entry.slot) = (run.clone(), None);
            entry.launch(update, now);
        }
    }
    for (change, update) in under_way {
        let activity = Activity::EksUpdate { update: update.id.clone() };
        if journal.entries().iter().all(|entry| entry.activity() != Some(&activity)) {
            let mut entry = Entry::intend(run, None, change.clone(), now);
            entry.launch(activity, now);
            journal.record(entry);
        }
    }
}

/// A dry run plans without waiting for what is under way.
pub fn not_awaited(change: &Change) -> Finding {
    let message = format!("An update is under way ({change}). A real run waits for it first, so its plan may differ.");
    Code::UpdateUnderWay.warning(change.resource(), message, "Plan again once it has ended.")
}

/// Settles a running entry whose update EKS does not know. Its resource was deleted, and if the update is
/// an earlier run's, perhaps made again under the same name. One that this run started may only be too new.
pub fn observe_missing(entry: &mut Entry, subject: LiveResource<'_>, now: Timestamp) -> Option<String> {
    (matches!(subject, LiveResource::Gone) || entry.slot.is_none()).then(|| {
        entry.set(Progress::Unneeded, now);
        format!("{} was deleted during its update.", entry.change.resource())
    })
}

/// Moves the rollout that an earlier run left open on this resource into `entry`'s hands.
pub fn supersede(journal: &mut Journal, entry: &Entry) {
    let is_taken_over =
        |old: &Entry| old.run != entry.run && old.is_open() && old.change.resource() == entry.change.resource();
    journal.retain(|old| !is_taken_over(old) || old.change != entry.change);
    // Another change's prior value is what a rollback goes back to.
    for old in journal.entries_mut().iter_mut().filter(|old| is_taken_over(old)) {
        old.set(Progress::Dropped, entry.updated_at);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{fixtures, fixtures::at};

    fn control_plane() -> Entry {
        Entry::intend(&"run".into(), None, Change::ControlPlane { from: Minor::v1(34), to: Minor::v1(35) }, at(0))
    }

    fn update(status: UpdateStatus, version: Option<u16>) -> Update {
        let version = version.map(Minor::v1);
        Update {
            id: "u-1".into(),
            status,
            direction: Direction::Up,
            version,
            release: None,
            addon_version: None,
            template_version: None,
            errors: Vec::new(),
            created: at(0),
        }
    }

    #[test]
    fn the_control_plane_is_asked_to_move_only_from_the_minor_below() {
        for (live, progress) in
            [(33, Progress::Dropped), (34, Progress::Intended), (35, Progress::Unneeded), (36, Progress::Dropped)]
        {
            let mut entry = control_plane();
            prepare(&mut entry, LiveResource::ControlPlane(Minor::v1(live)), &[], Direction::Up, at(0));
            assert_eq!(entry.progress, progress, "at 1.{live}");
        }
    }

    #[test]
    fn an_update_that_finished_behind_a_lost_reply_is_still_this_runs_change() {
        let mut entry = control_plane();
        prepare(&mut entry, LiveResource::ControlPlane(Minor::v1(34)), &[], Direction::Up, at(0));
        prepare(&mut entry, LiveResource::ControlPlane(Minor::v1(35)), &[], Direction::Up, at(700));
        assert_eq!(entry.progress, Progress::Applied);
    }

    #[test]
    fn a_stale_read_does_not_repeat_an_update_that_finished_behind_a_lost_reply() {
        let after = |status, created| {
            let (mut entry, stale) = (control_plane(), LiveResource::ControlPlane(Minor::v1(34)));
            prepare(&mut entry, stale, &[], Direction::Up, at(0));
            let updates = [Update { created: at(created), ..update(status, Some(35)) }];
            prepare(&mut entry, stale, &updates, Direction::Up, at(700));
            entry.progress
        };
        assert_eq!(after(UpdateStatus::Successful, 1), Progress::Active(Activity::EksUpdate { update: "u-1".into() }));
        assert_eq!(after(UpdateStatus::Successful, -1), Progress::Intended, "an earlier hop, since rolled back");
        assert_eq!(after(UpdateStatus::Failed, 1), Progress::Intended);
    }

    #[test]
    fn the_wanted_update_is_followed_and_any_other_is_waited_for() {
        for (version, progress) in
            [(Some(35), Progress::Active(Activity::EksUpdate { update: "u-1".into() })), (None, Progress::Deferred)]
        {
            let mut entry = control_plane();
            prepare(
                &mut entry,
                LiveResource::ControlPlane(Minor::v1(34)),
                &[update(UpdateStatus::InProgress, version)],
                Direction::Up,
                at(0),
            );
            assert_eq!(entry.progress, progress);
        }
    }

    #[test]
    fn an_adopted_update_that_eks_no_longer_knows_is_let_go() {
        let mut entry = control_plane();
        entry.launch(Activity::EksUpdate { update: "of-a-deleted-cluster".into() }, at(0));
        observe_missing(&mut entry, LiveResource::ControlPlane(Minor::v1(34)), at(10));
        assert!(!entry.is_open());
    }

    #[test]
    fn waiting_for_a_busy_cluster_has_a_deadline() {
        let mut entry = control_plane();
        answered(&mut entry, UpdateResponse::Busy("409".into()), at(7_199));
        assert_eq!(entry.progress, Progress::Deferred);
        answered(&mut entry, UpdateResponse::Busy("409".into()), at(7_200));
        assert_eq!((entry.progress, entry.findings[0].code), (Progress::Dropped, Code::EksBusy));
    }

    #[test]
    fn a_group_that_someone_took_further_is_not_sent_back() {
        let snapshot = fixtures::snapshot(35);
        let mut target = snapshot.groups[0].runs();
        target.release = Some("1.35.0-20200101".into());
        let change = Change::Nodegroup(GroupChange::new(&fixtures::snapshot(34).groups[0], target));
        let mut entry = Entry::intend(&"run".into(), None, change, at(0));
        prepare(&mut entry, LiveResource::Nodegroup(&snapshot.groups[0], &snapshot.nodes), &[], Direction::Up, at(0));
        assert_eq!(entry.progress, Progress::Unneeded);
    }

    #[test]
    fn an_add_on_that_lands_after_a_failed_update_counts_as_updated() {
        let mut live = fixtures::addon("coredns", "v1.2.0-eksbuild.1");
        let change = Change::of_addon_update(&live, &update(UpdateStatus::Failed, None));
        for (status, progress) in [
            (Status::Degraded, Progress::Planned),
            (Status::Active, Progress::Applied),
            (Status::UpdateFailed, Progress::Failed),
        ] {
            live.status = status;
            let mut entry = Entry::intend(&"run".into(), None, change.clone(), at(0));
            observe(&mut entry, &update(UpdateStatus::Failed, None), LiveResource::Addon(&live), at(60));
            assert_eq!(entry.progress, progress);
        }
    }
}
