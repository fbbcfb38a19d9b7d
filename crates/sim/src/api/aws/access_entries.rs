//! EKS's access entries, for the product's two roles.

use serde_json::json;

use super::{
    Answer, Effect,
    eks::{NOT_FOUND, find_cluster},
};
use crate::{
    base::{Call, Json, OPERATOR_ROLE, READER_ROLE, Refusal, Role, refuse},
    model::World,
};

fn role(world: &World, call: &Call) -> Result<Role, Refusal> {
    find_cluster(world, call)?;
    if world.cluster.control_plane.rest.get("accessConfig").is_some_and(|it| it["authenticationMode"] == "CONFIG_MAP") {
        return refuse(
            "InvalidRequestException",
            "The cluster's authentication mode must be set to one of [API, API_AND_CONFIG_MAP]",
        );
    }
    let roles = [(READER_ROLE, Role::Reader), (OPERATOR_ROLE, Role::Operator)];
    let found = roles
        .into_iter()
        .find(|(name, _)| call.input["principalArn"] == world.region.arn("iam", &format!("role/{name}")));
    found.map_or_else(
        || refuse("InvalidParameterException", "The specified principalArn is invalid"),
        |(_, role)| Ok(role),
    )
}

pub(super) fn describe(world: &World, call: &Call) -> Answer {
    let role = role(world, call)?;
    match world.grants.entries.get(&role) {
        Some(groups) => {
            let created = world.days_ago(if world.grants.orphaned.contains(&role) { 200 } else { 50 }).as_second();
            let entry =
                json!({"principalArn": call.input["principalArn"], "kubernetesGroups": groups, "createdAt": created});
            Ok(json!({"accessEntry": entry}))
        }
        None => refuse(NOT_FOUND, "The specified principalArn could not be found."),
    }
}

pub(super) fn create(world: &mut World, call: &Call) -> Result<Effect, Refusal> {
    if describe(world, call).is_ok() {
        return refuse(
            "ResourceInUseException",
            "The specified access entry resource is already in use on this cluster.",
        );
    }
    put(world, call)
}

pub(super) fn update(world: &mut World, call: &Call) -> Result<Effect, Refusal> {
    describe(world, call).and_then(|_| put(world, call))
}

pub(super) fn delete(world: &mut World, call: &Call) -> Result<Effect, Refusal> {
    describe(world, call)?;
    let role = role(world, call)?;
    world.grants.entries.remove(&role);
    world.grants.orphaned.remove(&role);
    Ok(Effect::Made(json!({})))
}

fn put(world: &mut World, call: &Call) -> Result<Effect, Refusal> {
    let groups = call.input.list("/kubernetesGroups").iter().map(|group| group.text("").to_owned());
    world.grants.entries.insert(role(world, call)?, groups.collect());
    describe(world, call).map(Effect::Made)
}
