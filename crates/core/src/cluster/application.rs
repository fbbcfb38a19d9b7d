//! How available each workload is, counted one pod at a time so that none has to be kept.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Node, NodeState, ObjectId, SystemWorkload};
use crate::base::{Minor, NodeName, WorkloadId};

/// How many of a workload's pods are ready, and how many should be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Replicas {
    pub ready: usize,
    pub wanted: usize,
}

impl Replicas {
    pub(crate) fn plus(self, other: Self) -> Self {
        Self { ready: self.ready.saturating_add(other.ready), wanted: self.wanted.saturating_add(other.wanted) }
    }
}

impl std::fmt::Display for Replicas {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} of {}", self.ready, self.wanted)
    }
}

/// Every controller of Kubernetes' own, as its status counts it. A Rollout comes once for each of its ReplicaSets.
pub type Controllers = Vec<(ObjectId, Replicas)>;

/// A pod that its controller means to keep running.
#[derive(Clone, Debug)]
pub struct PodHealth {
    pub workload: ObjectId,
    pub node: Option<NodeName>,
    /// The hash of its template, where its controller gives one.
    pub revision: Option<String>,
    /// `None` if it is ready.
    pub trouble: Option<PodTrouble>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PodTrouble {
    /// With the scheduler's reason.
    Unschedulable(String),
    CannotPull,
    Crashing,
    Starting,
    Stopping,
    NotReady,
}

/// One look at the cluster's workloads. The run judges kube-proxy, CoreDNS and aws-node apart, so they are left out.
#[derive(Debug, Default)]
pub struct Applications {
    pub(crate) all: BTreeMap<WorkloadId, Application>,
    pub(crate) has_controllers: bool,
    pub(crate) has_pods: bool,
    nodes: BTreeMap<NodeName, NodeKind>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum NodeKind {
    Old,
    New,
    /// Not Ready or on its way out, so that its pods say nothing of their workload.
    Down,
}

#[derive(Debug, Default)]
pub(crate) struct Application {
    listed: Option<Replicas>,
    /// `None` if the pods were not read.
    counted: Option<Replicas>,
    pub(crate) on_down_nodes: usize,
    /// The first few kinds of trouble, each with how many pods have it.
    pub(crate) troubles: BTreeMap<PodTrouble, usize>,
    revisions: BTreeMap<Option<String>, Placement>,
}

/// Where one revision's pods run, and how they do there.
#[derive(Debug, Default)]
struct Placement {
    ready_on_old: usize,
    ready_on_new: usize,
    unwell_on_old: usize,
    unwell_on_new: usize,
    unplaced: usize,
}

impl Placement {
    fn has_unwell_pods(&self) -> bool {
        self.unwell_on_old + self.unwell_on_new + self.unplaced > 0
    }
}

const TROUBLES_MAX: usize = 4;

impl Applications {
    /// From the controllers' own counts, if they may be listed.
    pub fn new(controllers: Option<Controllers>) -> Self {
        let mut applications = Self { has_controllers: controllers.is_some(), ..Self::default() };
        for (id, replicas) in controllers.into_iter().flatten().filter(|(id, _)| !is_system(id)) {
            let sum = applications.all.entry(id.into()).or_default().listed.get_or_insert_default();
            *sum = sum.plus(replicas);
        }
        applications
    }

    /// Readies it to count every pod. A node is new if it has joined `since` then with a kubelet of `version`.
    pub fn expect_pods(&mut self, nodes: &[Node], version: Minor, since: Timestamp) {
        let kind = |node: &Node| match node.state {
            NodeState::Ready if node.created >= since && node.kubelet == version => NodeKind::New,
            NodeState::Ready => NodeKind::Old,
            NodeState::NotReady | NodeState::Leaving => NodeKind::Down,
        };
        self.nodes = nodes.iter().map(|node| (node.name.clone(), kind(node))).collect();
        self.has_pods = true;
        for application in self.all.values_mut() {
            application.counted = Some(Replicas::default());
        }
    }

