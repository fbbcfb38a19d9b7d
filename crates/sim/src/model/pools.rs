//! Telling the nodes of Karpenter, Auto Mode and Fargate from others, and restarting Fargate's pods.

use serde_json::{Value, json};

use super::{Event, World, objects::Key, workloads::Health};
use crate::base::Json;

pub(crate) fn pool_of(node: &Value) -> &str {
    node["metadata"]["labels"]["karpenter.sh/nodepool"].text("")
}

pub(crate) fn compute_type(node: &Value) -> &str {
    node["metadata"]["labels"]["eks.amazonaws.com/compute-type"].text("")
}

impl World {
    /// Whether a pod on it has ended. A Fargate node then runs nothing more.
    pub(crate) fn has_finished_pod(&self, node: &Value) -> bool {
        let mut on_it =
            self.cluster.objects.of("pods").filter(|(_, pod)| pod["spec"]["nodeName"] == node["metadata"]["name"]);
        on_it.any(|(_, pod)| matches!(pod.text("/status/phase"), "Succeeded" | "Failed"))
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
