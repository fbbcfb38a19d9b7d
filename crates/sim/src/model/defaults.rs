//! What a new EKS cluster has in it, and the boilerplate that a scenario's manifests may leave out.

use serde_json::{Value, json};

use super::{
    World,
    addons::{DEFAULT_ADDONS, tag_of},
    objects::{Key, Lists, merge},
    pools::pool_of,
    workloads::{containers, split_image},
};
use crate::base::{Json, Minor, numbers, without_nulls};

const COREFILE: &str =
    ".:53 {\n  errors\n  health\n  ready\n  kubernetes cluster.local\n  forward . /etc/resolv.conf\n}\n";

fn system_objects() -> [Value; 3] {
    let role = |name: &str, group: &str, resource: &str, verbs: &[&str]| {
        let rules = json!([{"apiGroups": [group], "resources": [resource], "verbs": verbs}]);
        json!({"kind": "ClusterRole", "metadata": {"name": name}, "rules": rules})
    };
    [
        json!({"kind": "ConfigMap", "metadata": {"name": "coredns", "namespace": "kube-system"}, "data": {"Corefile": COREFILE}}),
        role("system:coredns", "discovery.k8s.io", "endpointslices", &["list", "watch"]),
        role("aws-node", "vpcresources.k8s.aws", "cninodes", &["get", "list", "watch", "patch"]),
    ]
}

impl World {
    /// Stores the scenario's manifests, and whatever a new cluster has that they leave out.
    pub(crate) fn apply_manifests(&mut self, mut manifests: Vec<Value>) {
        let mut missing = Vec::new();
        for (addon, kind, name, repository) in DEFAULT_ADDONS {
            let default = self.default_workload(addon, kind, name, repository);
            match manifests.iter_mut().find(|it| it["kind"] == kind && it["metadata"]["name"] == name) {
                Some(given) => given.fill(default),
                None if self.scenario.absent_addons.iter().any(|absent| absent == addon || absent == name) => {}
                None => missing.push(default),
            }
        }
        for object in system_objects().into_iter().chain(manifests) {
            self.store(object);
        }
        for mut workload in missing {
            self.add_default_parts(&mut workload);
            let images = containers(&workload["spec"]["template"]).map(|container| container.text("/image").to_owned());
            self.cluster.running_images.extend(images);
            self.store(workload);
        }
    }

    /// Merges a manifest into its object, or makes that.
    pub(crate) fn apply(&mut self, manifest: Value) {
        let key = Key::of(&manifest);
        let found = self
            .cluster
            .objects
            .get(&key)
            .or_else(|| self.cluster.objects.get(&Key { namespace: "default".into(), ..key }));
        let Some(mut object) = found.cloned() else {
            let key = Key::of(&manifest);
            if key.resource == "nodes" && !pool_of(&manifest).is_empty() {
                return self.add_pool_node(without_nulls(manifest));
            }
            self.store(without_nulls(manifest));
            return self.tell_karpenter(&key);
        };
        merge(&mut object, &manifest, Lists::MergeByName);
        self.update_object(without_nulls(object));
    }

    fn store(&mut self, mut object: Value) {
        if Key::of(&object).is_workload() {
            self.complete_workload(&mut object);
        }
        let (api_version, mut boilerplate) = match object.text("/kind") {
            "Pod" => ("v1", self.running_pod(&object)),
            "ConfigMap" | "Service" | "Endpoints" => ("v1", json!({})),
            "PodDisruptionBudget" => ("policy/v1", json!({})),
            "EndpointSlice" => ("discovery.k8s.io/v1", json!({})),
            _ => ("", json!({})),
        };
        if !api_version.is_empty() {
            boilerplate.fill(json!({"apiVersion": api_version, "metadata": {"namespace": "default"}}));
        }
        boilerplate.fill(json!({"metadata": {"creationTimestamp": self.days_ago(100)}}));
        object.fill(boilerplate);
        for owner in object.pointer_mut("/metadata/ownerReferences").and_then(Value::as_array_mut).into_iter().flatten()
        {
            owner.fill(json!({"apiVersion": "v1", "kind": "Unknown", "name": "owner", "uid": "0"}));
        }
        for webhook in object.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten() {
            let rule =
                json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
            webhook.fill(json!({"name": "webhook.example", "clientConfig": {}, "rules": [rule]}));
        }
        self.cluster.objects.put(object);
    }

    fn running_pod(&self, pod: &Value) -> Value {
        let is_running = matches!(pod.text("/status/phase"), "" | "Running");
        let node = if is_running { self.nodes().next().map(|node| &node["metadata"]["name"]) } else { None };
        let ready = json!({"type": "Ready", "status": if is_running { "True" } else { "False" }});
        json!({"spec": node.map_or(json!({}), |it| json!({"nodeName": it})), "status": {"phase": "Running", "conditions": [ready]}})
    }

    /// Gives a default workload the rest of what EKS installs with it.
    fn add_default_parts(&mut self, workload: &mut Value) {
        let spec = workload.slot(&["spec", "template", "spec"]);
        let Some(main) = spec.pointer_mut("/containers/0") else { return };
        let tag = split_image(main.text("/image")).1.to_owned();
        match main.text("/name") {
            "coredns" => {
                let (path, port) = if self.corefile_has("ready") { ("/ready", 8181) } else { ("/health", 8080) };
                main.fill(json!({"readinessProbe": {"httpGet": {"path": path, "port": port}}}));
                spec.fill(json!({"affinity": {"podAntiAffinity": {}}}));
                if self.cluster.objects.of("poddisruptionbudgets").all(|(key, _)| key.namespace != "kube-system") {
                    let spec = json!({"maxUnavailable": 1, "selector": {"matchLabels": {"k8s-app": "kube-dns"}}});
                    let metadata = json!({"name": "coredns", "namespace": "kube-system"});
                    self.store(json!({"kind": "PodDisruptionBudget", "metadata": metadata, "spec": spec}));
                }
            }
            "aws-node" => {
                let image = format!("{}:{tag}", self.eks_repository("amazon-k8s-cni-init"));
                spec.fill(
                    json!({"hostNetwork": true, "initContainers": [{"name": "aws-vpc-cni-init", "image": image}]}),
                );
            }
            _ => spec.fill(json!({"hostNetwork": true})),
        }
    }

    fn default_workload(&self, addon: &str, kind: &str, name: &str, repository: &str) -> Value {
        let (repository, minor) = (self.eks_repository(repository), self.cluster.control_plane.version);
        let installed = self.cluster.addon(addon).map(|installed| tag_of(addon, &installed.addon_version));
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
        let rolling = json!({
            "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": "10%"}},
            "template": {"spec": {"tolerations": [{"operator": "Exists"}]}},
        });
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
        // The registry's digests are made up, so it cannot speak for a real one.
        let unlisted =
            images.filter(|image| image.contains('@') || !self.scenario.registry.contains_key(split_image(image).0));
        self.cluster.running_images.extend(unlisted.map(str::to_owned).collect::<Vec<_>>());
    }
}
