//! The real function binaries, behind the Lambda Runtime API, chained by the shipped definitions.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use stepup_cli::FUNCTIONS;
use stepup_lab::Lambda;
use stepup_sim::{Record, Simulator};

use crate::harness::{Inspect, binary, document, rehearse, scenario, with_fault};

/// The record, and each function's log.
async fn run(document: &Value) -> (Record, BTreeMap<String, String>) {
    let simulator = Simulator::start(scenario(document)).await.unwrap();
    let lambda = Lambda::new(binary("plan").parent().unwrap().to_owned(), &simulator);
    let mut runner = stepup_cli::runner(&simulator, &lambda).unwrap();
    runner.deliver("start", json!({"id": "one", "request": document["request"]}));
    runner.run().await;
    let record = runner.record(runner.runs()[0]);
    drop(runner);
    (record, lambda.into_logs().await.unwrap())
}

#[tokio::test]
#[ignore = "a sweep"]
async fn the_binaries_upgrade_a_cluster_as_the_handlers_do() {
    let throttled = json!({"error": {"action": "eks:DescribeUpdate", "code": "ThrottlingException", "times": 4}});
    let mut document = with_fault(document("ubuntu-join"), throttled);
    // A group that lags gives the run a second leg, and so a gate.
    let lagging = json!({"nodegroupName": "spare", "version": "1.33", "scalingConfig": {"desiredSize": 0}});
    document["nodegroups"].as_array_mut().unwrap().push(lagging);
    document["request"]["window"] = json!({"hours": "12:00-20:00"});
    document["request"]["hooks"] = json!({"function": "stepup-hook-smoke", "at": "afterNodes"});
    document["hooks"] = json!({"stepup-hook-smoke": [{"status": "SUCCEEDED"}]});
    document["deliveries"] = json!([{"event": {"id": "one", "request": document["request"]}}]);
    let (record, logs) = run(&document).await;
    record.assert_outcome("Upgraded");
    assert_eq!(record.violations, []);
    assert_eq!(record.result, rehearse(&document).await.record.result);
    assert!(logs["poll-update"].contains("Stepup.Transient"), "the throttling never reached Retry");

    for (name, _) in FUNCTIONS {
        let log = logs.get(name).unwrap_or_else(|| panic!("{name} was never invoked"));
        assert!(!["k8s-aws-v1", "ASIA", "X-Amz", "task-token"].iter().any(|secret| log.contains(secret)), "{log}");
        let lines = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let (metrics, lines): (Vec<_>, Vec<_>) = lines.partition(|line| line.get("_aws").is_some());
        assert_eq!(
            Vec::from_iter(metrics.iter().map(|it| &it["Runs"])),
            Vec::from_iter((name == "notify").then_some(&json!(1)))
        );
        for span in lines.iter().map(|line| &line["span"]) {
            assert_eq!((&span["step"], &span["cluster"]), (&json!(name), &json!("shop")));
            assert!(name == "start" || span["execution"].as_str().unwrap().contains("-upgrade:event-shop-one-"));
        }
    }
}

#[tokio::test]
#[ignore = "a sweep"]
async fn a_binarys_error_reaches_catch_under_its_own_name() {
    let denied = json!({"error": {"action": "eks:ListAddons", "code": "AccessDeniedException"}});
    let (record, _) = run(&with_fault(document("kube-proxy-tag"), denied)).await;
    record.assert_outcome("Blocked");
    assert_eq!(record.codes()[0], "access-denied");
}
