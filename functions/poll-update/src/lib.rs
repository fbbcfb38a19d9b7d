//! Follows each of the run's EKS updates by its id. A resource's status says ACTIVE after a failure too.

use jiff::Timestamp;
use stepup_core::{
    error::Result,
    follow,
    journal::{Journal, Progress},
    live::UpdateStatus,
    run::{Run, Stage},
    schedule,
};
use stepup_step::{Deployment, Event, Work};

pub async fn handle(deployment: &Deployment, event: Event) -> Result<Run> {
    if event.run.stage != Stage::Adopting {
        let mut work = Work::open(deployment, event).await?;
        poll(deployment, &mut work.run, &mut work.ledger.journal, work.now).await?;
        return work.finish().await;
    }
    // There is no plan yet: it is made once these updates have ended.
    let Event { now, mut run, .. } = event;
    let records = deployment.records(&run)?;
    let mut ledger = records.ledger().await?;
    poll(deployment, &mut run, &mut ledger.journal, now).await?;
    records.save(&mut ledger).await?;
    Ok(schedule::steer_adoption(run, &ledger.journal, now))
}

async fn poll(deployment: &Deployment, run: &mut Run, journal: &mut Journal, now: Timestamp) -> Result<()> {
    let reader = deployment.reader(run).await?;
    let execution = run.root.execution.clone();
    for entry in journal.entries_mut().iter_mut().filter(|entry| entry.run == execution) {
        let Progress::Running { update: id } = &entry.progress else { continue };
        let resource = entry.change.resource();
        let note = match reader.eks.update(&resource, id).await? {
            Some(update) if update.status == UpdateStatus::InProgress => None,
            Some(update) => follow::observe(entry, &update, reader.find(&resource).await?.subject(), now),
            None => follow::observe_missing(entry, reader.find(&resource).await?.subject(), now),
        };
        note.into_iter().for_each(|note| run.say(note));
    }
    Ok(())
}
