//! Custom AMIs, their canaries, and what is said when a group's update fails.

use serde_json::{Value, json};
use stepup_sim::Record;

use crate::harness::{Inspect, Stage, document, plain, rehearse, with_fault};

/// The last digit of each image that a canary booted, or `current`.
fn booted(record: &Record) -> String {
    let name = |call: &Value| {
        call["ImageId"].as_str().unwrap().strip_prefix("ami-0b00000000000000").unwrap_or("current").to_owned()
    };
    record.calls("ec2:RunInstances").into_iter().map(name).collect::<Vec<_>>().join(" ")
}

fn assert_ubuntu_moved(record: &Record) {
    let [old, new] = &record.world["launchTemplateVersions"].as_array().unwrap()[..] else {
        panic!("{}", record.world)
    };
    let mut expected = old["LaunchTemplateData"].clone();
    expected["ImageId"] = "ami-0b000000000000002".into();
    assert_eq!(new["LaunchTemplateData"], expected);
    let [call] = record.calls("eks:UpdateNodegroupVersion")[..] else { panic!("{:?}", record.writes) };
    assert_eq!(call["launchTemplate"], json!({"id": "lt-0a000000000000001", "version": "4"}));
    assert_eq!((call.get("version"), call.get("releaseVersion"), record.objects("Node").len()), (None, None, 3));
}

#[tokio::test]
async fn a_bad_image_is_found_out_before_any_node_of_the_group_is_touched() {
    let record = rehearse(&document("ubuntu-join")).await.record;
    record.assert_outcome("Upgraded");
    assert_ubuntu_moved(&record);
    assert_eq!((booted(&record).as_str(), record.calls("ec2:TerminateInstances").len()), ("3 2", 2));
    let failure = record.finding("canary-failed");
    assert!(
        failure.contains("The canary i-0") && failure.contains("timed out configuring the kubelet snap"),
        "{failure}"
    );
}

#[tokio::test]
#[ignore = "a sweep"]
async fn after_an_abort_at_any_write_the_next_run_sweeps_up_and_finishes() {
    let mut document = document("ubuntu-join");
    document["faults"] = json!([]);
    document["request"]["denyImages"] = json!(["ami-0b000000000000003"]);
    Stage::abort_after_each_write(&document, assert_ubuntu_moved).await;
}

#[tokio::test]
async fn lost_replies_launch_no_second_canary_and_make_no_second_version() {
    let actions = ["ec2:RunInstances", "ec2:CreateLaunchTemplateVersion", "eks:UpdateNodegroupVersion"];
    let lose = |document, action| with_fault(document, json!({"lostReply": {"action": action, "times": 4}}));
    let record = rehearse(&actions.into_iter().fold(document("ubuntu-join"), lose)).await.record;
    assert_ubuntu_moved(&record);
    assert_eq!(booted(&record), "3 2");
}

#[tokio::test]
async fn the_search_steps_further_back_each_time_and_strays_are_evicted() {
    let record = rehearse(&document("four-bad-images")).await.record;
    record.assert_outcome("Upgraded");
    assert_eq!((booted(&record).as_str(), record.calls("kubernetes:create").len()), ("5 4 current 2 1", 2));
}

#[tokio::test]
async fn failed_images_are_remembered_until_one_is_named() {
    let mut stage = Stage::new(&document("every-image-bad")).await;
    let first = stage.run().await;
    first.assert_outcome("Failed");
    assert!(first.calls("eks:UpdateNodegroupVersion").is_empty() && !first.result.to_string().contains("hunter2"));
    assert_eq!(booted(&first), "3 2 current 1");

    let second = stage.run().await;
    assert_eq!((&second.result["outcome"], booted(&second)), (&json!("Blocked"), booted(&first)));
    let named = json!({"cluster": "shop", "targetVersion": "1.35", "nodegroups": {"ubuntu": {"image": "ami-0b000000000000002"}}});
    let third = stage.runner.start(stepup_cli::UPGRADE_MACHINE, named).unwrap();
    assert_eq!(booted(&stage.finish(third).await), "3 2 current 1 2 current");
}

#[tokio::test]
async fn when_the_control_fails_too_no_image_is_blamed() {
    let mut stage = Stage::new(&document("no-image-joins")).await;
    assert!(stage.run().await.finding("canary-control-failed").contains("not the new images'"));
    assert_eq!(booted(&stage.run().await), "3 2 current 3 2 current");
}

#[tokio::test]
async fn an_image_with_the_wrong_kubelet_goes_no_further_than_its_canary() {
    let mut document = document("in-house-image");
    document["images"][1]["kubeletVersion"] = "v1.34.4".into();
    let record = rehearse(&document).await.record;
    assert!(record.finding("canary-failed").contains("has a 1.34 kubelet, not 1.35"));
    assert!(record.calls("eks:UpdateNodegroupVersion").is_empty());
}

#[tokio::test]
async fn a_stock_image_pinned_in_a_launch_template_follows_its_own_line() {
    for name in [
        "amazon-eks-node-al2023-x86_64-standard-1.3?-v20261001",
        "bottlerocket-aws-k8s-1.3?-x86_64-v1.52.0-b7ac6e1a",
        "Windows_Server-2022-English-Core-EKS_Optimized-1.3?-2026.10.01",
    ] {
        let mut document = document("in-house-image-unknown");
        let image = |id, digit| json!({"ImageId": id, "Name": name.replace('?', digit), "OwnerId": "602401143452"});
        document["images"] = json!([image("ami-0a000000000000001", "4"), image("ami-0b000000000000001", "5")]);
        let record = rehearse(&document).await.record;
        record.assert_outcome("Upgraded");
        assert_eq!(record.world["nodegroups"][0]["releaseVersion"], "ami-0b000000000000001");
    }
}

