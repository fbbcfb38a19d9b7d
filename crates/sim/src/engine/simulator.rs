//! A running simulation, as its users see it.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    pin::Pin,
    sync::{Arc, Mutex},
};

use serde_json::Value;
use tokio::task::JoinSet;

use super::{clock, server};
use crate::{
    api::{aws, kube},
    base::{BUCKET, CallCount, Error, Exchange, KubernetesEndpoint, Violation, Write},
    model::{Audience, RelayCode, Shared, World, iam::Grants},
    safety,
    scenario::Scenario,
};

/// Each cluster's grants allow its own stacks' roles, and the functions are given them all.
const STACK_ROLES: &str = "STEPUP_STACK_ROLES";

/// A running simulation. Its servers stop when it is dropped.
pub struct Simulator {
    pub(crate) world: Shared,
    endpoint: String,
    _servers: JoinSet<()>,
}

impl Simulator {
    /// For a rehearsal: only this crate's own keys, and the roles that they assume, are answered.
    pub async fn start(scenario: Scenario) -> Result<Self, Error> {
        Self::listen(scenario, 0, Audience::Product).await
    }

    /// For any AWS client, with any credentials. Port 0 takes a free one.
    pub async fn serve(scenario: Scenario, port: u16) -> Result<Self, Error> {
        Self::listen(scenario, port, Audience::Anyone).await
    }

    async fn listen(scenario: Scenario, port: u16, audience: Audience) -> Result<Self, Error> {
        let sockets = server::Sockets::bind(port, 1 + scenario.other_clusters.len()).await.map_err(Error::Start)?;
        let mut world =
            World::new(scenario, sockets.kubernetes_endpoints(), audience, Grants::deploy).map_err(Error::Scenario)?;
        clock::advance_to(&mut world, 0);
        let world = Shared(Arc::new(Mutex::new(world)));
        Ok(Self { endpoint: sockets.aws_url.clone(), _servers: sockets.serve(&world), world })
    }

    /// The URL of every AWS service.
    pub fn endpoint(&self) -> &str {
        &self.endpoint
    }

    /// The deployment's.
    pub fn region(&self) -> String {
        self.world.lock().scenario.home().region.to_owned()
    }

    /// The variables that the template gives every function.
    pub fn environment(&self) -> BTreeMap<String, String> {
        let mut all = self.world.lock().with_each_cluster(|world| world.grants.environment.clone());
        let roles = std::collections::BTreeSet::from_iter(all.iter().filter_map(|it| it.get(STACK_ROLES)).cloned());
        let mut variables = all.pop().unwrap_or_default();
        variables.insert(STACK_ROLES.to_owned(), Vec::from_iter(roles).join(","));
        variables
    }

    /// Gives the scenario's relays their code, which takes the list of their endpoints and an event.
    pub fn deploy_relay(
        &self,
        code: impl Fn(String, Value) -> Pin<Box<dyn Future<Output = Value> + Send>> + Send + Sync + 'static,
    ) {
        let code: RelayCode = Arc::new(code);
        self.world.lock().relays.code = Some(code);
    }

    /// How often each of AWS's actions has been called.
    pub fn calls(&self) -> BTreeMap<String, CallCount> {
        self.world.lock().calls.clone()
    }

    /// Each IAM action and RBAC rule that the shipped files grant the product, and whether a call has needed it.
    pub fn permissions(&self) -> BTreeMap<String, bool> {
        let mut all = BTreeMap::new();
        for (permission, is_used) in
            self.world.lock().with_each_cluster(|world| world.grants.usage()).into_iter().flatten()
        {
            *all.entry(permission).or_default() |= is_used;
        }
        all
    }

    pub fn now(&self) -> jiff::Timestamp {
        self.world.lock().now()
    }

    /// Of the scenario's only cluster or, among several, of the one that its request names.
    pub fn cluster_arn(&self) -> String {
        let mut world = self.world.lock();
        let request = world.scenario.request.clone();
        world.select_requested(&request);
        world.scenario.cluster_arn()
    }

    /// The text in the bucket at a key or an `s3://` URI.
    pub fn text(&self, key: &str) -> Option<String> {
        let key = key.strip_prefix(&format!("s3://{BUCKET}/")).unwrap_or(key);
        String::from_utf8(self.world.lock().bucket.get(key)?.to_vec()).ok()
    }

    pub fn cluster_name(&self) -> String {
        self.world.lock().cluster.control_plane.name.clone()
    }

    /// Lets `seconds` of virtual time pass.
    pub fn advance(&self, seconds: u64) {
        let mut world = self.world.lock();
        let until = world.second + seconds;
        clock::advance_to(&mut world, until);
    }

    /// Ends the faults that pass.
    pub fn calm(&self) {
        self.world.lock().with_each_cluster(World::calm);
    }

    /// The calls since the last time that this was asked. The first time starts the listening.
    pub fn overhear(&self) -> Vec<Exchange> {
        self.world.lock().traffic.replace(Vec::new()).unwrap_or_default()
    }

    /// Every AWS action that is simulated.
    pub fn actions() -> impl Iterator<Item = String> {
        aws::actions()
    }

    /// The URL and the CA with which a real API server can have tokens reviewed.
    pub fn authenticator(&self) -> (String, String) {
        let KubernetesEndpoint { url, authority_pem } = self.world.lock().cluster.endpoint.clone();
        (url + kube::WEBHOOK_PATH, authority_pem)
    }

    /// Has EKS give out another Kubernetes API, which can only be on loopback.
    pub fn lend_kubernetes(&self, port: u16, authority_pem: String) {
        self.world.lock().cluster.endpoint =
            KubernetesEndpoint { url: format!("https://127.0.0.1:{port}"), authority_pem };
    }

    /// The selected cluster's Kubernetes objects as its API serves them, with every pod.
    pub fn kubernetes(&self) -> Vec<Value> {
        let world = self.world.lock();
        let objects = world.cluster.objects.all().filter(|(key, _)| key.resource != "pods");
        objects
            .map(|(key, object)| world.with_status(key, object))
            .chain(world.pods("", |_| true).map(Cow::into_owned))
            .collect()
    }

    pub fn writes(&self) -> Vec<Write> {
        self.world.lock().writes.clone()
    }

    pub fn violations(&self) -> Vec<Violation> {
        safety::violations(&self.world.lock())
    }

    pub fn object(&self, key: &str) -> Option<Value> {
        serde_json::from_str(&self.text(key)?).ok()
    }
}
