//! Stacks whose `UpdatePolicy` would replace a self-managed group's nodes. The simulator objects to an image update with
//! such a policy in the new template or the old, and to one that is not put back.

use serde_json::{Value, json};

use crate::harness::{Inspect, Stage, asking, document, rehearse, rewritten, upgraded, with_fault};

const EMPTY: &str = r#""UpdatePolicy": {}"#;

fn with_policy(policy: &str) -> Value {
    rewritten(document("self-managed-stack"), 0, EMPTY, &format!(r#""UpdatePolicy": {policy}"#))
}

fn eksctls() -> Value {
    with_policy(r#"{"AutoScalingRollingUpdate": {}}"#)
}

fn body(document: &Value) -> &str {
    document["stacks"][0]["TemplateBody"].as_str().unwrap()
}

#[tokio::test]
async fn any_replacing_policy_is_set_aside_and_comes_back_to_the_byte() {
    let scheduled = r#""AutoScalingScheduledAction": {"IgnoreUnmodifiedGroupSizeProperties": true}"#;
    for document in [
        eksctls(),
        with_policy(r#"{"AutoScalingReplacingUpdate": {"WillReplace": true}}"#),
        with_policy(&format!(r#"{{"AutoScalingRollingUpdate": {{"MaxBatchSize": 2}}, {scheduled}}}"#)),
    ] {
        let record = upgraded(&document).await;
        assert_eq!(record.template(0), body(&document).replace("ami-0d000000000000034", "ami-0d000000000000035"));
        let keeps_the_rest = |call: &&Value| call["TemplateBody"].as_str().unwrap().contains("IgnoreUnmodified");
        assert_eq!(
            record.calls("cloudformation:CreateChangeSet").iter().all(keeps_the_rest),
            body(&document).contains(scheduled)
        );
    }
}

#[tokio::test]
async fn a_yaml_template_in_the_manner_of_awss_own_changes_in_a_parameter_alone() {
    let document = document("self-managed-rolling-policy");
    assert_eq!(
        upgraded(&asking(document.clone(), json!({"targetVersion": "1.36"}))).await.template(0),
        body(&document)
    );
}

#[tokio::test]
async fn the_policy_comes_back_after_a_roll_that_fails() {
    let record = rehearse(&with_fault(eksctls(), json!({"duds": 1}))).await.record;
    record.assert_outcome("Failed");
    assert!(record.template(0).contains("AutoScalingRollingUpdate") && !record.template(0).contains("Stepup"));
}

#[tokio::test]
#[ignore = "a sweep"]
async fn the_policy_comes_back_after_an_abort_at_any_write() {
    Stage::abort_after_each_write(&eksctls(), |record| {
        assert!(record.template(0).contains("AutoScalingRollingUpdate"))
    })
    .await;
}
