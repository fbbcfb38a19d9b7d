//! A run that sleeps until an approval or a window, and what can wake it.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{ApprovalDecision, ApprovalRequest, Run, Signal};
use crate::base::ExecutionArn;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Hold {
    Approval(ApprovalRequest),
    /// `room` is the time that the next step needs.
    Window {
        room: SignedDuration,
        opening: Option<Timestamp>,
        /// When a pool's budgets will let that step begin, if they do not yet.
        #[serde(default, rename = "notBefore", skip_serializing_if = "Option::is_none")]
        not_before: Option<Timestamp>,
    },
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Approval(ApprovalRequest { plan, through, expires }) => {
                write!(f, "Waiting until {expires:.0} for approval of plan {plan} as far as {through}.")
            }
            Self::Window { opening: Some(opening), not_before: Some(_), .. } => {
                write!(f, "Waiting until {opening:.0}, when the next pool's nodes may drift.")
            }
            Self::Window { opening: Some(opening), .. } => {
                write!(f, "Waiting until {opening:.0}, when the next step fits a window and meets no freeze.")
            }
            Self::Window { opening: None, .. } => f.write_str("Waiting for a window."),
        }
    }
}

/// A sleeping run, as it leaves word in the bucket.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SleepingRun {
    pub run: ExecutionArn,
    pub hold: Hold,
    pub token: TaskToken,
}

/// It wakes a run and no more: what the run then does depends on the signals in the bucket.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TaskToken(pub String);

impl fmt::Debug for TaskToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("TaskToken(…)")
    }
}

/// The cluster's latest, which may be another run's.
#[derive(Clone, Debug, Default)]
pub struct Signals {
    pub stop: Option<Signal>,
    pub ruling: Option<ApprovalDecision>,
}

impl Signals {
    pub(crate) fn decision_for(&self, run: &Run) -> Option<&ApprovalDecision> {
        self.ruling
            .as_ref()
            .filter(|ruling| matches!(run.hold(), Some(Hold::Approval(ask)) if ruling.answers(ask, &run.root)))
    }

    pub fn would_wake(&self, run: &Run) -> bool {
        self.decision_for(run).is_some() || self.stop.as_ref().is_some_and(|stop| stop.is_for(&run.root))
    }
}
