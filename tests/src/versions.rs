//! The versions in a result, and in SSM for Terraform.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use stepup_sim::Record;

use crate::{
    harness::{Inspect, Stage, asking, blocked_early, document, quick, rehearse, upgraded, with_fault},
    rollback::rollback,
};

fn publishing(document: Value) -> Value {
    asking(document, json!({"publishVersions": true}))
}

fn published(record: &Record) -> BTreeMap<String, String> {
    let parameters = record.world["parameters"].as_object().unwrap().iter();
    let own = |(name, value): (&String, &Value)| {
        Some((name.strip_prefix("/eks-stepup/versions/shop/")?.to_owned(), value.as_str()?.to_owned()))
    };
    parameters.filter_map(own).collect()
}

/// What the simulator's EKS has, under the parameters' names.
fn live(record: &Record) -> BTreeMap<String, String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let mut all = BTreeMap::from([("control-plane/version".to_owned(), text(&record.world["cluster"]["version"]))]);
    for addon in record.world["addons"].as_array().unwrap() {
        all.insert(format!("addon/{}/version", text(&addon["addonName"])), text(&addon["addonVersion"]));
    }
    for group in record.world["nodegroups"].as_array().unwrap() {
        let (name, is_custom) = (text(&group["nodegroupName"]), group["amiType"] == "CUSTOM");
        all.insert(format!("nodegroup/{name}/version"), text(&group["version"]));
        all.insert(
            format!("nodegroup/{name}/{}", if is_custom { "image" } else { "release" }),
            text(&group["releaseVersion"]),
        );
        if let Some(number) = group["launchTemplate"]["version"].as_str() {
            all.insert(format!("nodegroup/{name}/launch_template_version"), number.to_owned());
        }
    }
    all
}

#[track_caller]
fn assert_true(record: &Record) {
    let (mut published, live) = (published(record), live(record));
    published.retain(|name, _| live.contains_key(name));
    assert_eq!(published, live, "{}", record.result["summary"]);
}

#[tokio::test]
async fn a_result_has_what_each_resource_runs_and_a_dry_run_what_it_would() {
    let document = document("versions-in-ssm");
    let (done, dry) = (upgraded(&document).await, rehearse(&asking(document, json!({"dryRun": true}))).await.record);
    assert_eq!(done.result["versions"]["nodegroup/system"], json!({"version": "1.35", "release": "1.35.9-20261101"}));
    assert_eq!((&dry.result["versions"], published(&dry).len()), (&done.result["versions"], 0));
}

#[tokio::test]
async fn a_self_managed_group_has_its_image_and_its_launch_template_version() {
    let record = upgraded(&publishing(document("self-managed-group"))).await;
    let expected = json!({"version": "1.35", "image": "ami-0d000000000000035", "launchTemplateVersion": 2});
    assert_eq!(record.result["versions"]["nodegroup/workers"], expected);
    assert_eq!(published(&record)["nodegroup/workers/launch_template_version"], "2");
}

#[tokio::test]
#[ignore = "a sweep"]
async fn the_parameters_end_true_however_the_run_does() {
    for name in ["versions-in-ssm", "ubuntu-join", "gpu-image-never-joins", "budget-stops-the-roll"] {
        assert_true(&rehearse(&publishing(document(name))).await.record);
    }
    let fails = json!({"updateFails": {"code": "SubnetNotFound", "message": "gone"}});
    for document in [with_fault(quick(json!({})), fails), crate::way_back::cni_fails_its_health_check()] {
        let record = rehearse(&publishing(document)).await.record;
        record.assert_outcome("Failed");
        assert_true(&record);
    }
}

#[tokio::test]
async fn no_parameter_lags_at_any_step_of_a_run_that_did_not_ask_to_publish() {
    let mut stage = Stage::new(&asking(document("versions-in-ssm"), json!({"targetVersion": "current"}))).await;
    let before = published(&stage.run().await);
    let run =
        stage.runner.start(stepup_cli::UPGRADE_MACHINE, json!({"cluster": "shop", "targetVersion": "1.35"})).unwrap();
    while stage.runner.step().await.is_some() {
        let record = stage.runner.record(run);
        let published = published(&record);
        for (name, value) in live(&record).into_iter().filter(|(name, value)| before[name] != *value) {
            assert_eq!(published[&name], value, "{name} at {}", record.seconds);
        }
    }
    let back = stage.ask(rollback(json!({}))).await;
    assert_eq!((&back.result["outcome"], published(&back)), (&json!("RolledBack"), before));
}

#[tokio::test]
async fn a_release_that_eks_chose_is_published_before_the_bake() {
    let releases = json!({"AL2023_x86_64_STANDARD": {"1.35": ["1.35.3-20261107"]}});
    let mut stage =
        Stage::new(&publishing(asking(quick(json!({"releases": releases})), json!({"bakeMinutes": 5})))).await;
    let run = stage.start();
    stage.run_through("Soak, watching alarms and health").await;
    assert_eq!(published(&stage.runner.record(run))["nodegroup/general/release"], "1.35.3-20261107");
}

#[tokio::test]
async fn a_role_that_may_not_publish_blocks_the_run_and_a_later_denial_warns() {
    let denied = |after| json!({"error": {"action": "ssm:PutParameter", "code": "AccessDeniedException", "after": after, "times": 99}});
    let document = publishing(quick(json!({})));
    assert!(
        blocked_early(&with_fault(document.clone(), denied(0)), "permission-missing")
            .await
            .contains("ssm:PutParameter")
    );
    let record = upgraded(&with_fault(document, denied(1))).await;
    assert!(record.finding("versions-not-published").contains("Keep Terraform from applying"));
}

#[tokio::test]
async fn a_launch_templates_default_version_goes_with_a_group_that_was_on_it() {
    let defaults = |record: &Record| {
        let versions = record.world["launchTemplateVersions"].as_array().unwrap().iter();
        versions.filter(|it| it["DefaultVersion"] == true).map(|it| it["VersionNumber"].to_string()).collect::<Vec<_>>()
    };
    let custom = document("in-house-image");
    assert_eq!(defaults(&upgraded(&custom).await), ["3"]);
    let record = upgraded(&publishing(custom.clone())).await;
    assert_eq!(defaults(&record), [group_template(&record)]);
    assert_ne!(defaults(&record), ["3"]);

    let group = &custom["nodegroups"][0]["nodegroupName"];
    let failure = json!({"updateFails": {"of": group, "code": "Unknown", "message": "No."}});
    assert_eq!(defaults(&rehearse(&with_fault(publishing(custom), failure)).await.record), ["3"]);
}

fn group_template(record: &Record) -> &str {
    record.world["nodegroups"][0]["launchTemplate"]["version"].as_str().unwrap()
}
