//! What starts a run unattended, and the execution's name that makes a second delivery start nothing.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::Mode;
use crate::base::{ExecutionArn, Location, text::fingerprint};

const TICK: &str = "tick-";

const EVENT: &str = "event-";

const CLEANUP: &str = "cleanup-";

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
    /// A run that ended at `time` without cleaning up. One that is redriven can do so again.
    Abort {
        execution: &'a ExecutionArn,
        time: &'a str,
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
            Self::Abort { execution, time } => (CLEANUP, execution.as_str(), time),
        };
        let cluster = request.get("cluster").and_then(Value::as_str).and_then(|it| it.rsplit('/').next());
        let cluster = cluster.or(super::fleet::is_for_a_fleet(request).then_some("fleet"));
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

/// Whether it is the cleanup that an abort or a timeout started.
pub fn follows_an_abort(execution: &ExecutionArn) -> bool {
    execution.name().starts_with(CLEANUP)
}

/// The name of an execution that a person starts. That of a cluster such as `event-bus` must not make it look triggered.
pub fn name_by_hand(cluster: &str, now: Timestamp) -> String {
    let name = format!("{cluster:.50}-{}", now.strftime("%Y%m%dT%H%M%S-%6f"));
    if [TICK, EVENT, CLEANUP].iter().any(|prefix| name.starts_with(prefix)) { format!("run-{name}") } else { name }
}

/// The request that cleans up after a run of `input` that was cut short. A cleanup that someone stops stays stopped.
pub fn cleanup_after(input: &Value, home: &Location) -> Option<Value> {
    let request = super::parse(input, home).ok()?;
    (request.mode == Mode::Upgrade).then(|| json!({"cluster": request.cluster, "cleanup": true}))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_clusters_name_does_not_make_a_persons_run_look_triggered() {
        let named =
            |name: &str| ExecutionArn::from(format!("arn:aws:states:us-west-2:111122223333:execution:upgrade:{name}"));
        assert!(is_triggered(&named(&Trigger::Event { id: "e" }.execution_name(&json!({"cluster": "bus"})))));
        for cluster in ["event-bus", "tick", "cleanup-jobs", &"event-".repeat(16)] {
            let name = name_by_hand(cluster, Timestamp::UNIX_EPOCH);
            assert!(!is_triggered(&named(&name)) && !follows_an_abort(&named(&name)) && name.len() <= 80, "{name}");
        }
        let name = Trigger::Abort { execution: &named("run"), time: "2026-12-01T09:00:00Z" }
            .execution_name(&json!({"cluster": "a".repeat(100)}));
        assert!(follows_an_abort(&named(&name)) && name.len() <= 80, "{name}");
    }

    #[test]
    fn only_a_run_that_could_have_changed_something_is_cleaned_up_after() {
        let after = |input| cleanup_after(&input, &crate::fixtures::home());
        let cleanup = after(json!({"cluster": "shop", "targetVersion": "next"})).unwrap();
        assert_eq!(cleanup, json!({"cluster": "arn:aws:eks:us-west-2:111122223333:cluster/shop", "cleanup": true}));
        assert_eq!(
            [cleanup, json!({"cluster": "shop", "targetVersion": "next", "dryRun": true}), json!({})].map(after),
            [None, None, None]
        );
    }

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
