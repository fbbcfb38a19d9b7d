use serde_json::json;

use super::*;

fn home() -> Location {
    Location { partition: "aws".into(), region: "us-west-2".into(), account: "111122223333".into() }
}

#[test]
fn a_clusters_keys_replace_its_stages_and_the_rollouts() {
    let clusters = json!(["a", {"cluster": "b", "region": "eu-west-1", "alarms": ["own"]}]);
    let stage = json!({"name": "dev", "clusters": clusters, "defaults": {"soakMinutes": 5}});
    let input = json!({"targetVersion": "next", "defaults": {"alarms": "errors", "soakMinutes": 1}, "stages": [stage]});
    let request = parse(&input, &home()).unwrap();
    let keys = Vec::from_iter(request.stages[0].named.iter().map(|(arn, _)| Value::from(request.keys_for(0, arn))));
    assert_eq!(keys, [json!({"alarms": "errors", "soakMinutes": 5}), json!({"alarms": ["own"], "soakMinutes": 5})]);
    assert_eq!(request.locations().len(), 2);
}

#[test]
fn every_mistake_is_told_at_once_and_by_its_path() {
    let stages = json!([
        {"name": "dev", "clusters": ["a", "not a name"], "bakeMinute": 5},
        {"name": "dev", "clusters": [{"cluster": "a", "dryRun": true}]},
        {"name": "prod", "select": {"tags": {}, "accounts": [1234]}},
        {"name": "nothing"},
    ]);
    let input =
        json!({"targetVersion": "previous", "defaults": {"alarm": "errors", "region": "eu-west-1"}, "stages": stages});
    let mistakes = parse(&input, &home()).unwrap_err();
    let paths = Vec::from_iter(mistakes.iter().map(|it| it.resource.trim_start_matches("request.")));
    let expected = "targetVersion defaults.region defaults.alarm stages.0.bakeMinute stages.0.clusters.1.cluster stages.1.name \
        stages.1.clusters.0.dryRun stages.1.clusters.0 stages.2.select.accounts.0 stages.2.select.tags stages.3";
    assert_eq!(paths.join(" "), expected);
}

#[test]
fn a_rollout_can_be_resumed_any_number_of_times() {
    let mut input = json!({"targetVersion": "next", "stages": [{"name": "dev", "clusters": "a"}]});
    for count in 0..20 {
        input = resumed(&input, Some(Minor::v1(35)), Some(&format!("s3://bucket/fleets/{count}/report.json")));
        assert_eq!(parse(&input, &home()).unwrap().target, Target::Exact(Minor::v1(35)));
    }
    assert_eq!(input["defaults"]["versionsFrom"][OWN_REPORTS_MAX - 1], "s3://bucket/fleets/19/report.json");
}
