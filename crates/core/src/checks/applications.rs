//! What would keep the watch on workloads from doing what its owner expects.

use super::Facts;
use crate::{
    base::{Code, Finding, text::quoted},
    cluster::Applications,
    state::{Ahead, Plan},
};

/// This run's baseline would take what an earlier run has broken for normal, and go on.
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

/// A misspelt glob would otherwise show only when the workload that it was meant for stops the run.
pub(super) fn unused_globs(Facts { request, inspection, .. }: Facts<'_>, _: Ahead<'_>) -> Vec<Finding> {
    let Applications { all, has_pods, .. } = &inspection.applications;
    let finding = |glob: &String| {
        let message = format!("{} in `ignoreWorkloads` matches no workload.", quoted(glob));
        Code::IgnoreUnused.warning("request.ignoreWorkloads", message, "Check its spelling, as namespace/name.")
    };
    let is_unused = |glob: &&String| *has_pods && !all.keys().any(|id| id.matches(glob));
    request.controls.ignored_workloads.iter().filter(is_unused).map(finding).collect()
}
