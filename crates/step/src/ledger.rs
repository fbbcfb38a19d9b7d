//! A cluster's objects in the bucket: its journal, and each run's plan and report.

use aws_types::SdkConfig;
use stepup_aws::{Condition, Store};
use stepup_core::{
    error::{Class, Result},
    journal::Journal,
    plan::Plan,
    result::RunResult,
    run::{Root, Run},
};

pub struct Records {
    pub(crate) config: SdkConfig,
    pub(crate) store: Store,
    pub(crate) root: Root,
    folder: String,
}

impl Records {
    pub(crate) fn new(config: &SdkConfig, bucket: &str, run: &Run) -> Result<Self> {
        let cluster = run.cluster()?;
        Ok(Self {
            config: config.clone(),
            store: Store::new(config, bucket),
            root: run.root.clone(),
            folder: format!("clusters/{}/{}/{}", cluster.location.account, cluster.location.region, cluster.name),
        })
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

    pub fn report_uri(&self) -> String {
        self.store.uri(&self.run_key("report"))
    }

    pub async fn put_report(&self, report: &RunResult) -> Result<()> {
        self.store.put_bare(&self.run_key("report"), report, Condition::Always).await.map(drop)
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
        let written = self.store.put(&self.key("journal"), &ledger.journal, ledger.condition.clone()).await?;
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
