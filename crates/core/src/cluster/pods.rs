//! Any pod and any disruption budget, as far as draining a node goes.

use std::{collections::BTreeSet, fmt, net::Ipv4Addr};

use jiff::SignedDuration;

use super::{LabelRequirement, Placement, Tags, selects};
use crate::{base::NodeName, images::Image};

/// A namespaced object. Displays as `kind/namespace/name`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ObjectId {
    pub namespace: String,
    pub name: String,
    pub kind: String,
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.kind.to_lowercase(), self.namespace, self.name)
    }
}

impl From<ObjectId> for String {
    fn from(id: ObjectId) -> Self {
        id.to_string()
    }
}

/// The labels with which controllers that own ReplicaSets name them.
const REPLICA_SET_OWNERS: [(&str, &str); 2] =
    [("pod-template-hash", "Deployment"), ("rollouts-pod-template-hash", "Rollout")];

impl ObjectId {
    /// What people would call the workload of a pod with this controller: a Deployment, and not its ReplicaSet.
    pub fn of_controller(namespace: &str, (kind, name): (&str, &str), pod_labels: &Tags) -> Self {
        let owner = |(label, owner_kind): &(&str, &'static str)| {
            let hash = pod_labels.get(*label)?;
            Some((*owner_kind, name.strip_suffix(hash.as_str())?.strip_suffix('-')?))
        };
        let (kind, name) = match REPLICA_SET_OWNERS.iter().find_map(owner) {
            Some(owner) if kind == "ReplicaSet" => owner,
            _ => (kind, name),
        };
        Self { namespace: namespace.to_owned(), name: name.to_owned(), kind: kind.to_owned() }
    }
}

/// A pod that has a node, and has neither ended nor been deleted.
#[derive(Clone, Debug)]
pub struct WorkloadPod {
    pub namespace: String,
    pub name: String,
    pub node: NodeName,
    pub labels: Tags,
    /// The kind and name of its controller.
    pub controller: Option<(String, String)>,
    pub phase: Phase,
    /// Its own address, unless it shares its node's.
    pub address: Option<Ipv4Addr>,
    pub images: Vec<Image>,
    pub risks: BTreeSet<PodRisk>,
    /// The keys of the labels without which no node will do for its successor, if it gets one.
    pub needed_labels: Vec<String>,
    pub placement: Placement,
    /// How long it took from its start until it was ready, if its status shows that.
    pub startup: Option<SignedDuration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Pending,
    NotReady,
    Ready,
}

/// Something in a pod's spec that makes an upgrade rougher for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PodRisk {
    NoReadinessProbe,
    NoSpread,
    NoGracePeriod,
    DockerSocket,
    GitRepoVolume,
    /// It may be placed on a cordoned node.
    ToleratesCordon,
    /// Karpenter's annotation.
    DoNotDisrupt,
}

impl WorkloadPod {
    /// Its controller's workload, or the pod itself if it is bare.
    pub(crate) fn workload(&self) -> ObjectId {
        let controller = self.controller.as_ref().map_or(("Pod", self.name.as_str()), |(kind, name)| (kind, name));
        ObjectId::of_controller(&self.namespace, controller, &self.labels)
    }

    /// A drain leaves a DaemonSet's pods and static pods.
    pub fn is_evictable(&self) -> bool {
        self.controller.as_ref().is_none_or(|(kind, _)| kind != "DaemonSet" && kind != "Node")
    }

    /// Whether a drain would evict it, only for its successor to land on the same node.
    pub(crate) fn may_come_back(&self) -> bool {
        self.is_evictable() && self.controller.is_some() && self.risks.contains(&PodRisk::ToleratesCordon)
    }

    /// The Eviction API lets a pod that has not started go without looking at any budget.
    pub(crate) fn is_subject_to_pdbs(&self) -> bool {
        self.is_evictable() && self.phase != Phase::Pending
    }
}

/// A PodDisruptionBudget.
#[derive(Clone, Debug)]
pub struct Pdb {
    pub namespace: String,
    pub name: String,
    /// Without one it covers no pod, and with an empty one all in its namespace.
    pub selector: Option<Vec<LabelRequirement>>,
    pub count: PdbStatus,
    pub unhealthy_pods: UnhealthyPods,
    /// Its label keys and its owners' API versions, which tell whose it is.
    pub marks: Vec<String>,
}

/// A budget's status. Until its controller has counted, it is all zero and allows nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct PdbStatus {
    pub expected: i32,
    pub healthy: i32,
    pub required: i32,
    pub disruptions_allowed: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnhealthyPods {
    EvictedIfBudgetIsMet,
    AlwaysEvicted,
}

/// Operators whose budgets allow nothing by design, and which move the pod themselves once its node is cordoned.
const FAILOVER_OPERATORS: [(&str, &str); 9] = [
    ("cnpg.io", "CloudNativePG"),
    ("k8s.enterprisedb.io", "EDB's operator"),
    ("acid.zalan.do", "Zalando's Postgres operator"),
    ("spilo-role", "Zalando's Postgres operator"),
    ("crunchydata.com", "Crunchy's Postgres operator"),
    ("percona.com", "Percona's operator"),
    ("strimzi.io", "Strimzi"),
    ("ceph.rook.io", "Rook"),
    ("longhorn.io", "Longhorn"),
];

impl Pdb {
    pub(crate) fn id(&self) -> ObjectId {
        ObjectId { namespace: self.namespace.clone(), name: self.name.clone(), kind: "PodDisruptionBudget".into() }
    }

    pub(crate) fn covers(&self, pod: &WorkloadPod) -> bool {
        self.namespace == pod.namespace && self.selector.as_ref().is_some_and(|terms| selects(terms, &pod.labels))
    }

    /// Whether the Eviction API would refuse a covered pod now.
    pub(crate) fn holds_back(&self, pod: &WorkloadPod) -> bool {
        let PdbStatus { healthy, required, disruptions_allowed, .. } = self.count;
        let may_drop_unready =
            self.unhealthy_pods == UnhealthyPods::AlwaysEvicted || (healthy >= required && required > 0);
        disruptions_allowed <= 0 && !(pod.phase == Phase::NotReady && may_drop_unready)
    }

    /// Whether it would allow nothing even with every pod healthy.
    pub(crate) fn is_absolute(&self) -> bool {
        self.count.required >= self.count.expected && self.count.expected > 0
    }

    pub(crate) fn failover_operator(&self) -> Option<&'static str> {
        let marks = || self.marks.iter().chain(self.selector.iter().flatten().map(|term| &term.key));
        FAILOVER_OPERATORS.iter().find(|(sign, _)| marks().any(|mark| mark.contains(sign))).map(|&(_, name)| name)
    }
}
