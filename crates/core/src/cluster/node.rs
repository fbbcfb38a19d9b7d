//! A Node object.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::{Pool, Resource, Tags};
use crate::base::{AmiId, GroupName, InstanceId, InstanceType, Minor, NodeName};

#[derive(Clone, Debug)]
pub struct Node {
    pub name: NodeName,
    pub group: Option<GroupName>,
    pub ami: Option<AmiId>,
    pub instance: Option<InstanceId>,
    pub pool: Option<Pool>,
    pub marks: BTreeSet<Mark>,
    /// Only those that its successor may lack.
    pub labels: Tags,
    pub is_cordoned: bool,
    pub kubelet: Minor,
    pub state: NodeState,
    pub created: Timestamp,
    /// When it stopped reporting, if that and a cordon are the only signs of its leaving.
    pub silent_since: Option<Timestamp>,
    /// When its Ready condition last changed, if it says.
    pub state_since: Option<Timestamp>,
    pub machine: Machine,
}

/// What a node's labels and annotations say of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mark {
    Hybrid,
    DoNotDisrupt,
    /// A run has made it so. If the mark is gone even so, its owner has released the node.
    Held,
    /// Marked for removal, and still Ready.
    Draining,
    /// Cluster Autoscaler will not remove it.
    NoScaleDown,
    /// A run has made it so, for a while.
    Guarded,
    /// By a run.
    Cordoned,
    /// Load balancers send it no traffic.
    Excluded,
    /// A run has made it so.
    ExcludedByRun,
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

    /// Its name among a request's `nodegroups`.
    pub(crate) fn owner_name(&self) -> Option<GroupName> {
        self.group.clone().or_else(|| self.pool.as_ref().map(Pool::name))
    }

    pub(crate) fn is_unowned(&self) -> bool {
        self.group.is_none() && self.pool.is_none()
    }

    /// The group or pool whose changes replace it.
    pub(crate) fn resource(&self) -> Option<Resource> {
        self.group.clone().map(Resource::Nodegroup).or_else(|| self.pool.clone().map(Resource::Pool))
    }

    /// The resource that findings about it name.
    pub(crate) fn owner(&self) -> String {
        self.resource().map_or_else(|| "nodes".to_owned(), |owner| owner.to_string())
    }

    pub(crate) fn name_and_kind(&self) -> String {
        format!("{}{}", self.name, if self.has(Mark::Hybrid) { " (hybrid)" } else { "" })
    }

    /// A new node is not Ready for a while, which says nothing about the cluster's health.
    pub(crate) fn is_joining(&self, now: Timestamp) -> bool {
        self.state == NodeState::NotReady && now.duration_since(self.created) < SignedDuration::from_mins(5)
    }
}
