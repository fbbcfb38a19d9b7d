//! Playing a scenario from start to end: its runs, the events that start them, and the people who answer them.

use std::collections::{BTreeMap, VecDeque};

use serde::Deserialize;
use serde_json::Value;
use stepup_core::{
    base::ClusterArn,
    fleet::{ClusterRecord, RolloutResult},
    report::result::RunResult,
    request::fleet::is_for_a_fleet,
    request::follows_an_abort,
    state::ApprovalStatus,
};
use stepup_page::{Links, Origin};
use stepup_sim::{Deed, Functions, Person, Record, Runner, Scenario, Simulator, Step};

use crate::{
    DeploymentClient, FLEET_MACHINE, Failure, InProcess, UPGRADE_MACHINE, in_process::config, runner, sign_in,
};

/// The state in which a run sleeps until it is answered.
const ASKING: &str = "Wait for approval";
/// The same for a rollout.
const STAGE_ASKING: &str = "Wait for the stage's approval";

pub struct Rehearsal {
    pub about: String,
    /// With the result of the last run to start, not counting the cleanup that follows an abort.
    pub record: Record,
    pub steps: Vec<Step>,
    /// The plan as that run stored it, if it got that far.
    pub plan: Option<Value>,
    /// The same for its report, which unlike its result is never cut short.
    pub report: Option<Value>,
    /// Which of the shipped permissions were needed.
    pub permissions: BTreeMap<String, bool>,
    /// In a rollout, the report of each cluster's last run.
    pub cluster_reports: Vec<(ClusterArn, RunResult)>,
}

enum Cue {
    Event(Value),
    Person(Person),
}

impl Rehearsal {
    pub async fn of(scenario: Scenario) -> Result<Self, Failure> {
        let simulator = Simulator::start(scenario.clone()).await?;
        Self::on(&simulator, &mut runner(&simulator, InProcess::new(&simulator)?)?, &scenario).await
    }

    /// Plays `scenario` on the simulator that was started from it.
    pub async fn on(
        simulator: &Simulator,
        runner: &mut Runner<impl Functions>,
        scenario: &Scenario,
    ) -> Result<Self, Failure> {
        let Scenario { about, request, fleet, deliveries, people, then_run_again, .. } = scenario;
        let (machine, request) = fleet.as_ref().map_or((UPGRADE_MACHINE, request), |fleet| (FLEET_MACHINE, fleet));
        let approver = people.iter().find(|person| person.second.is_none());
        let events = deliveries.iter().map(|it| (it.second, Cue::Event(it.event.clone())));
        let mut cues: Vec<_> =
            events.chain(people.iter().filter_map(|it| Some((it.second?, Cue::Person(it.clone()))))).collect();
        cues.sort_by_key(|(second, _)| *second);

        if deliveries.is_empty() {
            runner.start(machine, request.clone())?;
        }
        play(simulator, runner, cues.into(), approver).await?;
        if *then_run_again {
            simulator.calm();
            runner.start(machine, request.clone())?;
            play(simulator, runner, VecDeque::new(), approver).await?;
        }

        let no_run = || Failure::Scenario("deliveries: none of them started a run".to_owned());
        let was_asked_for = |run: &_| runner.arn(*run).is_some_and(|arn| !follows_an_abort(&arn.into()));
        let last =
            if fleet.is_some() { runner.rollouts().pop() } else { runner.runs().into_iter().rfind(was_asked_for) };
        let record = runner.record(last.ok_or_else(no_run)?);
        let folder = record.result["reportUri"].as_str().and_then(|uri| uri.strip_suffix("report.json"));
        let [plan, report] = ["plan", "report"].map(|name| simulator.object(&format!("{}{name}.json", folder?)));
        let report_of = |cluster: ClusterRecord| {
            Some((cluster.arn, RunResult::deserialize(simulator.object(&cluster.report_uri?)?).ok()?))
        };
        let rollout = report.as_ref().and_then(|report| RolloutResult::deserialize(report).ok());
        let cluster_reports = rollout.into_iter().flat_map(|it| it.clusters).filter_map(report_of).collect();
        Ok(Self {
            cluster_reports,
            about: about.clone(),
            record,
            steps: runner.steps().to_vec(),
            plan,
            report,
            permissions: simulator.permissions(),
        })
    }

    /// `None` unless it was a rollout that ended with a result.
    pub fn rollout(&self) -> Option<RolloutResult> {
        RolloutResult::deserialize(self.report.as_ref().unwrap_or(&self.record.result)).ok()
    }

    /// A rollout's page, which links its clusters' in `folder`, and those by their file names.
    pub fn rollout_pages(&self, folder: &str) -> Result<(String, BTreeMap<String, String>), Failure> {
        let rollout = self.rollout().ok_or_else(|| Failure::NoReport("the rehearsal".to_owned()))?;
        let page =
            |(arn, result): &(_, _)| Ok((stepup_page::page_name(arn), stepup_page::render(result, Origin::Rehearsal)?));
        let pages = self.cluster_reports.iter().map(page).collect::<Result<_, _>>().map_err(Failure::Deployment)?;
        Ok((stepup_page::render_rollout(&rollout, Links::Folder(folder)).map_err(Failure::Deployment)?, pages))
    }

