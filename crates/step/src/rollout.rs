//! A rollout's objects in the bucket: its state, what people have told it, and its report.

use serde_json::json;
use stepup_aws::{Condition, ETag, Store};
use stepup_core::{
    base::{Class, Result},
    cluster::Proven,
    fleet::{Rollout, RolloutResult, RolloutSignals, StageDecision},
    state::{Root, Signal},
};
use stepup_page::Links;

/// Each rollout has a folder here.
pub const ROLLOUTS: &str = "fleets/";

pub struct RolloutRecords {
    store: Store,
    folder: String,
}

impl RolloutRecords {
    /// Rollouts sort by their start, which also keeps apart two that had the same name.
    pub fn new(store: Store, root: &Root) -> Self {
        let started = root.started_at.strftime("%Y%m%dT%H%M%SZ");
        Self { store, folder: format!("{ROLLOUTS}{started}-{}", root.execution.name()) }
    }

    fn key(&self, name: &str) -> String {
        format!("{}/{name}.json", self.folder)
    }

    pub async fn rollout(&self) -> Result<Option<(Rollout, ETag)>> {
        self.store.get(&self.key("rollout")).await
    }

    pub async fn save(&self, rollout: &Rollout, condition: Condition) -> Result<ETag> {
        let written = self.store.put(&self.key("rollout"), rollout, condition).await?;
        written.ok_or_else(|| Class::Transient.error("the rollout changed while this step ran"))
    }

    pub async fn signals(&self) -> Result<RolloutSignals> {
        let (stop, decision) = (self.store.get(&self.key("stop")).await?, self.store.get(&self.key("approval")).await?);
        Ok(RolloutSignals { stop: stop.map(|(it, _)| it), decision: decision.map(|(it, _)| it) })
    }

    pub async fn send_stop(&self, signal: &Signal) -> Result<()> {
        self.store.put(&self.key("stop"), signal, Condition::Always).await.map(drop)
    }

    pub async fn send_decision(&self, decision: &StageDecision) -> Result<()> {
        self.store.put(&self.key("approval"), decision, Condition::Always).await.map(drop)
    }

    /// Stores what the stages before `stage` have proved, and gives the URI for its runs' `versionsFrom`.
    pub async fn put_versions(&self, stage: usize, proven: &Proven) -> Result<String> {
        let key = self.key(&format!("versions-{stage}"));
        self.store.put(&key, &json!({"proven": proven}), Condition::Always).await?;
        Ok(self.store.uri(&key))
    }

    pub async fn report(&self) -> Result<Option<RolloutResult>> {
        Ok(self.store.get(&self.key("report")).await?.map(|(report, _)| report))
    }

    /// Stores the result and its page, and notes in it where.
    pub async fn file_report(&self, result: &mut RolloutResult) -> Result<()> {
        let (key, page) = (self.key("report"), stepup_page::render_rollout(result, Links::Console)?);
        self.store.put_page(&format!("{}/report.html", self.folder), page).await?;
        let report = RolloutResult { report_uri: Some(self.store.uri(&key)), ..result.clone() };
        self.store.put_bare(&key, &report, Condition::Always).await?;
        *result = report;
        Ok(())
    }
}
