//! The result of a rollout, and how one stands that has not ended.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Member, Rollout, RolloutRef, RunKind, StageApprovalRequest,
    member::MemberState,
    rollout::{Phase, Stage},
};
use crate::{
    base::{
        ClusterArn, Code, Finding, Minor, Outcome, Severity, StackName, StageName,
        text::{counted, listed},
    },
    cluster::Proven,
    report::result::{BYTES_MAX, SCHEMA_VERSION},
    state::Signal,
};

/// A successful execution's output, and as JSON a failed one's cause.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RolloutResult {
    pub summary: String,
    pub schema_version: u32,
    pub outcome: Outcome,
    /// Null for `current`.
    pub target_version: Option<Minor>,
    pub stages: Vec<StageRecord>,
    pub clusters: Vec<ClusterRecord>,
    pub findings: Vec<Finding>,
    pub report_uri: Option<String>,
    pub started_at: Timestamp,
    pub ended_at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resume_command: Option<String>,
    /// What its clusters have run, for `versionsFrom`. Only the stored report has it.
    #[serde(default, skip_serializing_if = "Proven::is_empty")]
    pub proven: Proven,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StageRecord {
    pub name: StageName,
    pub status: StageStatus,
    pub clusters: usize,
    pub succeeded: usize,
    pub failed: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approved_by: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Timestamp>,
    /// When its last run had ended, and only its bake was left.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upgraded_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub passed_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum StageStatus {
    /// It has not started.
    Pending,
    Running,
    Baking,
    Passed,
    Failed,
    /// The rollout ended in the middle of it.
    Stopped,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterRecord {
    pub arn: ClusterArn,
    pub stage: StageName,
    /// That of its latest run, so `Planned` if it was never started. Null while a run is under way, or before the first.
    pub outcome: Option<Outcome>,
    pub report_uri: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    /// Of its upgrade.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RolloutProgress {
    pub summary: String,
    pub stages: Vec<StageRecord>,
    pub clusters: Vec<ClusterRecord>,
    pub findings: Vec<Finding>,
    pub approval: Option<StageApprovalRequest>,
}

impl Rollout {
    pub fn progress(&self) -> RolloutProgress {
        let stage = self.stages.get(self.current).map_or("", |stage| stage.name.as_str());
        let running = listed(
            self.members.iter().filter(|member| member.running().is_some()).map(|member| self.name_of(&member.arn)),
        );
        let bake_end = self.request().ok().and_then(|request| self.bake_end(&request));
        let summary = match &self.phase {
            _ if self.is_ending() => format!("Stopping, once these runs have ended: {running}."),
            Phase::PlanningAll if self.members.is_empty() => "Finding the clusters.".to_owned(),
            Phase::PlanningAll => format!("Planning {}.", counted(self.members.len(), "cluster")),
            Phase::Replanning => format!("Planning stage {stage} with what the earlier stages have proved."),
            Phase::Approval(StageApprovalRequest { plan, expires, .. }) => {
                format!("Stage {stage} is waiting until {expires:.0} for approval of plan {plan}.")
            }
            Phase::Confirming => format!("Stage {stage} starts once the stage before it has been seen well."),
            Phase::Upgrading => format!("Stage {stage} is upgrading: {running}."),
            Phase::Baking => format!(
                "Stage {stage} is baking{}.",
                bake_end.map(|end| format!(" until about {end:.0}")).unwrap_or_default()
            ),
            Phase::Finished => "Making the report.".to_owned(),
        };
        RolloutProgress {
            summary,
            stages: self.stage_records(),
            clusters: self.cluster_records(),
            findings: self.findings(),
            approval: self.approval_request().cloned(),
        }
    }

    pub fn conclude(&self, stack: &StackName, now: Timestamp) -> RolloutResult {
        let (outcome, findings) = (self.outcome(), self.findings());
        let may_resume = matches!(outcome, Outcome::Failed | Outcome::Incomplete | Outcome::Blocked | Outcome::Busy);
        let is_dry_run = self.request().is_ok_and(|request| request.is_dry_run);
        RolloutResult {
            summary: self.summary(outcome, &findings),
            schema_version: SCHEMA_VERSION,
            outcome,
            target_version: self.target,
            stages: self.stage_records(),
            clusters: self.cluster_records(),
            findings,
            report_uri: None,
            started_at: self.root.started_at,
            ended_at: now,
            resume_command: (may_resume && !is_dry_run)
                .then(|| RolloutRef { root: &self.root, stack }.command("resume", "")),
            proven: Proven::default(),
        }
    }

    fn with_outcome(&self, outcome: Outcome) -> usize {
        self.members.iter().filter(|member| member.outcome() == Some(outcome)).count()
    }

    fn outcome(&self) -> Outcome {
        let has_passed = self.stages.iter().all(|stage| stage.passed_at.is_some());
        match &self.ending {
            Some(ending) => ending.outcome,
            None if self.with_outcome(Outcome::UpToDate) == self.members.len() => Outcome::UpToDate,
            None if !has_passed => Outcome::Planned,
            None if self.members.iter().all(|member| member.state == MemberState::AtTarget) => Outcome::Upgraded,
            None => Outcome::Incomplete,
        }
    }

    pub(super) fn goal(&self) -> String {
        self.target.map_or("their own versions' latest images and add-ons".to_owned(), |version| version.to_string())
    }

    fn summary(&self, outcome: Outcome, findings: &[Finding]) -> String {
        let (all, stages, goal) =
            (counted(self.members.len(), "cluster"), counted(self.stages.len(), "stage"), self.goal());
        let upgraded = self.with_outcome(Outcome::Upgraded);
        let causes: Vec<_> =
            findings.iter().filter(|it| it.is_blocker()).take(2).map(|it| it.message.as_str()).collect();
        let untouched = self.stages.iter().filter(|stage| stage.started_at.is_none()).map(|stage| &stage.name);
        match outcome {
            Outcome::UpToDate => format!("Nothing needs doing in {all}."),
            Outcome::Planned => {
                format!("{} of {all} would be upgraded to {goal}, in {stages}.", self.with_outcome(Outcome::Planned))
            }
            Outcome::Upgraded => format!(
                "Upgraded {upgraded} of {all} to {goal}, in {stages}.{}",
                if upgraded < self.members.len() { " The rest were up to date." } else { "" }
            ),
            Outcome::Incomplete => {
                let failed = self.members.iter().filter(|member| member.state == MemberState::Failed);
                format!(
                    "Upgraded {upgraded} of {all} to {goal}. Every stage passed, without {}.",
                    listed(failed.map(|member| self.name_of(&member.arn)))
                )
            }
            _ if untouched.clone().count() == self.stages.len() => {
                format!("{} No cluster was changed.", causes.join(" "))
            }
            _ if untouched.clone().count() == 0 => causes.join(" "),
            _ => format!("{} Stages that were not started: {}.", causes.join(" "), listed(untouched)),
        }
    }

    /// The rollout's own, and then its clusters'.
    fn findings(&self) -> Vec<Finding> {
        let mut findings = Vec::from_iter(self.ending.iter().flat_map(|ending| ending.findings.clone()));
        for (index, stage) in self.stages.iter().enumerate() {
            let failed = self.count(index, &MemberState::Failed);
            if failed > 0 && !stage.has_failed {
                let message = format!(
                    "Stage {} has {} that did not succeed, which its `maxFailures` allows.",
                    stage.name,
                    counted(failed, "cluster")
                );
                findings.push(Code::StageTolerated.warning(
                    format!("stage/{}", stage.name),
                    message,
                    self.remedy_for_failed_clusters(),
                ));
            }
            findings.extend(self.findings_of(index));
        }
        findings.sort_by_key(|finding| finding.severity);
        findings
    }

    pub(super) fn remedy_for_failed_clusters(&self) -> &'static str {
        if self.request().is_ok_and(|request| request.is_dry_run) {
            "Fix what their findings name, and plan the rollout again."
        } else {
            "Fix what their findings name, and resume the rollout."
        }
    }

    pub(super) fn findings_of(&self, stage: usize) -> Vec<Finding> {
        let has_failed = self.stages.get(stage).is_some_and(|stage| stage.has_failed);
        let mut findings = Vec::new();
        for member in self.members_of(stage) {
            let severity =
                if has_failed && member.state == MemberState::Failed { Severity::Blocker } else { Severity::Warning };
            for it in member.last_run.iter().flat_map(|run| &run.findings) {
                let (resource, message) = (
                    format!("{}/{}", member.arn, it.resource),
                    format!("{}: {}", self.name_of(&member.arn), it.message),
                );
                findings.push(it.code.finding(it.severity.max(severity), resource, message, &it.remedy));
            }
        }
        findings
    }

    fn stage_records(&self) -> Vec<StageRecord> {
        let record = |(index, stage): (usize, &Stage)| StageRecord {
            name: stage.name.clone(),
            status: match stage {
                Stage { has_failed: true, .. } => StageStatus::Failed,
                Stage { passed_at: Some(_), .. } => StageStatus::Passed,
                Stage { started_at: None, .. } => StageStatus::Pending,
                _ if self.is_ending() => StageStatus::Stopped,
                Stage { upgraded_at: Some(_), .. } => StageStatus::Baking,
                _ => StageStatus::Running,
            },
            clusters: self.members_of(index).count(),
            succeeded: self.count(index, &MemberState::AtTarget),
            failed: self.count(index, &MemberState::Failed),
            approved_by: stage.approval.as_ref().map(|Signal { by, .. }| crate::base::text::clipped(by, 200)),
            started_at: stage.started_at,
            upgraded_at: stage.upgraded_at,
            passed_at: stage.passed_at,
        };
        self.stages.iter().enumerate().map(record).collect()
    }

    fn cluster_records(&self) -> Vec<ClusterRecord> {
        let record = |member: &Member| {
            let running = if let MemberState::Running(run) = &member.state { Some(run) } else { None };
            let ended = member.last_run.as_ref().filter(|_| running.is_none());
            let upgrade = ended.filter(|run| run.kind == RunKind::Upgrade);
            Some(ClusterRecord {
                arn: member.arn.clone(),
                stage: self.stages.get(member.stage)?.name.clone(),
                outcome: ended.map(|run| run.outcome),
                report_uri: ended.and_then(|run| run.report_uri.clone()),
                summary: ended
                    .map(|run| run.summary.clone())
                    .or(running.map(|run| format!("Its run {} is under way.", run.name))),
                started_at: upgrade
                    .map(|run| run.started_at)
                    .or(running.filter(|run| run.kind == RunKind::Upgrade).map(|run| run.since)),
                ended_at: upgrade.map(|run| run.ended_at),
            })
        };
        self.members.iter().filter_map(record).collect()
    }
}

