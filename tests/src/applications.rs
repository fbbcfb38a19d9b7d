//! An upgrade is judged by the applications: what breaks stops it, and what only churns does not.

use serde_json::{Value, json};
use stepup_cli::UPGRADE_MACHINE;
use stepup_sim::Record;

use crate::harness::{Inspect, Stage, asking, blocked_early, document, quick, rehearse, upgraded, with_fault};

pub(crate) fn deployment(name: &str, replicas: u32, spec: Value) -> Value {
    json!({"kind": "Deployment", "metadata": {"name": name, "namespace": "shop"}, "spec": {"replicas": replicas, "template": {"spec": spec}}})
}

/// Two groups, with `checkout` on the one that rolls first.
pub(crate) fn shop() -> Value {
    let group = |name, size| json!({"nodegroupName": name, "scalingConfig": {"desiredSize": size}});
    let checkout = deployment("checkout", 2, json!({"nodeSelector": {"eks.amazonaws.com/nodegroup": "small"}}));
    quick(json!({"nodegroups": [group("small", 2), group("big", 4)], "kubernetes": [checkout]}))
}

fn budget(max_unavailable: u32) -> Value {
    let spec = json!({"maxUnavailable": max_unavailable, "selector": {"matchLabels": {"app": "checkout"}}});
    json!({"kind": "PodDisruptionBudget", "metadata": {"name": "checkout", "namespace": "shop"}, "spec": spec})
}

pub(crate) fn breaking(document: Value) -> Value {
    with_fault(document, json!({"breaksOnNewNodes": {"workload": "shop/checkout"}}))
}

/// At `second`, someone deploys this tag of `checkout`. The tag `dies` crashes.
pub(crate) fn deploying(document: Value, second: u64, tag: &str) -> Value {
    let manifest =
        deployment("checkout", 2, json!({"containers": [{"name": "checkout", "image": format!("checkout:{tag}")}]}));
    let document = with_fault(document, json!({"crashLoop": {"tag": "dies"}}));
    with_fault(document, json!({"outsideApply": {"second": second, "manifest": manifest}}))
}

