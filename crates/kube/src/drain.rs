//! Cordoning and marking nodes, and evicting their pods.

use futures_util::future::join_all;
use kube::core::{
    Request,
    params::{Patch, PatchParams, PostParams},
};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use stepup_core::{
    base::{Class, NodeName, Result},
    cluster::WorkloadPod,
    rollout::rolling_update::TemporaryMark,
};

use crate::{
    Kube,
    nodes::{CORDONED, DO_NOT_DISRUPT, EXCLUDED, GUARDED, HELD, NO_LOAD_BALANCERS, NO_SCALE_DOWN, NODES},
};

/// Enough to mark 5,000 nodes well within a function's timeout.
const PATCHES_AT_ONCE: usize = 8;

impl Kube {
    /// For good, and takes the node out of load balancers too.
    pub async fn cordon(&self, node: &NodeName) -> Result<()> {
        self.patch_node(
            node,
            json!({"metadata": {"labels": {NO_LOAD_BALANCERS: "true"}}, "spec": {"unschedulable": true}}),
        )
        .await
    }

    pub async fn claim(&self, nodes: &[NodeName], claim: TemporaryMark) -> Result<()> {
        self.patch_nodes(nodes, patch_for(claim, Some(true))).await
    }

    pub async fn unclaim(&self, nodes: &[NodeName], claim: TemporaryMark) -> Result<()> {
        self.patch_nodes(nodes, patch_for(claim, None)).await
    }

    /// Keeps Karpenter and Auto Mode from replacing these nodes.
    pub async fn hold(&self, nodes: &[NodeName]) -> Result<()> {
        self.set_hold(nodes, Some("true")).await
    }

    pub async fn release(&self, nodes: &[NodeName]) -> Result<()> {
        self.set_hold(nodes, None).await
    }

    async fn set_hold(&self, nodes: &[NodeName], value: Option<&str>) -> Result<()> {
        self.patch_nodes(nodes, json!({"metadata": {"annotations": {HELD: value, DO_NOT_DISRUPT: value}}})).await
    }

    async fn patch_nodes(&self, nodes: &[NodeName], patch: Value) -> Result<()> {
        for batch in nodes.chunks(PATCHES_AT_ONCE) {
            // Every answer is awaited. A patch that was dropped on its way could land after the step had ended.
            let answers = join_all(batch.iter().map(|node| self.patch_node(node, patch.clone()))).await;
            answers.into_iter().collect::<Result<()>>()?;
        }
        Ok(())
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
            // A budget says no with a 429, and two budgets with a 500. A namespace that is being deleted takes its pods with it.
            Err(error) if error.class == Class::Transient => Ok(()),
            reply => reply.map(drop),
        }
    }
}

/// In a merge patch, `null` removes a member.
fn patch_for(claim: TemporaryMark, value: Option<bool>) -> Value {
    let text = value.map(|value| value.to_string());
    match claim {
        TemporaryMark::Cordon => {
            json!({"metadata": {"annotations": {CORDONED: text}}, "spec": {"unschedulable": value}})
        }
        TemporaryMark::Exclude => {
            json!({"metadata": {"annotations": {EXCLUDED: text}, "labels": {NO_LOAD_BALANCERS: text}}})
        }
        TemporaryMark::Guard => json!({"metadata": {"annotations": {GUARDED: text, NO_SCALE_DOWN: text}}}),
    }
}
