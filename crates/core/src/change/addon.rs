//! The update of an EKS add-on.

use serde::{Deserialize, Serialize};

use crate::base::{AddonName, AddonVersion};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AddonChange {
    pub name: AddonName,
    pub from: AddonVersion,
    pub to: AddonVersion,
    pub resolve_conflicts: ResolveConflicts,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum ResolveConflicts {
    None,
    Overwrite,
    #[default]
    Preserve,
}

impl AddonChange {
    pub(crate) fn goes_down(&self) -> bool {
        self.from.is_newer_than(&self.to)
    }
}
