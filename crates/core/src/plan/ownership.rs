//! What a CloudFormation stack owns changes through that stack. Every such update is tried here first, on
//! paper, so that one which cannot be made blocks the run before the control plane moves.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Plan;
use crate::{
    change::{Change, GroupChange, Manager, Resource},
    custom::TemplateVersion,
    finding::{Code, Finding},
    live::Snapshot,
    names::{GroupName, StackId},
    plan::Direction,
    request::{Request, StackPolicy},
    stack::{self, Author, Live, Loan, Nest, Obstacle, Owner, Task},
    surge::Surge,
};

/// How a resource that a stack owns is changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ownership {
    pub resource: Resource,
    pub part: Part,
    pub owner: Owner,
    pub way: Way,
    /// If it goes through the stack: where its version and its release end up written, if they do.
    pub(crate) sources: Option<Vec<Option<String>>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Part {
    Itself,
    /// A node group's.
    LaunchTemplate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Way {
    Stack,
    Api,
}

impl Ownership {
    pub fn new(resource: Resource, part: Part, owner: Owner, request: &Request) -> Self {
        // eksctl itself moves control planes by API, and CDK would overwrite an edited template.
        let goes_by_api = request.stacks == StackPolicy::Bypass
            || owner.author == Author::Cdk
            || (owner.author == Author::Eksctl && resource == Resource::ControlPlane);
        Self { resource, part, owner, way: if goes_by_api { Way::Api } else { Way::Stack }, sources: None }
    }
}

/// The stacks that a plan goes through, and the live state to hold them against.
pub struct Stacks<'a> {
    pub nests: BTreeMap<StackId, Nest>,
    /// The launch template version that each group uses.
    pub templates: BTreeMap<Resource, TemplateVersion>,
    pub snapshot: &'a Snapshot,
    pub loans: Vec<Loan>,
    pub surges: BTreeMap<GroupName, Surge>,
}

impl Plan {
    /// The stack that this part of the resource changes through, if it does.
    pub fn stack_of(&self, resource: &Resource, part: Part) -> Option<&Owner> {
        let found = self.owners.iter().find(|it| it.resource == *resource && it.part == part && it.way == Way::Stack);
        found.map(|ownership| &ownership.owner)
    }

    /// A stack takes one update at a time.
    pub(crate) fn share_a_stack(&self, one: &Resource, other: &Resource) -> bool {
        let roots = |resource| {
            [Part::Itself, Part::LaunchTemplate].map(|part| self.stack_of(resource, part).map(|it| &it.root))
        };
        roots(one).iter().any(|root| root.is_some() && roots(other).contains(root))
    }

    pub fn go_through(&mut self, mut stacks: Stacks<'_>) {
        let mut findings: Vec<_> = self.resources().iter().flat_map(|resource| stacks.drift(self, resource)).collect();
        let mut blockers = BTreeMap::new();
        for change in self.changes() {
            if let Err(blocker) = stacks.rehearse(self, change, &mut findings) {
                blockers.entry(change.resource()).or_insert(*blocker);
            }
        }
        findings.extend(if blockers.is_empty() { stacks.unpaid_loans() } else { blockers.into_values().collect() });
        findings.dedup();
        self.findings.extend(findings);
        self.owners.iter_mut().filter(|it| it.way == Way::Stack).for_each(|it| it.sources = stacks.sources(it));
        self.findings.extend(super::sources::stale(self, self.changes()));
    }
}

