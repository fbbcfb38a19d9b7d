//! A checked plan on the calendar: when it would end, whether that is in time, and what would bring the end forward.

use jiff::{SignedDuration, Timestamp};

use super::estimate;
use crate::{
    base::{Code, Finding, later, text::spoken},
    change::Change,
    checks::{self, Facts, Widths},
    request::{HORIZON, HORIZON_DAYS},
    state::Plan,
};

/// Less is not worth a finding.
const SAVING_MIN: SignedDuration = SignedDuration::from_mins(10);

/// For a plan of which nothing has been done yet, in a run that started at `started_at`.
pub fn lay_out(plan: &mut Plan, facts: Facts<'_>, started_at: Timestamp) {
    if plan.changes().next().is_none() {
        return;
    }
    plan.dates = estimate::dates(plan, facts.now);
    let has_unset_width = plan.changes().filter_map(Change::group).any(|it| it.width.is_none() && it.batches > 3);
    let widened =
        has_unset_width.then(|| checks::what_if(plan, facts.request.max_concurrent_groups, Widths::AutoIfUnset, facts));
    let last_day = later(started_at, HORIZON);
    let mut findings = Vec::new();
    match &plan.dates {
        Some(dates) if dates.end > last_day => findings.push(too_long(plan, dates.end, widened, facts, last_day)),
        _ => findings.extend(widened.and_then(|widened| saving(plan, &widened, facts.now))),
    }
    plan.merge_findings(findings);
}

fn spoken_date(time: Timestamp) -> String {
    time.strftime("%a %Y-%m-%d at %H:%M UTC").to_string()
}

/// A sentence on when the plan would end, if a calendar, a soak or a bake has a say in that.
pub(super) fn ending(plan: &Plan) -> Option<String> {
    let controls = &plan.controls;
    let has_waits = controls.has_calendar() || !(controls.soak + controls.bake).is_zero();
    let end = plan.dates.as_ref().filter(|_| has_waits)?.end;
    Some(format!("It should end on {}.", spoken_date(end)))
}

fn saving(plan: &Plan, widened: &Plan, now: Timestamp) -> Option<Finding> {
    let [own, auto] = [plan, widened].map(estimate::duration);
    let mut message = format!(
        "With `maxUnavailable: auto` the plan would take about {}, which saves {}.",
        spoken(auto),
        spoken(own - auto)
    );
    if plan.controls.has_calendar()
        && let Some(dates) = estimate::dates(widened, now)
    {
        message += &format!(" It would end on {}.", spoken_date(dates.end));
    }
    let remedy = r#"Add "nodegroups": {"*": {"maxUnavailable": "auto"}} to the request."#;
    (own - auto >= SAVING_MIN).then(|| Code::AutoIsFaster.info("request.nodegroups", message, remedy))
}

fn too_long(plan: &Plan, end: Timestamp, widened: Option<Plan>, facts: Facts<'_>, last_day: Timestamp) -> Finding {
    let message = format!(
        "The plan would end on {}, after {}, and a run has {HORIZON_DAYS} days.",
        spoken_date(end),
        spoken(end.duration_since(facts.now))
    );
    let groups = facts.snapshot.groups.len().min(100);
    let at_once = |plan: &Plan, widths| checks::what_if(plan, groups, widths, facts);
    let mut unwatched = plan.clone();
    (unwatched.controls.soak, unwatched.controls.bake) = (SignedDuration::ZERO, SignedDuration::ZERO);
    let alone = [
        ("`maxUnavailable: auto`".to_owned(), widened.clone()),
        (format!("`maxConcurrentGroups: {groups}`"), Some(at_once(plan, Widths::AsAsked))),
    ];
    let end_of = |(change, plan): (String, Option<Plan>)| {
        let end = estimate::dates(&plan?, facts.now)?.end;
        (end <= last_day).then(|| format!("With {change} it would end on {}.", spoken_date(end)))
    };
    let mut cures: Vec<_> = alone.into_iter().filter_map(end_of).collect();
    if cures.is_empty() {
        let both = format!("both `maxUnavailable: auto` and `maxConcurrentGroups: {groups}`");
        cures.extend(end_of((both, widened.map(|_| at_once(plan, Widths::AutoIfUnset)))));
    }
    cures.extend(end_of(("no soak and no bake".to_owned(), Some(unwatched))));
    cures.extend(lower_targets(plan).find_map(end_of));
    if plan.controls.has_calendar() {
        cures.push("More windows or longer ones would shorten it, as would starting after a freeze.".to_owned());
    }
    cures.push("You can also `skip` some groups, and leave them to another run.".to_owned());
    Code::NoWindow.blocker("run", message, cures.join(" "))
}

/// The plan as far as each earlier hop, the furthest first.
fn lower_targets(plan: &Plan) -> impl Iterator<Item = (String, Option<Plan>)> {
    let hops =
        plan.legs.iter().enumerate().rev().filter(|(_, leg)| plan.from < leg.version && leg.version < plan.target);
    hops.map(|(index, leg)| {
        let mut shorter = Plan { target: leg.version, ..plan.clone() };
        shorter.legs.truncate(index + 1);
        (format!("a target of {}", leg.version), Some(shorter))
    })
}