impl RolloutResult {
    /// Fits it in a failure's cause. What went well is dropped first, and the stages' counts stay.
    #[must_use]
    pub fn bounded(mut self) -> Self {
        self.proven = Proven::default();
        if size(&self) <= BYTES_MAX {
            return self;
        }
        let (mut clusters, findings) = (std::mem::take(&mut self.clusters), std::mem::take(&mut self.findings));
        let (cluster_count, finding_count) = (clusters.len(), findings.len());
        for cluster in &mut clusters {
            (cluster.summary, cluster.started_at, cluster.ended_at) = (None, None, None);
        }
        clusters.sort_by_key(|cluster| cluster.outcome.is_some_and(|outcome| outcome.exit_code() == 0));
        let notice_bytes = 500;
        self.findings = fitting(findings, BYTES_MAX.saturating_sub(size(&self)) / 3);
        self.clusters = fitting(clusters, BYTES_MAX.saturating_sub(size(&self) + notice_bytes));
        let (clusters, findings) = (
            counted(cluster_count - self.clusters.len(), "cluster"),
            counted(finding_count - self.findings.len(), "finding"),
        );
        let message = format!("{clusters}, {findings} and the clusters' summaries did not fit here.");
        self.findings.push(Code::FindingsOmitted.info("result", message, "Read them all at `reportUri`."));
        self
    }
}

fn size(value: &impl Serialize) -> usize {
    serde_json::to_string(value).map_or(BYTES_MAX, |json| json.len())
}

/// The first `items`, as many as fit in so many bytes of a JSON list.
fn fitting<T: Serialize>(items: Vec<T>, bytes: usize) -> Vec<T> {
    let mut used = 0;
    let fits = |item: &T| {
        used += size(item) + 1;
        used <= bytes
    };
    items.into_iter().take_while(fits).collect()
}
