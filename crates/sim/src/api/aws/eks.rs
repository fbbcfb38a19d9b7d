//! EKS's describe and list calls.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::{
    Answer,
    Handler::{Change, Keep, Read},
    Service, access_entries, eks_insights, eks_updates, operation, page,
    wire::Protocol,
};
use crate::{
    base::{Call, Json, Refusal, refuse, to_json},
    model::STATUS_LAG_SECONDS,
    model::World,
    scenario::{Addon, Nodegroup},
};

pub(super) const SERVICE: Service = Service {
    name: "eks",
    protocol: Protocol::RestJson,
    operations: &[
        operation("ListClusters", "GET /clusters", Read(list_clusters)),
        operation("DescribeCluster", "GET /clusters/{name}", Read(describe_cluster)),
        operation("ListNodegroups", "GET /clusters/{clusterName}/node-groups", Read(list_nodegroups)),
        operation(
            "DescribeNodegroup",
            "GET /clusters/{clusterName}/node-groups/{nodegroupName}",
            Read(describe_nodegroup),
        ),
        operation("ListAddons", "GET /clusters/{clusterName}/addons", Read(list_addons)),
        operation("DescribeAddon", "GET /clusters/{clusterName}/addons/{addonName}", Read(describe_addon)),
        operation("DescribeAddonVersions", "GET /addons/supported-versions", Read(describe_addon_versions)),
        operation(
            "DescribeAddonConfiguration",
            "GET /addons/configuration-schemas",
            Read(describe_addon_configuration),
        ),
        operation("DescribeClusterVersions", "GET /cluster-versions", Read(describe_cluster_versions)),
        operation("ListInsights", "POST /clusters/{clusterName}/insights", Read(eks_insights::list)),
        operation("DescribeInsight", "GET /clusters/{clusterName}/insights/{id}", Read(eks_insights::describe)),
        operation(
            "StartInsightsRefresh",
            "POST /clusters/{clusterName}/insights-refresh",
            Keep(eks_insights::start_refresh),
        ),
        operation(
            "DescribeInsightsRefresh",
            "GET /clusters/{clusterName}/insights-refresh",
            Read(eks_insights::describe_refresh),
        ),
        operation(
            "DescribeAccessEntry",
            "GET /clusters/{clusterName}/access-entries/{principalArn}",
            Read(access_entries::describe),
        ),
        operation("CreateAccessEntry", "POST /clusters/{clusterName}/access-entries", Change(access_entries::create)),
        operation(
            "UpdateAccessEntry",
            "POST /clusters/{clusterName}/access-entries/{principalArn}",
            Change(access_entries::update),
        ),
        operation(
            "DeleteAccessEntry",
            "DELETE /clusters/{clusterName}/access-entries/{principalArn}",
            Change(access_entries::delete),
        ),
        operation("ListUpdates", "GET /clusters/{name}/updates", Read(eks_updates::list)),
        operation("DescribeUpdate", "GET /clusters/{name}/updates/{updateId}", Read(eks_updates::describe)),
        operation("UpdateClusterVersion", "POST /clusters/{name}/updates", Change(eks_updates::cluster_version)),
        operation("UpdateAddon", "POST /clusters/{clusterName}/addons/{addonName}/update", Change(eks_updates::addon)),
        operation(
            "UpdateNodegroupVersion",
            "POST /clusters/{clusterName}/node-groups/{nodegroupName}/update-version",
            Change(eks_updates::nodegroup_version),
        ),
        operation(
            "UpdateNodegroupConfig",
            "POST /clusters/{clusterName}/node-groups/{nodegroupName}/update-config",
            Change(eks_updates::nodegroup_config),
        ),
    ],
};

pub(super) const NOT_FOUND: &str = "ResourceNotFoundException";

fn is_at_home(world: &World, call: &Call) -> bool {
    call.account == world.region.account && call.region == world.region.name
}

pub(super) fn find_cluster(world: &World, call: &Call) -> Result<(), Refusal> {
    let name = call.input["name"].as_str().unwrap_or(call.input.text("/clusterName"));
    if is_at_home(world, call) && name == world.cluster.control_plane.name {
        return Ok(());
    }
    refuse(NOT_FOUND, format!("No cluster found for name: {name}."))
}

pub(super) fn find_group<'a>(world: &'a World, call: &Call) -> Result<&'a Nodegroup, Refusal> {
    find_cluster(world, call)?;
    let name = call.input.text("/nodegroupName");
    world.cluster.group(name).map_or_else(|| refuse(NOT_FOUND, format!("No node group found for name: {name}.")), Ok)
}

pub(super) fn find_addon<'a>(world: &'a World, call: &Call) -> Result<&'a Addon, Refusal> {
    find_cluster(world, call)?;
    let name = call.input.text("/addonName");
    world.cluster.addon(name).map_or_else(|| refuse(NOT_FOUND, format!("No addon: {name} found in cluster.")), Ok)
}

/// A resource as EKS serves it: with its present status, and its times in epoch seconds.
fn served(world: &World, resource: &impl serde::Serialize, scope: (Option<&str>, Option<&str>)) -> Value {
    let mut resource = with_epoch_times(to_json(resource));
    if world.running_update(scope).is_some_and(|update| world.second >= update.created + STATUS_LAG_SECONDS) {
        *resource.slot(&["status"]) = "UPDATING".into();
    }
    resource
}

