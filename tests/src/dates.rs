//! A plan on the calendar, held against the run that follows it.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::harness::{asking, blocked_early, plain, rehearse, upgraded};

/// One of its groups fits each Saturday's window.
fn weekly(groups: usize) -> Value {
    let group =
        |index| json!({"nodegroupName": format!("g{index}"), "scalingConfig": {"maxSize": 20, "desiredSize": 6}});
    let document = plain(json!({"nodegroups": Vec::from_iter((0..groups).map(group))}));
    asking(document, json!({"window": {"days": "Sat", "hours": "01:00-02:00"}, "maxConcurrentGroups": 1}))
}

fn time(value: &Value) -> Timestamp {
    value.as_str().unwrap().parse().unwrap()
}

#[tokio::test]
async fn each_step_begins_within_minutes_of_its_date() {
    let freeze = json!({"from": "2026-12-10", "until": "2026-12-13"});
    let document = asking(weekly(3), json!({"freezes": [freeze], "soakMinutes": 45, "bakeMinutes": 30}));
    let plan = rehearse(&asking(document.clone(), json!({"dryRun": true}))).await.record.result;
    let run = upgraded(&document).await.result;
    let is_near = |planned: &Value, actual: &Value| time(planned).duration_since(time(actual)).abs().as_mins() < 6;
    for change in plan["changes"].as_array().unwrap() {
        let made = run["changes"].as_array().unwrap().iter().find(|it| it["resource"] == change["resource"]).unwrap();
        assert!(is_near(&change["expectedStart"], &made["startedAt"]), "{change} {made}");
    }
    assert!(is_near(&plan["expectedEnd"], &run["endedAt"]), "{}", plan["expectedEnd"]);
    assert!(plan["summary"].as_str().unwrap().contains("It should end on Sat 2027-01-02 at "), "{}", plan["summary"]);
}

#[tokio::test]
async fn a_plan_that_outlasts_its_60_days_is_blocked_with_what_would_make_it_fit() {
    let finding = blocked_early(&weekly(11), "no-window").await;
    assert!(finding.contains("would end on Sat 2027-02-13"), "{finding}");
    assert!(
        finding.contains("With `maxUnavailable: auto` it") && finding.contains("With `maxConcurrentGroups: 11` it"),
        "{finding}"
    );
    upgraded(&asking(weekly(11), json!({"maxConcurrentGroups": 11}))).await;
}

#[tokio::test]
async fn a_lower_target_is_offered_if_only_the_first_hops_fit() {
    let finding = blocked_early(&asking(weekly(5), json!({"targetVersion": "1.36"})), "no-window").await;
    assert!(finding.contains("With a target of 1.35 it would end on"), "{finding}");
}
