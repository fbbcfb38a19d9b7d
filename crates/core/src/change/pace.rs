//! How long things are expected to take, when to give up on them, and how often to look.

use jiff::{SignedDuration, Timestamp};

use super::{Change, Drift};

/// How long EKS may keep answering "busy". It patches control planes by itself, unseen, and users have reported an hour.
pub(crate) const BUSY_MAX: SignedDuration = SignedDuration::from_hours(2);

pub(crate) const BUSY_INTERVAL: SignedDuration = SignedDuration::from_mins(1);

/// How long pods and nodes get to become ready after EKS has finished.
pub(crate) const SETTLE_MAX: SignedDuration = SignedDuration::from_mins(10);

pub(crate) const SETTLE_INTERVAL: SignedDuration = SignedDuration::from_secs(20);

pub(crate) const SOAK_INTERVAL: SignedDuration = SignedDuration::from_mins(1);

/// A held pool can pause between any two of its steps, each of which usually takes four minutes.
pub(crate) const POOL_STEP_ROOM: SignedDuration = SignedDuration::from_mins(6);

const POLL_MIN: SignedDuration = SignedDuration::from_secs(10);

const POLL_MAX: SignedDuration = SignedDuration::from_mins(2);

pub fn expected(change: &Change) -> SignedDuration {
    change.profile().expected
}

/// With the canary that comes before a custom image.
pub(crate) fn expected_in_all(change: &Change) -> SignedDuration {
    let profile = change.profile();
    profile.before + profile.expected
}

/// How much of a window must be left for a change to begin: 1.5 times its usual duration.
pub(crate) fn room(change: &Change) -> SignedDuration {
    if change.pool().is_some_and(|pool| pool.drift == Drift::Hold) {
        return POOL_STEP_ROOM;
    }
    (expected_in_all(change) + change.profile().after) * 3 / 2
}

/// Slow early, quick near the expected end, and slower again once that is well past.
pub(crate) fn poll_interval(change: &Change, began: Timestamp, now: Timestamp) -> SignedDuration {
    let remaining = expected(change) - now.duration_since(began);
    let interval = if remaining.is_positive() { remaining / 2 } else { remaining.abs() / 10 };
    interval.clamp(POLL_MIN, POLL_MAX)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{base::Minor, fixtures::at};

    #[test]
    fn polls_quicken_towards_the_expected_end() {
        let change = Change::ControlPlane { from: Minor::v1(34), to: Minor::v1(35) };
        let intervals = [0, 500, 595, 650, 3_000].map(|second| poll_interval(&change, at(0), at(second)).as_secs());
        assert_eq!(intervals, [120, 50, 10, 10, 120]);
    }
}
