//! Self-managed Auto Scaling groups. Plans and checks take each for a node group with a custom AMI.

use std::collections::BTreeSet;

use super::{CapacityType, Resource, Tags};
use crate::{
    base::{Code, Finding, GroupName, InstanceId, SubnetId, TemplateId},
    images::{Likeness, TemplateRef, TemplateVersion},
};

/// A tenth of a group is replaced at a time, up to this.
const BATCH_MAX: usize = 20;

#[derive(Clone, Debug)]
pub struct ScalingGroup {
    pub name: GroupName,
    pub arn: String,
    pub desired: usize,
    pub min: usize,
    pub max: usize,
    /// A launch configuration is none.
    pub template: Option<TemplateSpecification>,
    pub suspended: BTreeSet<String>,
    pub members: Vec<GroupInstance>,
    pub capacity_type: CapacityType,
    pub subnets: Vec<SubnetId>,
    pub zones: Vec<String>,
    pub unsupported: BTreeSet<UnsupportedSetting>,
    pub tags: Tags,
}

#[derive(Clone, Debug)]
pub struct TemplateSpecification {
    pub id: TemplateId,
    pub version: VersionSelector,
}

/// How a group names its launch template's version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VersionSelector {
    Number(u64),
    Latest,
    Default,
}

/// What a roll cannot be trusted with. Displays as the end of a sentence about the group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum UnsupportedSetting {
    #[strum(to_string = "has a launch configuration instead of a launch template")]
    LaunchConfiguration,
    #[strum(to_string = "gives some instance types a launch template or an image of their own")]
    SeveralImages,
    #[strum(to_string = "counts its capacity in weights instead of instances")]
    Weights,
    #[strum(to_string = "has a warm pool, whose instances keep their image")]
    WarmPool,
    #[strum(to_string = "has an instance on standby")]
    Standby,
    #[strum(to_string = "has its Launch or Terminate process suspended")]
    Frozen,
    #[strum(to_string = "chooses instance types by their attributes, and shows none that a canary could use")]
    NoInstanceType,
    #[strum(to_string = "has InstanceRequirements in its launch template, from which EC2 launches no canary")]
    RequirementsInTemplate,
    #[strum(
        to_string = "has more instances than its desired size, which scale-in protection keeps and a roll would not replace"
    )]
    ProtectedSurplus,
}

#[derive(Clone, Debug)]
pub struct GroupInstance {
    pub id: InstanceId,
    pub zone: String,
    pub template: Option<TemplateRef>,
    pub lifecycle: Lifecycle,
    pub is_protected_from_scale_in: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifecycle {
    Launching,
    /// A lifecycle hook holds it, and may yet have it terminated.
    HeldAtLaunch,
    InService,
    /// A lifecycle hook holds it. Auto Scaling no longer counts it.
    HeldAtTermination,
    Leaving,
}

impl GroupInstance {
    pub fn is_leaving(&self) -> bool {
        matches!(self.lifecycle, Lifecycle::HeldAtTermination | Lifecycle::Leaving)
    }
}

impl TemplateSpecification {
    /// The one of the template's `versions` that new instances get.
    pub fn resolve<'a>(&self, versions: &'a [TemplateVersion]) -> Option<&'a TemplateVersion> {
        match self.version {
            VersionSelector::Number(number) => versions.iter().find(|it| it.number == number),
            VersionSelector::Latest => versions.iter().max_by_key(|it| it.number),
            VersionSelector::Default => versions.iter().find(|it| it.is_default),
        }
    }
}

impl ScalingGroup {
    pub fn batch(&self) -> usize {
        self.desired.div_ceil(10).clamp(1, BATCH_MAX)
    }

    pub(crate) fn obstacle(&self) -> Option<Finding> {
        let resource = Resource::Nodegroup(self.name.clone());
        let message = format!("{resource} cannot be rolled safely: it {}.", self.unsupported.first()?);
        Some(Code::GroupUnsupported.blocker(resource, message, "Change that, or `skip` it and roll it yourself."))
    }

    /// The members that are not known to have been launched from a version like `wanted`.
    pub fn outdated(
        &self,
        versions: &[TemplateVersion],
        wanted: &TemplateVersion,
        likeness: Likeness,
    ) -> BTreeSet<InstanceId> {
        let is_current = |used: &TemplateRef| {
            self.template.as_ref().is_some_and(|it| it.id == used.id)
                && versions.iter().any(|it| it.number == used.version && it.is_like(wanted, likeness))
        };
        let old = self.members.iter().filter(|it| !it.is_leaving() && !it.template.as_ref().is_some_and(is_current));
        old.map(|member| member.id.clone()).collect()
    }
}

#[derive(Clone, Debug)]
pub struct SelfManaged {
    pub group: ScalingGroup,
    /// Whether some instances lack the image that its launch template has now.
    pub has_stragglers: bool,
}
