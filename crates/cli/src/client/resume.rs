//! Finding the request that finishes a run's work.

use serde_json::Value;
use stepup_aws::Execution;
use stepup_core::{
    base::{ClusterArn, ExecutionArn, Outcome},
    request,
    request::Mode,
    state::Lock,
};

use super::DeploymentClient;
use crate::Failure;

impl DeploymentClient {
    /// The request of the run of this name, or else of the cluster's last, with its target pinned.
    pub async fn request_to_resume(&self, cluster: &ClusterArn, name: Option<&str>) -> Result<Value, Failure> {
        let Execution { root, input, input_text, .. } = match name {
            Some(name) => self.describe(&self.machine.execution(name)).await?,
            None => self.last_attempt(cluster).await?,
        };
        if let Some(mistake) = request::check_text(&input_text) {
            return Err(vec![mistake].into());
        }
        let theirs = request::parse(&input, &self.caller.home)?.cluster;
        if theirs != *cluster {
            return Err(Failure::Request(format!("the run {} was for {theirs}", root.execution.name())));
        }
        let plan = self.records(cluster, &root).plan().await.map_err(Failure::Deployment)?;
        Ok(request::resumed(&input, plan.and_then(|plan| plan.pinned_target())))
    }

    async fn describe(&self, execution: &ExecutionArn) -> Result<Execution, Failure> {
        let found = self.executions().describe(execution).await.map_err(Failure::Deployment)?;
        found.ok_or_else(|| Failure::UnknownRun(execution.name().to_owned()))
    }

    /// The latest run that could have changed the cluster. One that was aborted may have only the lock, or only a plan.
    async fn last_attempt(&self, cluster: &ClusterArn) -> Result<Execution, Failure> {
        if let Some(Lock { holder, only_cleans_up: false, .. }) = self.lock(cluster).await? {
            return self.describe(&holder).await;
        }
        for root in self.runs_with(cluster, &["plan.json", "report.json"]).await?.iter().rev() {
            let report = self.records(cluster, root).report().await.map_err(Failure::Deployment)?;
            if report.is_some_and(|it| {
                matches!(it.outcome, Outcome::Planned | Outcome::CleanedUp | Outcome::Busy | Outcome::Invalid)
            }) {
                continue;
            }
            let execution = self.describe(&root.execution).await?;
            if request::parse(&execution.input, &self.caller.home)?.mode == Mode::Upgrade {
                return Ok(execution);
            }
        }
        Err(Failure::NothingToResume(cluster.name.clone()))
    }
}
