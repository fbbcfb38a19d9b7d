//! Every pod, of which only the members read here are decoded. Environment values and arguments never are.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::{
    api::core::v1::{NodeAffinity, NodeSelectorTerm, Toleration},
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube::core::params::ListParams;
use serde::{Deserialize, de::IgnoredAny};
use stepup_core::{
    base::{NodeName, Result},
    cluster::{Applications, ObjectId, Phase, PodHealth, PodRisk, PodTrouble, Tags, WorkloadPod},
    rollout::EvictablePods,
};

use crate::{Kube, placement};

const PODS: &str = "/api/v1/pods";

#[derive(Deserialize)]
struct PodObject {
    metadata: Metadata,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Metadata {
    pub(crate) namespace: String,
    pub(crate) name: String,
    #[serde(default)]
    pub(crate) labels: Tags,
    #[serde(default)]
    owner_references: Vec<OwnerReference>,
    pub(crate) deletion_timestamp: Option<IgnoredAny>,
    #[serde(default)]
    annotations: Annotations,
}

#[derive(Default, Deserialize)]
struct Annotations {
    #[serde(rename = "karpenter.sh/do-not-disrupt")]
    do_not_disrupt: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: Option<NodeName>,
    host_network: bool,
    restart_policy: Option<String>,
    termination_grace_period_seconds: Option<i64>,
    containers: Vec<Container>,
    volumes: Vec<Volume>,
    node_selector: Tags,
    tolerations: Vec<Toleration>,
    affinity: Affinity,
    topology_spread_constraints: Vec<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    image: String,
    readiness_probe: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Volume {
    host_path: Option<HostPath>,
    git_repo: Option<IgnoredAny>,
    persistent_volume_claim: Option<Claim>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Claim {
    claim_name: String,
}

#[derive(Deserialize)]
struct HostPath {
    path: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Affinity {
    pod_anti_affinity: Option<IgnoredAny>,
    node_affinity: Option<NodeAffinity>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    phase: String,
    conditions: Vec<Condition>,
    #[serde(rename = "startTime")]
    started: Option<Timestamp>,
    #[serde(rename = "podIP")]
    address: String,
    #[serde(rename = "containerStatuses")]
    containers: Vec<ContainerStatus>,
    #[serde(rename = "initContainerStatuses")]
    init_containers: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ContainerStatus {
    state: ContainerState,
    restart_count: u32,
}

#[derive(Default, Deserialize)]
struct ContainerState {
    waiting: Option<Waiting>,
    running: Option<Running>,
}

#[derive(Deserialize)]
struct Waiting {
    reason: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Running {
    started_at: Option<Timestamp>,
}

impl ContainerStatus {
    /// Why it will not run, if its kubelet has said.
    pub(crate) fn trouble(&self) -> Option<PodTrouble> {
        match self.state.waiting.as_ref()?.reason.as_deref()? {
            "ErrImagePull" | "ImagePullBackOff" | "InvalidImageName" => Some(PodTrouble::CannotPull),
            "CrashLoopBackOff" => Some(PodTrouble::Crashing),
            _ => None,
        }
    }

    /// Without a readiness probe, a container that keeps crashing is ready for a moment after each start.
    fn is_between_crashes(&self, now: Timestamp) -> bool {
        let started = self.state.running.as_ref().and_then(|running| running.started_at);
        self.restart_count >= 3 && started.is_some_and(|at| now.duration_since(at) < SignedDuration::from_mins(2))
    }
}

#[derive(Deserialize)]
pub(crate) struct Condition {
    r#type: String,
    status: String,
    message: Option<String>,
    #[serde(rename = "lastTransitionTime")]
    since: Option<Timestamp>,
}

impl Condition {
    pub(crate) fn is_ready(&self) -> bool {
        self.r#type == "Ready" && self.status == "True"
    }
}

impl Kube {
    pub async fn pods_on(&self, node: &NodeName) -> Result<Vec<WorkloadPod>> {
        self.list(PODS, ListParams::default().fields(&format!("spec.nodeName={node}")), |object| Ok(pod(object))).await
    }

    /// What a drain of `node` must still see gone.
    pub async fn evictable_pods(&self, node: &NodeName) -> Result<EvictablePods> {
        let mut evictable_pods = EvictablePods::default();
        let selection = ListParams::default().fields(&format!("spec.nodeName={node}"));
        self.visit(PODS, selection, |mut object: PodObject| {
            let is_leaving = object.metadata.deletion_timestamp.take().is_some();
            let list = if is_leaving { &mut evictable_pods.leaving } else { &mut evictable_pods.staying };
            list.extend(pod(object).filter(WorkloadPod::is_evictable));
            Ok(())
        })
        .await?;
        Ok(evictable_pods)
    }

    /// The pods that wait for a node, each with an empty name for it.
    pub async fn unplaced_pods(&self) -> Result<Vec<WorkloadPod>> {
        let convert = |mut object: PodObject| {
            object.spec.node_name = Some("".into());
            Ok(pod(object))
        };
        self.list(PODS, ListParams::default().fields("spec.nodeName="), convert).await
    }

    pub async fn each_pod(&self, mut visit: impl FnMut(WorkloadPod)) -> Result<()> {
        self.each_pod_object(ListParams::default(), |object| {
            if let Some(pod) = pod(object) {
                visit(pod);
            }
        })
        .await
    }

    /// Counts every pod in `applications`.
    pub async fn count_pods(&self, applications: &mut Applications, now: Timestamp) -> Result<()> {
        self.count_and_visit_pods(applications, now, drop).await
    }

    /// Does the work of [`Self::count_pods`] and [`Self::each_pod`] in one listing.
    pub async fn count_and_visit_pods(
        &self,
        applications: &mut Applications,
        now: Timestamp,
        mut visit: impl FnMut(WorkloadPod),
    ) -> Result<()> {
        self.each_pod_object(ListParams::default(), |object| {
            if let Some(health) = object.health(now) {
                applications.count(health);
            }
            if let Some(pod) = pod(object) {
                visit(pod);
            }
        })
        .await
    }

    pub(crate) async fn nodes_of_finished_pods(&self) -> Result<BTreeSet<NodeName>> {
        let mut nodes = BTreeSet::new();
        for phase in ["Succeeded", "Failed"] {
            let selection = ListParams::default().fields(&format!("status.phase={phase}"));
            self.each_pod_object(selection, |object| nodes.extend(object.spec.node_name)).await?;
        }
        Ok(nodes)
    }

    async fn each_pod_object(&self, selection: ListParams, mut visit: impl FnMut(PodObject)) -> Result<()> {
        self.visit(PODS, selection, |object| {
            visit(object);
            Ok(())
        })
        .await
    }
}

/// The labels in which controllers give the hash of a pod's template.
const REVISION_LABELS: [&str; 3] = ["pod-template-hash", "controller-revision-hash", "rollouts-pod-template-hash"];

impl PodObject {
    /// Its controller, if that means to keep it running. A Job's pods, bare pods and static pods come and go.
    fn keeper(&self) -> Option<&OwnerReference> {
        let controller = self.metadata.owner_references.iter().max_by_key(|owner| owner.controller == Some(true))?;
        let runs_once = self.spec.restart_policy.as_ref().is_some_and(|policy| policy != "Always");
        (!runs_once && !matches!(controller.kind.as_str(), "Job" | "Node")).then_some(controller)
    }

    fn health(&self, now: Timestamp) -> Option<PodHealth> {
        let (Self { metadata, spec, status }, controller) = (self, self.keeper()?);
        // A StatefulSet makes no successor until its pod has gone, which on a dead node it never has.
        let is_replaced = metadata.deletion_timestamp.is_some() && controller.kind != "StatefulSet";
        if is_replaced || matches!(status.phase.as_str(), "Succeeded" | "Failed") {
            return None;
        }
        Some(PodHealth {
            workload: ObjectId::of_controller(
                &metadata.namespace,
                (&controller.kind, &controller.name),
                &metadata.labels,
            ),
            node: spec.node_name.clone(),
            revision: REVISION_LABELS.iter().find_map(|label| metadata.labels.get(*label)).cloned(),
            trouble: self.trouble(now),
        })
    }

    fn trouble(&self, now: Timestamp) -> Option<PodTrouble> {
        let Status { phase, conditions, containers, init_containers, .. } = &self.status;
        if self.spec.node_name.is_none() {
            let reason = conditions.iter().find(|it| it.r#type == "PodScheduled").and_then(|it| it.message.clone());
            return Some(PodTrouble::Unschedulable(
                reason.unwrap_or_else(|| "the scheduler has given no reason".to_owned()),
            ));
        }
        if self.metadata.deletion_timestamp.is_some() {
            return Some(PodTrouble::Stopping);
        }
        if containers.iter().any(|container| container.is_between_crashes(now)) {
            return Some(PodTrouble::Crashing);
        }
        if conditions.iter().any(Condition::is_ready) {
            return None;
        }
        let otherwise = if phase == "Pending" { PodTrouble::Starting } else { PodTrouble::NotReady };
        Some(init_containers.iter().chain(containers).find_map(ContainerStatus::trouble).unwrap_or(otherwise))
    }
}

/// `None` for one that has no node, has ended or is being deleted.
fn pod(object: PodObject) -> Option<WorkloadPod> {
    let is_made_again = object.keeper().is_some();
    let PodObject { metadata, spec, status } = object;
    let phase = match status.phase.as_str() {
        _ if metadata.deletion_timestamp.is_some() => return None,
        "Succeeded" | "Failed" => return None,
        "Pending" => Phase::Pending,
        _ if status.conditions.iter().any(Condition::is_ready) => Phase::Ready,
        _ => Phase::NotReady,
    };
    let is_undisturbed = metadata.annotations.do_not_disrupt.is_some_and(|it| it != "false");
    let controller = metadata.owner_references.into_iter().max_by_key(|owner| owner.controller == Some(true));
    Some(WorkloadPod {
        namespace: metadata.namespace,
        name: metadata.name,
        labels: metadata.labels,
        controller: controller.map(|owner| (owner.kind, owner.name)),
        phase,
        address: if spec.host_network { None } else { status.address.parse().ok() },
        images: spec.containers.iter().filter_map(|container| container.image.parse().ok()).collect(),
        risks: spec.risks().chain(is_undisturbed.then_some(PodRisk::DoNotDisrupt)).collect(),
        needed_labels: if is_made_again { spec.needed_labels() } else { Vec::new() },
        placement: placement::of(&spec.node_selector, spec.required_terms(), &spec.tolerations, spec.claims()),
        startup: status.startup(),
        node: spec.node_name?,
    })
}

fn tolerates_cordon(Toleration { key, effect, operator, .. }: &Toleration) -> bool {
    let names_it = match key.as_deref() {
        None | Some("") => operator.as_deref() == Some("Exists"),
        Some(key) => key == "node.kubernetes.io/unschedulable",
    };
    names_it && matches!(effect.as_deref(), None | Some("" | "NoSchedule"))
}

impl Status {
    /// After a restart, or so long after its start, the condition's time is that of a recovery.
    fn startup(&self) -> Option<SignedDuration> {
        let ready = self.conditions.iter().find(|it| it.is_ready())?.since?;
        let has_restarted = self.containers.iter().any(|container| container.restart_count > 0);
        Some(ready.duration_since(self.started?))
            .filter(|it| !has_restarted && !it.is_negative() && *it <= SignedDuration::from_mins(30))
    }
}

impl Spec {
    fn required_terms(&self) -> &[NodeSelectorTerm] {
        let affinity = self.affinity.node_affinity.as_ref();
        affinity
            .and_then(|it| it.required_during_scheduling_ignored_during_execution.as_ref())
            .map_or(&[], |it| &it.node_selector_terms)
    }

    fn claims(&self) -> Vec<String> {
        self.volumes.iter().filter_map(|it| Some(it.persistent_volume_claim.as_ref()?.claim_name.clone())).collect()
    }

    /// One term of a node affinity is enough, so a label is needed only if all of them ask for it.
    fn needed_labels(&self) -> Vec<String> {
        let keys = |term: &NodeSelectorTerm| -> BTreeSet<String> {
            let wanted = term
                .match_expressions
                .iter()
                .flatten()
                .filter(|it| !matches!(it.operator.as_str(), "NotIn" | "DoesNotExist"));
            wanted.map(|it| it.key.clone()).collect()
        };
        let in_all = self.required_terms().iter().map(keys).reduce(|all, next| &all & &next);
        self.node_selector.keys().cloned().chain(in_all.into_iter().flatten()).collect()
    }

    fn risks(&self) -> impl Iterator<Item = PodRisk> {
        let mut paths = self.volumes.iter().filter_map(|volume| volume.host_path.as_ref()).map(|it| &it.path);
        let is_spread = self.affinity.pod_anti_affinity.is_some() || !self.topology_spread_constraints.is_empty();
        let all = [
            (PodRisk::NoReadinessProbe, self.containers.iter().all(|it| it.readiness_probe.is_none())),
            (PodRisk::NoSpread, !is_spread),
            (PodRisk::ToleratesCordon, self.tolerations.iter().any(tolerates_cordon)),
            (PodRisk::NoGracePeriod, self.termination_grace_period_seconds == Some(0)),
            (
                PodRisk::DockerSocket,
                paths.any(|path| path.ends_with("/docker.sock") || path.ends_with("/dockershim.sock")),
            ),
            (PodRisk::GitRepoVolume, self.volumes.iter().any(|volume| volume.git_repo.is_some())),
        ];
        all.into_iter().filter_map(|(risk, applies)| applies.then_some(risk))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn health(kind: &str, spec: Value, status: Value) -> Option<PodHealth> {
        let owner = json!({"apiVersion": "v1", "kind": kind, "name": "web-5d4f", "uid": "0", "controller": true});
        let labels = json!({"rollouts-pod-template-hash": "5d4f"});
        let metadata = json!({"namespace": "shop", "name": "web-5d4f-x", "labels": labels, "ownerReferences": [owner]});
        let object = PodObject::deserialize(json!({"metadata": metadata, "spec": spec, "status": status})).unwrap();
        object.health("2026-12-01T09:00:00Z".parse().unwrap())
    }

    #[test]
    fn pods_that_are_meant_to_end_are_not_watched() {
        assert_eq!(health("ReplicaSet", json!({}), json!({})).unwrap().workload.to_string(), "rollout/shop/web");
        assert!(health("Job", json!({}), json!({})).is_none());
        assert!(health("Workflow", json!({"restartPolicy": "Never"}), json!({})).is_none());
        assert!(health("ReplicaSet", json!({}), json!({"phase": "Failed"})).is_none());
    }

    #[test]
    fn a_pod_that_is_ready_between_two_crashes_is_crashing() {
        let trouble = |restarts: u32, started: &str| {
            let container = json!({"restartCount": restarts, "state": {"running": {"startedAt": format!("2026-12-01T{started}Z")}}});
            let status = json!({"conditions": [{"type": "Ready", "status": "True"}], "containerStatuses": [container]});
            health("ReplicaSet", json!({"nodeName": "a"}), status).unwrap().trouble
        };
        assert_eq!(trouble(5, "08:59:50"), Some(PodTrouble::Crashing));
        assert_eq!([trouble(1, "08:59:50"), trouble(5, "08:50:00")], [None, None]);
    }
}
