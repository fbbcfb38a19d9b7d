//! A deployment, as a person reaches it with their own credentials.

mod resume;
mod run;
mod view;
mod watch;

use std::{collections::BTreeMap, time::Instant};

use jiff::{Timestamp, civil::DateTime, tz::TimeZone};
use serde_json::{Value, json};
use stepup_aws::{Caller, Executions, Store};
use stepup_core::{
    base::{Class, ClusterArn, ExecutionArn, Location, StateMachineArn},
    report::result::RunResult,
    request,
    request::follows_an_abort,
    state::{Lock, Root, Signal},
};
use stepup_step::{Records, folder_of};

pub(crate) use self::watch::{FAILURES_MAX, INTERVAL};
pub use self::{
    run::RunClient,
    view::{History, View},
    watch::watch,
};
use crate::Failure;

pub struct DeploymentClient {
    pub(crate) caller: Caller,
    pub(crate) stack: String,
    opened: Instant,
    machine: StateMachineArn,
    bucket: String,
}

/// `home` is where a cluster that is given by name alone is.
pub fn cluster_named(name_or_arn: &str, home: &Location) -> Result<ClusterArn, Failure> {
    Ok(request::parse(&json!({"cluster": name_or_arn, "targetVersion": "current"}), home)?.cluster)
}

async fn output(caller: &Caller, stack: &str, keys: [&str; 2]) -> Result<[String; 2], Failure> {
    let outputs = stepup_aws::stack_outputs(&caller.config, stack).await.map_err(Failure::Deployment)?;
    let pair = |mut outputs: BTreeMap<_, _>| Some([outputs.remove(keys[0])?, outputs.remove(keys[1])?]);
    let Location { account, region, .. } = caller.home.clone();
    outputs.and_then(pair).ok_or_else(|| Failure::NoDeployment { stack: stack.to_owned(), account, region })
}

pub async fn role_prefix(caller: &Caller, stack: &str) -> Result<String, Failure> {
    let [reader, _] = output(caller, stack, ["ReaderRoleArn", "OperatorRoleArn"]).await?;
    let name = reader.rsplit('/').next().unwrap_or(&reader);
    Ok(name.strip_suffix("-reader").unwrap_or(name).to_owned())
}

impl DeploymentClient {
    pub async fn find(caller: Caller, stack: &str) -> Result<Self, Failure> {
        let [machine, bucket] = output(&caller, stack, ["StateMachineArn", "BucketName"]).await?;
        Ok(Self { caller, stack: stack.to_owned(), opened: Instant::now(), machine: machine.into(), bucket })
    }

    /// By AWS's clock.
    pub(crate) fn now(&self) -> Timestamp {
        self.caller.now.checked_add(self.opened.elapsed()).unwrap_or(self.caller.now)
    }

    /// For a rehearsal, whose clock is not AWS's.
    pub(crate) fn at(self, now: Timestamp) -> Self {
        Self { caller: self.caller.at(now), opened: Instant::now(), ..self }
    }

    pub(crate) fn executions(&self) -> Executions {
        Executions::new(&self.caller.config)
    }

    pub(crate) fn store(&self) -> Store {
        Store::new(&self.caller.config, &self.bucket)
    }

    /// What this person tells a run or a rollout.
    pub(crate) fn signal(&self, run: &ExecutionArn, reason: Option<String>) -> Signal {
        let at = self.now().round(jiff::Unit::Second).unwrap_or(self.caller.now);
        Signal { run: run.clone(), by: self.caller.arn.clone(), at, reason }
    }

    fn records(&self, cluster: &ClusterArn, root: &Root) -> Records {
        Records::new(&self.caller.config, &self.bucket, cluster, root)
    }

