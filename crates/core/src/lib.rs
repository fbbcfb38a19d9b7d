//! Every decision that eks-stepup makes, as pure functions: no I/O, no async, no SDK and no clock.
//!
//! A step reads live state into the types of [`live`], asks a function here what to do, and does it.

pub mod agreement;
pub mod ami;
pub mod boot;
pub mod canary;
pub mod census;
pub mod change;
pub mod checks;
pub mod console;
pub mod control;
pub mod custom;
pub mod debts;
pub mod diagnosis;
pub mod error;
pub mod estimate;
pub mod finding;
pub mod follow;
pub mod health;
pub mod image;
pub mod journal;
pub mod keeper;
pub mod live;
pub mod lock;
pub mod names;
pub mod notice;
pub mod offers;
pub mod pace;
pub mod plan;
pub mod pods;
pub mod pools;
pub mod quota;
pub mod request;
pub mod result;
pub mod rollback;
pub mod rollout;
pub mod run;
pub mod scaling;
pub mod schedule;
pub mod stack;
pub mod stack_preview;
pub mod stacking;
pub mod surge;
pub mod text;
pub mod trigger;
pub mod version;

#[cfg(test)]
mod fixtures;
