//! From everything known at the end of a run to its outcome, summary and findings.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::Value;

use super::{
    Availability, ChangeRecord, ChangeStatus, HookRecord, PlannedRollback, RunResult, SCHEMA_VERSION, left_behind,
    leftovers::{leftovers, nodes_left_old},
    resume, way_back,
};
use crate::{
    base::{
        Code, Direction, Error, Finding, Minor, Outcome, Severity, StackName,
        text::{counted, listed, spoken},
    },
    change::Change,
    cluster::{Pool, Proven, Resource, Snapshot, Versions},
    planner::{StaleSources, unknown_cluster},
    report::dates,
    request::{Mode, Request},
    state::{Activity, Ending, Entry, Journal, Plan, Progress, Run, Watch},
};

pub struct Evidence<'a> {
    pub run: &'a Run,
    /// The execution's input, as it was written.
    pub input: &'a Value,
    /// The deployment's, for commands.
    pub stack: &'a StackName,
    pub request: Option<&'a Request>,
    pub plan: Option<&'a Plan>,
    pub journal: &'a Journal,
    /// If not, `journal` is an empty one.
    pub is_journal_read: bool,
    pub control_plane: Option<Minor>,
    pub live: Option<&'a Snapshot>,
    /// This run's, with its last look in it.
    pub watch: Option<&'a Watch>,
    /// Those of [`Self::rollbacks`] that could be planned.
    pub planned_rollbacks: &'a [PlannedRollback],
    /// The live ones. Empty if they could not all be read.
    pub versions: &'a Versions,
    /// Why some of the above is missing.
    pub unreadable: &'a [Error],
    pub now: Timestamp,
}

pub fn conclude(evidence: &Evidence<'_>) -> RunResult {
    let Evidence { run, request, plan, .. } = *evidence;
    let entries: Vec<_> = evidence.journal.of(&run.root.execution).collect();
    let (outcome, verdict) = judge(evidence, &entries);

    let mut findings = Vec::from_iter(run.ending.iter().flat_map(|ending| ending.findings.clone()));
    if let (Some(version), Some(live)) = (run.sent_back_to, evidence.live) {
        add_skew(&mut findings, version, live);
    }
    findings.extend(entries.iter().flat_map(|entry| findings_of(entry)));
    findings.extend(run.warnings.iter().filter(|warning| still_holds(warning, evidence, outcome)).cloned());
    findings.extend(verdict);
    findings.extend(left_behind::hold_findings(evidence));
    findings.extend(plan.iter().flat_map(|plan| planned_findings(plan, &entries, outcome)));
    let stale = plan.map(|plan| stale_sources(plan, &entries, outcome)).unwrap_or_default();
    findings.extend(stale.findings());
    let (offers, rollback_commands) = way_back::offers(evidence);
    findings.extend(offers);
    findings.sort_by_key(|finding| finding.severity);

    let changes: Vec<_> = match (outcome, plan) {
        (Outcome::Planned, Some(plan)) => planned_records(plan),
        _ => entries.iter().filter_map(|entry| record_of(entry)).collect(),
    };
    let hooks = match (outcome, plan) {
        (Outcome::Planned, Some(plan)) => HookRecord::planned(plan),
        _ => HookRecord::called(evidence.journal, &run.root.execution),
    };
    let versions = match (outcome, plan) {
        (Outcome::Planned, Some(plan)) if !evidence.versions.is_empty() => {
            plan.versions_after(evidence.versions.clone())
        }
        _ => evidence.versions.clone(),
    };
    let availability = match (evidence.watch, plan) {
        (Some(watch), Some(plan)) if !changes.is_empty() && evidence.unreadable.is_empty() => {
            Availability::of(watch, &plan.controls)
        }
        _ => None,
    };
    let mut result = RunResult {
        summary: String::new(),
        schema_version: SCHEMA_VERSION,
        outcome,
        cluster: request.map(|request| request.cluster.name.clone()),
        account: request.map(|request| request.cluster.location.account.clone()),
        region: request.map(|request| request.cluster.location.region.clone()),
        source_updates: stale.updates(),
        resume_command: None,
        availability,
        hooks,
        versions,
        from_version: run.from_version,
        to_version: evidence.control_plane,
        changes,
        findings,
        report_uri: None,
        started_at: Some(run.root.started_at),
        ended_at: Some(evidence.now),
        approvals: run.approvals.clone(),
        proven: Proven::default(),
        expected_end: plan.filter(|_| outcome == Outcome::Planned).and_then(|plan| Some(plan.dates.as_ref()?.end)),
    };
    let emptied = result.findings.iter().filter(|it| it.code == Code::GroupEmptied).map(|it| it.message.clone());
    let end = plan.filter(|_| outcome == Outcome::Planned).and_then(dates::ending);
    result.summary = [Some(summary(&result, evidence)), end, what_stays(outcome, evidence)]
        .into_iter()
        .flatten()
        .chain(emptied)
        .collect::<Vec<_>>()
        .join(" ");
    way_back::point_out(&mut result, &rollback_commands, evidence);
    if matches!(outcome, Outcome::Failed | Outcome::Incomplete | Outcome::Blocked | Outcome::Busy) {
        resume::add_commands(&mut result, evidence);
    }
    result
}

