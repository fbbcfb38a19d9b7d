//! Confirms the leg's kube-proxy version against the catalogue and the registry, just before it is applied.
//!
//! The plan pinned it, but that may have been hours ago.

use std::ops::ControlFlow;

use stepup_core::{
    base::{Direction, Finding, Outcome, Result},
    change::Change,
    cluster::SystemWorkload,
    execute::postponement::postpone,
    planner,
    planner::workloads,
    state::{Next, Phase, Run, Stage},
};
use stepup_step::{Deployment, Event, Work};

pub async fn handle(deployment: &Deployment, event: Event) -> Result<Run> {
    let given = event.run.clone();
    resolve(deployment, event).await.or_else(|error| postpone(given, Next::Done, error))
}

async fn resolve(deployment: &Deployment, event: Event) -> Result<Run> {
    let work = Work::open(deployment, event).await?;
    // A leg that has waited for a window comes this way again.
    let is_due = |(slot, change): &(_, &Change)| change.is_kube_proxy() && work.entry(*slot, change).is_pending();
    let confirmed = match work.plan.stage(work.run.leg, Stage::Addons).find(is_due) {
        Some((_, planned)) => confirm(deployment, &work, planned).await?,
        None => ControlFlow::Continue(None),
    };
    let mut run = work.run;
    run.stage = Stage::Addons;
    Ok(match confirmed {
        ControlFlow::Continue(change) => {
            if let Some(change) = &change {
                run.say(format!("kube-proxy goes to {}.", change.after()));
            }
            run.phase = Phase::UpdatingAddons { kube_proxy: change.map(Box::new) };
            run.then(Next::Done)
        }
        ControlFlow::Break(findings) => run.end(Outcome::Failed, findings),
    })
}

async fn confirm(
    deployment: &Deployment,
    work: &Work,
    planned: &Change,
) -> Result<ControlFlow<Vec<Finding>, Option<Change>>> {
    let (reader, version) = (deployment.reader(&work.run).await?, work.version()?);
    let catalogue = reader.eks.catalogue(&SystemWorkload::KubeProxy.addon(), version).await?;
    let confirmed = match planned {
        Change::Addon(change) => planner::reconfirm_addon(change, &catalogue, version).map(|()| Some(planned.clone())),
        // A rollback has no other image to choose.
        Change::Workload(_) if work.plan.direction == Direction::Back => Ok(Some(planned.clone())),
        Change::Workload(change) => {
            let Some(live) = reader.kube().await?.workload(change.workload).await? else {
                return Ok(ControlFlow::Continue(None));
            };
            let tags = reader.survey_tags(&live, [&catalogue]).await?;
            let confirmed = workloads::reconfirm(change, &live, &catalogue, &tags, &work.ledger.journal, version);
            confirmed.map(|change| change.map(Change::Workload))
        }
        Change::ControlPlane { .. } | Change::Nodegroup(_) | Change::Move(_) | Change::Canary(_) | Change::Pool(_) => {
            Ok(None)
        }
    };
    Ok(confirmed.map_or_else(ControlFlow::Break, ControlFlow::Continue))
}
