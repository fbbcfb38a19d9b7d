//! Moving the pins of EC2NodeClasses, forward and back.

use serde_json::{Value, json};
use stepup_sim::Record;

use crate::{
    harness::{Inspect, Stage, asking, blocked_early, rehearse, upgraded, with_fault},
    karpenter::{cluster, first_nodes, marked, object, pool_nodes},
};

const PARAMETER: &str = "/eks-stepup/versions/shop/karpenter/image";

/// A monthly patch of a class that no tool deploys.
fn patching(terms: Value) -> Value {
    let mut document = asking(cluster(), json!({"targetVersion": "current", "nodepools": {"*": {"pin": "move"}}}));
    *object(&mut document, "EC2NodeClass") =
        json!({"kind": "EC2NodeClass", "metadata": {"name": "default"}, "spec": {"amiSelectorTerms": terms}});
    let image = |id: &str, version: &str, date: &str| {
        let name = format!("amazon-eks-node-al2023-x86_64-standard-{version}-v{}", date.replace('-', ""));
        json!({"ImageId": id, "Name": name, "OwnerId": "602401143452", "CreationDate": format!("{date}T00:00:00Z")})
    };
    document["images"] = json!([
        image("ami-0a", "1.34", "2026-08-01"),
        image("ami-0b", "1.34", "2026-11-01"),
        image("ami-0young", "1.34", "2026-11-30"),
        image("ami-0c", "1.35", "2026-11-01"),
        image("ami-0d", "1.36", "2026-11-01"),
        {"ImageId": "ami-0own", "Name": "golden"},
    ]);
    document["parameters"] = json!({PARAMETER: "ami-0a"});
    document
}

fn by_alias() -> Value {
    patching(json!([{"alias": "al2023@v20260902"}]))
}

fn terms(record: &Record) -> &Value {
    &record.object("EC2NodeClass", "default")["spec"]["amiSelectorTerms"]
}

fn images(record: &Record) -> Vec<&str> {
    let mut all: Vec<_> =
        record.objects("NodeClaim").iter().map(|it| it["status"]["imageID"].as_str().unwrap()).collect();
    all.dedup();
    all
}

fn summary(record: &Record) -> &str {
    record.result["summary"].as_str().unwrap()
}

/// Upgrades, and then starts `request`.
async fn then(document: &Value, request: Value) -> Record {
    let mut stage = Stage::new(document).await;
    stage.run().await.assert_outcome("Upgraded");
    let second = stage.runner.start(stepup_cli::UPGRADE_MACHINE, request).unwrap();
    stage.finish(second).await
}

#[tokio::test]
async fn each_kind_of_pin_moves_to_the_newest_image_that_is_old_enough() {
    for (from, to) in [
        (json!({"alias": "al2023@v20260902"}), json!({"alias": "al2023@v20261101"})),
        (json!({"alias": "bottlerocket@v1.50.0"}), json!({"alias": "bottlerocket@v1.52.0"})),
        (json!({"id": "ami-0a"}), json!({"id": "ami-0b"})),
    ] {
        let record = upgraded(&patching(json!([from]))).await;
        assert_eq!((terms(&record), first_nodes(&record).len()), (&json!([to]), 0));
        let value = to.as_object().unwrap().values().next().unwrap();
        assert!(record.result["versions"]["ec2nodeclass/default"].as_object().unwrap().values().any(|it| it == value));
    }
}

#[tokio::test]
async fn an_id_moves_on_every_hop() {
    let record = upgraded(&asking(patching(json!([{"id": "ami-0a"}])), json!({"targetVersion": "1.36"}))).await;
    assert_eq!((terms(&record), images(&record)), (&json!([{"id": "ami-0d"}]), vec!["ami-0d"]));
}

#[tokio::test]
async fn an_alias_that_the_target_lacks_is_moved_past() {
    let record =
        upgraded(&asking(patching(json!([{"alias": "al2023@v20240101"}])), json!({"targetVersion": "1.35"}))).await;
    assert_eq!(terms(&record), &json!([{"alias": "al2023@v20261101"}]));
}

