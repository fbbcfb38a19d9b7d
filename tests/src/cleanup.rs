//! What is temporary is undone, however a run ends, with nobody starting another.

use serde_json::{Value, json};
use stepup_cli::UPGRADE_MACHINE;
use stepup_sim::Record;

use crate::harness::{Inspect, Stage, document, quick, with_fault};

fn brisk(name: &str) -> Value {
    let mut document = document(name);
    document["seconds"] = json!({"controlPlane": 60, "addon": 10, "nodegroupSetup": 10, "node": 10, "boot": 30});
    document
}

/// A run of `document` that is aborted as soon as it has made a write of `action`.
async fn aborted_after(document: &Value, action: &str) -> Stage {
    let mut stage = Stage::new(document).await;
    let run = stage.start();
    while stage.simulator.writes().iter().all(|write| write.action != action) {
        stage.runner.step().await.unwrap_or_else(|| panic!("no {action} was made"));
    }
    stage.runner.abort(run);
    stage
}

/// Lets every execution end, and gives the last one's record. The simulator checks that it left nothing unnamed.
async fn last_run(stage: &mut Stage) -> Record {
    stage.runner.run().await;
    let last = stage.runner.runs().pop().unwrap();
    stage.finish(last).await
}

async fn clean_up_by_hand(stage: &mut Stage) -> Record {
    stage.runner.start(UPGRADE_MACHINE, json!({"cluster": "shop", "cleanup": true})).unwrap();
    last_run(stage).await
}

#[tokio::test]
async fn an_abort_starts_a_cleanup_of_each_kind_of_temporary_thing() {
    for (name, action, deed) in [
        ("in-house-image", "ec2:RunInstances", "Terminated each canary"),
        ("bottlerocket-stack", "cloudformation:CreateChangeSet", "Deleted the change set"),
        ("self-managed-group", "autoscaling:TerminateInstanceInAutoScalingGroup", "Wound down the roll"),
        ("kube-proxy-crashes", "kubernetes:patch", "Undid the failed rollout"),
    ] {
        let record = last_run(&mut aborted_after(&brisk(name), action).await).await;
        record.assert_outcome("CleanedUp");
        assert!(record.finding("cleaned-up").contains(deed), "{name}: {}", record.result);
        let types: Vec<_> = record.events.iter().map(|event| &event["detail-type"]).collect();
        assert_eq!(types, ["Upgrade Started", "Upgrade Ended", "Cleanup Ended"], "{name}");
    }
}

#[tokio::test]
async fn an_override_is_reverted_once_the_cleanup_has_seen_the_api_servers_agree() {
    let mut document =
        with_fault(brisk("bottlerocket-stack"), json!({"staleApiServer": {"servers": 2, "seconds": 60}}));
    document["request"]["nodegroups"] = json!({"*": {"force": true}});
    let record = last_run(&mut aborted_after(&document, "cloudformation:ExecuteChangeSet").await).await;
    assert!(record.finding("cleaned-up").contains("Reverted the overrides"), "{}", record.result);
    assert_eq!(record.template(0), document["stacks"][0]["TemplateBody"]);
}

#[tokio::test]
async fn a_timeout_is_cleaned_up_after_and_an_aborted_cleanup_is_not() {
    let mut stage = Stage::new(&quick(json!({}))).await;
    let run = stage.start();
    stage.run_through("Poll the control-plane update").await;
    stage.runner.time_out(run);
    stage.run_through("Plan the upgrade").await;
    stage.runner.abort(stage.runner.runs()[1]);
    stage.runner.run().await;
    assert_eq!(stage.runner.runs().len(), 2);
}

#[tokio::test]
async fn with_nothing_to_clean_up_nobody_is_told_and_the_run_can_still_be_redriven() {
    let mut stage = aborted_after(&quick(json!({})), "eks:UpdateClusterVersion").await;
    let record = last_run(&mut stage).await;
    record.assert_outcome("CleanedUp");
    assert_eq!((record.notices.len(), &record.result["reportUri"]), (2, &Value::Null));

    let aborted = stage.runner.runs()[0];
    stage.runner.redrive(aborted);
    stage.finish(aborted).await.assert_outcome("Upgraded");
}

