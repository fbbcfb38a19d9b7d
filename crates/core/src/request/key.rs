//! The one definition of a key, from which the parser, its list of valid keys and the JSON Schema all come.

use serde_json::{Map, Value, json};

use super::field::{Field, Problems};

/// A key of an object that is read into a `T`.
pub(super) struct Key<T> {
    pub(super) name: &'static str,
    about: &'static str,
    is_required: bool,
    form: Form<T>,
}

/// Reads a value that is there and not `null`. What is wrong with it goes to the problems, so that all are reported.
pub(super) type Reader<T> = fn(&mut T, &Field, &mut Problems);

enum Form<T> {
    Flag(fn(&mut T, bool)),
    Number(u16, u16, fn(&mut T, u16)),
    /// With the schema of its plainest spelling. The reader may be more forgiving.
    Other(fn() -> Value, Reader<T>),
}

impl<T> Key<T> {
    pub(super) const fn new(name: &'static str, about: &'static str, schema: fn() -> Value, read: Reader<T>) -> Self {
        Self { name, about, is_required: false, form: Form::Other(schema, read) }
    }

    pub(super) const fn flag(name: &'static str, about: &'static str, set: fn(&mut T, bool)) -> Self {
        Self { name, about, is_required: false, form: Form::Flag(set) }
    }

    pub(super) const fn number(
        name: &'static str,
        about: &'static str,
        [min, max]: [u16; 2],
        set: fn(&mut T, u16),
    ) -> Self {
        Self { name, about, is_required: false, form: Form::Number(min, max, set) }
    }

    /// One whose meaning depends on other keys, so that whoever reads the object reads them together.
    pub(super) const fn joint(name: &'static str, about: &'static str, schema: fn() -> Value) -> Self {
        Self::new(name, about, schema, |_, _, _| {})
    }

    pub(super) const fn required(self) -> Self {
        Self { is_required: true, ..self }
    }

    fn schema(&self) -> Value {
        let value = match self.form {
            Form::Flag(_) => boolean(),
            Form::Number(min, max, _) => json!({"type": "integer", "minimum": min, "maximum": max}),
            Form::Other(schema, _) => schema(),
        };
        let mut schema = if self.is_required { value } else { either(value, json!({"type": "null"})) };
        if let Some(members) = schema.as_object_mut() {
            members.shift_insert(0, "description".to_owned(), self.about.into());
        }
        schema
    }
}

pub(super) fn names<T>(keys: &[Key<T>]) -> Vec<&'static str> {
    keys.iter().map(|key| key.name).collect()
}

/// Reads those of `keys` that `object` has, whatever else it has.
pub(super) fn read_keys<T>(keys: &[Key<T>], object: &Field, into: &mut T, problems: &mut Problems) {
    for key in keys {
        let Some(field) = object.get(key.name) else { continue };
        match key.form {
            Form::Flag(set) => {
                if let Some(flag) = problems.keep(field.flag()) {
                    set(into, flag);
                }
            }
            Form::Number(min, max, set) => {
                if let Some(number) = problems.keep(field.whole_number(min, max)) {
                    set(into, number);
                }
            }
            Form::Other(_, read) => read(into, &field, problems),
        }
    }
}

/// Reads an object that may have no other keys. `None` if it is no object, for which `example` shows one.
pub(super) fn read_object<T: Default>(
    keys: &[Key<T>],
    example: &str,
    object: &Field,
    problems: &mut Problems,
) -> Option<T> {
    problems.allow_only(object, &names(keys), example)?;
    let mut read = T::default();
    read_keys(keys, object, &mut read, problems);
    Some(read)
}

pub(super) fn properties<T>(keys: &[Key<T>]) -> Map<String, Value> {
    keys.iter().map(|key| (key.name.to_owned(), key.schema())).collect()
}

pub(super) fn object<T>(keys: &[Key<T>]) -> Value {
    let required: Vec<_> = keys.iter().filter(|key| key.is_required).map(|key| key.name).collect();
    json!({"type": "object", "properties": properties(keys), "required": required, "additionalProperties": false})
}

pub(super) fn boolean() -> Value {
    json!({"type": "boolean"})
}

pub(super) fn text() -> Value {
    json!({"type": "string"})
}

pub(super) fn matching(pattern: &str) -> Value {
    json!({"type": "string", "pattern": pattern})
}

pub(super) fn one_of<T>(choices: &[(&str, T)]) -> Value {
    json!({"enum": Vec::from_iter(choices.iter().map(|(name, _)| name))})
}

pub(super) fn list_of(item: Value) -> Value {
    json!({"type": "array", "items": item})
}

pub(super) fn either(one: Value, other: Value) -> Value {
    json!({"anyOf": [one, other]})
}

pub(super) fn by_name(value: Value) -> Value {
    json!({"type": "object", "additionalProperties": value})
}
