//! Runs every check over the part of a plan that is still to come.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{
    Inspection, Source, access, addon_configuration, addons, applications, budgets, capacity, controllers, controls,
    health, insights, labels, moves, nodes, owners, rollback, skew, subnets, webhooks, widths, widths::Widths,
    workloads,
};
use crate::{
    base::{Code, Direction, Finding, Severity, text::listed},
    cluster::{ClusterVersion, LastHop, Snapshot},
    request::Request,
    state::{Ahead, Plan, Waived, Watch},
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
    /// That of an earlier run, if it may have left workloads broken and this run is an upgrade.
    pub earlier_watch: Option<&'a Watch>,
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
            labels::check,
            moves::check,
            controllers::check,
            applications::unused_globs,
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
            labels::check,
            moves::check,
            unreadable,
        ],
    };
    moves::size(plan, leg, facts);
    let of_pace = set_pace(plan, leg, facts.request.max_concurrent_groups, Widths::AsAsked, facts);
    let ahead = plan.ahead(leg);
    let mut findings: Vec<_> = checks.iter().flat_map(|check| check(facts, ahead)).collect();
    findings.extend(of_pace);
    findings.extend(applications::left_broken(plan, facts));
    findings.extend(rollback::too_late(plan, ahead, facts));
    findings.extend(controls::check(&plan.controls, ahead, &facts.inspection.alarms, facts.now));
    findings.extend(controls::shut_pools(&plan.controls, ahead, &facts.snapshot.pools, facts.now));

    let must_force = plan.direction == Direction::Back && rollback::has_blocking_insight(facts, ahead);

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
    plan.overrides_insights = must_force;
    plan.merge_findings(findings);
    apply_waivers(plan, facts);
    if !plan.ahead(leg).is_empty() {
        plan.controls.harden(&mut plan.findings);
    }
}

/// Settles how many groups roll at once, which must take turns, and how wide each is.
fn set_pace(plan: &mut Plan, leg: usize, at_once: usize, asked: Widths, facts: Facts<'_>) -> Vec<Finding> {
    let ahead = plan.ahead(leg);
    let mut choices = widths::Choices::new(asked, facts, ahead);
    let needs = capacity::Needs::of(facts, ahead);
    let (at_once, mut findings) = needs.check(at_once, &choices.narrowest());
    choices.narrow_until(|widths| needs.overdrawn(at_once, widths));
    findings.extend(choices.findings());
    let mut in_turn = budgets::groups_sharing_pdbs(facts, ahead);
    in_turn.extend(choices.groups_in_turn());
    let paces = choices.paces();
    (plan.max_concurrent_groups, plan.groups_sharing_pdbs) = (at_once, in_turn);
    plan.set_paces(leg, &paces);
    findings
}

/// The plan as it would be with another `maxConcurrentGroups`, or with other widths.
pub(crate) fn what_if(plan: &Plan, at_once: usize, widths: Widths, facts: Facts<'_>) -> Plan {
    let mut plan = plan.clone();
    set_pace(&mut plan, 0, at_once, widths, facts);
    plan
}

/// What was waived before an earlier hop is judged again, since its waiver may have expired.
fn apply_waivers(plan: &mut Plan, Facts { request, now, .. }: Facts<'_>) {
    let (earlier, mut findings) = (std::mem::take(&mut plan.waived), std::mem::take(&mut plan.findings));
    for finding in &mut findings {
        let found = earlier.iter().find(|it| it.shown == *finding).map_or(&*finding, |it| &it.found).clone();
        if let Some(shown) = request.waive(&found, now) {
            *finding = shown.clone();
            if request.waiver_expires(&found) {
                plan.waived.push(Waived { found, shown });
            }
        }
    }
    plan.findings = capped(findings.into_iter());
    plan.waived.retain(|it| plan.findings.contains(&it.shown));
}

fn way_back(Facts { snapshot, last_hop, now, .. }: Facts<'_>, ahead: Ahead<'_>) -> Vec<Finding> {
    crate::planner::rollback::effect_on_rollback(ahead, snapshot, last_hop, now)
}

fn unreadable(Facts { inspection, .. }: Facts<'_>, _: Ahead<'_>) -> Vec<Finding> {
    let finding = |(source, error): &(Source, _)| {
        let message = format!("A check could not read {}: {error}", source.description());
        let remedy = match source {
            Source::Controllers => {
                "Run `stepup enrol` again. Until then workloads are known by their pods alone, and one whose pods cannot be created goes unnoticed."
            }
            Source::Volumes => {
                "Run `stepup enrol` again. Until then make sure yourself that the new group has every zone of the old one."
            }
            Source::Namespaces => {
                "Run `stepup enrol` again. Until then a webhook is taken to apply in every namespace that it might."
            }
            _ if source.is_optional() => "Grant what is missing, as docs/guides/deploying.md describes.",
            _ => "Grant what is missing, as docs/guides/deploying.md describes. Or look yourself, and waive this.",
        };
        Code::CheckUnreadable.finding(Severity::blocker_if(!source.is_optional()), source, message, remedy)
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{self, at};
    #[test]
    fn what_was_waived_blocks_again_once_the_waiver_has_expired() {
        let request = fixtures::request(json!({"waive": {"code": "addon-incompatible", "until": at(10)}}));
        let (snapshot, inspection, mut plan) = (fixtures::snapshot(34), Inspection::default(), fixtures::empty_plan());
        // A cluster's own text may say anything.
        plan.findings.push(Code::AddonIncompatible.blocker("addon/a", "No. Waived until never.", "Yes."));
        let mut judged = |second| {
            let facts = Facts {
                earlier_watch: None,
                request: &request,
                snapshot: &snapshot,
                versions: &[],
                inspection: &inspection,
                last_hop: None,
                now: at(second),
            };
            apply_waivers(&mut plan, facts);
            (plan.findings[0].is_blocker(), plan.findings[0].message.clone())
        };
        let waived = (false, format!("No. Waived until never. Waived until {}.", at(10)));
        assert_eq!([judged(0), judged(10)], [waived.clone(), waived]);
        let expired = (true, format!("No. Waived until never. Its waiver expired at {}.", at(10)));
        assert_eq!([judged(11), judged(12)], [expired.clone(), expired]);
    }
}
