//! A rollout of generated clusters, each in trouble of its own, while the rollout itself meets more.

use serde_json::{Value, json};

use super::{DEAD_ENDS, Dice, Verdict, generate};

/// What the rollout's own function calls.
const CALLS: [&str; 6] = [
    "states:StartExecution",
    "states:DescribeExecution",
    "s3:PutObject",
    "s3:GetObject",
    "sns:Publish",
    "eks:ListClusters",
];

/// The same scenario for the same seed.
pub fn generate_fleet(seed: u64) -> Value {
    let dice = &mut Dice::new(seed ^ 0xF1EE7);
    let version = dice.within(31..=34);
    let (from, target) = (format!("1.{version}"), format!("1.{}", version + 1));
    let fits = |it: &Value| {
        it["cluster"]["version"] == from
            && it["request"]["targetVersion"] == target
            && it["request"].get("rollback").is_none()
    };
    let mut singles = (seed.wrapping_mul(1_000)..).map(generate).filter(fits);
    let (mut stages, mut clusters) = (Vec::new(), Vec::new());
    for index in 0..dice.within(2..=3) {
        let count = if index == 0 { dice.within(1..=2) } else { 1 };
        let (entries, members): (Vec<_>, Vec<_>) =
            singles.by_ref().take(count as usize).map(|it| member(it, dice)).unzip();
        clusters.extend(members);
        stages.push(json!({
            "name": format!("stage-{index}"),
            "clusters": entries,
            "bakeMinutes": dice.pick([0, 15, 45]),
            "approval": dice.one_in(4),
            "maxConcurrent": dice.within(1..=2),
            "maxFailures": dice.within(0..=1),
        }));
    }
    let fleet = json!({"targetVersion": target, "stages": stages});
    let mut people = vec![json!({"does": "approve"})];
    people.extend(
        (0..dice.within(0..=1))
            .map(|_| json!({"does": dice.pick(["stop", "abort"]), "second": dice.within(0..=5_000)})),
    );
    // One event may come twice, and another may start a second rollout of the same clusters.
    let mut starts = vec![(0, 0)];
    starts.extend((0..dice.within(0..=2)).map(|_| (dice.within(0..=3_000), dice.within(0..=1))));
    let delivery = |(second, id)| json!({"second": second, "event": {"id": format!("event-{id}"), "request": fleet}});
    json!({
        "about": format!("The fleet's storm of seed {seed}."),
        "seed": seed,
        "region": format!("us-fleet-{seed}"),
        "deliveries": starts.into_iter().map(delivery).collect::<Value>(),
        "fleet": fleet,
        "people": people,
        "thenRunAgain": true,
        "clusters": clusters,
    })
}

/// A single cluster's storm as an entry in a stage, and as one of the scenario's clusters.
fn member(mut cluster: Value, dice: &mut Dice) -> (Value, Value) {
    let mut entry = cluster["request"].take();
    entry["region"] = cluster["region"].clone();
    if let Some(keys) = entry.as_object_mut() {
        keys.shift_remove("targetVersion");
    }
    if let Some(keys) = cluster.as_object_mut() {
        keys.retain(|key, _| {
            !["about", "seed", "request", "deliveries", "people", "thenRunAgain"].contains(&key.as_str())
        });
    }
    let is_private = dice.one_in(3);
    if is_private {
        cluster["cluster"]["resourcesVpcConfig"] = json!({"endpointPublicAccess": false});
        cluster["relay"] = true.into();
    }
    if let Some(faults) = cluster["faults"].as_array_mut() {
        faults.retain(|fault| DEAD_ENDS.iter().all(|(reading, _)| fault.get(reading).is_none()));
        faults.extend((0..dice.within(0..=3)).map(|_| hiccup(dice)));
        faults.extend(
            (is_private && dice.one_in(2)).then(|| json!({"relayInactive": {"seconds": dice.within(30..=400)}})),
        );
    }
    (entry, cluster)
}

fn hiccup(dice: &mut Dice) -> Value {
    let (action, after, times) = (dice.pick(CALLS), dice.within(0..=4), dice.within(1..=4));
    match dice.within(0..=4) {
        0 => json!({"error": {"action": action, "code": "InternalError", "after": after, "times": times}}),
        1 => json!({"lostReply": {"action": action, "times": times}}),
        2 => json!({"killed": {"action": action, "after": after}}),
        3 => json!({"runsTwice": {"function": "fleet", "after": after, "times": dice.pick([1, 100])}}),
        _ => {
            json!({"staleRead": {"action": "states:DescribeExecution", "seconds": dice.within(2..=30), "times": times}})
        }
    }
}

/// An image that has joined an earlier cluster may not join a later one, which must then stop, and not try one that is unproven.
pub(super) fn judge_proven_image(scenario: &Value, result: &Value) -> Option<Verdict> {
    let (clusters, findings) = (scenario["clusters"].as_array()?, result["findings"].as_array()?);
    let has_passed_a_stage = result["stages"][0]["status"] == "passed";
    let is_explained = |finding| clusters.iter().any(|cluster| blames_a_bad_image(finding, cluster));
    (has_passed_a_stage && findings.iter().any(is_explained))
        .then_some(Verdict::StoppedSafely { reading: "neverJoins" })
}

fn blames_a_bad_image(finding: &Value, cluster: &Value) -> bool {
    let says = |key: &str, text: &str| finding[key].as_str().is_some_and(|it| it.contains(text));
    let faults = cluster["faults"].as_array().into_iter().flatten();
    let mut bad_images = faults.filter_map(|fault| fault["neverJoins"]["image"].as_str());
    let is_there = cluster["region"].as_str().is_some_and(|region| says("resource", &format!(":{region}:")));
    // A later rollout remembers that the image failed, and so stops while it plans.
    let is_remembered = finding["code"] == "image-unavailable" && says("message", "each proven one");
    is_there && bad_images.any(|image| is_remembered || (finding["code"] == "no-image-joins" && says("message", image)))
}