pub(crate) fn rolled(record: &Record) -> Vec<&str> {
    record.calls("eks:UpdateNodegroupVersion").iter().map(|input| input["nodegroupName"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn a_healthy_application_costs_no_time_and_is_in_the_result() {
    let mut empty = shop();
    empty["kubernetes"] = json!([]);
    let (with, without) = (upgraded(&shop()).await, upgraded(&empty).await);
    assert_eq!((with.seconds, with.transitions), (without.seconds, without.transitions));
    let whole = json!({"ready": 2, "wanted": 2});
    let row = json!({"resource": "deployment/shop/checkout", "before": whole, "after": whole, "ignored": false});
    assert_eq!(with.result["availability"], json!({"count": 1, "before": whole, "after": whole, "workloads": [row]}));
}

#[tokio::test]
async fn what_the_new_nodes_break_stops_the_run_with_either_releases_rbac() {
    for is_released in [false, true] {
        let record = rehearse(&with_fault(breaking(shop()), json!({"releasedRbac": is_released}))).await.record;
        record.assert_outcome("Failed");
        assert_eq!(rolled(&record), ["small"]);
        let finding = record.finding("workload-unavailable");
        assert!(finding.contains("now has 0 of 2: 2 crashing. Its pods are unwell only on new nodes."), "{finding}");
        assert_eq!(record.codes().contains(&"check-unreadable"), is_released);
    }
}

#[tokio::test]
async fn a_budget_that_saves_a_broken_application_is_not_blamed() {
    let mut document = breaking(shop());
    document["kubernetes"].as_array_mut().unwrap().push(budget(1));
    let record = rehearse(&document).await.record;
    assert_eq!(record.codes()[..2], ["workload-unavailable", "eviction-blocked"]);
    assert!(record.finding("eviction-blocked").contains("`force` would take the rest down"), "{}", record.result);
}

#[tokio::test]
async fn a_budget_that_is_shut_for_a_moment_stops_nothing() {
    let mut document = shop();
    document["kubernetes"].as_array_mut().unwrap().push(budget(0));
    upgraded(&with_fault(document, json!({"outsideApply": {"second": 200, "manifest": budget(1)}}))).await;
}

#[tokio::test]
async fn the_released_rbac_still_upgrades_and_says_what_it_cannot_see() {
    let record = upgraded(&with_fault(shop(), json!({"releasedRbac": true}))).await;
    assert!(record.finding("check-unreadable").contains("known by their pods alone"));
}

#[tokio::test]
async fn a_second_run_does_not_take_what_the_first_broke_for_normal() {
    let mut stage = Stage::new(&breaking(shop())).await;
    stage.run().await.assert_outcome("Failed");
    for _ in 0..2 {
        let again = stage.run().await;
        again.assert_outcome("Blocked");
        assert!(again.finding("workload-still-unavailable").contains("shop/checkout") && rolled(&again) == ["small"]);
    }
    let waived = json!({"cluster": "shop", "targetVersion": "1.35", "waive": "workload-still-unavailable"});
    let run = stage.runner.start(UPGRADE_MACHINE, waived).unwrap();
    stage.finish(run).await.assert_outcome("Upgraded");
}

#[tokio::test]
async fn nor_does_one_that_follows_an_abort() {
    let mut stage = Stage::new(&breaking(shop())).await;
    let first = stage.start();
    stage.run_through("Wait while nodes roll").await;
    stage.runner.abort(first);
    assert!(stage.run().await.finding("workload-still-unavailable").contains("shop/checkout"));
}

#[tokio::test]
async fn a_policy_may_ignore_workloads_and_forbid_a_request_to() {
    let under = |policy: Value| {
        let mut document = asking(breaking(shop()), json!({"ignoreWorkloads": "shop/check*"}));
        document["parameters"] = json!({"/eks-stepup/policy/shop": policy.to_string()});
        document
    };
    let ignored = upgraded(&under(json!({}))).await;
    assert_eq!(ignored.result["availability"]["workloads"][0]["ignored"], true);
    let refused = rehearse(&under(json!({"allowIgnoreWorkloads": false}))).await.record;
    assert!(refused.finding("policy-limit").contains("shop/check*") && refused.writes.is_empty());
    upgraded(&under(json!({"allowIgnoreWorkloads": false, "ignoreWorkloads": ["shop/check*"]}))).await;
}

#[tokio::test]
async fn a_bad_deploy_stops_the_run_only_if_it_stays() {
    let bad = deploying(shop(), 50, "dies");
    let record = rehearse(&bad).await.record;
    assert!(!record.finding("workload-unavailable").contains("new nodes") && rolled(&record).is_empty());
    upgraded(&deploying(bad, 600, "fixed")).await;
}

#[tokio::test]
async fn what_breaks_while_a_run_sleeps_stops_it_before_the_next_hop() {
    let mut document =
        asking(deploying(shop(), 3_000, "dies"), json!({"targetVersion": "1.36", "approval": "everyHop"}));
    document["people"] = json!([{"does": "approve", "second": 10}, {"does": "approve", "second": 4_000}]);
    let record = rehearse(&document).await.record;
    record.assert_outcome("Failed");
    assert_eq!((record.codes()[0], &record.result["toVersion"]), ("workload-unavailable", &json!("1.35")));
}

#[tokio::test]
async fn a_self_managed_roll_stops_after_the_batch_that_broke_something() {
    let mut document = breaking(document("self-managed-group"));
    document["kubernetes"] = json!([deployment("checkout", 6, json!({}))]);
    let record = rehearse(&document).await.record;
    record.assert_outcome("Failed");
    assert!(
        record.codes().contains(&"workload-unavailable") && record.codes().contains(&"roll-halted"),
        "{}",
        record.result
    );
    let is_old = |node: &&Value| node["status"]["nodeInfo"]["kubeletVersion"].as_str().unwrap().starts_with("v1.34");
    assert!(record.objects("Node").into_iter().filter(is_old).count() > 1);
}

/// With `checkout` broken, or broken and mended, between the last health check and the report.
pub(crate) async fn broken_at_the_very_end(is_mended: bool) -> Value {
    let mut document =
        with_fault(shop(), json!({"taskFails": {"state": "Tidy up", "error": "Lambda.ServiceException", "times": 4}}));
    let last_check =
        rehearse(&document).await.steps.iter().rfind(|step| step.function == "check-health").unwrap().second;
    document = deploying(document, last_check + 1, "dies");
    if is_mended { deploying(document, last_check + 300, "fixed") } else { document }
}

#[tokio::test]
async fn the_last_look_waits_for_a_workload_like_any_other() {
    upgraded(&broken_at_the_very_end(true).await).await;
    let record = rehearse(&broken_at_the_very_end(false).await).await.record;
    assert_eq!((record.codes()[0], rolled(&record).len()), ("workload-unavailable", 2));
}

#[tokio::test]
async fn one_dead_node_is_named_and_the_good_kube_proxy_stays() {
    let node =
        json!({"kind": "Node", "metadata": {"name": "n1", "labels": {"eks.amazonaws.com/nodegroup": "general"}}});
    let mut dead = node.clone();
    dead["status"] = json!({"conditions": [{"type": "Ready", "status": "Unknown"}]});
    let faults = [json!({"outsideApply": {"second": 50, "manifest": dead}})];
    let mut document = quick(json!({"kubernetes": [node], "faults": faults}));
    document["seconds"]["controlPlane"] = 400.into();
    let record = upgraded(&document).await;
    assert!(
        record.finding("node-not-ready").contains("n1") && record.kube_proxy()["image"].to_string().contains(":v1.35")
    );
}

#[tokio::test]
async fn a_fargate_node_whose_job_has_ended_is_not_old() {
    let node = json!({"kind": "Node", "metadata": {"name": "fargate-a", "labels": {"eks.amazonaws.com/compute-type": "fargate"}}});
    let metadata = json!({"name": "report", "ownerReferences": [{"kind": "Job", "name": "report"}]});
    let pod = json!({"kind": "Pod", "metadata": metadata, "spec": {"nodeName": "fargate-a"}, "status": {"phase": "Succeeded"}});
    let record = upgraded(&quick(json!({"kubernetes": [node, pod]}))).await;
    assert_eq!(record.calls("kubernetes:create").len(), 0);
}

/// A webhook that nothing answers, for namespaces with a label that none has.
pub(crate) fn with_dead_injector() -> Value {
    let (selector, service) =
        (json!({"matchLabels": {"inject": "yes"}}), json!({"namespace": "mesh", "name": "injector"}));
    let webhook = json!({"namespaceSelector": selector, "clientConfig": {"service": service}});
    quick(
        json!({"kubernetes": [{"kind": "MutatingWebhookConfiguration", "metadata": {"name": "mesh"}, "webhooks": [webhook]}]}),
    )
}

#[tokio::test]
async fn a_dead_webhook_blocks_only_while_it_may_select_a_namespace() {
    assert!(upgraded(&with_dead_injector()).await.finding("webhook-down").contains("makes none of those"));
    blocked_early(&with_fault(with_dead_injector(), json!({"releasedRbac": true})), "webhook-down").await;
}

#[tokio::test]
async fn what_would_fail_on_the_new_nodes_blocks_before_the_first_write() {
    let labelled = |labels| quick(json!({"nodegroups": [{"nodegroupName": "general", "labels": labels}]}));
    let refused = labelled(json!({"node-role.kubernetes.io/worker": "true"}));
    assert!(blocked_early(&refused, "label-refused").await.contains("node-role.kubernetes.io/worker"));
    assert_eq!(
        rehearse(&asking(refused, json!({"waive": "label-refused"}))).await.record.codes()[0],
        "nodes-did-not-join"
    );

    let mut on_ssd = labelled(json!({"disk": "ssd"}));
    on_ssd["kubernetes"] = json!([deployment("checkout", 2, json!({"nodeSelector": {"disk": "ssd"}}))]);
    upgraded(&on_ssd).await;
    on_ssd["nodegroups"][0]["labels"] = json!({});
    let by_hand = json!({"kind": "Node", "metadata": {"name": "a", "labels": {"eks.amazonaws.com/nodegroup": "general", "disk": "ssd"}}});
    on_ssd["kubernetes"].as_array_mut().unwrap().push(by_hand);
    assert!(blocked_early(&on_ssd, "label-lost").await.contains("shop/checkout"));
    let waived = rehearse(&asking(on_ssd, json!({"waive": "label-lost"}))).await.record;
    assert!(waived.finding("workload-unavailable").contains("2 Pending (0/2 nodes are available"));

    let containers =
        json!({"containers": [{"name": "controller", "image": "public.ecr.aws/karpenter/controller:1.1.1"}]});
    let old =
        json!({"cluster": {"name": "shop", "version": "1.31"}, "kubernetes": [deployment("karpenter", 1, containers)]});
    let finding = blocked_early(&asking(quick(old), json!({"targetVersion": "1.32"})), "controller-unsupported").await;
    assert!(finding.contains("Move it to 1.2 or later"), "{finding}");
}

#[tokio::test]
async fn a_drain_that_fails_names_the_pods_that_come_straight_back() {
    let operator = deployment("operator", 1, json!({"tolerations": [{"operator": "Exists"}]}));
    let fault =
        json!({"updateFails": {"of": "general", "code": "PodEvictionFailure", "message": "Reached max retries"}});
    let record = rehearse(&quick(json!({"kubernetes": [operator], "faults": [fault]}))).await.record;
    assert!(["tolerates-drain", "eviction-blocked"].iter().all(|code| record.finding(code).contains("shop/operator")));
}

#[tokio::test]
async fn an_add_on_keeps_its_major_version_unless_it_is_asked_or_must_move() {
    let [old, patch, new] = ["v3.5.0-eksbuild.1", "v3.7.0-eksbuild.1", "v4.1.0-eksbuild.1"];
    for (listed, choice, expected) in
        [(vec![new, patch, old], None, patch), (vec![new, patch, old], Some("default"), new), (vec![new], None, new)]
    {
        let versions = json!({"agent": {"1.34": [new, patch, old], "1.35": listed}});
        let document =
            quick(json!({"addons": [{"addonName": "agent", "addonVersion": old}], "addonVersions": versions}));
        let record = upgraded(&asking(document, json!({"addons": {"agent": choice}}))).await;
        assert_eq!(record.world["addons"][0]["addonVersion"], expected);
        assert_eq!(record.codes().contains(&"addon-major-kept"), expected == patch);
    }
}

/// Three pods of `owner` on the nodes `n0` to `n2` of a skipped group, each of which gets `change` at `second`.
fn with_pods_of(owner: Value, second: u64, change: impl Fn(usize, Value) -> Vec<Value>) -> Value {
    let mut document = asking(shop(), json!({"nodegroups": {"big": {"skip": true}}}));
    for index in 0..3 {
        let (node, labels) = (format!("n{index}"), json!({"rollouts-pod-template-hash": "5d4f"}));
        let metadata =
            json!({"name": format!("web-{index}"), "namespace": "shop", "labels": labels, "ownerReferences": [owner]});
        let pod = json!({"kind": "Pod", "metadata": metadata, "spec": {"nodeName": node}});
        let node =
            json!({"kind": "Node", "metadata": {"name": node, "labels": {"eks.amazonaws.com/nodegroup": "big"}}});
        document["kubernetes"].as_array_mut().unwrap().extend([node, pod.clone()]);
        for mut fault in change(index, pod) {
            fault.as_object_mut().unwrap().values_mut().for_each(|it| it["second"] = second.into());
            document = with_fault(document, fault);
        }
    }
    document
}

fn unready(mut object: Value) -> Value {
    object["status"] = json!({"conditions": [{"type": "Ready", "status": "False"}]});
    json!({"outsideApply": {"manifest": object}})
}

#[tokio::test]
async fn a_rollout_whose_pods_are_gone_stops_the_run_and_an_operators_workload_is_named() {
    let deleted = |_, pod| vec![json!({"outsideDelete": {"manifest": pod}})];
    let mut document = with_pods_of(json!({"kind": "ReplicaSet", "name": "web-5d4f"}), 50, deleted);
    let metadata = json!({"name": "web-5d4f", "namespace": "shop", "labels": {"rollouts-pod-template-hash": "5d4f"}});
    document["kubernetes"]
        .as_array_mut()
        .unwrap()
        .push(json!({"kind": "ReplicaSet", "metadata": metadata, "spec": {"replicas": 3}}));
    let record = rehearse(&document).await.record;
    assert!(
        record.finding("workload-unavailable").contains("rollout/shop/web had 3 of 3 pods ready and now has 0 of 3")
    );
    assert!(rolled(&record).is_empty());

    let record = upgraded(&with_pods_of(json!({"kind": "Cluster", "name": "web"}), 50, deleted)).await;
    assert!(record.finding("workload-unavailable").contains("now has no pod"));
}

#[tokio::test]
async fn the_last_look_counts_the_pods_of_an_operators_workload() {
    let owned = |second| with_pods_of(json!({"kind": "Cluster", "name": "web"}), second, |_, pod| vec![unready(pod)]);
    let end = upgraded(&owned(9_000)).await.seconds;
    let record = rehearse(&asking(owned(end + 20), json!({"bakeMinutes": 5}))).await.record;
    assert_eq!((&record.result["outcome"], record.codes()[0]), (&json!("Failed"), "workload-unavailable"));
}

#[tokio::test]
async fn a_stateful_pod_that_cannot_leave_a_dead_node_is_excused() {
    let stuck = |index, mut pod: Value| {
        pod["metadata"]["deletionTimestamp"] = "2026-12-01T09:00:50Z".into();
        let node = json!({"kind": "Node", "metadata": {"name": "n0"}});
        if index == 0 { vec![unready(node), unready(pod)] } else { Vec::new() }
    };
    let mut document = with_pods_of(json!({"kind": "StatefulSet", "name": "web"}), 50, stuck);
    document["request"]["nodegroups"] = json!({"*": {"skip": true}});
    let record = upgraded(&document).await;
    assert_eq!(record.result["availability"]["workloads"][0]["after"], json!({"ready": 2, "wanted": 3}));
}

#[tokio::test]
async fn a_job_that_is_tied_to_one_node_blocks_nothing() {
    let labels = json!({"eks.amazonaws.com/nodegroup": "general", "kubernetes.io/hostname": "a"});
    let metadata = json!({"name": "scan", "ownerReferences": [{"kind": "Job", "name": "scan"}]});
    let pod = json!({"kind": "Pod", "metadata": metadata, "spec": {"nodeName": "a", "nodeSelector": {"kubernetes.io/hostname": "a"}}});
    upgraded(&quick(json!({"kubernetes": [{"kind": "Node", "metadata": {"name": "a", "labels": labels}}, pod]}))).await;
}

#[tokio::test]
async fn a_misspelt_workload_is_named_at_once() {
    let record = upgraded(&asking(shop(), json!({"ignoreWorkloads": ["shop/chekout", "shop/*"]}))).await;
    assert!(record.finding("ignore-unused").starts_with("\"shop/chekout\""), "{}", record.finding("ignore-unused"));
    let document = with_fault(shop(), json!({"breaksOnNewNodes": {"workload": "shop/chekout"}}));
    let refusal = stepup_sim::Scenario::from_bytes(document.to_string().as_bytes()).err().unwrap().to_string();
    assert!(refusal.contains("did you mean `shop/checkout`"), "{refusal}");
}
