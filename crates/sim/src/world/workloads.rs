//! DaemonSets, Deployments and StatefulSets. Their pods are not stored: they follow from the nodes, the
//! template and how far its rollout has come.

use serde_json::{Value, json};

use super::{
    Key, World,
    addons::{DEFAULT_ADDONS, tag_of},
    group_of,
    nodes::is_ready,
};
use crate::{
    json::{Json, hash},
    scenario::Fault,
    version::{Minor, numbers},
};

pub(super) struct Rollout {
    /// The template that most pods ran when it began.
    previous: Value,
    started: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Health {
    Ready,
    Starting,
    CannotPull,
    Crashing,
    /// Deleted on a node that does not answer, which is where it stays.
    Terminating,
}

struct Pod<'a> {
    node: Option<&'a Value>,
    template: &'a Value,
    health: Health,
}

/// Repository, tag and digest.
pub(crate) fn split_image(image: &str) -> (&str, &str, Option<&str>) {
    let (rest, digest) = image.split_once('@').map_or((image, None), |(rest, digest)| (rest, Some(digest)));
    let (repository, tag) = rest.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((rest, "latest"));
    (repository, tag, digest)
}

/// A pod template's containers, init containers included.
pub(crate) fn containers(template: &Value) -> impl Iterator<Item = &Value> {
    template.list("/spec/containers").iter().chain(template.list("/spec/initContainers"))
}

impl World {
    /// Stores the scenario's manifests, and the default add-ons' workloads that it leaves out.
    pub(super) fn apply_manifests(&mut self, mut manifests: Vec<Value>) {
        for (addon, kind, name, repository) in DEFAULT_ADDONS {
            let default = self.default_workload(addon, kind, name, repository);
            match manifests.iter_mut().find(|it| it["kind"] == kind && it["metadata"]["name"] == name) {
                Some(given) => given.fill(default),
                None if self.state.absent_addons.iter().any(|absent| absent == addon || absent == name) => {}
                None => {
                    self.running_images.insert(default.text("/spec/template/spec/containers/0/image").to_owned());
                    manifests.push(default);
                }
            }
        }
        for mut object in manifests {
            if Key::of(&object).is_workload() {
                self.complete_workload(&mut object);
            }
            if matches!(object.text("/kind"), "Pod" | "PodDisruptionBudget") {
                let api_version = if object["kind"] == "Pod" { "v1" } else { "policy/v1" };
                object.fill(json!({"apiVersion": api_version, "metadata": {"namespace": "default"}}));
            }
            object.fill(json!({"metadata": {"creationTimestamp": self.days_ago(100)}}));
            self.objects.put(object);
        }
    }

