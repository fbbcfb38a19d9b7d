//! The simulator's own reading of versions.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, de::Error};
use serde_json::Value;
use serde_with::SerializeDisplay;

/// The 35 of Kubernetes 1.35.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, SerializeDisplay)]
pub(crate) struct Minor(pub(crate) u8);

impl Minor {
    /// Of a longer version, such as `v1.35.3-eks-14f01f`.
    pub(crate) fn within(text: &str) -> Option<Self> {
        match numbers(text)[..] {
            [1, minor, ..] => minor.try_into().ok().map(Self),
            _ => None,
        }
    }

    pub(crate) fn ahead_of(self, other: Self) -> i16 {
        i16::from(self.0) - i16::from(other.0)
    }

    pub(crate) fn back(self, minors: u8) -> Self {
        Self(self.0.saturating_sub(minors))
    }
}

impl FromStr for Minor {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let minor = Self::within(text).filter(|minor| minor.to_string() == text && minor.0 >= 10);
        minor
            .ok_or_else(|| format!("{text:?} is not a Kubernetes minor version: write one such as \"1.30\", in quotes"))
    }
}

impl fmt::Display for Minor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.0)
    }
}

impl<'de> Deserialize<'de> for Minor {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => text.parse(),
            other => other.to_string().parse(),
        }
        .map_err(D::Error::custom)
    }
}

/// Every run of digits in `text`, which orders add-on versions and image tags.
pub(crate) fn numbers(text: &str) -> Vec<u64> {
    text.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).collect()
}
