//! One look at a pool of Karpenter's or Auto Mode's: moving its pin, and releasing or holding its nodes.

use std::collections::BTreeSet;

use stepup_core::{
    base::{Class, Result},
    change::Change,
    cluster::{Node, Pool, present_pod_hold},
    execute::pool_roll::{self, Turn, Writes},
    rollout::{pool::PodHolds, pool_roll::PoolRollStep},
    state::{CleanupId, Entry},
};
use stepup_kube::Kube;
use stepup_step::{Operator, Work};

pub(crate) async fn advance(work: &mut Work, operator: &Operator, entry: &mut Entry) -> Result<()> {
    let kube = &operator.kube().await?;
    let (nodes, pools) = (&kube.nodes().await?, &operator.node_pools(kube).await?);
    pool_roll::catch_up(entry, &work.plan, pools);
    let Change::Pool(change) = &entry.change.clone() else {
        return Err(Class::Unexpected.error(format!("{} is no pool's change", entry.change)));
    };
    let mut roll = pool_roll::roll_of(entry, work.now);
    let mut state = pool_roll::state_of(change, (nodes, pools), &work.plan, &work.ledger.journal, work.now);
    if roll.has_begun() && work.run.ending.is_none() {
        state.are_workloads_well = work.are_workloads_well(kube, nodes).await?;
    }

    let mut step = work.run.ending.is_none().then(|| roll.next(&state));
    let mut holds = PodHolds::new();
    if matches!(step, Some(PoolRollStep::Choose | PoolRollStep::Lapse)) {
        holds = pod_holds(kube, &change.pool, &state.old_nodes()).await?;
    }
    if step == Some(PoolRollStep::Choose) {
        step = Some(roll.choose(&state, &holds));
    }
    let turn = Turn { run: &mut work.run, plan: &work.plan, journal: &mut work.ledger.journal, entry, state };
    let Writes { holds, pin, releases, ends_hold } = match step {
        Some(step) => turn.take(roll, step, &holds),
        None => turn.halt(roll),
    };

    // An entry that has ended is stored only after its last writes, so that a retry makes them again.
    if entry.is_open() {
        work.ledger.journal.record(entry.clone());
    }
    work.hold(kube, &holds).await?;
    if pin.is_some() || !releases.is_empty() {
        work.records.save_before_change(&mut work.ledger).await?;
    }
    if let Some(pin) = pin {
        let class = pools.class_of(&change.pool).ok_or_else(|| Class::Unexpected.error("the pool has no class"))?;
        operator.set_pin(kube, class, &pin.to).await?;
        if let Some(roll) = &mut entry.pool_roll {
            roll.note_pin_moved();
        }
    }
    kube.release(&releases).await?;
    if ends_hold {
        work.ledger.journal.cleanups.forget(&CleanupId::Hold(change.pool.clone()));
    }
    Ok(())
}

/// Which of the `old` nodes their pods keep from being replaced.
pub(crate) async fn pod_holds(kube: &Kube, pool: &Pool, old: &[&Node]) -> Result<PodHolds> {
    let (old, budgets): (BTreeSet<_>, _) = (old.iter().map(|node| &node.name).collect(), kube.budgets().await?);
    let mut holds = PodHolds::new();
    kube.each_pod(|pod| {
        if old.contains(&pod.node) && !holds.contains_key(&pod.node) {
            holds.extend(present_pod_hold(pool, &pod, &budgets).map(|why| (pod.node, why)));
        }
    })
    .await?;
    Ok(holds)
}
