//! The cluster as it is: what adapters read, cut down to what decisions need.

use std::{collections::BTreeMap, fmt};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    ami::AmiType,
    change::{GroupRelease, Resource},
    custom::TemplateRef,
    image::Image,
    names::{AddonName, AmiId, GroupName, InstanceId, NodeName, Release, UpdateId},
    version::{AddonVersion, Minor},
};

pub type Tags = BTreeMap<String, String>;

#[derive(Clone, Debug)]
pub struct Snapshot {
    pub cluster: Cluster,
    pub addons: Vec<Addon>,
    pub groups: Vec<Nodegroup>,
    pub nodes: Vec<Node>,
    pub workloads: Vec<Workload>,
}

impl Snapshot {
    pub fn addon(&self, name: &AddonName) -> Option<&Addon> {
        self.addons.iter().find(|addon| addon.name == *name)
    }

    pub fn group(&self, name: &GroupName) -> Option<&Nodegroup> {
        self.groups.iter().find(|group| group.name == *name)
    }

    pub fn workload(&self, id: SystemWorkload) -> Option<&Workload> {
        self.workloads.iter().find(|workload| workload.id == id)
    }

    pub fn tags(&self, resource: &Resource) -> Option<&Tags> {
        match resource {
            Resource::ControlPlane => Some(&self.cluster.tags),
            Resource::Addon(name) => self.addon(name).map(|addon| &addon.tags),
            Resource::Nodegroup(name) => self.group(name).map(|group| &group.tags),
            Resource::Workload(_) => None,
        }
    }

    /// The workload, unless an EKS add-on manages it.
    pub fn self_managed(&self, id: SystemWorkload) -> Option<&Workload> {
        self.workload(id).filter(|_| self.addon(&id.addon()).is_none())
    }

    /// The group's nodes, without those on their way out.
    pub(crate) fn nodes_of<'a>(&'a self, group: &'a GroupName) -> impl Iterator<Item = &'a Node> {
        self.staying_nodes().filter(move |node| node.group.as_ref() == Some(group))
    }

    pub(crate) fn staying_nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.state != NodeState::Leaving)
    }
}

/// The status of a cluster, an add-on or a node group.
#[derive(Clone, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Status {
    Active,
    Updating,
    Degraded,
    UpdateFailed,
    /// Being created or deleted, failed at either, or a status that this release does not know.
    #[strum(default)]
    Other(String),
}

#[derive(Clone, Debug)]
pub struct Cluster {
    pub version: Minor,
    pub status: Status,
    pub issues: Vec<String>,
    /// Absent while the cluster is being created.
    pub endpoint: Option<Endpoint>,
    pub subnets: Vec<String>,
    pub tags: Tags,
}

#[derive(Clone, Debug)]
pub struct Endpoint {
    pub url: String,
    pub certificate_authority_pem: Vec<u8>,
    pub exposure: Exposure,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exposure {
    Public,
    PrivateOnly,
}

#[derive(Clone, Debug)]
pub struct Addon {
    pub name: AddonName,
    pub version: AddonVersion,
    pub status: Status,
    pub issues: Vec<String>,
    pub service_account_role_arn: Option<String>,
    pub tags: Tags,
}

#[derive(Clone, Debug)]
pub struct Nodegroup {
    pub name: GroupName,
    pub ami_type: AmiType,
    pub version: Minor,
    pub release: Option<Release>,
    pub status: Status,
    pub issues: Vec<String>,
    pub desired_size: usize,
    /// How many nodes EKS replaces at once.
    pub max_unavailable: usize,
    pub launch_template: Option<TemplateRef>,
    pub auto_scaling_group: Option<String>,
    pub tags: Tags,
}

impl Nodegroup {
    pub fn runs(&self) -> GroupRelease {
        GroupRelease { version: self.version, release: self.release.clone(), ami: None }
    }

    /// EKS does not look inside a custom image, so for such a group only its kubelets can say.
    pub(crate) fn is_behind(&self, version: Minor) -> bool {
        !self.ami_type.is_custom() && self.version < version
    }

    pub fn batches(&self) -> usize {
        self.desired_size.div_ceil(self.max_unavailable.max(1))
    }
}

#[derive(Clone, Debug)]
pub struct Node {
    pub name: NodeName,
    pub group: Option<GroupName>,
    pub ami: Option<AmiId>,
    pub instance: Option<InstanceId>,
    pub is_cordoned: bool,
    pub kubelet: Minor,
    pub state: NodeState,
    pub created: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeState {
    Ready,
    NotReady,
    /// Being deleted, or marked for removal by an autoscaler.
    Leaving,
}

impl Node {
    /// A new node is not Ready for a while, which says nothing about the cluster's health.
    pub(crate) fn is_joining(&self, now: Timestamp) -> bool {
        self.state == NodeState::NotReady && now.duration_since(self.created) < SignedDuration::from_mins(5)
    }
}

/// The workloads in `kube-system` that every node and pod relies on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SystemWorkload {
    KubeProxy,
    Coredns,
    AwsNode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum WorkloadKind {
    DaemonSet,
    Deployment,
}

impl SystemWorkload {
    pub const ALL: [Self; 3] = [Self::KubeProxy, Self::Coredns, Self::AwsNode];

