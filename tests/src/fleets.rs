//! Rollouts: stages, bakes, approvals, stops and resuming.

use serde_json::{Value, json};
use stepup_cli::{InProcess, Rehearsal};
use stepup_sim::{FunctionError, Functions, Record, Simulator};

use crate::harness::{Inspect, rehearse, scenario, with_fault};

pub(crate) const PROD: &str = "arn:aws:eks:eu-west-1:444455556666:cluster/prod";

/// The clusters dev and prod, where AWS is quick, in a stage each. The first bakes for an hour.
pub(crate) fn two_stages() -> Value {
    let cluster =
        |name| json!({"cluster": {"name": name, "version": "1.34"}, "nodegroups": [{"nodegroupName": "general"}]});
    let mut prod = cluster("prod");
    (prod["account"], prod["region"]) = ("444455556666".into(), "eu-west-1".into());
    let stages = json!([{"name": "dev", "clusters": ["dev"], "bakeMinutes": 60}, {"name": "prod", "clusters": [PROD]}]);
    json!({
        "fleet": {"targetVersion": "1.35", "stages": stages},
        "seconds": {"controlPlane": 100, "addon": 30, "nodegroupSetup": 30, "node": 30},
        "clusters": [cluster("dev"), prod],
    })
}

pub(crate) fn with_fault_in(mut document: Value, cluster: usize, fault: Value) -> Value {
    document["clusters"][cluster] = with_fault(document["clusters"][cluster].take(), fault);
    document
}

/// With an alarm that fires in dev's bake, and clears before anybody looks.
pub(crate) fn with_passing_alarm(mut document: Value) -> Value {
    document["fleet"]["stages"][0]["defaults"] = json!({"alarms": ["errors"]});
    document["clusters"][0]["alarms"] = json!([{"AlarmName": "errors"}]);
    let change = |second, state| json!({"alarmChanges": {"second": second, "name": "errors", "state": state}});
    with_fault_in(with_fault_in(document, 0, change(2_000, "ALARM")), 0, change(2_001, "OK"))
}

fn first_write(record: &Record, cluster: &str) -> Option<u64> {
    record.writes.iter().find(|write| write.cluster.ends_with(cluster)).map(|write| write.second)
}

fn outcomes(record: &Record) -> Vec<&str> {
    record.result["clusters"].as_array().unwrap().iter().map(|it| it["outcome"].as_str().unwrap_or("none")).collect()
}

#[tokio::test]
async fn a_stage_follows_the_bake_and_its_approval_and_people_hear_of_stages_alone() {
    let mut document = two_stages();
    (document["fleet"]["stages"][1]["approval"], document["people"]) = (true.into(), json!([{"does": "approve"}]));
    let rehearsal = rehearse(&document).await;
    let record = &rehearsal.record;
    record.assert_outcome("Upgraded");
    assert!(first_write(record, "/prod") > Some(3_600));
    let told = [
        "Rolling 1.35 out to 2 clusters",
        "Stage dev of the rollout has passed",
        "Approve stage prod of the rollout?",
        "Upgraded the fleet",
    ];
    assert_eq!(record.subjects(), told);
    assert_eq!(record.events.iter().filter(|it| it["detail-type"] == "Upgrade Started").count(), 2);
    let (page, others) = rehearsal.rollout_pages("clusters").unwrap();
    assert!(others.len() == 2 && others.keys().all(|name| page.contains(&format!("clusters/{name}"))), "{page}");
}

#[tokio::test]
async fn productions_blocker_is_known_before_anything_is_touched() {
    let record = rehearse(&with_fault_in(two_stages(), 1, json!({"noAccessEntry": "operator"}))).await.record;
    record.assert_outcome("Blocked");
    assert_eq!((outcomes(&record), record.writes.len()), (vec!["Planned", "Blocked"], 0));
    assert!(record.result["summary"].as_str().unwrap().ends_with("No cluster was changed."));
}

#[tokio::test]
async fn a_cluster_or_an_account_that_cannot_be_found_is_named() {
    for (clusters, outcome, says) in [
        ("prdo", "Invalid", "has no cluster \"prdo\""),
        ("arn:aws:eks:eu-west-1:777788889999:cluster/x", "Blocked", "account 777788889999"),
    ] {
        let mut document = two_stages();
        document["fleet"]["stages"][1]["clusters"] = clusters.into();
        let record = rehearse(&document).await.record;
        record.assert_outcome(outcome);
        assert!(record.result["summary"].as_str().unwrap().contains(says), "{}", record.result);
    }
}

