//! The part of a leg that is left after a long wait, which is checked again.

use crate::{
    change::Change,
    state::{Entry, Journal, Leg, Plan, Run, Stage},
};

/// For a run that waited in the middle of its leg: a plan whose leg 1 is the rest of that leg, to be checked.
pub fn rest_of_leg(plan: &Plan, run: &Run, journal: &Journal) -> Option<Plan> {
    let is_made = |slot| journal.at(&run.root.execution, slot).is_some_and(Entry::has_succeeded);
    let changes = [Stage::ControlPlane, Stage::Addons, Stage::Nodes].into_iter().flat_map(|it| plan.stage(run.leg, it));
    let (made, left): (Vec<_>, Vec<_>) = changes.partition(|(slot, _)| is_made(*slot));
    if made.is_empty() {
        return None;
    }
    let version = plan.legs.get(run.leg)?.version;
    let leg = |part: Vec<(_, &Change)>| Leg { version, changes: part.into_iter().map(|(_, it)| it.clone()).collect() };
    Some(Plan { target: version, legs: vec![leg(made), leg(left)], ..plan.clone() })
}
