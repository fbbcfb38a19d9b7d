//! Long waits, for an approval or a window. The parent execution sleeps through them, and a person can wake it.

use jiff::{SignedDuration, Timestamp};

use super::stop_if_asked;
use crate::{
    base::{Code, Finding, NOTHING_TO_DO, Outcome, later},
    change::Change,
    request::{Controls, Frequency, HORIZON, HORIZON_DAYS},
    state::{
        ApprovalDecision, ApprovalRequest, ApprovalStatus, Hold, Journal, Next, Phase, Plan, Run, Signal, Signals,
        Stage,
    },
};

/// A run wakes this long before its window, so that looking at the cluster again uses none of it.
const LEAD: SignedDuration = SignedDuration::from_mins(30);

/// Within this of its window a leg waits by itself.
const NEARLY_OPEN: SignedDuration = SignedDuration::from_mins(35);

const NEARLY_OPEN_INTERVAL: SignedDuration = SignedDuration::from_mins(1);

/// How often a sleeping run rereads the policy, whose freeze may have been lifted.
const SLEEP_MAX: SignedDuration = SignedDuration::from_hours(6);

/// How often a sleeping run that has changed something reads its alarms.
const ALARM_INTERVAL: SignedDuration = SignedDuration::from_mins(10);
/// An execution's history has room for this many such wakings, and for 60 days of the slower ones after them.
const QUICK_WAKINGS_MAX: u32 = 500;
const SLOW_ALARM_INTERVAL: SignedDuration = SignedDuration::from_hours(2);

/// Sends a run whose checks have passed to its next leg, or first to ask for approval.
pub fn start(mut run: Run, plan: &Plan, now: Timestamp) -> Run {
    if let Some(ask) = lacking(&run, plan, now) {
        if run.approvals.last().is_some_and(|approval| approval.plan != ask.plan) {
            run.say("The plan has changed since it was approved.");
        }
        (run.phase, run.stage, run.asked_at) = (Phase::Holding(Hold::Approval(ask)), Stage::Holding, Some(now));
        return run.then(Next::Ask);
    }
    let next = if run.began_at.is_some() { Next::Continue } else { Next::Begin };
    run.began_at.get_or_insert(now);
    run.hand_over(Stage::ControlPlane).then(next)
}

/// Takes the windows and freezes out of `controls`, and gives the record of who asked for that.
pub fn override_calendar(controls: &mut Controls, signal: &Signal) -> Finding {
    controls.calendar = Default::default();
    Code::CalendarOverridden.warning("run", signal.told("let this rollback pass windows and freezes"), NOTHING_TO_DO)
}

/// For a leg whose next step may not begin yet.
pub(crate) fn await_window(mut run: Run, hold: Hold, now: Timestamp) -> Run {
    let opening = if let Hold::Window { opening, .. } = hold { opening } else { None };
    match opening.filter(|opening| opening.duration_since(now) <= NEARLY_OPEN) {
        Some(opening) => {
            run.say(hold.to_string());
            run.after(opening.duration_since(now).min(NEARLY_OPEN_INTERVAL), Next::Wait)
        }
        None => {
            (run.phase, run.stage) = (Phase::Holding(hold), Stage::Holding);
            run.then(Next::Hold)
        }
    }
}

/// Whether a held run sleeps on, ends, or looks at the cluster again.
pub fn review(mut run: Run, controls: &Controls, signals: &Signals, journal: &Journal, now: Timestamp) -> Run {
    stop_if_asked(&mut run, signals.stop.as_ref());
    let sleep = match run.hold().cloned() {
        _ if run.ending.is_some() => None,
        Some(Hold::Approval(ask)) => for_approval(&mut run, &ask, signals, now).map(|wait| (wait, Next::Approval)),
        Some(Hold::Window { room, not_before, .. }) => {
            for_window(&mut run, controls, room, not_before, now).map(|wait| (wait, Next::Window))
        }
        None => None,
    };
    if let Some(((wait, next), hold)) = sleep.zip(run.hold().cloned()) {
        run.say(hold.to_string());
        if controls.alarms.is_empty() || !has_begun(&run, journal) {
            return run.after(wait, next);
        }
        run.wakings += 1;
        let interval = if run.wakings <= QUICK_WAKINGS_MAX { ALARM_INTERVAL } else { SLOW_ALARM_INTERVAL };
        return run.after(wait.min(interval), next);
    }
    run.phase = Phase::Working;
    // Once anything has begun the plan stands, or a new image would send the run back to groups that are done.
    match (run.ending.is_some(), has_begun(&run, journal)) {
        (true, _) => run.then(Next::Report),
        (false, true) => run.then(Next::Gate),
        (false, false) => run.then(Next::Plan),
    }
}

/// Whether the run has made any of its plan's changes.
pub fn has_begun(run: &Run, journal: &Journal) -> bool {
    run.leg > 0 || journal.of(&run.root.execution).any(|entry| entry.slot.is_some())
}

fn for_approval(run: &mut Run, ask: &ApprovalRequest, signals: &Signals, now: Timestamp) -> Option<SignedDuration> {
    let ApprovalRequest { plan, through, expires } = ask;
    let (code, message) = match signals.decision_for(run) {
        Some(ruling @ ApprovalDecision { decision: ApprovalStatus::Approved, signal, .. }) => {
            run.say(signal.told(&format!("approved plan {plan} as far as {through}")));
            run.approvals.push(ruling.approval());
            return None;
        }
        Some(ApprovalDecision { signal, .. }) => (Code::ApprovalRefused, signal.told(&format!("rejected plan {plan}"))),
        None if now >= *expires => (Code::ApprovalExpired, format!("Nobody approved plan {plan} by {expires:.0}.")),
        None => return Some(expires.duration_since(now)),
    };
    run.stop(Outcome::Blocked, [code.blocker("run", message, "Run again, to ask again.")]);
    None
}

fn for_window(
    run: &mut Run,
    controls: &Controls,
    room: SignedDuration,
    not_before: Option<Timestamp>,
    now: Timestamp,
) -> Option<SignedDuration> {
    let earliest = not_before.map_or(now, |time| time.max(now));
    let is_in_sight = |opening: &Timestamp| opening.duration_since(run.root.started_at) <= HORIZON;
    let Some(opening) = controls.calendar.opening(earliest, room).filter(is_in_sight) else {
        let message =
            format!("The next step fits no window outside a freeze within {HORIZON_DAYS} days of the run's start.");
        run.stop(Outcome::Blocked, [Code::NoWindow.blocker("run", message, "Run again nearer to the next window.")]);
        return None;
    };
    run.phase = Phase::Holding(Hold::Window { room, opening: Some(opening), not_before });
    Some((opening.duration_since(now) - LEAD).min(SLEEP_MAX)).filter(SignedDuration::is_positive)
}

/// The approval that the run lacks for its next leg, if it lacks one.
pub(crate) fn lacking(run: &Run, plan: &Plan, now: Timestamp) -> Option<ApprovalRequest> {
    let rule = plan.controls.approval?;
    let next_hop = plan.ahead(run.leg).changes().find_map(|change| match change {
        Change::ControlPlane { to, .. } => Some(*to),
        _ => None,
    });
    let through = match rule.when {
        Frequency::EveryHop => next_hop.unwrap_or(plan.target),
        Frequency::Once => plan.target,
    };
    let hash = plan.hash();
    let is_granted = run.approvals.iter().any(|approval| approval.plan == hash && approval.through >= through);
    let expires = later(now, rule.timeout);
    (!is_granted).then_some(ApprovalRequest { plan: hash, through, expires })
}
