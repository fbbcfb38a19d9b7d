//! Windows, freezes, approvals, soaks, alarms, stops and the standing policy. The clock starts on a Tuesday at 09:00.

use serde_json::{Value, json};
use stepup_sim::{Deed, Person, Record};

use crate::harness::{Inspect, Stage, asking, document, quick, rehearse, with_fault};

const HOUR: u64 = 3_600;
const POLICY: &str = "/eks-stepup/policy/shop";

fn with_policy(policy: Value, mut document: Value) -> Value {
    document["parameters"] = json!({POLICY: policy.to_string()});
    document
}

#[tokio::test]
async fn no_change_begins_outside_its_window_and_the_cluster_is_checked_again_after_the_wait() {
    let record = rehearse(&document("window-closes-mid-run")).await.record;
    record.assert_outcome("Upgraded");
    // 02:00 to 03:00 in Berlin is 16 to 17 hours after the start, each day.
    let days: Vec<_> = record.writes.iter().map(|write| write.second / HOUR).collect();
    assert!(days.iter().all(|hour| hour % 24 == 16) && days.first() < days.last(), "{days:?}");

    let budget = json!({"kind": "PodDisruptionBudget", "metadata": {"name": "coredns", "namespace": "kube-system"}, "spec": {"maxUnavailable": 0}});
    let spoilt = with_fault(
        document("window-closes-mid-run"),
        json!({"outsideApply": {"second": 30 * HOUR, "manifest": budget}}),
    );
    let record = rehearse(&spoilt).await.record;
    record.assert_outcome("Blocked");
    assert!(record.codes().contains(&"budget-blocks-drain") && record.writes.iter().all(|it| it.second < 17 * HOUR));
}

#[tokio::test]
async fn a_step_that_fits_no_window_blocks_at_planning_unless_it_may_overrun() {
    let with = |window| asking(quick(json!({})), json!({"window": window}));
    let record = rehearse(&with(json!({"hours": "10:00-10:15"}))).await.record;
    assert_eq!((record.codes()[0], record.seconds), ("no-window", 0));
    let record = rehearse(&with(json!({"hours": "10:00-10:15", "allowOverrun": true}))).await.record;
    record.assert_outcome("Upgraded");
    assert_eq!(record.writes[0].second, HOUR);
}

#[tokio::test]
async fn a_freeze_is_waited_out_and_one_that_is_lifted_is_noticed() {
    let frozen = with_policy(json!({"freezes": {"from": "2026-11-30", "until": "2026-12-03"}}), quick(json!({})));
    assert_eq!(rehearse(&frozen).await.record.writes[0].second, (15 + 48) * HOUR);
    let lifted = with_fault(frozen, json!({"parameterChanges": {"second": HOUR, "name": POLICY, "value": "{}"}}));
    assert_eq!(rehearse(&lifted).await.record.writes[0].second, 6 * HOUR);
}

#[tokio::test]
async fn canaries_that_use_up_the_time_before_a_freeze_put_the_roll_off() {
    let whole = rehearse(&document("ubuntu-join")).await.record;
    let roll = |record: &Record| {
        record
            .accepted()
            .iter()
            .rfind(|it| it.action.contains("Execute") || it.action.contains("Nodegroup"))
            .unwrap()
            .second
    };
    let from =
        "2026-12-01T09:00:00Z".parse::<jiff::Timestamp>().unwrap() + std::time::Duration::from_secs(roll(&whole) + 300);
    let record = rehearse(&asking(document("ubuntu-join"), json!({"freezes": {"from": from, "until": "2026-12-01"}})))
        .await
        .record;
    record.assert_outcome("Upgraded");
    assert!(
        record.calls("ec2:RunInstances").len() == whole.calls("ec2:RunInstances").len() && roll(&record) >= 15 * HOUR
    );
}

#[tokio::test]
async fn a_freeze_that_is_declared_during_the_soak_holds_the_nodes() {
    let freeze = json!({"freezes": {"from": "2026-12-01", "until": "2026-12-01"}}).to_string();
    let fault = json!({"parameterChanges": {"second": 500, "name": POLICY, "value": freeze}});
    let record = rehearse(&with_fault(asking(quick(json!({})), json!({"soakMinutes": 10})), fault)).await.record;
    assert_eq!(record.second_of("eks:UpdateNodegroupVersion", "general"), 15 * HOUR);
}

