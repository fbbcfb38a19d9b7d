//! PodDisruptionBudgets.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{World, affinity, objects::Key, pods::PodOutline};
use crate::base::Json;

/// By budget, and then by node.
pub(crate) type PodsUnderBudgets = BTreeMap<Key, BTreeMap<String, u64>>;

fn is_drained(pod: &PodOutline) -> bool {
    pod.owner_kind != "DaemonSet"
}

fn selects(budget: &Value, pod: &Value) -> bool {
    let (selector, labels) = (&budget["spec"]["selector"], &pod["metadata"]["labels"]);
    let holds = |term: &Value| affinity::meets(term, &labels[term.text("/key")]);
    selector.is_object()
        && selector["matchLabels"].as_object().into_iter().flatten().all(|(key, value)| labels[key] == *value)
        && selector.list("/matchExpressions").iter().all(holds)
}

/// A database's operator moves the pod that such a budget holds, once its node is cordoned.
fn yields_to_a_cordon(budget: &Value) -> bool {
    let text = budget.to_string();
    "cnpg.io enterprisedb.io spilo-role acid.zalan.do crunchydata.com percona.com strimzi.io rook.io longhorn.io"
        .split(' ')
        .any(|mark| text.contains(mark))
}

impl World {
    fn covered(&self, budget: &Value) -> Vec<PodOutline<'_>> {
        self.pod_outlines(budget.text("/metadata/namespace"), |pod| selects(budget, pod))
    }

    /// As Kubernetes' disruption controller counts. Only a whole `minAvailable` goes by the pods themselves. The other
    /// forms go by their controllers' scale, to which a bare pod adds nothing, and which a Job or a DaemonSet lacks.
    pub(crate) fn budget_status(&self, budget: &Value) -> Value {
        let (pods, spec) = (self.covered(budget), &budget["spec"]);
        let owners = || pods.iter().map(|pod| pod.owner_kind).filter(|kind| !kind.is_empty());
        let needs_scale = spec["minAvailable"].is_string() || !spec["maxUnavailable"].is_null();
        if needs_scale && owners().any(|kind| matches!(kind, "Job" | "DaemonSet")) {
            return json!({"expectedPods": 0, "currentHealthy": 0, "desiredHealthy": 0, "disruptionsAllowed": 0});
        }
        let expected = match (needs_scale, spec["minAvailable"].is_null()) {
            (true, _) => owners().count(),
            (false, false) => pods.len(),
            (false, true) => 0,
        } as u64;
        let healthy = pods.iter().filter(|pod| pod.is_ready && !pod.is_deleted).count() as u64;
        let count = |key: &str| {
            let percent = || spec[key].as_str()?.strip_suffix('%')?.parse::<u64>().ok();
            spec[key].as_u64().or_else(|| Some((percent()?.min(100) * expected).div_ceil(100)))
        };
        let desired =
            count("minAvailable").or_else(|| Some(expected.saturating_sub(count("maxUnavailable")?))).unwrap_or(0);
        let allowed = if expected == 0 { 0 } else { healthy.saturating_sub(desired) };
        json!({"expectedPods": expected, "currentHealthy": healthy, "desiredHealthy": desired, "disruptionsAllowed": allowed})
    }

    /// The running pods that cannot be evicted: their budget allows no disruption, or they have two.
    pub(crate) fn protected_pods(&self) -> Vec<Value> {
        self.protected().iter().map(|pod| pod.written_out(self)).collect()
    }

    fn protected(&self) -> Vec<PodOutline<'_>> {
        let (mut protected, mut seen) = (Vec::new(), BTreeSet::new());
        for budget in self.cluster.objects.of("poddisruptionbudgets").map(|(key, budget)| self.with_status(key, budget))
        {
            let status = &budget["status"];
            let is_spent = status["disruptionsAllowed"] == 0 && !yields_to_a_cordon(&budget);
            let frees_unready = budget["spec"]["unhealthyPodEvictionPolicy"] == "AlwaysAllow"
                || (status["currentHealthy"].as_u64() >= status["desiredHealthy"].as_u64()
                    && status["desiredHealthy"] != 0);
            let running = self.covered(&budget).into_iter().filter(|pod| pod.is_running);
            protected
                .extend(running.filter(|pod| !seen.insert(pod.id) || (is_spent && (pod.is_ready || !frees_unready))));
        }
        protected
    }

    /// The first of `nodes` that has a pod which cannot be evicted.
    pub(crate) fn node_with_protected_pod<'a>(&self, nodes: &'a [Key]) -> Option<&'a Key> {
        let protected = self.protected();
        nodes.iter().find(|node| protected.iter().any(|pod| pod.node == node.name && is_drained(pod)))
    }

    /// Where each budget's pods are in the group. EKS cordons all old nodes at once, so they stay until their node's turn.
    pub(crate) fn pods_under_budgets(&self, nodes: &[Key]) -> PodsUnderBudgets {
        let (names, mut all) =
            (BTreeSet::from_iter(nodes.iter().map(|node| node.name.as_str())), PodsUnderBudgets::new());
        for (key, budget) in self.cluster.objects.of("poddisruptionbudgets") {
            for pod in self.covered(budget).iter().filter(|pod| is_drained(pod) && names.contains(pod.node)) {
                *all.entry(key.clone()).or_default().entry(pod.node.to_owned()).or_default() += 1;
            }
        }
        all
    }

    /// How long the evictions of a batch wait for replacement pods, since a budget lets only so many go at a time.
    pub(crate) fn eviction_seconds(&self, pods: &PodsUnderBudgets, batch: &[Key]) -> u64 {
        let waits = pods.iter().filter_map(|(key, by_node)| {
            let in_batch: u64 = batch.iter().filter_map(|node| by_node.get(&node.name)).sum();
            let budget = self.cluster.objects.get(key).filter(|_| in_batch > 1)?;
            let allowed = self.with_status(key, budget)["status"]["disruptionsAllowed"].as_u64()?;
            Some(in_batch.div_ceil(allowed.max(1)) - 1)
        });
        waits.max().unwrap_or(0).saturating_mul(self.scenario.seconds.pod_start.into())
    }
}
