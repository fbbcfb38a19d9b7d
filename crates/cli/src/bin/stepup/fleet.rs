//! The `stepup fleet` commands.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use serde_json::{Value, json};
use stepup_cli::{DeploymentClient, Failure, Inventory, Regions, Rehearsal, RolloutClient, printable};
use stepup_core::{base::Outcome, state::ApprovalStatus};
use stepup_page::Links;

use crate::{
    DONE,
    arguments::Aws,
    streams::{Output, read_request, write},
};

#[derive(Subcommand)]
pub(crate) enum Fleet {
    /// List clusters with their versions, support dates and surcharges, most urgent first. Needs no deployment
    List {
        /// AWS profiles, with commas between them [default: the environment's credentials]
        #[arg(long, alias = "profile", value_delimiter = ',')]
        profiles: Vec<String>,
        /// Regions, with commas between them, or all [default: each profile's own]
        #[arg(long, alias = "region", value_delimiter = ',')]
        regions: Vec<String>,
    },
    /// Have the deployment plan every cluster of a rollout, and change none
    Plan(Launch),
    /// Start a rollout, and follow it to its end
    Start(Launch),
    /// Follow a rollout to its end. Ctrl-C leaves it running
    Watch(Which),
    /// Show where a rollout stands, or how it ended
    Status {
        #[command(flatten)]
        which: Which,
        /// Also write the report of one that has ended as a page to this file
        #[arg(long, value_name = "FILE")]
        html: Option<PathBuf>,
    },
    /// Have a rollout start no more clusters. Those under way are seen through
    Stop {
        #[command(flatten)]
        which: Which,
        /// Why, for the report
        #[arg(long)]
        reason: Option<String>,
    },
    /// Start the last rollout's request again, on its target and the versions that it has proved
    Resume {
        #[command(flatten)]
        which: Which,
        /// Return as soon as it has started
        #[arg(long)]
        no_wait: bool,
    },
    /// Let the stage that a rollout has asked about go ahead
    Approve {
        #[command(flatten)]
        which: Which,
        /// The hash of the stage's plans, from the notice or from `stepup fleet status`
        #[arg(long, value_name = "HASH")]
        plan: Option<String>,
        /// Why, for the report
        #[arg(long)]
        reason: Option<String>,
    },
}

#[derive(Args)]
pub(crate) struct Deployment {
    /// The deployment's CloudFormation stack
    #[arg(long, env = "STEPUP_STACK", default_value = "eks-stepup")]
    stack: String,
    #[command(flatten)]
    aws: Aws,
}

#[derive(Args)]
pub(crate) struct Launch {
    /// The rollout's request in YAML or JSON, or - for standard input
    file: PathBuf,
    #[command(flatten)]
    of: Deployment,
    /// Return as soon as it has started
    #[arg(long)]
    no_wait: bool,
}

#[derive(Args)]
pub(crate) struct Which {
    #[command(flatten)]
    of: Deployment,
    /// The execution's name [default: the one that is running, or else the latest]
    #[arg(long, value_name = "NAME")]
    run: Option<String>,
}

impl Deployment {
    async fn open(self) -> Result<DeploymentClient, Failure> {
        DeploymentClient::find(self.aws.sign_in().await?, &self.stack).await
    }
}

pub(crate) async fn run(command: Fleet, output: Output) -> Result<Outcome, Failure> {
    match command {
        Fleet::List { profiles, regions } => list(profiles, regions, output).await,
        Fleet::Plan(Launch { file, of, no_wait }) => {
            let mut input = read_request(&file)?;
            input.insert("dryRun".to_owned(), true.into());
            start(&of.open().await?, &input.into(), no_wait, output).await
        }
        Fleet::Start(Launch { file, of, no_wait }) => {
            let input = read_request(&file)?.into();
            start(&of.open().await?, &input, no_wait, output).await
        }
        Fleet::Watch(Which { of, run }) => follow(&of.open().await?.rollout(run.as_deref()).await?, output).await,
        Fleet::Status { which, html } => status(which, html, output).await,
        Fleet::Stop { which: Which { of, run }, reason } => {
            let client = of.open().await?;
            let rollout = client.rollout(run.as_deref()).await?;
            rollout.stop(reason).await?;
            let name = printable(rollout.execution().name());
            let text = format!("The rollout {name} starts no more clusters, and ends once those under way have.");
            output.print(&json!({"execution": rollout.execution()}), text)?;
            Ok(DONE)
        }
        Fleet::Resume { which: Which { of, run }, no_wait } => {
            let client = of.open().await?;
            let input = client.rollout_to_resume(run.as_deref()).await?.request_to_resume().await?;
            start(&client, &input, no_wait, output).await
        }
        Fleet::Approve { which, plan, reason } => approve(which, plan, reason, output).await,
    }
}

