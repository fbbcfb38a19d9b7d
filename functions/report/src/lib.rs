//! Ends every run: judges it by the live cluster, stores the report and releases the lock.

use std::ops::ControlFlow;

use serde::Serialize;
use stepup_core::{
    base::{Class, Code, Result},
    execute::health::LastLook,
    report::{
        notice::Audience,
        result::{self, RunResult},
    },
    state::Run,
};
use stepup_step::{Attempt, Deployment, Event, Records, Seen};

#[derive(Serialize)]
#[serde(untagged)]
pub enum Output {
    Concluded(Box<Conclusion>),
    /// Something is unwell that may yet recover, so the definition waits and calls again.
    Waiting(Box<Run>),
}

/// What the definition's last states need.
#[derive(Serialize)]
pub struct Conclusion {
    status: Status,
    note: String,
    /// The name to fail the execution with.
    error: Option<String>,
    audience: Audience,
    result: RunResult,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum Status {
    Succeed,
    Fail,
}

pub async fn handle(
    deployment: &Deployment,
    Event { now, mut run, request: input, attempt, .. }: Event,
) -> Result<Output> {
    let mut seen = Seen::read(deployment, &mut run, &input, now).await?;
    if let Some(passing) = seen.unreadable.iter().find(|error| attempt.may_retry(error)) {
        return Err(passing.clone());
    }
    let look = match attempt {
        Attempt::Retriable => LastLook::MayWait,
        Attempt::Last => LastLook::MustEnd,
    };
    if let ControlFlow::Break(wait) = seen.judge_health(&mut run, look, now) {
        seen.save_watch().await?;
        return Ok(Output::Waiting(Box::new(run.pause(wait))));
    }
    let stack = &deployment.settings.stack;
    seen.planned_rollbacks =
        stepup_survey::plan_rollbacks(deployment, &seen, &seen.evidence(stack, &run, &input, now)).await;
    if let Some((reader, live)) = seen.reader.as_ref().zip(seen.evidence(stack, &run, &input, now).live) {
        match stepup_survey::read_versions(reader, live).await {
            Ok(versions) => seen.versions = versions,
            Err(error) if attempt.may_retry(&error) => return Err(error),
            Err(error) => run.warn(result::versions_unknown(&error)),
        }
    }
    let mut result = seen.conclude(stack, &run, &input, now);
    let doubt = result.contradiction().map(|it| Class::Transient.error(format!("{it} does not show its change yet")));
    if let Some(doubt) = doubt.filter(|doubt| attempt.may_retry(doubt)) {
        return Err(doubt);
    }
    if let Some(reader) = seen.reader.as_ref().filter(|_| result.outcome.is_at_target()) {
        match stepup_survey::name_images(reader, result::proven(&seen.evidence(stack, &run, &input, now))).await {
            Ok(proven) => result.proven = proven,
            Err(error) if attempt.may_retry(&error) => return Err(error),
            Err(error) => result.findings.push(result::proven_unknown(&error)),
        }
    }
    if let Some(records) = &seen.records {
        match file(&seen, records, &mut result).await {
            Err(error) if attempt.may_retry(&error) => return Err(error),
            Err(error) => {
                let remedy =
                    "Check the functions' access to the bucket. The next run takes over any lock that is left.";
                result.findings.push(Code::ReportNotStored.warning(
                    "run",
                    format!("The bucket could not be written: {error}"),
                    remedy,
                ));
            }
            Ok(()) => {}
        }
    }
    let error = result.outcome.error_name();
    let status = if error.is_some() { Status::Fail } else { Status::Succeed };
    Ok(Output::Concluded(Box::new(Conclusion {
        status,
        note: result.summary.clone(),
        error,
        audience: Audience::of(&run),
        result: result.bounded(),
    })))
}

async fn file(seen: &Seen, records: &Records, result: &mut RunResult) -> Result<()> {
    let stored = if result.is_uneventful(records.execution()) { Ok(()) } else { records.file_report(result).await };
    let watched = seen.save_watch().await;
    records.release_lock().await.and(stored).and(watched)
}

#[doc(hidden)]
pub use Conclusion as Verdict;
