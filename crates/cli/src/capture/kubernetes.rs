//! The Kubernetes objects that the checks and the rolls depend on, as the smallest manifests that act the same.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use stepup_core::{
    base::Result,
    checks,
    checks::{Rule, Source},
    cluster::{
        Controller, LabelRequirement, ManagedBy, Mark, Node, NodeState, Pdb, Phase, PodRisk, Pool, Snapshot,
        UnhealthyPods, Webhook, Workload, WorkloadKind, WorkloadPod,
    },
};

use crate::session::Reading;

const SYSTEM: &str = "kube-system";

pub(super) async fn read(Reading { survey, inspection, .. }: &Reading<'_>) -> Result<Value> {
    let live = &survey.snapshot;
    let selected = inspection.summary.selected_labels();
    let mut all: Vec<_> =
        live.nodes.iter().filter(|it| it.state != NodeState::Leaving).map(|it| node(it, &selected, live)).collect();
    all.extend(super::nodes::pools(live));
    if inspection.unread.iter().any(|(source, _)| *source == Source::Pods) {
        all.extend(live.workloads.iter().map(|it| workload(it, None, live)));
    } else {
        let kube = survey.reader.kube_of(&live.cluster).await?;
        let (budgets, mut pods) = (kube.budgets().await?, Vec::new());
        kube.each_pod(|pod| pods.push(pod)).await?;
        all.extend(workloads(live, &budgets, &inspection.webhooks, pods));
    }
    all.extend(super::webhooks::objects(inspection));
    all.extend(inspection.corefile.as_deref().map(corefile));
    all.extend(inspection.roles.iter().map(|(name, rules)| role(name, rules.as_deref().unwrap_or_default())));
    Ok(all.into())
}

fn node(node: &Node, selected: &BTreeSet<&str>, live: &Snapshot) -> Value {
    let machine = &node.machine;
    let self_managed = node.group.as_ref().and_then(|name| live.group(name)?.self_managed.as_ref());
    let (pool, compute_type) = match &node.pool {
        Some(Pool::Karpenter(name)) => (Some(name), None),
        Some(Pool::AutoMode(name)) => (Some(name), Some("auto")),
        Some(Pool::Fargate) => (None, Some("fargate")),
        None => (None, node.has(Mark::Hybrid).then_some("hybrid")),
    };
    let mut manifest = json!({
        "kind": "Node",
        "metadata": {
            "name": node.name,
            "creationTimestamp": node.created,
            "annotations": (node.has(Mark::DoNotDisrupt) && !node.has(Mark::Held)).then(undisturbed),
            "labels": {
                "eks.amazonaws.com/nodegroup": if self_managed.is_none() { node.group.as_ref() } else { None },
                "karpenter.sh/nodepool": pool, "eks.amazonaws.com/compute-type": compute_type,
                "eks.amazonaws.com/nodegroup-image": node.ami,
                "node.kubernetes.io/instance-type": machine.instance_type.as_ref().map_or("", |it| it.as_str()),
            },
        },
        "spec": self_managed.and(node.instance.as_ref()).map(|id| json!({"providerID": format!("aws:///zone/{id}")})),
        "status": {
            "conditions": (node.state != NodeState::Ready).then(|| json!([{"type": "Ready", "status": "False"}])),
            "capacity": {"cpu": machine.vcpus.map(|it| it.to_string()).unwrap_or_default()},
            "nodeInfo": {
                "kubeletVersion": format!("v{}.0", node.kubelet),
                "osImage": machine.os_image,
                "containerRuntimeVersion": machine.runtime,
            },
        },
    });
    for (key, value) in node.labels.iter().filter(|(key, _)| selected.contains(key.as_str())) {
        manifest["metadata"]["labels"][key] = json!(value);
    }
    manifest
}

fn undisturbed() -> Value {
    json!({"karpenter.sh/do-not-disrupt": "true"})
}

