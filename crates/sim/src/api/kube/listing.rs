//! Lists, page by page. As on a real API server, every page comes from the moment of the first.

use bytes::Bytes;
use http::Request;
use serde_json::{Value, json};

use crate::{
    base::{Json, Refusal, query, refuse},
    model::{Key, World},
};

fn parameter(request: &Request<Bytes>, name: &str) -> Option<String> {
    query(request).find(|(key, _)| key == name).map(|(_, value)| value)
}

pub(super) fn page(world: &mut World, key: &Key, request: &Request<Bytes>) -> Result<String, Refusal> {
    let (id, start, items) = match parameter(request, "continue") {
        None => (world.cluster.listings.next_id(), 0, select(world, key, request)?),
        Some(token) => {
            world.cluster.listings.resume(&token).map_or_else(|| refuse("Expired", "bad continue token"), Ok)?
        }
    };
    // Without a limit the API server sends everything, whatever its size.
    let limit = parameter(request, "limit").and_then(|limit| limit.parse().ok());
    let end = limit.map_or(usize::MAX, |limit| start.saturating_add(world.page_size(limit))).min(items.len());
    let metadata = if end < items.len() { json!({"continue": format!("{id}-{end}")}) } else { json!({}) };
    let page = items.get(start..end).unwrap_or_default().join(",");
    if end < items.len() {
        world.cluster.listings.keep(id, items);
    } else if start > 0 {
        world.cluster.listings.finish(id, items);
    }
    Ok(format!(r#"{{"apiVersion":"v1","kind":"List","metadata":{metadata},"items":[{page}]}}"#))
}

fn select(world: &World, key: &Key, request: &Request<Bytes>) -> Result<Vec<String>, Refusal> {
    let selector = parameter(request, "labelSelector").unwrap_or_default();
    let term = |text: &'_ str| match (text.split_once('='), text.strip_prefix('!')) {
        (Some((key, value)), _) => Some((key.to_owned(), json!(value))),
        (None, absent) => Some((absent?.to_owned(), Value::Null)),
    };
    let terms: Option<Vec<_>> = selector.split(',').filter(|it| !it.is_empty()).map(term).collect();
    let terms =
        terms.map_or_else(|| refuse("BadRequest", "the simulator knows only the selectors key=value and !key"), Ok)?;
    let is_selected = |object: &Value| terms.iter().all(|(key, value)| object["metadata"]["labels"][key] == *value);
    Ok(match key.resource.as_str() {
        "pods" => {
            let fields = parameter(request, "fieldSelector");
            let has_field = |pod: &Value| match fields.as_ref().and_then(|it| it.split_once('=')) {
                Some((field, value)) => pod.text(&format!("/{}", field.replace('.', "/"))) == value,
                None => true,
            };

            world.pods(&key.namespace, is_selected).filter(|pod| has_field(pod)).map(|pod| pod.to_string()).collect()
        }
        "namespaces" => world.cluster.objects.namespaces().iter().map(Value::to_string).collect(),
        "endpointslices" => {
            world.endpoint_slices(&key.namespace).iter().filter(|it| is_selected(it)).map(Value::to_string).collect()
        }
        resource => {
            let is_within = |each: &Key| key.namespace.is_empty() || each.namespace == key.namespace;
            let found =
                world.cluster.objects.of(resource).filter(|(each, object)| is_within(each) && is_selected(object));
            found.map(|(key, object)| world.with_status(key, object).to_string()).collect()
        }
    })
}