/// Scenarios write times as the AWS CLI prints them.
pub(super) fn with_epoch_times(value: Value) -> Value {
    let convert = |(key, member): (String, Value)| {
        let is_time = ["At", "Date", "Time"].iter().any(|ending| key.ends_with(ending));
        let parse = |text: &str| text.parse::<jiff::Timestamp>().or_else(|_| format!("{text}T00:00:00Z").parse()).ok();
        match member.as_str().and_then(parse) {
            Some(time) if is_time => (key, time.as_second().into()),
            _ if key == "tags" || key == "labels" => (key, member),
            _ => (key, with_epoch_times(member)),
        }
    };
    match value {
        Value::Object(members) => members.into_iter().map(convert).collect(),
        Value::Array(items) => items.into_iter().map(with_epoch_times).collect(),
        other => other,
    }
}

pub(super) fn paged(world: &World, call: &Call, member: &str, items: impl Iterator<Item = impl Into<Value>>) -> Answer {
    let limit = call.input.text("/maxResults").parse().unwrap_or(100);
    page(world, call, (member, "nextToken"), limit, items.map(Into::into).collect())
}

fn list_clusters(world: &World, call: &Call) -> Answer {
    let here = world.clusters().filter(|(_, it)| it.is_at(&call.account, &call.region));
    let names: std::collections::BTreeSet<_> = here.map(|(_, it)| it.cluster.name.as_str()).collect();
    paged(world, call, "clusters", names.into_iter())
}

fn describe_cluster(world: &World, call: &Call) -> Answer {
    find_cluster(world, call)?;
    let mut cluster = served(world, &world.cluster.control_plane, (None, None));
    cluster.as_object_mut().and_then(|members| members.shift_remove("patchVersions"));
    // Whatever a captured scenario says, a rehearsal is never sent to a real endpoint.
    *cluster.slot(&["endpoint"]) = world.cluster.endpoint.url.clone().into();
    *cluster.slot(&["certificateAuthority"]) = json!({"data": STANDARD.encode(&world.cluster.endpoint.authority_pem)});
    Ok(json!({"cluster": cluster}))
}

fn list_nodegroups(world: &World, call: &Call) -> Answer {
    find_cluster(world, call)?;
    paged(world, call, "nodegroups", world.cluster.nodegroups.iter().map(|group| group.nodegroup_name.as_str()))
}

fn describe_nodegroup(world: &World, call: &Call) -> Answer {
    let group = find_group(world, call)?;
    Ok(json!({"nodegroup": served(world, group, (Some(&group.nodegroup_name), None))}))
}

fn list_addons(world: &World, call: &Call) -> Answer {
    find_cluster(world, call)?;
    paged(world, call, "addons", world.cluster.addons.iter().map(|addon| addon.addon_name.as_str()))
}

fn describe_addon(world: &World, call: &Call) -> Answer {
    let addon = find_addon(world, call)?;
    Ok(json!({"addon": served(world, addon, (None, Some(&addon.addon_name)))}))
}

/// Pages by version, since nothing promises that all of an add-on's versions share a page.
fn describe_addon_versions(world: &World, call: &Call) -> Answer {
    let Ok(minor) = call.input.text("/kubernetesVersion").parse() else {
        return refuse("InvalidParameterException", "The simulator needs kubernetesVersion");
    };
    let versions = |name| {
        world.catalogue(name, minor).into_iter().map(move |offer| {
            let fit = json!({"clusterVersion": minor, "platformVersions": ["*"], "defaultVersion": offer.is_default});
            json!({"addonVersion": offer.version, "architecture": ["amd64", "arm64"], "compatibilities": [fit]})
        })
    };
    let describe = |name, versions: Value| {
        let owner = world.cluster.addon(name).and_then(|addon| addon.rest.get("owner")?.as_str()).unwrap_or("aws");
        (versions != json!([])).then(|| json!({"addonName": name, "owner": owner, "addonVersions": versions}))
    };
    let Some(name) = call.input["addonName"].as_str() else {
        // Of all that EKS offers, the simulator lists those that the cluster has.
        let names = world.cluster.addons.iter().map(|addon| addon.addon_name.as_str());
        return paged(world, call, "addons", names.filter_map(|name| describe(name, versions(name).collect())));
    };
    let mut reply = paged(world, call, "addons", versions(name))?;
    *reply.slot(&["addons"]) = describe(name, reply["addons"].clone()).into_iter().collect();
    Ok(reply)
}

fn describe_addon_configuration(world: &World, call: &Call) -> Answer {
    let (name, version) = (call.input.text("/addonName"), call.input.text("/addonVersion"));
    let schema = world.addon_schema(name, version).to_string();
    Ok(json!({"addonName": name, "addonVersion": version, "configurationSchema": schema}))
}

fn describe_cluster_versions(world: &World, call: &Call) -> Answer {
    let versions = world.region.cluster_versions.iter().map(|offer| with_epoch_times(to_json(offer)));
    let is_wanted = |offer: &Value| call.input["includeAll"] == "true" || offer["versionStatus"] != "UNSUPPORTED";
    paged(world, call, "clusterVersions", versions.filter(is_wanted))
}
