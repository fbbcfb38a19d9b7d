//! Removing the canaries that were left behind. One that joined unwatched may have taken pods since.

use jiff::Timestamp;
use stepup_core::{
    base::{InstanceId, Result},
    change::Eviction,
    cluster::Resource,
    execute::canary,
    rollout::{Clock, DrainStep, canary::InstanceState},
    state::Run,
};
use stepup_ec2::Ec2;
use stepup_step::StackUpdater;

use crate::{State, is_settled};

pub(crate) async fn remove(updater: &mut StackUpdater<'_>, run: &mut Run, now: Timestamp) -> Result<State> {
    if updater.ledger.journal.debts.canaries.is_empty() {
        return Ok(State::Tidy);
    }
    let ec2 = Ec2::new(&updater.operator.account);
    let canaries = ec2.canaries(&run.cluster()?.name).await?;
    for (instance, _) in canaries.iter().filter(|(_, state)| *state != InstanceState::ShuttingDown) {
        updater.records.save_before_change(updater.ledger).await?;
        if drain(updater, instance, run, now).await? == State::Tidy {
            ec2.terminate(instance).await?;
            run.say(format!("Removing the canary {instance}, which was left behind."));
        }
    }
    let looking_for = now.duration_since(run.tidying_since.unwrap_or(now));
    if !canaries.is_empty() || !canary::are_all_listed(&updater.ledger.journal, looking_for) {
        return Ok(State::UnderWay);
    }
    updater.ledger.journal.debts.canaries.clear();
    Ok(State::Tidy)
}

async fn drain(
    StackUpdater { operator, ledger, .. }: &StackUpdater<'_>,
    instance: &InstanceId,
    run: &mut Run,
    now: Timestamp,
) -> Result<State> {
    let kube = operator.kube().await?;
    let Some(node) = kube.nodes().await?.into_iter().find(|node| node.instance.as_ref() == Some(instance)) else {
        return Ok(State::Tidy);
    };
    let evictable_pods = kube.evictable_pods(&node.name).await?;
    let DrainStep::Evict(pods) = evictable_pods.next(&node, Eviction::WithinBudgets, Clock::InTime) else {
        return Ok(State::Tidy);
    };
    let updates = operator.eks.updates(&Resource::ControlPlane, &ledger.journal.past_updates).await?;
    if !node.is_cordoned
        && (canary::may_cordon(&ledger.journal, &updates) || is_settled(operator, run, &ledger.journal, now).await?)
    {
        kube.cordon(&node.name).await?;
    }
    for pod in &pods {
        kube.evict(pod).await?;
    }
    run.say(format!("Draining the canary {instance}, which was left behind."));
    Ok(State::UnderWay)
}
