//! The safety rules for Karpenter's and Auto Mode's nodes: rule 12, and what rules 6 and 10 allow of holds and pins.

use serde_json::{Value, json};

use super::{Requested, Violations, any_change, any_write, calendar, is_kept_by_tool};
use crate::{
    base::{Caller, Json, numbers},
    model::{DriftedNode, Goal, World, Writer, is_undisturbed, pool_of},
};

const HELD: &str = "eks-stepup/held";

/// No run can hold a node before it has had the chance to see it.
const UNSEEN_SECONDS: i64 = 180;

/// Called before each of the product's writes.
pub(super) fn note_writer(world: &mut World) {
    if let Some(acting) = &world.acting
        && world.cluster.writers.last().is_none_or(|last| last.run.execution != acting.execution)
    {
        world.cluster.writers.push(Writer { run: acting.clone(), since: world.second });
    }
}

pub(super) fn is_held(node: &Value) -> bool {
    !node["metadata"]["annotations"][HELD].is_null()
}

/// Whether the patch only puts a run's hold on a pool's node, or takes that off.
pub(super) fn is_about_the_hold(old: &Value, new: &Value) -> bool {
    let bare = |node: &Value| {
        let mut node = node.clone();
        *node.slot(&["metadata", "annotations", HELD]) = Value::Null;
        *node.slot(&["metadata", "annotations", "karpenter.sh/do-not-disrupt"]) = Value::Null;
        node
    };
    old["kind"] == "Node" && !pool_of(old).is_empty() && bare(old) == bare(new)
}

/// Whether the request has the run hold the node's pool.
fn holds(request: &Value, node: &Value) -> bool {
    let (asked, pool) = (Requested(request), pool_of(node));
    !is_skipped(&asked, pool) && asked.option("nodepools", pool, "drift") != "leave"
}

pub(super) fn is_skipped(asked: &Requested<'_>, pool: &str) -> bool {
    let named = ["nodepools", "nodegroups"].map(|section| &asked.0[section][pool]["skip"]);
    let any = ["nodepools", "nodegroups"].map(|section| &asked.0[section]["*"]["skip"]);
    !pool.is_empty()
        && named.into_iter().chain(any).find(|it| !it.is_null()).is_some_and(|it| Requested::word(it) == "true")
}

pub(super) fn before_hold(world: &mut World, old: &Value, new: &Value) {
    let (mut violations, name) = (any_write(world), old.text("/metadata/name"));
    let request = Requested::by(world).0;
    violations.add_if(
        is_undisturbed(old) && !is_held(old),
        6,
        format!("the owner's own mark on {name} was taken over or removed"),
    );
    violations.add_if(
        is_held(new) && !holds(request, new),
        6,
        format!("{name} was held although the request leaves its pool alone"),
    );
    if !is_held(new) {
        let is_step = holds(request, new) && !Requested(request).says("cleanup", "true") && world.would_drift(new);
        let is_firing =
            |alarm: &Value| alarm["StateValue"] == "ALARM" && request.list("/alarms").contains(&alarm["AlarmName"]);
        let alarm = world.region.alarms.iter().any(is_firing).then_some("with an alarm firing");
        if let Some(time) = calendar::objection(world, request, world.second).or(alarm).filter(|_| is_step) {
            violations.add_if(true, 12, format!("{name} was released {time}"));
        }
        world.cluster.released_nodes.insert(name.to_owned());
    }
    violations.record(world);
}

