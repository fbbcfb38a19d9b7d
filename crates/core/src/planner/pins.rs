//! Choosing the pin that a node class should have at a Kubernetes version.

use std::cmp::Reverse;

use super::{ImageFilter, Inputs, draft::Draft, image_filter::all_ruled_out};
use crate::{
    base::{AmiId, Code, Finding, Minor, NOTHING_TO_DO},
    cluster::{Alias, CustomImages, NodeClass, Pin, ProvenKind, StockImage},
    images::{Ami, AmiType, Lineage},
};

pub(super) struct Picker<'a> {
    pub(super) inputs: Inputs<'a>,
    pub(super) class: &'a NodeClass,
}

pub(super) enum Choice {
    /// It serves that version, and nothing newer will do.
    Keep,
    /// With the AMIs that it stands for.
    Move(Pin, Vec<AmiId>),
    /// It does not serve that version, and nothing else does, for this reason.
    Stuck(String),
}

/// One release of an alias's family, in each of its variants.
struct AliasRelease<'a> {
    alias: Alias,
    images: Vec<(AmiType, &'a StockImage)>,
}

impl<'a> Picker<'a> {
    /// `current` is the class's pin, or the one that an earlier leg gives it.
    pub(super) fn choose(&self, current: &Pin, version: Minor, draft: &mut Draft) -> Choice {
        match current {
            Pin::Alias(alias) if alias.release().is_none() => Choice::Keep,
            Pin::Alias(alias) => self.choose_alias(alias, version, draft),
            Pin::Ids(_) | Pin::Parameters(_) => self.choose_ids(current, version, draft),
        }
    }

    /// Whether AWS publishes the alias for `version`. One of a family that is not known is taken to be.
    pub(super) fn is_published(&self, alias: &Alias, version: Minor) -> bool {
        match self.inputs.available.aliases.get(&(alias.clone(), version)) {
            Some(images) => !images.is_empty(),
            None if alias.ami_types().is_empty() => true,
            None => self.releases(alias, version).iter().any(|release| release.alias == *alias),
        }
    }

    pub(super) fn is_denied(&self, alias: &Alias, version: Minor) -> bool {
        let denied = &self.inputs.request.deny_images;
        let mut images = self.inputs.available.aliases.get(&(alias.clone(), version)).into_iter().flatten();
        let as_release = |release: &str| match alias.family() {
            Some("Bottlerocket") => release.to_owned(),
            _ => format!("{version}.0-{}", release.trim_start_matches('v')),
        };
        images.any(|id| denied.has_id(id)) || alias.release().is_some_and(|it| denied.has_build(&as_release(it)))
    }