    fn default_workload(&self, addon: &str, kind: &str, name: &str, repository: &str) -> Value {
        let (repository, minor) = (self.eks_repository(repository), self.state.cluster.version);
        let installed = self.state.addon(addon).map(|installed| tag_of(addon, &installed.addon_version));
        let offers = self.catalogue(addon, minor);
        let fitting = offers.iter().map(|offer| tag_of(addon, &offer.version));
        let fitting: Vec<_> =
            fitting.filter(|tag| addon != "kube-proxy" || Minor::within(tag) == Some(minor)).collect();
        let existing = fitting
            .iter()
            .filter(|tag| self.image_exists(&format!("{repository}:{tag}")))
            .max_by_key(|tag| numbers(tag));
        let tag =
            installed.or(existing.or(fitting.first()).cloned()).unwrap_or_else(|| format!("v{minor}.0-eksbuild.2"));
        let labels = json!({"k8s-app": if name == "coredns" { "kube-dns" } else { name }});
        let mut workload = json!({
            "kind": kind,
            "metadata": {"name": name, "namespace": "kube-system"},
            "spec": {"template": {
                "metadata": {"labels": labels},
                "spec": {"containers": [{"name": name, "image": format!("{repository}:{tag}")}]},
            }},
        });
        let rolling = json!({"updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": "10%"}}});
        workload.fill(json!({"spec": if kind == "Deployment" { json!({"replicas": 2}) } else { rolling }}));
        workload
    }

    fn complete_workload(&mut self, object: &mut Value) {
        let name = object.text("/metadata/name").to_owned();
        let selected = object.pointer("/spec/selector/matchLabels").cloned();
        let labels =
            selected.or(object.pointer("/spec/template/metadata/labels").cloned()).unwrap_or(json!({"app": name}));
        let replicas = if object["kind"] == "DaemonSet" { json!({}) } else { json!({"spec": {"replicas": 1}}) };
        object.fill(replicas);
        object.fill(json!({
            "apiVersion": "apps/v1",
            "metadata": {"namespace": "default", "generation": 1},
            "spec": {
                "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels}, "spec": {"containers": [{"name": name, "image": name}]}},
            },
        }));
        let images = containers(&object["spec"]["template"]).map(|container| container.text("/image"));
        let unlisted = images.filter(|image| !self.state.registry.contains_key(split_image(image).0));
        self.running_images.extend(unlisted.map(str::to_owned).collect::<Vec<_>>());
    }

    /// The workload that an add-on installs, if the simulator knows it.
    pub(crate) fn workload_of(addon: &str) -> Option<Key> {
        let (_, kind, name, _) = DEFAULT_ADDONS.iter().find(|(known, ..)| *known == addon)?;
        Some(Key::new(&format!("{}s", kind.to_lowercase()), "kube-system", name))
    }

    /// What EKS does to the cluster when it updates an add-on.
    pub(super) fn install(&mut self, addon: &str, version: &str) {
        let Some(mut object) = Self::workload_of(addon).and_then(|key| self.objects.get(&key)).cloned() else { return };
        if let Some(image) = object.pointer_mut("/spec/template/spec/containers/0/image") {
            let new = format!("{}:{}", split_image(image.as_str().unwrap_or("")).0, tag_of(addon, version));
            *image = new.clone().into();
            self.running_images.insert(new);
        }
        self.update_object(object);
    }

    /// Stores a changed object, and starts a rollout if its pod template has changed.
    pub(crate) fn update_object(&mut self, mut object: Value) {
        let key = Key::of(&object);
        if let Some(old) = self.objects.get(&key).filter(|old| old["spec"]["template"] != object["spec"]["template"]) {
            let stuck = self.rollouts.get(&key).filter(|_| self.health_of(&old["spec"]["template"]) != Health::Ready);
            let previous = stuck.map_or(&old["spec"]["template"], |rollout| &rollout.previous).clone();
            *object.slot(&["metadata", "generation"]) =
                (old["metadata"]["generation"].as_u64().unwrap_or(0).saturating_add(1)).into();
            self.rollouts.insert(key, Rollout { previous, started: self.second });
        }
        self.objects.put(object);
    }

    /// Whether `template` is the one that an unfinished rollout is leaving.
    pub(crate) fn is_rolling_from(&self, key: &Key, template: &Value) -> bool {
        let is_unfinished = |rollout: &Rollout| self.second - rollout.started < u64::from(self.state.seconds.addon);
        self.rollouts.get(key).is_some_and(|rollout| rollout.previous == *template && is_unfinished(rollout))
    }

    /// What becomes of a pod of this template once it has had time to start.
    pub(crate) fn health_of(&self, template: &Value) -> Health {
        let images = || containers(template).map(|container| container.text("/image"));
        let crashes =
            |image| self.has_fault(|fault| matches!(fault, Fault::CrashLoop { tag } if tag == split_image(image).1));
        match (images().all(|image| self.image_exists(image)), images().any(crashes)) {
            (false, _) => Health::CannotPull,
            (_, true) => Health::Crashing,
            _ => Health::Ready,
        }
    }

    /// Without a working kube-proxy and CNI, a new node never becomes Ready.
    pub(super) fn new_nodes_can_join(&self) -> bool {
        let workloads =
            ["kube-proxy", "vpc-cni"].into_iter().filter_map(|addon| self.objects.get(&Self::workload_of(addon)?));
        workloads.into_iter().all(|workload| self.health_of(&workload["spec"]["template"]) == Health::Ready)
    }

    /// The node of each of the workload's pods.
    fn seats<'a>(&'a self, object: &'a Value) -> Vec<Option<&'a Value>> {
        let selector = object.pointer("/spec/template/spec/nodeSelector").and_then(Value::as_object);
        let fits = |node: &&Value| match selector {
            Some(selector) => selector.iter().all(|(key, value)| node["metadata"]["labels"][key] == *value),
            None => node["metadata"]["labels"]["kubernetes.io/os"] != "windows",
        };
        let mut nodes: Vec<_> = self.nodes().filter(fits).map(Some).collect();
        if object["kind"] == "DaemonSet" {
            return nodes;
        }
        nodes.retain(|node| node.is_some_and(|node| is_ready(node) && !self.is_canary(node)));
        let has_nodes = |name: &&str| nodes.iter().flatten().any(|node| group_of(node) == *name);
        if let Some(first) = self.state.nodegroups.iter().map(|group| group.nodegroup_name.as_str()).find(has_nodes) {
            nodes.retain(|node| node.is_some_and(|node| group_of(node) == first));
        }
        let replicas = object["spec"]["replicas"].as_u64().unwrap_or(1).min(100_000);
        nodes.into_iter().cycle().chain(std::iter::repeat(None)).zip(0..replicas).map(|(node, _)| node).collect()
    }

    fn pods_of<'a>(&'a self, key: &Key, object: &'a Value) -> Vec<Pod<'a>> {
        let (seats, new) = (self.seats(object), &object["spec"]["template"]);
        let (rollout, new_health) = (self.rollouts.get(key), self.health_of(new));
        let old = rollout.map(|rollout| (&rollout.previous, self.health_of(&rollout.previous)));
        let (count, duration) = (seats.len() as u64, u64::from(self.state.seconds.addon));
        // Seats below `done` have their new pod, and those from there to `touched` are waiting for it.
        let (done, touched) = match rollout.map(|rollout| self.second - rollout.started) {
            None => (count, count),
            Some(_) if object["spec"]["updateStrategy"]["type"] == "OnDelete" => (0, 0),
            Some(_) if new_health != Health::Ready => (count.div_ceil(10), count.div_ceil(10)),
            Some(elapsed) if elapsed >= duration => (count, count),
            Some(elapsed) => (count * elapsed / duration, count * elapsed / duration + 1),
        };
        let pod = |(seat, node): (u64, Option<&'a Value>)| {
            let is_on_dead_node = node.is_some_and(|node| !is_ready(node));
            let (template, health) = match old {
                Some((template, _)) if is_on_dead_node => return Pod { node, template, health: Health::Terminating },
                Some(old) if seat >= touched => old,
                _ => (new, if seat < done { new_health } else { Health::Starting }),
            };
            Pod { node, template, health: if node.is_some_and(is_ready) { health } else { Health::Starting } }
        };
        (0..).zip(seats).map(pod).collect()
    }

    /// Every pod in `namespace`, or in all of them if it is empty.
    pub(crate) fn pods(&self, namespace: &str, is_wanted: impl Fn(&Value) -> bool) -> Vec<Value> {
        let objects = self.objects.all().filter(|(key, _)| namespace.is_empty() || key.namespace == namespace);
        let mut pods = Vec::new();
        for (key, object) in objects {
            if key.resource == "pods" && is_wanted(object) {
                pods.push(object.clone());
            } else if key.is_workload() && is_wanted(&object["spec"]["template"]) {
                pods.extend(self.pods_of(key, object).iter().enumerate().map(|(seat, pod)| render(object, seat, pod)));
            }
        }
        pods
    }

    /// The object as the API serves it.
    pub(crate) fn with_status(&self, key: &Key, object: &Value) -> Value {
        let mut object = object.clone();
        if key.is_workload() {
            let pods = self.pods_of(key, &object);
            let ready = pods.iter().filter(|pod| pod.health == Health::Ready).count();
            let updated = pods.iter().filter(|pod| *pod.template == object["spec"]["template"]).count();
            let mut status = match key.resource.as_str() {
                "daemonsets" => json!({
                    "desiredNumberScheduled": pods.len(), "currentNumberScheduled": pods.len(), "numberMisscheduled": 0,
                    "numberReady": ready, "numberAvailable": ready, "updatedNumberScheduled": updated,
                }),
                _ => {
                    json!({"replicas": pods.len(), "readyReplicas": ready, "availableReplicas": ready, "updatedReplicas": updated})
                }
            };
            status.fill(json!({"observedGeneration": object["metadata"]["generation"]}));
            *object.slot(&["status"]) = status;
        } else if key.resource == "poddisruptionbudgets" {
            object.fill(json!({"status": self.budget_status(&object)}));
        }
        object
    }
}

