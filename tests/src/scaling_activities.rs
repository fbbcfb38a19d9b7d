//! What Auto Scaling does by itself while a self-managed group rolls. The simulator objects to any node that it takes undrained.

use serde_json::{Value, json};

use crate::harness::{Inspect, blocked_early, document, rehearse, upgraded, with_fault};

const TERMINATE: &str = "autoscaling:TerminateInstanceInAutoScalingGroup";

fn with_group(key: &str, value: Value) -> Value {
    let mut document = document("self-managed-group");
    document["autoScalingGroups"][0][key] = value;
    document
}

fn with_hook(transition: &str, mut hook: Value) -> Value {
    hook["LifecycleTransition"] = format!("autoscaling:EC2_INSTANCE_{transition}").into();
    with_group("LifecycleHooks", json!([hook]))
}

fn refreshed_at(second: u64) -> Value {
    let call = json!({"second": second, "action": "autoscaling:StartInstanceRefresh", "input": {"AutoScalingGroupName": "workers"}});
    with_fault(document("self-managed-group"), json!({"outsideCall": call}))
}

#[tokio::test]
async fn protected_instances_are_drained_and_replaced_with_a_warning() {
    let record = upgraded(&with_group("NewInstancesProtectedFromScaleIn", json!(true))).await;
    assert!(record.finding("scale-in-protected").contains("like any other"));
    assert_eq!(record.objects("Node").len(), 3);
}

#[tokio::test]
async fn instances_that_protection_keeps_beyond_the_desired_size_block() {
    let document = with_group("Instances", vec![json!({"ProtectedFromScaleIn": true}); 5].into());
    assert!(blocked_early(&document, "group-unsupported").await.contains("scale-in protection"));
}

#[tokio::test]
#[ignore = "a sweep"]
async fn a_launch_hook_is_waited_for_however_many_batches_it_holds_up() {
    let record =
        upgraded(&with_hook("LAUNCHING", json!({"HeartbeatTimeout": 7_200, "DefaultResult": "CONTINUE"}))).await;
    assert!(record.seconds > 3 * 7_200);
}

#[tokio::test]
#[ignore = "a sweep"]
async fn a_launch_hook_that_abandons_every_instance_costs_no_old_node() {
    let record = rehearse(&with_hook("LAUNCHING", json!({"HeartbeatTimeout": 1_200}))).await.record;
    assert!(record.finding("nodes-did-not-join").contains("lifecycle hook"));
    let old =
        record.objects("Node").into_iter().filter(|node| node["status"]["nodeInfo"]["kubeletVersion"] == "v1.34.4");
    assert_eq!(old.count(), 3);
}

#[tokio::test]
async fn a_termination_hook_holds_up_nothing() {
    let plain = upgraded(&document("self-managed-group")).await.seconds;
    assert!(upgraded(&with_hook("TERMINATING", json!({}))).await.seconds <= plain + 60);
}

#[tokio::test]
async fn a_scaling_policy_does_not_take_the_spare_node() {
    let record = upgraded(&with_group("ScalingPolicies", json!([{"PolicyType": "TargetTrackingScaling"}]))).await;
    let first = |action| record.accepted().into_iter().find(|write| write.action == action).unwrap().second;
    assert!(
        first("autoscaling:ResumeProcesses") - first("autoscaling:SuspendProcesses") > 900,
        "the policy had time to act"
    );
}

#[tokio::test]
async fn an_instance_refresh_that_is_running_is_waited_for() {
    let record = upgraded(&refreshed_at(0)).await;
    assert!(record.finding("instance-refresh").contains("is replacing nodes"));
    assert!(record.accepted().into_iter().find(|write| write.action == "ec2:RunInstances").unwrap().second > 600);
}

#[tokio::test]
#[ignore = "a sweep"]
async fn an_instance_refresh_that_starts_during_the_roll_waits_for_its_end() {
    let plain = upgraded(&document("self-managed-group")).await;
    let first_termination = plain.accepted().into_iter().find(|write| write.action == TERMINATE).unwrap().second;
    let record = upgraded(&refreshed_at(first_termination + 10)).await;
    assert!(record.finding("instance-refresh").contains("was paused for the roll"));
}