#[tokio::test]
async fn a_night_between_two_windows_does_not_count_as_aws_being_busy() {
    let busy = json!({"error": {"action": "eks:UpdateClusterVersion", "code": "ResourceInUseException", "times": 7}});
    let document = asking(quick(json!({})), json!({"window": {"hours": "09:00-09:25"}}));
    rehearse(&with_fault(document, busy)).await.record.assert_outcome("Upgraded");
}

#[tokio::test]
async fn a_change_set_is_not_executed_after_a_stop_or_an_alarm() {
    let mut watched = asking(document("stack-hand-written"), json!({"alarms": "errors"}));
    watched["alarms"] = json!([{"AlarmName": "errors"}]);
    let alarmed =
        with_fault(watched.clone(), json!({"alarmChanges": {"second": 3, "name": "errors", "state": "ALARM"}}));
    watched["people"] = json!([{"does": "stop", "second": 3}]);
    for document in [watched, alarmed] {
        let record = rehearse(&document).await.record;
        record.assert_outcome("Blocked");
        let actions = Vec::from_iter(record.writes.iter().map(|write| write.action.as_str()));
        assert_eq!(actions, ["cloudformation:CreateChangeSet", "cloudformation:DeleteChangeSet"]);
    }
}

#[tokio::test]
async fn add_ons_that_a_later_run_moves_get_their_soak() {
    let request = asking(quick(json!({})), json!({"soakMinutes": 10}));
    let mut stage = Stage::new(&request).await;
    let first = stage.start();
    stage.run_through("Ask the API servers for their version").await;
    stage.runner.abort(first);
    stage.runner.run_until(2 * HOUR).await;
    assert!(stage.run().await.second_of("eks:UpdateNodegroupVersion", "general") > 2 * HOUR + 600);
}

#[tokio::test]
async fn a_two_key_request_meets_the_policy_and_the_report_says_who_approved() {
    let policy = json!({"approval": true, "window": {"hours": "12:00-18:00"}, "highestVersion": "1.35"});
    let governed = with_policy(policy, quick(json!({"people": [{"does": "approve", "second": 600}]})));
    let loose = json!({"targetVersion": "latest", "approval": false, "window": {"hours": "00:00-24:00"}});
    for document in [governed.clone(), asking(governed.clone(), loose)] {
        let record = rehearse(&document).await.record;
        assert_eq!((&record.result["toVersion"], record.writes[0].second), (&json!("1.35"), 3 * HOUR));
        assert_eq!(record.result["approvals"][0]["by"], "arn:aws:iam::111122223333:user/simulated");
    }
    let too_high = asking(governed.clone(), json!({"targetVersion": "1.36"}));
    let denied =
        with_fault(governed, json!({"error": {"action": "ssm:GetParameters", "code": "AccessDeniedException"}}));
    let misspelt = with_policy(json!({"aproval": true}), quick(json!({})));
    for (document, code) in [(too_high, "policy-limit"), (denied, "access-denied"), (misspelt, "policy-invalid")] {
        let record = rehearse(&document).await.record;
        record.assert_outcome("Blocked");
        assert_eq!((record.codes()[0], record.writes.len()), (code, 0));
    }
}

#[tokio::test]
async fn without_a_yes_nothing_changes() {
    for (people, code, second) in [
        (json!([]), "approval-expired", 2 * HOUR),
        (json!([{"does": "reject", "second": 90, "reason": "not today"}]), "approval-refused", 90),
        (json!([{"does": "stop", "second": 90}]), "stopped", 90),
    ] {
        let record =
            rehearse(&asking(quick(json!({"people": people})), json!({"approval": {"timeoutHours": 2}}))).await.record;
        record.assert_outcome("Blocked");
        assert_eq!((record.codes()[0], record.seconds, record.writes.len()), (code, second, 0));
        assert_eq!(record.subjects(), ["Approve the upgrade of shop to 1.35?", "The upgrade of shop ended: Blocked"]);
    }
}

#[tokio::test]
async fn each_hop_is_approved_by_itself_if_that_is_asked_for() {
    let request = json!({"targetVersion": "1.36", "approval": "everyHop"});
    let record = rehearse(&asking(quick(json!({"people": [{"does": "approve", "second": 5}]})), request)).await.record;
    assert_eq!((record.codes()[0], &record.result["toVersion"]), ("approval-expired", &json!("1.35")));
    assert!(record.subjects().contains(&"Approve the upgrade of shop to 1.36?"));
}

