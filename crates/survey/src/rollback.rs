//! Planning a rollback that nobody has asked for yet, so that a result offers only one that would be allowed.

use std::ops::ControlFlow::{Break, Continue};

use stepup_core::{
    base::{Finding, Result},
    report::result::{Evidence, PlannedRollback, RollbackScope},
    request,
};
use stepup_step::Deployment;

use crate::{Draft, Survey};

/// One that cannot be planned is left out, and the result then says that it does not know.
pub async fn plan_rollbacks(deployment: &Deployment, evidence: &Evidence<'_>) -> Vec<PlannedRollback> {
    let mut planned = Vec::new();
    for scope in evidence.rollbacks() {
        if evidence.unreadable.is_empty()
            && let Ok(mut findings) = Box::pin(findings_of(scope, deployment, evidence)).await
        {
            findings.retain(Finding::is_blocker);
            planned.push((scope, findings));
        }
    }
    planned
}

async fn findings_of(scope: RollbackScope, deployment: &Deployment, evidence: &Evidence<'_>) -> Result<Vec<Finding>> {
    let &Evidence { run, journal, now, .. } = evidence;
    let request = request::parse_again(&scope.request(run.cluster()?), &run.home()?)?;
    let reader = deployment.reader(run).await?;
    let survey = match Survey::take(&reader, &request, journal, now).await? {
        Continue(survey) => survey,
        Break(ending) => return Ok(ending.findings),
    };
    let route = match survey.route(survey.snapshot.cluster.version) {
        Ok((route, _)) => route,
        Err(ending) => return Ok(ending.findings),
    };
    let mut plan = match survey.draft(route, request.node_rolls, journal).await? {
        Continue(Draft { plan, .. }) => plan,
        Break(ending) => return Ok(ending.findings),
    };
    let inspection = survey.inspect(&plan, 0, Some(&deployment.settings.operator_role)).await?;
    survey.check(&mut plan, 0, &inspection);
    Ok(plan.findings)
}
