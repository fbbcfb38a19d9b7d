//! Node objects: those that a scenario starts with, and those that a node group update launches.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    Event, World,
    capacity::vcpus_of,
    objects::Key,
    pools::pool_of,
    updates::{Goal, Update},
};
use crate::{
    base::{Json, Minor, hash, numbers},
    scenario::Nodegroup,
};

const GROUP_LABEL: &str = "/metadata/labels/eks.amazonaws.com~1nodegroup";

const IMAGE_LABEL: &str = "/metadata/labels/eks.amazonaws.com~1nodegroup-image";

const TEMPLATE_LABEL: &str = "/metadata/labels/eks.amazonaws.com~1sourceLaunchTemplateVersion";

pub(crate) fn group_of(node: &Value) -> &str {
    node.text(GROUP_LABEL)
}

pub(crate) fn kubelet_of(node: &Value) -> Option<Minor> {
    Minor::within(node.text("/status/nodeInfo/kubeletVersion"))
}

/// A kubelet exits if `--node-labels` has one in Kubernetes' domains, other than the few that are its own.
pub(super) fn has_forbidden_label(group: &Nodegroup) -> bool {
    let is_forbidden = |key: &String| {
        let (domain, name) = key.split_once('/').unwrap_or_default();
        let is_under = |parents: [&str; 2]| parents.iter().any(|it| format!(".{domain}").ends_with(&format!(".{it}")));
        let is_its_own = match domain {
            "kubernetes.io" => matches!(name, "hostname" | "os" | "arch"),
            "beta.kubernetes.io" => matches!(name, "instance-type" | "os" | "arch"),
            "topology.kubernetes.io" | "failure-domain.beta.kubernetes.io" => matches!(name, "zone" | "region"),
            _ => is_under(["kubelet.kubernetes.io", "node.kubernetes.io"]),
        };
        is_under(["kubernetes.io", "k8s.io"]) && !is_its_own
    };
    !group.is_custom()
        && group.rest.get("labels").and_then(Value::as_object).is_some_and(|it| it.keys().any(is_forbidden))
}

fn as_node_taint(taint: &Value) -> Value {
    let effect = match taint.text("/effect") {
        "NO_EXECUTE" => "NoExecute",
        "PREFER_NO_SCHEDULE" => "PreferNoSchedule",
        _ => "NoSchedule",
    };
    json!({"key": taint["key"], "value": taint["value"], "effect": effect})
}

/// Of a node or a pod.
pub(crate) fn is_ready(object: &Value) -> bool {
    object
        .list("/status/conditions")
        .iter()
        .any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}

impl World {
    pub(crate) fn nodes(&self) -> impl Iterator<Item = &Value> {
        self.cluster.objects.of("nodes").map(|(_, node)| node)
    }

    /// Its kubelet's version and, in a managed group or a pool, its AMI.
    pub(super) fn image_on(&self, node: &Value) -> (String, String) {
        let image = if pool_of(node).is_empty() { node.text(IMAGE_LABEL) } else { self.claimed_image(node) };
        (node.text("/status/nodeInfo/kubeletVersion").to_owned(), image.to_owned())
    }

    /// Completes the scenario's own nodes, then brings each group up to its desired size.
    pub(crate) fn register_nodes(&mut self, given: Vec<Value>) {
        let created = self.days_ago(20);
        for mut node in given {
            let group = self.cluster.group(group_of(&node)).cloned();
            // A pool's nodes are young enough not to expire in the first days.
            let created = if pool_of(&node).is_empty() { created } else { self.days_ago(2) };
            node.fill(self.new_node(group.as_ref(), created));
            self.cluster.objects.put(node);
        }
        for group in self.cluster.nodegroups.clone() {
            let present = self.cluster.objects.nodes_of(&group.nodegroup_name).count();
            for _ in present..group.size() {
                let node = self.new_node(Some(&group), created);
                self.cluster.objects.put(node);
            }
        }
    }

    /// The group's nodes that do not run what `target` describes.
    pub(crate) fn outdated_nodes(&self, target: &Nodegroup) -> Vec<Key> {
        let (ami, kubelet) = self.image_of(target);
        let is_of_another_version = |node: &Value| {
            let launched = node.text(TEMPLATE_LABEL).parse::<u64>().ok();
            launched.zip(target.template()).is_some_and(|(launched, (_, wanted))| launched != wanted)
        };
        let is_outdated = |node: &Value| {
            node.text(IMAGE_LABEL) != ami || kubelet_of(node) != Minor::within(&kubelet) || is_of_another_version(node)
        };
        let nodes = self.cluster.objects.nodes_of(&target.nodegroup_name);
        nodes.filter(|(_, node)| is_outdated(node) && !self.is_canary(node)).map(|(key, _)| key.clone()).collect()
    }

    pub(crate) fn scale_group(&mut self, name: &str, size: u8) {
        let Some(group) = self.cluster.group_mut(name) else { return self.resize_from_outside(name, size) };
        group.scaling_config.desired_size = Some(size.into());
        let group = group.clone();
        let model = self.launch_model(group);
        let members = self.members_of(name);
        for node in members.iter().skip(size.into()) {
            self.cluster.objects.remove(node);
        }
        for _ in members.len()..size.into() {
            let node = self.new_node(Some(&model), self.now());
            self.cluster.objects.put(node);
        }
    }

