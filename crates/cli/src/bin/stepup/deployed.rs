//! The commands that talk to a deployment.

use std::path::PathBuf;

use serde_json::{Map, Value, json};
use stepup_cli::{
    Account, DeploymentClient, Enrolment, Failure, History, Reach, RunClient, View, cluster_named, printable,
};
use stepup_core::{
    base::{ClusterArn, Outcome},
    state::ApprovalStatus,
};
use stepup_page::Origin;

use crate::{
    DONE,
    arguments::{Answer, Aws, Deployed, Enrol, Goal, Launch, Resume, Rollback, Start, Which},
    streams::{Output, write},
};

impl Aws {
    pub(crate) async fn sign_in(self) -> Result<stepup_aws::Caller, Failure> {
        stepup_cli::sign_in(stepup_cli::sdk_config(self.profile, self.region).await?).await
    }
}

impl Deployed {
    async fn open(self) -> Result<(DeploymentClient, ClusterArn), Failure> {
        let caller = self.aws.sign_in().await?;
        let cluster = cluster_named(&self.cluster, &caller.home)?;
        Ok((DeploymentClient::find(caller, &self.stack).await?, cluster))
    }
}

pub(crate) async fn enrol(
    Enrol { of, yes, print, read_only, publish_versions, role_prefix, relay }: Enrol,
    output: Output,
) -> Result<Outcome, Failure> {
    let caller = of.aws.sign_in().await?;
    let cluster = cluster_named(&of.cluster, &caller.home)?;
    let prefix = match role_prefix {
        Some(prefix) => prefix,
        None => stepup_cli::role_prefix(&caller, &of.stack).await?,
    };
    let enrolment = Enrolment::new(cluster.clone(), &prefix, if read_only { Reach::Reader } else { Reach::Both })?;
    if let Some(language) = print {
        output.print(&enrolment, enrolment.source(language))?;
        return Ok(DONE);
    }
    let mut survey = enrolment.survey(&caller, relay).await?;
    if publish_versions {
        survey.add_versions(&cluster).await?;
    }
    if yes {
        survey.carry_out().await?;
    }
    output.print(&survey, &survey)?;
    Ok(if survey.needs_a_person() { Outcome::Blocked } else { DONE })
}

pub(crate) async fn start(Start { launch, to }: Start, output: Output) -> Result<Outcome, Failure> {
    let input = Goal { to, request: launch.request.clone() }.request_for(&launch.of.cluster)?;
    launch_run(input, launch, None, output).await
}

pub(crate) async fn rollback(
    Rollback { launch, nodes_only, move_pins, reason, .. }: Rollback,
    output: Output,
) -> Result<Outcome, Failure> {
    let to = if nodes_only { "current" } else { "previous" };
    let mut input = Goal { to: to.to_owned(), request: launch.request.clone() }.request_for(&launch.of.cluster)?;
    input.insert("rollback".to_owned(), true.into());
    if move_pins && input.insert("nodepools".to_owned(), json!({"*": {"pin": "move"}})).is_some() {
        let message = "the request has `nodepools` already: put `pin: move` there, and leave out --move-pins";
        return Err(Failure::Request(message.to_owned()));
    }
    launch_run(input, launch, reason, output).await
}

/// With a `reason_for_now`, it passes windows and freezes.
async fn launch_run(
    mut input: Map<String, Value>,
    Launch { of, dry_run, no_wait, .. }: Launch,
    reason_for_now: Option<String>,
    output: Output,
) -> Result<Outcome, Failure> {
    input.extend(dry_run.then(|| ("dryRun".to_owned(), true.into())));
    let (client, _) = of.open().await?;
    let run = match reason_for_now {
        Some(reason) => client.start_now(&input.into(), reason).await?,
        None => client.start(&input.into()).await?,
    };
    announce_and_follow(&run, no_wait, output).await
}

pub(crate) async fn resume(Resume { of, run, no_wait }: Resume, output: Output) -> Result<Outcome, Failure> {
    let (client, cluster) = of.open().await?;
    let input = client.request_to_resume(&cluster, run.as_deref()).await?;
    announce_and_follow(&client.start(&input).await?, no_wait, output).await
}

