//! PodDisruptionBudgets.

use serde_json::{Value, json};

use super::World;
use crate::json::Json;

fn selects(budget: &Value, pod: &Value) -> bool {
    let (selector, labels) = (&budget["spec"]["selector"], &pod["metadata"]["labels"]);
    let holds = |term: &Value| {
        let value = &labels[term.text("/key")];
        let has = if term.text("/operator").ends_with("In") {
            term.list("/values").contains(value)
        } else {
            !value.is_null()
        };
        has != term.text("/operator").contains("Not")
    };
    selector.is_object()
        && selector["matchLabels"].as_object().into_iter().flatten().all(|(key, value)| labels[key] == *value)
        && selector.list("/matchExpressions").iter().all(holds)
}

impl World {
    fn covered(&self, budget: &Value) -> Vec<Value> {
        self.pods(budget.text("/metadata/namespace"), |pod| selects(budget, pod))
    }

    pub(super) fn budget_status(&self, budget: &Value) -> Value {
        let pods = self.covered(budget);
        let (expected, healthy) = (
            pods.len() as u64,
            pods.iter().filter(|pod| pod["status"]["conditions"][0]["status"] != "False").count() as u64,
        );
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

    /// The pods whose budget allows no disruption.
    pub(crate) fn protected_pods(&self) -> Vec<Value> {
        let budgets = self.objects.of("poddisruptionbudgets").map(|(key, budget)| self.with_status(key, budget));
        budgets
            .filter(|budget| budget["status"]["disruptionsAllowed"] == 0)
            .flat_map(|budget| self.covered(&budget))
            .collect()
    }

    pub(super) fn has_protected_pod(&self, node: &str) -> bool {
        let is_drained = |pod: &Value| pod["metadata"]["ownerReferences"][0]["kind"] != "DaemonSet";
        self.protected_pods().iter().any(|pod| pod["spec"]["nodeName"] == node && is_drained(pod))
    }
}
