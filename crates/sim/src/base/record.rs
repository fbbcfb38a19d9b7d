//! What a rehearsal leaves behind.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use http::{Request, Response};
use serde::Serialize;
use serde_json::Value;

#[derive(Clone, Debug, Serialize)]
pub struct Record {
    /// The run's result, also when the execution failed. `null` if it ended without one.
    pub result: Value,
    pub seconds: u64,
    pub transitions: u64,
    pub writes: Vec<Write>,
    pub violations: Vec<Violation>,
    pub notices: Vec<Notice>,
    /// What was put on the event bus.
    pub events: Vec<Value>,
    /// The invocations of the scenario's hooks.
    pub hooks: Vec<HookInvocation>,
    /// The final state, as a scenario.
    pub world: Value,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct HookInvocation {
    pub second: u64,
    pub function: String,
    pub event: Value,
}

/// A message to the deployment's topic, as each kind of subscriber gets it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Notice {
    pub second: u64,
    pub subject: String,
    pub email: String,
    pub https: String,
}

/// A call that asked to change the cluster, its nodes or its stacks.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Write {
    pub second: u64,
    /// The ARN of the cluster that it concerns.
    pub cluster: String,
    pub action: String,
    pub input: Value,
    /// Whether it took effect: true for a lost reply, false for a refusal or a replayed token.
    pub accepted: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Violation {
    pub second: u64,
    /// The safety rule's number.
    pub rule: u8,
    pub message: String,
}

/// One call and its reply as they were on the wire, for other tools to judge.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Exchange {
    pub action: String,
    /// AWS's parameters or, for Kubernetes, the caller's groups and the body.
    input: Value,
    method: String,
    path: String,
    content_type: Option<String>,
    status: u16,
    headers: BTreeMap<String, String>,
    /// In base64.
    reply: String,
}

impl Exchange {
    pub(crate) fn of(action: String, input: Value, request: &Request<Bytes>, reply: &Response<Bytes>) -> Self {
        let headers =
            reply.headers().iter().filter_map(|(name, it)| Some((name.to_string(), it.to_str().ok()?.into())));
        Self {
            action,
            input,
            method: request.method().to_string(),
            path: request.uri().to_string(),
            content_type: super::http::header(request, "content-type").map(str::to_owned),
            status: reply.status().as_u16(),
            headers: headers.collect(),
            reply: STANDARD.encode(reply.body()),
        }
    }
}

/// How often one action has been called.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CallCount {
    pub total: u64,
    /// In one simulated second. A function takes no simulated time, so on AWS such calls would be spread out.
    pub most_at_once: u64,
    #[serde(skip)]
    latest: (u64, u64),
}

impl CallCount {
    pub(crate) fn add(&mut self, second: u64) {
        let count = if self.latest.0 == second { self.latest.1 + 1 } else { 1 };
        *self = Self { total: self.total + 1, most_at_once: self.most_at_once.max(count), latest: (second, count) };
    }
}
