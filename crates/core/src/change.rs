//! A change: one resource going from one version to another.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ami::AmiType,
    custom::Candidate,
    image::{Image, Images},
    live::{Addon, Nodegroup, SystemWorkload, Update},
    names::{AddonName, AmiId, GroupName, Release},
    pools::{Pool, PoolChange},
    version::{AddonVersion, Minor},
};

/// Something that a run can change.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Resource {
    ControlPlane,
    Addon(AddonName),
    Workload(SystemWorkload),
    Nodegroup(GroupName),
    Pool(Pool),
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ControlPlane => f.write_str("control-plane"),
            Self::Addon(name) => write!(f, "addon/{name}"),
            Self::Workload(id) => write!(f, "{}/{}", id.kind(), id.name()),
            Self::Nodegroup(name) => write!(f, "nodegroup/{name}"),
            Self::Pool(pool) => write!(f, "{pool}"),
        }
    }
}

/// `from` is the prior value, and so also the undo.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Change {
    ControlPlane { from: Minor, to: Minor },
    Addon(AddonChange),
    Workload(WorkloadChange),
    Nodegroup(GroupChange),
    Pool(PoolChange),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AddonChange {
    pub name: AddonName,
    pub from: AddonVersion,
    pub to: AddonVersion,
    pub resolve_conflicts: ResolveConflicts,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum ResolveConflicts {
    None,
    Overwrite,
    #[default]
    Preserve,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadChange {
    pub workload: SystemWorkload,
    pub from: Image,
    pub to: Image,
    /// The init container that moves with it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub init: Option<InitChange>,
    pub undo: Undo,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InitChange {
    pub from: Image,
    pub to: Image,
}

impl WorkloadChange {
    pub(crate) fn prior(&self) -> Images {
        Images { main: self.from.clone(), init: self.init.as_ref().map(|init| init.from.clone()) }
    }

    pub(crate) fn goal(&self) -> Images {
        Images { main: self.to.clone(), init: self.init.as_ref().map(|init| init.to.clone()) }
    }
}

/// What happens when the new pods do not become ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Undo {
    RestorePrior,
    /// The prior image does not exist, so there is nothing to go back to.
    Impossible,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupChange {
    pub name: GroupName,
    #[serde(default)]
    pub manager: Manager,
    pub ami_type: AmiType,
    pub from: GroupRelease,
    pub to: GroupRelease,
    /// For a custom AMI, the images to try on a canary, in order. `to` has the first until one has passed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub candidates: Vec<Candidate>,
    pub on_refusal: OnRefusal,
    pub eviction: Eviction,
    pub nodes: usize,
    pub batches: usize,
    /// For a custom AMI, the launch template version that the group has been asked to use.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template_version: Option<u64>,
    /// What the group's stack has turned out to need, if writing the release alone or with its version was refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fallback: Option<VersionFallback>,
}

/// Other ways to move a group's `Version` and `ReleaseVersion`, of which CloudFormation's documents settle neither.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum VersionFallback {
    /// Write `Version` too, although the template has none.
    AddVersion,
    /// Leave the release to EKS in one update, and change `Version` in the next.
    OneAtATime,
}

/// Who replaces a group's nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Manager {
    #[default]
    Eks,
    /// The run itself, in a self-managed Auto Scaling group.
    Run,
}

/// A group is its Kubernetes version *and* its release: Bottlerocket has one release for several versions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupRelease {
    pub version: Minor,
    /// In a target, `None` leaves the choice to EKS.
    pub release: Option<Release>,
    pub ami: Option<AmiId>,
}

/// What happens when EKS does not accept the release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum OnRefusal {
    LetEksChoose,
    /// The user pinned the release, or ruled out one that EKS might choose.
    Stop,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Eviction {
    WithinBudgets,
    Forced,
}

impl Change {
    pub fn resource(&self) -> Resource {
        match self {
            Self::ControlPlane { .. } => Resource::ControlPlane,
            Self::Addon(change) => Resource::Addon(change.name.clone()),
            Self::Workload(change) => Resource::Workload(change.workload),
            Self::Nodegroup(change) => Resource::Nodegroup(change.name.clone()),
            Self::Pool(change) => Resource::Pool(change.pool.clone()),
        }
    }

    pub fn before(&self) -> String {
        match self {
            Self::ControlPlane { from, .. } | Self::Pool(PoolChange { from, .. }) => from.to_string(),
            Self::Addon(change) => change.from.to_string(),
            Self::Workload(change) => change.from.label().to_owned(),
            Self::Nodegroup(change) => change.from.to_string(),
        }
    }

    pub fn after(&self) -> String {
        match self {
            Self::ControlPlane { to, .. } | Self::Pool(PoolChange { to, .. }) => to.to_string(),
            Self::Addon(change) => change.to.to_string(),
            Self::Workload(change) => change.to.label().to_owned(),
            Self::Nodegroup(change) => change.to.to_string(),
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

    /// Whether EKS makes it, as an update.
    pub fn is_an_update(&self) -> bool {
        !matches!(self, Self::Workload(_) | Self::Pool(_) | Self::Nodegroup(GroupChange { manager: Manager::Run, .. }))
    }

    /// Whether a running update of the same resource makes this very change, and can be followed instead.
    pub fn is_made_by(&self, update: &Update) -> bool {
        match self {
            Self::ControlPlane { to, .. } => update.version == Some(*to),
            Self::Addon(change) => update.addon_version.as_ref() == Some(&change.to),
            Self::Nodegroup(GroupChange { ami_type, template_version, .. }) if ami_type.is_custom() => {
                template_version.is_some() && update.template_version == *template_version
            }
            Self::Nodegroup(GroupChange { to, .. }) => {
                update.version == Some(to.version) && (to.release.is_none() || update.release == to.release)
            }
            Self::Workload(_) | Self::Pool(_) => false,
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

impl GroupChange {
    pub(crate) fn new(group: &Nodegroup, to: GroupRelease) -> Self {
        Self {
            name: group.name.clone(),
            manager: if group.self_managed.is_some() { Manager::Run } else { Manager::Eks },
            ami_type: group.ami_type.clone(),
            from: group.runs(),
            to,
            candidates: Vec::new(),
            on_refusal: OnRefusal::Stop,
            eviction: Eviction::WithinBudgets,
            nodes: group.desired_size,
            batches: group.batches(),
            template_version: None,
            fallback: None,
        }
    }

    pub fn aim_at(&mut self, image: &AmiId) {
        (self.to.release, self.to.ami) = (Some(image.as_str().into()), Some(image.clone()));
    }

    /// Whether success on one group is evidence for the other.
    pub(crate) fn shares_image_with(&self, other: &Self) -> bool {
        self.ami_type == other.ami_type && self.to == other.to
    }

    /// Whether `live` is beyond this change's target, so that making it would be a downgrade.
    pub(crate) fn is_overtaken_by(&self, live: &Nodegroup) -> bool {
        let family = self.ami_type.channel(self.to.version).map(|channel| channel.family);
        let rank = |release: &Option<Release>| family?.rank(release.as_ref()?);
        let has_newer_release = rank(&self.to.release).is_some_and(|wanted| rank(&live.release) > Some(wanted));
        live.version > self.to.version || (live.version == self.to.version && has_newer_release)
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} → {}", self.resource(), self.before(), self.after())
    }
}

impl fmt::Display for GroupRelease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.version)?;
        self.release.iter().try_for_each(|release| write!(f, " ({release})"))
    }
}
