//! EC2, EKS, IAM, Kubernetes and Step Functions, where their documents say what one would not guess.

use serde_json::{Value, json};

use crate::harness::{Inspect, Stage, asking, blocked_early, document, quick, rehearse, upgraded, with_fault};

fn workers() -> Value {
    let mut document = document("self-managed-group");
    document["seconds"] = json!({"controlPlane": 100, "addon": 30, "boot": 30});
    document
}

fn with_launch_data(mut document: Value, key: &str, value: Value) -> Value {
    document["launchTemplateVersions"][0]["LaunchTemplateData"][key] = value;
    document
}

#[tokio::test]
async fn a_data_volume_keeps_its_snapshot_and_the_root_volume_loses_its_own() {
    let volume = |device, snapshot| json!({"DeviceName": device, "Ebs": {"SnapshotId": snapshot, "VolumeSize": 40}});
    let volumes = json!([volume("/dev/xvda", "snap-0root"), volume("/dev/xvdb", "snap-0data")]);
    let mut on_latest = workers();
    on_latest["autoScalingGroups"][0]["LaunchTemplate"]["Version"] = "$Latest".into();
    for (document, hops) in [(on_latest, 1), (document("in-house-image"), 2)] {
        let record = upgraded(&with_launch_data(document, "BlockDeviceMappings", volumes.clone())).await;
        assert_eq!(record.calls("ec2:CreateLaunchTemplateVersion").len(), hops);
        let last = record.world["launchTemplateVersions"].as_array().unwrap().last().unwrap().to_string();
        assert!(last.contains("snap-0data") && !last.contains("snap-0root"), "{last}");
    }
}

#[tokio::test]
async fn a_canary_launches_whatever_its_template_names() {
    let licence = "arn:aws:license-manager:us-west-2:111122223333:license-configuration:lic-1";
    let reserved =
        json!({"CapacityReservationResourceGroupArn": "arn:aws:resource-groups:us-west-2:111122223333:group/gpus"});
    let document = with_launch_data(workers(), "LicenseSpecifications", json!([{"LicenseConfigurationArn": licence}]));
    let document =
        with_launch_data(document, "CapacityReservationSpecification", json!({"CapacityReservationTarget": reserved}));
    upgraded(&with_launch_data(document, "InstanceMarketOptions", json!({"MarketType": "spot"}))).await;
}

#[tokio::test]
async fn a_group_that_chooses_types_by_attribute_gives_its_canary_one_that_it_runs() {
    let mut document = workers();
    document["launchTemplateVersions"][0]["LaunchTemplateData"].as_object_mut().unwrap().remove("InstanceType");
    let group = document["autoScalingGroups"][0].as_object_mut().unwrap();
    let overrides = json!([{"InstanceRequirements": {"VCpuCount": {"Min": 2}, "MemoryMiB": {"Min": 4096}}}]);
    let template = json!({"LaunchTemplateSpecification": group.remove("LaunchTemplate"), "Overrides": overrides});
    group.insert("MixedInstancesPolicy".into(), json!({"LaunchTemplate": template}));
    assert_eq!(upgraded(&document).await.calls("ec2:RunInstances")[0]["InstanceType"], "m6i.large");
}

#[tokio::test]
async fn a_custom_groups_update_is_known_again_by_its_launch_template_version() {
    let killed = json!({"killed": {"action": "eks:UpdateNodegroupVersion"}});
    let rehearsal = rehearse(&with_fault(document("in-house-image"), killed)).await;
    rehearsal.record.assert_outcome("Upgraded");
    assert_eq!(rehearsal.record.writes.iter().filter(|it| it.action == "eks:UpdateNodegroupVersion").count(), 2);
    assert!(stepup_cli::Timeline(&rehearsal).to_string().contains("Following the update already under way"));
}

#[tokio::test]
async fn a_drain_waits_for_a_namespace_that_is_being_deleted() {
    let mut document = workers();
    let namespace = json!({"kind": "Namespace", "metadata": {"name": "shop"}, "status": {"phase": "Terminating"}});
    document["kubernetes"].as_array_mut().unwrap().push(namespace);
    let record = upgraded(&document).await;
    assert!(record.writes.iter().any(|it| !it.accepted && it.input.to_string().contains("eviction")));
}

#[tokio::test]
async fn an_image_is_not_banned_for_a_failure_that_it_may_not_have_caused() {
    let fails = json!({"updateFails": {"of": "general", "code": "NodeCreationFailure", "message": "No capacity"}});
    let mut stage = Stage::new(&with_fault(quick(json!({})), fails)).await;
    assert!(stage.run().await.finding("nodes-did-not-join").contains("not held against later runs"));
    let second = stage.run().await;
    second.assert_outcome("Upgraded");
    let asked = second.calls("eks:UpdateNodegroupVersion");
    assert_eq!(asked[0]["releaseVersion"], asked[1]["releaseVersion"]);
}

