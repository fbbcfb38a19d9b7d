//! Reaching a private endpoint through a relay, or from its VPC.

use serde_json::{Value, json};

use crate::harness::{Inspect, asking, blocked_early, quick, rehearse, upgraded, with_fault};

fn private(mut overrides: Value) -> Value {
    overrides["cluster"] =
        json!({"name": "shop", "version": "1.34", "resourcesVpcConfig": {"endpointPublicAccess": false}});
    quick(overrides)
}

pub(crate) fn relayed() -> Value {
    private(json!({"relay": true}))
}

#[tokio::test]
async fn a_relay_that_is_waking_is_waited_for_and_shows_a_stale_api_server() {
    let document = with_fault(relayed(), json!({"relayInactive": {"seconds": 300}}));
    let rehearsal = rehearse(&with_fault(document, json!({"staleApiServer": {"servers": 3, "seconds": 400}}))).await;
    rehearsal.record.assert_outcome("Upgraded");
    let [hop, next] = [0, 1].map(|index| rehearsal.record.writes[index].second);
    assert!(hop >= 300 && next >= hop + 500, "{hop} {next}");
    assert!(!format!("{:?}", rehearsal.steps).contains("k8s-aws-v1"));
}

#[tokio::test]
async fn a_page_that_lambda_cannot_carry_is_asked_for_again_in_halves() {
    let template = json!({"metadata": {"annotations": {"padding": "x".repeat(200_000)}}});
    let heavy = json!({"kind": "Deployment", "metadata": {"name": "heavy", "namespace": "shop"}, "spec": {"replicas": 35, "template": template}});
    let document = asking(private(json!({"relay": true, "kubernetes": [heavy]})), json!({"dryRun": true}));
    let record = rehearse(&document).await.record;
    record.assert_outcome("Planned");
    assert!(record.finding("no-budget").contains("shop/heavy"));
}

#[tokio::test]
async fn only_the_policy_can_name_a_relay_and_only_one_that_the_roles_may_invoke() {
    let record = rehearse(&asking(relayed(), json!({"relay": "stepup-relay-shop"}))).await.record;
    assert_eq!(record.codes(), ["unknown-key"]);
    let stranger =
        private(json!({"relay": true, "parameters": {"/eks-stepup/policy/shop": r#"{"relay": "payroll"}"#}}));
    assert!(blocked_early(&stranger, "access-denied").await.contains("the relay payroll"));
}

#[tokio::test]
async fn a_deployment_reaches_a_private_endpoint_from_its_own_vpc_alone() {
    let deployed_in =
        |subnet| private(json!({"deployment": {"parameters": {"SubnetIds": subnet, "SecurityGroupIds": "sg-01"}}}));
    upgraded(&deployed_in("subnet-0a000000000000001")).await;
    assert!(blocked_early(&deployed_in("subnet-0fffffffffffffff1"), "cluster-unreachable").await.contains("relay"));
}
