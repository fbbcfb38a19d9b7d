//! `maxUnavailable`. The simulator itself objects to a width that is changed unasked or not put back.

use serde_json::{Value, json};
use stepup_sim::Record;

use crate::harness::{Inspect, Stage, asking, blocked_early, document, plain, rehearse, upgraded, with_fault};

const CONFIGURE: &str = "eks:UpdateNodegroupConfig";

fn sized(nodes: u32, width: Value) -> Value {
    let group = json!({"nodegroupName": "general", "scalingConfig": {"maxSize": 1000, "desiredSize": nodes}});
    asking(
        plain(json!({"nodegroups": [group], "kubernetes": []})),
        json!({"nodegroups": {"*": {"maxUnavailable": width}}}),
    )
}

fn with_app(mut document: Value, replicas: u32, budget: Option<Value>) -> Value {
    let metadata = json!({"name": "app", "namespace": "shop"});
    let objects = document["kubernetes"].as_array_mut().unwrap();
    objects.push(json!({"kind": "StatefulSet", "metadata": metadata, "spec": {"replicas": replicas}}));
    let spec = budget.map(|it| json!({"maxUnavailable": it, "selector": {"matchLabels": {"app": "app"}}}));
    objects.extend(spec.map(|spec| json!({"kind": "PodDisruptionBudget", "metadata": metadata, "spec": spec})));
    document
}

async fn planned(document: Value) -> Record {
    rehearse(&asking(document, json!({"dryRun": true}))).await.record
}

fn configs(record: &Record) -> Vec<Value> {
    record.calls(CONFIGURE).iter().map(|call| call["updateConfig"].clone()).collect()
}

#[tokio::test]
async fn auto_is_the_widest_that_is_safe_and_names_its_limit() {
    let auto = |nodes| sized(nodes, json!("auto"));
    let mut short_of_vcpus = auto(60);
    short_of_vcpus["quotas"] = json!({"L-1216C47A": {"limit": 144}});
    let mut slow_pods = with_app(auto(60), 60, Some(json!(1)));
    slow_pods["seconds"] = json!({"podStart": 180});
    let mut minimal = auto(60);
    minimal["nodegroups"][0]["updateConfig"] = json!({"maxUnavailable": 2, "updateStrategy": "MINIMAL"});
    for (document, width, limit) in [
        (auto(10), 4, "a third"),
        (auto(330), 100, "no more than 100"),
        (with_app(auto(60), 60, Some(json!(1))), 10, "poddisruptionbudget/shop/app"),
        (slow_pods, 4, "poddisruptionbudget/shop/app"),
        (with_app(auto(60), 60, Some(json!("10%"))), 20, "a third"),
        (with_app(auto(60), 5, None), 4, "statefulset/shop/app has no disruption budget"),
        (short_of_vcpus, 12, "room for 24 more vCPUs"),
        (minimal, 2, "MINIMAL"),
    ] {
        let finding = planned(document).await.finding("roll-width");
        assert!(finding.contains(&format!("drained {width} nodes at a time")) && finding.contains(limit), "{finding}");
    }
}

#[tokio::test]
async fn groups_that_roll_together_share_the_quota() {
    let mut document = asking(sized(45, json!("auto")), json!({"firstGroupAlone": false}));
    let other = json!({"nodegroupName": "other", "scalingConfig": {"maxSize": 100, "desiredSize": 45}});
    document["nodegroups"].as_array_mut().unwrap().push(other);
    document["quotas"] = json!({"L-1216C47A": {"limit": 220}});
    let record = upgraded(&document).await;
    assert_eq!(configs(&record)[..2], [json!({"maxUnavailable": 10}), json!({"maxUnavailable": 10})]);
}

#[tokio::test]
async fn a_share_and_a_strategy_come_back_after_each_roll() {
    let own = json!({"maxUnavailablePercentage": 20, "updateStrategy": "MINIMAL"});
    let mut document = asking(sized(8, json!(" 50 %")), json!({"targetVersion": "1.36"}));
    document["nodegroups"][0]["updateConfig"] = own.clone();
    let ours = json!({"maxUnavailable": 4, "updateStrategy": "MINIMAL"});
    assert_eq!(configs(&upgraded(&document).await), [ours.clone(), own.clone(), ours, own]);
}

#[tokio::test]
async fn unset_nothing_changes_and_the_plan_says_what_auto_would_save() {
    let record = upgraded(&sized(12, Value::Null)).await;
    assert!(configs(&record).is_empty());
    assert!(record.finding("auto-is-faster").contains("saves 35m 30s"), "{}", record.finding("auto-is-faster"));
}

#[tokio::test]
async fn a_number_that_cannot_drain_in_time_blocks_and_would_have_failed() {
    let document = with_app(sized(32, json!(16)), 32, Some(json!(1)));
    assert!(blocked_early(&document, "roll-too-wide").await.contains("`auto` or to 10"));
    let record = rehearse(&asking(document, json!({"waive": "roll-too-wide"}))).await.record;
    assert!(record.finding("update-failed").contains("PodEvictionFailure"));
    assert_eq!(record.group("general")["updateConfig"]["maxUnavailable"], 1);
}

