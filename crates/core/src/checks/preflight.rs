//! Runs every check over the part of a plan that is still to come.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{
    Inspection, Source, access, addon_configuration, addons, budgets, capacity, controls, health, insights, nodes,
    owners, rollback, skew, subnets, webhooks, workloads,
};
use crate::{
    base::{Code, Direction, Finding, Severity, text::listed},
    cluster::{ClusterVersion, LastHop, Snapshot},
    request::Request,
    state::{Ahead, Plan},
};

/// Of one code and severity. The plan that holds them is read by every step.

pub(super) const FINDINGS_MAX: usize = 100;

/// The resource of the finding that stands for the rest.
const OTHERS: &str = "others";

/// Everything that the checks go by.
#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub request: &'a Request,
    pub snapshot: &'a Snapshot,
    pub versions: &'a [ClusterVersion],
    pub inspection: &'a Inspection,
    pub last_hop: Option<LastHop>,
    pub now: Timestamp,
}

/// Checks the plan from `leg` on. Adds the findings, applies the waivers and settles which groups may roll together.
pub fn run(plan: &mut Plan, leg: usize, facts: Facts<'_>) {
    type Check = fn(Facts<'_>, Ahead<'_>) -> Vec<Finding>;
    let checks: &[Check] = match plan.direction {
        Direction::Up => &[
            skew::check,
            health::check,
            insights::check,
            subnets::check,
            access::check,
            addons::check,
            addon_configuration::check,
            nodes::check,
            owners::check,
            owners::unsupported,
            budgets::check,
            webhooks::check,
            workloads::check,
            way_back,
            unreadable,
        ],
        Direction::Back => &[
            rollback::check,
            health::check,
            subnets::check,
            access::check,
            owners::unsupported,
            budgets::check,
            webhooks::check,
            unreadable,
        ],
    };
    let ahead = plan.ahead(leg);
    let mut findings: Vec<_> = checks.iter().flat_map(|check| check(facts, ahead)).collect();
    let (concurrency, shortages) = capacity::check(facts, ahead);
    findings.extend(shortages);
    findings.extend(rollback::too_late(plan, ahead, facts));
    findings.extend(controls::check(&plan.controls, ahead, &facts.inspection.alarms, facts.now));

    (plan.max_concurrent_groups, plan.groups_sharing_pdbs) = (concurrency, budgets::groups_sharing_pdbs(facts, ahead));
    // An insight that no longer shows has been cured. One that was waived stays on record.
    let is_outdated = |it: &Finding| {
        matches!(it.code, Code::UpgradeInsight | Code::RollbackInsight)
            && !facts.request.waives(it.code, &it.resource, facts.now)
    };
    // If it has not been cured, it is among the new findings.
    let has_lapsed = |it: &Finding| !it.code.is_the_planners() && facts.request.has_outlived_its_waiver(it, facts.now);
    plan.findings.retain(|finding| finding.resource != OTHERS && !is_outdated(finding) && !has_lapsed(finding));
    if findings.iter().any(|it| it.code == Code::RollbackImpossible) {
        // If the control plane cannot go, nobody should be told to take the rest back by hand.
        plan.findings.retain(|it| it.code != Code::RollbackImpossible);
    }
    plan.overrides_insights = findings.iter().any(|it| it.code == Code::RollbackInsight && it.is_blocker());
    plan.merge_findings(findings);
    let findings = std::mem::take(&mut plan.findings).into_iter();
    plan.findings = capped(findings.map(|finding| facts.request.waive(finding, facts.now)));
}

fn way_back(Facts { last_hop, now, .. }: Facts<'_>, ahead: Ahead<'_>) -> Vec<Finding> {
    crate::planner::rollback::effect_on_rollback(ahead, last_hop, now)
}

fn unreadable(Facts { inspection, .. }: Facts<'_>, _: Ahead<'_>) -> Vec<Finding> {
    let finding = |(source, error): &(Source, _)| {
        let message = format!("A check could not read {}: {error}", source.description());
        let remedy = "Grant what is missing, as docs/deploying.md describes. Or look yourself, and waive this.";
        // Cluster roles from the first release cannot read schemas, and must go on working.
        Code::CheckUnreadable.finding(Severity::blocker_if(*source != Source::AddonSchemas), source, message, remedy)
    };
    inspection.unread.iter().map(finding).collect()
}

/// Keeps the first findings of each kind, and names the others' resources in one more.
fn capped(findings: impl Iterator<Item = Finding>) -> Vec<Finding> {
    let (mut kept, mut kinds) = (Vec::new(), BTreeMap::<_, Vec<String>>::new());
    for finding in findings {
        let resources = kinds.entry((finding.code, finding.severity)).or_default();
        resources.push(finding.resource.clone());
        kept.extend((resources.len() <= FINDINGS_MAX).then_some(finding));
    }
    kept.extend(kinds.iter().filter_map(|(&(code, severity), resources)| {
        let rest = resources.get(FINDINGS_MAX..).filter(|rest| !rest.is_empty())?;
        Some(code.finding(severity, OTHERS, format!("The same goes for {}.", listed(rest)), "See the first of them."))
    }));
    kept
}
