//! What the checks need to know of a cluster's pods, counted one pod at a time so that none has to be kept.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;

use super::spread::Spread;
use crate::{
    base::{GroupName, NodeName},
    cluster::{
        Namespaces, ObjectId, Pdb, Phase, Placement, PodRisk, Pool, Snapshot, Subnet, Tags, Webhook, WorkloadPod,
        heeds_pods, node_hold, pod_hold,
    },
    images::Image,
    state::Ahead,
};

#[derive(Debug, Default)]
pub struct PodSummary {
    /// By namespace.
    budgets: BTreeMap<String, Vec<PdbCoverage>>,
    webhooks: Vec<WebhookCoverage>,
    /// Read only if a webhook selects them by their labels.
    pub namespaces: Option<Namespaces>,
    pub(crate) workloads: BTreeMap<ObjectId, WorkloadSummary>,
    /// For each group, its pods with an address from one of the known subnets.
    pub(crate) addresses: BTreeMap<GroupName, usize>,
    /// For each node of a pool that cannot be replaced, why.
    pub(crate) holds: BTreeMap<NodeName, String>,
    /// Where the pods are that a drain would evict.
    pub(crate) occupied: Spread,
    /// The groups whose pods are to move to another.
    moving: BTreeSet<GroupName>,
    /// Each node that has a group.
    members: BTreeMap<NodeName, Member>,
    /// Of each node that its pods can hold.
    pools: BTreeMap<NodeName, Pool>,
    subnets: Vec<Subnet>,
}

#[derive(Debug)]
struct Member {
    number: usize,
    group: GroupName,
    labels: Tags,
}

#[derive(Debug)]
pub(crate) struct PdbCoverage {
    pub(crate) budget: Pdb,
    pub(crate) spread: Spread,
    /// How long each of its pods took to become ready, where that is known.
    startups: Vec<SignedDuration>,
    /// For each group, one pod there that it keeps from being evicted.
    pub(crate) held: BTreeMap<GroupName, String>,
    /// For each group, its ready pods there that have no controller.
    pub(crate) bare_pods: BTreeMap<GroupName, i32>,
    /// Whether some pod's controller has no scale, or it has no controller.
    pub(crate) has_unscaled_pod: bool,
}

#[derive(Debug)]
pub(crate) struct WebhookCoverage {
    pub(crate) webhook: Webhook,
    pub(crate) covers_a_pod: bool,
    pub(crate) own_pods: Vec<WebhookPod>,
}

/// One of the pods that answer a webhook.
#[derive(Debug)]
pub(crate) struct WebhookPod {
    pub(crate) node: NodeName,
    pub(crate) drained_with: Option<GroupName>,
    /// By that webhook.
    pub(crate) is_guarded: bool,
    pub(crate) has_budget: bool,
}

/// One workload's pods.
#[derive(Debug, Default)]
pub(crate) struct WorkloadSummary {
    pub(crate) pods: usize,
    /// Of those that a drain would evict.
    pub(crate) spread: Spread,
    /// For each group whose pods move, what the first of them there asks of a node, with the claims of them all.
    pub(crate) placements: BTreeMap<GroupName, Placement>,
    pub(crate) budgets: BTreeSet<String>,
    /// For each group, the budgets of one pod there that has several.
    pub(crate) overlaps: BTreeMap<GroupName, Vec<String>>,
    pub(crate) risks: BTreeSet<PodRisk>,
    /// Those of its first pod, unless that runs once.
    pub(crate) images: Vec<Image>,
    /// By group and key, the labels that they select and that new nodes may lack.
    pub(crate) node_labels: BTreeMap<(GroupName, String), String>,
}

impl PodSummary {
    pub fn new(snapshot: &Snapshot, budgets: Vec<Pdb>, subnets: &[Subnet]) -> Self {
        let members = snapshot.staying_nodes().enumerate().filter_map(|(number, node)| {
            Some((node.name.clone(), Member { number, group: node.group.clone()?, labels: node.labels.clone() }))
        });
        let mut summary = Self { members: members.collect(), subnets: subnets.to_vec(), ..Self::default() };
        for (node, pool) in snapshot.staying_nodes().filter_map(|node| Some((node, node.pool.as_ref()?))) {
            summary.holds.extend(node_hold(pool, node).map(|why| (node.name.clone(), why)));
            if heeds_pods(pool, &snapshot.pools) {
                summary.pools.insert(node.name.clone(), pool.clone());
            }
        }
        for budget in budgets {
            summary.budgets.entry(budget.namespace.clone()).or_default().push(PdbCoverage {
                budget,
                spread: Spread::default(),
                startups: Vec::new(),
                held: BTreeMap::new(),
                bare_pods: BTreeMap::new(),
                has_unscaled_pod: false,
            });
        }
        summary
    }

    /// Has it note which pods these webhooks guard, and which answer them.
    #[must_use]
    pub fn with_webhooks(self, webhooks: &[Webhook], namespaces: Option<Namespaces>) -> Self {
        let coverage =
            |webhook: &Webhook| WebhookCoverage { webhook: webhook.clone(), covers_a_pod: false, own_pods: Vec::new() };
        Self { webhooks: webhooks.iter().map(coverage).collect(), namespaces, ..self }
    }