/// The outcome, and the findings that only the final look at the cluster can give.
fn judge(evidence: &Evidence<'_>, entries: &[&Entry]) -> (Outcome, Vec<Finding>) {
    let ended_as = evidence.run.ending.as_ref().map(|ending| ending.outcome);
    let left = left_behind::findings(evidence);
    if let Some(request) = evidence.request
        && request.mode == Mode::Cleanup
    {
        // A deleted cluster can have left something behind. One that no run has ever seen is a typing mistake.
        if evidence.control_plane.is_none() && evidence.unreadable.is_empty() && *evidence.journal == Journal::default()
        {
            return (Outcome::Invalid, vec![unknown_cluster(&request.cluster, None)]);
        }
        return (ended_as.unwrap_or(if left.is_empty() { Outcome::CleanedUp } else { Outcome::Incomplete }), left);
    }
    let (Some(request), Some(plan), Some(live), []) =
        (evidence.request, evidence.plan, evidence.live, evidence.unreadable)
    else {
        let report = if ended_as.is_some() { Code::warning } else { Code::blocker };
        let unknown = evidence.unreadable.iter().map(|error| {
            let message = format!("The final state could not be read: {error}");
            report(Code::StateUnknown, "run", message, "Run again, which changes only what is still old.")
        });
        return (ended_as.unwrap_or(Outcome::Failed), unknown.chain(left).collect());
    };

    let has_changed = entries.iter().any(|entry| record_of(entry).is_some());
    let old = [left.clone(), leftovers(request, plan, entries, live)].concat();
    if let Some(outcome) = ended_as {
        // Missing access that is found before the first change has blocked the run, not failed it.
        let lacks_access = |ending: &Ending| {
            ending.findings.iter().any(|it| matches!(it.code, Code::AccessDenied | Code::ClusterUnreachable))
        };
        let is_blocked = entries.is_empty() && evidence.run.ending.as_ref().is_some_and(lacks_access);
        return (if is_blocked { Outcome::Blocked } else { outcome }, if has_changed { old } else { left });
    }

    // A rollback goes round the stacks, so an override that is still in one is drift like the rest.
    let is_back = plan.direction == Direction::Back && !plan.legs.is_empty();
    let tolerated = if is_back { evidence.journal.cleanups.overrides().len() } else { 0 };
    match old.len() <= tolerated {
        false if request.mode == Mode::DryRun => (Outcome::Planned, old),
        false => (Outcome::Incomplete, old),
        true if is_back => (Outcome::RolledBack, old),
        true => (if has_changed { Outcome::Upgraded } else { Outcome::UpToDate }, Vec::new()),
    }
}

/// By what was really changed or, in a dry run, by what would be.
fn stale_sources(plan: &Plan, entries: &[&Entry], outcome: Outcome) -> StaleSources {
    if outcome == Outcome::Planned {
        return StaleSources::planned(plan);
    }
    let own = entries.iter().copied().filter(|entry| entry.slot.is_some());
    let made = own.clone().filter(|entry| match record_of(entry).map(|it| it.status) {
        // A pin that has been proven stays moved when its roll stops.
        Some(ChangeStatus::Failed) => entry.change.pool().is_some(),
        Some(ChangeStatus::Undone) => entry.change.pool().is_none(),
        status => status.is_some(),
    });
    StaleSources::of(plan, made.map(|entry| &entry.change), own.flat_map(Entry::template_edits))
}

