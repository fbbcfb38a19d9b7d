//! Every stack update of a plan is tried here first, on paper, so that one which cannot be made blocks the
//! run before the control plane moves.

use std::collections::{BTreeMap, BTreeSet};

use super::sources::StaleSources;
use crate::{
    base::{Code, Direction, Finding, GroupName, Permission, StackId, text::listed},
    change::{AddonChange, Change, GroupChange, ResolveConflicts},
    cloudformation::{Author, Edit, Live, Obstacle, Owner, Stack, StackChain, Task, TemplateOverride, entanglement},
    cluster::{Resource, Snapshot},
    images::TemplateVersion,
    state::{Cleanups, Ownership, Part, Plan, UpdateVia},
};

/// Stands for a launch template version that does not exist yet. Any number shows whether it can be written.
const COMING_VERSION: u64 = u64::MAX;

/// Where the images of known publishers boot from.
const ROOT_DEVICES: [&str; 2] = ["/dev/xvda", "/dev/sda1"];

/// The stacks that a plan goes through, and the live state to hold them against.
pub struct Stacks<'a> {
    pub chains: BTreeMap<StackId, StackChain>,
    /// The launch template version that each group uses.
    pub templates: BTreeMap<Resource, TemplateVersion>,
    pub snapshot: &'a Snapshot,
    /// What runs have changed for a while, and so is not the owner's.
    pub cleanups: Cleanups,
    /// What the templates have overridden, as far as the updates on paper have come.
    pub overrides: Vec<TemplateOverride>,
}

/// What the updates on paper have shown.
#[derive(Default)]
struct Notes {
    warnings: Vec<Finding>,
    edits: Vec<(Resource, Part, Edit)>,
}

impl Notes {
    fn warn(&mut self, warning: Finding) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }
}

