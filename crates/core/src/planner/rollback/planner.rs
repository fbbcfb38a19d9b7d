//! Planning a rollback: nodes, then add-ons, then the control plane, each in a leg of its own.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{addons, impossible, moves, pools};
use crate::{
    base::{AddonVersion, AmiId, Code, Direction, Finding, GroupName, text::listed},
    change::{Change, GroupChange, InitChange, OnFailure, PreparedVersion, WorkloadChange},
    cluster::{GroupRelease, LastHop, Node, Nodegroup, Pool, Resource, SystemWorkload, Update, Workload, WorkloadKind},
    images::Candidate,
    planner::{Inputs, prepared::replaced},
    request::Request,
    state::{Journal, Leg, Plan, Progress},
};

/// When what the request takes back began: the last hop or, for nodes alone, the last run that changed any.
pub fn start_of_undone(request: &Request, journal: &Journal, cluster_updates: &[Update]) -> Option<Timestamp> {
    if request.is_nodes_only() { journal.last_upgrade() } else { LastHop::up(cluster_updates).map(|hop| hop.began) }
}

/// The changes that runs have made, or may have, to `resource` since `start`. Oldest first.
pub(super) fn since(journal: &Journal, start: Option<Timestamp>, resource: Resource) -> impl Iterator<Item = &Change> {
    let entries = journal.entries().iter().filter(move |it| start.is_some_and(|start| it.began_at >= start));
    let tried = entries.filter(|it| !matches!(it.progress, Progress::Unneeded | Progress::Undone));
    tried.map(|entry| &entry.change).filter(move |change| change.resource() == resource)
}

fn earlier_release<'a>(journal: &'a Journal, start: Option<Timestamp>, group: &GroupName) -> Option<&'a GroupRelease> {
    since(journal, start, Resource::Nodegroup(group.clone())).find_map(Change::group).map(|change| &change.from)
}

fn earlier_workload(journal: &Journal, start: Option<Timestamp>, id: SystemWorkload) -> Option<&WorkloadChange> {
    since(journal, start, Resource::Workload(id)).find_map(|change| match change {
        Change::Workload(change) if change.undo == OnFailure::RestorePrior => Some(change),
        _ => None,
    })
}

/// The AMI that a custom group would go back to, for EC2 to confirm.
pub fn earlier_image(journal: &Journal, start: Option<Timestamp>, group: &GroupName) -> Option<AmiId> {
    AmiId::parse(earlier_release(journal, start, group)?.release.as_ref()?.as_str())
}

/// The launch template version whose settings a custom group would go back to, if a run has given it others.
pub fn earlier_template_version(journal: &Journal, start: Option<Timestamp>, group: &GroupName) -> Option<u64> {
    let mut changes = since(journal, start, Resource::Nodegroup(group.clone()));
    changes.find_map(|change| change.group()?.prepared).map(|prepared| prepared.replaces)
}

/// The tag that a workload would go back to, for its registry to confirm.
pub fn earlier_tag(journal: &Journal, start: Option<Timestamp>, id: SystemWorkload) -> Option<AddonVersion> {
    earlier_workload(journal, start, id)?.from.tag.clone()
}

