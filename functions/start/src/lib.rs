//! Starts a run for a schedule's tick or an event. Both may be delivered more than once, and start one run.

use aws_lambda_events::eventbridge::EventBridgeEvent;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use stepup_core::{
    base::{Class, ExecutionArn, Result},
    request::Trigger,
};
use stepup_step::{Deployment, Payload};

#[derive(Deserialize)]
#[serde(
    untagged,
    rename_all_fields = "camelCase",
    expecting = "expected an EventBridge event, or `scheduleArn`, `scheduledTime` and `request` as docs/scheduling.md shows"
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
    /// Its detail is the request.
    Event(Box<EventBridgeEvent>),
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
        Delivery::Event(event) => {
            let id = event
                .id
                .as_deref()
                .ok_or_else(|| Class::Unexpected.error("the event has no id to tell a repeat by"))?;
            (Trigger::Event { id }, &event.detail)
        }
    };
    let (machine, name) = (&deployment.settings.state_machine, trigger.execution_name(request));
    // A request that is wrong is started all the same, so that its run says why.
    let note = match deployment.executions().start(machine, &name, request).await? {
        Some(_) => format!("The run {name} is under way."),
        None => format!("The run {name} has been made already."),
    };
    Ok(Receipt { note, execution: machine.execution(&name) })
}
