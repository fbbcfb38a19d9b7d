//! The versions and images that other clusters have run, which `versionsFrom` gives to this one.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::{AmiId, Minor};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Proven(BTreeSet<ProvenVersion>);

/// One thing that has run at one Kubernetes version.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
struct ProvenVersion {
    kubernetes: Minor,
    kind: ProvenKind,
    name: String,
    version: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum ProvenKind {
    /// An add-on, managed or not, by its name.
    Addon,
    /// A stock release, by its AMI type.
    Release,
    /// A node class's alias, by its family.
    Alias,
    /// A custom AMI, by the `imageParameter` that gave it, if one did. Its version is the AMI's name, since ids differ
    /// between regions.
    Image,
}

impl Proven {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn add(&mut self, kubernetes: Minor, kind: ProvenKind, name: impl ToString, version: impl ToString) {
        self.0.insert(ProvenVersion { kubernetes, kind, name: name.to_string(), version: version.to_string() });
    }

    pub fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn versions(&self, kubernetes: Minor, kind: ProvenKind, name: &str) -> Vec<&str> {
        let is_it = |it: &&ProvenVersion| (it.kubernetes, it.kind) == (kubernetes, kind) && it.name == name;
        self.0.iter().filter(is_it).map(|it| it.version.as_str()).collect()
    }

    /// The names of the custom AMIs, whichever parameter gave them.
    pub fn image_names(&self, kubernetes: Minor) -> BTreeSet<String> {
        self.images().filter(|it| it.kubernetes == kubernetes).map(|it| it.version.clone()).collect()
    }

    fn images(&self) -> impl Iterator<Item = &ProvenVersion> {
        self.0.iter().filter(|it| it.kind == ProvenKind::Image)
    }

    /// The custom AMIs that are still known by their ids.
    pub fn image_ids(&self) -> BTreeSet<AmiId> {
        self.images().filter_map(|it| AmiId::parse(&it.version)).collect()
    }

    /// With names in the place of those ids. An image that has none has been deregistered, and is of no use to others.
    #[must_use]
    pub fn with_image_names(self, names: &BTreeMap<AmiId, String>) -> Self {
        let named = |it: ProvenVersion| match it.kind {
            ProvenKind::Image => Some(ProvenVersion { version: names.get(&it.version.as_str().into())?.clone(), ..it }),
            _ => Some(it),
        };
        Self(self.0.into_iter().filter_map(named).collect())
    }
}
