//! How fast a plan's groups are drained, and when its changes are expected.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::Plan;
use crate::{
    base::GroupName,
    change::{Change, GroupMove, Width},
};

/// What the checks have made of one group's drain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Pace {
    pub(crate) nodes: usize,
    /// The group's own width.
    pub(crate) own: usize,
    pub(crate) asked: Option<Width>,
    pub(crate) budget_wait: SignedDuration,
}

/// A plan on the calendar, as of its making.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dates {
    /// One for each change, in the plan's order.
    pub starts: Vec<Timestamp>,
    pub end: Timestamp,
}

impl Plan {
    fn changes_from(&mut self, leg: usize) -> impl Iterator<Item = &mut Change> {
        self.legs.iter_mut().skip(leg).flat_map(|leg| &mut leg.changes)
    }

    pub(crate) fn set_paces(&mut self, leg: usize, paces: &BTreeMap<GroupName, Pace>) {
        for change in self.changes_from(leg) {
            let Some(pace) = change.drain().and_then(|(group, _)| paces.get(group)) else { continue };
            match change {
                Change::Nodegroup(roll) => {
                    (roll.width, roll.budget_wait) = (pace.asked, pace.budget_wait);
                    (roll.nodes, roll.batches) = (pace.nodes, roll.batches_in(pace.nodes, pace.own));
                }
                Change::Move(change) => {
                    (change.batch, change.budget_wait) = (pace.asked.map_or(pace.own, |it| it.nodes), pace.budget_wait);
                }
                _ => {}
            }
        }
    }

    pub(crate) fn moves_from(&mut self, leg: usize) -> impl Iterator<Item = &mut GroupMove> {
        self.changes_from(leg).filter_map(|change| if let Change::Move(it) = change { Some(it) } else { None })
    }

    /// Takes over the widths and sizes of the `checked` changes of the leg at `index`.
    pub(super) fn learn_paces(&mut self, index: usize, checked: &[Change]) {
        for change in self.legs.iter_mut().skip(index).take(1).flat_map(|leg| &mut leg.changes) {
            let is_it = |it: &&Change| it.drain().is_some() && it.resource() == change.resource();
            if let Some(checked) = checked.iter().find(is_it) {
                change.clone_from(checked);
            }
        }
    }
}
