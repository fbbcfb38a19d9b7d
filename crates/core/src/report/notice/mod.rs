//! What people and other programs are told of a run.

mod formats;
mod repeats;

use jiff::Timestamp;
use serde_json::{Value, json};

pub(crate) use self::repeats::Gist;
pub use self::{
    formats::metrics,
    repeats::{Announced, Audience, is_news, topic_of},
};
use super::{dates, estimate, result::RunResult};
use crate::{
    base::{
        Class, ClusterArn, Code, Direction, Outcome, Result, Severity, StackName,
        text::{counted, is_control, shell_word, spoken},
    },
    change::{Change, Eviction, pace},
    request::Mode,
    state::{ApprovalRequest, Hold, Plan, Root, Run},
};

/// A message has room for this many changes or findings. The report has the rest.
const LINES_MAX: usize = 25;

#[derive(Clone, Debug)]
pub struct Notice {
    pub kind: Kind,
    pub(crate) headline: String,
    pub(crate) body: String,
    /// What the reader can do, each with its command.
    pub(crate) actions: Vec<(&'static str, String)>,
    /// For programs.
    pub detail: Value,
}

/// Displays as the event's `detail-type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Kind {
    #[strum(serialize = "Upgrade Started")]
    Started,
    #[strum(serialize = "Approval Needed")]
    ApprovalNeeded,
    #[strum(serialize = "Upgrade Ended")]
    Ended,
    /// A type of its own, so that no rule takes it for the end of an upgrade.
    #[strum(serialize = "Cleanup Ended")]
    CleanupEnded,
    #[strum(serialize = "Rollout Started")]
    RolloutStarted,
    #[strum(serialize = "Stage Approval Needed")]
    StageApprovalNeeded,
    #[strum(serialize = "Stage Passed")]
    StagePassed,
    #[strum(serialize = "Stage Failure Tolerated")]
    FailureTolerated,
    #[strum(serialize = "Rollout Stopping")]
    RolloutStopping,
    #[strum(serialize = "Rollout Ended")]
    RolloutEnded,
}

/// The run that a notice is about, as the command line would be pointed at it.
pub struct RunRef<'a> {
    pub root: &'a Root,
    pub cluster: Option<&'a ClusterArn>,
    pub stack: &'a StackName,
}

impl<'a> RunRef<'a> {
    pub fn of(run: &'a Run, stack: &'a StackName) -> Self {
        Self { root: &run.root, cluster: run.cluster.as_ref(), stack }
    }

    /// With its account and region, unless those are the deployment's.
    fn name(&self) -> String {
        match self.cluster {
            Some(ClusterArn { name, location }) if Some(location) != self.root.execution.location().as_ref() => {
                format!("{name} ({}, {})", location.account, location.region)
            }
            Some(cluster) => cluster.name.clone(),
            None => "a cluster".to_owned(),
        }
    }

    /// A command about this very run.
    pub(crate) fn run_command(&self, verb: &str) -> Option<String> {
        self.command(verb, &format!(" --run {}", shell_word(self.root.execution.name())))
    }

    /// `None` without a cluster to name.
    pub(crate) fn command(&self, verb: &str, flags: &str) -> Option<String> {
        let (cluster, home) = (self.cluster?, self.root.execution.location()?);
        let cluster = if cluster.location == home { cluster.name.clone() } else { cluster.to_string() };
        Some(format!("stepup {verb} {cluster}{flags} --stack {} --region {}", self.stack, home.region))
    }

