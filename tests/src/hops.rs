//! Several minors in one execution.

use serde_json::{Value, json};
use stepup_sim::Record;

use crate::harness::{Inspect, Stage, asking, document, plain, rehearse, with_fault};

/// The accepted versions of the control plane, and of `group` with a `g` before them.
fn moves(record: &Record, group: &str) -> Vec<String> {
    let of_write = |input: &Value| match input["nodegroupName"].as_str() {
        Some(name) => (name == group).then(|| format!("g{}", input["version"].as_str().unwrap())),
        None => input["version"].as_str().map(str::to_owned),
    };
    record.accepted().into_iter().filter_map(|write| of_write(&write.input)).collect()
}

async fn reference_to(target: &str, node_rolls: &str, is_strict: bool) -> Record {
    let document = asking(document("reference"), json!({"targetVersion": target, "nodeRolls": node_rolls}));
    let record = rehearse(&with_fault(document, json!({"strictNodeLag": is_strict}))).await.record;
    record.assert_outcome("Upgraded");
    assert_eq!(record.result["toVersion"], target);
    record
}

const EVERY_HOP: [&str; 6] = ["1.34", "g1.34", "1.35", "g1.35", "1.36", "g1.36"];

#[tokio::test]
async fn the_reference_cluster_makes_one_hop_under_strict_lag() {
    assert_eq!(moves(&reference_to("1.34", "fewest", true).await, "web"), EVERY_HOP[..2]);
}

#[tokio::test]
async fn the_reference_cluster_rolls_on_every_hop() {
    for is_strict in [false, true] {
        let record = reference_to("1.36", "everyHop", is_strict).await;
        assert_eq!(moves(&record, "web"), EVERY_HOP);
        assert!(record.writes.iter().all(|write| write.accepted));
    }
}

#[tokio::test]
async fn the_reference_cluster_rolls_once_with_the_fewest_rolls() {
    assert_eq!(moves(&reference_to("1.36", "fewest", false).await, "web"), ["1.34", "1.35", "1.36", "g1.36"]);
}

#[tokio::test]
async fn the_reference_cluster_is_levelled_when_eks_asks_and_asks_only_once() {
    let record = reference_to("1.36", "fewest", true).await;
    assert_eq!(moves(&record, "web"), EVERY_HOP);
    assert_eq!(record.writes.iter().filter(|write| !write.accepted).count(), 1);
    assert!(record.codes().contains(&"nodes-levelled"));
}

#[tokio::test]
async fn skew_forces_a_roll_on_a_long_way() {
    let request = json!({"cluster": "shop", "targetVersion": "latest-2", "nodeRolls": "fewest"});
    let record =
        rehearse(&plain(json!({"request": request, "cluster": {"name": "shop", "version": "1.31"}}))).await.record;
    assert_eq!(moves(&record, "general"), ["1.32", "1.33", "1.34", "g1.34", "1.35", "g1.35"]);
}

#[tokio::test]
async fn a_lagging_group_is_levelled_first_in_either_mode() {
    for node_rolls in ["everyHop", "fewest"] {
        let record = rehearse(&asking(document("lagging-group"), json!({"nodeRolls": node_rolls}))).await.record;
        record.assert_outcome("Upgraded");
        assert_eq!(moves(&record, "ng-a"), ["g1.24", "1.25", "g1.25"]);
    }
}

#[tokio::test]
async fn a_refusal_for_another_reason_stands_after_the_levelling() {
    let refusal =
        json!({"error": {"action": "eks:UpdateClusterVersion", "code": "InvalidRequestException", "times": 99}});
    let record =
        rehearse(&asking(with_fault(document("lagging-group"), refusal), json!({"nodeRolls": "fewest"}))).await.record;
    record.assert_outcome("Failed");
    assert_eq!((record.codes()[0], record.writes.len()), ("update-refused", 3));
}

#[tokio::test]
async fn a_control_plane_in_a_stack_is_never_asked_to_leave_its_groups_behind() {
    let keys = json!({"targetVersion": "1.36", "nodeRolls": "fewest"});
    let record =
        rehearse(&with_fault(asking(document("stack-shared-parameter"), keys), json!({"strictNodeLag": true})))
            .await
            .record;
    record.assert_outcome("Upgraded");
    assert!(record.codes().contains(&"nodes-levelled"));
}

#[tokio::test]
async fn what_ends_on_a_later_hop_blocks_the_first() {
    for node_rolls in ["everyHop", "fewest"] {
        let record = rehearse(&plain(json!({
            "request": {"cluster": "shop", "targetVersion": "1.33", "nodeRolls": node_rolls},
            "cluster": {"name": "shop", "version": "1.31"},
            "nodegroups": [{"nodegroupName": "old", "amiType": "AL2_x86_64"}],
        })))
        .await
        .record;
        assert!(record.finding("image-unavailable").contains("nodegroup/old"));
        assert_eq!(record.writes, []);
    }
}

#[tokio::test]
async fn the_checks_run_again_before_each_hop() {
    let record = rehearse(&document("insight-for-the-next-hop")).await.record;
    record.assert_outcome("Blocked");
    assert_eq!(
        (moves(&record, "general"), &record.result["toVersion"]),
        (vec!["1.35".into(), "g1.35".into()], &json!("1.35"))
    );
}

#[tokio::test]
#[ignore = "a sweep"]
async fn a_run_that_eks_sends_back_survives_an_abort_after_any_write() {
    let quick = json!({"controlPlane": 60, "nodegroupSetup": 30, "node": 30});
    let mut document = asking(document("fewest-rolls-refused"), json!({"targetVersion": "1.35"}));
    document["seconds"] = quick;
    Stage::abort_after_each_write(&document, |record| assert_eq!(moves(record, "general"), EVERY_HOP[..4])).await;
}
