//! Simulated AWS and Kubernetes on loopback, and a runner for state machine definitions on a virtual clock.
//!
//! It follows AWS's documents and shares no code with the product, so that it can judge it.
//!
//! A folder imports only from the rows below its own, which a test checks:
//!
//! | Folders | What they hold |
//! |---|---|
//! | `stepfunctions` | The runner of state machines |
//! | `engine` | The servers, the clock, outside actors and CloudFormation's executor |
//! | `api` | The handlers, one file for each service |
//! | `safety`, `access` | The safety rules, and the permissions that each call needs |
//! | `model` | Live state |
//! | `scenario` | The input, which nothing changes |
//! | `base` | JSON, HTTP, callers, refusals and the record |

mod access;
mod api;
mod base;
mod engine;
mod model;
mod safety;
mod scenario;
mod stepfunctions;

pub use self::{
    base::{
        ACCESS_KEY_ID, BUCKET, CallCount, Error, Exchange, HookInvocation, Notice, OPERATOR_ROLE, PERSON_ACCESS_KEY_ID,
        READER_ROLE, Record, SECRET_ACCESS_KEY, STACK, Violation, Write,
    },
    engine::Simulator,
    scenario::{Deed, Delivery, Person, Scenario, read_object},
    stepfunctions::{Deployment, ExecutionId, FunctionError, Functions, Runner, Step},
};

impl Scenario {
    /// Reads YAML or JSON, in UTF-8 or, with a byte order mark, UTF-16.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let scenario = Self::load(bytes)?;
        [&scenario]
            .into_iter()
            .chain(&scenario.other_clusters)
            .flat_map(|it| &it.faults)
            .try_for_each(api::check_fault)
            .map_err(Error::Scenario)?;
        Ok(scenario)
    }
}
