//! A deployment's rollouts, as a person reaches them with their own credentials.

use std::{collections::BTreeSet, io::Write};

use serde_json::Value;
use stepup_aws::{End, Execution};
use stepup_core::{
    base::{ExecutionArn, Outcome, StateMachineArn},
    fleet::{Rollout, RolloutProgress, StageApprovalRequest, StageDecision},
    request::{self, fleet},
    state::{ApprovalStatus, Root},
};
use stepup_step::{ROLLOUTS, RolloutRecords};

use super::{
    RolloutView,
    view::{State, how_to_approve},
};
use crate::{
    DeploymentClient, Failure,
    client::{FAILURES_MAX, INTERVAL},
    printable,
};

/// How many of the latest rollouts are asked whether they still run.
const RECENT: usize = 50;

pub struct RolloutClient<'a> {
    client: &'a DeploymentClient,
    root: Root,
}

impl DeploymentClient {
    async fn fleet_machine(&self) -> Result<StateMachineArn, Failure> {
        let outputs = stepup_aws::stack_outputs(&self.caller.config, &self.stack).await.map_err(Failure::Deployment)?;
        let machine = outputs.and_then(|mut outputs| outputs.remove("FleetStateMachineArn"));
        machine.map(Into::into).ok_or_else(|| Failure::NoFleetMachine(self.stack.clone()))
    }

    async fn describe_rollout(&self, execution: &ExecutionArn) -> Result<Option<Execution>, Failure> {
        self.executions().describe(execution).await.map_err(Failure::Deployment)
    }

    /// A request that is wrong starts nothing.
    pub async fn start_rollout(&self, input: &Value) -> Result<RolloutClient<'_>, Failure> {
        fleet::parse(input, &self.caller.home)?;
        let (machine, name) = (self.fleet_machine().await?, request::name_by_hand("rollout", self.now()));
        self.executions().start(&machine, &name, input).await.map_err(Failure::Deployment)?;
        // One that has just been started may not show yet.
        for _ in 0..FAILURES_MAX {
            if let Some(Execution { root, .. }) = self.describe_rollout(&machine.execution(&name)).await? {
                return Ok(RolloutClient { client: self, root });
            }
            tokio::time::sleep(INTERVAL).await;
        }
        Err(Failure::UnknownRun(name))
    }

    /// The rollout of this name, or else the one that is under way, or else the latest.
    pub async fn rollout(&self, name: Option<&str>) -> Result<RolloutClient<'_>, Failure> {
        let (machine, mut running) = (self.fleet_machine().await?, Vec::new());
        if let Some(name) = name
            && let Some(Execution { root, .. }) = self.describe_rollout(&machine.execution(name)).await?
        {
            return Ok(RolloutClient { client: self, root });
        }
        let mut all = self.executions_with(&machine, ROLLOUTS, &["rollout.json", "report.json"]).await?;
        all.retain(|root| name.is_none_or(|name| root.execution.name() == name));
        let reported = self.executions_with(&machine, ROLLOUTS, &["report.json"]).await?;
        for root in all.iter().rev().filter(|root| !reported.contains(root)).take(RECENT) {
            running
                .extend(self.describe_rollout(&root.execution).await?.filter(|it| it.end.is_none()).map(|it| it.root));
        }
        if running.len() > 1 {
            return Err(Failure::SeveralRollouts(
                Vec::from_iter(running.iter().map(|it| it.execution.name())).join(", "),
            ));
        }
        Ok(RolloutClient { client: self, root: running.pop().or(all.pop()).ok_or(Failure::NoRollout)? })
    }

    /// The rollout of this name, or else the latest that could have changed a cluster.
    pub async fn rollout_to_resume(&self, name: Option<&str>) -> Result<RolloutClient<'_>, Failure> {
        if name.is_some() {
            return self.rollout(name).await;
        }
        for root in
            self.executions_with(&self.fleet_machine().await?, ROLLOUTS, &["rollout.json"]).await?.into_iter().rev()
        {
            let candidate = RolloutClient { client: self, root };
            let is_real =
                candidate.stored().await?.is_some_and(|it| it.request().is_ok_and(|request| !request.is_dry_run));
            if is_real && !matches!(candidate.view().await?.outcome(), Some(Outcome::Busy | Outcome::Invalid)) {
                return Ok(candidate);
            }
        }
        Err(Failure::NoRollout)
    }
}

