//! The safety rules for nodes that the product drains and replaces itself.

use serde_json::{Value, json};

use super::{Requested, Violations, any_change, any_write, groups, is_owned, pools};
use crate::{
    base::{Caller, Json, Violation, as_sent},
    model::{EXCLUDED, Key, NodeLoss, World, compute_type, drop_snapshots, group_of, instance_of, is_ready},
    scenario::{Member, ScalingGroup},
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
        old != new && !is_as_asked(world, (name, old.text("/LaunchTemplateId")), old_data, new_data),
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
    let is_a_move = groups::is_in_a_move(world, name)
        && old == new
        && (next.desired_capacity == 0 || input.get("MinSize").is_some());
    violations.add_if(
        !is_put_back && !is_a_move && Requested::by(world).option("nodegroups", name, "skip") == "true",
        6,
        format!("{name} was to be skipped"),
    );
    violations.add_if(
        !is_a_move && next.min_size != group.min_size,
        6,
        format!("the minimum size of {name} was changed"),
    );
    let is_serving =
        |it: &Member| world.node_of(&it.instance_id).is_some_and(|node| world.is_behind_load_balancers(node));
    violations.add_if(
        is_a_move && next.desired_capacity == 0 && group.staying().any(is_serving),
        8,
        format!("{name} was emptied before load balancers had dropped it"),
    );
    // Rule 6 lets the sizes of a move stay.
    if let Some(intended) = world.cluster.intended_groups.get_mut(&next.name).filter(|_| is_a_move) {
        (intended.min_size, intended.desired_capacity) = (next.min_size, next.desired_capacity);
    }
    violations.record(world);
}

pub(crate) fn before_termination(world: &mut World, name: &str, instance: &str) {
    let mut violations = any_write(world);
    let is_up = |id: &str| world.node_of(id).is_some_and(is_ready);
    let members = world.region.scaling_group(name).into_iter().flat_map(ScalingGroup::staying);
    let others = members
        .filter(|it| it.instance_id != instance && it.lifecycle_state == "InService" && is_up(&it.instance_id))
        .count();
    let is_short = world.cluster.intended_groups.get(name).is_some_and(|it| others < it.desired_capacity.into());
    let is_in_service = world
        .region
        .scaling_group(name)
        .is_some_and(|it| it.staying().any(|it| it.instance_id == instance && it.lifecycle_state == "InService"));
    violations.add_if(
        is_up(instance) && is_in_service && is_short,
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

/// Whether a group's new version has its old one's settings, or those of a version that the request asks for.
pub(super) fn is_as_asked(world: &World, (group, template): (&str, &str), old: &Value, new: &Value) -> bool {
    let asked = Requested::by(world);
    let number = asked.option("nodegroups", group, "launchTemplateVersion").parse::<u64>().ok();
    let named = world
        .template_versions(template)
        .filter(|it| it["VersionNumber"].as_u64() == number || asked.says("rollback", "true"));
    named
        .map(|version| &version["LaunchTemplateData"])
        .chain([old])
        .any(|base| differs_in_image_alone(world, base, new))
}

/// Whether two launch template versions are the same apart from the image, which brings its own root volume.
fn differs_in_image_alone(world: &World, old: &Value, new: &Value) -> bool {
    let mut expected = old.clone();
    if old["ImageId"] != new["ImageId"] {
        let root = world.root_device_of(new.text("/ImageId"));
        drop_snapshots(&mut expected, |device| device == root);
        *expected.slot(&["ImageId"]) = new["ImageId"].clone();
    }
    as_sent(&expected) == as_sent(new)
}

/// Whether the patch only cordons, annotates or takes out of load balancers a node that the run itself drains, or takes that back.
pub(super) fn is_marking(world: &World, old: &Value, new: &Value) -> bool {
    let bare = |node: &Value| {
        let mut node = node.clone();
        *node.slot(&["metadata", "annotations"]) = json!({});
        *node.slot(&["spec", "unschedulable"]) = false.into();
        *node.slot(&["metadata", "labels", EXCLUDED]) = "true".into();
        node
    };
    let marks = |node: &Value| node["metadata"]["annotations"].to_string().matches("eks-stepup").count();
    let is_the_runs_to_drain = world.region.scaling_group_of(instance_of(old)).is_some()
        || (groups::is_in_a_move(world, group_of(old)) && !world.is_canary(old));
    (is_the_runs_to_drain || marks(new) < marks(old)) && bare(old) == bare(new)
}

pub(super) fn check_leftovers(world: &World, violations: &mut Violations) {
    let settings = |it: &ScalingGroup| (it.min_size, it.desired_capacity, it.max_size, it.suspended_processes.clone());
    for (name, intended) in &world.cluster.intended_groups {
        let is_restored = world.region.scaling_group(name).map(settings) == Some(settings(intended));
        violations.add_if(!is_restored, 10, format!("the sizes or processes of {name} were not put back"));
    }
    let is_marked = world.nodes().any(|node| {
        node["metadata"]["annotations"].to_string().contains("eks-stepup")
            && !pools::is_held(node)
            && !world.is_terminating(node)
    });
    violations.add_if(is_marked, 10, "a node was left cordoned or guarded");
}
