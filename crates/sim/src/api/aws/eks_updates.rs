//! EKS's update calls, and what it refuses.

use serde_json::{Value, json};

use super::{
    Answer, Effect,
    eks::{NOT_FOUND, find_addon, find_cluster, find_group, paged},
};
use crate::{
    base::{Call, Caller, Json, Minor, Refusal, refuse},
    model::{Goal, Update, UpdateStatus, World, compute_type, kubelet_of},
    safety,
    scenario::{Fault, Nodegroup},
};

const INVALID: &str = "InvalidParameterException";

const IN_USE: &str = "ResourceInUseException";

const ROLLBACK_SECONDS: u64 = 7 * 86_400;

fn updates_in_scope<'a>(
    world: &'a World,
    call: &'a Call,
) -> Result<impl DoubleEndedIterator<Item = &'a Update>, Refusal> {
    let scope = (call.input["nodegroupName"].as_str(), call.input["addonName"].as_str());
    match scope {
        (Some(_), _) => find_group(world, call).map(drop)?,
        (_, Some(_)) => find_addon(world, call).map(drop)?,
        _ => find_cluster(world, call)?,
    }
    Ok(world.cluster.updates.iter().filter(move |update| update.goal.scope() == scope))
}

pub(super) fn list(world: &World, call: &Call) -> Answer {
    // No order is promised, so they come in the order of their random ids.
    let ids: std::collections::BTreeSet<_> = updates_in_scope(world, call)?.map(|update| update.id.as_str()).collect();
    paged(world, call, "updateIds", ids.into_iter())
}

pub(super) fn describe(world: &World, call: &Call) -> Answer {
    let id = call.input.text("/updateId");
    let update = updates_in_scope(world, call)?.find(|update| update.id == id);
    update
        .map_or_else(|| refuse(NOT_FOUND, format!("No update found for ID: {id}")), |update| Ok(render(world, update)))
}

fn render(world: &World, update: &Update) -> Value {
    let param = |kind: &str, value: Value| json!({"type": kind, "value": value});
    let (kind, params) = match &update.goal {
        Goal::ControlPlane { from, to } => {
            (if to < from { "VersionRollback" } else { "VersionUpdate" }, vec![param("Version", json!(to))])
        }
        Goal::Addon { version, .. } => ("AddonUpdate", vec![param("AddonVersion", json!(version))]),
        Goal::GroupConfig(group) => {
            ("ConfigUpdate", vec![param("MaxUnavailable", group.batch_size().to_string().into())])
        }
        Goal::Nodegroup(group) if group.is_custom() => {
            let template = group.rest.get("launchTemplate").unwrap_or(&Value::Null);
            let (name, version) = (template["name"].clone(), template["version"].clone());
            ("VersionUpdate", vec![param("LaunchTemplateName", name), param("LaunchTemplateVersion", version)])
        }
        Goal::Nodegroup(group) => (
            "VersionUpdate",
            vec![param("Version", json!(group.version)), param("ReleaseVersion", json!(group.release_version))],
        ),
    };
    let errors = if update.status == UpdateStatus::Failed { update.error.as_slice() } else { &[] };
    let created = world.time(update.created).as_second();
    json!({"update": {"id": update.id, "status": update.status, "type": kind, "params": params, "createdAt": created, "errors": errors}})
}

/// What every update call shares: the token, the safety rules and the start. `decide` may refuse.
fn start(
    world: &mut World,
    call: &Call,
    decide: fn(&World, &Call) -> Result<Goal, Refusal>,
) -> Result<Effect, Refusal> {
    if let Some(token) = call.input["clientRequestToken"].as_str() {
        if !(33..=126).contains(&token.len()) {
            return refuse(INVALID, "The client request token parameter must be between 33 and 126 characters.");
        }
        let earlier = world.cluster.updates.iter().find(|update| update.input["clientRequestToken"] == token);
        match earlier {
            _ if world.has_fault(|fault| matches!(fault, Fault::IgnoreTokens(true))) => {}
            Some(update) if update.input == call.input => return Ok(Effect::Replayed(render(world, update))),
            Some(_) => return refuse(INVALID, "The client request token was already used with other parameters."),
            None => {}
        }
    }
    let goal = decide(world, call)?;
    if call.caller != Caller::Outsider {
        safety::before_update(world, &goal, &call.input, call.caller);
    } else if let (Goal::GroupConfig(group), Some(config)) = (&goal, call.input.get("updateConfig")) {
        world.cluster.intended_widths.insert(group.nodegroup_name.clone(), config.clone());
    }
    let index = world.begin_update(goal, &call.input, call.caller);
    Ok(Effect::Made(world.cluster.updates.get(index).map_or(Value::Null, |update| render(world, update))))
}

