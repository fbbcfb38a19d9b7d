//! Every Deployment, StatefulSet, DaemonSet and other ReplicaSet, of which only the counts are decoded.

use kube::core::params::ListParams;
use serde::Deserialize;
use stepup_core::{
    base::Result,
    cluster::{Controllers, ObjectId, Replicas},
};

use crate::{Kube, pods::Metadata};

#[derive(Deserialize)]
struct ControllerObject {
    metadata: Metadata,
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Deserialize)]
struct Spec {
    replicas: Option<usize>,
}

/// The API server leaves out a count of zero.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    ready_replicas: usize,
    number_ready: usize,
    desired_number_scheduled: usize,
}

impl Kube {
    /// Without those that are being deleted.
    pub async fn controllers(&self) -> Result<Controllers> {
        let mut all = Vec::new();
        // A Deployment speaks for its ReplicaSets, which all have this label. Others belong to Argo Rollouts and the like.
        let unowned = ListParams::default().labels("!pod-template-hash");
        let whole = ["Deployment", "StatefulSet", "DaemonSet"].map(|kind| (kind, ListParams::default()));
        for (kind, selection) in whole.into_iter().chain([("ReplicaSet", unowned)]) {
            let convert = |ControllerObject { metadata, spec, status }| {
                let replicas = match spec.replicas {
                    Some(wanted) => Replicas { ready: status.ready_replicas, wanted },
                    None => Replicas { ready: status.number_ready, wanted: status.desired_number_scheduled },
                };
                let id = ObjectId::of_controller(&metadata.namespace, (kind, &metadata.name), &metadata.labels);
                Ok(metadata.deletion_timestamp.is_none().then_some((id, replicas)))
            };
            all.extend(self.list(&format!("/apis/apps/v1/{}s", kind.to_lowercase()), selection, convert).await?);
        }
        Ok(all)
    }
}
