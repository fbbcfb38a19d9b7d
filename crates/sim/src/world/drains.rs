//! Cordons and evictions. A workload's pods are not stored, so those on a cordoned node are pinned to it until they go.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Key, World, nodes::is_ready, pools::compute_type};
use crate::json::Json;

/// From an eviction until the pod's successor is ready.
const RESTART_SECONDS: u64 = 30;

/// By workload and seat.
#[derive(Default)]
pub(super) struct Drains {
    pub(super) pinned: BTreeMap<(Key, usize), String>,
    pub(super) restarting_until: BTreeMap<(Key, usize), u64>,
}

impl World {
    /// Called before a node's new state is stored.
    pub(super) fn note_cordon(&mut self, node: &Value) {
        let name = node.text("/metadata/name");
        if node["spec"]["unschedulable"] != true {
            return self.drains.pinned.retain(|_, pinned| pinned != name);
        }
        let seated = self.seated_pods().filter(|(_, pod)| pod["spec"]["nodeName"] == name);
        let pins: Vec<_> = seated.map(|(seat, _)| (seat, name.to_owned())).collect();
        self.drains.pinned.extend(pins);
    }

    /// The pods that a drain of the node would have to evict.
    pub(crate) fn tenants_of(&self, node: &str) -> usize {
        let is_tenant = |pod: &Value| {
            pod["spec"]["nodeName"] == node && pod["metadata"]["ownerReferences"][0]["kind"] != "DaemonSet"
        };
        self.pods("", |_| true).filter(|pod| is_tenant(pod)).count()
    }

    pub(super) fn is_schedulable(&self, node: &Value) -> bool {
        is_ready(node)
            && !self.is_canary(node)
            && node["spec"]["unschedulable"] != true
            && compute_type(node) != "fargate"
    }

    /// Says whether there was such a pod.
    pub(crate) fn evict(&mut self, key: &Key) -> bool {
        if let Some(pod) = self.objects.get(key).cloned() {
            self.displace(pod);
            return true;
        }
        let Some((seat, _)) = self.seated_pods().find(|(_, pod)| Key::of(pod) == *key) else { return false };
        self.drains.pinned.remove(&seat);
        self.drains.restarting_until.insert(seat, self.second + RESTART_SECONDS);
        true
    }

    pub(super) fn remove_node(&mut self, node: &Key) {
        self.objects.remove(node);
        self.drains.pinned.retain(|_, pinned| *pinned != node.name);
        let placed = self.objects.of("pods").filter(|(_, pod)| pod["spec"]["nodeName"] == node.name);
        Vec::from_iter(placed.map(|(_, pod)| pod.clone())).into_iter().for_each(|pod| self.displace(pod));
    }

    /// Of the pods that the scenario placed itself, those with a controller come back.
    fn displace(&mut self, mut pod: Value) {
        self.objects.remove(&Key::of(&pod));
        let node = Key::new("nodes", "", pod.text("/spec/nodeName"));
        if pod.list("/metadata/ownerReferences").is_empty() {
            return;
        }
        if self.objects.get(&node).is_some_and(|node| compute_type(node) == "fargate") {
            return self.restart_on_fargate(pod, &node);
        }
        let newest =
            self.nodes().filter(|it| self.is_schedulable(it)).max_by_key(|it| it.text("/metadata/creationTimestamp"));
        *pod.slot(&["spec", "nodeName"]) = newest.map_or(Value::Null, |node| node["metadata"]["name"].clone());
        self.objects.put(pod);
    }
}
