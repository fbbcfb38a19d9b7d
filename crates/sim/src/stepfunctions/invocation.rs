//! Invoking a function, and what a scenario's faults do to that.

use serde_json::Value;

use super::{ExecutionId, FunctionError, Functions, Runner, Step, execution::Outcome};
use crate::base::Write;

impl<F: Functions> Runner<F> {
    pub(super) async fn invoke(&mut self, id: Option<ExecutionId>, state: &str, name: &str, payload: Value) -> Outcome {
        let run = id.and_then(|id| self.run_of(id));
        let (earlier_writes, runs_twice) = {
            let mut world = self.world.lock();
            world.act_for(run.and_then(|run| self.acting(run)));
            world.function = Some(name.to_owned());
            (world.writes.len(), world.runs_twice(name))
        };
        if runs_twice {
            let _ = self.unless_killed(name, payload.clone()).await;
        }
        let outcome = self.unless_killed(name, payload).await;
        let mut world = self.world.lock();
        (world.acting, world.function) = (None, None);
        if let Some(run) = run
            && name != "tidy-up"
        {
            *self.changes.entry(run.0).or_default() +=
                world.writes.iter().skip(earlier_writes).filter(is_change).count();
        }
        let (state, function) = (state.to_owned(), name.to_owned());
        self.steps.push(Step { second: world.second, state, function, outcome: outcome.clone() });
        outcome
    }

    /// A function that is killed runs on, but every call of its is refused and its answer is dropped.
    async fn unless_killed(&self, name: &str, payload: Value) -> Outcome {
        let outcome = self.functions.invoke(name, payload).await;
        if std::mem::take(&mut self.world.lock().is_killed) {
            Err(FunctionError { error: "Sandbox.Timedout".to_owned(), cause: "Task timed out".to_owned() })
        } else {
            outcome
        }
    }
}

/// Removing what an earlier run left behind, which is all that `tidy-up` does, is no change to the cluster.
/// Nor is a hold, which only keeps things as they are.
fn is_change(write: &&Write) -> bool {
    let is_a_hold = write.input["body"]["metadata"]["annotations"].get("eks-stepup/held").is_some();
    write.accepted
        && !is_a_hold
        && write.action != "ec2:TerminateInstances"
        && !write.action.starts_with("cloudformation:")
}
