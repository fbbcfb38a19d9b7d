//! Later clusters get the versions and images that earlier ones have run.

use serde_json::{Value, json};

use crate::{
    fleets::{two_stages, with_fault_in},
    harness::{Inspect, asking, quick, rehearse, upgraded},
};

fn without_a_bake() -> Value {
    let mut document = two_stages();
    document["fleet"]["stages"][0]["bakeMinutes"] = 0.into();
    document
}

/// The value of `key` in each accepted `action`.
fn sent<'a>(record: &'a stepup_sim::Record, action: &str, key: &str) -> Vec<&'a str> {
    record.calls(action).iter().map(|input| input[key].as_str().unwrap()).collect()
}

#[tokio::test]
async fn a_later_stage_keeps_to_the_release_and_the_addon_version_that_were_proved() {
    let mut document = without_a_bake();
    document["fleet"]["defaults"] = json!({"minImageAgeDays": 0});
    let offer = |version, is_default| json!({"version": version, "default": is_default});
    for (index, catalogue) in [
        json!([offer("v2.0.0-eksbuild.1", true)]),
        json!([offer("v3.0.0-eksbuild.1", true), offer("v2.0.0-eksbuild.1", false)]),
    ]
    .into_iter()
    .enumerate()
    {
        document["clusters"][index]["addons"] = json!([{"addonName": "agent", "addonVersion": "v1.0.0-eksbuild.1"}]);
        document["clusters"][index]["addonVersions"] =
            json!({"agent": {"1.34": [offer("v1.0.0-eksbuild.1", true)], "1.35": catalogue}});
    }
    let name = "/aws/service/eks/optimized-ami/1.35/amazon-linux-2023/x86_64/standard/recommended/release_version";
    let record = upgraded(&with_fault_in(
        document,
        1,
        json!({"parameterChanges": {"second": 200, "name": name, "value": "1.35.10-20261201"}}),
    ))
    .await;
    assert_eq!(sent(&record, "eks:UpdateNodegroupVersion", "releaseVersion"), ["1.35.9-20261101"; 2]);
    assert_eq!(sent(&record, "eks:UpdateAddon", "addonVersion"), ["v2.0.0-eksbuild.1"; 2]);
}

fn with_custom_images() -> Value {
    let mut document = without_a_bake();
    for (index, region) in ['a', 'b'].into_iter().enumerate() {
        let id = |serial: usize| format!("ami-0{region}{serial:015}");
        let image = |(serial, (version, date)): (usize, (&str, &str))| {
            let name = format!(
                "ubuntu-eks/k8s_{version}/images/hvm-ssd-gp3/ubuntu-noble-24.04-amd64-server-{}",
                date.replace('-', "")
            );
            json!({"ImageId": id(serial), "Name": name, "CreationDate": format!("{date}T08:00:00.000Z"), "kubeletVersion": format!("v{version}.4")})
        };
        // Production's region has a newer one.
        let published =
            [("1.34", "2026-06-01"), ("1.35", "2026-07-01"), ("1.35", "2026-08-01")].into_iter().take(2 + index);
        let cluster = &mut document["clusters"][index];
        cluster["images"] = published.enumerate().map(image).collect();
        cluster["nodegroups"] = json!([{"nodegroupName": "general", "amiType": "CUSTOM", "launchTemplate": {"id": "lt-01", "version": "1"}}]);
        cluster["launchTemplateVersions"] = json!([{"LaunchTemplateId": "lt-01", "VersionNumber": 1, "LaunchTemplateData": {"ImageId": id(0), "InstanceType": "m6i.large"}}]);
    }
    document
}

#[tokio::test]
async fn a_custom_image_is_found_in_another_region_by_its_name() {
    let record = upgraded(&with_custom_images()).await;
    assert_eq!(record.world["clusters"][1]["nodegroups"][0]["releaseVersion"], "ami-0b000000000000001");
    assert!(!record.codes().contains(&"unproven"));
}

#[tokio::test]
async fn a_proven_image_that_has_failed_to_join_blocks_and_no_other_is_tried() {
    let fault = json!({"neverJoins": {"image": "ami-0b000000000000001"}});
    let mut document = with_fault_in(with_custom_images(), 1, fault);
    document["thenRunAgain"] = true.into();
    let record = rehearse(&document).await.record;
    record.assert_outcome("Blocked");
    let finding = record.finding("image-unavailable");
    assert!(finding.contains("each proven one is denied or has lately failed to join"), "{finding}");
    assert!(record.writes.iter().all(|write| !write.input.to_string().contains("ami-0b000000000000002")));
}

#[tokio::test]
async fn a_nested_stack_that_names_no_release_goes_on_leaving_it_to_eks() {
    let (mut document, nested) = (without_a_bake(), crate::harness::document("stack-nested"));
    for key in ["cluster", "nodegroups", "stacks"] {
        document["clusters"][1][key] = nested[key].clone();
    }
    document["fleet"]["stages"][1]["clusters"] =
        json!([{"cluster": nested["cluster"]["name"], "account": "444455556666", "region": "eu-west-1"}]);
    let record = upgraded(&document).await;
    assert!(!record.calls("cloudformation:ExecuteChangeSet").is_empty() && !record.codes().contains(&"unproven"));
}

#[tokio::test]
async fn what_no_earlier_stage_has_run_is_named() {
    let mut document = without_a_bake();
    document["clusters"][1]["nodegroups"][0]["amiType"] = "BOTTLEROCKET_x86_64".into();
    let finding = upgraded(&document).await.finding("unproven");
    assert!(finding.starts_with("prod (444455556666, eu-west-1): nodegroup/general goes to"), "{finding}");
}

#[tokio::test]
async fn a_report_that_cannot_give_versions_makes_the_request_invalid() {
    for (uri, says) in [
        ("s3://stepup-rehearsal/clusters/none/report.json", "does not exist"),
        ("s3://other/clusters/a/report.json", "not in this deployment's bucket"),
        ("report.json", "not a report's URI"),
    ] {
        let record = rehearse(&asking(quick(json!({})), json!({"versionsFrom": uri}))).await.record;
        assert!(record.finding("invalid-request").contains(says) && record.writes.is_empty(), "{}", record.result);
    }
}
