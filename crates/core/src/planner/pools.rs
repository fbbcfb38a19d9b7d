//! Planning for Karpenter's, Auto Mode's and Fargate's nodes.

use std::collections::BTreeMap;

use super::{Inputs, draft::Draft};
use crate::{
    base::{Code, Minor, NOTHING_TO_DO},
    change::{Change, PoolChange},
    cluster::{DisruptionBudget, ImageSource, NodePool, Pool},
};

pub(super) fn plan(inputs: Inputs<'_>, draft: &mut Draft) {
    let mut pools: BTreeMap<&Pool, Vec<Minor>> = BTreeMap::new();
    for node in inputs.snapshot.lasting_nodes() {
        if let Some(pool) = &node.pool {
            pools.entry(pool).or_default().push(node.kubelet);
        }
    }
    for settings in inputs.available.pools.iter() {
        check_alias(inputs, settings, draft);
    }
    for (pool, kubelets) in pools {
        let settings = inputs.available.pools.iter().find(|it| *pool != Pool::Fargate && it.name == pool.name());
        let Some(oldest) = kubelets.iter().copied().min().filter(|oldest| *oldest < inputs.route.target) else {
            continue;
        };
        if let Some(why) = settings.and_then(NodePool::hold) {
            let message = format!("Nodes of {pool} stay on {oldest}, because {why}.");
            draft.note(Code::PoolHeld.warning(
                pool,
                message,
                "Move them yourself before they are three minors behind.",
            ));
            draft.hold(pool.clone());
            continue;
        }
        warn_of_drift(inputs, pool, settings, draft);
        if inputs.request.skips(&pool.name()) {
            draft.note(Code::Skipped.info(
                pool,
                format!("The run leaves {pool} to itself, as the request asks."),
                NOTHING_TO_DO,
            ));
        } else {
            walk(inputs, PoolChange { pool: pool.clone(), from: oldest, to: oldest, nodes: kubelets.len() }, draft);
        }
    }
}

fn walk(inputs: Inputs<'_>, mut change: PoolChange, draft: &mut Draft) {
    for version in inputs.route.versions() {
        // EKS has refused hops while Fargate lagged.
        let may_wait = change.pool != Pool::Fargate
            && (inputs.nodes_may_wait(change.to, version)
                || (inputs.route.is_departure(version) && change.to.may_serve(version.next())));
        if change.to < version && !may_wait {
            (change.from, change.to) = (change.to, version);
            draft.add(version, Change::Pool(change.clone()));
        }
    }
}

fn warn_of_drift(Inputs { route, .. }: Inputs<'_>, pool: &Pool, settings: Option<&NodePool>, draft: &mut Draft) {
    if *pool == Pool::Fargate || route.target == route.from {
        return;
    }
    let (when, remedy) = match settings.map(|it| it.budget) {
        Some(DisruptionBudget::Scheduled) => (
            " and its budget's schedule allows",
            "Start the run at a time when that schedule lets nodes drift. Otherwise they stay old, and the run ends Incomplete.",
        ),
        _ => ("", "To hold it back, give the NodePool a budget of zero nodes first."),
    };
    let message = format!(
        "{} replaces the nodes of {pool} as soon as the control plane moves{when}, whatever the soak.",
        pool.owner()
    );
    draft.note(Code::DriftBegins.warning(pool, message, remedy));
}

/// Without an image for the cluster's version, Karpenter can launch no node at all.
fn check_alias(
    Inputs { route, available, .. }: Inputs<'_>,
    NodePool { name, images, .. }: &NodePool,
    draft: &mut Draft,
) {
    let ImageSource::Alias(alias) = images else { return };
    if let Some(hop) = route.versions().skip(1).find(|hop| available.missing_aliases.contains(&(alias.clone(), *hop))) {
        let pool = Pool::Karpenter(name.clone());
        let message = format!(
            "{pool} takes its image from {}, which AWS does not publish for {hop}. It could launch no node.",
            alias.0
        );
        draft.note(Code::AliasMissing.blocker(
            pool,
            message,
            "Set its EC2NodeClass to a release that exists for both versions.",
        ));
    }
}
