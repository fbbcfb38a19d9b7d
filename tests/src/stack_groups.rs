//! A stack's node groups under each reading of AWS's documents, and the sizes that they keep.

use serde_json::{Value, json};

use crate::harness::{Inspect, blocked_early, document, quick, rewritten, upgraded, with_fault};

fn eksctl_group(properties: &str) -> Value {
    let body = format!(
        "Resources:\n  Group:\n    Type: AWS::EKS::Nodegroup\n    Properties:\n      ClusterName: shop\n{properties}"
    );
    let tags = json!([{"Key": "alpha.eksctl.io/cluster-name", "Value": "shop"}]);
    quick(
        json!({"stacks": [{"StackName": "eksctl-shop", "Tags": tags, "Resources": {"Group": "shop/general"}, "TemplateBody": body}]}),
    )
}

#[tokio::test]
async fn eksctls_amazon_linux_group_gets_a_version_only_if_eks_needs_one() {
    for needs_version in [false, true] {
        let record = upgraded(&with_fault(eksctl_group(""), json!({"omittedVersionIsGroups": needs_version}))).await;
        assert_eq!(record.template(0).contains(" Version: \"1.35\""), needs_version);
        assert_eq!(record.template(0).contains("ReleaseVersion: \"1.35."), !needs_version);
    }
}

#[tokio::test]
async fn a_version_and_a_release_move_whether_or_not_they_can_move_together() {
    let document = eksctl_group("      Version: '1.34'\n      ReleaseVersion: 1.34.9-20261101\n");
    for (is_refused, release) in [(false, "1.35."), (true, "AWS::NoValue")] {
        let record = upgraded(&with_fault(document.clone(), json!({"refusesVersionWithRelease": is_refused}))).await;
        let updates = record.source_updates().join("\n");
        assert!(
            updates.contains("Group.Version=1.35") && updates.contains(&format!("Group.ReleaseVersion={release}")),
            "{updates}"
        );
    }
}

#[tokio::test]
async fn a_self_managed_group_that_has_scaled_in_keeps_its_size() {
    let larger = rewritten(document("self-managed-stack"), 0, r#""DesiredCapacity": "2""#, r#""DesiredCapacity": "4""#);
    assert_eq!(upgraded(&larger).await.world["autoScalingGroups"][0]["DesiredCapacity"], 2);

    let for_good = rewritten(larger, 0, r#""MinSize": "0""#, r#""MinSize": "3""#);
    assert!(blocked_early(&for_good, "stack-drifted").await.contains("a MinSize of 3"));
}

#[tokio::test]
async fn a_managed_group_that_its_stack_enlarges_is_named() {
    let document =
        with_fault(eksctl_group("      ScalingConfig: {DesiredSize: 3}\n"), json!({"resetsDesiredSize": true}));
    let mut scaled_in = document.clone();
    scaled_in["nodegroups"][0]["scalingConfig"] = json!({"minSize": 0, "maxSize": 5, "desiredSize": 1});
    assert!(upgraded(&scaled_in).await.finding("size-reset").contains("from 1 nodes to its template's 3"));
}
