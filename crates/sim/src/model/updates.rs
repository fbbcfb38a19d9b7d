//! EKS updates, from the moment that one is accepted to its end.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Event, Upgrade, World, nodes::has_forbidden_label, pdbs::PodsUnderBudgets, workloads::Health};
use crate::{
    base::{Caller, Minor, hash},
    scenario::{Fault, Nodegroup, spend},
};

/// How long EKS waits for a new node to join.
const JOIN_SECONDS: u32 = 900;

/// How long it tries to evict a pod.
const DRAIN_SECONDS: u64 = 900;
const EVICTION_RETRY_SECONDS: u32 = 30;

const CONFIG_SECONDS: u32 = 30;
/// A status turns UPDATING only eventually.
pub(crate) const STATUS_LAG_SECONDS: u64 = 15;

#[derive(Clone)]
pub(crate) struct Update {
    pub(crate) id: String,
    pub(crate) goal: Goal,
    pub(crate) status: UpdateStatus,
    pub(crate) created: u64,
    pub(crate) caller: Caller,
    /// The call that started it, token and all.
    pub(crate) input: Value,
    /// The error that it will end, or has ended, with.
    pub(crate) error: Option<Value>,
    /// When a disruption budget first refused an eviction of the present batch.
    stalled_since: Option<u64>,
    /// Whether the present batch has had the time that its evictions take.
    is_batch_drained: bool,
    pods: Arc<PodsUnderBudgets>,
}

