//! Asking Step Functions whether an execution is alive.

use aws_sdk_sfn::{Client, types::ExecutionStatus};
use aws_types::SdkConfig;
use stepup_core::{error::Result, lock::ExecutionState, names::ExecutionArn};

use crate::{
    error::{Reply, required},
    timestamp,
};

pub async fn execution_state(config: &SdkConfig, execution: &ExecutionArn) -> Result<ExecutionState> {
    let reply = Client::new(config).describe_execution().execution_arn(execution.as_str()).send().await;
    Ok(match reply.unless("ExecutionDoesNotExist", "states:DescribeExecution")? {
        None => ExecutionState::Unknown,
        Some(it) if matches!(it.status, ExecutionStatus::Running | ExecutionStatus::PendingRedrive) => {
            ExecutionState::Running
        }
        Some(it) => ExecutionState::Ended(timestamp(required(it.stop_date(), "stopDate")?)?),
    })
}
