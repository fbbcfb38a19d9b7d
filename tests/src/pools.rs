//! Karpenter, Auto Mode, Fargate and hybrid nodes.

use serde_json::{Value, json};

use crate::harness::{Inspect, asking, document, rehearse, with_fault};

fn object<'a>(document: &'a mut Value, kind: &str) -> &'a mut Value {
    document["kubernetes"].as_array_mut().unwrap().iter_mut().find(|it| it["kind"] == kind).unwrap()
}

fn karpenter(kind: &str, key: &str, value: Value) -> Value {
    let mut document = document("karpenter-node-held");
    object(&mut document, kind)["spec"][key] = value;
    document
}

#[tokio::test]
async fn a_held_node_is_named_with_its_pod_and_stops_no_hop_that_skew_allows() {
    let held = document("karpenter-node-held");
    let record = rehearse(&asking(held.clone(), json!({"targetVersion": "1.36"}))).await.record;
    assert_eq!((&record.result["outcome"], &record.result["toVersion"]), (&json!("Incomplete"), &json!("1.36")));
    assert!(record.finding("node-held").contains("karpenter-c (pod shop/batch is marked do-not-disrupt)"));

    let mut too_far = asking(held, json!({"targetVersion": "1.37"}));
    too_far["cluster"]["version"] = "1.33".into();
    let record = rehearse(&too_far).await.record;
    assert!(record.finding("version-skew").contains("karpenter-c (pod shop/batch") && record.writes.is_empty());
}

#[tokio::test]
async fn a_pinned_or_frozen_pool_is_named_and_not_waited_for() {
    for (document, reason) in [
        (karpenter("EC2NodeClass", "amiSelectorTerms", json!([{"id": "ami-0123"}])), "pins its AMIs"),
        (
            karpenter("NodePool", "disruption", json!({"budgets": [{"nodes": "0", "reasons": ["Drifted"]}]})),
            "allows no node",
        ),
    ] {
        let record = rehearse(&document).await.record;
        record.assert_outcome("Upgraded");
        assert!(record.finding("pool-held").contains(reason));
    }
}

#[tokio::test]
async fn an_alias_that_the_target_lacks_blocks_before_any_write() {
    for alias in ["al2023@v20240101", "al2@latest", "bottlerocket@v1.1.0"] {
        let record = rehearse(&karpenter("EC2NodeClass", "amiSelectorTerms", json!([{"alias": alias}]))).await.record;
        assert_eq!((record.codes()[0], record.writes.len()), ("alias-missing", 0), "{alias}");
    }
    let published = karpenter("EC2NodeClass", "amiSelectorTerms", json!([{"alias": "bottlerocket@v1.50.0"}]));
    rehearse(&asking(published, json!({"dryRun": true}))).await.record.assert_outcome("Planned");
}

#[tokio::test]
async fn fargate_restarts_one_pod_of_a_workload_at_a_time() {
    let record = rehearse(&document("fargate-lags")).await.record;
    record.assert_outcome("Upgraded");
    let evictions: Vec<_> =
        record.accepted().into_iter().filter(|it| it.action == "kubernetes:create").map(|it| it.second).collect();
    assert!(evictions.len() == 4 && evictions.windows(2).all(|pair| pair[1] - pair[0] >= 120), "{evictions:?}");
}

#[tokio::test]
async fn a_pod_that_does_not_come_back_keeps_its_peers_from_being_restarted() {
    let record = rehearse(&with_fault(document("fargate-lags"), json!({"crashLoop": {"tag": "1"}}))).await.record;
    record.assert_outcome("Failed");
    assert!(record.finding("pods-did-not-return").contains("replicaset/shop/api"));
    assert_eq!(record.accepted().len(), 1);
}

#[tokio::test]
async fn a_bare_pod_on_fargate_is_named_and_never_deleted() {
    let mut document = asking(document("fargate-lags"), json!({"targetVersion": "current"}));
    object(&mut document, "Pod")["metadata"]["ownerReferences"] = json!([]);
    let record = rehearse(&document).await.record;
    record.assert_outcome("Incomplete");
    assert!(record.finding("node-held").contains("fargate-a (pod shop/api-a has no controller"));
}

#[tokio::test]
async fn every_node_is_accounted_for_and_a_hybrid_one_that_stays_old_is_named() {
    let mut document = asking(document("every-kind-of-node"), json!({"targetVersion": "1.35"}));
    document["faults"] = json!([]);
    let record = rehearse(&document).await.record;
    record.assert_outcome("Incomplete");
    assert!(record.finding("not-at-target").contains("mi-0123 (hybrid)"));
    let findings = record.result["findings"].as_array().unwrap().iter().filter(|it| it["code"] == "nodes-owned");
    let owners: Vec<_> = findings.map(|it| it["resource"].as_str().unwrap()).collect();
    assert_eq!(
        owners,
        ["fargate", "nodegroup/general", "nodegroup/workers", "nodepool/default", "nodepool/general-purpose", "nodes"]
    );
}

#[tokio::test]
async fn a_node_that_karpenter_has_marked_is_old_for_as_long_as_it_runs() {
    let mut document = document("karpenter-node-held");
    let taints = json!([{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]);
    let marked = json!({"kind": "Node", "metadata": {"name": "karpenter-c"}, "spec": {"taints": taints}});
    document["faults"] = json!([{"outsideApply": {"second": 700, "manifest": marked}}]);
    assert!(rehearse(&document).await.record.finding("not-at-target").contains("karpenter-c"));
}

#[tokio::test]
async fn a_workloads_unready_pod_is_restarted_before_its_ready_one() {
    let mut document = asking(document("fargate-lags"), json!({"targetVersion": "current"}));
    document["kubernetes"][3]["status"] = json!({"conditions": [{"type": "Ready", "status": "False"}]});
    let record = rehearse(&document).await.record;
    assert!(record.calls("kubernetes:create")[0].to_string().contains("api-b"));
}

#[tokio::test]
async fn a_pool_can_be_named_while_it_has_no_nodes() {
    let skipping = |document: &Value, name: &str| {
        asking(document.clone(), json!({"dryRun": true, "nodegroups": {name: {"skip": true}}}))
    };
    let mut idle = document("karpenter-node-held");
    idle["kubernetes"].as_array_mut().unwrap().truncate(2);
    for (name, outcome) in [("default", "Planned"), ("fargate", "Planned"), ("defaults", "Invalid")] {
        rehearse(&skipping(&idle, name)).await.record.assert_outcome(outcome);
    }
    idle["kubernetes"] = json!([]);
    assert_eq!(rehearse(&skipping(&idle, "default")).await.record.codes()[0], "unknown-nodegroup");
}
