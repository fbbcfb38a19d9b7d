//! The shipped IAM policies and RBAC rules, which the simulator enforces on every call.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{
    change_control::stopped_while_falling_asleep,
    harness::{Inspect, asking, document, project, quick, rehearse, with_fault},
};

fn deployed_with(mut document: Value, parameters: Value) -> Value {
    document["deployment"]["parameters"] = parameters;
    document
}

#[tokio::test]
#[ignore = "a sweep"]
async fn every_permission_is_used_or_explained() {
    let scenarios = "addon-field-edited alarm-during-the-soak approval-goes-stale coredns-needs-a-rule kube-proxy-pull-through \
        schedule-delivered-thrice stack-mangled-text stack-group-fails pinned-release-refused insight-stays-red everything-at-once \
        self-managed-stack every-kind-of-node versions-in-ssm karpenter-pin-moves drain-into-al2023";
    let mut documents: Vec<_> = scenarios.split_whitespace().map(document).collect();
    documents.push(with_fault(document("ubuntu-join"), json!({"strayPod": true})));
    documents.push(asking(quick(json!({})), json!({"cluster": "misspelt"})));
    documents.push(asking(document("in-house-image"), json!({"publishVersions": true})));
    // Without a service role the stack is updated with the operator's own permissions.
    let mut stack = document("stack-hand-written");
    stack["stacks"][0].as_object_mut().unwrap().remove("RoleARN");
    let body = stack["stacks"][0]["TemplateBody"]
        .as_str()
        .unwrap()
        .replace("Endpoint: !Ref Webhook", "Endpoint: !ImportValue Hook");
    stack["stacks"][0]["TemplateBody"] = body.into();
    documents.push(stack);
    documents.push(crate::published_templates::inquisitive());
    documents.extend([
        crate::hooks::at_every_point(),
        crate::relays::relayed(),
        crate::fleets::with_passing_alarm(crate::fleets::two_stages()),
        crate::way_back::in_a_freeze("startNow"),
        crate::applications::with_dead_injector(),
    ]);
    let configured = json!({"addonName": "coredns", "addonVersion": "v1.13.2-eksbuild.19", "configurationValues": "{\"replicaCount\": 3}"});
    documents.push(quick(json!({"addons": [configured]})));

    let mut usage = stopped_while_falling_asleep().await.simulator.permissions();
    for document in documents {
        for (permission, is_used) in rehearse(&document).await.permissions {
            *usage.entry(permission).or_insert(false) |= is_used;
        }
    }
    let unused: BTreeSet<_> =
        usage.into_iter().filter(|(_, is_used)| !is_used).map(|(permission, _)| permission).collect();
    let page = std::fs::read_to_string(project("docs/reference/security.md")).unwrap();
    let rows = page.split("## Granted for what the simulator does not do").nth(1).unwrap().lines();
    let cells = rows.filter_map(|row| row.strip_prefix("| ")?.split(" | ").next());
    let explained: BTreeSet<_> = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).map(str::to_owned).collect();
    assert_eq!(unused, explained);
}

#[tokio::test]
async fn the_operator_is_kept_to_its_clusters_and_stacks() {
    let stranger = deployed_with(quick(json!({})), json!({"ClusterNames": "other,shop-*"}));
    let foreign_stack = deployed_with(document("bottlerocket-stack"), json!({"StackNames": "other"}));
    for document in [stranger.clone(), foreign_stack] {
        let record = rehearse(&document).await.record;
        assert_eq!((record.codes()[0], record.writes.len()), ("permission-missing", 0));
    }
    // IAM holds even where the check is waived.
    let record = rehearse(&asking(stranger, json!({"waive": "permission-missing"}))).await.record;
    assert!(record.accepted().is_empty() && record.result["summary"].as_str().unwrap().contains("not authorized"));
}

#[tokio::test]
async fn a_stack_with_a_service_role_blocks_unless_the_deployment_allows_that_role() {
    let dry_run = asking(document("stack-hand-written"), json!({"dryRun": true}));
    for (roles, outcome) in [("", "Blocked"), ("other, deploy*", "Planned")] {
        let record = rehearse(&deployed_with(dry_run.clone(), json!({"StackRoles": roles}))).await.record;
        record.assert_outcome(outcome);
        assert_eq!(record.codes().contains(&"stack-role-refused"), outcome == "Blocked");
    }
}

#[tokio::test]
async fn a_request_reaches_no_account_that_the_deployment_was_not_given() {
    let record = rehearse(&deployed_with(document("another-account"), json!({"ClusterAccounts": ""}))).await.record;
    record.assert_outcome("Blocked");
    assert!(record.finding("access-denied").contains("sts:AssumeRole"));
}

#[tokio::test]
async fn without_its_rbac_a_run_cannot_even_list_nodes() {
    let record = rehearse(&with_fault(quick(json!({})), json!({"noRbac": true}))).await.record;
    assert!(record.finding("access-denied").contains("forbidden") && record.writes.is_empty());
}

#[test]
fn no_rule_reaches_secrets_or_everything() {
    let rules = std::fs::read_to_string(project("infra/rbac.yaml")).unwrap();
    assert!(["secrets", "*", "cluster-admin", "escalate", "impersonate"].iter().all(|word| !rules.contains(word)));
}