    /// The page that the run stored, marked as simulated.
    pub fn page(&self) -> Result<String, Failure> {
        let result = RunResult::deserialize(self.report.as_ref().unwrap_or(&self.record.result));
        let result = result.map_err(|_| Failure::NoReport("the rehearsal".to_owned()))?;
        stepup_page::render(&result, Origin::Rehearsal).map_err(Failure::Deployment)
    }
}

async fn play(
    simulator: &Simulator,
    runner: &mut Runner<impl Functions>,
    mut cues: VecDeque<(u32, Cue)>,
    approver: Option<&Person>,
) -> Result<(), Failure> {
    loop {
        let due = runner.next_due();
        if let Some((second, cue)) = cues.pop_front_if(|(second, _)| due.is_none_or(|due| due > u64::from(*second))) {
            runner.run_until(second.into()).await;
            match cue {
                Cue::Event(event) => runner.deliver("start", event),
                Cue::Person(person) => act(simulator, runner, &person).await?,
            }
            continue;
        }
        match (runner.step().await, approver) {
            (None, _) => return Ok(()),
            (Some(state), Some(person)) if state == ASKING => act_on_run(simulator, person).await?,
            (Some(state), Some(person)) if state == STAGE_ASKING => act_on_rollout(simulator, person).await?,
            _ => {}
        }
    }
}

/// As with `stepup approve`, `reject` and `stop`, or their `fleet` forms. Whoever finds nothing to answer does nothing.
pub async fn act(simulator: &Simulator, runner: &mut Runner<impl Functions>, person: &Person) -> Result<(), Failure> {
    let (request, rollouts) = (Value::from(person.request.clone()), runner.rollouts());
    match person.does {
        Deed::Start => {
            runner.start(if is_for_a_fleet(&request) { FLEET_MACHINE } else { UPGRADE_MACHINE }, request)?;
        }
        Deed::StartNow => {
            drop(client(simulator).await?.start_now(&request, person.reason.clone().unwrap_or_default()).await?)
        }
        Deed::Resume if rollouts.is_empty() => {
            let client = client(simulator).await?;
            let cluster = crate::cluster_named(&simulator.cluster_arn(), &client.caller.home)?;
            runner.start(UPGRADE_MACHINE, client.request_to_resume(&cluster, None).await?)?;
        }
        Deed::Resume => {
            let client = client(simulator).await?;
            runner.start(FLEET_MACHINE, client.rollout_to_resume(None).await?.request_to_resume().await?)?;
        }
        Deed::Abort => {
            for execution in if rollouts.is_empty() { runner.runs() } else { rollouts } {
                runner.abort(execution);
            }
        }
        Deed::Stop | Deed::Approve | Deed::Reject if rollouts.is_empty() => act_on_run(simulator, person).await?,
        Deed::Stop | Deed::Approve | Deed::Reject => act_on_rollout(simulator, person).await?,
    }
    Ok(())
}

async fn client(simulator: &Simulator) -> Result<DeploymentClient, Failure> {
    let caller = sign_in(config(simulator, stepup_sim::PERSON_ACCESS_KEY_ID)).await?;
    Ok(DeploymentClient::find(caller, stepup_sim::STACK).await?.at(simulator.now()))
}

/// `None` for a stop.
fn decision_of(person: &Person) -> Option<ApprovalStatus> {
    match person.does {
        Deed::Approve => Some(ApprovalStatus::Approved),
        Deed::Reject => Some(ApprovalStatus::Rejected),
        _ => None,
    }
}

async fn act_on_run(simulator: &Simulator, person: &Person) -> Result<(), Failure> {
    let (cluster, client) = (simulator.cluster_arn(), client(simulator).await?);
    let deed = async {
        let run = client.holder(&crate::cluster_named(&cluster, &client.caller.home)?).await?;
        match decision_of(person) {
            Some(decision) => run.rule(run.ask().await?, decision, person.reason.clone()).await.map(drop),
            None => run.stop(person.reason.clone()).await.map(drop),
        }
    };
    match deed.await {
        Err(Failure::NotRunning(_) | Failure::CleaningUp(_) | Failure::NotAsking(_)) => Ok(()),
        done => done,
    }
}

async fn act_on_rollout(simulator: &Simulator, person: &Person) -> Result<(), Failure> {
    let deed = async {
        let client = client(simulator).await?;
        let rollout = client.rollout(None).await?;
        match decision_of(person) {
            Some(decision) => rollout.decide(rollout.ask().await?, decision, person.reason.clone()).await.map(drop),
            None => rollout.stop(person.reason.clone()).await,
        }
    };
    match deed.await {
        Err(Failure::NoRollout | Failure::RolloutState(_) | Failure::SeveralRollouts(_)) => Ok(()),
        // A fault may have been meant for a function. A person who is throttled is asked again at the next wait.
        Err(Failure::Deployment(error)) if error.may_pass() => Ok(()),
        done => done,
    }
}
