//! Reasons to pass over a node image, stock or custom.

use jiff::{SignedDuration, Timestamp};

use super::Inputs;
use crate::{
    base::{AmiId, Release},
    cluster::StockImage,
    images::{Ami, AmiType},
    request::Request,
    state::{FAILURE_MEMORY, Journal},
};

#[derive(Clone, Copy)]
pub struct ImageFilter<'a> {
    pub request: &'a Request,
    pub journal: &'a Journal,
    pub ami_type: &'a AmiType,
    pub now: Timestamp,
}

impl<'a> ImageFilter<'a> {
    pub(super) fn new(Inputs { request, journal, now, .. }: Inputs<'a>, ami_type: &'a AmiType) -> Self {
        Self { request, journal, ami_type, now }
    }

    /// Whether nothing speaks against `image`. If something does, older ones are worth looking up.
    pub fn is_usable(&self, image: &StockImage) -> bool {
        self.is_allowed(image) && !self.is_young(image.published)
    }

    pub(super) fn is_allowed(&self, StockImage { ami, release, .. }: &StockImage) -> bool {
        !self.is_denied(ami.as_ref(), release.as_ref()) && !self.has_failed(ami.as_ref(), release.as_ref())
    }

    pub(super) fn allows(&self, ami: &Ami) -> bool {
        !self.denies_custom(ami) && !self.has_failed(Some(&ami.id), None)
    }

    pub(super) fn denies_custom(&self, ami: &Ami) -> bool {
        self.request.deny_images.has_id(&ami.id) || self.request.deny_images.has_build(&ami.name)
    }

    pub(super) fn is_young(&self, published: Timestamp) -> bool {
        let min_age = SignedDuration::from_hours(24 * i64::from(self.request.min_image_age_days));
        !min_age.is_zero() && self.now.duration_since(published) < min_age
    }

    pub(super) fn is_denied(&self, ami: Option<&AmiId>, release: Option<&Release>) -> bool {
        let denied = &self.request.deny_images;
        ami.is_some_and(|id| denied.has_id(id)) || release.is_some_and(|it| denied.has_build(it.as_str()))
    }

    pub(super) fn has_failed(&self, ami: Option<&AmiId>, release: Option<&Release>) -> bool {
        let mut recent =
            self.journal.failed_images.iter().filter(|failed| self.now.duration_since(failed.at) < FAILURE_MEMORY);
        recent.any(|failed| match (&failed.ami, ami) {
            (Some(theirs), Some(ours)) => theirs == ours,
            _ => failed.release.as_ref().is_some_and(|(ami_type, it)| ami_type == self.ami_type && Some(it) == release),
        })
    }

    pub(super) fn objection_to_custom(&self, ami: &Ami) -> String {
        if self.denies_custom(ami) {
            "is in `denyImages`".to_owned()
        } else {
            self.objection(Some(&ami.id), None, ami.created)
        }
    }

    pub(super) fn objection(&self, ami: Option<&AmiId>, release: Option<&Release>, published: Timestamp) -> String {
        if self.is_denied(ami, release) {
            "is in `denyImages`".to_owned()
        } else if self.has_failed(ami, release) {
            "failed to join this cluster in the last 30 days".to_owned()
        } else {
            format!("is younger than `minImageAgeDays` (published {published})")
        }
    }
}

/// Why none of the images on offer will do. Where some are proven, no others were considered.
pub(super) fn all_ruled_out(are_proven: bool) -> String {
    let each = if are_proven { "each proven one" } else { "each one" };
    format!("{each} is denied or has lately failed to join")
}
