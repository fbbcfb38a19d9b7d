//! What a release has stored must open whole in every later one. The files in `stored/` are never regenerated.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use stepup_core::{
    fleet::{Bake, Claims, Rollout, RolloutResult, StageDecision},
    report::{notice::Announced, result::RunResult},
    request::Controls,
    state::{ApprovalDecision, Journal, Lock, Plan, Signal, SleepingRun, Watch},
};

use crate::harness::project;

/// Whether `now` has everything that `then` had. It may have more.
fn keeps(then: &Value, now: &Value) -> bool {
    match (then, now) {
        (Value::Object(members), _) => members.iter().all(|(key, it)| key == "schemaVersion" || keeps(it, &now[key])),
        (Value::Array(then), Value::Array(now)) => {
            then.len() == now.len() && then.iter().zip(now).all(|(a, b)| keeps(a, b))
        }
        _ => then == now,
    }
}

fn stored(path: &str) -> Value {
    serde_json::from_slice(&std::fs::read(project(&format!("tests/stored/{path}"))).unwrap()).unwrap()
}

fn reopened<T: DeserializeOwned + Serialize>(path: &str) -> Value {
    serde_json::to_value(T::deserialize(&stored(path)).unwrap()).unwrap()
}

fn assert_opens_whole<T: DeserializeOwned + Serialize>(path: &str) {
    assert!(keeps(&stored(path), &reopened::<T>(path)), "{path}");
}

#[test]
fn format_1_opens_whole() {
    assert_opens_whole::<Lock>("v1/lock.json");

    assert_opens_whole::<Plan>("v1/plan.json");
    assert_opens_whole::<Controls>("v1/plan-controls.json");
    assert_opens_whole::<RunResult>("v1/report.json");
    assert_opens_whole::<SleepingRun>("v1/hold.json");
    assert_opens_whole::<ApprovalDecision>("v1/approval.json");
    assert_opens_whole::<Signal>("v1/stop.json");
    assert_opens_whole::<Announced>("v1/notice.json");
}

#[test]
fn a_journal_of_format_1_becomes_one_of_format_2_with_its_open_debts() {
    for name in ["journal.json", "journal-nodes.json"] {
        let (mut then, now) = (stored(&format!("v1/{name}")), reopened::<Journal>(&format!("v1/{name}")));
        assert!(keeps(&stored(&format!("v2/{name}")), &now), "{name}");

        // Each debt is now in a cleanup, and a group's `manager` has become its strategy.
        let debts = then.as_object_mut().unwrap().remove("debts").unwrap();
        let cleanups = now["cleanups"].to_string();
        let rolls = debts["surges"].as_object().into_iter().flat_map(|groups| groups.values());
        let sets = debts["changeSets"].as_array().unwrap().iter().flat_map(|set| set.as_array().unwrap());
        for debt in
            rolls.chain(sets).chain(debts["canaries"].as_array().unwrap()).chain(debts["loans"].as_array().unwrap())
        {
            assert!(cleanups.contains(&debt.to_string()), "{debt}");
        }
        for entry in then["entries"].as_array_mut().unwrap() {
            let change = entry["change"].as_object_mut().unwrap();
            if change.remove("manager").is_some_and(|manager| manager == "run") {
                change.insert("strategy".to_owned(), "rollingUpdate".into());
            }
        }
        assert!(keeps(&then, &now), "{name}");
    }
}

#[test]
fn format_2_opens_whole() {
    assert_opens_whole::<Journal>("v2/journal.json");
    assert_opens_whole::<Journal>("v2/journal-nodes.json");
    assert_opens_whole::<Journal>("v2/journal-hooks.json");
    assert_opens_whole::<Journal>("v2/journal-move.json");
    assert_opens_whole::<Journal>("v2/journal-width.json");
    assert_opens_whole::<Journal>("v2/journal-policy.json");
    assert_opens_whole::<Watch>("v2/workloads.json");
    assert_opens_whole::<RunResult>("v2/report.json");
    assert_opens_whole::<Rollout>("v2/rollout.json");
    assert_opens_whole::<RolloutResult>("v2/rollout-report.json");
    assert_opens_whole::<StageDecision>("v2/stage-approval.json");
    assert_opens_whole::<Claims>("v2/claims.json");
    assert_opens_whole::<Bake>("v2/bake.json");
}
