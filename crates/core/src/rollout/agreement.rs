//! Deciding when all API servers run the planned version.
//!
//! EKS calls an update Successful while an old server may still answer, and nothing lists the servers
//! with their versions. So the endpoint is sampled, and only a long unbroken streak counts.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    base::{Code, Direction, Error, Finding, Minor, text::spoken},
    cluster::{Resource, Update},
};

pub const ANSWERS_PER_ROUND: usize = 10;

pub const ROUND_INTERVAL: SignedDuration = SignedDuration::from_secs(10);

const ANSWERS_MIN: usize = 60;

/// Also the endpoint's DNS time to live, so that a streak sees addresses change.
const STREAK_MIN: SignedDuration = SignedDuration::from_secs(60);

/// A retried step carries the time of its first attempt, which would make a streak look longer than it
/// was. Seven rounds have six waits between them, whatever the payload says.
const ROUNDS_MIN: usize = 7;

const WAIT_MAX: SignedDuration = SignedDuration::from_hours(1);

/// How one round of sampling ended. It ends at the first answer that is not the planned version.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Round {
    Agreed { answers: usize },
    Dissent(Minor),
    Failed(Error),
}

impl Round {
    /// Whether an upgrade met a newer server. Someone has gone further, or has just rolled back: only EKS knows which.
    pub fn is_ahead_of(&self, planned: Minor, direction: Direction) -> bool {
        direction == Direction::Up && matches!(self, Self::Dissent(other) if *other > planned)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Streak {
    since: Timestamp,
    rounds: usize,
    answers: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AgreementStatus {
    Agreed { note: String },
    NotYet { streak: Option<Streak>, note: String },
    GiveUp(Finding),
}

/// Adds `round` to `streak`. `began` is when sampling started.
pub fn judge(
    planned: Minor,
    streak: Option<Streak>,
    round: &Round,
    began: Timestamp,
    now: Timestamp,
) -> AgreementStatus {
    let trouble = match round {
        Round::Agreed { answers } => return extend(planned, streak, *answers, now),
        Round::Dissent(other) => format!("An API server still answers {other} instead of {planned}"),
        Round::Failed(error) => format!("The API servers could not be asked for their version ({error})"),
    };
    if now.duration_since(began) < WAIT_MAX {
        return AgreementStatus::NotYet { streak: None, note: format!("{trouble}. Nothing changes until all agree.") };
    }
    AgreementStatus::GiveUp(Code::ApiServersDisagree.blocker(
        Resource::ControlPlane,
        format!("{trouble}, after {} of trying. Add-ons and nodes were left as they are.", spoken(WAIT_MAX)),
        "Run again later. If `kubectl get --raw /version` still varies from call to call, ask AWS Support.",
    ))
}

/// Whether the control plane has moved so lately that its API servers may still disagree.
pub(crate) fn is_in_doubt(cluster_updates: &[Update], now: Timestamp) -> bool {
    cluster_updates
        .iter()
        .any(|it| it.version.is_some() && now.duration_since(it.created) < SignedDuration::from_hours(24))
}

fn extend(planned: Minor, streak: Option<Streak>, answers: usize, now: Timestamp) -> AgreementStatus {
    let earlier = streak.unwrap_or(Streak { since: now, rounds: 0, answers: 0 });
    let streak = Streak { rounds: earlier.rounds + 1, answers: earlier.answers + answers, ..earlier };
    let length = now.duration_since(streak.since);
    if streak.answers >= ANSWERS_MIN && streak.rounds >= ROUNDS_MIN && length >= STREAK_MIN {
        let note = format!("The API servers agree on {planned}: {} answers over {}.", streak.answers, spoken(length));
        return AgreementStatus::Agreed { note };
    }
    AgreementStatus::NotYet { streak: Some(streak), note: format!("Counting API server answers of {planned}.") }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{base::Class, fixtures::at};

    const GOOD: Round = Round::Agreed { answers: 10 };

    /// The second at which the rounds, `gap` seconds apart, reach a verdict.
    fn verdict_of(rounds: impl IntoIterator<Item = Round>, gap: i64) -> Option<(i64, AgreementStatus)> {
        let mut streak = None;
        (0..).map(|n| n * gap).zip(rounds).find_map(|(second, round)| {
            match judge(Minor::v1(35), streak, &round, at(0), at(second)) {
                AgreementStatus::NotYet { streak: longer, .. } => streak = longer,
                verdict => return Some((second, verdict)),
            }
            None
        })
    }

    #[test]
    fn agreement_takes_sixty_seconds_and_sixty_answers() {
        assert!(matches!(verdict_of(vec![GOOD; 99], 10), Some((60, AgreementStatus::Agreed { .. }))));
        assert!(matches!(verdict_of(vec![GOOD; 99], 1), Some((60, AgreementStatus::Agreed { .. }))));
        assert!(matches!(
            verdict_of(vec![Round::Agreed { answers: 2 }; 99], 10),
            Some((290, AgreementStatus::Agreed { .. }))
        ));
    }

    #[test]
    fn another_answer_or_an_error_restarts_the_count() {
        let reset = Class::Unreachable.error("reset");
        for trouble in [34, 36].map(Minor::v1).map(Round::Dissent).into_iter().chain([Round::Failed(reset)]) {
            let rounds = [vec![GOOD; 6], vec![trouble], vec![GOOD; 99]].concat();
            assert!(matches!(verdict_of(rounds, 10), Some((130, AgreementStatus::Agreed { .. }))));
        }
    }

    #[test]
    fn only_a_newer_server_on_the_way_up_is_ahead() {
        let is_ahead = |minor, direction| Round::Dissent(Minor::v1(minor)).is_ahead_of(Minor::v1(35), direction);
        assert!(is_ahead(36, Direction::Up));
        assert!(!is_ahead(34, Direction::Up) && !is_ahead(36, Direction::Back));
    }

    #[test]
    fn disagreement_has_a_deadline() {
        let rounds = std::iter::repeat(Round::Dissent(Minor::v1(34)));
        assert!(matches!(verdict_of(rounds, 10), Some((3_600, AgreementStatus::GiveUp(_)))));
    }
}
