//! Validates the request, takes the lock, waits for what is under way, makes the plan and checks it.

use jiff::Timestamp;
use stepup_core::{
    base::{Code, Finding, Outcome, Result, text::counted},
    checks::PreflightStatus,
    cluster::Resource,
    execute::{control, stack_update, tracking, trial_change_sets},
    planner::{Route, rollback},
    request,
    request::{Mode, Request},
    state::{Ending, Journal, Next, Plan, Run, Stage},
};
use stepup_step::{Access, Acquisition, Deployment, Event, Records, Settings};
use stepup_survey::{Draft, Refreshed, Survey};

pub async fn handle(deployment: &Deployment, Event { now, mut run, request, .. }: Event) -> Result<Run> {
    let request = match request::parse(&request, &run.home()?) {
        Ok(request) => request,
        Err(mistakes) => return Ok(run.end(Outcome::Invalid, mistakes)),
    };
    let execution = deployment.executions().describe(&run.root.execution).await?;
    if let Some(mistake) = execution.and_then(|it| request::check_text(&it.input_text)) {
        return Ok(run.end(Outcome::Invalid, [mistake]));
    }
    if let Some(refusal) = rollback::unasked(&request, &run.root.execution) {
        return Ok(run.end(Outcome::Invalid, [refusal]));
    }
    (run.cluster, run.stage) = (Some(request.cluster.clone()), Stage::Planning);
    let records = deployment.records(&run)?;
    let lock = match request.mode {
        Mode::Upgrade => records.acquire_lock(now).await?,
        Mode::DryRun => Acquisition::Held,
    };
    match lock {
        Acquisition::Held => {
            control::stop_if_asked(&mut run, records.stop_signal().await?.as_ref());
            if run.ending.is_some() {
                return Ok(run.then(Next::Report));
            }
            let (reader, settings) = (deployment.reader(&run).await?, &deployment.settings);
            Planning { reader, records, request, settings, now }.run(run).await
        }
        Acquisition::After(wait, holder) => {
            run.say(format!(
                "Run {} has only just ended. Waiting until none of its steps can be running.",
                holder.name()
            ));
            Ok(run.after(wait, Next::Wait))
        }
        Acquisition::Busy(holder) => {
            let message = format!("Another run holds the cluster's lock: {holder}.");
            Ok(run.end(Outcome::Busy, [Code::ClusterBusy.blocker("run", message, "Let it finish, or stop it.")]))
        }
    }
}

struct Planning<'a> {
    reader: Access,
    records: Records,
    request: Request,
    settings: &'a Settings,
    now: Timestamp,
}

