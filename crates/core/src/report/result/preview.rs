//! What `stepup plan` says: the result that a dry run would give, with the steps even when they are blocked.

use serde::Serialize;

use super::{
    HookRecord, RunResult, SCHEMA_VERSION,
    conclude::{cause, planned_records},
    leftovers::{leftovers, nodes_left_old},
};
use crate::{
    base::{
        Finding, Minor, Outcome,
        text::{counted, spoken},
    },
    cluster::{Proven, Snapshot, Versions},
    planner::StaleSources,
    report::{dates, estimate},
    request::Request,
    state::Plan,
};

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    #[serde(flatten)]
    pub result: RunResult,
    pub target_version: Option<Minor>,
    /// From typical durations, without waits for insights, a busy EKS, a window or an approval.
    pub estimated_seconds: Option<i64>,
}

impl Preview {
    pub fn of(plan: &Plan, request: &Request, live: &Snapshot) -> Self {
        let (cluster, Plan { from, target, .. }) = (&request.cluster.name, plan);
        let old = if plan.legs.is_empty() { leftovers(request, plan, &[], live) } else { Vec::new() };
        let outcome = match plan.is_blocked() {
            true => Outcome::Blocked,
            false if plan.legs.is_empty() && old.is_empty() => Outcome::UpToDate,
            false => Outcome::Planned,
        };
        let Self { mut result, .. } = Self::ended(Some(cluster), outcome, [plan.findings.clone(), old].concat());
        result.changes = planned_records(plan);
        result.expected_end = plan.dates.as_ref().map(|dates| dates.end);
        (result.from_version, result.to_version) = (Some(*from), Some(*from));
        let location = request.cluster.location.clone();
        (result.account, result.region) = (Some(location.account), Some(location.region));
        result.hooks = HookRecord::planned(plan);
        result.versions = plan.versions_after(Versions::of(live));
        result.source_updates = StaleSources::planned(plan).updates();

        let (changes, duration) = (counted(result.changes.len(), "change"), estimate::duration(plan));
        let goal = if plan.is_nodes_only {
            format!("take the nodes and add-ons of {cluster} back")
        } else if from == target {
            format!("bring {cluster} up to date at {from}")
        } else {
            format!("take {cluster} from {from} to {target}")
        };
        let end = dates::ending(plan).map(|sentence| format!(" {sentence}")).unwrap_or_default();
        let work = format!("{changes} would {goal} in about {}.{end}", spoken(duration));
        result.summary = match outcome {
            Outcome::UpToDate if let Some(old) = nodes_left_old(plan, live) => {
                format!("{cluster} has nothing at {from} that this request would change. {old}")
            }
            Outcome::UpToDate => format!("{cluster} is up to date at {from}."),
            Outcome::Blocked => format!("{work} But a run would be blocked. {}", cause(&result)),
            _ => work,
        };
        Self { result, target_version: Some(*target), estimated_seconds: Some(duration.as_secs()) }
    }

    /// For a request that gets no plan.
    pub fn ended(cluster: Option<&str>, outcome: Outcome, mut findings: Vec<Finding>) -> Self {
        findings.sort_by_key(|finding| finding.severity);
        let mut result = RunResult {
            summary: String::new(),
            schema_version: SCHEMA_VERSION,
            outcome,
            cluster: cluster.map(str::to_owned),
            account: None,
            region: None,
            source_updates: Vec::new(),
            resume_command: None,
            availability: None,
            hooks: Vec::new(),
            versions: Versions::default(),
            from_version: None,
            to_version: None,
            changes: Vec::new(),
            findings,
            report_uri: None,
            started_at: None,
            ended_at: None,
            approvals: Vec::new(),
            expected_end: None,
            proven: Proven::default(),
        };
        result.summary = cause(&result);
        Self { result, target_version: None, estimated_seconds: None }
    }
}