#[tokio::test]
async fn an_approval_that_has_gone_stale_is_asked_for_again_and_no_token_is_ever_told() {
    let rehearsal = rehearse(&document("approval-goes-stale")).await;
    let record = &rehearsal.record;
    let [first, second] = &record.result["approvals"].as_array().unwrap()[..] else { panic!("{}", record.result) };
    assert!(first["plan"] != second["plan"] && record.writes[0].second >= 20 * HOUR);
    assert!(record.notices.iter().any(|notice| notice.email.contains("The plan has changed since")));
    let told = format!("{:?} {:?} {} {:?}", record.notices, record.events, record.result, rehearsal.steps);
    assert!(!told.contains("task-token"));
}

#[tokio::test]
async fn the_nodes_wait_for_the_soak_even_in_a_run_that_takes_over() {
    let soaking = asking(quick(json!({})), json!({"soakMinutes": 20}));
    let mut stage = Stage::new(&soaking).await;
    let first = stage.start();
    stage.run_through("Soak, watching alarms and health").await;
    stage.runner.abort(first);
    for record in [stage.run().await, rehearse(&soaking).await.record] {
        record.assert_outcome("Upgraded");
        assert!((1_300..1_700).contains(&record.second_of("eks:UpdateNodegroupVersion", "general")));
    }
}

#[tokio::test]
async fn an_alarm_that_is_firing_or_missing_stops_the_run_wherever_it_is() {
    let groups = json!([{"nodegroupName": "a", "scalingConfig": {"desiredSize": 1}}, {"nodegroupName": "b"}]);
    let alarms = json!([{"AlarmName": "errors"}, {"AlarmName": "all", "AlarmRule": "ALARM(errors)"}]);
    let watched = asking(quick(json!({"nodegroups": groups, "alarms": alarms})), json!({"alarms": ["errors", "all"]}));
    let whole = rehearse(&with_fault(watched.clone(), json!({"pageSize": 1}))).await.record;
    whole.assert_outcome("Upgraded");
    let first_roll = whole.second_of("eks:UpdateNodegroupVersion", "a");
    for (second, state, code, writes) in [
        (0, json!("ALARM"), "alarm-firing", 0),
        (50, Value::Null, "alarm-missing", 1),
        (first_roll + 1, json!("ALARM"), "alarm-firing", whole.writes.len() - 1),
    ] {
        let change = json!({"alarmChanges": {"second": second, "name": "all", "state": state}});
        let record = rehearse(&with_fault(watched.clone(), change)).await.record;
        record.assert_outcome("Blocked");
        assert_eq!((record.codes()[0], record.writes.len()), (code, writes));
        assert!(!record.codes().contains(&"still-running"));
    }
}

/// A run that is stopped after it has last looked, and before its token is there to wake it with.
pub(crate) async fn stopped_while_falling_asleep() -> Stage {
    let mut stage = Stage::new(&asking(quick(json!({})), json!({"approval": true}))).await;
    let run = stage.start();
    stage.run_through("Is the wait over?").await;
    let person = Person { does: Deed::Stop, second: None, request: None, reason: None };
    stepup_cli::act(&stage.simulator, &mut stage.runner, &person).await.unwrap();
    stage.finish(run).await;
    stage
}

#[tokio::test]
async fn a_stop_that_comes_while_the_run_falls_asleep_is_not_slept_through() {
    let stage = stopped_while_falling_asleep().await;
    let record = stage.runner.record(stage.runner.runs()[0]);
    assert_eq!((record.codes()[0], record.seconds), ("stopped", 0));
}

#[tokio::test]
async fn a_stop_ends_a_waiting_run_at_once_and_a_working_one_after_its_step() {
    let stopped = |keys| asking(quick(json!({"people": [{"does": "stop", "second": 30}]})), keys);
    let waiting = rehearse(&stopped(json!({"window": {"days": "Sun"}}))).await.record;
    assert_eq!((waiting.codes()[0], waiting.seconds, waiting.writes.len()), ("stopped", 30, 0));

    let working = rehearse(&stopped(json!({}))).await.record;
    working.assert_outcome("Blocked");
    assert_eq!(
        (working.codes()[0], working.writes.len(), &working.result["changes"][0]["status"]),
        ("stopped", 1, &json!("done"))
    );
}
