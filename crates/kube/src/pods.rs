//! Every pod, of which only the members read here are decoded. Environment values and arguments never are.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::core::params::ListParams;
use serde::{Deserialize, de::IgnoredAny};
use stepup_core::{
    base::{NodeName, Result},
    cluster::{Phase, PodRisk, Tags, WorkloadPod},
    rollout::EvictablePods,
};

use crate::Kube;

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
struct Metadata {
    namespace: String,
    name: String,
    #[serde(default)]
    labels: Tags,
    #[serde(default)]
    owner_references: Vec<OwnerReference>,
    deletion_timestamp: Option<IgnoredAny>,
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
    termination_grace_period_seconds: Option<i64>,
    containers: Vec<Container>,
    volumes: Vec<Volume>,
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
}

#[derive(Deserialize)]
struct HostPath {
    path: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Affinity {
    pod_anti_affinity: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    phase: String,
    conditions: Vec<Condition>,
    #[serde(rename = "podIP")]
    address: String,
}

#[derive(Deserialize)]
pub(crate) struct Condition {
    r#type: String,
    status: String,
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
        self.visit(PODS, ListParams::default(), |object| {
            if let Some(pod) = pod(object) {
                visit(pod);
            }
            Ok(())
        })
        .await
    }
}

/// `None` for one that has no node, has ended or is being deleted.
fn pod(PodObject { metadata, spec, status }: PodObject) -> Option<WorkloadPod> {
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
        node: spec.node_name?,
    })
}

impl Spec {
    fn risks(&self) -> impl Iterator<Item = PodRisk> {
        let mut paths = self.volumes.iter().filter_map(|volume| volume.host_path.as_ref()).map(|it| &it.path);
        let is_spread = self.affinity.pod_anti_affinity.is_some() || !self.topology_spread_constraints.is_empty();
        let all = [
            (PodRisk::NoReadinessProbe, self.containers.iter().all(|it| it.readiness_probe.is_none())),
            (PodRisk::NoSpread, !is_spread),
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
