//! The life of a stack update in the journal: a change set is made, read, and only then executed.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    change::{Change, OnRefusal, VersionFallback},
    finding::{Code, Finding, Severity},
    journal::{Entry, Progress},
    live::{Nodegroup, Update, UpdateStatus},
    names::{ChangeSetName, ExecutionArn, IdempotencyToken, StackId},
    pace,
    result::Outcome,
    run::{Next, Run},
    stack::{ChangeSet, ChangeSetState, Edit, Event, Expectation, Stack, StackStatus},
    text::{fingerprint, listed},
};

/// A change set is ready in seconds, and an update of a flag in under a minute.
pub const LOOK_INTERVAL: SignedDuration = SignedDuration::from_secs(10);

/// One update of one root stack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ticket {
    pub stack: StackId,
    pub token: IdempotencyToken,
    pub expectation: Expectation,
    pub purpose: Purpose,
    pub is_executed: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub edits: Vec<Edit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Purpose {
    /// Sets a flag, and changes nothing that runs.
    Switch,
    Move,
    /// It is read and never executed.
    Preview,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Wait,
    Execute,
    /// It is under way.
    Follow,
    Succeeded,
    /// It was executed, and the stack's events say why it failed.
    Failed,
    /// Someone else updated the stack meanwhile.
    StartOver,
    /// CloudFormation cannot make change sets for the nested stacks, so the root's alone must do.
    LeaveNestedOut,
    /// Delete it, for this reason.
    Refuse(String),
}

impl Ticket {
    pub fn change_set(&self) -> ChangeSetName {
        format!("stepup-{}", self.token.as_str().get(..24).unwrap_or(self.token.as_str())).into()
    }

    /// `set` is `None` if CloudFormation does not know the change set.
    pub fn next(&self, set: Option<&ChangeSet>, stack: &StackStatus) -> Step {
        let forgotten = if self.is_executed { &ChangeSetState::Executed } else { &ChangeSetState::Obsolete };
        match set.map_or(forgotten, |set| &set.state) {
            ChangeSetState::Creating => Step::Wait,
            ChangeSetState::Failed(why) if why.contains("Nested change set") && !self.expectation.is_root_only => {
                Step::LeaveNestedOut
            }
            ChangeSetState::Failed(why) => Step::Refuse(format!("CloudFormation could not make it ({why})")),
            ChangeSetState::Ready => {
                match set.iter().flat_map(|set| self.expectation.objections(set)).collect::<Vec<_>>() {
                    none if none.is_empty() && stack.is_busy() && self.purpose != Purpose::Preview => Step::Wait,
                    none if none.is_empty() => Step::Execute,
                    objections => Step::Refuse(listed(objections)),
                }
            }
            ChangeSetState::Obsolete => Step::StartOver,
            ChangeSetState::Executing => Step::Follow,
            ChangeSetState::Executed | ChangeSetState::ExecutionFailed if stack.is_busy() => Step::Follow,
            ChangeSetState::Executed if stack.is_updated() => Step::Succeeded,
            ChangeSetState::Executed | ChangeSetState::ExecutionFailed => Step::Failed,
        }
    }

    pub fn refusal(&self, resource: impl std::fmt::Display, why: &str) -> Finding {
        let message =
            format!("A change set for {resource} in the stack {} was deleted unexecuted: {why}", self.stack.name());
        Code::ChangeSetRefused.blocker(
            resource,
            message,
            "Deploy the stack's own source and run again, or set \"stacks\": \"bypass\".",
        )
    }

    pub fn failure(&self, resource: impl std::fmt::Display, status: &StackStatus, cause: Option<&Event>) -> Finding {
        let cause =
            cause.map_or_else(|| "Its events give no cause".to_owned(), |it| format!("{}: {}", it.resource, it.reason));
        let message =
            format!("The update of the stack {} for {resource} ended {}. {cause}", self.stack.name(), status.0);
        Code::StackFailed.blocker(resource, message, "Mend that cause, then run again.")
    }
}

/// A token for `tidy-up`, which has no entry to take one from.
pub fn tidy_token(run: &ExecutionArn, stack: &StackId, now: Timestamp) -> IdempotencyToken {
    fingerprint(&format!("{run}\n{stack}\n{now}")).into()
}

/// A stack that is busy when a run plans is waited for, since its template may be about to change.
pub fn wait_for(mut run: Run, stack: &Stack, now: Timestamp) -> Run {
    let message = format!("The stack {} is {}.", stack.name, stack.status.0);
    if now.duration_since(*run.waiting_since.get_or_insert(now)) >= pace::BUSY_MAX {
        return run
            .end(Outcome::Blocked, [Code::StackBusy.blocker(&stack.name, message, "Run again once it has finished.")]);
    }
    run.say(format!("{message} Waiting."));
    run.after(pace::BUSY_INTERVAL, Next::Wait)
}

/// Closes an entry whose stack update failed. If an EKS update failed beneath it, that is polled first, for its details.
pub fn fail(entry: &mut Entry, finding: Finding, updates: &[Update], now: Timestamp) {
    let beneath = updates.iter().filter(|it| it.status == UpdateStatus::Failed && it.created >= entry.updated_at);
    let progress =
        beneath.max_by_key(|it| it.created).map_or(Progress::Failed, |it| Progress::Running { update: it.id.clone() });
    entry.close(progress, finding, now);
}

/// Readies another attempt if a group's stack update failed on the way its version and release were written.
pub fn fall_back(entry: &mut Entry, cause: &Event, now: Timestamp) -> Option<&'static str> {
    let Change::Nodegroup(group) = &mut entry.change else { return None };
    let reason = cause.reason.to_lowercase();
    let (fallback, note) = match group.fallback {
        _ if group.ami_type.is_custom() => return None,
        None if reason.contains("not valid for kubernetes version") => {
            (VersionFallback::AddVersion, "EKS refused the release alone, so the group's Version is written too.")
        }
        None | Some(VersionFallback::AddVersion)
            if reason.contains("cannot be combined") && group.on_refusal == OnRefusal::LetEksChoose =>
        {
            (
                VersionFallback::OneAtATime,
                "CloudFormation refused Version together with ReleaseVersion, so the release is left to EKS first.",
            )
        }
        _ => return None,
    };
    group.fallback = Some(fallback);
    entry.next_attempt(Progress::Planned, now);
    Some(note)
}

/// An autoscaled group's size may move at any time. A move to exactly the template's is taken for a reset.
pub fn size_reset(before: usize, live: &Nodegroup, in_template: Option<usize>) -> Option<Finding> {
    (live.desired_size != before && Some(live.desired_size) == in_template).then(|| {
        let (name, has_lost) = (&live.name, live.desired_size < before);
        let message = format!(
            "The stack update took nodegroup/{name} from {before} nodes to its template's {}.",
            live.desired_size
        );
        let remedy = match has_lost {
            true => format!("Scale it back to {before} now, and remove DesiredSize from the template. Then run again."),
            // EKS drains no node that it removes for a new size, so that is left to whoever scaled the group in.
            false => "Let your autoscaler remove the extra nodes, and remove DesiredSize from the template.".to_owned(),
        };
        Code::SizeReset.finding(Severity::blocker_if(has_lost), format!("nodegroup/{name}"), message, remedy)
    })
}
