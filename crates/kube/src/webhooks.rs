//! Admission webhooks that fail closed, and whether anything answers them.

use k8s_openapi::{
    api::admissionregistration::v1::{RuleWithOperations, ServiceReference},
    apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta},
};
use kube::core::{
    Request,
    params::{GetParams, ListParams},
};
use serde::Deserialize;
use stepup_core::{
    base::Result,
    cluster::{ApiResource, Backend, Webhook},
};

use crate::Kube;

/// What validating and mutating configurations have in common.
#[derive(Deserialize)]
struct Configuration {
    metadata: ObjectMeta,
    webhooks: Option<Vec<Hook>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Hook {
    name: String,
    failure_policy: Option<String>,
    client_config: ClientConfig,
    rules: Option<Vec<RuleWithOperations>>,
    namespace_selector: Option<LabelSelector>,
}

impl Hook {
    /// What it refuses while nothing answers it.
    fn guarded(&self) -> Vec<ApiResource> {
        // Istio switches an injector off with a selector that nothing matches.
        let mut labels = self.namespace_selector.iter().flat_map(|it| it.match_labels.iter().flatten());
        let is_lax =
            self.failure_policy.as_deref() == Some("Ignore") || labels.any(|(_, value)| value == "never-match");
        let of_rule = |rule: &RuleWithOperations| {
            let (groups, names) =
                (rule.api_groups.clone().unwrap_or_else(|| vec![String::new()]), rule.resources.iter().flatten());
            let in_each_group = |name: &String| {
                groups.iter().map(|group| ApiResource { group: group.clone(), name: name.clone() }).collect::<Vec<_>>()
            };
            names.flat_map(in_each_group).collect::<Vec<_>>()
        };
        if is_lax { Vec::new() } else { self.rules.iter().flatten().flat_map(of_rule).collect() }
    }
}

#[derive(Deserialize)]
struct ClientConfig {
    service: Option<ServiceReference>,
}

#[derive(Deserialize)]
struct Slice {
    endpoints: Option<Vec<Endpoint>>,
}

#[derive(Deserialize)]
struct Endpoint {
    conditions: Option<k8s_openapi::api::discovery::v1::EndpointConditions>,
}

#[derive(Deserialize)]
struct Service {
    spec: Option<ServiceSpec>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ServiceSpec {
    external_name: Option<String>,
}

impl Kube {
    /// Those that fail closed and call a Service. One that calls a URL cannot be judged from here.
    pub async fn strict_webhooks(&self) -> Result<Vec<Webhook>> {
        let mut found: Vec<Webhook> = Vec::new();
        for kind in ["validating", "mutating"] {
            let path = format!("/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations");
            for Configuration { metadata, webhooks } in
                self.list(&path, ListParams::default(), |it| Ok(Some(it))).await?
            {
                for hook in webhooks.into_iter().flatten() {
                    let (resources, name) = (hook.guarded(), hook.name);
                    let Some(reference) = hook.client_config.service else { continue };
                    if resources.is_empty() {
                        continue;
                    }
                    let service = format!("{}/{}", reference.namespace, reference.name);
                    let backend = match found.iter().find(|known| known.service == service) {
                        Some(known) => known.backend,
                        None => self.backend(&reference).await?,
                    };
                    let configuration = metadata.name.clone().unwrap_or_else(|| name.clone());
                    found.push(Webhook { configuration, name, resources, service, backend });
                }
            }
        }
        Ok(found)
    }

    async fn backend(&self, ServiceReference { namespace, name, .. }: &ServiceReference) -> Result<Backend> {
        let path = format!("/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices");
        let selection = ListParams::default().labels(&format!("kubernetes.io/service-name={name}"));
        // An endpoint that does not say counts as ready.
        let is_ready = |endpoint: Endpoint| endpoint.conditions.and_then(|it| it.ready) != Some(false);
        let slices =
            self.list(&path, selection, |it: Slice| Ok(Some(it.endpoints.into_iter().flatten().any(is_ready))));
        if slices.await?.contains(&true) {
            return Ok(Backend::Ready);
        }
        let services = Request::new(format!("/api/v1/namespaces/{namespace}/services"));
        let service: Option<Service> = self.find(services.get(name, &GetParams::default())).await?;
        Ok(if service.and_then(|it| it.spec?.external_name).is_some() { Backend::External } else { Backend::NoneReady })
    }
}
