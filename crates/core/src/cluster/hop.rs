//! The control plane's latest move, and how long it can be taken back.

use jiff::{SignedDuration, Timestamp};

use super::{Update, UpdateStatus};
use crate::base::{Direction, Minor, later};

const WINDOW: SignedDuration = SignedDuration::from_hours(7 * 24);

/// The control plane's latest change of version, whoever made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LastHop {
    pub direction: Direction,
    pub to: Minor,
    pub began: Timestamp,
}

impl LastHop {
    pub fn of(cluster_updates: &[Update]) -> Option<Self> {
        Self::all(cluster_updates).max_by_key(|hop| hop.began)
    }

    /// The latest upgrade, which is what a rollback takes back even once the control plane has gone.
    pub fn up(cluster_updates: &[Update]) -> Option<Self> {
        Self::all(cluster_updates).filter(|hop| hop.direction == Direction::Up).max_by_key(|hop| hop.began)
    }

    fn all(cluster_updates: &[Update]) -> impl Iterator<Item = Self> {
        let made = cluster_updates.iter().filter(|update| update.status == UpdateStatus::Successful);
        made.filter_map(|it| Some(Self { direction: it.direction, to: it.version?, began: it.created }))
    }

    /// EKS counts from the hop's end, which it does not publish, so this is a little early.
    pub(crate) fn deadline(self) -> Timestamp {
        later(self.began, WINDOW)
    }

    pub(crate) fn is_open(self, now: Timestamp) -> bool {
        self.direction == Direction::Up && now < self.deadline()
    }
}
