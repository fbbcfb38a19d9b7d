//! Custom AMIs: the line of images that one belongs to, and the launch template versions that hold them.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    boot::BootOption,
    names::{AmiId, TemplateId},
    version::Minor,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ami {
    pub id: AmiId,
    pub name: String,
    pub owner: String,
    pub architecture: String,
    pub is_available: bool,
    pub created: Timestamp,
    /// The device that it boots from, such as `/dev/xvda`.
    pub root_device: Option<String>,
}

/// An image that a group may get.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Candidate {
    pub image: AmiId,
    /// An SSM parameter that names it, for a stack that takes its image that way.
    pub parameter: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TemplateRef {
    pub id: TemplateId,
    pub version: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TemplateVersion {
    pub number: u64,
    pub is_default: bool,
    pub image: Option<AmiId>,
    /// Each setting that it has apart from the image, by CloudFormation's name, with its values where
    /// those can be compared with a template's. User data, which holds secrets, is a fingerprint.
    pub members: BTreeMap<&'static str, Option<Vec<String>>>,
    /// A fingerprint of everything but the image and the snapshots.
    pub settings: String,
    /// The snapshot of each volume that is made from one, by device.
    pub snapshots: BTreeMap<String, String>,
    pub boot_options: BTreeSet<BootOption>,
}

/// The newest version that is `in_use` with `image` in it, and nothing else changed.
///
/// A snapshot of the root volume would boot in the image's place, so that alone must have gone.
pub fn version_with<'a>(versions: &'a [TemplateVersion], in_use: u64, image: &Ami) -> Option<&'a TemplateVersion> {
    let in_use = versions.iter().find(|version| version.number == in_use)?;
    let mut snapshots = in_use.snapshots.clone();
    snapshots.retain(|device, _| Some(device) != image.root_device.as_ref());
    let is_alike =
        |it: &&TemplateVersion| it.settings == in_use.settings && (it.snapshots == snapshots || *it == in_use);
    versions.iter().filter(|it| it.image.as_ref() == Some(&image.id)).filter(is_alike).max_by_key(|it| it.number)
}

/// An image's name, split round the two parts that change from one image of its line to the next.
/// Family, OS release, variant and architecture are all in the rest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lineage<'a> {
    prefix: &'a str,
    pub version: Minor,
    middle: &'a str,
    pub(crate) serial: &'a str,
}

impl<'a> Lineage<'a> {
    /// `None` for a name in a form that no known publisher uses.
    pub fn of(name: &'a str) -> Option<Self> {
        // What stands before the Kubernetes version, and before the serial.
        let (before_version, before_serial) = match name {
            _ if name.starts_with("ubuntu-eks") => ("/k8s_", "-server-"),
            _ if name.starts_with("amazon-eks-") => ("-1.", "-v"),
            _ if name.starts_with("bottlerocket-aws-k8s-") => ("-k8s-", "-v"),
            _ if name.starts_with("Windows_Server-") => ("EKS_Optimized-", "-"),
            _ => return None,
        };
        let (prefix, rest) =
            name.split_at_checked(name.find(before_version)? + before_version.trim_end_matches("1.").len())?;
        let (version, rest) = rest.split_at_checked(rest.find(['-', '/'])?)?;
        let (middle, serial) = rest.split_at_checked(rest.rfind(before_serial)? + before_serial.len())?;
        serial.starts_with(|c: char| c.is_ascii_digit()).then_some(Self {
            prefix,
            version: version.parse().ok()?,
            middle,
            serial,
        })
    }

    /// A DescribeImages filter for this line's images of `version`.
    pub fn pattern(&self, version: Minor) -> String {
        format!("{}{version}{}*", self.prefix, self.middle)
    }

    pub(crate) fn includes(&self, name: &str, version: Minor) -> bool {
        Lineage::of(name).is_some_and(|it| (it.prefix, it.version, it.middle) == (self.prefix, version, self.middle))
    }

    /// The SSM parameter that names the image which the publisher recommends for `version`.
    pub fn recommendation(&self, version: Minor) -> Option<String> {
        self.parameter(version, None)
    }

    /// The SSM parameter that names this very image.
    pub(crate) fn own_parameter(&self) -> Option<String> {
        self.parameter(self.version, Some(self.serial))
    }

