//! Kubernetes objects, kept as the JSON that they were written in.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::json::Json;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key {
    /// As in a URL: `daemonsets`.
    pub(crate) resource: String,
    /// Empty for what belongs to the whole cluster.
    pub(crate) namespace: String,
    pub(crate) name: String,
}

impl Key {
    pub(crate) fn new(resource: &str, namespace: &str, name: &str) -> Self {
        Self { resource: resource.to_owned(), namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub(crate) fn of(object: &Value) -> Self {
        let kind = object.text("/kind").to_lowercase();
        let resource = match (kind.strip_suffix('y'), kind.ends_with('s')) {
            (Some(stem), _) if !stem.ends_with('a') => format!("{stem}ies"),
            (_, true) if kind == "endpoints" => kind,
            (_, true) => format!("{kind}es"),
            _ => format!("{kind}s"),
        };
        Self::new(&resource, object.text("/metadata/namespace"), object.text("/metadata/name"))
    }

    pub(crate) fn is_workload(&self) -> bool {
        matches!(self.resource.as_str(), "daemonsets" | "deployments" | "statefulsets")
    }
}

#[derive(Default)]
pub(crate) struct Objects(BTreeMap<Key, Value>);

impl Objects {
    pub(crate) fn put(&mut self, object: Value) {
        self.0.insert(Key::of(&object), object);
    }

    pub(crate) fn get(&self, key: &Key) -> Option<&Value> {
        self.0.get(key)
    }

    pub(crate) fn remove(&mut self, key: &Key) {
        self.0.remove(key);
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = (&Key, &Value)> {
        self.0.iter()
    }

    pub(crate) fn of<'a>(&'a self, resource: &'a str) -> impl Iterator<Item = (&'a Key, &'a Value)> {
        self.0.range(Key::new(resource, "", "")..).take_while(move |(key, _)| key.resource == resource)
    }
}
