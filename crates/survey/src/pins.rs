//! What each node class's pin points at, and what it could point at instead.

use std::collections::BTreeSet;

use jiff::Timestamp;
use stepup_core::{
    base::{Minor, Result},
    cluster::{Alias, AvailableVersions, CustomImages, NodeClass, ProvenKind},
    planner::{ImageFilter, Route, rollback},
    state::Journal,
};
use stepup_ec2::Ec2;

use crate::{Survey, images};

pub(crate) async fn read(
    survey: &Survey<'_>,
    route: Route,
    journal: &Journal,
    available: &mut AvailableVersions,
) -> Result<()> {
    let classes = || survey.snapshot.pools.classes();
    let aliases: BTreeSet<_> = classes().filter_map(NodeClass::alias).collect();
    for version in route.versions() {
        let mut families = BTreeSet::new();
        for alias in &aliases {
            resolve(survey, alias, version, available).await?;
            if alias.release().is_some() && families.insert(alias.family()) {
                read_releases(survey, alias, version, journal, available).await?;
            }
        }
    }
    for id in BTreeSet::from_iter(classes().flat_map(NodeClass::fixed_images)) {
        available.pinned.insert(id.clone(), images::line_of(survey, Some(id), route, |_| None).await?);
    }
    Ok(())
}

/// For a rollback: whether what each class had before is still to be had.
pub(crate) async fn read_earlier(
    survey: &Survey<'_>,
    route: Route,
    (journal, start): (&Journal, Option<Timestamp>),
    available: &mut AvailableVersions,
) -> Result<()> {
    for class in survey.snapshot.pools.classes() {
        let Some((pin, had)) = rollback::earlier_pin(&survey.snapshot, class, journal, start) else { continue };
        if let Some(alias) = pin.alias() {
            for version in BTreeSet::from([route.target, had.unwrap_or(route.target)]) {
                resolve(survey, alias, version, available).await?;
            }
        }
        for id in pin.ids() {
            let current = Ec2::new(&survey.reader.account).image(id).await?;
            available.pinned.insert(id.clone(), CustomImages { current, ..CustomImages::default() });
        }
    }
    Ok(())
}

async fn resolve(survey: &Survey<'_>, alias: &Alias, version: Minor, available: &mut AvailableVersions) -> Result<()> {
    let (names, mut images) = (alias.parameters(version), Vec::new());
    for name in &names {
        images.extend(survey.reader.account.parameter(name).await?.map(Into::into));
    }
    if !names.is_empty() {
        available.aliases.insert((alias.clone(), version), images);
    }
    Ok(())
}

/// An alias stands for every variant, so if the recommended one of any will not do, the older ones of all are needed.
async fn read_releases(
    &Survey { reader, request, now, .. }: &Survey<'_>,
    family: &Alias,
    version: Minor,
    journal: &Journal,
    available: &mut AvailableVersions,
) -> Result<()> {
    let mut will_do = available.proven(version, ProvenKind::Alias, family.family().unwrap_or("")).is_empty();
    let mut variants = Vec::new();
    for ami_type in family.ami_types() {
        let Some(channel) = ami_type.channel(version) else { continue };
        let recommended = Vec::from_iter(reader.account.recommended_image(&channel).await?);
        will_do &=
            recommended.iter().all(|image| ImageFilter { request, journal, ami_type: &ami_type, now }.is_usable(image));
        variants.push((ami_type, channel, recommended));
    }
    for (ami_type, channel, recommended) in variants {
        let images = available.images.entry((ami_type, version)).or_insert(recommended);
        if !will_do && images.len() == 1 {
            images.extend(reader.account.published_images(&channel).await?);
        }
    }
    Ok(())
}
