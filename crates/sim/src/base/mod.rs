//! What every other folder uses: JSON, HTTP, callers, refusals and the record.

mod call;
mod deployment;
mod error;
mod http;
mod json;
mod place;
mod quotas;
mod record;
mod version;

pub(crate) use self::{
    call::{Call, Caller, Refusal, Role, refuse},
    http::{KubernetesEndpoint, Reply, header, query, respond, segments},
    json::{Json, as_sent, fill_members, hash, members, to_json, without_nulls},
    place::Place,
    quotas::QUOTAS,
    version::{Minor, numbers},
};
pub use self::{
    deployment::{ACCESS_KEY_ID, BUCKET, OPERATOR_ROLE, PERSON_ACCESS_KEY_ID, READER_ROLE, SECRET_ACCESS_KEY, STACK},
    error::Error,
    record::{CallCount, Exchange, HookInvocation, Notice, Record, Violation, Write},
};