#[tokio::test]
async fn a_denied_image_is_passed_over_and_blocks_a_hop_that_would_bring_it() {
    let record = rehearse(&asking(by_alias(), json!({"denyImages": ["v20261101"]}))).await.record;
    record.assert_outcome("UpToDate");
    assert!(record.finding("image-passed-over").contains("al2023@v20261101 is in `denyImages`"));
    let finding = blocked_early(&asking(cluster(), json!({"denyImages": ["v20260902"]})), "image-unavailable").await;
    assert!(finding.contains("al2023@v20261101 in the source that Argo CD deploys"), "{finding}");
}

#[tokio::test]
async fn a_class_that_a_tool_deploys_is_never_written_but_its_parameter_is() {
    let moving = json!({"targetVersion": "current", "nodepools": {"*": {"pin": "move"}}});
    let record = rehearse(&asking(cluster(), moving)).await.record;
    assert_eq!(
        record.source_updates(),
        ["ec2nodeclass/default argo-cd spec.amiSelectorTerms[0].alias=al2023@v20261101"]
    );
    assert!(record.writes.is_empty() && !summary(&record).contains("up to date"), "{}", summary(&record));
    assert!(summary(&record).ends_with("5 nodes are left on an old image: nodepool/default."));

    let mut document = patching(json!([{"ssmParameter": PARAMETER}]));
    object(&mut document, "EC2NodeClass")["metadata"]["labels"] = json!({"kustomize.toolkit.fluxcd.io/name": "pools"});
    let record = upgraded(&document).await;
    assert_eq!((&record.world["parameters"][PARAMETER], images(&record)), (&json!("ami-0b"), vec!["ami-0b"]));
}

#[tokio::test]
async fn a_stale_image_is_named_although_no_pin_may_move() {
    for term in [
        json!({"alias": "al2023@v20260902"}),
        json!({"id": "ami-0a"}),
        json!({"name": "amazon-eks-node-*-1.34-v20260801"}),
    ] {
        let record = rehearse(&asking(patching(json!([term])), json!({"nodepools": null}))).await.record;
        record.assert_outcome("UpToDate");
        assert!(record.finding("image-stale").contains("the recommended image for 1.34 is"), "{term}");
    }
    let fresh = asking(patching(json!([{"alias": "al2023@v20261101"}])), json!({"nodepools": null}));
    assert!(summary(&rehearse(&fresh).await.record).starts_with("shop is up to date"));
}

#[tokio::test]
async fn a_roll_that_the_owner_has_caused_is_held_and_followed() {
    let commit = |second: u64, id: &str| {
        let manifest = json!({"kind": "EC2NodeClass", "metadata": {"name": "default"}, "spec": {"amiSelectorTerms": [{"id": id}]}});
        json!({"outsideApply": {"second": second, "manifest": manifest}})
    };
    let pinned = asking(patching(json!([{"id": "ami-0a"}])), json!({"nodepools": null}));
    let during = with_fault(asking(pinned.clone(), json!({"targetVersion": "1.35"})), commit(900, "ami-0c"));
    let record = upgraded(&during).await;
    assert_eq!((images(&record), record.codes().contains(&"pool-held")), (vec!["ami-0c"], false));

    let mut before = with_fault(pinned, commit(0, "ami-0b"));
    before["people"] = json!([{"does": "start", "second": 60, "request": before["request"]}]);
    let record = rehearse(&before).await.record;
    assert_eq!((images(&record), first_nodes(&record).len()), (vec!["ami-0b"], 0));
}

#[tokio::test]
async fn a_pin_that_one_node_does_not_prove_is_put_back() {
    let never_joins = json!({"neverJoins": {"image": "ami-0b"}});
    let breaks = json!({"breaksOnNewNodes": {"workload": "shop/web"}});
    for (fault, code) in [(never_joins, "nodes-did-not-join"), (breaks, "workload-unavailable")] {
        let record = rehearse(&with_fault(patching(json!([{"id": "ami-0a"}])), fault)).await.record;
        record.assert_outcome("Failed");
        assert_eq!((record.codes()[0], terms(&record)), (code, &json!([{"id": "ami-0a"}])));
        assert_eq!(
            (&record.result["changes"][0]["status"], record.result.get("sourceUpdates")),
            (&json!("undone"), None)
        );
        assert!(first_nodes(&record).len() >= 4);
    }
}

