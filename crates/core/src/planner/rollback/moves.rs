//! Taking back a `drainInto`, for as long as the old group exists.

use jiff::Timestamp;

use crate::{
    base::{Code, Direction, Finding},
    change::{Change, GroupMove},
    planner::{Inputs, moves},
    state::{Entry, Progress},
};

/// The moves to make, and what to say of those that cannot be taken back.
pub(super) fn steps(inputs: Inputs<'_>, start: Option<Timestamp>) -> (Vec<GroupMove>, Vec<Finding>) {
    let Inputs { request, snapshot, route, .. } = inputs;
    let (mut changes, mut findings) = (Vec::new(), Vec::new());
    for group in snapshot.groups.iter().filter(|group| !moves::is_empty(inputs, group)) {
        match moves::asked(inputs, group) {
            Some(Ok(change)) => changes.push(change),
            Some(Err(mistake)) => findings.push(*mistake),
            None => {}
        }
    }
    let made = made_since(inputs, start);
    for earlier in &made {
        let (old, new) = (&earlier.from.name, &earlier.into.name);
        let Some(from) = snapshot.group(new).filter(|it| !moves::is_empty(inputs, it)) else { continue };
        if changes.iter().any(|change: &GroupMove| change.from.name == *new) || request.skips(new) || request.skips(old)
        {
            continue;
        }
        let is_shared = earlier.joins_others || made.iter().any(|it| it.into.name == *new && it.from.name != *old);
        let why = match snapshot.group(old) {
            None => "that group has been deleted".to_owned(),
            Some(into) if !into.version.may_serve(route.target) => {
                format!("its nodes of {} would be too old", into.version)
            }
            Some(_) if is_shared => format!("they cannot be told from the others in nodegroup/{new}"),
            Some(into) => {
                let mut back = GroupMove { restores_min: Some(earlier.from.min), ..moves::between(inputs, from, into) };
                // After a move that was halted, the old group still has every node that its workloads had.
                if into.desired_size >= earlier.from.nodes {
                    (back.grows_to, back.is_resumed) = (into.desired_size, true);
                }
                changes.push(back);
                continue;
            }
        };
        let message = format!("The workloads that came from nodegroup/{old} stay in nodegroup/{new}, because {why}.");
        let remedy = format!("To move all of them, give nodegroup/{new} a `drainInto` in a request of your own.");
        findings.push(Code::RollbackImpossible.warning(format!("nodegroup/{new}"), message, remedy));
    }
    (changes, findings)
}

/// The moves since `start`, and those that the same run made just before it, for the sake of its hop.
fn made_since(Inputs { journal, .. }: Inputs<'_>, start: Option<Timestamp>) -> Vec<&GroupMove> {
    let Some(start) = start else { return Vec::new() };
    let is_for_the_hop = |entry: &Entry| {
        let mut hops = journal.of(&entry.run).filter(|it| matches!(it.change, Change::ControlPlane { .. }));
        hops.find(|hop| hop.began_at >= entry.began_at).is_some_and(|hop| hop.updated_at >= start)
    };
    let is_undone = |entry: &&Entry| {
        entry.origin.is_some_and(|origin| origin.direction == Direction::Up)
            && !matches!(entry.progress, Progress::Unneeded | Progress::Dropped)
            && (entry.began_at >= start || is_for_the_hop(entry))
    };
    journal.entries().iter().filter(is_undone).filter_map(|entry| entry.change.group_move()).collect()
}
