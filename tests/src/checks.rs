//! The checks, through the whole state machine. A waived blocker shows that what it warned of is real.

use serde_json::{Value, json};

use crate::harness::{Inspect, asking, document, plain, rehearse, with_fault};

#[tokio::test]
async fn an_ordinary_cluster_passes_with_nothing_to_be_told_but_its_stale_source() {
    let web = json!({"affinity": {"podAntiAffinity": {}}, "containers": [{"image": "web", "readinessProbe": {}}]});
    let hook = json!({"name": "hook.example", "clientConfig": {"service": {"namespace": "default", "name": "web"}}});
    let joining = json!({"name": "new", "creationTimestamp": "2026-12-01T08:59:00Z", "labels": {"eks.amazonaws.com/nodegroup": "general"}});
    let record = rehearse(&asking(plain(json!({
        "insights": [{"insightStatus": {"status": "PASSING"}}, {"category": "MISCONFIGURATION", "insightStatus": {"status": "ERROR"}}],
        "kubernetes": [
            {"kind": "Deployment", "metadata": {"name": "web"}, "spec": {"replicas": 2, "template": {"spec": web}}},
            {"kind": "PodDisruptionBudget", "metadata": {"name": "web"}, "spec": {"minAvailable": "50%", "selector": {"matchLabels": {"app": "web"}}}},
            {"kind": "Service", "metadata": {"name": "web"}, "spec": {"selector": {"app": "web"}}},
            {"kind": "ValidatingWebhookConfiguration", "metadata": {"name": "web"}, "webhooks": [hook]},
            {"kind": "Node", "metadata": joining, "status": {"conditions": [{"type": "Ready", "status": "False"}]}},
        ],
    })), json!({"dryRun": true})))
    .await
    .record;
    record.assert_outcome("Planned");
    assert_eq!((record.codes(), record.seconds), (vec!["source-stale", "rollback-available"], 0));
}

#[tokio::test]
async fn every_blocker_is_in_the_first_result() {
    let record = rehearse(&document("everything-at-once")).await.record;
    let blockers = record.result["findings"].as_array().unwrap().iter().filter(|it| it["severity"] == "blocker");
    let mut codes: Vec<_> = blockers.map(|it| it["code"].as_str().unwrap()).collect();
    codes.dedup();
    assert_eq!(
        codes,
        ["permission-missing", "node-breaker", "webhook-down", "check-unreadable", "surge-exceeds-quota"]
    );
    assert_eq!(record.writes, []);
}

#[tokio::test]
async fn an_insight_is_waived_by_its_id_until_the_waiver_expires() {
    for (id, until, outcome) in [
        ("5f2b7c1e", "2026-12-01", "Upgraded"),
        ("5f2b7c1e", "2026-11-30", "Blocked"),
        ("9d0a44c3", "2026-12-01", "Blocked"),
    ] {
        let waive = json!({"waive": [{"code": "upgrade-insight", "resource": id, "until": until}]});
        let record = rehearse(&asking(document("insight-stays-red"), waive)).await.record;
        record.assert_outcome(outcome);
        assert!(record.finding("upgrade-insight").contains("kube-state-metrics at 2026-11-11T08:00:00Z (20 days ago)"));
        assert!(record.writes.iter().all(|write| write.input.get("force").is_none()));
    }
}

#[tokio::test]
async fn insights_are_judged_as_they_are_after_the_refresh() {
    for (before, after, outcome) in [("PASSING", "ERROR", "Blocked"), ("ERROR", "PASSING", "Planned")] {
        let insight =
            json!({"insightStatus": {"status": before}, "afterRefresh": [{"insightStatus": {"status": after}}]});
        let document = plain(json!({"insights": [insight], "seconds": {"insightsRefresh": 200}}));
        rehearse(&asking(document, json!({"dryRun": true}))).await.record.assert_outcome(outcome);
    }
    let endless = rehearse(&plain(json!({"seconds": {"insightsRefresh": 9_999}}))).await.record;
    assert!(endless.finding("check-unreadable").contains("did not end within 20m"));
}

