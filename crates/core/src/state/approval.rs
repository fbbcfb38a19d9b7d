//! Approvals, each bound to one plan and to how far along it the run may go.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Root, Signal};
use crate::base::{Minor, PlanHash, text::clipped};

/// What a run is waiting to have approved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ApprovalRequest {
    pub plan: PlanHash,
    /// The last version that the approval would cover.
    pub through: Minor,
    pub expires: Timestamp,
}

/// A person's answer to an [`ApprovalRequest`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ApprovalDecision {
    pub ask: ApprovalRequest,
    pub decision: ApprovalStatus,
    pub signal: Signal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ApprovalStatus {
    Approved,
    Rejected,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Approval {
    /// The approver's ARN.
    pub by: String,
    pub at: Timestamp,
    /// The hash of the plan that was approved.
    #[schemars(with = "String")]
    pub plan: PlanHash,
    /// The last version that it covers.
    pub through: Minor,
}

impl ApprovalDecision {
    pub(crate) fn answers(&self, ask: &ApprovalRequest, root: &Root) -> bool {
        self.ask == *ask && self.signal.is_for(root)
    }

    pub(crate) fn approval(&self) -> Approval {
        let Self { ask, signal, .. } = self;
        Approval { by: clipped(&signal.by, 300), at: signal.at, plan: ask.plan.clone(), through: ask.through }
    }
}
