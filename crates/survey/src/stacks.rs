//! Finding and reading the stacks that own what a plan changes.

use std::collections::BTreeMap;

use futures_util::{StreamExt, TryStreamExt, stream};
use stepup_core::{
    base::{Class, Result},
    cloudformation::StackChain,
    cluster::{Nodegroup, Resource, Snapshot},
    planner::Stacks,
    request::Request,
    state::{Journal, Ownership, Part, Plan, UpdateVia},
};
use stepup_ec2::Ec2;
use stepup_step::Access;

/// Few, since CloudFormation throttles its reads early.
const FAN_OUT: usize = 3;

fn group<'a>(snapshot: &'a Snapshot, resource: &Resource) -> Option<&'a Nodegroup> {
    if let Resource::Nodegroup(name) = resource { snapshot.group(name) } else { None }
}

pub(crate) async fn owners(
    reader: &Access,
    plan: &Plan,
    request: &Request,
    snapshot: &Snapshot,
) -> Result<Vec<Ownership>> {
    let reads = stream::iter(plan.resources()).map(|resource| owners_of(reader, resource, request, snapshot));
    reads.buffered(FAN_OUT).try_concat().await
}

async fn owners_of(
    reader: &Access,
    resource: Resource,
    request: &Request,
    snapshot: &Snapshot,
) -> Result<Vec<Ownership>> {
    let own = match group(snapshot, &resource).and_then(|group| group.self_managed.as_ref()) {
        Some(live) => reader.account.scaling_group_owner(&live.group).await?,
        None => reader.account.owner(&resource, snapshot.tags(&resource)).await?,
    };
    let mut found = Vec::from_iter(own.map(|owner| Ownership::new(resource.clone(), Part::Itself, owner, request)));
    // A stock group's launch template does not change.
    let custom = group(snapshot, &resource).filter(|group| group.ami_type.is_custom());
    if let Some(template) = custom.and_then(|group| group.launch_template.as_ref()) {
        let owner = reader.account.template_owner(&template.id).await?;
        found.extend(owner.map(|owner| Ownership::new(resource, Part::LaunchTemplate, owner, request)));
    }
    Ok(found)
}

pub(crate) async fn read<'a>(
    reader: &Access,
    plan: &Plan,
    snapshot: &'a Snapshot,
    journal: &Journal,
) -> Result<Stacks<'a>> {
    let (mut chains, mut templates, mut cleanups) = (BTreeMap::new(), BTreeMap::new(), journal.cleanups.clone());
    let mut families = BTreeMap::new();
    for Ownership { resource, owner, .. } in plan.owners.iter().filter(|it| it.way == UpdateVia::Stack) {
        if !families.contains_key(&owner.root) {
            families.insert(&owner.root, reader.account.family(&owner.root).await?);
        }
        if !chains.contains_key(&owner.id) {
            let chain = families.get(&owner.root).and_then(|family| StackChain::within(family, &owner.id));
            let chain = chain
                .ok_or_else(|| Class::Transient.error(format!("the stack {} has just been deleted", owner.stack)))?;
            cleanups.reconcile(chain.root());
            chains.insert(owner.id.clone(), chain);
        }
        if let Some(in_use) = group(snapshot, resource).and_then(|group| group.launch_template.as_ref()) {
            let versions = Ec2::new(&reader.account).template_versions(&in_use.id).await?;
            templates
                .extend(versions.into_iter().find(|it| it.number == in_use.version).map(|it| (resource.clone(), it)));
        }
    }
    Ok(Stacks { chains, templates, snapshot, overrides: cleanups.overrides(), cleanups })
}
