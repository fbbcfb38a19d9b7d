//! `launchTemplateVersion`, and changes of a custom group's operating system.

use std::io::Write;

use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};
use stepup_sim::Record;

use crate::harness::{Inspect, asking, blocked_early, quick, rehearse, upgraded, with_fault};

const TEMPLATE: &str = "lt-0d000000000000001";
const BOOTSTRAP: &str = "#!/bin/bash\n/etc/eks/bootstrap.sh shop\n";
const NODE_CONFIG: &str = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\n";

#[derive(Clone, Copy, Debug)]
enum Kind {
    Managed,
    SelfManaged,
}

const KINDS: [Kind; 2] = [Kind::Managed, Kind::SelfManaged];

fn al2(minor: u32) -> String {
    format!("ami-0d0000000000002{minor}")
}

fn al2023(minor: u32) -> String {
    format!("ami-0d0000000000003{minor}")
}

/// A group on Amazon Linux 2 at 1.31, bound for 1.34, whose version 2 has an AL2023 image for `minor`.
fn prepared(kind: Kind, minor: u32) -> Value {
    let image = |id: String, name: String| json!({"ImageId": id, "Name": name, "OwnerId": "602401143452"});
    let old = [31, 32].map(|it| image(al2(it), format!("amazon-eks-node-1.{it}-v20251101")));
    let new = [31, 32, 33, 34]
        .map(|it| image(al2023(it), format!("amazon-eks-node-al2023-x86_64-standard-1.{it}-v20261001")));
    let version = |number: u32, image: String, user_data: &str| {
        let data = json!({"ImageId": image, "InstanceType": "m6i.large", "UserData": STANDARD.encode(user_data)});
        json!({"LaunchTemplateId": TEMPLATE, "VersionNumber": number, "LaunchTemplateData": data})
    };
    let mut document = quick(json!({
        "request": {"cluster": "shop", "targetVersion": "1.34", "nodegroups": {"workers": {"launchTemplateVersion": 2}}},
        "cluster": {"name": "shop", "version": "1.31"},
        "nodegroups": [],
        "images": ([&old[..], &new[..]].concat()),
        "launchTemplateVersions": [version(1, al2(31), BOOTSTRAP), version(2, al2023(minor), NODE_CONFIG)],
    }));
    match kind {
        Kind::Managed => {
            let template = json!({"id": TEMPLATE, "version": "1"});
            document["nodegroups"] =
                json!([{"nodegroupName": "workers", "amiType": "CUSTOM", "launchTemplate": template}]);
        }
        Kind::SelfManaged => {
            let template = json!({"LaunchTemplateId": TEMPLATE, "Version": "1"});
            document["autoScalingGroups"] = json!([{"AutoScalingGroupName": "workers", "LaunchTemplate": template}]);
        }
    }
    document
}

/// The image and the user data that the group launches at the end.
fn in_use(record: &Record) -> (String, String) {
    let world = &record.world;
    let number = world["nodegroups"][0]["launchTemplate"]["version"].as_str();
    let number: u64 =
        number.or(world["autoScalingGroups"][0]["LaunchTemplate"]["Version"].as_str()).unwrap().parse().unwrap();
    let version =
        world["launchTemplateVersions"].as_array().unwrap().iter().find(|it| it["VersionNumber"] == number).unwrap();
    let [image, user_data] = ["ImageId", "UserData"].map(|key| version["LaunchTemplateData"][key].as_str().unwrap());
    (image.to_owned(), String::from_utf8(STANDARD.decode(user_data).unwrap()).unwrap())
}

fn canaries(record: &Record) -> Vec<&str> {
    record.calls("ec2:RunInstances").iter().map(|call| call["ImageId"].as_str().unwrap()).collect()
}

fn by_parameter(mut document: Value) -> Value {
    document["parameters"] = (32..=34).map(|it| (format!("/eks-stepup/al2023/1.{it}"), al2023(it))).collect();
    asking(document, json!({"nodegroups": {"workers": {"imageParameter": "/eks-stepup/al2023/{version}"}}}))
}

#[tokio::test]
#[ignore = "a sweep"]
async fn the_group_gets_it_at_its_images_hop_after_a_canary_before_the_first() {
    for kind in KINDS {
        let mut document = prepared(kind, 33);
        let record = upgraded(&document).await;
        assert_eq!(canaries(&record), [al2023(31), al2(32), al2023(33), al2023(34)], "{kind:?}");
        assert_eq!(record.accepted()[0].action, "ec2:RunInstances");
        assert_eq!(in_use(&record), (al2023(34), NODE_CONFIG.to_owned()));

        document["thenRunAgain"] = true.into();
        rehearse(&document).await.record.assert_outcome("UpToDate");
    }
}

