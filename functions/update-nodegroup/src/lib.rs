//! Moves on the node group or pool whose turn it is. In any stage, it also holds the nodes that Karpenter has added.

mod canary;
mod custom;
mod fargate;
mod group_move;
mod pool;
mod self_managed;

use stepup_core::{
    base::{Class, Result},
    change::{Change, GroupStrategy},
    cluster::Pool,
    execute::{holds, postponement::postpone},
    state::{Next, Run},
};
use stepup_step::{Deployment, Event, Work};

pub async fn handle(deployment: &Deployment, event: Event) -> Result<Run> {
    let given = event.run.clone();
    take_step(deployment, event).await.or_else(|error| postpone(given, Next::Start, error))
}

async fn take_step(deployment: &Deployment, event: Event) -> Result<Run> {
    let mut work = Work::open(deployment, event).await?;
    let operator = deployment.operator(&work.run).await?;
    if work.run.status == Next::Pools {
        let version = holds::version_in_force(&work.run, &work.plan, &work.ledger.journal);
        work.look_at_pools(&operator, version).await?;
        return work.finish(None).await;
    }
    work.check_before_change(&operator).await?;
    let Some(mut entry) = work.next_entry() else { return work.finish_change(&operator, None).await };
    match entry.change.clone() {
        Change::Pool(change) if change.pool == Pool::Fargate => {
            fargate::advance(&mut work, &operator, &mut entry, &change).await?
        }
        Change::Pool(_) => pool::advance(&mut work, &operator, &mut entry).await?,
        Change::Move(change) => group_move::advance(&mut work, &operator, &mut entry, &change).await?,
        Change::Canary(change) => canary::try_alone(&mut work, &operator, &mut entry, &change).await?,
        Change::Nodegroup(change) => match change.strategy {
            GroupStrategy::RollingUpdate => self_managed::advance(&mut work, &operator, &mut entry, &change).await?,
            GroupStrategy::CustomAmi => custom::advance(&mut work, &operator, &mut entry, &change).await?,
            GroupStrategy::EksUpdate => {
                work.advance(&operator, &mut entry, async |entry, _| match &entry.change {
                    Change::Nodegroup(change) => Some(operator.updates.update_nodegroup(change, &entry.token()).await),
                    _ => None,
                })
                .await?;
            }
        },
        Change::ControlPlane { .. } | Change::Addon(_) | Change::Workload(_) => {
            return Err(Class::Unexpected.error(format!("this step cannot make the change {}", entry.change)));
        }
    }
    work.finish_change(&operator, Some(entry)).await
}
