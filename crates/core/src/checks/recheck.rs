//! The two waits before a verdict: for fresh insights, and for trouble to pass.

use jiff::{SignedDuration, Timestamp};

use crate::{
    base::{
        Class, Error, Finding, Severity,
        text::{fingerprint, spoken},
    },
    state::{CheckWaits, Phase, Plan, Run},
};

const REFRESH_MAX: SignedDuration = SignedDuration::from_mins(20);

const REFRESH_INTERVAL: SignedDuration = SignedDuration::from_secs(20);

/// A refresh that ended this shortly before one was asked for will do, so runs in quick succession need no second.
const STILL_FRESH: SignedDuration = SignedDuration::from_mins(5);

const RECHECK_MAX: SignedDuration = SignedDuration::from_mins(5);

const RECHECK_INTERVAL: SignedDuration = SignedDuration::from_mins(1);

/// The cluster's latest insights refresh.
#[derive(Clone, Debug)]
pub struct Refresh {
    pub status: RefreshStatus,
    pub message: Option<String>,
    pub ended: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefreshStatus {
    InProgress,
    Completed,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Freshness {
    Fresh,
    After(SignedDuration),
    Unobtainable(Error),
}

/// Judges the `latest` refresh, given that one was `asked` for and that EKS may have answered with a `refusal`.
pub fn await_refresh(asked: Timestamp, refusal: Option<Error>, latest: Option<&Refresh>, now: Timestamp) -> Freshness {
    let is_news = |refresh: &&Refresh| refresh.ended.is_none_or(|ended| asked.duration_since(ended) <= STILL_FRESH);
    let give_up = |why: &str| Freshness::Unobtainable(Class::Refused.error(why));
    match (latest.filter(is_news), refusal) {
        (Some(Refresh { status: RefreshStatus::Completed, .. }), _) => Freshness::Fresh,
        (Some(Refresh { status: RefreshStatus::Failed, message, .. }), _) => {
            give_up(&format!("EKS's refresh failed: {}", message.as_deref().unwrap_or("it gave no reason")))
        }
        (None, Some(refusal)) => Freshness::Unobtainable(refusal),
        _ if now.duration_since(asked) < REFRESH_MAX => Freshness::After(REFRESH_INTERVAL),
        _ => give_up(&format!("EKS's refresh did not end within {}", spoken(REFRESH_MAX))),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PreflightStatus {
    Clear,
    LookAgain(SignedDuration),
    Blocked,
}

/// A lasting blocker blocks at once. One that may pass blocks only if every look for five minutes has found it.
pub fn preflight_status(run: &mut Run, plan: &mut Plan, now: Timestamp) -> PreflightStatus {
    let mut waits = run.check_waits();
    run.phase = Phase::Working;
    let blockers: Vec<_> = plan.findings.iter().filter(|finding| finding.is_blocker()).collect();
    if blockers.iter().any(|it| !it.code.may_pass()) {
        return PreflightStatus::Blocked;
    }
    let is_lasting =
        |it: &&Finding| waits.blocker_first_seen.is_none() || waits.lasting_blockers.contains(&identity(it));
    let lasting: Vec<_> = blockers.into_iter().filter(is_lasting).collect();
    let note = lasting.first().map(|first| format!("{} That may pass, so the run looks again.", first.message));
    waits.lasting_blockers = lasting.into_iter().map(identity).collect();
    if let Some(note) = note
        && now.duration_since(*waits.blocker_first_seen.get_or_insert(now)) < RECHECK_MAX
    {
        run.phase = Phase::Checking(CheckWaits { stack_busy_since: None, ..waits });
        run.say(note);
        return PreflightStatus::LookAgain(RECHECK_INTERVAL);
    }
    // The others were well a moment ago, like the budget of a service that is deploying.
    for passing in
        plan.findings.iter_mut().filter(|it| it.is_blocker() && !waits.lasting_blockers.contains(&identity(it)))
    {
        passing.severity = Severity::Warning;
    }
    if plan.is_blocked() { PreflightStatus::Blocked } else { PreflightStatus::Clear }
}

/// Short, since it travels in the payload.
fn identity(Finding { code, resource, .. }: &Finding) -> String {
    format!("{:.12}", fingerprint(&format!("{code} {resource}")))
}