    /// Newest first: the proven ones or, if there are none, from the recommended one down.
    fn releases(&self, family: &Alias, version: Minor) -> Vec<AliasRelease<'a>> {
        let mut releases: Vec<AliasRelease<'a>> = Vec::new();
        for (index, ami_type) in family.ami_types().into_iter().enumerate() {
            for image in self.inputs.available.images.get(&(ami_type.clone(), version)).into_iter().flatten() {
                let Some(alias) = image.release.as_ref().and_then(|release| family.of_release(release)) else {
                    continue;
                };
                match releases.iter_mut().find(|known| known.alias == alias) {
                    Some(known) => known.images.push((ami_type.clone(), image)),
                    None if index == 0 => {
                        releases.push(AliasRelease { alias, images: vec![(ami_type.clone(), image)] })
                    }
                    None => {}
                }
            }
        }
        let recommended = releases.first().map(|release| release.alias.rank());
        let is_proven = |release: &AliasRelease| self.is_proven(&release.alias, version);
        if releases.iter().any(is_proven) {
            releases.retain(is_proven);
        } else {
            releases.retain(|release| Some(release.alias.rank()) <= recommended);
        }
        releases.sort_by_key(|release| Reverse(release.alias.rank()));
        releases
    }

    fn is_proven(&self, alias: &Alias, version: Minor) -> bool {
        let proven = self.inputs.available.proven(version, ProvenKind::Alias, alias.family().unwrap_or(""));
        proven.contains(&alias.0.as_str())
    }

    fn choose_alias(&self, current: &Alias, version: Minor, draft: &mut Draft) -> Choice {
        let is_hop = version > self.inputs.route.from;
        let must_move = is_hop && (!self.is_published(current, version) || self.is_denied(current, version));
        let mut offered = self.releases(current, version);
        offered.retain(|release| must_move || release.alias.rank() > current.rank());

        let filter = |ami_type| ImageFilter::new(self.inputs, ami_type);
        let is_usable = |it: &&AliasRelease| {
            it.images.iter().all(|(kind, image)| ImageFilter::new(self.inputs, kind).is_usable(image))
        };
        let is_allowed = |it: &&AliasRelease| {
            it.images.iter().all(|(kind, image)| ImageFilter::new(self.inputs, kind).is_allowed(image))
        };
        let chosen = offered.iter().find(is_usable).or_else(|| offered.iter().find(|it| must_move && is_allowed(it)));
        if let Some(newest) = offered.first().filter(|newest| chosen.is_none_or(|it| it.alias != newest.alias))
            && let Some((kind, image)) = newest.images.iter().find(|(kind, image)| !filter(kind).is_usable(image))
        {
            let why = filter(kind).objection(image.ami.as_ref(), image.release.as_ref(), image.published);
            draft.note(self.passed_over(&newest.alias.0, &why));
        }
        match chosen {
            Some(release) => {
                let images = release.images.iter().filter_map(|(_, image)| image.ami.clone());
                Choice::Move(Pin::Alias(release.alias.clone()), images.collect())
            }
            None if must_move && offered.is_empty() => Choice::Stuck("AWS publishes none of its family".to_owned()),
            None if must_move => {
                Choice::Stuck(all_ruled_out(offered.iter().all(|it| self.is_proven(&it.alias, version))))
            }
            None => Choice::Keep,
        }
    }

    fn choose_ids(&self, current: &Pin, version: Minor, draft: &mut Draft) -> Choice {
        let mut chosen = Vec::new();
        // A later leg's ids are in the same lines as the class's own, term by term.
        for (id, first) in current.ids().into_iter().zip(self.class.fixed_images()) {
            let Some(images) = self.inputs.available.pinned.get(first) else { return Choice::Keep };
            match self.choose_id(id, images, version, draft) {
                Ok(id) => chosen.push(id),
                Err(why) => return Choice::Stuck(why),
            }
        }
        let pin = current.with_ids(chosen.clone());
        if pin == *current { Choice::Keep } else { Choice::Move(pin, chosen) }
    }

    fn choose_id(&self, id: &AmiId, images: &CustomImages, version: Minor, draft: &mut Draft) -> Result<AmiId, String> {
        let current = images.current.iter().chain(&images.related).find(|ami| ami.id == *id);
        let current = current.ok_or_else(|| format!("EC2 no longer shows {id}"))?;
        let lineage = Lineage::of(&current.name);
        let lineage = lineage.ok_or_else(|| format!("its image, {}, is not from a known publisher", current.name))?;
        let must_move = lineage.version < version;
        let mut offered = if lineage.version > version { Vec::new() } else { images.line(version) };
        offered.retain(|ami| must_move || ami.created > current.created);

        let custom = AmiType::from("CUSTOM");
        let filter = ImageFilter::new(self.inputs, &custom);
        let allowed = || offered.iter().copied().filter(|ami| filter.allows(ami));
        let chosen = allowed().find(|ami| !filter.is_young(ami.created)).or_else(|| allowed().find(|_| must_move));
        if let Some(newest) = offered.first().copied().filter(|newest| chosen != Some(newest)) {
            draft.note(self.passed_over(newest.id.as_str(), &filter.objection_to_custom(newest)));
        }
        match chosen {
            Some(Ami { id, .. }) => Ok(id.clone()),
            None if must_move && offered.is_empty() => Err(format!("none is named {}", lineage.pattern(version))),
            None if must_move => Err(all_ruled_out(offered.iter().all(|ami| images.is_proven(ami, version)))),
            None => Ok(id.clone()),
        }
    }

    fn passed_over(&self, image: &str, why: &str) -> Finding {
        let message = format!("{image} {why}, so it is passed over.");
        Code::ImagePassedOver.info(self.class.name.resource(), message, NOTHING_TO_DO)
    }
}
