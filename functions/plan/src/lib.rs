//! Validates the request, takes the lock, waits for what is under way, makes the plan and checks it.

use std::{
    collections::BTreeSet,
    ops::ControlFlow::{Break, Continue},
};

use jiff::Timestamp;
use stepup_core::{
    base::{Class, Finding, Outcome, Result},
    checks::{self, PreflightStatus},
    execute::{
        cleanup, control, hooks, publishing, stack_update,
        start::{self, Arrival, Preamble},
        tracking, trial_change_sets,
    },
    planner::{Route, rollback},
    request,
    request::{Mode, Request},
    state::{Ending, Journal, Next, Plan, Run, Stage, Watch},
};
use stepup_step::{Access, Deployment, Event, Records};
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
    let lock = records.acquire_lock(request.mode, now).await?;
    let mut run = match start::after_lock(run, request.mode, lock) {
        Continue(run) => run,
        Break(run) => return Ok(run),
    };
    control::stop_if_asked(&mut run, records.stop_signal().await?.as_ref());
    if run.ending.is_some() {
        return Ok(run.then(Next::Report));
    }
    let reader = deployment.reader(&run).await?;
    Planning { deployment, reader, records, request, now }.run(run).await
}

struct Planning<'a> {
    deployment: &'a Deployment,
    reader: Access,
    records: Records,
    request: Request,
    now: Timestamp,
}

impl Planning<'_> {
    async fn run(&self, mut run: Run) -> Result<Run> {
        let Self { reader, records, request, now, .. } = self;
        let mut ledger = records.ledger().await?;
        let mut survey = match Survey::take(reader, request, &ledger.journal, *now).await? {
            Continue(survey) => survey,
            Break(Ending { outcome, findings }) => return Ok(run.end(outcome, findings)),
        };
        survey.started_at = run.root.started_at;
        start::warn_of_support(&mut run, request, &survey.snapshot.cluster, &survey.versions, *now);
        let own_bucket = |bucket: &str| (bucket == self.deployment.settings.bucket).then(|| self.deployment.store());
        survey.proven = match stepup_survey::read_proven(request, own_bucket).await? {
            Continue(proven) => proven,
            Break(mistake) => return Ok(run.end(Outcome::Invalid, [mistake])),
        };
        if run.node_rolls.is_none()
            && let Some(watch) = records.watch().await?
            && watch.run != run.root.execution
        {
            survey.recall(watch, &ledger.journal);
        }
        let signal = records.calendar_override(request.direction).await?;
        let overridden = signal.map(|signal| control::override_calendar(&mut survey.controls, &signal));
        if !survey.controls.publishes_versions {
            match reader.has_published().await {
                // The first release's roles need not be able to read them, and must go on working.
                Err(error) if error.class == Class::AccessDenied => run.warn(publishing::unreadable(&error)),
                found => survey.controls.publishes_versions = found?,
            }
        }
        run.publishes_versions = survey.controls.publishes_versions && request.mode == Mode::Upgrade;
        let (is_first_look, from) = (run.from_version.is_none(), survey.snapshot.cluster.version);
        let first_seen = *run.from_version.get_or_insert(from);
        // A run that EKS has sent back to let its groups catch up keeps its target, and what it has done.
        let earlier = if run.node_rolls.is_some() { Some(records.required_plan().await?) } else { None };
        let (route, limit) = match (&earlier, survey.route(first_seen, &ledger.journal)) {
            (Some(earlier), _) => (Route { from, target: earlier.target.max(from) }, None),
            (None, Ok(route)) => route,
            (None, Err(Ending { outcome, findings })) => return Ok(run.end(outcome, findings)),
        };

        if request.mode == Mode::Upgrade && is_first_look {
            run = match cleanup::before_planning(run, &survey.controls, &ledger.journal) {
                Continue(run) => run,
                Break(run) => return Ok(run),
            };
        }
        let (route, bar) = rollback::bar(route, request, &run.root.execution, &ledger.journal, survey.last_hop());
        if bar.as_ref().is_some_and(Finding::is_blocker) {
            return Ok(run.end(Outcome::Blocked, bar));
        }
        let under_way = survey.updates_under_way(&ledger.journal).await?;
        if request.mode == Mode::Upgrade {
            let (snapshot, cluster_updates) = (&survey.snapshot, survey.cluster_updates.as_slice());
            let found = Arrival { snapshot, cluster_updates, under_way: &under_way, now: *now };
            let next = start::take_over(run, request, &mut ledger.journal, found);
            records.save(&mut ledger).await?;
            run = match next {
                Continue(run) => run,
                Break(run) => return Ok(run),
            };
        }
        let notes = under_way
            .iter()
            .map(|(change, _)| tracking::not_awaited(change))
            .chain(limit)
            .chain(bar)
            .chain(overridden)
            .collect();
        self.plan(run, &survey, route, &ledger.journal, Preamble { earlier, notes }).await
    }

    async fn missing_hooks(&self, survey: &Survey<'_>, plan: &Plan) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        if plan.legs.is_empty() {
            return Ok(findings);
        }
        for function in BTreeSet::from_iter(survey.controls.hooks.iter().map(|hook| &hook.function)) {
            match self.deployment.hooks().dry_run(function).await {
                Err(error) if error.is_refusal() => findings.push(hooks::missing(function, &error)),
                checked => checked?,
            }
        }
        Ok(findings)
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
            Continue(Refreshed::default())
        };
        let insights = match refreshed {
            Continue(insights) => insights,
            Break(wait) => return Ok(run.after(wait, Next::Wait)),
        };
        let mut plan = match survey.draft(route, run.node_rolls.unwrap_or(self.request.node_rolls), journal).await? {
            Continue(Draft { busy_stack: Some(stack), .. }) if self.request.mode == Mode::Upgrade => {
                return Ok(stack_update::wait_for(run, &stack, self.now));
            }
            Continue(Draft { mut plan, roots, .. }) => {
                plan.findings
                    .extend(roots.iter().filter_map(|it| it.check_service_role(&self.deployment.settings.stack_roles)));
                if self.request.mode == Mode::DryRun {
                    plan.findings.extend(trial_change_sets::not_tried(&plan));
                }
                plan.findings.extend(self.missing_hooks(survey, &plan).await?);
                preamble.add_to(plan, run.leg)
            }
            Break(Ending { outcome, findings }) => return Ok(run.end(outcome, findings)),
        };
        let applications =
            survey.preflight(&mut plan, run.leg, insights, &self.deployment.settings.operator_role).await?;
        if let PreflightStatus::LookAgain(wait) = checks::preflight_status(&mut run, &mut plan, self.now) {
            return Ok(run.after(wait, Next::Wait));
        }
        self.records.put_plan(&plan).await?;
        if start::needs_baseline(&run, &plan, self.request.mode) {
            self.records.put_watch(&Watch::start(&run.root.execution, &applications, self.now)).await?;
        }
        Ok(start::after_planning(run, &plan, self.request.mode, self.now))
    }
}
