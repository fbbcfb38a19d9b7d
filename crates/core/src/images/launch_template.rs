//! Launch template versions, and making one that names another image.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Ami, BootOption};
use crate::base::{AmiId, TemplateId};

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

/// What two versions must share for an instance of one to need no replacing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Likeness {
    Image,
    ImageAndSettings,
}

impl TemplateVersion {
    pub fn is_like(&self, other: &Self, likeness: Likeness) -> bool {
        self.image == other.image && (likeness == Likeness::Image || self.settings == other.settings)
    }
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use crate::{base::Minor, fixtures::mutations, images::Lineage};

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
