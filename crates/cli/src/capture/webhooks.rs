//! The admission webhooks that fail closed, with what answers them and the namespaces that they select.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use stepup_core::{
    checks::Inspection,
    cluster::{ApiResource, Backend, Webhook},
};

use super::kubernetes::selector;

pub(super) fn objects(inspection: &Inspection) -> Vec<Value> {
    let (mut configurations, mut slices) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
    for it in inspection.webhooks.iter().filter(|it| it.backend != Backend::External) {
        configurations.entry(&it.configuration).or_default().push(webhook(it));
        if it.backend == Backend::Ready {
            slices.extend(endpoint_slice(it).map(|slice| (&it.service, slice)));
        }
    }
    let configuration = |(name, webhooks)| json!({"kind": "ValidatingWebhookConfiguration", "metadata": {"name": name}, "webhooks": webhooks});
    let keys: BTreeSet<_> =
        inspection.webhooks.iter().flat_map(|it| &it.namespace_selector).map(|term| &term.key).collect();
    let namespaces = inspection.summary.namespaces.iter().flatten().map(|(name, labels)| {
        let labels: BTreeMap<_, _> = labels.iter().filter(|(key, _)| keys.contains(key)).collect();
        json!({"kind": "Namespace", "metadata": {"name": name, "labels": labels}})
    });
    configurations.into_iter().map(configuration).chain(slices.into_values()).chain(namespaces).collect()
}

fn webhook(webhook: &Webhook) -> Value {
    let rule = |it: &ApiResource| {
        let scope = it.is_namespaced_only.then_some("Namespaced");
        json!({"apiGroups": [it.group], "resources": [it.name], "operations": it.operations, "scope": scope})
    };
    let service =
        webhook.service.split_once('/').map(|(namespace, name)| json!({"namespace": namespace, "name": name}));
    json!({
        "name": webhook.name,
        "clientConfig": {"service": service},
        "rules": webhook.resources.iter().map(rule).collect::<Value>(),
        "namespaceSelector": selector(&webhook.namespace_selector),
        "objectSelector": selector(&webhook.object_selector),
        "matchConditions": webhook.has_conditions.then(|| json!([{"name": "redacted", "expression": "true"}])),
    })
}

fn endpoint_slice(Webhook { service, pods, .. }: &Webhook) -> Option<Value> {
    let (namespace, name) = service.split_once('/')?;
    let endpoints = pods.iter().map(|pod| json!({"targetRef": {"kind": "Pod", "name": pod}}));
    let endpoints: Value = if pods.is_empty() { json!([{}]) } else { endpoints.collect() };
    let metadata = json!({"name": name, "namespace": namespace, "labels": {"kubernetes.io/service-name": name}});
    Some(json!({"kind": "EndpointSlice", "metadata": metadata, "endpoints": endpoints}))
}
