//! What a release has stored must open whole in every later one. The files in `stored/` are never regenerated.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use stepup_core::{
    report::{notice::Announced, result::RunResult},
    request::Controls,
    state::{ApprovalDecision, Journal, Lock, Plan, Signal, SleepingRun},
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

fn assert_opens_whole<T: DeserializeOwned + Serialize>(path: &str) {
    let stored: Value =
        serde_json::from_slice(&std::fs::read(project(&format!("tests/stored/{path}"))).unwrap()).unwrap();
    assert!(keeps(&stored, &serde_json::to_value(T::deserialize(&stored).unwrap()).unwrap()), "{path}");
}

#[test]
fn format_1_opens_whole() {
    assert_opens_whole::<Lock>("v1/lock.json");
    assert_opens_whole::<Journal>("v1/journal.json");
    assert_opens_whole::<Journal>("v1/journal-nodes.json");
    assert_opens_whole::<Plan>("v1/plan.json");
    assert_opens_whole::<Controls>("v1/plan-controls.json");
    assert_opens_whole::<RunResult>("v1/report.json");
    assert_opens_whole::<SleepingRun>("v1/hold.json");
    assert_opens_whole::<ApprovalDecision>("v1/approval.json");
    assert_opens_whole::<Signal>("v1/stop.json");
    assert_opens_whole::<Announced>("v1/notice.json");
}
