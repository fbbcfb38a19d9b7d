//! How long things are expected to take, when to give up on them, and how often to look.

use jiff::{SignedDuration, Timestamp};

use crate::change::Change;

/// How long EKS may keep answering "busy". It patches control planes by itself, unseen, and that has taken an hour.
pub(crate) const BUSY_MAX: SignedDuration = SignedDuration::from_hours(2);
pub(crate) const BUSY_INTERVAL: SignedDuration = SignedDuration::from_mins(1);

/// How long pods and nodes get to become ready after EKS has finished.
pub(crate) const SETTLE_MAX: SignedDuration = SignedDuration::from_mins(10);
pub(crate) const SETTLE_INTERVAL: SignedDuration = SignedDuration::from_secs(20);

const POLL_MIN: SignedDuration = SignedDuration::from_secs(10);
const POLL_MAX: SignedDuration = SignedDuration::from_mins(2);

/// A typical duration. It paces polls and estimates, and decides nothing.
pub fn expected(change: &Change) -> SignedDuration {
    match change {
        Change::ControlPlane { .. } => SignedDuration::from_mins(10),
        Change::Addon(_) | Change::Workload(_) => SignedDuration::from_secs(90),
        Change::Nodegroup(group) => minutes(3, 4, group.batches),
    }
}

/// How long a run follows a change before it reports it as still running.
pub(crate) fn limit(change: &Change) -> SignedDuration {
    match change {
        // Ten minutes is usual, and 47 has been seen.
        Change::ControlPlane { .. } => SignedDuration::from_hours(3),
        Change::Addon(_) => SignedDuration::from_hours(1),
        // A rollout that stalls fails long before this; only one that keeps advancing gets here.
        Change::Workload(_) => SignedDuration::from_hours(12),
        // EKS gives each batch 15 minutes to join and 15 to drain.
        Change::Nodegroup(group) => minutes(120, 30, group.batches),
    }
}

fn minutes(fixed: i64, each: i64, count: usize) -> SignedDuration {
    SignedDuration::from_mins(fixed + each * i64::from(u16::try_from(count).unwrap_or(u16::MAX)))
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
    use crate::{fixtures::at, version::Minor};

    #[test]
    fn polls_quicken_towards_the_expected_end() {
        let change = Change::ControlPlane { from: Minor::v1(34), to: Minor::v1(35) };
        let intervals = [0, 500, 595, 650, 3_000].map(|second| poll_interval(&change, at(0), at(second)).as_secs());
        assert_eq!(intervals, [120, 50, 10, 10, 120]);
    }
}
