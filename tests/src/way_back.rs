//! The smaller ways back, and what a result says of them.

use serde_json::{Value, json};

use crate::{
    applications::{breaking, rolled, shop},
    harness::{Inspect, Stage, asking, document, quick, rehearse, with_fault},
    rollback::{rollback, state},
};

const OLD_CNI: &str = "v1.21.2-eksbuild.2";
const BAD_CNI: &str = "v1.22.1-eksbuild.2";

fn with_bad_cni() -> Value {
    let versions = json!({"vpc-cni": {"1.34": [OLD_CNI], "1.35": [BAD_CNI, OLD_CNI]}});
    let addons = json!([{"addonName": "vpc-cni", "addonVersion": OLD_CNI, "configurationValues": "{\"a\": 1}"}]);
    with_fault(quick(json!({"addons": addons, "addonVersions": versions})), json!({"crashLoop": {"tag": BAD_CNI}}))
}

fn nodes_only() -> Value {
    rollback(json!({"targetVersion": "current"}))
}

#[tokio::test]
async fn a_managed_add_on_that_crashes_is_put_back_once_whatever_befalls_the_call() {
    let call = "eks:UpdateAddon";
    for fault in [
        json!({"ignoreTokens": false}),
        json!({"killed": {"action": call, "after": 1}}),
        json!({"error": {"action": call, "code": "ResourceInUseException", "after": 1, "times": 2}}),
    ] {
        let record =
            rehearse(&with_fault(with_fault(with_bad_cni(), fault), json!({"ignoreTokens": true}))).await.record;
        record.assert_outcome("Failed");
        let versions: Vec<_> = record.calls(call).iter().map(|input| &input["addonVersion"]).collect();
        assert_eq!((versions, rolled(&record).len()), (vec![&json!(BAD_CNI), &json!(OLD_CNI)], 0));
        assert!(record.result["summary"].as_str().unwrap().contains("Undone: addon/vpc-cni"), "{}", record.result);
    }
}

/// EKS calls the update a success, and the CNI's pods crash afterwards.
pub(crate) fn cni_fails_its_health_check() -> Value {
    let mut document = with_bad_cni();
    document["faults"] = json!([{"crashLoop": {"tag": BAD_CNI}}, {"callsAddonsHealthy": true}]);
    document
}

#[tokio::test]
async fn so_is_one_that_eks_called_healthy() {
    let record = rehearse(&cni_fails_its_health_check()).await.record;
    assert_eq!((record.codes()[0], &record.world["addons"][0]["addonVersion"]), ("health-worse", &json!(OLD_CNI)));
}

#[tokio::test]
async fn where_that_failed_a_request_may_name_the_earlier_version() {
    let denied = json!({"error": {"action": "eks:UpdateAddon", "code": "AccessDeniedException", "after": 1}});
    let mut stage = Stage::new(&with_fault(with_bad_cni(), denied)).await;
    assert!(stage.run().await.finding("rollout-failed").contains("could not be put back"));
    let named = stage.ask(json!({"cluster": "shop", "targetVersion": "1.35", "addons": {"vpc-cni": OLD_CNI}})).await;
    named.assert_outcome("Upgraded");
    assert_eq!(named.world["addons"][0]["addonVersion"], OLD_CNI);
}

#[tokio::test]
async fn the_rollback_that_a_broken_workload_is_offered_cures_it() {
    let mut stage = Stage::new(&breaking(shop())).await;
    let failed = stage.run().await;
    assert!(failed.finding("workload-unavailable").contains("` or `stepup rollback shop --nodes-only --stack"));
    let back = stage.ask(nodes_only()).await;
    back.assert_outcome("RolledBack");
    assert_eq!((rolled(&back), &back.result["toVersion"]), (vec!["small"], &json!("1.35")));
    assert_eq!(back.result["availability"]["after"], json!({"ready": 2, "wanted": 2}));
}

