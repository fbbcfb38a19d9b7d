//! What scenarios must do, stated apart from their transcripts, which a careless update could change.

use serde_json::{Value, json};

use crate::harness::{Inspect, Stage, document, plain, rehearse};

#[tokio::test]
async fn kube_proxy_gets_the_newest_tag_that_exists_and_nothing_else_changes() {
    let record = rehearse(&document("kube-proxy-tag")).await.record;
    record.assert_outcome("Upgraded");
    let expected = json!({
        "name": "kube-proxy",
        "image": "602401143452.dkr.ecr.eu-west-1.amazonaws.com/eks/kube-proxy:v1.33.10-minimal-eksbuild.62",
        "command": ["kube-proxy", "--v=2", "--config=/var/lib/kube-proxy-config/config"],
    });
    assert_eq!(*record.kube_proxy(), expected);
}

async fn nothing_changes_until_the_servers_agree(seeds: std::ops::Range<u64>) {
    let mut document = document("version-flapping");
    for seed in seeds {
        document["seed"] = seed.into();
        let record = rehearse(&document).await.record;
        record.assert_outcome("Upgraded");
        let writes = record.accepted();
        assert_eq!(
            (writes[1].action.as_str(), &writes[1].input["addonVersion"]),
            ("eks:UpdateAddon", &json!("v1.35.3-eksbuild.62"))
        );
        assert!(writes[1].second >= 1_500, "seed {seed} wrote at second {}", writes[1].second);
    }
}

#[tokio::test]
async fn flapping_versions_with_one_seed() {
    nothing_changes_until_the_servers_agree(200..201).await;
}

#[tokio::test]
#[ignore = "a sweep"]
async fn flapping_versions_with_the_first_hundred_seeds() {
    nothing_changes_until_the_servers_agree(0..100).await;
}

#[tokio::test]
#[ignore = "a sweep"]
async fn flapping_versions_with_the_second_hundred_seeds() {
    nothing_changes_until_the_servers_agree(100..200).await;
}

#[tokio::test]
async fn a_busy_cluster_gets_exactly_one_update_under_one_token() {
    let record = rehearse(&document("active-but-busy")).await.record;
    record.assert_outcome("Upgraded");
    let calls: Vec<_> = record.writes.iter().filter(|write| write.action == "eks:UpdateClusterVersion").collect();
    assert_eq!(calls.iter().map(|call| call.accepted).collect::<Vec<_>>(), [false, false, false, true]);
    assert!(calls.iter().all(|call| call.input == calls[0].input));
}

#[tokio::test]
async fn what_must_be_refused_writes_nothing() {
    for (name, outcome, code) in [
        ("version-as-number", "Invalid", "invalid-request"),
        ("target-below-cluster", "UpToDate", "target-below-cluster"),
        ("private-endpoint", "Blocked", "cluster-unreachable"),
        ("operator-not-enrolled", "Blocked", "access-denied"),
        ("operator-may-not-patch", "Blocked", "access-denied"),
        ("amazon-linux-2-ends", "Blocked", "image-unavailable"),
        ("in-house-image-unknown", "Blocked", "image-unavailable"),
        ("insight-stays-red", "Blocked", "upgrade-insight"),
        ("subnets-full", "Blocked", "subnet-missing"),
        ("corefile-lacks-ready", "Blocked", "corefile-incompatible"),
        ("coredns-needs-a-rule", "Blocked", "addon-needs-rule"),
        ("budget-blocks-the-run", "Blocked", "budget-blocks-drain"),
    ] {
        let record = rehearse(&document(name)).await.record;
        record.assert_outcome(outcome);
        assert_eq!((record.codes()[0], &record.writes), (code, &vec![]), "{name}");
    }
}

#[tokio::test]
async fn a_refused_release_is_left_to_eks_and_its_choice_is_reported() {
    let record = rehearse(&document("release-refused")).await.record;
    record.assert_outcome("Upgraded");
    let last = &record.accepted().pop().unwrap().input;
    assert_eq!((&last["version"], &last["releaseVersion"]), (&json!("1.16"), &Value::Null));
    assert_eq!(record.result["changes"].as_array().unwrap().last().unwrap()["to"], "1.16 (1.16.15-20201107)");
}

#[tokio::test]
async fn a_kube_proxy_that_does_not_start_is_put_back_before_any_node_moves() {
    for name in ["kube-proxy-crashes", "kube-proxy-mirror-is-behind"] {
        let record = rehearse(&document(name)).await.record;
        record.assert_outcome("Failed");
        assert!(record.kube_proxy()["image"].as_str().unwrap().ends_with(":v1.34.6-eksbuild.62"));
        assert!(record.writes.iter().all(|write| write.action != "eks:UpdateNodegroupVersion"));
    }
}

