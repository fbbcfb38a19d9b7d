//! The cluster as it is: what adapters read, cut down to what decisions need.

mod node;
mod update;
mod workload;

use std::{collections::BTreeMap, fmt};

use jiff::{SignedDuration, Timestamp};

pub use self::{
    node::{Machine, Mark, Node, NodeState},
    update::{Answer, Fault, Update, UpdateStatus},
    workload::{Container, Controller, Pod, PodState, SystemWorkload, Workload, WorkloadKind},
};
use crate::{
    ami::AmiType,
    change::{GroupRelease, Resource},
    custom::TemplateRef,
    names::{AddonName, GroupName, Release, SubnetId},
    scaling::SelfManaged,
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
            Resource::Workload(_) | Resource::Pool(_) => None,
        }
    }

    /// The workload, unless an EKS add-on manages it.
    pub fn self_managed(&self, id: SystemWorkload) -> Option<&Workload> {
        self.workload(id).filter(|_| self.addon(&id.addon()).is_none())
    }

    /// Whether kube-proxy or the like is self-managed and deployed by a tool, which alone may change it.
    pub(crate) fn is_kept_by_tool(&self, id: SystemWorkload) -> bool {
        self.self_managed(id).is_some_and(|workload| workload.keeper.is_some())
    }

    /// The Kubernetes version that kube-proxy is set to.
    pub(crate) fn kube_proxy_minor(&self) -> Option<Minor> {
        let id = SystemWorkload::KubeProxy;
        self.addon(&id.addon()).map(|addon| &addon.version).or_else(|| self.workload(id)?.image.tag.as_ref())?.minor()
    }

    /// Those whose kubelet's version counts.
    pub(crate) fn lasting_nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.may_stay())
    }

    /// The group's nodes, without those on their way out.
    pub(crate) fn nodes_of<'a>(&'a self, group: &'a GroupName) -> impl Iterator<Item = &'a Node> {
        self.staying_nodes().filter(move |node| node.group.as_ref() == Some(group))
    }

    /// A drained node's object goes within minutes. One that lingers is simply down, and its pods with it.
    pub fn count_lingering_nodes_as_down(&mut self, now: Timestamp) {
        let lingers = |since| now.duration_since(since) > SignedDuration::from_mins(30);
        let lingering = self.nodes.iter_mut().filter(|node| node.silent_since.is_some_and(lingers));
        lingering.for_each(|node| node.state = NodeState::NotReady);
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
    pub subnets: Vec<SubnetId>,
    pub support: Support,
    pub tags: Tags,
}

/// A cluster's upgrade policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    Standard,
    Extended,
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
    pub arn: String,
    pub version: AddonVersion,
    pub status: Status,
    pub issues: Vec<String>,
    pub service_account_role_arn: Option<String>,
    pub configuration: Option<Configuration>,
    pub has_pod_identities: bool,
    pub tags: Tags,
}

/// An add-on's configuration values, which can hold secrets.
#[derive(Clone)]
pub struct Configuration(pub String);

impl Configuration {
    /// EKS takes JSON or YAML. `None` if it is neither.
    pub(crate) fn values(&self) -> Option<serde_json::Value> {
        serde_saphyr::from_str(&self.0).ok()
    }
}

impl fmt::Debug for Configuration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Configuration(…)")
    }
}

#[derive(Clone, Debug)]
pub struct Nodegroup {
    pub name: GroupName,
    pub arn: String,
    pub ami_type: AmiType,
    pub version: Minor,
    pub release: Option<Release>,
    pub status: Status,
    pub issues: Vec<String>,
    pub desired_size: usize,
    /// How many nodes EKS replaces at once.
    pub max_unavailable: usize,
    pub strategy: Strategy,
    pub market: Market,
    pub subnets: Vec<SubnetId>,
    pub launch_template: Option<TemplateRef>,
    pub auto_scaling_group: Option<String>,
    /// Absent for a group of EKS's.
    pub self_managed: Option<Box<SelfManaged>>,
    pub tags: Tags,
}

/// The order in which EKS replaces a group's nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    LaunchFirst,
    TerminateFirst,
}

/// How instances are bought.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Market {
    OnDemand,
    Spot,
    /// Capacity Blocks and the like, which no vCPU quota limits.
    Reserved,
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
