//! The payload that travels between states. It stays small: the plan and the journal are in S3.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Approval, CheckWaits, Hold, Phase, Root, Stage, TrialChangeSets, UnforeseenRoll};
use crate::{
    base::{
        Caught, Class, ClusterArn, Code, Error, Finding, GroupName, Location, Minor, Outcome, Result, sentence,
        text::{clipped, fingerprint},
    },
    request::NodeRolls,
    rollout::settling::Occasion,
};

/// A step costs at most 11 history events without retries, and an execution fails at 25,000.
const STEPS_PER_EXECUTION: u32 = 1_000;

/// With findings of bounded size, this keeps a payload far below Step Functions' 256 KiB.
const ENDING_FINDINGS_MAX: usize = 20;

/// A step that has failed this often, each time beyond its retries, will not start to work.
const FAILURES_MAX: u32 = 3;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    /// What the definition does next.
    pub status: Next,
    /// What the last step did or is waiting for, for people.
    #[serde(default)]
    pub note: String,
    #[serde(default)]
    pub wait_seconds: u32,
    pub root: Root,
    #[serde(default)]
    pub stage: Stage,
    /// The index of the plan's leg that is under way.
    #[serde(default)]
    pub leg: usize,
    /// Steps taken by the current child execution.
    #[serde(default)]
    steps: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<ClusterArn>,
    /// The control plane's version when the run first saw it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from_version: Option<Minor>,
    #[serde(default)]
    pub phase: Phase,
    /// What EKS has turned out to need, whatever the request says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_rolls: Option<NodeRolls>,

    /// The version on which the API servers last agreed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agreed_on: Option<Minor>,

    /// When the run last asked for approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub asked_at: Option<Timestamp>,
    /// When the run first got past its checks and its approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub began_at: Option<Timestamp>,

    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approvals: Vec<Approval>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ending: Option<Ending>,
    /// Where someone else has rolled the control plane back to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sent_back_to: Option<Minor>,
    /// For each group whose size has changed since the plan was made, the batches that its roll takes now.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) live_batches: BTreeMap<GroupName, usize>,
    #[serde(default, skip_serializing_if = "TrialChangeSets::is_unused")]
    pub trial_change_sets: TrialChangeSets,
    /// Whether an approval or a window may keep it waiting before its first change.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) may_be_held: bool,
    /// Whether it keeps the cluster's versions in SSM.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub publishes_versions: bool,
    /// Whether it is a cleanup that a person has asked for, which alone ends a hold that an earlier run has kept.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) ends_holds: bool,
    /// `None` unless it is looking after NodePools.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) pool_looks: Option<PoolLooks>,
    /// The status that leads back to a step which has made way for a look at the pools.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) postponed: Option<Next>,
    /// How often that has happened in this leg.
    #[serde(default)]
    pub(crate) postponements: u32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) unforeseen: Vec<UnforeseenRoll>,
    /// Whether it has changed anything to clean up after an earlier run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) has_cleaned_up: bool,
    /// For the result, from steps that have no entry in the journal to put them in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) warnings: Vec<Finding>,
    #[serde(skip_serializing_if = "Option::is_none")]
    child: Option<Child>,
    /// Since when it has been baking, beyond what the journal has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) baking_since: Option<Timestamp>,
    /// How often it has woken from a long wait.
    #[serde(default)]
    pub(crate) wakings: u32,
    /// How many errors a Catch has brought.
    #[serde(default)]
    failures: u32,
    /// Whether the step before this one failed.
    #[serde(skip)]
    pub(crate) has_just_failed: bool,
    #[serde(skip_serializing)]
    error: Option<Caught>,
}

/// The times at which a run looks for Karpenter's nodes that it does not hold yet.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PoolLooks {
    pub(crate) last: Timestamp,
    pub(crate) next: Timestamp,
    /// Whether new nodes may still get an image that is about to drift.
    pub(crate) is_near_a_hop: bool,
}

/// The latest child execution. With a name of its own, a start that is retried cannot make a second.
#[derive(Clone, Debug, Deserialize, Serialize)]
struct Child {
    name: String,
}

/// The values that Choice states switch on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Next {
    Plan,
    /// Check the cluster again before the next leg.
    Gate,
    /// Announce that approval is needed, then hold.
    Ask,
    /// See whether the hold is over.
    Hold,
    /// Sleep until a person answers.
    Approval,
    /// Sleep until shortly before a window.
    Window,
    /// Announce the start, then continue.
    Begin,
    /// Start a child execution at `stage`.
    Continue,
    /// Make the next change now.
    Start,
    /// Wait, then try the same step again.
    Wait,
    /// Wait, then ask EKS about its updates.
    Poll,
    /// Wait, then look at a rollout, a canary or a stack update.
    Watch,
    Check,
    /// Wait, then check health again.
    Settle,
    /// The same, through a soak or a bake.
    Soak,
    /// Put back an add-on that a health check has found unwell.
    Undo,
    /// Wait, then call a hook.
    Hook,
    /// Hold the nodes that Karpenter has added, then go on with the stage.
    Pools,
    /// Wait, then go on as `postponed` says.
    Postponed,
    /// This stage is complete.
    Done,
    /// Clean up what is temporary, then plan or report.
    Report,
}

