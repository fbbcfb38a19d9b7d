//! The faults that strike a call or an invocation.

use std::mem::swap;

use serde_json::Value;

use super::{Event, ExecutionStatus, Key, World, ec2::Instance, updates::Update};
use crate::{
    base::{Refusal, refuse},
    scenario::{Addon, Cluster, Fault, Nodegroup, ScalingGroup, spend},
};

/// What an eventually consistent read could still show after `until`.
pub(crate) struct Past {
    until: u64,
    control_plane: Cluster,
    nodegroups: Vec<Nodegroup>,
    addons: Vec<Addon>,
    insights: Vec<Value>,
    auto_scaling_groups: Vec<ScalingGroup>,
    launch_template_versions: Vec<Value>,
    updates: Vec<Update>,
    instances: Vec<Instance>,
    executions: std::collections::BTreeMap<String, ExecutionStatus>,
}

fn is_due(after: &mut u32, times: &mut u32) -> bool {
    !spend(after) && spend(times)
}

impl World {
    pub(crate) fn injected_error(&mut self, attempted: &str) -> Result<(), Refusal> {
        let due = self.faults.iter_mut().find_map(|fault| match fault {
            Fault::Error { action, code, times, after } if action == attempted => is_due(after, times).then_some(code),
            _ => None,
        });
        due.map_or(Ok(()), |code| {
            refuse(code, if code.contains("Throttl") { "Rate exceeded" } else { "Simulated fault" })
        })
    }

    /// Ends a call that has taken effect. Says whether its caller gets the reply.
    pub(crate) fn delivers_reply(&mut self, performed: &str) -> bool {
        self.is_killed |= self.function.is_some()
            && self.faults.iter_mut().any(|fault| match fault {
                Fault::Killed { action, times, after } if action == performed => is_due(after, times),
                _ => false,
            });
        !self.faults.iter_mut().any(|fault| match fault {
            Fault::LostReply { action, times } if action == performed => spend(times),
            _ => false,
        })
    }

    /// The error, if any, with which this attempt of a Task state fails.
    pub(crate) fn task_failure(&mut self, attempted: &str) -> Option<String> {
        self.faults.iter_mut().find_map(|fault| match fault {
            Fault::TaskFails { state, error, times, after } if state.as_ref().is_none_or(|it| it == attempted) => {
                is_due(after, times).then(|| error.clone())
            }
            _ => None,
        })
    }

    pub(crate) fn runs_twice(&mut self, invoked: &str) -> bool {
        self.faults.iter_mut().any(|fault| match fault {
            Fault::RunsTwice { function, times, after } if function == invoked => is_due(after, times),
            _ => false,
        })
    }

    /// Called before anything changes, so that a stale read has something to show.
    pub(crate) fn remember(&mut self) {
        let lags = self.faults.iter().filter_map(|fault| match fault {
            Fault::StaleRead { seconds, times: 1.., .. } => Some(u64::from(*seconds)),
            _ => None,
        });
        let Some(longest) = lags.max() else { return };
        self.pasts.retain(|past| past.until + longest > self.second);
        if self.pasts.last().is_none_or(|past| past.until < self.second) {
            self.pasts.push(Past {
                until: self.second,
                control_plane: self.cluster.control_plane.clone(),
                nodegroups: self.cluster.nodegroups.clone(),
                addons: self.cluster.addons.clone(),
                insights: self.cluster.insights.clone(),
                auto_scaling_groups: self.region.auto_scaling_groups.clone(),
                launch_template_versions: self.region.launch_template_versions.clone(),
                updates: self.cluster.updates.clone(),
                instances: self.region.instances.clone(),
                executions: self.executions.clone(),
            });
        }
    }

    /// Has `read` answered from the present or, if a fault says so, from a little earlier.
    pub(crate) fn read<T>(&mut self, attempted: &str, read: impl FnOnce(&Self) -> T) -> T {
        let stale = self.faults.iter_mut().find_map(|fault| match fault {
            Fault::StaleRead { action, seconds, times, after } if action == attempted => {
                let index = self.pasts.iter().position(|past| past.until + u64::from(*seconds) > self.second)?;
                is_due(after, times).then_some(index)
            }
            _ => None,
        });
        let Some(index) = stale else { return read(self) };
        self.swap_with_past(index);
        let answer = read(self);
        self.swap_with_past(index);
        self.last_stale_read = Some(self.second);
        answer
    }

    fn swap_with_past(&mut self, past: usize) {
        if let Some(past) = self.pasts.get_mut(past) {
            swap(&mut self.cluster.control_plane, &mut past.control_plane);
            swap(&mut self.cluster.nodegroups, &mut past.nodegroups);
            swap(&mut self.cluster.addons, &mut past.addons);
            swap(&mut self.cluster.insights, &mut past.insights);
            swap(&mut self.region.auto_scaling_groups, &mut past.auto_scaling_groups);
            swap(&mut self.region.launch_template_versions, &mut past.launch_template_versions);
            swap(&mut self.cluster.updates, &mut past.updates);
            swap(&mut self.region.instances, &mut past.instances);
            swap(&mut self.executions, &mut past.executions);
        }
    }

    /// Ends the faults that pass, and calls off what others were going to do.
    pub(crate) fn calm(&mut self) {
        self.faults.retain(|fault| !fault.passes());
        let unwell: Vec<_> =
            self.availability().map(|(key, _)| key).filter(|key| self.has_unwell_pod(key)).cloned().collect();
        self.agenda.retain(|_, event| {
            // A bad deploy passes only if its repair still comes.
            matches!(event, Event::OutsideApply(manifest) if unwell.contains(&Key::of(manifest)))
                || !matches!(
                    event,
                    Event::OutsideCall { .. }
                        | Event::OutsideApply(_)
                        | Event::OutsideDelete(_)
                        | Event::NodeDies(..)
                        | Event::GroupScales(..)
                )
        });
        for name in Vec::from_iter(self.region.auto_scaling_groups.iter().map(|it| it.name.clone())).iter() {
            self.scale(name);
        }
    }
}
