//! Saying why a node group's update failed, in terms that a person can act on.

use std::collections::BTreeSet;

use crate::{
    base::{
        Code, Error, Finding, GroupName, InstanceId,
        text::{listed, spoken},
    },
    change::GroupChange,
    cluster::{Backend, Node, NodeState, Pdb, Resource, Snapshot, Webhook, WorkloadKind, WorkloadPod},
    rollout::rolling_update,
};

/// Names each pod on those nodes whose budget allows no disruption, or that has two budgets, which is as final.
pub fn blocked_evictions(name: &GroupName, pods: &[WorkloadPod], budgets: &[Pdb]) -> Finding {
    let obstacle = |pod: &WorkloadPod| {
        let covering: Vec<_> = budgets.iter().filter(|it| it.covers(pod)).collect();
        let names = listed(covering.iter().map(|budget| &budget.name));
        (covering.len() > 1 || covering.iter().any(|budget| budget.holds_back(pod)))
            .then(|| format!("pod {}/{} on node {} (disruption budget {names})", pod.namespace, pod.name, pod.node))
    };
    let obstacles: Vec<_> = pods.iter().filter(|pod| pod.is_subject_to_pdbs()).filter_map(obstacle).collect();
    let resource = format!("nodegroup/{name}");
    let force = format!("set \"nodegroups\": {{\"{name}\": {{\"force\": true}}}}");
    let returning: BTreeSet<_> = pods.iter().filter(|pod| pod.may_come_back()).map(WorkloadPod::workload).collect();
    if obstacles.is_empty() && !returning.is_empty() {
        let message = format!(
            "Draining {resource} failed. These tolerate the taint of a cordon, so their pods land on the same node again: {}.",
            listed(returning)
        );
        return Code::EvictionBlocked.blocker(
            resource,
            message,
            format!("Have them tolerate only the taints that they need, or {force}."),
        );
    }
    if obstacles.is_empty() {
        let message = format!("Pods of {resource} could not be evicted, and no disruption budget forbids it now.");
        return Code::EvictionBlocked.blocker(
            resource,
            message,
            format!("Look for pods that are slow to stop or start, lower its `maxUnavailable`, or {force}."),
        );
    }
    let message = format!("Draining {resource} is blocked by {}.", listed(obstacles));
    let holds_a_pod = |budget: &&Pdb| pods.iter().any(|pod| budget.covers(pod) && budget.holds_back(pod));
    let remedy = if budgets.iter().filter(holds_a_pod).any(|it| it.count.healthy < it.count.expected) {
        "Unhealthy pods have used up the budget, so find out what ails them first. If it is the new nodes, `force` would \
         take the rest down too."
            .to_owned()
    } else {
        format!("Add a replica or loosen the budget, or {force}.")
    };
    Code::EvictionBlocked.blocker(resource, message, remedy)
}

/// What can be seen after a managed group's new nodes did not join. EKS's error is the same whatever the cause.
pub struct JoinFailure<'a> {
    pub change: &'a GroupChange,
    /// One of the instances, with an excerpt of its console output.
    pub boot: Option<(InstanceId, String)>,
    pub live: &'a Snapshot,
    pub webhooks: &'a [Webhook],
}

/// In boot output, these tell of the network, the node's role or its user data.
const SIGNS_OF_SURROUNDINGS: [&str; 12] = [
    "unauthorized",
    "forbidden",
    "denied",
    "not authorized",
    "i/o timeout",
    "could not connect",
    "no route to host",
    "no such host",
    "could not resolve",
    "scripts-user",
    "scripts_user",
    "--node-labels",
];

impl JoinFailure<'_> {
    /// Why the image is not to blame. `None` if it booted, never reached the cluster, and nothing else explains that.
    pub fn doubt(&self) -> Option<&'static str> {
        let Self { change, live, webhooks, .. } = self;
        let is_on_the_image = |node: &Node| node.ami.is_some() && node.ami == change.to.ami;
        if change.strategy.uses_launch_template() {
            return Some("a canary has joined on it");
        }
        if live.nodes.iter().any(|node| node.state == NodeState::Ready && is_on_the_image(node)) {
            return Some("other nodes are Ready on it");
        }
        let Some((instance, output)) = &self.boot else { return Some("no instance of it is known to have booted") };
        if live.nodes.iter().any(|node| node.instance.as_ref() == Some(instance)) {
            Some("its kubelet reached the cluster")
        } else if live.workloads.iter().any(|it| it.id.kind() == WorkloadKind::DaemonSet && it.is_dead()) {
            Some("kube-proxy or the CNI is down")
        } else if webhooks.iter().any(|webhook| webhook.backend == Backend::NoneReady) {
            Some("an admission webhook is down")
        } else if SIGNS_OF_SURROUNDINGS.iter().any(|sign| output.to_lowercase().contains(sign)) {
            Some("the boot output points at the network, the role or the user data")
        } else {
            None
        }
    }

    pub fn finding(&self) -> Finding {
        let change = self.change;
        let image = match &change.to.ami {
            Some(ami) if !change.strategy.uses_launch_template() => format!(", {ami}"),
            _ => String::new(),
        };
        let boot = match &self.boot {
            Some((id, output)) => format!("The boot output of {id} ends: {output}"),
            None => "No instance is left to read.".to_owned(),
        };
        let resource = format!("nodegroup/{}", change.name);
        let message = format!("New nodes of {resource} did not join on {}{image}. {boot}", change.to);
        let remedy = match self.doubt() {
            Some(why) => format!(
                "The image is not held against later runs, because {why}. Look at zone capacity, EC2 limits, user data, labels and \
                 webhooks, then run again."
            ),
            None => {
                "For 30 days, runs pass over this image where there is another. To choose one, pin `releaseVersion`."
                    .to_owned()
            }
        };
        Code::NodesDidNotJoin.blocker(resource, message, remedy)
    }
}

/// For a self-managed group that stayed short of Ready nodes. `boot` is one of the instances that did not join.
pub fn short_of_nodes(change: &GroupChange, boot: Option<(InstanceId, String)>) -> Finding {
    let (resource, wait_max) = (format!("nodegroup/{}", change.name), spoken(rolling_update::WAIT_MAX));
    let cause = match boot {
        Some((id, output)) => format!("was not Ready after {wait_max}. The boot output of {id} ends: {output}"),
        None => format!("could not be launched within {wait_max}. Its Auto Scaling activities say why."),
    };
    let remedy = "Its launch template keeps the new image, which a canary has proved. Fix the cause, which may also be a \
 launch lifecycle hook that nothing completes. Then run again.";
    Code::NodesDidNotJoin.blocker(&resource, format!("A new node of {resource} {cause}"), remedy)
}

pub fn unavailable(group: &Resource, error: &Error) -> Finding {
    let message = format!("The cause of the failure of {group} could not be looked into: {error}");
    Code::StateUnknown.warning(group, message, "Go by EKS's own errors.")
}