/// Why a run stops short of judging the cluster.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Ending {
    pub outcome: Outcome,
    pub findings: Vec<Finding>,
}

impl Run {
    pub fn new(root: Root) -> Self {
        Self {
            status: Next::Plan,
            note: String::new(),
            wait_seconds: 0,
            root,
            stage: Stage::Planning,
            leg: 0,
            steps: 0,
            cluster: None,
            from_version: None,
            phase: Phase::Working,
            node_rolls: None,
            agreed_on: None,
            asked_at: None,
            began_at: None,

            approvals: Vec::new(),
            ending: None,
            sent_back_to: None,
            live_batches: BTreeMap::new(),
            trial_change_sets: TrialChangeSets::default(),
            may_be_held: false,
            publishes_versions: false,
            ends_holds: false,
            pool_looks: None,
            postponed: None,
            postponements: 0,
            unforeseen: Vec::new(),
            has_cleaned_up: false,
            warnings: Vec::new(),
            child: None,
            baking_since: None,
            wakings: 0,
            failures: 0,
            has_just_failed: false,
            error: None,
        }
    }

    /// Where a cluster that is given by name alone lives.
    pub fn home(&self) -> Result<Location> {
        let execution = &self.root.execution;
        execution.location().ok_or_else(|| Class::Unexpected.error(format!("{execution} is not an execution's ARN")))
    }

    pub fn cluster(&self) -> Result<&ClusterArn> {
        self.cluster.as_ref().ok_or_else(|| Class::Unexpected.error("the payload names no cluster: plan runs first"))
    }

    /// What it is asleep for, if it is.
    pub fn hold(&self) -> Option<&Hold> {
        if let Phase::Holding(hold) = &self.phase { Some(hold) } else { None }
    }

    /// None has begun unless it is in the middle of its checks.
    pub fn check_waits(&self) -> CheckWaits {
        if let Phase::Checking(waits) = &self.phase { waits.clone() } else { CheckWaits::default() }
    }

    /// Why `check-health` has been called.
    pub fn health_occasion(&self) -> Occasion {
        if self.phase == Phase::Soaking { Occasion::Soak } else { Occasion::AfterChange }
    }

    /// Whether planning comes after `tidy-up`.
    pub(crate) fn plans_after_cleanup(&self) -> bool {
        self.stage == Stage::CleaningUp && self.ending.is_none()
    }

    /// Starts a step: forgets the last note, and turns an error that a Catch left into the run's ending.
    pub fn begin_step(&mut self) {
        self.note.clear();
        self.steps += 1;
        if self.status != Next::Pools || self.error.is_some() {
            self.postponed = None;
        }
        if let Some(caught) = self.error.take() {
            let (outcome, finding) = explain(&caught.into(), self.stage);
            self.stop(outcome, [finding]);
            (self.failures, self.has_just_failed) = (self.failures + 1, true);
            // The look may be what has failed.
            self.pool_looks = None;
        }
    }

    /// Whether to stop looking at what only a failing step can look at.
    pub(crate) fn keeps_failing(&self) -> bool {
        self.failures >= FAILURES_MAX
    }

    pub fn warn(&mut self, finding: Finding) {
        if self.warnings.len() < ENDING_FINDINGS_MAX && !self.warnings.contains(&finding) {
            self.warnings.push(finding);
        }
    }

    pub fn say(&mut self, text: impl AsRef<str>) {
        self.note = clipped(format!("{} {}", self.note, sentence(text.as_ref().to_owned())).trim(), 2_000);
    }

    /// Records why the run ends. The first outcome stands, since later trouble follows from it.
    pub fn stop(&mut self, outcome: Outcome, findings: impl IntoIterator<Item = Finding>) {
        let ending = self.ending.get_or_insert(Ending { outcome, findings: Vec::new() });
        for finding in findings {
            if !ending.findings.contains(&finding) {
                ending.findings.push(finding);
            }
        }
        ending.findings.truncate(ENDING_FINDINGS_MAX);
    }

    #[must_use]
    pub fn end(mut self, outcome: Outcome, findings: impl IntoIterator<Item = Finding>) -> Self {
        self.stop(outcome, findings);
        self.then(Next::Report)
    }

