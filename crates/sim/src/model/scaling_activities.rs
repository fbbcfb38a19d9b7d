//! What Auto Scaling does to a self-managed group by itself, and what others do to it. None of it drains a node.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Event, World, objects::Key};
use crate::{
    base::Json,
    scenario::{Fault, Member, ScalingGroup, spend},
};

const SHUTDOWN_SECONDS: u32 = 30;

/// How long Cluster Autoscaler lets a node be unneeded.
const UNNEEDED_SECONDS: u32 = 600;

/// A target tracking policy scales in after 15 one-minute data points.
const POLICY_SECONDS: u32 = 900;

/// How long a lifecycle hook holds an instance, and whether a launch then goes on.
struct Hook {
    seconds: u32,
    continues: bool,
}

fn hook_of(group: &ScalingGroup, transition: &str) -> Option<Hook> {
    let hook = group
        .rest
        .get("LifecycleHooks")?
        .list("")
        .iter()
        .find(|it| it.text("/LifecycleTransition").ends_with(transition))?;
    let seconds = |key: &str| u32::try_from(hook[key].as_u64()?).ok();
    let timeout = seconds("HeartbeatTimeout").unwrap_or(3_600);
    let completed = seconds("completedAfter").filter(|after| *after < timeout);
    Some(Hook {
        seconds: completed.unwrap_or(timeout),
        continues: completed.is_some() || hook["DefaultResult"] == "CONTINUE",
    })
}

impl World {
    /// Launches or terminates until the group has its desired size, then evens out its zones and goes on with a refresh.
    pub(crate) fn scale(&mut self, name: &str) {
        self.finish_rebalancing(name);
        while let Some(leaving) = self.region.scaling_group(name).and_then(next_to_scale_in) {
            self.note_loss(name, &leaving, "Auto Scaling's scaling in");
            self.terminate_member(name, &leaving);
        }
        let Some(group) = self.region.scaling_group(name).cloned() else { return };
        for _ in counted(&group)..group.desired_capacity.into() {
            self.launch_member(&group);
        }
        self.rebalance(name);
        self.refresh(name);
    }

    /// Returns the new instance's id, if EC2 had one.
    fn launch_member(&mut self, group: &ScalingGroup) -> Option<String> {
        if self.has_fault(|fault| matches!(fault, Fault::NoCapacity(true))) {
            return None;
        }
        let model = self.model_of(group, &self.launch_of(group));
        let is_dud =
            self.faults.iter_mut().any(|fault| if let Fault::Duds(times) = fault { spend(times) } else { false });
        if is_dud || !self.can_join(&model) {
            let instance_id = self.lose_instance(&model.release_version, &model.release_version);
            return Some(self.add_member(&group.name, Member { instance_id, ..Member::default() }, "InService"));
        }
        let id = self.add_member(&group.name, Member::default(), "Pending");
        self.schedule(self.scenario.seconds.boot, Event::Member(group.name.clone(), id.clone(), "Pending"));
        Some(id)
    }

    /// It launches first, above the maximum if it must, and terminates once the new instance is in service.
    fn rebalance(&mut self, name: &str) {
        let is_free = |it: &&ScalingGroup| !it.has_suspended("AZRebalance") && it.rebalancing.is_none();
        let Some(group) = self.region.scaling_group(name).filter(is_free).cloned() else { return };
        let sizes = zone_sizes(&group);
        let least = sizes.values().min().copied().unwrap_or(0);
        let is_crowded = |it: &&Member| sizes.get(it.availability_zone.as_str()).is_some_and(|size| *size > least + 1);
        let Some(leaving) = group.staying().filter(|it| !it.protected_from_scale_in).find(is_crowded) else { return };
        let Some(launched) = self.launch_member(&group) else { return };
        // Its fate is sealed now, whether or not a run is still there to see it.
        if self.cluster.intended_groups.contains_key(name) {
            self.note_loss(name, &leaving.instance_id, "zone rebalancing");
        }
        if let Some(group) = self.region.scaling_group_mut(name) {
            group.rebalancing = Some((launched, leaving.instance_id.clone()));
        }
        self.finish_rebalancing(name);
    }

    fn finish_rebalancing(&mut self, name: &str) {
        let Some(group) = self.region.scaling_group_mut(name) else { return };
        let Some((launched, leaving)) = group.rebalancing.clone() else { return };
        let is_in = |id: &str, state: &str| {
            group.staying().any(|it| it.instance_id == id && it.lifecycle_state.starts_with(state))
        };
        let (is_booting, is_replaced) =
            (is_in(&launched, "Pending"), is_in(&launched, "InService") && is_in(&leaving, ""));
        group.rebalancing.take_if(|_| !is_booting);
        if is_replaced {
            self.terminate_member(name, &leaving);
        }
    }

    /// One instance at a time, paced by their being in service. It knows nothing of nodes.
    fn refresh(&mut self, name: &str) {
        let Some(group) = self.region.scaling_group_mut(name).filter(|it| !it.has_suspended("InstanceRefresh")) else {
            return;
        };
        let staying: Vec<_> = group.staying().cloned().collect();
        let is_whole = staying.iter().all(|it| it.lifecycle_state == "InService")
            && staying.len() >= group.desired_capacity.into();
        let Some(left) = group.refreshes.last_mut().filter(|_| is_whole) else { return };
        left.retain(|id| staying.iter().any(|it| it.instance_id == *id && !it.protected_from_scale_in));
        let (Some(leaving), desired) = (left.first().cloned(), group.desired_capacity) else { return };
        if self.cluster.intended_groups.get(name).is_some_and(|intended| desired > intended.desired_capacity) {
            self.note_loss(name, &leaving, "an instance refresh in the middle of a roll");
        }
        self.terminate_member(name, &leaving);
        self.scale(name);
    }

