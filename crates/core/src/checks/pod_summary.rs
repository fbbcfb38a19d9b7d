//! What the checks need to know of a cluster's pods, counted one pod at a time so that none has to be kept.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    base::{GroupName, Minor, NodeName},
    cluster::{ObjectId, Pdb, PodRisk, Pool, Snapshot, Subnet, WorkloadPod, node_hold, pod_hold},
};

#[derive(Debug, Default)]
pub struct PodSummary {
    /// By namespace.
    budgets: BTreeMap<String, Vec<PdbCoverage>>,
    pub(crate) workloads: BTreeMap<ObjectId, WorkloadSummary>,
    /// For each group, its pods with an address from one of the known subnets.
    pub(crate) addresses: BTreeMap<GroupName, usize>,
    /// For each node of a pool that cannot be replaced, why.
    pub(crate) holds: BTreeMap<NodeName, String>,
    groups: BTreeMap<NodeName, GroupName>,
    pools: BTreeMap<NodeName, Pool>,
    subnets: Vec<Subnet>,
}

#[derive(Debug)]
pub(crate) struct PdbCoverage {
    pub(crate) budget: Pdb,
    /// Where its pods run.
    pub(crate) groups: BTreeSet<GroupName>,
    /// For each group, one pod there that it keeps from being evicted.
    pub(crate) held: BTreeMap<GroupName, String>,
}

/// One workload's pods.
#[derive(Debug, Default)]
pub(crate) struct WorkloadSummary {
    pub(crate) pods: usize,
    /// The groups whose drain would evict some of them.
    pub(crate) groups: BTreeSet<GroupName>,
    pub(crate) budgets: BTreeSet<String>,
    /// For each group, the budgets of one pod there that has several.
    pub(crate) overlaps: BTreeMap<GroupName, Vec<String>>,
    pub(crate) risks: BTreeSet<PodRisk>,
    /// The Kubernetes version that it is built for, if it is Cluster Autoscaler.
    pub(crate) autoscaler: Option<Minor>,
}

impl PodSummary {
    pub fn new(snapshot: &Snapshot, budgets: Vec<Pdb>, subnets: &[Subnet]) -> Self {
        let groups = snapshot.staying_nodes().filter_map(|node| Some((node.name.clone(), node.group.clone()?)));
        let mut summary = Self { groups: groups.collect(), subnets: subnets.to_vec(), ..Self::default() };
        for (node, pool) in snapshot.staying_nodes().filter_map(|node| Some((node, node.pool.as_ref()?))) {
            summary.holds.extend(node_hold(pool, node).map(|why| (node.name.clone(), why)));
            summary.pools.insert(node.name.clone(), pool.clone());
        }
        for budget in budgets {
            let neighbours = summary.budgets.entry(budget.namespace.clone()).or_default();
            neighbours.push(PdbCoverage { budget, groups: BTreeSet::new(), held: BTreeMap::new() });
        }
        summary
    }

    pub fn count(&mut self, pod: &WorkloadPod) {
        let group = self.groups.get(&pod.node);
        let takes_address = pod.address.is_some_and(|address| self.subnets.iter().any(|subnet| subnet.holds(address)));
        if let Some(group) = group
            && takes_address
        {
            *self.addresses.entry(group.clone()).or_default() += 1;
        }

        let workload = self.workloads.entry(pod.workload()).or_default();
        workload.pods += 1;
        workload.risks.extend(&pod.risks);
        workload.autoscaler = workload.autoscaler.or_else(|| autoscaler_version(pod));
        if pod.is_evictable() {
            workload.groups.extend(group.cloned());
        }

        let neighbours = self.budgets.get_mut(&pod.namespace).into_iter().flatten();
        let mut covering: Vec<_> = neighbours.filter(|it| it.budget.covers(pod)).collect();
        let names: Vec<_> = covering.iter().map(|it| it.budget.name.clone()).collect();
        let hold = |pool: &Pool| pod_hold(pool, pod, &Vec::from_iter(covering.iter().map(|it| &it.budget)));
        self.holds.extend(self.pools.get(&pod.node).and_then(hold).map(|why| (pod.node.clone(), why)));
        if let Some(group) = group
            && pod.is_subject_to_pdbs()
        {
            for coverage in covering.iter_mut() {
                coverage.count(pod, group);
            }
            workload.overlaps.extend((names.len() > 1).then(|| (group.clone(), names.clone())));
        }
        workload.budgets.extend(names);
    }

    pub(crate) fn budgets(&self) -> impl Iterator<Item = &PdbCoverage> {
        self.budgets.values().flatten()
    }
}

impl PdbCoverage {
    fn count(&mut self, pod: &WorkloadPod, group: &GroupName) {
        self.groups.insert(group.clone());
        if self.budget.holds_back(pod) {
            self.held.entry(group.clone()).or_insert_with(|| format!("pod {} on node {}", pod.name, pod.node));
        }
    }
}

fn autoscaler_version(pod: &WorkloadPod) -> Option<Minor> {
    pod.images.iter().find(|image| image.name.ends_with("cluster-autoscaler"))?.tag.as_ref()?.minor()
}
