//! Karpenter, Auto Mode and Fargate: nodes that something other than EKS's node groups replaces.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Event, World, nodes::kubelet_of, objects::Key, workloads::Health};
use crate::base::{Json, Minor};

pub(crate) fn pool_of(node: &Value) -> &str {
    node["metadata"]["labels"]["karpenter.sh/nodepool"].text("")
}

pub(crate) fn compute_type(node: &Value) -> &str {
    node["metadata"]["labels"]["eks.amazonaws.com/compute-type"].text("")
}

fn is_undisturbed(object: &Value) -> bool {
    object["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"] == "true"
}

impl World {
    /// Whether its NodePool pins its images, or lets no node drift. A budget with a schedule is taken to be off.
    pub(crate) fn is_pool_held(&self, pool: &str) -> bool {
        let Some(spec) = self.cluster.objects.get(&Key::new("nodepools", "", pool)).map(|it| &it["spec"]) else {
            return false;
        };
        let class =
            self.cluster.objects.get(&Key::new("ec2nodeclasses", "", spec.text("/template/spec/nodeClassRef/name")));
        let is_pinned =
            class.is_some_and(|it| it.list("/spec/amiSelectorTerms").iter().all(|term| term["alias"].is_null()));
        let forbids = |budget: &Value| {
            let applies = budget["reasons"].as_array().is_none_or(|reasons| reasons.contains(&json!("Drifted")));
            applies && budget["schedule"].is_null() && matches!(budget.text("/nodes"), "0" | "0%")
        };
        is_pinned || spec.list("/disruption/budgets").iter().any(forbids)
    }

    /// Whether a pod on it has ended. A Fargate node then runs nothing more.
    pub(crate) fn has_finished_pod(&self, node: &Value) -> bool {
        let mut on_it =
            self.cluster.objects.of("pods").filter(|(_, pod)| pod["spec"]["nodeName"] == node["metadata"]["name"]);
        on_it.any(|(_, pod)| matches!(pod.text("/status/phase"), "Succeeded" | "Failed"))
    }

    fn drifted_nodes(&self) -> impl Iterator<Item = &Value> {
        self.nodes()
            .filter(|node| !pool_of(node).is_empty() && kubelet_of(node) != Some(self.cluster.control_plane.version))
    }

    pub(crate) fn notice_drift(&mut self) {
        if self.drifted_nodes().next().is_some() && !self.agenda.values().any(|event| matches!(event, Event::Drift)) {
            self.schedule(self.scenario.seconds.node.max(10), Event::Drift);
        }
    }

    /// Replaces one node of each pool.
    pub(crate) fn drift(&mut self) {
        let is_free = |node: &&Value| {
            let name = node.text("/metadata/name");
            let has_guest = self.pods("", is_undisturbed).any(|pod| pod["spec"]["nodeName"] == name);
            !(self.is_pool_held(pool_of(node)) || is_undisturbed(node) || has_guest || self.has_protected_pod(name))
        };
        let chosen: BTreeMap<_, _> =
            self.drifted_nodes().filter(is_free).map(|node| (pool_of(node).to_owned(), node.clone())).collect();
        for old in chosen.values() {
            self.renew(old, self.cluster.control_plane.version);
        }
        self.notice_drift();
    }

    /// EKS does this before it takes the control plane back.
    pub(crate) fn take_auto_mode_back(&mut self, version: Minor) {
        let newer = self.nodes().filter(|node| compute_type(node) == "auto" && kubelet_of(node) > Some(version));
        for old in Vec::from_iter(newer.cloned()).iter() {
            self.renew(old, version);
        }
    }

    fn renew(&mut self, old: &Value, version: Minor) {
        let mut node = self.new_node(None, self.now());
        *node.slot(&["metadata", "labels"]) = old["metadata"]["labels"].clone();
        *node.slot(&["status", "nodeInfo", "kubeletVersion"]) = format!("v{version}.4-eks-3025e55").into();
        self.succeed_node(&Key::of(old), node);
    }

    /// The pod's node goes with it, and its successor waits for a new one.
    pub(crate) fn restart_on_fargate(&mut self, mut pod: Value, node: &Key) {
        self.cluster.objects.remove(node);
        pod.get_mut("spec").and_then(Value::as_object_mut).and_then(|spec| spec.shift_remove("nodeName"));
        *pod.slot(&["status"]) = json!({"phase": "Pending"});
        self.schedule(self.scenario.seconds.boot, Event::FargateBoots(Key::of(&pod)));
        self.cluster.objects.put(pod);
    }

    pub(crate) fn boot_on_fargate(&mut self, key: &Key) {
        let Some(mut pod) = self.cluster.objects.get(key).cloned() else { return };
        let mut node = self.new_node(None, self.now());
        let name = format!("fargate-{}", node.text("/metadata/name"));
        *node.slot(&["metadata", "name"]) = name.as_str().into();
        *node.slot(&["metadata", "labels"]) = json!({"eks.amazonaws.com/compute-type": "fargate"});
        *node.slot(&["spec"]) = json!({});
        let ready = if self.health_of(&pod) == Health::Ready { "True" } else { "False" };
        *pod.slot(&["spec", "nodeName"]) = name.into();
        *pod.slot(&["status"]) = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": ready}]});
        for object in [node, pod] {
            self.cluster.objects.put(object);
        }
    }
}
