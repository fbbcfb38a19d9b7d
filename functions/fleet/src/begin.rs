//! A rollout's first step: validating its request, and finding its clusters.

use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::Value;
use stepup_aws::Condition;
use stepup_core::{
    base::{Class, ExecutionArn, Location, Outcome, Result},
    cluster::{Cluster, ClusterVersion},
    fleet::{Claims, Discovery, FoundCluster, Rollout, unreadable_location},
    request::{self, Target, fleet::FleetRequest},
    state::Root,
};
use stepup_step::{Deployment, ROLLOUTS};

use crate::{FAN_OUT, Next, Part};

pub(crate) async fn begin(deployment: &Deployment, root: Root, input: Value, now: Timestamp) -> Result<Part> {
    let records = deployment.rollout_records(&root);
    let mut rollout = match records.rollout().await? {
        Some((stored, _)) => stored,
        None => {
            let mut rollout = Rollout::new(root, input);
            enlist(deployment, &mut rollout, now).await?;
            records.save(&rollout, Condition::IfAbsent).await?;
            rollout
        }
    };
    let (next, note) = (if rollout.is_ending() { Next::Report } else { Next::Continue }, rollout.take_note());
    Ok(Part::then(next, rollout.root, note))
}

async fn enlist(deployment: &Deployment, rollout: &mut Rollout, now: Timestamp) -> Result<()> {
    let execution = deployment.executions().describe(&rollout.root.execution).await?;
    let repeated_key = execution.and_then(|it| request::check_text(&it.input_text));
    let parsed =
        repeated_key.map_or(request::fleet::parse(&rollout.input, &rollout.home()?), |mistake| Err(vec![mistake]));
    match parsed {
        Ok(request) => {
            let found = discover(deployment, rollout, &request).await?;
            if !rollout.is_ending() {
                rollout.enlist(&request, &found);
            }
            claim(deployment, rollout, &request, now).await?;
        }
        Err(mistakes) => rollout.stop(Outcome::Invalid, mistakes),
    }
    Ok(())
}

/// Ends the rollout if an account or a region cannot be read, since a stage might lack some of its clusters.
async fn discover(deployment: &Deployment, rollout: &mut Rollout, request: &FleetRequest) -> Result<Discovery> {
    let (locations, execution, mut all) = (request.locations(), rollout.root.execution.clone(), Discovery::default());
    let answers: Vec<_> = stream::iter(&locations)
        .map(|it| look_in(deployment, it, &execution, request.target))
        .buffered(FAN_OUT)
        .collect()
        .await;
    for (location, answer) in locations.into_iter().zip(answers) {
        match answer {
            Ok((clusters, offered)) => {
                all.clusters.extend(clusters);
                all.offered.insert(location, offered);
            }
            Err(error) if error.is_refusal() => {
                rollout.stop(Outcome::Blocked, [unreadable_location(&location, &error)])
            }
            Err(error) => return Err(error),
        }
    }
    Ok(all)
}

async fn look_in(
    deployment: &Deployment,
    location: &Location,
    rollout: &ExecutionArn,
    target: Target,
) -> Result<(Vec<FoundCluster>, Vec<ClusterVersion>)> {
    let listed = deployment.reader_in(location, rollout).await?.clusters().await?;
    let offered = match listed.first() {
        Some((account, _)) => account.eks().cluster_versions().await?,
        None => Vec::new(),
    };
    let mut found = Vec::new();
    for (account, Cluster { version, tags, .. }) in listed {
        let groups = if target == Target::Next { account.eks().nodegroups().await? } else { Vec::new() };
        found.push(FoundCluster { arn: account.cluster().clone(), version, tags, groups });
    }
    Ok((found, offered))
}

/// Makes sure that no other rollout has any of its clusters, or else ends it as `Busy`.
pub(crate) async fn claim(
    deployment: &Deployment,
    rollout: &mut Rollout,
    request: &FleetRequest,
    now: Timestamp,
) -> Result<()> {
    if request.is_dry_run || rollout.is_ending() {
        return Ok(());
    }
    let (store, key) = (deployment.store(), format!("{ROLLOUTS}claims.json"));
    let (claims, condition) = match store.get::<Claims>(&key).await? {
        Some((claims, etag)) => (claims.rollouts, Condition::IfUnchanged(etag)),
        None => (Vec::new(), Condition::IfAbsent),
    };
    if claims.iter().any(|claim| claim.root == rollout.root) {
        return Ok(());
    }
    let mut holding = Vec::new();
    for claim in claims {
        if claim.holds(deployment.executions().state(&claim.root.execution).await?, now) {
            holding.push(claim);
        }
    }
    let Some(claims) = rollout.claim(holding) else { return Ok(()) };
    let written = store.put(&key, &claims, condition).await?;
    written.map(drop).ok_or_else(|| Class::Transient.error("another rollout began at the same moment"))
}
