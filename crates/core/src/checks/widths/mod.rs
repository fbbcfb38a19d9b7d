//! Choosing how many nodes of each group are drained at once, and judging the widths that others have chosen.

mod pods;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use self::pods::Load;
use super::{Facts, PodSummary, capacity::GroupWidths};
use crate::{
    base::{
        Code, Finding, GroupName, NOTHING_TO_DO, Severity,
        text::{counted, spoken},
    },
    change::{Eviction, Width},
    cluster::{Nodegroup, ObjectId, WIDTH_MAX},
    request::WidthChoice,
    rollout::rolling_update::WAIT_MAX,
    state::{Ahead, Pace},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Widths {
    AsAsked,
    /// To see what that would save.
    AutoIfUnset,
}

/// What keeps `auto` from being wider. Displays as the end of a sentence.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Limit {
    Third,
    Eks,
    TerminatesFirst,
    Budget(ObjectId),
    Unguarded(ObjectId),
    Capacity(String),
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Third => f.write_str("no more than a third of a group goes at once"),
            Self::Eks => write!(f, "EKS allows no more than {WIDTH_MAX}"),
            Self::TerminatesFirst => f.write_str("its update strategy, MINIMAL, takes nodes away before it adds any"),
            Self::Budget(budget) => write!(f, "a wider batch could wait too long for {budget}"),
            Self::Unguarded(workload) => {
                write!(f, "{workload} has no disruption budget, and a wider batch could take all its pods")
            }
            Self::Capacity(room) => f.write_str(room),
        }
    }
}

enum ChosenBy {
    Group,
    Request,
    Auto(Limit),
}

struct Choice<'a> {
    group: &'a Nodegroup,
    /// With those that a move adds first.
    nodes: usize,
    eviction: Eviction,
    loads: Vec<Load>,
    width: usize,
    by: ChosenBy,
}

/// The width of each group that drains.
pub(super) struct Choices<'a> {
    all: Vec<Choice<'a>>,
    summary: &'a PodSummary,
    ahead: Ahead<'a>,
}

/// The widest that a group's pods can bear, up to `ceiling`, and what limits it if they do.
fn bearable(
    summary: &PodSummary,
    group: &GroupName,
    ceiling: usize,
    drains: impl Fn(&GroupName) -> bool,
) -> Option<(usize, Limit)> {
    let by_budgets =
        Load::all_on(summary, group).into_iter().map(|load| (load.widest(ceiling), Limit::Budget(load.budget)));
    let by_workloads = pods::unguarded(summary, drains).filter_map(|(id, workload)| {
        let (refuge, nodes) = pods::refuge(workload)?;
        (refuge == group).then(|| (nodes - 1, Limit::Unguarded(id.clone())))
    });
    by_budgets.chain(by_workloads).filter(|(width, _)| *width < ceiling).min_by_key(|(width, _)| *width)
}

/// An `auto` width as its roll begins, with a sentence on why, if it must be narrower than planned. Earlier rolls move pods.
pub fn narrowed(
    summary: &PodSummary,
    group: &GroupName,
    planned: usize,
    drains: impl Fn(&GroupName) -> bool,
) -> Option<(usize, String)> {
    let (width, limit) = bearable(summary, group, planned, drains)?;
    Some((
        width,
        format!("nodegroup/{group} now rolls {} at a time instead of {planned}: {limit}.", counted(width, "node")),
    ))
}

