//! Trying a failed step again without losing sight of Karpenter's new nodes.
//!
//! No other state runs while Step Functions retries one. Around a hop that would leave a new node unheld until it
//! drifts, so there the step has the run look at the pools, and is then taken again.

use crate::{
    base::{Class, Error, Result},
    state::{Next, Run, Stage},
};

/// In one leg. That is half an hour, or about a hop and Karpenter's lag after it. Then the definition's retries take over.
const POSTPONEMENTS_MAX: u32 = 60;

/// Answers for a step that was given `run` and failed with `error`. The status `step` leads back to it.
pub fn postpone(mut run: Run, step: Next, error: Error) -> Result<Run> {
    let is_in_a_leg = matches!(run.stage, Stage::ControlPlane | Stage::Addons | Stage::Nodes);
    let needs_looks = is_in_a_leg && run.ending.is_none() && run.pool_looks.is_some_and(|looks| looks.is_near_a_hop);
    // A look needs the Kubernetes API, so none is tried when that is what failed.
    let can_look = error.class == Class::Transient && run.status != Next::Pools;
    if !needs_looks || !can_look || run.postponements >= POSTPONEMENTS_MAX {
        return Err(error);
    }
    run.say(format!("This step is tried again after a look at the pools: {error}"));
    run.postponed = Some(step);
    run.postponements += 1;
    Ok(run.then(Next::Pools))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        base::Outcome,
        execute::{holds, schedule},
        fixtures::{self, at},
        state::Journal,
    };

    fn after_a_look(stage: Stage) -> Run {
        let mut run = fixtures::run(stage);
        holds::note_look(&mut run, &Journal::default(), at(0));
        run
    }

    fn throttled(run: Run) -> Result<Run> {
        postpone(run, Next::Poll, Class::Transient.error("Rate exceeded"))
    }

    #[test]
    fn a_postponed_step_comes_after_the_look_whatever_else_is_due() {
        let mut run = throttled(after_a_look(Stage::ControlPlane)).unwrap();
        assert_eq!(run.status, Next::Pools);
        run.begin_step();
        let run = schedule::next_step(run, &fixtures::empty_plan(), &Journal::default(), at(0));
        assert_eq!((run.status, run.postponed), (Next::Postponed, Some(Next::Poll)));
        let mut run = run.then(Next::Poll);
        run.begin_step();
        assert_eq!(run.postponed, None);
    }

    #[test]
    fn an_error_that_lasts_goes_to_the_definition_in_the_end() {
        let mut run = after_a_look(Stage::ControlPlane);
        for _ in 0..POSTPONEMENTS_MAX {
            run = throttled(run).unwrap().then(Next::Poll);
        }
        assert_eq!(throttled(run).unwrap_err().class, Class::Transient);
    }

    #[test]
    fn nothing_is_postponed_where_a_look_would_not_help() {
        let near = || after_a_look(Stage::ControlPlane);
        let (without_pools, long_after_a_hop) = (fixtures::run(Stage::ControlPlane), after_a_look(Stage::Nodes));
        for run in [without_pools, long_after_a_hop, near().then(Next::Pools), near().end(Outcome::Failed, [])] {
            assert!(throttled(run).is_err());
        }
        for class in [Class::Unreachable, Class::AccessDenied, Class::LockLost] {
            assert!(postpone(near(), Next::Poll, class.error("No.")).is_err());
        }
    }
}
