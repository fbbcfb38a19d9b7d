//! Executing a change set, one resource after another, and failing as CloudFormation does.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{
    access::{needs_of_stack, reads_of_update},
    api::aws,
    base::{Json, Role},
    model::{
        Audience, Event, UpdateStatus, World,
        iam::Who,
        stacks::{Change, NESTED, POLL_SECONDS, Run, SCALING_GROUP, replaces_instances},
    },
    safety,
    scenario::Fault,
};

pub(crate) fn move_stack_update(world: &mut World, index: usize) {
    let Some(mut run) = world.region.change_sets.get_mut(index).map(|set| std::mem::take(&mut set.run)) else { return };
    if let Some(status) = run.ending {
        return end_stack_update(world, index, status);
    }
    if let Err((change, reason)) = advance_run(world, &mut run) {
        fail_resource(world, &change, &reason);
        roll_back_addon(world, &change);
        // EKS cannot take a control plane back this way, so the rollback itself fails.
        run.ending = Some(match (run.rolls_back, run.has_moved_cluster) {
            (false, _) => "UPDATE_FAILED",
            (true, true) => "UPDATE_ROLLBACK_FAILED",
            (true, false) => "UPDATE_ROLLBACK_COMPLETE",
        });
        if run.rolls_back
            && let Some(set) = world.region.change_sets.get(index)
        {
            let before = set.revisions.iter().map(|it| it.before.clone()).collect();
            world.install_stacks(before, "UPDATE_ROLLBACK_IN_PROGRESS");
        }
    }
    world.schedule(
        if run.ending.is_some() { world.scenario.seconds.stack } else { POLL_SECONDS },
        Event::ChangeSet(index),
    );
    if let Some(set) = world.region.change_sets.get_mut(index) {
        set.run = run;
    }
}

fn advance_run(world: &mut World, run: &mut Run) -> Result<(), (Box<Change>, String)> {
    if let Some((change, update)) =
        run.waiting.as_ref().and_then(|(change, index)| Some((change, world.cluster.updates.get(*index)?)))
    {
        match (update.status, &update.error) {
            (UpdateStatus::InProgress, _) => return Ok(()),
            (_, Some(error)) => {
                return Err((
                    change.clone().into(),
                    format!("{}: {}", error.text("/errorCode"), error.text("/errorMessage")),
                ));
            }
            _ => run.has_moved_cluster |= change.kind() == "AWS::EKS::Cluster",
        }
    }
    run.waiting = None;
    while let Some(change) = run.queue.pop_front() {
        let next_update = world.cluster.updates.len();
        update_resource(world, &change).map_err(|reason| (change.clone().into(), reason))?;
        if world.cluster.updates.len() > next_update {
            run.waiting = Some((change, next_update));
            return Ok(());
        }
    }
    run.ending = Some("UPDATE_COMPLETE");
    Ok(())
}

/// A rollback sends the previous template's values, its `ResolveConflicts` among them.
fn roll_back_addon(world: &mut World, failed: &Change) {
    let (old, name) = (&failed.old["Properties"], failed.old.text("/Properties/AddonName"));
    let Some(addon) = world.cluster.addon_mut(name).filter(|it| it.status == "UPDATE_FAILED") else { return };
    if failed.differences() == ["ResolveConflicts"].into() {
        addon.status = "ACTIVE".to_owned();
    }
    if old["ResolveConflicts"] == "OVERWRITE" && !world.edited_fields(name).is_empty() {
        safety::before_overwrite(world, name);
    }
}

fn fail_resource(world: &mut World, change: &Change, reason: &str) {
    let (mut id, mut resource, mut reason) =
        (change.stack.clone(), (change.logical_id.clone(), change.kind()), reason.to_owned());
    while let Some(stack) = world.region.stack(&id).cloned() {
        let physical = stack.resources.get(&resource.0).map_or("", String::as_str);
        world.add_stack_event(&id, (&resource.0, physical, resource.1), "UPDATE_FAILED", reason.into());
        let parent = stack
            .get("ParentId")
            .as_str()
            .and_then(|parent| world.region.stack(parent))
            .filter(|parent| parent.id() != id);
        let Some((parent, (holder, _))) =
            parent.and_then(|it| Some((it, it.resources.iter().find(|(_, physical)| **physical == id)?)))
        else {
            break;
        };
        reason = format!("Embedded stack {id} was not successfully updated.");
        (id, resource) = (parent.id().to_owned(), (holder.clone(), NESTED));
    }
}

