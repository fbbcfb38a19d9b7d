//! What people tell a run.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::Root;
use crate::base::{ExecutionArn, text::quoted};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signal {
    pub run: ExecutionArn,
    /// The sender's ARN.
    pub by: String,
    pub at: Timestamp,
    pub reason: Option<String>,
}

impl Signal {
    /// An execution's name, and so its ARN, can be used again after 90 days.
    pub fn is_for(&self, root: &Root) -> bool {
        self.run == root.execution && root.started_at.duration_since(self.at) < SignedDuration::from_hours(24)
    }

    /// "BY did it at TIME: REASON".
    pub(crate) fn told(&self, deed: &str) -> String {
        let reason = self.reason.as_deref().map(|reason| format!(": {}", quoted(reason))).unwrap_or_default();
        format!("{} {deed} at {}{reason}.", self.by, self.at)
    }
}
