//! PodDisruptionBudgets.

use k8s_openapi::{api::policy::v1::PodDisruptionBudget, apimachinery::pkg::apis::meta::v1::LabelSelector};
use kube::core::params::ListParams;
use stepup_core::{
    base::Result,
    cluster::{LabelRequirement, Pdb, PdbStatus, UnhealthyPods},
};

use crate::{Kube, name_of};

impl Kube {
    pub async fn budgets(&self) -> Result<Vec<Pdb>> {
        self.list("/apis/policy/v1/poddisruptionbudgets", ListParams::default(), |it| budget(it).map(Some)).await
    }
}

fn budget(PodDisruptionBudget { metadata, spec, status }: PodDisruptionBudget) -> Result<Pdb> {
    let ((namespace, name), spec) = (name_of(&metadata)?, spec.unwrap_or_default());
    let owners = metadata.owner_references.into_iter().flatten().map(|owner| owner.api_version);
    Ok(Pdb {
        namespace,
        name,
        selector: spec.selector.map(terms),
        count: status.map_or_else(PdbStatus::default, |status| PdbStatus {
            expected: status.expected_pods,
            healthy: status.current_healthy,
            required: status.desired_healthy,
            disruptions_allowed: status.disruptions_allowed,
        }),
        unhealthy_pods: match spec.unhealthy_pod_eviction_policy.as_deref() {
            Some("AlwaysAllow") => UnhealthyPods::AlwaysEvicted,
            _ => UnhealthyPods::EvictedIfBudgetIsMet,
        },
        marks: metadata.labels.into_iter().flatten().map(|(key, _)| key).chain(owners).collect(),
    })
}

pub(crate) fn terms(selector: LabelSelector) -> Vec<LabelRequirement> {
    let labels = selector.match_labels.into_iter().flatten().map(|(key, value)| LabelRequirement {
        key,
        values: Some(vec![value]),
        must_have: true,
    });
    let expressions = selector.match_expressions.into_iter().flatten().map(|it| LabelRequirement {
        must_have: matches!(it.operator.as_str(), "In" | "Exists"),
        values: it.values.filter(|values| !values.is_empty()),
        key: it.key,
    });
    labels.chain(expressions).collect()
}
