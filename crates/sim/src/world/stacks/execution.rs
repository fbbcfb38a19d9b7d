//! Executing a change set, one resource after another, and failing as CloudFormation does.

use std::collections::{BTreeSet, VecDeque};

use serde_json::{Value, json};

use super::{Change, NESTED};
use crate::{
    access::{Who, needs_of_stack, reads_of_update},
    aws,
    json::Json,
    safety,
    scenario::{Fault, Role, Stack},
    world::{Audience, Event, UpdateStatus, World},
};

const POLL_SECONDS: u32 = 5;
const SCALING_GROUP: &str = "AWS::AutoScaling::AutoScalingGroup";

#[derive(Default)]
pub(super) struct Run {
    queue: VecDeque<Change>,
    /// The resource that is being updated, and the index of its EKS update.
    waiting: Option<(Change, usize)>,
    has_moved_cluster: bool,
    rolls_back: bool,
    /// The status that the stack is about to end in.
    ending: Option<&'static str>,
}

impl World {
    pub(crate) fn execute_change_set(&mut self, index: usize, rolls_back: bool) {
        self.stack_mover = self.acting.clone();
        let Some(set) = self.change_sets.get_mut(index) else { return };
        let order =
            ["AWS::EC2::LaunchTemplate", "AWS::EKS::Cluster", "AWS::EKS::Addon", "AWS::EKS::Nodegroup", SCALING_GROUP];
        let mut queue: Vec<_> = set.revisions.iter().flat_map(|revision| revision.changes.clone()).collect();
        queue.sort_by_key(|change| order.iter().position(|kind| *kind == change.kind()));
        (set.execution, set.run) =
            (Some("EXECUTE_IN_PROGRESS"), Run { queue: queue.into(), rolls_back, ..Run::default() });
        let stacks: Vec<_> = set.revisions.iter().map(|revision| revision.after.clone()).collect();
        for other in self.change_sets.iter_mut().filter(|it| matches!(it.execution, Some("AVAILABLE" | "UNAVAILABLE")))
        {
            other
                .execution
                .take_if(|_| other.revisions.first().map(|it| it.before.id()) == stacks.first().map(Stack::id));
        }
        self.install_stacks(stacks, "UPDATE_IN_PROGRESS");
        self.schedule(POLL_SECONDS, Event::ChangeSet(index));
    }

    fn install_stacks(&mut self, stacks: Vec<Stack>, status: &str) {
        for stack in stacks {
            let id = stack.id().to_owned();
            self.state.stack_mut(&id).into_iter().for_each(|slot| *slot = stack.clone());
            self.set_stack_status(&id, status);
        }
    }

    pub(super) fn set_stack_status(&mut self, name: &str, status: &str) {
        let Some(stack) = self.state.stack_mut(name) else { return };
        stack.rest.insert("StackStatus".to_owned(), status.into());
        let (id, name) = (stack.id().to_owned(), stack.stack_name.clone());
        self.add_stack_event(&id, (&name, &id, NESTED), status, Value::Null);
    }

    fn add_stack_event(
        &mut self,
        stack: &str,
        (logical, physical, kind): (&str, &str, &str),
        status: &str,
        reason: Value,
    ) {
        let event = json!({
            "StackId": stack, "EventId": self.stack_events.len().to_string(), "Timestamp": self.now(), "LogicalResourceId": logical,
            "PhysicalResourceId": physical, "ResourceType": kind, "ResourceStatus": status, "ResourceStatusReason": reason,
        });
        self.stack_events.push(event);
    }

