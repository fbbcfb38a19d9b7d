//! Holding Karpenter's and Auto Mode's nodes until their turn, and releasing them in steps.

use serde_json::{Value, json};
use stepup_cli::{InProcess, Rehearsal};
use stepup_sim::{FunctionError, Functions, Record, Simulator};

use crate::harness::{
    Inspect, Stage, asking, blocked_early, document, project, rehearse, scenario, upgraded, with_fault,
};

pub(crate) const HELD: &str = "eks-stepup/held";
const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";

/// Five nodes in one pool, with no soak.
pub(crate) fn cluster() -> Value {
    asking(the_guides(), json!({"soakMinutes": null, "publishVersions": null}))
}

fn the_guides() -> Value {
    let text = std::fs::read_to_string(project("infra/examples/terraform-and-karpenter.yaml")).unwrap();
    serde_saphyr::from_str(&text).unwrap()
}

pub(crate) fn object<'a>(document: &'a mut Value, kind: &str) -> &'a mut Value {
    document["kubernetes"].as_array_mut().unwrap().iter_mut().find(|it| it["kind"] == kind).unwrap()
}

pub(crate) fn pool_nodes(record: &Record) -> Vec<&Value> {
    record
        .objects("Node")
        .into_iter()
        .filter(|it| it["metadata"]["labels"]["karpenter.sh/nodepool"].is_string())
        .collect()
}

/// The names of those that the scenario began with or added.
pub(crate) fn first_nodes(record: &Record) -> Vec<&str> {
    let names = pool_nodes(record).into_iter().map(|it| it["metadata"]["name"].as_str().unwrap());
    names.filter(|name| !name.starts_with("ip-")).collect()
}

pub(crate) fn marked(record: &Record, annotation: &str) -> usize {
    pool_nodes(record).iter().filter(|it| it["metadata"]["annotations"][annotation] == "true").count()
}

/// The second of each write that took the hold off a node.
fn releases(record: &Record) -> Vec<u64> {
    let is_release = |input: &Value| input["body"]["metadata"]["annotations"].get(HELD) == Some(&Value::Null);
    record.accepted().into_iter().filter(|write| is_release(&write.input)).map(|write| write.second).collect()
}

fn with_budgets(mut document: Value, budgets: Value) -> Value {
    object(&mut document, "NodePool")["spec"]["disruption"]["budgets"] = budgets;
    document
}

pub(crate) fn scale_out(second: u64, name: &str, pool: &str) -> Value {
    let manifest = json!({"kind": "Node", "metadata": {"name": name, "labels": {"karpenter.sh/nodepool": pool}}});
    json!({"outsideApply": {"second": second, "manifest": manifest}})
}

/// It fires while the second step is under way.
fn with_alarm(document: Value) -> Value {
    with_fault(document, json!({"alarmChanges": {"second": 2_000, "name": "checkout-errors", "state": "ALARM"}}))
}

#[tokio::test]
async fn one_node_goes_after_the_groups_and_the_rest_in_steps_of_the_budget() {
    for document in [the_guides(), with_fault(cluster(), json!({"releasedRbac": true}))] {
        let record = upgraded(&document).await;
        let releases = releases(&record);
        assert_eq!(Vec::from_iter(releases.chunk_by(|a, b| a == b).map(<[u64]>::len)), [1, 2, 2]);
        assert!(releases[0] >= record.second_of("eks:UpdateNodegroupVersion", "system") + 660);
        assert_eq!((first_nodes(&record).len(), marked(&record, DO_NOT_DISRUPT)), (0, 0));
    }
}

#[tokio::test]
#[ignore = "a sweep"]
async fn a_node_that_joins_on_the_old_image_is_held_too() {
    for second in [300, 640, 850] {
        let soaking = asking(with_fault(cluster(), scale_out(second, "late", "default")), json!({"soakMinutes": 60}));
        let record = upgraded(&soaking).await;
        let created = pool_nodes(&record).into_iter().map(|it| it["metadata"]["creationTimestamp"].as_str().unwrap());
        assert!(created.min().unwrap() > "2026-12-01T10:10", "{second}");
    }
}

