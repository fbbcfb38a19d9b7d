//! The deployment, and those who start its runs and answer them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Scenario;
use crate::base::{Place, STACK};

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct DeploymentOptions {
    /// By default the cluster's.
    pub(crate) account: Option<String>,
    pub(crate) region: Option<String>,
    /// The template's. Those that are left out allow whatever the scenario has.
    pub(crate) parameters: BTreeMap<String, String>,
    /// The owner's own managed policies by ARN, each as its statements.
    pub(crate) policies: BTreeMap<String, Value>,
}

/// An invocation of the `start` function.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Delivery {
    #[serde(default)]
    pub second: u32,
    pub event: Value,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Person {
    pub does: Deed,
    /// Left out, whenever a run asks for approval.
    pub second: Option<u32>,
    pub reason: Option<String>,
    /// For a run that they start.
    pub request: Option<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Deed {
    Start,
    /// As `stepup rollback --now`.
    StartNow,
    /// As `stepup resume` or, after a rollout, `stepup fleet resume`.
    Resume,
    Approve,
    Reject,
    Stop,
    /// StopExecution, as from the console.
    Abort,
}

impl Scenario {
    /// Where the cluster is.
    pub(crate) fn place(&self) -> Place<'_> {
        Place { partition: self.partition(), region: &self.region, account: &self.account }
    }

    /// Where the deployment is.
    pub(crate) fn home(&self) -> Place<'_> {
        let DeploymentOptions { account, region, .. } = &self.deployment;
        Place {
            region: region.as_ref().unwrap_or(&self.region),
            account: account.as_ref().unwrap_or(&self.account),
            ..self.place()
        }
    }

    /// The ARN that the template gives the state machine of this name.
    pub(crate) fn machine_arn(&self, name: &str) -> String {
        self.home().arn("states", &format!("stateMachine:{}-{}", STACK, name.to_lowercase()))
    }
}
