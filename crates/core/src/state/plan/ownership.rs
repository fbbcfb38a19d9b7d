//! Which stack owns each resource that a plan changes, and whether the change goes through it.

use serde::{Deserialize, Serialize};

use crate::{
    cloudformation::{Author, Edit, Owner},
    cluster::Resource,
    request::{Request, StackPolicy},
};

/// How a resource that a stack owns is changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ownership {
    pub resource: Resource,
    pub part: Part,
    pub owner: Owner,
    pub way: UpdateVia,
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
pub enum UpdateVia {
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
        let way = if goes_by_api { UpdateVia::Api } else { UpdateVia::Stack };
        Self { resource, part, owner, way, sources: None, edits: Vec::new() }
    }
}