pub(crate) async fn cleanup(of: Deployed, no_wait: bool, output: Output) -> Result<Outcome, Failure> {
    let (client, cluster) = of.open().await?;
    let run = client.start(&json!({"cluster": cluster, "cleanup": true})).await?;
    announce_and_follow(&run, no_wait, output).await
}

async fn announce_and_follow(run: &RunClient<'_>, no_wait: bool, output: Output) -> Result<Outcome, Failure> {
    if no_wait || output == Output::Text {
        output.print(&json!({"execution": run.execution()}), format!("Started {}", run.execution()))?;
    }
    if no_wait { Ok(DONE) } else { follow(run, output).await }
}

pub(crate) async fn watch(Which { of, run }: Which, output: Output) -> Result<Outcome, Failure> {
    let (client, cluster) = of.open().await?;
    follow(&client.run(&cluster, run.as_deref()).await?, output).await
}

async fn follow(run: &RunClient<'_>, output: Output) -> Result<Outcome, Failure> {
    let view = stepup_cli::watch(run, output == Output::Text).await?;
    output.print(&view, &view)?;
    Ok(view.outcome().unwrap_or(DONE))
}

pub(crate) async fn status(Which { of, run }: Which, output: Output) -> Result<Outcome, Failure> {
    let (client, cluster) = of.open().await?;
    let view = client.run(&cluster, run.as_deref()).await?.view().await?;
    output.print(&view, &view)?;
    Ok(view.outcome().unwrap_or(DONE))
}

pub(crate) async fn history(of: Deployed, limit: usize, output: Output) -> Result<Outcome, Failure> {
    let (client, cluster) = of.open().await?;
    let history = History { runs: client.history(&cluster, limit).await? };
    output.print(&history, &history)?;
    Ok(DONE)
}

pub(crate) async fn answer(
    Answer { of, plan, reason }: Answer,
    decision: ApprovalStatus,
    output: Output,
) -> Result<Outcome, Failure> {
    let (client, cluster) = of.open().await?;
    let run = client.holder(&cluster).await?;
    let ask = run.ask().await?;
    match plan {
        Some(hash) if hash.trim() != ask.plan.as_str() => return Err(Failure::OtherPlan(ask.plan)),
        // What is approved must have been seen.
        None if decision == ApprovalStatus::Approved => {
            let view: View = run.view().await?;
            output.print(&view, &view)?;
            return Err(Failure::Request(format!("to approve this plan, add --plan {}", ask.plan)));
        }
        _ => {}
    }
    let ruling = run.rule(ask, decision, reason).await?;
    let verb = if decision == ApprovalStatus::Approved { "Approved" } else { "Rejected" };
    let (plan, by) = (&ruling.ask.plan, printable(&ruling.signal.by));
    output.print(&ruling, format!("{verb} plan {plan} as far as {}, as {by}.", ruling.ask.through))?;
    Ok(DONE)
}

pub(crate) async fn stop(of: Deployed, reason: Option<String>, output: Output) -> Result<Outcome, Failure> {
    let (client, cluster) = of.open().await?;
    let run = client.holder(&cluster).await?;
    let was_waiting = run.stop(reason).await?;
    let when = if was_waiting { "now" } else { "once the step under way has ended, and starts no other" };
    let text = format!("The run {} ends {when}.", printable(run.execution().name()));
    output.print(&json!({"execution": run.execution(), "wasWaiting": was_waiting}), text)?;
    Ok(DONE)
}

pub(crate) async fn report(
    Which { of, run }: Which,
    html: Option<PathBuf>,
    output: Output,
) -> Result<Outcome, Failure> {
    let (client, cluster) = of.open().await?;
    let result = client.report(&cluster, run.as_deref()).await?;
    output.print_result(&result, &result, Account(&result))?;
    if let Some(path) = html {
        write(&path, &stepup_page::render(&result, Origin::Live).map_err(Failure::Deployment)?)?;
    }
    Ok(result.outcome)
}
