//! PodDisruptionBudgets.

use std::{borrow::Cow, collections::BTreeSet};

use serde_json::{Value, json};

use super::{World, affinity, nodes::is_ready, objects::Key};
use crate::base::Json;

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
    fn covered(&self, budget: &Value) -> Vec<Value> {
        self.pods(budget.text("/metadata/namespace"), |pod| selects(budget, pod)).map(Cow::into_owned).collect()
    }

    pub(crate) fn budget_status(&self, budget: &Value) -> Value {
        let pods = self.covered(budget);
        let (expected, healthy) = (pods.len() as u64, pods.iter().filter(|pod| is_ready(pod)).count() as u64);
        let count = |key: &str| {
            let share = || {
                Some(
                    (budget["spec"][key].as_str()?.strip_suffix('%')?.parse::<u64>().ok()?.min(100) * expected)
                        .div_ceil(100),
                )
            };
            budget["spec"][key].as_u64().or_else(share)
        };
        let desired =
            count("minAvailable").or_else(|| Some(expected.saturating_sub(count("maxUnavailable")?))).unwrap_or(0);
        json!({"expectedPods": expected, "currentHealthy": healthy, "desiredHealthy": desired, "disruptionsAllowed": healthy.saturating_sub(desired)})
    }

    /// The running pods that cannot be evicted: their budget allows no disruption, or they have two.
    pub(crate) fn protected_pods(&self) -> Vec<Value> {
        let (mut protected, mut seen) = (Vec::new(), BTreeSet::new());
        for budget in self.cluster.objects.of("poddisruptionbudgets").map(|(key, budget)| self.with_status(key, budget))
        {
            let status = &budget["status"];
            let is_spent = status["disruptionsAllowed"] == 0 && !yields_to_a_cordon(&budget);
            let frees_unready = budget["spec"]["unhealthyPodEvictionPolicy"] == "AlwaysAllow"
                || status["currentHealthy"].as_u64() >= status["desiredHealthy"].as_u64();
            let running = self.covered(&budget).into_iter().filter(|pod| pod["status"]["phase"] == "Running");
            protected.extend(
                running.filter(|pod| !seen.insert(Key::of(pod)) || (is_spent && (is_ready(pod) || !frees_unready))),
            );
        }
        protected
    }

    pub(crate) fn has_protected_pod(&self, node: &str) -> bool {
        let is_drained = |pod: &Value| pod["metadata"]["ownerReferences"][0]["kind"] != "DaemonSet";
        self.protected_pods().iter().any(|pod| pod["spec"]["nodeName"] == node && is_drained(pod))
    }
}
