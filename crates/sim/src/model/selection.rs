//! Several clusters, in any accounts and regions. The rest of the model acts on the one that is selected.

use std::{collections::BTreeMap, mem::swap, sync::Arc};

use serde_json::Value;

use super::{Acting, Event, LiveCluster, Past, World, iam::Grants};
use crate::{
    base::Json,
    scenario::{Fault, Scenario},
};

/// A cluster's place in its scenario's list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ClusterId(pub(crate) usize);

/// The members of [`World`] that go with a cluster, while another is selected.
pub(crate) struct Unselected {
    scenario: Arc<Scenario>,
    faults: Vec<Fault>,
    cluster: LiveCluster,
    grants: Grants,
    pasts: Vec<Past>,
    agenda: BTreeMap<(u64, u64), Event>,
}

impl World {
    /// Adds the cluster of a world that has only just been built.
    pub(super) fn absorb(&mut self, other: Self) {
        let Self { scenario, faults, cluster, grants, pasts, agenda, region, serial, .. } = other;
        self.unselected.push(Unselected { scenario, faults, cluster, grants, pasts, agenda });
        self.serial = self.serial.max(serial);
        let (account, name) = (&region.account, &region.name);
        if self.region.is_at(account, name) {
            self.region.absorb(region);
        } else if let Some(known) = self.other_regions.iter_mut().find(|known| known.is_at(account, name)) {
            known.absorb(region);
        } else {
            self.other_regions.push(region);
        }
    }

    /// Makes the cluster, and its account and region, the ones that the model acts on.
    pub(crate) fn select(&mut self, id: ClusterId) {
        let Some(other) = self.unselected.iter_mut().find(|it| it.cluster.id == id) else { return };
        swap(&mut self.scenario, &mut other.scenario);
        swap(&mut self.faults, &mut other.faults);
        swap(&mut self.cluster, &mut other.cluster);
        swap(&mut self.grants, &mut other.grants);
        swap(&mut self.pasts, &mut other.pasts);
        swap(&mut self.agenda, &mut other.agenda);
        let Scenario { account, region, .. } = &*self.scenario;
        if let Some(other) = self.other_regions.iter_mut().find(|it| it.is_at(account, region)) {
            swap(&mut self.region, other);
        }
    }

    /// Each cluster with its input, the selected one first.
    pub(crate) fn clusters(&self) -> impl Iterator<Item = (ClusterId, &Scenario)> {
        let others = self.unselected.iter().map(|it| (it.cluster.id, &*it.scenario));
        [(self.cluster.id, &*self.scenario)].into_iter().chain(others)
    }

    pub(crate) fn live_clusters(&self) -> impl Iterator<Item = (&Scenario, &LiveCluster)> {
        let others = self.unselected.iter().map(|it| (&*it.scenario, &it.cluster));
        [(&*self.scenario, &self.cluster)].into_iter().chain(others)
    }

    /// Keeps the selected cluster if it passes `test`, and else selects one that does. Says whether any does.
    pub(crate) fn select_where(&mut self, test: impl Fn(&Scenario) -> bool) -> bool {
        let Some((id, _)) = self.clusters().find(|(_, scenario)| test(scenario)) else { return false };
        self.select(id);
        true
    }

    /// Selects the cluster that a run's input names, if there is such a cluster.
    pub(crate) fn select_requested(&mut self, request: &Value) {
        let (named, scenario) = (request.text("/cluster").trim(), Arc::clone(&self.scenario));
        let account = request["account"].as_str().unwrap_or(scenario.home().account);
        let region = request["region"].as_str().unwrap_or(scenario.home().region);
        self.select_where(|it| it.cluster_arn() == named || (it.cluster.name == named && it.is_at(account, region)));
    }

    /// Notes the run on whose behalf calls are made from now on, and selects its cluster.
    pub(crate) fn act_for(&mut self, acting: Option<Acting>) {
        if let Some(acting) = &acting {
            self.select_requested(&acting.request);
        }
        self.acting = acting;
    }

    /// Does `work` with each cluster selected in its turn.
    pub(crate) fn with_each_cluster<T>(&mut self, work: impl Fn(&mut Self) -> T) -> Vec<T> {
        let (selected, mut results) = (self.cluster.id, Vec::new());
        for index in 0..=self.unselected.len() {
            self.select(ClusterId(index));
            results.push(work(self));
        }
        self.select(selected);
        results
    }

    /// Takes the earliest event of any cluster, unless it is due after `second`, and selects that cluster.
    pub(crate) fn take_event(&mut self, second: u64) -> Option<(u64, Event)> {
        let others = self.unselected.iter().map(|it| (&it.agenda, it.cluster.id));
        let agendas = others.chain([(&self.agenda, self.cluster.id)]);
        let ((due, _), id) = agendas.filter_map(|(agenda, id)| Some((*agenda.keys().next()?, id))).min()?;
        if due > second {
            return None;
        }
        self.select(id);
        self.agenda.pop_first().map(|(_, event)| (due, event))
    }
}
