//! The result of a run: its public shape, and how it is reached.

mod availability;
mod conclude;
mod hooks;
mod left_behind;
mod leftovers;
mod preview;
mod proven;
mod resume;
mod standing;
mod way_back;

use jiff::{SignedDuration, Timestamp};
use schemars::{JsonSchema, Schema, schema_for};
use serde::{Deserialize, Serialize};

pub use self::{
    availability::{Availability, WorkloadAvailability},
    conclude::{Evidence, conclude},
    hooks::HookRecord,
    preview::Preview,
    proven::proven,
    standing::Standing,
    way_back::{PlannedRollback, RollbackScope},
};
use crate::{
    base::{Code, Error, ExecutionArn, Finding, Minor, Outcome, text::counted},
    cluster::{Proven, Versions},
    planner::SourceUpdate,
    request::follows_an_abort,
    state::Approval,
};

pub const SCHEMA_VERSION: u32 = 1;

/// Step Functions cuts an error's cause at 32,768 characters, and the cause is this result.
pub(crate) const BYTES_MAX: usize = 30_000;
/// The report lists more of both.
const WORKLOADS_MAX: usize = 20;
const HOOKS_MAX: usize = 12;

pub fn schema() -> Schema {
    schema_for!(RunResult)
}

pub fn proven_unknown(error: &Error) -> Finding {
    let message = format!("No run can take its versions from this one, because an image could not be read: {error}");
    Code::StateUnknown.warning("proven", message, "Fix that, and run again for a report that has them.")
}

pub fn versions_unknown(error: &Error) -> Finding {
    let message = format!("The result has no `versions`, because a launch template could not be read: {error}");
    Code::StateUnknown.warning("versions", message, "Fix that, and read them with `stepup plan --to current`.")
}

/// A successful execution's output, and as JSON a failed one's cause.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunResult {
    // First, because the console shows only the start of a failure's cause.
    pub summary: String,
    pub schema_version: u32,
    pub outcome: Outcome,
    pub cluster: Option<String>,
    /// The cluster's account, which with its region tells it from others of the same name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    pub from_version: Option<Minor>,
    /// Where the control plane really is. Null if that could not be read.
    pub to_version: Option<Minor>,
    pub changes: Vec<ChangeRecord>,
    pub findings: Vec<Finding>,
    pub report_uri: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approvals: Vec<Approval>,
    /// The values to copy into the cluster's source, so that deploying it does not put the old ones back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub source_updates: Vec<SourceUpdate>,
    /// The `stepup resume` command that does what is left.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resume_command: Option<String>,
    /// The workloads' ready pods before the run and at its end, if it changed anything.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub availability: Option<Availability>,
    /// The hooks that it called or, in a dry run, would call.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hooks: Vec<HookRecord>,
    /// What each resource runs at the end or, in a dry run, would run. It is whole or absent.
    #[serde(default, skip_serializing_if = "Versions::is_empty")]
    pub versions: Versions,
    /// In a dry run, when a run that began now would end, given its windows, freezes, soaks and bakes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected_end: Option<Timestamp>,
    /// What the cluster has run on each Kubernetes version, for another run's `versionsFrom`. Only the stored report of a
    /// run that ended `Upgraded` or `UpToDate` has it.
    #[serde(default, skip_serializing_if = "Proven::is_empty")]
    pub proven: Proven,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChangeRecord {
    pub resource: String,
    pub from: String,
    pub to: String,
    pub status: ChangeStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Timestamp>,
    /// In a dry run, when it would begin.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected_start: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ChangeStatus {
    /// In a dry run.
    Planned,
    Done,
    Running,
    Failed,
    Undone,
}

impl RunResult {
    /// A resource that it calls old although the run has only just seen it changed. EKS's reads can lag like that.
    pub fn contradiction(&self) -> Option<&str> {
        let is_recent =
            |ended| self.ended_at.is_some_and(|now| now.duration_since(ended) < SignedDuration::from_mins(2));
        let fresh =
            self.changes.iter().filter(|it| it.status == ChangeStatus::Done && it.ended_at.is_some_and(is_recent));
        let is_old =
            |resource: &&str| self.findings.iter().any(|it| it.code == Code::NotAtTarget && it.resource == *resource);
        if self.outcome == Outcome::Incomplete { fresh.map(|it| it.resource.as_str()).find(is_old) } else { None }
    }

    /// Whether it is the result of a cleanup that nobody asked for and that found nothing to do. Nobody is told of one.
    pub fn is_uneventful(&self, execution: &ExecutionArn) -> bool {
        let has_cleaned_up = self
            .findings
            .iter()
            .any(|finding| matches!(finding.code, Code::CleanedUp | Code::LeftBehind | Code::DriftHeld));
        follows_an_abort(execution) && matches!(self.outcome, Outcome::CleanedUp | Outcome::Busy) && !has_cleaned_up
    }

