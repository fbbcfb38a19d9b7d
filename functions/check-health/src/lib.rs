//! Judges the live control plane, pods and kubelets after a change, before anything else may start.

use stepup_core::{error::Result, health, run::Run, schedule};
use stepup_step::{Deployment, Event, Work};

pub async fn handle(deployment: &Deployment, event: Event) -> Result<Run> {
    let Work { run, now, plan, mut ledger, records } = Work::open(deployment, event).await?;
    let reader = deployment.reader(&run).await?;
    let snapshot = reader.snapshot(reader.cluster().await?).await?;
    let planned = ledger.journal.of(&run.root.execution).filter(|entry| entry.slot.is_some());
    let problems = health::problems(&snapshot, &plan.baseline, planned, now);
    let run = schedule::steer_by_health(run, problems, &plan, &mut ledger.journal, now);
    records.save(&mut ledger).await?;
    Ok(run)
}
