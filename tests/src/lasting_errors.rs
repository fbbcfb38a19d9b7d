//! Each action is denied for good from one of its calls on. The run must end soon, and say why.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use stepup_cli::Rehearsal;

use crate::harness::{Inspect, Stage, document, scenario, with_fault};

/// How often an undisturbed run calls each action, and its transitions.
async fn calls(document: &Value) -> (BTreeMap<String, usize>, u64) {
    let mut stage = Stage::new(document).await;
    stage.simulator.overhear();
    let (transitions, mut counts) = (stage.run().await.transitions, BTreeMap::new());
    for exchange in stage.simulator.overhear() {
        *counts.entry(exchange.action).or_default() += 1;
    }
    (counts, transitions)
}

async fn deny_each_action(name: &str, services: &[&str]) {
    let mut document = document(name);
    document["seconds"] = json!({"controlPlane": 60, "addon": 10, "nodegroupSetup": 10, "node": 10, "boot": 30});
    let (mut counts, transitions) = calls(&document).await;
    counts.retain(|action, _| services.iter().any(|service| action.starts_with(service)));
    assert!(counts.len() > 5, "{counts:?}");
    for (action, count) in counts {
        for after in std::collections::BTreeSet::from([0, count / 2, count - 1]) {
            let code = if action.starts_with("kubernetes:") { "Forbidden" } else { "AccessDeniedException" };
            let denial = json!({"error": {"action": action, "code": code, "after": after, "times": 1_000_000}});
            let rehearsal = Rehearsal::of(scenario(&with_fault(document.clone(), denial))).await.unwrap();
            let (record, case) = (rehearsal.record, format!("{action} after {after} calls"));
            // API servers that do not answer are asked for an hour, in 360 rounds of three transitions.
            let sampling = if record.codes().contains(&"api-servers-disagree") { 3 * 360 } else { 0 };
            assert!(record.transitions < transitions + 250 + sampling, "{case}: {} transitions", record.transitions);
            assert_eq!(record.violations, [], "{case}");
            let says_why =
                ["Simulated fault", "permission-missing"].iter().any(|sign| record.result.to_string().contains(sign));
            assert!(says_why || record.result["outcome"] == "Upgraded", "{case}: {}", record.result);
        }
    }
}

#[tokio::test]
#[ignore = "a sweep"]
async fn with_a_group_in_a_stack() {
    deny_each_action(
        "bottlerocket-stack",
        &["cloudformation", "eks", "s3", "ssm", "sts", "iam", "states", "sns", "events"],
    )
    .await;
}

#[tokio::test]
#[ignore = "a sweep"]
async fn with_a_self_managed_group() {
    deny_each_action("self-managed-group", &["autoscaling", "ec2", "servicequotas", "kubernetes"]).await;
}
