//! The kinds of change, and what all of them have in common.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{
    AddonChange, Drift, Eviction, GroupChange, GroupMove, PoolChange, ResolveConflicts, Width, WorkloadChange,
};
use crate::{
    base::{AddonVersion, GroupName, Minor, text::counted},
    cluster::{Addon, GroupRelease, Nodegroup, Resource, ResourceVersion, SystemWorkload, Update},
};

/// `from` is the prior value, and so also the undo.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Change {
    ControlPlane {
        from: Minor,
        to: Minor,
    },
    Addon(AddonChange),
    Workload(WorkloadChange),
    Nodegroup(GroupChange),
    Pool(PoolChange),
    Move(GroupMove),
    /// Boots the first of its candidates that joins, and leaves the group as it is.
    Canary(GroupChange),
}

impl Change {
    pub fn resource(&self) -> Resource {
        match self {
            Self::ControlPlane { .. } => Resource::ControlPlane,
            Self::Addon(change) => Resource::Addon(change.name.clone()),
            Self::Workload(change) => Resource::Workload(change.workload),
            Self::Nodegroup(change) => Resource::Nodegroup(change.name.clone()),
            Self::Pool(change) => Resource::Pool(change.pool.clone()),
            Self::Move(change) => Resource::Nodegroup(change.from.name.clone()),
            Self::Canary(change) => Resource::Canary(change.name.clone()),
        }
    }

    pub fn before(&self) -> String {
        match self {
            Self::ControlPlane { from, .. } => from.to_string(),
            Self::Pool(change) => change.before(),
            Self::Addon(change) => change.from.to_string(),
            Self::Workload(change) => change.from.label().to_owned(),
            Self::Nodegroup(change) | Self::Canary(change) => change.from.to_string(),
            Self::Move(change) => counted(change.from.nodes, "node"),
        }
    }

    pub fn after(&self) -> String {
        match self {
            Self::ControlPlane { to, .. } => to.to_string(),
            Self::Pool(change) => change.after(),
            Self::Addon(change) => change.to.to_string(),
            Self::Workload(change) => change.to.label().to_owned(),
            Self::Nodegroup(change) | Self::Canary(change) => change.to.to_string(),
            Self::Move(change) => format!("drained into nodegroup/{}", change.into.name),
        }
    }

    /// The name under which a result gives the version that it changes. A pool's is its class's.
    pub(crate) fn version_key(&self) -> String {
        match self {
            Self::Pool(PoolChange { pin: Some(pin), .. }) => pin.class.resource(),
            _ => self.resource().to_string(),
        }
    }

    /// What the resource runs once the change is made.
    pub(crate) fn version_after(&self) -> Option<ResourceVersion> {
        match self {
            Self::ControlPlane { to, .. } => Some(ResourceVersion::of_control_plane(*to)),
            Self::Addon(change) => Some(ResourceVersion::of_addon(&change.to)),
            Self::Workload(change) => Some(ResourceVersion::of_workload(&change.to)),
            Self::Nodegroup(it) => Some(ResourceVersion::of_group(&it.ami_type, &it.to, it.template_version)),
            Self::Pool(change) => ResourceVersion::of_pin(&change.pin.as_ref()?.to),
            Self::Move(_) | Self::Canary(_) => None,
        }
    }

    /// The same if it is not made. A change does not remember the launch template's earlier version.
    pub(crate) fn version_before(&self) -> Option<ResourceVersion> {
        match self {
            Self::ControlPlane { from, .. } => Some(ResourceVersion::of_control_plane(*from)),
            Self::Addon(change) => Some(ResourceVersion::of_addon(&change.from)),
            Self::Workload(change) => Some(ResourceVersion::of_workload(&change.from)),
            Self::Nodegroup(it) => Some(ResourceVersion::of_group(&it.ami_type, &it.from, None)),
            Self::Pool(change) => ResourceVersion::of_pin(&change.pin.as_ref()?.from),
            Self::Move(_) | Self::Canary(_) => None,
        }
    }

