//! Rollouts: no cluster is written to before its turn, and success means that every stage has passed.

use serde_json::Value;

use super::{Requested, Violations};
use crate::{
    base::{Json, Minor},
    model::{ExecutionStatus, LiveCluster, World},
    scenario::Scenario,
};

const PARENT: &str = "AWS_STEP_FUNCTIONS_STARTED_BY_EXECUTION_ID";

struct Rollout<'a> {
    world: &'a World,
    request: &'a Value,
    /// Oldest first.
    runs: Vec<&'a ExecutionStatus>,
    /// Each with the index of its stage.
    clusters: Vec<(usize, String, &'a LiveCluster)>,
}

/// A lone value is a list of one.
fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(if value.is_null() { &[] } else { std::slice::from_ref(value) }, Vec::as_slice)
}

fn number(value: &Value) -> u64 {
    Requested::word(value).parse().unwrap_or(0)
}

fn names(stage: &Value, scenario: &Scenario, arn: &str) -> bool {
    items(&stage["clusters"]).iter().any(|item| {
        let (name, home) = (item.get("cluster").unwrap_or(item).text("").trim(), scenario.home());
        let is_here = || {
            scenario
                .is_at(item["account"].as_str().unwrap_or(home.account), item["region"].as_str().unwrap_or(home.region))
        };
        name == arn || (name == scenario.cluster.name && is_here())
    })
}

fn selects(stage: &Value, scenario: &Scenario, cluster: &LiveCluster) -> bool {
    let (selector, home) = (&stage["select"], scenario.home());
    let has = |key, place: &str, own: &str| match items(&selector[key]) {
        [] => place == own,
        listed => listed.iter().any(|it| Requested::word(it) == place),
    };
    let tags = cluster.control_plane.rest.get("tags").unwrap_or(&Value::Null);
    let is_tagged = selector["tags"]
        .as_object()
        .is_some_and(|wanted| wanted.iter().all(|(key, value)| tags[key] == crate::base::as_sent(value)));
    is_tagged && has("accounts", &scenario.account, home.account) && has("regions", &scenario.region, home.region)
}

impl<'a> Rollout<'a> {
    fn of(world: &'a World, execution: &str) -> Option<Self> {
        let request =
            &world.executions.get(execution).filter(|it| it.machine == world.scenario.machine_arn("fleet"))?.input;
        let mut runs: Vec<_> = world
            .executions
            .values()
            .filter(|it| it.input[PARENT] == execution && it.input["cluster"].is_string())
            .collect();
        runs.sort_by_key(|run| (run.started, run.input["dryRun"] != true));
        let place = |(scenario, cluster): (&Scenario, &'a LiveCluster)| {
            let (stages, arn) = (items(&request["stages"]), scenario.cluster_arn());
            let named = stages.iter().position(|stage| names(stage, scenario, &arn));
            Some((named.or_else(|| stages.iter().position(|stage| selects(stage, scenario, cluster)))?, arn, cluster))
        };
        Some(Self { world, request, runs, clusters: world.live_clusters().filter_map(place).collect() })
    }

    fn last_run(&self, cluster: &str) -> Option<&ExecutionStatus> {
        self.runs.iter().copied().rfind(|run| run.input["cluster"] == cluster)
    }

    /// Why that stage cannot have passed.
    fn objection_to(&self, index: usize, stage: &Value) -> Option<String> {
        let (mut succeeded, mut failed) = (0, 0);
        for (_, arn, cluster) in self.clusters.iter().filter(|(stage, ..)| *stage == index) {
            let Some(run) = self.last_run(arn).filter(|run| run.stopped.is_some()) else {
                return Some(format!("{arn} had not finished"));
            };
            let is_planned = run.ending.text("/output").contains(r#""outcome":"Planned""#);
            let is_behind = Minor::within(run.input.text("/targetVersion")) > Some(cluster.control_plane.version);
            if run.status != "SUCCEEDED" || is_planned || is_behind {
                failed += 1;
                continue;
            }
            succeeded += 1;
            // A bake that an earlier rollout began counts, but none begins before the cluster's last change.
            let changed = self.world.writes.iter().rfind(|it| {
                it.accepted
                    && it.cluster == *arn
                    && it.action.starts_with("eks:Update")
                    && it.action.ends_with("Version")
            });
            if self.world.second < changed.map_or(0, |it| it.second) + 60 * number(&stage["bakeMinutes"]) {
                return Some(format!("{arn} had not baked"));
            }
        }
        (succeeded == 0 || failed > number(&stage["maxFailures"]))
            .then(|| format!("{failed} of its clusters had failed"))
    }

    fn first_objection(&self, stages: usize) -> Option<String> {
        let mut earlier = items(&self.request["stages"]).iter().take(stages).enumerate();
        earlier.find_map(|(index, stage)| {
            Some(format!("in stage {}, {}", stage["name"], self.objection_to(index, stage)?))
        })
    }
}

/// At the first write of the run that has this `request`.
pub(super) fn check_turn(world: &World, request: &Value, violations: &mut Violations) {
    let Some(rollout) = Rollout::of(world, request[PARENT].text("")) else { return };
    let arn = world.scenario.cluster_arn();
    let objection = match rollout.clusters.iter().find(|(_, it, _)| *it == arn) {
        Some((stage, ..)) => rollout.first_objection(*stage),
        None => Some("it is in no stage".to_owned()),
    };
    let unplanned = rollout.clusters.iter().find(|(_, arn, _)| rollout.last_run(arn).is_none());
    if let Some(why) = objection.or(unplanned.map(|(_, arn, _)| format!("{arn} had not been planned"))) {
        violations.add_if(true, 13, format!("{arn} was written to although {why}"));
    }
}

pub(crate) fn after_rollout(world: &mut World, execution: &str, result: &Value) {
    let (mut violations, outcome) = (Violations::default(), result.text("/outcome"));
    if let Some(rollout) = Rollout::of(world, execution)
        && matches!(outcome, "Upgraded" | "UpToDate")
        && !Requested(rollout.request).says("dryRun", "true")
    {
        let has_failed =
            |(_, arn, _): &&(_, String, _)| rollout.last_run(arn).is_none_or(|run| run.status != "SUCCEEDED");
        let failure = rollout.clusters.iter().find(has_failed).map(|(_, arn, _)| format!("{arn} had not succeeded"));
        if let Some(why) = failure.or_else(|| rollout.first_objection(usize::MAX)) {
            violations.add_if(true, 10, format!("the rollout ended {outcome} although {why}"));
        }
    }
    violations.record(world);
}
