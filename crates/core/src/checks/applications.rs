//! Workloads that an earlier run has left broken. This run's baseline would take them for normal, and go on.

use super::Facts;
use crate::{
    base::{Code, Finding},
    state::Plan,
};

pub(super) fn left_broken(plan: &Plan, Facts { earlier_watch, inspection, .. }: Facts<'_>) -> Vec<Finding> {
    let Some(watch) = earlier_watch else { return Vec::new() };
    let finding = |Finding { resource, message, .. }: Finding| {
        let message = format!("{message} That began during the run {}.", watch.run.name());
        Code::WorkloadStillUnavailable.blocker(
            resource,
            message,
            "Fix it or roll back. To go on without it, waive this.",
        )
    };
    watch.losses_left(&inspection.applications, &plan.controls).into_iter().map(finding).collect()
}
