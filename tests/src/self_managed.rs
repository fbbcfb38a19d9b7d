//! Self-managed Auto Scaling groups. The simulator itself objects to a node that goes undrained or before its
//! successor is Ready, and to a size that is not put back.

use serde_json::{Value, json};
use stepup_sim::Record;

use crate::harness::{Inspect, Stage, asking, document, rehearse, with_fault};

const TERMINATE: &str = "autoscaling:TerminateInstanceInAutoScalingGroup";

fn workers() -> Value {
    let mut document = document("self-managed-group");
    document["seconds"] = json!({"controlPlane": 100, "addon": 30, "boot": 30});
    document
}

fn with_group(key: &str, value: Value) -> Value {
    let mut document = workers();
    document["autoScalingGroups"][0][key] = value;
    document
}

fn group(record: &Record) -> &Value {
    &record.world["autoScalingGroups"][0]
}

#[tokio::test]
async fn a_large_group_is_replaced_a_tenth_at_a_time() {
    let record = rehearse(&with_group("DesiredCapacity", json!(21))).await.record;
    record.assert_outcome("Upgraded");
    assert!(record.calls("autoscaling:UpdateAutoScalingGroup").iter().any(|it| it["DesiredCapacity"] == "24"));
    let shrinks: Vec<_> =
        record.calls(TERMINATE).iter().map(|it| it["ShouldDecrementDesiredCapacity"] == "true").collect();
    assert!(shrinks.len() <= 24 && !shrinks[..18].contains(&true), "{shrinks:?}");
}

#[tokio::test]
async fn a_group_on_latest_stays_on_it_and_one_on_default_gets_a_number() {
    for (before, after) in [("$Latest", "$Latest"), ("$Default", "2")] {
        let template = json!({"LaunchTemplateId": "lt-0d000000000000001", "Version": before});
        let record = rehearse(&with_group("LaunchTemplate", template)).await.record;
        record.assert_outcome("Upgraded");
        assert_eq!(group(&record)["LaunchTemplate"]["Version"], after);
    }
}

#[tokio::test]
async fn what_the_owner_has_suspended_cordoned_or_guarded_stays_so() {
    let mut document = with_group("SuspendedProcesses", json!([{"ProcessName": "AZRebalance"}]));
    document["autoScalingGroups"][0]["Instances"] = json!([{"InstanceId": "i-01"}]);
    let annotations = json!({"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"});
    let spec = json!({"providerID": "aws:///zone/i-01", "unschedulable": true});
    let node = json!({"kind": "Node", "metadata": {"name": "theirs", "annotations": annotations}, "spec": spec});
    document["kubernetes"] = json!([node]);
    let record = rehearse(&with_fault(document, json!({"noCapacity": true}))).await.record;
    assert!(record.finding("nodes-did-not-join").contains("could not be launched"));
    let node = record.object("Node", "theirs");
    assert_eq!((&node["metadata"]["annotations"], &node["spec"]), (&annotations, &spec));
    assert_eq!(group(&record)["SuspendedProcesses"], json!([{"ProcessName": "AZRebalance"}]));
    assert!(record.calls(TERMINATE).is_empty());
}

#[tokio::test]
async fn a_new_node_that_never_joins_costs_no_old_one() {
    let record = rehearse(&with_fault(workers(), json!({"duds": 1}))).await.record;
    record.assert_outcome("Failed");
    assert!(record.finding("nodes-did-not-join").contains("boot output"));
    assert_eq!((record.calls(TERMINATE).len(), record.objects("Node").len()), (1, 3));
}

#[tokio::test]
async fn an_aborted_runs_node_that_never_joined_does_not_fail_the_next() {
    let mut document = with_fault(workers(), json!({"duds": 1}));
    let again = json!({"does": "start", "second": 910, "request": document["request"]});
    document["people"] = json!([{"does": "abort", "second": 900}, again]);
    let record = rehearse(&document).await.record;
    record.assert_outcome("Upgraded");
    assert!(record.calls(TERMINATE).len() > 3, "the three old instances go, and the one that never joined");
    assert_eq!(record.objects("Node").len(), 3);
}

#[tokio::test]
async fn a_named_group_with_no_nodes_is_upgraded_once_it_has_the_tag_that_the_refusal_asks_for() {
    let mut document = asking(with_group("DesiredCapacity", json!(0)), json!({"nodegroups": {"workers": {}}}));
    (document["autoScalingGroups"][0]["MaxSize"], document["kubernetes"]) = (json!(3), json!([]));
    document["nodegroups"] = json!([{"nodegroupName": "system"}]);
    let refused = rehearse(&document).await.record;
    refused.assert_outcome("Invalid");
    let summary = refused.result["summary"].as_str().unwrap();
    assert!(summary.contains("has no nodes needs the tag `kubernetes.io/cluster/shop=owned`"), "{summary}");
    assert_eq!(refused.writes, []);

    document["autoScalingGroups"][0]["Tags"] = json!([{"Key": "kubernetes.io/cluster/shop", "Value": "owned"}]);
    let record = rehearse(&document).await.record;
    record.assert_outcome("Upgraded");
    assert_eq!(group(&record)["LaunchTemplate"]["Version"], "2");
}

