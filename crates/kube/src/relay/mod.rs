//! Carrying Kubernetes calls through a function in the cluster's VPC: what its two ends say to each other.

mod caller;
mod function;

use serde::{Deserialize, Serialize};
use stepup_core::base::Minor;

pub use self::{caller::Relay, function::relay};

/// It has no `Debug`, because of its token.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    endpoint: String,
    certificate_authority: String,
    token: String,
    call: Call,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Call {
    Request {
        method: String,
        path: String,
        content_type: Option<String>,
        body: String,
    },
    /// A whole round of the version probe, which must choose its own addresses and connections.
    SampleVersion(Minor),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Answer {
    Response { status: u16, body: String },
    Agreed { answers: usize },
    Dissent(Minor),
    Failed { error: String, message: String },
}
