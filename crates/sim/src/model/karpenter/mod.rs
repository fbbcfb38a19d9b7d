//! Karpenter, which Auto Mode runs too: it launches a pool's nodes, and replaces those that drift or expire.

mod budgets;
mod classes;
mod disruption;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

pub(super) use self::disruption::is_disrupted;
pub(crate) use self::disruption::is_undisturbed;
use super::{
    Event, World,
    nodes::kubelet_of,
    objects::Key,
    pools::{compute_type, pool_of},
};
use crate::base::{Json, Minor, hash};

/// The controller's memory. Everything else is in its objects.
#[derive(Default)]
pub(crate) struct Karpenter {
    /// The cluster's version, as it last read it.
    version: Option<Minor>,
    /// The kubelet in each AMI that a class has resolved to.
    kubelets: BTreeMap<String, Minor>,
    /// By the node that is being replaced.
    commands: BTreeMap<String, disruption::Command>,
    /// When it next looks for a node to disrupt, if it will.
    next_look: Option<u64>,
    /// The nodes that it has launched in the place of others.
    pub(crate) replacements: BTreeSet<String>,
}

#[derive(Clone, Debug)]
pub(crate) enum KarpenterEvent {
    /// It rereads the cluster's version and every class's parameters.
    Refresh,
    Look,
    /// The replacement of this node makes its next move.
    Command(String),
    Expires(String),
    /// A GitOps controller puts this object's spec back.
    Resync(Value),
}

/// A node that Karpenter has begun to replace because of drift, for the safety rules.
#[derive(Clone, Debug)]
pub(crate) struct DriftedNode {
    pub(crate) second: u64,
    pub(crate) node: Value,
}

impl World {
    /// Gives each class its images and each of the scenario's nodes its NodeClaim.
    pub(super) fn start_karpenter(&mut self) {
        let unregistered = self.cluster.objects.of("nodeclaims").map(|(key, _)| key.clone());
        for key in Vec::from_iter(unregistered.filter(|key| self.node_named(&key.name).is_none())) {
            self.cluster.objects.remove(&key);
        }
        self.refresh_karpenter();
        for node in Vec::from_iter(self.nodes().filter(|node| !pool_of(node).is_empty()).cloned()) {
            self.claim(&node);
        }
    }

    pub(crate) fn move_karpenter(&mut self, event: KarpenterEvent) {
        match event {
            KarpenterEvent::Refresh => self.refresh_karpenter(),
            KarpenterEvent::Look => self.disrupt_drifted_nodes(),
            KarpenterEvent::Command(node) => self.move_command(&node),
            KarpenterEvent::Expires(node) => self.expire(&node),
            KarpenterEvent::Resync(source) => {
                if let Some(mut object) = self.cluster.objects.get(&Key::of(&source)).cloned() {
                    *object.slot(&["spec"]) = source["spec"].clone();
                    self.update_object(object);
                }
            }
        }
    }

    fn schedule_karpenter(&mut self, delay: u32, event: KarpenterEvent) {
        self.schedule(delay, Event::Karpenter(event));
    }

    /// For a change that Karpenter only polls for: the cluster's version, or an SSM parameter.
    pub(crate) fn let_karpenter_notice(&mut self) {
        if self.cluster.objects.of("nodepools").next().is_some() || self.nodes().any(|node| !pool_of(node).is_empty()) {
            self.schedule_karpenter(self.scenario.seconds.drift_lag, KarpenterEvent::Refresh);
        } else {
            self.cluster.karpenter.version = None;
        }
    }

    fn refresh_karpenter(&mut self) {
        self.cluster.karpenter.version = Some(self.cluster.control_plane.version);
        for key in Vec::from_iter(self.cluster.objects.of("ec2nodeclasses").map(|(key, _)| key.clone())) {
            self.resolve_class(&key);
        }
        if self.nodes().any(|node| !pool_of(node).is_empty()) {
            self.wake_karpenter();
        }
    }

    fn karpenter_version(&self) -> Minor {
        self.cluster.karpenter.version.unwrap_or(self.cluster.control_plane.version)
    }

    /// Called once an object has been stored. Karpenter watches its own kinds.
    pub(super) fn tell_karpenter(&mut self, key: &Key) {
        match key.resource.as_str() {
            "ec2nodeclasses" => {
                self.resolve_class(key);
                self.wake_karpenter();
            }
            "nodepools" => self.wake_karpenter(),
            "nodes" if self.cluster.objects.get(key).is_some_and(|node| !pool_of(node).is_empty()) => {
                self.wake_karpenter()
            }
            _ => {}
        }
    }

    /// Has a GitOps controller undo an edit of `source` within seconds, as Argo CD's self-healing does.
    pub(crate) fn resync(&mut self, source: Value) {
        self.schedule_karpenter(5, KarpenterEvent::Resync(source));
    }

    fn node_named(&self, name: &str) -> Option<&Value> {
        self.cluster.objects.get(&Key::new("nodes", "", name))
    }

    /// A node whose NodePool the scenario leaves out is in one with the defaults.
    fn pool_spec(&self, pool: &str) -> &Value {
        self.cluster.objects.get(&Key::new("nodepools", "", pool)).map_or(&Value::Null, |it| &it["spec"])
    }

