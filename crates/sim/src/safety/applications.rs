//! Rule 11: a run does not succeed while a watched workload that was available at its start has no available pod.

use serde_json::Value;
use wildmatch::WildMatch;

use super::{Requested, Violations};
use crate::{base::Json, model::World};

/// Called before each of the product's writes. A run's first is its start.
pub(super) fn note_start(world: &mut World) {
    if let Some(acting) = &world.acting
        && !world.cluster.available_at_start.contains_key(&acting.execution)
    {
        let available =
            world.availability().filter(|(_, is_available)| *is_available).map(|(key, _)| key.clone()).collect();
        world.cluster.available_at_start.insert(acting.execution.clone(), available);
    }
}

pub(super) fn check_success(world: &World, violations: &mut Violations) {
    let Some(before) = world.acting.as_ref().and_then(|it| world.cluster.available_at_start.get(&it.execution)) else {
        return;
    };
    let policy = world.region.parameters.get(&format!("/eks-stepup/policy/{}", world.cluster.control_plane.name));
    let policy = policy.and_then(|it| serde_json::from_str(&it.value).ok()).unwrap_or(Value::Null);
    let lists = [Requested::by(world).0, &policy].map(|it| &it["ignoreWorkloads"]);
    let globs: Vec<_> = lists.into_iter().flat_map(|it| it.list("").iter().chain([it])).map(Requested::word).collect();
    for (key, is_available) in world.availability() {
        let name = format!("{}/{}", key.namespace, key.name);
        let is_lost =
            !is_available && before.contains(key) && !globs.iter().any(|glob| WildMatch::new(glob).matches(&name));
        violations.add_if(is_lost, 11, format!("success, with no available pod of {name}"));
    }
}
