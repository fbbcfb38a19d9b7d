//! Judging each unwell object by how long it has been so. A busy cluster never has a moment at which all is well.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{base::Finding, change::pace::SETTLE_MAX};

/// Each step forward gives an object [`SETTLE_MAX`] anew, up to this in all.
const RECOVERY_MAX: SignedDuration = SignedDuration::from_hours(1);
/// An object that has made no progress for this long is more than churn, and any check waits for it.
const STALLED_AFTER: SignedDuration = SignedDuration::from_mins(2);
/// After a longer time without a look, nobody can say that an object has stayed unwell.
const GAP_MAX: SignedDuration = SignedDuration::from_mins(5);

/// An object that is unwell at this look.
#[derive(Clone, Debug)]
pub struct Suspect {
    /// What tells it from the others from one look to the next.
    pub(crate) key: String,
    pub(crate) finding: Finding,
    /// A number that rises while it recovers.
    pub(crate) progress: usize,
    /// Of its unwell pods. One that has not been seen before is a fresh attempt, and gets its own time.
    pub(crate) revisions: BTreeSet<String>,
    pub(crate) weight: Weight,
    /// Whether it is a workload whose pods are unwell on new nodes, and nowhere else.
    pub(crate) is_on_new_nodes_only: bool,
}

/// Whether a check waits for an object that has become unwell since the check's first look.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Weight {
    /// Only once it has stalled. Something else is always starting or stopping.
    Short,
    /// Yes, until the check has lasted [`SETTLE_MAX`]. It has no ready pod.
    Down,
    /// Yes. It is the control plane, or something that the run has changed.
    Ours,
}

impl Suspect {
    pub(crate) fn new(finding: Finding, weight: Weight) -> Self {
        Self {
            key: finding.resource.clone(),
            finding,
            progress: 0,
            revisions: BTreeSet::new(),
            weight,
            is_on_new_nodes_only: false,
        }
    }
}

