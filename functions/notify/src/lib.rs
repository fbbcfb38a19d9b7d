//! Tells of a run's start, its need of approval and its end. For a run that was cut short it also makes the report.

use aws_lambda_events::eventbridge::EventBridgeEvent;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use stepup_aws::{Condition, End, Execution};
use stepup_core::{
    base::{Class, Code, ExecutionArn, Outcome, Result},
    execute::health::LastLook,
    fleet,
    report::{
        notice,
        notice::{Audience, Notice, RunRef},
        result::RunResult,
    },
    request,
    request::Mode,
    state::{ExecutionState, Root, Run},
};
use stepup_step::{Deployment, Payload, Seen};

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected the state machine's news, or an event of an execution's status")]
pub enum Message {
    News(Box<News>),
    /// No state runs after an abort or a timeout, so a rule sends these.
    Status(Box<EventBridgeEvent<Status>>),
}

impl Payload for Message {}

#[derive(Deserialize)]
#[serde(tag = "news", rename_all = "camelCase")]
pub enum News {
    Started { now: Timestamp, run: Run },
    ApprovalNeeded { run: Run },
    Ended(Ending),
}

#[derive(Deserialize)]
pub struct Ending {
    now: Timestamp,
    root: Root,
    request: Value,
    audience: Audience,
    result: RunResult,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    execution_arn: ExecutionArn,
    status: Option<String>,
    /// In milliseconds.
    stop_date: Option<i64>,
    #[serde(default)]
    redrive_count: i32,
    error: Option<String>,
    cause: Option<String>,
}

impl Status {
    fn end(&self) -> Option<End> {
        let at = Timestamp::from_millisecond(self.stop_date?).ok()?;
        Some(End::new(at, self.status.clone()?, self.error.clone(), self.cause.as_deref()))
    }
}

#[derive(Serialize)]
pub struct Receipt {
    note: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    metrics: Option<Value>,
}

impl Receipt {
    fn saying(note: impl Into<String>) -> Self {
        Self { note: note.into(), metrics: None }
    }
}

pub async fn handle(deployment: &Deployment, message: Message) -> Result<Receipt> {
    let news = match message {
        Message::News(news) => *news,
        Message::Status(event) => return cut_short(deployment, &event.detail).await,
    };
    let stack = &deployment.settings.stack;
    match &news {
        News::Started { now, run } => {
            let plan = deployment.records(run)?.required_plan().await?;
            tell(deployment, &run.root, &RunRef::of(run, stack).started(run, &plan, *now)).await
        }
        News::ApprovalNeeded { run } => {
            let plan = deployment.records(run)?.required_plan().await?;
            send(deployment, &RunRef::of(run, stack).approval_needed(run, &plan)?).await
        }
        News::Ended(ending) => ended(deployment, ending).await,
    }
}

/// A rollout speaks for its runs, so theirs go to the event bus alone.
async fn tell(deployment: &Deployment, root: &Root, notice: &Notice) -> Result<Receipt> {
    if !has_a_live_rollout(deployment, &root.execution).await? {
        return send(deployment, notice).await;
    }
    deployment.put_event(notice).await.map(|()| Receipt::saying("Its rollout tells of it."))
}

async fn has_a_live_rollout(deployment: &Deployment, run: &ExecutionArn) -> Result<bool> {
    if !fleet::may_be_a_rollouts(run) {
        return Ok(false);
    }
    let executions = deployment.executions();
    match executions.describe(run).await?.and_then(|it| request::parent_of(&it.input)) {
        Some(parent) if parent == deployment.settings.fleet_machine.execution(parent.name()) => {
            Ok(executions.state(&parent).await? == ExecutionState::Running)
        }
        _ => Ok(false),
    }
}

async fn send(deployment: &Deployment, notice: &Notice) -> Result<Receipt> {
    deployment.broadcast(notice).await.map(|()| Receipt::saying(format!("Sent: {}", notice.subject())))
}

async fn ended(deployment: &Deployment, ending: &Ending) -> Result<Receipt> {
    let &Ending { now, ref root, request: ref input, audience, ref result } = ending;
    if result.is_uneventful(&root.execution) {
        return Ok(Receipt::saying("This cleanup had nothing to do."));
    }
    let (stack, store) = (&deployment.settings.stack, deployment.store());
    let key = notice::topic_of(root, input).map(|topic| format!("notices/{topic}.json"));
    let (is_news, memory) = match &key {
        Some(key) => notice::is_news(result, audience, store.get(key).await?.map(|(it, _)| it).as_ref(), now),
        None => (true, None),
    };
    let (cluster, mode) = match request::parse(input, &Run::new(root.clone()).home()?) {
        Ok(request) => (Some(request.cluster), request.mode),
        // The result says what is wrong with it.
        Err(_) => (None, Mode::Upgrade),
    };
    let receipt = if is_news {
        tell(deployment, root, &RunRef { root, cluster: cluster.as_ref(), stack }.ended(result, mode)).await?
    } else {
        Receipt::saying("This tick has no news.")
    };
    // Remembered last, so that a failure can repeat a notice and never lose one.
    if let Some((key, memory)) = key.zip(memory) {
        store.put(&key, &memory, Condition::Always).await?;
    }
    Ok(Receipt { metrics: Some(notice::metrics(stack, result, now)), ..receipt })
}

async fn cut_short(deployment: &Deployment, event: &Status) -> Result<Receipt> {
    let execution = &event.execution_arn;
    let described = deployment.executions().describe(execution).await?;
    let Execution { root, input, redrives, end, .. } =
        described.ok_or_else(|| Class::Transient.error(format!("{execution} is not known yet")))?;
    // DescribeExecution can say RUNNING for a while after the end. Only a higher count shows a redrive.
    let end = if end.is_none() && redrives <= event.redrive_count { event.end() } else { end };
    let Some(End { at, status, error, result: None, .. }) = end else {
        return Ok(Receipt::saying("The run has told of its own end, or has been redriven."));
    };
    let mut run = Run::new(root.clone());
    let message = format!("The execution ended as {status}{}.", error.map(|it| format!(" ({it})")).unwrap_or_default());
    let remedy = "What EKS had begun goes on by itself. An aborted upgrade is followed by a cleanup of anything temporary, in about six minutes. Run again to finish the work.";
    run.stop(Outcome::Failed, [Code::Aborted.blocker("run", message, remedy)]);

    let mut seen = Seen::read(deployment, &mut run, &input, at).await?;
    let _ = seen.judge_health(&mut run, LastLook::MustEnd, at);
    run.from_version = seen.planned_from();
    let mut result = seen.conclude(&deployment.settings.stack, &run, &input, at);
    // The notice matters more than the report, so it goes out even if that cannot be stored.
    let filed = if let Some(records) = &seen.records { records.file_report(&mut result).await } else { Ok(()) };
    let receipt = ended(
        deployment,
        &Ending { now: at, root, request: input, audience: Audience::Waiting, result: result.bounded() },
    )
    .await?;
    Ok(match filed {
        Ok(()) => receipt,
        Err(error) => Receipt { note: format!("{} Its report could not be stored: {error}", receipt.note), ..receipt },
    })
}