    /// The AMI in the node's NodeClaim, which has the node's name. Other nodes have none.
    pub(crate) fn claimed_image(&self, node: &Value) -> &str {
        let claim = self.cluster.objects.get(&Key::new("nodeclaims", "", node.text("/metadata/name")));
        claim.map_or("", |claim| claim.text("/status/imageID"))
    }

    /// A node that has joined a pool by scaling out. Unless the manifest gives its kubelet, it has the pool's present image.
    pub(super) fn add_pool_node(&mut self, mut node: Value) {
        if let Some((_, kubelet)) = self.image_for(&node) {
            node.fill(json!({"status": {"nodeInfo": {"kubeletVersion": kubelet_version(kubelet)}}}));
        }
        node.fill(self.new_node(None, self.now()));
        self.cluster.objects.put(node.clone());
        self.claim(&node);
    }

    /// Completes the NodeClaim of a node that exists already.
    fn claim(&mut self, node: &Value) {
        let image = match self.image_for(node) {
            Some((image, kubelet)) if Some(kubelet) == kubelet_of(node) => image,
            _ => made_up_image(kubelet_of(node).unwrap_or(self.karpenter_version())),
        };
        let key = Key::new("nodeclaims", "", node.text("/metadata/name"));
        let mut claim = self.cluster.objects.get(&key).cloned().unwrap_or(json!({}));
        claim.fill(new_claim(node, &image));
        self.register_claim(claim, node);
    }

    /// Stores the NodeClaim of a node that has joined, and starts its clock.
    fn register_claim(&mut self, mut claim: Value, node: &Value) {
        let name = node.text("/metadata/name");
        *claim.slot(&["status", "nodeName"]) = name.into();
        *claim.slot(&["status", "conditions"]) = json!([{"type": "Initialized", "status": "True"}]);
        self.cluster.objects.put(claim);
        let default = if compute_type(node) == "auto" { "336h" } else { "720h" };
        let lifetime =
            seconds(self.pool_spec(pool_of(node))["template"]["spec"]["expireAfter"].as_str().unwrap_or(default));
        let created = node.text("/metadata/creationTimestamp").parse().unwrap_or(self.now());
        let age = u32::try_from(self.now().duration_since(created).as_secs()).unwrap_or(0);
        if let Some(lifetime) = lifetime {
            self.schedule_karpenter(lifetime.saturating_sub(age), KarpenterEvent::Expires(name.to_owned()));
        }
        self.wake_karpenter();
    }

    /// Whether Karpenter would take it some day, if nothing on the node stood in the way.
    pub(crate) fn would_drift(&self, node: &Value) -> bool {
        let is_behind = kubelet_of(node) < Some(self.cluster.control_plane.version) && !self.is_pool_held(node);
        (is_behind || self.has_drifted(node)) && !budgets::is_always_shut(self.pool_spec(pool_of(node)), self.now())
    }

    /// Notes the pools whose roll is their owner's doing from now on, because the owner has changed this object or parameter.
    pub(crate) fn note_owners_change(&mut self, key: &Key) {
        let is_affected = |(pool, object): &(&Key, &Value)| {
            let class = Key::new("ec2nodeclasses", "", object.text("/spec/template/spec/nodeClassRef/name"));
            let terms = self.cluster.objects.get(&class).map_or(&[][..], |it| it.list("/spec/amiSelectorTerms"));
            *pool == key || class == *key || terms.iter().any(|term| term["ssmParameter"] == key.name)
        };
        let pools =
            Vec::from_iter(self.cluster.objects.of("nodepools").filter(is_affected).map(|(key, _)| key.name.clone()));
        self.cluster.owner_released.extend(pools);
    }

    /// Whether its owner keeps the pool's nodes from the control plane's version, by its class or by a budget.
    pub(crate) fn is_pool_held(&self, node: &Value) -> bool {
        let version = self.cluster.control_plane.version;
        let stays_behind =
            self.class_of(node).is_some_and(|class| self.kubelet_at(class, version).is_some_and(|it| it < version));
        !pool_of(node).is_empty()
            && (stays_behind || budgets::is_always_shut(self.pool_spec(pool_of(node)), self.now()))
    }
}

fn kubelet_version(minor: Minor) -> String {
    format!("v{minor}.4-eks-3025e55")
}

/// Auto Mode's for that version, or whichever one a scenario's older node was launched with.
fn made_up_image(kubelet: Minor) -> String {
    format!("ami-0{}", hash(format!("a pool's image of {kubelet}"), 16))
}

fn new_claim(node: &Value, image: &str) -> Value {
    let metadata = &node["metadata"];
    json!({
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodeClaim",
        "metadata": {
            "name": metadata["name"],
            "creationTimestamp": metadata["creationTimestamp"],
            "labels": {"karpenter.sh/nodepool": pool_of(node)},
        },
        "status": {"imageID": image},
    })
}

/// Of a duration such as `1h30m`. `Never` has none.
fn seconds(duration: &str) -> Option<u32> {
    duration.parse::<jiff::SignedDuration>().ok()?.as_secs().try_into().ok()
}
