//! The next step of the cleanups that a pool's roll can leave: an unproven pin, and the hold.

use jiff::Timestamp;

use super::steps::{Call, CleanupStep, ControlPlane};
use crate::{
    base::{Code, Minor},
    change::PinChange,
    cluster::{Mark, Node, NodePools, Pool, UpdateStatus},
    execute::holds::PoolLook,
    state::{CleanupId, Entry, Journal, Progress, Run},
};

/// What the cluster shows of its pools.
pub struct LivePools {
    pub nodes: Vec<Node>,
    pub pools: NodePools,
    pub control_plane: ControlPlane,
}

pub fn pin(pin: &PinChange, live: &LivePools, run: &mut Run, journal: &mut Journal, now: Timestamp) -> CleanupStep {
    let Some(class) = live.pools.classes().find(|class| class.name == pin.class) else {
        return CleanupStep::Finish(Vec::new());
    };
    if class.pin() == Some(&pin.to) {
        let is_settled = live.control_plane.is_settled(run, now);
        let call =
            if is_settled { Call::SetPin(Box::new(class.clone()), pin.from.clone()) } else { Call::AskApiServers };
        return CleanupStep::Continue(vec![call]);
    }
    let moved_it = |entry: &&mut Entry| {
        entry.change.pool().and_then(|it| it.pin.as_ref()).is_some_and(|it| it.class == pin.class && it.to == pin.to)
    };
    if class.pin() == Some(&pin.from)
        && let Some(entry) =
            journal.entries_mut().iter_mut().filter(moved_it).rfind(|it| it.has_rolled_part_of_a_pool())
    {
        entry.set(Progress::Undone, now);
        let message = format!("{} is back on {}, since no node had proven {}.", pin.class.resource(), pin.from, pin.to);
        run.warn(Code::PinRestored.warning(pin.class.resource(), message, "Run again to move it."));
    }
    CleanupStep::Finish(Vec::new())
}

/// A hold stays while it keeps a node from drifting unwatched, unless a person has asked for its end.
pub fn hold(pool: &Pool, live: &LivePools, run: &Run, journal: &Journal, now: Timestamp) -> CleanupStep {
    let LivePools { nodes, pools, control_plane } = live;
    let held: Vec<_> = nodes.iter().filter(|it| it.pool.as_ref() == Some(pool) && it.has(Mark::Held)).collect();
    if held.is_empty() {
        return CleanupStep::Finish(Vec::new());
    }
    let coming = control_plane.updates.iter().filter(|it| it.status == UpdateStatus::InProgress);
    let version = coming.filter_map(|update| update.version).fold(control_plane.version, Minor::max);
    if let Some(class) = pools.class_of(pool) {
        let is_going_back =
            journal.cleanups.get(&CleanupId::Pin(class.name.clone())).is_some_and(|it| it.setback.is_none());
        let has_missed_a_rollback = class.alias().is_some() && class.version() > Some(version);
        // What the nodes would drift to is about to change.
        if is_going_back || class.is_status_stale() || has_missed_a_rollback {
            return CleanupStep::Continue(Vec::new());
        }
    }
    let look = PoolLook { nodes, pools, version, now };
    if !run.ends_holds && held.iter().any(|node| look.will_drift(node)) {
        return CleanupStep::Leave(None);
    }
    CleanupStep::Finish(vec![Call::Release(pool.clone(), held.into_iter().map(|node| node.name.clone()).collect())])
}
