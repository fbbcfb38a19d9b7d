//! The cluster as it is: what adapters read, cut down to what decisions need.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    ami::AmiType,
    change::{GroupRelease, Resource},
    custom::TemplateRef,
    image::{Image, Images},
    keeper::Keeper,
    names::{AddonName, AmiId, GroupName, InstanceId, InstanceType, NodeName, Release, SubnetId, UpdateId},
    plan::Direction,
    pools::Pool,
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
    pub tags: Tags,
}

/// An add-on's configuration values, which can hold secrets.
#[derive(Clone)]
pub struct Configuration(pub String);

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

#[derive(Clone, Debug)]
pub struct Node {
    pub name: NodeName,
    pub group: Option<GroupName>,
    pub ami: Option<AmiId>,
    pub instance: Option<InstanceId>,
    pub pool: Option<Pool>,
    pub marks: BTreeSet<Mark>,
    pub is_cordoned: bool,
    pub kubelet: Minor,
    pub state: NodeState,
    pub created: Timestamp,
    /// When it stopped reporting, if that and a cordon are the only signs of its leaving.
    pub silent_since: Option<Timestamp>,
    pub machine: Machine,
}

/// What a node's labels and annotations say of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mark {
    Hybrid,
    DoNotDisrupt,
    /// Marked for removal, and still Ready.
    Draining,
    /// Cluster Autoscaler will not remove it.
    NoScaleDown,
    /// A run has made it so, for a while.
    Guarded,
    /// By a run.
    Cordoned,
}

/// What a node says about its hardware and its operating system.
#[derive(Clone, Debug, Default)]
pub struct Machine {
    /// Fargate's and hybrid nodes have none.
    pub instance_type: Option<InstanceType>,
    pub vcpus: Option<usize>,
    pub os_image: String,
    /// Such as `containerd://2.1.4`.
    pub runtime: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeState {
    Ready,
    NotReady,
    /// Being deleted, or marked for removal by an autoscaler.
    Leaving,
}

impl Node {
    pub fn has(&self, mark: Mark) -> bool {
        self.marks.contains(&mark)
    }

    pub fn answers(&self) -> bool {
        self.state == NodeState::Ready || self.has(Mark::Draining)
    }

    /// Karpenter marks a node before its successor exists, and may never get rid of it.
    pub(crate) fn may_stay(&self) -> bool {
        self.state != NodeState::Leaving || (self.pool.is_some() && self.answers())
    }

    pub(crate) fn is_unowned(&self) -> bool {
        self.group.is_none() && self.pool.is_none()
    }

    /// The resource that findings about it name.
    pub(crate) fn owner(&self) -> String {
        let owner = self.group.clone().map(Resource::Nodegroup).or_else(|| self.pool.clone().map(Resource::Pool));
        owner.map_or_else(|| "nodes".to_owned(), |owner| owner.to_string())
    }

    pub(crate) fn name_and_kind(&self) -> String {
        format!("{}{}", self.name, if self.has(Mark::Hybrid) { " (hybrid)" } else { "" })
    }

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

    /// Where EKS publishes its image.
    pub fn repository(self) -> &'static str {
        match self {
            Self::KubeProxy => "eks/kube-proxy",
            Self::Coredns => "eks/coredns",
            Self::AwsNode => "amazon-k8s-cni",
        }
    }

    /// Where EKS publishes the image of the init container that is released together with it.
    pub fn init_repository(self) -> Option<&'static str> {
        (self == Self::AwsNode).then_some("amazon-k8s-cni-init")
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
    /// The init container whose version must match the main one's.
    pub init: Option<Container>,
    /// aws-node's network policy sidecar, which stays as it is.
    pub policy_agent: Option<Image>,
    /// The tool that would put an edited image back.
    pub keeper: Option<Keeper>,
    pub controller: Controller,
    pub desired: usize,
    /// How many pods may be down before a rollout stops taking more.
    pub max_unavailable: usize,
    pub pods: Vec<Pod>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Container {
    pub name: String,
    pub image: Image,
}

impl Workload {
    pub fn images(&self) -> Images {
        Images { main: self.image.clone(), init: self.init.as_ref().map(|init| init.image.clone()) }
    }

    pub(crate) fn has_nowhere_to_run(&self) -> bool {
        !self.pods.is_empty() && self.pods.iter().all(|pod| pod.node.is_none())
    }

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
    pub direction: Direction,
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
