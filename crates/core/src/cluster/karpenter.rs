//! What a NodePool and its node class say about following the control plane.

use crate::base::{GroupName, Minor};

#[derive(Clone, Debug)]
pub struct NodePool {
    pub name: GroupName,
    pub images: ImageSource,
    pub budget: DisruptionBudget,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ImageSource {
    /// Auto Mode's.
    Aws,
    Alias(Alias),
    /// By id, name, tags or SSM parameter, none of which follows the cluster's version.
    Pinned,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DisruptionBudget {
    Open,
    /// None at scheduled times.
    Scheduled,
    Zero,
}

/// Such as `al2023@v20260101`: one release, for whichever Kubernetes version the cluster has.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Alias(pub String);

impl Alias {
    /// The SSM parameters of which Karpenter needs one at `version`. There are none for a family that is not known.
    pub fn parameters(&self, version: Minor) -> Vec<String> {
        let (family, release) = self.0.split_once('@').unwrap_or((&self.0, "latest"));
        let linux = |shelf: String, name: String| {
            let folder =
                if release == "latest" { "recommended".to_owned() } else { format!("{name}-{version}-{release}") };
            format!("/aws/service/eks/optimized-ami/{version}/amazon-linux-{shelf}/{folder}/image_id")
        };
        let of = |architecture: &str| {
            match (family, architecture) {
            ("al2023", _) => Some(linux(format!("2023/{architecture}/standard"), format!("amazon-eks-node-al2023-{architecture}-standard"))),
            ("al2", "x86_64") => Some(linux("2".to_owned(), "amazon-eks-node".to_owned())),
            ("bottlerocket", _) => {
                let release = release.trim_start_matches('v');
                Some(format!("/aws/service/bottlerocket/aws-k8s-{version}/{architecture}/{release}/image_id"))
            }
            (_, "x86_64") => family.strip_prefix("windows").map(|year| {
                format!("/aws/service/ami-windows-latest/Windows_Server-{year}-English-Core-EKS_Optimized-{version}/image_id")
            }),
            _ => None,
        }
        };
        ["x86_64", "arm64"].into_iter().filter_map(of).collect()
    }
}

impl NodePool {
    /// The owner's standing choice that keeps all its nodes where they are, if there is one.
    pub(crate) fn hold(&self) -> Option<&'static str> {
        match (&self.images, self.budget) {
            (ImageSource::Pinned, _) => Some("its node class pins its AMIs"),
            (_, DisruptionBudget::Zero) => Some("its budget allows no node to drift"),
            _ => None,
        }
    }
}