    pub fn is_kube_proxy(&self) -> bool {
        self.moves(SystemWorkload::KubeProxy)
    }

    /// Whether it gives the workload another image, directly or through its add-on.
    pub(crate) fn moves(&self, id: SystemWorkload) -> bool {
        match self {
            Self::Addon(change) => change.name == id.addon(),
            Self::Workload(change) => change.workload == id,
            _ => false,
        }
    }

    /// The version that an add-on or a workload goes to.
    pub(crate) fn addon_version(&self) -> Option<&AddonVersion> {
        match self {
            Self::Addon(change) => Some(&change.to),
            Self::Workload(change) => change.to.tag.as_ref(),
            _ => None,
        }
    }

    pub(crate) fn group(&self) -> Option<&GroupChange> {
        if let Self::Nodegroup(group) = self { Some(group) } else { None }
    }

    pub(crate) fn pool(&self) -> Option<&PoolChange> {
        if let Self::Pool(pool) = self { Some(pool) } else { None }
    }

    /// A group's, if the request has chosen it.
    pub fn width(&self) -> Option<Width> {
        self.group()?.width
    }

    pub(crate) fn group_move(&self) -> Option<&GroupMove> {
        if let Self::Move(change) = self { Some(change) } else { None }
    }

    /// The group whose nodes it drains, and how.
    pub(crate) fn drain(&self) -> Option<(&GroupName, Eviction)> {
        match self {
            Self::Nodegroup(change) => Some((&change.name, change.eviction)),
            Self::Move(change) => Some((&change.from.name, change.eviction)),
            _ => None,
        }
    }

    /// Whether it replaces nodes when the run says so: a group's, or those of a pool that the run holds.
    pub(crate) fn rolls_nodes(&self) -> bool {
        self.drain().is_some() || self.pool().is_some_and(|pool| pool.drift == Drift::Hold)
    }

    /// Whether EKS makes it, as an update.
    pub fn is_an_update(&self) -> bool {
        match self {
            Self::ControlPlane { .. } | Self::Addon(_) => true,
            Self::Nodegroup(group) => group.strategy.is_managed(),
            Self::Workload(_) | Self::Pool(_) | Self::Move(_) | Self::Canary(_) => false,
        }
    }

    /// Whether a running update of the same resource makes this very change, and can be followed instead.
    pub fn is_made_by(&self, update: &Update) -> bool {
        match self {
            Self::ControlPlane { to, .. } => update.version == Some(*to),
            Self::Addon(change) => update.addon_version.as_ref() == Some(&change.to),
            Self::Nodegroup(GroupChange { strategy, template_version, .. }) if strategy.uses_launch_template() => {
                template_version.is_some() && update.template_version == *template_version
            }
            Self::Nodegroup(GroupChange { to, .. }) => {
                update.version == Some(to.version) && (to.release.is_none() || update.release == to.release)
            }
            Self::Workload(_) | Self::Pool(_) | Self::Move(_) | Self::Canary(_) => false,
        }
    }

    /// What someone else's update does to the control plane. It may be no version change at all.
    pub fn of_cluster_update(live: Minor, update: &Update) -> Self {
        Self::ControlPlane { from: live, to: update.version.unwrap_or(live) }
    }

    pub fn of_addon_update(live: &Addon, update: &Update) -> Self {
        Self::Addon(AddonChange {
            name: live.name.clone(),
            from: live.version.clone(),
            to: update.addon_version.as_ref().unwrap_or(&live.version).clone(),
            resolve_conflicts: ResolveConflicts::default(),
        })
    }

    pub fn of_group_update(live: &Nodegroup, update: &Update) -> Self {
        let to = match update.version {
            Some(version) => GroupRelease { version, release: update.release.clone(), ami: None },
            None => live.runs(),
        };
        Self::Nodegroup(GroupChange::new(live, to))
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} → {}", self.resource(), self.before(), self.after())
    }
}