#[tokio::test]
#[ignore = "a sweep"]
async fn a_run_stays_awake_for_as_long_as_karpenter_may_launch_old_nodes() {
    let mut document =
        asking(with_fault(cluster(), scale_out(1_380, "late", "default")), json!({"window": {"hours": "09:00-09:25"}}));
    document["seconds"] = json!({"driftLag": 840});
    let record = upgraded(&document).await;
    assert!(pool_nodes(&record).iter().all(|it| it["metadata"]["creationTimestamp"].as_str() > Some("2026-12-02")));
}

#[tokio::test]
async fn a_roll_pauses_when_its_window_closes() {
    let record = upgraded(&asking(cluster(), json!({"window": {"hours": "09:00-09:39"}}))).await;
    let days: Vec<_> = releases(&record).into_iter().map(|second| second / 86_400).collect();
    assert_eq!((days.first(), days.last()), (Some(&0), Some(&1)));
}

#[tokio::test]
async fn a_budgets_schedule_is_waited_for_and_one_that_no_window_meets_blocks() {
    let by_day = with_budgets(cluster(), json!([{"nodes": "0", "schedule": "0 8 * * *", "duration": "10h"}]));
    assert!(releases(&upgraded(&by_day).await)[0] >= 9 * 3_600);
    let finding = blocked_early(&asking(by_day, json!({"window": {"hours": "09:00-17:00"}})), "no-window").await;
    assert!(finding.contains("The budgets of nodepool/default allow no drift in any window"), "{finding}");

    let for_others = with_budgets(cluster(), json!([{"nodes": "0", "reasons": ["Underutilized", "Empty"]}]));
    assert_eq!(first_nodes(&upgraded(&for_others).await), [""; 0]);
}

#[tokio::test]
#[ignore = "a sweep"]
async fn the_hold_stays_after_an_alarm_until_a_run_resumes_or_a_person_cleans_up() {
    let record = rehearse(&with_alarm(cluster())).await.record;
    record.assert_outcome("Blocked");
    assert!(record.result["summary"].as_str().unwrap().contains("stay held until `stepup resume` or `stepup cleanup`"));
    assert!(record.finding("drift-held").contains("does not stop expiry"));
    assert_eq!(marked(&record, HELD), first_nodes(&record).len());

    let later = |request: Value| {
        let calm = json!({"alarmChanges": {"second": 9_000, "name": "checkout-errors", "state": "OK"}});
        let mut document = with_fault(with_alarm(cluster()), calm);
        document["people"] = json!([{"does": "start", "second": 10_000, "request": request}]);
        document
    };
    let resumed = rehearse(&later(json!({"cluster": "shop", "targetVersion": "1.35"}))).await.record;
    assert_eq!((first_nodes(&resumed).len(), marked(&resumed, HELD)), (0, 0));
    assert!(!resumed.codes().contains(&"node-held"));
    let cleaned = rehearse(&later(json!({"cluster": "shop", "cleanup": true}))).await.record;
    assert_eq!((first_nodes(&cleaned).len(), marked(&cleaned, DO_NOT_DISRUPT)), (2, 0));
    let skipping = json!({"cluster": "shop", "targetVersion": "1.35", "nodepools": {"default": {"skip": true}}});
    assert_eq!(marked(&rehearse(&later(skipping)).await.record, HELD), 2);
}

#[tokio::test]
async fn the_cleanup_after_an_abort_keeps_the_hold_and_says_so() {
    let mut stage = Stage::new(&cluster()).await;
    let run = stage.start();
    stage.run_through("Wait for the control plane").await;
    stage.runner.abort(run);
    let record = stage.finish(run).await;
    assert_eq!(marked(&record, HELD), 5);
    assert!(record.notices.iter().any(|notice| notice.email.contains("stay held")), "{:?}", record.subjects());
}

#[tokio::test]
#[ignore = "a sweep"]
async fn a_run_resumes_after_an_abort_at_any_write() {
    let check = |record: &Record| assert_eq!((first_nodes(record).len(), marked(record, DO_NOT_DISRUPT)), (0, 0));
    let mut document = cluster();
    document["seconds"] = json!({"controlPlane": 100, "addon": 30, "nodegroupSetup": 30, "node": 30, "driftLag": 0});
    Stage::abort_after_each_write(&document, check).await;
}

#[tokio::test]
async fn a_hop_that_fails_leaves_no_hold() {
    let failing = with_fault(cluster(), json!({"updateFails": {"code": "Unknown", "message": "No."}}));
    let record = rehearse(&failing).await.record;
    record.assert_outcome("Failed");
    assert_eq!((marked(&record, DO_NOT_DISRUPT), record.codes().contains(&"drift-held")), (0, false));
}