#[derive(Clone, Debug)]
pub(crate) enum Goal {
    ControlPlane {
        from: Minor,
        to: Minor,
    },
    Addon {
        name: String,
        version: String,
    },
    /// The group as it will be.
    Nodegroup(Box<Nodegroup>),
    /// The same, with another `updateConfig` or `scalingConfig`.
    GroupConfig(Box<Nodegroup>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub(crate) enum UpdateStatus {
    InProgress,
    Successful,
    Failed,
}

impl Goal {
    /// The node group and the add-on that it is about. The control plane's has neither.
    pub(crate) fn scope(&self) -> (Option<&str>, Option<&str>) {
        match self {
            Self::ControlPlane { .. } => (None, None),
            Self::Addon { name, .. } => (None, Some(name)),
            Self::Nodegroup(group) | Self::GroupConfig(group) => (Some(&group.nodegroup_name), None),
        }
    }
}

fn error(code: &str, message: &str, resource_ids: &[&str]) -> Value {
    json!({"errorCode": code, "errorMessage": message, "resourceIds": resource_ids})
}

impl World {
    pub(crate) fn running_update(&self, scope: (Option<&str>, Option<&str>)) -> Option<&Update> {
        self.cluster
            .updates
            .iter()
            .find(|update| update.status == UpdateStatus::InProgress && update.goal.scope() == scope)
    }

    /// Returns the new update's index.
    pub(crate) fn begin_update(&mut self, goal: Goal, input: &Value, caller: Caller) -> usize {
        let (seconds, index) = (self.scenario.seconds, self.cluster.updates.len());
        let mut error = if matches!(goal, Goal::GroupConfig(_)) { None } else { self.planned_failure(&goal) };
        let pods = if let Goal::Nodegroup(target) = &goal {
            self.pods_under_budgets(&self.outdated_nodes(target))
        } else {
            PodsUnderBudgets::new()
        };
        let delay = match &goal {
            Goal::ControlPlane { .. } => seconds.control_plane,
            Goal::Addon { name, version } => {
                let mode = input["resolveConflicts"].as_str().unwrap_or("NONE");
                if error.is_none() && mode == "NONE" {
                    error = self.conflict(name);
                }
                if error.is_none() {
                    self.install(name, version, mode);
                }
                seconds.addon
            }
            Goal::GroupConfig(_) => CONFIG_SECONDS,
            Goal::Nodegroup(target) if self.outdated_nodes(target).is_empty() => seconds.nodegroup_setup,
            Goal::Nodegroup(target) if !self.can_join(target) => {
                let message = "Couldn't proceed with the upgrade process as new nodes are not joining the node group";
                let instance = self.lose_instance(&self.image_of(target).0, &target.release_version);
                error = Some(self::error("NodeCreationFailure", message, &[&instance]));
                seconds.nodegroup_setup.saturating_add(JOIN_SECONDS)
            }
            Goal::Nodegroup(target) => {
                let trouble = self.launch_trouble(target).map(|why| format!("Could not launch the new nodes: {why}"));
                error = error.or(trouble.map(|why| self::error("NodeCreationFailure", &why, &[])));
                seconds.nodegroup_setup.saturating_add(seconds.node)
            }
        };
        let id = hash(format!("update {index}"), 32);
        let id = [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| id.get(part).unwrap_or("")).join("-");
        let (status, created) = (UpdateStatus::InProgress, self.second);
        self.cluster.updates.push(Update {
            id,
            goal,
            status,
            created,
            caller,
            input: input.clone(),
            error,
            stalled_since: None,
            is_batch_drained: false,
            pods: pods.into(),
        });
        self.schedule(delay, Event::Update(index));
        index
    }

    /// The error that an `updateFails` fault has in store for this update.
    fn planned_failure(&mut self, goal: &Goal) -> Option<Value> {
        let (group, addon) = goal.scope();
        self.faults.iter_mut().find_map(|fault| match fault {
            Fault::UpdateFails { of, code, message, times } if of.as_deref() == group.or(addon) => {
                spend(times).then(|| error(code, message, &Vec::from_iter(of.as_deref())))
            }
            _ => None,
        })
    }

    fn conflict(&self, addon: &str) -> Option<Value> {
        let fields = self.edited_fields(addon);
        let message = format!(
            "Conflicts found when trying to apply. Will not continue due to resolve conflicts mode. Conflicts: {}",
            fields.join(" ")
        );
        (!fields.is_empty()).then(|| error("ConfigurationConflict", &message, &[]))
    }

    pub(crate) fn can_join(&self, target: &Nodegroup) -> bool {
        let (ami, _) = self.image_of(target);
        let is_bad = |fault: &Fault| matches!(fault, Fault::NeverJoins { image, .. } if *image == ami || *image == target.release_version);
        self.new_nodes_can_join()
            && !self.has_fault(is_bad)
            && !has_forbidden_label(target)
            && self.boot_trouble(target).is_none()
    }

    pub(crate) fn move_update(&mut self, index: usize) {
        let Some(Update { goal, error, .. }) = self.cluster.updates.get(index) else { return };
        let error = match (goal.clone(), error.clone()) {
            (Goal::Addon { name, version }, error) => self.finish_addon(&name, version, error),
            (Goal::Nodegroup(target), Some(error))
                if self.has_fault(|fault| matches!(fault, Fault::LeavesNodesMixed(true))) && self.can_join(&target) =>
            {
                self.roll_batch(&target);
                Some(error)
            }
            (_, Some(error)) => Some(error),
            (Goal::ControlPlane { from, to }, None) => {
                self.take_auto_mode_back(to);
                self.cluster.control_plane.version = to;
                self.let_karpenter_notice();
                self.cluster.last_upgrade = Some(Upgrade { from, finished: self.second });
                None
            }
            (Goal::GroupConfig(target), None) => {
                self.configure_group(&target);
                None
            }
            (Goal::Nodegroup(target), None) if let Some(wait) = self.drain_batch(index, &target) => {
                return self.schedule(wait, Event::Update(index));
            }
            (Goal::Nodegroup(target), None) if self.roll_batch(&target) => {
                return self.schedule(self.scenario.seconds.node, Event::Update(index));
            }
            (Goal::Nodegroup(target), None) => {
                if let Some(group) = self.cluster.group_mut(&target.nodegroup_name) {
                    *group = Nodegroup { scaling_config: group.scaling_config, ..*target };
                }
                None
            }
        };
        if let Some(update) = self.cluster.updates.get_mut(index) {
            update.status = if error.is_some() { UpdateStatus::Failed } else { UpdateStatus::Successful };
            update.error = error;
        }
    }

    /// How long until the next batch's drain has moved on, or `None` once it is over. After 15 minutes the update is doomed.
    fn drain_batch(&mut self, index: usize, target: &Nodegroup) -> Option<u32> {
        let batch: Vec<_> = self.outdated_nodes(target).into_iter().take(target.batch_size()).collect();
        let update = self.cluster.updates.get(index)?;
        let (is_forced, since) = (update.input["force"] == true, update.stalled_since.unwrap_or(self.second));
        let held = if is_forced || update.is_batch_drained { None } else { self.node_with_protected_pod(&batch) };
        let wait = match held {
            _ if update.is_batch_drained => 0,
            Some(_) => EVICTION_RETRY_SECONDS.into(),
            None => self.eviction_seconds(&update.pods, &batch),
        };
        let left = (since + DRAIN_SECONDS).saturating_sub(self.second);
        let update = self.cluster.updates.get_mut(index)?;
        update.stalled_since = held.map(|_| since);
        update.is_batch_drained = wait > 0 && held.is_none();
        if wait >= left && !is_forced {
            let message = format!(
                "Reached max retries while trying to evict pods from nodes in node group {}",
                target.nodegroup_name
            );
            let node = held.or(batch.first()).map(|node| node.name.as_str());
            update.error = Some(error("PodEvictionFailure", &message, node.as_slice()));
        }
        u32::try_from(wait.min(left)).ok().filter(|_| wait > 0)
    }

    /// Replaces one batch of nodes. Says whether any are left.
    fn roll_batch(&mut self, target: &Nodegroup) -> bool {
        let outdated = self.outdated_nodes(target);
        for node in outdated.iter().take(target.batch_size()) {
            self.replace_node(node, target);
        }
        outdated.len() > target.batch_size()
    }

    fn finish_addon(&mut self, name: &str, version: String, planned_failure: Option<Value>) -> Option<Value> {
        let workload = Self::workload_of(name).and_then(|key| self.cluster.objects.get(&key));
        let is_ill = workload.is_some_and(|workload| self.health_of(&workload["spec"]["template"]) != Health::Ready)
            && !self.has_fault(|fault| matches!(fault, Fault::CallsAddonsHealthy(true)));
        let message = "The add-on is unhealthy because it doesn't have the desired number of replicas.";
        let lateness = self.faults.iter().find_map(|fault| match fault {
            Fault::LandsLate { addon, seconds } if addon == name && planned_failure.is_none() && !is_ill => {
                Some(*seconds)
            }
            _ => None,
        });
        if let Some(seconds) = lateness {
            self.schedule(seconds, Event::AddonArrives(name.to_owned()));
        }
        let addon = self.cluster.addon_mut(name)?;
        if planned_failure.is_none() {
            addon.addon_version = version;
        }
        let error = planned_failure
            .or_else(|| (is_ill || lateness.is_some()).then(|| error("InsufficientNumberOfReplicas", message, &[])));
        addon.status = match (&error, lateness) {
            (_, Some(_)) => "DEGRADED",
            (Some(_), _) => "UPDATE_FAILED",
            _ => "ACTIVE",
        }
        .to_owned();
        error
    }
}
