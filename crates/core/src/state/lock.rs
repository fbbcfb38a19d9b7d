//! The lock that gives one run at a time the right to change a cluster.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::base::ExecutionArn;

/// Longer than any function's timeout, so nothing that an ended run started can still be writing.
pub const QUIET_PERIOD: SignedDuration = SignedDuration::from_mins(6);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lock {
    pub holder: ExecutionArn,
    pub taken_at: Timestamp,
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
    Busy,
}

impl Lock {
    /// What another run may do about this lock.
    pub fn claim(&self, holder: ExecutionState, now: Timestamp) -> LockStatus {
        let last_sign_of_life = match holder {
            ExecutionState::Running => return LockStatus::Busy,
            ExecutionState::Ended(at) => at,
            ExecutionState::Unknown => self.taken_at,
        };
        match QUIET_PERIOD - now.duration_since(last_sign_of_life) {
            left if left.is_positive() => LockStatus::After(left.min(QUIET_PERIOD)),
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
        let lock = Lock { holder: "other".into(), taken_at: at(0) };
        let after = |seconds| LockStatus::After(SignedDuration::from_secs(seconds));
        assert_eq!(lock.claim(ExecutionState::Running, at(999_999)), LockStatus::Busy);
        assert_eq!(lock.claim(ExecutionState::Ended(at(1_000)), at(1_060)), after(300));
        assert_eq!(lock.claim(ExecutionState::Ended(at(1_000)), at(1_360)), LockStatus::TakeOver);
        assert_eq!(lock.claim(ExecutionState::Unknown, at(1)), after(359));
        assert_eq!(lock.claim(ExecutionState::Unknown, at(360)), LockStatus::TakeOver);
    }
}
