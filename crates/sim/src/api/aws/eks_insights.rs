//! EKS's insight calls.

use serde_json::{Value, json};

use super::{
    Answer,
    eks::{NOT_FOUND, find_cluster, paged, with_epoch_times},
};
use crate::{
    base::{Call, Json, refuse},
    model::World,
};

/// An insight as EKS serves it, without `omitted`.
fn served(insight: &Value, omitted: &[&str]) -> Value {
    let members = insight.as_object().into_iter().flatten().filter(|(key, _)| *key != "afterRefresh");
    with_epoch_times(
        members.filter(|(key, _)| !omitted.contains(&key.as_str())).map(|(key, it)| (key, it.clone())).collect(),
    )
}

pub(super) fn list(world: &World, call: &Call) -> Answer {
    find_cluster(world, call)?;
    let filters = [
        ("categories", "/category"),
        ("kubernetesVersions", "/kubernetesVersion"),
        ("statuses", "/insightStatus/status"),
    ];
    let is_wanted = |insight: &&Value| {
        filters.iter().all(|(filter, member)| {
            call.input["filter"][filter]
                .as_array()
                .is_none_or(|wanted| wanted.iter().any(|it| it == insight.text(member)))
        })
    };
    let details = ["recommendation", "additionalInfo", "resources", "categorySpecificSummary"];
    paged(
        world,
        call,
        "insights",
        world.cluster.insights.iter().filter(is_wanted).map(|insight| served(insight, &details)),
    )
}

pub(super) fn describe(world: &World, call: &Call) -> Answer {
    find_cluster(world, call)?;
    let found = world.cluster.insights.iter().find(|insight| insight["id"] == call.input["id"]);
    found.map_or_else(|| refuse(NOT_FOUND, "No insight found"), |insight| Ok(json!({"insight": served(insight, &[])})))
}

pub(super) fn start_refresh(world: &mut World, call: &Call) -> Answer {
    find_cluster(world, call)?;
    if matches!(world.cluster.insights_refresh, Some((_, None))) {
        return refuse("InvalidRequestException", "An insights refresh is already in progress");
    }
    world.start_insights_refresh();
    Ok(json!({"status": "IN_PROGRESS"}))
}

pub(super) fn describe_refresh(world: &World, call: &Call) -> Answer {
    find_cluster(world, call)?;
    let time = |second| world.time(second).as_second();
    match world.cluster.insights_refresh {
        Some((started, None)) => Ok(json!({"status": "IN_PROGRESS", "startedAt": time(started)})),
        Some((started, Some(ended))) => {
            Ok(json!({"status": "COMPLETED", "startedAt": time(started), "endedAt": time(ended)}))
        }
        None => refuse(NOT_FOUND, "No insights refresh found"),
    }
}
