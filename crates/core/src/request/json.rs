//! JSON in which no key is given twice. Ordinary parsers let the last one win, and the first may be the guard.

use std::fmt;

use serde::{
    Deserialize, Deserializer, de,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};

use crate::base::{Code, Finding, text::quoted};

/// A value that cannot be read from JSON with a repeated key.
pub struct UniqueKeys(pub Value);

/// Reads JSON as an editor may have saved it.
pub(super) fn read(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str(text.trim_start_matches('\u{feff}')).map(|UniqueKeys(value)| value)
}

/// What is wrong with a request's own text, which Step Functions keeps and does not pass on.
pub fn check_text(text: &str) -> Option<Finding> {
    let error = read(text).err()?;
    Some(Code::InvalidRequest.blocker("request", format!("In the request, {error}."), "Give each key once."))
}

impl<'de> Deserialize<'de> for UniqueKeys {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Reader).map(Self)
    }
}

struct Reader;

impl<'de> Visitor<'de> for Reader {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(UniqueKeys(item)) = access.next_element()? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut members = Map::new();
        while let Some(key) = access.next_key::<String>()? {
            if members.contains_key(&key) {
                return Err(de::Error::custom(format!("the key {} is given twice", quoted(&key))));
            }
            members.insert(key, access.next_value::<UniqueKeys>()?.0);
        }
        Ok(members.into())
    }
}
