//! Runs state machine definitions on the world's virtual clock. It is for rehearsal only.

mod definition;
mod execution;
mod path;

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Value, json};

use self::{
    definition::Machine,
    execution::{Call, Execution, Outcome, Phase},
    path::runtime_error,
};
use crate::{
    Error, Record, Shared, Simulator, Write, safety,
    world::{Acting, ExecutionStatus},
};

/// The functions that Task states invoke.
pub trait Functions {
    fn invoke(&self, name: &str, payload: Value) -> impl Future<Output = Result<Value, FunctionError>>;
}

/// An error as Retry and Catch see it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FunctionError {
    pub error: String,
    pub cause: String,
}

/// What CloudFormation would create: definitions by name, and the values for their `${…}`.
///
/// `${Partition}`, and `${<Name>StateMachine}` for each machine, are filled in by the runner.
pub struct Deployment<'a> {
    pub machines: &'a [(&'a str, &'a str)],
    pub substitutions: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ExecutionId(usize);

/// One invocation of a function.
#[derive(Clone, Debug)]
pub struct Step {
    pub second: u64,
    pub state: String,
    pub function: String,
    pub outcome: Result<Value, FunctionError>,
}

pub struct Runner<F> {
    world: Shared,
    functions: F,
    machines: BTreeMap<String, Arc<Machine>>,
    executions: Vec<Execution>,
    /// For each root execution, how many of its writes took effect.
    changes: BTreeMap<usize, usize>,
    steps: Vec<Step>,
    random: fastrand::Rng,
}

impl<F: Functions> Runner<F> {
    pub fn new(simulator: &Simulator, deployment: Deployment<'_>, functions: F) -> Result<Self, Error> {
        let state = &simulator.world.lock().state;
        let arn = |name: &str| state.arn("states", &format!("stateMachine:{name}"));
        let mut substitutions = deployment.substitutions;
        substitutions.insert("Partition".to_owned(), state.partition().to_owned());
        substitutions.extend(deployment.machines.iter().map(|(name, _)| (format!("{name}StateMachine"), arn(name))));
        let parse = |&(name, text): &(&str, &str)| {
            Ok((arn(name), Arc::new(Machine::parse(text, &substitutions).map_err(Error::Definition)?)))
        };
        Ok(Self {
            world: simulator.world.clone(),
            functions,
            machines: deployment.machines.iter().map(parse).collect::<Result<_, Error>>()?,
            executions: Vec::new(),
            changes: BTreeMap::new(),
            steps: Vec::new(),
            random: fastrand::Rng::with_seed(state.seed),
        })
    }

    pub fn start(&mut self, machine: &str, input: Value) -> Result<ExecutionId, Error> {
        let arn = self.world.lock().state.arn("states", &format!("stateMachine:{machine}"));
        self.launch(&arn, input, None).ok_or_else(|| Error::Definition(format!("there is no machine {machine}")))
    }

    fn launch(&mut self, machine_arn: &str, input: Value, parent: Option<ExecutionId>) -> Option<ExecutionId> {
        let (machine, id) = (Arc::clone(self.machines.get(machine_arn)?), ExecutionId(self.executions.len()));
        let mut world = self.world.lock();
        let name = format!("rehearsal-{}", id.0 + 1);
        let arn = format!("{}:{name}", machine_arn.replace(":stateMachine:", ":execution:"));
        let context = json!({
            "Execution": {"Id": arn, "Name": name, "Input": input, "StartTime": format!("{:.3}", world.now())},
            "StateMachine": {"Id": machine_arn},
        });
        let status = ExecutionStatus {
            machine: machine_arn.to_owned(),
            status: "RUNNING",
            started: world.second,
            stopped: None,
        };
        world.executions.insert(arn.clone(), status);
        self.executions.push(Execution::new(arn, machine, parent, context, world.second));
        Some(id)
    }

    /// Runs until every execution has ended.
    pub async fn run(&mut self) {
        while self.step().await.is_some() {}
    }

    /// Moves the clock to the execution that is due first and runs one state of it. Returns that state's name.
    pub async fn step(&mut self) -> Option<String> {
        // Among those due at once the one that has done least goes first, so that two runs interleave.
        let due = self.executions.iter().enumerate().filter_map(|(index, it)| Some((it.due()?, it.transitions, index)));
        let (due, _, index) = due.min()?;
        let (id, second, now) = {
            let mut world = self.world.lock();
            world.advance_to(due);
            (ExecutionId(index), world.second, world.now())
        };
        let execution = self.executions.get_mut(index)?;
        let state = execution.state.clone();
        match execution.step(second, now) {
            Some(Call::Function { name, payload }) => {
                let outcome = self.invoke(id, &name, payload).await;
                self.steps.push(Step { second, state: state.clone(), function: name, outcome: outcome.clone() });
                self.resume(id, outcome.map(|payload| json!({"Payload": payload, "StatusCode": 200})));
            }
            Some(Call::Child { machine, input }) => {
                if self.launch(&machine, input, Some(id)).is_none() {
                    self.resume(id, Err(runtime_error(format!("there is no machine {machine}"))));
                }
            }
            None => self.settle(id),
        }
        Some(state)
    }

