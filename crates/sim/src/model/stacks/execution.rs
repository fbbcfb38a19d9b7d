//! The state of a stack update, and the events that it leaves.

use std::collections::VecDeque;

use serde_json::{Value, json};

use super::{Change, NESTED};
use crate::{
    model::{Event, World},
    scenario::Stack,
};

pub(crate) const POLL_SECONDS: u32 = 5;

pub(crate) const SCALING_GROUP: &str = "AWS::AutoScaling::AutoScalingGroup";

#[derive(Default)]

pub(crate) struct Run {
    pub(crate) queue: VecDeque<Change>,
    /// The resource that is being updated, and the index of its EKS update.
    pub(crate) waiting: Option<(Change, usize)>,
    pub(crate) has_moved_cluster: bool,
    pub(crate) rolls_back: bool,
    /// The status that the stack is about to end in.
    pub(crate) ending: Option<&'static str>,
}

impl World {
    pub(crate) fn execute_change_set(&mut self, index: usize, rolls_back: bool) {
        self.cluster.stack_mover = self.acting.clone();
        let Some(set) = self.region.change_sets.get_mut(index) else { return };
        let order =
            ["AWS::EC2::LaunchTemplate", "AWS::EKS::Cluster", "AWS::EKS::Addon", "AWS::EKS::Nodegroup", SCALING_GROUP];
        let mut queue: Vec<_> = set.revisions.iter().flat_map(|revision| revision.changes.clone()).collect();
        queue.sort_by_key(|change| order.iter().position(|kind| *kind == change.kind()));
        (set.execution, set.run) =
            (Some("EXECUTE_IN_PROGRESS"), Run { queue: queue.into(), rolls_back, ..Run::default() });
        let stacks: Vec<_> = set.revisions.iter().map(|revision| revision.after.clone()).collect();
        for other in
            self.region.change_sets.iter_mut().filter(|it| matches!(it.execution, Some("AVAILABLE" | "UNAVAILABLE")))
        {
            other
                .execution
                .take_if(|_| other.revisions.first().map(|it| it.before.id()) == stacks.first().map(Stack::id));
        }
        self.install_stacks(stacks, "UPDATE_IN_PROGRESS");
        self.schedule(POLL_SECONDS, Event::ChangeSet(index));
    }

    pub(crate) fn install_stacks(&mut self, stacks: Vec<Stack>, status: &str) {
        for stack in stacks {
            let id = stack.id().to_owned();
            if let Some(slot) = self.region.stack_mut(&id) {
                *slot = stack.clone();
            }
            self.set_stack_status(&id, status);
        }
    }

    pub(crate) fn set_stack_status(&mut self, name: &str, status: &str) {
        let Some(stack) = self.region.stack_mut(name) else { return };
        stack.rest.insert("StackStatus".to_owned(), status.into());
        let (id, name) = (stack.id().to_owned(), stack.stack_name.clone());
        self.add_stack_event(&id, (&name, &id, NESTED), status, Value::Null);
    }

    pub(crate) fn add_stack_event(
        &mut self,
        stack: &str,
        (logical, physical, kind): (&str, &str, &str),
        status: &str,
        reason: Value,
    ) {
        let event = json!({
            "StackId": stack, "EventId": self.region.stack_events.len().to_string(), "Timestamp": self.now(), "LogicalResourceId": logical,
            "PhysicalResourceId": physical, "ResourceType": kind, "ResourceStatus": status, "ResourceStatusReason": reason,
        });
        self.region.stack_events.push(event);
    }
}
