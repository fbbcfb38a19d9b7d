//! Reading everything that a plan is made from.

use std::collections::BTreeSet;

use futures_util::try_join;
use jiff::Timestamp;
use stepup_core::{
    change::{Change, Resource},
    error::Result,
    journal::Journal,
    live::{Snapshot, Status, SystemWorkload, Update, UpdateStatus},
    offers::{ClusterVersion, Offers},
    plan::{Route, Vetting},
    request::Request,
};
use stepup_step::Access;

use crate::images;

pub(crate) struct Survey {
    pub(crate) snapshot: Snapshot,
    pub(crate) versions: Vec<ClusterVersion>,
    pub(crate) cluster_updates: Vec<Update>,
}

/// `None` if there is no such cluster.
pub(crate) async fn survey(reader: &Access) -> Result<Option<Survey>> {
    // Updates first: one that ends between the two reads then shows in at least one of them.
    let cluster_updates = reader.eks.updates(&Resource::ControlPlane).await?;
    let Some(cluster) = reader.eks.cluster().await? else { return Ok(None) };
    let (snapshot, versions) = try_join!(reader.snapshot(cluster), reader.eks.cluster_versions())?;
    Ok(Some(Survey { snapshot, versions, cluster_updates }))
}

pub(crate) async fn updates_under_way(
    reader: &Access,
    survey: &Survey,
    journal: &Journal,
) -> Result<Vec<(Change, Update)>> {
    let snapshot = &survey.snapshot;
    let running = survey.cluster_updates.iter().filter(|update| update.status == UpdateStatus::InProgress);
    let mut found: Vec<_> =
        running.map(|it| (Change::of_cluster_update(snapshot.cluster.version, it), it.clone())).collect();

    // A status turns UPDATING only eventually, so an open journal entry is a reason to look too.
    let running = async |resource: Resource, status: &Status| {
        let is_open = journal.entries().iter().any(|entry| entry.is_open() && entry.change.resource() == resource);
        if is_open || *status == Status::Updating { reader.running_updates(&resource).await } else { Ok(Vec::new()) }
    };
    for addon in &snapshot.addons {
        let updates = running(Resource::Addon(addon.name.clone()), &addon.status).await?;
        found.extend(updates.into_iter().map(|update| (Change::of_addon_update(addon, &update), update)));
    }
    for group in &snapshot.groups {
        let updates = running(Resource::Nodegroup(group.name.clone()), &group.status).await?;
        found.extend(updates.into_iter().map(|update| (Change::of_group_update(group, &update), update)));
    }
    Ok(found)
}

pub(crate) async fn offers(
    reader: &Access,
    request: &Request,
    route: Route,
    snapshot: &Snapshot,
    journal: &Journal,
    now: Timestamp,
) -> Result<Offers> {
    let kube_proxy = snapshot.self_managed(SystemWorkload::KubeProxy);
    let addons = snapshot.addons.iter().map(|addon| addon.name.clone()).chain(kube_proxy.map(|it| it.id.addon()));
    let addons: Vec<_> = addons.collect();
    let ami_types: BTreeSet<_> = snapshot.groups.iter().map(|group| &group.ami_type).collect();

    let mut offers = Offers::default();
    for version in route.versions() {
        for addon in &addons {
            offers.addons.insert((addon.clone(), version), reader.eks.catalogue(addon, version).await?);
        }
        for &ami_type in &ami_types {
            if let Some(channel) = ami_type.channel(version) {
                let vetting = Vetting { request, journal, ami_type, now };
                offers.images.insert((ami_type.clone(), version), images::stock(reader, &channel, vetting).await?);
            }
        }
    }
    for group in snapshot.groups.iter().filter(|group| group.ami_type.is_custom() && !request.skips(&group.name)) {
        offers.custom.insert(group.name.clone(), images::custom(reader, request, route, group).await?);
    }
    if let Some(live) = kube_proxy {
        let catalogues = offers.addons.iter().filter(|((name, _), _)| *name == live.id.addon()).map(|(_, it)| it);
        offers.kube_proxy_tags = Some(reader.survey_kube_proxy(live, catalogues).await?);
    }
    Ok(offers)
}
