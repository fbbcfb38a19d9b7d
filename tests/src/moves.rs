//! `drainInto`. The simulator itself objects to a group that is emptied undrained, and to a node that stays cordoned.

use serde_json::{Value, json};
use stepup_sim::Record;

use crate::harness::{Inspect, Stage, asking, blocked_early, document, rehearse, upgraded, with_fault};

fn al2() -> Value {
    document("drain-into-al2023")
}

fn sizes(record: &Record) -> [u64; 2] {
    ["old", "new"].map(|name| record.group(name)["scalingConfig"]["desiredSize"].as_u64().unwrap())
}

fn with_new(key: &str, value: Value) -> Value {
    let mut document = al2();
    document["nodegroups"][1][key] = value;
    document
}

fn with_pod_spec(spec: Value) -> Value {
    let mut document = al2();
    document["kubernetes"][0]["spec"]["template"] = json!({"spec": spec});
    document
}

fn then(mut document: Value, request: Value) -> Value {
    document["people"] = json!([{"does": "start", "second": 20_000, "request": request}]);
    document
}

#[tokio::test]
async fn the_end_of_al2_prints_the_group_to_make() {
    let finding = blocked_early(&asking(al2(), json!({"nodegroups": null})), "image-unavailable").await;
    for part in [
        r#"{"old": {"drainInto": "old-al2023"}}"#,
        "--node-ami-family AmazonLinux2023 --nodes 3",
        "\"aws_eks_node_group\"",
    ] {
        assert!(finding.contains(part), "{finding}");
    }
}

#[tokio::test]
async fn what_keeps_pods_from_the_new_group_blocks_before_any_write() {
    let mut labelled = with_pod_spec(json!({"nodeSelector": {"tier": "web"}}));
    labelled["nodegroups"][0]["labels"] = json!({"tier": "web"});
    let mut with_volume =
        with_pod_spec(json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}));
    let zone = json!({"key": "topology.ebs.csi.aws.com/zone", "operator": "In", "values": ["us-west-2d"]});
    let spec = json!({"claimRef": {"namespace": "shop", "name": "data"}, "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [zone]}]}}});
    let volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "pv"}, "spec": spec});
    with_volume["kubernetes"].as_array_mut().unwrap().push(volume);
    let mut old_cni = al2();
    old_cni["addons"] = json!([{"addonName": "vpc-cni", "addonVersion": "v1.15.1-eksbuild.1"}]);
    let mut from_gpus = al2();
    from_gpus["nodegroups"][0]["instanceTypes"] = json!(["g5.large"]);
    let mut from_large_nodes = al2();
    from_large_nodes["nodegroups"][0]["instanceTypes"] = json!(["m6i.2xlarge"]);
    let mut short_of_vcpus = al2();
    short_of_vcpus["quotas"] = json!({"L-1216C47A": {"limit": 10}});
    for (document, code, cause) in [
        (labelled, "move-does-not-fit", "with the label \"tier=web\""),
        (
            with_pod_spec(json!({"nodeSelector": {"eks.amazonaws.com/nodegroup": "old"}})),
            "move-does-not-fit",
            "nodegroup=old",
        ),
        (
            with_new("taints", json!([{"key": "db", "effect": "NO_SCHEDULE"}])),
            "move-does-not-fit",
            "taint \"db=:NoSchedule\"",
        ),
        (with_volume, "move-does-not-fit", "is in us-west-2d"),
        (with_new("amiType", json!("AL2023_ARM_64_STANDARD")), "move-does-not-fit", "arm64, and not amd64"),
        (asking(old_cni, json!({"addons": {"vpc-cni": "keep"}})), "move-does-not-fit", "needs VPC CNI v1.16.2"),
        (from_gpus, "move-does-not-fit", "without a GPU"),
        (with_new("scalingConfig", json!({"maxSize": 2, "desiredSize": 0})), "move-has-no-room", "needs 3 nodes"),
        (from_large_nodes, "move-has-no-room", "needs 12 nodes"),
        (short_of_vcpus, "surge-exceeds-quota", "needs 6"),
    ] {
        let finding = blocked_early(&document, code).await;
        assert!(finding.contains(cause), "{finding}");
    }
}

#[tokio::test]
async fn a_move_that_cannot_be_meant_is_invalid() {
    for (options, cause) in [
        (json!({"old": {"drainInto": "nwe"}}), "Did you mean \"new\"?"),
        (json!({"old": {"drainInto": "old"}}), "is the same group"),
        (json!({"old": {"drainInto": "new"}, "new": {"drainInto": "old"}}), "is itself drained"),
        (json!({"old": {"drainInto": "new"}, "new": {"skip": true}}), "is skipped"),
        (json!({"old": {"drainInto": "new", "skip": true}}), "a skipped group is left alone"),
        (json!({"*": {"drainInto": "new"}}), "under one group's name"),
    ] {
        let record = rehearse(&asking(al2(), json!({"nodegroups": options}))).await.record;
        record.assert_outcome("Invalid");
        assert!(record.finding(record.codes()[0]).contains(cause), "{}", record.result);
    }
}

#[tokio::test]
async fn idle_nodes_of_the_new_group_count_towards_its_size() {
    assert_eq!(sizes(&upgraded(&with_new("scalingConfig", json!({"maxSize": 6, "desiredSize": 2}))).await), [0, 3]);
}

#[tokio::test]
async fn a_workload_that_breaks_stops_the_move_with_the_old_nodes_uncordoned() {
    for budget in [1, 3] {
        let mut document = with_fault(al2(), json!({"breaksOnNewNodes": {"workload": "shop/web"}}));
        document["kubernetes"][1]["spec"]["maxUnavailable"] = budget.into();
        let record = rehearse(&document).await.record;
        record.assert_outcome("Failed");
        assert!(record.finding("workload-unavailable").contains("shop/web"));
        assert_eq!((sizes(&record), &record.world["cluster"]["version"]), ([3, 3], &json!("1.32")));
        assert!(record.objects("Node").iter().all(|node| node["spec"]["unschedulable"] != true));
    }
}

