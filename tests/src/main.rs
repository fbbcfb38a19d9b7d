//! End-to-end tests: the shipped definitions and the real handlers against the simulator.
//!
//! They are one binary because each would link the whole AWS SDK. The ignored ones are sweeps, which repeat a rehearsal
//! over many seeds, faults or moments, or play a very long one: `cargo test -- --ignored` runs them.
#![cfg(test)]

mod acceptance;
mod addons;
mod applications;
mod as_documented;
mod as_typed;
mod binaries;
mod branches;
mod callers;
mod change_control;
mod checks;
mod cleanup;
mod command_line;
mod custom_images;
mod dates;
mod deployment;
mod fleet_commands;
mod fleets;
mod harness;
mod hooks;
mod hops;
mod karpenter;
mod lasting_errors;
mod layers;
mod live_clusters;
mod meanwhile;
mod moves;
mod naive;
mod nested_stacks;
mod permissions;
mod pins;
mod pools;
mod postponed_steps;
mod prepared_versions;
mod published_templates;
mod relays;
mod requests;
mod resuming;
mod rollback;
mod scaling_activities;
mod self_managed;
mod served;
mod several_clusters;
mod shipped_files;
mod stack_addons;
mod stack_groups;
mod stacks;
mod stored_formats;
mod storms;
mod transcripts;
mod update_policies;
mod versions;
mod versions_from;
mod way_back;
mod widths;