    fn notice<const N: usize>(
        &self,
        kind: Kind,
        (headline, body): (String, String),
        actions: [(&'static str, Option<String>); N],
        mut detail: Value,
    ) -> Notice {
        let location = self.cluster.map(|cluster| &cluster.location);
        let about = [
            ("cluster", json!(self.cluster)),
            ("account", json!(location.map(|it| &it.account))),
            ("region", json!(location.map(|it| &it.region))),
            ("execution", json!(self.root.execution)),
        ];
        if let Some(members) = detail.as_object_mut() {
            members.extend(about.map(|(key, value)| (key.to_owned(), value)));
        }
        let actions = actions.into_iter().filter_map(|(label, command)| Some((label, command?))).collect();
        let cluster = self.cluster.map(|arn| format!("Cluster: {arn}\n")).unwrap_or_default();
        Notice {
            kind,
            headline,
            body: format!("{body}\n\n{cluster}Execution: {}", self.root.execution),
            actions,
            detail,
        }
    }

    pub fn started(&self, run: &Run, plan: &Plan, now: Timestamp) -> Notice {
        let first = plan.ahead(run.leg).changes().next();
        let opening = first.and_then(|it| plan.controls.calendar.opening(now, pace::room(it))).filter(|it| *it > now);
        let headline = match plan.direction {
            Direction::Up => format!("Upgrading {} to {}", self.name(), plan.target),
            Direction::Back if plan.is_nodes_only => format!("Rolling back the nodes and add-ons of {}", self.name()),
            Direction::Back => format!("Rolling back {} to {}", self.name(), plan.target),
        };
        let delay = opening.map(|it| format!(" The first waits for the window at {it:.0}.")).unwrap_or_default();
        self.notice(
            Kind::Started,
            (headline, outline(run, plan, &delay)),
            [("Follow it", self.command("watch", "")), ("Stop it", self.command("stop", ""))],
            json!({"fromVersion": plan.from, "targetVersion": plan.target}),
        )
    }

    pub fn approval_needed(&self, run: &Run, plan: &Plan) -> Result<Notice> {
        let Some(Hold::Approval(ApprovalRequest { plan: hash, through, expires })) = run.hold() else {
            return Err(Class::Unexpected.error("the run is not waiting for approval"));
        };
        let is_stale = run.approvals.last().is_some_and(|approval| approval.plan != *hash);
        let again = if is_stale { " The plan has changed since it was last approved." } else { "" };
        let terms = format!("{again} This approval covers them as far as {through}, and expires at {expires:.0}.");
        let flags = format!(" --plan {hash}");
        Ok(self.notice(
            Kind::ApprovalNeeded,
            (format!("Approve the {} of {} to {through}?", plan.direction.noun(), self.name()), outline(run, plan, &terms)),
            [("Approve it", self.command("approve", &flags)), ("Reject it", self.command("reject", &flags))],
            json!({"fromVersion": plan.from, "targetVersion": plan.target, "plan": hash, "through": through, "expires": expires}),
        ))
    }

    pub fn ended(&self, result: &RunResult, mode: Mode) -> Notice {
        let summary = result.account();
        let told = result.findings.iter().filter(|it| it.severity != Severity::Info && !it.is_workload_advice());
        let told = told.filter(|it| !summary.contains(&it.message));
        let findings = bulleted(told.map(|it| format!("{} [{}] {} {}", it.severity, it.code, it.message, it.remedy)));
        let mut commands = result.resume_commands().into_iter().map(str::to_owned);
        let report = result.report_uri.as_ref().and_then(|_| self.run_command("report"));
        let summary = summary.replace(is_control, " ");
        let made = if result.outcome == Outcome::Planned { [].iter() } else { result.source_updates.iter() };
        let values =
            bulleted(made.map(|it| format!("In {}, for {}, set {} to {}", it.source, it.resource, it.key, it.value)));
        let headline = match result.outcome {
            Outcome::Upgraded => format!("Upgraded {}", self.name()),
            Outcome::RolledBack => format!("Rolled back {}", self.name()),
            Outcome::UpToDate if result.findings.iter().any(|it| it.code == Code::SupportEnding) => {
                format!("Support for the version of {} is ending", self.name())
            }
            Outcome::UpToDate => format!("{} is up to date", self.name()),
            Outcome::Planned => format!("Planned the upgrade of {}", self.name()),
            Outcome::CleanedUp => format!("Cleaned up {}", self.name()),
            outcome if mode == Mode::Cleanup => format!("The cleanup of {} ended: {outcome}", self.name()),
            outcome => format!("The upgrade of {} ended: {outcome}", self.name()),
        };
        self.notice(
            if mode == Mode::Cleanup { Kind::CleanupEnded } else { Kind::Ended },
            (headline, format!("{summary}{findings}{values}")),
            [("Read the report", report), ("Resume it", commands.next()), ("Or with the AWS CLI", commands.next())],
            json!({"outcome": result.outcome, "result": result}),
        )
    }
}

fn outline(run: &Run, plan: &Plan, more: &str) -> String {
    let (changes, duration) = (plan.ahead(run.leg).changes(), spoken(estimate::duration(plan)));
    let end = dates::ending(plan).filter(|_| run.leg == 0).map(|sentence| format!(" {sentence}")).unwrap_or_default();
    let describe = |change: &Change| {
        let is_forced = change.drain().is_some_and(|(_, eviction)| eviction == Eviction::Forced);
        format!("{change}{}", if is_forced { ", overriding disruption budgets" } else { "" })
    };
    let hooks = plan.controls.hooks.iter().map(|hook| format!("hook {} at {}", hook.function, hook.at));
    let warnings = plan.findings.iter().filter(|it| it.severity == Severity::Warning && !it.is_workload_advice());
    format!(
        "{} ahead, in a plan that takes about {duration}.{end}{more}{}{}",
        counted(changes.clone().count(), "change"),
        bulleted(changes.map(describe).chain(hooks)),
        bulleted(warnings.map(|it| format!("warning [{}] {}", it.code, it.message))),
    )
}

pub(crate) fn bulleted(mut lines: impl Iterator<Item = String>) -> String {
    let shown: String =
        lines.by_ref().take(LINES_MAX).map(|line| format!("\n- {}", line.replace(is_control, " "))).collect();
    match lines.count() {
        _ if shown.is_empty() => shown,
        0 => format!("\n{shown}"),
        rest => format!("\n{shown}\n- and {rest} more"),
    }
}