async fn list(profiles: Vec<String>, regions: Vec<String>, output: Output) -> Result<Outcome, Failure> {
    let words =
        |all: Vec<String>| Vec::from_iter(all.iter().map(|it| it.trim().to_owned()).filter(|it| !it.is_empty()));
    let regions = match words(regions.iter().map(|it| it.to_lowercase()).collect()) {
        listed if listed.is_empty() => Regions::Own,
        listed if listed.iter().any(|it| it == "all") => Regions::All,
        listed => Regions::Listed(listed),
    };
    let inventory = Inventory::take(words(profiles), &regions).await?;
    output.print(&inventory, &inventory)?;
    Ok(if inventory.is_whole() { DONE } else { Outcome::Incomplete })
}

async fn start(client: &DeploymentClient, input: &Value, no_wait: bool, output: Output) -> Result<Outcome, Failure> {
    let rollout = client.start_rollout(input).await?;
    if no_wait || output == Output::Text {
        output.print(&json!({"execution": rollout.execution()}), format!("Started {}", rollout.execution()))?;
    }
    if no_wait { Ok(DONE) } else { follow(&rollout, output).await }
}

async fn follow(rollout: &RolloutClient<'_>, output: Output) -> Result<Outcome, Failure> {
    let view = rollout.watch(output == Output::Text).await?;
    output.print(&view, &view)?;
    Ok(view.outcome().unwrap_or(DONE))
}

async fn status(Which { of, run }: Which, html: Option<PathBuf>, output: Output) -> Result<Outcome, Failure> {
    let view = of.open().await?.rollout(run.as_deref()).await?.view().await?;
    output.print(&view, &view)?;
    if let Some(path) = html {
        let result = view.result().ok_or_else(|| Failure::RolloutState("has no page until it has ended".to_owned()))?;
        write(&path, &stepup_page::render_rollout(result, Links::Console).map_err(Failure::Deployment)?)?;
    }
    Ok(view.outcome().unwrap_or(DONE))
}

async fn approve(
    Which { of, run }: Which,
    plan: Option<String>,
    reason: Option<String>,
    output: Output,
) -> Result<Outcome, Failure> {
    let client = of.open().await?;
    let rollout = client.rollout(run.as_deref()).await?;
    let ask = rollout.ask().await?;
    match plan {
        Some(hash) if hash.trim() == ask.plan.as_str() => {}
        Some(_) => {
            return Err(Failure::RolloutState(format!(
                "is asking about another plan, {}: read it with `stepup fleet status`",
                ask.plan
            )));
        }
        // What is approved must have been seen.
        None => {
            let view = rollout.view().await?;
            output.print(&view, &view)?;
            return Err(Failure::Request(format!("to approve stage {}, add --plan {}", ask.stage, ask.plan)));
        }
    }
    let decision = rollout.decide(ask, ApprovalStatus::Approved, reason).await?;
    let (stage, by) = (&decision.ask.stage, printable(&decision.signal.by));
    output.print(&decision, format!("Approved stage {stage} as {by}. The rollout sees that within five minutes."))?;
    Ok(DONE)
}

/// Writes a rehearsed rollout's page, and its clusters' in a folder beside it.
pub(crate) fn write_pages(rehearsal: &Rehearsal, path: &Path) -> Result<(), Failure> {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy().replace(|c: char| !c.is_alphanumeric(), "-");
    let name = format!("{stem}-clusters");
    let ((page, others), folder) = (rehearsal.rollout_pages(&name)?, path.with_file_name(&name));
    write(path, &page)?;
    std::fs::create_dir_all(&folder).map_err(|error| Failure::Unwritable(folder.clone(), error))?;
    others.iter().try_for_each(|(file, page)| write(&folder.join(file), page))
}
