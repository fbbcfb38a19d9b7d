//! Reading a change set before it is executed, and a stack's events after it has failed.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Stack, edit::Place};
use crate::names::{LogicalId, StackId};

/// What a change set may do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Expectation {
    properties: BTreeSet<(StackId, LogicalId, String)>,
    /// What the root's SSM parameters must resolve to.
    resolved: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChangeSet {
    pub state: ChangeSetState,
    /// Those of nested stacks too.
    pub changes: Vec<ResourceChange>,
    pub resolved: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ChangeSetState {
    Creating,
    /// It could not be made, or is empty.
    Failed(String),
    Ready,
    Executing,
    Executed,
    ExecutionFailed,
    /// The stack was updated by someone else since it was made.
    Obsolete,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResourceChange {
    pub stack: StackId,
    pub resource: LogicalId,
    /// A nested stack is judged by its own changes.
    pub has_own_change_set: bool,
    /// `Modify`, `Add`, `Remove` and so on.
    pub action: String,
    /// `True`, `False` or `Conditional`.
    pub replacement: Option<String>,
    pub details: Vec<Detail>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Detail {
    /// A property's name, or another attribute's, such as `Tags`.
    pub target: String,
    /// `Resource` or `Resource.Attribute`, if the target is listed only because it reads that and that might change.
    pub reads: Option<String>,
}

impl Expectation {
    pub(super) fn allow(&mut self, stack: &StackId, places: &BTreeSet<Place>) {
        let property = |place: &Place| Some((stack.clone(), place.resource.clone(), place.path.first()?.clone()));
        self.properties.extend(places.iter().filter_map(property));
    }

    pub(super) fn pin_resolved_values(&mut self, root: &Stack) {
        self.resolved =
            root.parameters.iter().filter_map(|(name, it)| Some((name.clone(), it.resolved.clone()?))).collect();
    }

    /// Everything in the change set that was not planned.
    pub fn objections(&self, set: &ChangeSet) -> Vec<String> {
        let moved = set.resolved.iter().filter(|(name, value)| self.resolved.get(*name).is_some_and(|it| it != *value));
        let moved = moved.map(|(name, _)| format!("the SSM parameter {name} now has another value"));
        moved.chain(set.changes.iter().filter_map(|change| self.objection(change, set))).collect()
    }

    fn objection(&self, change: &ResourceChange, set: &ChangeSet) -> Option<String> {
        let ResourceChange { stack, resource, action, .. } = change;
        // Whatever reads a changing resource is listed, and whatever reads that in turn. Of all that is read,
        // only the version number of a launch template that itself changes will have a new value.
        let changes_itself = |name: &str| {
            set.changes
                .iter()
                .any(|it| it.resource.as_str() == name && it.details.iter().any(|detail| detail.reads.is_none()))
        };
        let is_new = |read: &String| {
            read.split_once('.').is_some_and(|(name, it)| it.ends_with("VersionNumber") && changes_itself(name))
        };
        let real: Vec<_> = change.details.iter().filter(|it| it.reads.as_ref().is_none_or(is_new)).collect();
        let is_planned =
            |it: &&&Detail| self.properties.contains(&(stack.clone(), resource.clone(), it.target.clone()));
        let unplanned: BTreeSet<_> = real.iter().filter(|it| !is_planned(it)).map(|it| it.target.as_str()).collect();
        match change.replacement.as_deref() {
            _ if action != "Modify" => Some(format!("it would {} {resource}", action.to_lowercase())),
            Some("True") => Some(format!("it would replace {resource}")),
            Some("Conditional") if !real.is_empty() => Some(format!("it might replace {resource}")),
            _ if change.has_own_change_set => None,
            _ if change.details.is_empty() => Some(format!("it would change {resource}, and does not say how")),
            _ => (!unplanned.is_empty())
                .then(|| format!("it would change {} of {resource}", crate::text::listed(unplanned))),
        }
    }
}

/// A stack event that reports a failure.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub resource: LogicalId,
    pub reason: String,
}

/// The first failure of an update's `failures`, which are newest first. The later ones follow from it.
pub fn root_cause(failures: &[Event]) -> String {
    let is_cause = |event: &&Event| !event.reason.contains("cancelled") && !event.reason.starts_with("Embedded stack");
    let cause = failures.iter().rfind(is_cause).or(failures.last());
    cause.map_or_else(|| "its events give no cause".to_owned(), |it| format!("{}: {}", it.resource, it.reason))
}
