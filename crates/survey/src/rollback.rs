//! Planning a rollback that nobody has asked for yet, so that a result offers only one that would be allowed.

use std::ops::ControlFlow::{Break, Continue};

use stepup_core::{
    base::{Finding, Result},
    cluster::{Resource, Snapshot},
    report::result::{Evidence, PlannedRollback, RollbackScope},
    request,
    state::Ending,
};
use stepup_step::{Access, Deployment, Seen};

use crate::{Draft, Survey};

/// One that cannot be planned is left out, and the result then says that it does not know.
pub async fn plan_rollbacks(deployment: &Deployment, seen: &Seen, evidence: &Evidence<'_>) -> Vec<PlannedRollback> {
    let mut planned = Vec::new();
    let (Some(reader), Some(live), []) = (&seen.reader, evidence.live, evidence.unreadable) else { return planned };
    for scope in evidence.rollbacks() {
        if let Ok(mut rollback) = Box::pin(plan_one(scope, deployment, seen, reader, live, evidence)).await {
            rollback.blockers.retain(Finding::is_blocker);
            planned.push(rollback);
        }
    }
    planned
}

async fn plan_one(
    scope: RollbackScope,
    deployment: &Deployment,
    seen: &Seen,
    reader: &Access,
    live: &Snapshot,
    evidence: &Evidence<'_>,
) -> Result<PlannedRollback> {
    let refused = |ending: Ending| Ok(PlannedRollback { scope, blockers: ending.findings, must_wait: false });
    let &Evidence { run, journal, now, .. } = evidence;
    let request = request::parse_again(&scope.request(run.cluster()?), &run.home()?)?;
    let updates = match &seen.cluster_updates {
        Some(updates) => updates.clone(),
        None => reader.eks.updates(&Resource::ControlPlane, &journal.past_updates).await?,
    };
    let mut survey = match Survey::around(reader, &request, updates, async { Ok(live.clone()) }, now).await? {
        Continue(survey) => survey,
        Break(ending) => return refused(ending),
    };
    survey.known_controllers = seen.controllers();
    let route = match survey.route(survey.snapshot.cluster.version, journal) {
        Ok((route, _)) => route,
        Err(ending) => return refused(ending),
    };
    let mut plan = match survey.draft(route, request.node_rolls, journal).await? {
        Continue(Draft { plan, .. }) => plan,
        Break(ending) => return refused(ending),
    };
    let inspection = survey.inspect(&plan, 0, Some(&deployment.settings.operator_role)).await?;
    survey.check(&mut plan, 0, &inspection);
    Ok(PlannedRollback { scope, blockers: plan.findings, must_wait: !survey.controls.is_open(now) })
}
