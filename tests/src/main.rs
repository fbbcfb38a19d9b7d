//! End-to-end tests: the shipped definitions and the real handlers against the simulator.
//!
//! They are one binary because each would link the whole AWS SDK.
#![cfg(test)]

mod acceptance;
mod addons;
mod binaries;
mod branches;
mod callers;
mod change_control;
mod checks;
mod command_line;
mod custom_images;
mod deployment;
mod harness;
mod hops;
mod live_clusters;
mod naive;
mod permissions;
mod pools;
mod requests;
mod resuming;
mod rollback;
mod self_managed;
mod served;
mod shipped_files;
mod stacks;
mod stored_formats;
mod storms;
mod transcripts;
