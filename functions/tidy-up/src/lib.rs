//! Undoes what is temporary, one round of the journal's cleanups an invocation.
//!
//! It runs at the end of every run, before planning if an earlier run left something in the way, and as all of a cleanup.

mod round;

use stepup_core::{base::Result, execute::cleanup, state::Run};
use stepup_step::{Deployment, Event};

use self::round::Round;

pub async fn handle(deployment: &Deployment, Event { now, mut run, .. }: Event) -> Result<Run> {
    if run.cluster.is_none() {
        return Ok(cleanup::finish(run));
    }
    let records = &deployment.records(&run)?;
    let ledger = &mut records.ledger().await?;
    if ledger.journal.cleanups.is_empty() || !records.holds_lock().await? {
        return Ok(cleanup::finish(run));
    }
    let operator = &deployment.operator(&run).await?;
    let mut pass = cleanup::begin(&mut run, &mut ledger.journal, now);
    Round { operator, records, ledger, run: &mut run, pass: &mut pass, now }.take().await?;
    records.save(ledger).await?;
    Ok(cleanup::next_step(run, pass, &ledger.journal, now))
}
