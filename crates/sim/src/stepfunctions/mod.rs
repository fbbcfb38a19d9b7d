//! Runs state machine definitions on the world's virtual clock. It is for rehearsal only.

mod definition;
mod execution;
mod guests;
mod interruptions;
mod invocation;
mod outcomes;
mod path;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use serde_json::{Value, json};

use self::{
    definition::Machine,
    execution::{Call, Execution, Outcome, Phase},
    path::runtime_error,
};
use crate::{
    base::{Error, Json},
    engine::{Simulator, advance_to},
    model::{
        Acting, ExecutionStatus, Order, Shared,
        iam::{Who, policy::Need},
    },
    safety,
};

/// The state of a step that an event invoked.
const DELIVERY: &str = "Delivery";

/// The functions that Task states invoke.
pub trait Functions {
    fn invoke(&self, name: &str, payload: Value) -> impl Future<Output = Result<Value, FunctionError>>;
}

/// An error as Retry and Catch see it.
#[derive(Clone, Debug, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
pub struct FunctionError {
    pub error: String,
    pub cause: String,
}

/// What CloudFormation would create: definitions by name, and the values for their `${…}`.
///
/// The first machine is the product's own, whose executions are judged. `${Partition}`, and `${<Name>StateMachine}` for each machine, are filled in by the runner.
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
    /// The ARN of the machine whose executions are runs.
    main: String,
    fleet: String,
    executions: Vec<Execution>,
    /// Functions to invoke as an event would, each with its payload.
    deliveries: VecDeque<(String, Value)>,
    /// For each root execution, how many of its writes took effect.
    changes: BTreeMap<usize, usize>,
    steps: Vec<Step>,
    random: fastrand::Rng,
}

impl<F: Functions> Runner<F> {
    pub fn new(simulator: &Simulator, deployment: Deployment<'_>, functions: F) -> Result<Self, Error> {
        let world = simulator.world.lock();
        let arn = |name: &str| world.scenario.machine_arn(name);
        let mut substitutions = deployment.substitutions;
        substitutions.insert("Partition".to_owned(), world.region.partition().to_owned());
        substitutions.extend(deployment.machines.iter().map(|(name, _)| (format!("{name}StateMachine"), arn(name))));
        let parse = |&(name, text): &(&str, &str)| {
            Ok((arn(name), Arc::new(Machine::parse(text, &substitutions).map_err(Error::Definition)?)))
        };
        Ok(Self {
            world: simulator.world.clone(),
            functions,
            machines: deployment.machines.iter().map(parse).collect::<Result<_, Error>>()?,
            main: deployment.machines.first().map(|(name, _)| arn(name)).unwrap_or_default(),
            fleet: arn("fleet"),
            executions: Vec::new(),
            deliveries: VecDeque::new(),
            changes: BTreeMap::new(),
            steps: Vec::new(),
            random: fastrand::Rng::with_seed(world.scenario.seed),
        })
    }

    pub fn start(&mut self, machine: &str, input: Value) -> Result<ExecutionId, Error> {
        let arn = self.world.lock().scenario.machine_arn(machine);
        self.launch(&arn, None, input, None).ok_or_else(|| Error::Definition(format!("there is no machine {machine}")))
    }

    /// The same with the input as text, as someone types it in the console.
    pub fn start_as_typed(&mut self, machine: &str, text: &str) -> Result<ExecutionId, Error> {
        let id =
            self.start(machine, serde_json::from_str(text).map_err(|error| Error::Scenario(error.to_string()))?)?;
        if let Some(execution) = self.executions.get(id.0) {
            self.world.lock().executions.entry(execution.arn.clone()).and_modify(|it| it.text = text.to_owned());
        }
        Ok(id)
    }

    /// Has `function` invoked at the next step, as by a schedule or a rule.
    pub fn deliver(&mut self, function: &str, event: Value) {
        self.deliveries.push_back((function.to_owned(), event));
    }