    /// Called when someone has raised the group's desired size.
    pub(crate) fn alert_scaling_policy(&mut self, name: &str) {
        if self.region.scaling_group(name).is_some_and(|group| group.rest.contains_key("ScalingPolicies")) {
            self.schedule(POLICY_SECONDS, Event::PolicyActs(name.to_owned()));
        }
    }

    /// The load has not changed, so the policy wants the size that the group had.
    pub(crate) fn apply_scaling_policy(&mut self, name: &str) {
        let Some(wanted) = self.cluster.intended_groups.get(name).map(|it| it.desired_capacity) else { return };
        let Some(group) = self.region.scaling_group_mut(name).filter(|it| it.desired_capacity > wanted) else { return };
        if group.has_suspended("AlarmNotification") {
            return self.schedule(60, Event::PolicyActs(name.to_owned()));
        }
        group.desired_capacity = wanted;
        self.scale(name);
    }

    fn set_state(&mut self, name: &str, id: &str, state: &'static str, seconds: Option<u32>) {
        let members = self.region.scaling_group_mut(name).into_iter().flat_map(|group| &mut group.instances);
        for it in members.filter(|it| it.instance_id == id) {
            state.clone_into(&mut it.lifecycle_state);
        }
        if let Some(seconds) = seconds {
            self.schedule(seconds, Event::Member(name.to_owned(), id.to_owned(), state));
        }
    }

    pub(crate) fn terminate_member(&mut self, name: &str, id: &str) {
        match self.region.scaling_group(name).and_then(|group| hook_of(group, "TERMINATING")) {
            Some(hook) => self.set_state(name, id, "Terminating:Wait", Some(hook.seconds)),
            None => self.set_state(name, id, "Terminating", Some(SHUTDOWN_SECONDS)),
        }
    }

    pub(crate) fn move_member(&mut self, name: &str, id: &str, state: &str) {
        let Some(group) = self.region.scaling_group_mut(name) else { return };
        if !group.instances.iter().any(|it| it.instance_id == id && it.lifecycle_state == state) {
            return;
        }
        match (state, hook_of(group, "LAUNCHING")) {
            ("Pending", hook) => {
                // A hook keeps the instance out of service, and does not keep its kubelet from joining.
                let next = if hook.is_some() { "Pending:Wait" } else { "InService" };
                self.set_state(name, id, next, hook.map(|hook| hook.seconds));
                self.register(name, id, self.now());
                self.schedule(UNNEEDED_SECONDS, Event::Unneeded(name.to_owned(), id.to_owned()));
            }
            ("Pending:Wait", Some(Hook { continues: false, .. })) => self.terminate_member(name, id),
            ("Pending:Wait", _) => self.set_state(name, id, "InService", None),
            ("Terminating:Wait", _) => return self.set_state(name, id, "Terminating", Some(SHUTDOWN_SECONDS)),
            _ => {
                group.instances.retain(|it| it.instance_id != id);
                if let Some(node) = self.node_of(id).map(Key::of) {
                    self.remove_node(&node);
                }
                return;
            }
        }
        self.scale(name);
    }

    /// Cluster Autoscaler removes a node beyond what the group needs, unless it is told not to.
    pub(crate) fn scale_down_unneeded(&mut self, name: &str, id: &str) {
        let Some((group, intended)) = self.region.scaling_group(name).zip(self.cluster.intended_groups.get(name))
        else {
            return;
        };
        let is_open = |node: &Value| {
            node["metadata"]["annotations"]["cluster-autoscaler.kubernetes.io/scale-down-disabled"] != "true"
        };
        let is_watched = group.tag("k8s.io/cluster-autoscaler/enabled").is_some();
        let is_staying = group.staying().any(|it| it.instance_id == id);
        if is_watched
            && is_staying
            && group.desired_capacity > intended.desired_capacity
            && self.node_of(id).is_some_and(is_open)
        {
            if let Some(group) = self.region.scaling_group_mut(name) {
                group.desired_capacity -= 1;
            }
            self.terminate_member(name, id);
        }
    }

    /// What the sizes should be afterwards is then anybody's guess.
    pub(crate) fn resize_from_outside(&mut self, name: &str, size: u8) {
        let Some(group) = self.region.scaling_group_mut(name) else { return };
        (group.desired_capacity, group.max_size) = (size.into(), group.max_size.max(size.into()));
        self.cluster.intended_groups.remove(name);
        self.scale(name);
    }
}

/// Without the one that rebalancing has launched ahead.
fn counted(group: &ScalingGroup) -> usize {
    group.staying().count().saturating_sub(group.rebalancing.iter().count())
}

/// The oldest unprotected instance of the fullest zone. With all protected, nobody leaves.
fn next_to_scale_in(group: &ScalingGroup) -> Option<String> {
    let sizes = zone_sizes(group);
    let open =
        group.staying().filter(|it| !it.protected_from_scale_in && counted(group) > group.desired_capacity.into());
    open.min_by_key(|it| std::cmp::Reverse(sizes.get(it.availability_zone.as_str()))).map(|it| it.instance_id.clone())
}

pub(super) fn zone_sizes(group: &ScalingGroup) -> BTreeMap<&str, usize> {
    let zones =
        group.rest.get("AvailabilityZones").map_or(&[][..], |zones| zones.list("")).iter().filter_map(Value::as_str);
    zones.map(|zone| (zone, group.staying().filter(|it| it.availability_zone == zone).count())).collect()
}
