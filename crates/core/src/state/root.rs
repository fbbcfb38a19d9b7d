//! The execution that a run is known by.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::base::{ExecutionArn, StateMachineArn};

/// The execution that the user started.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Root {
    pub execution: ExecutionArn,
    pub state_machine: StateMachineArn,
    pub started_at: Timestamp,
}
