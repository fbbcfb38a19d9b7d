//! One run of a deployment: where it stands, and what a person can tell it.

use std::time::Duration;

use stepup_aws::{End, Execution};
use stepup_core::{
    base::{ClusterArn, ExecutionArn},
    report::result::Standing,
    request,
    request::Mode,
    state::{ApprovalDecision, ApprovalRequest, ApprovalStatus, Hold, Signal},
};
use stepup_step::Records;

use super::{DeploymentClient, View, view::State};
use crate::Failure;

pub struct RunClient<'a> {
    client: &'a DeploymentClient,
    cluster: ClusterArn,
    execution: ExecutionArn,
}

impl<'a> RunClient<'a> {
    pub(super) fn new(client: &'a DeploymentClient, cluster: ClusterArn, execution: ExecutionArn) -> Self {
        Self { client, cluster, execution }
    }

    pub fn execution(&self) -> &ExecutionArn {
        &self.execution
    }

    pub(super) fn cluster(&self) -> &ClusterArn {
        &self.cluster
    }

    async fn describe(&self) -> Result<(Execution, Records), Failure> {
        // One that has just been started may not show yet.
        for wait in [0, 1, 2] {
            tokio::time::sleep(Duration::from_secs(wait)).await;
            if let Some(execution) =
                self.client.executions().describe(&self.execution).await.map_err(Failure::Deployment)?
            {
                let records = self.client.records(&self.cluster, &execution.root);
                return Ok((execution, records));
            }
        }
        Err(Failure::UnknownRun(self.execution.name().to_owned()))
    }

    pub async fn view(&self) -> Result<View, Failure> {
        let (Execution { root, input, end, .. }, records) = self.describe().await?;
        let is_cleanup =
            request::parse(&input, &self.client.caller.home).is_ok_and(|request| request.mode == Mode::Cleanup);
        let state = async {
            let Some(End { status, result, .. }) = end else {
                let (plan, ledger, parked) = (records.plan().await?, records.ledger().await?, records.parked().await?);
                let hold = parked.map(|parked| parked.hold);
                let standing = if is_cleanup {
                    Standing::of_cleanup(&root, &ledger.journal, self.client.now())
                } else {
                    Standing::of(&root, plan.as_ref(), &ledger.journal, hold.as_ref(), self.client.now())
                };
                return Ok(State::Running { standing, hold });
            };
            Ok(match if result.is_some() { result } else { records.report().await? } {
                Some(result) => State::Ended { result: Box::new(result) },
                None => State::CutShort { status },
            })
        };
        let state = state.await.map_err(Failure::Deployment)?;
        Ok(View { execution: root.execution, started_at: root.started_at, state })
    }

    /// What it is waiting to have approved.
    pub async fn ask(&self) -> Result<ApprovalRequest, Failure> {
        match self.describe().await?.1.parked().await.map_err(Failure::Deployment)?.map(|parked| parked.hold) {
            Some(Hold::Approval(ask)) => Ok(ask),
            _ => Err(Failure::NotAsking(self.execution.name().to_owned())),
        }
    }

    pub(super) fn signal(&self, reason: Option<String>) -> Signal {
        self.client.signal(&self.execution, reason)
    }

    pub async fn rule(
        &self,
        ask: ApprovalRequest,
        decision: ApprovalStatus,
        reason: Option<String>,
    ) -> Result<ApprovalDecision, Failure> {
        let ruling = ApprovalDecision { ask, decision, signal: self.signal(reason) };
        self.describe().await?.1.send_decision(&ruling).await.map_err(Failure::Deployment)?;
        Ok(ruling)
    }

    /// Returns whether it was waiting, and so ends at once.
    pub async fn stop(&self, reason: Option<String>) -> Result<bool, Failure> {
        self.describe().await?.1.send_stop(&self.signal(reason)).await.map_err(Failure::Deployment)
    }
}