/// Why health is being judged. A check that is waiting belongs to one occasion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Occasion {
    AfterChange,
    /// Or a bake.
    Soak,
    BetweenBatches,
    Gate,
    End,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    Good,
    /// These may yet recover.
    Unsettled(Vec<Finding>),
    /// These have had their time.
    Bad(Vec<Finding>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Settling {
    clocks: BTreeMap<String, Clock>,
    /// The check that is waiting, with the time of its first look.
    waiting: Option<(Occasion, Timestamp)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Clock {
    since: Timestamp,
    progress: usize,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    revisions: BTreeSet<String>,
    progressed_at: Timestamp,
    seen_at: Timestamp,
}

impl Clock {
    fn after(earlier: Option<&Self>, Suspect { progress, revisions, .. }: &Suspect, now: Timestamp) -> Self {
        let new =
            Self { since: now, progress: *progress, revisions: revisions.clone(), progressed_at: now, seen_at: now };
        let Some(earlier) = earlier.filter(|it| now.duration_since(it.seen_at) <= GAP_MAX) else { return new };
        let has_progressed = *progress > earlier.progress || !revisions.is_subset(&earlier.revisions);
        let progressed_at = if has_progressed { now } else { earlier.progressed_at };
        Self { since: earlier.since, revisions: revisions | &earlier.revisions, progressed_at, ..new }
    }

    fn has_stalled(&self, now: Timestamp) -> bool {
        now.duration_since(self.progressed_at) >= STALLED_AFTER
    }

    fn has_run_out(&self, now: Timestamp) -> bool {
        now.duration_since(self.progressed_at) >= SETTLE_MAX || now.duration_since(self.since) >= RECOVERY_MAX
    }
}

impl Settling {
    pub(crate) fn is_idle(&self) -> bool {
        self.clocks.is_empty()
    }

    /// A check passes once everything that was unwell at its first look has been seen well.
    pub(crate) fn judge(&mut self, suspects: &[Suspect], occasion: Occasion, now: Timestamp) -> Health {
        let earlier = std::mem::take(&mut self.clocks);
        let is_recent = earlier.values().any(|clock| now.duration_since(clock.seen_at) <= GAP_MAX);
        let first_look = match self.waiting.take() {
            Some((waiting, since)) if waiting == occasion && is_recent => since,
            _ => now,
        };
        let (mut lasting, mut awaited) = (Vec::new(), Vec::new());
        for suspect @ Suspect { key, finding, weight, .. } in suspects {
            let clock = Clock::after(earlier.get(key), suspect, now);
            let is_awaited = match weight {
                _ if clock.since <= first_look => true,
                _ if clock.has_stalled(now) && now.duration_since(first_look) < RECOVERY_MAX => true,
                Weight::Short => false,
                Weight::Down => now.duration_since(first_look) < SETTLE_MAX,
                Weight::Ours => true,
            };
            if clock.has_run_out(now) {
                lasting.push(finding.clone());
            } else if is_awaited {
                awaited.push(finding.clone());
            }
            self.clocks.insert(key.clone(), clock);
        }
        if !lasting.is_empty() {
            Health::Bad(lasting)
        } else if awaited.is_empty() {
            Health::Good
        } else {
            self.waiting = Some((occasion, first_look));
            Health::Unsettled(awaited)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{base::Code, fixtures::at};

    fn suspect(name: &str, progress: i64, weight: Weight) -> Suspect {
        Suspect {
            progress: progress as usize,
            ..Suspect::new(Code::HealthWorse.blocker(name, "is unwell", ""), weight)
        }
    }

    /// Looks every minute until the check ends. Gives that minute, and whether it passed.
    fn settle(unwell_at: impl Fn(i64) -> Vec<Suspect>) -> (i64, bool) {
        let mut settling = Settling::default();
        let verdict = |minute| match settling.judge(&unwell_at(minute), Occasion::AfterChange, at(minute * 60)) {
            Health::Unsettled(_) => None,
            health => Some((minute, health == Health::Good)),
        };
        (0..100).find_map(verdict).unwrap()
    }

    #[test]
    fn what_stays_unwell_fails_after_ten_minutes() {
        assert_eq!(settle(|_| vec![suspect("web", 0, Weight::Short)]), (10, false));
    }

    #[test]
    fn objects_that_are_unwell_in_turn_pass_although_no_look_is_perfect() {
        let in_turn = |weight| move |minute: i64| vec![suspect(&format!("web-{}", minute / 2), 0, weight)];
        assert_eq!(settle(in_turn(Weight::Short)), (2, true));
        assert_eq!(settle(in_turn(Weight::Down)), (10, true));
    }

    #[test]
    fn what_goes_down_during_a_check_is_waited_for() {
        let unwell =
            |minute| vec![if minute == 0 { suspect("web", 0, Weight::Short) } else { suspect("db", 0, Weight::Ours) }];
        assert_eq!(settle(unwell), (11, false));
    }

    #[test]
    fn progress_earns_more_time_up_to_an_hour() {
        let recovering =
            |until| move |minute| Vec::from_iter((minute < until).then(|| suspect("web", minute / 8, Weight::Short)));
        assert_eq!([settle(recovering(40)), settle(recovering(99))], [(40, true), (60, false)]);
    }

    #[test]
    fn two_looks_that_are_far_apart_prove_nothing() {
        let (mut settling, unwell) = (Settling::default(), [suspect("web", 0, Weight::Short)]);
        for second in [0, 3_600] {
            assert!(matches!(settling.judge(&unwell, Occasion::Gate, at(second)), Health::Unsettled(_)));
        }
    }

    #[test]
    fn so_is_a_lesser_loss_that_has_stalled_by_the_time_the_first_is_over() {
        let unwell = |minute| {
            let both = [(minute < 5, "deploying"), (minute >= 2, "web")];
            both.into_iter()
                .filter(|(is_unwell, _)| *is_unwell)
                .map(|(_, name)| suspect(name, 0, Weight::Short))
                .collect()
        };
        assert_eq!(settle(unwell), (12, false));
    }

    #[test]
    fn a_fix_that_is_deployed_at_the_last_minute_gets_its_own_time() {
        let deploying = |minute| {
            let revisions = [if minute < 9 { "bad" } else { "fix" }.to_owned()].into();
            vec![Suspect { revisions, ..suspect("web", 0, Weight::Short) }]
        };
        assert_eq!(settle(deploying), (19, false));
    }
}
