//! A change set from its creation to the end of its stack update.

use serde::{Deserialize, Serialize};

use super::{ChangeSet, ChangeSetState, Edit, Event, Expectation, StackStatus};
use crate::base::{ChangeSetName, Code, Finding, IdempotencyToken, StackId, text::listed};

/// One update of one root stack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PendingChangeSet {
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
pub enum ChangeSetStep {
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

/// How far a stack update has come.
#[derive(Debug)]
pub enum StackUpdateStatus {
    Pending,
    Succeeded,
    StartOver,
    /// It was as planned, and was deleted unexecuted.
    Withdrawn,
    /// Nothing was executed.
    Refused(Finding),
    /// With the failure that caused the others.
    Failed(Finding, Option<Event>),
}

impl PendingChangeSet {
    pub fn change_set(&self) -> ChangeSetName {
        format!("stepup-{}", self.token.as_str().get(..24).unwrap_or(self.token.as_str())).into()
    }

    /// `set` is `None` if CloudFormation does not know the change set.
    pub fn next(&self, set: Option<&ChangeSet>, stack: &StackStatus) -> ChangeSetStep {
        let forgotten = if self.is_executed { &ChangeSetState::Executed } else { &ChangeSetState::Obsolete };
        match set.map_or(forgotten, |set| &set.state) {
            ChangeSetState::Creating => ChangeSetStep::Wait,
            ChangeSetState::Failed(why) if why.contains("Nested change set") && !self.expectation.is_root_only => {
                ChangeSetStep::LeaveNestedOut
            }
            ChangeSetState::Failed(why) => ChangeSetStep::Refuse(format!("CloudFormation could not make it ({why})")),
            ChangeSetState::Ready => {
                match set.iter().flat_map(|set| self.expectation.objections(set)).collect::<Vec<_>>() {
                    none if none.is_empty() && stack.is_busy() && self.purpose != Purpose::Preview => {
                        ChangeSetStep::Wait
                    }
                    none if none.is_empty() => ChangeSetStep::Execute,
                    objections => ChangeSetStep::Refuse(listed(objections)),
                }
            }
            ChangeSetState::Obsolete => ChangeSetStep::StartOver,
            ChangeSetState::Executing => ChangeSetStep::Follow,
            ChangeSetState::Executed | ChangeSetState::ExecutionFailed if stack.is_busy() => ChangeSetStep::Follow,
            ChangeSetState::Executed if stack.is_updated() => ChangeSetStep::Succeeded,
            ChangeSetState::Executed | ChangeSetState::ExecutionFailed => ChangeSetStep::Failed,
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
        Code::StackFailed.blocker(resource, message, "Fix that cause, then run again.")
    }
}
