//! One change in the journal, and how far it has come.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Activity, Progress, Slot};
use crate::{
    base::{Direction, ExecutionArn, Finding, IdempotencyToken, TemplateId, later, text::fingerprint},
    change::{Change, pace},
    cloudformation::Edit,
    cluster::{LastHop, Resource, ResourceVersion},
    rollout::{canary::CanaryTest, pool_roll::PoolRoll},
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    /// The root execution that answers for this change now.
    pub run: ExecutionArn,
    /// Its place in that run's plan. An update that the run only tracks has none.
    pub slot: Option<Slot>,
    /// It stays when another run takes the entry over. Format 1 did not say, and nobody can of another's update.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
    pub change: Change,
    pub progress: Progress,
    pub attempt: u32,
    pub began_at: Timestamp,
    /// When `progress` last changed.
    pub updated_at: Timestamp,
    pub deadline: Timestamp,
    /// When the step that made the change should look at it again, if EKS has no update to poll.
    pub next_look: Timestamp,
    #[serde(default, rename = "trial", skip_serializing_if = "Option::is_none")]
    pub canary_test: Option<CanaryTest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pool_roll: Option<PoolRoll>,
    /// What its stack updates have written for good.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub edits: Vec<Edit>,
    pub findings: Vec<Finding>,
    /// What has last been written to SSM on its account.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub published: Option<ResourceVersion>,
    /// The launch template whose default version goes with the group, as published versions do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub follows_default_of: Option<TemplateId>,
    /// Whether EKS refused the call that this step has just made.
    #[serde(skip)]
    pub was_refused: bool,
}

/// The run that planned a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Origin {
    pub direction: Direction,
    pub started_at: Timestamp,
}

impl Entry {
    pub fn intend(run: &ExecutionArn, slot: Option<Slot>, change: Change, now: Timestamp) -> Self {
        Self {
            run: run.clone(),
            slot,
            origin: None,
            change,
            progress: Progress::Planned,
            attempt: 1,
            began_at: now,
            updated_at: now,
            deadline: later(now, pace::BUSY_MAX),
            next_look: now,
            canary_test: None,
            pool_roll: None,
            edits: Vec::new(),
            findings: Vec::new(),
            published: None,
            follows_default_of: None,
            was_refused: false,
        }
    }

    /// The same for every retry of one attempt, and never the same in two runs: a new run must not be
    /// handed an old failure.
    pub fn token(&self) -> IdempotencyToken {
        // A run that plans again can repeat a canary, whose first instance is gone by then.
        let slot = self.slot.map(|Slot { leg, index }| format!("{leg}.{index}")).unwrap_or_default();
        let identity =
            format!("{}\n{slot}\n{}\n{}\n{}", self.run, self.change.resource(), self.change.after(), self.attempt);
        fingerprint(&identity).into()
    }

    /// For a second call within one attempt.
    pub fn token_for(&self, purpose: &str) -> IdempotencyToken {
        fingerprint(&format!("{}\n{purpose}", self.token())).into()
    }

    pub fn set(&mut self, progress: Progress, now: Timestamp) {
        self.progress = progress;
        self.updated_at = now;
    }

    /// Notes that the change is under way, and starts its clock.
    pub fn launch(&mut self, activity: Activity, now: Timestamp) {
        self.set(Progress::Active(activity), now);
        self.deadline = later(now, self.change.profile().limit);
    }

    /// Launches the change if it is pending, and else only notes how far it has come.
    pub fn go_on(&mut self, activity: Activity, wait: SignedDuration, now: Timestamp) {
        if self.is_pending() {
            self.launch(activity, now)
        } else {
            self.progress = Progress::Active(activity)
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

    /// Whether it is only getting ready for its change, with a canary or a width.
    pub(crate) fn is_preparing(&self) -> bool {
        matches!(self.activity(), Some(Activity::Canary | Activity::WidthUpdate { .. }))
    }

    pub fn activity(&self) -> Option<&Activity> {
        if let Progress::Active(activity) = &self.progress { Some(activity) } else { None }
    }

    pub fn awaits_execution(&self) -> bool {
        self.activity().is_some_and(Activity::awaits_execution)
    }

    /// With those of a stack update that is still under way.
    pub(crate) fn template_edits(&self) -> impl Iterator<Item = (Resource, &Edit)> {
        let under_way = match self.activity() {
            Some(Activity::StackUpdate { pending }) if pending.is_executed => pending.edits.as_slice(),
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

    /// Closes it without its change, and says why.
    pub fn abandon(&mut self, finding: Finding, now: Timestamp) -> String {
        let note = finding.message.clone();
        self.close(Progress::Dropped, finding, now);
        note
    }

    /// Whether something may still be happening to the cluster because of this entry.
    pub fn is_open(&self) -> bool {
        self.is_pending() || self.is_under_way()
    }

    pub fn is_pending(&self) -> bool {
        matches!(self.progress, Progress::Planned | Progress::Intended | Progress::Deferred | Progress::Paused)
    }

    pub fn is_under_way(&self) -> bool {
        self.activity().is_some()
    }

    pub(crate) fn has_rolled_part_of_a_pool(&self) -> bool {
        self.pool_roll.as_ref().is_some_and(PoolRoll::has_begun)
    }

    pub fn is_putting_addon_back(&self) -> bool {
        matches!(self.activity(), Some(Activity::AddonUndo { .. }))
    }

    pub(crate) fn is_watched(&self) -> bool {
        self.activity().is_some_and(Activity::is_watched)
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

    /// The hop that it made, if it made one.
    pub(crate) fn hop(&self) -> Option<LastHop> {
        let Change::ControlPlane { from, to } = self.change else { return None };
        let direction = if to < from { Direction::Back } else { Direction::Up };
        (from != to && self.has_succeeded()).then_some(LastHop { direction, to, began: self.began_at })
    }
}
