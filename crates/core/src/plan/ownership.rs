//! Which stack owns each resource that a plan changes, and whether the change goes through it.

use serde::{Deserialize, Serialize};

use super::{Plan, Stacks};
use crate::{
    change::Resource,
    request::{Request, StackPolicy},
    stack::{Author, Edit, Owner},
};

/// How a resource that a stack owns is changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ownership {
    pub resource: Resource,
    pub part: Part,
    pub owner: Owner,
    pub way: Way,
    /// What earlier releases stored in the place of `edits`.
    sources: Option<Vec<Option<String>>>,
    /// What its stack updates will write, as they came out on paper.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) edits: Vec<Edit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Part {
    Itself,
    /// A node group's.
    LaunchTemplate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Way {
    Stack,
    Api,
    /// By API too, and nothing goes stale, since its nested stack names no version.
    Unversioned,
}

impl Ownership {
    pub fn new(resource: Resource, part: Part, owner: Owner, request: &Request) -> Self {
        // eksctl itself moves control planes by API, and CDK would overwrite an edited template.
        let goes_by_api = request.stacks == StackPolicy::Bypass
            || matches!(owner.author, Author::Cdk | Author::Provider)
            || (owner.author == Author::Eksctl && resource == Resource::ControlPlane);
        let way = if goes_by_api { Way::Api } else { Way::Stack };
        Self { resource, part, owner, way, sources: None, edits: Vec::new() }
    }
}

impl Plan {
    /// The stack that this part of the resource changes through, if it does.
    pub fn stack_of(&self, resource: &Resource, part: Part) -> Option<&Owner> {
        let found = self.owners.iter().find(|it| it.resource == *resource && it.part == part && it.way == Way::Stack);
        found.map(|ownership| &ownership.owner)
    }

    /// A stack takes one update at a time.
    pub(crate) fn share_a_stack(&self, one: &Resource, other: &Resource) -> bool {
        let roots = |resource| {
            [Part::Itself, Part::LaunchTemplate].map(|part| self.stack_of(resource, part).map(|it| &it.root))
        };
        roots(one).iter().any(|root| root.is_some() && roots(other).contains(root))
    }

    /// Goes round the stacks whose templates turn out to be CDK's, or to name no version. Those are let go of.
    pub fn choose_ways(&mut self, stacks: &mut Stacks<'_>) {
        for Ownership { resource, owner, way, .. } in self.owners.iter_mut().filter(|it| it.way == Way::Stack) {
            let Some(nest) = stacks.nests.get(&owner.id) else { continue };
            let is_custom = matches!(resource, Resource::Nodegroup(name) if stacks.snapshot.group(name).is_some_and(|it| it.ami_type.is_custom()));
            if nest.stacks().any(|stack| stack.author == Author::Cdk) {
                (owner.author, *way) = (Author::Cdk, Way::Api);
            } else if !is_custom && nest.has_no_version(&owner.logical_id) {
                *way = Way::Unversioned;
            }
        }
        stacks.nests.retain(|id, _| self.owners.iter().any(|it| it.way == Way::Stack && it.owner.id == *id));
    }
}