/// The end of support for the version that the run found matters only if the cluster stays on it.
fn still_holds(warning: &Finding, &Evidence { run, plan, control_plane, .. }: &Evidence<'_>, outcome: Outcome) -> bool {
    if warning.code != Code::SupportEnding {
        return true;
    }
    let is_repeated = plan.is_some_and(|plan| plan.findings.iter().any(|it| it.message == warning.message));
    control_plane == run.from_version && outcome != Outcome::Planned && !is_repeated
}

/// The plan's findings that still hold.
fn planned_findings(plan: &Plan, entries: &[&Entry], outcome: Outcome) -> Vec<Finding> {
    let mut findings = plan.findings.clone();
    findings.retain(|it| it.is_blocker() || !matches!(it.code, Code::SourceStale | Code::StackDrift));
    if outcome != Outcome::Planned {
        // The plan's guess at held nodes gives way to what the run met.
        let has_met = |it: &Finding| {
            entries.iter().any(|entry| !entry.is_open() && entry.change.resource().to_string() == it.resource)
        };
        let has_followed = |it: &Finding| {
            let reached_target =
                |entry: &&Entry| entry.has_succeeded() && entry.change.pool().is_some_and(|it| it.to == plan.target);
            entries
                .iter()
                .copied()
                .filter(reached_target)
                .any(|entry| entry.change.resource().to_string() == it.resource)
        };
        findings.retain(|it| match it.code {
            Code::RollbackAvailable => false,
            Code::NodeHeld => !has_met(it),
            Code::PoolHeld => !has_followed(it),
            _ => true,
        });
    }
    findings
}

fn findings_of(entry: &Entry) -> Vec<Finding> {
    let mut findings = entry.findings.clone();
    if entry.slot.is_none() {
        // The run planned afresh after an update that it only tracked, so that update's failure is not this run's.
        for finding in findings.iter_mut() {
            finding.severity = finding.severity.max(Severity::Warning);
        }
    }
    let state = match &entry.progress {
        Progress::Active(activity) => activity.unfinished(),
        Progress::Intended => Some("may have started: the call's answer never came".to_owned()),
        _ => None,
    };
    let Some(state) = state else { return findings };
    let remedy = "Run again: the new run follows it to its end, then does the rest.";
    findings.push(Code::StillRunning.blocker(entry.change.resource(), format!("{} {state}.", entry.change), remedy));
    findings
}

pub(super) fn record(change: &Change, status: ChangeStatus) -> ChangeRecord {
    let resource = change.resource().to_string();
    ChangeRecord {
        resource,
        from: change.before(),
        to: change.after(),
        status,
        started_at: None,
        ended_at: None,
        expected_start: None,
    }
}

pub(super) fn planned_records(plan: &Plan) -> Vec<ChangeRecord> {
    let start = |index| plan.dates.as_ref()?.starts.get(index).copied();
    let dated =
        |(index, change)| ChangeRecord { expected_start: start(index), ..record(change, ChangeStatus::Planned) };
    plan.changes().enumerate().map(dated).collect()
}

pub(super) fn record_of(entry: &Entry) -> Option<ChangeRecord> {
    let status = match entry.progress {
        Progress::Paused if entry.has_rolled_part_of_a_pool() => ChangeStatus::Failed,
        Progress::Planned
        | Progress::Paused
        | Progress::Active(Activity::Canary | Activity::WidthUpdate { .. })
        | Progress::Intended
        | Progress::Deferred
        | Progress::Unneeded
        | Progress::Dropped => {
            return None;
        }
        // Someone else's update of a setting, which this run only waited for.
        _ if entry.slot.is_none() && entry.change.before() == entry.change.after() => return None,
        Progress::Active(_) => ChangeStatus::Running,
        // Karpenter and Auto Mode go on by themselves.
        Progress::Lapsed if entry.change.resource() != Resource::Pool(Pool::Fargate) => ChangeStatus::Running,
        Progress::Applied | Progress::Confirmed => ChangeStatus::Done,
        Progress::Failed | Progress::Lapsed => ChangeStatus::Failed,
        Progress::Undone => ChangeStatus::Undone,
    };
    let ended_at = (status != ChangeStatus::Running).then_some(entry.updated_at);
    Some(ChangeRecord { started_at: Some(entry.began_at), ended_at, ..record(&entry.change, status) })
}