impl Planning<'_> {
    async fn run(&self, mut run: Run) -> Result<Run> {
        let Self { reader, records, request, now, .. } = self;
        let mut ledger = records.ledger().await?;
        let survey = match Survey::take(reader, request, &ledger.journal, *now).await? {
            Ok(survey) => survey,
            Err(Ending { outcome, findings }) => return Ok(run.end(outcome, findings)),
        };
        let (is_first_look, from) = (run.from_version.is_none(), survey.snapshot.cluster.version);
        let first_seen = *run.from_version.get_or_insert(from);
        // A run that EKS has sent back to let its groups catch up keeps its target, and what it has done.
        let earlier = if run.node_rolls.is_some() { Some(records.required_plan().await?) } else { None };
        let (route, limit) = match (&earlier, survey.route(first_seen)) {
            (Some(earlier), _) => (Route { from, target: earlier.target.max(from) }, None),
            (None, Ok(route)) => route,
            (None, Err(Ending { outcome, findings })) => return Ok(run.end(outcome, findings)),
        };

        if request.mode == Mode::Upgrade && is_first_look && ledger.journal.debts.need_sweeping() {
            run.stage = Stage::Sweeping;
            return Ok(run.then(Next::Report));
        }
        let (route, bar) = rollback::bar(route, request, &run.root.execution, &ledger.journal, survey.last_hop());
        if bar.as_ref().is_some_and(Finding::is_blocker) {
            return Ok(run.end(Outcome::Blocked, bar));
        }
        let under_way = survey.updates_under_way(&ledger.journal).await?;
        if request.mode == Mode::Upgrade {
            rollback::lift_bar(&mut ledger.journal, request, &run.root.execution, from);
            ledger.journal.debts.restart_surges(*now);
            ledger.journal.note_past_updates(&Resource::ControlPlane, &survey.cluster_updates, run.root.started_at);
            tracking::resume_tracking(&mut ledger.journal, &run.root.execution, &survey.snapshot, &under_way, *now);
            records.save(&mut ledger).await?;
            let adopted = ledger.journal.of(&run.root.execution).find(|entry| entry.is_under_way()).cloned();
            if let Some(adopted) = adopted {
                run.say(format!("Following what is already under way before planning: {}.", adopted.change));
                return Ok(run.hand_over(Stage::Adopting));
            }
        }
        let notes = under_way.iter().map(|(change, _)| tracking::not_awaited(change)).chain(limit).chain(bar).collect();
        self.plan(run, &survey, route, &ledger.journal, Preamble { earlier, notes }).await
    }

    async fn plan(
        &self,
        mut run: Run,
        survey: &Survey<'_>,
        route: Route,
        journal: &Journal,
        preamble: Preamble,
    ) -> Result<Run> {
        let refreshed = if route.target != route.from {
            survey.refresh_insights(&mut run).await?
        } else {
            Ok(Refreshed::default())
        };
        let insights = match refreshed {
            Ok(insights) => insights,
            Err(wait) => return Ok(run.after(wait, Next::Wait)),
        };
        let mut plan = match survey.draft(route, run.node_rolls.unwrap_or(self.request.node_rolls), journal).await? {
            Ok(Draft { busy_stack: Some(stack), .. }) if self.request.mode == Mode::Upgrade => {
                return Ok(stack_update::wait_for(run, &stack, self.now));
            }
            Ok(Draft { mut plan, roots, .. }) => {
                plan.findings.extend(roots.iter().filter_map(|it| it.check_service_role(&self.settings.stack_roles)));
                if self.request.mode == Mode::DryRun {
                    plan.findings.extend(trial_change_sets::not_tried(&plan));
                }
                preamble.lead(plan, run.leg)
            }
            Err(mistakes) => return Ok(run.end(Outcome::Invalid, mistakes)),
        };
        run.waiting_since = None;
        let ahead = (&mut plan, run.leg);
        if let PreflightStatus::LookAgain(wait) =
            survey.preflight(&mut run, ahead, insights, &self.settings.operator_role).await?
        {
            return Ok(run.after(wait, Next::Wait));
        }
        self.records.put_plan(&plan).await?;
        Ok(set_off(run, &plan, self.request.mode, self.now))
    }
}

/// What is known before the plan is made, and belongs in it.
struct Preamble {
    earlier: Option<Plan>,
    notes: Vec<Finding>,
}

impl Preamble {
    fn lead(self, mut plan: Plan, leg: usize) -> Plan {
        plan.findings.extend(self.notes);
        let Some(earlier) = self.earlier else { return plan };
        plan.note_catch_up("EKS refused a hop while they were behind");
        earlier.continued_by(leg, plan)
    }
}

fn set_off(mut run: Run, plan: &Plan, mode: Mode, now: Timestamp) -> Run {
    let ahead = plan.ahead(run.leg);
    run.say(format!("Planned {} to reach {}.", counted(ahead.changes().count(), "change"), plan.target));
    match mode {
        _ if plan.is_blocked() => run.end(Outcome::Blocked, []),
        _ if ahead.is_empty() => run.then(Next::Report),
        Mode::DryRun => run.end(Outcome::Planned, []),
        Mode::Upgrade => control::start(run, plan, now),
    }
}