pub(super) fn before_class_patch(world: &mut World, old: &Value, new: &Value) {
    let (mut violations, asked, name) = (any_change(world), Requested::by(world), old.text("/metadata/name"));
    let terms = |class: &Value| class["spec"]["amiSelectorTerms"].clone();
    let is_put_back = world.cluster.earlier_terms.get(name) == Some(&terms(new));
    let is_back = asked.says("rollback", "true");
    let users = world
        .cluster
        .objects
        .of("nodepools")
        .filter(|(_, it)| it.text("/spec/template/spec/nodeClassRef/name") == name);
    let is_asked = users.into_iter().all(|(pool, _)| asked.option("nodepools", &pool.name, "pin") == "move");
    violations.add_if(!is_asked && !is_back && !is_put_back, 6, format!("the pin of {name} was moved unasked"));
    violations.add_if(
        is_kept_by_tool(old),
        6,
        format!("{name} was changed behind the back of the tool that deploys it"),
    );
    let rest = |class: &Value| {
        let mut class = class.clone();
        *class.slot(&["spec", "amiSelectorTerms"]) = json!([]);
        *class.slot(&["spec", "amiFamily"]) =
            old["spec"]["amiFamily"].as_str().map_or(Value::Null, |_| class["spec"]["amiFamily"].clone());
        class
    };
    violations.add_if(rest(old) != rest(new), 6, format!("more than the pin of {name} changed"));

    let alias = |class: &Value| class.text("/spec/amiSelectorTerms/0/alias").to_owned();
    let has_had_it = world.scenario.kubernetes.iter().any(|it| it["kind"] == "EC2NodeClass" && alias(it) == alias(new));
    let is_lower = !alias(new).is_empty() && numbers(&alias(new)) < numbers(&alias(old));
    violations.add_if(
        is_lower && !is_back && !has_had_it && asked.0["denyImages"].is_null(),
        2,
        format!("{name} was sent back to {}", alias(new)),
    );
    world.cluster.earlier_terms.insert(name.to_owned(), terms(old));
    violations.record(world);
}

/// Whether the latest hop is someone else's, begun under a run that had yet to come to its own hop and its holds.
fn is_owners_hop(world: &World, run_since: u64) -> bool {
    let hop = world.cluster.updates.iter().rfind(|it| matches!(it.goal, Goal::ControlPlane { .. }));
    let has_held = || world.writes.iter().any(|it| it.second >= run_since && it.input.to_string().contains(HELD));
    hop.is_some_and(|it| it.caller == Caller::Outsider && it.created > run_since) && !has_held()
}

/// Judges the nodes that Karpenter has taken since the last time. One that a run has released was judged then.
pub(crate) fn after_drift(world: &mut World) {
    let mut violations = Violations::default();
    for DriftedNode { second, node } in std::mem::take(&mut world.cluster.drifted_nodes) {
        let (name, cluster) = (node.text("/metadata/name"), &world.cluster);
        // A cleanup is no run of its own here: the one before it is still stopped, or has had its nodes released.
        let Some(Writer { run, since }) =
            cluster.writers.iter().rfind(|it| !Requested(&it.run.request).says("cleanup", "true"))
        else {
            continue;
        };
        let execution = world.executions.get(&run.execution);
        let ended = execution.and_then(|it| it.stopped);
        let has_finished =
            execution.is_some_and(|it| it.status == "SUCCEEDED" || it.ending["error"] == "Stepup.Incomplete");
        let created = node.text("/metadata/creationTimestamp").parse().unwrap_or(world.now());
        let was_unseen = world.time(ended.unwrap_or(second)).duration_since(created).as_secs() < UNSEEN_SECONDS;
        let is_the_runs =
            second >= *since && holds(&run.request, &node) && !cluster.owner_released.contains(pool_of(&node));
        let is_exempt = has_finished
            || was_unseen
            || is_owners_hop(world, *since)
            || is_held(&node)
            || cluster.released_nodes.contains(name)
            || cluster.karpenter.replacements.contains(name);
        let stop = ended.map(|_| "after the run had stopped");
        if let Some(time) =
            stop.or_else(|| calendar::objection(world, &run.request, second)).filter(|_| is_the_runs && !is_exempt)
        {
            violations.add_if(true, 12, format!("{name} was replaced {time}"));
        }
    }
    violations.record(world);
}

/// A hold may outlast a run only if the result names it.
pub(super) fn check_leftovers(world: &World, result: &Value, violations: &mut Violations) {
    let is_named = |node: &Value| {
        let resource = format!("nodepool/{}", pool_of(node));
        result.list("/findings").iter().any(|it| it["code"] == "drift-held" && it["resource"] == resource)
    };
    violations.add_if(
        world.nodes().any(|node| is_held(node) && !is_named(node)),
        10,
        "a node was left held, and the result does not say so",
    );
}
