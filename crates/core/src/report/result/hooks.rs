//! What a result says of hooks.

use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    base::{ExecutionArn, Minor},
    request::HookPoint,
    state::{HookCall, HookStatus, Journal, Plan},
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HookRecord {
    pub function: String,
    pub at: HookPoint,
    /// The Kubernetes version whose work it tests.
    pub version: Minor,
    pub status: HookStatus,
    /// The hook's own last word.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Timestamp>,
}

impl HookRecord {
    pub fn planned(plan: &Plan) -> Vec<Self> {
        let mut all = Vec::new();
        for leg in &plan.legs {
            all.extend(plan.hooks_of(leg).map(|hook| Self {
                function: hook.function.to_string(),
                at: hook.at,
                version: leg.version,
                status: HookStatus::Planned,
                message: None,
                started_at: None,
                ended_at: None,
            }));
        }
        all.sort_by_key(|it| (it.version, it.at));
        all
    }

    /// Those that `run` has called, in that order.
    pub(super) fn called(journal: &Journal, run: &ExecutionArn) -> Vec<Self> {
        let record = |call: &HookCall| Self {
            function: call.function.to_string(),
            at: call.at,
            version: call.version,
            status: call.status,
            message: call.message.clone(),
            started_at: call.began_at,
            ended_at: call.ended_at,
        };
        let mut all: Vec<_> =
            journal.hooks.iter().filter(|it| it.run == *run && it.began_at.is_some()).map(record).collect();
        all.sort_by_key(|it| (it.version, it.at));
        all
    }
}

impl fmt::Display for HookRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "hook {} at {} for {}", self.function, self.at, self.version)
    }
}