    /// The name of both the object and its main container.
    pub fn name(self) -> &'static str {
        match self {
            Self::KubeProxy => "kube-proxy",
            Self::Coredns => "coredns",
            Self::AwsNode => "aws-node",
        }
    }

    pub fn kind(self) -> WorkloadKind {
        match self {
            Self::KubeProxy | Self::AwsNode => WorkloadKind::DaemonSet,
            Self::Coredns => WorkloadKind::Deployment,
        }
    }

    /// The EKS add-on that installs it, which is also its name in a request.
    pub fn addon(self) -> AddonName {
        match self {
            Self::AwsNode => "vpc-cni".into(),
            _ => self.name().into(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Workload {
    pub id: SystemWorkload,
    pub container: String,
    pub image: Image,
    pub controller: Controller,
    pub desired: usize,
    /// How many pods may be down before a rollout stops taking more.
    pub max_unavailable: usize,
    pub pods: Vec<Pod>,
}

impl Workload {
    /// Whether pods have tried to run and none can.
    pub(crate) fn is_dead(&self) -> bool {
        self.pods.iter().any(|pod| pod.state.is_broken()) && self.pods.iter().all(|pod| pod.state != PodState::Ready)
    }

    /// The oldest Kubernetes version in the tags of the pods that are running.
    pub(crate) fn oldest_running(&self) -> Option<Minor> {
        let running = self.pods.iter().filter(|pod| pod.state == PodState::Ready);
        running.filter_map(|pod| pod.image.as_ref()?.tag.as_ref()?.minor()).min()
    }
}

/// What the workload's controller does about a changed template.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Controller {
    /// It has seen the current template, so its counts can be trusted.
    InStep,
    Behind,
    /// `OnDelete`, or paused: it replaces no pod by itself.
    Manual,
}

#[derive(Clone, Debug)]
pub struct Pod {
    pub name: String,
    pub node: Option<NodeName>,
    /// The image of the workload's main container.
    pub image: Option<Image>,
    pub state: PodState,
}

#[derive(Clone, Debug, PartialEq, Eq, strum::Display)]
pub enum PodState {
    #[strum(to_string = "ready")]
    Ready,
    #[strum(to_string = "not ready")]
    NotReady,
    #[strum(to_string = "cannot pull its image")]
    CannotPull,
    #[strum(to_string = "keeps crashing")]
    Crashing,
    /// A DaemonSet's pod that is being deleted. On a dead node it stays so, and gets no successor.
    #[strum(to_string = "is being deleted")]
    Terminating,
}

impl PodState {
    pub(crate) fn is_broken(&self) -> bool {
        matches!(self, Self::CannotPull | Self::Crashing)
    }
}

/// An EKS update, as DescribeUpdate gives it.
#[derive(Clone, Debug)]
pub struct Update {
    pub id: UpdateId,
    pub status: UpdateStatus,
    pub version: Option<Minor>,
    pub release: Option<Release>,
    pub addon_version: Option<AddonVersion>,
    pub errors: Vec<Fault>,
    pub created: Timestamp,
}

/// An update's error, or a resource's health issue.
#[derive(Clone, Debug)]
pub struct Fault {
    pub code: String,
    pub message: String,
    pub resource_ids: Vec<String>,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code, self.message)?;
        if self.resource_ids.is_empty() { Ok(()) } else { write!(f, " ({})", crate::text::listed(&self.resource_ids)) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UpdateStatus {
    InProgress,
    Successful,
    Failed,
    Cancelled,
}

/// EKS's answer to a call that asks for an update.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Accepted(UpdateId),
    /// Another update is running, whether or not the resource's status shows it.
    Busy(String),
    /// A parameter's value is not one that EKS takes.
    BadParameter(String),
    Refused(String),
}

/// Any pod, as far as evicting it goes.
#[derive(Clone, Debug)]
pub struct WorkloadPod {
    pub namespace: String,
    pub name: String,
    pub node: NodeName,
    pub labels: Tags,
    /// A drain leaves a DaemonSet's pods, static pods and those that have ended.
    pub is_evictable: bool,
}

/// A PodDisruptionBudget.
#[derive(Clone, Debug)]
pub struct Budget {
    pub namespace: String,
    pub name: String,
    /// Without one it covers no pod, and with an empty one all in its namespace.
    pub selector: Option<Vec<Term>>,
    pub disruptions_allowed: i32,
}

/// A label that a pod must have, or must lack: with one of `values` or, for `None`, with any.
#[derive(Clone, Debug)]
pub struct Term {
    pub key: String,
    pub values: Option<Vec<String>>,
    pub must_have: bool,
}