fn end_stack_update(world: &mut World, index: usize, status: &'static str) {
    let Some(set) = world.region.change_sets.get_mut(index) else { return };
    set.execution = Some(if status == "UPDATE_COMPLETE" { "EXECUTE_COMPLETE" } else { "EXECUTE_FAILED" });
    let ids: Vec<_> = set.revisions.iter().map(|revision| revision.before.id().to_owned()).collect();
    for id in ids.iter() {
        world.set_stack_status(id, status);
    }
}

fn update_resource(world: &mut World, change: &Change) -> Result<(), String> {
    let physical = world
        .region
        .stack(&change.stack)
        .and_then(|stack| stack.resources.get(&change.logical_id))
        .cloned()
        .unwrap_or_default();
    let (new, cluster) = (&change.new["Properties"], world.cluster.control_plane.name.clone());
    let call = |world: &mut World, action, mut input: Value| {
        if let Some(members) = input.as_object_mut() {
            members.retain(|_, value| !value.is_null());
        }
        authorize_stack(world, change, action, &input)?;
        aws::call_for_stack(world, action, &input).map_err(|refusal| refusal.message)
    };
    match change.kind() {
        "AWS::EC2::LaunchTemplate" if change.differences().contains("LaunchTemplateData") => {
            authorize_stack(world, change, "ec2:CreateLaunchTemplateVersion", &Value::Null)?;
            let mut data = new["LaunchTemplateData"].clone();
            // What the simulator could not evaluate is taken to be as it was.
            let latest = world
                .template_number(&physical, "$Latest")
                .and_then(|number| world.template_version(&physical, number));
            let is_opaque =
                |value: &Value| value.to_string().contains("\"Fn::") || value.to_string().contains("\"GetAtt");
            for (key, value) in data.as_object_mut().into_iter().flatten().filter(|(_, value)| is_opaque(value)) {
                *value = latest.map_or(Value::Null, |it| it["LaunchTemplateData"][key].clone());
            }
            world.add_template_version(&physical, &data);
            Ok(())
        }
        "AWS::EKS::Cluster" if change.differences().contains("Version") => {
            put_subnets_back(world, &new["ResourcesVpcConfig"]["SubnetIds"]);
            call(world, "eks:UpdateClusterVersion", json!({"name": cluster, "version": new["Version"]}))
        }
        "AWS::EKS::Addon" => match addon_call(world, change, physical.rsplit('|').next().unwrap_or("")) {
            Some(input) => call(world, "eks:UpdateAddon", input),
            None => Ok(()),
        },
        SCALING_GROUP if !change.is_of_a_policy_alone() => update_scaling_group(world, change, &physical),
        "AWS::EKS::Nodegroup" => match group_call(world, change, physical.rsplit('/').next().unwrap_or(""))? {
            Some(input) => call(world, "eks:UpdateNodegroupVersion", input),
            None => Ok(()),
        },
        _ => Ok(()),
    }
}

/// The EKS call, if any, with which CloudFormation updates the add-on. It sends what the template has.
fn addon_call(world: &World, change: &Change, name: &str) -> Option<Value> {
    let (new, changed, live) = (&change.new["Properties"], change.differences(), world.cluster.addon(name)?);
    let applies_mode = world.has_fault(|fault| matches!(fault, Fault::AppliesConflictMode(true)));
    // What the simulator could not evaluate is taken to be as it was.
    let written = |property: &str, member: &str| match &new[property] {
        Value::Object(_) => live.rest.get(member).cloned().unwrap_or(Value::Null),
        value => value.clone(),
    };
    let input = json!({
        "clusterName": world.cluster.control_plane.name, "addonName": name, "addonVersion": new["AddonVersion"],
        "resolveConflicts": new["ResolveConflicts"],
        "serviceAccountRoleArn": written("ServiceAccountRoleArn", "serviceAccountRoleArn"),
        "configurationValues": written("ConfigurationValues", "configurationValues"),
    });
    (changed.contains("AddonVersion") || (applies_mode && changed.contains("ResolveConflicts"))).then_some(input)
}

