//! A new image for a self-managed system workload.

use serde::{Deserialize, Serialize};

use crate::{
    cluster::SystemWorkload,
    images::{Image, Images},
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadChange {
    pub workload: SystemWorkload,
    pub from: Image,
    pub to: Image,
    /// The init container that moves with it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub init: Option<InitChange>,
    pub undo: OnFailure,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InitChange {
    pub from: Image,
    pub to: Image,
}

impl WorkloadChange {
    pub(crate) fn prior(&self) -> Images {
        Images { main: self.from.clone(), init: self.init.as_ref().map(|init| init.from.clone()) }
    }

    pub(crate) fn goal(&self) -> Images {
        Images { main: self.to.clone(), init: self.init.as_ref().map(|init| init.to.clone()) }
    }
}

/// What happens when the new pods do not become ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum OnFailure {
    RestorePrior,
    /// The prior image does not exist, so there is nothing to go back to.
    Impossible,
}
