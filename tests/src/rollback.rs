//! The way back.

use serde_json::{Value, json};
use stepup_cli::UPGRADE_MACHINE;
use stepup_sim::Record;

use crate::harness::{Inspect, Stage, asking, document, quick, rehearse, with_fault};

pub(crate) fn rollback(keys: Value) -> Value {
    asking(json!({"request": {"cluster": "shop", "targetVersion": "previous", "rollback": true}}), keys)["request"]
        .take()
}

impl Stage {
    pub(crate) async fn upgraded(document: &Value) -> Self {
        let mut stage = Self::new(document).await;
        stage.run().await.assert_outcome("Upgraded");
        stage
    }

    /// The record of one more run, with its own writes alone.
    pub(crate) async fn ask(&mut self, request: Value) -> Record {
        let earlier = self.simulator.writes().len();
        let run = self.runner.start(UPGRADE_MACHINE, request).unwrap();
        let mut record = self.finish(run).await;
        record.writes.drain(..earlier);
        record
    }

    pub(crate) async fn tick(&mut self, request: Value) -> Record {
        self.runner.deliver(
            "start",
            json!({"scheduleArn": "nightly", "scheduledTime": self.simulator.now(), "request": request}),
        );
        self.runner.run().await;
        self.runner.record(self.runner.runs().pop().unwrap())
    }
}

/// Every version and image.
pub(crate) fn state(record: &Record) -> Value {
    let each = |list: &str, keys: [&str; 2]| -> Value {
        record.world[list].as_array().unwrap().iter().map(|it| json!(keys.map(|key| &it[key]))).collect()
    };
    let mut kubelets: Vec<_> = record
        .objects("Node")
        .iter()
        .map(|it| it["status"]["nodeInfo"]["kubeletVersion"].as_str().unwrap().get(..5))
        .collect();
    kubelets.sort_unstable();
    json!([
        record.world["cluster"]["version"],
        each("nodegroups", ["version", "releaseVersion"]),
        each("addons", ["addonName", "addonVersion"]),
        each("autoScalingGroups", ["LaunchTemplate", "DesiredCapacity"]),
        record.kube_proxy(),
        kubelets,
    ])
}

#[tokio::test]
async fn a_run_that_an_alarm_stopped_gives_the_command_and_the_rollback_ends_where_it_began() {
    let mut stage = Stage::new(&document("alarm-then-rollback")).await;
    let before = stage.ask(json!({"cluster": "shop", "targetVersion": "1.35", "dryRun": true})).await;
    assert!(before.finding("rollback-available").contains("For seven days after its hop to 1.35"));
    let stopped = stage.run().await;
    stopped.assert_outcome("Blocked");
    assert!(
        stopped.result["summary"].as_str().unwrap().contains("To roll back: stepup rollback shop --stack eks-stepup")
    );
    assert!(stopped.finding("rollback-available").contains("deadline is 2026-12-08T09:00:00Z"));

    let back = stage.ask(rollback(json!({}))).await;
    back.assert_outcome("RolledBack");
    assert_eq!(state(&back), state(&before));
    let mut order: Vec<_> =
        back.result["changes"].as_array().unwrap().iter().map(|it| &it["resource"].as_str().unwrap()[..4]).collect();
    order.dedup();
    assert_eq!(order, ["node", "daem", "addo", "cont"]);
    assert_eq!(stage.ask(rollback(json!({}))).await.writes, []);
}

#[tokio::test]
#[ignore = "a sweep"]
async fn a_rollback_that_is_aborted_after_any_write_is_finished_by_the_next() {
    let versions = json!({"coredns": {"1.34": ["v1.13.2-eksbuild.19"], "1.35": ["v1.14.3-eksbuild.11"]}});
    let document = quick(json!({"addons": [{"addonName": "coredns"}], "addonVersions": versions}));
    let whole = Stage::upgraded(&document).await.ask(rollback(json!({}))).await;
    for writes in 1..=whole.writes.len() {
        let mut stage = Stage::upgraded(&document).await;
        let (earlier, first) =
            (stage.simulator.writes().len(), stage.runner.start(UPGRADE_MACHINE, rollback(json!({}))).unwrap());
        while stage.simulator.writes().len() < earlier + writes {
            stage.runner.step().await;
        }
        stage.runner.abort(first);
        let record = stage.ask(rollback(json!({}))).await;
        record.assert_outcome("RolledBack");
        assert_eq!(state(&record), state(&whole), "after {writes}");
    }
}

