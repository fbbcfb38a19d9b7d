//! What the add-ons are configured with, and what they and the caller are allowed.

use k8s_openapi::api::{authorization::v1::SubjectAccessReviewStatus, core::v1::ConfigMap, rbac::v1::ClusterRole};
use kube::core::{
    Request,
    params::{GetParams, PostParams},
};
use serde::Deserialize;
use serde_json::json;
use stepup_core::{base::Result, change::KubernetesWrite, checks::Rule};

use crate::{
    Kube,
    workloads::{NAMESPACE, plural},
};

impl Kube {
    /// `None` if CoreDNS is not configured in the usual place.
    pub async fn corefile(&self) -> Result<Option<String>> {
        let maps = Request::new(format!("/api/v1/namespaces/{NAMESPACE}/configmaps"));
        let map: Option<ConfigMap> = self.find(maps.get("coredns", &GetParams::default())).await?;
        Ok(map.and_then(|map| map.data?.remove("Corefile")))
    }

    /// Its rules that are not limited to named objects. `None` if there is no such role.
    pub async fn cluster_role(&self, name: &str) -> Result<Option<Vec<Rule>>> {
        let roles = Request::new("/apis/rbac.authorization.k8s.io/v1/clusterroles");
        let role: Option<ClusterRole> = self.find(roles.get(name, &GetParams::default())).await?;
        Ok(role.map(|role| {
            let general = role.rules.into_iter().flatten().filter(|it| it.resource_names.iter().all(Vec::is_empty));
            let rules = general
                .filter_map(|it| Some(Rule { api_groups: it.api_groups?, resources: it.resources?, verbs: it.verbs }));
            rules.collect()
        }))
    }

    /// Asks the API server whether the caller could make such a change.
    pub async fn may(&self, write: KubernetesWrite) -> Result<bool> {
        #[derive(Deserialize)]
        struct Review {
            status: SubjectAccessReviewStatus,
        }

        let attributes = match write {
            KubernetesWrite::SetImage(id) => {
                json!({"verb": "patch", "group": "apps", "resource": plural(id), "namespace": NAMESPACE, "name": id.name()})
            }
            KubernetesWrite::MovePin => {
                json!({"verb": "patch", "group": "karpenter.k8s.aws", "resource": "ec2nodeclasses"})
            }
            KubernetesWrite::Cordon => json!({"verb": "patch", "resource": "nodes"}),
            KubernetesWrite::Evict => json!({"verb": "create", "resource": "pods", "subresource": "eviction"}),
        };
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SelfSubjectAccessReview",
            "spec": {"resourceAttributes": attributes},
        });
        let reviews = Request::new("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews");
        let review: Review = self.send(reviews.create(&PostParams::default(), review.to_string().into_bytes())).await?;
        Ok(review.status.allowed)
    }
}
