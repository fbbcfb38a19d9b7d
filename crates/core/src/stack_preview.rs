//! Asking CloudFormation before the control plane moves: a change set is made for each stack that will
//! change later, read, and deleted.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    change::{Change, Resource},
    finding::{Code, Finding, NOTHING_TO_DO},
    names::{ExecutionArn, IdempotencyToken, StackId},
    plan::{Part, Plan},
    stack::{Owner, Task},
    stacking::Ticket,
    text::{fingerprint, listed},
};

const AT_ONCE: usize = 5;
/// A change set takes seconds. One that takes this long will be read when its turn comes.
const WAIT_MAX: SignedDuration = SignedDuration::from_mins(10);

/// A stack's later update, as far as it can be made today.
pub struct Preview<'a> {
    pub resource: Resource,
    pub owner: &'a Owner,
    pub task: Task<'a>,
}

/// How far a run has come with them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Previews {
    is_over: bool,
    /// The names of the stacks that need none any more.
    done: BTreeSet<String>,
    /// By the stack that each is for, which may be a nested one.
    open: BTreeMap<StackId, (Resource, Ticket)>,
    made: u32,
    last_made_at: Option<Timestamp>,
}

/// One for each stack that the plan updates after the control plane's own change, from `leg` on.
/// A group's is preferred, since it reaches furthest. None names a launch template version that is still to be made.
pub fn wanted(plan: &Plan, leg: usize) -> BTreeMap<&StackId, Preview<'_>> {
    let (ahead, mut wanted) = (plan.ahead(leg), BTreeMap::new());
    if !ahead.moves_control_plane() {
        return wanted;
    }
    let groups = ahead.changes().filter(|it| it.group().is_some());
    for change in groups.chain(ahead.changes().filter(|it| matches!(it, Change::Addon(_)))) {
        let resource = change.resource();
        let own = plan.stack_of(&resource, Part::Itself);
        let (owner, task) = match change.group().and_then(|group| group.candidates.first()) {
            None => (own, Task::Move(change)),
            Some(candidate) => {
                let owner = plan.stack_of(&resource, Part::LaunchTemplate);
                let neighbour = own.filter(|own| owner.is_some_and(|it| it.id == own.id));
                (owner, Task::SetImage { candidate, group: neighbour.map(|it| &it.logical_id), is_made: false })
            }
        };
        if let Some(owner) = owner {
            wanted.entry(&owner.id).or_insert(Preview { resource, owner, task });
        }
    }
    wanted
}

/// What a dry run, which writes nothing, has left untried.
pub fn not_tried(plan: &Plan) -> Option<Finding> {
    let stacks = plan.owners.iter().filter_map(|it| plan.stack_of(&it.resource, it.part));
    let stacks: BTreeSet<_> = stacks.map(|owner| &owner.stack).collect();
    let message = format!(
        "The updates of {} were tried on paper only. A real run makes change sets, to which CloudFormation may object.",
        listed(&stacks)
    );
    (!stacks.is_empty()).then(|| Code::ChangeSetsNotTried.info("stacks", message, NOTHING_TO_DO))
}

impl Preview<'_> {
    pub fn skipped(&self) -> Finding {
        let stack = &self.owner.stack;
        let message =
            format!("No trial change set was made in the stack {stack}, which is busy or must change in its turn.");
        Code::ChangeSetsNotTried.info(stack, message, NOTHING_TO_DO)
    }
}

impl Previews {
    pub(crate) fn is_unused(&self) -> bool {
        *self == Self::default()
    }

    pub fn is_over(&self) -> bool {
        self.is_over
    }

    pub fn open(&self) -> BTreeMap<StackId, (Resource, Ticket)> {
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

    pub fn begin(&mut self, preview: &Preview<'_>, ticket: Ticket, now: Timestamp) {
        self.open.insert(preview.owner.id.clone(), (preview.resource.clone(), ticket));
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
