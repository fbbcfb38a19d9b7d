//! What someone else can do to a group that rightly stops every run, until a person has put it right.

use serde_json::Value;
use stepup_sim::Record;

use super::Verdict;

/// `None` unless the scenario does one of these things and the result says so.
pub(super) fn judge(scenario: &Value, record: &Record) -> Option<Verdict> {
    judge_regrown_group(scenario, record)
        .or_else(|| judge_lost_group(scenario, &record.result))
        .or_else(|| judge_protected_surplus(scenario, &record.result))
}

/// Someone may grow a group that has been emptied. The sibling then gets both lots of nodes, and its roll may not fit the window.
fn judge_regrown_group(scenario: &Value, Record { result, writes, .. }: &Record) -> Option<Verdict> {
    let emptied_at = |name: &Value| {
        let empties = |it: &Value| {
            (it["nodegroupName"] == *name && it["scalingConfig"]["desiredSize"] == 0)
                || (it["AutoScalingGroupName"] == *name && it["DesiredCapacity"] == "0")
        };
        writes.iter().find(|write| write.accepted && empties(&write.input)).map(|write| write.second)
    };
    let regrows = |resize: &Value| {
        resize["second"].as_u64().zip(emptied_at(&resize["name"])).is_some_and(|(resized, emptied)| emptied <= resized)
    };
    let mut resizes = scenario["faults"].as_array()?.iter().filter_map(|fault| fault.get("groupScales"));
    let says_so = |finding: &Value| {
        finding["code"] == "no-window"
            && finding["message"].as_str().is_some_and(|it| it.starts_with("nodegroup/sibling needs"))
    };
    (resizes.any(regrows) && result["findings"].as_array()?.iter().any(says_so))
        .then_some(Verdict::StoppedSafely { reading: "groupScales" })
}

/// A group without the cluster's tag is known by its nodes alone. If someone replaces its only one with a dud, it is lost.
fn judge_lost_group(scenario: &Value, result: &Value) -> Option<Verdict> {
    let is_unknown =
        |group: &Value| says(result, &format!("has no node group or pool {}", group["AutoScalingGroupName"]));
    let has_lost_one = |cluster: &Value| {
        let mut groups = items(&cluster["autoScalingGroups"]);
        groups.any(|group| can_be_lost(group, &cluster["faults"]) && is_unknown(group))
    };
    clusters_of(scenario).any(has_lost_one).then_some(Verdict::StoppedSafely { reading: "duds" })
}

fn can_be_lost(group: &Value, faults: &Value) -> bool {
    // The simulator gives the cluster's tag to a group that has no tags of its own.
    let is_untagged = group.get("Tags").is_some();
    let refreshes =
        |fault: &Value| fault["outsideCall"]["input"]["AutoScalingGroupName"] == group["AutoScalingGroupName"];
    let has_a_dud = items(faults).any(|fault| fault.get("duds").is_some());
    is_untagged && group["DesiredCapacity"] == 1 && has_a_dud && items(faults).any(refreshes)
}

/// Scale-in protection keeps the instances that someone's lower size should have removed, and no roll replaces those.
fn judge_protected_surplus(scenario: &Value, result: &Value) -> Option<Verdict> {
    let is_refused = |group: &Value| {
        let name = group["AutoScalingGroupName"].as_str().unwrap_or_default();
        says(result, &format!("nodegroup/{name} cannot be rolled safely: it has more instances than its desired size"))
    };
    let has_one = |cluster: &Value| {
        let mut groups = items(&cluster["autoScalingGroups"]);
        groups.any(|group| is_scaled_in_under_protection(group, &cluster["faults"]) && is_refused(group))
    };
    clusters_of(scenario).any(has_one).then_some(Verdict::StoppedSafely { reading: "groupScales" })
}

fn is_scaled_in_under_protection(group: &Value, faults: &Value) -> bool {
    let resizes = items(faults).filter_map(|fault| fault.get("groupScales"));
    let sizes = resizes.filter(|it| it["name"] == group["AutoScalingGroupName"]).map(|it| &it["desiredSize"]);
    let sizes: Vec<_> = std::iter::once(&group["DesiredCapacity"]).chain(sizes).map(Value::as_u64).collect();
    group["NewInstancesProtectedFromScaleIn"] == true && !sizes.is_sorted()
}

fn says(result: &Value, words: &str) -> bool {
    items(&result["findings"]).any(|finding| finding["message"].as_str().is_some_and(|it| it.contains(words)))
}

/// A fleet's, or the one that the scenario is itself.
fn clusters_of(scenario: &Value) -> impl Iterator<Item = &Value> {
    items(&scenario["clusters"]).chain([scenario])
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
