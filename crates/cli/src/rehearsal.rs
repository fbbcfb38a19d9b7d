//! Playing a scenario from start to end: its runs, the events that start them, and the people who answer them.

use std::collections::{BTreeMap, VecDeque};

use serde::Deserialize;
use serde_json::Value;
use stepup_core::{report::result::RunResult, request::follows_an_abort, state::ApprovalStatus};
use stepup_page::Origin;
use stepup_sim::{Deed, Functions, Person, Record, Runner, Scenario, Simulator, Step};

use crate::{DeploymentClient, Failure, InProcess, UPGRADE_MACHINE, in_process::config, runner, sign_in};

/// The state in which a run sleeps until it is answered.
const ASKING: &str = "Wait for approval";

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
        let Scenario { about, request, deliveries, people, then_run_again, .. } = scenario;
        let approver = people.iter().find(|person| person.second.is_none());
        let events = deliveries.iter().map(|it| (it.second, Cue::Event(it.event.clone())));
        let mut cues: Vec<_> =
            events.chain(people.iter().filter_map(|it| Some((it.second?, Cue::Person(it.clone()))))).collect();
        cues.sort_by_key(|(second, _)| *second);

        if deliveries.is_empty() {
            runner.start(UPGRADE_MACHINE, request.clone())?;
        }
        play(simulator, runner, cues.into(), approver).await?;
        if *then_run_again {
            simulator.calm();
            runner.start(UPGRADE_MACHINE, request.clone())?;
            play(simulator, runner, VecDeque::new(), approver).await?;
        }

        let no_run = || Failure::Scenario("deliveries: none of them started a run".to_owned());
        let was_asked_for = |run: &_| runner.arn(*run).is_some_and(|arn| !follows_an_abort(&arn.into()));
        let record = runner.record(runner.runs().into_iter().rfind(was_asked_for).ok_or_else(no_run)?);
        let folder = record.result["reportUri"].as_str().and_then(|uri| uri.strip_suffix("report.json"));
        let [plan, report] = ["plan", "report"].map(|name| simulator.object(&format!("{}{name}.json", folder?)));
        Ok(Self {
            about: about.clone(),
            record,
            steps: runner.steps().to_vec(),
            plan,
            report,
            permissions: simulator.permissions(),
        })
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
            (Some(state), Some(person)) if state == ASKING => act(simulator, runner, person).await?,
            _ => {}
        }
    }
}

/// As with `stepup approve`, `reject` and `stop`. Whoever finds nothing to answer does nothing.
pub async fn act(
    simulator: &Simulator,
    runner: &mut Runner<impl Functions>,
    Person { does, reason, request, .. }: &Person,
) -> Result<(), Failure> {
    let decision = match does {
        Deed::Start => return Ok(runner.start(UPGRADE_MACHINE, request.clone().into()).map(drop)?),
        Deed::Abort => {
            for run in runner.runs() {
                runner.abort(run);
            }
            return Ok(());
        }
        Deed::Stop | Deed::StartNow => None,
        Deed::Approve => Some(ApprovalStatus::Approved),
        Deed::Reject => Some(ApprovalStatus::Rejected),
    };
    let caller = sign_in(config(simulator, stepup_sim::PERSON_ACCESS_KEY_ID)).await?;
    let cluster = crate::cluster_named(&simulator.cluster_arn(), &caller.home)?;
    let client = DeploymentClient::find(caller, stepup_sim::STACK).await?.at(simulator.now());
    if *does == Deed::StartNow {
        return client.start_now(&request.clone().into(), reason.clone().unwrap_or_default()).await.map(drop);
    }
    let deed = async {
        let run = client.holder(&cluster).await?;
        match decision {
            Some(decision) => run.rule(run.ask().await?, decision, reason.clone()).await.map(drop),
            None => run.stop(reason.clone()).await.map(drop),
        }
    };
    match deed.await {
        Err(Failure::NotRunning(_) | Failure::CleaningUp(_) | Failure::NotAsking(_)) => Ok(()),
        done => done,
    }
}