/// The paths are written out from AWS's documentation, each with a release that no other path gives.
#[tokio::test]
async fn every_stock_ami_type_gets_the_release_of_its_own_path() {
    let linux =
        |minor, name| format!("/aws/service/eks/optimized-ami/{minor}/amazon-linux-{name}/recommended/release_version");
    let rocket = |name| format!("/aws/service/bottlerocket/aws-k8s-1.32{name}/latest/image_version");
    let paths = [
        ("AL2_x86_64", linux("1.32", "2")),
        ("AL2_x86_64_GPU", linux("1.32", "2-gpu")),
        ("AL2_ARM_64", linux("1.32", "2-arm64")),
        ("AL2023_x86_64_STANDARD", linux("1.32", "2023/x86_64/standard")),
        ("AL2023_x86_64_NVIDIA", linux("1.32", "2023/x86_64/nvidia")),
        ("AL2023_x86_64_NEURON", linux("1.32", "2023/x86_64/neuron")),
        ("AL2023_ARM_64_STANDARD", linux("1.32", "2023/arm64/standard")),
        ("AL2023_ARM_64_NVIDIA", linux("1.32", "2023/arm64/nvidia")),
        ("BOTTLEROCKET_x86_64", rocket("/x86_64")),
        ("BOTTLEROCKET_x86_64_FIPS", rocket("-fips/x86_64")),
        ("BOTTLEROCKET_x86_64_NVIDIA", rocket("-nvidia/x86_64")),
        ("BOTTLEROCKET_x86_64_NVIDIA_FIPS", rocket("-nvidia-fips/x86_64")),
        ("BOTTLEROCKET_ARM_64", rocket("/arm64")),
        ("BOTTLEROCKET_ARM_64_FIPS", rocket("-fips/arm64")),
        ("BOTTLEROCKET_ARM_64_NVIDIA", rocket("-nvidia/arm64")),
        ("BOTTLEROCKET_ARM_64_NVIDIA_FIPS", rocket("-nvidia-fips/arm64")),
    ];
    let release = |index: usize, ami_type: &str| match ami_type.starts_with("AL") {
        true => format!("1.32.{index}-20261102"),
        false => format!("1.60.{index}-0123abcd"),
    };
    let versioned = paths.iter().enumerate().map(|(index, (ami_type, _))| (*ami_type, json!(release(index, ami_type))));
    let alone =
        ["WINDOWS_CORE_2019_x86_64", "WINDOWS_FULL_2022_x86_64", "AL2027_x86_64_STANDARD"].map(|it| (it, Value::Null));
    let expected: Vec<_> = versioned.chain(alone).collect();

    let record = rehearse(&plain(json!({
        "request": {"cluster": "shop", "targetVersion": "1.32", "firstGroupAlone": false, "maxConcurrentGroups": 30},
        "cluster": {"name": "shop", "version": "1.31"},
        "nodegroups": expected.iter().map(|(it, _)| json!({"nodegroupName": it, "amiType": it})).collect::<Value>(),
        "parameters": paths.iter().zip(&expected).map(|((_, path), (_, release))| (path, release.clone())).collect::<Value>(),
    })))
    .await
    .record;
    record.assert_outcome("Upgraded");
    for (ami_type, release) in expected {
        let calls: Vec<_> = record.writes.iter().filter(|write| write.input["nodegroupName"] == ami_type).collect();
        let sent: Vec<_> = calls.iter().map(|call| (&call.input["version"], &call.input["releaseVersion"])).collect();
        assert_eq!(sent, [(&json!("1.32"), &release)], "{ami_type}");
    }
}

#[tokio::test]
async fn the_right_versions_are_no_success_while_kube_proxy_cannot_run() {
    let crashing = json!([{"crashLoop": {"tag": "v1.35.3-eksbuild.62"}}]);
    let record =
        rehearse(&plain(json!({"cluster": {"name": "shop", "version": "1.35"}, "faults": crashing}))).await.record;
    record.assert_outcome("Incomplete");
}

