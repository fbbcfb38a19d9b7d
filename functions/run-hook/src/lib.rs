//! Calls the hook whose turn it is, once, and records its answer. It has no access to the cluster.

use stepup_core::{
    base::Result,
    execute::{hooks, postponement::postpone},
    state::{Next, Run},
};
use stepup_step::{Deployment, Event, Work};

pub async fn handle(deployment: &Deployment, event: Event) -> Result<Run> {
    let given = event.run.clone();
    call_hook(deployment, event).await.or_else(|error| postpone(given, Next::Hook, error))
}

async fn call_hook(deployment: &Deployment, event: Event) -> Result<Run> {
    let mut work = Work::open(deployment, event).await?;
    let due = work.scheduler().callable_hook().map(|(hook, call)| (hook.clone(), call.clone()));
    if let Some((hook, call)) = due {
        // A hook may change things itself, so a run that has lost its lock calls none.
        work.records.save_before_change(&mut work.ledger).await?;
        let reply = deployment.hooks().call(&hook.function, &hooks::event(&call, &work.run, &work.plan)?).await;
        hooks::record(&mut work.run, &mut work.ledger.journal, &hook, &call, reply, work.now);
    }
    work.finish(None).await
}