pub fn plan(inputs: Inputs<'_>) -> Plan {
    let Inputs { request, route, snapshot, journal, cluster_updates, now, .. } = inputs;
    let start = start_of_undone(request, journal, cluster_updates);
    let mut plan = Plan { direction: Direction::Back, ..inputs.empty_plan() };
    let is_finishing =
        LastHop::of(cluster_updates).is_some_and(|it| it.direction == Direction::Back && now < it.deadline());
    if plan.is_nodes_only && start.is_none() {
        let message = "The journal has no run that changed a node or an add-on of this cluster.".to_owned();
        plan.findings.push(impossible(
            "nodes",
            message,
            "Only what a run has changed in the last 80 days can be taken back.",
        ));
        return plan;
    }
    if route.target == route.from && !is_finishing && !plan.is_nodes_only {
        return plan;
    }
    let mut keep =
        |planned: Result<Option<Change>, Box<Finding>>| planned.map_err(|it| plan.findings.push(*it)).ok()?;
    let mut groups: Vec<_> =
        snapshot.groups.iter().filter_map(|group| keep(group_change(inputs, start, group))).collect();
    let workloads = SystemWorkload::ALL.into_iter().filter_map(|id| snapshot.self_managed(id));
    let mut before: Vec<_> = workloads.filter_map(|live| keep(workload_change(inputs, start, live))).collect();
    let mut after = Vec::from_iter(
        (route.target < route.from).then_some(Change::ControlPlane { from: route.from, to: route.target }),
    );
    for addon in &snapshot.addons {
        let steps = addons::steps(inputs, start, addon);
        before.extend(steps.before);
        after.extend(steps.after);
        plan.findings.extend(steps.finding);
    }
    let pools = pools::steps(inputs, start);
    let going_back: BTreeSet<_> = pools.before.iter().map(Change::resource).collect();
    plan.findings.extend(pools.findings);
    plan.findings.extend(stranded_nodes(inputs, &going_back));
    if plan.is_nodes_only {
        plan.findings.extend(pools_left(journal, start, &going_back));
    }
    groups.extend(pools.before);
    after.extend(pools.after);
    for changes in [&mut before, &mut after] {
        changes.sort_by_key(|change| (change.resource() != Resource::ControlPlane, !change.is_kube_proxy()));
    }
    // Without a working CNI and kube-proxy no new node would become Ready.
    let is_crippled = snapshot.workloads.iter().any(|it| it.id.kind() == WorkloadKind::DaemonSet && it.is_dead());

    let (moves, unmoved) = moves::steps(inputs, start);
    plan.findings.extend(unmoved);
    // Moves go before the rolls, which then have fewer nodes to replace.
    let moves = moves.into_iter().map(Change::Move).collect();
    let legs = if is_crippled { [before, moves, groups] } else { [moves, groups, before] };
    let legs = legs.into_iter().map(|changes| (route.from, changes)).chain([(route.target, after)]);
    plan.legs =
        legs.filter(|(_, changes)| !changes.is_empty()).map(|(version, changes)| Leg { version, changes }).collect();
    if plan.legs.is_empty() {
        // An earlier run may have ended before the API servers agreed.
        plan.legs.push(Leg { version: route.target, changes: Vec::new() });
    }
    plan
}

fn group_change(
    inputs: Inputs<'_>,
    start: Option<Timestamp>,
    group: &Nodegroup,
) -> Result<Option<Change>, Box<Finding>> {
    let (Inputs { request, route, snapshot, available, journal, .. }, name) = (inputs, &group.name);
    let newest = snapshot
        .nodes_of(name)
        .map(|node| node.kubelet)
        .chain((!group.ami_type.is_custom()).then_some(group.version))
        .max();
    let stuck = |why: &str| {
        let message = format!("nodegroup/{name} cannot go back to {}: {why}.", route.target);
        Box::new(impossible(
            Resource::Nodegroup(name.clone()),
            message,
            "Take it back or remove it yourself, then run again.",
        ))
    };
    let earlier = earlier_release(journal, start, name).filter(|it| it.version <= route.target && !request.skips(name));
    let Some(earlier) = earlier else {
        let why = if request.skips(name) { "the request skips it" } else { "the journal has no earlier image of it" };
        return if newest > Some(route.target) { Err(stuck(why)) } else { Ok(None) };
    };
    // An earlier image needs the user data that it had.
    let prepared = earlier_template_version(journal, start, name).map(|number| {
        let versions = available.custom.get(name).map_or(&[][..], |images| &images.templates);
        let Some(wanted) = versions.iter().find(|it| it.number == number) else {
            return Err(stuck(&format!("version {number} of its launch template no longer exists")));
        };
        // A copy of that version with another image has its settings too.
        Ok(PreparedVersion { number, replaces: replaced(group, versions, wanted).unwrap_or(number) })
    });
    let prepared = prepared.transpose()?;
    let has_its_settings = prepared.is_none_or(|it| it.number == it.replaces);
    if newest <= Some(earlier.version)
        && group.release == earlier.release
        && has_its_settings
        && !group.has_stragglers()
    {
        return Ok(None);
    }
    if !earlier.version.may_serve(route.target) {
        return Err(stuck(&format!(
            "its earlier kubelets, of {}, are too old for that control plane",
            earlier.version
        )));
    }
    let to = GroupRelease { ami: None, ..earlier.clone() };
    let mut change = GroupChange { eviction: request.eviction(name), prepared, ..GroupChange::new(group, to) };
    change.from.version = newest.unwrap_or(route.from);
    if group.ami_type.is_custom() {
        let found = available.custom.get(name).and_then(|images| images.named.get(&route.target)?.ami.as_ref());
        let ami = found.filter(|ami| ami.is_available).ok_or_else(|| stuck("EC2 no longer has its earlier image"))?;
        change.aim_at(&ami.id);
        change.candidates = vec![Candidate { image: ami.id.clone(), parameter: None }];
    }
    Ok(Some(Change::Nodegroup(change)))
}

