//! Every step of a rollout. It changes no cluster itself: it starts an ordinary run for each.

mod advance;
mod bake;
mod begin;
mod report;

use aws_lambda_events::eventbridge::EventBridgeEvent;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use stepup_aws::Store;
use stepup_core::{
    base::{Caught, Class, Result},
    cluster::Proven,
    request::{ProvenReport, ReportUri},
    state::Root,
};
use stepup_step::{Deployment, Payload};

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a step of the fleet's state machine, or an event of an execution's status")]
pub enum Message {
    Step(Box<Step>),
    /// No state runs after an abort or a timeout, so a rule sends these.
    Status(Box<EventBridgeEvent<report::Status>>),
}

impl Payload for Message {}

#[derive(Deserialize)]
#[serde(tag = "step", rename_all = "camelCase")]
pub enum Step {
    Begin { now: Timestamp, run: Part, request: Value },
    Advance { now: Timestamp, run: Part },
    Report { now: Timestamp, run: Part, request: Value },
    Announce(Box<report::Ending>),
}

/// What passes from state to state. The rollout itself is in the bucket, since it can outgrow a payload.
///
/// A rollout can last for months, and goes on with each new release, so these members must stay readable.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Part {
    status: Next,
    root: Root,
    /// How many this child execution has taken.
    #[serde(default)]
    steps: u32,
    #[serde(default)]
    wait_seconds: i64,
    #[serde(default)]
    note: String,
    #[serde(default, skip_serializing)]
    error: Option<Caught>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
enum Next {
    /// In a new child execution.
    Continue,
    Wait,
    Approval,
    Report,
}

impl Part {
    fn then(status: Next, root: Root, note: String) -> Self {
        Self { status, root, steps: 0, wait_seconds: 0, note, error: None }
    }
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Output {
    Part(Box<Part>),
    Conclusion(Box<report::Conclusion>),
    Receipt { note: String },
}

pub async fn handle(deployment: &Deployment, message: Message) -> Result<Output> {
    let step = match message {
        Message::Step(step) => *step,
        Message::Status(event) => {
            return Ok(Output::Receipt { note: report::cut_short(deployment, &event.detail).await? });
        }
    };
    Ok(match step {
        Step::Begin { now, run, request } => {
            Output::Part(begin::begin(deployment, run.root, request, now).await?.into())
        }
        Step::Advance { now, run } => Output::Part(advance::advance(deployment, run, now).await?.into()),
        Step::Report { now, run, request } => {
            Output::Conclusion(report::conclude(deployment, run, request, now).await?.into())
        }
        Step::Announce(ending) => Output::Receipt { note: report::announce(deployment, &ending).await? },
    })
}

/// How many calls about different clusters are made at once.
const FAN_OUT: usize = 4;

async fn read_report<T: serde::de::DeserializeOwned>(store: &Store, uri: &str) -> Result<T> {
    let missing = || Class::Refused.error(format!("the report {uri} is not in the bucket"));
    let key = ReportUri::parse(uri).ok_or_else(missing)?.key;
    Ok(store.get(&key).await?.ok_or_else(missing)?.0)
}

async fn proven_by(store: &Store, reports: Vec<&str>) -> Result<Proven> {
    let mut all = Proven::default();
    for uri in reports {
        let ProvenReport { proven } = read_report(store, uri).await?;
        all.merge(proven.unwrap_or_default());
    }
    Ok(all)
}
