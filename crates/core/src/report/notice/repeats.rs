//! Which endings are worth telling. A schedule that says the same every night is soon ignored.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    base::{Code, Finding, Outcome, text::fingerprint},
    report::result::RunResult,
    request,
    state::{Root, Run},
};

/// A week, less what lets the seventh nightly tick count although it ends a little sooner.
const REMINDER: SignedDuration = SignedDuration::from_hours(7 * 24 - 6);

/// How the runs of one scheduled request last ended, and when that was last said.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Announced {
    gist: String,
    at: Timestamp,
}

/// Whether anybody has heard of the run before its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Audience {
    Unaware,
    /// They were told of its start, and would take silence for success.
    Waiting,
}

impl Audience {
    pub fn of(run: &Run) -> Self {
        if run.began_at.is_some() || run.asked_at.is_some() { Self::Waiting } else { Self::Unaware }
    }
}

/// The name under which a tick's ending is remembered. Other runs' endings are always told.
pub fn topic_of(root: &Root, request: &Value) -> Option<String> {
    request::is_a_tick(&root.execution).then(|| digest(request))
}

/// Whether to tell of a tick's `result`, and what to remember from now on if that has changed.
pub fn is_news(
    result: &RunResult,
    audience: Audience,
    earlier: Option<&Announced>,
    now: Timestamp,
) -> (bool, Option<Announced>) {
    Gist::of(result.outcome, &result.findings, json!(result.changes)).is_news(audience, earlier, now)
}

/// What makes one ending the same as another.
pub(crate) struct Gist {
    outcome: Outcome,
    is_support_ending: bool,
    digest: String,
}

impl Gist {
    pub(crate) fn of(outcome: Outcome, findings: &[Finding], changes: Value) -> Self {
        // Messages hold counts and dates, which move by themselves.
        let told = findings.iter().filter(|it| it.is_blocker() || it.code == Code::SupportEnding);
        let told: BTreeSet<_> = told.map(|it| (it.code, &it.resource)).collect();
        let is_support_ending = told.iter().any(|(code, _)| *code == Code::SupportEnding);
        Self { outcome, is_support_ending, digest: digest(&json!([outcome, told, changes])) }
    }

    pub(crate) fn is_news(
        &self,
        audience: Audience,
        earlier: Option<&Announced>,
        now: Timestamp,
    ) -> (bool, Option<Announced>) {
        let repeat = earlier.filter(|earlier| earlier.gist == self.digest);
        let memory = Announced { gist: self.digest.clone(), at: now };
        match self.outcome {
            _ if audience == Audience::Waiting => (true, Some(memory)),
            Outcome::Busy => (false, None),
            Outcome::UpToDate if !self.is_support_ending => (false, repeat.is_none().then_some(memory)),
            _ if repeat.is_some_and(|earlier| now.duration_since(earlier.at) < REMINDER) => (false, None),
            _ => (true, Some(memory)),
        }
    }
}

fn digest(value: &Value) -> String {
    fingerprint(&value.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{fixtures::at, report::result::Preview};

    #[test]
    fn a_blocker_is_told_when_it_is_new_and_then_weekly() {
        let blocked = |resource| {
            Preview::ended(None, Outcome::Blocked, vec![Code::SubnetFull.blocker(resource, "a", "b")]).result
        };
        let quiet = |outcome| Preview::ended(None, outcome, Vec::new()).result;
        let mut memory = None;
        for (day, result, expected) in [
            (0, blocked("a"), true),
            (1, quiet(Outcome::Busy), false),
            (6, blocked("a"), false),
            (7, blocked("a"), true),
            (8, blocked("b"), true),
            (9, quiet(Outcome::UpToDate), false),
            (10, blocked("b"), true),
        ] {
            let (is_told, update) = is_news(&result, Audience::Unaware, memory.as_ref(), at(day * 86_400));
            assert_eq!(is_told, expected, "day {day}");
            memory = update.or(memory);
        }
    }
}