    /// The summary without the command that resumes the run.
    pub fn account(&self) -> &str {
        self.summary.rsplit_once(" To resume: ").map_or(&self.summary, |(account, _)| account)
    }

    pub fn resume_command(&self) -> Option<&str> {
        self.findings.iter().find(|finding| finding.code == Code::Resume).map(|finding| finding.remedy.as_str())
    }

    /// The commands that resume the run: `stepup`'s, then the AWS CLI's if there is an exact one.
    pub fn resume_commands(&self) -> Vec<&str> {
        let mut commands: Vec<_> = self.resume_command.as_deref().into_iter().chain(self.resume_command()).collect();
        commands.dedup();
        commands
    }

    /// Drops the versions, then the least important findings, then the earliest changes, then source updates, until the result fits in a failure's cause.
    #[must_use]
    pub fn bounded(mut self) -> Self {
        self.proven = Proven::default();
        if let Some(availability) = &mut self.availability {
            availability.workloads.truncate(WORKLOADS_MAX);
        }
        self.hooks.drain(..self.hooks.len().saturating_sub(HOOKS_MAX));
        let (findings, changes, updates) = (self.findings.len(), self.changes.len(), self.source_updates.len());
        let size = |result: &Self| serde_json::to_string(result).map_or(usize::MAX, |json| json.len());
        if size(&self) <= BYTES_MAX {
            return self;
        }
        let notice_bytes = 500;
        let also = if std::mem::take(&mut self.versions).is_empty() { "" } else { " Nor did the versions." };
        // No more can fit, and each turn of the loop measures them all.
        let mut room = BYTES_MAX / 100;
        self.source_updates.truncate(room);
        self.findings.retain(|finding| {
            room = room.saturating_sub(1);
            room > 0 || finding.code == Code::Resume
        });
        while size(&self) > BYTES_MAX - notice_bytes {
            let spare = self.findings.iter().rposition(|finding| finding.code != Code::Resume);
            let is_minor = |index: usize| self.findings.get(index).is_some_and(|finding| !finding.is_blocker());
            let has_rest = !self.changes.is_empty() || !self.source_updates.is_empty();
            match spare {
                Some(index) if is_minor(index) || index >= 5 || !has_rest => drop(self.findings.remove(index)),
                _ if !self.changes.is_empty() => drop(self.changes.remove(0)),
                _ if has_rest => drop(self.source_updates.pop()),
                _ => break,
            }
        }
        let findings = counted(findings - self.findings.len(), "finding");
        let changes = counted(changes - self.changes.len(), "change");
        let message = match updates - self.source_updates.len() {
            0 => format!("{findings} and {changes} did not fit here."),
            updates => format!("{findings}, {changes} and {} did not fit here.", counted(updates, "source update")),
        };
        self.findings.push(Code::FindingsOmitted.info("result", message + also, "Read them all at `reportUri`."));
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_huge_result_fits_a_cause_and_keeps_what_matters_most() {
        let (resource, from, to) = ("nodegroup/a".to_owned(), "1.34".to_owned(), "1.35".to_owned());
        let change = ChangeRecord {
            resource,
            from,
            to,
            status: ChangeStatus::Done,
            started_at: None,
            ended_at: None,
            expected_start: None,
        };
        let mut findings = vec![Code::UpdateFailed.blocker("a", "the cause", "b")];
        findings.extend(vec![Code::Skipped.info("a", "é".repeat(5_000), "b"); 40]);
        findings.push(Code::Resume.info("run", "a", "the command"));
        let result = RunResult {
            account: None,
            expected_end: None,
            region: None,
            proven: Proven::default(),
            resume_command: None,
            availability: None,
            hooks: Vec::new(),
            versions: Versions::default(),
            source_updates: Vec::new(),
            summary: "Failed.".into(),
            schema_version: SCHEMA_VERSION,
            outcome: Outcome::Failed,
            cluster: None,
            from_version: None,
            to_version: None,
            changes: vec![change; 600],
            findings,
            report_uri: None,
            started_at: None,
            ended_at: None,
            approvals: Vec::new(),
        }
        .bounded();
        let json = serde_json::to_string(&result).unwrap();
        assert!(json.len() <= BYTES_MAX && json.starts_with(r#"{"summary":"#));
        let codes: Vec<_> = result.findings.iter().map(|finding| finding.code).collect();
        assert_eq!(codes, [Code::UpdateFailed, Code::Resume, Code::FindingsOmitted]);
    }
}
