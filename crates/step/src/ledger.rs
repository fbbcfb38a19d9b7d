//! A cluster's objects in the bucket: its journal, and each run's plan and report.

use aws_types::SdkConfig;
use stepup_aws::{Condition, Executions, Store};
use stepup_core::{
    base::{Class, ClusterArn, ExecutionArn, Result},
    report::result::RunResult,
    state::{Journal, Plan, Root},
};
use stepup_page::Origin;

/// Where a cluster's objects are.
pub fn folder_of(ClusterArn { location, name }: &ClusterArn) -> String {
    format!("clusters/{}/{}/{name}", location.account, location.region)
}

pub struct Records {
    pub(crate) executions: Executions,
    pub(crate) store: Store,
    pub(crate) root: Root,
    folder: String,
}

impl Records {
    pub fn new(config: &SdkConfig, bucket: &str, cluster: &ClusterArn, root: &Root) -> Self {
        let (executions, store) = (Executions::new(config), Store::new(config, bucket));
        Self { executions, store, root: root.clone(), folder: folder_of(cluster) }
    }

    /// The run whose records they are.
    pub fn execution(&self) -> &ExecutionArn {
        &self.root.execution
    }

    pub(crate) fn key(&self, name: &str) -> String {
        format!("{}/{name}.json", self.folder)
    }

    /// Runs sort by their start, which also keeps apart two that had the same name.
    fn run_key(&self, name: &str) -> String {
        let started = self.root.started_at.strftime("%Y%m%dT%H%M%SZ");
        self.key(&format!("runs/{started}-{}/{name}", self.root.execution.name()))
    }

    pub async fn plan(&self) -> Result<Option<Plan>> {
        Ok(self.store.get(&self.run_key("plan")).await?.map(|(plan, _)| plan))
    }

    pub async fn required_plan(&self) -> Result<Plan> {
        self.plan().await?.ok_or_else(|| Class::Unexpected.error("this run's plan is not in the bucket"))
    }

    pub async fn put_plan(&self, plan: &Plan) -> Result<()> {
        self.store.put(&self.run_key("plan"), plan, Condition::Always).await.map(drop)
    }

    pub async fn report(&self) -> Result<Option<RunResult>> {
        Ok(self.store.get(&self.run_key("report")).await?.map(|(report, _)| report))
    }

    /// Stores the result and its page, and notes in it where.
    pub async fn file_report(&self, result: &mut RunResult) -> Result<()> {
        let key = self.run_key("report");
        let page = stepup_page::render(result, Origin::Live)?;
        self.store.put_page(&format!("{}html", key.trim_end_matches("json")), page).await?;
        let report = RunResult { report_uri: Some(self.store.uri(&key)), ..result.clone() };
        self.store.put_bare(&key, &report, Condition::Always).await?;
        *result = report;
        Ok(())
    }

    pub async fn ledger(&self) -> Result<Ledger> {
        let (journal, condition) = match self.store.get::<Journal>(&self.key("journal")).await? {
            Some((journal, etag)) => (journal, Condition::IfUnchanged(etag)),
            None => (Journal::default(), Condition::IfAbsent),
        };
        Ok(Ledger { stored: journal.clone(), journal, condition })
    }

    /// Stores the journal if it has changed. Only the lock's holder can.
    pub async fn save(&self, ledger: &mut Ledger) -> Result<()> {
        if ledger.journal == ledger.stored {
            return Ok(());
        }
        self.confirm_lock().await?;
        let written = self
            .store
            .put_in_format(&self.key("journal"), Journal::FORMAT, &ledger.journal, ledger.condition.clone())
            .await?;
        let etag = written.ok_or_else(|| Class::Transient.error("the journal changed while this step ran"))?;
        (ledger.stored, ledger.condition) = (ledger.journal.clone(), Condition::IfUnchanged(etag));
        Ok(())
    }

    /// What comes before every change to the cluster: the journal has it, and the lock is still this run's.
    pub async fn save_before_change(&self, ledger: &mut Ledger) -> Result<()> {
        if ledger.journal == ledger.stored { self.confirm_lock().await } else { self.save(ledger).await }
    }
}

/// The journal, with what is needed to write it back safely.
pub struct Ledger {
    pub journal: Journal,
    stored: Journal,
    condition: Condition,
}
