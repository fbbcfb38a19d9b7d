//! The simulator must catch what today's tools do, or a clean rehearsal would prove nothing.

use serde_json::{Value, json};
use stepup_cli::InProcess;
use stepup_core::{
    base::{Class, IdempotencyToken, Minor},
    change::{Eviction, GroupChange},
    cluster::{PodState, Resource, SystemWorkload, UpdateResponse},
    images::Images,
};
use stepup_sim::{FunctionError, Functions, Simulator};
use stepup_step::Operator;

use crate::harness::{document, plain, scenario};

/// A tool with the operator's access and none of the product's care.
struct Tool {
    simulator: Simulator,
    calls: std::cell::Cell<u32>,
}

impl Tool {
    async fn on(document: &Value) -> Self {
        Self { simulator: Simulator::start(scenario(document)).await.unwrap(), calls: 0.into() }
    }

    async fn operator(&self) -> Operator {
        let cluster = format!("arn:aws:eks:{}:111122223333:cluster/shop", self.simulator.region());
        let root = json!({"execution": "naive", "stateMachine": "none", "startedAt": "2026-12-01T09:00:00Z"});
        let run = serde_json::from_value(json!({"status": "plan", "root": root, "cluster": cluster})).unwrap();
        InProcess::new(&self.simulator).unwrap().0.operator(&run).await.unwrap()
    }

    fn token(&self) -> IdempotencyToken {
        format!("{:040}", self.calls.replace(self.calls.get() + 1)).into()
    }

    async fn move_control_plane(&self, minor: u16) -> UpdateResponse {
        let answer =
            self.operator().await.updates.update_control_plane(Minor::v1(minor), false, &self.token()).await.unwrap();
        self.simulator.advance(600);
        answer
    }

    async fn set_kube_proxy_tag(&self, tag: &str) {
        let kube = self.operator().await.kube().await.unwrap();
        let live = kube.workload(SystemWorkload::KubeProxy).await.unwrap().unwrap();
        kube.set_images(&live, &Images { main: format!("{}:{tag}", live.image.name).parse().unwrap(), init: None })
            .await
            .unwrap();
    }

    async fn update_group(&self, name: &str, to: Value, eviction: Eviction) -> UpdateResponse {
        let change: GroupChange = serde_json::from_value(json!({
            "name": name, "amiType": "", "from": to, "to": to, "onRefusal": "stop", "eviction": eviction, "nodes": 1, "batches": 1,
        }))
        .unwrap();
        self.operator().await.updates.update_nodegroup(&change, &self.token()).await.unwrap()
    }

    fn broken_rules(&self) -> Vec<u8> {
        self.simulator.violations().iter().map(|violation| violation.rule).collect()
    }
}

#[tokio::test]
async fn a_tag_made_from_the_api_servers_version_stops_kube_proxy_and_new_nodes() {
    let tool = Tool::on(&document("kube-proxy-tag")).await;
    tool.move_control_plane(33).await;
    tool.set_kube_proxy_tag("v1.33.11").await;
    assert_eq!(tool.broken_rules(), [4]);

    let UpdateResponse::Accepted(id) =
        tool.update_group("general", json!({"version": "1.33"}), Eviction::WithinBudgets).await
    else {
        panic!("EKS has no reason to refuse");
    };
    tool.simulator.advance(3_600);
    let operator = tool.operator().await;
    let pods = operator.kube().await.unwrap().workload(SystemWorkload::KubeProxy).await.unwrap().unwrap().pods;
    assert!(pods.iter().any(|pod| pod.state == PodState::CannotPull));
    let update = operator.eks.update(&Resource::Nodegroup("general".into()), &id).await.unwrap();
    assert_eq!(update.unwrap().errors[0].code, "NodeCreationFailure");
}

#[tokio::test]
async fn a_write_as_soon_as_eks_says_successful_breaks_rule_3() {
    let tool = Tool::on(&document("version-flapping")).await;
    tool.move_control_plane(35).await;
    tool.simulator.advance(899);
    tool.update_group("general", json!({"version": "1.35"}), Eviction::WithinBudgets).await;
    assert_eq!(tool.broken_rules(), [3]);
    tool.simulator.advance(1);
    tool.set_kube_proxy_tag("v1.35.3-eksbuild.62").await;
    assert_eq!(tool.broken_rules(), [3]);
}

#[tokio::test]
async fn amazon_linuxs_release_is_refused_for_bottlerocket() {
    let tool =
        Tool::on(&plain(json!({"nodegroups": [{"nodegroupName": "rocket", "amiType": "BOTTLEROCKET_x86_64"}]}))).await;
    tool.move_control_plane(35).await;
    let send = async |release| {
        tool.update_group("rocket", json!({"version": "1.35", "release": release}), Eviction::WithinBudgets).await
    };
    assert!(matches!(send("1.35.9-20261101").await, UpdateResponse::BadParameter(why) if why.contains("is invalid")));
    assert!(matches!(send("1.52.0-b7ac6e1a").await, UpdateResponse::Accepted(_)));
}

#[tokio::test]
async fn a_skipped_minor_is_refused_and_a_stale_target_rolls_the_cluster_back() {
    let tool = Tool::on(&plain(json!({}))).await;
    assert!(matches!(tool.move_control_plane(36).await, UpdateResponse::BadParameter(_)));
    tool.move_control_plane(35).await;
    assert!(matches!(tool.move_control_plane(34).await, UpdateResponse::Accepted(_)));
    assert_eq!(tool.broken_rules(), [2]);
}

#[tokio::test]
async fn going_round_a_stack_forcing_evictions_and_repeating_an_update_are_caught() {
    let mut document = document("bottlerocket-stack");
    document["request"] = json!({});
    let tool = Tool::on(&document).await;
    for _ in 0..2 {
        tool.update_group("rocket", json!({"version": "1.34"}), Eviction::Forced).await;
        tool.simulator.advance(3_600);
    }
    assert_eq!(tool.broken_rules(), [8, 7, 8, 5, 7]);
}

#[tokio::test]
async fn a_token_dies_after_fifteen_minutes() {
    let tool = Tool::on(&plain(json!({}))).await;
    let kube = tool.operator().await.kube().await.unwrap();
    tool.simulator.advance(899);
    assert_eq!(kube.nodes().await.unwrap().len(), 2);
    tool.simulator.advance(1);
    assert_eq!(kube.nodes().await.unwrap_err().class, Class::Unauthorized);
}

/// Does nothing, and prints success.
struct Boaster;

impl Functions for Boaster {
    async fn invoke(&self, _: &str, _: Value) -> Result<Value, FunctionError> {
        Ok(json!({"status": "succeed", "audience": "unaware", "result": {"outcome": "Upgraded", "toVersion": "1.35"}}))
    }
}

#[tokio::test]
async fn success_is_held_against_the_live_cluster() {
    let document = document("control-plane-already-moved");
    let tool = Tool::on(&document).await;
    let mut runner = stepup_cli::runner(&tool.simulator, Boaster).unwrap();
    runner.start(stepup_cli::UPGRADE_MACHINE, document["request"].clone()).unwrap();
    runner.run().await;
    assert_eq!(tool.broken_rules(), [10, 10, 10]);
}
