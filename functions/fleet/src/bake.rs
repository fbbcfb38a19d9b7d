//! One look at a cluster that is baking.

use std::ops::ControlFlow;

use jiff::Timestamp;
use stepup_aws::Condition;
use stepup_core::{
    base::{AlarmName, Class, Finding, Result},
    cluster::{Alarm, Applications, Snapshot, Versions},
    fleet::{Bake, BakeLook, BakeStatus, Member, Rollout},
    report::result::RunResult,
    request::{Controls, Request, fleet::FleetRequest},
    state::Ending,
};
use stepup_step::{Access, Deployment, folder_of};

use crate::read_report;

/// How the cluster's bake stands, or why it has failed.
type Judgement = Result<BakeStatus, Vec<Finding>>;

/// Trouble with the cluster is part of the judgement. Only trouble with the deployment is an error.
pub(crate) async fn look(
    deployment: &Deployment,
    rollout: &Rollout,
    request: &FleetRequest,
    member: &Member,
    now: Timestamp,
) -> Result<Judgement> {
    let (store, key) = (deployment.store(), format!("{}/bake.json", folder_of(&member.arn)));
    let (mut stored, mut versions) = (store.get::<Bake>(&key).await?.map(|(bake, _)| bake), Versions::default());
    if !member.has_had_a_look() {
        if let Some(uri) = member.report_uri() {
            versions = read_report::<RunResult>(&store, uri).await?.versions;
        }
        stored = stored.and_then(|bake| bake.carried_over(member, &versions));
        if let Some(status) = stored.as_ref().and_then(|bake| rollout.served_earlier(request, member, bake, now)) {
            return Ok(Ok(status));
        }
    }
    let read = read_cluster(
        deployment,
        rollout,
        &rollout.request_for(request, member)?,
        member.last_seen().unwrap_or(now),
        now,
    )
    .await;
    let Reading { snapshot, applications, controls, alarms, fired } = &match read {
        Ok(ControlFlow::Continue(reading)) => reading,
        Ok(ControlFlow::Break(ending)) => return Ok(Err(ending.findings)),
        Err(error) => return Ok(Rollout::judge_unreadable(request, member, &error, now)),
    };
    let journal = &deployment.records_of(&member.arn, &rollout.root).ledger().await?.journal;
    let look = BakeLook { snapshot, applications, controls, alarms, fired, journal, now };
    let mut bake = match stored {
        Some(bake) if member.has_had_a_look() => bake,
        earlier => Bake::begin(earlier, rollout, member, &versions, &look),
    };
    let judgement = rollout.judge_look(request, member, &mut bake, &look);
    store.put(&key, &bake, Condition::Always).await?;
    Ok(judgement)
}

struct Reading {
    snapshot: Snapshot,
    applications: Applications,
    controls: Controls,
    alarms: Vec<Alarm>,
    fired: Vec<AlarmName>,
}

/// Breaks if the cluster's policy cannot be used.
async fn read_cluster(
    deployment: &Deployment,
    rollout: &Rollout,
    request: &Request,
    last_seen: Timestamp,
    now: Timestamp,
) -> Result<ControlFlow<Ending, Reading>> {
    let region = deployment.reader_in(&request.cluster.location, &rollout.root.execution).await?;
    let reader = Access::new(region.cluster(&request.cluster.name));
    let controls = match reader.controls(request).await? {
        ControlFlow::Continue(controls) => controls,
        ControlFlow::Break(ending) => return Ok(ControlFlow::Break(ending)),
    };
    let (alarms, mut fired) = (reader.account.alarms(&controls.alarms).await?, Vec::new());
    for name in &controls.alarms {
        if reader.account.has_fired(name, last_seen).await? {
            fired.push(name.clone());
        }
    }
    let snapshot = reader.snapshot(reader.cluster().await?).await?;
    let kube = reader.kube_of(&snapshot.cluster).await?;
    let mut applications = Applications::new(match kube.controllers().await {
        // The first release's RBAC cannot list them, and then the pods speak for themselves.
        Err(error) if error.class == Class::AccessDenied => None,
        found => Some(found?),
    });
    applications.expect_pods(&snapshot.nodes, snapshot.cluster.version, rollout.root.started_at);
    kube.count_pods(&mut applications, now).await?;
    Ok(ControlFlow::Continue(Reading { snapshot, applications, controls, alarms, fired }))
}
