//! Taking Karpenter's pools back by their pins.
//!
//! An alias follows the control plane, which goes back last. So the class names the older AMIs by id until then.

use jiff::Timestamp;

use super::{impossible, planner::since};
use crate::{
    base::{AmiId, Code, Finding, Minor, text::listed},
    change::{Change, Drift, PinChange, PoolChange},
    cluster::{NodeClass, Pin, Pool, Resource, Snapshot},
    planner::{Inputs, pools::needs_claims},
    state::Journal,
};

#[derive(Default)]
pub(super) struct Steps {
    /// Before the control plane goes back.
    pub(super) before: Vec<Change>,
    pub(super) after: Vec<Change>,
    pub(super) findings: Vec<Finding>,
}

/// The pin that the class had before what is being undone, and the version that its nodes had.
pub fn earlier_pin(
    snapshot: &Snapshot,
    class: &NodeClass,
    journal: &Journal,
    start: Option<Timestamp>,
) -> Option<(Pin, Option<Minor>)> {
    let members = members(snapshot, class);
    let changes = members.iter().flat_map(|pool| since(journal, start, Resource::Pool(pool.clone())));
    let changes: Vec<_> = changes.filter_map(Change::pool).collect();
    let first_move = changes.iter().find_map(|change| change.pin.as_ref().filter(|pin| pin.class == class.name));
    let pin = first_move.map(|pin| &pin.from).or(class.pin())?;
    Some((pin.clone(), changes.iter().filter(|change| change.nodes > 0).map(|change| change.from).min()))
}

/// What the owner would have to do before a rollback, for the classes that a hop moves and no run may write.
pub(super) fn owners_part(snapshot: &Snapshot) -> Option<String> {
    let classes = snapshot.pools.classes().filter(|class| class.alias().is_some() && class.pin_owner().is_some());
    let names: Vec<_> = classes.map(|class| class.name.resource()).collect();
    (!names.is_empty()).then(|| {
        format!("You would first have to put older AMIs in the source of {}, which no run writes.", listed(names))
    })
}

fn members(snapshot: &Snapshot, class: &NodeClass) -> Vec<Pool> {
    let is_member = |pool: &Pool| snapshot.pools.class_of(pool).is_some_and(|it| it.name == class.name);
    snapshot.karpenter_pools().into_iter().filter(is_member).collect()
}

pub(super) fn steps(inputs: Inputs<'_>, start: Option<Timestamp>) -> Steps {
    let mut steps = Steps::default();
    for class in inputs.snapshot.pools.classes() {
        if let Err(finding) = add_class(inputs, start, class, &mut steps) {
            steps.findings.push(*finding);
        }
    }
    steps
}

fn add_class(
    inputs: Inputs<'_>,
    start: Option<Timestamp>,
    class: &NodeClass,
    steps: &mut Steps,
) -> Result<(), Box<Finding>> {
    let Inputs { request, route, snapshot, journal, now, .. } = inputs;
    let members = members(snapshot, class);
    let Some((live, (earlier, had))) = class.pin().zip(earlier_pin(snapshot, class, journal, start)) else {
        return Ok(());
    };
    let was_moved = |pool: &Pool| {
        since(journal, start, Resource::Pool(pool.clone())).any(|it| it.pool().is_some_and(|it| it.pin.is_some()))
    };
    let is_allowed = members.iter().any(was_moved) || members.iter().all(|pool| request.moves_pin(pool));
    let is_free = |pool: &Pool| request.drift(pool).is_some() && snapshot.pools.opening(pool, now).is_some();
    if !is_allowed || class.pin_owner().is_some() || !members.iter().all(is_free) {
        return Ok(());
    }

    let version = if request.is_nodes_only() { had.unwrap_or(route.target).min(route.target) } else { route.target };
    let nodes = || members.iter().flat_map(|pool| snapshot.nodes_in(pool));
    // With no newer node, ids are still needed to keep Karpenter from launching one while the groups are drained.
    let needs_ids = earlier.alias().is_some() && version < route.from;
    let is_astray = nodes().any(|node| node.kubelet > version || snapshot.pools.has_drifted(node));
    if *live == earlier && !needs_ids && !is_astray {
        return Ok(());
    }
    if snapshot.pools.claims.is_none() {
        return Err(needs_claims(class).into());
    }
    let images = images_of(inputs, class, &earlier, version, needs_ids)?;
    let first = if needs_ids { Pin::Ids(images.clone()) } else { earlier.clone() };
    let step = |from: &Pin, to: &Pin| {
        (from != to).then(|| PinChange {
            class: class.name.clone(),
            from: from.clone(),
            to: to.clone(),
            images: images.clone(),
        })
    };
    for pool in &members {
        let (newest, count) = (snapshot.nodes_in(pool).map(|node| node.kubelet).max(), snapshot.nodes_in(pool).count());
        let drift = request.drift(pool).unwrap_or(Drift::Hold);
        let change = |from, pin| Change::Pool(PoolChange { pin, ..PoolChange::new(pool, from, version, count, drift) });
        if *live != first || is_astray {
            steps.before.push(change(newest.unwrap_or(version).max(version), step(live, &first)));
        }
        if needs_ids && route.target < route.from {
            steps.after.push(change(version, step(&first, &earlier)));
        }
    }
    if needs_ids && route.target == route.from {
        let message = format!(
            "{} will name its AMIs by id, because {earlier} would follow the control plane.",
            class.name.resource()
        );
        let remedy = "Put the alias back when its nodes may go forward again.";
        steps.findings.push(Code::SourceStale.warning(class.name.resource(), message, remedy));
    }
    Ok(())
}

/// What `pin` stands for at `version`, if all of that is still to be had.
fn images_of(
    inputs: Inputs<'_>,
    class: &NodeClass,
    pin: &Pin,
    version: Minor,
    needs_ids: bool,
) -> Result<Vec<AmiId>, Box<Finding>> {
    let Inputs { snapshot, available, .. } = inputs;
    let stuck = |why: String| {
        let message = format!("{} cannot go back to {version}: {why}.", class.name.resource());
        Box::new(impossible(
            class.name.resource(),
            message,
            format!("Pin it to AMIs of {version} yourself, and let its nodes drift."),
        ))
    };
    if let Pin::Alias(alias) = pin {
        // Among ids, Karpenter tells images apart by their architecture alone.
        let mut in_use = snapshot.nodes.iter().filter_map(|node| class.images.get(snapshot.pools.image_of(node)?));
        if needs_ids && in_use.any(|name| ["nvidia", "neuron", "gpu"].iter().any(|kind| name.contains(kind))) {
            return Err(stuck("some of its nodes have accelerators".to_owned()));
        }
        let images = available.aliases.get(&(alias.clone(), version)).filter(|images| !images.is_empty());
        return images.cloned().ok_or_else(|| stuck(format!("AWS does not publish {pin} for it")));
    }
    for id in pin.ids() {
        match available.pinned.get(id).and_then(|images| Some((images.current.as_ref()?, images.lineage()))) {
            Some((_, Some(lineage))) if lineage.version > version => {
                return Err(stuck(format!("{id} is for {}", lineage.version)));
            }
            Some((ami, _)) if ami.is_available => {}
            _ => return Err(stuck(format!("EC2 no longer has {id}"))),
        }
    }
    Ok(pin.ids().into_iter().cloned().collect())
}
