//! What AWS has on offer for each version on the way.

use std::collections::BTreeSet;

use futures_util::future::try_join_all;
use stepup_core::{
    base::{Minor, Result},
    cluster::{Alias, AvailableVersions, Catalogue, ImageSource, NamedImage, NodePool, Pool, SystemWorkload},
    planner::{ImageFilter, Route, rollback, workloads},
    state::Journal,
};
use stepup_ec2::Ec2;

use crate::{Survey, images};

pub(crate) async fn read(survey: &Survey<'_>, route: Route, journal: &Journal) -> Result<AvailableVersions> {
    let &Survey { reader, request, now, ref snapshot, .. } = survey;
    let self_managed = SystemWorkload::ALL.into_iter().filter_map(|id| Some(snapshot.self_managed(id)?.id.addon()));
    let addons: Vec<_> = snapshot.addons.iter().map(|addon| addon.name.clone()).chain(self_managed).collect();
    let ami_types: BTreeSet<_> = snapshot.groups.iter().map(|group| &group.ami_type).collect();

    let mut available = AvailableVersions::default();
    for version in route.versions() {
        for addon in &addons {
            available.addons.insert((addon.clone(), version), reader.eks.catalogue(addon, version).await?);
        }
        for &ami_type in &ami_types {
            if let Some(channel) = ami_type.channel(version) {
                let filter = ImageFilter { request, journal, ami_type, now };
                let groups = snapshot.groups.iter().filter(|it| it.ami_type == *ami_type && version == route.target);
                let pins: Vec<_> = groups.filter_map(|group| request.pinned_release(&group.name)).collect();
                available
                    .images
                    .insert((ami_type.clone(), version), images::stock(reader, &channel, filter, &pins).await?);
            }
        }
    }
    for group in snapshot.groups.iter().filter(|group| group.ami_type.is_custom() && !request.skips(&group.name)) {
        available.custom.insert(group.name.clone(), images::custom(reader, request, route, group).await?);
    }
    for live in workloads::movable(snapshot, request) {
        let catalogues = available.addons.iter().filter(|((name, _), _)| *name == live.id.addon()).map(|(_, it)| it);
        let tags = reader.survey_tags(live, catalogues).await?;
        available.tags.insert(live.id, tags);
    }
    if snapshot.nodes.iter().any(|node| matches!(node.pool, Some(Pool::Karpenter(_) | Pool::AutoMode(_)))) {
        available.pools = reader.kube_of(&snapshot.cluster).await?.node_pools().await?;
        available.missing_aliases = missing_aliases(survey, &available.pools, route).await?;
    }
    Ok(available)
}

async fn missing_aliases(survey: &Survey<'_>, pools: &[NodePool], route: Route) -> Result<BTreeSet<(Alias, Minor)>> {
    let aliases =
        pools.iter().filter_map(|pool| if let ImageSource::Alias(alias) = &pool.images { Some(alias) } else { None });
    let mut missing = BTreeSet::new();
    for alias in BTreeSet::from_iter(aliases) {
        for hop in route.versions().skip(1) {
            let names = alias.parameters(hop);
            let found = try_join_all(names.iter().map(|name| survey.reader.account.parameter(name))).await?;
            missing.extend((!found.is_empty() && found.iter().all(Option::is_none)).then(|| (alias.clone(), hop)));
        }
    }
    Ok(missing)
}

/// For a rollback: whether what the journal remembers is still to be had.
pub(crate) async fn read_earlier(survey: &Survey<'_>, route: Route, journal: &Journal) -> Result<AvailableVersions> {
    let (&Survey { reader, request, ref snapshot, .. }, start) =
        (survey, rollback::start_of_undone(survey.request, journal, &survey.cluster_updates));
    let mut available = AvailableVersions::default();
    for (addon, version) in snapshot.addons.iter().flat_map(|addon| [(addon, route.from), (addon, route.target)]) {
        available.addons.insert((addon.name.clone(), version), reader.eks.catalogue(&addon.name, version).await?);
    }
    for group in snapshot.groups.iter().filter(|group| group.ami_type.is_custom()) {
        if let Some(id) = rollback::earlier_image(journal, start, &group.name) {
            let named = NamedImage { ami: Ec2::new(&reader.account).image(&id).await?, id: Some(id), parameter: None };
            available.custom.entry(group.name.clone()).or_default().named.insert(route.target, named);
        }
    }
    for live in workloads::movable(snapshot, request) {
        let earlier = Catalogue {
            versions: Vec::from_iter(rollback::earlier_tag(journal, start, live.id)),
            ..Catalogue::default()
        };
        available.tags.insert(live.id, reader.survey_tags(live, [&earlier]).await?);
    }
    Ok(available)
}