#[tokio::test]
async fn an_unproven_pin_goes_back_however_the_run_ends() {
    let by_parameter = |people: Value, request: Value| {
        let mut document = asking(patching(json!([{"ssmParameter": PARAMETER}])), request);
        (document["people"], document["seconds"]) = (people, json!({"driftLag": 540}));
        document
    };
    let aborted = by_parameter(json!([{"does": "abort", "second": 80}]), json!({}));
    let stopped_asleep =
        by_parameter(json!([{"does": "stop", "second": 5_000}]), json!({"window": {"hours": "09:00-09:12"}}));
    let mut resumed = with_fault(aborted.clone(), json!({"neverJoins": {"image": "ami-0b"}}));
    resumed["people"]
        .as_array_mut()
        .unwrap()
        .push(json!({"does": "start", "second": 90, "request": aborted["request"]}));
    resumed["deliveries"] = json!([{"event": {"id": "first", "request": aborted["request"]}}]);
    let killed = with_fault(aborted.clone(), json!({"killed": {"action": "ssm:PutParameter", "after": 1}}));
    for (index, document) in [aborted, stopped_asleep, resumed, killed].iter().enumerate() {
        let record = rehearse(document).await.record;
        let parameter = &record.world["parameters"][PARAMETER];
        assert_eq!(
            (parameter, first_nodes(&record).len(), marked(&record, "eks-stepup/held")),
            (&json!("ami-0a"), 5, 0),
            "{index}"
        );
    }
}

#[tokio::test]
async fn the_cleanup_after_an_abort_puts_a_classs_own_terms_back() {
    let mut document = patching(json!([{"id": "ami-0a"}]));
    (document["people"], document["seconds"]) = (json!([{"does": "abort", "second": 80}]), json!({"driftLag": 540}));
    let record = rehearse(&document).await.record;
    let patches =
        record.accepted().into_iter().filter(|write| write.input["body"]["spec"]["amiSelectorTerms"].is_array());
    assert_eq!((patches.count(), terms(&record)), (2, &json!([{"id": "ami-0a"}])));
}

#[tokio::test]
async fn a_pin_stays_while_no_node_is_free_to_prove_another() {
    let mut document = asking(patching(json!([{"id": "ami-0a"}])), json!({"targetVersion": "1.36"}));
    object(&mut document, "PodDisruptionBudget")["spec"]["maxUnavailable"] = 0.into();
    let record = rehearse(&document).await.record;
    record.assert_outcome("Incomplete");
    assert_eq!((terms(&record), record.codes().contains(&"changed-meanwhile")), (&json!([{"id": "ami-0a"}]), false));
}

#[tokio::test]
async fn a_term_that_stays_does_not_pass_for_the_one_that_moves() {
    let for_arm = "/eks-stepup/versions/shop/karpenter/arm";
    let mut document = patching(json!([{"ssmParameter": PARAMETER}, {"ssmParameter": for_arm}]));
    document["parameters"][for_arm] = "ami-0arm".into();
    let image = json!({"ImageId": "ami-0arm", "Name": "amazon-eks-node-al2023-arm64-standard-1.34-v20261101", "Architecture": "arm64"});
    document["images"].as_array_mut().unwrap().push(image);
    assert_eq!(images(&upgraded(&document).await), ["ami-0b"]);
}

#[tokio::test]
async fn a_pin_that_an_unknown_tool_puts_back_fails_the_run_before_any_node_goes() {
    let record = rehearse(&with_fault(by_alias(), json!({"revertsEdits": true}))).await.record;
    assert!(record.finding("changed-meanwhile").contains("put the new value in its source"));
    assert_eq!((first_nodes(&record).len(), marked(&record, "eks-stepup/held")), (5, 0));
}

#[tokio::test]
async fn what_keeps_a_pin_from_moving_is_found_before_any_write() {
    let finding = blocked_early(&with_fault(by_alias(), json!({"releasedRbac": true})), "access-denied").await;
    assert!(finding.contains("may not list NodeClaims"));
    let unknown = asking(patching(json!([{"id": "ami-0own"}])), json!({"targetVersion": "1.35"}));
    assert!(blocked_early(&unknown, "image-unavailable").await.contains("golden, is not from a known publisher"));

    let named = json!({"nodepools": {"default": {"pin": "move"}}});
    let record = rehearse(&asking(patching(json!([{"alias": "al2023@latest"}])), named.clone())).await.record;
    assert!(record.finding("invalid-request").contains("follows the latest release by itself"));
    let record = rehearse(&asking(with_second_pool(by_alias()), named)).await.record;
    assert!(record.finding("invalid-request").contains("would also roll nodepool/batch"));
}

