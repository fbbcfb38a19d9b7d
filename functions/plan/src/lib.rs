//! Validates the request, takes the lock, adopts what is under way, reads the cluster and makes the plan.

mod gather;
mod images;
mod stacks;

use jiff::Timestamp;
use stepup_core::{
    error::Result,
    finding::Code,
    follow,
    plan::{self, Inputs, Plan, Route},
    request::{self, Mode, Request},
    result::Outcome,
    run::{Ending, Next, Run, Stage},
    stack::Nest,
    stacking,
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
        let is_first_look = run.from_version.is_none();
        let first_seen = *run.from_version.get_or_insert(survey.snapshot.cluster.version);
        let route = match Route::choose(request, &survey.snapshot, &survey.versions, first_seen) {
            Ok(route) => route,
            Err(Ending { outcome, findings }) => return Ok(run.end(outcome, findings)),
        };

        let mut ledger = records.ledger().await?;
        if request.mode == Mode::Upgrade && is_first_look && ledger.journal.debts.need_sweeping() {
            run.stage = Stage::Sweeping;
            return Ok(run.then(Next::Report));
        }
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

        let Survey { snapshot, cluster_updates, .. } = &survey;
        let (journal, now) = (&ledger.journal, *now);
        let offers = &gather::offers(reader, request, route, snapshot, journal, now).await?;
        let mut plan = match plan::plan(Inputs { request, route, snapshot, offers, journal, cluster_updates, now }) {
            Ok(plan) => plan,
            Err(mistakes) => return Ok(run.end(Outcome::Invalid, mistakes)),
        };
        plan.owners = stacks::owners(reader, &plan, request, snapshot).await?;
        let stacks = stacks::read(reader, &plan, snapshot, journal).await?;
        if let Some(busy) = stacks.nests.values().find_map(Nest::busy).filter(|_| request.mode == Mode::Upgrade) {
            return Ok(stacking::wait_for(run, busy, now));
        }
        run.waiting_since = None;
        plan.go_through(stacks);
        plan.findings.extend(under_way.iter().map(|(change, _)| follow::not_awaited(change)));
        records.put_plan(&plan).await?;
        Ok(set_off(run, &plan, request.mode))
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
