//! A simulation that another program moves, with one line of JSON for each order and each answer.

use std::{path::PathBuf, time::Instant};

use serde::Deserialize;
use serde_json::{Value, json};
use stepup_cli::Rehearsal;
use stepup_sim::{ExecutionId, FunctionError, Runner, Scenario, Simulator};
use tokio::process::Command;

use crate::{AnyError, Lambda};

/// The first line.
#[derive(Deserialize)]
struct Opening {
    scenario: String,
    binaries: PathBuf,
    audience: Audience,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Audience {
    Product,
    Anyone,
}

#[derive(Deserialize)]
#[serde(tag = "order", rename_all = "camelCase")]
enum Order {
    /// Plays the scenario to its end on our runner.
    Rehearse,
    /// Starts a run on our runner, through the `start` function.
    Start,
    /// Starts one as a person does, who may also ask for a rollback.
    Ask {
        request: Value,
    },
    Step,
    Advance {
        seconds: u64,
    },
    /// Lets our runner work for that long.
    RunFor {
        seconds: u64,
    },
    /// Another engine has started this run or rollout.
    Admit {
        arn: String,
    },
    Invoke {
        function: String,
        payload: Value,
    },
    SeeOff {
        outcome: Result<Value, FunctionError>,
    },
    Record,
    Kubernetes,
    Overhear,
    LendKubernetes {
        port: u16,
        authority: String,
    },
    Usage,
    /// Starts `program` in the function's place, and times it to its answer to the function's last payload.
    ColdStart {
        function: String,
        program: PathBuf,
        arguments: Vec<String>,
    },
}

pub async fn host() -> Result<(), AnyError> {
    let Opening { scenario, binaries, audience } =
        serde_json::from_str(&next_line().await?.ok_or("nothing was said")?)?;
    let scenario = Scenario::from_bytes(scenario.as_bytes())?;
    let simulator = match audience {
        Audience::Product => Simulator::start(scenario.clone()).await?,
        Audience::Anyone => Simulator::serve(scenario.clone(), 0).await?,
    };
    let lambda = Lambda::new(binaries, &simulator);
    let runner = stepup_cli::runner(&simulator, &lambda)?;
    let mut host = Host { scenario: &scenario, simulator: &simulator, lambda: &lambda, runner, guest: None };
    println!("{}", host.introduction());
    while let Some(line) = next_line().await? {
        println!("{}", host.obey(serde_json::from_str(&line)?).await?);
    }
    Ok(())
}

/// On a thread of its own, so that the simulator goes on answering meanwhile.
async fn next_line() -> Result<Option<String>, AnyError> {
    Ok(tokio::task::spawn_blocking(|| std::io::stdin().lines().next().transpose()).await??)
}

struct Host<'a> {
    scenario: &'a Scenario,
    simulator: &'a Simulator,
    lambda: &'a Lambda,
    runner: Runner<&'a Lambda>,
    /// The execution that another engine runs.
    guest: Option<ExecutionId>,
}

impl Host<'_> {
    fn introduction(&self) -> Value {
        let Self { simulator, scenario, .. } = self;
        json!({
            "endpoint": simulator.endpoint(),
            "region": simulator.region(),
            "cluster": simulator.cluster_arn(),
            "request": scenario.request,
            "authenticator": simulator.authenticator(),
            "actions": Vec::from_iter(Simulator::actions()),
            "functions": stepup_cli::FUNCTIONS, "fleetFunction": stepup_cli::FLEET_FUNCTION,
        })
    }

    fn last_run(&self) -> Result<ExecutionId, AnyError> {
        Ok(self.guest.or(self.runner.rollouts().pop()).or(self.runner.runs().pop()).ok_or("no run has started")?)
    }

    async fn obey(&mut self, order: Order) -> Result<Value, AnyError> {
        let Self { simulator, scenario, lambda, .. } = *self;
        match order {
            Order::Rehearse => drop(Rehearsal::on(simulator, &mut self.runner, scenario).await?),
            Order::Start => self.runner.deliver("start", json!({"id": "lab", "request": scenario.request})),
            Order::Ask { request } => drop(self.runner.start(stepup_cli::UPGRADE_MACHINE, request)?),
            Order::Step => return Ok(self.step().await),
            Order::Advance { seconds } => simulator.advance(seconds),
            Order::RunFor { seconds } => {
                let second = self.runner.second();
                self.runner.run_until(second + seconds).await;
            }
            Order::Admit { arn } => {
                let input = scenario.fleet.as_ref().unwrap_or(&scenario.request).clone();
                self.guest = Some(self.runner.admit(arn, input).ok_or("no such machine")?);
            }
            Order::Invoke { function, payload } => {
                return Ok(json!(self.runner.invoke_for(self.last_run()?, &function, payload).await));
            }
            Order::SeeOff { outcome } => self.runner.see_off(self.last_run()?, outcome),
            Order::Record => return self.record(),
            Order::Kubernetes => return Ok(simulator.kubernetes().into()),
            Order::Overhear => return Ok(json!(simulator.overhear())),
            Order::LendKubernetes { port, authority } => simulator.lend_kubernetes(port, authority),
            Order::Usage => return Ok(json!(lambda.usage().await?)),
            Order::ColdStart { function, program, arguments } => {
                let mut command = Command::new(program);
                command.args(arguments);
                return self.cold_start(&function, command).await;
            }
        }
        Ok(json!({"now": simulator.now(), "writes": simulator.writes()}))
    }

    async fn step(&mut self) -> Value {
        let earlier = self.runner.steps().len();
        let state = self.runner.step().await;
        let invoked = self.runner.steps().get(earlier).map(|step| (&step.function, &step.outcome));
        json!({"state": state, "now": self.simulator.now(), "invoked": invoked})
    }

    /// Without the final world, which can be huge.
    fn record(&self) -> Result<Value, AnyError> {
        let (record, (events, payload)) = (self.runner.record(self.last_run()?), self.runner.peaks());
        let record = stepup_sim::Record { world: Value::Null, ..record };
        let (invocations, calls) = (self.runner.steps().len(), self.simulator.calls());
        Ok(
            json!({"record": record, "longestHistory": events, "largestPayload": payload, "invocations": invocations, "calls": calls}),
        )
    }

    async fn cold_start(&self, function: &str, command: Command) -> Result<Value, AnyError> {
        let payload = self.lambda.last_payload(function).await.ok_or("that function has not run yet")?;
        let began = Instant::now();
        let mut sandbox = self.lambda.launch(function, command).await?;
        let outcome = sandbox.invoke(payload).await?;
        let seconds = began.elapsed().as_secs_f64();
        sandbox.into_log().await?;
        Ok(json!({"seconds": seconds, "outcome": outcome}))
    }
}
