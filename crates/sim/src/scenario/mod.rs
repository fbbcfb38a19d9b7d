//! The scenario format: a request, the account and cluster that it meets, and what goes wrong there.

mod callers;
mod clusters;
mod faults;
mod load;
mod resources;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::callers::DeploymentOptions;
pub use self::{
    callers::{Deed, Delivery, Person},
    load::read_object,
};
pub(crate) use self::{
    clusters::join_clusters,
    faults::{Fault, spend},
    load::{hint, is_manifest},
    resources::{Addon, AddonOffer, Cluster, ClusterVersion, Member, Nodegroup, ParameterValue, ScalingGroup, Stack},
};
use crate::base::Minor;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Scenario {
    #[serde(default)]
    pub about: String,
    #[serde(default = "default_now")]
    pub(crate) now: Timestamp,
    #[serde(default = "default_account", deserialize_with = "text")]
    pub(crate) account: String,
    #[serde(default = "default_region")]
    pub(crate) region: String,
    #[serde(default)]
    pub seed: u64,
    /// The state machine's input, passed on as written.
    #[serde(default)]
    pub request: Value,
    /// In its place, the input of the fleet's state machine.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fleet: Option<Value>,
    /// If there are any, they start the runs, and the request alone starts none.
    #[serde(default)]
    pub deliveries: Vec<Delivery>,
    #[serde(default)]
    pub people: Vec<Person>,
    /// Once every run has ended, the faults that pass stop, and the request starts one more.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub then_run_again: bool,
    #[serde(default)]
    pub(crate) deployment: DeploymentOptions,
    pub(crate) cluster: Cluster,
    /// Whether the cluster's VPC has a relay, which its policy names.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) relay: bool,
    #[serde(default)]
    pub(crate) nodegroups: Vec<Nodegroup>,
    #[serde(default)]
    pub(crate) auto_scaling_groups: Vec<ScalingGroup>,
    #[serde(default)]
    pub(crate) addons: Vec<Addon>,
    #[serde(default)]
    pub(crate) absent_addons: Vec<String>,
    #[serde(default)]
    pub(crate) insights: Vec<Value>,
    #[serde(default)]
    pub(crate) cluster_versions: Vec<ClusterVersion>,
    #[serde(default)]
    pub(crate) addon_versions: BTreeMap<String, BTreeMap<Minor, Vec<AddonOffer>>>,
    /// Add-on → its version → the JSON Schema of its configuration.
    #[serde(default)]
    pub(crate) addon_schemas: BTreeMap<String, BTreeMap<String, Value>>,
    #[serde(default)]
    pub(crate) parameters: BTreeMap<String, Option<ParameterValue>>,
    /// Whether SSM has only `parameters`, and no made-up images besides.
    #[serde(default)]
    pub(crate) no_other_parameters: bool,
    /// `amiType` → Kubernetes version → the releases that EKS accepts, its own choice first.
    #[serde(default)]
    pub(crate) releases: BTreeMap<String, BTreeMap<Minor, Vec<String>>>,
    #[serde(default)]
    pub(crate) registry: BTreeMap<String, Vec<String>>,
    /// Repository prefixes of the account's ECR pull-through caches.
    #[serde(default)]
    pub(crate) pull_through_caches: Vec<String>,
    #[serde(default)]
    pub(crate) images: Vec<Value>,
    #[serde(default)]
    pub(crate) launch_template_versions: Vec<Value>,
    #[serde(default)]
    pub(crate) subnets: Vec<Value>,
    /// The code of one of EC2's vCPU quotas → its limit, and what instances outside the cluster use of it.
    #[serde(default)]
    pub(crate) quotas: BTreeMap<String, Quota>,
    #[serde(default)]
    pub(crate) alarms: Vec<Value>,
    /// A Lambda function's name → its answers in turn.
    #[serde(default)]
    pub(crate) hooks: BTreeMap<String, Vec<Value>>,
    #[serde(default)]
    pub(crate) stacks: Vec<Stack>,
    #[serde(default)]
    pub(crate) kubernetes: Vec<Value>,
    #[serde(default)]
    pub(crate) seconds: Seconds,
    #[serde(default)]
    pub(crate) faults: Vec<Fault>,
    /// The rest of `clusters`, of which this is the first.
    #[serde(skip)]
    pub(crate) other_clusters: Vec<Self>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Quota {
    pub(crate) limit: u32,
    #[serde(default)]
    pub(crate) used_elsewhere: u32,
}

/// How long AWS takes.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Seconds {
    pub(crate) control_plane: u32,
    pub(crate) addon: u32,
    pub(crate) nodegroup_setup: u32,
    pub(crate) node: u32,
    pub(crate) stack: u32,
    pub(crate) boot: u32,
    /// From an eviction until the pod's successor is ready.
    pub(crate) pod_start: u32,
    pub(crate) insights_refresh: u32,
    /// Until Karpenter sees a new version of the cluster, or a new value in SSM.
    pub(crate) drift_lag: u32,
}

impl Default for Seconds {
    fn default() -> Self {
        Self {
            control_plane: 600,
            addon: 90,
            nodegroup_setup: 180,
            node: 240,
            stack: 30,
            boot: 120,
            pod_start: 60,
            insights_refresh: 0,
            drift_lag: 300,
        }
    }
}

fn default_now() -> Timestamp {
    // 2026-12-01T09:00:00Z
    Timestamp::constant(1_796_115_600, 0)
}

fn default_account() -> String {
    "111122223333".to_owned()
}

fn default_region() -> String {
    "us-west-2".to_owned()
}

/// Text that YAML may have read as a number.
fn text<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::String(text) => Ok(text),
        Value::Number(number) => Ok(number.to_string()),
        other => Err(serde::de::Error::custom(format!("expected text, not {other}"))),
    }
}

impl Scenario {
    pub(crate) fn partition(&self) -> &'static str {
        match &self.region {
            region if region.starts_with("cn-") => "aws-cn",
            region if region.starts_with("us-gov-") => "aws-us-gov",
            _ => "aws",
        }
    }
}
