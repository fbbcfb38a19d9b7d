//! Cordoning a node, evicting its pods, and the budgets that can forbid that.

use k8s_openapi::{
    api::policy::v1::PodDisruptionBudget,
    apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta},
};
use kube::core::{
    Request,
    params::{ListParams, Patch, PatchParams, PostParams},
};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;
use stepup_core::{
    error::{Class, Result},
    live::{Budget, Term, WorkloadPod},
    names::NodeName,
};

use crate::{Kube, nodes::NODES};

#[derive(Deserialize)]
struct PodObject {
    metadata: ObjectMeta,
    status: Option<Status>,
}

#[derive(Deserialize)]
struct Status {
    phase: Option<String>,
}

impl Kube {
    pub async fn cordon(&self, node: &NodeName) -> Result<()> {
        let patch = Patch::Merge(json!({"spec": {"unschedulable": true}}));
        self.find::<IgnoredAny>(Request::new(NODES).patch(node.as_str(), &PatchParams::default(), &patch))
            .await
            .map(drop)
    }

    pub async fn pods_on(&self, node: &NodeName) -> Result<Vec<WorkloadPod>> {
        let selection = ListParams::default().fields(&format!("spec.nodeName={node}"));
        self.list("/api/v1/pods", selection, |PodObject { metadata, status }| {
            let stays = metadata
                .owner_references
                .iter()
                .flatten()
                .any(|owner| owner.kind == "DaemonSet" || owner.kind == "Node");
            let has_ended = matches!(status.and_then(|it| it.phase).as_deref(), Some("Succeeded" | "Failed"));
            let is_evictable = !stays && !has_ended && metadata.deletion_timestamp.is_none();
            let labels = metadata.labels.into_iter().flatten().collect();
            let (namespace, name) = name_of(metadata.namespace, metadata.name)?;
            Ok(Some(WorkloadPod { namespace, name, node: node.clone(), labels, is_evictable }))
        })
        .await
    }

    /// Goes through the Eviction API, so disruption budgets hold. If one forbids it, the pod just stays.
    pub async fn evict(&self, WorkloadPod { namespace, name, .. }: &WorkloadPod) -> Result<()> {
        let eviction =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"namespace": namespace, "name": name}});
        let pods = Request::new(format!("/api/v1/namespaces/{namespace}/pods"));
        let call = pods.create_subresource("eviction", name, &PostParams::default(), eviction.to_string().into_bytes());
        match self.find::<IgnoredAny>(call).await {
            // A budget says no with a 429, and two budgets with a 500.
            Err(error) if error.class == Class::Transient => Ok(()),
            reply => reply.map(drop),
        }
    }

    pub async fn budgets(&self) -> Result<Vec<Budget>> {
        self.list("/apis/policy/v1/poddisruptionbudgets", ListParams::default(), |budget: PodDisruptionBudget| {
            let (namespace, name) = name_of(budget.metadata.namespace, budget.metadata.name)?;
            // Until its controller has counted, a budget allows nothing.
            let disruptions_allowed = budget.status.map_or(0, |status| status.disruptions_allowed);
            Ok(Some(Budget {
                namespace,
                name,
                selector: budget.spec.and_then(|spec| spec.selector).map(terms),
                disruptions_allowed,
            }))
        })
        .await
    }
}

fn name_of(namespace: Option<String>, name: Option<String>) -> Result<(String, String)> {
    namespace.zip(name).ok_or_else(|| Class::Unexpected.error("Kubernetes listed an object without a name"))
}

fn terms(selector: LabelSelector) -> Vec<Term> {
    let labels = selector.match_labels.into_iter().flatten().map(|(key, value)| Term {
        key,
        values: Some(vec![value]),
        must_have: true,
    });
    let expressions = selector.match_expressions.into_iter().flatten().map(|it| Term {
        must_have: matches!(it.operator.as_str(), "In" | "Exists"),
        values: it.values.filter(|values| !values.is_empty()),
        key: it.key,
    });
    labels.chain(expressions).collect()
}