#[tokio::test]
async fn tags_select_clusters_in_other_accounts_and_regions() {
    let mut document = two_stages();
    document["clusters"][1]["cluster"]["tags"] = json!({"env": "prod"});
    let selector = json!({"tags": {"env": "prod"}, "accounts": ["111122223333", "444455556666"], "regions": ["us-west-2", "eu-west-1"]});
    document["fleet"] =
        json!({"targetVersion": "next", "dryRun": true, "stages": [{"name": "prod", "select": selector}]});
    let record = rehearse(&document).await.record;
    assert_eq!((&record.result["clusters"][0]["arn"], outcomes(&record)), (&json!(PROD), vec!["Planned"]));
    assert_eq!((&record.result["outcome"], &record.result["targetVersion"]), (&json!("Planned"), &json!("1.35")));
}

#[tokio::test]
async fn an_alarm_that_clears_between_two_looks_still_fails_the_bake() {
    let record = rehearse(&with_passing_alarm(two_stages())).await.record;
    record.assert_outcome("Failed");
    assert!(record.finding("bake-failed").contains("errors fired") && first_write(&record, "/prod").is_none());
}

#[tokio::test]
async fn a_workload_that_breaks_in_the_bake_stops_the_rollout_and_its_resumption() {
    let web = |image| json!({"kind": "Deployment", "metadata": {"name": "web", "namespace": "shop"}, "spec": {"replicas": 1, "template": {"spec": {"containers": [{"name": "web", "image": image}]}}}});
    let mut document = with_fault_in(two_stages(), 0, json!({"crashLoop": {"tag": "dies"}}));
    document = with_fault_in(document, 0, json!({"outsideApply": {"second": 1_500, "manifest": web("web:dies")}}));
    (document["clusters"][0]["kubernetes"], document["people"]) =
        (json!([web("web:1")]), json!([{"does": "resume", "second": 9_000}]));
    let record = rehearse(&document).await.record;
    assert!(record.finding("bake-failed").contains("shop/web") && first_write(&record, "/prod").is_none());
    assert_eq!(record.subjects().iter().filter(|it| **it == "The rollout ended: Failed").count(), 2);
}

#[tokio::test]
async fn a_cluster_that_cannot_be_read_for_an_hour_fails_its_bake() {
    let denied =
        json!({"error": {"action": "monitoring:DescribeAlarmHistory", "code": "AccessDenied", "times": 9_999}});
    let record = rehearse(&with_fault_in(with_passing_alarm(two_stages()), 0, denied)).await.record;
    assert!(
        record.finding("bake-failed").contains("could not be read for 1h") && first_write(&record, "/prod").is_none()
    );
}

#[tokio::test]
async fn a_resumed_rollout_serves_only_the_rest_of_the_bake() {
    let mut document = two_stages();
    document["people"] = json!([{"does": "stop", "second": 2_500}, {"does": "resume", "second": 50_000}]);
    let record = rehearse(&document).await.record;
    assert_eq!(outcomes(&record), ["UpToDate", "Upgraded"]);
    let rest = first_write(&record, "/prod").unwrap() - 50_000;
    assert!((600..2_400).contains(&rest), "{rest}");
}

#[tokio::test]
async fn a_stage_that_is_up_to_date_bakes_once_and_later_ticks_are_silent() {
    let mut document = two_stages();
    document["clusters"][0]["cluster"]["version"] = "1.35".into();
    let tick = |second: u32| json!({"second": second, "event": {"scheduleArn": "nightly", "scheduledTime": second.to_string(), "request": document["fleet"]}});
    document["deliveries"] = json!([tick(0), tick(86_400)]);
    let record = rehearse(&document).await.record;
    record.assert_outcome("UpToDate");
    assert!(first_write(&record, "/prod") > Some(3_600) && record.seconds < 87_000);
    assert!(record.notices.iter().all(|notice| notice.second < 86_400));
}

#[tokio::test]
async fn a_repeated_event_starts_nothing_and_a_second_rollout_is_busy() {
    let mut document = two_stages();
    let event = |second, id| json!({"second": second, "event": {"id": id, "request": document["fleet"]}});
    document["deliveries"] = json!([event(0, "one"), event(5, "one"), event(2_000, "two")]);
    let record = rehearse(&document).await.record;
    record.assert_outcome("Busy");
    assert_eq!(record.calls("eks:UpdateClusterVersion").len(), 2);
    assert_eq!(record.events.iter().filter(|it| it["detail-type"] == "Rollout Ended").count(), 2);
}

