//! Requests and policies as people type them, and their text on its way through notices.

use serde_json::{Value, json};
use stepup_cli::UPGRADE_MACHINE;
use stepup_sim::Record;

use crate::harness::{Inspect, Stage, asking, blocked_early, document, quick, rehearse};

async fn planned(keys: Value) -> Record {
    rehearse(&asking(asking(quick(json!({})), json!({"dryRun": true})), keys)).await.record
}

#[tokio::test]
async fn what_could_be_misread_is_refused_with_its_cause() {
    for (keys, cause) in [
        (json!({"freezes": [{"from": "26-12-01", "until": "26-12-31"}]}), "four digits of the year"),
        (json!({"window": {"hours": "24:00-04:00"}}), "Write 00:00"),
        (json!({"denyImages": "the november one"}), "names no image"),
        (json!({"nodegroups": {"general": {}, "general ": {"skip": true}}}), "given twice"),
        (json!({"nodegroups": {"generl": null}}), "general"),
        (json!({"addons": {"aws-node": "keep"}}), "vpc-cni"),
        (json!({"colour": 1}), "soakMinutes"),
        (json!({"dryrun": true}), "soakMinutes"),
    ] {
        let record = planned(keys.clone()).await;
        record.assert_outcome("Invalid");
        assert!(record.result["findings"].to_string().contains(cause), "{keys}: {}", record.result["findings"]);
    }
}

#[tokio::test]
async fn an_image_is_denied_however_it_was_copied() {
    let name = "amazon-eks-node-al2023-x86_64-standard-1.35-v20261101";
    for denied in ["v20261101", "20261101", name, &name.to_uppercase(), "ami-0123456789ABCDEF0, V20261101"] {
        let record = planned(json!({"denyImages": denied})).await;
        record.assert_outcome("Planned");
        let to = record.result["changes"].as_array().unwrap().last().unwrap()["to"].as_str().unwrap();
        assert!(to.starts_with("1.35 (") && !to.contains("20261101"), "{denied}: {to}");
    }
}

#[tokio::test]
async fn midnight_may_be_written_as_the_end_of_its_day_and_options_may_be_null() {
    let freeze =
        json!({"freezes": [{"from": "2026-12-01", "until": "2026-12-01T24:00:00Z"}], "nodegroups": {"general": null}});
    let record = rehearse(&asking(quick(json!({})), freeze)).await.record;
    // The simulated clock starts at 09:00.
    assert_eq!(record.writes[0].second / 3_600, 15);
}

#[tokio::test]
async fn a_repeated_key_is_refused_in_a_request_and_in_a_policy() {
    let mut stage = Stage::new(&quick(json!({}))).await;
    let typed = r#"{"cluster": "shop", "targetVersion": "1.35", "dryRun": true, "dryRun": false}"#;
    let run = stage.runner.start_as_typed(UPGRADE_MACHINE, typed).unwrap();
    let record = stage.finish(run).await;
    assert!(record.writes.is_empty() && record.finding("invalid-request").contains("\"dryRun\" is given twice"));

    let policy = |text: &str| quick(json!({"parameters": {"/eks-stepup/policy/shop": text}}));
    let twice = policy(r#"{"highestVersion": "1.34", "highestVersion": "1.36"}"#);
    assert!(blocked_early(&twice, "policy-invalid").await.contains("given twice"));
    let marked = rehearse(&policy("\u{feff}{\"highestVersion\": \"1.34\"}")).await.record;
    assert!(marked.writes.is_empty() && !marked.codes().contains(&"policy-invalid"));
}

#[tokio::test]
async fn a_waiver_names_its_resource_in_either_case() {
    let blocked = asking(document("budget-blocks-the-run"), json!({"dryRun": true}));
    let finding = rehearse(&blocked).await.record.result["findings"][0].clone();
    let waiver = json!([{"code": finding["code"], "resource": finding["resource"].as_str().unwrap().to_uppercase()}]);
    let record = rehearse(&asking(blocked, json!({"waive": waiver}))).await.record;
    assert!(
        record.result["findings"]
            .as_array()
            .unwrap()
            .iter()
            .any(|it| it["resource"] == finding["resource"] && it["severity"] == "warning")
    );
}

/// A run that an alarm of this name blocks.
async fn alarmed(name: &str, keys: Value) -> Record {
    let document = quick(json!({"alarms": [{"AlarmName": name, "StateValue": "ALARM"}]}));
    rehearse(&asking(asking(document, json!({"targetVersion": "next", "alarms": [name]})), keys)).await.record
}

#[tokio::test]
async fn a_resume_command_is_exact_or_left_out() {
    let aws = "aws stepfunctions start-execution";
    let plain = alarmed("errors", json!({})).await;
    assert!(plain.result["summary"].as_str().unwrap().contains("To resume: stepup resume "));
    assert!(plain.finding("resume").contains(r#""targetVersion":"1.35""#) && plain.notices[0].https.contains(aws));

    for name in ["5xx > 1%", "a`b"] {
        let record = alarmed(name, json!({})).await;
        let notice = &record.notices[0];
        assert!(notice.https.contains("stepup resume") && !notice.https.contains(aws), "{}", notice.https);
        assert!(notice.email.contains(aws));
    }
    let long: Vec<_> = (0..60).map(|n| format!("ami-{n:017}")).collect();
    assert!(!alarmed("errors", json!({"denyImages": long})).await.finding("resume").contains(aws));
}

#[tokio::test]
async fn no_control_character_reaches_an_email() {
    let mut document = quick(json!({}));
    document["faults"] = json!([{"updateFails": {"code": "Unknown", "message": "a\u{1b}[2Jb\u{7}c\rd\u{202e}e"}}]);
    let record = rehearse(&document).await.record;
    let email = &record.notices.last().unwrap().email;
    assert!(email.contains("2Jb") && !email.contains(['\u{1b}', '\u{7}', '\r', '\u{202e}']), "{email:?}");
}

#[tokio::test]
async fn clusters_of_one_name_are_told_apart_by_account_and_region() {
    let record = rehearse(&document("another-account")).await.record;
    let [account, region] = ["account", "region"].map(|key| record.result[key].as_str().unwrap());
    assert!(record.world["request"]["cluster"].as_str().unwrap().contains(&format!(":{region}:{account}:")));
    assert!(record.subjects().iter().all(|it| it.contains(account) && it.contains(region)), "{:?}", record.subjects());
    assert!(record.events.iter().all(|event| event.to_string().contains(account)));
}
