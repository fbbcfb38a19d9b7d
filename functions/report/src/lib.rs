//! Ends every run: judges it by the live cluster, stores the report and releases the lock.

use serde::Serialize;
use stepup_core::{
    base::{Class, Code, Result},
    report::{notice::Audience, result::RunResult},
};
use stepup_step::{Deployment, Event, Records, Seen};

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
) -> Result<Conclusion> {
    let seen = Seen::read(deployment, &mut run, &input).await?;
    if let Some(passing) = seen.unreadable.iter().find(|error| attempt.may_retry(error)) {
        return Err(passing.clone());
    }
    let mut result = seen.conclude(&deployment.settings.stack, &run, &input, now);
    let doubt = result.contradiction().map(|it| Class::Transient.error(format!("{it} does not show its change yet")));
    if let Some(doubt) = doubt.filter(|doubt| attempt.may_retry(doubt)) {
        return Err(doubt);
    }
    if let Some(records) = &seen.records {
        match file(records, &mut result).await {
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
    Ok(Conclusion {
        status,
        note: result.summary.clone(),
        error,
        audience: Audience::of(&run),
        result: result.bounded(),
    })
}

async fn file(records: &Records, result: &mut RunResult) -> Result<()> {
    let stored = if result.is_uneventful(records.execution()) { Ok(()) } else { records.file_report(result).await };
    records.release_lock().await.and(stored)
}

#[doc(hidden)]
pub use Conclusion as Verdict;
