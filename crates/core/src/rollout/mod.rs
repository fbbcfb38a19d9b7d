//! State machines that replace nodes or pods, or wait for them. None of them knows the journal.

pub mod agreement;
pub(crate) mod availability;
pub mod canary;
mod drain;
pub mod group_move;
pub mod pool;
pub mod pool_roll;
pub mod rolling_update;
pub mod settling;
pub mod workload;

pub use self::drain::{Clock, DrainStep, EvictablePods};
#[doc(hidden)]
pub use crate::compat::rollout::*;
