//! A rollout as it is stored between its steps, and what the steps read from it and tell it.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{AccessGap, BakeStatus, Member, News, RunKind, member::MemberState};
use crate::{
    base::{Class, ClusterArn, Code, Error, Finding, Location, Minor, Outcome, PlanHash, Result, StageName},
    report::result::RunResult,
    request::{
        self, PARENT, REPORTS_MAX, Request,
        fleet::{self, FleetRequest},
    },
    state::{ApprovalStatus, Ending, Root, Signal},
};

/// After this long, a run that Step Functions does not know was never started.
const START_LAG_MAX: SignedDuration = SignedDuration::from_mins(2);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    pub root: Root,
    /// The execution's, as it was written.
    pub input: Value,
    /// `None` for `current`, with which each cluster stays on its own.
    pub target: Option<Minor>,
    pub(super) stages: Vec<Stage>,
    pub(super) members: Vec<Member>,
    /// The index of the stage that `phase` is about.
    pub(super) current: usize,
    pub(super) phase: Phase,
    /// Once it is set, nothing more is started.
    pub(super) ending: Option<Ending>,
    /// When a run last began or ended, or a phase did.
    pub(super) moved_at: Timestamp,
    /// Whether people have been told of it, and so wait for its end.
    pub(super) is_announced: bool,
    /// What has yet to be sent, each with how often that has failed.
    pub(super) outbox: Vec<(News, u8)>,
    /// What this step has to say.
    #[serde(skip)]
    pub(super) notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Phase {
    /// A dry run of every cluster.
    PlanningAll,
    /// Dry runs of a later stage, with what the earlier ones have proved.
    Replanning,
    Approval(StageApprovalRequest),
    /// A last look at the stage before, which may have gone wrong since it passed.
    Confirming,
    Upgrading,
    Baking,
    Finished,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Stage {
    pub(super) name: StageName,
    /// The report that has what the earlier stages proved.
    pub(super) versions_from: Option<String>,
    pub(super) approval: Option<Signal>,
    pub(super) started_at: Option<Timestamp>,
    pub(super) upgraded_at: Option<Timestamp>,
    /// Each of its clusters needs a good look from then on: first to end its bake, and again to let the next stage start.
    pub(super) closing_since: Option<Timestamp>,
    pub(super) passed_at: Option<Timestamp>,
    pub(super) has_failed: bool,
    #[serde(default)]
    pub(super) has_told_of_failure: bool,
}

/// What a rollout is waiting to have approved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StageApprovalRequest {
    pub stage: StageName,
    /// Stands for the plans of all its clusters.
    pub plan: PlanHash,
    pub expires: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StageDecision {
    pub ask: StageApprovalRequest,
    pub decision: ApprovalStatus,
    pub signal: Signal,
}

impl Stage {
    pub(super) fn named(name: StageName) -> Self {
        Self {
            name,
            versions_from: None,
            approval: None,
            started_at: None,
            upgraded_at: None,
            closing_since: None,
            passed_at: None,
            has_failed: false,
            has_told_of_failure: false,
        }
    }
}

impl Rollout {
    /// With no stages yet.
    pub fn new(root: Root, input: Value) -> Self {
        Self {
            moved_at: root.started_at,
            root,
            input,
            target: None,
            stages: Vec::new(),
            members: Vec::new(),
            current: 0,
            phase: Phase::PlanningAll,
            ending: None,
            is_announced: false,
            outbox: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// Where a cluster that is given by name alone is.
    pub fn home(&self) -> Result<Location> {
        self.root.execution.location().ok_or_else(|| Class::Unexpected.error("the execution's ARN names no region"))
    }

    /// For the steps after the first, which has found it valid.
    pub fn request(&self) -> Result<FleetRequest> {
        fleet::parse(&self.input, &self.home()?).map_err(|_| Class::Unexpected.error("the request was valid once"))
    }

    pub fn members(&self) -> &[Member] {
        &self.members
    }

    pub(super) fn members_of(&self, stage: usize) -> impl Iterator<Item = &Member> + Clone {
        self.members.iter().filter(move |member| member.stage == stage)
    }

    pub(super) fn count(&self, stage: usize, state: &MemberState) -> usize {
        self.members_of(stage).filter(|member| member.state == *state).count()
    }

    /// With its account and region, unless those are the deployment's.
    pub(super) fn name_of(&self, ClusterArn { name, location }: &ClusterArn) -> String {
        if self.root.execution.location().as_ref() == Some(location) {
            name.clone()
        } else {
            format!("{name} ({}, {})", location.account, location.region)
        }
    }

    pub fn is_ending(&self) -> bool {
        self.ending.is_some()
    }

    pub fn approval_request(&self) -> Option<&StageApprovalRequest> {
        match &self.phase {
            Phase::Approval(ask) if self.ending.is_none() => Some(ask),
            _ => None,
        }
    }

    /// Has the rollout start nothing more. A failure outranks an earlier stop.
    pub fn stop(&mut self, outcome: Outcome, findings: impl IntoIterator<Item = Finding>) {
        let ending = self.ending.get_or_insert(Ending { outcome, findings: Vec::new() });
        if outcome == Outcome::Failed {
            ending.outcome = outcome;
        }
        ending.findings.extend(findings);
    }

    /// For a step whose retries have run out.
    pub fn give_up(&mut self, error: &Error) {
        let message = format!("A step of the rollout failed: {error}");
        let remedy = "Fix that, and resume the rollout. The runs that were under way go on by themselves.";
        self.stop(Outcome::Failed, [Code::StepFailed.blocker("rollout", message, remedy)]);
    }

    /// `status` is Step Functions', such as `ABORTED`.
    pub fn cut_short(&mut self, status: &str) {
        let remedy = "The runs that were under way go on by themselves. Resume the rollout to do the rest.";
        self.is_announced = true;
        self.stop(
            Outcome::Failed,
            [Code::Aborted.blocker("rollout", format!("The execution ended as {status}."), remedy)],
        );
    }

    /// The input of the member's present or latest run.
    pub fn input_for(&self, request: &FleetRequest, member: &Member) -> Value {
        let mut keys = request.keys_for(member.stage, &member.arn);
        if let Some(uri) = self.stages.get(member.stage).and_then(|stage| stage.versions_from.as_ref()) {
            fleet::add_versions_from(&mut keys, uri, REPORTS_MAX);
        }
        let target = self.target.map_or("current".to_owned(), |version| version.to_string());
        let mut input = serde_json::Map::from_iter([
            ("cluster".to_owned(), json!(member.arn)),
            ("targetVersion".to_owned(), target.into()),
        ]);
        if matches!(member.running(), Some((_, RunKind::DryRun))) {
            input.insert("dryRun".to_owned(), true.into());
        }
        input.extend(keys);
        input.insert(PARENT.to_owned(), json!(self.root.execution));
        input.into()
    }

    pub fn request_for(&self, request: &FleetRequest, member: &Member) -> Result<Request> {
        request::parse_again(&self.input_for(request, member), &self.home()?)
    }

    fn member_mut(&mut self, cluster: &ClusterArn) -> Option<&mut Member> {
        self.members.iter_mut().find(|member| member.arn == *cluster)
    }

    /// An execution that was cut short has only its `status`.
    pub fn note_end(&mut self, cluster: &ClusterArn, result: Option<&RunResult>, status: &str, at: Timestamp) {
        let (name, Some(member)) = (self.name_of(cluster), self.member_mut(cluster)) else { return };
        member.end_run(result, status, at);
        let told = member.last_run.as_ref().filter(|run| run.kind == RunKind::Upgrade || run.outcome.exit_code() != 0);
        let note = told.map(|run| format!("{name}: {}.", run.outcome));
        self.notes.extend(note);
        self.moved_at = self.moved_at.max(at);
    }

    /// For a cluster whose dry run has just found nothing to do, although some run still has its lock. Only a real run waits for that one.
    pub fn note_locked(&mut self, cluster: &ClusterArn) {
        if let Some(member) = self.member_mut(cluster) {
            member.state = MemberState::Planned;
        }
    }

    /// For a cluster whose dry run has just passed, although its real run would be refused.
    pub fn note_missing_access(
        &mut self,
        request: &FleetRequest,
        cluster: &ClusterArn,
        gap: &AccessGap,
        now: Timestamp,
    ) -> Result<()> {
        let Some(member) = self.members.iter().find(|member| member.arn == *cluster) else { return Ok(()) };
        let (finding, asked) = (gap.finding(), self.request_for(request, member)?);
        if !asked.waives(finding.code, &finding.resource, now)
            && let Some(member) = self.member_mut(cluster)
        {
            member.fail(Outcome::Blocked, vec![finding]);
        }
        Ok(())
    }

    /// For a run that Step Functions does not know. A rollout that is ending will not start it.
    pub fn note_unstarted(&mut self, cluster: &ClusterArn, now: Timestamp) {
        if self.ending.is_some()
            && let Some(member) = self.member_mut(cluster)
            && matches!(&member.state, MemberState::Running(run) if now.duration_since(run.since) >= START_LAG_MAX)
        {
            member.state = MemberState::Unplanned;
        }
    }

    /// For a run that is being told to stop, and whose end is therefore no failure.
    pub fn call_off(&mut self, cluster: &ClusterArn) {
        if let Some(Member { state: MemberState::Running(run), .. }) = self.member_mut(cluster) {
            run.is_called_off = true;
        }
    }

    pub fn note_look(&mut self, cluster: &ClusterArn, look: Result<BakeStatus, Vec<Finding>>) {
        let (name, Some(member)) = (self.name_of(cluster), self.member_mut(cluster)) else { return };
        match look {
            Ok(status) => member.bake = Some(status),
            Err(causes) => {
                member.fail_bake(&causes);
                self.notes.extend(causes.first().map(|cause| format!("{name} has failed its bake. {}", cause.message)));
            }
        }
    }

    /// The stage that is about to be planned again, if it has yet to be given the earlier stages' versions.
    pub fn stage_lacking_versions(&self) -> Option<usize> {
        let stage = self.stages.get(self.current)?;
        (self.phase == Phase::Replanning && stage.versions_from.is_none()).then_some(self.current)
    }

    pub fn give_versions(&mut self, stage: usize, uri: String) {
        if let Some(stage) = self.stages.get_mut(stage) {
            stage.versions_from = Some(uri);
        }
    }

    /// The reports of the clusters that are on their target, in the stages before `stage`.
    pub fn reports_before(&self, stage: usize) -> Vec<&str> {
        let proving =
            self.members.iter().filter(|member| member.stage < stage && member.state == MemberState::AtTarget);
        proving.filter_map(Member::report_uri).collect()
    }

    /// The same for every stage that has been reached.
    pub fn reports_so_far(&self) -> Vec<&str> {
        self.reports_before(self.current + 1)
    }

    pub fn take_note(&mut self) -> String {
        std::mem::take(&mut self.notes).join(" ")
    }
}
