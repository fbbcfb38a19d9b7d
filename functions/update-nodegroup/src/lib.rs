//! Starts the update of the node group whose turn it is.

use stepup_core::{change::Change, error::Result, run::Run};
use stepup_step::{Deployment, Event, Work};

pub async fn handle(deployment: &Deployment, event: Event) -> Result<Run> {
    let mut work = Work::open(deployment, event).await?;
    if let Some(entry) = work.board().startable().map(|(slot, change)| work.entry(slot, change)) {
        let operator = deployment.operator(&work.run).await?;
        work.start_update(&operator, entry, async |entry, _| match &entry.change {
            Change::Nodegroup(change) => Some(operator.updates.update_nodegroup(change, &entry.token()).await),
            _ => None,
        })
        .await?;
    }
    work.finish().await
}