    pub(in crate::world) fn move_stack_update(&mut self, index: usize) {
        let Some(mut run) = self.change_sets.get_mut(index).map(|set| std::mem::take(&mut set.run)) else { return };
        if let Some(status) = run.ending {
            return self.end_stack_update(index, status);
        }
        if let Err((change, reason)) = self.advance_run(&mut run) {
            self.fail_resource(&change, &reason);
            self.roll_back_addon(&change);
            // EKS cannot take a control plane back this way, so the rollback itself fails.
            run.ending = Some(match (run.rolls_back, run.has_moved_cluster) {
                (false, _) => "UPDATE_FAILED",
                (true, true) => "UPDATE_ROLLBACK_FAILED",
                (true, false) => "UPDATE_ROLLBACK_COMPLETE",
            });
            let before =
                self.change_sets.get(index).into_iter().flat_map(|set| &set.revisions).map(|it| it.before.clone());
            self.install_stacks(before.filter(|_| run.rolls_back).collect(), "UPDATE_ROLLBACK_IN_PROGRESS");
        }
        self.schedule(
            if run.ending.is_some() { self.state.seconds.stack } else { POLL_SECONDS },
            Event::ChangeSet(index),
        );
        if let Some(set) = self.change_sets.get_mut(index) {
            set.run = run;
        }
    }

