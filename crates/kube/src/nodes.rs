//! Node objects, of which only the members read here are decoded.

use k8s_openapi::{
    api::core::v1::{NodeCondition, Taint},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::core::{Request, params::ListParams};
use serde::{Deserialize, de::IgnoredAny};
use stepup_core::{
    base::{Class, Minor, Result},
    cluster::{Machine, Mark, Node, NodeState, Pool, may_be_lost},
};

use crate::{Kube, unexpected};

pub(crate) const NODES: &str = "/api/v1/nodes";
/// How Cluster Autoscaler and Karpenter mark a node that they are removing.
const REMOVAL_TAINTS: [&str; 2] = ["ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted"];

pub(crate) const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
pub(crate) const NO_SCALE_DOWN: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
pub(crate) const NO_LOAD_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
/// These four tell what a run has done to a node from what its owner has.
pub(crate) const GUARDED: &str = "eks-stepup/guarded";
pub(crate) const CORDONED: &str = "eks-stepup/cordoned";
pub(crate) const EXCLUDED: &str = "eks-stepup/excluded";
pub(crate) const HELD: &str = "eks-stepup/held";
const ANNOTATIONS: [(Mark, &str); 6] = [
    (Mark::Held, HELD),
    (Mark::ExcludedByRun, EXCLUDED),
    (Mark::DoNotDisrupt, DO_NOT_DISRUPT),
    (Mark::NoScaleDown, NO_SCALE_DOWN),
    (Mark::Guarded, GUARDED),
    (Mark::Cordoned, CORDONED),
];

#[derive(Deserialize)]
struct NodeObject {
    metadata: ObjectMeta,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    unschedulable: bool,
    taints: Vec<Taint>,
    #[serde(rename = "providerID")]
    provider_id: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    conditions: Vec<NodeCondition>,
    capacity: Capacity,
    node_info: NodeInfo,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Capacity {
    cpu: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeInfo {
    kubelet_version: String,
    os_image: String,
    container_runtime_version: String,
}

impl Kube {
    pub async fn nodes(&self) -> Result<Vec<Node>> {
        // A Node that a controller made ahead of its machine has no kubelet yet.
        let has_kubelet = |object: &NodeObject| !object.status.node_info.kubelet_version.is_empty();
        let mut nodes = self
            .list(NODES, ListParams::default(), |object| Some(object).filter(has_kubelet).map(node).transpose())
            .await?;
        if nodes.iter().any(|node| node.pool == Some(Pool::Fargate)) {
            // A Fargate node runs one pod. Once that has ended nothing runs there, though the Node stays until the pod is deleted.
            let finished = self.nodes_of_finished_pods().await?;
            for node in nodes.iter_mut().filter(|it| it.pool == Some(Pool::Fargate) && finished.contains(&it.name)) {
                node.state = NodeState::Leaving;
            }
        }
        Ok(nodes)
    }

    /// Fails unless the caller can list nodes, at the cost of one node.
    pub async fn prove_access(&self) -> Result<()> {
        self.send::<IgnoredAny>(Request::new(NODES).list(&ListParams::default().limit(1))).await.map(drop)
    }
}

fn node(NodeObject { metadata, spec, status }: NodeObject) -> Result<Node> {
    let (Some(name), Some(created)) = (metadata.name, metadata.creation_timestamp) else {
        return Err(Class::Unexpected.error("Kubernetes listed a node without a name or a creation time"));
    };
    let label = |key: &str| metadata.labels.as_ref()?.get(key);
    let readiness = status.conditions.iter().find(|condition| condition.type_ == "Ready");
    let is_ready = readiness.is_some_and(|condition| condition.status == "True");
    let is_marked = metadata.deletion_timestamp.is_some()
        || spec.taints.iter().any(|taint| REMOVAL_TAINTS.contains(&taint.key.as_str()));
    // A drained node's object outlives its instance for a while: cordoned, and no longer reporting.
    let is_leaving = is_marked || (spec.unschedulable && !is_ready);
    let pool = match (label("eks.amazonaws.com/compute-type").map(String::as_str), label("karpenter.sh/nodepool")) {
        (Some("auto"), Some(pool)) => Some(Pool::AutoMode(pool.into())),
        (_, Some(pool)) => Some(Pool::Karpenter(pool.into())),
        (kind, None) => (kind == Some("fargate") || name.starts_with("fargate-")).then_some(Pool::Fargate),
    };
    let is_set =
        |key: &&str| metadata.annotations.as_ref().is_some_and(|all| all.get(*key).is_some_and(|it| it == "true"));
    let marks = ANNOTATIONS.iter().filter(|(_, key)| is_set(key)).map(|(mark, _)| *mark);
    let is_hybrid = label("eks.amazonaws.com/compute-type").is_some_and(|kind| kind == "hybrid");
    Ok(Node {
        pool,
        marks: marks
            .chain(is_hybrid.then_some(Mark::Hybrid))
            .chain(label(NO_LOAD_BALANCERS).map(|_| Mark::Excluded))
            .chain((is_marked && is_ready).then_some(Mark::Draining))
            .collect(),
        labels: metadata
            .labels
            .iter()
            .flatten()
            .filter(|(key, _)| may_be_lost(key))
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect(),
        group: label("eks.amazonaws.com/nodegroup").map(Into::into),
        ami: label("eks.amazonaws.com/nodegroup-image").map(Into::into),
        instance: spec.provider_id.rsplit('/').next().filter(|id| id.starts_with("i-")).map(Into::into),
        is_cordoned: spec.unschedulable,
        kubelet: Minor::of(&status.node_info.kubelet_version)
            .map_err(|error| unexpected(&format!("the kubelet version of node {name}"), &error))?,
        state: match (is_leaving, is_ready) {
            (true, _) => NodeState::Leaving,
            (_, true) => NodeState::Ready,
            _ => NodeState::NotReady,
        },
        created: created.0,
        silent_since: match readiness {
            Some(it) if is_leaving && !is_marked => it.last_transition_time.as_ref().map(|time| time.0),
            _ => None,
        },
        state_since: readiness.and_then(|it| it.last_transition_time.as_ref()).map(|time| time.0),
        machine: Machine {
            instance_type: label("node.kubernetes.io/instance-type").map(Into::into),
            vcpus: status.capacity.cpu.parse().ok(),
            os_image: status.node_info.os_image,
            runtime: status.node_info.container_runtime_version,
        },
        name: name.into(),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn state(spec: &Value, ready: &str) -> NodeState {
        let object = json!({
            "metadata": {"name": "a", "creationTimestamp": "2026-01-01T00:00:00Z"},
            "spec": spec,
            "status": {"conditions": [{"type": "Ready", "status": ready}], "nodeInfo": {"kubeletVersion": "v1.35.3-eks-1"}},
        });
        node(serde_json::from_value(object).unwrap()).unwrap().state
    }

    #[test]
    fn a_cordon_alone_does_not_mean_that_a_node_is_leaving() {
        assert_eq!(state(&json!({"unschedulable": true}), "True"), NodeState::Ready);
        assert_eq!(state(&json!({"unschedulable": true}), "Unknown"), NodeState::Leaving);
        assert_eq!(state(&json!({}), "Unknown"), NodeState::NotReady);
        let taints = json!({"taints": [{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]});
        assert_eq!(state(&taints, "True"), NodeState::Leaving);
    }
}
