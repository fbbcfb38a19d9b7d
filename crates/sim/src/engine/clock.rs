//! Letting virtual time pass.

use super::stacks;
use crate::{
    api::aws,
    base::Json,
    model::{AlarmChange, Event, Key, Parameter, World},
    safety,
};

pub(crate) fn advance_to(world: &mut World, second: u64) {
    let (before, selected) = (world.second, world.cluster.id);
    while let Some((at, event)) = world.take_event(second) {
        world.second = at;
        world.remember();
        match event {
            Event::Update(index) => world.move_update(index),
            Event::Instance(index) => world.move_instance(index),
            Event::ChangeSet(index) => stacks::move_stack_update(world, index),
            Event::StackSettles(name) => world.settle_stack(&name),
            Event::Member(group, id, state) => world.move_member(&group, &id, state),
            Event::PolicyActs(group) => world.apply_scaling_policy(&group),
            Event::NodeBoots(group) => world.boot_node(&group),
            Event::Unneeded(group, id) => world.scale_down_unneeded(&group, &id),
            Event::Karpenter(event) => {
                world.move_karpenter(event);
                safety::after_drift(world);
            }
            Event::FargateBoots(pod) => world.boot_on_fargate(&pod),
            Event::NamespaceEmpties(name) => world.empty_namespace(&name),
            Event::InsightsRefreshed => world.finish_insights_refresh(),
            Event::AddonArrives(name) => {
                if let Some(it) = world.cluster.addon_mut(&name) {
                    it.status = "ACTIVE".into();
                }
            }
            Event::OutsideApply(manifest) => {
                world.note_owners_change(&Key::of(&manifest));
                world.apply(manifest);
            }
            Event::OutsideDelete(key) => world.cluster.objects.remove(&key),
            Event::NodeDies(group, seconds) => world.kill_node(&group, seconds),
            Event::NodeIsReplaced(node) => world.replace_dead_node(&node),
            Event::AlarmChanges(name, None) => world.region.alarms.retain(|alarm| alarm["AlarmName"] != name),
            Event::AlarmChanges(name, Some(state)) => {
                let named = world.region.alarms.iter_mut().filter(|alarm| alarm["AlarmName"] == name);
                for alarm in named {
                    let from = alarm["StateValue"].as_str().unwrap_or("OK").to_owned();
                    if from != state {
                        world.region.alarm_history.push(AlarmChange {
                            second: at,
                            name: name.clone(),
                            from,
                            to: state.clone(),
                        });
                    }
                    *alarm.slot(&["StateValue"]) = state.as_str().into();
                }
            }
            Event::ParameterChanges(name, value) => {
                world.note_owners_change(&Key::new("parameters", "", &name));
                world.region.parameters.insert(name, Parameter { value, modified: world.now() });
                world.let_karpenter_notice();
            }
            Event::GroupScales(name, size) => world.scale_group(&name, size),
            Event::OutsideCall { action, input } => aws::call_as_outsider(world, &action, &input),
        }
    }
    world.select(selected);
    world.second = world.second.max(second);
    if world.second > before {
        // How many connections a client opened earlier depends on timing, and must not change what follows.
        world.random.seed(world.scenario.seed.rotate_left(32) ^ world.second);
    }
}