impl Stacks<'_> {
    /// Goes round the stacks whose templates turn out to be CDK's, or to name no version. Those are let go of.
    pub fn choose_update_paths(&mut self, plan: &mut Plan) {
        for Ownership { resource, owner, way, .. } in plan.owners.iter_mut().filter(|it| it.way == UpdateVia::Stack) {
            let Some(chain) = self.chains.get(&owner.id) else { continue };
            let is_custom = matches!(resource, Resource::Nodegroup(name) if self.snapshot.group(name).is_some_and(|it| it.ami_type.is_custom()));
            if chain.stacks().any(|stack| stack.author == Author::Cdk) {
                (owner.author, *way) = (Author::Cdk, UpdateVia::Api);
            } else if !is_custom && chain.has_no_version(&owner.logical_id) {
                *way = UpdateVia::Unversioned;
            }
        }
        self.chains.retain(|id, _| plan.owners.iter().any(|it| it.way == UpdateVia::Stack && it.owner.id == *id));
    }

    /// The groups that cannot be held to a proven release.
    pub fn unpinnable_groups(&self, plan: &Plan) -> BTreeSet<GroupName> {
        let is_unpinnable = |group: &&GroupChange| {
            let owner = plan.stack_of(&Resource::Nodegroup(group.name.clone()), Part::Itself);
            owner.is_some_and(|it| {
                self.chains.get(&it.id).is_some_and(|chain| chain.cannot_name_a_release(&it.logical_id))
            })
        };
        plan.changes().filter_map(Change::group).filter(is_unpinnable).map(|group| group.name.clone()).collect()
    }

    /// Adds to `plan` what stands in the way of its stack updates, and what they will write.
    pub fn try_updates(mut self, plan: &mut Plan) {
        let mut findings: Vec<_> = plan.resources().iter().flat_map(|resource| self.drift(plan, resource)).collect();
        let (mut blockers, mut notes) = (BTreeMap::new(), Notes::default());
        self.note_reads(plan, &mut notes);
        for change in plan.changes().filter(|change| change.group_move().is_none()) {
            if let Err(blocker) = self.rehearse(plan, change, &mut notes) {
                blockers.entry(change.resource()).or_insert(*blocker);
            }
        }
        findings.extend(notes.warnings);
        findings.extend(if blockers.is_empty() {
            self.unreverted_overrides()
        } else {
            blockers.into_values().collect()
        });
        findings.dedup();
        plan.findings.extend(findings);
        for ownership in &mut plan.owners {
            let own = notes
                .edits
                .iter()
                .filter(|(resource, part, _)| (resource, *part) == (&ownership.resource, ownership.part));
            ownership.edits = own.map(|(.., edit)| edit.clone()).collect();
        }
        plan.findings.extend(StaleSources::planned(plan).findings());
    }

    fn note_reads(&self, plan: &mut Plan, notes: &mut Notes) {
        for chain in self.by_root().values() {
            // A template that cannot be read blocks the update that is tried next.
            let Ok(reads) = chain.reads() else { continue };
            plan.stack_reads.extend(reads.calls.into_iter().map(|(action, resource)| Permission { action, resource }));
            if !reads.unknown_types.is_empty() {
                let (stack, types) = (&chain.root().name, listed(&reads.unknown_types));
                let message = format!(
                    "An update of the stack {stack} reads attributes of {types} as the operator role, which may not be allowed to."
                );
                let remedy = "Allow those reads in the deployment's StackPolicyArn, or give the stack a service role.";
                notes.warn(Code::StackUnchecked.warning(stack, message, remedy));
            }
        }
    }

    /// One chain for each outermost stack.
    pub fn by_root(&self) -> BTreeMap<&StackId, &StackChain> {
        self.chains.values().map(|chain| (&chain.root().id, chain)).collect()
    }

    fn drift(&self, plan: &Plan, resource: &Resource) -> Vec<Finding> {
        let template = self.templates.get(resource);
        let own = match resource {
            Resource::ControlPlane => Some(Live::ClusterSubnets(&self.snapshot.cluster.subnets)),
            Resource::Addon(name) => self.snapshot.addon(name).map(Live::Addon),
            _ => template.map(Live::GroupTemplate),
        };
        let check = |(part, live): (Part, Option<Live<'_>>)| {
            let owner = plan.stack_of(resource, part)?;
            match self.chains.get(&owner.id)?.check_drift(&owner.logical_id, live?) {
                Ok(unread) => unread.map(|what| {
                    let message =
                        format!("In the stack {}, {what} could not be compared with what is live.", owner.stack);
                    Code::StackUnchecked.warning(resource, message, "Run CloudFormation's drift detection on it.")
                }),
                Err(obstacle) => Some(obstacle.finding(resource, &owner.stack)),
            }
        };
        [(Part::Itself, own), (Part::LaunchTemplate, template.map(Live::TemplateData))]
            .into_iter()
            .filter_map(check)
            .collect()
    }

    fn rehearse(&mut self, plan: &Plan, change: &Change, notes: &mut Notes) -> Result<(), Box<Finding>> {
        let resource = change.resource();
        let (own, template) = (plan.stack_of(&resource, Part::Itself), plan.stack_of(&resource, Part::LaunchTemplate));
        if let Some(owner) = own.or(template)
            && plan.direction == Direction::Back
            && !matches!(change, Change::Addon(_))
        {
            return Err(Obstacle::GoingBack.finding(resource, &owner.stack).into());
        }
        let in_use = self.templates.get(&resource);
        if let Some(owner) = template
            && in_use.is_some_and(|it| ROOT_DEVICES.iter().any(|device| it.snapshots.contains_key(*device)))
        {
            return Err(Obstacle::RootSnapshot.finding(resource, &owner.stack).into());
        }
        if let Some(owner) = template
            && change.group().is_some_and(|group| group.prepared.is_some())
        {
            return Err(Obstacle::PreparedVersion.finding(resource, &owner.stack).into());
        }
        let mut tasks = Vec::new();
        if let Some(owner) = own {
            let blocker = |obstacle: Obstacle| obstacle.finding(&resource, &owner.stack);
            match change {
                Change::Nodegroup(group) if group.strategy.is_managed() => {
                    tasks.push((Part::Itself, Task::Evict(group.eviction)))
                }
                Change::Nodegroup(group) => {
                    self.check_scaling_group(&group.name, owner).map_err(blocker)?;
                    tasks.push((Part::Itself, Task::SetPolicyAside));
                }
                Change::Addon(addon) => self.check_conflict_mode(addon, owner, notes).map_err(blocker)?,
                _ => {}
            }
        }
        match change {
            Change::Nodegroup(GroupChange { candidates, .. }) if let Some(candidate) = candidates.first() => {
                let neighbour = own.zip(template).filter(|(own, template)| own.id == template.id);
                let follows = neighbour.is_some_and(|(own, template)| {
                    self.chains
                        .get(&own.id)
                        .is_some_and(|chain| chain.follows(&own.logical_id, &template.logical_id) == Ok(true))
                });
                let group = neighbour.map(|(own, _)| &own.logical_id);
                let is_made = in_use.is_some_and(|it| it.image.as_ref() == Some(&candidate.image));
                tasks.push((Part::LaunchTemplate, Task::SetImage { candidate, group, is_made }));
                tasks.extend((!follows).then_some((Part::Itself, Task::UseTemplate(COMING_VERSION))));
            }
            _ => tasks.push((Part::Itself, Task::Move(change))),
        }
        for (part, task) in tasks {
            let Some(owner) = plan.stack_of(&resource, part) else { continue };
            for mut edit in self.apply(owner, task, notes).map_err(|it| it.finding(&resource, &owner.stack))? {
                if edit.value == COMING_VERSION.to_string() {
                    edit.value = "(the new version's number)".to_owned();
                }
                notes.edits.push((resource.clone(), part, edit));
            }
        }
        Ok(())
    }

    fn check_scaling_group(&self, name: &GroupName, owner: &Owner) -> Result<(), Obstacle> {
        let live = self.snapshot.group(name).and_then(|group| group.self_managed.as_ref());
        let Some((chain, live)) = self.chains.get(&owner.id).zip(live) else { return Ok(()) };
        // What an earlier roll has added is given back before the stack is next updated.
        let surplus = self.cleanups.roll(name).map_or(0, |roll| roll.surplus(&live.group));
        chain.check_scaling_group(&owner.logical_id, live.group.desired - surplus)
    }

    /// NONE in the place of PRESERVE loses nothing: at worst the update fails on an edited field.
    fn check_conflict_mode(&self, change: &AddonChange, owner: &Owner, notes: &mut Notes) -> Result<(), Obstacle> {
        let Some(chain) = self.chains.get(&owner.id) else { return Ok(()) };
        let Some(imposed) = chain.imposed_mode(&owner.logical_id, change.resolve_conflicts)? else { return Ok(()) };
        let is_edited = self.snapshot.workloads.iter().any(|it| it.id.addon() == change.name && it.is_edited);
        if imposed != "NONE" || change.resolve_conflicts != ResolveConflicts::Preserve || is_edited {
            return Err(Obstacle::ConflictMode(imposed, change.resolve_conflicts));
        }
        let resource = Resource::Addon(change.name.clone());
        let message = format!(
            "The nested stack {} updates {resource} with NONE, which fails if its fields were edited.",
            owner.stack
        );
        notes.warn(Code::StackUnchecked.warning(
            resource,
            message,
            "Set its ResolveConflicts to PRESERVE in the template.",
        ));
        Ok(())
    }

    fn apply(&mut self, owner: &Owner, task: Task<'_>, notes: &mut Notes) -> Result<Vec<Edit>, Obstacle> {
        let Some(chain) = self.chains.get(&owner.id) else { return Ok(Vec::new()) };
        let Some(update) = chain.update(&owner.logical_id, task, &self.overrides)? else {
            return if matches!(task, Task::Move(_)) { Err(Obstacle::AlreadySet) } else { Ok(Vec::new()) };
        };
        if update.body.is_some() && chain.may_be_mangled() {
            let message = format!(
                "The template of {} has question marks, which may stand for characters that CloudFormation cannot \
                 return. A change to any resource is refused, but one to a comment cannot be seen.",
                owner.root.name()
            );
            notes.warn(Code::StackUnchecked.warning(
                owner.root.name(),
                message,
                "Deploy your own source again afterwards.",
            ));
        }
        for chain in self.chains.values_mut() {
            chain.apply(&update);
        }
        self.overrides.retain(|entry| entry.stack != owner.root);
        self.overrides.extend(update.overrides);
        Ok(update.edits)
    }

    /// At the end of the plan, everything that a parameter feeds must have caught up.
    fn unreverted_overrides(&self) -> Vec<Finding> {
        let obstacle = |root: &Stack| entanglement(root, &self.overrides).unwrap_or_else(Some);
        let roots = self.by_root().into_values().map(StackChain::root);
        roots.filter_map(|root| Some(obstacle(root)?.finding("a version", &root.name))).collect()
    }
}
