//! The part of a plan that is still to come.

use super::{Leg, Plan};
use crate::{
    base::{GroupName, Minor, NodeName},
    change::{Change, Eviction, GroupChange, GroupMove},
    cluster::{Baseline, Resource},
};

#[derive(Clone, Copy, Debug)]
pub struct Ahead<'a> {
    /// Where the control plane is before the first of `legs`.
    pub from: Minor,
    pub target: Minor,
    legs: &'a [Leg],
    /// What the run began with, once it has begun.
    accepted: Option<&'a Baseline>,
}

impl Plan {
    pub fn ahead(&self, leg: usize) -> Ahead<'_> {
        let (done, legs) = self.legs.split_at(leg.min(self.legs.len()));
        let (from, accepted) = (done.last().map_or(self.from, |leg| leg.version), done.last().map(|_| &self.baseline));
        Ahead { from, target: self.target, legs, accepted }
    }

    /// Takes over what the checks have made of the rest of a leg.
    pub fn learn_from(&mut self, leg: usize, checked: Self) {
        self.learn_paces(leg, checked.legs.last().map_or(&[], |rest| &rest.changes));
        *self = Self { target: self.target, legs: std::mem::take(&mut self.legs), ..checked };
    }
}

impl<'a> Ahead<'a> {
    pub fn is_empty(self) -> bool {
        self.legs.is_empty()
    }

    /// Whether none of the plan has been done.
    pub(crate) fn is_whole(self) -> bool {
        self.accepted.is_none()
    }

    pub fn moves_control_plane(self) -> bool {
        self.target != self.from
    }

    pub fn changes(self) -> impl Iterator<Item = &'a Change> + Clone {
        self.legs.iter().flat_map(|leg| &leg.changes)
    }

    /// The changes that are made before the control plane goes to `version`.
    pub(crate) fn before(self, version: Minor) -> impl Iterator<Item = &'a Change> {
        self.legs.iter().filter(move |leg| leg.version < version).flat_map(|leg| &leg.changes)
    }

    /// The changes that are made before the control plane next moves.
    pub(crate) fn until_hop(self) -> impl Iterator<Item = &'a Change> + Clone {
        self.changes().take_while(|change| change.resource() != Resource::ControlPlane)
    }

    pub(crate) fn after_hop(self) -> impl Iterator<Item = &'a Change> {
        self.changes().skip(self.until_hop().count() + 1)
    }

    pub(crate) fn touches(self, resource: &Resource) -> bool {
        self.changes().any(|change| change.resource() == *resource)
    }

    /// Whether the node was down already when the checks let the run begin.
    pub(crate) fn has_accepted(self, node: &NodeName) -> bool {
        self.accepted.is_some_and(|baseline| baseline.unready_nodes.contains(node))
    }

    /// The group's last roll.
    pub fn roll_of(self, group: &GroupName) -> Option<&'a GroupChange> {
        self.changes().filter_map(Change::group).filter(|roll| roll.name == *group).last()
    }

    /// How the group's nodes are drained, in a roll or a move, if they are.
    pub fn drain_of(self, group: &GroupName) -> Option<Eviction> {
        self.changes().filter_map(Change::drain).find(|(name, _)| *name == group).map(|(_, eviction)| eviction)
    }

    pub fn moves(self) -> impl Iterator<Item = &'a GroupMove> {
        self.changes().filter_map(Change::group_move)
    }

    /// Whether the next leg moves the control plane while a group that the run will move is behind it.
    pub(crate) fn leaves_groups_behind(self) -> bool {
        self.legs.first().is_some_and(|leg| leg.version > self.from)
            && self.changes().filter_map(Change::group).any(|roll| roll.from.version < self.from)
    }
}
