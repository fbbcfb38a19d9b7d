//! What a run claims at its end, held against the world.

use serde_json::Value;

use super::{
    Requested, Violations, applications, groups, is_kept_by_tool, kube_proxy, lock_holder, minor_of, nodes, pools,
    stacks,
};
use crate::{
    base::{Caller, Json, Minor},
    model::{
        Health, InstanceState, STATUS_LAG_SECONDS, Update, UpdateStatus, World, compute_type, group_of, instance_of,
        kubelet_of, pool_of,
    },
};

/// Holds the `result` of the acting run, which made `changes` accepted writes, against the world.
pub(crate) fn after_run(world: &mut World, result: &Value, changes: usize) {
    let mut violations = Violations::default();
    let (outcome, version) = (result.text("/outcome"), world.cluster.control_plane.version);
    let claims_no_change = matches!(outcome, "Planned" | "Invalid" | "UpToDate" | "CleanedUp")
        || (outcome == "Blocked" && result.list("/changes").is_empty());
    violations.add_if(
        claims_no_change && changes > 0,
        1,
        format!("the run ended {outcome} as if it had changed nothing"),
    );
    let is_true = |claimed: &str| claimed == version.to_string() || was_overtaken(world, result, claimed);
    let is_elsewhere = result["toVersion"].as_str().is_some_and(|claimed| !is_true(claimed));
    violations.add_if(is_elsewhere, 10, format!("the result's toVersion is not {version}"));

    for key in ["kube-proxy", "coredns", "vpc-cni"].into_iter().filter_map(World::workload_of) {
        let was_patched = world.writes.iter().any(|it| {
            it.accepted && it.cluster == world.scenario.cluster_arn() && it.input.text("/path").ends_with(&key.name)
        });
        let health = world.cluster.objects.get(&key).map(|workload| world.health_of(&workload["spec"]["template"]));
        let message = format!("{} was left on an image that does not exist", key.name);
        violations.add_if(changes > 0 && was_patched && health == Some(Health::CannotPull), 4, message);
    }

    let target = Minor::within(&Requested::word(&Requested::by(world).0["targetVersion"]));
    let was_refused = result.list("/findings").iter().any(|finding| finding["code"] == "target-below-cluster");
    if matches!(outcome, "Upgraded" | "UpToDate" | "RolledBack") && !was_refused {
        violations.add_if(
            target.is_some_and(|target| target != version),
            10,
            format!("success, with the control plane at {version}"),
        );
        applications::check_success(world, &mut violations);
        if Requested::by(world).says("rollback", "true") {
            check_rollback(world, &mut violations)
        } else {
            check_success(world, &mut violations)
        }
    }
    let holds_lock =
        lock_holder(world).is_some_and(|holder| world.acting.as_ref().is_some_and(|it| it.execution == holder));
    let admits_it = result.list("/findings").iter().any(|finding| finding["code"] == "report-not-stored");
    violations.add_if(holds_lock && !admits_it && !result["reportUri"].is_null(), 10, "the run left its lock behind");
    let names_leftovers =
        result.list("/findings").iter().any(|it| matches!(it.text("/code"), "left-behind" | "state-unknown"));
    if matches!(outcome, "Upgraded" | "UpToDate" | "RolledBack" | "CleanedUp" | "Failed" | "Incomplete")
        && !names_leftovers
        && !was_refused
        && !Requested::by(world).says("dryRun", "true")
    {
        let has_canary = world
            .region
            .instances
            .iter()
            .any(|it| it.cluster == world.cluster.id && it.state != InstanceState::Terminated);
        violations.add_if(has_canary, 10, "a canary was left behind");
        stacks::check_leftovers(world, &mut violations);
        nodes::check_leftovers(world, &mut violations);
        groups::check_leftovers(world, &mut violations);
        pools::check_leftovers(world, result, &mut violations);
    }
    violations.record(world);
}

