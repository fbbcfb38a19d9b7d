//! Calling the owner's hooks: what each is sent, and what becomes of its answer.

#[cfg(test)]
mod tests;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    base::{
        Code, Error, Finding, FunctionName, Outcome, Result, later,
        text::{clipped, spoken},
    },
    request::{Hook, HookPoint},
    state::{HookCall, HookStatus, Journal, Plan, Run},
};

const RETRY_AFTER: SignedDuration = SignedDuration::from_secs(30);
const RETRY_AFTER_MIN: SignedDuration = SignedDuration::from_secs(5);
/// A pass before a hop that was never made says little of the cluster as it is this much later.
const PASS_MAX: SignedDuration = SignedDuration::from_hours(7 * 24);
const MESSAGE_CHARS_MAX: usize = 500;

/// What came of one invocation.
#[derive(Debug)]
pub enum HookReply {
    /// The function returned this.
    Returned(Vec<u8>),
    /// It threw, ran out of time or of memory, or did not answer. This says which.
    Crashed(String),
    /// Lambda did not run it.
    NotRun(Error),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    status: AnswerStatus,
    message: Option<String>,
    retry_after_seconds: Option<f64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
enum AnswerStatus {
    Succeeded,
    Failed,
    InProgress,
}

/// Writes down the hooks and the bake that the run's leg owes. What an earlier run has passed of them stays passed.
pub fn open_leg(run: &Run, plan: &Plan, journal: &mut Journal, now: Timestamp) {
    let (Some(leg), execution) = (plan.legs.get(run.leg), &run.root.execution) else { return };
    for call in journal.hooks.iter_mut().filter(|it| !it.is_closed && it.version == leg.version && it.run != *execution)
    {
        let is_stale = call.at == HookPoint::BeforeHop && now.duration_since(call.next_call) > PASS_MAX;
        if call.status != HookStatus::Passed || is_stale {
            (call.run, call.status, call.next_call) = (execution.clone(), HookStatus::Planned, now);
            (call.began_at, call.ended_at, call.message) = (None, None, None);
        }
    }
    for hook in plan.hooks_of(leg) {
        if journal.hooks.iter().all(|call| !call.is_of(hook, leg.version)) {
            journal.hooks.push(HookCall {
                function: hook.function.clone(),
                at: hook.at,
                version: leg.version,
                from: plan.ahead(run.leg).from,
                run: execution.clone(),
                status: HookStatus::Planned,
                opened_at: now,
                began_at: None,
                ended_at: None,
                next_call: now,
                message: None,
                is_closed: false,
            });
        }
    }
    if plan.is_tested(leg) && (plan.hooks_of(leg).next().is_some() || plan.controls.bake.is_positive()) {
        (journal.open_leg, journal.baked) = (Some(leg.version), SignedDuration::ZERO);
    }
}

/// The event that the function is invoked with.
pub fn event(call: &HookCall, run: &Run, plan: &Plan) -> Result<Value> {
    let cluster = run.cluster()?;
    Ok(json!({
        "cluster": cluster.name,
        "clusterArn": cluster,
        "point": call.at,
        "fromVersion": call.from,
        "toVersion": call.version,
        "targetVersion": plan.target,
        "run": run.root.execution,
    }))
}

/// Records the `reply`. Anything but a pass, or a promise of one within the hook's time, stops the run.
pub fn record(run: &mut Run, journal: &mut Journal, hook: &Hook, call: &HookCall, reply: HookReply, now: Timestamp) {
    let Some(call) = journal.hooks.iter_mut().find(|it| *it == call) else { return };
    let deadline = later(*call.began_at.get_or_insert(now), hook.timeout);
    let Answer { status, message, retry_after_seconds } = answer_in(reply);
    call.message = message.map(|text| clipped(&text, MESSAGE_CHARS_MAX));
    let name = format!("The hook {} at {}", call.function, call.at);
    let words = call.message.as_ref().map(|text| format!(": {text}")).unwrap_or_default();

    let failure = match status {
        AnswerStatus::InProgress if now < deadline => {
            let asked = retry_after_seconds.and_then(|seconds| SignedDuration::try_from_secs_f64(seconds).ok());
            call.next_call = later(now, asked.unwrap_or(RETRY_AFTER).max(RETRY_AFTER_MIN)).min(deadline);
            call.status = HookStatus::Running;
            return run.say(format!("{name} is in progress{words}"));
        }
        AnswerStatus::Succeeded => {
            (call.status, call.ended_at) = (HookStatus::Passed, Some(now));
            return run.say(format!("{name} has passed{words}"));
        }
        AnswerStatus::InProgress => format!("{name} had not passed after {}{words}", spoken(hook.timeout)),
        AnswerStatus::Failed => format!("{name} has failed{words}"),
    };
    (call.status, call.ended_at) = (HookStatus::Failed, Some(now));
    run.say(&failure);
    let remedy = "Read its log and fix the cause. The next run calls it again before it goes on.";
    run.stop(Outcome::Blocked, [Code::HookFailed.blocker(format!("hook/{}", call.function), failure, remedy)]);
}

fn answer_in(reply: HookReply) -> Answer {
    let saying = |status, message: String| Answer { status, message: Some(message), retry_after_seconds: None };
    match reply {
        // What it returned instead may be anything, a secret included, so it is not repeated.
        HookReply::Returned(payload) => {
            match serde_json::from_slice::<serde_json::Map<_, _>>(&payload).and_then(Answer::deserialize) {
                Ok(answer) => answer,
                Err(_) => saying(AnswerStatus::Failed, UNREADABLE.to_owned()),
            }
        }
        HookReply::Crashed(how) => saying(AnswerStatus::Failed, format!("the function {how}")),
        HookReply::NotRun(error) if error.may_pass() => saying(AnswerStatus::InProgress, error.message),
        HookReply::NotRun(error) => saying(AnswerStatus::Failed, error.message),
    }
}

const UNREADABLE: &str = "its answer is not an object with a `status` of SUCCEEDED, FAILED or IN_PROGRESS, and perhaps \
                          a text `message` and a number `retryAfterSeconds`";

/// For a function that Lambda would not run when it was asked during planning.
pub fn missing(function: &FunctionName, refusal: &Error) -> Finding {
    let remedy =
        "Create it in the deployment's account and region, and allow its name in the deployment's HookFunctions.";
    Code::HookMissing.blocker(
        format!("hook/{function}"),
        format!("The hook {function} cannot be called: {refusal}"),
        remedy,
    )
}
