//! A rollout's end: its report and its last notice, also when it was cut short.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use stepup_aws::{Condition, End, Execution};
use stepup_core::{
    base::{Class, Code, ExecutionArn, Result},
    fleet::{Rollout, RolloutRef, RolloutResult},
    report::notice::{self, Audience},
    state::Root,
};
use stepup_step::Deployment;

use crate::{Part, proven_by};

/// The key of a child execution's input.
const PART: &str = "rolloutPart";

/// What the definition's last states need.
#[derive(Serialize)]
pub struct Conclusion {
    status: Verdict,
    /// The name to fail the execution with.
    error: Option<String>,
    audience: Audience,
    result: RolloutResult,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum Verdict {
    Succeed,
    Fail,
}

#[derive(Deserialize)]
pub struct Ending {
    now: Timestamp,
    root: Root,
    request: Value,
    audience: Audience,
    result: RolloutResult,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    execution_arn: ExecutionArn,
    #[serde(default)]
    redrive_count: i32,
}

/// A first step that failed has stored nothing.
async fn stored_or_new(deployment: &Deployment, root: Root, input: Value) -> Result<Rollout> {
    let stored = deployment.rollout_records(&root).rollout().await?;
    Ok(stored.map_or_else(|| Rollout::new(root, input), |(rollout, _)| rollout))
}

pub(crate) async fn conclude(deployment: &Deployment, part: Part, input: Value, now: Timestamp) -> Result<Conclusion> {
    let mut rollout = stored_or_new(deployment, part.root, input).await?;
    if let Some(caught) = part.error {
        rollout.give_up(&caught.into());
    }
    let result = file(deployment, &rollout, now).await?;
    let error = result.outcome.error_name();
    let status = if error.is_some() { Verdict::Fail } else { Verdict::Succeed };
    Ok(Conclusion { status, error, audience: rollout.audience(), result })
}

/// Stores the whole report, and gives the result. A bucket that refuses it does not change the outcome.
async fn file(deployment: &Deployment, rollout: &Rollout, now: Timestamp) -> Result<RolloutResult> {
    let mut result = rollout.conclude(&deployment.settings.stack, now);
    let stored = async {
        result.proven = proven_by(&deployment.store(), rollout.reports_so_far()).await?;
        deployment.rollout_records(&rollout.root).file_report(&mut result).await
    };
    match stored.await {
        Err(error) if error.may_pass() => return Err(error),
        Err(error) => {
            let message = format!("The rollout's report could not be stored: {error}");
            result.findings.push(Code::ReportNotStored.warning(
                "rollout",
                message,
                "Check the functions' access to the bucket.",
            ));
        }
        Ok(()) => {}
    }
    Ok(result.bounded())
}

pub(crate) async fn announce(
    deployment: &Deployment,
    Ending { now, root, request, audience, result }: &Ending,
) -> Result<String> {
    let (store, key) =
        (deployment.store(), notice::topic_of(root, request).map(|topic| format!("notices/{topic}.json")));
    let (is_news, memory) = match &key {
        Some(key) => result.is_news(*audience, store.get(key).await?.map(|(it, _)| it).as_ref(), *now),
        None => (true, None),
    };
    if is_news {
        deployment.broadcast(&RolloutRef { root, stack: &deployment.settings.stack }.ended(result)).await?;
    }
    // Remembered last, so that a failure can repeat a notice and never lose one.
    if let Some((key, memory)) = key.zip(memory) {
        store.put(&key, &memory, Condition::Always).await?;
    }
    Ok(String::new())
}

pub(crate) async fn cut_short(deployment: &Deployment, event: &Status) -> Result<String> {
    let lagging = || Class::Transient.error(format!("{} does not show its end yet", event.execution_arn));
    let Execution { root, input, redrives, end, .. } =
        deployment.executions().describe(&event.execution_arn).await?.ok_or_else(lagging)?;
    // A parent tells of its child's end.
    if input.get(PART).is_some() || redrives > event.redrive_count {
        return Ok(String::new());
    }
    let End { at, status, rollout_result: None, .. } = end.ok_or_else(lagging)? else { return Ok(String::new()) };
    let mut rollout = stored_or_new(deployment, root.clone(), input.clone()).await?;
    rollout.cut_short(&status);
    let result = file(deployment, &rollout, at).await?;
    announce(deployment, &Ending { now: at, root, request: input, audience: rollout.audience(), result }).await
}
