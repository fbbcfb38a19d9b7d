//! The safety rules for a managed group's width and sizes, and for the groups that `drainInto` names.

use serde_json::{Value, json};

use super::{Requested, Violations, any_write};
use crate::{base::Json, model::World, scenario::Nodegroup};

/// Whether the request moves workloads out of the group or into it. A rollback may undo any move.
pub(super) fn is_in_a_move(world: &World, name: &str) -> bool {
    let asked = Requested::by(world);
    let mut all = asked.0["nodegroups"].as_object().into_iter().flatten();
    asked.says("rollback", "true")
        || all.any(|(from, it)| {
            !it["drainInto"].is_null() && (from.trim() == name || it.text("/drainInto").trim() == name)
        })
}

/// With EKS's defaults filled in.
fn settings(config: &Value) -> Value {
    let nodes =
        if config["maxUnavailablePercentage"].is_null() { config["maxUnavailable"].as_u64().or(Some(1)) } else { None };
    json!([nodes, config["maxUnavailablePercentage"], config["updateStrategy"].as_str().unwrap_or("DEFAULT")])
}

fn config_of(group: &Nodegroup) -> &Value {
    group.rest.get("updateConfig").unwrap_or(&Value::Null)
}

pub(super) fn before_config(world: &mut World, target: &Nodegroup, input: &Value) {
    let (mut violations, name) = (any_write(world), &target.nodegroup_name);
    let Some(group) = world.cluster.group(name).cloned() else { return };
    let intended =
        settings(world.cluster.intended_widths.entry(name.clone()).or_insert_with(|| config_of(&group).clone()));
    let (asked, next) = (Requested::by(world), settings(config_of(target)));
    if input.get("updateConfig").is_some() {
        let is_unasked = next != intended && asked.option("nodegroups", name, "maxUnavailable").is_empty();
        violations.add_if(is_unasked, 6, format!("the width of {name} was changed unasked"));
        violations.add_if(next[2] != intended[2], 6, format!("the update strategy of {name} was changed"));
    }
    if input.get("scalingConfig").is_some() {
        violations.add_if(!is_in_a_move(world, name), 6, format!("{name} was resized unasked"));
        let is_forced = asked.option("nodegroups", name, "force") == "true";
        // Auto Scaling chooses which nodes go, so every one of them must be drained.
        for key in world.members_of(name).iter().filter(|_| target.size() < group.size()) {
            let Some(node) = world.cluster.objects.get(key) else { continue };
            let has_pods =
                node["spec"]["unschedulable"] != true || (world.evictable_pods_on(&key.name) > 0 && !is_forced);
            violations.add_if(has_pods, 8, format!("{name} was scaled in with {} undrained", key.name));
            violations.add_if(
                world.is_behind_load_balancers(node),
                8,
                format!("{name} was scaled in before load balancers had dropped {}", key.name),
            );
        }
    }
    violations.record(world);
}

pub(super) fn check_leftovers(world: &World, violations: &mut Violations) {
    for (name, intended) in &world.cluster.intended_widths {
        // Its owner's update may still be running.
        let is_changed = |group: &Nodegroup| settings(config_of(group)) != settings(intended);
        let is_left = world.cluster.group(name).is_some_and(is_changed) && !world.is_updated_from_outside(name);
        violations.add_if(is_left, 10, format!("the width of {name} was not put back"));
    }
}