#[tokio::test]
async fn an_abort_leaves_the_run_under_way_to_finish_and_to_speak_for_itself() {
    let mut document = two_stages();
    document["people"] = json!([{"does": "abort", "second": 100}]);
    let record = rehearse(&document).await.record;
    assert_eq!(record.subjects()[1..], ["The rollout ended: Failed", "Upgraded dev"]);
    assert_eq!(first_write(&record, "/prod"), None);
}

#[tokio::test]
async fn a_stop_calls_off_a_run_that_is_waiting_for_its_first_window() {
    let mut document = two_stages();
    document["fleet"]["defaults"] = json!({"window": {"days": "Sat"}});
    document["people"] = json!([{"does": "stop", "second": 600}]);
    let record = rehearse(&document).await.record;
    record.assert_outcome("Blocked");
    assert!(
        record.writes.is_empty() && record.seconds < 3_600 && !record.codes().contains(&"stage-failed"),
        "{}",
        record.result
    );
}

#[tokio::test]
async fn a_stage_that_nobody_approves_is_never_started() {
    let mut document = two_stages();
    document["fleet"]["stages"] =
        json!([{"name": "prod", "clusters": [PROD], "approval": true, "approvalTimeoutHours": 1}]);
    let record = rehearse(&document).await.record;
    assert_eq!((record.codes()[0], record.writes.len()), ("approval-expired", 0));
}

#[tokio::test]
async fn no_stage_starts_while_an_alarm_of_the_stage_before_is_firing() {
    let mut document = two_stages();
    document["fleet"]["stages"][0] = json!({"name": "dev", "clusters": "dev", "defaults": {"alarms": "errors"}});
    document["clusters"][0]["cluster"]["version"] = "1.35".into();
    document["clusters"][0]["alarms"] = json!([{"AlarmName": "errors", "StateValue": "ALARM"}]);
    let record = rehearse(&document).await.record;
    assert!(record.finding("bake-failed").contains("errors is firing") && record.writes.is_empty());
}

#[tokio::test]
async fn a_cluster_whose_lock_another_run_holds_is_not_taken_for_done() {
    let mut document = two_stages();
    document["fleet"]["stages"][0]["bakeMinutes"] = 0.into();
    let own = json!({"cluster": "dev", "targetVersion": "1.35", "bakeMinutes": 30});
    let event = |second, request: &Value| json!({"second": second, "event": {"id": "one", "request": request}});
    document["deliveries"] = json!([event(0, &own), event(900, &document["fleet"])]);
    let record = rehearse(&document).await.record;
    assert_eq!(outcomes(&record), ["UpToDate", "Upgraded"]);
    assert!(first_write(&record, "/prod") > Some(2_000));
}

#[tokio::test]
async fn next_first_finishes_a_hop_whose_nodes_are_behind() {
    let mut document = two_stages();
    (document["fleet"]["targetVersion"], document["fleet"]["dryRun"]) = ("next".into(), true.into());
    document["clusters"][1]["nodegroups"][0]["version"] = "1.33".into();
    assert_eq!(rehearse(&document).await.record.result["targetVersion"], "1.34");
}

#[tokio::test]
async fn a_failure_that_the_stage_allows_is_told_of_before_its_bake() {
    let mut document = with_fault_in(two_stages(), 1, json!({"updateFails": {"code": "Unknown", "message": "No"}}));
    document["fleet"]["stages"] =
        json!([{"name": "all", "clusters": ["dev", PROD], "maxFailures": 1, "bakeMinutes": 60}]);
    let record = rehearse(&document).await.record;
    assert_eq!(record.subjects()[1..], ["A cluster of stage all has failed", "The rollout ended: Incomplete"]);
    assert!(record.notices[1].second < 1_000);
}

/// A rollout that is not told of its first stage's bake.
struct Hasty(InProcess);

impl Functions for Hasty {
    async fn invoke(&self, name: &str, mut payload: Value) -> Result<Value, FunctionError> {
        if let Some(minutes) = payload.pointer_mut("/request/stages/0/bakeMinutes") {
            *minutes = 0.into();
        }
        self.0.invoke(name, payload).await
    }
}

#[tokio::test]
async fn the_simulator_notices_a_stage_that_does_not_wait_for_its_turn() {
    let scenario = scenario(&two_stages());
    let simulator = Simulator::start(scenario.clone()).await.unwrap();
    let mut runner = stepup_cli::runner(&simulator, Hasty(InProcess::new(&simulator).unwrap())).unwrap();
    let violations = Rehearsal::on(&simulator, &mut runner, &scenario).await.unwrap().record.violations;
    assert_eq!(Vec::from_iter(violations.iter().map(|it| it.rule)), [13, 10]);
}
