//! Restarting Fargate's pods, each of which then gets a node of the control plane's version.

use std::collections::BTreeSet;

use stepup_core::{
    base::{Result, text::counted},
    change::PoolChange,
    cluster::NodePools,
    rollout::pool::{self, PoolProgress, PoolStep},
    state::{Activity, Entry, Progress},
};
use stepup_step::{Operator, Work};

use crate::pool::pod_holds;

pub(crate) async fn advance(
    work: &mut Work,
    operator: &Operator,
    entry: &mut Entry,
    change: &PoolChange,
) -> Result<()> {
    if work.run.ending.is_some() {
        entry.set(Progress::Lapsed, work.now);
        return Ok(());
    }
    let (kube, now) = (operator.kube().await?, work.now);
    let nodes = kube.nodes().await?;
    let old = change.old_nodes(&nodes, &NodePools::default());
    let mut progress = if let Progress::Active(Activity::PoolRefresh { progress }) = &entry.progress {
        progress.clone()
    } else {
        PoolProgress::starting(old.len(), now)
    };
    let members: BTreeSet<_> =
        nodes.iter().filter(|it| it.pool.as_ref() == Some(&change.pool)).map(|it| &it.name).collect();
    let mut pods = Vec::new();
    kube.each_pod(|pod| pods.extend(members.contains(&pod.node).then_some(pod))).await?;
    match progress.restart(&old, (&pods, &kube.unplaced_pods().await?), &kube.budgets().await?, now) {
        PoolStep::Done => {
            work.run.say(format!("Every node of {} is at {}.", change.pool, change.to));
            entry.set(Progress::Applied, now);
        }
        PoolStep::Go(evictions) => {
            let awaited = if old.is_empty() { "the restarted pods".to_owned() } else { counted(old.len(), "old node") };
            work.run.say(format!("Waiting for {awaited} of {}.", change.pool));
            entry.go_on(Activity::PoolRefresh { progress }, pool::LOOK_INTERVAL, now);
            for pod in evictions {
                work.declare(entry).await?;
                kube.evict(pod).await?;
            }
        }
        PoolStep::Lapse => {
            let finding = pool::held(change, &old, &pod_holds(&kube, &change.pool, &old).await?);
            work.run.say(&finding.message);
            entry.close(if entry.is_pending() { Progress::Unneeded } else { Progress::Lapsed }, finding, now);
        }
        PoolStep::Fail(finding) => {
            work.run.say(&finding.message);
            entry.close(Progress::Failed, finding, now);
        }
    }
    Ok(())
}