#[tokio::test]
async fn a_wide_batch_takes_as_long_as_its_evictions() {
    let seconds = async |budget| upgraded(&with_app(sized(10, json!(10)), 10, Some(json!(budget)))).await.seconds;
    assert!((540 - 120..=540 + 120).contains(&(seconds(1).await - seconds(10).await)));
}

#[tokio::test]
async fn auto_narrows_if_pods_have_moved_since_the_plan() {
    let manifest =
        json!({"kind": "Deployment", "metadata": {"name": "late", "namespace": "shop"}, "spec": {"replicas": 3}});
    let document = with_fault(sized(12, json!("auto")), json!({"outsideApply": {"second": 300, "manifest": manifest}}));
    let record = upgraded(&document).await;
    assert!(record.finding("roll-width").contains("4 nodes"));
    assert_eq!(configs(&record)[0]["maxUnavailable"], 2);
}

#[tokio::test]
async fn the_width_comes_back_after_an_abort_however_long_the_roll_goes_on() {
    let mut document = sized(60, json!(2));
    document["people"] = json!([{"does": "abort", "second": 1_200}]);
    let record = rehearse(&document).await.record;
    assert_eq!(configs(&record), [json!({"maxUnavailable": 2}), json!({"maxUnavailable": 1})]);
    assert!(record.accepted().last().unwrap().second > 7_000);
}

#[tokio::test]
async fn a_run_does_not_take_an_aborted_runs_width_for_the_groups_own() {
    let mut document = sized(12, json!(2));
    let request = asking(sized(12, json!(4)), json!({"targetVersion": "1.36"}))["request"].clone();
    document["people"] =
        json!([{"does": "abort", "second": 1_200}, {"does": "start", "second": 1_210, "request": request}]);
    let record = upgraded(&document).await;
    assert!(configs(&record).contains(&json!({"maxUnavailable": 4})));
    assert_eq!(record.group("general")["updateConfig"]["maxUnavailable"], 1);
}

#[tokio::test]
async fn a_width_that_the_owner_sets_meanwhile_stays_theirs() {
    let document = sized(12, json!(4));
    let record = upgraded(&document).await;
    let returned = record.accepted().into_iter().rfind(|it| it.action == CONFIGURE).unwrap().second;
    let input = json!({"clusterName": "shop", "nodegroupName": "general", "updateConfig": {"maxUnavailable": 3}});
    let call = json!({"outsideCall": {"second": returned - 1, "action": CONFIGURE, "input": input}});
    assert_eq!(upgraded(&with_fault(document, call)).await.group("general")["updateConfig"]["maxUnavailable"], 3);
}

#[tokio::test]
async fn a_width_that_cannot_be_put_back_is_named() {
    let denial = json!({"error": {"action": CONFIGURE, "code": "AccessDeniedException", "after": 1, "times": 1000}});
    let record = rehearse(&with_fault(sized(6, json!(2)), denial)).await.record;
    record.assert_outcome("Incomplete");
    assert!(record.finding("left-behind").contains("maxUnavailable of 2 instead of its own 1"));
}

#[tokio::test]
async fn a_group_in_a_stack_ends_as_its_template_has_it() {
    let document = asking(document("bottlerocket-stack"), json!({"nodegroups": {"*": {"maxUnavailable": 2}}}));
    let record = upgraded(&document).await;
    assert_eq!(configs(&record).last(), Some(&json!({"maxUnavailable": 1})));
    assert!(!record.world["stacks"].to_string().contains("MaxUnavailable"));
}

#[tokio::test]
async fn a_self_managed_group_grows_by_its_width() {
    let mut document =
        asking(document("self-managed-group"), json!({"nodegroups": {"workers": {"maxUnavailable": "auto"}}}));
    document["autoScalingGroups"][0]["DesiredCapacity"] = 9.into();
    let record = upgraded(&document).await;
    assert!(record.calls("autoscaling:UpdateAutoScalingGroup").iter().any(|it| it["DesiredCapacity"] == "12"));
}

#[tokio::test]
async fn what_is_no_width_is_refused_with_the_choices() {
    for width in [json!(0), json!(101), json!("0%"), json!("wide"), json!(2.5), json!([1]), json!("")] {
        let record = rehearse(&sized(3, width)).await.record;
        assert!(record.finding("invalid-request").contains("a whole number from 1 to 100, or a percentage"));
    }
}

#[tokio::test]
#[ignore = "a sweep"]
async fn a_run_that_is_aborted_after_any_write_leaves_the_group_its_own_width() {
    let has_its_own = |record: &Record| assert_eq!(record.group("general")["updateConfig"]["maxUnavailable"], 1);
    Stage::abort_after_each_write(&sized(4, json!(2)), has_its_own).await;
}
