//! Requests as people type them, through the whole state machine.

use serde_json::{Value, json};

use crate::harness::{Inspect, plain, rehearse};

async fn outcome_of(request: Value) -> stepup_sim::Record {
    rehearse(&plain(json!({"request": request}))).await.record
}

#[tokio::test]
async fn loose_spellings_mean_the_same() {
    let arn = "arn:aws:eks:us-west-2:111122223333:cluster/shop";
    for (cluster, target, meant) in [
        ("shop", json!("v1.35"), "1.35"),
        ("shop", json!(" 1.35 "), "1.35"),
        (arn, json!(1.35), "1.35"),
        ("shop", json!("Latest"), "1.37"),
        ("shop", json!("DEFAULT"), "1.36"),
    ] {
        let record = outcome_of(json!({"cluster": cluster, "targetVersion": target, "dryRun": "true"})).await;
        record.assert_outcome("Planned");
        let hops = record.result["changes"].as_array().unwrap().iter().filter(|it| it["resource"] == "control-plane");
        assert_eq!(hops.map(|hop| &hop["to"]).next_back().unwrap(), meant);
    }
}

#[tokio::test]
async fn mistakes_end_as_invalid_with_their_cause_and_fix() {
    let with = |key: &str, value: Value| json!({"cluster": "shop", "targetVersion": "1.35", key: value});
    for (request, expected) in [
        (with("targetVersion", json!(1.3)), r#"Quote it: "1.30""#),
        (with("targetVersion", json!("1.35.2")), r#"Write "1.35""#),
        (with("targetVersion", json!("1.99")), "EKS offers: 1.30, 1.31"),
        (with("dry_run", json!(true)), r#"Did you mean "dryRun"?"#),
        (with("cluster", json!("shpo")), r#"Did you mean "shop"?"#),
        (with("region", json!("eu-west-1")), "no cluster \"shop\" in eu-west-1"),
        (with("nodegroups", json!({"genral": {"skip": true}})), r#"Did you mean "general"?"#),
        (with("addons", json!({"kubeproxy": {"version": "keep"}})), r#"Did you mean "kube-proxy"?"#),
        (with("addons", json!({"kube-proxy": {"version": "v1.35.99-eksbuild.1"}})), "Use one of: v1.35.3-eksbuild.62"),
        (json!({"Comment": "Insert your JSON here"}), "is not a key"),
        (json!(["shop"]), "not an object"),
    ] {
        let record = outcome_of(request).await;
        record.assert_outcome("Invalid");
        assert!(record.result["summary"].as_str().unwrap().contains(expected), "{}", record.result["summary"]);
        assert_eq!(record.writes, []);
    }
}
