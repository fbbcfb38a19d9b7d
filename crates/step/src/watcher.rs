//! Reading and storing the watch on a cluster's workloads, and taking the looks that it needs.

use jiff::Timestamp;
use stepup_aws::Condition;
use stepup_core::{
    base::{Class, Minor, Result},
    cluster::{Applications, Controllers, Node},
    request::Controls,
    rollout::settling::{Occasion, Suspect},
    state::Watch,
};
use stepup_kube::Kube;

use crate::Records;

/// This run's watch, with what is needed to store it only when it has changed.
pub struct Watcher {
    pub watch: Watch,
    /// What the latest look read.
    pub controllers: Option<Controllers>,
    stored: Watch,
}

/// What one look at the workloads goes by.
pub struct Look<'a> {
    pub kube: &'a Kube,
    pub nodes: &'a [Node],
    /// The control plane's.
    pub version: Minor,
    pub controls: &'a Controls,
    pub occasion: Occasion,
    pub now: Timestamp,
}

impl Records {
    /// The cluster's, which may be another run's.
    pub async fn watch(&self) -> Result<Option<Watch>> {
        Ok(self.store.get(&self.key("workloads")).await?.map(|(watch, _)| watch))
    }

    /// Once the lock has passed to another run, so has the watch.
    pub async fn put_watch(&self, watch: &Watch) -> Result<()> {
        if self.holds_lock().await? {
            self.store.put(&self.key("workloads"), watch, Condition::Always).await?;
        }
        Ok(())
    }

    /// `None` unless this run has begun one and still has it.
    pub async fn watcher(&self) -> Result<Option<Watcher>> {
        let own = self
            .watch()
            .await?
            .filter(|watch| watch.run == self.root.execution && watch.began_at >= self.root.started_at);
        Ok(own.map(|watch| Watcher { stored: watch.clone(), watch, controllers: None }))
    }

    pub async fn required_watcher(&self) -> Result<Watcher> {
        self.watcher().await?.ok_or_else(|| Class::LockLost.error("another run is watching the cluster's workloads"))
    }
}

impl Watcher {
    /// The workloads that have lost pods.
    pub async fn look(
        &mut self,
        Look { kube, nodes, version, controls, occasion, now }: Look<'_>,
    ) -> Result<Vec<Suspect>> {
        let watch = &mut self.watch;
        self.controllers = if watch.reads_controllers { Some(kube.controllers().await?) } else { None };
        let mut live = Applications::new(self.controllers.clone());
        if watch.is_reassured_by(&live, controls, occasion, now) {
            return Ok(Vec::new());
        }
        if watch.reads_pods {
            live.expect_pods(nodes, version, watch.began_at);
            kube.count_pods(&mut live, now).await?;
        }
        Ok(watch.observe(&live, controls, now))
    }

    pub async fn save(&self, records: &Records) -> Result<()> {
        if self.watch == self.stored { Ok(()) } else { records.put_watch(&self.watch).await }
    }
}
