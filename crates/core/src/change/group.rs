//! The roll of a node group.

use jiff::SignedDuration;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};
use serde_json::{Map, Value, json};

use crate::{
    base::{AmiId, GroupName, NodeName, Release},
    cluster::{GroupRelease, Node, Nodegroup},
    images::{AmiType, Candidate},
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self", rename_all = "camelCase")]
pub struct GroupChange {
    pub name: GroupName,
    pub strategy: GroupStrategy,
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
    /// `None` leaves the width to the group.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub width: Option<Width>,
    /// How long a batch is expected to wait for disruption budgets.
    #[serde(default, skip_serializing_if = "SignedDuration::is_zero")]
    pub budget_wait: SignedDuration,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prepared: Option<PreparedVersion>,
    /// For a custom AMI, the launch template version that the group has been asked to use.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template_version: Option<u64>,
    /// What the group's stack has turned out to need, if writing the release alone or with its version was refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fallback: Option<VersionFallback>,
}

/// How many nodes the request has a roll replace at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Width {
    pub nodes: usize,
    /// If so it is narrowed when the roll begins, should pods have moved.
    pub is_auto: bool,
}

/// A launch template version whose settings the group gets along with its image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PreparedVersion {
    pub number: u64,
    /// The one whose settings it has now, and which a rollback returns to.
    pub replaces: u64,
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

/// How a group's nodes are replaced. The planner chooses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum GroupStrategy {
    /// EKS moves the group to one of its own releases.
    EksUpdate,
    /// A canary proves the image, and EKS then moves the group to a launch template version that has it.
    CustomAmi,
    /// The same for a self-managed Auto Scaling group, whose instances the run replaces itself.
    RollingUpdate,
}

impl GroupStrategy {
    pub(crate) fn of(group: &Nodegroup) -> Self {
        Self::choose(group.self_managed.is_some(), &group.ami_type)
    }

    fn choose(is_self_managed: bool, ami_type: &AmiType) -> Self {
        if is_self_managed {
            Self::RollingUpdate
        } else if ami_type.is_custom() {
            Self::CustomAmi
        } else {
            Self::EksUpdate
        }
    }

    /// Whether the image comes from a launch template, and not from an EKS release.
    pub(crate) fn uses_launch_template(self) -> bool {
        match self {
            Self::EksUpdate => false,
            Self::CustomAmi | Self::RollingUpdate => true,
        }
    }

    /// Whether the group is a managed one, which EKS rolls.
    pub fn is_managed(self) -> bool {
        match self {
            Self::EksUpdate | Self::CustomAmi => true,
            Self::RollingUpdate => false,
        }
    }
}

/// What format 1 stored in the place of a strategy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Manager {
    #[default]
    Eks,
    Run,
}

impl Serialize for GroupChange {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for GroupChange {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Format1 {
            #[serde(default)]
            manager: Manager,
            ami_type: AmiType,
        }

        let mut stored = Map::<String, Value>::deserialize(deserializer)?;
        if !stored.contains_key("strategy") {
            let Format1 { manager, ami_type } = Format1::deserialize(&stored).map_err(D::Error::custom)?;
            stored.insert("strategy".to_owned(), json!(GroupStrategy::choose(manager == Manager::Run, &ami_type)));
        }
        Self::deserialize(stored).map_err(D::Error::custom)
    }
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

impl GroupChange {
    pub(crate) fn new(group: &Nodegroup, to: GroupRelease) -> Self {
        Self {
            name: group.name.clone(),
            strategy: GroupStrategy::of(group),
            ami_type: group.ami_type.clone(),
            from: group.runs(),
            to,
            candidates: Vec::new(),
            on_refusal: OnRefusal::Stop,
            eviction: Eviction::WithinBudgets,
            nodes: group.desired_size,
            batches: group.batches(),
            width: None,
            budget_wait: SignedDuration::ZERO,
            prepared: None,
            template_version: None,
            fallback: None,
        }
    }

    /// The batches that it takes in a group of `size` whose own width is `own`.
    pub fn batches_in(&self, size: usize, own: usize) -> usize {
        size.div_ceil(self.width.map_or(own, |width| width.nodes).max(1))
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

    /// Where to look when EKS does not name the nodes that it could not drain.
    pub fn old_nodes(&self, nodes: &[Node]) -> Vec<NodeName> {
        let is_old = |node: &&Node| node.kubelet < self.to.version || node.ami != self.to.ami;
        nodes
            .iter()
            .filter(|node| node.group.as_ref() == Some(&self.name))
            .filter(is_old)
            .map(|node| node.name.clone())
            .collect()
    }
}