#[tokio::test]
async fn a_configuration_that_the_new_version_refuses_is_found_while_planning() {
    let addon = json!({"addonName": "coredns", "configurationValues": r#"{"replicaCount": 3, "retired": "hunter2"}"#});
    let schema = |properties| json!({"coredns": {"v1.14.3-eksbuild.11": {"properties": properties, "additionalProperties": false}}});
    let with = |properties| quick(json!({"addons": [addon], "addonSchemas": schema(properties)}));
    let finding = blocked_early(&with(json!({"replicaCount": {}})), "addon-configuration-invalid").await;
    assert!(finding.contains("/retired") && !finding.contains("hunter2"), "{finding}");
    upgraded(&with(json!({"replicaCount": {}, "retired": {}}))).await;
}

#[tokio::test]
async fn an_older_release_is_found_however_its_folder_gives_it() {
    let document = asking(quick(json!({})), json!({"denyImages": "v20261101"}));
    let release = async |document| upgraded(&document).await.world["nodegroups"][0]["releaseVersion"].clone();
    let plainly = release(document.clone()).await;
    assert!(!plainly.as_str().unwrap().contains("20261101"));
    assert_eq!(release(with_fault(document, json!({"datedImagesAsJson": true}))).await, plainly);
}

#[tokio::test]
async fn an_update_that_is_long_over_is_not_described_again() {
    let mut stage = Stage::new(&quick(json!({}))).await;
    stage.run().await;
    let run =
        stage.runner.start(stepup_cli::UPGRADE_MACHINE, json!({"cluster": "shop", "targetVersion": "1.36"})).unwrap();
    stage.simulator.overhear();
    stage.finish(run).await.assert_outcome("Upgraded");
    let heard = json!(stage.simulator.overhear());
    let of_group = heard
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["action"] == "eks:DescribeUpdate" && it["input"]["nodegroupName"] == "general");
    let ids: Vec<_> = of_group.map(|it| &it["input"]["updateId"]).collect();
    assert!(ids.len() > 1 && !ids[1..].contains(&ids[0]), "{ids:?}");
}

#[tokio::test]
async fn eighty_clusters_with_long_names_fit_the_operators_policies() {
    let names: Vec<_> = (0..80).map(|n| format!("{n:040}")).chain(["shop".to_owned()]).collect();
    upgraded(&quick(json!({"deployment": {"parameters": {"ClusterNames": names.join(",")}}}))).await;
}

#[tokio::test]
async fn a_leg_whose_start_is_retried_runs_once() {
    let lost = json!({"lostReply": {"action": "states:StartExecution"}});
    let (plain, retried) = (rehearse(&quick(json!({}))).await, rehearse(&with_fault(quick(json!({})), lost)).await);
    retried.record.assert_outcome("Upgraded");
    let legs = |steps: &[stepup_sim::Step]| steps.iter().filter(|it| it.function == "trigger-update").count();
    assert_eq!(legs(&retried.steps), legs(&plain.steps));
}

#[tokio::test]
async fn an_abort_is_announced_although_the_execution_still_reads_as_running() {
    let stale = json!({"staleRead": {"action": "states:DescribeExecution", "seconds": 5, "times": 9}});
    let mut stage = Stage::new(&with_fault(quick(json!({})), stale)).await;
    let run = stage.start();
    stage.run_through("Poll the control-plane update").await;
    stage.runner.abort(run);
    let record = stage.finish(run).await;
    assert!(record.notices.last().unwrap().email.contains("ABORTED"), "{:?}", record.notices.last());
}

#[tokio::test]
async fn nulls_in_manifests_are_dropped_and_every_affinity_operator_is_read() {
    for (operator, key, values, fits) in [
        ("NotIn", "eks.amazonaws.com/compute-type", json!(["fargate"]), true),
        ("NotIn", "kubernetes.io/os", json!(["linux"]), false),
        ("Exists", "kubernetes.io/os", Value::Null, true),
        ("DoesNotExist", "kubernetes.io/os", Value::Null, false),
        ("Gt", "absent", json!(["1"]), false),
    ] {
        let terms = json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": operator, "values": values}]}]});
        let pod = json!({"metadata": {"annotations": null}, "spec": {"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}}});
        let agent =
            json!({"kind": "DaemonSet", "metadata": {"name": "agent", "namespace": "shop"}, "spec": {"template": pod}});
        let record = upgraded(&quick(json!({"kubernetes": [agent]}))).await;
        let desired = &record.object("DaemonSet", "agent")["status"]["desiredNumberScheduled"];
        assert_eq!(desired.as_u64().unwrap() > 0, fits, "{operator} {key}");
    }
}

/// Two pods of one name would count as one pod under two budgets, which nothing can evict.
#[tokio::test]
#[ignore = "a sweep"]
async fn thousands_of_replicas_have_a_name_each() {
    let metadata = json!({"name": "web", "namespace": "shop"});
    let budget = json!({"maxUnavailable": "50%", "selector": {"matchLabels": {"app": "web"}}});
    let objects = json!([
        {"kind": "Deployment", "metadata": metadata, "spec": {"replicas": 3_000}},
        {"kind": "PodDisruptionBudget", "metadata": metadata, "spec": budget},
    ]);
    upgraded(&asking(quick(json!({"kubernetes": objects})), json!({"waive": ["surge-exceeds-addresses"]}))).await;
}
