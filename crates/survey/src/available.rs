//! What AWS has on offer for each version on the way.

use std::collections::BTreeSet;

use futures_util::future::try_join_all;
use stepup_core::{
    base::Result,
    cluster::{AvailableVersions, Catalogue, NamedImage, ProvenKind, SystemWorkload},
    planner::{ImageFilter, Route, cap_catalogues, rollback, workloads},
    state::Journal,
};
use stepup_ec2::Ec2;

use crate::{Survey, images, pins};

pub(crate) async fn read(survey: &Survey<'_>, route: Route, journal: &Journal) -> Result<AvailableVersions> {
    let &Survey { reader, request, now, ref snapshot, .. } = survey;
    let self_managed = SystemWorkload::ALL.into_iter().filter_map(|id| Some(snapshot.self_managed(id)?.id.addon()));
    let addons: Vec<_> = snapshot.addons.iter().map(|addon| addon.name.clone()).chain(self_managed).collect();
    let ami_types: BTreeSet<_> = snapshot.groups.iter().map(|group| &group.ami_type).collect();

    let mut available = AvailableVersions { proven: survey.proven.clone(), ..AvailableVersions::default() };
    for version in route.versions() {
        for addon in &addons {
            available.addons.insert((addon.clone(), version), reader.eks.catalogue(addon, version).await?);
        }
        for &ami_type in &ami_types {
            if let Some(channel) = ami_type.channel(version) {
                let filter = ImageFilter { request, journal, ami_type, now };
                let groups = snapshot.groups.iter().filter(|it| it.ami_type == *ami_type && version == route.target);
                let mut pins: Vec<_> =
                    groups.filter_map(|group| request.pinned_release(&group.name).cloned()).collect();
                pins.extend(
                    available.proven(version, ProvenKind::Release, &ami_type.to_string()).into_iter().map(Into::into),
                );
                available
                    .images
                    .insert((ami_type.clone(), version), images::stock(reader, &channel, filter, &pins).await?);
            }
        }
    }
    for group in snapshot.groups.iter().filter(|group| group.ami_type.is_custom() && request.upgrades(&group.name)) {
        available.custom.insert(group.name.clone(), images::custom(survey, route, group).await?);
    }
    cap_catalogues(&mut available, request, snapshot);
    let tags = workloads::movable(snapshot, request).map(async |live| {
        let catalogues = available.addons.iter().filter(|((name, _), _)| *name == live.id.addon()).map(|(_, it)| it);
        reader.survey_tags(live, catalogues).await.map(|tags| (live.id, tags))
    });
    available.tags = try_join_all(tags).await?.into_iter().collect();
    pins::read(survey, route, journal, &mut available).await?;
    Ok(available)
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
        if let Some(template) = &group.launch_template
            && rollback::earlier_template_version(journal, start, &group.name).is_some()
        {
            let versions = Ec2::new(&reader.account).template_versions(&template.id).await?;
            available.custom.entry(group.name.clone()).or_default().templates = versions;
        }
    }
    let tags = workloads::movable(snapshot, request).map(async |live| {
        let earlier = Catalogue {
            versions: Vec::from_iter(rollback::earlier_tag(journal, start, live.id)),
            ..Catalogue::default()
        };
        reader.survey_tags(live, [&earlier]).await.map(|tags| (live.id, tags))
    });
    available.tags.extend(try_join_all(tags).await?);
    pins::read_earlier(survey, route, (journal, start), &mut available).await?;
    Ok(available)
}
