//! The commands and their flags.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum, builder::NonEmptyStringValueParser};
use stepup_cli::Language;

use crate::fleet::Fleet;

/// Upgrades Amazon EKS clusters with nobody watching.
#[derive(Parser)]
#[command(
    name = "stepup",
    version,
    after_help = "Exit codes: 0 success, 1 failed or incomplete, 2 invalid, 3 blocked or busy."
)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub(crate) command: Command,
    /// Print one JSON object instead
    #[arg(long, global = true)]
    pub(crate) json: bool,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Rehearse a built-in upgrade that is full of traps. Needs no AWS account
    Demo {
        /// What to show
        #[arg(default_value = "cluster")]
        of: Demo,
        #[command(flatten)]
        page: Page,
    },
    /// Run the real state machine and functions against a simulated cluster. Needs no AWS account
    Rehearse {
        /// A scenario in YAML or JSON, or - for standard input
        file: PathBuf,
        #[command(flatten)]
        page: Page,
    },
    /// Show the steps, findings and duration of a live cluster's upgrade. Reads only, with your own credentials
    Plan {
        #[command(flatten)]
        upgrade: Upgrade,
        /// Print only the versions that the cluster would then run, as a Terraform variable
        #[arg(long, conflicts_with = "json")]
        tfvars: bool,
    },
    /// Print a live cluster as a scenario for `rehearse`, without its secrets. Reads only
    Snapshot(Upgrade),
    /// Give a deployment's roles the access that they need in a cluster
    Enrol(Enrol),
    /// Start a run, and follow it to its end
    Start(Start),
    /// Start the last run's request again, with the target that it had planned, and follow it to its end
    Resume(Resume),
    /// Undo what an interrupted run left temporary, such as a canary or extra nodes. Upgrades nothing
    Cleanup {
        #[command(flatten)]
        of: Deployed,
        /// Return as soon as it has started
        #[arg(long)]
        no_wait: bool,
    },
    /// Take nodes, add-ons and the control plane back one minor, within seven days of an upgrade
    Rollback(Rollback),
    /// Follow a run to its end. Ctrl-C leaves it running
    Watch(Which),
    /// Show where a run stands, or how it ended
    Status(Which),
    /// List a cluster's runs, newest first
    History {
        #[command(flatten)]
        of: Deployed,
        /// How many
        #[arg(long, default_value_t = 20)]
        limit: usize,
    },
    /// Let a run go ahead with the plan that it has asked about
    Approve(Answer),
    /// End a run that is waiting for approval
    Reject(Answer),
    /// End a run: at once if it is waiting, and else after the step under way
    Stop {
        #[command(flatten)]
        of: Deployed,
        /// Why, for the report
        #[arg(long)]
        reason: Option<String>,
    },
    /// Show the whole report of a run that has ended
    Report {
        #[command(flatten)]
        which: Which,
        /// Also write it as a page to this file
        #[arg(long, value_name = "FILE")]
        html: Option<PathBuf>,
        /// Print only the versions that the cluster ran at its end, as a Terraform variable
        #[arg(long, conflicts_with = "json")]
        tfvars: bool,
    },
    /// See many clusters, and upgrade them in stages
    #[command(subcommand)]
    Fleet(Fleet),
    /// Print a JSON Schema
    Schema { of: Document },
    /// Print a script that makes a shell complete these commands
    Completions { shell: clap_complete::Shell },
    /// Work with the simulator itself
    #[command(subcommand)]
    Sim(Sim),
}