/// The system workloads, whose pods the simulator makes, then the budgets and the other pods.
fn workloads(live: &Snapshot, budgets: &[Pdb], webhooks: &[Webhook], mut pods: Vec<WorkloadPod>) -> Vec<Value> {
    // Other labels can hold anything, and decide nothing.
    let terms = budgets.iter().flat_map(|budget| budget.selector.iter().flatten());
    let selected = terms.chain(webhooks.iter().flat_map(|it| &it.object_selector)).map(|term| term.key.as_str());
    let keys: BTreeSet<_> = selected.chain(["pod-template-hash"]).collect();
    for pod in pods.iter_mut() {
        pod.labels.retain(|key, _| keys.contains(key.as_str()));
    }

    let is_of = |workload: &Workload, pod: &WorkloadPod| {
        pod.namespace == SYSTEM && workload.pods.iter().any(|it| it.name == pod.name)
    };
    let system = live.workloads.iter().map(|it| workload(it, pods.iter().find(|pod| is_of(it, pod)), live));
    let mut seen = BTreeSet::new();
    let others = pods.iter().filter(|pod| !live.workloads.iter().any(|workload| is_of(workload, pod)));
    // No drain touches a DaemonSet's pods, so one can speak for all.
    let others = others.filter(|pod| pod.is_evictable() || seen.insert((&pod.namespace, &pod.controller)));
    system.chain(budgets.iter().map(budget)).chain(others.map(pod)).collect()
}

fn workload(workload: &Workload, sample: Option<&WorkloadPod>, live: &Snapshot) -> Value {
    let mut spec = sample.map_or_else(|| json!({"containers": [{}]}), pod_spec);
    (spec["containers"][0]["name"], spec["containers"][0]["image"]) =
        (json!(workload.container), json!(workload.image));
    let agent = workload.policy_agent.as_ref().map(|image| json!({"name": "aws-eks-nodeagent", "image": image}));
    spec["containers"] = [spec["containers"][0].take()].into_iter().chain(agent).collect();
    spec["initContainers"] =
        json!(workload.init.as_ref().map(|init| [json!({"name": init.name, "image": init.image})]));
    spec["hostNetwork"] = json!(sample.is_none_or(|pod| pod.address.is_none()));
    let mut labels = sample.map(|pod| pod.labels.clone()).unwrap_or_default();
    labels.remove("pod-template-hash");

    let is_manual = workload.controller == Controller::Manual;
    let (kind, mut outer) = match workload.id.kind() {
        WorkloadKind::DaemonSet => {
            let strategy = if is_manual { "OnDelete" } else { "RollingUpdate" };
            (
                "DaemonSet",
                json!({"updateStrategy": {"type": strategy, "rollingUpdate": {"maxUnavailable": workload.max_unavailable}}}),
            )
        }
        WorkloadKind::Deployment => {
            let nodes =
                live.nodes.iter().filter(|node| workload.pods.iter().any(|pod| pod.node.as_ref() == Some(&node.name)));
            let groups: Option<BTreeSet<_>> = nodes
                .map(|node| node.group.as_ref().filter(|it| live.group(it).is_some_and(|it| it.self_managed.is_none())))
                .collect();
            if let Some(groups) = groups.filter(|groups| !groups.is_empty()) {
                spec["affinity"]["nodeAffinity"] = required_affinity(
                    json!([{"key": "eks.amazonaws.com/nodegroup", "operator": "In", "values": groups}]),
                );
            }
            ("Deployment", json!({"replicas": workload.desired, "paused": is_manual.then_some(true)}))
        }
    };
    outer["template"] = json!({"metadata": {"labels": labels}, "spec": spec});
    let mark = workload.managed_by.map(marks_of);
    json!({"kind": kind, "metadata": {"name": workload.id.name(), "namespace": SYSTEM, "annotations": mark}, "spec": outer})
}

/// Annotations that tell of the tool.
pub(super) fn marks_of(tool: ManagedBy) -> Value {
    match tool {
        ManagedBy::Helm => json!({"meta.helm.sh/release-name": "redacted"}),
        ManagedBy::ArgoCd => json!({"argocd.argoproj.io/tracking-id": "redacted"}),
        ManagedBy::Flux => json!({"kustomize.toolkit.fluxcd.io/name": "redacted"}),
    }
}

