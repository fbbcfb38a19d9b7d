//! What must be true of the cluster for the rest of a plan to be safe. The checks run before every leg.
//!
//! A blocker is what would break the upgrade or a workload. Whatever only makes it rougher is a warning.

mod access;
mod addon_configuration;
mod addons;
mod applications;
mod budgets;
mod capacity;
mod controllers;
pub(crate) mod controls;
mod health;
mod insights;
mod inspection;
mod labels;
mod moves;
mod nodes;
mod owners;
mod pod_summary;
mod preflight;
mod recheck;
mod rest_of_leg;
mod rollback;
mod skew;
mod spread;
mod subnets;
#[cfg(test)]
mod tests;
mod webhooks;
mod widths;
mod workloads;

pub use self::{
    access::{IamDecision, permissions},
    addon_configuration::schemas_to_read,
    addons::{Rule, directives, needs_corefile, roles_to_read},
    capacity::quotas_to_read,
    insights::{Caller, Deprecation, Insight, InsightStatus},
    inspection::{Inspection, Source},
    moves::instance_types_to_read,
    pod_summary::PodSummary,
    preflight::{Facts, run},
    recheck::{Freshness, PreflightStatus, Refresh, RefreshStatus, await_refresh, preflight_status},
    rest_of_leg::rest_of_leg,
    widths::narrowed,
};
pub(crate) use self::{preflight::what_if, widths::Widths};
#[doc(hidden)]
pub use crate::compat::checks::*;
