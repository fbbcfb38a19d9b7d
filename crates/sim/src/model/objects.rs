//! Kubernetes objects, kept as the JSON that they were written in.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::nodes::group_of;
use crate::base::Json;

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
pub(crate) struct Objects {
    all: BTreeMap<Key, Value>,
    /// Each group's nodes, so that replacing one does not take a look at every other.
    groups: BTreeMap<String, BTreeSet<Key>>,
}

impl Objects {
    pub(crate) fn put(&mut self, object: Value) {
        let key = Key::of(&object);
        self.remove(&key);
        if key.resource == "nodes" {
            self.groups.entry(group_of(&object).to_owned()).or_default().insert(key.clone());
        }
        self.all.insert(key, object);
    }

    pub(crate) fn get(&self, key: &Key) -> Option<&Value> {
        self.all.get(key)
    }

    pub(crate) fn remove(&mut self, key: &Key) {
        if let Some(members) = self.all.remove(key).and_then(|old| self.groups.get_mut(group_of(&old))) {
            members.remove(key);
        }
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = (&Key, &Value)> {
        self.all.iter()
    }

    /// Those that the scenario lists, and each that some object is in.
    pub(crate) fn namespaces(&self) -> Vec<Value> {
        let listed = self.of("namespaces").map(|(key, _)| &key.name);
        let names: BTreeSet<_> =
            self.all.keys().map(|key| &key.namespace).filter(|it| !it.is_empty()).chain(listed).collect();
        let namespace = |name: &String| {
            let mut object =
                self.get(&Key::new("namespaces", "", name)).cloned().unwrap_or_else(|| json!({"kind": "Namespace"}));
            object.fill(json!({"metadata": {"name": name, "labels": {"kubernetes.io/metadata.name": name}}}));
            object
        };
        names.into_iter().map(namespace).collect()
    }

    pub(crate) fn nodes_of<'a>(&'a self, group: &str) -> impl Iterator<Item = (&'a Key, &'a Value)> + use<'a> {
        self.groups.get(group).into_iter().flatten().filter_map(|key| self.all.get_key_value(key))
    }

    pub(crate) fn of<'a>(&'a self, resource: &'a str) -> impl Iterator<Item = (&'a Key, &'a Value)> {
        self.all.range(Key::new(resource, "", "")..).take_while(move |(key, _)| key.resource == resource)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lists {
    Replace,
    MergeByName,
}

pub(crate) fn merge(target: &mut Value, patch: &Value, lists: Lists) {
    match (&mut *target, patch) {
        (Value::Object(members), Value::Object(changes)) => {
            for (key, change) in changes {
                match change {
                    Value::Null => drop(members.shift_remove(key)),
                    _ => merge(members.entry(key).or_insert(Value::Null), change, lists),
                }
            }
        }
        (Value::Array(items), Value::Array(changes))
            if lists == Lists::MergeByName && changes.iter().all(|change| !change.text("/name").is_empty()) =>
        {
            for change in changes {
                match items.iter_mut().find(|item| item["name"] == change["name"]) {
                    Some(item) => merge(item, change, lists),
                    None => items.push(change.clone()),
                }
            }
        }
        _ => *target = patch.clone(),
    }
}