#[tokio::test]
async fn an_add_on_version_that_only_the_older_cluster_takes_comes_last() {
    let versions = json!({"1.34": ["v1.13.2-eksbuild.19"], "1.35": ["v1.14.3-eksbuild.11"]});
    let document = quick(json!({"addons": [{"addonName": "coredns"}], "addonVersions": {"coredns": versions}}));
    let record = Stage::upgraded(&document).await.ask(rollback(json!({}))).await;
    record.assert_outcome("RolledBack");
    let last = record.accepted().pop().unwrap();
    assert_eq!((last.action.as_str(), &last.input["addonVersion"]), ("eks:UpdateAddon", &json!("v1.13.2-eksbuild.19")));
}

#[tokio::test]
#[ignore = "a sweep"]
async fn whatever_cannot_go_back_blocks_before_any_write() {
    let insight = json!({"id": "apis", "name": "API usage", "category": "ROLLBACK_READINESS", "insightStatus": {"status": "ERROR"}});
    let extended =
        json!([{"clusterVersion": "1.35"}, {"clusterVersion": "1.34", "endOfStandardSupportDate": "2026-01-01"}]);
    let standard = json!({"name": "shop", "version": "1.34", "upgradePolicy": {"supportType": "STANDARD"}});
    for (document, days, keys, expected) in [
        (quick(json!({})), 7, json!({}), "its seven days ended"),
        (quick(json!({})), 6, json!({"window": {"days": "Fri"}}), "turn would come at"),
        (quick(json!({})), 0, json!({"nodegroups": {"general": {"skip": true}}}), "the request skips it"),
        (quick(json!({})), 0, json!({"addons": {"kube-proxy": "keep"}}), "kube-proxy cannot go back"),
        (quick(json!({"insights": [insight]})), 0, json!({}), "rollback insight apis"),
        (quick(json!({"clusterVersions": extended, "cluster": standard})), 0, json!({}), "upgrade policy to EXTENDED"),
        (document("fargate-lags"), 0, json!({}), "nodes of fargate"),
        (document("bottlerocket-stack"), 0, json!({}), r#""stacks": "bypass""#),
    ] {
        let mut stage = Stage::upgraded(&document).await;
        stage.simulator.advance(days * 86_400);
        let record = stage.ask(rollback(keys)).await;
        record.assert_outcome("Blocked");
        assert!(record.result["summary"].as_str().unwrap().contains(expected), "{}", record.result["summary"]);
        assert_eq!(record.writes, []);
    }
    let never_upgraded = rehearse(&quick(json!({"request": rollback(json!({}))}))).await.record;
    assert!(never_upgraded.result["summary"].to_string().contains("did not reach 1.34 by an upgrade"));
}

#[tokio::test]
async fn a_stack_is_bypassed_and_an_insight_overridden_only_when_asked() {
    let mut document = document("bottlerocket-stack");
    document["insights"] = json!([{"category": "ROLLBACK_READINESS", "insightStatus": {"status": "UNKNOWN"}}]);
    let record =
        Stage::upgraded(&document).await.ask(rollback(json!({"stacks": "bypass", "waive": "rollback-insight"}))).await;
    record.assert_outcome("RolledBack");
    assert_eq!(record.calls("eks:UpdateClusterVersion")[0]["force"], true);
}

#[tokio::test]
async fn only_the_previous_version_and_only_with_the_flag_means_a_rollback() {
    for keys in [
        json!({"rollback": false}),
        json!({"targetVersion": "next"}),
        json!({"targetVersion": "1.32"}),
        json!({"targetVersion": "1.35"}),
    ] {
        rehearse(&quick(json!({"request": rollback(keys)}))).await.record.assert_outcome("Invalid");
    }
}

#[tokio::test]
async fn a_schedule_neither_rolls_back_nor_repeats_the_hop_until_a_person_has_made_it() {
    let to = |target: &str| json!({"cluster": "shop", "targetVersion": target});
    let mut stage = Stage::upgraded(&quick(json!({}))).await;
    stage.tick(rollback(json!({}))).await.assert_outcome("Invalid");
    stage.ask(rollback(json!({}))).await.assert_outcome("RolledBack");
    for (target, outcome) in [("next", "UpToDate"), ("1.35", "Blocked")] {
        let record = stage.tick(to(target)).await;
        record.assert_outcome(outcome);
        assert!(record.finding("hop-rolled-back").contains("only a person"));
    }
    stage.run().await.assert_outcome("Upgraded");
    let onward = stage.tick(to("next")).await;
    assert_eq!(onward.result["toVersion"], "1.36");
    assert!(onward.finding("rollback-forfeited").contains("gives up the way back to 1.34"));
}

#[tokio::test]
async fn a_schedule_does_not_undo_a_rollback_that_stopped_half_way() {
    let mut stage = Stage::upgraded(&quick(json!({}))).await;
    let run = stage.runner.start(UPGRADE_MACHINE, rollback(json!({}))).unwrap();
    stage.run_through("Check the cluster again").await;
    stage.runner.abort(run);
    let record = stage.tick(json!({"cluster": "shop", "targetVersion": "current"})).await;
    assert_eq!((&record.result["outcome"], record.codes()[0]), (&json!("Blocked"), "hop-rolled-back"));
}

#[tokio::test]
async fn a_person_lifts_the_bar_even_with_nothing_to_upgrade() {
    let mut stage = Stage::upgraded(&with_fault(quick(json!({})), json!({"refusesDowngrades": true}))).await;
    let current = json!({"cluster": "shop", "targetVersion": "current"});
    let refused = stage.ask(rollback(json!({}))).await;
    assert_eq!((refused.codes()[0], refused.accepted().len()), ("update-refused", 0));
    stage.tick(current.clone()).await.assert_outcome("Blocked");
    stage.run().await.assert_outcome("UpToDate");
    stage.tick(current).await.assert_outcome("UpToDate");
}

#[tokio::test]
async fn a_node_that_appears_during_a_rollback_holds_the_control_plane() {
    let status =
        json!({"nodeInfo": {"kubeletVersion": "v1.35.1"}, "conditions": [{"type": "Ready", "status": "True"}]});
    let node = json!({"kind": "Node", "metadata": {"name": "late"}, "status": status});
    let second = rehearse(&quick(json!({}))).await.record.seconds + 30;
    let document = quick(json!({"faults": [{"outsideApply": {"second": second, "manifest": node}}]}));
    let record = Stage::upgraded(&document).await.ask(rollback(json!({"waive": "rollback-insight"}))).await;
    assert!(record.finding("version-skew").contains("late") && record.result["toVersion"] == "1.35");
}

#[tokio::test]
async fn an_image_whose_rollout_was_aborted_is_still_known_to_a_second_rollback() {
    let mut stage = Stage::new(&quick(json!({}))).await;
    let before = stage.ask(json!({"cluster": "shop", "targetVersion": "1.35", "dryRun": true})).await;
    for (request, writes) in [(json!({"cluster": "shop", "targetVersion": "1.35"}), 2), (rollback(json!({})), 3)] {
        let run = stage.runner.start(UPGRADE_MACHINE, request).unwrap();
        while stage.simulator.writes().len() < writes {
            stage.runner.step().await;
        }
        stage.runner.abort(run);
    }
    let record = stage.ask(rollback(json!({}))).await;
    record.assert_outcome("RolledBack");
    assert_eq!(state(&record), state(&before));
}

#[tokio::test]
async fn an_empty_group_goes_back_to_an_image_whose_kubelet_nothing_had_shown() {
    let mut document = document("self-managed-group");
    document["request"]["nodegroups"] = json!({"workers": {"image": "ami-0d000000000000035"}});
    document["autoScalingGroups"][0]["DesiredCapacity"] = 0.into();
    document["autoScalingGroups"][0]["Tags"] = json!([{"Key": "kubernetes.io/cluster/shop", "Value": "owned"}]);
    document["images"][0]["Name"] = "golden-7".into();
    document["images"][0]["kubeletVersion"] = "v1.33.4".into();
    document["kubernetes"] = json!([]);
    let back = Stage::upgraded(&document).await.ask(rollback(json!({}))).await;
    back.assert_outcome("RolledBack");
    assert_eq!(back.world["autoScalingGroups"][0]["LaunchTemplate"]["Version"], "1");
}
