//! One cluster as it is now: what EKS knows of it, and what its Kubernetes API holds.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    Acting, ClusterId, DriftedNode, Key, Objects, Update, Upgrade, drains::Drains, karpenter::Karpenter,
    listings::Listings, relay::Relay, workloads::Rollout,
};
use crate::{
    base::{KubernetesEndpoint, Minor},
    scenario::{Addon, Cluster, Nodegroup, ScalingGroup, Scenario, Stack},
};

pub(crate) struct LiveCluster {
    pub(crate) id: ClusterId,
    pub(crate) control_plane: Cluster,
    pub(crate) nodegroups: Vec<Nodegroup>,
    pub(crate) addons: Vec<Addon>,
    pub(crate) insights: Vec<Value>,
    pub(crate) endpoint: KubernetesEndpoint,
    pub(crate) objects: Objects,
    pub(crate) updates: Vec<Update>,
    /// Images of which a node has become Ready in this cluster.
    pub(crate) joined_images: BTreeSet<String>,
    /// When the latest refresh of insights began and ended.
    pub(crate) insights_refresh: Option<(u64, Option<u64>)>,
    pub(crate) last_upgrade: Option<Upgrade>,
    pub(crate) listings: Listings,
    pub(crate) relay: Option<Relay>,
    /// Images that exist because the scenario's workloads run them.
    pub(crate) running_images: BTreeSet<String>,
    pub(crate) rollouts: BTreeMap<Key, Rollout>,
    pub(crate) drains: Drains,
    pub(crate) karpenter: Karpenter,
    pub(crate) drifted_nodes: Vec<DriftedNode>,
    /// The runs that have written to it, in order.
    pub(crate) writers: Vec<Writer>,
    /// The nodes that a run has taken its hold off.
    pub(crate) released_nodes: BTreeSet<String>,
    /// The `amiSelectorTerms` of each EC2NodeClass before a run last changed them.
    pub(crate) earlier_terms: BTreeMap<String, Value>,
    /// The pools whose NodePool, class or parameter someone else has changed.
    pub(crate) owner_released: BTreeSet<String>,
    /// The kubelet and the image of each node that the scenario began with.
    pub(crate) first_images: BTreeSet<(String, String)>,
    /// The AMI type, the version and the release of each group that the scenario began with. EKS has those.
    pub(crate) first_releases: BTreeSet<(String, Option<Minor>, String)>,
    /// For each run, the workloads that had a ready pod when it first wrote.
    pub(crate) available_at_start: BTreeMap<String, Vec<Key>>,
    /// The run that last executed a change set, for which its stack goes on acting.
    pub(crate) stack_mover: Option<Acting>,
    /// Its stacks as the scenario gave them.
    pub(crate) original_stacks: Vec<Stack>,
    /// Its self-managed groups with the sizes and settings that their owner gave them, where those are known.
    pub(crate) intended_groups: BTreeMap<String, ScalingGroup>,
    /// The `updateConfig` that its owner gave each managed group whose own a run has changed.
    pub(crate) intended_widths: BTreeMap<String, Value>,
}

/// A run, from its first write on.
pub(crate) struct Writer {
    pub(crate) run: Acting,
    pub(crate) since: u64,
}

impl LiveCluster {
    /// With what the scenario says, and no defaults yet.
    pub(super) fn of(id: ClusterId, scenario: &Scenario, endpoint: KubernetesEndpoint) -> Self {
        Self {
            id,
            control_plane: scenario.cluster.clone(),
            nodegroups: scenario.nodegroups.clone(),
            addons: scenario.addons.clone(),
            insights: scenario.insights.clone(),
            endpoint,
            objects: Objects::default(),
            updates: Vec::new(),
            joined_images: BTreeSet::new(),
            insights_refresh: None,
            last_upgrade: None,
            listings: Listings::default(),
            relay: None,
            running_images: BTreeSet::new(),
            rollouts: BTreeMap::new(),
            drains: Drains::default(),
            karpenter: Karpenter::default(),
            drifted_nodes: Vec::new(),
            writers: Vec::new(),
            released_nodes: BTreeSet::new(),
            earlier_terms: BTreeMap::new(),
            owner_released: BTreeSet::new(),
            first_images: BTreeSet::new(),
            first_releases: BTreeSet::new(),
            available_at_start: BTreeMap::new(),
            stack_mover: None,
            original_stacks: Vec::new(),
            intended_groups: BTreeMap::new(),
            intended_widths: BTreeMap::new(),
        }
    }

    pub(crate) fn group(&self, name: &str) -> Option<&Nodegroup> {
        self.nodegroups.iter().find(|group| group.nodegroup_name == name)
    }

    pub(crate) fn group_mut(&mut self, name: &str) -> Option<&mut Nodegroup> {
        self.nodegroups.iter_mut().find(|group| group.nodegroup_name == name)
    }

    pub(crate) fn addon(&self, name: &str) -> Option<&Addon> {
        self.addons.iter().find(|addon| addon.addon_name == name)
    }

    pub(crate) fn addon_mut(&mut self, name: &str) -> Option<&mut Addon> {
        self.addons.iter_mut().find(|addon| addon.addon_name == name)
    }
}
