//! Planning the moves that `drainInto` asks for. They come before the first hop.

use super::{Inputs, draft::Draft};
use crate::{
    base::{
        Code, Finding, GroupName,
        text::{quoted, suggestion},
    },
    change::{Change, GroupMove},
    cluster::{Nodegroup, Resource},
    state::Progress,
};

pub(super) fn plan(inputs: Inputs<'_>, draft: &mut Draft) {
    for group in &inputs.snapshot.groups {
        match asked(inputs, group) {
            None => {}
            Some(Err(mistake)) => draft.reject(*mistake),
            Some(Ok(change)) if is_empty(inputs, group) => draft.note(change.emptied()),
            Some(Ok(change)) => draft.add(inputs.route.from, Change::Move(change)),
        }
    }
}

pub(super) fn is_empty(inputs: Inputs<'_>, group: &Nodegroup) -> bool {
    group.desired_size == 0 && inputs.snapshot.nodes_of(&group.name).next().is_none()
}

/// The move of `group` that the request asks for, if it asks for one.
pub(super) fn asked(inputs: Inputs<'_>, group: &Nodegroup) -> Option<Result<GroupMove, Box<Finding>>> {
    let name = inputs.request.drain_into(&group.name)?;
    Some(destination(inputs, group, name).map(|into| between(inputs, group, into)))
}

/// It takes up where an earlier run's move between the two stopped, if one did.
pub(super) fn between(Inputs { request, journal, .. }: Inputs<'_>, from: &Nodegroup, into: &Nodegroup) -> GroupMove {
    let fresh = GroupMove::new(from, into, request.eviction(&from.name));
    let history = journal.history(Resource::Nodegroup(from.name.clone()));
    let latest =
        history.filter(|it| it.progress != Progress::Dropped).find_map(|it| Some((it, it.change.group_move()?)));
    // The size that it chose will not do for a group that has grown since.
    let is_the_same = |earlier: &GroupMove| earlier.into.name == into.name && earlier.from.nodes >= from.desired_size;
    match latest {
        Some((entry, earlier)) if is_the_same(earlier) && !entry.has_succeeded() => {
            GroupMove { grows_to: earlier.grows_to, joins_others: earlier.joins_others, is_resumed: true, ..fresh }
        }
        _ => fresh,
    }
}

fn destination<'a>(
    Inputs { request, snapshot, .. }: Inputs<'a>,
    group: &Nodegroup,
    name: &GroupName,
) -> Result<&'a Nodegroup, Box<Finding>> {
    let key = format!("request.nodegroups.{}.drainInto", group.name);
    let Some(into) = snapshot.group(name) else {
        let managed = snapshot.groups.iter().filter(|it| it.self_managed.is_none() && it.name != group.name);
        let guess = suggestion(name.as_str(), &Vec::from_iter(managed.map(|it| it.name.as_str())));
        let message = format!("Cluster {} has no managed node group {}.", request.cluster.name, quoted(name.as_str()));
        return Err(Code::UnknownNodegroup
            .blocker(key, message, format!("Make it first: a run creates no group. {guess}"))
            .into());
    };
    let (why, remedy) = if into.name == group.name {
        ("is the same group", "Name another.")
    } else if into.self_managed.is_some() {
        ("is self-managed", "Name a managed group.")
    } else if request.drain_into(name).is_some() {
        ("is itself drained into another", "Name the group in which the workloads are to stay.")
    } else if request.skips_by_name(name) {
        ("is skipped, and so may not grow", "Remove its `skip`.")
    } else {
        return Ok(into);
    };
    let message = format!("nodegroup/{} cannot be drained into nodegroup/{name}, which {why}.", group.name);
    Err(Code::InvalidRequest.blocker(key, message, remedy).into())
}