pub(super) fn cluster_version(world: &mut World, call: &Call) -> Result<Effect, Refusal> {
    start(world, call, |world, call| {
        find_cluster(world, call)?;
        let (name, from) = (&world.cluster.control_plane.name, world.cluster.control_plane.version);
        if let Some(Update { id, .. }) = world.running_update((None, None)) {
            return refuse(
                IN_USE,
                format!("Cannot VersionUpdate because cluster {name} currently has update {id} in progress"),
            );
        }
        let is_supported = |to: &Minor| {
            let offer = world.region.cluster_versions.iter().find(|offer| offer.cluster_version == *to);
            offer.is_some_and(|offer| offer.rest.get("versionStatus") != Some(&json!("UNSUPPORTED")))
        };
        let Some(to) = call.input.text("/version").parse().ok().filter(is_supported) else {
            return refuse(INVALID, "unsupported Kubernetes version");
        };
        let may_roll_back =
            world.cluster.last_upgrade.is_some_and(|it| it.from == to && world.second < it.finished + ROLLBACK_SECONDS);
        if to.ahead_of(from) != 1 && !(may_roll_back && to < from) {
            return refuse(INVALID, format!("Unsupported Kubernetes minor version update from {from} to {to}"));
        }
        if to < from {
            return rollback_trouble(world, call, to)
                .map_or(Ok(Goal::ControlPlane { from, to }), |why| refuse("InvalidRequestException", why));
        }
        let allowed_lag = if world.has_fault(|fault| matches!(fault, Fault::StrictNodeLag(true))) { 1 } else { 3 };
        let lags = |group: &&Nodegroup| group.version.is_some_and(|version| to.ahead_of(version) > allowed_lag);
        if let Some(Nodegroup { nodegroup_name: name, .. }) = world.cluster.nodegroups.iter().find(lags) {
            let message = format!(
                "Nodegroups {name} must be updated to match cluster version {from} before updating cluster version"
            );
            return refuse(INVALID, message);
        }
        if world.nodes().any(|node| {
            compute_type(node) == "fargate" && kubelet_of(node).is_some_and(|it| to.ahead_of(it) > allowed_lag)
        }) {
            return refuse(
                INVALID,
                format!(
                    "Kubelet version of Fargate pods must be updated to match cluster version {from} before updating cluster version"
                ),
            );
        }
        world.subnet_trouble().map_or(Ok(Goal::ControlPlane { from, to }), |why| refuse("InvalidRequestException", why))
    })
}

fn rollback_trouble(world: &World, call: &Call, to: Minor) -> Option<String> {
    let offer = world.region.cluster_versions.iter().find(|offer| offer.cluster_version == to);
    let is_extended = offer.is_some_and(|offer| offer.rest.get("versionStatus") == Some(&json!("EXTENDED_SUPPORT")));
    if is_extended
        && world.cluster.control_plane.rest.get("upgradePolicy").is_some_and(|it| it["supportType"] == "STANDARD")
    {
        return Some(format!("Version {to} is in extended support, and the cluster's upgrade policy is STANDARD"));
    }
    let blocks = |it: &&Value| {
        it["category"] == "ROLLBACK_READINESS" && matches!(it.text("/insightStatus/status"), "ERROR" | "UNKNOWN")
    };
    let insight = if call.input["force"] == true { None } else { world.cluster.insights.iter().find(blocks) };
    insight.map(|it| format!("The insight {} blocks the rollback", it["id"])).or_else(|| world.subnet_trouble())
}

