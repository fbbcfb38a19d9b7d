//! A rollout's request: stages of clusters, and the request keys that each cluster gets.

mod parse;
#[cfg(test)]
mod tests;

use jiff::SignedDuration;
use serde_json::{Map, Value};

pub use self::parse::{parse, schema};
use super::{Target, report_uri::REPORTS_MAX};
use crate::{
    base::{ClusterArn, Location, Minor, StageName},
    cluster::Tags,
};

pub(crate) const CLUSTERS_MAX: usize = 500;
/// A rollout adds one of its own.
const OWN_REPORTS_MAX: usize = REPORTS_MAX - 1;

/// Keys of a cluster's request, as they were written.
type Overrides = Map<String, Value>;

#[derive(Clone, Debug)]
pub struct FleetRequest {
    pub target: Target,
    pub is_dry_run: bool,
    defaults: Overrides,
    pub(crate) stages: Vec<StageRequest>,
}

#[derive(Clone, Debug)]
pub(crate) struct StageRequest {
    pub(crate) name: StageName,
    pub(crate) named: Vec<(ClusterArn, Overrides)>,
    pub(crate) selector: Option<Selector>,
    defaults: Overrides,
    pub(crate) bake: SignedDuration,
    /// How long to wait for an approval, if it needs one.
    pub(crate) approval: Option<SignedDuration>,
    pub(crate) max_concurrent: usize,
    pub(crate) max_failures: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct Selector {
    tags: Tags,
    pub(crate) locations: Vec<Location>,
}

impl Selector {
    pub(crate) fn selects(&self, cluster: &ClusterArn, tags: &Tags) -> bool {
        self.locations.contains(&cluster.location) && self.tags.iter().all(|(key, value)| tags.get(key) == Some(value))
    }
}

impl FleetRequest {
    /// Every account and region that it names.
    pub fn locations(&self) -> Vec<Location> {
        let named = self.stages.iter().flat_map(|stage| &stage.named).map(|(arn, _)| &arn.location);
        let searched = self.stages.iter().flat_map(|stage| &stage.selector).flat_map(|selector| &selector.locations);
        std::collections::BTreeSet::from_iter(named.chain(searched)).into_iter().cloned().collect()
    }

    /// A cluster's own keys replace its stage's, which replace the rollout's.
    pub(crate) fn keys_for(&self, stage: usize, cluster: &ClusterArn) -> Overrides {
        let mut keys = self.defaults.clone();
        if let Some(stage) = self.stages.get(stage) {
            keys.extend(stage.defaults.clone());
            keys.extend(stage.named.iter().filter(|(arn, _)| arn == cluster).flat_map(|(_, own)| own.clone()));
        }
        keys
    }
}

/// Whether it is meant for the fleet's state machine, however wrong it may be.
pub fn is_for_a_fleet(request: &Value) -> bool {
    request.get("stages").is_some()
}

/// Adds a report to the `versionsFrom` among `keys`, which then has the `latest` at most.
pub(crate) fn add_versions_from(keys: &mut Overrides, uri: &str, latest: usize) {
    let mut uris = match keys.shift_remove("versionsFrom") {
        Some(Value::Array(uris)) => uris,
        Some(Value::Null) | None => Vec::new(),
        Some(one) => vec![one],
    };
    uris.push(uri.into());
    uris.drain(..uris.len().saturating_sub(latest));
    keys.insert("versionsFrom".to_owned(), uris.into());
}

/// The request that finishes what `input` began, on its `target` and on the versions in its `report`.
pub fn resumed(input: &Value, target: Option<Minor>, report: Option<&str>) -> Value {
    let mut input = super::resumed(input, target);
    if let Some((members, report)) = input.as_object_mut().zip(report) {
        let mut defaults = members.get("defaults").and_then(Value::as_object).cloned().unwrap_or_default();
        add_versions_from(&mut defaults, report, OWN_REPORTS_MAX);
        members.insert("defaults".to_owned(), defaults.into());
    }
    input
}
