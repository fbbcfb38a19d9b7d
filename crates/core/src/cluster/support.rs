//! The Kubernetes versions that EKS supports, and what happens as that support ends.

use jiff::{SignedDuration, Timestamp};

use super::{Resource, Support};
use crate::base::{Code, Finding, Minor};

/// How long before the end of standard support a run starts to warn of it.
pub(crate) const SUPPORT_NOTICE: SignedDuration = SignedDuration::from_hours(90 * 24);

/// A Kubernetes version that EKS supports.
#[derive(Clone, Copy, Debug)]
pub struct ClusterVersion {
    pub version: Minor,
    pub is_default: bool,
    pub standard_support_ends: Option<Timestamp>,
    pub extended_support_ends: Option<Timestamp>,
}

impl ClusterVersion {
    /// From when EKS may upgrade a cluster with that upgrade policy by itself.
    pub(crate) fn forced_upgrade(&self, policy: Support) -> Option<Timestamp> {
        match policy {
            Support::Standard => self.standard_support_ends,
            Support::Extended => self.extended_support_ends,
        }
    }
}

/// For a cluster at `version`, if that is in or near extended support.
pub fn support_warning(offered: &[ClusterVersion], version: Minor, policy: Support, now: Timestamp) -> Option<Finding> {
    let offer = offered.iter().find(|offer| offer.version == version)?;
    let end = offer.standard_support_ends.filter(|end| end.duration_since(now) < SUPPORT_NOTICE)?;
    let day = |time: Timestamp| time.strftime("%Y-%m-%d").to_string();
    let sequel = match (policy, offer.extended_support_ends) {
        (Support::Standard, _) => "From that day EKS may upgrade the cluster by itself.".to_owned(),
        (Support::Extended, Some(last)) => format!(
            "Extended support costs more, and when it ends on {} EKS upgrades the cluster by itself.",
            day(last)
        ),
        (Support::Extended, None) => {
            "Extended support costs more, and when it ends EKS upgrades the cluster by itself.".to_owned()
        }
    };
    let tense = if end <= now { "ended" } else { "ends" };
    let message = format!("Standard support for {version} {tense} on {}. {sequel}", day(end));
    Some(Code::SupportEnding.warning(Resource::ControlPlane, message, "Aim at a later version."))
}