#[tokio::test]
async fn user_data_that_does_not_work_stops_the_run_before_the_control_plane_moves() {
    let document = with_fault(prepared(Kind::SelfManaged, 33), json!({"neverJoins": {"image": al2023(31)}}));
    let record = rehearse(&document).await.record;
    assert!(record.finding("no-image-joins").contains("Its nodes were not touched"));
    assert_eq!(record.world["cluster"]["version"], "1.31");
}

#[tokio::test]
async fn new_user_data_alone_replaces_the_nodes_and_a_rollback_takes_it_back() {
    for kind in KINDS {
        let mut document = asking(prepared(kind, 31), json!({"targetVersion": "current"}));
        document["launchTemplateVersions"][0]["LaunchTemplateData"] =
            json!({"ImageId": al2023(31), "InstanceType": "m6i.large", "UserData": STANDARD.encode("old")});
        let record = upgraded(&document).await;
        assert_eq!(in_use(&record).1, NODE_CONFIG);
        assert!(
            record.objects("Node").iter().all(|node| node["metadata"]["creationTimestamp"].as_str() > Some("2026-12"))
        );

        let request = json!({"cluster": "shop", "targetVersion": "current", "rollback": true});
        document["people"] = json!([{"does": "start", "second": 20_000, "request": request}]);
        assert_eq!(in_use(&rehearse(&document).await.record).1, "old", "{kind:?}");
    }
}

#[tokio::test]
async fn a_group_that_is_back_on_a_copy_of_its_earlier_version_is_not_rolled_back_again() {
    for kind in KINDS {
        // The first hop puts the group on a copy of version 1, to which the rollback of the second returns.
        let mut document = asking(prepared(kind, 33), json!({"targetVersion": "1.33"}));
        let request = json!({"cluster": "shop", "targetVersion": "1.32", "rollback": true});
        let start = |second: u32| json!({"does": "start", "second": second, "request": request});
        document["people"] = json!([start(20_000), start(40_000)]);
        let record = rehearse(&document).await.record;
        record.assert_outcome("RolledBack");
        assert_eq!(in_use(&record), (al2(32), BOOTSTRAP.to_owned()), "{kind:?}");
        assert!(record.writes.iter().all(|write| write.second < 40_000), "{kind:?}: {}", record.result["changes"]);
    }
}

#[tokio::test]
async fn al2023_over_bootstrap_sh_blocks_even_compressed_and_would_never_join() {
    let mut packed = GzEncoder::new(Vec::new(), Compression::default());
    packed.write_all(BOOTSTRAP.as_bytes()).unwrap();
    let packed = STANDARD.encode(packed.finish().unwrap());
    for kind in KINDS {
        let mut document = by_parameter(prepared(kind, 33));
        document["launchTemplateVersions"][0]["LaunchTemplateData"]["UserData"] = packed.clone().into();
        assert!(blocked_early(&document, "user-data-incompatible").await.contains("bootstrap.sh"));
        let record = rehearse(&asking(document, json!({"waive": "user-data-incompatible"}))).await.record;
        assert!(record.finding("canary-failed").contains("bootstrap.sh has been removed"));
        assert_eq!(record.world["cluster"]["version"], "1.31");
    }
}

#[tokio::test]
async fn user_data_that_serves_both_systems_does_not_block() {
    let mut document = asking(by_parameter(prepared(Kind::Managed, 33)), json!({"dryRun": true}));
    document["launchTemplateVersions"][0]["LaunchTemplateData"]["UserData"] =
        STANDARD.encode([BOOTSTRAP, NODE_CONFIG].concat()).into();
    rehearse(&document).await.record.assert_outcome("Planned");
}

#[tokio::test]
async fn named_images_go_on_the_prepared_user_data_from_the_first_hop() {
    let mut document = by_parameter(prepared(Kind::Managed, 33));
    document["request"]["nodegroups"]["workers"]["launchTemplateVersion"] = "2".into();
    assert_eq!(canaries(&upgraded(&document).await), [31, 32, 33, 34].map(al2023));
}

#[tokio::test]
async fn a_version_that_will_not_do_is_invalid() {
    let missing = asking(prepared(Kind::Managed, 33), json!({"nodegroups": {"workers": {"launchTemplateVersion": 7}}}));
    let too_new = asking(prepared(Kind::SelfManaged, 34), json!({"targetVersion": "1.33"}));
    let stock = quick(
        json!({"request": {"cluster": "shop", "targetVersion": "1.35", "nodegroups": {"general": {"launchTemplateVersion": 2}}}}),
    );
    for (document, cause) in [(missing, "It has: 2, 1."), (too_new, "an image for 1.34"), (stock, "cannot be set")] {
        assert!(rehearse(&document).await.record.finding("invalid-request").contains(cause), "{cause}");
    }
}
