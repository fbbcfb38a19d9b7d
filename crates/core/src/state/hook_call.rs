//! What the journal knows of hooks. A record belongs to a leg and not to a run, so that a later run can finish the leg.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    base::{ExecutionArn, FunctionName, Minor},
    request::{Hook, HookPoint},
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HookCall {
    pub function: FunctionName,
    pub at: HookPoint,
    /// The leg's Kubernetes version, and the control plane's before it.
    pub version: Minor,
    pub from: Minor,
    /// The run that called it or, until one has, that is to.
    pub run: ExecutionArn,
    pub status: HookStatus,
    /// When its leg began.
    pub opened_at: Timestamp,
    pub began_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    pub next_call: Timestamp,
    pub message: Option<String>,
    /// Whether its leg has ended, after which it is only history.
    pub is_closed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum HookStatus {
    Planned,
    Running,
    Passed,
    Failed,
}

impl HookCall {
    pub(crate) fn is_of(&self, hook: &Hook, version: Minor) -> bool {
        !self.is_closed && self.version == version && self.at == hook.at && self.function == hook.function
    }
}
