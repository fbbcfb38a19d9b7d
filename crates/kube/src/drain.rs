//! Cordoning a node, and evicting its pods.

use kube::core::{
    Request,
    params::{Patch, PatchParams, PostParams},
};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use stepup_core::{
    error::{Class, Result},
    live::Mark,
    names::NodeName,
    pods::WorkloadPod,
};

use crate::{
    Kube,
    nodes::{CORDONED, GUARDED, NO_SCALE_DOWN, NODES},
};

/// The pods on a node that a drain removes.
#[derive(Debug, Default)]
pub struct Tenants {
    pub staying: Vec<WorkloadPod>,
    /// In their grace period.
    pub leaving: Vec<WorkloadPod>,
}

impl Kube {
    pub async fn cordon(&self, node: &NodeName) -> Result<()> {
        self.patch_node(node, json!({"spec": {"unschedulable": true}})).await
    }

    /// Cordons the node or guards it from Cluster Autoscaler, and notes on it that a run has.
    pub async fn mark(&self, node: &NodeName, mark: Mark) -> Result<()> {
        self.patch_node(node, marking(mark, Some(true))).await
    }

    pub async fn unmark(&self, node: &NodeName, mark: Mark) -> Result<()> {
        self.patch_node(node, marking(mark, None)).await
    }

    async fn patch_node(&self, node: &NodeName, patch: Value) -> Result<()> {
        let patch = Patch::Merge(patch);
        self.find::<IgnoredAny>(Request::new(NODES).patch(node.as_str(), &PatchParams::default(), &patch))
            .await
            .map(drop)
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
}

/// In a merge patch, `null` removes a member.
fn marking(mark: Mark, value: Option<bool>) -> Value {
    let text = value.map(|value| value.to_string());
    match mark {
        Mark::Cordoned => json!({"metadata": {"annotations": {CORDONED: text}}, "spec": {"unschedulable": value}}),
        _ => json!({"metadata": {"annotations": {GUARDED: text, NO_SCALE_DOWN: text}}}),
    }
}
