//! Judges the alarms, the control plane, nodes and workloads after a change, and through a soak or a bake.

use stepup_core::{
    base::Result,
    execute::{health, postponement::postpone, schedule},
    state::{Next, Run},
};
use stepup_step::{Deployment, Event, Look, Work};

pub async fn handle(deployment: &Deployment, event: Event) -> Result<Run> {
    let given = event.run.clone();
    check(deployment, event).await.or_else(|error| postpone(given, Next::Check, error))
}

async fn check(deployment: &Deployment, event: Event) -> Result<Run> {
    let mut work = Work::open(deployment, event).await?;
    let reader = deployment.reader(&work.run).await?;
    work.stop_if_alarm_fires(&reader).await?;
    let Work { mut run, now, plan, mut ledger, records, .. } = work;
    reader.stop_if_rolled_back(&mut run, plan.direction, &ledger.journal).await?;
    let snapshot = reader.snapshot(reader.cluster().await?).await?;
    if plan.controls.has_calendar() {
        for group in &snapshot.groups {
            schedule::note_size(&mut run, &plan, &group.name, group.batches());
        }
    }
    let (mut watcher, occasion) = (records.required_watcher().await?, run.health_occasion());
    let (kube, nodes, version) = (&reader.kube_of(&snapshot.cluster).await?, &snapshot.nodes, snapshot.cluster.version);
    let mut suspects = health::suspects(&run, &snapshot, &plan.baseline, &ledger.journal, now);
    suspects.extend(watcher.look(Look { kube, nodes, version, controls: &plan.controls, occasion, now }).await?);
    health::warn_of_dead_nodes(&mut run, nodes, &plan.baseline, occasion, now);

    let health = watcher.watch.judge(&suspects, occasion, now);
    let run = schedule::next_step_after_health_check(run, health, &watcher.watch, &plan, &mut ledger.journal, now);
    watcher.save(&records).await?;
    records.save(&mut ledger).await?;
    Ok(run)
}