    fn advance_run(&mut self, run: &mut Run) -> Result<(), (Box<Change>, String)> {
        if let Some((change, update)) =
            run.waiting.as_ref().and_then(|(change, index)| Some((change, self.updates.get(*index)?)))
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
            let next_update = self.updates.len();
            self.update_resource(&change).map_err(|reason| (change.clone().into(), reason))?;
            if self.updates.len() > next_update {
                run.waiting = Some((change, next_update));
                return Ok(());
            }
        }
        run.ending = Some("UPDATE_COMPLETE");
        Ok(())
    }

    /// A rollback sends the previous template's values, its `ResolveConflicts` among them.
    fn roll_back_addon(&mut self, failed: &Change) {
        let (old, name) = (&failed.old["Properties"], failed.old.text("/Properties/AddonName"));
        let Some(addon) = self.state.addon_mut(name).filter(|it| it.status == "UPDATE_FAILED") else { return };
        if failed.differences() == ["ResolveConflicts"].into() {
            addon.status = "ACTIVE".to_owned();
        }
        if old["ResolveConflicts"] == "OVERWRITE" && !self.edited_fields(name).is_empty() {
            safety::before_overwrite(self, name);
        }
    }

    fn fail_resource(&mut self, change: &Change, reason: &str) {
        let (mut id, mut resource, mut reason) =
            (change.stack.clone(), (change.logical_id.clone(), change.kind()), reason.to_owned());
        while let Some(stack) = self.state.stack(&id).cloned() {
            let physical = stack.resources.get(&resource.0).map_or("", String::as_str);
            self.add_stack_event(&id, (&resource.0, physical, resource.1), "UPDATE_FAILED", reason.into());
            let parent = stack
                .get("ParentId")
                .as_str()
                .and_then(|parent| self.state.stack(parent))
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

    fn end_stack_update(&mut self, index: usize, status: &'static str) {
        let Some(set) = self.change_sets.get_mut(index) else { return };
        set.execution = Some(if status == "UPDATE_COMPLETE" { "EXECUTE_COMPLETE" } else { "EXECUTE_FAILED" });
        let ids: Vec<_> = set.revisions.iter().map(|revision| revision.before.id().to_owned()).collect();
        ids.iter().for_each(|id| self.set_stack_status(id, status));
    }

    fn update_resource(&mut self, change: &Change) -> Result<(), String> {
        let physical = self
            .state
            .stack(&change.stack)
            .and_then(|stack| stack.resources.get(&change.logical_id))
            .cloned()
            .unwrap_or_default();
        let (new, cluster) = (&change.new["Properties"], self.state.cluster.name.clone());
        let call = |world: &mut Self, action, mut input: Value| {
            input.as_object_mut().into_iter().for_each(|members| members.retain(|_, value| !value.is_null()));
            world.authorize_stack(change, action, &input)?;
            aws::call_for_stack(world, action, &input).map_err(|refusal| refusal.message)
        };
        match change.kind() {
            "AWS::EC2::LaunchTemplate" if change.differences().contains("LaunchTemplateData") => {
                self.authorize_stack(change, "ec2:CreateLaunchTemplateVersion", &Value::Null)?;
                let mut data = new["LaunchTemplateData"].clone();
                // What the simulator could not evaluate is taken to be as it was.
                let latest = self
                    .template_number(&physical, "$Latest")
                    .and_then(|number| self.template_version(&physical, number));
                let is_opaque =
                    |value: &Value| value.to_string().contains("\"Fn::") || value.to_string().contains("\"GetAtt");
                for (key, value) in data.as_object_mut().into_iter().flatten().filter(|(_, value)| is_opaque(value)) {
                    *value = latest.map_or(Value::Null, |it| it["LaunchTemplateData"][key].clone());
                }
                self.add_template_version(&physical, &data);
                Ok(())
            }
            "AWS::EKS::Cluster" if change.differences().contains("Version") => {
                self.put_subnets_back(&new["ResourcesVpcConfig"]["SubnetIds"]);
                call(self, "eks:UpdateClusterVersion", json!({"name": cluster, "version": new["Version"]}))
            }
            "AWS::EKS::Addon" => match self.addon_call(change, physical.rsplit('|').next().unwrap_or("")) {
                Some(input) => call(self, "eks:UpdateAddon", input),
                None => Ok(()),
            },
            SCALING_GROUP => self.update_scaling_group(change, &physical),
            "AWS::EKS::Nodegroup" => match self.group_call(change, physical.rsplit('/').next().unwrap_or(""))? {
                Some(input) => call(self, "eks:UpdateNodegroupVersion", input),
                None => Ok(()),
            },
            _ => Ok(()),
        }
    }

    /// The EKS call, if any, with which CloudFormation updates the add-on. It sends what the template has.
    fn addon_call(&self, change: &Change, name: &str) -> Option<Value> {
        let (new, changed, live) = (&change.new["Properties"], change.differences(), self.state.addon(name)?);
        let applies_mode = self.has_fault(|fault| matches!(fault, Fault::AppliesConflictMode(true)));
        // What the simulator could not evaluate is taken to be as it was.
        let written = |property: &str, member: &str| match &new[property] {
            Value::Object(_) => live.rest.get(member).cloned().unwrap_or(Value::Null),
            value => value.clone(),
        };
        let input = json!({
            "clusterName": self.state.cluster.name, "addonName": name, "addonVersion": new["AddonVersion"],
            "resolveConflicts": new["ResolveConflicts"],
            "serviceAccountRoleArn": written("ServiceAccountRoleArn", "serviceAccountRoleArn"),
            "configurationValues": written("ConfigurationValues", "configurationValues"),
        });
        (changed.contains("AddonVersion") || (applies_mode && changed.contains("ResolveConflicts"))).then_some(input)
    }

    /// It also puts the template's sizes back and, with an UpdatePolicy, replaces every instance.
    fn update_scaling_group(&mut self, change: &Change, name: &str) -> Result<(), String> {
        let new = &change.new["Properties"];
        let group = self.state.scaling_group(name).ok_or("AutoScalingGroup name not found")?.clone();
        let written = new
            .pointer("/MixedInstancesPolicy/LaunchTemplate/LaunchTemplateSpecification")
            .unwrap_or(&new["LaunchTemplate"]);
        let id = group.template().text("/LaunchTemplateId");
        let number = self
            .template_number(id, written["Version"].as_str().unwrap_or("$Latest"))
            .ok_or("No such launch template version")?;
        let template = json!({"LaunchTemplateId": id, "Version": number.to_string()});
        let input = json!({"AutoScalingGroupName": name, "LaunchTemplate": template, "DesiredCapacity": new["DesiredCapacity"], "MaxSize": new["MaxSize"]});
        self.authorize_stack(change, "autoscaling:UpdateAutoScalingGroup", &input)?;
        aws::call_for_stack(self, "autoscaling:UpdateAutoScalingGroup", &input).map_err(|refusal| refusal.message)?;
        for victim in group.staying().filter(|_| change.new["UpdatePolicy"].get("AutoScalingRollingUpdate").is_some()) {
            safety::before_loss(self, name, &victim.instance_id, "its stack's rolling update");
            self.dismiss(name, &victim.instance_id);
            self.scale(name);
        }
        Ok(())
    }

    /// A stack without a service role acts as the operator who updates it.
    fn authorize_stack(&self, change: &Change, action: &str, input: &Value) -> Result<(), String> {
        let stack = self.state.stack(&change.stack);
        let root = stack.and_then(|stack| self.state.stack(stack.get("RootId").as_str()?)).or(stack);
        if self.audience == Audience::Anyone || root.is_some_and(|root| root.get("RoleARN").is_string()) {
            return Ok(());
        }
        let mut needs = needs_of_stack(self, change.kind(), action, input);
        needs.extend(root.into_iter().flat_map(|root| reads_of_update(self, root)));
        needs
            .iter()
            .try_for_each(|need| self.grants.authorize(&Who::Role(Role::Operator), need))
            .map_err(|it| it.message)
    }

    fn put_subnets_back(&mut self, written: &Value) {
        let Some(written) = written.as_array().filter(|ids| ids.iter().all(Value::is_string)) else { return };
        let Some(vpc) = self.state.cluster.rest.get_mut("resourcesVpcConfig") else { return };
        let set = |ids: &[Value]| ids.iter().map(Value::to_string).collect::<BTreeSet<_>>();
        if set(written) != set(vpc.list("/subnetIds")) {
            *vpc.slot(&["subnetIds"]) = written.clone().into();
            safety::note(self, 6, "a stack update put the cluster's old subnets back");
        }
    }

    /// The EKS call, if any, with which CloudFormation updates the group.
    fn group_call(&mut self, change: &Change, name: &str) -> Result<Option<Value>, String> {
        let (new, mut changed) = (&change.new["Properties"], change.differences());
        changed.extend(
            change.reads.iter().filter(|(_, read)| read.ends_with(".LatestVersionNumber")).map(|(key, _)| key.as_str()),
        );
        let moves = changed.contains("Version") || changed.contains("ReleaseVersion");
        let is_strict = self.has_fault(|fault| matches!(fault, Fault::RefusesVersionWithRelease(true)));
        if moves && (changed.iter().any(|key| !key.ends_with("Version")) || (is_strict && changed.len() > 1)) {
            return Err("Version and ReleaseVersion updates cannot be combined with other updates".to_owned());
        }

        let resets = self.has_fault(|fault| matches!(fault, Fault::ResetsDesiredSize(true)));
        if let Some(size) = new.text("/ScalingConfig/DesiredSize").parse().ok().filter(|_| resets) {
            self.scale_group(name, size);
        }
        let group = self.state.group(name).ok_or("No node group found")?;
        let version = match &new["LaunchTemplate"]["Version"] {
            read if read.is_object() => "$Latest",
            written => written.text(""),
        };
        let group = group.clone();
        let template =
            group.template().filter(|_| new["LaunchTemplate"].is_object() && (!moves || version != "$Latest"));
        let template = template.map(|(id, _)| {
            (id, self.template_number(id, version).map_or_else(|| version.to_owned(), |it| it.to_string()))
        });
        let input = json!({
            "clusterName": group.rest.get("clusterName"), "nodegroupName": name, "version": new["Version"], "releaseVersion": new["ReleaseVersion"],
            "launchTemplate": template.map(|(id, version)| json!({"id": id, "version": version})), "force": new["ForceUpdateEnabled"] == "true",
        });
        Ok((moves || changed.contains("LaunchTemplate")).then_some(input))
    }
}