pub(super) fn addon(world: &mut World, call: &Call) -> Result<Effect, Refusal> {
    let effect = start(world, call, |world, call| {
        let addon = find_addon(world, call)?;
        let (name, version) = (&addon.addon_name, call.input["addonVersion"].as_str().unwrap_or(&addon.addon_version));
        if world.running_update((None, Some(name))).is_some() {
            return refuse(IN_USE, format!("Addon {name} cannot be updated as it is currently in UPDATING state"));
        }
        if world.catalogue(name, world.cluster.control_plane.version).iter().all(|offer| offer.version != version) {
            return refuse(INVALID, "Addon version specified is not supported");
        }
        let step =
            Minor::within(version).zip(Minor::within(&addon.addon_version)).map(|(to, from)| to.ahead_of(from).abs());
        if name == "vpc-cni" && step > Some(1) {
            return refuse(INVALID, "Updating VPC-CNI can only go up or down 1 minor version at a time");
        }
        if let Some(values) = call.input["configurationValues"].as_str() {
            check_configuration(values, world.addon_schema(name, version))?;
        }
        Ok(Goal::Addon { name: name.clone(), version: version.to_owned() })
    })?;
    let drops_configuration = world.has_fault(|fault| matches!(fault, Fault::DropsConfiguration(true)));
    if let (Effect::Made(_), Some(addon)) = (&effect, world.cluster.addon_mut(call.input.text("/addonName"))) {
        // Left out, the role is dropped while the other settings stay.
        addon
            .rest
            .retain(|key, _| key != "serviceAccountRoleArn" && !(drops_configuration && key == "configurationValues"));
        let sent = ["serviceAccountRoleArn", "configurationValues", "podIdentityAssociations"];
        addon.rest.extend(sent.into_iter().filter_map(|key| Some((key.to_owned(), call.input.get(key)?.clone()))));
    }
    Ok(effect)
}

fn check_configuration(values: &str, schema: Value) -> Result<(), Refusal> {
    let check = || -> Result<(), Box<dyn std::error::Error>> {
        let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
        compiler.add_resource("urn:addon", schema)?;
        let index = compiler.compile("urn:addon", &mut schemas)?;
        Ok(schemas.validate(&serde_saphyr::from_str(values)?, index).map_err(|error| error.to_string())?)
    };
    check().or_else(|why| refuse(INVALID, format!("ConfigurationValue provided in request is not supported: {why}")))
}

/// A group takes one update at a time, of whatever kind.
fn idle_group<'a>(world: &'a World, call: &Call) -> Result<&'a Nodegroup, Refusal> {
    let group = find_group(world, call)?;
    let is_updatable = matches!(group.status.as_str(), "ACTIVE" | "DEGRADED");
    if !is_updatable || world.running_update((Some(&group.nodegroup_name), None)).is_some() {
        return refuse(IN_USE, "Nodegroup cannot be updated as it is currently not in Active State");
    }
    Ok(group)
}

pub(super) fn nodegroup_config(world: &mut World, call: &Call) -> Result<Effect, Refusal> {
    start(world, call, |world, call| {
        let mut group = idle_group(world, call)?.clone();
        if let Some(config) = call.input.get("updateConfig") {
            let limits: Vec<_> =
                ["maxUnavailable", "maxUnavailablePercentage"].iter().filter_map(|key| config[key].as_u64()).collect();
            if !matches!(limits[..], [1..=100]) {
                return refuse(
                    INVALID,
                    "Exactly one of maxUnavailable and maxUnavailablePercentage is required, from 1 to 100",
                );
            }
            // Nothing promises that a strategy which is left out stays.
            group.rest.insert("updateConfig".to_owned(), config.clone());
        }
        let sizes = &mut group.scaling_config;
        for (key, size) in [
            ("minSize", &mut sizes.min_size),
            ("maxSize", &mut sizes.max_size),
            ("desiredSize", &mut sizes.desired_size),
        ] {
            *size = call.input["scalingConfig"][key].as_u64().map(|it| u16::try_from(it).unwrap_or(u16::MAX)).or(*size);
        }
        let is_in_order =
            sizes.min_size <= sizes.desired_size && sizes.desired_size <= sizes.max_size && sizes.max_size > Some(0);
        if call.input.get("scalingConfig").is_some() && !is_in_order {
            return refuse(
                INVALID,
                "The desired capacity must be between the minimum and the maximum, which must be at least 1",
            );
        }
        Ok(Goal::GroupConfig(Box::new(group)))
    })
}

pub(super) fn nodegroup_version(world: &mut World, call: &Call) -> Result<Effect, Refusal> {
    start(world, call, |world, call| {
        let group = idle_group(world, call)?;
        let group = with_template(world, group, call)?;
        let target =
            if group.is_custom() { custom_target(world, group, call) } else { stock_target(world, &group, call) };
        target.map(|target| Goal::Nodegroup(Box::new(target)))
    })
}