fn workload_change(
    inputs: Inputs<'_>,
    start: Option<Timestamp>,
    live: &Workload,
) -> Result<Option<Change>, Box<Finding>> {
    let (Inputs { route, available, journal, .. }, resource) = (inputs, Resource::Workload(live.id));
    let stuck = |why: String| {
        let message = format!("{resource} cannot go back: {why}.");
        Box::new(impossible(
            &resource,
            message,
            format!("Give it an image for {} yourself, then run again.", route.target),
        ))
    };
    let tags = available.tags.get(&live.id);
    let fits = |it: &&WorkloadChange| {
        live.id != SystemWorkload::KubeProxy || it.from.tag.as_ref().and_then(AddonVersion::minor) <= Some(route.target)
    };
    let Some((earlier, tags)) =
        earlier_workload(journal, start, live.id).filter(fits).map(WorkloadChange::prior).zip(tags)
    else {
        let is_ahead = live.id == SystemWorkload::KubeProxy && inputs.snapshot.kube_proxy_minor() > Some(route.target);
        return if is_ahead {
            Err(stuck("it is kept, or the journal has no earlier image of it".to_owned()))
        } else {
            Ok(None)
        };
    };
    if earlier.main.pulled_tag().is_some_and(|tag| tags.main.confirms(tag) == Some(false)) {
        return Err(stuck(format!("{} no longer exists", earlier.main)));
    }
    // An earlier rollback may have set the image, and not seen its rollout to the end.
    let unfinished = journal.history(resource).find(|entry| entry.is_open()).map(|entry| entry.change.clone());
    if live.images() == earlier {
        return Ok(unfinished);
    }
    let init = live.images().init.zip(earlier.init).map(|(from, to)| InitChange { from, to });
    Ok(Some(Change::Workload(WorkloadChange {
        workload: live.id,
        from: live.image.clone(),
        to: earlier.main,
        init,
        undo: OnFailure::RestorePrior,
    })))
}

/// A pool's new nodes get the control plane's version, which stays.
fn pools_left(journal: &Journal, start: Option<Timestamp>, going_back: &BTreeSet<Resource>) -> Vec<Finding> {
    let changed = journal.entries().iter().filter(|it| start.is_some_and(|start| it.began_at >= start));
    let pools: BTreeSet<_> = changed
        .map(|it| it.change.resource())
        .filter(|it| matches!(it, Resource::Pool(_)) && !going_back.contains(it))
        .collect();
    let finding = |pool: Resource| {
        let message = format!("The nodes of {pool} stay as they are, since a run does not choose their image.");
        Code::RollbackImpossible.warning(
            pool,
            message,
            "For Karpenter, add `--move-pins`, or pin its EC2NodeClass to the earlier AMI.",
        )
    };
    pools.into_iter().map(finding).collect()
}

/// EKS takes Auto Mode's nodes back itself. The others would be newer than their control plane.
fn stranded_nodes<'a>(
    Inputs { route, snapshot, .. }: Inputs<'a>,
    going_back: &BTreeSet<Resource>,
) -> impl Iterator<Item = Finding> + use<'a> {
    let mut owners: BTreeMap<_, Vec<&Node>> = BTreeMap::new();
    let is_ours = |node: &Node| {
        node.group.as_ref().is_some_and(|name| snapshot.group(name).is_some())
            || node.resource().is_some_and(|it| going_back.contains(&it))
    };
    for node in snapshot.lasting_nodes().filter(|node| node.kubelet > route.target && !is_ours(node)) {
        owners.entry((node.owner(), &node.pool)).or_default().push(node);
    }
    owners.into_iter().filter_map(move |((owner, pool), nodes)| {
        let remedy = match pool {
            Some(Pool::AutoMode(_)) => return None,
            Some(pool @ Pool::Karpenter(_))
                if snapshot.pools.class_of(pool).is_some_and(|it| it.alias().is_some() && it.managed_by.is_none()) =>
            {
                "Add `--move-pins` to the command, so that the run may pin its EC2NodeClass to the older AMIs."
                    .to_owned()
            }
            Some(Pool::Karpenter(_)) => {
                format!("Pin its EC2NodeClass to an AMI of {}, and let its nodes drift.", route.target)
            }
            Some(Pool::Fargate) => "Scale those pods to zero, and up again after the rollback.".to_owned(),
            None => format!("Take them back to {} yourself.", route.target),
        };
        let message = format!(
            "The run cannot take these nodes of {owner} back: {}.",
            listed(nodes.iter().map(|it| it.name_and_kind()))
        );
        Some(impossible(owner, message, remedy))
    })
}
