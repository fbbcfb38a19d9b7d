//! Arithmetic on instants that cannot overflow.

use jiff::{SignedDuration, Timestamp};

pub(crate) fn later(now: Timestamp, duration: SignedDuration) -> Timestamp {
    now.checked_add(duration).unwrap_or(Timestamp::MAX)
}