#[tokio::test]
async fn a_workload_that_breaks_on_the_first_node_keeps_the_others_held() {
    let record = rehearse(&with_fault(cluster(), json!({"breaksOnNewNodes": {"workload": "shop/web"}}))).await.record;
    record.assert_outcome("Failed");
    assert!(record.finding("workload-unavailable").contains("shop/web"));
    assert_eq!((releases(&record).len(), marked(&record, HELD)), (1, first_nodes(&record).len()));
}

#[tokio::test]
async fn an_owners_own_mark_stays() {
    let mut document = cluster();
    object(&mut document, "Node")["metadata"]["annotations"] = json!({DO_NOT_DISRUPT: "true"});
    let record = rehearse(&document).await.record;
    record.assert_outcome("Incomplete");
    assert_eq!((first_nodes(&record), marked(&record, DO_NOT_DISRUPT), marked(&record, HELD)), (vec!["k0"], 1, 0));
    assert!(record.result["summary"].as_str().unwrap().contains("1 node is left on an old version: nodepool/default."));
}

#[tokio::test]
#[ignore = "a sweep"]
async fn the_wait_for_a_marked_node_adds_up_over_short_windows() {
    let mut document = asking(cluster(), json!({"window": {"hours": "09:00-09:25"}}));
    object(&mut document, "Node")["metadata"]["annotations"] = json!({DO_NOT_DISRUPT: "true"});
    let record = rehearse(&document).await.record;
    assert_eq!((&record.result["outcome"], record.seconds / 86_400 < 6), (&json!("Incomplete"), true));
}

#[tokio::test]
async fn a_grace_period_gets_a_node_past_its_pod() {
    let mut document = document("karpenter-node-held");
    object(&mut document, "NodePool")["spec"]["template"]["spec"]["terminationGracePeriod"] = "1h".into();
    assert!(!upgraded(&document).await.codes().contains(&"node-held"));
}

#[tokio::test]
async fn a_hold_does_not_stop_expiry() {
    let mut document = with_alarm(cluster());
    object(&mut document, "NodePool")["spec"]["template"]["spec"]["expireAfter"] = "50h".into();
    document["people"] = json!([{"does": "start", "second": 9_000, "request": {"cluster": "shop", "targetVersion": "1.35", "dryRun": true}}]);
    assert_eq!(first_nodes(&rehearse(&document).await.record), [""; 0]);
}

#[tokio::test]
#[ignore = "a sweep"]
async fn a_pool_that_is_left_drifts_by_itself_and_is_reported_with_its_real_times() {
    let record =
        upgraded(&asking(cluster(), json!({"soakMinutes": 600, "nodepools": {"*": {"drift": "leave"}}}))).await;
    assert!(releases(&record).is_empty() && record.finding("drift-begins").contains("whatever the soak"));
    let change =
        record.result["changes"].as_array().unwrap().iter().find(|it| it["resource"] == "nodepool/default").unwrap();
    assert_eq!([&change["startedAt"], &change["endedAt"]], ["2026-12-01T09:17:10Z", "2026-12-01T09:25:30Z"]);
}

#[tokio::test]
async fn auto_modes_pools_are_held_and_a_hook_follows_the_first() {
    let node = |name: &str, pool: &str| json!({"kind": "Node", "metadata": {"name": name, "labels": {"karpenter.sh/nodepool": pool, "eks.amazonaws.com/compute-type": "auto"}}});
    let hooks = json!([{"function": "stepup-hook-smoke", "at": "afterFirstGroup"}]);
    let mut document = asking(cluster(), json!({"hooks": hooks}));
    (document["nodegroups"], document["addons"]) = (json!([]), json!([]));
    document["absentAddons"] = json!(["coredns", "kube-proxy", "vpc-cni"]);
    document["kubernetes"] = json!([node("a", "system"), node("b", "general-purpose")]);
    document["hooks"] = json!({"stepup-hook-smoke": [{"status": "FAILED", "message": "No."}]});
    let record = rehearse(&document).await.record;
    assert_eq!((record.codes()[0], first_nodes(&record).len(), marked(&record, HELD)), ("hook-failed", 1, 1));
}

