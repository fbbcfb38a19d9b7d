//! Aborts, timeouts and redrives.

use serde_json::json;

use super::{ExecutionId, FunctionError, Functions, Runner, child_failure, execution::Phase};

impl<F: Functions> Runner<F> {
    /// StopExecution, which stops the execution's children too.
    pub fn abort(&mut self, id: ExecutionId) {
        self.cut_short(id, "ABORTED");
    }

    /// As when the machine's `TimeoutSeconds` have passed.
    pub fn time_out(&mut self, id: ExecutionId) {
        self.cut_short(id, "TIMED_OUT");
    }

    /// StopExecution when its best effort fails and the children run on.
    pub fn abort_alone(&mut self, id: ExecutionId) {
        self.end_as(id, "ABORTED");
    }

    /// RedriveExecution: the state that was cut short is entered again, with the input that it had.
    pub fn redrive(&mut self, id: ExecutionId) {
        let mut world = self.world.lock();
        if let Some(execution) = self.executions.get_mut(id.0).filter(|it| matches!(it.phase, Phase::Ended(Err(_)))) {
            execution.phase = Phase::Entering(world.second);
            world
                .executions
                .entry(execution.arn.clone())
                .and_modify(|it| (it.status, it.stopped, it.redrives) = ("RUNNING", None, it.redrives + 1));
        }
    }

    fn cut_short(&mut self, id: ExecutionId, status: &'static str) {
        let all = (0..self.executions.len()).map(ExecutionId);
        let children: Vec<_> = all.filter(|child| self.lineage(*child).skip(1).any(|it| it == id)).collect();
        let parent =
            self.executions.get(id.0).filter(|it| !matches!(it.phase, Phase::Ended(_))).and_then(|it| it.parent);
        self.end_as(id, status);
        for child in children {
            self.end_as(child, "ABORTED");
        }
        if let Some(parent) = parent {
            self.resume(parent, Err(child_failure(json!({"Status": status}))));
        }
    }

    fn end_as(&mut self, id: ExecutionId, status: &'static str) {
        if let Some(execution) = self.executions.get_mut(id.0).filter(|it| !matches!(it.phase, Phase::Ended(_))) {
            self.world.lock().task_tokens.remove(&execution.token());
            execution.phase = Phase::Ended(Err(FunctionError { error: status.to_owned(), cause: String::new() }));
            self.mark_ended(id, status, None);
        }
    }

    /// Ends an execution, or its wait for a token, whose time is up.
    pub(super) fn time_out_if_due(&mut self, id: ExecutionId, second: u64) -> bool {
        let Some(execution) = self.executions.get(id.0) else { return false };
        let started = self.world.lock().executions.get(&execution.arn).map_or(0, |it| it.started);
        if execution.machine.timeout_seconds.is_some_and(|limit| second > started + limit) {
            self.time_out(id);
        } else if matches!(execution.phase, Phase::Parked(_)) {
            self.resume(id, Err(FunctionError { error: "States.Timeout".to_owned(), cause: String::new() }));
        } else {
            return false;
        }
        true
    }
}
