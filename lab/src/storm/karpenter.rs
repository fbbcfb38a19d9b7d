//! A generated cluster's NodePools: every kind of pin, budgets, GitOps, and nodes that arrive during the run.

use serde_json::{Value, json};

use super::{
    cluster::{Cluster, Minor},
    dice::Dice,
};

const PARAMETER: &str = "/eks-stepup/versions/shop/karpenter/image";

/// The simulator's older release, in a scenario that begins on its default day.
const OLD_ALIAS: &str = "al2023@v20260902";

fn image_id(version: Minor, serial: u32) -> String {
    format!("ami-0c{:014}{serial}", version.0)
}

/// Gives the `scenario` one class with one or two pools, and has its requests say what to do with them.
pub(super) fn add_pools(scenario: &mut Value, request: &mut Value, cluster: &Cluster, dice: &mut Dice) {
    let by_id = [json!({"id": image_id(cluster.version, 0)}), json!({"ssmParameter": PARAMETER})];
    let by_alias = ["al2023@latest", OLD_ALIAS, OLD_ALIAS, "bottlerocket@v1.50.0"].map(|alias| json!({"alias": alias}));
    let term = dice.among(by_id.into_iter().chain(by_alias)).unwrap_or_default();
    let follows = term.get("alias").is_some();
    // A pin that stays could fall too far behind, and a pool that is to go back needs its pin.
    let moves_pin = !follows || cluster.goes_back || dice.one_in(2);
    let is_in_git = (term.get("ssmParameter").is_some() || (follows && !cluster.goes_back)) && dice.one_in(3);
    let marks = is_in_git.then(|| json!({"argocd.argoproj.io/tracking-id": "pools"}));
    let mut manifests = vec![json!({
        "kind": "EC2NodeClass",
        "metadata": {"name": "general", "annotations": marks},
        "spec": {"amiSelectorTerms": [term]},
    })];
    let mut faults = Vec::new();
    for pool in ["web", "batch"].into_iter().take(dice.pick([1, 1, 2])) {
        manifests.push(node_pool(pool, dice));
        let node = |index| json!({"kind": "Node", "metadata": {"name": format!("{pool}-{index}"), "labels": {"karpenter.sh/nodepool": pool}}});
        manifests.extend((0..dice.within(0..=5)).map(node));
        let arrivals = (10..dice.within(10..=12)).map(node);
        faults.extend(arrivals.map(|it| json!({"outsideApply": {"second": dice.within(0..=1_500), "manifest": it}})));
    }
    let image = |version: Minor, serial: u32| {
        let name = format!("amazon-eks-node-al2023-x86_64-standard-{version}-v20260{}01", 6 + serial);
        json!({"ImageId": image_id(version, serial), "Name": name, "CreationDate": format!("2026-0{}-01T08:00:00Z", 6 + serial)})
    };
    let images = (cluster.version.0..=cluster.target.0).flat_map(|it| [0, 1].map(|serial| image(Minor(it), serial)));
    for (key, more) in [("kubernetes", manifests), ("faults", faults), ("images", images.collect())] {
        scenario[key] = scenario[key].as_array().into_iter().flatten().cloned().chain(more).collect();
    }
    scenario["parameters"][PARAMETER] = image_id(cluster.version, 0).into();
    scenario["seconds"]["driftLag"] = dice.within(0..=840).into();
    let drift = dice.pick(["hold", "hold", "hold", "leave"]);
    request["nodepools"] = json!({"*": {"drift": drift, "pin": if moves_pin { "move" } else { "keep" }}});
}

fn node_pool(name: &str, dice: &mut Dice) -> Value {
    let mut budgets = vec![json!({"nodes": dice.pick(["1", "2", "10%", "100%"])})];
    budgets.extend(dice.one_in(4).then(|| json!({"nodes": "0", "reasons": ["Underutilized"]})));
    budgets.extend(dice.one_in(4).then(|| json!({"nodes": "0", "schedule": "20 * * * *", "duration": "15m"})));
    let class = json!({"kind": "EC2NodeClass", "name": "general"});
    let claim = json!({"nodeClassRef": class, "terminationGracePeriod": dice.one_in(3).then_some("10m")});
    json!({"kind": "NodePool", "metadata": {"name": name}, "spec": {"template": {"spec": claim}, "disruption": {"budgets": budgets}}})
}
