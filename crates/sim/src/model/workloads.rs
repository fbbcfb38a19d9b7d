//! DaemonSets, Deployments and StatefulSets. Their pods are not stored: they follow from the nodes, the
//! template and how far its rollout has come.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    World,
    addons::{DEFAULT_ADDONS, tag_of},
    affinity,
    nodes::{group_of, is_ready},
    objects::Key,
    pools::compute_type,
};
use crate::{
    base::{Json, numbers},
    scenario::Fault,
};

pub(crate) struct Rollout {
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
    /// It runs, and fails its readiness probe.
    Unready,
    /// Deleted on a node that does not answer, which is where it stays.
    Terminating,
}

pub(super) struct Pod<'a> {
    pub(super) node: Option<&'a Value>,
    pub(super) template: &'a Value,
    pub(super) health: Health,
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
    /// The workload that an add-on installs, if the simulator knows it.
    pub(crate) fn workload_of(addon: &str) -> Option<Key> {
        let (_, kind, name, _) = DEFAULT_ADDONS.iter().find(|(known, ..)| *known == addon)?;
        Some(Key::new(&format!("{}s", kind.to_lowercase()), "kube-system", name))
    }

    /// What EKS does to the cluster when it updates an add-on.
    pub(crate) fn install(&mut self, addon: &str, version: &str, resolve_conflicts: &str) {
        let Some(mut object) = Self::workload_of(addon).and_then(|key| self.cluster.objects.get(&key)).cloned() else {
            return;
        };
        for list in ["containers", "initContainers"] {
            if let Some(image) = object.pointer_mut(&format!("/spec/template/spec/{list}/0/image")) {
                let new = format!("{}:{}", split_image(image.as_str().unwrap_or("")).0, tag_of(addon, version));
                *image = new.clone().into();
                self.cluster.running_images.insert(new);
            }
        }
        let build = numbers(version);
        let probes_ready = build >= vec![1, 10, 1, 4] || (vec![1, 9, 3, 3]..vec![1, 10]).contains(&build);
        if let Some(main) = object.pointer_mut("/spec/template/spec/containers/0")
            && addon == "coredns"
            && probes_ready
        {
            *main.slot(&["readinessProbe", "httpGet"]) = json!({"path": "/ready", "port": 8181});
        }
        let overwritten = if resolve_conflicts == "OVERWRITE" { self.edited_fields(addon) } else { Vec::new() };
        for field in overwritten {
            let Some((parent, key)) = field.rsplit_once('/') else { continue };
            object.pointer_mut(parent).and_then(Value::as_object_mut).and_then(|members| members.shift_remove(key));
        }
        self.update_object(object);
    }

    pub(crate) fn edited_fields(&self, name: &str) -> Vec<&str> {
        let fields = self.faults.iter().filter_map(|fault| match fault {
            Fault::EditedField { addon, field } if addon == name => Some(field.as_str()),
            _ => None,
        });
        fields.collect()
    }

    pub(crate) fn corefile_has(&self, plugin: &str) -> bool {
        let map = self.cluster.objects.get(&Key::new("configmaps", "kube-system", "coredns"));
        map.is_some_and(|map| {
            map.text("/data/Corefile").lines().any(|line| line.split_whitespace().next() == Some(plugin))
        })
    }

    /// CoreDNS needs the plugin that its probe asks, and from 1.8.3 the right to watch EndpointSlices.
    fn is_misconfigured_coredns(&self, template: &Value) -> bool {
        let main = &template["spec"]["containers"][0];
        let may_watch = || {
            let role = self.cluster.objects.get(&Key::new("clusterroles", "", "system:coredns"));
            let mut resources =
                role.into_iter().flat_map(|role| role.list("/rules")).flat_map(|it| it.list("/resources"));
            resources.any(|resource| resource == "endpointslices" || resource == "*")
        };
        main["name"] == "coredns"
            && ((main.text("/readinessProbe/httpGet/path") == "/ready" && !self.corefile_has("ready"))
                || (numbers(split_image(main.text("/image")).1) >= vec![1, 8, 3] && !may_watch()))
    }

    /// Stores a changed object, and starts a rollout if its pod template has changed.
    pub(crate) fn update_object(&mut self, mut object: Value) {
        let key = Key::of(&object);
        if key.resource == "nodes" {
            self.note_cordon(&object);
            self.date_readiness(&mut object);
        }
        if let Some(old) = self
            .cluster
            .objects
            .get(&key)
            .filter(|old| key.is_workload() && old["spec"]["template"] != object["spec"]["template"])
        {
            let is_stuck = self.health_of(&old["spec"]["template"]) != Health::Ready;
            let previous = match self.cluster.rollouts.get(&key) {
                Some(rollout) if is_stuck => rollout.previous.clone(),
                _ => old["spec"]["template"].clone(),
            };
            *object.slot(&["metadata", "generation"]) =
                (old["metadata"]["generation"].as_u64().unwrap_or(0).saturating_add(1)).into();
            self.cluster.rollouts.insert(key.clone(), Rollout { previous, started: self.second });
        }
        self.cluster.objects.put(object);
        self.tell_karpenter(&key);
    }

    /// Whether `template` is the one that an unfinished rollout is leaving.
    pub(crate) fn is_rolling_from(&self, key: &Key, template: &Value) -> bool {
        let is_unfinished = |rollout: &Rollout| self.second - rollout.started < u64::from(self.scenario.seconds.addon);
        self.cluster.rollouts.get(key).is_some_and(|rollout| rollout.previous == *template && is_unfinished(rollout))
    }

    /// What becomes of a pod of this template once it has had time to start.
    pub(crate) fn health_of(&self, template: &Value) -> Health {
        let images = || containers(template).map(|container| container.text("/image"));
        let crashes =
            |image| self.has_fault(|fault| matches!(fault, Fault::CrashLoop { tag } if tag == split_image(image).1));
        match (images().all(|image| self.image_exists(image)), images().any(crashes)) {
            (false, _) => Health::CannotPull,
            (_, true) => Health::Crashing,
            _ if self.is_misconfigured_coredns(template) => Health::Unready,
            _ => Health::Ready,
        }
    }

    /// Without a working kube-proxy and CNI, a new node never becomes Ready.
    pub(crate) fn new_nodes_can_join(&self) -> bool {
        let workloads = ["kube-proxy", "vpc-cni"]
            .into_iter()
            .filter_map(|addon| self.cluster.objects.get(&Self::workload_of(addon)?));
        workloads.into_iter().all(|workload| self.health_of(&workload["spec"]["template"]) == Health::Ready)
    }

    /// The node of each of the workload's pods.
    fn seats<'a>(&'a self, object: &'a Value) -> Vec<Option<&'a Value>> {
        let selector = object.pointer("/spec/template/spec/nodeSelector").and_then(Value::as_object);
        let is_selected = |node: &Value| match selector {
            Some(selector) => selector.iter().all(|(key, value)| node["metadata"]["labels"][key] == *value),
            None => node["metadata"]["labels"]["kubernetes.io/os"] != "windows",
        };
        let fits = |node: &&Value| is_selected(node) && affinity::tolerates(object, node);
        let terms = affinity::terms_of(object);
        let eligible =
            self.nodes().filter(|node| compute_type(node) != "fargate" && affinity::admits(terms, node)).filter(fits);
        if object["kind"] == "DaemonSet" {
            return eligible.map(Some).collect();
        }
        let is_open = |node: &&Value| self.is_schedulable(node);
        let replicas = object["spec"]["replicas"].as_u64().unwrap_or(1).min(100_000);
        let of_group = |name| {
            let open = self.cluster.objects.nodes_of(name).map(|(_, node)| node).filter(fits).filter(is_open);
            open.zip(0..replicas.max(1)).map(|(node, _)| node).collect()
        };
        let named = selector.and_then(|selector| selector.get("eks.amazonaws.com/nodegroup"));
        let groups = self.cluster.nodegroups.iter().filter(|group| named.is_none_or(|it| *it == group.nodegroup_name));
        let first: Option<Vec<_>> = if terms.is_empty() {
            groups.map(|group| of_group(&group.nodegroup_name)).find(|nodes: &Vec<_>| !nodes.is_empty())
        } else {
            None
        };
        let nodes = first.unwrap_or_else(|| in_turns(eligible.filter(is_open)));
        nodes
            .into_iter()
            .map(Some)
            .cycle()
            .chain(std::iter::repeat(None))
            .zip(0..replicas)
            .map(|(node, _)| node)
            .collect()
    }

    pub(super) fn pods_of<'a>(&'a self, key: &Key, object: &'a Value) -> Vec<Pod<'a>> {
        let (seats, new) = (self.seats(object), &object["spec"]["template"]);
        let (rollout, new_health) = (self.cluster.rollouts.get(key), self.health_of(new));
        let old = rollout.map(|rollout| (&rollout.previous, self.health_of(&rollout.previous)));
        let (count, duration) = (seats.len() as u64, u64::from(self.scenario.seconds.addon));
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
        let mut pods: Vec<_> = (0..).zip(seats).map(pod).collect();
        let ours = (key.clone(), 0)..=(key.clone(), usize::MAX);
        for ((_, seat), node) in self.cluster.drains.pinned.range(ours.clone()) {
            let (node, health) = (self.cluster.objects.get(&Key::new("nodes", "", node)), new_health);
            if let Some(pod) = pods.get_mut(*seat) {
                *pod = Pod { node, template: pod.template, health };
            }
        }
        for ((_, seat), _) in
            self.cluster.drains.restarting_until.range(ours).filter(|(_, until)| **until > self.second)
        {
            if let Some(pod) = pods.get_mut(*seat) {
                pod.health = Health::Starting;
            }
        }
        let name = format!("{}/{}", key.namespace, key.name);
        if self.has_fault(|fault| matches!(fault, Fault::BreaksOnNewNodes { workload } if *workload == name)) {
            let is_new = |node| !self.cluster.first_images.contains(&self.image_on(node));
            for pod in pods.iter_mut().filter(|pod| pod.health == Health::Ready && pod.node.is_some_and(is_new)) {
                pod.health = Health::Crashing;
            }
        }
        pods
    }

    /// Each workload that wants pods, and whether it has a ready one.
    pub(crate) fn availability(&self) -> impl Iterator<Item = (&Key, bool)> {
        let workloads =
            ["daemonsets", "deployments", "statefulsets"].into_iter().flat_map(|it| self.cluster.objects.of(it));
        workloads.filter_map(|(key, object)| {
            let pods = self.pods_of(key, object);
            (!pods.is_empty()).then(|| (key, pods.iter().any(|pod| pod.health == Health::Ready)))
        })
    }

    pub(crate) fn has_unwell_pod(&self, key: &Key) -> bool {
        let pods = self.cluster.objects.get(key).map(|object| self.pods_of(key, object)).unwrap_or_default();
        pods.iter().any(|pod| pod.health != Health::Ready)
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
            let addon =
                DEFAULT_ADDONS.iter().find(|(_, _, name, _)| *name == key.name && key.namespace == "kube-system");
            if addon.is_some_and(|(addon, ..)| !self.edited_fields(addon).is_empty()) {
                let managers = [("eks", "Apply"), ("kubectl-edit", "Update")];
                let managers = managers.map(|(name, operation)| json!({"manager": name, "operation": operation}));
                object.fill(json!({"metadata": {"managedFields": managers}}));
            }
        } else if key.resource == "poddisruptionbudgets" {
            object.fill(json!({"status": self.budget_status(&object)}));
        }
        object
    }
}

/// Orders nodes so that each group gets a pod before any gets another.
fn in_turns<'a>(nodes: impl Iterator<Item = &'a Value>) -> Vec<&'a Value> {
    let mut seen = BTreeMap::new();
    let mut turn = |node| *seen.entry(group_of(node)).and_modify(|it| *it += 1).or_insert(0);
    let mut turns: Vec<_> = nodes.map(|node| (turn(node), node)).collect();
    turns.sort_by_key(|(turn, _)| *turn);
    turns.into_iter().map(|(_, node)| node).collect()
}
