//! Runs the checks again before each further hop and after each long wait. The plan was made hours or days ago.

use std::ops::ControlFlow;

use stepup_core::{
    base::{Outcome, Result},
    checks,
    checks::PreflightStatus,
    execute::{control, control_plane, health},
    request,
    rollout::settling::Occasion,
    state::{Next, Run, Stage},
};
use stepup_step::{Deployment, Event, Work};
use stepup_survey::{Refreshed, Survey};

pub async fn handle(deployment: &Deployment, event: Event) -> Result<Run> {
    let request = request::parse_again(&event.request, &event.run.home()?)?;
    let Work { mut run, now, mut plan, ledger, records, .. } = Work::open(deployment, event).await?;
    run.stage = Stage::Gating;
    if run.ending.is_some() {
        return Ok(run.then(Next::Report));
    }
    let reader = deployment.reader(&run).await?;
    let mut survey = match Survey::take(&reader, &request, &ledger.journal, now).await? {
        ControlFlow::Continue(survey) => survey,
        ControlFlow::Break(ending) => return Ok(run.end(Outcome::Blocked, ending.findings)),
    };

    if let Some(signal) = records.calendar_override(request.direction).await? {
        control::override_calendar(&mut survey.controls, &signal);
    }
    control_plane::stop_if_rolled_back(&mut run, plan.direction, &survey.cluster_updates);
    if run.ending.is_some() {
        return Ok(run.then(Next::Report));
    }
    survey.forget_cured(&mut plan, run.node_rolls.unwrap_or(request.node_rolls), &ledger.journal).await?;
    // What speaks against the next hop is no reason to leave this one half made.
    let mut rest = checks::rest_of_leg(&plan, &run, &ledger.journal);
    let refreshed = if rest.is_none() {
        survey.refresh_insights(&mut run).await?
    } else {
        ControlFlow::Continue(Refreshed::default())
    };
    let insights = match refreshed {
        ControlFlow::Continue(insights) => insights,
        ControlFlow::Break(wait) => return Ok(run.after(wait, Next::Wait)),
    };
    let (checked, leg) = match &mut rest {
        Some(rest) => (rest, 1),
        None => (&mut plan, run.leg),
    };
    let mut watcher = records.required_watcher().await?;
    (survey.new_nodes_since, survey.started_at) = (watcher.watch.began_at, run.root.started_at);
    let applications = survey.preflight(checked, leg, insights, &deployment.settings.operator_role).await?;

    let suspects = watcher.watch.observe(&applications, &checked.controls, now);
    let health = watcher.watch.judge(&suspects, Occasion::Gate, now);
    watcher.save(&records).await?;
    if let ControlFlow::Break(wait) = health::stop_if_bad(&mut run, health) {
        return Ok(run.after(wait, Next::Wait));
    }
    if run.ending.is_some() {
        return Ok(run.then(Next::Report));
    }

    let verdict = checks::preflight_status(&mut run, checked, now);
    if let PreflightStatus::LookAgain(wait) = verdict {
        return Ok(run.after(wait, Next::Wait));
    }
    if let Some(rest) = rest {
        plan.learn_from(run.leg, rest);
    }
    records.put_plan(&plan).await?;
    if verdict == PreflightStatus::Blocked {
        return Ok(run.end(Outcome::Blocked, []));
    }
    run.say(format!("The checks pass for {}.", plan.version_of(run.leg)?));
    Ok(control::start(run, &plan, now))
}