fn check_rollback(world: &World, violations: &mut Violations) {
    let version = world.cluster.control_plane.version;
    let mut versions = world
        .nodes()
        .filter(|node| !world.is_terminating(node))
        .filter_map(kubelet_of)
        .chain(kube_proxy(world).and_then(minor_of));
    violations.add_if(
        versions.any(|it| it > version),
        10,
        format!("success, with a kubelet or kube-proxy newer than {version}"),
    );
    violations.add_if(world.version_of_server(0) != version, 10, "success, with an API server that has not gone back");
}

fn check_success(world: &World, violations: &mut Violations) {
    let (asked, version) = (Requested::by(world), world.cluster.control_plane.version);
    let is_skipped = |group: &str| !group.is_empty() && asked.option("nodegroups", group, "skip") == "true";
    let is_drained = |group: &str| !asked.option("nodegroups", group, "drainInto").is_empty();
    let managed =
        world.cluster.nodegroups.iter().map(|it| (&it.nodegroup_name, world.members_of(&it.nodegroup_name).len()));
    let mut sizes = managed.chain(world.region.auto_scaling_groups.iter().map(|it| (&it.name, it.staying().count())));
    violations.add_if(
        sizes.any(|(name, nodes)| nodes > 0 && is_drained(name)),
        10,
        "success, with nodes in a group that was to be emptied",
    );
    let is_exempt = |node: &Value| {
        let self_managed = world.region.scaling_group_of(instance_of(node)).map_or("", |group| &group.name);
        let fargate = Some(compute_type(node)).filter(|it| *it == "fargate").unwrap_or("");
        [group_of(node), self_managed, fargate].into_iter().any(is_skipped)
            || pools::is_skipped(&asked, pool_of(node))
            || world.is_pool_held(node)
            || world.is_terminating(node)
            || (!fargate.is_empty() && world.has_finished_pod(node))
    };
    let old_nodes = world.nodes().filter(|node| kubelet_of(node) < Some(version) && !is_exempt(node)).count();
    violations.add_if(old_nodes > 0, 10, format!("success, with {old_nodes} kubelets older than {version}"));
    let old_group = world.cluster.nodegroups.iter().any(|it| {
        let is_emptied = is_drained(&it.nodegroup_name) && it.size() == 0;
        let may_stay = it.is_custom() || is_skipped(&it.nodegroup_name) || is_emptied;
        it.version < Some(version) && !may_stay
    });
    violations.add_if(old_group, 10, format!("success, with a node group older than {version}"));

    let workload = World::workload_of("kube-proxy").and_then(|key| world.cluster.objects.get(&key));
    let is_held = workload.is_some_and(is_kept_by_tool)
        || !matches!(asked.option("addons", "kube-proxy", "version").as_str(), "" | "default" | "latest");
    if let Some(template) = kube_proxy(world)
        && !is_held
    {
        violations.add_if(
            minor_of(template).is_some_and(|minor| minor < version),
            10,
            "success, with an old kube-proxy",
        );
        violations.add_if(world.health_of(template) != Health::Ready, 10, "success, with a kube-proxy that cannot run");
    }
    // No status shows yet what someone else has only just started.
    let is_hidden =
        |update: &Update| update.caller == Caller::Outsider && world.second < update.created + STATUS_LAG_SECONDS;
    let is_updating =
        world.cluster.updates.iter().any(|update| update.status == UpdateStatus::InProgress && !is_hidden(update));
    violations.add_if(is_updating && !asked.says("dryRun", "true"), 10, "success, with an update still running");
}

/// Whether the control plane left the `claimed` version only after the result was made, as while its notice was retried.
fn was_overtaken(world: &World, result: &Value, claimed: &str) -> bool {
    let made = result.text("/endedAt").parse().unwrap_or(world.now());
    world
        .cluster
        .last_upgrade
        .as_ref()
        .is_some_and(|hop| hop.from.to_string() == claimed && world.time(hop.finished) > made)
}
