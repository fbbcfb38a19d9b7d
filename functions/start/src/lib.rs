//! Starts a run or a rollout for a schedule's tick or an event, and a cleanup for a run that was cut short.
//!
//! Each may be delivered more than once, and starts one execution.

use aws_lambda_events::eventbridge::EventBridgeEvent;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use stepup_aws::End;
use stepup_core::{
    base::{Class, ExecutionArn, Result},
    request,
    request::Trigger,
};
use stepup_step::{Deployment, Payload};

#[derive(Deserialize)]
#[serde(
    untagged,
    rename_all_fields = "camelCase",
    expecting = "expected an EventBridge event, or `scheduleArn`, `scheduledTime` and `request` as docs/guides/scheduling.md shows"
)]
pub enum Delivery {
    Tick {
        schedule_arn: String,
        scheduled_time: String,
        request: Value,
    },
    /// What a rule's input transformer makes of any event.
    Transformed {
        id: String,
        request: Value,
    },
    /// No state runs after an abort or a timeout, so a rule sends the execution's new status.
    Status {
        detail: Status,
    },
    /// Its detail is the request.
    Event(Box<EventBridgeEvent>),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    execution_arn: ExecutionArn,
    status: String,
    /// In milliseconds.
    stop_date: i64,
    /// Step Functions leaves out an input that is too large, as no valid request is.
    input: Option<String>,
    cause: Option<String>,
}

impl Payload for Delivery {}

#[derive(Serialize)]
pub struct Receipt {
    note: String,
    execution: ExecutionArn,
}

pub async fn handle(deployment: &Deployment, delivery: Delivery) -> Result<Receipt> {
    let (trigger, request) = match &delivery {
        Delivery::Tick { schedule_arn, scheduled_time, request } => {
            (Trigger::Schedule { arn: schedule_arn, time: scheduled_time }, request)
        }
        Delivery::Transformed { id, request } => (Trigger::Event { id }, request),
        Delivery::Status { detail } => return clean_up_after(deployment, detail).await,
        Delivery::Event(event) => {
            let id = event
                .id
                .as_deref()
                .ok_or_else(|| Class::Unexpected.error("the event has no id to tell a repeat by"))?;
            (Trigger::Event { id }, &event.detail)
        }
    };
    start(deployment, trigger, request).await
}

async fn clean_up_after(deployment: &Deployment, event: &Status) -> Result<Receipt> {
    let Status { execution_arn: execution, status, stop_date, input, cause } = event;
    let unusable = || Class::Unexpected.error(format!("the event of {execution} cannot be used"));
    let (at, home) = Timestamp::from_millisecond(*stop_date).ok().zip(execution.location()).ok_or_else(unusable)?;
    let input = input.as_deref().map(serde_json::from_str).transpose().map_err(|_| unusable())?;
    let has_cleaned_up = End::new(at, status.clone(), None, cause.as_deref()).result.is_some();
    match input.and_then(|input| request::cleanup_after(&input, &home)) {
        Some(cleanup) if !has_cleaned_up => {
            start(deployment, Trigger::Abort { execution, time: &at.to_string() }, &cleanup).await
        }
        _ => Ok(Receipt { note: String::new(), execution: execution.clone() }),
    }
}

async fn start(deployment: &Deployment, trigger: Trigger<'_>, request: &Value) -> Result<Receipt> {
    let (settings, name) = (&deployment.settings, trigger.execution_name(request));
    let machine =
        if request::fleet::is_for_a_fleet(request) { &settings.fleet_machine } else { &settings.state_machine };
    // A request that is wrong is started all the same, so that its run says why.
    let note = match deployment.executions().start(machine, &name, request).await? {
        Some(_) => format!("The run {name} is under way."),
        None => format!("The run {name} has been made already."),
    };
    Ok(Receipt { note, execution: machine.execution(&name) })
}