#[tokio::test]
async fn a_budget_stops_the_drain_unless_the_group_is_forced() {
    let document = document("self-managed-drain-blocked");
    assert!(rehearse(&document).await.record.finding("eviction-blocked").contains("pod shop/ledger on node worker-1"));
    rehearse(&asking(document, json!({"nodegroups": {"workers": {"force": true}}})))
        .await
        .record
        .assert_outcome("Upgraded");
}

#[tokio::test]
#[ignore = "a sweep"]
async fn a_run_that_is_aborted_after_any_write_is_finished_by_the_next() {
    let mut document = with_group("DesiredCapacity", json!(2));
    document["kubernetes"] = json!([]);
    Stage::abort_after_each_write(&document, |record| assert_eq!(group(record)["DesiredCapacity"], 2)).await;
}

#[tokio::test]
async fn instances_behind_their_launch_template_are_replaced_on_its_image() {
    let old = json!({"LaunchTemplateId": "lt-0d000000000000001", "Version": "1"});
    let mut document = with_group("Instances", json!([{"LaunchTemplate": old}]));
    let mut newer = document["launchTemplateVersions"][0].clone();
    (newer["VersionNumber"], newer["LaunchTemplateData"]["ImageId"]) = (json!(2), json!("ami-0e000000000000034"));
    document["launchTemplateVersions"].as_array_mut().unwrap().push(newer);
    document["images"].as_array_mut().unwrap().push(json!({"ImageId": "ami-0e000000000000034", "Name": "golden"}));
    document["autoScalingGroups"][0]["LaunchTemplate"]["Version"] = "2".into();
    let record = rehearse(&asking(document, json!({"targetVersion": "current"}))).await.record;
    record.assert_outcome("Upgraded");
    assert_eq!((record.calls(TERMINATE).len(), record.calls("ec2:CreateLaunchTemplateVersion").len()), (1, 0));
}

#[tokio::test]
async fn what_cannot_be_rolled_safely_blocks_before_any_write() {
    let in_stack = |old: &str, new: &str| {
        let mut document = document("self-managed-stack");
        document["stacks"][0]["TemplateBody"] =
            document["stacks"][0]["TemplateBody"].as_str().unwrap().replace(old, new).into();
        document
    };

    let mut foreign = workers();
    foreign["deployment"]["parameters"] = json!({"ScalingGroupNames": "other"});
    for (document, code) in [
        (in_stack(r#""DesiredCapacity": "2""#, r#""DesiredCapacity": "1""#), "stack-drifted"),
        (with_group("WarmPoolConfiguration", json!({"MinSize": 1})), "group-unsupported"),
        (with_group("SuspendedProcesses", json!([{"ProcessName": "Launch"}])), "group-unsupported"),
        (foreign, "permission-missing"),
    ] {
        let record = rehearse(&document).await.record;
        assert_eq!((record.codes()[0], record.writes.len()), (code, 0));
    }
}

#[tokio::test]
async fn a_skipped_group_is_left_alone() {
    let record = rehearse(&asking(workers(), json!({"nodegroups": {"workers": {"skip": true}}}))).await.record;
    record.assert_outcome("Upgraded");
    assert!(record.writes.iter().all(|write| !write.action.starts_with("autoscaling:")));
}

#[tokio::test]
async fn an_aborted_rolls_extra_node_is_drained_before_the_stack_puts_its_size_back() {
    let mut document = document("self-managed-stack");
    let name = "amazon-eks-node-al2023-x86_64-standard-1.35-v20260901";
    let older = json!({"ImageId": "ami-0e000000000000035", "Name": name, "OwnerId": "602401143452"});
    document["images"].as_array_mut().unwrap().push(older);
    let mut again = document["request"].clone();
    again["nodegroups"]["*"]["image"] = "ami-0e000000000000035".into();
    document["people"] =
        json!([{"does": "abort", "second": 1_290}, {"does": "start", "second": 1_300, "request": again}]);
    let record = rehearse(&document).await.record;
    record.assert_outcome("Upgraded");
    assert_eq!(
        (record.calls("cloudformation:ExecuteChangeSet").len(), &group(&record)["DesiredCapacity"]),
        (2, &json!(2))
    );
}
