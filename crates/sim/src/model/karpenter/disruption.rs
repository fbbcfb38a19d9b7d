//! Replacing a node: taint it, launch its successor, wait for that to join, then drain it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{DriftedNode, KarpenterEvent, budgets, kubelet_version, made_up_image, new_claim, seconds};
use crate::{
    base::{Json, Minor},
    model::{Key, World, compute_type, is_ready, kubelet_of, pool_of},
    scenario::Fault,
};

/// Karpenter's own polling period.
const LOOK_SECONDS: u32 = 10;

/// While nothing but a schedule or a pod stands in the way. It only saves the simulator work.
const IDLE_LOOK_SECONDS: u32 = 60;

/// After this Karpenter deletes a NodeClaim whose node has not registered.
const REGISTRATION_SECONDS: u32 = 900;

const TAINT: &str = "karpenter.sh/disrupted";

pub(super) struct Command {
    /// The node that is to take its place, until that has joined.
    successor: Option<Value>,
    began: u64,
}

/// Of a node or a pod.
pub(crate) fn is_undisturbed(object: &Value) -> bool {
    object["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"] == "true"
}

pub(crate) fn is_disrupted(node: &Value) -> bool {
    node.list("/spec/taints").iter().any(|taint| taint["key"] == TAINT)
}

impl World {
    pub(super) fn wake_karpenter(&mut self) {
        self.look_in(LOOK_SECONDS);
    }

    fn look_in(&mut self, delay: u32) {
        let due = self.second + u64::from(delay);
        if self.cluster.karpenter.next_look.is_none_or(|next| next > due) {
            self.cluster.karpenter.next_look = Some(due);
            self.schedule_karpenter(delay, KarpenterEvent::Look);
        }
    }

    /// Auto Mode gives every NodeClaim one.
    fn grace_period(&self, node: &Value) -> Option<u32> {
        let set = self.pool_spec(pool_of(node))["template"]["spec"]["terminationGracePeriod"].as_str();
        seconds(set.or((compute_type(node) == "auto").then_some("24h"))?)
    }

    /// The nodes with a pod that cannot be evicted.
    fn nodes_held_by_pods(&self) -> BTreeSet<String> {
        let protected =
            self.protected_pods().into_iter().filter(|it| it["metadata"]["ownerReferences"][0]["kind"] != "DaemonSet");
        let marked =
            self.pods("", is_undisturbed).filter(|pod| !matches!(pod.text("/status/phase"), "Succeeded" | "Failed"));
        protected.chain(marked.map(|pod| pod.into_owned())).map(|pod| pod.text("/spec/nodeName").to_owned()).collect()
    }

    pub(super) fn disrupt_drifted_nodes(&mut self) {
        if self.cluster.karpenter.next_look.take_if(|next| *next <= self.second).is_none() {
            return;
        }
        let mut pools: BTreeMap<&str, Vec<&Value>> = BTreeMap::new();
        for node in self.nodes().filter(|node| !pool_of(node).is_empty()) {
            pools.entry(pool_of(node)).or_default().push(node);
        }
        let is_commanded = |node: &Value| self.cluster.karpenter.commands.contains_key(node.text("/metadata/name"));
        let is_candidate = |node: &Value| !is_undisturbed(node) && !is_commanded(node) && self.has_drifted(node);
        if !pools.values().flatten().any(|node| is_candidate(node)) {
            return;
        }
        let (held, mut chosen) = (self.nodes_held_by_pods(), Vec::new());
        let may_go = |node: &Value| !held.contains(node.text("/metadata/name")) || self.grace_period(node).is_some();
        for (pool, nodes) in pools {
            let disrupting = nodes.iter().filter(|node| is_commanded(node) || !is_ready(node)).count();
            let room = budgets::allowed(self.pool_spec(pool), nodes.len(), self.now()).saturating_sub(disrupting);
            chosen.extend(nodes.into_iter().filter(|node| is_candidate(node) && may_go(node)).take(room).cloned());
        }
        for node in chosen {
            self.cluster.drifted_nodes.push(DriftedNode { second: self.second, node: node.clone() });
            self.begin_command(node);
        }
        self.look_in(IDLE_LOOK_SECONDS);
    }

    /// Neither an annotation on the node nor a budget stops this.
    pub(super) fn expire(&mut self, name: &str) {
        if let Some(node) = self.node_named(name).filter(|_| !self.cluster.karpenter.commands.contains_key(name)) {
            self.begin_command(node.clone());
        }
    }

