//! Reading a change set before it is executed, and a stack's events after it has failed.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Stack, edit::Place};
use crate::base::{LogicalId, StackId, text::listed};

/// What a change set may do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Expectation {
    properties: BTreeSet<(StackId, LogicalId, String)>,
    /// The resources that it may add or remove.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    markers: BTreeSet<(StackId, LogicalId)>,
    /// What the root's SSM parameters must resolve to.
    resolved: BTreeMap<String, String>,
    /// For each nested stack, what is listed only because it depends on another stack's output.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) unknowable: BTreeMap<StackId, BTreeSet<String>>,
    /// Whether the nested stacks are left out, and their templates have been compared instead.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_root_only: bool,
}

/// A change set calls a change of these `Conditional`. Only an UpdatePolicy, which is set aside first, replaces the group.
const UPDATED_IN_PLACE: [&str; 2] = ["LaunchTemplate", "MixedInstancesPolicy"];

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
    /// Whether it is listed only because a nested stack's template might have changed.
    pub is_automatic: bool,
}

impl Expectation {
    pub(super) fn allow(&mut self, stack: &StackId, places: &BTreeSet<Place>) {
        let property = |place: &Place| Some((stack.clone(), place.resource.clone(), place.path.first()?.clone()));
        self.properties.extend(places.iter().filter_map(property));
        self.markers
            .extend(places.iter().filter(|it| it.path.is_empty()).map(|it| (stack.clone(), it.resource.clone())));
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

    fn is_planned(&self, change: &ResourceChange, detail: &Detail) -> bool {
        self.properties.contains(&(change.stack.clone(), change.resource.clone(), detail.target.clone()))
    }

    fn is_unknowable(&self, change: &ResourceChange, name: &str) -> bool {
        self.unknowable.get(&change.stack).is_some_and(|all| all.contains(name))
    }

    fn is_spurious(&self, change: &ResourceChange, detail: &Detail) -> bool {
        let is_unknowable = self.is_unknowable(change, &format!("{}.{}", change.resource, detail.target));
        (detail.is_automatic && self.is_root_only) || (is_unknowable && !self.is_planned(change, detail))
    }

    /// Whatever reads a changing resource is listed, and whatever reads that in turn. Of all that is read,
    /// only the version number of a launch template that itself changes will have a new value.
    fn is_real(&self, change: &ResourceChange, detail: &Detail, set: &ChangeSet) -> bool {
        let changes_itself = |name: &str| {
            let mut named = set.changes.iter().filter(|it| it.stack == change.stack && it.resource.as_str() == name);
            named.any(|it| it.details.iter().any(|detail| detail.reads.is_none() && !self.is_spurious(it, detail)))
        };
        match &detail.reads {
            Some(read) => {
                read.split_once('.').is_some_and(|(name, it)| it.ends_with("VersionNumber") && changes_itself(name))
            }
            None => !self.is_spurious(change, detail),
        }
    }

    fn objection(&self, change: &ResourceChange, set: &ChangeSet) -> Option<String> {
        let ResourceChange { resource, action, details, .. } = change;
        if action != "Modify" {
            let is_marker = self.markers.contains(&(change.stack.clone(), resource.clone()));
            let is_real = !is_marker && !self.is_unknowable(change, resource.as_str());
            return is_real.then(|| format!("it would {} {resource}", action.to_lowercase()));
        }
        let real: Vec<_> = details.iter().filter(|it| self.is_real(change, it, set)).collect();
        let unplanned: BTreeSet<_> =
            real.iter().filter(|it| !self.is_planned(change, it)).map(|it| it.target.as_str()).collect();
        // Nothing that is planned replaces a resource, so a replacement that is no guess has another cause.
        let is_guess = unplanned.is_empty() && real.len() < details.len();
        let is_in_place = unplanned.is_empty() && real.iter().any(|it| UPDATED_IN_PLACE.contains(&it.target.as_str()));
        match change.replacement.as_deref() {
            Some("True") if !(is_guess && self.unknowable.contains_key(&change.stack)) => {
                Some(format!("it would replace {resource}"))
            }
            Some("Conditional") if !is_guess && !is_in_place => Some(format!("it might replace {resource}")),
            _ if change.has_own_change_set => None,
            _ if details.is_empty() => Some(format!("it would change {resource}, and does not say how")),
            _ => (!unplanned.is_empty()).then(|| format!("it would change {} of {resource}", listed(unplanned))),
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
pub fn root_cause(failures: &[Event]) -> Option<&Event> {
    let is_cause = |event: &&Event| !event.reason.contains("cancelled") && !event.reason.starts_with("Embedded stack");
    failures.iter().rfind(is_cause).or(failures.last())
}
