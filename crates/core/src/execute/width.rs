//! Giving a managed group the width of its roll, and its own again as soon as the roll has ended.

use jiff::{SignedDuration, Timestamp};

use super::tracking;
use crate::{
    base::{
        Code, GroupName,
        text::{counted, listed},
    },
    cluster::{MaxUnavailable, Nodegroup, Resource, Update, UpdateConfig, UpdateResponse, UpdateStatus},
    rollout::rolling_update::LAG,
    state::{Activity, Cleanups, Entry, Journal, Progress, Run, Undo, WidthOverride, WidthState},
};

const USUAL: SignedDuration = SignedDuration::from_secs(30);
const LOOK_INTERVAL: SignedDuration = SignedDuration::from_secs(10);

/// The `updateConfig` that the entry's roll must first ask for, with its cleanup on record. `None` if it can go ahead.
pub fn prepare(entry: &Entry, live: &Nodegroup, cleanups: &mut Cleanups, now: Timestamp) -> Option<UpdateConfig> {
    let ours = entry.change.group()?.width?.nodes;
    let is_fresh =
        |it: &WidthOverride| it.ours == ours && it.state == WidthState::Applied && now.duration_since(it.since) < LAG;
    if live.width() == ours || live.desired_size == 0 || cleanups.width(&live.name).is_some_and(is_fresh) {
        return None;
    }
    let own = cleanups.own_width(&live.name, live.update_config.max_unavailable);
    let width = WidthOverride { own, ours, state: WidthState::Asked, since: now };
    cleanups.record(&entry.run, Undo::RestoreWidth { group: live.name.clone(), width });
    Some(UpdateConfig { max_unavailable: MaxUnavailable::Nodes(ours), ..live.update_config })
}

/// Records EKS's answer to that call, and says what happened.
pub fn answered(entry: &mut Entry, config: UpdateConfig, answer: UpdateResponse, now: Timestamp) -> String {
    match answer {
        UpdateResponse::Accepted(update) => {
            entry.launch(Activity::WidthUpdate { update }, now);
            entry.look_again(USUAL, now);
            format!("Setting the maxUnavailable of {} to {}.", entry.change.resource(), config.max_unavailable)
        }
        UpdateResponse::Busy(why) => tracking::defer(entry, &why, now),
        UpdateResponse::BadParameter(why) | UpdateResponse::Refused(why) => give_up(entry, &why, now),
    }
}

/// Records how far that update has come. It is `None` while EKS does not show it. Says why if the roll cannot go on.
pub fn observe(entry: &mut Entry, update: Option<&Update>, cleanups: &mut Cleanups, now: Timestamp) -> Option<String> {
    match update.map(|update| (update.status, &update.errors)) {
        Some((UpdateStatus::Failed | UpdateStatus::Cancelled, errors)) => {
            return Some(give_up(entry, &listed(errors), now));
        }
        Some((UpdateStatus::Successful, _)) => {
            cleanups.set_width_state(&entry.change.group()?.name, WidthState::Applied, now);
            entry.next_attempt(Progress::Planned, now);
        }
        // The group may have been deleted.
        None if now.duration_since(entry.updated_at) >= LAG => entry.next_attempt(Progress::Planned, now),
        None | Some((UpdateStatus::InProgress, _)) => entry.look_again(LOOK_INTERVAL, now),
    }
    None
}

fn give_up(entry: &mut Entry, why: &str, now: Timestamp) -> String {
    let resource = entry.change.resource();
    let nodes = entry.change.group().and_then(|group| group.width).map_or(0, |width| width.nodes);
    let message = format!("EKS would not have {resource} replace {} at a time: {why}", counted(nodes, "node"));
    entry
        .abandon(Code::UpdateRefused.blocker(resource, message, "Fix what EKS names, or remove `maxUnavailable`."), now)
}

/// The groups whose roll is over, and for whose own width nobody has asked yet.
pub fn due_back(run: &Run, journal: &Journal) -> Vec<(GroupName, WidthOverride)> {
    let is_rolling = |group: &GroupName| {
        let resource = Resource::Nodegroup(group.clone());
        journal.of(&run.root.execution).any(|entry| entry.is_open() && entry.change.resource() == resource)
    };
    let widths = journal.cleanups.iter().filter_map(|cleanup| match &cleanup.undo {
        Undo::RestoreWidth { group, width } => Some((group.clone(), width.clone())),
        _ => None,
    });
    widths
        .filter(|(group, width)| run.ending.is_none() && width.state != WidthState::Returning && !is_rolling(group))
        .collect()
}
