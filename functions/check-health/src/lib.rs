//! Judges the alarms, the control plane, pods and kubelets after a change and through a soak.

use stepup_core::{
    base::Result,
    execute::{health, schedule},
    state::Run,
};
use stepup_step::{Deployment, Event, Work};

pub async fn handle(deployment: &Deployment, event: Event) -> Result<Run> {
    let mut work = Work::open(deployment, event).await?;
    let reader = deployment.reader(&work.run).await?;
    work.stop_if_alarm_fires(&reader).await?;
    let Work { mut run, now, plan, mut ledger, records } = work;
    reader.stop_if_rolled_back(&mut run, plan.direction, &ledger.journal).await?;
    let snapshot = reader.snapshot(reader.cluster().await?).await?;
    if plan.controls.has_calendar() {
        for group in &snapshot.groups {
            schedule::note_size(&mut run, &plan, &group.name, group.batches());
        }
    }
    let planned = ledger.journal.of(&run.root.execution).filter(|entry| entry.slot.is_some());
    let problems = health::problems(&snapshot, &plan.baseline, planned, now);
    let run = schedule::next_step_after_health_check(run, problems, &plan, &mut ledger.journal, now);
    records.save(&mut ledger).await?;
    Ok(run)
}
