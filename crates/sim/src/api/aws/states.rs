//! Step Functions' API. The runner acts on what is asked here at its next step.

use serde_json::{Value, json};

use super::{
    Answer,
    Handler::{Keep, Read},
    Service, operation,
    wire::Protocol,
};
use crate::{
    base::{Call, Json, refuse},
    model::{ExecutionStatus, Order, World},
};

pub(super) const SERVICE: Service = Service {
    name: "states",
    protocol: Protocol::Json,
    operations: &[
        operation("DescribeExecution", "", Read(describe_execution)),
        operation("StartExecution", "", Keep(start_execution)),
        operation("SendTaskSuccess", "", Keep(send_task_success)),
    ],
};

fn describe_execution(world: &World, call: &Call) -> Answer {
    let arn = call.input.text("/executionArn");
    let Some(execution) = world.executions.get(arn) else {
        return refuse("ExecutionDoesNotExist", format!("Execution Does Not Exist: '{arn}'"));
    };
    let mut reply = json!({
        "executionArn": arn,
        "stateMachineArn": execution.machine,
        "status": execution.status,
        "startDate": world.time(execution.started).as_second(),
        "input": execution.text,
    "redriveCount": execution.redrives,
    });
    if let Some(stopped) = execution.stopped {
        reply["stopDate"] = world.time(stopped).as_second().into();
        reply.fill(execution.ending.clone());
    }
    Ok(reply)
}

fn start_execution(world: &mut World, call: &Call) -> Answer {
    let machine = call.input.text("/stateMachineArn").to_owned();
    let name = call.input["name"].as_str().map_or_else(|| format!("run-{}", world.serial()), str::to_owned);
    let text = call.input["input"].as_str().unwrap_or("{}").to_owned();
    let Ok(input) = serde_json::from_str::<Value>(&text) else {
        return refuse("InvalidExecutionInput", "Invalid State Machine Execution Input");
    };
    if ["upgrade", "fleet"].iter().all(|name| machine != world.scenario.machine_arn(name)) {
        return refuse("StateMachineDoesNotExist", format!("State Machine Does Not Exist: '{machine}'"));
    }
    let is_forbidden = |c: char| c.is_whitespace() || c.is_control() || r##"<>{}[]?*"#%\^|~`$&,;:/"##.contains(c);
    if !(1..=80).contains(&name.chars().count()) || name.contains(is_forbidden) {
        return refuse("InvalidName", format!("Invalid Name: '{name}'"));
    }
    let arn = format!("{}:{name}", machine.replace(":stateMachine:", ":execution:"));
    let started = match world.executions.get(&arn) {
        Some(running) if running.stopped.is_none() && running.input == input => running.started,
        Some(_) => return refuse("ExecutionAlreadyExists", format!("Execution Already Exists: '{arn}'")),
        None => {
            let status = ExecutionStatus { text, ..ExecutionStatus::running(machine, input, world.second) };
            world.executions.insert(arn.clone(), status);
            world.orders.push(Order::Start(arn.clone()));
            world.second
        }
    };
    Ok(json!({"executionArn": arn, "startDate": world.time(started).as_second()}))
}

fn send_task_success(world: &mut World, call: &Call) -> Answer {
    let Ok(output) = serde_json::from_str(call.input.text("/output")) else {
        return refuse("InvalidOutput", "Invalid Output");
    };
    let Some(token) = world.task_tokens.take(call.input.text("/taskToken")) else {
        return refuse("TaskTimedOut", "Task Timed Out: 'Provided task does not exist anymore'");
    };
    world.orders.push(Order::Wake { token, output });
    Ok(json!({}))
}
