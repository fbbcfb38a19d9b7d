//! A node group, managed or self-managed.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{SelfManaged, Status, Tags, Taint, UnsupportedSetting, UpdateConfig, UpdateStrategy};
use crate::{
    base::{AmiId, Finding, GroupName, InstanceType, Minor, Release, SubnetId},
    images::{AmiType, Likeness, TemplateRef, TemplateVersion},
};

/// A group is its Kubernetes version *and* its release: Bottlerocket has one release for several versions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupRelease {
    pub version: Minor,
    /// In a target, `None` leaves the choice to EKS.
    pub release: Option<Release>,
    pub ami: Option<AmiId>,
}

impl fmt::Display for GroupRelease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.version)?;
        if let Some(release) = &self.release {
            write!(f, " ({release})")?;
        }
        Ok(())
    }
}

#[derive(Clone, Debug)]
pub struct Nodegroup {
    pub name: GroupName,
    pub arn: String,
    pub ami_type: AmiType,
    pub version: Minor,
    pub release: Option<Release>,
    pub status: Status,
    pub issues: Vec<String>,
    pub desired_size: usize,
    pub min_size: usize,
    pub max_size: usize,
    pub update_config: UpdateConfig,
    /// Empty if a launch template has the type, and for a self-managed group.
    pub instance_types: Vec<InstanceType>,
    pub node_role: Option<String>,
    pub capacity_type: CapacityType,
    pub subnets: Vec<SubnetId>,
    pub launch_template: Option<TemplateRef>,
    pub auto_scaling_group: Option<String>,
    /// Absent for a group of EKS's.
    pub self_managed: Option<Box<SelfManaged>>,
    /// What EKS puts on its nodes.
    pub labels: Tags,
    pub taints: Vec<Taint>,
    pub tags: Tags,
}

/// How instances are bought.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CapacityType {
    OnDemand,
    Spot,
    /// Capacity Blocks and the like, which no vCPU quota limits.
    Reserved,
}

impl Nodegroup {
    pub fn runs(&self) -> GroupRelease {
        GroupRelease { version: self.version, release: self.release.clone(), ami: None }
    }

    /// EKS does not look inside a custom image, so for such a group only its kubelets can say.
    pub(crate) fn is_behind(&self, version: Minor) -> bool {
        !self.ami_type.is_custom() && self.version < version
    }

    /// How many nodes are replaced at once, unless a request says otherwise.
    pub fn width(&self) -> usize {
        self.update_config.max_unavailable.of(self.desired_size)
    }

    pub fn batches(&self) -> usize {
        self.desired_size.div_ceil(self.width())
    }

    pub(crate) fn terminates_first(&self) -> bool {
        self.update_config.strategy == Some(UpdateStrategy::TerminateFirst)
    }

    /// Fills in what only EC2 can say of a self-managed group.
    pub fn learn_template(&mut self, versions: &[TemplateVersion]) {
        let Some(SelfManaged { group, has_stragglers }) = self.self_managed.as_deref_mut() else { return };
        let Some((launch, in_use)) = group.template.as_ref().and_then(|it| Some((it, it.resolve(versions)?))) else {
            return;
        };
        self.launch_template = Some(TemplateRef { id: launch.id.clone(), version: in_use.number });
        if in_use.members.contains_key("InstanceType") {
            group.unsupported.remove(&UnsupportedSetting::NoInstanceType);
        }
        if in_use.members.contains_key("InstanceRequirements") {
            group.unsupported.insert(UnsupportedSetting::RequirementsInTemplate);
        }
        self.release = in_use.image.as_ref().map(|image| image.as_str().into());
        *has_stragglers = in_use.image.is_some() && !group.outdated(versions, in_use, Likeness::Image).is_empty();
    }

    /// Why the run cannot roll it, if it is self-managed.
    pub(crate) fn obstacle(&self) -> Option<Finding> {
        self.self_managed.as_ref()?.group.obstacle()
    }

    pub(crate) fn has_stragglers(&self) -> bool {
        self.self_managed.as_ref().is_some_and(|it| it.has_stragglers)
    }
}
