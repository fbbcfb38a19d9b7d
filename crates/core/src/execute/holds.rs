//! Holding Karpenter's and Auto Mode's nodes from before a hop until their turn, and finding pools that the plan could not foresee.
//!
//! The hold is an annotation on each Node. No GitOps tool owns those, and Auto Mode's built-in pools cannot be edited.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use crate::{
    base::{
        Direction, Minor, NodeName, later,
        text::{counted, listed},
    },
    change::{Change, Drift, PinChange, PoolChange},
    cluster::{DRIFT_LAG, Mark, Node, NodePools, Pool},
    state::{Entry, Journal, Plan, PoolLooks, Progress, Run, Stage, UnforeseenRoll},
};

/// Around a hop, when new nodes still get the old image.
const QUICK_INTERVAL: SignedDuration = SignedDuration::from_secs(30);

const SLOW_INTERVAL: SignedDuration = SignedDuration::from_mins(5);

/// The nodes to put the hold on, by their pool.
pub type NewHolds = BTreeMap<Pool, Vec<NodeName>>;

/// One look at the cluster's pools.
#[derive(Clone, Copy)]
pub struct PoolLook<'a> {
    pub nodes: &'a [Node],
    pub pools: &'a NodePools,
    /// The version that the control plane has, or is about to get.
    pub version: Minor,
    pub now: Timestamp,
}

/// The leg's version once its hop has been asked for, and until then the one before.
pub fn version_in_force(run: &Run, plan: &Plan, journal: &Journal) -> Minor {
    let version = plan.legs.get(run.leg).map_or(plan.target, |leg| leg.version);
    let has_begun = |entry: &Entry| !matches!(entry.progress, Progress::Planned | Progress::Dropped | Progress::Failed);
    match plan.stage(run.leg, Stage::ControlPlane).next() {
        Some((slot, Change::ControlPlane { from, .. }))
            if !journal.at(&run.root.execution, slot).is_some_and(has_begun) =>
        {
            *from
        }
        _ => version,
    }
}

/// Whether Karpenter may still be launching nodes of the version before the last hop.
pub(super) fn may_lag(journal: &Journal, now: Timestamp) -> bool {
    journal.last_hop_end().is_some_and(|(_, end)| now.duration_since(end) < DRIFT_LAG)
}

/// Notes a look, and sets the time of the next.
pub fn note_look(run: &mut Run, journal: &Journal, now: Timestamp) {
    let is_near_a_hop = run.stage == Stage::ControlPlane || may_lag(journal, now);
    let next = later(now, if is_near_a_hop { QUICK_INTERVAL } else { SLOW_INTERVAL });
    run.pool_looks = Some(PoolLooks { last: now, next, is_near_a_hop });
}

impl PoolLook<'_> {
    /// Whether Karpenter will replace it, now or as soon as it learns of the control plane's version.
    pub(crate) fn will_drift(&self, node: &Node) -> bool {
        let Some(pool) = node.pool.as_ref().filter(|pool| **pool != Pool::Fargate) else { return false };
        let is_behind = node.kubelet < self.version && self.pools.follows_control_plane(pool);
        node.may_stay() && (is_behind || self.pools.has_drifted(node))
    }

    /// Adds a change for each pool that was empty, or that its owner held, and whose nodes now drift.
    pub fn add_unforeseen(&self, run: &mut Run, plan: &mut Plan) {
        let is_at_leg = plan.legs.get(run.leg).is_some_and(|leg| leg.version == self.version);
        let Some(options) = plan.pools.as_ref() else { return };
        if plan.direction == Direction::Back || run.ending.is_some() || !is_at_leg {
            return;
        }
        let mut drifting: BTreeMap<&Pool, Vec<Minor>> = BTreeMap::new();
        for node in self.nodes.iter().filter(|node| self.will_drift(node)) {
            if let Some(pool) = &node.pool {
                drifting.entry(pool).or_default().push(node.kubelet);
            }
        }
        let planned: BTreeSet<_> = plan.ahead(run.leg).changes().filter_map(|it| Some(&it.pool()?.pool)).collect();

        for (pool, kubelets) in drifting.into_iter().filter(|(pool, _)| !planned.contains(pool)) {
            let (Some(drift), Some(&from)) = (options.drift_of(pool), kubelets.iter().min()) else { continue };
            if self.pools.opening(pool, self.now).is_some() {
                let to = self.pools.version_of_new_nodes(pool, self.version).max(from);
                let change =
                    PoolChange { is_unforeseen: true, ..PoolChange::new(pool, from, to, kubelets.len(), drift) };
                let is_released = self.pools.follows_control_plane(pool);
                run.unforeseen.push(UnforeseenRoll { leg: run.leg, change, is_released });
                run.say(format!("The nodes of {pool} are going to drift, so the run follows them too."));
            }
        }
        plan.add_unforeseen(run);
    }

    /// The nodes that would drift before their pool's turn. A pool that is being rolled looks after its own.
    pub fn new_holds(&self, run: &Run, plan: &Plan, journal: &Journal) -> NewHolds {
        let mut holds = NewHolds::new();
        for change in waiting_changes(run, plan, journal) {
            let drifting = self.nodes.iter().filter(|it| it.pool.as_ref() == Some(&change.pool) && self.will_drift(it));
            add(&mut holds, &change.pool, drifting);
        }
        holds
    }
}

/// The nodes of other pools that would drift once `pin` has moved.
pub fn before_moving(
    pin: &PinChange,
    look: (&[Node], &NodePools),
    run: &Run,
    plan: &Plan,
    journal: &Journal,
) -> NewHolds {
    let mut holds = NewHolds::new();
    for change in waiting_changes(run, plan, journal)
        .filter(|it| it.pin.as_ref().is_some_and(|it| it.to == pin.to && it.class == pin.class))
    {
        add(&mut holds, &change.pool, change.old_nodes(look.0, look.1));
    }
    holds
}

/// Each held pool's next change, if that has yet to begin or to go on.
fn waiting_changes<'a>(run: &'a Run, plan: &'a Plan, journal: &'a Journal) -> impl Iterator<Item = &'a PoolChange> {
    let mut seen = BTreeSet::new();
    let ahead = (run.leg..plan.legs.len()).flat_map(|leg| plan.stage(leg, Stage::Nodes));
    ahead.filter_map(move |(slot, change)| {
        let change = change.pool().filter(|it| it.drift == Drift::Hold && seen.insert(&it.pool))?;
        journal.at(&run.root.execution, slot).is_none_or(Entry::is_pending).then_some(change)
    })
}

/// Adds those of `nodes` that bear no mark yet, so that an owner's own is never taken for a run's.
pub(super) fn add<'a>(holds: &mut NewHolds, pool: &Pool, nodes: impl IntoIterator<Item = &'a Node>) {
    for node in nodes.into_iter().filter(|node| !node.has(Mark::DoNotDisrupt) && !node.has(Mark::Held)) {
        holds.entry(pool.clone()).or_default().push(node.name.clone());
    }
}

pub fn describe(holds: &NewHolds) -> Option<String> {
    let of_pool = |(pool, nodes): (&Pool, &Vec<NodeName>)| format!("{} of {pool}", counted(nodes.len(), "node"));
    (!holds.is_empty()).then(|| format!("Put the hold on {}.", listed(holds.iter().map(of_pool))))
}
