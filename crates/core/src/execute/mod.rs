//! Carrying a plan out: what a run does next, and what it makes of what it sees.

pub mod addon_undo;
pub mod canary;
pub mod cleanup;
pub mod control;
pub mod control_plane;
pub mod diagnosis;
pub mod group_move;
pub mod health;
pub mod holds;
pub mod hooks;
pub mod image_switch;
pub mod pool_roll;
pub mod postponement;
pub mod publishing;
pub mod schedule;
pub mod self_managed;
pub mod stack_update;
pub mod start;
pub mod tracking;
pub mod trial_change_sets;
pub mod width;
pub mod workload;
