//! `stepup snapshot`: a live cluster as a scenario.
//!
//! It is written from `stepup_core`'s types and not from AWS's replies, so it holds only what decisions are made
//! from. Environment values, add-on configuration, annotations and user data never get this far.

mod account;
mod eks;
mod kubernetes;
mod nodes;
mod stacks;
mod webhooks;

use std::ops::ControlFlow;

use serde_json::{Value, json};
use stepup_core::{base::Code, request::policy_parameter, state::Ending};
use stepup_sim::{Scenario, Simulator};

use crate::{Failure, Session, session::Reading};

pub async fn capture(session: &Session) -> Result<Value, Failure> {
    if !session.request.versions_from.is_empty() {
        return Err(Failure::Request(
            "a snapshot has no reports for `versionsFrom` to read: leave that key out".to_owned(),
        ));
    }
    let reading = match Box::pin(session.read()).await? {
        ControlFlow::Continue(reading) => reading,
        ControlFlow::Break(Ending { findings, .. }) => return Err(findings.into()),
    };
    let Reading { survey, draft, inspection } = &reading;
    // The simulator would fill the gap with something healthy.
    let mut gaps = inspection.unread.iter().filter(|(source, _)| !source.is_optional());
    if let Some((_, error)) =
        gaps.find(|(it, _)| !session.request.waives(Code::CheckUnreadable, &it.to_string(), survey.now))
    {
        return Err(error.clone().into());
    }

    let (cluster, live) = (&session.request.cluster, &survey.snapshot);
    let mut parameters = account::parameters(&draft.available);
    parameters.extend(account::pins(draft, &survey.snapshot));
    let policy = policy_parameter(cluster);
    parameters.extend(survey.reader.account.parameter(&policy).await?.map(|text| (policy, text.into())));
    let stacks = Box::pin(stacks::read(&reading, &mut parameters)).await?;
    let selected_labels = inspection.summary.selected_labels();
    let scenario = pruned(json!({
        "about": format!("{} as it was at {}, on its way from {} to {}.", cluster.name, survey.now, draft.plan.from, draft.plan.target),
        "now": survey.now,
        "account": cluster.location.account,
        "region": cluster.location.region,
        "request": session.input,
        "cluster": eks::cluster(&cluster.name, &live.cluster),
        "clusterVersions": survey.versions.iter().map(eks::cluster_version).collect::<Value>(),
        "nodegroups": live.groups.iter().filter(|it| it.self_managed.is_none()).map(|it| eks::nodegroup(it, &selected_labels, live)).collect::<Value>(),
        "autoScalingGroups": live.groups.iter().filter_map(|it| Some(nodes::scaling_group(&it.self_managed.as_ref()?.group))).collect::<Value>(),
        "addons": live.addons.iter().map(|addon| eks::addon(addon, &draft.available)).collect::<Value>(),
        "absentAddons": eks::absent_addons(live),
        "addonVersions": eks::catalogues(&draft.available),
        "insights": inspection.insights.iter().map(eks::insight).collect::<Value>(),
        "noOtherParameters": true,
        "parameters": parameters,
        "images": account::images(&draft.available, live),
        "registry": account::registry(&reading),
        "pullThroughCaches": account::caches(&reading),
        "launchTemplateVersions": stacks::launch_templates(&reading),
        "subnets": account::subnets(&reading),
        "quotas": account::quotas(&reading),
        "alarms": inspection.alarms.iter().map(account::alarm).collect::<Value>(),
        "hooks": survey.controls.hooks.iter().map(|hook| (hook.function.as_str(), json!([{"status": "SUCCEEDED"}]))).collect::<Value>(),
        "people": survey.controls.needs_approval().then(|| json!([{"does": "approve"}])),
        "stacks": stacks,
        "kubernetes": Box::pin(kubernetes::read(&reading)).await?,
        "faults": account::faults(&reading),
    }));

    let loaded = async { Simulator::start(Scenario::from_bytes(scenario.to_string().as_bytes())?).await };
    loaded.await.map_err(|error| Failure::Capture(error.to_string()))?;
    Ok(scenario)
}

/// Without members that are `null`, which the format would take for values.
fn pruned(value: Value) -> Value {
    match value {
        Value::Object(members) => {
            members.into_iter().filter(|(_, it)| !it.is_null()).map(|(key, it)| (key, pruned(it))).collect()
        }
        Value::Array(items) => items.into_iter().map(pruned).collect(),
        other => other,
    }
}