    /// Starts a child, unless one of that name is running with the same input.
    fn start_child(
        &mut self,
        parent: ExecutionId,
        machine: &str,
        name: Option<&str>,
        input: Value,
    ) -> Result<(), FunctionError> {
        let failure = |error: &str| FunctionError { error: format!("StepFunctions.{error}"), cause: String::new() };
        let namesake = name.and_then(|name| self.world.lock().executions.get(&execution_arn(machine, name)).cloned());
        match namesake {
            Some(running) if running.stopped.is_none() && running.input == input => {}
            Some(_) => return Err(failure("ExecutionAlreadyExistsException")),
            None => {
                self.launch(machine, name, input, Some(parent))
                    .ok_or_else(|| runtime_error(format!("there is no machine {machine}")))?;
            }
        }
        if self.world.lock().delivers_reply("states:StartExecution") {
            Ok(())
        } else {
            Err(failure("SdkClientException"))
        }
    }

    fn launch(
        &mut self,
        machine: &str,
        name: Option<&str>,
        input: Value,
        parent: Option<ExecutionId>,
    ) -> Option<ExecutionId> {
        let arn = execution_arn(machine, name.unwrap_or(&format!("rehearsal-{}", self.executions.len() + 1)));
        let second = self.world.lock().second;
        self.world.lock().executions.insert(arn.clone(), ExecutionStatus::running(machine.to_owned(), input, second));
        self.adopt(arn, parent)
    }

    /// Begins an execution that is on record.
    fn adopt(&mut self, arn: String, parent: Option<ExecutionId>) -> Option<ExecutionId> {
        let world = self.world.lock();
        let ExecutionStatus { machine, input, started, .. } = world.executions.get(&arn)?;
        let context = json!({
            "Execution": {"Id": arn, "Input": input, "StartTime": format!("{:.3}", world.time(*started))},
            "StateMachine": {"Id": machine},
        });
        self.executions.push(Execution::new(
            arn,
            Arc::clone(self.machines.get(machine)?),
            parent,
            context,
            world.second,
        ));
        Some(ExecutionId(self.executions.len() - 1))
    }

    /// Acts on what Step Functions' API has been asked.
    fn take_orders(&mut self) {
        let orders = std::mem::take(&mut self.world.lock().orders);
        for order in orders {
            match order {
                Order::Start(arn) => drop(self.adopt(arn, None)),
                Order::Wake { token, output } => {
                    let parked = self
                        .executions
                        .iter()
                        .position(|it| matches!(it.phase, Phase::Parked(_)) && it.token() == token);
                    if let Some(index) = parked {
                        self.resume(ExecutionId(index), Ok(output.clone()));
                    }
                }
            }
        }
    }

    /// Runs until every execution has ended.
    pub async fn run(&mut self) {
        while self.step().await.is_some() {}
    }

    /// Runs what is due up to `second`, and lets the clock reach it.
    pub async fn run_until(&mut self, second: u64) {
        while self.next_due().is_some_and(|due| due <= second) {
            self.step().await;
        }
        advance_to(&mut self.world.lock(), second);
    }

    /// Since the scenario's `now`.
    pub fn second(&self) -> u64 {
        self.world.lock().second
    }

    /// When the next step would be taken.
    pub fn next_due(&mut self) -> Option<u64> {
        self.take_orders();
        let now = (!self.deliveries.is_empty()).then(|| self.world.lock().second);
        now.or_else(|| self.executions.iter().filter_map(Execution::due).min())
    }

    /// Makes a delivery, or else moves the clock to the execution that is due first and runs one state of it.
    /// Returns that state's name.
    pub async fn step(&mut self) -> Option<String> {
        self.take_orders();
        if let Some((function, event)) = self.deliveries.pop_front() {
            let _ = self.invoke(None, DELIVERY, &function, event).await;
            return Some(DELIVERY.to_owned());
        }
        // Among those due at once the one that has done least goes first, so that two runs interleave.
        let due = self.executions.iter().enumerate().filter_map(|(index, it)| Some((it.due()?, it.transitions, index)));
        let (due, _, index) = due.min()?;
        let (id, state) = (ExecutionId(index), self.executions.get(index)?.state.clone());
        let (second, now) = {
            let mut world = self.world.lock();
            advance_to(&mut world, due);
            (world.second, world.now())
        };
        if self.time_out_if_due(id, second) {
            return Some(state);
        }
        match self.executions.get_mut(index)?.step(second, now) {
            Some(call) => self.make(id, &state, call).await,
            None => self.settle(id),
        }
        Some(state)
    }

