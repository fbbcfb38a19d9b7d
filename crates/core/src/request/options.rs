//! A request after it has been checked.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Controls, ReportUri, Target, deny, trigger, waiver::Waiver};
use crate::{
    base::{AddonName, AddonVersion, AmiId, ClusterArn, Direction, ExecutionArn, GroupName, Minor, Release},
    change::{Drift, Eviction, ResolveConflicts},
    cluster::{MaxUnavailable, Node, Pool},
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
    pub(crate) nodepools: PerName<GroupName, PoolOptions>,
    pub(crate) max_concurrent_groups: usize,
    pub(crate) first_group_alone: bool,
    pub(crate) min_image_age_days: u16,
    pub(crate) deny_images: deny::DeniedImages,
    pub(crate) stacks: StackPolicy,
    pub node_rolls: NodeRolls,
    pub controls: Controls,
    pub(super) waivers: Vec<Waiver>,
    pub versions_from: Vec<ReportUri>,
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
    pub(crate) template_version: Option<u64>,
    pub(super) width: Option<WidthChoice>,
    pub(crate) drain_into: Option<GroupName>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WidthChoice {
    /// The widest that is safe.
    Auto,
    Fixed(MaxUnavailable),
}

impl GroupOptions {
    /// The keys that it uses and that only a group can take.
    pub(crate) fn keys_for_groups(&self) -> Vec<&'static str> {
        let keys = [
            ("force", self.force == Some(true)),
            ("releaseVersion", self.release.is_some()),
            ("image", self.image.is_some()),
            ("imageParameter", self.image_parameter.is_some()),
            ("launchTemplateVersion", self.template_version.is_some()),
            ("maxUnavailable", self.width.is_some()),
            ("drainInto", self.drain_into.is_some()),
        ];
        keys.into_iter().filter(|(_, is_used)| *is_used).map(|(key, _)| key).collect()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct PoolOptions {
    pub(super) skip: Option<bool>,
    pub(super) drift: Option<Drift>,
    pub(crate) pin: Option<PinPolicy>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PinPolicy {
    Keep,
    Move,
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
        self.drain_into(group).is_none() && self.nodegroups.get(group, |options| options.skip) == Some(true)
    }

    pub(crate) fn drain_into(&self, group: &GroupName) -> Option<&GroupName> {
        self.nodegroups.named.get(group)?.drain_into.as_ref()
    }

    /// Whether it says so of this very group, and not of `"*"`.
    pub(crate) fn skips_by_name(&self, group: &GroupName) -> bool {
        self.nodegroups.named.get(group).is_some_and(|options| options.skip == Some(true))
    }

    pub fn named_groups(&self) -> Vec<&GroupName> {
        self.nodegroups.named.keys().collect()
    }

    /// Whether the group is to get new images. One that is emptied instead is not.
    pub fn upgrades(&self, group: &GroupName) -> bool {
        !self.skips(group) && self.drain_into(group).is_none()
    }

    pub(crate) fn width(&self, group: &GroupName) -> Option<WidthChoice> {
        self.nodegroups.get(group, |options| options.width)
    }

    pub fn template_version(&self, group: &GroupName) -> Option<u64> {
        self.nodegroups.named.get(group)?.template_version
    }

    /// Whether it skips the group or the pool that the node is in.
    pub(crate) fn skips_node(&self, node: &Node) -> bool {
        match (&node.group, &node.pool) {
            (Some(group), _) => self.skips(group),
            (None, pool) => pool.as_ref().is_some_and(|pool| self.drift(pool).is_none()),
        }
    }

    /// `None` if it skips the pool, which it can also do under `nodegroups`.
    pub(crate) fn drift(&self, pool: &Pool) -> Option<Drift> {
        let name = pool.name();
        if *pool == Pool::Fargate {
            return (!self.skips(&name)).then_some(Drift::Leave);
        }
        let (as_pool, as_group) = (self.nodepools.named.get(&name), self.nodegroups.named.get(&name));
        let skip = as_pool.and_then(|it| it.skip).or(as_group.and_then(|it| it.skip));
        let drift = as_pool.and_then(|it| it.drift).or(self.nodepools.any.drift).unwrap_or(Drift::Hold);
        (!skip.unwrap_or(self.skips_unnamed_pools())).then_some(drift)
    }

    /// The same for any pool that it does not name.
    pub(crate) fn default_drift(&self) -> Option<Drift> {
        (!self.skips_unnamed_pools()).then_some(self.nodepools.any.drift.unwrap_or(Drift::Hold))
    }

    fn skips_unnamed_pools(&self) -> bool {
        self.nodepools.any.skip.or(self.nodegroups.any.skip) == Some(true)
    }

    pub(crate) fn moves_pin(&self, pool: &Pool) -> bool {
        self.drift(pool).is_some() && self.nodepools.get(&pool.name(), |options| options.pin) == Some(PinPolicy::Move)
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
