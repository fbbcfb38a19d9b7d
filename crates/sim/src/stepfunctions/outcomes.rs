//! What the executions have done so far, for a rehearsal's record and for tests.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;

use super::{ExecutionId, FunctionError, Functions, Runner, Step, execution::Phase, result_of};
use crate::{base::Record, safety};

impl<F: Functions> Runner<F> {
    pub fn arn(&self, id: ExecutionId) -> Option<&str> {
        Some(&self.executions.get(id.0)?.arn)
    }

    /// How the execution ended, if it has.
    pub fn outcome(&self, id: ExecutionId) -> Option<&Result<Value, FunctionError>> {
        if let Phase::Ended(outcome) = &self.executions.get(id.0)?.phase { Some(outcome) } else { None }
    }

    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// Every way out of every state, and whether an execution has taken it.
    pub fn branches(&self) -> BTreeMap<String, bool> {
        let mut branches = BTreeMap::new();
        for (arn, machine) in &self.machines {
            let executions = || self.executions.iter().filter(|it| Arc::ptr_eq(&it.machine, machine));
            for branch @ (state, exit) in &Vec::from_iter(machine.branches()) {
                let name = format!("{} / {state} / {exit:?}", arn.rsplit(':').next().unwrap_or(arn));
                branches.insert(name, executions().any(|it| it.taken.contains(branch)));
            }
        }
        branches
    }

    /// The most history events and the largest payload, in bytes, of any execution.
    pub fn peaks(&self) -> (u64, usize) {
        self.executions
            .iter()
            .fold((0, 0), |(events, bytes), it| (events.max(it.events), bytes.max(it.largest_payload)))
    }

    /// The whole rehearsal so far, with the result of `id`.
    pub fn record(&self, id: ExecutionId) -> Record {
        let mut world = self.world.lock();
        Record {
            result: self.outcome(id).map_or(Value::Null, result_of),
            seconds: world.second,
            transitions: self.executions.iter().map(|execution| execution.transitions).sum(),
            writes: world.writes.clone(),
            violations: safety::violations(&world),
            notices: world.notices.clone(),
            events: world.bus.clone(),
            hooks: world.hook_invocations.clone(),
            world: world.export(),
        }
    }
}