#[tokio::test]
async fn new_nodes_that_never_join_cost_no_drain() {
    let mut document = with_new("releaseVersion", json!("1.32.3-20260101"));
    document["faults"] = json!([{"neverJoins": {"image": "1.32.3-20260101"}}]);
    let record = rehearse(&document).await.record;
    assert!(record.finding("nodes-did-not-join").contains("0 Ready nodes instead of 3"));
    assert!(record.calls("kubernetes:create").is_empty());
}

#[tokio::test]
async fn a_rollback_moves_the_workloads_back_and_restores_the_minimum() {
    for target in ["previous", "current"] {
        let request = json!({"cluster": "shop", "targetVersion": target, "rollback": true});
        let record = rehearse(&then(al2(), request)).await.record;
        record.assert_outcome("RolledBack");
        assert_eq!((sizes(&record), &record.group("old")["scalingConfig"]["minSize"]), ([3, 0], &json!(1)));
    }
}

#[tokio::test]
async fn a_halted_move_is_rolled_back_into_the_nodes_that_the_old_group_still_has() {
    let mut document = with_fault(al2(), json!({"breaksOnNewNodes": {"workload": "shop/web"}}));
    document["nodegroups"][0]["scalingConfig"] = json!({"minSize": 3, "maxSize": 3, "desiredSize": 3});
    document["kubernetes"][1]["spec"]["maxUnavailable"] = 2.into();
    let request = json!({"cluster": "shop", "targetVersion": "current", "rollback": true});
    let record = rehearse(&then(document, request)).await.record;
    record.assert_outcome("RolledBack");
    assert_eq!(sizes(&record), [3, 0]);
}

fn from_self_managed() -> Value {
    let mut document = asking(document("self-managed-group"), json!({"nodegroups": {"workers": {"drainInto": "new"}}}));
    let sizes = json!({"minSize": 0, "maxSize": 6, "desiredSize": 0});
    document["nodegroups"] = json!([{"nodegroupName": "new", "instanceTypes": ["m6i.large"], "scalingConfig": sizes}]);
    document
}

#[tokio::test]
async fn auto_scaling_takes_no_node_during_a_move_and_gets_its_processes_back_however_that_ends() {
    let denied =
        json!({"error": {"action": "autoscaling:UpdateAutoScalingGroup", "code": "InternalFailure", "times": 1000}});
    for document in [from_self_managed(), with_fault(from_self_managed(), denied)] {
        let record = rehearse(&document).await.record;
        assert!(record.calls("autoscaling:SuspendProcesses")[0].to_string().contains("AlarmNotification"));
        assert_eq!(record.world["autoScalingGroups"][0]["SuspendedProcesses"], json!([]));
    }
}

#[tokio::test]
async fn the_request_stays_valid_once_the_emptied_group_can_no_longer_be_found() {
    let request = from_self_managed()["request"].clone();
    rehearse(&then(from_self_managed(), request)).await.record.assert_outcome("UpToDate");
}

fn from_protected() -> Value {
    let mut document = from_self_managed();
    document["autoScalingGroups"][0]["NewInstancesProtectedFromScaleIn"] = true.into();
    document
}

#[tokio::test]
async fn a_protected_self_managed_group_is_emptied_too() {
    let mut document = from_protected();
    document["autoScalingGroups"][0]["MinSize"] = 2.into();
    let record = upgraded(&document).await;
    assert_eq!(record.world["autoScalingGroups"][0]["Instances"], json!([]));
    assert!(record.result["summary"].as_str().unwrap().contains("nodegroup/workers is empty, and can be removed."));
}

#[tokio::test]
async fn protected_nodes_that_outlive_an_aborted_move_are_uncordoned() {
    let mut stage = Stage::new(&from_protected()).await;
    let run = stage.start();
    while !stage.simulator.writes().iter().any(|write| write.action == "autoscaling:UpdateAutoScalingGroup") {
        stage.runner.step().await.unwrap();
    }
    stage.runner.abort(run);
    let record = stage.finish(run).await;
    assert_eq!(record.world["autoScalingGroups"][0]["Instances"].as_array().unwrap().len(), 3);
    assert!(record.objects("Node").iter().all(|node| node["spec"]["unschedulable"] != true));
}

#[tokio::test]
async fn the_first_releases_rbac_moves_workloads_without_knowing_their_volumes() {
    let record = upgraded(&with_fault(al2(), json!({"releasedRbac": true}))).await;
    assert!(record.result["findings"].to_string().contains("zones of the persistent volumes"));
}

#[tokio::test]
#[ignore = "a sweep"]
async fn a_move_that_is_aborted_after_any_write_is_finished_by_the_next_run_at_the_same_size() {
    Stage::abort_after_each_write(&al2(), |record| assert_eq!(sizes(record), [0, 3])).await;
}

#[tokio::test]
async fn a_step_that_loses_the_reply_to_one_patch_sees_the_others_through() {
    let mut stage = Stage::new(&with_fault(al2(), json!({"lostReply": {"action": "kubernetes:patch"}}))).await;
    let run = stage.start();
    while stage.runner.steps().iter().all(|step| step.outcome.is_ok()) {
        stage.runner.step().await.unwrap();
    }
    let patches = stage.simulator.writes().iter().filter(|write| write.action == "kubernetes:patch").count();
    assert_eq!(patches, 3);
    assert_eq!(sizes(&stage.finish(run).await), [0, 3]);
}
