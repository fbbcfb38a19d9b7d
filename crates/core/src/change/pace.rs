//! How long things are expected to take, when to give up on them, and how often to look.

use jiff::{SignedDuration, Timestamp};

use super::Change;

/// How long EKS may keep answering "busy". It patches control planes by itself, unseen, and users have reported an hour.
pub(crate) const BUSY_MAX: SignedDuration = SignedDuration::from_hours(2);

pub(crate) const BUSY_INTERVAL: SignedDuration = SignedDuration::from_mins(1);

/// How long pods and nodes get to become ready after EKS has finished.
pub(crate) const SETTLE_MAX: SignedDuration = SignedDuration::from_mins(10);

pub(crate) const SETTLE_INTERVAL: SignedDuration = SignedDuration::from_secs(20);

pub(crate) const SOAK_INTERVAL: SignedDuration = SignedDuration::from_mins(1);

const CANARY: SignedDuration = SignedDuration::from_mins(3);

/// The API servers' agreement and the add-ons, which should not be left for the next window.
const AFTER_A_HOP: SignedDuration = SignedDuration::from_mins(4);

const POLL_MIN: SignedDuration = SignedDuration::from_secs(10);

const POLL_MAX: SignedDuration = SignedDuration::from_mins(2);

/// A typical duration. It paces polls, and no change fails for outlasting it.
pub fn expected(change: &Change) -> SignedDuration {
    match change {
        Change::ControlPlane { .. } => SignedDuration::from_mins(10),
        Change::Addon(_) | Change::Workload(_) => SignedDuration::from_secs(90),
        Change::Nodegroup(group) => minutes(3, 4, group.batches),
        // A tenth at a time is Karpenter's default.
        Change::Pool(pool) => minutes(1, 3, pool.nodes.min(10)),
    }
}

/// The same, with the canary that comes before a custom image.
pub(crate) fn expected_in_all(change: &Change) -> SignedDuration {
    let has_canary = change.group().is_some_and(|group| group.ami_type.is_custom());
    expected(change) + if has_canary { CANARY } else { SignedDuration::ZERO }
}

/// How much of a window must be left for a change to begin: half as much again as is typical.
pub(crate) fn room(change: &Change) -> SignedDuration {
    let sequel = if matches!(change, Change::ControlPlane { .. }) { AFTER_A_HOP } else { SignedDuration::ZERO };
    (expected_in_all(change) + sequel) * 3 / 2
}

/// How long a run follows a change before it reports it as still running.
pub(crate) fn limit(change: &Change) -> SignedDuration {
    match change {
        // EKS first takes Auto Mode's nodes back, and gives that twelve hours.
        Change::ControlPlane { from, to } if to < from => SignedDuration::from_hours(15),
        // Ten minutes is usual, and 47 has been reported.
        Change::ControlPlane { .. } => SignedDuration::from_hours(3),
        Change::Addon(_) => SignedDuration::from_hours(1),
        // A rollout that stalls fails long before this; only one that keeps advancing gets here.
        Change::Workload(_) => SignedDuration::from_hours(12),
        // The same goes for a pool.
        Change::Pool(pool) => minutes(120, 30, pool.nodes),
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
    use crate::{base::Minor, fixtures::at};

    #[test]
    fn polls_quicken_towards_the_expected_end() {
        let change = Change::ControlPlane { from: Minor::v1(34), to: Minor::v1(35) };
        let intervals = [0, 500, 595, 650, 3_000].map(|second| poll_interval(&change, at(0), at(second)).as_secs());
        assert_eq!(intervals, [120, 50, 10, 10, 120]);
    }
}
