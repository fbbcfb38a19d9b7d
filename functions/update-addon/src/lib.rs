//! Makes one add-on change: an EKS update for a managed add-on, or a new image for a self-managed one.
//! Either is undone if its pods do not become ready.

use stepup_core::{
    base::Result,
    change::{AddonChange, Change, WorkloadChange},
    cluster::{IgnoredNodes, Resource},
    execute::{addon_undo, postponement::postpone, tracking, workload},
    state::{Entry, Next, Phase, Progress, Run},
};
use stepup_step::{Deployment, Event, Found, Operator, Work};

pub async fn handle(deployment: &Deployment, event: Event) -> Result<Run> {
    let given = event.run.clone();
    take_step(deployment, event).await.or_else(|error| postpone(given, Next::Start, error))
}

async fn take_step(deployment: &Deployment, event: Event) -> Result<Run> {
    let mut work = Work::open(deployment, event).await?;
    let operator = deployment.operator(&work.run).await?;
    work.check_before_change(&operator).await?;
    let mut entry = next_entry(&work);
    if let Some(entry) = entry.as_mut().filter(|entry| entry.progress != Progress::Unneeded) {
        match entry.change.clone() {
            Change::Workload(change) => roll_out(&mut work, &operator, entry, &change).await?,
            Change::Addon(change) if entry.is_putting_addon_back() => {
                put_back(&mut work, &operator, entry, &change).await?
            }
            _ => {
                work.advance(&operator, entry, async |entry, found| match (&entry.change, found) {
                    (Change::Addon(change), Found::Addon(live)) => {
                        Some(operator.updates.update_addon(change, live, &entry.token()).await)
                    }
                    _ => None,
                })
                .await?;
            }
        }
    }
    work.finish_change(&operator, entry).await
}

/// The change to start, or else the rollout to look at.
fn next_entry(work: &Work) -> Option<Entry> {
    let scheduler = work.scheduler();
    let Some((slot, planned)) = scheduler.startable() else { return scheduler.watched().cloned() };
    Some(match (planned.is_kube_proxy(), &work.run.phase) {
        (false, _) => work.entry(slot, planned),
        (true, Phase::UpdatingAddons { kube_proxy: Some(confirmed) }) => work.entry(slot, confirmed),
        (true, _) => Entry { progress: Progress::Unneeded, ..work.entry(slot, planned) },
    })
}

async fn put_back(work: &mut Work, operator: &Operator, entry: &mut Entry, change: &AddonChange) -> Result<()> {
    let updates = work.updates(operator, &entry.change.resource()).await?;
    let live = operator.eks.addon(&change.name).await?;
    let undo = addon_undo::advance(entry, live.as_ref(), &updates, work.now);
    if let Some((undo, live)) = undo.zip(live)
        && operator.running_updates(&Resource::ControlPlane, &work.ledger.journal).await?.is_empty()
    {
        work.declare(entry).await?;
        let answer = operator.updates.update_addon(&undo, &live, &entry.token()).await?;
        addon_undo::answered(entry, answer, work.now);
    }
    work.run.say(addon_undo::describe(entry));
    Ok(())
}

async fn roll_out(work: &mut Work, operator: &Operator, entry: &mut Entry, change: &WorkloadChange) -> Result<()> {
    let kube = operator.kube().await?;
    let live = kube.workload(change.workload).await?;
    let ignored = IgnoredNodes::new(&kube.nodes().await?, &work.plan.baseline, &[], work.now);
    tracking::supersede(&mut work.ledger.journal, entry);

    let images = workload::advance(entry, change, live.as_ref(), &ignored, work.now);
    if let Some((live, images)) = live.zip(images) {
        work.ledger.journal.cleanups.track_rollout(entry);
        work.declare(entry).await?;
        let refusal = match kube.set_images(&live, &images).await {
            Ok(()) => None,
            Err(error) if error.is_refusal() => Some(error),
            Err(error) => return Err(error),
        };
        workload::patched(entry, refusal.as_ref(), work.now);
        if let Some(error) = refusal
            && entry.is_open()
        {
            work.declare(entry).await?;
            return Err(error);
        }
    }
    work.ledger.journal.cleanups.track_rollout(entry);
    work.run.say(workload::describe(entry));
    entry.look_again(entry.usual_wait(work.now), work.now);
    Ok(())
}