    /// A request that is wrong starts nothing.
    pub async fn start(&self, input: &Value) -> Result<RunClient<'_>, Failure> {
        let run = self.name_run(input)?;
        self.launch(run, input).await
    }

    /// Starts a rollback that passes windows and freezes. Whoever may not approve plans starts nothing.
    pub async fn start_now(&self, input: &Value, reason: String) -> Result<RunClient<'_>, Failure> {
        let run = self.name_run(input)?;
        let root =
            Root { execution: run.execution().clone(), state_machine: self.machine.clone(), started_at: self.now() };
        let sent = self.records(run.cluster(), &root).send_calendar_override(&run.signal(Some(reason))).await;
        sent.map_err(|error| match error.class {
            Class::AccessDenied => Failure::Deployment(
                Class::AccessDenied
                    .error(format!("--now takes the deployment's policy for approvers, its ApprovePolicyArn: {error}")),
            ),
            _ => Failure::Deployment(error),
        })?;
        self.launch(run, input).await
    }

    fn name_run(&self, input: &Value) -> Result<RunClient<'_>, Failure> {
        let cluster = request::parse(input, &self.caller.home)?.cluster;
        let execution = self.machine.execution(&request::name_by_hand(&cluster.name, self.now()));
        Ok(RunClient::new(self, cluster, execution))
    }

    async fn launch<'a>(&self, run: RunClient<'a>, input: &Value) -> Result<RunClient<'a>, Failure> {
        self.executions().start(&self.machine, run.execution().name(), input).await.map_err(Failure::Deployment)?;
        Ok(run)
    }

    /// The run of this name or else the one that holds the cluster's lock, or else its latest. The cleanup after an abort
    /// must be named, so that its success is never taken for the aborted run's.
    pub async fn run(&self, cluster: &ClusterArn, name: Option<&str>) -> Result<RunClient<'_>, Failure> {
        let holder = self.live_lock(cluster).await?.map(|lock| lock.holder).filter(|holder| !follows_an_abort(holder));
        let execution = match (name, holder) {
            (Some(name), _) => Some(self.machine.execution(name)),
            (None, Some(holder)) => Some(holder),
            (None, None) => {
                self.reported(cluster).await?.into_iter().map(|root| root.execution).rfind(|it| !follows_an_abort(it))
            }
        };
        Ok(RunClient::new(self, cluster.clone(), execution.ok_or_else(|| Failure::NoRun(cluster.name.clone()))?))
    }

    /// The run that holds the cluster's lock, for an answer or a stop. A cleanup takes neither.
    pub async fn holder(&self, cluster: &ClusterArn) -> Result<RunClient<'_>, Failure> {
        let lock = self.live_lock(cluster).await?.ok_or_else(|| Failure::NotRunning(cluster.name.clone()))?;
        if lock.only_cleans_up {
            return Err(Failure::CleaningUp(lock.holder.name().to_owned()));
        }
        Ok(RunClient::new(self, cluster.clone(), lock.holder))
    }

    async fn lock(&self, cluster: &ClusterArn) -> Result<Option<Lock>, Failure> {
        let lock = self.store().get::<Lock>(&format!("{}/lock.json", folder_of(cluster))).await;
        Ok(lock.map_err(Failure::Deployment)?.map(|(lock, _)| lock))
    }

    /// The lock, if its holder is still running.
    async fn live_lock(&self, cluster: &ClusterArn) -> Result<Option<Lock>, Failure> {
        let Some(lock) = self.lock(cluster).await? else { return Ok(None) };
        let execution = self.executions().describe(&lock.holder).await.map_err(Failure::Deployment)?;
        Ok(execution.is_some_and(|it| it.end.is_none()).then_some(lock))
    }

    /// The runs that have a report, oldest first. Reports outlast Step Functions' 90 days of history.
    async fn reported(&self, cluster: &ClusterArn) -> Result<Vec<Root>, Failure> {
        self.runs_with(cluster, &["report.json"]).await
    }

    /// The runs that have stored any of these files, oldest first.
    async fn runs_with(&self, cluster: &ClusterArn, files: &[&str]) -> Result<Vec<Root>, Failure> {
        self.executions_with(&self.machine, &format!("{}/runs/", folder_of(cluster)), files).await
    }

    /// The same for any machine whose executions each have a folder under `prefix`.
    pub(crate) async fn executions_with(
        &self,
        machine: &StateMachineArn,
        prefix: &str,
        files: &[&str],
    ) -> Result<Vec<Root>, Failure> {
        let root = |key: &String| {
            let (run, _) = key.strip_prefix(prefix)?.split_once('/').filter(|(_, file)| files.contains(file))?;
            let (time, name) = run.split_once('-')?;
            let started_at = TimeZone::UTC.to_timestamp(DateTime::strptime("%Y%m%dT%H%M%SZ", time).ok()?).ok()?;
            Some(Root { execution: machine.execution(name), state_machine: machine.clone(), started_at })
        };
        let keys = self.store().keys(prefix).await.map_err(Failure::Deployment)?;
        let mut runs: Vec<_> = keys.iter().filter_map(root).collect();
        runs.dedup_by(|one, other| one.execution == other.execution);
        Ok(runs)
    }

    /// The report of the run of this name, or else the latest.
    pub async fn report(&self, cluster: &ClusterArn, name: Option<&str>) -> Result<RunResult, Failure> {
        let missing = || Failure::NoReport(name.unwrap_or(&cluster.name).to_owned());
        let root = self
            .reported(cluster)
            .await?
            .into_iter()
            .rfind(|it| name.map_or(!follows_an_abort(&it.execution), |name| it.execution.name() == name));
        self.records(cluster, &root.ok_or_else(missing)?)
            .report()
            .await
            .map_err(Failure::Deployment)?
            .ok_or_else(missing)
    }

    pub async fn history(&self, cluster: &ClusterArn, limit: usize) -> Result<Vec<View>, Failure> {
        let mut views = Vec::new();
        if let Some(Lock { holder, .. }) = self.live_lock(cluster).await? {
            views.push(RunClient::new(self, cluster.clone(), holder).view().await?);
        }
        for root in self.reported(cluster).await?.into_iter().rev().take(limit) {
            let report = self.records(cluster, &root).report().await.map_err(Failure::Deployment)?;
            views.extend(report.map(|result| View::ended(root, result)));
        }
        views.truncate(limit);
        Ok(views)
    }
}