impl RolloutClient<'_> {
    pub fn execution(&self) -> &ExecutionArn {
        &self.root.execution
    }

    fn records(&self) -> RolloutRecords {
        RolloutRecords::new(self.client.store(), &self.root)
    }

    fn is_not(&self, how: &str) -> Failure {
        Failure::RolloutState(format!("{} {how}", self.root.execution.name()))
    }

    async fn stored(&self) -> Result<Option<Rollout>, Failure> {
        Ok(self.records().rollout().await.map_err(Failure::Deployment)?.map(|(rollout, _)| rollout))
    }

    pub async fn view(&self) -> Result<RolloutView, Failure> {
        let state = match self.client.describe_rollout(self.execution()).await? {
            Some(Execution { end: None, root, input, .. }) => {
                State::Running(self.stored().await?.unwrap_or_else(|| Rollout::new(root, input)).progress())
            }
            // Its report outlasts Step Functions' 90 days of history.
            described => {
                match (self.records().report().await.map_err(Failure::Deployment)?, described.and_then(|it| it.end)) {
                    (Some(result), _) | (None, Some(End { rollout_result: Some(result), .. })) => {
                        State::Ended { result: Box::new(result) }
                    }
                    (None, Some(End { status, .. })) => State::CutShort { status },
                    (None, None) => return Err(Failure::NoRollout),
                }
            }
        };
        Ok(RolloutView { execution: self.root.execution.clone(), started_at: self.root.started_at, state })
    }

    /// Returns the rollout's end. It says nothing before that unless `is_narrated`.
    pub async fn watch(&self, is_narrated: bool) -> Result<RolloutView, Failure> {
        let (mut told, mut failures) = (BTreeSet::new(), 0);
        loop {
            match self.view().await {
                Ok(RolloutView { state: State::Running(progress), .. }) => {
                    failures = 0;
                    for line in news(&progress).filter(|line| is_narrated && told.insert(line.clone())) {
                        writeln!(anstream::stdout(), "{}", printable(&line))?;
                    }
                }
                Err(Failure::Deployment(error)) if error.may_pass() && failures < FAILURES_MAX => failures += 1,
                end => return end,
            }
            tokio::time::sleep(INTERVAL).await;
        }
    }

    async fn progress(&self) -> Result<RolloutProgress, Failure> {
        match self.view().await?.state {
            State::Running(progress) => Ok(progress),
            _ => Err(self.is_not("has ended")),
        }
    }

    /// What it is waiting to have approved.
    pub async fn ask(&self) -> Result<StageApprovalRequest, Failure> {
        self.progress().await?.approval.ok_or_else(|| self.is_not("is not waiting for approval"))
    }

    pub async fn decide(
        &self,
        ask: StageApprovalRequest,
        decision: ApprovalStatus,
        reason: Option<String>,
    ) -> Result<StageDecision, Failure> {
        let decision = StageDecision { ask, decision, signal: self.client.signal(self.execution(), reason) };
        self.records().send_decision(&decision).await.map_err(Failure::Deployment)?;
        Ok(decision)
    }

    pub async fn stop(&self, reason: Option<String>) -> Result<(), Failure> {
        self.progress().await?;
        self.records().send_stop(&self.client.signal(self.execution(), reason)).await.map_err(Failure::Deployment)
    }

    /// Its own request, with the target that it had resolved and the versions that its clusters have proved.
    pub async fn request_to_resume(&self) -> Result<Value, Failure> {
        let result = match self.view().await?.state {
            State::Ended { result } => result,
            State::Running(_) => return Err(self.is_not("is still under way")),
            State::CutShort { .. } => return Err(self.is_not("has no report yet: try again in a minute")),
        };
        let input = match self.stored().await? {
            Some(rollout) => rollout.input,
            None => self.client.describe_rollout(self.execution()).await?.ok_or(Failure::NoRollout)?.input,
        };
        let proof = result.report_uri.as_deref().filter(|_| !result.proven.is_empty());
        Ok(fleet::resumed(&input, result.target_version, proof))
    }
}

fn news(progress: &RolloutProgress) -> impl Iterator<Item = String> {
    let ended = progress.clusters.iter().filter(|cluster| cluster.ended_at.is_some());
    let outcomes = ended.filter_map(|it| Some(format!("{} {}", it.outcome?, it.arn)));
    outcomes.chain([progress.summary.clone()]).chain(progress.approval.iter().map(how_to_approve))
}
