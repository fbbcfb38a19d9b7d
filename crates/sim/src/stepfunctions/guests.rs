//! Runs whose states another engine takes. They are on record and judged like any other.

use serde_json::Value;

use super::{ExecutionId, FunctionError, Functions, Runner, execution::Phase};
use crate::model::ExecutionStatus;

impl<F: Functions> Runner<F> {
    pub fn admit(&mut self, arn: String, input: Value) -> Option<ExecutionId> {
        let machine = arn.rsplit_once(':')?.0.replace(":execution:", ":stateMachine:");
        let status = ExecutionStatus::running(machine, input, self.world.lock().second);
        self.world.lock().executions.insert(arn.clone(), status);
        let id = self.adopt(arn, None)?;
        self.executions.get_mut(id.0)?.phase = Phase::Calling;
        Some(id)
    }

    pub async fn invoke_for(&mut self, guest: ExecutionId, name: &str, payload: Value) -> Result<Value, FunctionError> {
        self.invoke(Some(guest), name, name, payload).await
    }

    pub fn see_off(&mut self, guest: ExecutionId, outcome: Result<Value, FunctionError>) {
        if let Some(execution) = self.executions.get_mut(guest.0) {
            execution.phase = Phase::Ended(outcome);
        }
        self.settle(guest);
    }
}
