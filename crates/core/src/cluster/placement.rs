//! Where a pod may run: what it asks of a node, and what a node offers.

use std::{collections::BTreeSet, fmt};

use super::LabelRequirement;

/// What a pod asks of its node.
#[derive(Clone, Debug, Default)]
pub struct Placement {
    /// A node must meet all of one of these. Each includes the pod's node selector.
    pub terms: Vec<Vec<LabelRequirement>>,
    pub tolerations: Vec<Toleration>,
    /// The names of its PersistentVolumeClaims.
    pub claims: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Taint {
    pub key: String,
    pub value: String,
    /// As Kubernetes spells it, such as `NoSchedule`.
    pub effect: String,
}

/// A part that is `None` matches any.
#[derive(Clone, Debug)]
pub struct Toleration {
    pub key: Option<String>,
    pub value: Option<String>,
    pub effect: Option<String>,
}

/// A bound PersistentVolume that only some zones can attach.
#[derive(Clone, Debug)]
pub struct ZonalVolume {
    pub namespace: String,
    pub claim: String,
    pub zones: BTreeSet<String>,
}

/// What EC2 says of an instance type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hardware {
    pub vcpus: usize,
    pub memory_mib: usize,
    pub architecture: Architecture,
    pub has_accelerator: bool,
}

/// Displays as a node's label has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Architecture {
    Amd64,
    Arm64,
}

impl Placement {
    pub(crate) fn is_kept_off_by(&self, taint: &Taint) -> bool {
        let fits = |wanted: &Option<String>, actual: &String| wanted.as_ref().is_none_or(|it| it == actual);
        let tolerates = |it: &Toleration| {
            fits(&it.key, &taint.key) && fits(&it.value, &taint.value) && fits(&it.effect, &taint.effect)
        };
        taint.effect != "PreferNoSchedule" && !self.tolerations.iter().any(tolerates)
    }
}

impl Taint {
    /// Such as `NO_SCHEDULE`.
    pub fn effect_for_eks(&self) -> String {
        self.effect.replace("No", "_No_").trim_start_matches('_').to_uppercase()
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}:{}", self.key, self.value, self.effect)
    }
}

/// Whether a label gives a node's zone. The EBS driver has one of its own.
pub fn is_zone_label(key: &str) -> bool {
    matches!(
        key,
        "topology.kubernetes.io/zone" | "failure-domain.beta.kubernetes.io/zone" | "topology.ebs.csi.aws.com/zone"
    )
}
