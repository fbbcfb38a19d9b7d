//! A generated cluster's nodes outside managed groups.

use serde_json::{Value, json};

use super::{
    cluster::{Cluster, Group},
    dice::Dice,
};

pub(super) fn scaling_group(group: &Group, dice: &mut Dice) -> Value {
    let version = if group.is_in_a_stack() { "1" } else { dice.pick(["1", "1", "$Latest", "$Default"]) };
    let template = json!({"LaunchTemplateId": group.template_id(), "Version": version});
    let mut described = json!({"AutoScalingGroupName": group.name, "DesiredCapacity": group.size, "MaxSize": dice.pick([group.size, 6])});
    if !group.is_in_a_stack() && dice.one_in(2) {
        let overrides = [json!({"InstanceType": "m6i.large"})];
        described["MixedInstancesPolicy"] =
            json!({"LaunchTemplate": {"LaunchTemplateSpecification": template, "Overrides": overrides}});
    } else {
        described["LaunchTemplate"] = template;
    }
    if group.is_in_a_stack() {
        described["MaxSize"] = 6.into();
    }
    if group.size > 0 && dice.one_in(2) {
        described["Tags"] = json!([{"Key": "k8s.io/cluster-autoscaler/enabled", "Value": "true"}]);
    }
    described
}

/// Pools that only follow the control plane. Of these only Auto Mode's can go back, so a cluster that will has no other.
pub(super) fn pools(cluster: &Cluster, dice: &mut Dice) -> Vec<Value> {
    let node = |name: &str, labels| json!({"kind": "Node", "metadata": {"name": name, "labels": labels}});
    let pool = |name: &str, kind: &str| json!({"kind": "NodePool", "metadata": {"name": name}, "spec": {"template": {"spec": {"nodeClassRef": {"kind": kind, "name": name}}}}});
    let mut all = Vec::new();
    if dice.one_in(6) {
        all.extend([
            pool("auto", "NodeClass"),
            node("auto-0", json!({"karpenter.sh/nodepool": "auto", "eks.amazonaws.com/compute-type": "auto"})),
        ]);
    }
    if !cluster.goes_back && dice.one_in(6) {
        all.push(json!({"kind": "EC2NodeClass", "metadata": {"name": "spot"}, "spec": {"amiSelectorTerms": [{"alias": "al2023@latest"}]}}));
        all.push(pool("spot", "EC2NodeClass"));
        all.extend(["spot-0", "spot-1"].map(|name| node(name, json!({"karpenter.sh/nodepool": "spot"}))));
    }
    for name in ["fargate-0", "fargate-1"].into_iter().take(if !cluster.goes_back && dice.one_in(6) { 2 } else { 0 }) {
        let metadata =
            json!({"name": name, "namespace": "shop", "ownerReferences": [{"kind": "ReplicaSet", "name": "api"}]});
        all.push(node(name, json!({"eks.amazonaws.com/compute-type": "fargate"})));
        all.push(json!({"kind": "Pod", "metadata": metadata, "spec": {"nodeName": name}}));
    }
    all
}