    pub fn count(&mut self, PodHealth { workload, node, revision, trouble }: PodHealth) {
        if is_system(&workload) {
            return;
        }
        let application = self.all.entry(workload.into()).or_default();
        let counted = application.counted.get_or_insert_default();
        counted.wanted += 1;
        counted.ready += usize::from(trouble.is_none());

        // A node that is not listed has joined or gone between the two reads.
        let kind = node.map(|node| self.nodes.get(&node).copied().unwrap_or(NodeKind::Down));
        let placement = application.revisions.entry(revision).or_default();
        match (kind, &trouble) {
            (Some(NodeKind::New), None) => placement.ready_on_new += 1,
            (_, None) => placement.ready_on_old += 1,
            (Some(NodeKind::New), Some(_)) => placement.unwell_on_new += 1,
            (Some(NodeKind::Old), Some(_)) => placement.unwell_on_old += 1,
            (Some(NodeKind::Down), Some(_)) => application.on_down_nodes += 1,
            (None, Some(_)) => placement.unplaced += 1,
        }
        if let Some(trouble) = trouble
            && (application.troubles.len() < TROUBLES_MAX || application.troubles.contains_key(&trouble))
        {
            *application.troubles.entry(trouble).or_default() += 1;
        }
    }
}

fn is_system(ObjectId { namespace, name, .. }: &ObjectId) -> bool {
    namespace == "kube-system" && SystemWorkload::ALL.iter().any(|id| id.name() == name)
}

impl Application {
    /// Without its controller's word, a workload wants as many pods as it has.
    pub(crate) fn replicas(&self) -> Replicas {
        let wanted = self.listed.or(self.counted).map_or(0, |it| it.wanted);
        Replicas { ready: self.counted.or(self.listed).map_or(0, |it| it.ready).min(wanted), wanted }
    }

    pub(crate) fn is_well(&self) -> bool {
        let Replicas { ready, wanted } = self.replicas();
        ready > 0 && ready + self.on_down_nodes >= wanted
    }

    pub(crate) fn is_listed(&self) -> bool {
        self.listed.is_some()
    }

    /// How many pods its controller wants and has not made.
    pub(crate) fn missing_pods(&self) -> usize {
        self.listed.zip(self.counted).map_or(0, |(listed, counted)| listed.wanted.saturating_sub(counted.wanted))
    }

    /// Whether some pods are unwell, all of those on new nodes, and none works on a new node.
    pub(crate) fn is_unwell_on_new_nodes_only(&self) -> bool {
        let all = || self.revisions.values();
        all().any(|it| it.unwell_on_new > 0) && all().all(|it| it.unwell_on_old == 0 && it.ready_on_new == 0)
    }

    /// Whether the very template that fails on new nodes works on old ones, so that no deploy is to blame.
    pub(crate) fn is_broken_by_new_nodes(&self) -> bool {
        self.is_unwell_on_new_nodes_only()
            && self.revisions.values().any(|it| it.unwell_on_new > 0 && it.ready_on_old > 0)
    }

    /// The revisions that have unwell pods. They change when someone deploys a fix.
    pub(crate) fn unwell_revisions(&self) -> BTreeSet<String> {
        self.revisions
            .iter()
            .filter(|(_, it)| it.has_unwell_pods())
            .filter_map(|(revision, _)| revision.clone())
            .collect()
    }

    /// A number that rises while it recovers or deploys: the ready pods of the revisions that have unwell ones.
    pub(crate) fn progress(&self) -> usize {
        let mut unwell = self.revisions.values().filter(|it| it.has_unwell_pods()).peekable();
        if unwell.peek().is_none() {
            return self.replicas().ready;
        }
        unwell.map(|it| it.ready_on_old + it.ready_on_new).sum()
    }
}
