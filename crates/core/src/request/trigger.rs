//! What starts a run unattended, and the execution's name that makes a second delivery start nothing.

use serde_json::Value;

use crate::base::{ExecutionArn, text::fingerprint};

const TICK: &str = "tick-";

const EVENT: &str = "event-";

#[derive(Clone, Copy, Debug)]
pub enum Trigger<'a> {
    /// Scheduler's own id differs from one attempt to the next, so the time stands for the tick.
    Schedule {
        arn: &'a str,
        time: &'a str,
    },
    Event {
        id: &'a str,
    },
}

impl Trigger<'_> {
    /// The cluster and the time are there for people who read the list of executions.
    pub fn execution_name(self, request: &Value) -> String {
        let plain = |text: &str, length| -> String {
            text.chars().filter(|c| c.is_ascii_alphanumeric() || "-_".contains(*c)).take(length).collect()
        };
        let (kind, source, moment) = match self {
            Self::Schedule { arn, time } => (TICK, arn, time),
            Self::Event { id } => (EVENT, "", id),
        };
        let cluster = request.get("cluster").and_then(Value::as_str).and_then(|it| it.rsplit('/').next());
        // One event can start runs for several clusters.
        let digest = fingerprint(&format!("{source}\n{moment}\n{request}"));
        format!("{kind}{}-{}-{}", plain(cluster.unwrap_or(""), 36), plain(moment, 18), plain(&digest, 16))
    }
}

pub(crate) fn is_triggered(execution: &ExecutionArn) -> bool {
    is_a_tick(execution) || execution.name().starts_with(EVENT)
}

pub(crate) fn is_a_tick(execution: &ExecutionArn) -> bool {
    execution.name().starts_with(TICK)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn names_repeat_for_one_tick_and_for_nothing_else() {
        let name =
            |arn, time, cluster: &str| Trigger::Schedule { arn, time }.execution_name(&json!({"cluster": cluster}));
        let first = name("nightly", "2027-01-01T02:00:00Z", "shop");
        assert!(first.starts_with("tick-shop-2027-01-01T020000Z-"), "{first}");
        assert_eq!(first, name("nightly", "2027-01-01T02:00:00Z", "shop"));
        assert_ne!(first, name("weekly", "2027-01-01T02:00:00Z", "shop"));
        assert_ne!(first, name("nightly", "2027-01-02T02:00:00Z", "shop"));
        let longest = Trigger::Event { id: &"é:x ".repeat(99) }.execution_name(&json!({"cluster": "a b".repeat(99)}));
        assert!(longest.len() <= 80 && longest.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-'), "{longest}");
    }
}
