//! One cluster of a rollout, and the runs that are started for it.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::BakeStatus;
use crate::{
    base::{
        ClusterArn, Code, Error, ExecutionArn, Finding, Minor, Outcome, later,
        text::{clipped, fingerprint},
    },
    report::result::RunResult,
};

const NAME_PREFIX: &str = "fleet-";
/// With the pauses between them, about a day and a half.
const BUSY_RETRIES_MAX: u32 = 10;
const FIRST_BUSY_PAUSE: SignedDuration = SignedDuration::from_mins(10);
const BUSY_PAUSE_MAX: SignedDuration = SignedDuration::from_hours(6);
/// The cluster's own report has the rest.
const FINDINGS_MAX: usize = 3;
const SUMMARY_BYTES_MAX: usize = 400;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    pub arn: ClusterArn,
    pub(super) stage: usize,
    pub(super) state: MemberState,
    /// The latest that has ended.
    pub(super) last_run: Option<EndedRun>,
    /// How many runs have been named for it.
    runs: u32,
    times_busy: u32,
    pub(super) bake: Option<BakeStatus>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum MemberState {
    Unplanned,
    /// It is written down before it is started, so that no retry starts a second.
    Running(ChildRun),
    /// It has work to do.
    Planned,
    /// Another run had its lock.
    RetryAt(Timestamp),
    AtTarget,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ChildRun {
    pub(super) name: String,
    pub(super) kind: RunKind,
    pub(super) since: Timestamp,
    /// Whether it was told to stop before it had changed anything.
    pub(super) is_called_off: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RunKind {
    DryRun,
    Upgrade,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct EndedRun {
    pub(super) kind: RunKind,
    pub(super) outcome: Outcome,
    pub(super) summary: String,
    pub(super) version: Option<Minor>,
    pub(super) report_uri: Option<String>,
    pub(super) started_at: Timestamp,
    pub(super) ended_at: Timestamp,
    /// Stands for its changes.
    pub(super) changes: String,
    /// Those that whoever watches the rollout should hear of.
    pub(super) findings: Vec<Finding>,
}

/// What a dry run does not show, because it uses the reader alone.
pub enum AccessGap {
    /// The reader has an access entry, and the operator has none.
    OperatorNotEnrolled,
    /// They are of a release without rollouts, and so could not watch a bake's alarms either.
    OldRoles(Error),
}

impl AccessGap {
    pub(super) fn finding(&self) -> Finding {
        match self {
            Self::OperatorNotEnrolled => Code::PermissionMissing.blocker(
                "operator-entry",
                "The operator role has no access entry in the cluster.",
                "Run `stepup enrol` for it, without --read-only.",
            ),
            Self::OldRoles(error) => Code::PermissionMissing.blocker(
                "operator-entry",
                format!("The operator's access entry cannot be read: {error}"),
                "Deploy this release's cluster-roles.yaml in the cluster's account.",
            ),
        }
    }
}

/// Whether its name is like those that a rollout gives its runs. Only its input says for sure.
pub fn may_be_a_rollouts(run: &ExecutionArn) -> bool {
    run.name().starts_with(NAME_PREFIX)
}

impl Member {
    pub(super) fn new(arn: ClusterArn, stage: usize) -> Self {
        Self { arn, stage, state: MemberState::Unplanned, last_run: None, runs: 0, times_busy: 0, bake: None }
    }

    /// The name and the kind of the run that is under way, or is about to be started.
    pub fn running(&self) -> Option<(&str, RunKind)> {
        if let MemberState::Running(run) = &self.state { Some((&run.name, run.kind)) } else { None }
    }

    pub fn report_uri(&self) -> Option<&str> {
        self.last_run.as_ref()?.report_uri.as_deref()
    }

    pub(super) fn outcome(&self) -> Option<Outcome> {
        self.last_run.as_ref().map(|run| run.outcome)
    }

    /// As opposed to having been blocked.
    pub(super) fn has_done_harm(&self) -> bool {
        matches!(self.outcome(), Some(Outcome::Failed | Outcome::Incomplete))
    }

    pub(super) fn is_ready_to_upgrade(&self, now: Timestamp) -> bool {
        match self.state {
            MemberState::Planned => true,
            MemberState::RetryAt(time) => time <= now,
            _ => false,
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(self.state, MemberState::AtTarget | MemberState::Failed)
    }

    /// `rollout` is any text that only this rollout has.
    pub(super) fn begin_run(&mut self, kind: RunKind, rollout: &str, now: Timestamp) {
        self.runs += 1;
        let id = fingerprint(&format!("{rollout}\n{}", self.arn));
        let name = format!("{NAME_PREFIX}{:.48}-{id:.16}-{}", self.arn.name, self.runs);
        self.state = MemberState::Running(ChildRun { name, kind, since: now, is_called_off: false });
    }

    /// An execution that was cut short has only its `status`.
    pub(super) fn end_run(&mut self, result: Option<&RunResult>, status: &str, at: Timestamp) {
        let MemberState::Running(run) = &self.state else { return };
        let ended = EndedRun::of(run, result, status, at);
        self.state = match ended.outcome {
            Outcome::Planned => MemberState::Planned,
            Outcome::Blocked if run.is_called_off => MemberState::Planned,
            Outcome::Busy if self.times_busy < BUSY_RETRIES_MAX => {
                let pause = (FIRST_BUSY_PAUSE * (1 << self.times_busy)).min(BUSY_PAUSE_MAX);
                self.times_busy += 1;
                MemberState::RetryAt(later(at, pause))
            }
            outcome if outcome.is_at_target() => MemberState::AtTarget,
            _ => MemberState::Failed,
        };
        self.last_run = Some(ended);
    }

    pub(super) fn fail_bake(&mut self, causes: &[Finding]) {
        let failure = |it: &Finding| {
            Code::BakeFailed.blocker(&it.resource, format!("After its upgrade: {}", it.message), &it.remedy)
        };
        self.fail(Outcome::Failed, causes.iter().take(FINDINGS_MAX).map(failure).collect());
    }

    /// Overrules its last run.
    pub(super) fn fail(&mut self, outcome: Outcome, findings: Vec<Finding>) {
        (self.state, self.bake) = (MemberState::Failed, None);
        if let Some(run) = &mut self.last_run {
            run.summary = findings.first().map(|it| it.message.clone()).unwrap_or_default();
            (run.outcome, run.findings) = (outcome, findings);
        }
    }
}

/// Whole sentences, since a command that was cut short would mislead.
fn opening(summary: &str) -> String {
    let mut sentences = summary.split_inclusive(". ");
    let mut text = clipped(sentences.next().unwrap_or(""), SUMMARY_BYTES_MAX);
    for sentence in sentences {
        if text.len() + sentence.len() > SUMMARY_BYTES_MAX {
            break;
        }
        text += sentence;
    }
    text.trim_end().to_owned()
}

impl EndedRun {
    fn of(run: &ChildRun, result: Option<&RunResult>, status: &str, ended_at: Timestamp) -> Self {
        let aborted = || {
            let message = format!("Its run {} ended as {status}, without a result.", run.name);
            vec![Code::Aborted.blocker("run", message, "Read its report with `stepup report`.")]
        };
        let is_notable = |it: &&Finding| {
            it.is_blocker() || matches!(it.code, Code::Unproven | Code::SupportEnding | Code::TargetBelowCluster)
        };
        let findings: Vec<_> = result
            .map_or_else(aborted, |it| it.findings.iter().filter(is_notable).take(FINDINGS_MAX).cloned().collect());
        let changes =
            result.iter().flat_map(|it| &it.changes).map(|it| json!([it.resource, it.from, it.to]).to_string());
        Self {
            kind: run.kind,
            outcome: result.map_or(Outcome::Failed, |it| it.outcome),
            summary: result.map_or_else(|| format!("Its run ended as {status}."), |it| opening(it.account())),
            version: result.and_then(|it| it.to_version),
            report_uri: result.and_then(|it| it.report_uri.clone()),
            started_at: run.since,
            ended_at,
            changes: fingerprint(&json!(std::collections::BTreeSet::from_iter(changes)).to_string()),
            findings,
        }
    }
}