    #[must_use]
    pub fn then(self, status: Next) -> Self {
        Self { status, wait_seconds: 0, ..self }
    }

    /// Goes on to `status` after a wait. A child whose history is long hands back to its parent instead.
    #[must_use]
    pub fn after(self, wait: SignedDuration, status: Next) -> Self {
        let can_resume = matches!(self.stage, Stage::Tracking | Stage::Addons | Stage::Nodes) || status == Next::Hook;
        if can_resume && self.steps >= STEPS_PER_EXECUTION {
            let stage = self.stage;
            return self.hand_over(stage);
        }
        let seconds = wait.as_secs() + i64::from(wait.subsec_nanos() > 0);
        Self { status, wait_seconds: u32::try_from(seconds.max(1)).unwrap_or(u32::MAX), ..self }
    }

    /// The same, unless it is time to look at the pools. The step that called comes round again after that look.
    #[must_use]
    pub fn after_pool_look(self, wait: SignedDuration, status: Next, now: Timestamp) -> Self {
        match self.pool_looks {
            Some(looks) if looks.next <= now => self.then(Next::Pools),
            Some(looks) => self.after(wait.min(looks.next.duration_since(now)), status),
            None => self.after(wait, status),
        }
    }

    /// Waits in the parent, which has nobody to hand back to.
    #[must_use]
    pub fn pause(self, wait: SignedDuration) -> Self {
        Self { steps: 0, ..self }.after(wait, Next::Wait)
    }

    /// Has a new child execution go on at `stage`.
    #[must_use]
    pub fn hand_over(self, stage: Stage) -> Self {
        let Root { execution, started_at, .. } = &self.root;
        let previous = self.child.as_ref().map_or("", |child| &child.name);
        let name =
            format!("{:.50}-{:.16}", execution.name(), fingerprint(&format!("{execution}\n{started_at}\n{previous}")));
        Self { stage, steps: 0, child: Some(Child { name }), ..self }.then(Next::Continue)
    }
}

/// An error that outlasted its retries. While the run only looks, it blocks the run; else it fails it.
fn explain(error: &Error, stage: Stage) -> (Outcome, Finding) {
    let (code, remedy) = match error.class {
        Class::LockLost => (Code::ClusterBusy, "Let the run that holds the cluster finish."),
        Class::AccessDenied => {
            (Code::AccessDenied, "Grant the permission named, as docs/guides/deploying.md describes.")
        }
        Class::Unauthorized => (
            Code::AccessDenied,
            "Give the reader and operator roles access entries, as docs/guides/deploying.md describes.",
        ),
        Class::Unreachable => (
            Code::ClusterUnreachable,
            "Let the functions reach the cluster's endpoint on port 443. For a private endpoint, or one open to \
             listed addresses only, name a relay in the cluster's policy, or deploy them in its VPC. eks-stepup never \
             opens an endpoint.",
        ),
        _ => (Code::StepFailed, "Read the step's log for the cause, then run again."),
    };
    let outcome = match (error.class, stage) {
        (Class::LockLost, _) => Outcome::Busy,
        (_, Stage::Planning | Stage::CleaningUp | Stage::Gating | Stage::Holding) => Outcome::Blocked,
        _ => Outcome::Failed,
    };
    (outcome, code.blocker("run", format!("A step failed: {error}"), remedy))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures;

    #[test]
    fn a_long_history_hands_back_to_the_parent_and_starts_afresh() {
        let wait = SignedDuration::from_secs(30);
        let mut run = fixtures::run(Stage::Nodes);
        for _ in 1..STEPS_PER_EXECUTION {
            run.begin_step();
        }
        run = run.after(wait, Next::Poll);
        assert_eq!((run.status, run.wait_seconds), (Next::Poll, 30));
        run.begin_step();
        run = run.after(wait, Next::Poll);
        assert_eq!((run.status, run.stage), (Next::Continue, Stage::Nodes));
        assert_eq!(run.after(wait, Next::Poll).status, Next::Poll);
    }

    #[test]
    fn a_caught_error_blocks_a_run_that_has_not_started_and_fails_one_that_has() {
        for (stage, outcome) in [(Stage::Planning, Outcome::Blocked), (Stage::Addons, Outcome::Failed)] {
            let mut payload = serde_json::to_value(fixtures::run(stage)).unwrap();
            payload["error"] = serde_json::json!({"Error": "Stepup.AccessDenied", "Cause": "no"});
            let mut run: Run = serde_json::from_value(payload).unwrap();
            run.begin_step();
            let ending = run.ending.unwrap();
            assert_eq!((ending.outcome, ending.findings[0].code), (outcome, Code::AccessDenied));
        }
    }
}
