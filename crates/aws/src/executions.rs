//! Starting, describing and waking Step Functions executions.

use aws_sdk_sfn::{Client, error::ProvideErrorMetadata, types::ExecutionStatus};
use aws_types::SdkConfig;
use jiff::Timestamp;
use serde_json::Value;
use stepup_core::{
    base::{ExecutionArn, Result, StateMachineArn},
    fleet::RolloutResult,
    report::result::RunResult,
    state::{ExecutionState, Root, TaskToken},
};

use crate::{
    error::{Reply, required, unexpected},
    timestamp,
};

pub struct Executions(Client);

pub struct Execution {
    pub root: Root,
    pub input: Value,
    /// As it was typed, which shows a repeated key.
    pub input_text: String,
    pub redrives: i32,
    pub end: Option<End>,
}

pub struct End {
    pub at: Timestamp,
    /// As Step Functions names it, such as `ABORTED`.
    pub status: String,
    pub error: Option<String>,
    /// Its output or its cause, if the `report` function made that.
    pub result: Option<RunResult>,
    /// The same for a rollout.
    pub rollout_result: Option<RolloutResult>,
}

impl End {
    /// `last_words` are the execution's output or its cause.
    pub fn new(at: Timestamp, status: String, error: Option<String>, last_words: Option<&str>) -> Self {
        let result = last_words.and_then(|text| serde_json::from_str::<RunResult>(text).ok());
        let rollout_result = last_words.and_then(|text| serde_json::from_str(text).ok());
        Self { at, status, error, rollout_result, result: result.filter(|result| result.ended_at.is_some()) }
    }
}

impl Executions {
    pub fn new(config: &SdkConfig) -> Self {
        Self(Client::new(config))
    }

    /// `None` if that name is taken. While the execution that has it still runs, the same input gives its ARN again.
    pub async fn start(&self, machine: &StateMachineArn, name: &str, input: &Value) -> Result<Option<ExecutionArn>> {
        let call = self.0.start_execution().state_machine_arn(machine.as_str()).name(name).input(input.to_string());
        Ok(call
            .send()
            .await
            .unless("ExecutionAlreadyExists", "states:StartExecution")?
            .map(|it| it.execution_arn.into()))
    }

    pub async fn describe(&self, execution: &ExecutionArn) -> Result<Option<Execution>> {
        let reply = self.0.describe_execution().execution_arn(execution.as_str()).send().await;
        let Some(it) = reply.unless("ExecutionDoesNotExist", "states:DescribeExecution")? else { return Ok(None) };
        let end = match it.status {
            ExecutionStatus::Running | ExecutionStatus::PendingRedrive => None,
            _ => {
                let at = timestamp(required(it.stop_date(), "stopDate")?)?;
                Some(End::new(at, it.status.to_string(), it.error.clone(), it.output().or(it.cause())))
            }
        };
        let (input_text, redrives) = (required(it.input(), "input")?.to_owned(), it.redrive_count.unwrap_or(0));
        let input = serde_json::from_str(&input_text).map_err(|error| unexpected("an input", &error))?;
        let (state_machine, started_at) = (it.state_machine_arn.as_str().into(), timestamp(&it.start_date)?);
        Ok(Some(Execution {
            root: Root { execution: execution.clone(), state_machine, started_at },
            input,
            input_text,
            redrives,
            end,
        }))
    }

    pub async fn state(&self, execution: &ExecutionArn) -> Result<ExecutionState> {
        Ok(match self.describe(execution).await? {
            None => ExecutionState::Unknown,
            Some(Execution { end: None, .. }) => ExecutionState::Running,
            Some(Execution { end: Some(end), .. }) => ExecutionState::Ended(end.at),
        })
    }

    /// A run that has woken by itself meanwhile is just as good.
    pub async fn wake(&self, TaskToken(token): &TaskToken) -> Result<()> {
        match self.0.send_task_success().task_token(token).output("{}").send().await {
            Err(failure) if matches!(failure.code(), Some("TaskTimedOut" | "TaskDoesNotExist")) => Ok(()),
            // Its message can quote the token.
            reply => reply
                .of("states:SendTaskSuccess")
                .map(drop)
                .map_err(|it| it.class.error(it.message.replace(token, "…"))),
        }
    }
}
