//! Begins a leg: proves the operator's access, then starts the control-plane update or adopts the one under way.

use stepup_core::{
    change::{Change, Resource},
    error::Result,
    finding::{Code, Finding},
    journal::Entry,
    result::Outcome,
    run::Run,
};
use stepup_step::{Deployment, Event, Operator, Work};

pub async fn handle(deployment: &Deployment, event: Event) -> Result<Run> {
    let mut work = Work::open(deployment, event).await?;
    let operator = deployment.operator(&work.run).await?;
    let mut entry = work.next_entry();
    if entry.as_ref().is_none_or(Entry::is_pending)
        && let Some(denial) = missing_access(&operator, &work).await?
    {
        return Ok(work.run.end(Outcome::Blocked, [denial]));
    }
    if let Some(entry) = &mut entry {
        work.advance(&operator, entry, async |entry, _| match entry.change {
            Change::ControlPlane { to, .. } => Some(operator.updates.update_control_plane(to, &entry.token()).await),
            _ => None,
        })
        .await?;
    }
    work.finish(entry).await
}

/// A control-plane update cannot be stopped, so what follows it must be known to be allowed.
async fn missing_access(operator: &Operator, work: &Work) -> Result<Option<Finding>> {
    let kube = operator.kube().await?;
    kube.prove_access().await?;
    for resource in work.plan.resources() {
        if let Resource::Workload(id) = resource
            && !kube.may_set_image(id).await?
        {
            let message = format!("The operator role may not patch {resource} in kube-system.");
            return Ok(Some(Code::AccessDenied.blocker(resource, message, "Apply infra/rbac.yaml to the cluster.")));
        }
    }
    Ok(None)
}
