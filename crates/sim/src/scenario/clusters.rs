//! `clusters`: a scenario of several clusters is read as one scenario for each.

use serde_json::{Map, Value, json};

use super::{Scenario, default_account, default_region};
use crate::base::Json;

/// The keys that hold for all clusters alike.
const SHARED: [&str; 9] =
    ["about", "now", "seed", "request", "fleet", "deliveries", "people", "thenRunAgain", "deployment"];
/// Those that hold for each cluster which does not have its own.
const DEFAULTS: [&str; 3] = ["account", "region", "seconds"];
/// Each has a listener of its own.
const CLUSTERS_MAX: usize = 500;

/// One document for each of the scenario's clusters.
pub(super) fn split_clusters(mut document: Map<String, Value>) -> Result<Vec<Value>, String> {
    let Some(listed) = document.shift_remove("clusters") else { return Ok(vec![document.into()]) };
    if let Some(key) = document.keys().find(|key| !SHARED.contains(&key.as_str()) && !DEFAULTS.contains(&key.as_str()))
    {
        return Err(format!("{key:?} cannot stand beside `clusters`; move it into one of them"));
    }
    let mut shared = Value::from(document);
    shared.fill(json!({"account": default_account(), "region": default_region()}));
    let home = json!({"account": shared["account"].to_string().trim_matches('"'), "region": shared["region"]});
    shared.fill(json!({"deployment": home}));
    let mut clusters = listed.list("").to_vec();
    if !(1..=CLUSTERS_MAX).contains(&clusters.len()) {
        return Err(format!("clusters: list from 1 to {CLUSTERS_MAX}"));
    }
    for (index, cluster) in clusters.iter_mut().enumerate() {
        if let Some(key) = SHARED.iter().find(|key| cluster.get(key).is_some()) {
            return Err(format!("clusters[{index}]: `{key}` holds for all clusters; move it to the top"));
        }
        cluster.fill(shared.clone());
    }
    Ok(clusters)
}

/// The reverse of [`split_clusters`].
pub(crate) fn join_clusters(mut clusters: Vec<Value>) -> Value {
    let mut document = Map::new();
    for members in clusters.iter_mut().filter_map(Value::as_object_mut) {
        document.extend(SHARED.iter().filter_map(|key| members.shift_remove_entry(*key)));
    }
    document.insert("clusters".to_owned(), clusters.into());
    document.into()
}

impl Scenario {
    pub(crate) fn cluster_arn(&self) -> String {
        self.place().arn("eks", &format!("cluster/{}", self.cluster.name))
    }

    pub(crate) fn is_at(&self, account: &str, region: &str) -> bool {
        self.account == account && self.region == region
    }

    pub(crate) fn has_scaling_group(&self, name: &str) -> bool {
        self.auto_scaling_groups.iter().any(|group| group.name == name)
    }

    /// By name or id.
    pub(crate) fn has_stack(&self, name: &str) -> bool {
        let name = name.split('/').nth(1).unwrap_or(name);
        self.stacks.iter().any(|stack| stack.stack_name == name)
    }

    /// The ARNs of what is its own. No two clusters may have one of them.
    pub(super) fn own_arns(&self) -> impl Iterator<Item = String> {
        let stacks =
            self.stacks.iter().map(|it| self.place().arn("cloudformation", &format!("stack/{}", it.stack_name)));
        let groups = self.auto_scaling_groups.iter().map(|it| self.place().arn("autoscaling", &it.name));
        stacks.chain(groups).chain([self.cluster_arn()])
    }
}
