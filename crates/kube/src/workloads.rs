//! The system workloads and their pods: reading them, and setting an image.

use k8s_openapi::{
    api::apps::v1::RollingUpdateDaemonSet,
    apimachinery::pkg::{
        apis::meta::v1::{LabelSelector, ObjectMeta},
        util::intstr::IntOrString,
    },
};
use kube::core::{
    Request, Selector,
    params::{GetParams, ListParams, Patch, PatchParams},
};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;
use stepup_core::{
    base::{Class, Result},
    cluster::{self, Controller, ManagedBy, Pod, PodState, PodTrouble, SystemWorkload, Workload, WorkloadKind},
    images::{Image, Images},
};

use crate::{
    Kube,
    pods::{Condition, ContainerStatus},
    unexpected,
};

pub(crate) const NAMESPACE: &str = "kube-system";

/// What DaemonSets and Deployments have in common.
#[derive(Deserialize)]
struct WorkloadObject {
    metadata: ObjectMeta,
    spec: WorkloadSpec,
    #[serde(default)]
    status: WorkloadStatus,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WorkloadSpec {
    selector: LabelSelector,
    template: PodObject,
    replicas: Option<usize>,
    paused: Option<bool>,
    update_strategy: Option<Strategy>,
}

#[derive(Deserialize)]
struct Strategy {
    r#type: Option<String>,
    #[serde(rename = "rollingUpdate")]
    rolling_update: Option<RollingUpdateDaemonSet>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WorkloadStatus {
    observed_generation: Option<i64>,
    desired_number_scheduled: usize,
}

#[derive(Deserialize)]
struct PodObject {
    #[serde(default)]
    metadata: ObjectMeta,
    spec: PodSpec,
    #[serde(default)]
    status: PodStatus,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodSpec {
    node_name: Option<String>,
    containers: Vec<Container>,
    #[serde(default)]
    init_containers: Vec<Container>,
}

#[derive(Deserialize)]
struct Container {
    name: String,
    image: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodStatus {
    phase: String,
    conditions: Vec<Condition>,
    container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
}

pub(crate) fn plural(id: SystemWorkload) -> &'static str {
    match id.kind() {
        WorkloadKind::DaemonSet => "daemonsets",
        WorkloadKind::Deployment => "deployments",
    }
}

fn collection(id: SystemWorkload) -> Request {
    Request::new(format!("/apis/apps/v1/namespaces/{NAMESPACE}/{}", plural(id)))
}

impl Kube {
    /// `None` if the cluster does not run it.
    pub async fn workload(&self, id: SystemWorkload) -> Result<Option<Workload>> {
        let found = self.find(collection(id).get(id.name(), &GetParams::default())).await?;
        let Some(WorkloadObject { metadata, spec, status }) = found else { return Ok(None) };
        let containers = &spec.template.spec.containers;
        let main = containers.iter().find(|container| container.name == id.name()).or(containers.first());
        let main = main.ok_or_else(|| Class::Unexpected.error(format!("{} has no container", id.name())))?;

        let selector = Selector::try_from(spec.selector).map_err(|error| unexpected("a label selector", &error))?;
        let path = format!("/api/v1/namespaces/{NAMESPACE}/pods");
        let pods = self
            .list(&path, ListParams::default().labels_from(&selector), |object| pod(object, id, &main.name))
            .await?;

        let is_on_delete = spec.update_strategy.as_ref().is_some_and(|it| it.r#type.as_deref() == Some("OnDelete"));
        let controller = if is_on_delete || spec.paused == Some(true) {
            Controller::Manual
        } else if status.observed_generation >= metadata.generation {
            Controller::InStep
        } else {
            Controller::Behind
        };
        let desired = spec.replicas.unwrap_or(status.desired_number_scheduled);
        let max_unavailable = match spec.update_strategy.and_then(|it| it.rolling_update?.max_unavailable) {
            Some(IntOrString::Int(pods)) => usize::try_from(pods).ok(),
            Some(IntOrString::String(share)) => {
                share.trim_end_matches('%').parse::<usize>().ok().map(|it| it.saturating_mul(desired).div_ceil(100))
            }
            None => Some(1),
        };
        let max_unavailable =
            max_unavailable.ok_or_else(|| Class::Unexpected.error("maxUnavailable is no count or share"))?;
        let agent =
            containers.iter().find(|it| it.name == "aws-eks-nodeagent" || it.image.contains("network-policy-agent"));
        let policy_agent = agent.map(|it| image(&it.image)).transpose()?;
        let (container, image) = (main.name.clone(), image(&main.image)?);
        let mut managers = metadata.managed_fields.iter().flatten().filter_map(|it| it.manager.as_deref());
        let is_edited = managers.any(|it| ["kubectl-edit", "kubectl-patch", "kubectl-set"].contains(&it));
        let (init, managed_by) = (init_container(id, &spec.template.spec)?, managed_by(metadata));
        Ok(Some(Workload {
            id,
            is_edited,
            container,
            image,
            init,
            policy_agent,
            managed_by,
            controller,
            desired,
            max_unavailable,
            pods,
        }))
    }

    /// Changes those images, in one patch, and nothing else.
    pub async fn set_images(&self, workload: &Workload, images: &Images) -> Result<()> {
        let mut spec = json!({"containers": [{"name": workload.container, "image": images.main}]});
        if let Some((init, image)) = workload.init.as_ref().zip(images.init.as_ref()) {
            spec["initContainers"] = json!([{"name": init.name, "image": image}]);
        }
        let patch = Patch::Strategic(json!({"spec": {"template": {"spec": spec}}}));
        let params = PatchParams { field_manager: Some("eks-stepup".to_owned()), ..PatchParams::default() };
        self.send::<IgnoredAny>(collection(workload.id).patch(workload.id.name(), &params, &patch)).await.map(drop)
    }
}

/// It is known by its usual name or, where that was changed, by its image.
fn init_container(id: SystemWorkload, spec: &PodSpec) -> Result<Option<cluster::Container>> {
    let Some(repository) = id.init_repository() else { return Ok(None) };
    let found = spec.init_containers.iter().find(|it| it.name == "aws-vpc-cni-init" || it.image.contains(repository));
    found.map(|it| Ok(cluster::Container { name: it.name.clone(), image: image(&it.image)? })).transpose()
}

pub(crate) fn managed_by(ObjectMeta { labels, annotations, managed_fields, .. }: ObjectMeta) -> Option<ManagedBy> {
    let managers: Vec<_> = managed_fields.into_iter().flatten().filter_map(|entry| entry.manager).collect();
    ManagedBy::of(&labels.unwrap_or_default(), &annotations.unwrap_or_default(), &managers)
}

fn image(text: &str) -> Result<Image> {
    text.parse().map_err(|error| unexpected("a container's image", &error))
}

/// `None` for a pod that has ended, or that a Deployment has already replaced.
fn pod(PodObject { metadata, spec, status }: PodObject, of: SystemWorkload, container: &str) -> Result<Option<Pod>> {
    let terminating = metadata.deletion_timestamp.map(|_| PodState::Terminating);
    if (terminating.is_some() && of.kind() == WorkloadKind::Deployment)
        || matches!(status.phase.as_str(), "Succeeded" | "Failed")
    {
        return Ok(None);
    }
    let mut statuses = status.init_container_statuses.iter().chain(&status.container_statuses);
    let trouble = statuses.find_map(ContainerStatus::trouble).map(|trouble| match trouble {
        PodTrouble::CannotPull => PodState::CannotPull,
        _ => PodState::Crashing,
    });
    let is_ready = status.conditions.iter().any(Condition::is_ready);
    Ok(Some(Pod {
        name: metadata.name.ok_or_else(|| Class::Unexpected.error("Kubernetes listed a pod without a name"))?,
        node: spec.node_name.map(Into::into),
        image: spec.containers.iter().find(|it| it.name == container).map(|it| image(&it.image)).transpose()?,
        state: terminating.or(trouble).unwrap_or(if is_ready { PodState::Ready } else { PodState::NotReady }),
    }))
}
