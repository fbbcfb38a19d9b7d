//! The safety rules for nodes that the product drains and replaces itself.

use serde_json::{Value, json};

use super::{Requested, Violations, any_change, any_write, is_owned, pools};
use crate::{
    base::{Caller, Json, Violation, as_sent},
    model::{EXCLUDED, Key, NodeLoss, World, compute_type, drop_snapshots, instance_of, is_ready},
    scenario::ScalingGroup,
};

pub(crate) fn before_group_update(world: &mut World, next: &ScalingGroup, input: &Value, caller: Caller) {
    let Some(group) = world.region.scaling_group(&next.name) else { return };
    let (name, [old, new]) = (&group.name, [group, next].map(|it| world.launch_of(it)));
    let mut violations = if old == new || caller == Caller::Stack { any_write(world) } else { any_change(world) };
    let (old_data, new_data) = (world.launch_data(&old), world.launch_data(&new));
    let image = &new_data["ImageId"];
    let is_unproven = old != new && !world.cluster.joined_images.contains(image.text(""));
    violations.add_if(is_unproven, 4, format!("{name} was sent {image}, which has not joined this cluster"));
    violations.add_if(
        old != new && !differs_in_image_alone(world, old_data, new_data),
        6,
        format!("more than the image changed in the launch template of {name}"),
    );
    if caller != Caller::Stack {
        let is_given = input.get("MixedInstancesPolicy").or(input.get("LaunchTemplate")).is_some();
        let policy = if is_given { next.rest.get("MixedInstancesPolicy").map(as_sent) } else { None };
        violations.add_if(
            policy.as_ref() != input.get("MixedInstancesPolicy"),
            6,
            format!("the instance policy of {name} changed"),
        );
        violations.add_if(
            old != new && is_owned(world, name),
            7,
            format!("{name} was changed behind its stack's back"),
        );
    }
    // Rule 6 lets a temporary change be put back, whatever the request says of the group.
    let is_put_back = old == new
        && next.max_size <= group.max_size
        && next.desired_capacity <= group.desired_capacity
        && world.cluster.intended_groups.get(name).is_none_or(|it| next.desired_capacity >= it.desired_capacity);
    violations.add_if(
        !is_put_back && Requested::by(world).option("nodegroups", name, "skip") == "true",
        6,
        format!("{name} was to be skipped"),
    );
    violations.record(world);
}

pub(crate) fn before_termination(world: &mut World, name: &str, instance: &str) {
    let mut violations = any_write(world);
    let is_up = |id: &str| world.node_of(id).is_some_and(is_ready);
    let members = world.region.scaling_group(name).into_iter().flat_map(ScalingGroup::staying);
    let others = members.filter(|it| it.instance_id != instance && is_up(&it.instance_id)).count();
    let is_short = world.cluster.intended_groups.get(name).is_some_and(|it| others < it.desired_capacity.into());
    violations.add_if(
        is_up(instance) && is_short,
        6,
        format!("a node of {name} was terminated before another was Ready"),
    );
    let is_serving = world.node_of(instance).is_some_and(|node| is_ready(node) && world.is_behind_load_balancers(node));
    violations.add_if(is_serving, 8, format!("a node of {name} was terminated before load balancers had dropped it"));
    violations.record(world);
    if Requested::by(world).option("nodegroups", name, "force") != "true" {
        world.note_loss(name, instance, "the run");
    }
}

/// Every rule that has been broken so far, in order.
pub(crate) fn violations(world: &World) -> Vec<Violation> {
    let mut all = world.violations.clone();
    for NodeLoss { second, group, cause, was_cordoned, evictable_pods, is_left_alone_by_others, is_during_a_step } in
        &world.losses
    {
        let was_drained = *was_cordoned && *evictable_pods == 0;
        if !was_drained && (*is_left_alone_by_others || *is_during_a_step) {
            all.push(Violation {
                second: *second,
                rule: 8,
                message: format!("a node of {group} was terminated undrained by {cause}"),
            });
        }
    }
    all.sort_by_key(|violation| violation.second);
    all
}

pub(crate) fn before_eviction(world: &mut World, key: &Key) {
    let mut violations = any_write(world);
    let is_on_fargate = |pod: &Value| {
        world.cluster.objects.get(&Key::new("nodes", "", pod.text("/spec/nodeName"))).map(compute_type)
            == Some("fargate")
    };
    let is_lost = world
        .cluster
        .objects
        .get(key)
        .is_some_and(|pod| is_on_fargate(pod) && pod.list("/metadata/ownerReferences").is_empty());
    violations.add_if(is_lost, 6, format!("the bare pod {} was deleted", key.name));
    violations.record(world);
}

/// Whether two launch template versions are the same apart from the image, which brings its own root volume.
pub(super) fn differs_in_image_alone(world: &World, old: &Value, new: &Value) -> bool {
    let mut expected = old.clone();
    if old["ImageId"] != new["ImageId"] {
        let root = world.root_device_of(new.text("/ImageId"));
        drop_snapshots(&mut expected, |device| device == root);
        *expected.slot(&["ImageId"]) = new["ImageId"].clone();
    }
    as_sent(&expected) == as_sent(new)
}

/// Whether the patch only cordons, annotates or takes out of load balancers a node of a self-managed group, or takes that back.
pub(super) fn is_marking(world: &World, old: &Value, new: &Value) -> bool {
    let bare = |node: &Value| {
        let mut node = node.clone();
        *node.slot(&["metadata", "annotations"]) = json!({});
        *node.slot(&["spec", "unschedulable"]) = false.into();
        *node.slot(&["metadata", "labels", EXCLUDED]) = "true".into();
        node
    };
    world.region.scaling_group_of(instance_of(old)).is_some() && bare(old) == bare(new)
}

pub(super) fn check_leftovers(world: &World, violations: &mut Violations) {
    let settings = |it: &ScalingGroup| (it.min_size, it.desired_capacity, it.max_size, it.suspended_processes.clone());
    for (name, intended) in &world.cluster.intended_groups {
        let is_restored = world.region.scaling_group(name).map(settings) == Some(settings(intended));
        violations.add_if(!is_restored, 10, format!("the sizes or processes of {name} were not put back"));
    }
    let is_marked = world
        .nodes()
        .any(|node| node["metadata"]["annotations"].to_string().contains("eks-stepup") && !pools::is_held(node));
    violations.add_if(is_marked, 10, "a node was left cordoned or guarded");
}
