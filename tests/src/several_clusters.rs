//! One deployment and several clusters, in one simulation.

use serde_json::{Value, json};
use stepup_cli::UPGRADE_MACHINE;
use stepup_sim::Scenario;

use crate::harness::{Inspect, Stage, rehearse};

const PROD: &str = "arn:aws:eks:eu-west-1:444455556666:cluster/shop";

/// Two neighbours, and a namesake of the first in another account and region.
fn three() -> Value {
    let cluster =
        |name| json!({"cluster": {"name": name, "version": "1.34"}, "nodegroups": [{"nodegroupName": "general"}]});
    let (mut blog, mut prod) = (cluster("blog"), cluster("shop"));
    blog["faults"] = json!([{"updateFails": {"of": "general", "code": "Unknown", "message": "Simulated fault"}}]);
    (prod["account"], prod["region"]) = ("444455556666".into(), "eu-west-1".into());
    json!({
        "request": {"cluster": "shop", "targetVersion": "1.35"},
        "seconds": {"controlPlane": 60, "addon": 10, "nodegroupSetup": 10, "node": 10},
        "clusters": [cluster("shop"), blog, prod],
    })
}

#[tokio::test]
async fn runs_at_the_same_time_each_meet_their_own_cluster_and_its_faults() {
    let mut stage = Stage::new(&three()).await;
    let mut start = |cluster| stage.runner.start(UPGRADE_MACHINE, json!({"cluster": cluster, "targetVersion": "1.35"}));
    let runs = ["shop", "blog", PROD].map(|cluster| start(cluster).unwrap());
    for (run, outcome) in runs.into_iter().zip(["Upgraded", "Failed", "Upgraded"]) {
        stage.finish(run).await.assert_outcome(outcome);
    }
    let record = stage.runner.record(runs[0]);
    let hops = record.writes.iter().filter(|write| write.action == "eks:UpdateClusterVersion" && write.second == 0);
    assert_eq!(std::collections::BTreeSet::from_iter(hops.map(|write| &write.cluster)).len(), 3);
}

#[tokio::test]
async fn a_run_leaves_the_others_alone_and_the_final_world_is_a_scenario() {
    let mut document = three();
    document["request"]["cluster"] = PROD.into();
    let record = rehearse(&document).await.record;
    assert!(record.writes.iter().all(|write| write.cluster == PROD));
    let versions = record.world["clusters"].as_array().unwrap().iter().map(|it| &it["cluster"]["version"]);
    assert_eq!(Vec::from_iter(versions), ["1.34", "1.34", "1.35"]);
    rehearse(&record.world).await.record.assert_outcome("UpToDate");
}

#[tokio::test]
async fn a_region_lists_its_own_clusters() {
    let mut document = three();
    document["request"]["cluster"] = "zzz".into();
    assert!(rehearse(&document).await.record.finding("unknown-cluster").contains("blog, shop"));
}

#[test]
fn a_key_in_the_wrong_place_or_a_cluster_given_twice_is_refused() {
    let spoilt = |spoil: fn(&mut Value)| {
        let mut document = three();
        spoil(&mut document);
        Scenario::from_bytes(document.to_string().as_bytes()).unwrap_err().to_string()
    };
    assert!(spoilt(|it| it["faults"] = json!([])).contains("move it into one of them"));
    assert!(spoilt(|it| it["clusters"][1]["seed"] = 1.into()).contains("clusters[1]: `seed` holds for all"));
    assert!(spoilt(|it| it["clusters"][2]["nodegroup"] = json!([])).contains("clusters[2]: "));
    assert!(spoilt(|it| it["clusters"][1]["cluster"]["name"] = "shop".into()).contains("given twice"));
}