    async fn make(&mut self, id: ExecutionId, state: &str, call: Call) {
        if let Err(denial) = self.authorize(id, &call) {
            return self.resume(id, Err(denial));
        }
        let failure = {
            let mut world = self.world.lock();
            if let Some(acting) = self.run_of(id).and_then(|run| self.acting(run)) {
                world.select_requested(&acting.request);
            }
            world.task_failure(state)
        };
        if let Some(error) = failure {
            return self.resume(id, Err(FunctionError { error, cause: "Simulated fault".to_owned() }));
        }
        match call {
            Call::Function { name, payload, token_timeout } => {
                let token = token_timeout.and(self.executions.get(id.0)).map(Execution::token);
                self.world.lock().task_tokens.extend(token);
                let outcome = self.invoke(Some(id), state, &name, payload).await;
                match (token_timeout, outcome, self.executions.get_mut(id.0)) {
                    (Some(seconds), Ok(_), Some(execution)) => {
                        execution.phase = Phase::Parked(self.world.lock().second + seconds)
                    }
                    (_, outcome, _) => {
                        self.resume(id, outcome.map(|payload| json!({"Payload": payload, "StatusCode": 200})))
                    }
                }
            }
            Call::Child { machine, name, input } => {
                if let Err(error) = self.start_child(id, &machine, name.as_deref(), input) {
                    self.resume(id, Err(error));
                }
            }
        }
    }

    /// A machine that the template does not make is a user's, with a role of theirs.
    fn authorize(&self, id: ExecutionId, call: &Call) -> Result<(), FunctionError> {
        let world = self.world.lock();
        let who = Who::Machine(self.machine_of(id).to_owned());
        let need = match call {
            Call::Function { name, .. } => {
                Need::new("lambda:InvokeFunction", world.scenario.home().arn("lambda", &format!("function:{name}:1")))
            }
            Call::Child { machine, .. } => Need::new("states:StartExecution", machine),
        };
        let decision = if world.grants.knows(&who) { world.grants.authorize(&who, &need) } else { Ok(()) };
        decision.map_err(|refusal| FunctionError { error: "States.Permissions".to_owned(), cause: refusal.message })
    }

    fn machine_of(&self, id: ExecutionId) -> &str {
        self.executions.get(id.0).map_or("", |execution| execution.context.text("/StateMachine/Id"))
    }

    /// The execution and its ancestors, innermost first.
    fn lineage(&self, id: ExecutionId) -> impl Iterator<Item = ExecutionId> {
        std::iter::successors(Some(id), |id| self.executions.get(id.0)?.parent)
    }

    /// The run that the execution is, or is a part of.
    fn run_of(&self, id: ExecutionId) -> Option<ExecutionId> {
        self.lineage(id).find(|id| self.machine_of(*id) == self.main)
    }

    /// Every run so far, oldest first.
    pub fn runs(&self) -> Vec<ExecutionId> {
        (0..self.executions.len()).map(ExecutionId).filter(|id| self.run_of(*id) == Some(*id)).collect()
    }

    /// Every rollout so far, oldest first.
    pub fn rollouts(&self) -> Vec<ExecutionId> {
        (0..self.executions.len()).map(ExecutionId).filter(|id| self.is_a_rollout(*id)).collect()
    }

    /// The machine's other executions are the parts of one.
    fn is_a_rollout(&self, id: ExecutionId) -> bool {
        self.lineage(id).filter(|it| self.machine_of(*it) == self.fleet).last() == Some(id)
    }