#[tokio::test]
async fn a_dead_nodes_pod_that_never_goes_does_not_fail_the_rollout() {
    let metadata = json!({"name": "dead", "labels": {"eks.amazonaws.com/nodegroup": "general"}});
    let node = json!({"kind": "Node", "metadata": metadata, "status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
    let group = json!({"nodegroupName": "general", "scalingConfig": {"desiredSize": 11}, "updateConfig": {"maxUnavailable": 11}});
    let request = json!({"cluster": "shop", "targetVersion": "1.35", "waive": "node-not-ready"});
    rehearse(&plain(json!({"request": request, "nodegroups": [group], "kubernetes": [node]})))
        .await
        .record
        .assert_outcome("Upgraded");
}

#[tokio::test]
async fn a_managed_kube_proxy_that_another_tool_edited_is_reinstalled() {
    for tag in ["v1.33.11", "v1.31.14-minimal-eksbuild.20"] {
        let mut document = document("kube-proxy-left-broken");
        let repository = "602401143452.dkr.ecr.us-west-2.amazonaws.com/eks/kube-proxy";
        document["registry"][repository].as_array_mut().unwrap().push("v1.31.14-minimal-eksbuild.20".into());
        document["kubernetes"][0]["spec"]["template"]["spec"]["containers"][0]["image"] =
            format!("{repository}:{tag}").into();
        document["kubernetes"].as_array_mut().unwrap().pop();
        (document["addons"], document["request"]["targetVersion"]) =
            (json!([{"addonName": "kube-proxy"}]), "current".into());
        let record = rehearse(&document).await.record;
        record.assert_outcome("Upgraded");
        assert_eq!(record.kube_proxy()["image"], format!("{repository}:v1.33.10-minimal-eksbuild.62"));
    }
}

#[tokio::test]
async fn a_young_release_is_passed_over_for_the_one_before_it() {
    let path = "/aws/service/eks/optimized-ami/1.35/amazon-linux-2023/x86_64/standard/recommended/release_version";
    let young = json!({"Value": "1.35.10-20261130", "LastModifiedDate": "2026-11-30T12:00:00Z"});
    let record = rehearse(&plain(json!({"parameters": {path: young}, "faults": [{"pageSize": 1}]}))).await.record;
    assert_eq!(record.world["nodegroups"][0]["releaseVersion"], "1.35.9-20261101");
}

#[tokio::test]
#[ignore = "a sweep"]
async fn a_roll_of_days_is_split_over_child_executions() {
    let group = json!({"nodegroupName": "general", "scalingConfig": {"desiredSize": 100}});
    let mut stage = Stage::new(&plain(json!({"nodegroups": [group], "seconds": {"node": 1_500}}))).await;
    let record = stage.run().await;
    record.assert_outcome("Upgraded");
    let (events, payload_bytes) = stage.runner.peaks();
    assert!(
        record.transitions > 3_500 && events < 15_000 && payload_bytes < 8_192,
        "{events} events, {payload_bytes} bytes"
    );
}

#[tokio::test]
async fn the_report_is_stored_and_a_failure_is_named_after_its_outcome() {
    let mut stage = Stage::new(&document("control-plane-fails")).await;
    let execution = stage.start();
    let record = stage.finish(execution).await;
    let failure = stage.runner.outcome(execution).unwrap().as_ref().unwrap_err();
    assert_eq!(failure.error, "Stepup.Failed");
    assert!(
        failure.cause.starts_with(r#"{"summary":"#) && failure.cause.contains("EniLimitReached"),
        "{}",
        failure.cause
    );
    assert_eq!(stage.simulator.object(record.result["reportUri"].as_str().unwrap()), Some(record.result));
}

#[tokio::test]
async fn what_cannot_be_read_is_never_taken_for_success() {
    for (action, code, after, outcome) in [
        ("eks:ListNodegroups", "AccessDeniedException", 0, "Blocked"),
        ("ssm:GetParameters", "AccessDeniedException", 0, "Blocked"),
        ("cloudformation:DescribeStackResources", "AccessDenied", 0, "Blocked"),
        ("sts:AssumeRole", "AccessDenied", 0, "Blocked"),
        ("s3:GetObject", "AccessDenied", 0, "Blocked"),
        ("kubernetes:list", "Forbidden", 0, "Blocked"),
        // Planning and both health checks pass, and only the report's own look fails.
        ("eks:ListAddons", "AccessDeniedException", 3, "Failed"),
        ("kubernetes:list", "ServiceUnavailable", 16, "Failed"),
    ] {
        let fault = json!({"error": {"action": action, "code": code, "times": 100_000, "after": after}});
        let record = rehearse(&plain(json!({"faults": [fault]}))).await.record;
        record.assert_outcome(outcome);
        assert_eq!(record.writes.is_empty(), outcome == "Blocked", "{action}");
    }
}
