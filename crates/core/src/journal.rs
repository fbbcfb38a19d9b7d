//! The cluster's journal: each change with its prior value, written down before it is made.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    ami::AmiType,
    canary::Trial,
    change::{Change, Resource},
    debts::{Debts, FAILURE_MEMORY, FailedImage},
    finding::Finding,
    live::{Update, UpdateStatus},
    names::{AmiId, ExecutionArn, IdempotencyToken, Release, StackId, UpdateId},
    pace::{self, later},
    plan::{Direction, Plan, Slot},
    pools::Renewal,
    rollout::Watch,
    stack::Edit,
    stacking::Ticket,
    text::fingerprint,
    version::Minor,
};

/// Far beyond EKS's seven days for a rollback, and short of the 90 after which an execution's name,
/// and so its ARN, can be used again.
const RETENTION: SignedDuration = SignedDuration::from_hours(80 * 24);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Journal {
    entries: Vec<Entry>,
    #[serde(default)]
    pub debts: Debts,
    #[serde(default, rename = "failedImages")]
    pub(crate) failed_images: Vec<FailedImage>,
    /// The version that a rollback has set off from, until a person goes there again.
    #[serde(default, rename = "rolledBack", skip_serializing_if = "Option::is_none")]
    pub(crate) rolled_back: Option<Minor>,
    /// EKS updates that are over and decide nothing, so that none is described a second time.
    #[serde(default, rename = "pastUpdates", skip_serializing_if = "BTreeSet::is_empty")]
    pub past_updates: BTreeSet<UpdateId>,
    /// Root stacks for whose nested stacks CloudFormation could make no change set in the latest run.
    #[serde(default, rename = "rootOnly", skip_serializing_if = "BTreeSet::is_empty")]
    pub root_only: BTreeSet<StackId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    /// The root execution that answers for this change now.
    pub run: ExecutionArn,
    /// Its place in that run's plan. An adopted change has none.
    pub slot: Option<Slot>,
    pub change: Change,
    pub progress: Progress,
    pub attempt: u32,
    pub began_at: Timestamp,
    /// When `progress` last changed.
    pub updated_at: Timestamp,
    pub deadline: Timestamp,
    /// When the step that made the change should look at it again, if EKS has no update to poll.
    pub next_look: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trial: Option<Trial>,
    /// What its stack updates have written for good.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub edits: Vec<Edit>,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "camelCase")]
pub enum Progress {
    /// No call has been made for this attempt.
    Planned,
    /// Written down. The call may or may not have been made.
    Intended,
    /// EKS was busy, so the call had no effect.
    Deferred,
    Running {
        update: UpdateId,
    },
    RollingOut {
        watch: Watch,
    },
    /// The rollout failed, and the prior image is going back.
    Undoing {
        watch: Watch,
    },
    /// A canary is booting.
    Trying,
    InStack {
        ticket: Ticket,
    },
    /// The run is replacing a self-managed group's instances.
    Replacing,
    /// A pool's nodes are being replaced.
    Renewing {
        renewal: Renewal,
    },
    /// Some of a pool's nodes stay old, which stops nothing else.
    Lapsed,
    /// Made, with the cluster's health still to be checked.
    Applied,
    Confirmed,
    /// The resource was already there, or is gone.
    Unneeded,
    /// Never made.
    Dropped,
    Failed,
    Undone,
}

impl Entry {
    pub fn intend(run: &ExecutionArn, slot: Option<Slot>, change: Change, now: Timestamp) -> Self {
        Self {
            run: run.clone(),
            slot,
            change,
            progress: Progress::Planned,
            attempt: 1,
            began_at: now,
            updated_at: now,
            deadline: later(now, pace::BUSY_MAX),
            next_look: now,
            trial: None,
            edits: Vec::new(),
            findings: Vec::new(),
        }
    }

    /// The same for every retry of one attempt, and never the same in two runs: a new run must not be
    /// handed an old failure.
    pub fn token(&self) -> IdempotencyToken {
        let identity = format!("{}\n{}\n{}\n{}", self.run, self.change.resource(), self.change.after(), self.attempt);
        fingerprint(&identity).into()
    }

    pub fn set(&mut self, progress: Progress, now: Timestamp) {
        self.progress = progress;
        self.updated_at = now;
    }

    /// Notes that the change is under way, and starts its clock.
    pub fn launch(&mut self, progress: Progress, now: Timestamp) {
        self.set(progress, now);
        self.deadline = later(now, pace::limit(&self.change));
    }

    /// Launches the change if it is pending, and else only notes how far it has come.
    pub fn go_on(&mut self, progress: Progress, wait: SignedDuration, now: Timestamp) {
        if self.is_pending() {
            self.launch(progress, now)
        } else {
            self.progress = progress
        }
        self.look_again(wait, now);
    }

    /// Readies the entry for another call, under a new token.
    pub fn next_attempt(&mut self, progress: Progress, now: Timestamp) {
        self.set(progress, now);
        self.attempt += 1;
        self.deadline = later(now, pace::BUSY_MAX);
    }

    /// The wait for a window is no part of the time that AWS may take to become free.
    #[must_use]
    pub fn woken(mut self, now: Timestamp) -> Self {
        if self.is_pending() && now.duration_since(self.updated_at) > pace::BUSY_MAX / 2 {
            self.deadline = later(now, pace::BUSY_MAX);
        }
        self
    }

    /// Whether its next step may be what sets the change, or more of it, off.
    pub fn awaits_execution(&self) -> bool {
        match &self.progress {
            Progress::InStack { ticket } => !ticket.is_executed,
            progress => matches!(progress, Progress::Replacing | Progress::Renewing { .. }),
        }
    }

    /// With those of a stack update that is still under way.
    pub(crate) fn template_edits(&self) -> impl Iterator<Item = (Resource, &Edit)> {
        let under_way = match &self.progress {
            Progress::InStack { ticket } if ticket.is_executed => ticket.edits.as_slice(),
            _ => &[],
        };
        self.edits.iter().chain(under_way).map(|edit| (self.change.resource(), edit))
    }

    pub fn look_again(&mut self, wait: SignedDuration, now: Timestamp) {
        self.next_look = later(now, wait);
    }

    /// The wait before the next look at a change that takes as long as its kind usually does.
    pub fn usual_wait(&self, now: Timestamp) -> SignedDuration {
        pace::poll_interval(&self.change, self.updated_at, now)
    }

    pub fn close(&mut self, progress: Progress, finding: Finding, now: Timestamp) {
        self.set(progress, now);
        self.findings.push(finding);
    }

    /// Whether something may still be happening to the cluster because of this entry.
    pub fn is_open(&self) -> bool {
        self.is_pending() || self.is_under_way()
    }

    pub fn is_pending(&self) -> bool {
        matches!(self.progress, Progress::Planned | Progress::Intended | Progress::Deferred)
    }

    pub fn is_under_way(&self) -> bool {
        matches!(self.progress, Progress::Running { .. }) || self.is_watched()
    }

    /// Whether the step that made the change follows it too, because the next move may be another write.
    pub(crate) fn is_watched(&self) -> bool {
        matches!(
            self.progress,
            Progress::RollingOut { .. }
                | Progress::Undoing { .. }
                | Progress::Trying
                | Progress::InStack { .. }
                | Progress::Replacing
                | Progress::Renewing { .. }
        )
    }

    pub(crate) fn is_overdue(&self, now: Timestamp) -> bool {
        self.is_under_way() && now > self.deadline
    }

    pub(crate) fn has_succeeded(&self) -> bool {
        matches!(self.progress, Progress::Applied | Progress::Confirmed | Progress::Unneeded)
    }

    pub(crate) fn has_failed(&self) -> bool {
        matches!(self.progress, Progress::Dropped | Progress::Failed | Progress::Undone)
    }
}

impl Journal {
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn entries_mut(&mut self) -> &mut [Entry] {
        &mut self.entries
    }

    pub fn of<'a>(&'a self, run: &'a ExecutionArn) -> impl Iterator<Item = &'a Entry> + Clone {
        self.entries.iter().filter(move |entry| entry.run == *run)
    }

    pub fn at(&self, run: &ExecutionArn, slot: Slot) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.run == *run && entry.slot == Some(slot))
    }

    /// The resource's entries, newest first.
    pub(crate) fn history(&self, resource: Resource) -> impl Iterator<Item = &Entry> {
        self.entries.iter().rev().filter(move |entry| entry.change.resource() == resource)
    }

    /// Adds the entry, or replaces the one in its slot.
    pub fn record(&mut self, entry: Entry) {
        let same_slot = |old: &&mut Entry| old.run == entry.run && old.slot.is_some() && old.slot == entry.slot;
        match self.entries.iter_mut().find(same_slot) {
            Some(old) => *old = entry,
            None => self.entries.push(entry),
        }
    }

    pub(crate) fn retain(&mut self, keep: impl FnMut(&Entry) -> bool) {
        self.entries.retain(keep);
    }

    pub(crate) fn prune(&mut self, now: Timestamp) {
        self.entries.retain(|entry| now.duration_since(entry.updated_at) < RETENTION);
        self.failed_images.retain(|image| now.duration_since(image.at) < FAILURE_MEMORY);
    }

    /// Remembers those of the resource's `updates` that ended before a run that began at `start`.
    /// The control plane's hops are few, and the way back depends on them, so they are always read.
    pub fn note_past_updates(&mut self, resource: &Resource, updates: &[Update], start: Timestamp) {
        let is_hop = |update: &Update| *resource == Resource::ControlPlane && update.version.is_some();
        let past =
            updates.iter().filter(|it| it.status != UpdateStatus::InProgress && it.created < start && !is_hop(it));
        self.past_updates.extend(past.map(|update| update.id.clone()));
    }

    /// Notes that a run has begun to carry out `plan`.
    pub fn note_departure(&mut self, plan: &Plan) {
        self.rolled_back = match plan.direction {
            Direction::Back => Some(plan.target.next()),
            Direction::Up => self.rolled_back.filter(|version| plan.target < *version),
        };
    }

    /// Remembers that nodes of this image did not join, so that later runs pass over it.
    pub fn condemn(&mut self, ami: Option<&AmiId>, release: Option<(&AmiType, &Release)>, now: Timestamp) {
        let release = release.map(|(ami_type, release)| (ami_type.clone(), release.clone()));
        self.failed_images.push(FailedImage { ami: ami.cloned(), release, at: now });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{fixtures::at, version::Minor};

    fn entry(run: &str, to: u16, second: i64) -> Entry {
        let change = Change::ControlPlane { from: Minor::v1(to - 1), to: Minor::v1(to) };
        Entry::intend(&run.into(), None, change, at(second))
    }

    #[test]
    fn tokens_repeat_for_a_retry_and_for_nothing_else() {
        let first = entry("a", 35, 0);
        assert_eq!(first.token(), entry("a", 35, 99).token());
        for other in [entry("b", 35, 0), entry("a", 36, 0), Entry { attempt: 2, ..first.clone() }] {
            assert_ne!(first.token(), other.token());
        }
        assert!((33..=126).contains(&first.token().as_str().len()));
    }

    #[test]
    fn pruning_forgets_a_run_before_its_name_can_be_reused() {
        let mut journal =
            Journal { entries: vec![entry("old", 34, 0), entry("recent", 35, 60 * 86_400)], ..Journal::default() };
        journal.prune(at(90 * 86_400));
        assert_eq!(journal.entries, [entry("recent", 35, 60 * 86_400)]);
    }
}
