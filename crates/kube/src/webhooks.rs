//! Admission webhooks that fail closed, and whether anything answers them.

use k8s_openapi::{
    api::{
        admissionregistration::v1::{RuleWithOperations, ServiceReference},
        core::v1::ObjectReference,
        discovery::v1::EndpointConditions,
    },
    apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta},
};
use kube::core::{
    Request,
    params::{GetParams, ListParams},
};
use serde::{Deserialize, de::IgnoredAny};
use stepup_core::{
    base::Result,
    cluster::{ApiResource, Backend, Namespaces, Webhook},
};

use crate::{Kube, budgets::terms};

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
    object_selector: Option<LabelSelector>,
    match_conditions: Option<Vec<IgnoredAny>>,
}

impl Hook {
    /// What it refuses while nothing answers it.
    fn guarded(&self) -> Vec<ApiResource> {
        // Istio switches an injector off with a selector that nothing matches.
        let mut labels = self.namespace_selector.iter().flat_map(|it| it.match_labels.iter().flatten());
        let is_lax =
            self.failure_policy.as_deref() == Some("Ignore") || labels.any(|(_, value)| value == "never-match");
        if is_lax { Vec::new() } else { self.rules.iter().flatten().flat_map(resources_of).collect() }
    }
}

fn resources_of(rule: &RuleWithOperations) -> Vec<ApiResource> {
    let groups = rule.api_groups.clone().unwrap_or_else(|| vec![String::new()]);
    let operations = rule.operations.clone().unwrap_or_else(|| vec!["*".to_owned()]);
    let is_namespaced_only = rule.scope.as_deref() == Some("Namespaced");
    let mut all = Vec::new();
    for name in rule.resources.iter().flatten() {
        for group in &groups {
            all.push(ApiResource {
                group: group.clone(),
                name: name.clone(),
                operations: operations.clone(),
                is_namespaced_only,
            });
        }
    }
    all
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
#[serde(rename_all = "camelCase")]
struct Endpoint {
    conditions: Option<EndpointConditions>,
    target_ref: Option<ObjectReference>,
}

#[derive(Deserialize)]
struct Namespace {
    metadata: ObjectMeta,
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
                    let (backend, pods) = match found.iter().find(|known| known.service == service) {
                        Some(known) => (known.backend, known.pods.clone()),
                        None => self.backend(&reference).await?,
                    };
                    found.push(Webhook {
                        configuration: metadata.name.clone().unwrap_or_else(|| name.clone()),
                        name,
                        resources,
                        namespace_selector: hook.namespace_selector.map(terms).unwrap_or_default(),
                        object_selector: hook.object_selector.map(terms).unwrap_or_default(),
                        has_conditions: hook.match_conditions.is_some_and(|all| !all.is_empty()),
                        service,
                        backend,
                        pods,
                    });
                }
            }
        }
        Ok(found)
    }

    pub async fn namespaces(&self) -> Result<Namespaces> {
        let convert =
            |Namespace { metadata }| Ok(metadata.name.map(|name| (name, metadata.labels.unwrap_or_default())));
        Ok(self.list("/api/v1/namespaces", ListParams::default(), convert).await?.into_iter().collect())
    }

    /// With the names of its ready pods.
    async fn backend(
        &self,
        ServiceReference { namespace, name, .. }: &ServiceReference,
    ) -> Result<(Backend, Vec<String>)> {
        let path = format!("/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices");
        let selection = ListParams::default().labels(&format!("kubernetes.io/service-name={name}"));
        // An endpoint that does not say counts as ready.
        let is_ready = |endpoint: &Endpoint| endpoint.conditions.as_ref().and_then(|it| it.ready) != Some(false);
        let slices = self.list(&path, selection, |it: Slice| Ok(it.endpoints)).await?;
        let ready: Vec<_> = slices.into_iter().flatten().filter(is_ready).collect();
        if !ready.is_empty() {
            return Ok((Backend::Ready, ready.into_iter().filter_map(|it| it.target_ref?.name).collect()));
        }
        let services = Request::new(format!("/api/v1/namespaces/{namespace}/services"));
        let service: Option<Service> = self.find(services.get(name, &GetParams::default())).await?;
        let is_external = service.and_then(|it| it.spec?.external_name).is_some();
        Ok((if is_external { Backend::External } else { Backend::NoneReady }, Vec::new()))
    }
}
