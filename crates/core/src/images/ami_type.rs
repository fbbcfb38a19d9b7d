//! EKS's stock node images: where each `amiType` is published, and how its releases compare.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::base::{Minor, Release, dotted};

/// The last Kubernetes version for which AWS builds Amazon Linux 2.
pub(crate) const LAST_OF_AL2: Minor = Minor::v1(32);

/// A node group's `amiType`. EKS adds new ones, so any text is one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct AmiType(String);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    AmazonLinux,
    Bottlerocket,
    Windows,
}

/// Where SSM publishes the images of one type for one Kubernetes version.
#[derive(Debug, PartialEq, Eq)]
pub struct Channel {
    pub family: Family,
    /// Holds one folder for each release, except on Windows.
    pub folder: String,
}

impl AmiType {
    /// Whether AWS has said that it builds none for `version`.
    pub(crate) fn has_ended_by(&self, version: Minor) -> bool {
        self.is_al2() && version > LAST_OF_AL2
    }

    pub(crate) fn is_al2(&self) -> bool {
        self.0.starts_with("AL2_")
    }

    pub(crate) fn is_al2023(&self) -> bool {
        self.0.starts_with("AL2023_")
    }

    pub(crate) fn is_arm(&self) -> bool {
        self.0.contains("_ARM_")
    }

    pub(crate) fn is_windows(&self) -> bool {
        self.0.starts_with("WINDOWS_")
    }

    pub fn is_custom(&self) -> bool {
        self.0 == "CUSTOM"
    }

    /// `None` for a custom image and for a type that this release does not know: guessing a path
    /// is how a group gets another family's release.
    pub fn channel(&self, version: Minor) -> Option<Channel> {
        let linux = |variant: &str| Channel {
            family: Family::AmazonLinux,
            folder: format!("/aws/service/eks/optimized-ami/{version}/amazon-linux-{variant}"),
        };
        let bottlerocket = |variant: &str, architecture: &str| Channel {
            family: Family::Bottlerocket,
            folder: format!("/aws/service/bottlerocket/aws-k8s-{version}{variant}/{architecture}"),
        };
        let windows = |year: u16, edition: &str| Channel {
            family: Family::Windows,
            folder: format!(
                "/aws/service/ami-windows-latest/Windows_Server-{year}-English-{edition}-EKS_Optimized-{version}"
            ),
        };
        Some(match self.0.as_str() {
            "AL2_x86_64" => linux("2"),
            "AL2_x86_64_GPU" => linux("2-gpu"),
            "AL2_ARM_64" => linux("2-arm64"),
            "AL2023_x86_64_STANDARD" => linux("2023/x86_64/standard"),
            "AL2023_x86_64_NVIDIA" => linux("2023/x86_64/nvidia"),
            "AL2023_x86_64_NEURON" => linux("2023/x86_64/neuron"),
            "AL2023_ARM_64_STANDARD" => linux("2023/arm64/standard"),
            "AL2023_ARM_64_NVIDIA" => linux("2023/arm64/nvidia"),
            "BOTTLEROCKET_x86_64" => bottlerocket("", "x86_64"),
            "BOTTLEROCKET_x86_64_FIPS" => bottlerocket("-fips", "x86_64"),
            "BOTTLEROCKET_x86_64_NVIDIA" => bottlerocket("-nvidia", "x86_64"),
            "BOTTLEROCKET_x86_64_NVIDIA_FIPS" => bottlerocket("-nvidia-fips", "x86_64"),
            "BOTTLEROCKET_ARM_64" => bottlerocket("", "arm64"),
            "BOTTLEROCKET_ARM_64_FIPS" => bottlerocket("-fips", "arm64"),
            "BOTTLEROCKET_ARM_64_NVIDIA" => bottlerocket("-nvidia", "arm64"),
            "BOTTLEROCKET_ARM_64_NVIDIA_FIPS" => bottlerocket("-nvidia-fips", "arm64"),
            "WINDOWS_CORE_2019_x86_64" => windows(2019, "Core"),
            "WINDOWS_CORE_2022_x86_64" => windows(2022, "Core"),
            "WINDOWS_CORE_2025_x86_64" => windows(2025, "Core"),
            "WINDOWS_FULL_2019_x86_64" => windows(2019, "Full"),
            "WINDOWS_FULL_2022_x86_64" => windows(2022, "Full"),
            "WINDOWS_FULL_2025_x86_64" => windows(2025, "Full"),
            _ => return None,
        })
    }
}

