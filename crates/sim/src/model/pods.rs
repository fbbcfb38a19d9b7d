//! Pods as the API serves them: bare ones as they are stored, and a workload's written out on demand.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::{
    World,
    nodes::is_ready,
    objects::Key,
    workloads::{Health, Pod},
};
use crate::base::{Json, hash};

/// What a disruption budget needs to know of a pod.
pub(super) struct PodOutline<'a> {
    /// The bare pod's key, or its workload's with its seat there.
    pub(super) id: (&'a Key, usize),
    pub(super) node: &'a str,
    pub(super) owner_kind: &'a str,
    pub(super) is_ready: bool,
    pub(super) is_running: bool,
    pub(super) is_deleted: bool,
    object: &'a Value,
    owned: Option<Pod<'a>>,
}

impl<'a> PodOutline<'a> {
    fn of_bare(key: &'a Key, object: &'a Value) -> Self {
        Self {
            id: (key, 0),
            node: object.text("/spec/nodeName"),
            owner_kind: object.text("/metadata/ownerReferences/0/kind"),
            is_ready: is_ready(object),
            is_running: object["status"]["phase"] == "Running",
            is_deleted: !object["metadata"]["deletionTimestamp"].is_null(),
            object,
            owned: None,
        }
    }

    fn of_owned(id: (&'a Key, usize), owner: &'a Value, pod: Pod<'a>) -> Self {
        Self {
            id,
            node: pod.node.map_or("", |node| node.text("/metadata/name")),
            owner_kind: owner.text("/kind"),
            is_ready: pod.health == Health::Ready,
            is_running: pod.node.is_some() && matches!(pod.health, Health::Ready | Health::Unready | Health::Crashing),
            is_deleted: pod.health == Health::Terminating,
            object: owner,
            owned: Some(pod),
        }
    }

    pub(super) fn written_out(&self, world: &World) -> Value {
        self.owned.as_ref().map_or_else(|| self.object.clone(), |pod| render(world, self.object, self.id.1, pod))
    }
}

impl World {
    /// Each pod of a Deployment or a StatefulSet, with its workload and its seat there.
    pub(crate) fn seated_pods(&self) -> impl Iterator<Item = ((Key, usize), Value)> {
        ["deployments", "statefulsets"].into_iter().flat_map(|it| self.cluster.objects.of(it)).flat_map(
            |(key, object)| {
                let pods = self.pods_of(key, object).into_iter().enumerate();
                pods.map(|(seat, pod)| ((key.clone(), seat), render(self, object, seat, &pod)))
            },
        )
    }

    /// Every pod in `namespace`, or in all of them if it is empty.
    pub(crate) fn pods<'a>(
        &'a self,
        namespace: &'a str,
        is_wanted: impl Fn(&Value) -> bool + 'a,
    ) -> impl Iterator<Item = Cow<'a, Value>> {
        let objects = ["daemonsets", "deployments", "pods", "statefulsets"]
            .into_iter()
            .flat_map(|it| self.cluster.objects.of(it));
        let objects = objects.filter(move |(key, _)| namespace.is_empty() || key.namespace == namespace);
        objects.flat_map(move |(key, object)| {
            let bare = (key.resource == "pods" && is_wanted(object)).then_some(Cow::Borrowed(object));
            let is_owner = key.is_workload() && is_wanted(&object["spec"]["template"]);
            let owned = if is_owner { self.pods_of(key, object) } else { Vec::new() };
            let rendered =
                owned.into_iter().enumerate().map(move |(seat, pod)| Cow::Owned(render(self, object, seat, &pod)));
            bare.into_iter().chain(rendered)
        })
    }

    /// The same pods as [`Self::pods`], for whoever need not have each written out.
    pub(super) fn pod_outlines<'a>(
        &'a self,
        namespace: &str,
        is_wanted: impl Fn(&Value) -> bool,
    ) -> Vec<PodOutline<'a>> {
        let mut outlines = Vec::new();
        for resource in ["daemonsets", "deployments", "pods", "statefulsets"] {
            for (key, object) in
                self.cluster.objects.of(resource).filter(|(key, _)| namespace.is_empty() || key.namespace == namespace)
            {
                if resource == "pods" && is_wanted(object) {
                    outlines.push(PodOutline::of_bare(key, object));
                } else if key.is_workload() && is_wanted(&object["spec"]["template"]) {
                    let pods = self.pods_of(key, object).into_iter().enumerate();
                    outlines.extend(pods.map(|(seat, pod)| PodOutline::of_owned((key, seat), object, pod)));
                }
            }
        }
        outlines
    }
}

fn render(world: &World, owner: &Value, seat: usize, pod: &Pod<'_>) -> Value {
    let node = pod.node.map(|node| node.text("/metadata/name"));
    let spec = pod.template["spec"].to_string();
    // The seat keeps it unique. A hash alone repeats among a few hundred replicas.
    let suffix = format!("{}{seat:02x}", hash(format!("{node:?}{spec}"), 5));
    let state = match pod.health {
        Health::Ready | Health::Unready | Health::Terminating => json!({"running": {}}),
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
            "phase": if matches!(pod.health, Health::Ready | Health::Unready | Health::Crashing) { "Running" } else { "Pending" },
            "conditions": [{"type": "Ready", "status": if is_ready { "True" } else { "False" }}],
            "containerStatuses": pod.template.list("/spec/containers").iter().map(status).collect::<Vec<_>>(),
        },
    });
    if let Some(set) = object.pointer_mut("/metadata/ownerReferences/0/name")
        && owner["kind"] == "Deployment"
    {
        let revision = hash(&spec, 10);
        *set = format!("{}-{revision}", owner.text("/metadata/name")).into();
        *object.slot(&["metadata", "labels", "pod-template-hash"]) = revision.into();
    }
    if owner["kind"] != "Deployment" {
        *object.slot(&["metadata", "labels", "controller-revision-hash"]) = hash(&spec, 10).into();
    }
    if pod.node.is_none() {
        let nodes = world.nodes().count();
        let message =
            format!("0/{nodes} nodes are available: {nodes} node(s) didn't match Pod's node affinity/selector.");
        *object.slot(&["status"]) = json!({
            "phase": "Pending",
            "conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}],
        });
    }
    if is_ready {
        let started = world.days_ago(1);
        let startup = jiff::SignedDuration::from_secs(world.scenario.seconds.pod_start.into());
        *object.slot(&["status", "startTime"]) = json!(started);
        *object.slot(&["status", "conditions"]) =
            json!([{"type": "Ready", "status": "True", "lastTransitionTime": started.checked_add(startup).ok()}]);
    }
    if let Some(address) = pod.node.and_then(|node| world.pod_address(node)) {
        *object.slot(&["status", "podIP"]) = address.to_string().into();
    }
    if pod.health == Health::Terminating {
        *object.slot(&["metadata", "deletionTimestamp"]) = owner["metadata"]["creationTimestamp"].clone();
    }
    object.fill(pod.template.clone());
    for claim in owner.list("/spec/volumeClaimTemplates").iter().map(|it| it.text("/metadata/name")) {
        let source = json!({"claimName": format!("{claim}-{}-{seat}", owner.text("/metadata/name"))});
        let volumes = object
            .list("/spec/volumes")
            .iter()
            .cloned()
            .chain([json!({"name": claim, "persistentVolumeClaim": source})])
            .collect();
        *object.slot(&["spec", "volumes"]) = volumes;
    }
    object
}