fn required_affinity(expressions: Value) -> Value {
    json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": expressions}]}})
}

fn pod_spec(pod: &WorkloadPod) -> Value {
    let has = |risk| pod.risks.contains(&risk);
    let probe = (!has(PodRisk::NoReadinessProbe)).then(|| json!({}));
    let volumes = [
        has(PodRisk::DockerSocket).then(|| json!({"hostPath": {"path": "/var/run/docker.sock"}})),
        has(PodRisk::GitRepoVolume).then(|| json!({"gitRepo": {}})),
    ];
    json!({
        "containers": pod.images.iter().map(|image| json!({"image": image, "readinessProbe": probe})).collect::<Value>(),
        "volumes": Some(Vec::from_iter(volumes.into_iter().flatten())).filter(|volumes| !volumes.is_empty()),
        "affinity": (!has(PodRisk::NoSpread)).then(|| json!({"podAntiAffinity": {}})),
        "tolerations": has(PodRisk::ToleratesCordon).then(|| json!([{"operator": "Exists"}])),
        "terminationGracePeriodSeconds": has(PodRisk::NoGracePeriod).then_some(0),
    })
}

fn pod(pod: &WorkloadPod) -> Value {
    let owner = pod.controller.as_ref().map(|(kind, name)| [json!({"kind": kind, "name": name})]);
    let mut spec = pod_spec(pod);
    spec["nodeName"] = json!(pod.node);
    if !pod.needed_labels.is_empty() {
        let needs: Value = pod.needed_labels.iter().map(|key| json!({"key": key, "operator": "Exists"})).collect();
        spec["affinity"]["nodeAffinity"] = required_affinity(needs);
    }
    json!({
        "kind": "Pod",
        "metadata": {"name": pod.name, "namespace": pod.namespace, "labels": pod.labels, "ownerReferences": owner,
            "annotations": pod.risks.contains(&PodRisk::DoNotDisrupt).then(undisturbed)},
        "spec": spec,
        "status": {
            "phase": (pod.phase == Phase::Pending).then_some("Pending"),
            "conditions": (pod.phase != Phase::Ready).then(|| json!([{"type": "Ready", "status": "False"}])),
            "podIP": pod.address,
        },
    })
}

pub(super) fn selector(terms: &[LabelRequirement]) -> Value {
    let expression = |LabelRequirement { key, values, must_have }: &LabelRequirement| {
        let operator = match (values, must_have) {
            (Some(_), true) => "In",
            (Some(_), false) => "NotIn",
            (None, true) => "Exists",
            (None, false) => "DoesNotExist",
        };
        json!({"key": key, "operator": operator, "values": values})
    };
    json!({"matchExpressions": terms.iter().map(expression).collect::<Value>()})
}

fn budget(budget: &Pdb) -> Value {
    let count = budget.count;
    json!({
        "kind": "PodDisruptionBudget",
        "metadata": {"name": budget.name, "namespace": budget.namespace, "labels": budget.marks.iter().map(|mark| (mark, "")).collect::<Value>()},
        "spec": {
            "selector": budget.selector.as_deref().map(selector),
            "unhealthyPodEvictionPolicy": (budget.unhealthy_pods == UnhealthyPods::AlwaysEvicted).then_some("AlwaysAllow"),
        },
        "status": {
            "expectedPods": count.expected,
            "currentHealthy": count.healthy,
            "desiredHealthy": count.required,
            "disruptionsAllowed": count.disruptions_allowed,
        },
    })
}

/// Its directives without their arguments, which can be credentials.
fn corefile(text: &str) -> Value {
    let lines: String = checks::directives(text).map(|directive| format!("{directive}\n")).collect();
    json!({"kind": "ConfigMap", "metadata": {"name": "coredns", "namespace": SYSTEM}, "data": {"Corefile": lines}})
}

fn role(name: &str, rules: &[Rule]) -> Value {
    let rule = |it: &Rule| json!({"apiGroups": it.api_groups, "resources": it.resources, "verbs": it.verbs});
    json!({"kind": "ClusterRole", "metadata": {"name": name}, "rules": rules.iter().map(rule).collect::<Value>()})
}