    fn acting(&self, root: ExecutionId) -> Option<Acting> {
        let root = self.executions.get(root.0)?;
        Some(Acting { execution: root.arn.clone(), request: root.context["Execution"]["Input"].clone() })
    }

    fn resume(&mut self, id: ExecutionId, outcome: Outcome) {
        let is_waiting = |it: &&mut Execution| matches!(it.phase, Phase::Calling | Phase::Parked(_));
        let Some(execution) = self.executions.get_mut(id.0).filter(is_waiting) else { return };
        let second = self.world.lock().second;
        self.world.lock().task_tokens.remove(&execution.token());
        execution.resume(outcome, second, &mut self.random);
        self.settle(id);
    }

    /// If the execution has just ended, has a run's result judged, and tells its parent.
    fn settle(&mut self, id: ExecutionId) {
        let Some(Execution { phase: Phase::Ended(outcome), parent, .. }) = self.executions.get(id.0) else { return };
        let (outcome, parent) = (outcome.clone(), *parent);
        self.mark_ended(id, if outcome.is_ok() { "SUCCEEDED" } else { "FAILED" }, Some(&outcome));
        if self.run_of(id) == Some(id) {
            let mut world = self.world.lock();
            world.act_for(self.acting(id));
            safety::after_run(&mut world, &result_of(&outcome), self.changes.get(&id.0).copied().unwrap_or(0));
            world.acting = None;
        }
        if self.is_a_rollout(id)
            && let Some(Acting { execution, .. }) = self.acting(id)
        {
            safety::after_rollout(&mut self.world.lock(), &execution, &result_of(&outcome));
        }
        if let Some(parent) = parent {
            let failure = |FunctionError { error, cause }| {
                child_failure(json!({"Error": error, "Cause": cause, "Status": "FAILED"}))
            };
            self.resume(parent, outcome.map(|output| json!({"Output": output})).map_err(failure));
        }
    }

    /// Also sends the event of the new status to each function whose rule matches it.
    fn mark_ended(&mut self, id: ExecutionId, status: &'static str, outcome: Option<&Outcome>) {
        let (mut world, Some(Execution { arn, .. })) = (self.world.lock(), self.executions.get(id.0)) else { return };
        let (second, time) = (world.second, world.now());
        world.remember();
        let ending = match outcome {
            Some(Ok(output)) => json!({"output": output.to_string()}),
            Some(Err(FunctionError { error, cause })) => json!({"error": error, "cause": cause}),
            None => Value::Null,
        };
        let Some(record) = world.executions.get_mut(arn) else { return };
        (record.status, record.stopped, record.ending) = (status, Some(second), ending.clone());
        let (redrives, input) = (record.redrives, record.text.clone());
        let machine = Value::from(self.machine_of(id));
        let matches = |pattern: &Value| {
            pattern.list("/stateMachineArn").contains(&machine) && pattern.list("/status").contains(&status.into())
        };
        for (function, _) in world.grants.watchers.iter().filter(|(_, pattern)| matches(pattern)) {
            let mut detail = json!({
                "executionArn": arn, "stateMachineArn": machine, "status": status,
                "stopDate": time.as_millisecond(), "redriveCount": redrives,
                "input": input, "inputDetails": {"included": true},
            });
            detail.fill(ending.clone());
            let event = json!({"id": arn, "source": "aws.states", "detail-type": "Step Functions Execution Status Change", "time": time, "detail": detail});
            self.deliveries.push_back((function.clone(), event));
        }
    }
}

fn execution_arn(machine: &str, name: &str) -> String {
    format!("{}:{name}", machine.replace(":stateMachine:", ":execution:"))
}

/// A failed run's result is its cause.
fn result_of(outcome: &Outcome) -> Value {
    outcome.clone().unwrap_or_else(|failure| serde_json::from_str(&failure.cause).unwrap_or(Value::Null))
}

fn child_failure(description: Value) -> FunctionError {
    FunctionError { error: "States.TaskFailed".to_owned(), cause: description.to_string() }
}
