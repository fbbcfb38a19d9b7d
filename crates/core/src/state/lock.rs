//! The lock that gives one run at a time the right to change a cluster.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{base::ExecutionArn, request::Mode};

/// Longer than any function's timeout, so nothing that an ended run started can still be writing.
pub const QUIET_PERIOD: SignedDuration = SignedDuration::from_mins(6);

/// An upgrade that is waiting goes before a cleanup. It can carry on with much that the cleanup would undo.
const HEAD_START: SignedDuration = SignedDuration::from_secs(15);

const CLEANUP_INTERVAL: SignedDuration = SignedDuration::from_secs(30);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lock {
    pub holder: ExecutionArn,
    pub taken_at: Timestamp,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub only_cleans_up: bool,
}

/// What came of asking for the lock.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Acquisition {
    Held,
    /// The run will write nothing.
    Unneeded,
    /// Its holder has ended, but so lately that one of its functions may still be running.
    After(SignedDuration, ExecutionArn),
    AfterCleanup(SignedDuration, ExecutionArn),
    Busy(ExecutionArn),
}

/// What Step Functions knows of an execution.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExecutionState {
    Running,
    Ended(Timestamp),
    /// Its history has expired, or it is so new that DescribeExecution does not show it yet.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockStatus {
    TakeOver,
    After(SignedDuration),
    AfterCleanup(SignedDuration),
    Busy,
}

impl Lock {
    /// What another run, in `mode`, may do about this lock.
    pub fn claim(&self, holder: ExecutionState, mode: Mode, now: Timestamp) -> LockStatus {
        let last_sign_of_life = match holder {
            // A cleanup is short, and nobody who follows an abort's advice should be turned away by it.
            ExecutionState::Running if self.only_cleans_up => {
                return LockStatus::AfterCleanup(CLEANUP_INTERVAL);
            }
            ExecutionState::Running => return LockStatus::Busy,
            ExecutionState::Ended(at) => at,
            ExecutionState::Unknown => self.taken_at,
        };
        let quiet = if mode == Mode::Cleanup { QUIET_PERIOD + HEAD_START } else { QUIET_PERIOD };
        match quiet - now.duration_since(last_sign_of_life) {
            left if left.is_positive() => LockStatus::After(left.min(quiet)),
            _ => LockStatus::TakeOver,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::at;

    #[test]
    fn a_lock_changes_hands_only_after_its_holder_has_been_quiet() {
        let lock = Lock { holder: "other".into(), taken_at: at(0), only_cleans_up: false };
        let after = |seconds| LockStatus::After(SignedDuration::from_secs(seconds));
        assert_eq!(lock.claim(ExecutionState::Running, Mode::Upgrade, at(999_999)), LockStatus::Busy);
        assert_eq!(lock.claim(ExecutionState::Ended(at(1_000)), Mode::Upgrade, at(1_060)), after(300));
        assert_eq!(lock.claim(ExecutionState::Ended(at(1_000)), Mode::Upgrade, at(1_360)), LockStatus::TakeOver);
        assert_eq!(lock.claim(ExecutionState::Ended(at(1_000)), Mode::Cleanup, at(1_360)), after(15));
        assert_eq!(lock.claim(ExecutionState::Unknown, Mode::Upgrade, at(1)), after(359));
        assert_eq!(lock.claim(ExecutionState::Unknown, Mode::Upgrade, at(360)), LockStatus::TakeOver);
    }

    #[test]
    fn every_run_waits_for_a_cleanup() {
        let lock = Lock { holder: "other".into(), taken_at: at(0), only_cleans_up: true };
        for mode in [Mode::Upgrade, Mode::Cleanup] {
            assert!(matches!(lock.claim(ExecutionState::Running, mode, at(1)), LockStatus::AfterCleanup(_)));
        }
    }
}
