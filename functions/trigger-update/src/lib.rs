//! Begins a leg: proves the operator's access and tries the stacks, then starts the control-plane update or tracks the one under way.

use std::collections::BTreeSet;

use stepup_core::{
    base::{Code, Finding, Outcome, Result},
    change::Change,
    execute::{holds, hooks, postponement::postpone, schedule, stack_update::LOOK_INTERVAL},
    state::{Entry, Next, Run},
};
use stepup_step::{Deployment, Event, Operator, Work};

pub async fn handle(deployment: &Deployment, event: Event) -> Result<Run> {
    let given = event.run.clone();
    take_step(deployment, event).await.or_else(|error| postpone(given, Next::Start, error))
}

async fn take_step(deployment: &Deployment, event: Event) -> Result<Run> {
    let mut work = Work::open(deployment, event).await?;
    let operator = deployment.operator(&work.run).await?;
    hooks::open_leg(&work.run, &work.plan, &mut work.ledger.journal, work.now);
    work.check_before_change(&operator).await?;
    let mut entry = work.next_entry();
    if entry.as_ref().is_none_or(Entry::is_pending) {
        let denials = missing_access(&operator, &work).await?;
        if !denials.is_empty() {
            return Ok(work.run.end(Outcome::Blocked, denials));
        }
        if work.try_change_sets(&operator).await?.is_break() {
            return Ok(work.run.after(LOOK_INTERVAL, Next::Watch));
        }
        entry = work.next_entry();
    }
    if work.run.ending.is_none() {
        work.ledger.journal.note_start(&work.plan);
        // Karpenter begins as soon as the control plane has moved, so the hold comes first.
        let in_force = holds::version_in_force(&work.run, &work.plan, &work.ledger.journal);
        work.look_at_pools(&operator, if entry.is_some() { work.version()? } else { in_force }).await?;
    }
    if let Some(entry) = &mut entry {
        let force = work.plan.overrides_insights;
        work.advance(&operator, entry, async |entry, _| match entry.change {
            Change::ControlPlane { to, .. } => {
                Some(operator.updates.update_control_plane(to, force, &entry.token()).await)
            }
            _ => None,
        })
        .await?;
        if schedule::catch_up_if_refused(&mut work.run, &work.plan, &mut work.ledger.journal, entry) {
            work.records.save(&mut work.ledger).await?;
            return Ok(work.run.then(Next::Plan));
        }
    }
    work.finish_change(&operator, entry).await
}

/// A control-plane update cannot be stopped, so what follows it must be known to be allowed.
async fn missing_access(operator: &Operator, work: &Work) -> Result<Vec<Finding>> {
    let writes = work.plan.changes().flat_map(|change| change.profile().rbac);
    let (kube, mut denials) = (operator.kube().await?, Vec::new());
    kube.prove_access().await?;
    for write in writes.collect::<BTreeSet<_>>() {
        if !kube.may(write).await? {
            let message = format!("The operator role may not {write}.");
            denials.push(Code::AccessDenied.blocker("operator", message, "Apply infra/rbac.yaml to the cluster."));
        }
    }
    Ok(denials)
}