    fn root_of(&self, id: ExecutionId) -> ExecutionId {
        std::iter::successors(Some(id), |id| self.executions.get(id.0)?.parent).last().unwrap_or(id)
    }

    fn acting(&self, root: ExecutionId) -> Option<Acting> {
        let root = self.executions.get(root.0)?;
        Some(Acting { execution: root.arn.clone(), request: root.context["Execution"]["Input"].clone() })
    }

    async fn invoke(&mut self, id: ExecutionId, name: &str, payload: Value) -> Outcome {
        let root = self.root_of(id);
        let earlier_writes = {
            let mut world = self.world.lock();
            world.acting = self.acting(root);
            world.writes.len()
        };
        let outcome = self.functions.invoke(name, payload).await;
        let mut world = self.world.lock();
        world.acting = None;
        *self.changes.entry(root.0).or_default() += world.writes.iter().skip(earlier_writes).filter(is_change).count();
        outcome
    }

    fn resume(&mut self, id: ExecutionId, outcome: Outcome) {
        let second = self.world.lock().second;
        if let Some(execution) = self.executions.get_mut(id.0).filter(|it| matches!(it.phase, Phase::Calling)) {
            execution.resume(outcome, second, &mut self.random);
            self.settle(id);
        }
    }

    /// If the execution has just ended, tells its parent or, for a root, has its result judged.
    fn settle(&mut self, id: ExecutionId) {
        let Some(Execution { phase: Phase::Ended(outcome), parent, .. }) = self.executions.get(id.0) else { return };
        let (outcome, parent) = (outcome.clone(), *parent);
        self.mark_ended(id, if outcome.is_ok() { "SUCCEEDED" } else { "FAILED" });
        if let Some(parent) = parent {
            return self.resume(parent, outcome.map(|output| json!({"Output": output})).map_err(child_failure));
        }
        let mut world = self.world.lock();
        world.acting = self.acting(id);
        safety::after_run(&mut world, &result_of(&outcome), self.changes.get(&id.0).copied().unwrap_or(0));
        world.acting = None;
    }

    fn mark_ended(&self, id: ExecutionId, status: &'static str) {
        let mut world = self.world.lock();
        let second = world.second;
        if let Some(record) = self.executions.get(id.0).and_then(|execution| world.executions.get_mut(&execution.arn)) {
            (record.status, record.stopped) = (status, Some(second));
        }
    }

    /// StopExecution, which stops the execution's children too.
    pub fn abort(&mut self, root: ExecutionId) {
        let family: Vec<_> =
            (0..self.executions.len()).map(ExecutionId).filter(|id| self.root_of(*id) == root).collect();
        family.into_iter().for_each(|id| self.abort_alone(id));
    }

    /// StopExecution when its best effort fails and the children run on.
    pub fn abort_alone(&mut self, id: ExecutionId) {
        if let Some(execution) = self.executions.get_mut(id.0).filter(|it| !matches!(it.phase, Phase::Ended(_))) {
            execution.phase = Phase::Ended(Err(FunctionError { error: "Aborted".to_owned(), cause: String::new() }));
            self.mark_ended(id, "ABORTED");
        }
    }

    /// How the execution ended, if it has.
    pub fn outcome(&self, id: ExecutionId) -> Option<&Result<Value, FunctionError>> {
        if let Phase::Ended(outcome) = &self.executions.get(id.0)?.phase { Some(outcome) } else { None }
    }

    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// The most history events and the largest payload, in bytes, of any execution.
    pub fn peaks(&self) -> (u64, usize) {
        self.executions
            .iter()
            .fold((0, 0), |(events, bytes), it| (events.max(it.events), bytes.max(it.largest_payload)))
    }

    /// The whole rehearsal so far, with the result of `id`.
    pub fn record(&self, id: ExecutionId) -> Record {
        let world = self.world.lock();
        Record {
            result: self.outcome(id).map_or(Value::Null, result_of),
            seconds: world.second,
            transitions: self.executions.iter().map(|execution| execution.transitions).sum(),
            writes: world.writes.clone(),
            violations: world.violations.clone(),
            world: world.export(),
        }
    }
}

/// A failed run's result is its cause.
fn result_of(outcome: &Outcome) -> Value {
    outcome.clone().unwrap_or_else(|failure| serde_json::from_str(&failure.cause).unwrap_or(Value::Null))
}

/// Removing what an earlier run left behind is no change to the cluster.
fn is_change(write: &&Write) -> bool {
    write.accepted && write.action != "ec2:TerminateInstances" && !write.action.starts_with("cloudformation:")
}

fn child_failure(FunctionError { error, cause }: FunctionError) -> FunctionError {
    FunctionError {
        error: "States.TaskFailed".to_owned(),
        cause: json!({"Error": error, "Cause": cause, "Status": "FAILED"}).to_string(),
    }
}

#[cfg(test)]
mod tests;