    fn begin_command(&mut self, mut old: Value) {
        let Some((image, kubelet)) = self.image_for(&old) else { return };
        let (name, successor) = (old.text("/metadata/name").to_owned(), self.successor_of(&old, kubelet));
        self.cluster.objects.put(new_claim(&successor, &image));
        let delay = if self.can_run(&image) {
            self.scenario.seconds.boot.min(self.scenario.seconds.node)
        } else {
            REGISTRATION_SECONDS
        };
        self.cluster
            .karpenter
            .commands
            .insert(name.clone(), Command { successor: Some(successor), began: self.second });
        self.schedule_karpenter(delay, KarpenterEvent::Command(name));
        let taints = old.list("/spec/taints").iter().filter(|taint| taint["key"] != TAINT).cloned();
        let taints = taints.chain([json!({"key": TAINT, "effect": "NoSchedule"})]).collect();
        *old.slot(&["spec", "taints"]) = taints;
        self.update_object(old);
    }

    fn successor_of(&mut self, old: &Value, kubelet: Minor) -> Value {
        let mut node = self.new_node(None, self.now());
        *node.slot(&["metadata", "labels"]) = old["metadata"]["labels"].clone();
        *node.slot(&["status", "nodeInfo", "kubeletVersion"]) = kubelet_version(kubelet).into();
        node
    }

    fn can_run(&self, image: &str) -> bool {
        let is_bad = |fault: &Fault| matches!(fault, Fault::NeverJoins { image: bad, .. } if bad == image);
        self.new_nodes_can_join() && !self.has_fault(is_bad)
    }

    pub(super) fn move_command(&mut self, name: &str) {
        let Some(command) = self.cluster.karpenter.commands.get_mut(name) else { return };
        let (began, successor) = (command.began, command.successor.take());
        let Some(mut node) = successor else { return self.drain(name, began) };
        let key = Key::new("nodeclaims", "", node.text("/metadata/name"));
        let claim = self.cluster.objects.get(&key).filter(|claim| self.can_run(claim.text("/status/imageID"))).cloned();
        let Some(claim) = claim else {
            self.cluster.objects.remove(&key);
            self.cluster.karpenter.commands.remove(name);
            if let Some(mut old) = self.node_named(name).cloned() {
                let taints = old.list("/spec/taints").iter().filter(|taint| taint["key"] != TAINT).cloned().collect();
                *old.slot(&["spec", "taints"]) = taints;
                self.update_object(old);
            }
            return;
        };
        *node.slot(&["metadata", "creationTimestamp"]) = json!(self.now());
        self.cluster.objects.put(node.clone());
        self.cluster.karpenter.replacements.insert(key.name);
        self.register_claim(claim, &node);
        let rest = self.scenario.seconds.node.saturating_sub(self.scenario.seconds.boot);
        self.schedule_karpenter(rest, KarpenterEvent::Command(name.to_owned()));
    }

    /// A pod that cannot be evicted keeps the node until its grace period, if it has one, is over.
    fn drain(&mut self, name: &str, began: u64) {
        let is_out_of_time =
            |node| self.grace_period(node).is_some_and(|grace| self.second >= began + u64::from(grace));
        if self.node_named(name).is_some_and(|node| !is_out_of_time(node)) && self.nodes_held_by_pods().contains(name) {
            return self.schedule_karpenter(IDLE_LOOK_SECONDS, KarpenterEvent::Command(name.to_owned()));
        }
        self.cluster.karpenter.commands.remove(name);
        self.cluster.objects.remove(&Key::new("nodeclaims", "", name));
        self.remove_node(&Key::new("nodes", "", name));
        self.wake_karpenter();
    }

    /// EKS does this before it takes the control plane back.
    pub(crate) fn take_auto_mode_back(&mut self, version: Minor) {
        let newer = self.nodes().filter(|node| compute_type(node) == "auto" && kubelet_of(node) > Some(version));
        for old in Vec::from_iter(newer.cloned()) {
            let node = self.successor_of(&old, version);
            self.cluster.objects.remove(&Key::new("nodeclaims", "", old.text("/metadata/name")));
            self.succeed_node(&Key::of(&old), node.clone());
            self.register_claim(new_claim(&node, &made_up_image(version)), &node);
        }
    }
}
