//! JSONPath as the definitions use it: dotted members of the input (`$`) or of the context (`$$`).

use serde_json::Value;

use super::{FunctionError, definition::Rule};
use crate::base::hash;

pub(super) fn runtime_error(cause: impl Into<String>) -> FunctionError {
    FunctionError { error: "States.Runtime".to_owned(), cause: cause.into() }
}

pub(super) struct Scope<'a> {
    pub(super) input: &'a Value,
    pub(super) context: &'a Value,
}

impl Scope<'_> {
    /// A path, or an intrinsic function of one.
    pub(super) fn evaluate(&self, expression: &str) -> Result<Value, FunctionError> {
        if let Some(path) = expression.strip_prefix("States.JsonToString(").and_then(|rest| rest.strip_suffix(')')) {
            return Ok(self.evaluate(path)?.to_string().into());
        }
        if let Some(path) = expression.strip_prefix("States.StringToJson(").and_then(|rest| rest.strip_suffix(')')) {
            return serde_json::from_str(&self.text(path)?).map_err(|error| runtime_error(format!("{path}: {error}")));
        }
        if expression == "States.UUID()" {
            return Ok(hash(format!("{}{}", self.input, self.context), 32).into());
        }
        let mut members = expression.split('.');
        let root = match members.next() {
            Some("$") => Some(self.input),
            Some("$$") => Some(self.context),
            _ => None,
        };
        let found = root.and_then(|root| members.try_fold(root, |value, member| value.get(member)));
        found.cloned().ok_or_else(|| runtime_error(format!("{expression} could not be found")))
    }

    pub(super) fn text(&self, expression: &str) -> Result<String, FunctionError> {
        match self.evaluate(expression)? {
            Value::String(text) => Ok(text),
            other => Err(runtime_error(format!("{expression} is {other}, not a string"))),
        }
    }

    pub(super) fn seconds(&self, path: &str) -> Result<u64, FunctionError> {
        let seconds = self.evaluate(path)?.as_u64().filter(|seconds| *seconds <= 99_999_999);
        seconds.ok_or_else(|| runtime_error(format!("{path} is not a number of seconds")))
    }

    pub(super) fn meets(&self, rule: &Rule) -> Result<bool, FunctionError> {
        match (&rule.and, &rule.variable, &rule.string_equals, rule.is_present) {
            (Some(all), None, None, None) => all.iter().try_fold(true, |so_far, it| Ok(so_far && self.meets(it)?)),
            (None, Some(path), Some(text), None) => Ok(self.evaluate(path)? == text.as_str()),
            (None, Some(path), None, Some(wanted)) => Ok(self.evaluate(path).is_ok() == wanted),
            _ => Err(runtime_error("a Choice rule must make exactly one test")),
        }
    }

    /// Fills in a `Parameters` template.
    pub(super) fn render(&self, template: &Value) -> Result<Value, FunctionError> {
        match template {
            Value::Object(members) => members
                .iter()
                .map(|(key, member)| match (key.strip_suffix(".$"), member) {
                    (Some(name), Value::String(expression)) => Ok((name, self.evaluate(expression)?)),
                    (Some(_), _) => Err(runtime_error(format!("{key} must hold a path"))),
                    (None, _) => Ok((key.as_str(), self.render(member)?)),
                })
                .collect(),
            Value::Array(items) => items.iter().map(|item| self.render(item)).collect(),
            literal => Ok(literal.clone()),
        }
    }
}

/// Applies a `ResultPath`.
pub(super) fn place(mut input: Value, path: &str, result: Value) -> Result<Value, FunctionError> {
    let mut slot = &mut input;
    for member in path.split('.').skip(1) {
        let members =
            slot.as_object_mut().ok_or_else(|| runtime_error(format!("{path} cannot be applied to the input")))?;
        slot = members.entry(member).or_insert_with(|| Value::Object(serde_json::Map::new()));
    }
    *slot = result;
    Ok(input)
}