    fn parameter(&self, version: Minor, serial: Option<&str>) -> Option<String> {
        let words = |text: &'a str| text.trim_matches('-').split('-').collect::<Vec<_>>();
        let path = match (&words(self.prefix)[..], &words(self.middle)[..]) {
            (["ubuntu", ..], [.., release, architecture, "server"]) => {
                let product = self.prefix.strip_prefix("ubuntu-")?.split('/').next()?;
                let volume = if self.middle.contains("gp3") { "ebs-gp3" } else { "ebs-gp2" };
                let serial = serial.unwrap_or("current");
                format!(
                    "canonical/ubuntu/{product}/{release}/{version}/stable/{serial}/{architecture}/hvm/{volume}/ami-id"
                )
            }
            (["amazon", "eks", kind @ ..], _) => {
                let shelf = match kind {
                    ["node", "al2023", architecture, variant] => format!("2023/{architecture}/{variant}"),
                    ["node"] => "2".to_owned(),
                    [variant, "node"] => format!("2-{variant}"),
                    _ => return None,
                };
                let folder =
                    serial.map_or_else(|| "recommended".to_owned(), |it| format!("{}{version}-v{it}", self.prefix));
                format!("eks/optimized-ami/{version}/amazon-linux-{shelf}/{folder}/image_id")
            }
            (["bottlerocket", ..], [flavours @ .., architecture, "v"]) => {
                let flavours: String = flavours.iter().flat_map(|flavour| ["-", flavour]).collect();
                let architecture = if *architecture == "aarch64" { "arm64" } else { architecture };
                let folder = serial.and_then(|it| it.split('-').next()).unwrap_or("latest");
                format!("bottlerocket/aws-k8s-{version}{flavours}/{architecture}/{folder}/image_id")
            }
            (["Windows_Server", ..], _) if serial.is_none() => {
                format!("ami-windows-latest/{}{version}/image_id", self.prefix)
            }
            _ => return None,
        };
        Some(format!("/aws/service/{path}"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fixtures::mutations;

    const NAMES: &[&str] = &[
        "ubuntu-eks/k8s_1.34/images/hvm-ssd-gp3/ubuntu-noble-24.04-amd64-server-20260612",
        "amazon-eks-node-al2023-x86_64-nvidia-1.34-v20260610",
        "bottlerocket-aws-k8s-1.34-nvidia-aarch64-v1.52.0-b7ac6e1a",
        "Windows_Server-2022-English-Core-EKS_Optimized-1.34-2026.06.10",
    ];

    proptest! {
        #[test]
        fn a_name_is_unknown_or_in_its_own_line(name in mutations(NAMES, &["-", "/", "-v", "1.", "", "é", "-server-", "99999"])) {
            if let Some(lineage) = Lineage::of(&name) {
                prop_assert_eq!(format!("{}{}", lineage.pattern(lineage.version).strip_suffix('*').unwrap(), lineage.serial), name.as_str());
                prop_assert!(lineage.includes(&name, lineage.version) && !lineage.includes(&name, lineage.version.next()));
                prop_assert!(lineage.own_parameter().is_none_or(|it| it.contains(&lineage.version.to_string())));
            }
        }
    }

    #[test]
    fn each_publishers_line_is_followed_to_the_next_version() {
        for (name, pattern, parameter) in [
            (
                "ubuntu-eks-pro/k8s_1.34/images/hvm-ssd/ubuntu-jammy-22.04-arm64-server-20260612.1",
                "ubuntu-eks-pro/k8s_1.35/images/hvm-ssd/ubuntu-jammy-22.04-arm64-server-*",
                "canonical/ubuntu/eks-pro/22.04/1.35/stable/current/arm64/hvm/ebs-gp2/ami-id",
            ),
            (
                "amazon-eks-node-al2023-x86_64-nvidia-1.34-v20260610",
                "amazon-eks-node-al2023-x86_64-nvidia-1.35-v*",
                "eks/optimized-ami/1.35/amazon-linux-2023/x86_64/nvidia/recommended/image_id",
            ),
            (
                "bottlerocket-aws-k8s-1.34-nvidia-aarch64-v1.52.0-b7ac6e1a",
                "bottlerocket-aws-k8s-1.35-nvidia-aarch64-v*",
                "bottlerocket/aws-k8s-1.35-nvidia/arm64/latest/image_id",
            ),
            (
                "Windows_Server-2022-English-Core-EKS_Optimized-1.34-2026.06.10",
                "Windows_Server-2022-English-Core-EKS_Optimized-1.35-*",
                "ami-windows-latest/Windows_Server-2022-English-Core-EKS_Optimized-1.35/image_id",
            ),
        ] {
            let lineage = Lineage::of(name).unwrap();
            assert_eq!((lineage.version, lineage.pattern(Minor::v1(35)).as_str()), (Minor::v1(34), pattern));
            assert_eq!(lineage.recommendation(Minor::v1(35)), Some(format!("/aws/service/{parameter}")));
        }
        assert_eq!(Lineage::of("golden-eks-1.34-v7"), None);
    }

    #[test]
    fn another_os_release_is_another_line() {
        let noble = "ubuntu-eks/k8s_1.34/images/hvm-ssd-gp3/ubuntu-noble-24.04-amd64-server-20260612";
        let (lineage, next) = (Lineage::of(noble).unwrap(), noble.replace("1.34", "1.35"));
        assert!(lineage.includes(&next, Minor::v1(35)));
        assert!(!lineage.includes(&next.replace("noble-24.04", "resolute-26.04"), Minor::v1(35)));
    }
}