/// The group on the launch template version that the call names, if it names one.
fn with_template(world: &World, group: &Nodegroup, call: &Call) -> Result<Nodegroup, Refusal> {
    let (mut target, Some(asked)) = (group.clone(), call.input.get("launchTemplate")) else { return Ok(group.clone()) };
    let Some(own) =
        target.rest.get_mut("launchTemplate").filter(|own| ["id", "name"].iter().any(|key| own[key] == asked[key]))
    else {
        return refuse(INVALID, "You must specify the launch template that the node group was created with");
    };
    if asked.get("id").and(asked.get("name")).is_some() {
        return refuse(INVALID, "Either provide launch template ID or launch template name in the request.");
    }
    let number = world.template_number(own.text("/id"), asked.text("/version"));
    *own.slot(&["version"]) =
        number.map_or_else(|| refuse(INVALID, "Launch template version does not exist"), Ok)?.to_string().into();
    Ok(target)
}

fn custom_target(world: &World, mut group: Nodegroup, call: &Call) -> Result<Nodegroup, Refusal> {
    if call.input.get("launchTemplate").is_none() {
        return refuse(INVALID, "Launch template details can't be null for Custom ami type node group");
    }
    if call.input.get("version").or(call.input.get("releaseVersion")).is_some() {
        return refuse(INVALID, "You cannot specify the field kubernetesVersion when using custom AMIs.");
    }
    let version = group.template().and_then(|(id, number)| world.template_version(id, number));
    let image = version.and_then(|it| it["LaunchTemplateData"]["ImageId"].as_str()).map(str::to_owned);
    group.release_version =
        image.map_or_else(|| refuse(INVALID, "You cannot switch from a custom AMI to an EKS optimized one"), Ok)?;
    let kubelet = world
        .region
        .images
        .iter()
        .find(|it| it["ImageId"] == group.release_version)
        .and_then(|it| Minor::within(it.text("/kubeletVersion")));
    if !world.has_fault(|fault| matches!(fault, Fault::StaleGroupVersion(true))) {
        group.version = kubelet.or(group.version);
    }
    Ok(group)
}

fn stock_target(world: &World, group: &Nodegroup, call: &Call) -> Result<Nodegroup, Refusal> {
    let (ami_type, cluster) = (&group.ami_type, world.cluster.control_plane.version);
    let release = call.input["releaseVersion"].as_str();
    let version = match call.input["version"].as_str() {
        Some(text) => text.parse().or_else(|_| refuse(INVALID, "unsupported Kubernetes version"))?,
        None if world.has_fault(|fault| matches!(fault, Fault::OmittedVersionIsGroups(true))) => {
            release.and(group.version).unwrap_or(cluster)
        }
        None => cluster,
    };
    let is_between = group.version.is_some_and(|own| own < version) && version < cluster;
    if version > cluster || is_between {
        return refuse(
            INVALID,
            format!(
                "Nodegroup Kubernetes version should be equal to Cluster kubernetes version {cluster} or NodeGroup kubernetes version"
            ),
        );
    }
    let is_jump = group.version.is_some_and(|from| version.ahead_of(from) > 1);
    if is_jump && world.has_fault(|fault| matches!(fault, Fault::RefusesJumps(true))) {
        return refuse(INVALID, "A node group can move by one minor version at a time");
    }
    if Some(version) < group.version && world.has_fault(|fault| matches!(fault, Fault::RefusesDowngrades(true))) {
        return refuse(INVALID, "You cannot roll back a node group to an earlier Kubernetes version or AMI version.");
    }
    let accepted = world.accepted_releases(ami_type, version);
    let Some(newest) = accepted.first() else {
        return refuse(INVALID, format!("AMI Type {ami_type} is not supported for kubernetes version {version}"));
    };
    // Bottlerocket builds each release for every version.
    let is_in_use = |release: &str| {
        (release == group.release_version && (group.version == Some(version) || ami_type.starts_with("BOTTLEROCKET")))
            || world.cluster.first_releases.contains(&(ami_type.clone(), Some(version), release.to_owned()))
    };
    match release {
        Some(release) if ami_type.starts_with("AL") && Minor::within(release).is_some_and(|it| it != version) => {
            refuse(
                INVALID,
                format!("Requested release version {release} is not valid for kubernetes version {version}"),
            )
        }
        Some(release) if !accepted.iter().any(|it| it == release) && !is_in_use(release) => refuse(
            INVALID,
            format!("Requested Nodegroup release version {release} is invalid. Allowed release version is {newest}"),
        ),
        _ => Ok(Nodegroup {
            version: Some(version),
            release_version: release.unwrap_or(newest).to_owned(),
            ..group.clone()
        }),
    }
}
