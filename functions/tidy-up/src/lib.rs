//! Undoes what is temporary, one round of the journal's cleanups an invocation. Last, it corrects the published versions.
//!
//! It runs at the end of every run, before planning if an earlier run left something in the way, and as all of a cleanup.

mod round;

use jiff::Timestamp;
use stepup_core::{
    base::Result,
    cluster::versions_path,
    execute::{cleanup, publishing},
    state::{Journal, Next, Run},
};
use stepup_ec2::Ec2;
use stepup_step::{Deployment, Event, Operator};

use self::round::Round;

pub async fn handle(deployment: &Deployment, Event { now, mut run, .. }: Event) -> Result<Run> {
    if run.cluster.is_none() {
        return Ok(cleanup::finish(run));
    }
    let records = &deployment.records(&run)?;
    let ledger = &mut records.ledger().await?;
    let has_cleanups = !ledger.journal.cleanups.is_empty();
    if !(has_cleanups || run.publishes_versions) || !records.holds_lock().await? {
        return Ok(cleanup::finish(run));
    }
    let operator = &deployment.operator(&run).await?;
    let mut run = if has_cleanups {
        let mut pass = cleanup::begin(&mut run, &mut ledger.journal, now);
        Round { operator, records, ledger, run: &mut run, pass: &mut pass, now }.take().await?;
        records.save(ledger).await?;
        cleanup::next_step(run, pass, &ledger.journal, now)
    } else {
        cleanup::finish(run)
    };
    if run.publishes_versions && run.status == Next::Report {
        match correct_versions(operator, &run, &ledger.journal, now).await {
            Err(error) if !error.may_pass() => run.warn(publishing::failed(&error)),
            corrected => corrected?,
        }
    }
    Ok(run)
}

/// Writes each parameter that is missing or wrong, as after a failed update or a change by someone else.
async fn correct_versions(operator: &Operator, run: &Run, journal: &Journal, now: Timestamp) -> Result<()> {
    let (account, cluster) = (&operator.account, run.cluster()?);
    let ec2 = Ec2::new(account);
    let live = ec2.versions_of(operator.snapshot(operator.cluster().await?).await?).await?;
    let stored = account.parameters_below(&versions_path(cluster)).await?;
    let published = publishing::at_the_end(live, journal, now);
    let mut wanted = published.parameters(cluster);
    wanted.retain(|name, value| stored.get(name) != Some(value));
    account.put_parameters(&wanted).await?;
    for default in publishing::default_versions(run, journal, &published) {
        if !ec2.template_versions(&default.id).await?.iter().any(|it| it.is_default && it.number == default.version) {
            ec2.set_default_version(&default).await?;
        }
    }
    Ok(())
}