#[tokio::test]
async fn a_patch_is_undone_once_and_no_schedule_repeats_it() {
    let current = json!({"cluster": "shop", "targetVersion": "current"});
    let groups = json!([{"nodegroupName": "general", "releaseVersion": "1.34.2-20260610"}]);
    let mut stage = Stage::new(&quick(json!({"request": current, "nodegroups": groups}))).await;
    let before = stage.ask(nodes_only()).await;
    assert!(before.finding("rollback-impossible").contains("no run that changed"));
    stage.run().await.assert_outcome("Upgraded");
    assert_eq!(state(&stage.ask(nodes_only()).await), state(&before));
    let again = stage.ask(nodes_only()).await;
    assert_eq!((&again.result["outcome"], again.writes.len()), (&json!("RolledBack"), 0));
    assert!(stage.tick(current).await.finding("hop-rolled-back").contains("only a person"));
    stage.run().await.assert_outcome("Upgraded");
}

#[tokio::test]
async fn only_the_last_run_is_undone_even_if_it_was_aborted() {
    let to = |release| json!({"cluster": "shop", "targetVersion": "current", "nodegroups": {"general": {"releaseVersion": release}}});
    let [old, first, second] = ["1.34.2-20260610", "1.34.7-20260902", "1.34.9-20261101"];
    let groups = json!([{"nodegroupName": "general", "releaseVersion": old}]);
    let mut stage = Stage::new(&quick(json!({"request": to(second), "nodegroups": groups}))).await;
    stage.ask(to(first)).await.assert_outcome("Upgraded");
    let run = stage.start();
    stage.run_through("Wait while nodes roll").await;
    stage.runner.abort(run);
    assert_eq!(stage.ask(nodes_only()).await.world["nodegroups"][0]["releaseVersion"], first);
}

#[tokio::test]
async fn a_rollback_of_nodes_resumes_as_one() {
    let fault =
        json!({"error": {"action": "eks:UpdateNodegroupVersion", "code": "InvalidRequestException", "after": 1}});
    let refused = Stage::upgraded(&with_fault(quick(json!({})), fault)).await.ask(nodes_only()).await;
    assert!(refused.finding("resume").contains(r#""targetVersion":"current""#), "{}", refused.result);
}

/// A freeze begins after the upgrade, and a person rolls back in it.
pub(crate) fn in_a_freeze(does: &str) -> Value {
    let policy = json!({"freezes": [{"from": "2026-12-01T10:00:00Z", "until": "2026-12-03T00:00:00Z"}]});
    let person = json!({"does": does, "second": 7_200, "request": rollback(json!({})), "reason": "checkout is down"});
    quick(json!({"parameters": {"/eks-stepup/policy/shop": policy.to_string()}, "people": [person]}))
}

#[tokio::test]
async fn only_an_approvers_word_takes_a_rollback_through_a_freeze() {
    let [waited, hurried] =
        [rehearse(&in_a_freeze("start")).await.record, rehearse(&in_a_freeze("startNow")).await.record];
    hurried.assert_outcome("RolledBack");
    assert!(waited.seconds > 86_400 && hurried.seconds < 9_000, "{} {}", waited.seconds, hurried.seconds);
    assert!(hurried.finding("calendar-overridden").contains("checkout is down"));
}

#[tokio::test]
async fn a_rollback_that_would_be_blocked_is_not_offered() {
    for (name, obstacle) in [("bottlerocket-stack", r#""stacks": "bypass""#), ("fargate-lags", "nodes of fargate")] {
        let record = rehearse(&document(name)).await.record;
        assert!(record.finding("rollback-impossible").contains(obstacle), "{}", record.result);
        assert!(!record.codes().contains(&"rollback-available"));
    }
    let dry_run = rehearse(&asking(quick(json!({})), json!({"dryRun": true}))).await.record;
    assert!(!dry_run.finding("rollback-available").contains("stepup rollback"));
}

#[tokio::test]
async fn an_offer_says_when_a_freeze_would_keep_the_rollback_waiting() {
    let mut document = breaking(shop());
    assert!(!rehearse(&document).await.record.finding("workload-unavailable").contains("--now"));
    let policy = json!({"window": {"hours": "09:00-09:10", "allowOverrun": true}});
    document["parameters"] = json!({"/eks-stepup/policy/shop": policy.to_string()});
    assert!(rehearse(&document).await.record.finding("workload-unavailable").contains("adds `--now --reason TEXT`"));
}
