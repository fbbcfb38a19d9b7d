//! What a run is in the middle of, with the clocks and counts that only that needs.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{CleanupId, Hold};
use crate::{change::Change, cloudformation::PendingChangeSet, rollout::agreement::Streak};

/// Entering a phase drops the one before, so no wait can inherit another's clock.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Phase {
    /// Whatever is under way is in the journal.
    #[default]
    Working,
    Checking(CheckWaits),
    Holding(Hold),
    /// Asking the API servers for their version.
    Agreeing {
        since: Timestamp,
        streak: Option<Streak>,
    },
    UpdatingAddons {
        /// The leg's kube-proxy change as it was just confirmed, unless it needs none.
        kube_proxy: Option<Box<Change>>,
    },
    /// Watching health and alarms, through a soak or a bake.
    Soaking,
    CleaningUp(Box<CleanupPass>),
}

/// The waits that come before a plan is accepted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CheckWaits {
    /// When EKS was asked to refresh its insights for the coming hop.
    pub refresh_asked: Option<Timestamp>,
    pub stack_busy_since: Option<Timestamp>,
    /// When the checks first found a blocker that may pass.
    pub blocker_first_seen: Option<Timestamp>,
    /// Fingerprints of the blockers that every look since then has found.
    pub lasting_blockers: BTreeSet<String>,
}

/// One go at the journal's cleanups, over as many steps as it takes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CleanupPass {
    pub since: Timestamp,
    /// Of the API servers' answers, if a cleanup is waiting for them to agree.
    pub streak: Option<Streak>,
    /// The stack update that is reverting overrides. There is one at a time.
    pub reverting: Option<PendingChangeSet>,
    /// One for each error that will not pass by itself.
    pub(crate) failures: Vec<CleanupId>,
    /// Those that cannot be done now.
    pub(crate) left: BTreeSet<CleanupId>,
    /// Those of earlier runs for which it has changed something.
    pub(crate) inherited: BTreeSet<CleanupId>,
    /// When a cleanup last waited for EKS to finish a roll.
    pub(crate) awaited_roll_at: Option<Timestamp>,
}

impl CleanupPass {
    pub(crate) fn starting(now: Timestamp) -> Self {
        Self {
            since: now,
            streak: None,
            reverting: None,
            failures: Vec::new(),
            left: BTreeSet::new(),
            inherited: BTreeSet::new(),
            awaited_roll_at: None,
        }
    }
}