fn render(owner: &Value, seat: usize, pod: &Pod<'_>) -> Value {
    let node = pod.node.map(|node| node.text("/metadata/name"));
    let suffix = hash(format!("{seat}{node:?}{}", pod.template["spec"]), 5);
    let state = match pod.health {
        Health::Ready | Health::Terminating => json!({"running": {}}),
        Health::Starting => json!({"waiting": {"reason": "ContainerCreating"}}),
        Health::CannotPull => json!({"waiting": {"reason": "ImagePullBackOff"}}),
        Health::Crashing => json!({"waiting": {"reason": "CrashLoopBackOff"}}),
    };
    let is_ready = pod.health == Health::Ready;
    let status = |it: &Value| json!({"name": it["name"], "image": it["image"], "ready": is_ready, "state": state});
    let mut object = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": format!("{}-{suffix}", owner.text("/metadata/name")),
            "namespace": owner["metadata"]["namespace"],
            "ownerReferences": [{
                "apiVersion": "apps/v1",
                "kind": if owner["kind"] == "Deployment" { "ReplicaSet" } else { owner.text("/kind") },
                "name": owner["metadata"]["name"],
                "uid": hash(owner.text("/metadata/name"), 32),
                "controller": true,
            }],
        },
        "spec": node.map_or_else(|| json!({}), |node| json!({"nodeName": node})),
        "status": {
            "phase": if matches!(pod.health, Health::Ready | Health::Crashing) { "Running" } else { "Pending" },
            "conditions": [{"type": "Ready", "status": if is_ready { "True" } else { "False" }}],
            "containerStatuses": pod.template.list("/spec/containers").iter().map(status).collect::<Vec<_>>(),
        },
    });
    if pod.health == Health::Terminating {
        *object.slot(&["metadata", "deletionTimestamp"]) = owner["metadata"]["creationTimestamp"].clone();
    }
    object.fill(pod.template.clone());
    object
}
