//! What changes between a plan and its end.

use serde_json::json;

use crate::harness::{Inspect, asking, plain, quick, rehearse, upgraded, with_fault};

#[tokio::test]
async fn an_upgrade_that_is_tried_again_after_a_rollback_soaks_again() {
    let mut document = asking(quick(json!({})), json!({"soakMinutes": 30}));
    let back = json!({"cluster": "shop", "targetVersion": "previous", "rollback": true});
    document["people"] = json!([
        {"does": "start", "second": 9_000, "request": back},
        {"does": "start", "second": 18_000, "request": document["request"]},
    ]);
    let record = upgraded(&document).await;
    let last = |action| record.accepted().into_iter().rfind(|it| it.action == action).unwrap().second;
    assert!(last("eks:UpdateNodegroupVersion") - last("eks:UpdateClusterVersion") > 1_800);
}

#[tokio::test]
async fn a_waiver_that_expires_blocks_only_if_its_problem_remains() {
    let webhook = json!({"name": "check.example", "clientConfig": {"service": {"namespace": "guard", "name": "hook"}}});
    let metadata = json!({"name": "hook", "namespace": "guard"});
    let document = plain(json!({"kubernetes": [
        {"kind": "ValidatingWebhookConfiguration", "metadata": {"name": "guard"}, "webhooks": [webhook]},
        {"kind": "Service", "metadata": metadata, "spec": {"selector": {"app": "hook"}}},
    ]}));
    let waiver = json!([{"code": "webhook-down", "until": "2026-12-01T09:08:00Z"}]);
    let document = asking(document, json!({"targetVersion": "1.36", "waive": waiver}));
    rehearse(&document).await.record.assert_outcome("Blocked");
    let cure = json!({"outsideApply": {"second": 200, "manifest": {"kind": "DaemonSet", "metadata": metadata}}});
    assert!(!upgraded(&with_fault(document, cure)).await.codes().contains(&"webhook-down"));
}

#[tokio::test]
async fn a_group_that_has_grown_waits_for_room_before_a_freeze() {
    let group = json!({"nodegroupName": "general", "scalingConfig": {"minSize": 0, "maxSize": 50, "desiredSize": 2}});
    let freeze = json!({"freezes": [{"from": "2026-12-01T10:10:00Z", "until": "2026-12-01T14:00:00Z"}]});
    let document = asking(plain(json!({"nodegroups": [group]})), freeze);
    let start = async |document| upgraded(&document).await.second_of("eks:UpdateNodegroupVersion", "general");
    assert!(start(document.clone()).await < 3_600);
    let grows = json!({"groupScales": {"second": 400, "name": "general", "desiredSize": 30}});
    assert!(start(with_fault(document, grows)).await >= 5 * 3_600);
}

#[tokio::test]
async fn someone_elses_rollback_is_told_at_once_with_its_skew() {
    let input = json!({"name": "shop", "version": "1.34"});
    let back = json!({"outsideCall": {"second": 900, "action": "eks:UpdateClusterVersion", "input": input}});
    let record = rehearse(&with_fault(asking(quick(json!({})), json!({"soakMinutes": 600})), back)).await.record;
    record.assert_outcome("Failed");
    let finding = record.finding("changed-meanwhile");
    assert!(finding.contains("rolled the control plane back") && finding.contains("kube-proxy at 1.35"), "{finding}");
    assert!(record.seconds < 1_500 && !record.codes().contains(&"api-servers-disagree"), "{}", record.seconds);
}
