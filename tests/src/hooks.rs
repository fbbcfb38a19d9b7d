//! The owner's own tests, bakes, and alarms while a run sleeps.

use serde_json::{Value, json};
use stepup_cli::UPGRADE_MACHINE;
use stepup_sim::Record;

use crate::{
    applications::{deploying, rolled, shop},
    harness::{Inspect, Stage, asking, quick, rehearse, upgraded, with_fault},
};

const SMOKE: &str = "stepup-hook-smoke";
const POINTS: [&str; 4] = ["beforeHop", "afterControlPlane", "afterFirstGroup", "afterNodes"];

fn hooked(points: &[&str], answers: &[Value]) -> Value {
    let mut document = asking(shop(), json!({"hooks": [{"function": SMOKE, "at": points, "timeoutMinutes": 20}]}));
    document["hooks"] = json!({SMOKE: answers});
    document
}

fn answer(status: &str) -> Value {
    json!({"status": status})
}

/// A hook at every point, which keeps the run waiting at the first.
pub(crate) fn at_every_point() -> Value {
    hooked(&POINTS, &[answer("IN_PROGRESS"), answer("SUCCEEDED")])
}

/// The second run finds no add-on left to update, and goes straight to the hook that failed.
pub(crate) fn repeated_after_the_control_plane() -> Value {
    let mut document = hooked(&["afterControlPlane"], &[answer("FAILED"), answer("SUCCEEDED")]);
    document["thenRunAgain"] = true.into();
    document
}

