//! Asking CloudFormation before the control plane moves: a change set is made for each stack that will
//! change later, read, and deleted.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    base::{Code, Finding, NOTHING_TO_DO, StackId, text::listed},
    change::Change,
    cloudformation::{Owner, Task},
    cluster::Resource,
    state::{Part, Plan},
};

/// A stack's later update, as far as it can be made today.
pub struct TrialChangeSet<'a> {
    pub resource: Resource,
    pub owner: &'a Owner,
    pub task: Task<'a>,
}

/// One for each stack that the plan updates after the control plane's own change, from `leg` on.
/// A group's is preferred, since it reaches furthest. None names a launch template version that is still to be made.
pub fn wanted(plan: &Plan, leg: usize) -> BTreeMap<&StackId, TrialChangeSet<'_>> {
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
            wanted.entry(&owner.id).or_insert(TrialChangeSet { resource, owner, task });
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

impl TrialChangeSet<'_> {
    pub fn skipped(&self) -> Finding {
        let stack = &self.owner.stack;
        let message =
            format!("No trial change set was made in the stack {stack}, which is busy or must change in its turn.");
        Code::ChangeSetsNotTried.info(stack, message, NOTHING_TO_DO)
    }
}
