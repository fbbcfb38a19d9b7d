//! Schedules, events and parent workflows, and what each is told.

use serde_json::{Value, json};
use stepup_cli::InProcess;
use stepup_sim::Simulator;

use crate::harness::{Inspect, Stage, document, project, quick, rehearse, scenario, with_fault};

const DAY: u64 = 86_400;

fn tick(second: u64, request: &Value) -> Value {
    json!({"second": second, "event": {"scheduleArn": "nightly", "scheduledTime": second.to_string(), "request": request}})
}

#[tokio::test]
async fn one_event_starts_one_run_however_often_it_is_delivered() {
    let request = &quick(json!({}))["request"];
    let event = json!({"id": "e1", "source": "shop.release", "detail-type": "Upgrade", "detail": request});
    for event in [tick(0, request)["event"].clone(), event, json!({"id": "e1", "request": request})] {
        let mut stage = Stage::new(&quick(json!({}))).await;
        for until in [0, 50, DAY] {
            stage.runner.run_until(until).await;
            stage.runner.deliver("start", event.clone());
        }
        stage.runner.run().await;
        let [run] = stage.runner.runs()[..] else { panic!("{event}") };
        assert!(stage.runner.steps().iter().all(|step| step.outcome.is_ok()));
        assert_eq!(stage.finish(run).await.subjects(), ["Upgrading shop to 1.35", "Upgraded shop"]);
    }
}

#[tokio::test]
async fn a_delivery_that_is_neither_fails_and_says_what_is_expected() {
    let mut stage = Stage::new(&quick(json!({}))).await;
    stage.runner.deliver("start", json!({"cluster": "shop", "targetVersion": "1.35"}));
    stage.runner.run().await;
    assert!(stage.runner.steps()[0].outcome.as_ref().unwrap_err().cause.contains("`scheduledTime`"));
    assert_eq!(stage.runner.runs(), []);
}

#[tokio::test]
async fn a_tick_during_a_run_or_with_nothing_to_do_is_cheap_and_tells_nobody() {
    let request = &quick(json!({}))["request"];
    let with_ticks =
        |seconds: &[u64]| quick(json!({"deliveries": Vec::from_iter(seconds.iter().map(|it| tick(*it, request)))}));
    let (one, three) = (rehearse(&with_ticks(&[0])).await.record, rehearse(&with_ticks(&[0, 50, DAY])).await.record);
    three.assert_outcome("UpToDate");
    assert_eq!((three.subjects(), &three.writes, three.events.len()), (one.subjects(), &one.writes, 2));
    assert!(three.transitions - one.transitions <= 2 * 12);
}

#[tokio::test]
async fn a_blocker_that_has_not_changed_is_announced_weekly() {
    let mut blocked = document("budget-blocks-the-run");
    blocked["deliveries"] = (0..15).map(|day| tick(day * DAY, &blocked["request"])).collect();
    let record = rehearse(&blocked).await.record;
    assert_eq!(Vec::from_iter(record.notices.iter().map(|notice| notice.second / DAY)), [0, 7, 14]);
}

#[tokio::test]
async fn a_tick_that_has_told_of_its_start_tells_of_its_end() {
    let refusal =
        json!({"error": {"action": "eks:UpdateClusterVersion", "code": "InvalidRequestException", "times": 9}});
    let mut refused = with_fault(quick(json!({})), refusal);
    refused["deliveries"] = [0, DAY].iter().map(|second| tick(*second, &refused["request"])).collect();
    assert_eq!(
        rehearse(&refused).await.record.subjects(),
        ["Upgrading shop to 1.35", "The upgrade of shop ended: Failed"].repeat(2)
    );
}

#[tokio::test]
async fn a_notice_suits_email_chat_and_programs() {
    let record = rehearse(&document("budget-blocks-the-run")).await.record;
    let [notice] = &record.notices[..] else { panic!("{:?}", record.notices) };
    assert!(
        notice.email.contains("Add a replica")
            && notice.email.contains("Resume it:\nstepup resume shop")
            && notice.email.contains("Or with the AWS CLI:\naws stepfunctions"),
        "{}",
        notice.email
    );
    let chat: Value = serde_json::from_str(&notice.https).unwrap();
    assert_eq!(
        (&chat["source"], &chat["content"]["title"]),
        (&json!("custom"), &json!("The upgrade of shop ended: Blocked"))
    );
    assert_eq!(
        (&record.events[0]["detail-type"], &record.events[0]["detail"]["result"]),
        (&json!("Upgrade Ended"), &record.result)
    );
}

