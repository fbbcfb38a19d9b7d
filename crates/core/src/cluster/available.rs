//! What AWS has on offer: Kubernetes versions, add-on versions, node images and image tags.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use jiff::Timestamp;

use super::{Alias, Proven, ProvenKind, SystemWorkload};
use crate::{
    base::{AddonName, AddonVersion, AmiId, Digest, GroupName, Minor, Release},
    images::{Ami, AmiType, Lineage, TemplateVersion},
};

/// Everything that the planner may choose from, for each version on the way.
#[derive(Clone, Debug, Default)]
pub struct AvailableVersions {
    pub addons: BTreeMap<(AddonName, Minor), Catalogue>,
    /// The recommended image first, then older ones if it will not do.
    pub images: BTreeMap<(AmiType, Minor), Vec<StockImage>>,
    pub custom: BTreeMap<GroupName, CustomImages>,
    /// For each self-managed workload that a run may move.
    pub tags: BTreeMap<SystemWorkload, WorkloadTags>,
    /// What each alias of a node class stands for. It is empty where AWS has not published that release.
    pub aliases: BTreeMap<(Alias, Minor), Vec<AmiId>>,
    /// For each AMI that a node class selects in any other way.
    pub pinned: BTreeMap<AmiId, CustomImages>,
    /// What the request's `versionsFrom` has, if it has that key.
    pub proven: Option<Proven>,
    /// The groups whose stacks leave the release to EKS, whichever is proven.
    pub unpinnable: BTreeSet<GroupName>,
}

impl AvailableVersions {
    pub fn proven(&self, version: Minor, kind: ProvenKind, name: &str) -> Vec<&str> {
        self.proven.as_ref().map(|proven| proven.versions(version, kind, name)).unwrap_or_default()
    }

    /// `None` when EKS lists nothing for that version.
    pub(crate) fn catalogue(&self, addon: &AddonName, version: Minor) -> Option<&Catalogue> {
        self.addons.get(&(addon.clone(), version)).filter(|catalogue| !catalogue.versions.is_empty())
    }
}

/// One add-on's versions for one Kubernetes version, in no order.
#[derive(Clone, Debug, Default)]
pub struct Catalogue {
    pub versions: Vec<AddonVersion>,
    pub default: Option<AddonVersion>,
    pub publisher: Publisher,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Publisher {
    #[default]
    Aws,
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StockImage {
    /// Windows publishes none.
    pub release: Option<Release>,
    pub ami: Option<AmiId>,
    pub published: Timestamp,
}

/// What EC2 and SSM say about the images of a group with a custom AMI, or about one that a node class pins.
#[derive(Clone, Debug, Default)]
pub struct CustomImages {
    /// `None` once it has been deregistered.
    pub current: Option<Ami>,
    /// The current image's owner's, with names like its own.
    pub related: Vec<Ami>,
    /// The image that the request names or, if it names none, that the publisher recommends.
    pub named: BTreeMap<Minor, NamedImage>,
    /// Every version of the group's launch template.
    pub templates: Vec<TemplateVersion>,
    /// The same for the image in the version that the request names as `launchTemplateVersion`.
    pub prepared: Option<Box<Self>>,
    /// The images for the cluster's present version of another line, to which the request moves the group.
    pub forerunners: Vec<Ami>,
    /// The names of the images that `versionsFrom` has, for each version.
    pub proven: BTreeMap<Minor, BTreeSet<String>>,
}

impl CustomImages {
    /// An image of what the request moves the group to, if that differs in its operating system or its launch template.
    pub fn other_system(&self, target: Minor) -> Option<&Ami> {
        let named = self.named.get(&target).and_then(|named| named.ami.as_ref());
        let is_other = |ami: &&Ami| self.current.as_ref().is_some_and(|current| current.is_other_system_than(ami));
        named.filter(is_other).or_else(|| self.prepared.as_ref()?.current.as_ref())
    }

    pub(crate) fn lineage(&self) -> Option<Lineage<'_>> {
        Lineage::of(&self.current.as_ref()?.name)
    }

    pub(crate) fn is_proven(&self, ami: &Ami, version: Minor) -> bool {
        self.proven.get(&version).is_some_and(|names| names.contains(&ami.name))
    }

    /// The images of the current one's line, newest first, up to the one that its publisher recommends.
    /// If some are proven, there are only those.
    pub(crate) fn line(&self, version: Minor) -> Vec<&Ami> {
        let (Some(current), Some(lineage)) = (&self.current, self.lineage()) else { return Vec::new() };
        let is_kin = |ami: &&Ami| {
            ami.is_available
                && ami.owner == current.owner
                && ami.architecture == current.architecture
                && lineage.includes(&ami.name, version)
        };
        let mut line: Vec<_> = self.related.iter().filter(is_kin).collect();
        line.sort_by_key(|ami| Reverse(ami.created));
        let is_proven = |ami: &&Ami| self.is_proven(ami, version);
        if line.iter().any(is_proven) {
            return line.into_iter().filter(is_proven).collect();
        }
        // A publisher withdraws a bad image by recommending an older one.
        let recommended = self.named.get(&version).and_then(|named| named.id.as_ref());
        let withdrawn = line.iter().position(|ami| recommended == Some(&ami.id));
        line.split_off(withdrawn.unwrap_or(0))
    }
}

#[derive(Clone, Debug, Default)]
pub struct NamedImage {
    pub parameter: Option<String>,
    pub id: Option<AmiId>,
    pub ami: Option<Ami>,
}

/// Which of the tags that were asked about exist.
pub type KnownTags = BTreeMap<AddonVersion, Option<Digest>>;

#[derive(Clone, Debug)]
pub struct WorkloadTags {
    pub main: TagSurvey,
    pub init: Option<TagSurvey>,
}

#[derive(Clone, Debug)]
pub enum TagSurvey {
    /// The workload's own registry answered, so a tag that is not here does not exist.
    Confirmed(KnownTags),
    /// It could not answer. `upstream` is what EKS's registry, which mirrors copy, said instead.
    Silent { reason: String, upstream: Option<KnownTags> },
}

impl TagSurvey {
    /// The best word there is on which tags exist.
    pub(crate) fn evidence(&self) -> Option<&KnownTags> {
        match self {
            Self::Confirmed(tags) => Some(tags),
            Self::Silent { upstream, .. } => upstream.as_ref(),
        }
    }

    /// The word of the workload's own registry, if it gave one.
    pub(crate) fn confirms(&self, tag: &AddonVersion) -> Option<bool> {
        if let Self::Confirmed(tags) = self { Some(tags.contains_key(tag)) } else { None }
    }
}
