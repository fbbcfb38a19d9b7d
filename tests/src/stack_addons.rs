//! An add-on that a stack owns gets the request's conflict mode, and keeps its edits, its configuration and its role.

use serde_json::{Value, json};
use stepup_sim::Record;

use crate::harness::{Inspect, Stage, asking, blocked_early, quick, rehearse, rewritten, upgraded, with_fault};

const OLD: &str = "v1.20.1-eksbuild.1";
const NEW: &str = "v1.21.1-eksbuild.1";

/// vpc-cni, with one more of its `properties` in the template.
fn network(property: &str) -> Value {
    let body = format!(
        "Resources:\n  Role: {{Type: 'AWS::IAM::Role'}}\n  Cni:\n    Type: AWS::EKS::Addon\n    Properties:\n      \
         AddonName: vpc-cni\n      AddonVersion: {OLD}\n      {property}\n"
    );
    quick(json!({
        "addons": [{"addonName": "vpc-cni", "addonVersion": OLD}],
        "addonVersions": {"vpc-cni": {"1.34": [OLD], "1.35": [NEW, OLD]}},
        "stacks": [{"StackName": "network", "Resources": {"Cni": "shop|vpc-cni", "Role": "cni"}, "TemplateBody": body}],
    }))
}

/// With a variable that was set by hand.
fn edited(mut document: Value) -> Value {
    let image = format!("602401143452.dkr.ecr.us-west-2.amazonaws.com/amazon-k8s-cni:{OLD}");
    let containers = json!([{"name": "aws-node", "image": image, "env": [{"name": "WARM_IP_TARGET", "value": "5"}]}]);
    let metadata = json!({"name": "aws-node", "namespace": "kube-system"});
    document["kubernetes"] = json!([{"kind": "DaemonSet", "metadata": metadata, "spec": {"template": {"spec": {"containers": containers}}}}]);
    with_fault(
        document,
        json!({"editedField": {"addon": "vpc-cni", "field": "/spec/template/spec/containers/0/env/0/value"}}),
    )
}

fn keeps_the_edit(record: &Record) -> bool {
    record.object("DaemonSet", "aws-node")["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"] == "5"
}

fn has_its_own_template(record: &Record, document: &Value) -> bool {
    record.template(0) == rewritten(document.clone(), 0, OLD, NEW)["stacks"][0]["TemplateBody"]
}

#[tokio::test]
async fn the_requests_mode_holds_and_the_template_gets_its_own_back() {
    for own in ["", "ResolveConflicts: NONE", "ResolveConflicts: OVERWRITE", "ResolveConflicts: PRESERVE"] {
        let document = edited(network(own));
        let record = upgraded(&document).await;
        assert!(keeps_the_edit(&record) && has_its_own_template(&record, &document), "{own}");

        let record =
            upgraded(&asking(document.clone(), json!({"addons": {"vpc-cni": {"resolveConflicts": "OVERWRITE"}}})))
                .await;
        assert!(!keeps_the_edit(&record) && has_its_own_template(&record, &document), "{own}");
    }
}

#[tokio::test]
async fn if_a_changed_mode_reaches_eks_it_goes_back_only_where_no_edit_is_lost() {
    for own in ["", "ResolveConflicts: OVERWRITE"] {
        let document = with_fault(network(own), json!({"appliesConflictMode": true}));
        assert!(has_its_own_template(&upgraded(&document).await, &document));

        let record = upgraded(&edited(document)).await;
        assert!(keeps_the_edit(&record) && record.finding("left-behind").contains("Cni.ResolveConflicts"));
    }
}

#[tokio::test]
async fn a_failed_update_does_not_roll_back_with_overwrite() {
    let fails = json!({"updateFails": {"of": "vpc-cni", "code": "Unknown", "message": "Simulated fault"}});
    let record = rehearse(&with_fault(edited(network("ResolveConflicts: OVERWRITE")), fails)).await.record;
    record.assert_outcome("Failed");
    assert!(keeps_the_edit(&record) && record.template(0).contains("ResolveConflicts: OVERWRITE"));
}

#[tokio::test]
#[ignore = "a sweep"]
async fn after_an_abort_at_any_write_the_mode_still_goes_back() {
    let document = edited(network("ResolveConflicts: OVERWRITE"));
    Stage::abort_after_each_write(&document, |it| assert!(keeps_the_edit(it) && has_its_own_template(it, &document)))
        .await;
}

#[tokio::test]
async fn a_configuration_or_role_that_the_stack_would_undo_blocks_and_is_not_shown() {
    let live = |property, key: &str, value: &str| {
        let mut document = network(property);
        document["addons"][0][key] = value.into();
        document
    };
    let (role, values) = ("arn:aws:iam::111122223333:role/cni", r#"{"env": {"TOKEN": "hunter2"}}"#);
    for (document, what) in [
        (live("", "configurationValues", values), "configuration"),
        (live("ConfigurationValues: 'env: {TOKEN: other}'", "configurationValues", values), "configuration"),
        (live("", "serviceAccountRoleArn", role), "IAM role"),
    ] {
        let finding = blocked_early(&document, "stack-drifted").await;
        assert!(finding.contains(what) && !finding.contains("hunter2"), "{finding}");
    }
    for same in [
        live("ConfigurationValues: 'env: {TOKEN: hunter2}'", "configurationValues", values),
        live("ServiceAccountRoleArn: !GetAtt Role.Arn", "serviceAccountRoleArn", role),
    ] {
        assert!(!upgraded(&same).await.codes().contains(&"stack-unchecked"));
    }
}
