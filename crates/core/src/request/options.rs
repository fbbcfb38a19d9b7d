//! A request after it has been checked.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Controls, Target, deny, trigger, waiver::Waiver};
use crate::{
    base::{AddonName, AddonVersion, AmiId, ClusterArn, Direction, ExecutionArn, GroupName, Minor, Release},
    change::{Eviction, ResolveConflicts},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub cluster: ClusterArn,
    pub target: Target,
    pub mode: Mode,
    pub direction: Direction,
    /// Whether a parent workflow has linked itself to the run.
    pub(super) has_parent: bool,
    pub(crate) addons: PerName<AddonName, AddonOptions>,
    pub(crate) nodegroups: PerName<GroupName, GroupOptions>,
    pub(crate) max_concurrent_groups: usize,
    pub(crate) first_group_alone: bool,
    pub(crate) min_image_age_days: u16,
    pub(crate) deny_images: deny::DeniedImages,
    pub(crate) stacks: StackPolicy,
    pub node_rolls: NodeRolls,
    pub controls: Controls,
    pub(super) waivers: Vec<Waiver>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum NodeRolls {
    EveryHop,
    /// Only when version skew demands it, and at the end.
    Fewest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Upgrade,
    DryRun,
    /// Undo what earlier runs left temporary, and upgrade nothing.
    Cleanup,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StackPolicy {
    Update,
    Bypass,
}

/// Options by name, where `"*"` fills in what a name leaves unset.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct PerName<K, V> {
    pub(crate) any: V,
    pub(crate) named: BTreeMap<K, V>,
}

impl<K, V: Default> Default for PerName<K, V> {
    fn default() -> Self {
        Self { any: V::default(), named: BTreeMap::new() }
    }
}

impl<K: Ord, V> PerName<K, V> {
    fn get<'a, T>(&'a self, name: &K, option: impl Fn(&'a V) -> Option<T>) -> Option<T> {
        self.named.get(name).and_then(&option).or_else(|| option(&self.any))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct AddonOptions {
    pub(crate) version: Option<VersionChoice>,
    pub(super) resolve_conflicts: Option<ResolveConflicts>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum VersionChoice {
    Default,
    Latest,
    Keep,
    Exact(AddonVersion),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct GroupOptions {
    pub(super) skip: Option<bool>,
    pub(super) force: Option<bool>,
    pub(crate) release: Option<Release>,
    pub(crate) image: Option<AmiId>,
    pub(crate) image_parameter: Option<String>,
}

/// How the request names a custom image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ImageChoice {
    Image(AmiId),
    Parameter(String),
}

impl Request {
    /// Whether a schedule, an event or another workflow started the run, as far as can be told.
    pub(crate) fn is_unattended(&self, execution: &ExecutionArn) -> bool {
        self.has_parent || trigger::is_triggered(execution)
    }

    /// Whether it is a rollback that leaves the control plane.
    pub(crate) fn is_nodes_only(&self) -> bool {
        self.direction == Direction::Back && self.target == Target::Current
    }

    /// What the run is called in messages.
    pub(crate) fn noun(&self) -> &'static str {
        if self.mode == Mode::Cleanup { "cleanup" } else { self.direction.noun() }
    }

    pub(crate) fn addon_version(&self, addon: &AddonName) -> Option<&VersionChoice> {
        self.addons.get(addon, |options| options.version.as_ref())
    }

    pub(crate) fn resolve_conflicts(&self, addon: &AddonName) -> ResolveConflicts {
        self.addons.get(addon, |options| options.resolve_conflicts).unwrap_or_default()
    }

    pub fn skips(&self, group: &GroupName) -> bool {
        self.nodegroups.get(group, |options| options.skip) == Some(true)
    }

    pub(crate) fn eviction(&self, group: &GroupName) -> Eviction {
        match self.nodegroups.get(group, |options| options.force) {
            Some(true) => Eviction::Forced,
            _ => Eviction::WithinBudgets,
        }
    }

    /// An image, or a parameter without `{version}`, is one image, and so serves only the last hop.
    pub fn image_choice(&self, group: &GroupName, version: Minor, target: Minor) -> Option<ImageChoice> {
        let image = if version == target { self.nodegroups.get(group, |options| options.image.clone()) } else { None };
        let parameter = self.nodegroups.get(group, |options| options.image_parameter.as_ref());
        let parameter = parameter.filter(|name| version == target || name.contains("{version}"));
        image
            .map(ImageChoice::Image)
            .or_else(|| Some(ImageChoice::Parameter(parameter?.replace("{version}", &version.to_string()))))
    }

    pub fn pinned_release(&self, group: &GroupName) -> Option<&Release> {
        self.nodegroups.get(group, |options| options.release.as_ref())
    }
}
