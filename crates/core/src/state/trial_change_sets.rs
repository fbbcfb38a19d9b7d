//! How far a run has come with its trial change sets.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    base::{
        Code, ExecutionArn, Finding, IdempotencyToken, NOTHING_TO_DO, StackId,
        text::{fingerprint, listed},
    },
    cloudformation::PendingChangeSet,
    cluster::Resource,
};

const AT_ONCE: usize = 5;

/// A change set takes seconds. One that takes this long will be read when its turn comes.
const WAIT_MAX: SignedDuration = SignedDuration::from_mins(10);

/// How far a run has come with them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TrialChangeSets {
    is_over: bool,
    /// The names of the stacks that need none any more.
    done: BTreeSet<String>,
    /// By the stack that each is for, which may be a nested one.
    open: BTreeMap<StackId, (Resource, PendingChangeSet)>,
    made: u32,
    last_made_at: Option<Timestamp>,
}

impl TrialChangeSets {
    pub(crate) fn is_unused(&self) -> bool {
        *self == Self::default()
    }

    pub fn is_over(&self) -> bool {
        self.is_over
    }

    pub fn open(&self) -> BTreeMap<StackId, (Resource, PendingChangeSet)> {
        self.open.clone()
    }

    /// Whether one should be made for `stack` now.
    pub fn is_due(&self, stack: &StackId) -> bool {
        self.open.len() < AT_ONCE && !self.open.contains_key(stack) && !self.done.contains(stack.name())
    }

    /// The same for a retry of the step that makes the next one.
    pub fn token(&self, run: &ExecutionArn, stack: &StackId) -> IdempotencyToken {
        fingerprint(&format!("{run}\n{stack}\npreview {}", self.made)).into()
    }

    pub fn begin(&mut self, stack: &StackId, resource: &Resource, pending: PendingChangeSet, now: Timestamp) {
        self.open.insert(stack.clone(), (resource.clone(), pending));
        (self.made, self.last_made_at) = (self.made + 1, Some(now));
    }

    /// Has the stack's made anew, unless that has happened too often.
    pub fn repeat(&mut self, stack: &StackId) {
        const MADE_MAX: u32 = 500;
        self.open.remove(stack);
        if self.made >= MADE_MAX {
            self.finish(stack);
        }
    }

    pub fn finish(&mut self, stack: &StackId) {
        self.open.remove(stack);
        self.done.insert(stack.name().to_owned());
    }

    /// Ends them if none is open, or if CloudFormation is too slow, which the warning says.
    pub fn settle(&mut self, now: Timestamp) -> Option<Finding> {
        let is_late = self.last_made_at.is_some_and(|at| now.duration_since(at) >= WAIT_MAX);
        let warning = (is_late && !self.open.is_empty()).then(|| {
            let message = format!(
                "CloudFormation had not made a trial change set for {} in time.",
                listed(self.open.keys().map(StackId::name))
            );
            Code::ChangeSetsNotTried.warning("stacks", message, NOTHING_TO_DO)
        });
        if is_late || self.open.is_empty() {
            *self = Self { is_over: true, ..Self::default() };
        }
        warning
    }
}
