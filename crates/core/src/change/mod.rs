//! A change is one resource going from one version to another.

mod addon;
mod group;
mod group_move;
mod kind;
pub mod pace;
mod pool;
mod profile;
mod workload;

pub(crate) use self::profile::times;
pub use self::{
    addon::{AddonChange, ResolveConflicts},
    group::{Eviction, GroupChange, GroupStrategy, Manager, OnRefusal, PreparedVersion, VersionFallback, Width},
    group_move::{GroupMove, MoveEnd},
    kind::Change,
    pool::{Drift, PinChange, PoolChange},
    profile::{IamAction, KubernetesWrite, Profile},
    workload::{InitChange, OnFailure, WorkloadChange},
};
#[doc(hidden)]
pub use crate::compat::change::*;
