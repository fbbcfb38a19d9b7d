//! How a run ends.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, strum::EnumIter)]
pub enum Outcome {
    Upgraded,
    UpToDate,
    Planned,
    RolledBack,
    Failed,
    Incomplete,
    Invalid,
    Blocked,
    Busy,
    /// Only for a request that says `cleanup`: nothing temporary is left.
    CleanedUp,
}

impl Outcome {
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Upgraded | Self::UpToDate | Self::Planned | Self::RolledBack | Self::CleanedUp => 0,
            Self::Failed | Self::Incomplete => 1,
            Self::Invalid => 2,
            Self::Blocked | Self::Busy => 3,
        }
    }

    /// Whether it leaves the cluster on its target, and well.
    pub fn is_at_target(self) -> bool {
        matches!(self, Self::Upgraded | Self::UpToDate)
    }

    /// The error that the execution fails with, if it does.
    pub fn error_name(self) -> Option<String> {
        (self.exit_code() != 0).then(|| format!("Stepup.{self}"))
    }
}
