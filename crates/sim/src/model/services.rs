//! The EndpointSlices that Kubernetes' controllers make for Services and for old-style Endpoints.

use serde_json::{Value, json};

use super::{World, nodes};
use crate::base::Json;

impl World {
    /// The scenario's own, and one for each Service or Endpoints object that has none.
    pub(crate) fn endpoint_slices(&self, namespace: &str) -> Vec<Value> {
        const OWNER: &str = "kubernetes.io/service-name";
        let of = |resource| {
            let all = self.cluster.objects.of(resource);
            all.filter(|(key, _)| namespace.is_empty() || key.namespace == namespace).map(|(_, object)| object)
        };
        let mut slices: Vec<_> = of("endpointslices").cloned().collect();
        let mirrored = of("endpoints").map(|endpoints| {
            let ready = endpoints
                .list("/subsets")
                .iter()
                .flat_map(|subset| subset.list("/addresses"))
                .map(|_| (true, Value::Null));
            (endpoints, ready.collect::<Vec<_>>())
        });
        let selected = of("services").filter_map(|service| {
            let selector = service["spec"]["selector"].as_object()?;
            let is_selected =
                |pod: &Value| selector.iter().all(|(key, value)| pod["metadata"]["labels"][key] == *value);
            let pods = self.pods(service.text("/metadata/namespace"), is_selected);
            Some((
                service,
                pods.map(|pod| (nodes::is_ready(&pod), json!({"kind": "Pod", "name": pod["metadata"]["name"]})))
                    .collect(),
            ))
        });
        for (owner, readiness) in mirrored.chain(selected) {
            let Value::Object(metadata) = &owner["metadata"] else { continue };
            let (name, namespace) = (metadata.get("name"), metadata.get("namespace"));
            let is_its = |slice: &Value| {
                slice["metadata"]["labels"].get(OWNER) == name && slice["metadata"].get("namespace") == namespace
            };
            if !slices.iter().any(is_its) {
                let endpoints: Value = readiness
                    .iter()
                    .map(
                        |(is_ready, pod)| json!({"addresses": [], "conditions": {"ready": is_ready}, "targetRef": pod}),
                    )
                    .collect();
                let metadata = json!({"name": name, "namespace": namespace, "labels": {OWNER: name}});
                slices.push(json!({"kind": "EndpointSlice", "metadata": metadata, "addressType": "IPv4", "endpoints": endpoints}));
            }
        }
        slices
    }
}
