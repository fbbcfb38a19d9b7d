//! Why a command gives no answer. Each is one sentence on standard error.

use std::{io, path::PathBuf};

use stepup_core::base::{Class, Error, Finding, Outcome, PlanHash};

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Failure {
    #[error("cannot read {}: {}", .0.display(), .1)]
    Unreadable(PathBuf, io::Error),
    #[error("cannot write {}: {}", .0.display(), .1)]
    Unwritable(PathBuf, io::Error),
    #[error("the scenario is invalid: {0}")]
    Scenario(String),
    #[error("{0}")]
    Request(String),
    #[error("no AWS region is set: pass --region, or give the cluster's ARN")]
    NoRegion,
    #[error(
        "cannot sign in to AWS ({0}): check that --profile or AWS_PROFILE names a profile that exists, and run `aws login` or `aws sso login`"
    )]
    SignIn(Error),
    #[error("your AWS credentials have expired: renew them, as with `aws login` or `aws sso login`")]
    Expired,
    #[error(
        "account {account} has no deployment named {stack} in {region}: check --stack, --region and --profile, or deploy it"
    )]
    NoDeployment { stack: String, account: String, region: String },
    #[error("cannot use the deployment: {0}{hint}", hint = if .0.class == Class::AccessDenied { POLICIES } else { "" })]
    Deployment(Error),
    #[error("{0} has had no run: start one with `stepup start`, or give its ARN if it is in another account or region")]
    NoRun(String),
    #[error("Step Functions knows no run {0}: see `stepup history`, and `stepup report` for one over 90 days old")]
    UnknownRun(String),
    #[error("there is no report of {0}: a run has one once it has ended, as `stepup history` shows")]
    NoReport(String),
    #[error("this result has no versions: {0}")]
    NoVersions(String),
    #[error("{0} has no run to resume: start one with `stepup start`")]
    NothingToResume(String),
    #[error("no run of {0} is under way")]
    NotRunning(String),
    #[error("{0} is only cleaning up, which ends by itself: to end it sooner, stop its execution in the console")]
    CleaningUp(String),
    #[error("the run {0} is not waiting for approval")]
    NotAsking(String),
    #[error("the run is asking about another plan, {0}: read it with `stepup status`")]
    OtherPlan(PlanHash),
    #[error("the deployment {0} is of a release without fleets: deploy this one")]
    NoFleetMachine(String),
    #[error("there is no such rollout: start one with `stepup fleet start`")]
    NoRollout,
    #[error("several rollouts are under way: add --run with one of {0}")]
    SeveralRollouts(String),
    #[error("the rollout {0}")]
    RolloutState(String),
    #[error("cannot enrol the cluster, which takes an administrator of it: {0}")]
    Enrolment(Error),
    #[error("cannot read the cluster: {0}{hint}", hint = hint(.0))]
    Cluster(#[from] Error),
    #[error("this cluster cannot be captured: {0}")]
    Capture(String),
    #[error(transparent)]
    Simulator(stepup_sim::Error),
    #[error("cannot write the output: {0}")]
    Output(#[from] io::Error),
}

const POLICIES: &str = ". Have its RunPolicyArn attached to your role and, for approving, its ApprovePolicyArn";

fn hint(error: &Error) -> &'static str {
    match error.class {
        Class::Unauthorized => ". Your identity needs an access entry in the cluster",
        Class::AccessDenied => ". docs/reference/command-line.md lists what you need to be allowed",
        Class::Unreachable => ". Run this from a network that reaches its endpoint, or name a relay in its policy",
        Class::Waking => ". Try again in a few minutes",
        _ => "",
    }
}

impl From<stepup_sim::Error> for Failure {
    fn from(error: stepup_sim::Error) -> Self {
        if let stepup_sim::Error::Scenario(why) = error { Self::Scenario(why) } else { Self::Simulator(error) }
    }
}

impl From<Vec<Finding>> for Failure {
    fn from(mistakes: Vec<Finding>) -> Self {
        let sentences: Vec<_> = mistakes.iter().map(|it| format!("{} {}", it.message, it.remedy)).collect();
        Self::Request(sentences.join(" "))
    }
}

impl Failure {
    /// The outcome whose exit code it shares.
    pub fn outcome(&self) -> Outcome {
        match self {
            Self::Unreadable(..) | Self::Scenario(_) | Self::Request(_) | Self::NoRegion => Outcome::Invalid,
            Self::NoVersions(_)
            | Self::NoFleetMachine(_)
            | Self::NoRollout
            | Self::SeveralRollouts(_)
            | Self::NothingToResume(_)
            | Self::NoDeployment { .. }
            | Self::NoRun(_)
            | Self::UnknownRun(_)
            | Self::NoReport(_) => Outcome::Invalid,
            Self::SignIn(_) | Self::Expired | Self::Cluster(_) | Self::Deployment(_) | Self::Enrolment(_) => {
                Outcome::Blocked
            }
            Self::NotRunning(_)
            | Self::RolloutState(_)
            | Self::CleaningUp(_)
            | Self::NotAsking(_)
            | Self::OtherPlan(_) => Outcome::Blocked,
            Self::Unwritable(..) | Self::Capture(_) | Self::Simulator(_) | Self::Output(_) => Outcome::Failed,
        }
    }
}