#[tokio::test]
async fn a_notice_that_cannot_be_sent_holds_nothing_up() {
    let fault = json!({"error": {"action": "sns:Publish", "code": "AuthorizationError", "times": 99}});
    let record = rehearse(&with_fault(quick(json!({})), fault)).await.record;
    record.assert_outcome("Upgraded");
    assert_eq!((record.notices.len(), record.events.len()), (0, 2));
}

#[tokio::test]
async fn an_abort_and_a_timeout_are_announced_and_reported() {
    for status in ["ABORTED", "TIMED_OUT"] {
        let mut stage = Stage::new(&quick(json!({}))).await;
        let run = stage.start();
        stage.run_through("Poll the control-plane update").await;
        if status == "ABORTED" {
            stage.runner.abort(run)
        } else {
            stage.runner.time_out(run)
        }
        let record = stage.finish(run).await;
        let email = &record.notices[1].email;
        assert!(email.contains(status) && email.contains("control-plane"), "{email}");
        let uri = record.events[1]["detail"]["result"]["reportUri"].as_str().unwrap();
        assert!(stage.simulator.text(&uri.replace(".json", ".html")).unwrap().contains(status));
    }
}

#[tokio::test]
async fn the_stored_page_is_the_one_that_a_rehearsal_writes() {
    let mut stage = Stage::new(&quick(json!({}))).await;
    let uri = stage.run().await.result["reportUri"].as_str().unwrap().replace(".json", ".html");
    let rehearsed = rehearse(&quick(json!({}))).await.page().unwrap();
    let mark = " · a rehearsal: the cluster and all times are simulated";
    assert!(rehearsed.contains(mark) && rehearsed.contains(r#"class="bar done""#));
    assert_eq!(stage.simulator.text(&uri).unwrap(), rehearsed.replace(mark, ""));
}

#[derive(PartialEq)]
enum Meeting {
    Nothing,
    AnotherRun,
    AnAbort,
}

/// The example parent, on a scenario whose one cluster stands for both of its own.
async fn parent(document: &Value, meets: Meeting) -> (Result<Value, stepup_sim::FunctionError>, u64) {
    let example = std::fs::read_to_string(project("infra/examples/parent.asl.json")).unwrap();
    let example = example.replace(r#""staging""#, r#""shop""#).replace(r#""production""#, r#""shop""#);
    let simulator = Simulator::start(scenario(document)).await.unwrap();
    let mut runner =
        stepup_cli::runner_with(&simulator, InProcess::new(&simulator).unwrap(), &[("Parent", &example)]).unwrap();
    if meets == Meeting::AnotherRun {
        runner.start(stepup_cli::UPGRADE_MACHINE, document["request"].clone()).unwrap();
        runner.run_until(1).await;
    }
    let parent = runner.start("Parent", json!({"targetVersion": "1.35"})).unwrap();
    if meets == Meeting::AnAbort {
        runner.run_until(1).await;
        runner.abort(runner.runs()[0]);
    }
    runner.run().await;
    assert_eq!(simulator.violations(), []);
    (runner.outcome(parent).unwrap().clone(), runner.record(parent).seconds)
}

#[tokio::test]
async fn the_example_parent_branches_on_the_result_and_handles_failure() {
    let (outcome, seconds) = parent(&quick(json!({})), Meeting::Nothing).await;
    assert!(outcome.unwrap()["outcome"] == "UpToDate" && seconds > DAY);
    let (outcome, seconds) = parent(&quick(json!({})), Meeting::AnotherRun).await;
    assert!(outcome.is_ok() && (3_600..DAY).contains(&seconds));
    assert_eq!(parent(&quick(json!({})), Meeting::AnAbort).await.0.unwrap_err().error, "ABORTED");
    let failure = parent(&document("budget-blocks-the-run"), Meeting::Nothing).await.0.unwrap_err();
    assert!(failure.error == "Stepup.Blocked" && failure.cause.starts_with(r#"{"summary":"The upgrade of shop"#));
}
