//! One execution, moved on one state or one attempt at a time.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::{Value, json};

use super::{
    ExecutionId, FunctionError,
    definition::{Exit, Machine, State, Task, matches},
    path::{Scope, place, runtime_error},
};
use crate::base::hash;

const PAYLOAD_BYTES_MAX: usize = 262_144;

const HISTORY_EVENTS_MAX: u64 = 25_000;

const CAUSE_CHARS_MAX: usize = 32_768;

pub(super) type Outcome = Result<Value, FunctionError>;

pub(super) struct Execution {
    pub(super) arn: String,
    pub(super) machine: Arc<Machine>,
    pub(super) parent: Option<ExecutionId>,
    pub(super) state: String,
    pub(super) phase: Phase,
    pub(super) context: Value,
    pub(super) transitions: u64,
    pub(super) events: u64,
    pub(super) largest_payload: usize,
    pub(super) taken: BTreeSet<(String, Exit)>,
    data: Value,
    /// Retries used in this state, for each of its retriers.
    retries: Vec<u32>,
}

#[derive(Debug)]
pub(super) enum Phase {
    /// Enters `state` at this second.
    Entering(u64),
    /// Attempts `state`'s task again at this second.
    Retrying(u64),
    /// Waits for a function or a child.
    Calling,
    /// Waits for its task's token to come back, until this second.
    Parked(u64),
    Ended(Outcome),
}

/// What a Task state asks the runner for.
pub(super) enum Call {
    /// With `token_timeout`, its answer is ignored and the state waits that long for its token.
    Function {
        name: String,
        payload: Value,
        token_timeout: Option<u64>,
    },
    Child {
        machine: String,
        name: Option<String>,
        input: Value,
    },
}

impl Execution {
    pub(super) fn new(
        arn: String,
        machine: Arc<Machine>,
        parent: Option<ExecutionId>,
        context: Value,
        second: u64,
    ) -> Self {
        let (state, data) = (machine.start_at.clone(), context["Execution"]["Input"].clone());
        let phase = Phase::Entering(second);
        Self {
            arn,
            machine,
            parent,
            state,
            phase,
            context,
            transitions: 0,
            events: 2,
            largest_payload: 0,
            taken: BTreeSet::new(),
            data,
            retries: Vec::new(),
        }
    }

    pub(super) fn due(&self) -> Option<u64> {
        match self.phase {
            Phase::Entering(second) | Phase::Retrying(second) | Phase::Parked(second) => Some(second),
            Phase::Calling | Phase::Ended(_) => None,
        }
    }

    /// Of the attempt that is under way.
    pub(super) fn token(&self) -> String {
        format!("task-token-{}", hash(format!("{} {}", self.arn, self.transitions), 40))
    }

    /// Runs the state that is due. A Task returns its call, whose outcome goes to [`Self::resume`].
    pub(super) fn step(&mut self, second: u64, now: jiff::Timestamp) -> Option<Call> {
        if matches!(self.phase, Phase::Entering(_)) {
            // A retry keeps the time at which the state was entered.
            self.context["State"] = json!({"Name": self.state, "EnteredTime": format!("{now:.3}")});
            self.retries.clear();
            self.events += 2;
        }
        self.transitions += 1;
        self.context["Task"] = json!({"Token": self.token()});
        self.run_state(second).unwrap_or_else(|error| {
            self.phase = Phase::Ended(Err(error));
            None
        })
    }

    fn run_state(&mut self, second: u64) -> Result<Option<Call>, FunctionError> {
        if self.events > HISTORY_EVENTS_MAX {
            return Err(runtime_error("the execution reached the maximum number of history events (25000)"));
        }
        let (machine, data, context) =
            (Arc::clone(&self.machine), self.checked(self.data.clone())?, self.context.clone());
        let scope = Scope { input: &data, context: &context };
        match machine.states.get(&self.state).ok_or_else(|| runtime_error("no such state"))? {
            State::Pass { input_path, parameters, result, result_path, next } => {
                let input = scope.evaluate(input_path.as_deref().unwrap_or("$"))?;
                let scope = Scope { input: &input, ..scope };
                let output =
                    parameters.as_ref().map_or_else(|| Ok(input.clone()), |template| scope.render(template))?;
                let output = place(data, result_path.as_deref().unwrap_or("$"), result.clone().unwrap_or(output))?;
                self.go_to(Exit::Plain, next, output, second);
            }
            State::Choice { choices, default } => {
                let (mut exit, mut next) = (Exit::Plain, default);
                for (index, rule) in choices.iter().enumerate() {
                    if scope.meets(rule)? {
                        (exit, next) = (Exit::Choice(index), &rule.next);
                        break;
                    }
                }
                self.go_to(exit, next, data, second);
            }
            State::Wait { seconds, seconds_path, next } => {
                let seconds = seconds.map_or_else(|| scope.seconds(seconds_path.as_deref().unwrap_or("")), Ok)?;
                self.go_to(Exit::Plain, next, data, second + seconds);
            }
            State::Succeed { output_path } => {
                self.phase = Phase::Ended(Ok(scope.evaluate(output_path.as_deref().unwrap_or("$"))?));
                self.take(Exit::Plain);
            }
            State::Fail { error, error_path, cause, cause_path } => {
                let text = |literal: &Option<String>, path: &Option<String>| {
                    path.as_ref().map_or_else(|| Ok(literal.clone().unwrap_or_default()), |path| scope.text(path))
                };
                let cause = text(cause, cause_path)?.chars().take(CAUSE_CHARS_MAX).collect();
                let error = text(error, error_path)?;
                self.take(Exit::Plain);
                return Err(FunctionError { error, cause });
            }
            State::Task(task) => return self.call(task, &scope).map(Some),
        }
        Ok(None)
    }

