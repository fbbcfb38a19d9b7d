//! Validates the request, takes the lock, adopts what is under way, reads the cluster and makes the plan.

mod gather;

use jiff::Timestamp;
use stepup_core::{
    error::Result,
    finding::{Code, Finding},
    follow,
    journal::Journal,
    plan::{self, Inputs, Plan, Route},
    request::{self, Mode, Request},
    result::Outcome,
    run::{Ending, Next, Run, Stage},
    text::counted,
};
use stepup_step::{Access, Acquisition, Deployment, Event, Records};

use self::gather::Survey;

pub async fn handle(deployment: &Deployment, Event { now, mut run, request, .. }: Event) -> Result<Run> {
    let request = match request::parse(&request, &run.home()?) {
        Ok(request) => request,
        Err(mistakes) => return Ok(run.end(Outcome::Invalid, mistakes)),
    };
    (run.cluster, run.stage) = (Some(request.cluster.clone()), Stage::Planning);
    let records = deployment.records(&run)?;
    let lock = match request.mode {
        Mode::Upgrade => records.acquire_lock(now).await?,
        Mode::DryRun => Acquisition::Held,
    };
    match lock {
        Acquisition::Held => Planning { reader: deployment.reader(&run).await?, records, request, now }.run(run).await,
        Acquisition::After(wait, holder) => {
            run.say(format!(
                "Run {} has only just ended. Waiting until none of its steps can be running.",
                holder.name()
            ));
            Ok(run.after(wait, Next::Wait))
        }
        Acquisition::Busy(holder) => {
            let message = format!("Another run has the cluster: {holder}.");
            Ok(run.end(Outcome::Busy, [Code::ClusterBusy.blocker("run", message, "Let it finish, or stop it.")]))
        }
    }
}

struct Planning {
    reader: Access,
    records: Records,
    request: Request,
    now: Timestamp,
}

impl Planning {
    async fn run(&self, mut run: Run) -> Result<Run> {
        let Self { reader, records, request, now } = self;
        let Some(survey) = gather::survey(reader).await? else {
            // The list only improves the hint, so the request is invalid with or without it.
            let neighbours = reader.eks.cluster_names().await.ok();
            return Ok(run.end(Outcome::Invalid, [plan::unknown_cluster(&request.cluster, neighbours.as_deref())]));
        };
        let first_seen = *run.from_version.get_or_insert(survey.snapshot.cluster.version);
        let route = match Route::choose(request, &survey.snapshot, &survey.versions, first_seen) {
            Ok(route) => route,
            Err(Ending { outcome, findings }) => return Ok(run.end(outcome, findings)),
        };

        let mut ledger = records.ledger().await?;
        let under_way = gather::updates_under_way(reader, &survey, &ledger.journal).await?;
        if request.mode == Mode::Upgrade {
            follow::adopt(&mut ledger.journal, &run.root.execution, &survey.snapshot, &under_way, *now);
            records.save(&mut ledger).await?;
            let adopted = ledger.journal.of(&run.root.execution).find(|entry| entry.is_under_way()).cloned();
            if let Some(adopted) = adopted {
                run.say(format!("Following what is already under way before planning: {}.", adopted.change));
                return Ok(run.hand_over(Stage::Adopting));
            }
        }

        let mut plan = match self.plan(route, &survey, &ledger.journal).await? {
            Ok(plan) => plan,
            Err(mistakes) => return Ok(run.end(Outcome::Invalid, mistakes)),
        };
        plan.findings.extend(under_way.iter().map(|(change, _)| follow::not_awaited(change)));
        records.put_plan(&plan).await?;
        Ok(set_off(run, &plan, request.mode))
    }

    async fn plan(&self, route: Route, survey: &Survey, journal: &Journal) -> Result<Result<Plan, Vec<Finding>>> {
        let (request, now) = (&self.request, self.now);
        let Survey { snapshot, cluster_updates, .. } = survey;
        let offers = &gather::offers(&self.reader, request, route, snapshot, now).await?;
        let mut planned = plan::plan(Inputs { request, route, snapshot, offers, journal, cluster_updates, now });
        if let Ok(plan) = &mut planned {
            for resource in plan.resources() {
                if let Some(tags) = snapshot.tags(&resource)
                    && let Some(owner) = self.reader.account.owner(&resource, tags).await?
                {
                    plan.respect(&resource, &owner, request);
                }
            }
        }
        Ok(planned)
    }
}

fn set_off(mut run: Run, plan: &Plan, mode: Mode) -> Run {
    run.say(format!("Planned {} to reach {}.", counted(plan.changes().count(), "change"), plan.target));
    match mode {
        _ if plan.is_blocked() => run.end(Outcome::Blocked, []),
        _ if plan.legs.is_empty() => run.then(Next::Report),
        Mode::DryRun => run.end(Outcome::Planned, []),
        Mode::Upgrade => run.hand_over(Stage::ControlPlane),
    }
}