impl Stacks<'_> {
    /// `None` for a template that cannot be read, which blocks the run anyway.
    fn sources(&self, Ownership { resource, part, owner, .. }: &Ownership) -> Option<Vec<Option<String>>> {
        let paths: &[&[&str]] = match (resource, part) {
            (_, Part::LaunchTemplate) => &[&["LaunchTemplateData", "ImageId"]],
            (Resource::Addon(_), _) => &[&["AddonVersion"]],
            _ => &[&["Version"], &["ReleaseVersion"]],
        };
        self.nests.get(&owner.id)?.sources(&owner.logical_id, paths).ok()
    }

    fn drift(&self, plan: &Plan, resource: &Resource) -> Vec<Finding> {
        let template = self.templates.get(resource);
        let own = match resource {
            Resource::ControlPlane => Some(Live::ClusterSubnets(&self.snapshot.cluster.subnets)),
            _ => template.map(Live::GroupTemplate),
        };
        let check = |(part, live): (Part, Option<Live<'_>>)| {
            let owner = plan.stack_of(resource, part)?;
            match self.nests.get(&owner.id)?.check_drift(&owner.logical_id, live?) {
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

    fn rehearse(&mut self, plan: &Plan, change: &Change, warnings: &mut Vec<Finding>) -> Result<(), Box<Finding>> {
        let resource = change.resource();
        let (own, template) = (plan.stack_of(&resource, Part::Itself), plan.stack_of(&resource, Part::LaunchTemplate));
        if let Some(owner) =
            own.or(template).filter(|_| plan.direction == Direction::Back && !matches!(change, Change::Addon(_)))
        {
            return Err(Obstacle::GoingBack.finding(resource, &owner.stack).into());
        }
        let mut tasks = Vec::new();
        match (change.group(), own) {
            (Some(group), _) if group.manager == Manager::Eks => tasks.push((own, Task::Evict(group.eviction))),
            (Some(group), Some(owner)) => {
                self.check_scaling_group(&group.name, owner).map_err(|it| it.finding(&resource, &owner.stack))?
            }
            _ => {}
        }
        match change {
            Change::Nodegroup(GroupChange { candidates, .. }) if !candidates.is_empty() => {
                let neighbour = own.zip(template).filter(|(own, template)| own.id == template.id);
                let follows = neighbour.is_some_and(|(own, template)| {
                    self.nests
                        .get(&own.id)
                        .is_some_and(|nest| nest.follows(&own.logical_id, &template.logical_id) == Ok(true))
                });
                let group = neighbour.map(|(own, _)| &own.logical_id);
                tasks.extend(candidates.first().map(|candidate| (template, Task::SetImage(candidate, group))));
                // The number is not known yet, and any will show whether it can be written.
                tasks.extend((!follows).then_some((own, Task::UseTemplate(u64::MAX))));
            }
            _ => tasks.push((own, Task::Move(change))),
        }
        for (owner, task) in tasks.into_iter().filter_map(|(owner, task)| Some((owner?, task))) {
            let warning = self.apply(owner, task).map_err(|obstacle| obstacle.finding(&resource, &owner.stack))?;
            warnings.extend(warning.filter(|warning| !warnings.contains(warning)));
        }
        Ok(())
    }

    fn check_scaling_group(&self, name: &GroupName, owner: &Owner) -> Result<(), Obstacle> {
        let live = self.snapshot.group(name).and_then(|group| group.self_managed.as_ref());
        let Some((nest, live)) = self.nests.get(&owner.id).zip(live) else { return Ok(()) };
        // What an earlier roll has added is given back before the stack is next updated.
        let owed = self.surges.get(name).map_or(0, |surge| surge.owed(&live.group));
        nest.check_scaling_group(&owner.logical_id, live.group.desired - owed)
    }

    fn apply(&mut self, owner: &Owner, task: Task<'_>) -> Result<Option<Finding>, Obstacle> {
        let Some(nest) = self.nests.get(&owner.id) else { return Ok(None) };
        let Some(update) = nest.update(&owner.logical_id, task, &self.loans)? else {
            return if matches!(task, Task::Move(_)) { Err(Obstacle::AlreadySet) } else { Ok(None) };
        };
        let warning = (update.body.is_some() && nest.may_be_mangled()).then(|| {
            let message = format!(
                "The template of {} has question marks, which may stand for characters that CloudFormation cannot \
                 return. A change to any resource is refused, but one to a comment cannot be seen.",
                owner.stack
            );
            Code::StackUnchecked.warning(&owner.stack, message, "Deploy your own source again afterwards.")
        });
        self.loans.retain(|loan| loan.stack != owner.root);
        self.loans.extend(update.loans);
        let revised: Vec<_> = std::iter::once(update.after.stack).chain(update.after.ancestors).collect();
        for stack in
            self.nests.values_mut().flat_map(|nest| std::iter::once(&mut nest.stack).chain(&mut nest.ancestors))
        {
            if let Some(revision) = revised.iter().find(|it| it.id == stack.id) {
                stack.clone_from(revision);
            }
        }
        Ok(warning)
    }

    /// At the end of the plan, everything that a parameter feeds must have caught up.
    fn unpaid_loans(&self) -> Vec<Finding> {
        let roots: BTreeMap<_, _> = self.nests.values().map(|nest| (&nest.root().id, nest.root())).collect();
        let obstacle = |root: &stack::Stack| stack::entanglement(root, &self.loans).unwrap_or_else(Some);
        roots.values().filter_map(|root| Some(obstacle(root)?.finding("a version", &root.name))).collect()
    }
}