impl From<&str> for AmiType {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl fmt::Display for AmiType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Channel {
    /// The folder of the release that its publisher recommends.
    pub fn recommended(&self) -> String {
        match self.family {
            Family::AmazonLinux => format!("{}/recommended", self.folder),
            Family::Bottlerocket => format!("{}/latest", self.folder),
            Family::Windows => self.folder.clone(),
        }
    }

    /// The parameter, in a release's folder, that names the release. Windows publishes none.
    pub fn release_leaf(&self) -> Option<&'static str> {
        match self.family {
            Family::AmazonLinux => Some("release_version"),
            Family::Bottlerocket => Some("image_version"),
            Family::Windows => None,
        }
    }
}

impl Family {
    /// Orders this family's releases. `None` for a release of another family's form.
    pub(crate) fn rank(self, release: &Release) -> Option<Vec<u64>> {
        let (version, suffix) = release.as_str().split_once('-')?;
        let version = dotted(version);
        let is_date = suffix.len() == 8 && suffix.starts_with("20") && dotted(suffix).len() == 1;
        match self {
            Self::AmazonLinux if version.len() == 3 && is_date => Some([dotted(suffix), version].concat()),
            // The suffix is a commit hash, which can be all digits, but hardly a date of this decade.
            Self::Bottlerocket if version.len() == 3 && !(is_date && suffix.starts_with("202")) => Some(version),
            Self::Windows if version.len() == 2 && dotted(suffix).len() == 3 => Some(dotted(suffix)),
            _ => None,
        }
    }

    /// Whether `release` is one of this family's for `version`. Bottlerocket's serve every version.
    pub(crate) fn fits(self, release: &Release, version: Minor) -> bool {
        self.rank(release).is_some()
            && (self == Self::Bottlerocket || Minor::of(release.as_str()).is_ok_and(|minor| minor == version))
    }

    pub(crate) fn example_release(self, version: Minor) -> String {
        match self {
            Self::AmazonLinux => format!("{version}.PATCH-YYYYMMDD"),
            Self::Bottlerocket => "MAJOR.MINOR.PATCH-COMMIT".to_owned(),
            Self::Windows => format!("{version}-YYYY.MM.DD"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_type_has_no_channel_even_in_a_known_family() {
        assert_eq!(AmiType::from("AL2023_ARM_64_NEURON").channel(Minor::v1(35)), None);
        assert_eq!(AmiType::from("CUSTOM").channel(Minor::v1(35)), None);
    }

    #[test]
    fn a_release_fits_one_family_only() {
        let families = [Family::AmazonLinux, Family::Bottlerocket, Family::Windows];
        for (owner, release) in families.iter().zip(["1.31.3-20250103", "1.5.2-1602f3a8", "1.31-2024.11.12"]) {
            for family in &families {
                assert_eq!(family.fits(&release.into(), Minor::v1(31)), family == owner, "{family:?} {release}");
            }
        }
        assert!(!Family::AmazonLinux.fits(&"1.31.3-20250103".into(), Minor::v1(32)));
    }

    #[test]
    fn bottlerocket_releases_compare_as_numbers() {
        let rank = |release: &str| Family::Bottlerocket.rank(&release.into()).unwrap();
        assert!(rank("1.52.0-07ac6e1a") > rank("1.9.2-f602f3a8"));
    }
}
