//! Every state and every Choice, Retry and Catch branch, taken with the real handlers. On AWS a path that leads
//! nowhere is an error that nothing can catch.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use stepup_cli::Rehearsal;
use stepup_statemachine::{LEG, UPGRADE};

use crate::harness::{Stage, asking, document, quick, scenario, with_fault};

/// Each Task state by name.
fn tasks() -> impl Iterator<Item = (String, Value)> {
    let states = |text| serde_json::from_str::<Value>(text).unwrap()["States"].as_object().unwrap().clone();
    [UPGRADE, LEG].into_iter().flat_map(states).filter(|(_, state)| state["Type"] == "Task")
}

fn failing(state: &str, error: &Value) -> Value {
    json!({"taskFails": {"state": state, "error": error}})
}

/// An upgrade that passes through every Task state: it adopts an update, waits for an approval and a window, has a
/// gate after its soak, and is refused its first report.
fn tour() -> Value {
    let coredns = json!({"addonName": "coredns", "addonVersion": "v1.13.2-eksbuild.19"});
    let call =
        json!({"second": 0, "action": "eks:UpdateAddon", "input": {"clusterName": "shop", "addonName": "coredns"}});
    let controls = json!({"approval": "once", "window": {"hours": "10:00-20:00"}, "soakMinutes": 1});
    asking(
        quick(json!({"addons": [coredns], "people": [{"does": "approve"}], "faults": [{"outsideCall": call}]})),
        controls,
    )
}

#[derive(Default)]
struct Coverage(BTreeMap<String, bool>);

impl Coverage {
    async fn add(&mut self, document: &Value) {
        let Stage { simulator, mut runner, .. } = Stage::new(document).await;
        let record = Rehearsal::on(&simulator, &mut runner, &scenario(document)).await.unwrap().record;
        assert!(record.result["outcome"].is_string(), "{:?} in {document}", runner.outcome(runner.runs()[0]));
        assert!(!record.result.to_string().contains("States.Runtime"), "{}", record.result);
        assert_eq!(record.violations, [], "{document}");
        runner.branches().into_iter().for_each(|(branch, is_taken)| *self.0.entry(branch).or_default() |= is_taken);
    }
}

#[tokio::test]
async fn every_branch_of_both_definitions_is_taken() {
    let (mut coverage, fatal) = (Coverage::default(), json!("Runtime.OutOfMemory"));
    let last_resort = with_fault(tour(), failing("Report", &fatal));
    let mut retried = tour();
    for (name, task) in tasks() {
        for retrier in task["Retry"].as_array().unwrap() {
            retried = with_fault(retried, failing(&name, &retrier["ErrorEquals"][0]));
        }
        let document = if name == "Report what can be read" { last_resort.clone() } else { tour() };
        coverage.add(&with_fault(document, failing(&name, &fatal))).await;
    }
    coverage.add(&with_fault(retried, failing("Report", &fatal))).await;
    for document in choices() {
        coverage.add(&document).await;
    }
    let missed: Vec<_> = coverage.0.iter().filter(|(_, is_taken)| !**is_taken).map(|(branch, _)| branch).collect();
    assert_eq!(missed, [""; 0], "of {}", coverage.0.len());
}

fn choices() -> Vec<Value> {
    let names =
        "active-but-busy approval-goes-stale stack-shared-parameter ubuntu-join window-closes-mid-run trouble-passes";
    names.split(' ').map(document).collect()
}
