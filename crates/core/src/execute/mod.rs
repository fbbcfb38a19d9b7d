//! Carrying a plan out: what a run does next, and what it makes of what it sees.

pub mod canary;
pub mod control;
pub mod control_plane;
pub mod diagnosis;
pub mod health;
pub mod schedule;
pub mod stack_update;
pub mod tracking;
pub mod trial_change_sets;
pub mod workload;