#[tokio::test]
async fn a_blocked_eviction_is_told_by_node_pod_and_budget_and_force_is_the_users_choice() {
    let mut document = document("budget-stops-the-roll");
    let summary = rehearse(&document).await.record.result["summary"].to_string();
    assert!(
        ["pod shop/ledger-", "on node ip-10-0-0-", "budget keep-ledger"].iter().all(|part| summary.contains(part)),
        "{summary}"
    );
    document["request"]["nodegroups"] = json!({"general": {"force": true}});
    rehearse(&document).await.record.assert_outcome("Upgraded");
}

#[tokio::test]
async fn a_failure_is_reported_even_if_its_cause_cannot_be_looked_into() {
    let denied =
        json!({"error": {"action": "ec2:DescribeInstances", "code": "UnauthorizedOperation", "times": 99, "after": 1}});
    let unnamed = json!({"updateFails": {"of": "general", "code": "NodeCreationFailure", "message": "not joining"}});
    let record = rehearse(&plain(json!({"faults": [denied, unnamed]}))).await.record;
    assert_eq!(record.codes()[..2], ["update-failed", "state-unknown"]);
}

#[tokio::test]
async fn a_stock_release_that_never_joined_is_passed_over_by_the_next_run() {
    let mut stage = Stage::new(&document("gpu-image-never-joins")).await;
    let first = stage.run().await;
    let failure = first.finding("nodes-did-not-join");
    assert!(failure.contains("1.35.9-20261101") && failure.contains("probe of 0000:00:1e.0 failed"), "{failure}");
    let touched: Vec<_> = first.calls("eks:UpdateNodegroupVersion").iter().map(|call| &call["nodegroupName"]).collect();
    assert_eq!((touched, first.codes().contains(&"untested")), (vec![&json!("cpu"), &json!("gpu")], true));

    let second = stage.run().await;
    second.assert_outcome("Upgraded");
    assert_eq!(second.world["nodegroups"][1]["releaseVersion"], "1.35.7-20260902");
}

#[tokio::test]
async fn a_canary_is_terminated_before_its_group_rolls_even_if_the_first_attempt_fails() {
    let outage = json!({"error": {"action": "ec2:TerminateInstances", "code": "InternalError", "times": 3}});
    let record = rehearse(&with_fault(document("in-house-image"), outage)).await.record;
    let actions: Vec<_> = record.accepted().iter().map(|write| write.action.as_str()).collect();
    let position = |action| actions.iter().position(|it| *it == action).unwrap();
    assert!(position("ec2:TerminateInstances") < position("eks:UpdateNodegroupVersion"), "{actions:?}");
}

#[tokio::test]
async fn a_canary_that_ec2_does_not_list_yet_is_still_removed() {
    let faults = [
        json!({"killed": {"action": "ec2:RunInstances"}}),
        json!({"taskFails": {"state": "Update a node group", "error": "Runtime.OutOfMemory", "after": 1}}),
        json!({"staleRead": {"action": "ec2:DescribeInstances", "seconds": 30, "times": 99}}),
    ];
    let record = rehearse(&faults.into_iter().fold(document("in-house-image"), with_fault)).await.record;
    record.assert_outcome("Failed");
    assert!(!record.calls("ec2:TerminateInstances").is_empty() && !record.codes().contains(&"left-behind"));
}

/// The simulated second at which the canary is launched.
async fn launch_second(document: &Value) -> u64 {
    rehearse(document).await.record.accepted().iter().find(|it| it.action == "ec2:RunInstances").unwrap().second
}

#[tokio::test]
async fn a_canary_is_not_cordoned_while_someone_else_moves_the_control_plane() {
    let document = document("in-house-image");
    let (second, input) = (launch_second(&document).await + 5, json!({"name": "shop", "version": "1.36"}));
    let hop = json!({"outsideCall": {"second": second, "action": "eks:UpdateClusterVersion", "input": input}});
    let record = rehearse(&with_fault(document, hop)).await.record;
    assert!(record.finding("changed-meanwhile").contains("while the canary"));
    assert_eq!(record.accepted().pop().unwrap().action, "ec2:TerminateInstances");
}

#[tokio::test]
async fn a_canary_that_took_pods_after_an_abort_is_drained_before_it_goes() {
    let mut document = with_fault(document("in-house-image"), json!({"strayPod": true}));
    let second = launch_second(&document).await;
    let again = json!({"does": "start", "second": second + 900, "request": document["request"]});
    document["people"] = json!([{"does": "abort", "second": second + 5}, again]);
    let record = rehearse(&document).await.record;
    record.assert_outcome("Upgraded");
    let writes = record.accepted();
    let after = writes.iter().filter(|it| it.second > second).map(|it| it.action.as_str()).take(3);
    assert_eq!(Vec::from_iter(after), ["kubernetes:patch", "kubernetes:create", "ec2:TerminateInstances"]);
}

#[tokio::test]
async fn a_failed_update_that_replaced_every_node_is_made_again() {
    let mut document = document("in-house-image");
    document["request"]["nodeRolls"] = "everyHop".into();
    document["nodegroups"][0]["scalingConfig"] = json!({"minSize": 0, "maxSize": 2, "desiredSize": 1});
    document["faults"] = json!([
        {"strictNodeLag": true},
        {"leavesNodesMixed": true},
        {"updateFails": {"of": "ubuntu", "code": "Unknown", "message": "Simulated fault"}},
    ]);
    let mut stage = Stage::new(&document).await;
    stage.run().await.assert_outcome("Failed");
    stage.run().await.assert_outcome("Upgraded");
}
