//! Busy clusters in which AWS behaves. Churn must stop no run, and a broken application must stop every one.

use serde_json::{Value, json};
use stepup_sim::Record;

use super::{
    Verdict,
    applications::{Application, debris},
    dice::Dice,
};

/// Longer than any of these runs.
const CHURN_SECONDS: u32 = 9_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NewNodes {
    Work,
    BreakAnApplication,
}

/// The same scenario for the same seed.
pub fn generate_busy(seed: u64, new_nodes: NewNodes) -> Value {
    let dice = &mut Dice::new(seed);
    let groups: Vec<_> = (0..dice.within(2..=5)).map(|index| format!("group-{index}")).collect();
    let sizes: Vec<_> = groups.iter().map(|_| dice.within(2..=8)).collect();
    let mut applications: Vec<_> =
        (0..dice.within(4..=10)).map(|index| Application::roll(index, &groups, dice)).collect();
    let (mut manifests, crash_loop) = debris();
    let mut faults = vec![crash_loop];
    for application in &applications {
        faults.extend(application.churn(CHURN_SECONDS, dice));
    }
    faults.extend(node_churn(&groups, &sizes, dice));
    faults.extend(dice.one_in(4).then(|| json!({"releasedRbac": true})));
    if new_nodes == NewNodes::BreakAnApplication {
        let victim = roll_victim(&groups, dice);
        faults.push(json!({"breaksOnNewNodes": {"workload": format!("apps/{}", victim.name)}}));
        applications.push(victim);
    }
    manifests.extend(applications.iter().flat_map(Application::manifests));
    let group =
        |(name, size)| json!({"nodegroupName": name, "scalingConfig": {"desiredSize": size}, "capacityType": "SPOT"});
    json!({
        "about": format!("The busy cluster of seed {seed}."),
        "seed": seed,
        "region": format!("us-storm-{seed}"),
        "request": {
            "cluster": "shop",
            "targetVersion": dice.pick(["1.35", "1.35", "1.36"]),
            "maxConcurrentGroups": dice.within(1..=3),
            "soakMinutes": dice.pick([0, 0, 10]),
            "bakeMinutes": dice.pick([0, 0, 10]),
        },
        "cluster": {"name": "shop", "version": "1.34"},
        "nodegroups": groups.iter().zip(sizes).map(group).collect::<Value>(),
        "kubernetes": manifests,
        "seconds": {"controlPlane": dice.within(200..=600), "addon": dice.within(30..=150), "nodegroupSetup": 60, "node": dice.within(40..=120)},
        "faults": faults,
    })
}

/// Spot takes a node every few minutes, and now and then an autoscaler resizes a group.
fn node_churn(groups: &[String], sizes: &[u32], dice: &mut Dice) -> Vec<Value> {
    let (mut faults, mut second) = (Vec::new(), dice.within(0..=300));
    while second < CHURN_SECONDS
        && let Some((name, size)) = dice.among(groups.iter().zip(sizes))
    {
        faults.push(if dice.one_in(4) {
            json!({"groupScales": {"second": second, "name": name, "desiredSize": dice.within(2..=size + 3)}})
        } else {
            json!({"nodeDies": {"second": second, "name": name, "seconds": dice.within(60..=240)}})
        });
        second += dice.within(120..=600);
    }
    faults
}

/// One whose first encounter with new nodes is in a known group's roll.
fn roll_victim(groups: &[String], dice: &mut Dice) -> Application {
    loop {
        let application = Application::roll(99, groups, dice);
        if application.group.is_some() || application.is_on_every_node() {
            return application;
        }
    }
}

/// `None` unless the scenario has an application that the new nodes break.
pub(super) fn judge_breakage(scenario: &Value, Record { result, .. }: &Record) -> Option<Verdict> {
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let victim = list(&scenario["faults"])
        .iter()
        .find_map(|it| it["breaksOnNewNodes"]["workload"].as_str().map(str::to_owned))?;
    let manifest = list(&scenario["kubernetes"])
        .into_iter()
        .find(|it| victim.strip_prefix("apps/") == it["metadata"]["name"].as_str())?;
    let group = manifest["spec"]["template"]["spec"]["nodeSelector"]["eks.amazonaws.com/nodegroup"].as_str();
    let resource = format!("nodegroup/{}", group.unwrap_or(""));
    let changes = list(&result["changes"]);
    let its_rolls = changes.iter().filter(|it| it["resource"].as_str().is_some_and(|it| it.starts_with(&resource)));
    let broken_by = its_rolls.filter_map(|it| it["endedAt"].as_str()).min();
    let later = changes.iter().find(|it| it["startedAt"].as_str() >= broken_by);
    let is_named = list(&result["findings"])
        .iter()
        .any(|it| it["code"] == "workload-unavailable" && it["resource"].to_string().contains(&victim));
    Some(match later {
        _ if result["outcome"] != "Failed" => {
            Verdict::Failed(format!("{victim} broke, and the run ended {}: {}", result["outcome"], result["summary"]))
        }
        Some(change) if broken_by.is_some() => {
            Verdict::Failed(format!("{} began although {victim} was broken: {}", change["resource"], result["summary"]))
        }
        _ if is_named => Verdict::StoppedSafely { reading: "breaksOnNewNodes" },
        // Spot can take the new node on which it was failing, so that it is well again by the time of the report.
        None => Verdict::StoppedSafely { reading: "breaksOnNewNodes, without naming the application" },
        Some(_) => Verdict::Failed(format!("the run stopped before {victim} met a new node: {}", result["summary"])),
    })
}
