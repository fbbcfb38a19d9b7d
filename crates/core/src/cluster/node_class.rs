//! An EC2NodeClass: how it selects its AMIs, and which ones Karpenter has found by that.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use super::ManagedBy;
use crate::{
    base::{AmiId, Minor, NodeClassName, Release, dotted},
    images::{AmiType, Lineage},
};

#[derive(Clone, Debug)]
pub struct NodeClass {
    pub name: NodeClassName,
    pub source: ImageSource,
    /// Whether it sets `amiFamily`, which only an alias makes optional.
    pub has_family: bool,
    pub managed_by: Option<ManagedBy>,
    /// The names of the AMIs in its status. A node that runs any other has drifted.
    pub images: BTreeMap<AmiId, String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ImageSource {
    Pinned(Pin),
    /// SSM parameters that a run may not write.
    Parameters(Vec<String>),
    /// By name or tags, or by terms of several kinds.
    Search,
}

/// A choice of AMIs that a run is able to change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Pin {
    Alias(Alias),
    Ids(Vec<AmiId>),
    /// SSM parameters below the cluster's own path, with their values.
    Parameters(BTreeMap<String, AmiId>),
}

/// Such as `al2023@v20260101`: one release, for whichever Kubernetes version the cluster has.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Alias(pub String);

impl NodeClass {
    pub fn pin(&self) -> Option<&Pin> {
        if let ImageSource::Pinned(pin) = &self.source { Some(pin) } else { None }
    }

    pub fn alias(&self) -> Option<&Alias> {
        self.pin()?.alias()
    }

    /// The AMIs that it stays on whatever the control plane does. There are none with an alias.
    pub fn fixed_images(&self) -> Vec<&AmiId> {
        self.pin().map_or_else(|| self.images.keys().collect(), Pin::ids)
    }

    /// Whether its status still has an AMI that its ids or its parameters no longer name. Karpenter only polls SSM.
    pub(crate) fn is_status_stale(&self) -> bool {
        self.images.keys().any(|image| self.has_unpinned(image))
    }

    /// Whether it names its AMIs one by one, and not this one.
    pub(super) fn has_unpinned(&self, image: &AmiId) -> bool {
        self.pin().is_some_and(|pin| pin.alias().is_none() && !pin.ids().contains(&image))
    }

    /// The Kubernetes version of its images, if their names tell.
    pub(crate) fn version(&self) -> Option<Minor> {
        self.images.values().map(|name| Lineage::of(name).map(|it| it.version)).min()?
    }

    /// The tool that would undo a change of its pin. A parameter's value is in nobody's manifest.
    pub(crate) fn pin_owner(&self) -> Option<ManagedBy> {
        if matches!(self.pin(), Some(Pin::Parameters(_))) { None } else { self.managed_by }
    }
}

impl Pin {
    pub fn alias(&self) -> Option<&Alias> {
        if let Self::Alias(alias) = self { Some(alias) } else { None }
    }

    pub fn ids(&self) -> Vec<&AmiId> {
        match self {
            Self::Alias(_) => Vec::new(),
            Self::Ids(ids) => ids.iter().collect(),
            Self::Parameters(values) => values.values().collect(),
        }
    }

    /// The same terms with `ids` in the places of [`Self::ids`].
    pub(crate) fn with_ids(&self, ids: Vec<AmiId>) -> Self {
        match self {
            Self::Alias(_) | Self::Ids(_) => Self::Ids(ids),
            Self::Parameters(values) => Self::Parameters(values.keys().cloned().zip(ids).collect()),
        }
    }
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Alias(alias) => f.write_str(&alias.0),
            _ => f.write_str(&Vec::from_iter(self.ids().into_iter().map(AmiId::as_str)).join(",")),
        }
    }
}

impl Alias {
    fn parts(&self) -> (&str, &str) {
        self.0.split_once('@').unwrap_or((&self.0, "latest"))
    }

    /// Its date or its version, unless it is `latest`.
    pub fn release(&self) -> Option<&str> {
        Some(self.parts().1).filter(|release| *release != "latest")
    }

    /// Orders the aliases of one family.
    pub(crate) fn rank(&self) -> Vec<u64> {
        dotted(self.parts().1.trim_start_matches('v'))
    }

    /// The `amiFamily` that it stands for.
    pub fn family(&self) -> Option<&'static str> {
        match self.parts().0 {
            "al2" => Some("AL2"),
            "al2023" => Some("AL2023"),
            "bottlerocket" => Some("Bottlerocket"),
            _ => None,
        }
    }

    /// The stock images among which Karpenter chooses by instance type. The first is the plainest.
    pub fn ami_types(&self) -> Vec<AmiType> {
        let names: &[&str] = match self.parts().0 {
            "al2" => &["AL2_x86_64", "AL2_ARM_64", "AL2_x86_64_GPU"],
            "al2023" => &[
                "AL2023_x86_64_STANDARD",
                "AL2023_ARM_64_STANDARD",
                "AL2023_x86_64_NVIDIA",
                "AL2023_ARM_64_NVIDIA",
                "AL2023_x86_64_NEURON",
            ],
            "bottlerocket" => &[
                "BOTTLEROCKET_x86_64",
                "BOTTLEROCKET_ARM_64",
                "BOTTLEROCKET_x86_64_NVIDIA",
                "BOTTLEROCKET_ARM_64_NVIDIA",
            ],
            _ => &[],
        };
        names.iter().copied().map(AmiType::from).collect()
    }

    /// The alias of this family for a release such as `1.35.9-20261101` or Bottlerocket's `1.52.0-b7ac6e1a`.
    pub(crate) fn of_release(&self, release: &Release) -> Option<Self> {
        let (family, (version, suffix)) = (self.parts().0, release.as_str().split_once('-')?);
        Some(Self(format!("{family}@v{}", if family == "bottlerocket" { version } else { suffix })))
    }

    /// The SSM parameters of its images without accelerators at `version`. There are none for a family that is not known.
    pub fn parameters(&self, version: Minor) -> Vec<String> {
        let (family, release) = self.parts();
        let linux = |shelf: &str, name: &str| {
            let folder =
                if release == "latest" { "recommended".to_owned() } else { format!("{name}-{version}-{release}") };
            format!("/aws/service/eks/optimized-ami/{version}/amazon-linux-{shelf}/{folder}/image_id")
        };
        let al2023 = |cpu| linux(&format!("2023/{cpu}/standard"), &format!("amazon-eks-node-al2023-{cpu}-standard"));
        let number = release.trim_start_matches('v');
        let bottlerocket = |cpu| format!("/aws/service/bottlerocket/aws-k8s-{version}/{cpu}/{number}/image_id");
        let windows = |year| {
            format!(
                "/aws/service/ami-windows-latest/Windows_Server-{year}-English-Core-EKS_Optimized-{version}/image_id"
            )
        };
        match family {
            "al2" => vec![linux("2", "amazon-eks-node"), linux("2-arm64", "amazon-eks-arm64-node")],
            "al2023" => vec![al2023("x86_64"), al2023("arm64")],
            "bottlerocket" => vec![bottlerocket("x86_64"), bottlerocket("arm64")],
            _ => Vec::from_iter(family.strip_prefix("windows").map(windows)),
        }
    }
}
