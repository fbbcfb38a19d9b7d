//! Whether a run upgrades or rolls back.

use serde::{Deserialize, Serialize};

use super::Minor;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Direction {
    #[default]
    Up,
    /// A rollback.
    Back,
}

impl Direction {
    pub(crate) fn noun(self) -> &'static str {
        if self == Self::Up { "upgrade" } else { "rollback" }
    }

    /// Whether `version` has yet to reach `goal`.
    pub(crate) fn is_short(self, version: Minor, goal: Minor) -> bool {
        if self == Self::Up { version < goal } else { version > goal }
    }
}
