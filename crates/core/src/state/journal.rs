//! The cluster's journal: each change with its prior value, written down before it is made.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Cleanups, Debts, Entry, FAILURE_MEMORY, FailedImage, HookCall, Origin, Plan, Progress, Slot};
use crate::{
    base::{AmiId, Direction, ExecutionArn, Minor, Release, StackId, UpdateId},
    cluster::{Resource, Update, UpdateStatus},
    images::AmiType,
};

/// Far beyond EKS's seven days for a rollback, and short of the 90 after which an execution's name,
/// and so its ARN, can be used again.
const RETENTION: SignedDuration = SignedDuration::from_hours(80 * 24);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Journal {
    entries: Vec<Entry>,
    #[serde(default)]
    pub cleanups: Cleanups,
    /// Format 1's cleanups, which are converted as the journal is read.
    #[serde(default, skip_serializing)]
    debts: Option<Debts>,
    #[serde(default, rename = "failedImages")]
    pub(crate) failed_images: Vec<FailedImage>,
    /// The version that a rollback has started from, until a person goes there again.
    #[serde(default, rename = "rolledBack", skip_serializing_if = "Option::is_none")]
    pub(crate) rolled_back: Option<Minor>,
    /// EKS updates that are over and decide nothing, so that none is described a second time.
    #[serde(default, rename = "pastUpdates", skip_serializing_if = "BTreeSet::is_empty")]
    pub past_updates: BTreeSet<UpdateId>,
    /// Root stacks for whose nested stacks CloudFormation could make no change set in the latest run.
    #[serde(default, rename = "rootOnly", skip_serializing_if = "BTreeSet::is_empty")]
    pub root_only: BTreeSet<StackId>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) hooks: Vec<HookCall>,
    /// The version of a leg that has begun and still owes its hooks or its bake.
    #[serde(default, rename = "openLeg", skip_serializing_if = "Option::is_none")]
    pub(crate) open_leg: Option<Minor>,
    /// How much of that bake has been watched.
    #[serde(default, skip_serializing_if = "SignedDuration::is_zero")]
    pub(crate) baked: SignedDuration,
}

impl Serialize for Journal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Journal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut journal = Self::deserialize(deserializer)?;
        if let Some(debts) = journal.debts.take() {
            journal.cleanups = debts.into_cleanups(&journal.entries);
        }
        Ok(journal)
    }
}

impl Journal {
    /// The first release would drop `cleanups` on saving, and this number makes it refuse the journal instead.
    pub const FORMAT: u32 = 2;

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
        self.hooks.retain(|call| now.duration_since(call.next_call) < RETENTION);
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

    /// When the latest upgrade began that changed a node or an add-on.
    pub(crate) fn last_upgrade(&self) -> Option<Timestamp> {
        let began = |entry: &Entry| match entry.origin {
            Some(Origin { direction, started_at }) => (direction == Direction::Up).then_some(started_at),
            None => entry.slot.and(self.of(&entry.run).map(|it| it.began_at).min()),
        };
        let has_changed = |entry: &&Entry| {
            !matches!(entry.change.resource(), Resource::ControlPlane | Resource::Canary(_))
                && !matches!(entry.progress, Progress::Planned | Progress::Unneeded | Progress::Undone)
                && (entry.progress != Progress::Dropped || entry.findings.is_empty())
        };
        self.entries.iter().filter(has_changed).filter_map(began).max()
    }

    /// When the control plane last finished moving, and which way.
    pub(crate) fn last_hop_end(&self) -> Option<(Direction, Timestamp)> {
        self.entries.iter().rev().find_map(|entry| Some((entry.hop()?.direction, entry.updated_at)))
    }

    /// Notes that a run has begun to carry out `plan`.
    pub fn note_start(&mut self, plan: &Plan) {
        if plan.direction == Direction::Back {
            self.close_leg(None);
        }
        self.rolled_back = match plan.direction {
            Direction::Back if plan.is_nodes_only => Some(plan.target),
            Direction::Back => Some(plan.target.next()),
            Direction::Up => self.rolled_back.filter(|version| plan.target < *version),
        };
    }

    /// Ends the leg at `version` or, for a rollback, any. A later leg calls its hooks afresh.
    pub(crate) fn close_leg(&mut self, version: Option<Minor>) {
        let is_meant = |leg: Minor| version.is_none_or(|version| leg == version);
        if self.open_leg.take_if(|leg| is_meant(*leg)).is_some() {
            self.baked = SignedDuration::ZERO;
        }
        for call in self.hooks.iter_mut().filter(|call| is_meant(call.version)) {
            call.is_closed = true;
        }
    }

    /// Remembers that nodes of this image did not join, so that later runs pass over it.
    pub fn mark_image_failed(&mut self, ami: Option<&AmiId>, release: Option<(&AmiType, &Release)>, now: Timestamp) {
        let release = release.map(|(ami_type, release)| (ami_type.clone(), release.clone()));
        self.failed_images.push(FailedImage { ami: ami.cloned(), release, at: now });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{change::Change, fixtures::at};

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
