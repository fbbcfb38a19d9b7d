//! Samples the API servers, one round an invocation, until all of them report the leg's version.

use stepup_core::{
    base::{Outcome, Result},
    execute::{control, postponement::postpone},
    rollout::{
        agreement,
        agreement::{AgreementStatus, ROUND_INTERVAL, Round},
    },
    state::{Next, Phase, Run},
};
use stepup_step::{Deployment, Event};

pub async fn handle(deployment: &Deployment, event: Event) -> Result<Run> {
    let given = event.run.clone();
    take_round(deployment, event).await.or_else(|error| postpone(given, Next::Done, error))
}

async fn take_round(deployment: &Deployment, Event { now, mut run, .. }: Event) -> Result<Run> {
    let records = deployment.records(&run)?;
    control::stop_if_asked(&mut run, records.stop_signal().await?.as_ref());
    if run.ending.is_some() {
        return Ok(run.then(Next::Report));
    }
    let plan = records.required_plan().await?;
    let planned = plan.version_of(run.leg)?;
    let reader = deployment.reader(&run).await?;
    let round = reader.sample_version(planned).await?;
    if matches!(round, Round::Dissent(_)) {
        let journal = records.ledger().await?.journal;
        reader.stop_if_rolled_back(&mut run, plan.direction, &journal).await?;
        if round.is_ahead_of(planned, plan.direction) {
            reader.stop_if_control_plane_moved(&mut run, planned, &journal).await?;
        }
    }
    if run.ending.is_some() {
        return Ok(run.then(Next::Report));
    }
    let (since, streak) = match std::mem::take(&mut run.phase) {
        Phase::Agreeing { since, streak } => (since, streak),
        _ => (now, None),
    };
    Ok(match agreement::judge(planned, streak, &round, since, now) {
        AgreementStatus::Agreed { note } => {
            run.say(note);
            run.agreed_on = Some(planned);
            run.then(Next::Done)
        }
        AgreementStatus::NotYet { streak, note } => {
            run.say(note);
            run.phase = Phase::Agreeing { since, streak };
            run.after_pool_look(ROUND_INTERVAL, Next::Wait, now)
        }
        AgreementStatus::GiveUp(finding) => run.end(Outcome::Failed, [finding]),
    })
}