#[tokio::test]
async fn a_check_that_cannot_read_blocks_until_that_source_is_waived() {
    for (action, code, source) in [
        ("eks:StartInsightsRefresh", "AccessDeniedException", "insights-refresh"),
        ("eks:DescribeInsightsRefresh", "AccessDeniedException", "insights-refresh"),
        ("eks:ListInsights", "AccessDeniedException", "insights"),
        ("ec2:DescribeSubnets", "UnauthorizedOperation", "subnets"),
        ("ec2:DescribeInstances", "UnauthorizedOperation", "quotas"),
        ("servicequotas:GetServiceQuota", "NoSuchResourceException", "quotas"),
        ("iam:SimulatePrincipalPolicy", "AccessDenied", "operator-policy"),
    ] {
        let document = with_fault(plain(json!({})), json!({"error": {"action": action, "code": code, "times": 999}}));
        let blocked = rehearse(&document).await.record;
        assert_eq!(
            (blocked.codes()[0], &blocked.result["findings"][0]["resource"]),
            ("check-unreadable", &json!(source))
        );
        assert_eq!(blocked.writes, []);
        let waived = json!({"dryRun": true, "waive": [{"code": "check-unreadable", "resource": source}]});
        rehearse(&asking(document, waived)).await.record.assert_outcome("Planned");
    }
}

#[tokio::test]
async fn a_throttled_check_is_tried_again() {
    let throttled = json!({"error": {"action": "ec2:DescribeSubnets", "code": "RequestLimitExceeded", "times": 4}});
    rehearse(&asking(with_fault(plain(json!({})), throttled), json!({"dryRun": true})))
        .await
        .record
        .assert_outcome("Planned");
}

#[tokio::test]
async fn what_a_blocker_warns_of_happens_when_it_is_waived() {
    let tight_quota = plain(json!({"quotas": {"L-1216C47A": {"limit": 10}}}));
    let subnets = ["a", "b", "c"].map(|id| json!({"SubnetId": id, "AvailableIpAddressCount": 1}));
    let tight_subnets = plain(json!({
        "cluster": {"name": "shop", "version": "1.34", "resourcesVpcConfig": {"subnetIds": ["x", "y"]}},
        "nodegroups": [{"nodegroupName": "general", "subnets": ["a", "b", "c"]}],
        "subnets": subnets,
    }));
    for (document, waive, sequel) in [
        (document("subnets-full"), json!(["subnet-full", "subnet-missing"]), "update-refused"),
        (document("budget-blocks-the-run"), json!("budget-blocks-drain"), "eviction-blocked"),
        (document("corefile-lacks-ready"), json!("corefile-incompatible"), "update-failed"),
        (document("coredns-needs-a-rule"), json!("addon-needs-rule"), "rollout-failed"),
        (tight_quota, json!("surge-exceeds-quota"), "update-failed"),
        (tight_subnets, json!("surge-exceeds-addresses"), "update-failed"),
    ] {
        rehearse(&document).await.record.assert_outcome("Blocked");
        let record = rehearse(&asking(document, json!({"waive": waive}))).await.record;
        record.assert_outcome("Failed");
        assert!(record.codes().contains(&sequel), "{waive}: {:?}", record.codes());
        assert!(record.writes.iter().filter(|write| !write.accepted).count() <= 1, "a refusal was retried");
    }
}

#[tokio::test]
async fn trouble_that_lasts_blocks_after_five_minutes() {
    let mut document = document("trouble-passes");
    document["faults"] = Value::Array(Vec::new());
    let record = rehearse(&document).await.record;
    assert_eq!((record.seconds, record.codes()[0], &record.writes), (300, "resource-unhealthy", &vec![]));
}

#[tokio::test]
async fn groups_roll_in_turn_where_a_budget_or_the_quota_demands_it() {
    for (name, together, later) in [("budget-shared", ["a", "c"], "b"), ("quota-is-tight", ["a", "b"], "c")] {
        let record = rehearse(&document(name)).await.record;
        record.assert_outcome("Upgraded");
        let start = |group| record.second_of("eks:UpdateNodegroupVersion", group);
        assert_eq!(start(together[0]), start(together[1]), "{name}");
        assert!(start(later) >= start(together[0]) + 180 + 2 * 240, "{name}");
    }
}

#[tokio::test]
async fn a_stack_that_the_operator_may_not_update_blocks_before_the_control_plane_moves() {
    let denied = json!({"error": {"action": "cloudformation:CreateChangeSet", "code": "AccessDenied", "times": 99}});
    let record = rehearse(&with_fault(document("bottlerocket-stack"), denied)).await.record;
    assert!(record.finding("permission-missing").contains("StackNames"));
    assert_eq!(record.writes, []);
}