fn with_second_pool(mut document: Value) -> Value {
    let mut pool = object(&mut document, "NodePool").clone();
    pool["metadata"]["name"] = "batch".into();
    let node = json!({"kind": "Node", "metadata": {"name": "b0", "labels": {"karpenter.sh/nodepool": "batch"}}});
    document["kubernetes"].as_array_mut().unwrap().extend([pool, node]);
    document
}

#[tokio::test]
async fn pools_that_share_a_class_are_all_held_before_it_moves() {
    let record = upgraded(&with_second_pool(by_alias())).await;
    let paths: Vec<_> = record.calls("kubernetes:patch").iter().map(|it| it["path"].as_str().unwrap()).collect();
    assert_eq!(paths.iter().position(|path| path.ends_with("ec2nodeclasses/default")), Some(6));
    assert_eq!(first_nodes(&record), [""; 0]);
}

#[tokio::test]
#[ignore = "a sweep"]
async fn a_rollback_takes_a_pool_back_by_its_pin() {
    let back = json!({"cluster": "shop", "targetVersion": "previous", "rollback": true});
    for term in [json!({"alias": "al2023@v20260902"}), json!({"id": "ami-0a"}), json!({"ssmParameter": PARAMETER})] {
        let record = then(&asking(patching(json!([term])), json!({"targetVersion": "1.35"})), back.clone()).await;
        record.assert_outcome("RolledBack");
        assert_eq!((terms(&record), marked(&record, "eks-stepup/held")), (&json!([term]), 0));
        assert!(
            pool_nodes(&record).iter().all(|it| it["status"]["nodeInfo"]["kubeletVersion"].as_str() < Some("v1.35"))
        );
    }
}

#[tokio::test]
async fn a_rollback_pins_a_class_that_no_run_has_moved_only_if_asked() {
    let upgrade =
        asking(patching(json!([{"alias": "al2023@latest"}])), json!({"targetVersion": "1.35", "nodepools": null}));
    let mut back = json!({"cluster": "shop", "targetVersion": "previous", "rollback": true});
    assert!(then(&upgrade, back.clone()).await.finding("rollback-impossible").contains("--move-pins"));
    back["nodepools"] = json!({"*": {"pin": "move"}});
    let record = then(&upgrade, back).await;
    record.assert_outcome("RolledBack");
    assert_eq!(terms(&record), &json!([{"alias": "al2023@latest"}]));
}

#[tokio::test]
async fn a_plan_says_that_a_class_from_git_is_the_owners_to_take_back() {
    let from_git = rehearse(&asking(cluster(), json!({"dryRun": true}))).await;
    assert!(from_git.record.finding("rollback-available").contains("older AMIs in the source of ec2nodeclass/default"));
    let ours = rehearse(&asking(by_alias(), json!({"targetVersion": "1.35", "dryRun": true}))).await;
    assert!(!ours.record.finding("rollback-available").contains("older AMIs"));
}

#[tokio::test]
async fn a_monthly_patch_is_undone_with_its_pin() {
    let record = then(&by_alias(), json!({"cluster": "shop", "targetVersion": "current", "rollback": true})).await;
    record.assert_outcome("RolledBack");
    assert_eq!(terms(&record), &json!([{"alias": "al2023@v20260902"}]));
}

#[tokio::test]
async fn a_rollback_during_the_soak_ends_the_hold_once_karpenter_knows_of_it() {
    let alarm = json!({"alarmChanges": {"second": 1_500, "name": "checkout-errors", "state": "ALARM"}});
    let mut stage = Stage::new(&with_fault(asking(cluster(), json!({"soakMinutes": 60})), alarm)).await;
    stage.run().await.assert_outcome("Blocked");
    let back = json!({"cluster": "shop", "targetVersion": "previous", "rollback": true});
    let second = stage.runner.start(stepup_cli::UPGRADE_MACHINE, back).unwrap();
    let record = stage.finish(second).await;
    record.assert_outcome("RolledBack");
    assert_eq!((first_nodes(&record).len(), marked(&record, "eks-stepup/held")), (5, 0));
}