    fn call(&mut self, task: &Task, scope: &Scope<'_>) -> Result<Call, FunctionError> {
        let parameters = self.checked(scope.render(&task.parameters)?)?;
        let parameters = Scope { input: &parameters, ..*scope };
        self.phase = Phase::Calling;
        self.events += 3;
        match task.resource.split_once(":states:::").map(|(_, integration)| integration) {
            Some(kind @ ("lambda:invoke" | "lambda:invoke.waitForTaskToken")) => {
                let token_timeout =
                    || task.timeout_seconds_path.as_ref().map_or(Ok(99_999_999), |path| scope.seconds(path));
                Ok(Call::Function {
                    name: parameters.text("$.FunctionName")?,
                    payload: parameters.evaluate("$.Payload")?,
                    token_timeout: kind.ends_with("Token").then(token_timeout).transpose()?,
                })
            }
            Some("states:startExecution.sync:2") => {
                self.events += 1;
                Ok(Call::Child {
                    machine: parameters.text("$.StateMachineArn")?,
                    name: parameters.input.get("Name").map(|_| parameters.text("$.Name")).transpose()?,
                    input: parameters.evaluate("$.Input")?,
                })
            }
            _ => Err(runtime_error(format!("the resource {} is not simulated", task.resource))),
        }
    }

    pub(super) fn resume(&mut self, outcome: Outcome, second: u64, random: &mut fastrand::Rng) {
        let machine = Arc::clone(&self.machine);
        let Some(State::Task(task)) = machine.states.get(&self.state) else { return };
        let output = outcome.and_then(|result| {
            let result = match (self.checked(result)?, &task.result_path) {
                (result, Some(path)) => place(self.data.clone(), path, result)?,
                (_, None) => self.data.clone(),
            };
            Scope { input: &result, context: &self.context }.evaluate(task.output_path.as_deref().unwrap_or("$"))
        });
        let settled = output.map(|output| self.go_to(Exit::Plain, &task.next, output, second));
        if let Err(error) = settled.or_else(|error| self.recover(task, error, second, random)) {
            self.phase = Phase::Ended(Err(error));
        }
    }

    fn recover(
        &mut self,
        task: &Task,
        error: FunctionError,
        second: u64,
        random: &mut fastrand::Rng,
    ) -> Result<(), FunctionError> {
        self.retries.resize(task.retry.len(), 0);
        let mut retriers = task.retry.iter().enumerate().zip(&mut self.retries);
        if let Some(((index, retrier), used)) = retriers.find(|((_, it), _)| matches(&it.error_equals, &error.error))
            && let Some(delay) = retrier.delay(*used, random)
        {
            *used += 1;
            self.phase = Phase::Retrying(second + delay);
            self.take(Exit::Retry(index));
            return Ok(());
        }
        let Some((index, catcher)) =
            task.catch.iter().enumerate().find(|(_, it)| matches(&it.error_equals, &error.error))
        else {
            return Err(error);
        };
        let output = match &catcher.result_path {
            Some(path) => place(self.data.clone(), path, json!({"Error": error.error, "Cause": error.cause}))?,
            None => self.data.clone(),
        };
        self.go_to(Exit::Catch(index), &catcher.next, output, second);
        Ok(())
    }

    fn take(&mut self, exit: Exit) {
        self.taken.insert((self.state.clone(), exit));
    }

    fn go_to(&mut self, exit: Exit, state: &str, data: Value, second: u64) {
        self.take(exit);
        (self.state, self.data, self.phase) = (state.to_owned(), data, Phase::Entering(second));
    }

    fn checked(&mut self, payload: Value) -> Outcome {
        let bytes = payload.to_string().len();
        self.largest_payload = self.largest_payload.max(bytes);
        if bytes > PAYLOAD_BYTES_MAX {
            let cause = format!("{:?} has a payload of {bytes} bytes", self.state);
            return Err(FunctionError { error: "States.DataLimitExceeded".to_owned(), cause });
        }
        Ok(payload)
    }
}