fn points(record: &Record) -> Vec<&str> {
    record.hooks.iter().map(|call| call.event["point"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn each_point_comes_in_its_place_on_every_hop() {
    let keys = json!({"targetVersion": "1.36", "firstGroupAlone": false, "soakMinutes": 5});
    let record = upgraded(&asking(hooked(&POINTS, &[answer("SUCCEEDED")]), keys)).await;
    assert_eq!(points(&record), [POINTS, POINTS].concat());
    let [before, after, first, last] = [0, 1, 2, 3].map(|index| record.hooks[index].second);
    let [small, big] = ["small", "big"].map(|group| record.second_of("eks:UpdateNodegroupVersion", group));
    assert!(before == 0 && before < after && after + 250 < small && small < first && first <= big && big < last);

    let rolls = record.accepted().into_iter().filter(|it| it.action == "eks:UpdateNodegroupVersion");
    let seconds: Vec<_> = rolls.map(|it| it.second).collect();
    assert!(seconds[2] < record.hooks[6].second && record.hooks[6].second <= seconds[3], "{seconds:?}");
    let event = &record.hooks[4].event;
    assert_eq!(
        ["cluster", "fromVersion", "toVersion", "targetVersion"].map(|key| &event[key]),
        ["shop", "1.35", "1.36", "1.36"]
    );
    assert!(event["run"].as_str().unwrap().contains(":execution:"));
    let hooks = record.result["hooks"].as_array().unwrap();
    assert!(hooks.len() == 8 && hooks.iter().all(|it| it["status"] == "passed"), "{hooks:?}");
}

#[tokio::test]
async fn a_crash_a_timeout_or_nonsense_blocks_the_run() {
    for (reply, says) in [
        (json!({"errorType": "KeyError", "errorMessage": "hunter2"}), "ended with the error KeyError"),
        (json!({"status": "IN_PROGRESS", "message": "3 of 9"}), "had not passed after 20m: 3 of 9"),
        (json!({"statusCode": 200}), "is not an object with a `status`"),
    ] {
        let record = rehearse(&hooked(&["afterFirstGroup"], &[reply])).await.record;
        record.assert_outcome("Blocked");
        assert!(
            record.finding("hook-failed").contains(says) && !record.result.to_string().contains("hunter2"),
            "{}",
            record.result
        );
        assert_eq!(rolled(&record), ["small"]);
    }
}

#[tokio::test]
async fn a_second_run_calls_the_hook_that_failed_and_none_that_passed() {
    for (index, point) in POINTS.iter().enumerate() {
        let answers = [vec![answer("SUCCEEDED"); index], vec![answer("FAILED"), answer("SUCCEEDED")]].concat();
        let mut stage = Stage::new(&hooked(&POINTS, &answers)).await;
        stage.run().await.assert_outcome("Blocked");
        let record = stage.run().await;
        record.assert_outcome(if *point == "afterNodes" { "UpToDate" } else { "Upgraded" });
        assert_eq!(points(&record), [&POINTS[..=index], &POINTS[index..]].concat());
        assert!(
            record.hooks[3].second <= record.second_of("eks:UpdateNodegroupVersion", "big") || index == 3,
            "{point}"
        );
        assert_eq!(stage.run().await.hooks.len(), 5, "a third run has nothing to test");
    }
}

#[tokio::test]
async fn a_first_group_that_outlived_its_run_is_tested_before_the_next() {
    let mut stage = Stage::new(&hooked(&["afterFirstGroup"], &[answer("FAILED")])).await;
    let first = stage.start();
    stage.run_through("Wait while nodes roll").await;
    stage.runner.abort(first);
    let record = stage.run().await;
    assert_eq!((record.codes()[0], rolled(&record)), ("hook-failed", vec!["small"]));
}

#[tokio::test]
async fn a_window_that_closes_repeats_no_hook() {
    let keys = json!({"window": {"hours": "09:00-09:03", "allowOverrun": true}});
    let record = upgraded(&asking(hooked(&POINTS, &[answer("SUCCEEDED")]), keys)).await;
    assert!(record.seconds > 86_000);
    assert_eq!(points(&record), POINTS);
}

#[tokio::test]
async fn a_function_that_is_missing_or_not_allowed_is_found_while_planning() {
    for (function, says) in [("stepup-hook-other", "Function not found"), ("payroll", "not authorized")] {
        let mut document = asking(shop(), json!({"hooks": {"function": function, "at": "afterNodes"}}));
        document["hooks"] = json!({"payroll": [answer("SUCCEEDED")]});
        let record = rehearse(&document).await.record;
        assert!(record.finding("hook-missing").contains(says) && record.writes.is_empty() && record.hooks.is_empty());
    }
}

#[tokio::test]
async fn a_dry_run_lists_hooks_and_a_rollback_calls_none() {
    let document = hooked(&POINTS, &[answer("SUCCEEDED")]);
    let planned = rehearse(&asking(document.clone(), json!({"dryRun": true}))).await.record;
    assert_eq!((planned.result["hooks"].as_array().unwrap().len(), planned.hooks.len()), (4, 0));

    let mut stage = Stage::new(&document).await;
    stage.run().await.assert_outcome("Upgraded");
    let back = asking(document, json!({"targetVersion": "previous", "rollback": true}))["request"].take();
    let run = stage.runner.start(UPGRADE_MACHINE, back).unwrap();
    let record = stage.finish(run).await;
    assert_eq!((&record.result["outcome"], record.hooks.len()), (&json!("RolledBack"), 4));
}

#[tokio::test]
async fn a_hook_that_the_policy_gains_needs_a_new_approval() {
    let mut document = asking(shop(), json!({"approval": true}));
    let policy = json!({"hooks": [{"function": SMOKE, "at": "afterNodes"}]}).to_string();
    document = with_fault(
        document,
        json!({"parameterChanges": {"second": 10, "name": "/eks-stepup/policy/shop", "value": policy}}),
    );
    document["hooks"] = json!({SMOKE: [answer("SUCCEEDED")]});
    document["people"] = json!([{"does": "approve", "second": 60}, {"does": "approve", "second": 120}]);
    let record = upgraded(&document).await;
    assert_eq!((record.result["approvals"].as_array().unwrap().len(), points(&record)), (2, vec!["afterNodes"]));
}

fn with_alarm(document: Value, second: u64) -> Value {
    let mut document = asking(document, json!({"alarms": ["errors"]}));
    document["alarms"] = json!([{"AlarmName": "errors"}]);
    with_fault(document, json!({"alarmChanges": {"second": second, "name": "errors", "state": "ALARM"}}))
}

#[tokio::test]
async fn a_bake_sees_an_alarm_after_the_last_node_and_comes_before_the_next_hop() {
    let plain = upgraded(&quick(json!({}))).await.seconds;
    let baking = asking(quick(json!({})), json!({"bakeMinutes": 10}));
    assert_eq!(upgraded(&baking).await.seconds, plain + 600);
    let record = rehearse(&with_alarm(asking(baking, json!({"targetVersion": "1.36"})), plain + 500)).await.record;
    assert_eq!((record.codes()[0], &record.result["toVersion"]), ("alarm-firing", &json!("1.35")));
}

#[tokio::test]
async fn a_second_run_serves_the_rest_of_a_bake_however_late_it_starts() {
    let plain = upgraded(&quick(json!({}))).await.seconds;
    let request = json!({"cluster": "shop", "targetVersion": "1.35", "bakeMinutes": 15});
    let people =
        json!([{"does": "stop", "second": plain + 290}, {"does": "start", "second": 9_000, "request": request}]);
    let record = rehearse(&quick(json!({"request": request, "people": people}))).await.record;
    record.assert_outcome("UpToDate");
    assert!((9_600..9_700).contains(&record.seconds), "{}", record.seconds);
}

#[tokio::test]
async fn a_bake_begins_when_the_last_hook_has_passed() {
    let slow = [json!({"status": "IN_PROGRESS", "retryAfterSeconds": 900}), answer("SUCCEEDED")];
    let record = upgraded(&asking(hooked(&["afterNodes"], &slow), json!({"bakeMinutes": 10}))).await;
    assert_eq!(record.seconds, record.hooks[1].second + 600);
}

#[tokio::test]
async fn nodes_that_catch_up_are_tested_before_the_hop() {
    let mut document = hooked(&["afterFirstGroup"], &[answer("FAILED")]);
    document["nodegroups"][0]["version"] = "1.33".into();
    let record = rehearse(&document).await.record;
    assert_eq!((record.codes()[0], &record.result["toVersion"]), ("hook-failed", &json!("1.34")));
}

#[tokio::test]
async fn a_run_that_only_repeats_a_hook_still_takes_a_last_look() {
    let slow = json!({"status": "IN_PROGRESS", "retryAfterSeconds": 1_000});
    let mut document =
        deploying(hooked(&["afterNodes"], &[answer("FAILED"), slow, answer("SUCCEEDED")]), 9_500, "dies");
    document["people"] = json!([{"does": "start", "second": 9_000, "request": document["request"]}]);
    let record = rehearse(&document).await.record;
    assert_eq!((&record.result["outcome"], record.codes()[0]), (&json!("Failed"), "workload-unavailable"));
}

#[tokio::test]
async fn an_alarm_is_heard_within_ten_minutes_while_a_run_that_has_begun_sleeps() {
    let sleeping =
        |hours| with_alarm(asking(quick(json!({})), json!({"window": {"hours": hours, "allowOverrun": true}})), 3_600);
    let record = rehearse(&sleeping("09:00-09:01")).await.record;
    assert!(record.codes()[0] == "alarm-firing" && (3_600..=4_200).contains(&record.notices.last().unwrap().second));
    assert!(rehearse(&sleeping("20:00-21:00")).await.record.seconds > 36_000, "it has changed nothing yet");
}