/// The nodes that stay held or, after a success, old.
fn what_stays(outcome: Outcome, evidence: &Evidence<'_>) -> Option<String> {
    let held = left_behind::kept_holds(evidence);
    if !held.is_empty() {
        return Some(format!("The old nodes of {} stay held until `stepup resume` or `stepup cleanup`.", listed(held)));
    }
    let has_finished = matches!(outcome, Outcome::Upgraded | Outcome::UpToDate | Outcome::Incomplete);
    evidence.plan.zip(evidence.live).filter(|_| has_finished).and_then(|(plan, live)| nodes_left_old(plan, live))
}

fn summary(result: &RunResult, evidence: &Evidence<'_>) -> String {
    let is_all_new = what_stays(result.outcome, evidence).is_none();
    let cluster = result.cluster.as_deref().unwrap_or("The cluster");
    let version = |version: Option<Minor>| version.map_or_else(|| "an unknown version".to_owned(), |it| it.to_string());
    let (from, to) = (version(result.from_version), version(result.to_version));
    let changes = counted(result.changes.len(), "change");
    let took = spoken(evidence.now.duration_since(evidence.run.root.started_at));
    let target = version(evidence.plan.map(|plan| plan.target));
    let (cause, work) = (cause(result), evidence.request.map_or("upgrade", Request::noun));
    let nothing =
        if evidence.run.has_cleaned_up { "It only cleaned up after an earlier run." } else { "Nothing was changed." };
    let account = account_of(result, nothing);
    match result.outcome {
        Outcome::Upgraded if from == to && !is_all_new => format!("Made {changes} to {cluster} at {to} in {took}."),
        Outcome::Upgraded if from == to => format!("Brought {cluster} up to date at {to}: {changes} in {took}."),
        Outcome::Upgraded => format!("Upgraded {cluster} from {from} to {to}: {changes} in {took}."),
        Outcome::RolledBack if evidence.request.is_some_and(Request::is_nodes_only) => {
            format!(
                "The nodes and add-ons of {cluster} are back as they were before the last upgrade: {changes} in {took}. The control plane stays at {to}."
            )
        }
        Outcome::RolledBack if from == to => format!("{cluster} is back at {to}, and its API servers agree."),
        Outcome::RolledBack => format!("Rolled {cluster} back from {from} to {to}: {changes} in {took}."),
        Outcome::CleanedUp if evidence.run.has_cleaned_up => {
            let cleaned = result.findings.iter().filter(|it| it.code == Code::CleanedUp).map(|it| &it.resource);
            let rest = if is_all_new { " Nothing temporary is left." } else { "" };
            format!("Cleaned up {cluster} in {took}: {}.{rest}", listed(distinct(&Vec::from_iter(cleaned))))
        }
        Outcome::CleanedUp if !is_all_new => format!("{cluster} had nothing else to clean up."),
        Outcome::CleanedUp => format!("{cluster} had nothing temporary to clean up."),
        Outcome::UpToDate if evidence.plan.is_none() && evidence.run.has_cleaned_up => format!("{cause} {nothing}"),
        Outcome::UpToDate if evidence.plan.is_none() => format!("{cluster} was left as it is. {cause}"),
        Outcome::UpToDate if !is_all_new => {
            format!("{cluster} has nothing at {to} that this request would change. {nothing}")
        }
        Outcome::UpToDate => format!("{cluster} is up to date at {to}. {nothing}"),
        Outcome::Planned if evidence.request.is_some_and(Request::is_nodes_only) => {
            format!("Planned {changes} to take the nodes and add-ons of {cluster} back. Nothing was changed.")
        }
        Outcome::Planned if from == target => {
            format!("Planned {changes} to bring {cluster} up to date at {from}. Nothing was changed.")
        }
        Outcome::Planned => {
            format!("Planned {changes} to take {cluster} from {from} to {target}. Nothing was changed.")
        }
        Outcome::Invalid => format!("The request is invalid. {cause} {account}"),
        Outcome::Blocked if !result.changes.is_empty() => {
            format!("The {work} of {cluster} cannot go on. {cause} The control plane is at {to}. {account}")
        }
        Outcome::Blocked | Outcome::Busy => {
            format!("The {work} of {cluster} cannot go ahead. {cause} {account}")
        }
        Outcome::Failed | Outcome::Incomplete => {
            let ended = if result.outcome == Outcome::Failed { "failed" } else { "is incomplete" };
            format!("The {work} of {cluster} {ended}. {cause} The control plane is at {to}. {account}")
        }
    }
}

