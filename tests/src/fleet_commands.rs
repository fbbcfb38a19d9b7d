//! The `stepup fleet` commands, against `stepup sim serve`.

use serde_json::{Value, json};

use crate::{
    fleets::{PROD, two_stages, with_fault_in},
    served::Served,
};

#[tokio::test]
async fn list_puts_the_most_urgent_first_and_names_what_it_cannot_read() {
    let offers = json!([
        {"clusterVersion": "1.31", "endOfStandardSupportDate": "2025-11-26", "endOfExtendedSupportDate": "2027-11-26"},
        {"clusterVersion": "1.33", "endOfStandardSupportDate": "2026-12-20", "endOfExtendedSupportDate": "2027-12-20"},
        {"clusterVersion": "1.34", "endOfStandardSupportDate": "2027-06-01", "endOfExtendedSupportDate": "2028-06-01"},
    ]);
    let cluster = |name, version, region| json!({"cluster": {"name": name, "version": version}, "region": region, "clusterVersions": offers});
    let mut clusters = [
        cluster("new", "1.34", "us-west-2"),
        cluster("paying", "1.31", "eu-west-1"),
        cluster("forced", "1.33", "us-west-2"),
        cluster("hidden", "1.34", "ap-south-1"),
    ];
    clusters[0]["nodegroups"] = json!([{"nodegroupName": "current"}, {"nodegroupName": "late", "version": "1.33"}]);
    clusters[0]["addons"] = json!([{"addonName": "coredns", "addonVersion": "v1.11.3-eksbuild.2"}]);
    clusters[2]["cluster"]["upgradePolicy"] = json!({"supportType": "STANDARD"});
    let denied = json!({"error": {"action": "eks:ListClusters", "code": "AccessDeniedException", "times": 99}});
    let served = Served::start(&with_fault_in(json!({"request": {}, "clusters": clusters}), 3, denied)).await;

    let listed: Value = serde_json::from_str(
        &served.expect("fleet list --regions all --json", 1, "account 111122223333 in ap-south-1").await,
    )
    .unwrap();
    let names =
        listed["clusters"].as_array().unwrap().iter().map(|it| it["arn"].as_str().unwrap().rsplit('/').next().unwrap());
    assert_eq!(Vec::from_iter(names), ["forced", "paying", "new"]);
    served
        .expect("fleet list", 0, "new 111122223333 us-west-2 1.34 1.33 late 2027-06-01 2028-06-01 $365 later coredns")
        .await;
    served.expect("fleet list --regions eu-west-1", 0, "$365 a month now, at an assumed $0.50").await;
    let nothing = "No cluster was found. Could not be read profile nobody: cannot sign in";
    served.expect("fleet list --profiles nobody", 1, nothing).await;
}

#[tokio::test]
#[ignore = "a sweep"]
async fn a_rollout_is_planned_stopped_resumed_and_approved() {
    let mut document = two_stages();
    document["fleet"]["stages"] = json!([{"name": "dev", "clusters": [PROD], "approval": true}]);
    let served = Served::at_speed(&document, "120").await;
    let asking = async || loop {
        let status: Value =
            serde_json::from_str(&served.stepup("fleet status --json").await.output).unwrap_or_default();
        if let Some(hash) = status["approval"]["plan"].as_str() {
            return hash.to_owned();
        }
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
    };
    served.expect("fleet status", 2, "no such rollout").await;
    served.expect("fleet plan -", 0, "1 of 1 cluster would be upgraded to 1.35").await;
    served.expect("fleet start - --no-wait", 0, "Started arn:").await;
    asking().await;
    served.expect("fleet resume", 3, "still under way").await;
    served.expect("fleet stop --reason enough", 0, "starts no more clusters").await;
    served.expect("fleet watch", 3, "To resume: stepup fleet resume --run").await;
    served.expect("fleet resume --no-wait", 0, "Started arn:").await;
    let hash = asking().await;
    served.expect("fleet status", 0, &format!("To approve: stepup fleet approve --plan {hash}")).await;
    served.expect("fleet approve", 2, &format!("add --plan {hash}")).await;
    served.expect("fleet approve --plan 0123", 3, "another plan").await;
    served.expect(&format!("fleet approve --plan {hash}"), 0, "Approved stage dev").await;
    served.expect("fleet watch", 0, "Upgraded 1 of 1 cluster to 1.35").await;
    served.expect("fleet stop", 3, "has ended").await;
}