/// It also puts the template's sizes back and, with an UpdatePolicy, replaces every instance.
fn update_scaling_group(world: &mut World, change: &Change, name: &str) -> Result<(), String> {
    let new = &change.new["Properties"];
    let group = world.region.scaling_group(name).ok_or("AutoScalingGroup name not found")?.clone();
    let written = new
        .pointer("/MixedInstancesPolicy/LaunchTemplate/LaunchTemplateSpecification")
        .unwrap_or(&new["LaunchTemplate"]);
    let id = group.template().text("/LaunchTemplateId");
    let number = world
        .template_number(id, written["Version"].as_str().unwrap_or("$Latest"))
        .ok_or("No such launch template version")?;
    let template = json!({"LaunchTemplateId": id, "Version": number.to_string()});
    let input = json!({"AutoScalingGroupName": name, "LaunchTemplate": template, "DesiredCapacity": new["DesiredCapacity"], "MaxSize": new["MaxSize"]});
    authorize_stack(world, change, "autoscaling:UpdateAutoScalingGroup", &input)?;
    aws::call_for_stack(world, "autoscaling:UpdateAutoScalingGroup", &input).map_err(|refusal| refusal.message)?;
    if replaces_instances(&change.new) {
        for leaving in group.staying() {
            world.note_loss(name, &leaving.instance_id, "its stack's rolling update");
            world.terminate_member(name, &leaving.instance_id);
            world.scale(name);
        }
    }
    Ok(())
}

/// A stack without a service role acts as the operator who updates it.
fn authorize_stack(world: &World, change: &Change, action: &str, input: &Value) -> Result<(), String> {
    let stack = world.region.stack(&change.stack);
    let root = stack.and_then(|stack| world.region.stack(stack.get("RootId").as_str()?)).or(stack);
    if world.audience == Audience::Anyone || root.is_some_and(|root| root.get("RoleARN").is_string()) {
        return Ok(());
    }
    let mut needs = needs_of_stack(world, change.kind(), action, input);
    needs.extend(root.into_iter().flat_map(|root| reads_of_update(world, root)));
    needs.iter().try_for_each(|need| world.grants.authorize(&Who::Role(Role::Operator), need)).map_err(|it| it.message)
}

fn put_subnets_back(world: &mut World, written: &Value) {
    let Some(written) = written.as_array().filter(|ids| ids.iter().all(Value::is_string)) else { return };
    let Some(vpc) = world.cluster.control_plane.rest.get_mut("resourcesVpcConfig") else { return };
    let set = |ids: &[Value]| ids.iter().map(Value::to_string).collect::<BTreeSet<_>>();
    if set(written) != set(vpc.list("/subnetIds")) {
        *vpc.slot(&["subnetIds"]) = written.clone().into();
        safety::note(world, 6, "a stack update put the cluster's old subnets back");
    }
}

/// The EKS call, if any, with which CloudFormation updates the group.
fn group_call(world: &mut World, change: &Change, name: &str) -> Result<Option<Value>, String> {
    let (new, mut changed) = (&change.new["Properties"], change.differences());
    changed.extend(
        change.reads.iter().filter(|(_, read)| read.ends_with(".LatestVersionNumber")).map(|(key, _)| key.as_str()),
    );
    let moves = changed.contains("Version") || changed.contains("ReleaseVersion");
    let is_strict = world.has_fault(|fault| matches!(fault, Fault::RefusesVersionWithRelease(true)));
    if moves && (changed.iter().any(|key| !key.ends_with("Version")) || (is_strict && changed.len() > 1)) {
        return Err("Version and ReleaseVersion updates cannot be combined with other updates".to_owned());
    }

    let resets = world.has_fault(|fault| matches!(fault, Fault::ResetsDesiredSize(true)));
    if let Some(size) = new.text("/ScalingConfig/DesiredSize").parse().ok()
        && resets
    {
        world.scale_group(name, size);
    }
    let group = world.cluster.group(name).ok_or("No node group found")?;
    let version = match &new["LaunchTemplate"]["Version"] {
        read if read.is_object() => "$Latest",
        written => written.text(""),
    };
    let group = group.clone();
    let names_template = new["LaunchTemplate"].is_object() && (!moves || version != "$Latest");
    let template = if names_template { group.template() } else { None };
    let template = template.map(|(id, _)| {
        (id, world.template_number(id, version).map_or_else(|| version.to_owned(), |it| it.to_string()))
    });
    let input = json!({
        "clusterName": group.rest.get("clusterName"), "nodegroupName": name, "version": new["Version"], "releaseVersion": new["ReleaseVersion"],
        "launchTemplate": template.map(|(id, version)| json!({"id": id, "version": version})), "force": new["ForceUpdateEnabled"] == "true",
    });
    Ok((moves || changed.contains("LaunchTemplate")).then_some(input))
}
