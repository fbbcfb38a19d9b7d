//! Kubernetes and add-on versions, compared as numbers.

use std::{cmp::Ordering, fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

/// A Kubernetes minor version, such as 1.35.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, SerializeDisplay, DeserializeFromStr, JsonSchema)]
#[schemars(with = "String", extend("pattern" = r"^\d+\.\d+$"))]
pub struct Minor {
    major: u8,
    minor: u16,
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a Kubernetes version")]
pub struct NotAVersion(String);

impl Minor {
    pub const fn v1(minor: u16) -> Self {
        Self { major: 1, minor }
    }

    /// The minor of a full version, such as `v1.35.3-eks-14f01f`.
    pub fn of(full: &str) -> Result<Self, NotAVersion> {
        let mut numbers = full.strip_prefix('v').unwrap_or(full).split(['.', '-', '+']);
        let mut parse = || Some(Self { major: digits(numbers.next()?)?, minor: digits(numbers.next()?)? });
        parse().ok_or_else(|| NotAVersion(full.to_owned()))
    }

    #[must_use]
    pub fn next(self) -> Self {
        Self { minor: self.minor.saturating_add(1), ..self }
    }

    #[must_use]
    pub fn previous(self) -> Self {
        Self { minor: self.minor.saturating_sub(1), ..self }
    }

    /// This version and each later one up to `last`.
    pub fn through(self, last: Self) -> impl Iterator<Item = Self> {
        (self.minor..=last.minor).map(move |minor| Self { minor, ..self })
    }

    /// Whether a kubelet or kube-proxy of this version may talk to API servers of that one.
    pub(crate) fn may_serve(self, api_server: Self) -> bool {
        let allowed_lag = if self < Self::v1(25) { 2 } else { 3 };
        self <= api_server && api_server.minor.saturating_sub(self.minor) <= allowed_lag
    }
}

impl FromStr for Minor {
    type Err = NotAVersion;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::of(text).ok().filter(|minor| minor.to_string() == text).ok_or_else(|| NotAVersion(text.to_owned()))
    }
}

impl fmt::Display for Minor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

fn digits<T: FromStr>(text: &str) -> Option<T> {
    text.bytes().all(|b| b.is_ascii_digit()).then(|| text.parse().ok())?
}

/// The leading dot-separated numbers of `text`.
pub(crate) fn dotted(text: &str) -> Vec<u64> {
    text.split('.').map_while(digits).collect()
}

/// An add-on version or the tag of an add-on's image, such as `v1.33.10-minimal-eksbuild.62`.
///
/// Publishers other than AWS choose their own forms, so any text is one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct AddonVersion(String);

impl AddonVersion {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn minor(&self) -> Option<Minor> {
        Minor::of(&self.0).ok()
    }

    pub(crate) fn major(&self) -> Option<u8> {
        self.minor().map(|it| it.major)
    }

    pub(crate) fn is_eks_build(&self) -> bool {
        self.0.contains("-eksbuild.")
    }

    pub(crate) fn is_minimal(&self) -> bool {
        self.0.contains("-minimal-")
    }

    /// The same build as EKS's catalogue names it.
    pub(crate) fn plain(&self) -> Self {
        Self(self.0.replacen("-minimal-", "-", 1))
    }

    /// The same build as the tag of its minimal image.
    pub(crate) fn minimal(&self) -> Self {
        Self(self.plain().0.replacen("-eksbuild.", "-minimal-eksbuild.", 1))
    }

    /// The release that this is a build of, such as `v1.21.1`.
    pub(crate) fn upstream(&self) -> Self {
        self.0.split_once('-').map_or(self.as_str(), |(upstream, _)| upstream).into()
    }

    /// Compares builds, whatever the form of their tags.
    pub(crate) fn is_newer_than(&self, other: &Self) -> bool {
        self.rank() > other.rank()
    }

    fn rank(&self) -> (Vec<u64>, Vec<u64>) {
        let text = self.0.trim_start_matches('v');
        let upstream = text.split_once('-').map_or(text, |(upstream, _)| upstream);
        let build = text.rsplit_once("eksbuild.").map_or("", |(_, build)| build);
        (dotted(upstream), dotted(build))
    }
}

impl Ord for AddonVersion {
    fn cmp(&self, other: &Self) -> Ordering {
        self.rank().cmp(&other.rank()).then_with(|| self.0.cmp(&other.0))
    }
}

impl PartialOrd for AddonVersion {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl From<&str> for AddonVersion {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl fmt::Display for AddonVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn minors_are_integer_pairs() {
        assert!("1.9".parse::<Minor>().unwrap() < "1.10".parse().unwrap());
        assert_ne!("1.3".parse::<Minor>().unwrap(), "1.30".parse().unwrap());
        assert_eq!(Minor::of("v1.15.11-eks-14f01f").unwrap(), Minor::v1(15));
        for text in ["", "1", "1.", "1.35.2", "1.035", "1.+5", "v1.35"] {
            assert!(text.parse::<Minor>().is_err(), "{text}");
        }
    }

    #[test]
    fn nodes_may_lag_three_minors_and_never_lead() {
        assert!(Minor::v1(31).may_serve(Minor::v1(34)));
        assert!(!Minor::v1(30).may_serve(Minor::v1(34)));
        assert!(!Minor::v1(35).may_serve(Minor::v1(34)));
        assert!(!Minor::v1(24).may_serve(Minor::v1(27)));
    }

    #[test]
    fn builds_compare_as_numbers_whatever_their_form() {
        let newer = |a: &str, b: &str| AddonVersion::from(a).is_newer_than(&b.into());
        assert!(newer("v1.33.10-eksbuild.2", "v1.33.9-eksbuild.70"));
        assert!(newer("v1.33.10-eksbuild.10", "v1.33.10-minimal-eksbuild.9"));
        assert!(!newer("v1.33.10-minimal-eksbuild.9", "v1.33.10-eksbuild.9"));
    }
}
