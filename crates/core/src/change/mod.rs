//! A change is one resource going from one version to another.

mod addon;
mod group;
mod kind;
pub mod pace;
mod pool;
mod workload;

pub use self::{
    addon::{AddonChange, ResolveConflicts},
    group::{Eviction, GroupChange, Manager, OnRefusal, VersionFallback},
    kind::Change,
    pool::PoolChange,
    workload::{InitChange, OnFailure, WorkloadChange},
};
#[doc(hidden)]
pub use crate::compat::change::*;