    /// Its pods are unready until it is replaced or, after five minutes, until Kubernetes has moved them.
    pub(crate) fn kill_node(&mut self, group: &str, seconds: u32) {
        let Some((key, node)) = self.cluster.objects.nodes_of(group).find(|(_, node)| self.is_schedulable(node)) else {
            return;
        };
        let (key, mut node, until) = (key.clone(), node.clone(), self.second + u64::from(seconds.min(300)));
        let seats: Vec<_> = self
            .seated_pods()
            .filter(|(_, pod)| pod["spec"]["nodeName"] == key.name)
            .map(|(seat, _)| (seat, until))
            .collect();
        self.cluster.drains.restarting_until.extend(seats);
        *node.slot(&["status", "conditions"]) = json!([{"type": "Ready", "status": "Unknown"}]);
        self.update_object(node);
        self.schedule(seconds, Event::NodeIsReplaced(key));
    }

    pub(crate) fn replace_dead_node(&mut self, key: &Key) {
        let group = self.cluster.objects.get(key).and_then(|node| self.cluster.group(group_of(node)));
        if let Some(group) = group.cloned() {
            self.replace_node(key, &self.launch_model(group));
        }
    }

    /// New nodes run what the group is being updated to, if it is.
    fn launch_model(&self, group: Nodegroup) -> Nodegroup {
        match self.running_update((Some(&group.nodegroup_name), None)) {
            Some(Update { goal: Goal::Nodegroup(target), error: None, .. }) => (**target).clone(),
            _ => group,
        }
    }

    pub(crate) fn replace_node(&mut self, old: &Key, target: &Nodegroup) {
        let node = self.new_node(Some(target), self.now());
        self.succeed_node(old, node);
    }

    pub(crate) fn succeed_node(&mut self, old: &Key, node: Value) {
        self.cluster.objects.remove(old);
        // Of the pods that the scenario placed there itself, those with a controller come back.
        let placed = self.cluster.objects.of("pods").filter(|(_, pod)| pod["spec"]["nodeName"] == old.name);
        for mut pod in placed.map(|(_, pod)| pod.clone()).collect::<Vec<_>>() {
            self.cluster.objects.remove(&Key::of(&pod));
            if !pod.list("/metadata/ownerReferences").is_empty() {
                *pod.slot(&["spec", "nodeName"]) = node["metadata"]["name"].clone();
                self.cluster.objects.put(pod);
            }
        }
        self.cluster.objects.put(node);
    }

    /// The group's AMI, and the version of the kubelet in it.
    pub(crate) fn image_of(&self, group: &Nodegroup) -> (String, String) {
        let version = group.version.unwrap_or(self.cluster.control_plane.version);
        let ami = self.ami_of(&group.ami_type, version, &group.release_version);
        let listed = self
            .region
            .images
            .iter()
            .find(|image| image["ImageId"] == ami)
            .and_then(|image| image["kubeletVersion"].as_str());
        let patch = match numbers(&group.release_version)[..] {
            [_, _, patch, ..] if group.ami_type.starts_with("AL") => patch,
            _ => 4,
        };
        let kubelet = listed.map_or_else(|| format!("v{version}.{patch}-eks-3025e55"), str::to_owned);
        (ami, kubelet)
    }

    fn instance_type_of<'a>(&'a self, group: &'a Nodegroup) -> Option<&'a str> {
        let in_template = || {
            self.template_version(group.template()?.0, group.template()?.1)?.pointer("/LaunchTemplateData/InstanceType")
        };
        group.rest.get("instanceTypes").and_then(|types| types.get(0)).or_else(in_template)?.as_str()
    }

    pub(crate) fn new_node(&mut self, group: Option<&Nodegroup>, created: Timestamp) -> Value {
        let serial = self.serial();
        let name = format!("ip-10-0-{}-{}.{}.compute.internal", serial / 250, serial % 250 + 4, self.region.name);
        let system = if group.is_some_and(|group| group.ami_type.starts_with("WINDOWS")) { "windows" } else { "linux" };
        let architecture = if group.is_some_and(|group| group.ami_type.contains("ARM")) { "arm64" } else { "amd64" };
        let instance_type = group.and_then(|group| self.instance_type_of(group)).unwrap_or("t3.medium").to_owned();
        let mut labels = json!({"kubernetes.io/os": system, "kubernetes.io/arch": architecture, "node.kubernetes.io/instance-type": instance_type});
        let mut kubelet = format!("v{}.4-eks-3025e55", self.cluster.control_plane.version);
        if let Some(group) = group {
            let ami;
            (ami, kubelet) = self.image_of(group);
            let managed =
                json!({"eks.amazonaws.com/nodegroup": group.nodegroup_name, "eks.amazonaws.com/nodegroup-image": ami});
            labels.fill(if group.nodegroup_name.is_empty() { json!({}) } else { managed });
            if let Some((_, number)) = group.template().filter(|_| group.is_custom()) {
                labels.fill(json!({"eks.amazonaws.com/sourceLaunchTemplateVersion": number.to_string()}));
            }
            labels.fill(group.rest.get("labels").cloned().unwrap_or_else(|| json!({})));
        }
        let mut node = json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": name, "creationTimestamp": created, "labels": labels},
            "spec": {"providerID": format!("aws:///{}a/i-0{}", self.region.name, hash(&name, 16))},
            "status": {
                "conditions": [{"type": "Ready", "status": "True"}],
                "capacity": {"cpu": vcpus_of(&instance_type).to_string()},
                "nodeInfo": {"kubeletVersion": kubelet, "operatingSystem": system, "containerRuntimeVersion": "containerd://2.1.4"}, }, });
        if let Some(taints) = group.and_then(|group| group.rest.get("taints")?.as_array()) {
            *node.slot(&["spec", "taints"]) = taints.iter().map(as_node_taint).collect();
        }
        node
    }
}