    /// Has it keep what the pods of these groups ask of a node.
    #[must_use]
    pub fn with_moves(self, ahead: Ahead<'_>) -> Self {
        Self { moving: ahead.moves().map(|change| change.from.name.clone()).collect(), ..self }
    }

    pub fn count(&mut self, pod: &WorkloadPod) {
        let member = self.members.get(&pod.node);
        let group = member.map(|member| &member.group);
        let takes_address = pod.address.is_some_and(|address| self.subnets.iter().any(|subnet| subnet.holds(address)));
        if let Some(group) = group
            && takes_address
        {
            *self.addresses.entry(group.clone()).or_default() += 1;
        }
        let workload = self.workloads.entry(pod.workload()).or_default();
        workload.count(pod, member);
        if let Some(Member { number, group, .. }) = member {
            if pod.is_evictable() {
                self.occupied.count(group, *number);
            }
            if self.moving.contains(group) {
                let placement = workload
                    .placements
                    .entry(group.clone())
                    .or_insert_with(|| Placement { claims: Vec::new(), ..pod.placement.clone() });
                placement.claims.extend(pod.placement.claims.clone());
            }
        }

        let neighbours = self.budgets.get_mut(&pod.namespace).into_iter().flatten();
        let mut covering: Vec<_> = neighbours.filter(|it| it.budget.covers(pod)).collect();
        let names: Vec<_> = covering.iter().map(|it| it.budget.name.clone()).collect();
        let hold = |pool: &Pool| pod_hold(pool, pod, &Vec::from_iter(covering.iter().map(|it| &it.budget)));
        self.holds.extend(self.pools.get(&pod.node).and_then(hold).map(|why| (pod.node.clone(), why)));
        if let Some(member @ Member { group, .. }) = member
            && pod.is_subject_to_pdbs()
        {
            for coverage in &mut covering {
                coverage.count(pod, member);
            }
            workload.overlaps.extend((names.len() > 1).then(|| (group.clone(), names.clone())));
        }
        for WebhookCoverage { webhook, covers_a_pod, own_pods } in &mut self.webhooks {
            let is_guarded = webhook.applies_to(pod, self.namespaces.as_ref());
            *covers_a_pod |= is_guarded;
            if webhook.is_served_by(pod) {
                let drained_with = if pod.is_evictable() { group.cloned() } else { None };
                own_pods.push(WebhookPod {
                    node: pod.node.clone(),
                    drained_with,
                    is_guarded,
                    has_budget: !names.is_empty(),
                });
            }
        }
        workload.budgets.extend(names);
    }

    pub(crate) fn budgets(&self) -> impl Iterator<Item = &PdbCoverage> {
        self.budgets.values().flatten()
    }

    /// `None` if the pods could not be read.
    pub(crate) fn coverage_of(&self, webhook: &Webhook) -> Option<&WebhookCoverage> {
        self.webhooks
            .iter()
            .find(|it| it.webhook.name == webhook.name && it.webhook.configuration == webhook.configuration)
    }

    /// The keys of the node labels that pods depend on, and that new nodes may lack.
    pub fn selected_labels(&self) -> BTreeSet<&str> {
        self.workloads.values().flat_map(|it| it.node_labels.keys()).map(|(_, key)| key.as_str()).collect()
    }
}

impl WorkloadSummary {
    fn count(&mut self, pod: &WorkloadPod, member: Option<&Member>) {
        if self.pods == 0 && pod.controller.as_ref().is_none_or(|(kind, _)| kind != "Job") {
            self.images.clone_from(&pod.images);
        }
        self.pods += 1;
        self.risks.extend(&pod.risks);
        let Some(Member { number, group, labels }) = member else { return };
        if pod.is_evictable() {
            self.spread.count(group, *number);
        }
        // Nothing makes a bare pod again, wherever it could run.
        if pod.controller.is_some() {
            for (key, value) in pod.needed_labels.iter().filter_map(|key| labels.get_key_value(key)) {
                self.node_labels.entry((group.clone(), key.clone())).or_insert_with(|| value.clone());
            }
        }
    }
}

impl PdbCoverage {
    /// The median, since a pod whose readiness has flapped seems to have taken far longer than it did.
    pub(crate) fn startup(&self) -> Option<SignedDuration> {
        let mut all = self.startups.clone();
        all.sort_unstable();
        all.get(all.len().checked_sub(1)? / 2).copied()
    }

    fn count(&mut self, pod: &WorkloadPod, Member { number, group, .. }: &Member) {
        self.spread.count(group, *number);
        self.startups.extend(pod.startup);
        self.has_unscaled_pod |= pod.controller.as_ref().is_none_or(|(kind, _)| kind == "Job");
        if pod.controller.is_none() && pod.phase == Phase::Ready {
            *self.bare_pods.entry(group.clone()).or_default() += 1;
        }
        if self.budget.holds_back(pod) {
            self.held.entry(group.clone()).or_insert_with(|| format!("pod {} on node {}", pod.name, pod.node));
        }
    }
}
