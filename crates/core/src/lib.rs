//! Every decision that eks-stepup makes, as pure functions: no I/O, no async, no SDK and no clock.
//!
//! A step reads live state into the types of [`cluster`], asks a function here what to do, and does it.
//!
//! A folder imports only from the rows below its own, which a test checks:
//!
//! | Folders | What they hold |
//! |---|---|
//! | [`fleet`] | Rollouts, which take many clusters through stages |
//! | [`report`] | Results, notices and estimates |
//! | [`execute`], [`checks`] | What a run does next, and what must hold before it starts |
//! | [`planner`] | The making of a plan |
//! | [`state`] | Everything that is stored, or passed between steps |
//! | [`request`], [`cloudformation`], [`rollout`] | What users ask for, stack templates, and the rollouts that need no journal |
//! | [`change`] | One resource going from one version to another |
//! | [`cluster`] | A cluster as AWS and Kubernetes describe it |
//! | [`images`] | AMIs, launch templates and container images |
//! | [`base`] | Names, versions, errors and findings |

pub mod base;
pub mod change;
pub mod checks;
pub mod cloudformation;
pub mod cluster;
mod compat;
pub mod execute;
#[cfg(test)]
mod fixtures;
pub mod fleet;
pub mod images;
pub mod planner;
pub mod report;
pub mod request;
pub mod rollout;
pub mod state;

#[doc(hidden)]
pub use crate::compat::*;
