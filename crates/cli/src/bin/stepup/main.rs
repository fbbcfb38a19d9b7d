mod arguments;
mod deployed;
mod fleet;
mod streams;

use std::{io, ops::ControlFlow, process::ExitCode};

use clap::{CommandFactory, Parser};
use serde::Deserialize;
use serde_json::Value;
use stepup_cli::{Banner, Failure, PlanOutput, Rehearsal, Session, Timeline, printable};
use stepup_core::{
    base::{ClusterArn, Finding, Outcome},
    report::{result, result::Preview},
    request,
    state::ApprovalStatus,
};
use stepup_sim::{Scenario, Simulator};

use self::{
    arguments::{Arguments, Aws, Command, Demo, Document, Page, Sim, Upgrade},
    streams::{Output, read, write},
};

const DEMO: &[u8] = include_bytes!("../../../demo.yaml");
const FLEET_DEMO: &[u8] = include_bytes!("../../../demo-fleet.yaml");
/// For a command that did what it was asked, and has no run's outcome to pass on.
const DONE: Outcome = Outcome::UpToDate;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let outcome = Box::pin(run(Arguments::parse())).await.unwrap_or_else(|failure| {
        eprintln!("stepup: {}", printable(&failure.to_string()));
        failure.outcome()
    });
    outcome.exit_code().into()
}

async fn run(Arguments { command, json }: Arguments) -> Result<Outcome, Failure> {
    let output = if json { Output::Json } else { Output::Text };
    match command {
        Command::Demo { of: Demo::Cluster, page } => rehearse(DEMO, page, output).await,
        Command::Demo { of: Demo::Fleet, page } => rehearse(FLEET_DEMO, page, output).await,
        Command::Fleet(command) => fleet::run(command, output).await,
        Command::Rehearse { file, page } => rehearse(&read(&file)?, page, output).await,
        Command::Plan { upgrade, tfvars } => plan(upgrade, if tfvars { Output::Tfvars } else { output }).await,
        Command::Snapshot(upgrade) => {
            let scenario = match upgrade.session().await? {
                ControlFlow::Continue(session) => stepup_cli::capture(&session).await?,
                ControlFlow::Break(mistakes) => return Err(mistakes.into()),
            };
            output.print(&scenario, serde_saphyr::to_string(&scenario).map_err(io::Error::other)?)?;
            Ok(DONE)
        }
        Command::Enrol(enrol) => deployed::enrol(enrol, output).await,
        Command::Start(start) => deployed::start(start, output).await,
        Command::Resume(resume) => deployed::resume(resume, output).await,
        Command::Cleanup { of, no_wait } => deployed::cleanup(of, no_wait, output).await,
        Command::Rollback(arguments) => deployed::rollback(arguments, output).await,
        Command::Watch(which) => deployed::watch(which, output).await,
        Command::Status(which) => deployed::status(which, output).await,
        Command::History { of, limit } => deployed::history(of, limit, output).await,
        Command::Approve(answer) => deployed::answer(answer, ApprovalStatus::Approved, output).await,
        Command::Reject(answer) => deployed::answer(answer, ApprovalStatus::Rejected, output).await,
        Command::Stop { of, reason } => deployed::stop(of, reason, output).await,
        Command::Report { which, html, tfvars } => {
            deployed::report(which, html, if tfvars { Output::Tfvars } else { output }).await
        }
        Command::Schema { of } => {
            let schema = match of {
                Document::Request => request::schema(),
                Document::Result => result::schema(),
                Document::Fleet => request::fleet::schema(),
            };
            Output::Json.print(&schema, "")?;
            Ok(DONE)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "stepup", &mut script);
            Output::Text.print(&(), String::from_utf8_lossy(&script))?;
            Ok(DONE)
        }
        Command::Sim(Sim::Serve { scenario, port, speed }) => {
            let simulator = Simulator::serve(Scenario::from_bytes(&read(&scenario)?)?, port.unwrap_or(0)).await?;
            let banner = Banner::of(&simulator);
            output.print(&banner, &banner)?;
            stepup_cli::keep_serving(&simulator, speed).await?;
            Ok(DONE)
        }
    }
}

async fn rehearse(scenario: &[u8], Page { report }: Page, output: Output) -> Result<Outcome, Failure> {
    let rehearsal = Rehearsal::of(Scenario::from_bytes(scenario)?).await?;
    output.print(&rehearsal.record, Timeline(&rehearsal))?;
    match report {
        Some(path) if rehearsal.rollout().is_some() => fleet::write_pages(&rehearsal, &path)?,
        Some(path) => write(&path, &rehearsal.page()?)?,
        None => {}
    }
    match Outcome::deserialize(&rehearsal.record.result["outcome"]) {
        Ok(outcome) if rehearsal.record.violations.is_empty() => Ok(outcome),
        _ => Ok(Outcome::Failed),
    }
}

async fn plan(upgrade: Upgrade, output: Output) -> Result<Outcome, Failure> {
    let preview = match upgrade.session().await? {
        ControlFlow::Continue(session) => stepup_cli::preview(&session).await?,
        ControlFlow::Break(mistakes) => Preview::ended(None, Outcome::Invalid, mistakes),
    };
    output.print_result(&preview.result, &preview, PlanOutput(&preview))?;
    Ok(preview.result.outcome)
}

impl Upgrade {
    async fn session(self) -> Result<ControlFlow<Vec<Finding>, Session>, Failure> {
        let Self { cluster, goal, aws: Aws { profile, region } } = self;
        let mut input = goal.request_for(&cluster)?;
        let of_arn = cluster.trim().parse::<ClusterArn>().ok().map(|arn| arn.location.region);
        let of_request = input.get("region").and_then(Value::as_str).map(str::to_owned);
        input.extend(region.clone().map(|region| ("region".to_owned(), region.into())));
        let config = stepup_cli::sdk_config(profile, region.or(of_request).or(of_arn)).await?;
        Session::open(config, input.into()).await
    }
}