/// The most important finding with its remedy, and a count of its peers.
pub(super) fn cause(result: &RunResult) -> String {
    let Some(first) = result.findings.first() else { return "No cause was recorded.".to_owned() };
    match result.findings.iter().skip(1).filter(|finding| finding.is_blocker()).count() {
        0 => format!("{} {}", first.message, first.remedy_and_source().0),
        more => format!(
            "{} {} See `findings` for {}.",
            first.message,
            first.remedy_and_source().0,
            counted(more, "more blocker")
        ),
    }
}

/// What changed, what is still running and what is still old.
fn account_of(result: &RunResult, nothing: &str) -> String {
    let with_status = |status| result.changes.iter().filter(move |it| it.status == status).map(|it| &it.resource);
    let with_code = |code| result.findings.iter().filter(move |it| it.code == code).map(|it| &it.resource);
    let (done, old): (Vec<_>, Vec<_>) =
        (with_status(ChangeStatus::Done).collect(), with_code(Code::NotAtTarget).collect());
    let (partly, changed) = done.iter().copied().partition(|resource| old.contains(resource));
    let parts: [(&str, Vec<_>); 6] = [
        ("Changed", changed),
        ("Changed, but not yet at the target", partly),
        ("Failed", with_status(ChangeStatus::Failed).collect()),
        ("Undone", with_status(ChangeStatus::Undone).collect()),
        ("Still running", with_code(Code::StillRunning).collect()),
        ("Still old", old.into_iter().filter(|resource| !done.contains(resource)).collect()),
    ];
    let parts = parts.iter().filter(|(_, resources)| !resources.is_empty());
    let parts: Vec<_> = parts.map(|(label, resources)| format!("{label}: {}.", listed(distinct(resources)))).collect();
    match (parts.is_empty(), with_code(Code::StateUnknown).next()) {
        (true, None) => nothing.to_owned(),
        (true, Some(_)) => "No change is on record.".to_owned(),
        (false, _) => parts.join(" "),
    }
}

/// A resource changes once for each hop.
fn distinct<'a>(resources: &[&'a String]) -> impl Iterator<Item = &'a String> {
    let mut seen = BTreeSet::new();
    resources.iter().copied().filter(move |resource| seen.insert(*resource))
}

/// Adds to the finding about someone else's rollback what is now ahead of a control plane at `version`.
pub(crate) fn add_skew(findings: &mut [Finding], version: Minor, live: &Snapshot) {
    let proxy = live.kube_proxy_minor().filter(|minor| *minor > version).map(|minor| format!("kube-proxy at {minor}"));
    let nodes = live.lasting_nodes().filter(|node| node.kubelet > version);
    let kubelets: BTreeSet<_> = nodes.map(|node| format!("kubelets of {} at {}", node.owner(), node.kubelet)).collect();
    let ahead: Vec<_> = proxy.into_iter().chain(kubelets).collect();
    let skew = if ahead.is_empty() {
        " Neither kube-proxy nor a kubelet is newer than it.".to_owned()
    } else {
        format!(" These are now newer than it, a skew that Kubernetes does not support: {}.", listed(ahead))
    };
    let resource = Resource::ControlPlane.to_string();
    if let Some(finding) = findings.iter_mut().find(|it| it.code == Code::ChangedMeanwhile && it.resource == resource) {
        finding.message.push_str(&skew);
    }
}
