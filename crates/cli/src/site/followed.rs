//! One run of a deployment: where it stands, and what a person can tell it.

use std::time::Duration;

use stepup_aws::{End, Execution};
use stepup_core::{
    base::{ClusterArn, ExecutionArn},
    report::result::Standing,
    state::{Ask, Decision, Hold, Ruling, Signal},
};
use stepup_step::Records;

use super::{Site, View, view::State};
use crate::Failure;

pub struct Followed<'a> {
    site: &'a Site,
    cluster: ClusterArn,
    execution: ExecutionArn,
}

impl<'a> Followed<'a> {
    pub(super) fn new(site: &'a Site, cluster: ClusterArn, execution: ExecutionArn) -> Self {
        Self { site, cluster, execution }
    }

    pub fn execution(&self) -> &ExecutionArn {
        &self.execution
    }

    async fn describe(&self) -> Result<(Execution, Records), Failure> {
        // One that has just been started may not show yet.
        for wait in [0, 1, 2] {
            tokio::time::sleep(Duration::from_secs(wait)).await;
            if let Some(execution) =
                self.site.executions().describe(&self.execution).await.map_err(Failure::Deployment)?
            {
                let records = self.site.records(&self.cluster, &execution.root);
                return Ok((execution, records));
            }
        }
        Err(Failure::UnknownRun(self.execution.name().to_owned()))
    }

    pub async fn view(&self) -> Result<View, Failure> {
        let (Execution { root, end, .. }, records) = self.describe().await?;
        let state = async {
            let Some(End { status, result, .. }) = end else {
                let (plan, ledger, parked) = (records.plan().await?, records.ledger().await?, records.parked().await?);
                let hold = parked.map(|parked| parked.hold);
                let standing = Standing::of(&root, plan.as_ref(), &ledger.journal, hold.as_ref(), self.site.now());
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
    pub async fn ask(&self) -> Result<Ask, Failure> {
        match self.describe().await?.1.parked().await.map_err(Failure::Deployment)?.map(|parked| parked.hold) {
            Some(Hold::Approval(ask)) => Ok(ask),
            _ => Err(Failure::NotAsking(self.execution.name().to_owned())),
        }
    }

    fn signal(&self, reason: Option<String>) -> Signal {
        let at = self.site.now().round(jiff::Unit::Second).unwrap_or(self.site.caller.now);
        Signal { run: self.execution.clone(), by: self.site.caller.arn.clone(), at, reason }
    }

    pub async fn rule(&self, ask: Ask, decision: Decision, reason: Option<String>) -> Result<Ruling, Failure> {
        let ruling = Ruling { ask, decision, signal: self.signal(reason) };
        self.describe().await?.1.send_ruling(&ruling).await.map_err(Failure::Deployment)?;
        Ok(ruling)
    }

    /// Returns whether it was waiting, and so ends at once.
    pub async fn stop(&self, reason: Option<String>) -> Result<bool, Failure> {
        self.describe().await?.1.send_stop(&self.signal(reason)).await.map_err(Failure::Deployment)
    }
}
