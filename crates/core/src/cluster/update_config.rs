//! How many of a group's nodes are replaced at once, and in which order.

use std::fmt;

use serde::{Deserialize, Serialize};

/// EKS replaces no more nodes of a group at once.
pub(crate) const WIDTH_MAX: usize = 100;

/// A managed group's `updateConfig`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UpdateConfig {
    pub max_unavailable: MaxUnavailable,
    /// `None` if EKS gives none, which means that it launches first.
    pub strategy: Option<UpdateStrategy>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum MaxUnavailable {
    Nodes(usize),
    Percent(usize),
}

/// The order in which EKS replaces a group's nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum UpdateStrategy {
    LaunchFirst,
    TerminateFirst,
}

impl UpdateConfig {
    pub fn of_width(nodes: usize) -> Self {
        Self { max_unavailable: MaxUnavailable::Nodes(nodes), strategy: None }
    }
}

impl MaxUnavailable {
    /// The nodes that it comes to in a group of `size`.
    pub fn of(self, size: usize) -> usize {
        let nodes = match self {
            Self::Nodes(nodes) => nodes,
            Self::Percent(percent) => size.saturating_mul(percent) / 100,
        };
        nodes.clamp(1, WIDTH_MAX)
    }
}

impl fmt::Display for MaxUnavailable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nodes(nodes) => write!(f, "{nodes}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_rounded_down_to_between_one_node_and_a_hundred() {
        assert_eq!([0, 3, 19, 450].map(|size| MaxUnavailable::Percent(25).of(size)), [1, 1, 4, 100]);
    }
}