#[tokio::test]
async fn an_upgrade_that_meets_a_cleanup_waits_for_it() {
    let mut stage =
        aborted_after(&brisk("self-managed-group"), "autoscaling:TerminateInstanceInAutoScalingGroup").await;
    stage.run_through("Tidy up").await;
    stage.run().await.assert_outcome("Upgraded");
    assert!(
        stage
            .runner
            .steps()
            .iter()
            .flat_map(|step| &step.outcome)
            .any(|it| it["note"].to_string().contains("for the cleanup"))
    );
}

#[tokio::test]
async fn a_cleanup_that_is_denied_for_good_holds_no_other_up_and_is_named() {
    let denial = json!({"error": {"action": "autoscaling:ResumeProcesses", "code": "AccessDenied", "times": 1_000}});
    let document = with_fault(brisk("self-managed-group"), denial);
    let mut stage = aborted_after(&document, "autoscaling:TerminateInstanceInAutoScalingGroup").await;
    let record = last_run(&mut stage).await;
    record.assert_outcome("Incomplete");
    assert_eq!(record.codes().iter().filter(|code| **code == "left-behind").count(), 1, "the canary's is done");
    let finding = record.finding("left-behind");
    assert!(finding.contains("AccessDenied") && finding.contains("stepup cleanup shop"), "{finding}");

    stage.simulator.calm();
    clean_up_by_hand(&mut stage).await.assert_outcome("CleanedUp");
}

#[tokio::test]
async fn a_run_that_only_cleaned_up_does_not_say_that_nothing_was_changed() {
    let mut stage =
        aborted_after(&brisk("self-managed-group"), "autoscaling:TerminateInstanceInAutoScalingGroup").await;
    let request = json!({"cluster": "shop", "targetVersion": "1.35", "nodegroups": {"*": {"skip": true}}});
    let run = stage.runner.start(UPGRADE_MACHINE, request).unwrap();
    let record = stage.finish(run).await;
    assert!(record.result["summary"].as_str().unwrap().contains("only cleaned up"), "{}", record.result);
}

#[tokio::test]
async fn a_result_that_could_not_read_the_journal_says_what_may_remain() {
    let denial = json!({"error": {"action": "s3:GetObject", "code": "AccessDenied", "after": 12, "times": 1_000}});
    let record = Stage::new(&with_fault(quick(json!({})), denial)).await.run().await;
    assert!(record.finding("left-behind").contains("may still be there"), "{}", record.result);
}

#[tokio::test]
async fn an_undo_that_was_refused_is_tried_again_by_a_cleanup() {
    let denial = json!({"error": {"action": "kubernetes:patch", "code": "Forbidden", "after": 1, "times": 1_000}});
    let mut stage = Stage::new(&with_fault(brisk("kube-proxy-crashes"), denial)).await;
    let record = stage.run().await;
    record.assert_outcome("Failed");
    assert!(record.finding("update-refused").contains("the undo of"), "{}", record.result);
    assert!(record.finding("left-behind").contains("kube-proxy"), "{}", record.result);

    stage.simulator.calm();
    stage.runner.start(UPGRADE_MACHINE, json!({"cluster": "alpha", "cleanup": true})).unwrap();
    let record = last_run(&mut stage).await;
    assert!(record.finding("cleaned-up").contains("Undid the failed rollout"), "{}", record.result);
}

#[tokio::test]
async fn a_cleanup_of_a_misspelt_cluster_is_no_success() {
    let record = Stage::new(&quick(json!({"request": {"cluster": "shpo", "cleanup": true}}))).await.run().await;
    assert_eq!((&record.result["outcome"], record.codes()), (&json!("Invalid"), vec!["unknown-cluster"]));
}
