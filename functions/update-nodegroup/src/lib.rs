//! Moves on the node group or pool whose turn it is.

mod canary;
mod custom;
mod pool;
mod self_managed;

use stepup_core::{
    base::{Class, Result},
    change::{Change, GroupStrategy},
    state::Run,
};
use stepup_step::{Deployment, Event, Work};

pub async fn handle(deployment: &Deployment, event: Event) -> Result<Run> {
    let mut work = Work::open(deployment, event).await?;
    let operator = deployment.operator(&work.run).await?;
    work.check_before_change(&operator).await?;
    let Some(mut entry) = work.next_entry() else { return work.finish_change(&operator, None).await };
    match entry.change.clone() {
        Change::Pool(change) => pool::advance(&mut work, &operator, &mut entry, &change).await?,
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
