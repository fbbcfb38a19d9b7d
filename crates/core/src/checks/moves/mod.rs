//! Whether a group's workloads can run in the group that `drainInto` names, and how far that one must grow.

mod fit;
mod room;
mod system;

use std::collections::{BTreeMap, BTreeSet};

pub(super) use self::room::size;
use super::Facts;
use crate::{
    base::{Code, Finding, GroupName, InstanceType},
    change::GroupMove,
    cluster::{Architecture, Hardware, Nodegroup, Snapshot, Status},
    images::TemplateVersion,
    state::Ahead,
};

type Templates = BTreeMap<GroupName, Vec<TemplateVersion>>;

/// A move with both of its groups.
#[derive(Clone, Copy)]
struct Move<'a> {
    facts: Facts<'a>,
    change: &'a GroupMove,
    from: &'a Nodegroup,
    into: &'a Nodegroup,
}

pub(super) fn check(facts: Facts<'_>, ahead: Ahead<'_>) -> Vec<Finding> {
    let (moves, mut findings) = (Vec::from_iter(ahead.moves().filter_map(|it| Move::of(facts, it))), Vec::new());
    for it in &moves {
        findings.extend(it.unhealthy());
        findings.extend(fit::check(*it));
        findings.extend(system::check(*it, ahead));
    }
    findings.extend(room::check(&moves));
    findings
}

/// Of both groups of each move.
pub fn instance_types_to_read(snapshot: &Snapshot, ahead: Ahead<'_>, templates: &Templates) -> BTreeSet<InstanceType> {
    let groups = ahead.moves().flat_map(|it| [&it.from.name, &it.into.name]).filter_map(|name| snapshot.group(name));
    groups.flat_map(|group| types_of(snapshot, templates, group)).collect()
}

fn template_of<'a>(templates: &'a Templates, group: &Nodegroup) -> Option<&'a TemplateVersion> {
    let number = group.launch_template.as_ref()?.version;
    templates.get(&group.name)?.iter().find(|version| version.number == number)
}

/// Those that it has launched, and those that it may.
fn types_of(snapshot: &Snapshot, templates: &Templates, group: &Nodegroup) -> BTreeSet<InstanceType> {
    let in_template = template_of(templates, group).and_then(|it| it.members.get("InstanceType")?.as_ref());
    let launched = snapshot.nodes_of(&group.name).filter_map(|node| node.machine.instance_type.clone());
    launched.chain(group.instance_types.clone()).chain(in_template.into_iter().flatten().map(Into::into)).collect()
}

impl<'a> Move<'a> {
    fn of(facts: Facts<'a>, change: &'a GroupMove) -> Option<Self> {
        let (from, into) = facts.snapshot.group(&change.from.name).zip(facts.snapshot.group(&change.into.name))?;
        Some(Self { facts, change, from, into })
    }

    fn types(self, group: &Nodegroup) -> BTreeSet<InstanceType> {
        types_of(self.facts.snapshot, &self.facts.inspection.templates, group)
    }

    /// As far as EC2 has described them.
    fn hardware(self, group: &Nodegroup) -> Vec<&'a Hardware> {
        self.types(group).iter().filter_map(|name| self.facts.inspection.hardware.get(name)).collect()
    }

    fn architecture(self, group: &Nodegroup) -> Option<Architecture> {
        if group.ami_type.is_custom() {
            self.hardware(group).first().map(|hardware| hardware.architecture)
        } else {
            Some(if group.ami_type.is_arm() { Architecture::Arm64 } else { Architecture::Amd64 })
        }
    }

    fn unhealthy(self) -> Option<Finding> {
        let Nodegroup { name, status, .. } = self.into;
        let message =
            format!("nodegroup/{name} is {status}, so it cannot take the workloads of nodegroup/{}.", self.from.name);
        matches!(status, Status::Other(_)).then(|| {
            Code::ResourceUnhealthy.blocker(format!("nodegroup/{name}"), message, "Run again once it is ACTIVE.")
        })
    }
}
