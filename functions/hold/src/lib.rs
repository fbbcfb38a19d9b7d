//! Both ends of a long wait: leaves the token by which a person can wake the run, and on waking sees if the wait is over.

use std::ops::ControlFlow;

use jiff::Timestamp;
use stepup_core::{
    base::{Class, Result},
    execute::control,
    request,
    request::Request,
    state::{Run, SleepingRun, TaskToken},
};
use stepup_step::{Deployment, Event, Records};

pub async fn handle(deployment: &Deployment, Event { now, run, request, token, .. }: Event) -> Result<Run> {
    let records = deployment.records(&run)?;
    if let Some(token) = token {
        return park(&records, run, token).await;
    }
    let request = request::parse_again(&request, &run.home()?)?;
    let run = review(deployment, &records, run, &request, now).await?;
    if run.hold().is_none() || run.ending.is_some() {
        records.unpark().await?;
    }
    Ok(run)
}

async fn park(records: &Records, run: Run, token: TaskToken) -> Result<Run> {
    let hold = run.hold().cloned().ok_or_else(|| Class::Unexpected.error("the run has nothing to wait for"))?;
    records.park(&run, &SleepingRun { run: run.root.execution.clone(), hold, token }).await?;
    Ok(run)
}

async fn review(
    deployment: &Deployment,
    records: &Records,
    mut run: Run,
    request: &Request,
    now: Timestamp,
) -> Result<Run> {
    let (reader, journal) = (deployment.reader(&run).await?, records.ledger().await?.journal);
    reader.stop_if_rolled_back(&mut run, request.direction, &journal).await?;
    let controls = match reader.controls(request).await? {
        ControlFlow::Continue(controls) => controls,
        ControlFlow::Break(ending) => return Ok(run.end(ending.outcome, ending.findings)),
    };
    if control::has_begun(&run, &journal) {
        control::stop_if_alarm_fires(&mut run, &controls.alarms, &reader.account.alarms(&controls.alarms).await?);
    }
    Ok(control::review(run, &controls, &records.signals().await?, &journal, now))
}