#[tokio::test]
#[ignore = "a sweep"]
async fn a_pool_that_is_made_or_opened_during_the_run_is_held_and_followed() {
    let pool = |name: &str, nodes: &str| {
        let spec = json!({"template": {"spec": {"nodeClassRef": {"kind": "EC2NodeClass", "name": "default"}}}, "disruption": {"budgets": [{"nodes": nodes}]}});
        json!({"outsideApply": {"second": 200, "manifest": {"kind": "NodePool", "metadata": {"name": name}, "spec": spec}}})
    };
    let made = with_fault(with_fault(cluster(), pool("batch", "1")), scale_out(300, "b0", "batch"));
    let opened = with_fault(with_budgets(cluster(), json!([{"nodes": "0"}])), pool("default", "1"));
    for (document, nodes) in [(made, 6), (opened, 5)] {
        let record = upgraded(&asking(document, json!({"soakMinutes": 20}))).await;
        assert_eq!((releases(&record).len(), first_nodes(&record).len()), (nodes, 0));
        assert!(!record.codes().contains(&"pool-held"));
    }
}

#[tokio::test]
async fn with_fewest_rolls_a_pool_stays_held_across_hops() {
    let far = json!({"targetVersion": "1.36", "approval": null});
    for (rolls, releases_made) in [("fewest", 5), ("everyHop", 10)] {
        let record = upgraded(&asking(asking(cluster(), far.clone()), json!({"nodeRolls": rolls}))).await;
        assert_eq!(releases(&record).len(), releases_made, "{rolls}");
    }
}

#[tokio::test]
async fn an_option_that_means_nothing_for_a_pool_is_invalid() {
    for (keys, says) in [
        (json!({"nodegroups": {"default": {"force": true}}}), "`force` means nothing for nodepool/default"),
        (json!({"nodegroups": {"default": {"image": "ami-0123"}}}), "`image` means nothing for nodepool/default"),
        (json!({"nodegroups": {"fargate": {"releaseVersion": "1"}}}), "`releaseVersion` means nothing for fargate"),
        (json!({"nodepools": {"default": {"skip": true, "pin": "move"}}}), "a skipped pool is left alone"),
        (json!({"nodepools": {"system": {"drift": "hold"}}}), "has no NodePool \"system\""),
        (json!({"nodepools": {"default": {"drift": "pause"}}}), "hold"),
    ] {
        let record = rehearse(&asking(cluster(), keys)).await.record;
        record.assert_outcome("Invalid");
        assert!(record.result["summary"].as_str().unwrap().contains(says), "{}", record.result["summary"]);
    }
}

/// The handlers, told of a request with these keys and not of the real one, which the simulator judges them by.
struct Misled(InProcess, Value);

impl Functions for Misled {
    async fn invoke(&self, name: &str, mut payload: Value) -> Result<Value, FunctionError> {
        if let Some(request) = payload.get_mut("request").and_then(Value::as_object_mut) {
            request.extend(self.1.as_object().unwrap().clone());
        }
        self.0.invoke(name, payload).await
    }
}

#[tokio::test]
#[ignore = "a sweep"]
async fn the_simulator_tells_of_a_node_that_goes_at_the_wrong_time() {
    let unheld = json!({"nodepools": {"*": {"drift": "leave"}}});
    let freeze = json!({"freezes": [{"from": "2026-12-01T09:30:00Z", "until": "2026-12-02"}]});
    for (document, keys, says) in [
        (the_guides(), unheld, "k0 was replaced during the soak"),
        (the_guides(), json!({"soakMinutes": 0}), "the update of system began during the soak"),
        (
            asking(cluster(), json!({"window": {"hours": "09:00-09:30"}})),
            json!({"window": null}),
            "was released outside the window",
        ),
        (asking(cluster(), freeze), json!({"freezes": null}), "was released in a freeze"),
        (with_alarm(cluster()), json!({"alarms": null}), "was released with an alarm firing"),
    ] {
        let simulator = Simulator::start(scenario(&document)).await.unwrap();
        let mut runner = stepup_cli::runner(&simulator, Misled(InProcess::new(&simulator).unwrap(), keys)).unwrap();
        let broken = Rehearsal::on(&simulator, &mut runner, &scenario(&document)).await.unwrap().record.violations;
        assert!(broken.iter().any(|it| it.rule == 12 && it.message.contains(says)), "{says}: {broken:?}");
    }
}