#[derive(Subcommand)]
pub(crate) enum Sim {
    /// Serve a scenario and a deployment on loopback for any AWS client, until Ctrl-C
    Serve {
        /// A scenario in YAML or JSON, or - for standard input
        scenario: PathBuf,
        /// The port to listen on [default: a free one]
        #[arg(long)]
        port: Option<u16>,
        /// How many simulated seconds pass in a real one
        #[arg(long, default_value_t = 1)]
        speed: u32,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Document {
    Request,
    Result,
    /// A rollout's request
    Fleet,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Demo {
    /// One cluster's upgrade
    Cluster,
    /// A rollout that a bad image stops before production
    Fleet,
}

#[derive(Args)]
pub(crate) struct Page {
    /// Also write the run's report as a page to this file
    #[arg(long, value_name = "FILE")]
    pub(crate) report: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct Aws {
    /// The AWS profile to use
    #[arg(long)]
    pub(crate) profile: Option<String>,
    /// The AWS region [default: the profile's or the environment's]
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    pub(crate) region: Option<String>,
}

#[derive(Args)]
pub(crate) struct Goal {
    /// A version such as 1.35, or current, next, default, latest, latest-1 or latest-2
    #[arg(long, value_name = "VERSION")]
    pub(crate) to: String,
    /// The request's other keys, such as waive or window, in a YAML or JSON file, or - for standard input
    #[arg(long, value_name = "FILE")]
    pub(crate) request: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct Upgrade {
    /// The cluster's name or ARN
    pub(crate) cluster: String,
    #[command(flatten)]
    pub(crate) goal: Goal,
    #[command(flatten)]
    pub(crate) aws: Aws,
}

#[derive(Args)]
pub(crate) struct Deployed {
    /// The cluster's name or, if it is not in the deployment's account and region, its ARN
    pub(crate) cluster: String,
    /// The deployment's CloudFormation stack
    #[arg(long, env = "STEPUP_STACK", default_value = "eks-stepup")]
    pub(crate) stack: String,
    #[command(flatten)]
    pub(crate) aws: Aws,
}

#[derive(Args)]
pub(crate) struct Which {
    #[command(flatten)]
    pub(crate) of: Deployed,
    /// The execution's name [default: the one that is running, or else the latest]
    #[arg(long, value_name = "NAME")]
    pub(crate) run: Option<String>,
}

#[derive(Args)]
pub(crate) struct Start {
    #[command(flatten)]
    pub(crate) launch: Launch,
    /// A version such as 1.35, or current, next, default, latest, latest-1 or latest-2
    #[arg(long, value_name = "VERSION")]
    pub(crate) to: String,
}

#[derive(Args)]
pub(crate) struct Rollback {
    #[command(flatten)]
    pub(crate) launch: Launch,
    /// Leave the control plane, and take nodes and add-ons back to what they ran before the last run
    #[arg(long)]
    pub(crate) nodes_only: bool,
    /// Take Karpenter's pools back by pinning their classes, even if no run has moved those pins
    #[arg(long)]
    pub(crate) move_pins: bool,
    /// Pass windows and freezes. It takes an approver's permission
    #[arg(long, requires = "reason")]
    pub(crate) now: bool,
    /// Why it cannot wait, for the report
    #[arg(long, value_name = "TEXT", requires = "now", value_parser = NonEmptyStringValueParser::new())]
    pub(crate) reason: Option<String>,
}

#[derive(Args)]
pub(crate) struct Resume {
    #[command(flatten)]
    pub(crate) of: Deployed,
    /// The execution's name [default: the latest that was no dry run or cleanup, and neither invalid nor turned away as busy]
    #[arg(long, value_name = "NAME")]
    pub(crate) run: Option<String>,
    /// Return as soon as it has started
    #[arg(long)]
    pub(crate) no_wait: bool,
}

#[derive(Args)]
pub(crate) struct Launch {
    #[command(flatten)]
    pub(crate) of: Deployed,
    /// The request's other keys, such as waive or stacks, in a YAML or JSON file, or - for standard input
    #[arg(long, value_name = "FILE")]
    pub(crate) request: Option<PathBuf>,
    /// Plan and report only
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// Return as soon as it has started
    #[arg(long)]
    pub(crate) no_wait: bool,
}

#[derive(Args)]
pub(crate) struct Answer {
    #[command(flatten)]
    pub(crate) of: Deployed,
    /// The plan's hash, from the notice or from `stepup status`. An approval needs it
    #[arg(long, value_name = "HASH")]
    pub(crate) plan: Option<String>,
    /// Why, for the report
    #[arg(long)]
    pub(crate) reason: Option<String>,
}

#[derive(Args)]
pub(crate) struct Enrol {
    #[command(flatten)]
    pub(crate) of: Deployed,
    /// Make the changes instead of showing them
    #[arg(long, conflicts_with = "print")]
    pub(crate) yes: bool,
    /// Print them as source for your own tools
    #[arg(long, value_name = "LANGUAGE", num_args = 0..=1, default_missing_value = "yaml")]
    pub(crate) print: Option<Language>,
    /// Grant the reader alone, which is enough for dry runs
    #[arg(long)]
    pub(crate) read_only: bool,
    /// Also write the cluster's versions to SSM where they are missing. Every run then keeps them current
    #[arg(long, conflicts_with_all = ["print", "read_only"])]
    pub(crate) publish_versions: bool,
    /// The deployment's RolePrefix, where its stack is in another account than the cluster
    #[arg(long, value_name = "PREFIX")]
    pub(crate) role_prefix: Option<String>,
    /// Reach a private endpoint through the relay that the cluster's policy names
    #[arg(long, conflicts_with = "print")]
    pub(crate) relay: bool,
}