impl<'a> Choices<'a> {
    /// Each `auto` width is as wide as its group and its pods allow.
    pub(super) fn new(
        widths: Widths,
        Facts { request, snapshot, inspection, .. }: Facts<'a>,
        ahead: Ahead<'a>,
    ) -> Self {
        let summary = &inspection.summary;
        let choose = |group: &'a Nodegroup| {
            let (name, eviction) = (&group.name, ahead.drain_of(&group.name)?);
            let grown = ahead.moves().filter(|it| it.into.name == *name).map(|it| it.grows_to);
            let nodes = grown.fold(group.desired_size, usize::max);
            let own = group.update_config.max_unavailable.of(nodes);
            let asked = request.width(name).or((widths == Widths::AutoIfUnset).then_some(WidthChoice::Auto));
            let (width, by) = match asked {
                None => (own, ChosenBy::Group),
                Some(WidthChoice::Fixed(width)) => (width.of(nodes), ChosenBy::Request),
                Some(WidthChoice::Auto) => {
                    let (ceiling, limit) = match nodes.div_ceil(3).max(1) {
                        third if group.terminates_first() && own < third => (own, Limit::TerminatesFirst),
                        third if third > WIDTH_MAX => (WIDTH_MAX, Limit::Eks),
                        third => (third, Limit::Third),
                    };
                    let narrower = bearable(summary, name, ceiling, |other| ahead.drain_of(other).is_some());
                    let (width, limit) = narrower.unwrap_or((ceiling, limit));
                    (width, ChosenBy::Auto(limit))
                }
            };
            Some(Choice { group, nodes, eviction, loads: Load::all_on(summary, name), width, by })
        };
        Self { all: snapshot.groups.iter().filter_map(choose).collect(), summary, ahead }
    }

    fn widths(&self) -> GroupWidths {
        self.all.iter().map(|choice| (choice.group.name.clone(), choice.width)).collect()
    }

    /// With every `auto` at one node, since no group should wait or be refused for the sake of its width.
    pub(super) fn narrowest(&self) -> GroupWidths {
        let width = |choice: &Choice<'_>| if choice.is_auto() { 1 } else { choice.width };
        self.all.iter().map(|choice| (choice.group.name.clone(), width(choice))).collect()
    }

    /// Takes a node off the widest `auto` among the groups that overdraw something, until none does or none can give.
    pub(super) fn narrow_until(&mut self, overdrawn: impl Fn(&GroupWidths) -> Vec<(String, Vec<&'a GroupName>)>) {
        let mut has_narrowed = self.all.iter().any(Choice::is_auto);
        while std::mem::take(&mut has_narrowed) {
            for (room, groups) in overdrawn(&self.widths()) {
                let can_give = |it: &&mut Choice<'_>| it.is_auto() && it.width > 1 && groups.contains(&&it.group.name);
                if let Some(widest) = self.all.iter_mut().filter(can_give).max_by_key(|choice| choice.width) {
                    (widest.width, widest.by) = (widest.width - 1, ChosenBy::Auto(Limit::Capacity(room)));
                    has_narrowed = true;
                    break;
                }
            }
        }
    }

    fn unguarded(&self) -> impl Iterator<Item = (&'a ObjectId, &'a super::pod_summary::WorkloadSummary)> {
        pods::unguarded(self.summary, |group| self.ahead.drain_of(group).is_some())
    }

    /// The pairs that `auto` keeps from rolling together.
    pub(super) fn groups_in_turn(&self) -> BTreeSet<BTreeSet<GroupName>> {
        let has_auto =
            |pair: &BTreeSet<GroupName>| self.all.iter().any(|it| it.is_auto() && pair.contains(&it.group.name));
        self.unguarded().filter_map(|(_, workload)| pods::must_take_turns(workload)).filter(has_auto).collect()
    }

    pub(super) fn paces(&self) -> BTreeMap<GroupName, Pace> {
        self.all.iter().map(|choice| (choice.group.name.clone(), choice.pace())).collect()
    }

    pub(super) fn findings(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        for choice in self.all.iter().filter(|choice| choice.nodes > 0) {
            findings.extend(choice.explanation());
            let takes_all = |(_, workload): &(_, &_)| {
                matches!(choice.by, ChosenBy::Request)
                    && pods::refuge(workload)
                        .is_some_and(|(group, nodes)| *group == choice.group.name && nodes <= choice.width)
            };
            let exposed = || self.unguarded().find(takes_all).map(|(workload, _)| choice.exposes(workload));
            findings.extend(choice.too_slow().or_else(exposed));
        }
        findings
    }
}

impl Choice<'_> {
    fn is_auto(&self) -> bool {
        matches!(self.by, ChosenBy::Auto(_))
    }

    fn resource(&self) -> String {
        format!("nodegroup/{}", self.group.name)
    }

    fn pace(&self) -> Pace {
        let waits = self.loads.iter().map(|load| load.wait_for(load.fewest_pods(self.width, self.nodes)));
        let asked = Width { nodes: self.width, is_auto: self.is_auto() };
        Pace {
            nodes: self.nodes,
            own: self.group.update_config.max_unavailable.of(self.nodes),
            asked: (!matches!(self.by, ChosenBy::Group)).then_some(asked),
            budget_wait: waits.max().unwrap_or_default().min(WAIT_MAX),
        }
    }

    fn explanation(&self) -> Option<Finding> {
        let why = match &self.by {
            ChosenBy::Group => return None,
            ChosenBy::Request => ", as the request asks".to_owned(),
            ChosenBy::Auto(limit) => format!(": {limit}"),
        };
        let message = format!("{} is drained {} at a time{why}.", self.resource(), counted(self.width, "node"));
        Some(Code::RollWidth.info(self.resource(), message, NOTHING_TO_DO))
    }

    /// It blocks if the request has chosen a width with which some batch must run out of time.
    fn too_slow(&self) -> Option<Finding> {
        let is_late = |load: &Load, pods| load.wait_for(pods) >= WAIT_MAX;
        let certain = self
            .loads
            .iter()
            .map(|load| (load, load.fewest_pods(self.width, self.nodes)))
            .find(|(load, pods)| is_late(load, *pods));
        let possible =
            self.loads.iter().map(|load| (load, load.most_pods(self.width))).find(|(load, pods)| is_late(load, *pods));
        let (load, pods) = certain.or(possible)?;
        let message = format!(
            "A batch of {} of {} {} have {pods} pods of {}, which lets {} go at a time. At {} for each replacement that takes {}, and a drain has {}.",
            counted(self.width, "node"),
            self.resource(),
            if certain.is_some() { "will" } else { "may" },
            load.budget,
            load.allowed,
            spoken(load.startup),
            spoken(load.wait_for(pods)),
            spoken(WAIT_MAX),
        );
        let remedy = match load.widest(self.width) {
            width if width < self.width => {
                format!("Set its `maxUnavailable` to `auto` or to {width}, or loosen the budget.")
            }
            _ => "Loosen the budget, or spread its pods over more nodes.".to_owned(),
        };
        let is_doomed =
            certain.is_some() && self.eviction == Eviction::WithinBudgets && !matches!(self.by, ChosenBy::Group);
        Some(Code::RollTooWide.finding(Severity::blocker_if(is_doomed), self.resource(), message, remedy))
    }

    fn exposes(&self, workload: &ObjectId) -> Finding {
        let message = format!(
            "A batch of {} of {} can take every pod of {workload}, which has no disruption budget.",
            counted(self.width, "node"),
            self.resource()
        );
        Code::RollTooWide.warning(
            self.resource(),
            message,
            "Give it a budget, or set the group's `maxUnavailable` to `auto`.",
        )
    }
}
