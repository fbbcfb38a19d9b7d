//! The lock and the journal: second runs, aborted runs and runs that outlive their lock.

use serde_json::json;

use crate::harness::{Inspect, Stage, document, plain, rehearse};

#[tokio::test]
async fn after_an_abort_at_any_step_a_new_run_finishes_with_no_change_made_twice() {
    let quick = json!({"controlPlane": 100, "addon": 30, "nodegroupSetup": 30, "node": 30});
    let coredns = json!({"addonName": "coredns", "addonVersion": "v1.13.2-eksbuild.19"});
    let document = plain(json!({"addons": [coredns], "seconds": quick}));
    let whole = rehearse(&document).await;
    for steps in 1..whole.steps.len() {
        let mut stage = Stage::new(&document).await;
        let first = stage.start();
        while stage.runner.steps().len() < steps {
            stage.runner.step().await;
        }
        stage.runner.abort(first);
        let has_seen_it_all = whole.steps[steps..]
            .iter()
            .all(|step| ["check-health", "tidy-up", "report"].contains(&step.function.as_str()));
        let record = stage.run().await;
        record.assert_outcome(if has_seen_it_all { "UpToDate" } else { "Upgraded" });
        assert_eq!(record.essence(), whole.record.essence(), "aborted after step {steps}");
    }
}

#[tokio::test]
async fn of_two_runs_at_once_one_is_busy() {
    let mut stage = Stage::new(&plain(json!({}))).await;
    let (first, second) = (stage.start(), stage.start());
    stage.finish(first).await.assert_outcome("Upgraded");
    stage.finish(second).await.assert_outcome("Busy");
}

#[tokio::test]
async fn a_dry_run_needs_no_lock_and_warns_of_what_is_under_way() {
    let mut stage = Stage::new(&plain(json!({}))).await;
    stage.start();
    stage.run_through("Poll the control-plane update").await;
    let request = json!({"cluster": "shop", "targetVersion": "1.35", "dryRun": true});
    let dry_run = stage.runner.start(stepup_cli::UPGRADE_MACHINE, request).unwrap();
    let record = stage.finish(dry_run).await;
    record.assert_outcome("Planned");
    assert!(record.codes().contains(&"update-under-way"));
}

#[tokio::test]
async fn a_child_that_outlives_its_stopped_parent_writes_nothing_more() {
    let mut stage = Stage::new(&plain(json!({}))).await;
    let first = stage.start();
    stage.run_through("Confirm the kube-proxy version").await;
    stage.runner.abort_alone(first);
    assert_eq!(stage.finish(first).await.accepted().len(), 1);
    stage.run().await.assert_outcome("Upgraded");
}

#[tokio::test]
async fn an_update_that_outlasted_one_run_is_followed_by_the_next() {
    let mut stage = Stage::new(&document("control-plane-outlasts-the-run")).await;
    let first = stage.run().await;
    assert_eq!((first.codes()[0], &first.result["toVersion"]), ("still-running", &json!("1.34")));
    let second = stage.run().await;
    second.assert_outcome("Upgraded");
    assert_eq!(second.result["toVersion"], "1.35");
    assert_eq!(second.writes.iter().filter(|write| write.action == "eks:UpdateClusterVersion").count(), 1);
}

#[tokio::test]
async fn a_new_run_is_not_handed_an_old_runs_failure() {
    for of in [json!(null), json!("general"), json!("coredns")] {
        let fault = json!({"updateFails": {"of": of, "code": "Unknown", "message": "once"}});
        let coredns = json!({"addonName": "coredns", "addonVersion": "v1.13.2-eksbuild.19"});
        let mut stage = Stage::new(&plain(json!({"addons": [coredns], "faults": [fault]}))).await;
        stage.run().await.assert_outcome("Failed");
        stage.run().await.assert_outcome("Upgraded");
    }
}

#[tokio::test]
async fn a_broken_rollout_that_an_aborted_run_left_is_undone_by_the_next() {
    for name in ["kube-proxy-crashes", "kube-proxy-mirror-is-behind"] {
        let mut stage = Stage::new(&document(name)).await;
        let first = stage.start();
        stage.run_through("Update an add-on").await;
        stage.runner.abort(first);
        let record = stage.run().await;
        assert_eq!(record.result["changes"][0]["status"], "undone", "{}", record.result);
        assert!(record.kube_proxy()["image"].as_str().unwrap().ends_with(":v1.34.6-eksbuild.62"));
    }
}

#[tokio::test]
async fn the_next_hop_waits_for_servers_that_someone_elses_update_left_disagreeing() {
    let call = json!({"second": 0, "action": "eks:UpdateClusterVersion", "input": {"name": "shop", "version": "1.34"}});
    let record = rehearse(&plain(json!({
        "cluster": {"name": "shop", "version": "1.33"},
        "nodegroups": [],
        "absentAddons": ["kube-proxy", "coredns", "vpc-cni"],
        "faults": [{"outsideCall": call}, {"staleApiServer": {"servers": 2, "seconds": 300}}],
    })))
    .await
    .record;
    record.assert_outcome("Upgraded");
    assert!(record.writes[0].second >= 900);
}

#[tokio::test]
async fn an_error_while_starting_a_group_still_follows_the_others_to_their_end() {
    let record = rehearse(&plain(json!({
        "request": {"cluster": "shop", "targetVersion": "1.35", "firstGroupAlone": false},
        "nodegroups": [{"nodegroupName": "a", "scalingConfig": {"desiredSize": 12}}, {"nodegroupName": "b"}],
        "faults": [{"error": {"action": "eks:UpdateNodegroupVersion", "code": "ServerException", "times": 1_000, "after": 1}}],
    })))
    .await
    .record;
    record.assert_outcome("Failed");
    assert_eq!(record.result["changes"].as_array().unwrap().last().unwrap()["status"], "done");
    assert_eq!(record.world["nodegroups"][0]["version"], "1.35");
}
