//! Reading and editing JSON by path, without the panics of `Value`'s `IndexMut`.

use serde_json::{Map, Value};

pub(crate) trait Json {
    /// The text at a JSON pointer, or "" if there is none.
    fn text(&self, pointer: &str) -> &str;

    /// The list at a JSON pointer, or an empty one.
    fn list(&self, pointer: &str) -> &[Value];

    /// Makes objects along `path` as needed.
    fn slot(&mut self, path: &[&str]) -> &mut Value;

    /// Gives every member of `defaults` that is missing here, at any depth.
    fn fill(&mut self, defaults: Value);
}

/// `Value::pointer` allocates at every step, which is most of what a large cluster costs to simulate.
fn follow<'a>(value: &'a Value, pointer: &str) -> Option<&'a Value> {
    pointer.split('/').skip(1).try_fold(value, |value, step| match value {
        Value::Array(items) => items.get(step.parse::<usize>().ok()?),
        _ if step.contains('~') => value.get(step.replace("~1", "/").replace("~0", "~")),
        _ => value.get(step),
    })
}

impl Json for Value {
    fn text(&self, pointer: &str) -> &str {
        follow(self, pointer).and_then(Value::as_str).unwrap_or("")
    }

    fn list(&self, pointer: &str) -> &[Value] {
        follow(self, pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    fn slot(&mut self, path: &[&str]) -> &mut Value {
        path.iter().fold(self, |value, key| {
            if !value.is_object() {
                *value = Value::Object(Map::new());
            }
            &mut value[*key]
        })
    }

    fn fill(&mut self, defaults: Value) {
        match (self, defaults) {
            (Value::Object(members), Value::Object(defaults)) => fill_members(members, defaults),
            (missing @ Value::Null, defaults) => *missing = defaults,
            _ => {}
        }
    }
}

pub(crate) fn fill_members(members: &mut Map<String, Value>, defaults: Map<String, Value>) {
    for (key, default) in defaults {
        members.entry(key).or_insert(Value::Null).fill(default);
    }
}

/// The members of an object literal.
pub(crate) fn members(object: Value) -> Map<String, Value> {
    if let Value::Object(members) = object { members } else { Map::new() }
}

pub(crate) fn to_json(value: &impl serde::Serialize) -> Value {
    // The simulator's types have text keys only, which is all that this could fail on.
    serde_json::to_value(value).unwrap_or_else(|error| Value::String(error.to_string()))
}

/// A stable made-up id of `length` hex digits.
pub(crate) fn hash(seed: impl AsRef<[u8]>, length: usize) -> String {
    let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, seed.as_ref());
    hex::encode(digest).chars().take(length).collect()
}

/// Without members that are `null`, at any depth.
pub(crate) fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(members) => {
            members.into_iter().filter(|(_, it)| !it.is_null()).map(|(key, it)| (key, without_nulls(it))).collect()
        }
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}

/// With every scalar as text, which is all that the query protocols have.
pub(crate) fn as_sent(value: &Value) -> Value {
    match value {
        Value::Object(members) => members.iter().map(|(key, it)| (key, as_sent(it))).collect(),
        Value::Array(items) => items.iter().map(as_sent).collect(),
        Value::String(_) => value.clone(),
        other => other.to_string().into(),
    }
}
