//! One change in the journal, and how far it has come.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::Slot;
use crate::{
    base::{Direction, ExecutionArn, Finding, IdempotencyToken, UpdateId, later, text::fingerprint},
    change::{Change, pace},
    cloudformation::{Edit, PendingChangeSet},
    cluster::{LastHop, Resource},
    rollout::{canary::CanaryTest, pool::PoolProgress, workload::RolloutProgress},
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    /// The root execution that answers for this change now.
    pub run: ExecutionArn,
    /// Its place in that run's plan. An update that the run only tracks has none.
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
    #[serde(default, rename = "trial", skip_serializing_if = "Option::is_none")]
    pub canary_test: Option<CanaryTest>,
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
        watch: RolloutProgress,
    },
    /// The rollout failed, and the prior image is going back.
    Undoing {
        watch: RolloutProgress,
    },
    /// A canary is booting.
    Trying,
    InStack {
        #[serde(rename = "ticket")]
        pending: PendingChangeSet,
    },
    /// The run is replacing a self-managed group's instances.
    Replacing,
    /// A pool's nodes are being replaced.
    Renewing {
        #[serde(rename = "renewal")]
        progress: PoolProgress,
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
            canary_test: None,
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
            Progress::InStack { pending } => !pending.is_executed,
            progress => matches!(progress, Progress::Replacing | Progress::Renewing { .. }),
        }
    }

    /// With those of a stack update that is still under way.
    pub(crate) fn template_edits(&self) -> impl Iterator<Item = (Resource, &Edit)> {
        let under_way = match &self.progress {
            Progress::InStack { pending } if pending.is_executed => pending.edits.as_slice(),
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

    /// The hop that it made, if it made one.
    pub(crate) fn hop(&self) -> Option<LastHop> {
        let Change::ControlPlane { from, to } = self.change else { return None };
        let direction = if to < from { Direction::Back } else { Direction::Up };
        (from != to && self.has_succeeded()).then_some(LastHop { direction, to, began: self.began_at })
    }
}
