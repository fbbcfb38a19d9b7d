//! Who can reach a private endpoint: functions in its VPC, and a relay there.

use std::{pin::Pin, sync::Arc};

use serde_json::{Value, json};

use super::{Parameter, World};
use crate::{
    base::{Json, Refusal, refuse},
    scenario::Fault,
};

/// The product's own handler, given the variable that lists its endpoints, and an event.
pub(crate) type RelayCode = Arc<dyn Fn(String, Value) -> Pin<Box<dyn Future<Output = Value> + Send>> + Send + Sync>;

#[derive(Default)]
pub(crate) struct Relays {
    pub(crate) code: Option<RelayCode>,
    /// An invocation that Lambda has accepted, for the server to run once it has let go of the world.
    pub(crate) accepted: Option<RelayCall>,
    pub(crate) running: usize,
}

pub(crate) struct RelayCall {
    pub(crate) code: RelayCode,
    pub(crate) endpoints: String,
    pub(crate) event: Value,
}

pub(crate) struct Relay {
    /// Clusters whose policies name the same function share it.
    function: String,
    first_called: Option<u64>,
}

impl World {
    /// Puts the scenario's relay in its cluster's policy, unless that names one already.
    pub(super) fn name_relay(&mut self) -> Result<(), String> {
        if !self.scenario.relay {
            return Ok(());
        }
        let (cluster, modified) = (&self.cluster.control_plane.name, self.days_ago(30));
        let key = format!("/eks-stepup/policy/{cluster}");
        let stored = self.region.parameters.get(&key).map(|it| serde_json::from_str(&it.value)).transpose();
        let mut policy: Value =
            stored.map_err(|error| format!("relay: {key} is not JSON: {error}"))?.unwrap_or_default();
        policy.fill(json!({"relay": format!("stepup-relay-{cluster:.30}")}));
        self.cluster.relay = Some(Relay { function: policy.text("/relay").to_owned(), first_called: None });
        self.region.parameters.insert(key, Parameter { value: policy.to_string(), modified });
        Ok(())
    }

    /// `None` if `function` is no relay in the selected cluster's account and region.
    pub(crate) fn call_relay(&mut self, function: &str, event: &Value) -> Option<Result<(), Refusal>> {
        let is_beside = |it: &crate::scenario::Scenario| it.is_at(&self.region.account, &self.region.name);
        let served = self.live_clusters().filter(|(scenario, it)| {
            is_beside(scenario) && it.relay.as_ref().is_some_and(|relay| relay.function == function)
        });
        let served: Vec<_> = served.map(|(_, cluster)| (cluster.id, cluster.endpoint.url.clone())).collect();
        self.select(served.first()?.0);
        let first_called = *self.cluster.relay.as_mut()?.first_called.get_or_insert(self.second);
        if self.has_fault(|fault| matches!(fault, Fault::RelayInactive { seconds } if self.second < first_called + u64::from(*seconds))) {
            return Some(refuse("ResourceNotReadyException", "Resources for function are being restored"));
        }
        let endpoints = Vec::from_iter(served.into_iter().map(|(_, url)| url)).join(",");
        self.relays.accepted = Some(RelayCall { code: self.relays.code.clone()?, endpoints, event: event.clone() });
        Some(Ok(()))
    }

    /// Every connection comes from loopback, so one that is made while a relay runs is taken for the relay's.
    pub(crate) fn admits_a_connection(&self) -> bool {
        let vpc = self.cluster.control_plane.rest.get("resourcesVpcConfig");
        let (home, subnets) = (self.scenario.home(), self.scenario.deployment.parameters.get("SubnetIds"));
        let is_its_subnet = |id: &str| self.cluster_subnets().contains(&id.trim().into());
        let is_deployed_inside = self.scenario.is_at(home.account, home.region)
            && subnets.is_some_and(|ids| ids.split(',').all(is_its_subnet));
        vpc.is_none_or(|vpc| vpc["endpointPublicAccess"] != false)
            || is_deployed_inside
            || (self.cluster.relay.is_some() && self.relays.running > 0)
    }
}
