//! The lock and the journal: second runs, aborted runs and runs that outlive their lock.

use serde_json::{Value, json};

use crate::harness::{Inspect, Stage, asking, document, plain, quick, rehearse};

#[tokio::test]
#[ignore = "a sweep"]
async fn after_an_abort_a_timeout_or_a_redrive_in_any_state_the_job_is_finished_with_no_change_made_twice() {
    let coredns = json!({"addonName": "coredns", "addonVersion": "v1.13.2-eksbuild.19"});
    let controls = json!({"window": {"hours": "10:00-20:00"}, "soakMinutes": 1});
    let document = asking(quick(json!({"addons": [coredns]})), controls);
    let (mut whole, mut states) = (Stage::new(&document).await, Vec::new());
    let execution = whole.start();
    while let Some(state) = whole.runner.step().await {
        states.push(state);
    }
    let whole = whole.finish(execution).await;
    // Each state where it first comes, and each time that it may follow a write.
    let may_write = |state: &String| state.starts_with("Update ") || state.starts_with("Start ");
    let is_new = |index: &usize| !states[..*index].contains(&states[*index]) || may_write(&states[index - 1]);
    for (turn, index) in (0..states.len()).filter(is_new).enumerate() {
        let mut stage = Stage::new(&document).await;
        let first = stage.start();
        for _ in 0..index {
            stage.runner.step().await;
        }
        if turn % 3 == 1 {
            stage.runner.time_out(first)
        } else {
            stage.runner.abort(first)
        }
        if turn % 3 == 2 {
            stage.runner.redrive(first);
            stage.finish(first).await;
        }
        let record = stage.run().await;
        assert!(["Upgraded", "UpToDate"].contains(&record.result["outcome"].as_str().unwrap()), "{}", record.result);
        assert_eq!(record.essence(), whole.essence(), "cut short before {}", states[index]);
    }
}

#[tokio::test]
async fn a_run_that_is_redriven_after_another_has_taken_over_writes_nothing() {
    let mut stage = Stage::new(&quick(json!({}))).await;
    let first = stage.start();
    stage.run_through("Poll the control-plane update").await;
    stage.runner.abort(first);
    let second = stage.start();
    stage.run_through("Update an add-on").await;
    stage.runner.redrive(first);
    stage.finish(first).await.assert_outcome("Busy");
    stage.finish(second).await.assert_outcome("Upgraded");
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

#[tokio::test]
async fn a_control_plane_that_someone_sends_back_during_the_last_roll_is_no_success() {
    let whole = rehearse(&quick(json!({}))).await.record;
    let mut document = quick(json!({"faults": [hop_by_hand(whole.accepted().pop().unwrap().second + 1, "1.34")]}));
    document["seconds"]["node"] = 10.into();
    let record = rehearse(&document).await.record;
    assert_eq!((&record.result["outcome"], record.codes()[0]), (&json!("Failed"), "changed-meanwhile"));
}

fn hop_by_hand(second: u64, version: &str) -> Value {
    let input = json!({"name": "shop", "version": version});
    json!({"outsideCall": {"second": second, "action": "eks:UpdateClusterVersion", "input": input}})
}

#[tokio::test]
async fn a_server_that_someone_sent_further_is_not_waited_out() {
    let faults = [hop_by_hand(150, "1.36"), json!({"staleApiServer": {"servers": 2, "seconds": 300}})];
    let record = rehearse(&quick(json!({"faults": faults}))).await.record;
    assert!(record.finding("changed-meanwhile").contains("to 1.36 while this run was at 1.35"));
    assert_eq!(record.accepted().len(), 1);
}

#[tokio::test]
async fn a_newer_server_that_a_rollback_left_behind_is_waited_out() {
    let stale = json!({"staleApiServer": {"servers": 2, "seconds": 300}});
    let mut stage = Stage::new(&quick(json!({
        "nodegroups": [{"nodegroupName": "general", "version": "1.33"}],
        "faults": [hop_by_hand(0, "1.35"), hop_by_hand(110, "1.34"), stale],
    })))
    .await;
    stage.runner.run_until(220).await;
    let record = stage.run().await;
    record.assert_outcome("Upgraded");
    assert!(record.accepted()[0].second >= 510);
}

#[tokio::test]
async fn a_stale_last_look_does_not_make_a_finished_run_incomplete() {
    let mut counted = Stage::new(&quick(json!({}))).await;
    counted.simulator.overhear();
    counted.run().await;
    let reads = counted.simulator.overhear().iter().filter(|it| it.action == "eks:DescribeNodegroup").count();
    let stale = json!({"action": "eks:DescribeNodegroup", "seconds": 300, "after": reads - 1, "times": 1});
    rehearse(&quick(json!({"faults": [{"staleRead": stale}]}))).await.record.assert_outcome("Upgraded");
}

#[tokio::test]
async fn a_run_that_is_turned_away_gives_the_version_that_it_saw_however_late_its_notice() {
    let slow_notice = json!({"taskFails": {"state": "Announce the result", "error": "Stepup.Transient", "times": 5}});
    let mut document = quick(json!({"faults": [slow_notice]}));
    document["seconds"]["controlPlane"] = 5.into();
    let mut stage = Stage::new(&document).await;
    stage.start();
    stage.run_through("Start the control-plane update").await;
    let busy = stage.run().await;
    assert_eq!((&busy.result["outcome"], &busy.result["toVersion"]), (&json!("Busy"), &json!("1.34")));
    let notice = stage.runner.steps().iter().find(|step| step.state == "Announce the result" && step.outcome.is_ok());
    assert!(notice.unwrap().second > busy.second_of("eks:UpdateClusterVersion", "shop") + 5);
}
