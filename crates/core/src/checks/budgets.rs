//! Disruption budgets, held against the drains that the run will make.

use std::collections::BTreeSet;

use super::{Facts, PodSummary, pod_summary::PdbCoverage};
use crate::{
    base::{Code, Finding, GroupName, NOTHING_TO_DO, text::listed},
    change::Eviction,
    cluster::PdbStatus,
    state::Ahead,
};

pub(super) fn check(facts @ Facts { inspection, .. }: Facts<'_>, ahead: Ahead<'_>) -> Vec<Finding> {
    let is_drained = |group: &GroupName| ahead.drain_of(group) == Some(Eviction::WithinBudgets);
    let held = inspection.summary.budgets().filter_map(|coverage| {
        let held = coverage.held.iter().find(|(group, _)| is_drained(group));
        match held {
            Some((group, pod)) if coverage.has_unscaled_pod && coverage.budget.count.expected == 0 => {
                Some(cannot_count(coverage, group, pod))
            }
            _ => runs_out(coverage, is_drained)
                .or_else(|| held.map(|(group, pod)| holds_back(coverage, group, pod, &inspection.summary))),
        }
    });
    let overlaps = inspection.summary.workloads.iter().filter_map(|(workload, workload_summary)| {
        let (group, budgets) = workload_summary.overlaps.iter().find(|(group, _)| is_drained(group))?;
        let message = format!(
            "Pods of {workload} are under several disruption budgets ({}), and Kubernetes evicts no such pod.",
            listed(budgets)
        );
        Some(Code::BudgetsOverlap.blocker(workload, message, format!("Keep one of the budgets, or {}.", force(group))))
    });
    let shared = groups_sharing_pdbs(facts, ahead).into_iter().map(|groups| {
        let message = format!("Pods on {} share a disruption budget, so those groups roll in turn.", listed(&groups));
        Code::BudgetShared.info("nodegroups", message, NOTHING_TO_DO)
    });
    held.chain(overlaps).chain(shared).collect()
}

fn force(group: &GroupName) -> String {
    format!("set \"nodegroups\": {{\"{group}\": {{\"force\": true}}}}")
}

/// A share, or any `maxUnavailable`, is taken of the controllers' scale.
fn cannot_count(PdbCoverage { budget, .. }: &PdbCoverage, group: &GroupName, pod: &str) -> Finding {
    let id = budget.id();
    let message = format!(
        "{id} never allows a disruption, because it covers bare pods or a Job's, whose expected number Kubernetes cannot tell. \
         It holds {pod} of nodegroup/{group}."
    );
    let remedy = format!("Narrow its selector, give it a whole number as `minAvailable`, or {}.", force(group));
    Code::BudgetBlocksDrain.blocker(id, message, remedy)
}

/// No bare pod that is evicted comes back, so the budget must be able to spare them all.
fn runs_out(
    PdbCoverage { budget, bare_pods, .. }: &PdbCoverage,
    is_drained: impl Fn(&GroupName) -> bool,
) -> Option<Finding> {
    let drained: Vec<_> = bare_pods.iter().filter(|(group, _)| is_drained(group)).collect();
    let (id, PdbStatus { healthy, required, .. }) = (budget.id(), budget.count);
    let ((group, _), lost) = (drained.first()?, drained.iter().map(|(_, pods)| **pods).sum::<i32>());
    let message = format!(
        "{id} requires {required} of its {healthy} healthy pods, and a drain must evict {lost} that no controller would bring back."
    );
    let remedy = format!("Put them in a Deployment or loosen the budget, or {}.", force(group));
    (required > 0 && healthy.saturating_sub(lost) < required)
        .then(|| Code::BudgetBlocksDrain.blocker(id, message, remedy))
}

fn holds_back(PdbCoverage { budget, .. }: &PdbCoverage, group: &GroupName, pod: &str, summary: &PodSummary) -> Finding {
    let (id, PdbStatus { expected, healthy, required, .. }) = (budget.id(), budget.count);
    let message = format!(
        "{id} allows no disruption ({healthy} of {expected} healthy, {required} required), so it holds {pod} of \
         nodegroup/{group}."
    );
    // Strimzi leaves the moving to its Drain Cleaner, which is installed separately.
    let acts = |operator: &&str| {
        *operator != "Strimzi" || summary.workloads.keys().any(|it| it.name.contains("drain-cleaner"))
    };
    match (budget.is_absolute(), budget.failover_operator().filter(acts)) {
        (true, Some(operator)) => {
            let remedy =
                format!("{operator} should move it once its node is cordoned. Make sure that it has a standby.");
            Code::BudgetBlocksDrain.warning(id, message, remedy)
        }
        (true, None) => Code::BudgetBlocksDrain.blocker(
            id,
            message,
            format!("Add a replica or loosen the budget, or {}.", force(group)),
        ),
        (false, _) => {
            Code::BudgetExhausted.blocker(id, message, format!("Fix its unhealthy pods, or {}.", force(group)))
        }
    }
}

/// Two drains that wait on one budget can starve each other past EKS's 15 minutes.
pub(super) fn groups_sharing_pdbs(
    Facts { inspection, .. }: Facts<'_>,
    ahead: Ahead<'_>,
) -> BTreeSet<BTreeSet<GroupName>> {
    let rolling =
        |it: &PdbCoverage| it.spread.groups().filter(|group| ahead.roll_of(group).is_some()).cloned().collect();
    let all: BTreeSet<BTreeSet<_>> = inspection.summary.budgets().map(rolling).collect();
    let is_implied = |groups: &BTreeSet<_>| all.iter().any(|other| other != groups && other.is_superset(groups));
    all.iter().filter(|groups| groups.len() > 1 && !is_implied(groups)).cloned().collect()
}
