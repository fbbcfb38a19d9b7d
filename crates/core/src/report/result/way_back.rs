//! The rollbacks that a result offers, each only if it would be allowed.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{ChangeStatus, Evidence, RunResult, conclude::record_of};
use crate::{
    base::{ClusterArn, Code, Direction, Finding, text::counted},
    change::Change,
    cluster::Resource,
    report::notice::RunRef,
    request::Mode,
    state::Entry,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RollbackScope {
    /// The control plane too, until this time.
    Whole(Timestamp),
    NodesOnly,
}

/// What planning a rollback has found.
pub struct PlannedRollback {
    pub scope: RollbackScope,
    pub blockers: Vec<Finding>,
    /// Whether the standing policy's windows or freezes would keep it from starting now.
    pub must_wait: bool,
}

const HURRY: &str =
    "The policy's windows or freezes would make it wait, unless an approver adds `--now --reason TEXT`.";

impl RollbackScope {
    /// What its command would ask for.
    pub fn request(self, cluster: &ClusterArn) -> Value {
        let target = if self == Self::NodesOnly { "current" } else { "previous" };
        json!({"cluster": cluster, "targetVersion": target, "rollback": true, "dryRun": true})
    }
}

impl Evidence<'_> {
    /// The last hop while it can be taken back and, after a run that stopped, the nodes and add-ons that it changed.
    pub fn rollbacks(&self) -> Vec<RollbackScope> {
        let Self { run, journal, now, .. } = self;
        if self.plan.is_none()
            || self.request.is_none_or(|it| it.mode != Mode::Upgrade || it.direction == Direction::Back)
        {
            return Vec::new();
        }
        let hop = journal.entries().iter().filter_map(Entry::hop).max_by_key(|hop| hop.began);
        let open = hop.filter(|hop| Some(hop.to) == self.control_plane && hop.is_open(*now));
        let has_moved = |entry: &Entry| {
            (matches!(entry.change, Change::Nodegroup(_) | Change::Move(_) | Change::Addon(_) | Change::Workload(_))
                || entry.change.pool().is_some_and(|it| it.pin.is_some()))
                && record_of(entry).is_some_and(|it| it.status != ChangeStatus::Undone)
        };
        let has_stopped_midway = run.ending.is_some() && journal.of(&run.root.execution).any(has_moved);
        let whole = open.map(|hop| RollbackScope::Whole(hop.deadline()));
        whole.into_iter().chain(has_stopped_midway.then_some(RollbackScope::NodesOnly)).collect()
    }
}

/// A finding for each rollback, and the commands of those that are known to be allowed.
pub(super) fn offers(evidence: &Evidence<'_>) -> (Vec<Finding>, Vec<String>) {
    let (mut findings, mut commands) = (Vec::new(), Vec::new());
    for scope in evidence.rollbacks() {
        let (resource, flags, what) = match (scope, evidence.control_plane) {
            (RollbackScope::Whole(_), Some(version)) => (
                Resource::ControlPlane.to_string(),
                "",
                format!("the cluster from {version} to {}", version.previous()),
            ),
            _ => ("nodes".to_owned(), " --nodes-only", "the nodes and add-ons alone".to_owned()),
        };
        let until = if let RollbackScope::Whole(deadline) = scope {
            format!(" EKS's deadline is {deadline:.0}.")
        } else {
            String::new()
        };
        let Some(command) = RunRef::of(evidence.run, evidence.stack).command("rollback", flags) else { continue };
        let planned = evidence.planned_rollbacks.iter().find(|it| it.scope == scope);
        findings.push(match planned.map(|it| it.blockers.split_first()) {
            Some(None) => {
                commands.push(command.clone());
                let message = format!("A rollback can take back {what}.{until}{}", hurry(evidence));
                Code::RollbackAvailable.info(resource, message, command)
            }
            Some(Some((Finding { message, remedy, .. }, rest))) => {
                let more = if rest.is_empty() {
                    String::new()
                } else {
                    format!(" It has {} too.", counted(rest.len(), "other blocker"))
                };
                let message = format!("A rollback of {what} would be blocked. {message}{more}{until}");
                Code::RollbackImpossible.info(resource, message, format!("{remedy} Then try `{command} --dry-run`."))
            }
            None => {
                let message = format!("It is not known whether a rollback can take back {what}.{until}");
                Code::RollbackAvailable.info(resource, message, format!("{command} --dry-run"))
            }
        });
    }
    (findings, commands)
}

fn hurry(evidence: &Evidence<'_>) -> String {
    if evidence.planned_rollbacks.iter().any(|it| it.must_wait) { format!(" {HURRY}") } else { String::new() }
}

/// Puts the `commands` where they are read first, if the run stopped because something broke.
pub(super) fn point_out(result: &mut RunResult, commands: &[String], evidence: &Evidence<'_>) {
    let is_damage = |it: &Finding| {
        it.is_blocker()
            && matches!(it.code, Code::AlarmFiring | Code::HealthWorse | Code::HookFailed | Code::WorkloadUnavailable)
    };
    let Some(first) = commands.first() else { return };
    if result.findings.iter().any(is_damage) {
        result.summary = format!("{} To roll back: {first}", result.summary);
    }
    for finding in result.findings.iter_mut().filter(|it| it.code == Code::WorkloadUnavailable) {
        finding.remedy =
            format!("{} The way back is `{}`.{}", finding.remedy, commands.join("` or `"), hurry(evidence));
    }
}
