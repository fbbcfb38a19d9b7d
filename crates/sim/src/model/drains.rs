//! Cordons and evictions. A workload's pods are not stored, so those on a cordoned node are pinned to it until they go.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Event, World, karpenter::is_disrupted, nodes::is_ready, objects::Key, pools::compute_type};
use crate::base::Json;

/// How long the pods of a terminating namespace outlast the first attempt to evict one.
const NAMESPACE_SECONDS: u32 = 120;

pub(crate) const EXCLUDED: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

/// By workload and seat.
#[derive(Default)]
pub(crate) struct Drains {
    pub(crate) pinned: BTreeMap<(Key, usize), String>,
    pub(crate) restarting_until: BTreeMap<(Key, usize), u64>,
    /// When each node was labelled for load balancers to drop it.
    excluded_at: BTreeMap<String, u64>,
}

impl World {
    /// Called before a node's new state is stored.
    pub(crate) fn note_cordon(&mut self, node: &Value) {
        let name = node.text("/metadata/name");
        if node["metadata"]["labels"][EXCLUDED].is_null() {
            self.cluster.drains.excluded_at.remove(name);
        } else if self
            .cluster
            .objects
            .get(&Key::of(node))
            .is_some_and(|old| old["metadata"]["labels"][EXCLUDED].is_null())
        {
            self.cluster.drains.excluded_at.insert(name.to_owned(), self.second);
        }
        if node["spec"]["unschedulable"] != true && !is_disrupted(node) {
            return self.cluster.drains.pinned.retain(|_, pinned| pinned != name);
        }
        let seated = self.seated_pods().filter(|(_, pod)| pod["spec"]["nodeName"] == name);
        let pins: Vec<_> = seated.map(|(seat, _)| (seat, name.to_owned())).collect();
        self.cluster.drains.pinned.extend(pins);
    }

    /// Called before a node's new state is stored, to date a change of its Ready condition.
    pub(crate) fn date_readiness(&self, node: &mut Value) {
        if self.cluster.objects.get(&Key::of(node)).is_some_and(|old| is_ready(old) != is_ready(node)) {
            for condition in node.pointer_mut("/status/conditions").and_then(Value::as_array_mut).into_iter().flatten()
            {
                condition.fill(json!({"lastTransitionTime": self.now()}));
            }
        }
    }

    /// Whether load balancers may still send it requests. EKS gives them a minute to stop.
    pub(crate) fn is_behind_load_balancers(&self, node: &Value) -> bool {
        let excluded_at = self.cluster.drains.excluded_at.get(node.text("/metadata/name"));
        node["metadata"]["labels"][EXCLUDED].is_null() || excluded_at.is_some_and(|at| self.second < at + 60)
    }

    /// Says whether the namespace is terminating, and if so has it go on.
    pub(crate) fn hasten_namespace(&mut self, name: &str) -> bool {
        let namespace = self.cluster.objects.get(&Key::new("namespaces", "", name));
        let is_terminating = namespace.is_some_and(|it| it["status"]["phase"] == "Terminating");
        if is_terminating {
            self.schedule(NAMESPACE_SECONDS, Event::NamespaceEmpties(name.to_owned()));
        }
        is_terminating
    }

    pub(crate) fn empty_namespace(&mut self, name: &str) {
        let contents = self.cluster.objects.all().map(|(key, _)| key).filter(|key| key.namespace == name);
        for key in Vec::from_iter(contents.cloned()) {
            self.cluster.objects.remove(&key);
        }
    }

    /// The pods that a drain of the node would have to evict.
    pub(crate) fn evictable_pods_on(&self, node: &str) -> usize {
        let is_tenant = |pod: &Value| {
            pod["spec"]["nodeName"] == node && pod["metadata"]["ownerReferences"][0]["kind"] != "DaemonSet"
        };
        self.pods("", |_| true).filter(|pod| is_tenant(pod)).count()
    }

    pub(crate) fn is_schedulable(&self, node: &Value) -> bool {
        is_ready(node)
            && !self.is_canary(node)
            && node["spec"]["unschedulable"] != true
            && !is_disrupted(node)
            && compute_type(node) != "fargate"
    }

    /// Says whether there was such a pod.
    pub(crate) fn evict(&mut self, key: &Key) -> bool {
        if let Some(pod) = self.cluster.objects.get(key).cloned() {
            self.displace(pod);
            return true;
        }
        let Some((seat, _)) = self.seated_pods().find(|(_, pod)| Key::of(pod) == *key) else { return false };
        self.cluster.drains.pinned.remove(&seat);
        self.cluster.drains.restarting_until.insert(seat, self.second + u64::from(self.scenario.seconds.pod_start));
        true
    }

    pub(crate) fn remove_node(&mut self, node: &Key) {
        self.cluster.objects.remove(node);
        self.cluster.drains.pinned.retain(|_, pinned| *pinned != node.name);
        let placed = self.cluster.objects.of("pods").filter(|(_, pod)| pod["spec"]["nodeName"] == node.name);
        for pod in Vec::from_iter(placed.map(|(_, pod)| pod.clone())) {
            self.displace(pod);
        }
    }

    /// Of the pods that the scenario placed itself, those with a controller come back.
    fn displace(&mut self, mut pod: Value) {
        self.cluster.objects.remove(&Key::of(&pod));
        let node = Key::new("nodes", "", pod.text("/spec/nodeName"));
        if pod.list("/metadata/ownerReferences").is_empty() {
            return;
        }
        if self.cluster.objects.get(&node).is_some_and(|node| compute_type(node) == "fargate") {
            return self.restart_on_fargate(pod, &node);
        }
        let newest =
            self.nodes().filter(|it| self.is_schedulable(it)).max_by_key(|it| it.text("/metadata/creationTimestamp"));
        *pod.slot(&["spec", "nodeName"]) = newest.map_or(Value::Null, |node| node["metadata"]["name"].clone());
        self.cluster.objects.put(pod);
    }
}
