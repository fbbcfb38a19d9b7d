//! kube-proxy, CoreDNS and aws-node, with their pods.

use serde::{Deserialize, Serialize};

use super::ManagedBy;
use crate::{
    base::{AddonName, Minor, NodeName},
    images::{Image, Images},
};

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
    pub managed_by: Option<ManagedBy>,
    /// Whether someone has set a field of it with kubectl.
    pub is_edited: bool,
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
