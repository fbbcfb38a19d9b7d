//! What the run will do to nodes, and what it will leave undone.

use std::collections::{BTreeMap, BTreeSet};

use super::Facts;
use crate::{
    base::{Code, Finding, GroupName, Minor, Severity, text::listed},
    change::GroupChange,
    cluster::{Machine, Node, Nodegroup, Pool, Resource},
    images::{BootOption, Family, TemplateVersion},
    state::Ahead,
};

pub(super) fn check(facts @ Facts { snapshot, inspection, request, .. }: Facts<'_>, ahead: Ahead<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (group, roll) in snapshot.groups.iter().filter_map(|group| Some((group, ahead.roll_of(&group.name)?))) {
        let versions = inspection.templates.get(&group.name).map_or(&[][..], Vec::as_slice);
        let in_use =
            versions.iter().find(|it| group.launch_template.as_ref().is_some_and(|ours| ours.version == it.number));
        if roll.nodes == 0 {
            findings.extend(untested(group));
        }
        findings.extend(protected(group));
        // The request has said which settings the group is to have.
        let named =
            request.template_version(&group.name).and_then(|number| versions.iter().find(|it| it.number == number));
        if named.is_none() {
            findings.extend(in_use.and_then(|in_use| pending_template(group, in_use, versions)));
        }
        let in_use = named.or(in_use);
        findings.extend(inspection.instance_refreshes.get(&group.name).map(|refresh| refreshing(group, refresh)));
        findings.extend(in_use.into_iter().flat_map(|in_use| breakers_in_user_data(group, roll, &in_use.boot_options)));
    }
    findings.extend(breakers_in_images(facts, ahead));
    findings
}

/// Protection holds against a lower size, and not against the termination that follows a drain.
fn protected(group: &Nodegroup) -> Option<Finding> {
    let live = &group.self_managed.as_ref()?.group;
    let protected: Vec<_> = live.members.iter().filter(|it| it.is_protected_from_scale_in).map(|it| &it.id).collect();
    let message = format!(
        "Instances of nodegroup/{} are protected from scale-in, and the roll drains and replaces them like any other: {}.",
        group.name,
        listed(&protected)
    );
    let remedy = "If they do work that a drain would spoil, run later or `skip` the group. Their successors get the group's own setting.";
    (!protected.is_empty())
        .then(|| Code::ScaleInProtected.warning(Resource::Nodegroup(group.name.clone()), message, remedy))
}

fn refreshing(group: &Nodegroup, refresh: &str) -> Finding {
    let message =
        format!("The instance refresh {refresh} is replacing nodes of nodegroup/{} without draining them.", group.name);
    let remedy = "Let it end, or cancel it. The roll waits two hours for that.";
    Code::InstanceRefresh.warning(Resource::Nodegroup(group.name.clone()), message, remedy)
}

/// A custom image is tried on a canary whatever the group's size.
fn untested(group: &Nodegroup) -> Option<Finding> {
    let resource = Resource::Nodegroup(group.name.clone());
    let message = format!("{resource} has no nodes, so its update proves nothing about its new image.");
    (group.desired_size == 0 && !group.ami_type.is_custom())
        .then(|| Code::Untested.info(resource, message, "Scale it up once before you rely on it."))
}

/// A custom group's version that differs in its image alone is what a run makes itself.
fn pending_template(group: &Nodegroup, in_use: &TemplateVersion, versions: &[TemplateVersion]) -> Option<Finding> {
    let newest = versions.iter().max_by_key(|version| version.number).filter(|it| it.number > in_use.number)?;
    let resource = Resource::Nodegroup(group.name.clone());
    let message = format!(
        "{resource} uses version {} of its launch template. The run does not roll out the settings of version {}.",
        in_use.number, newest.number
    );
    (!group.ami_type.is_custom() || newest.settings != in_use.settings).then(|| {
        Code::LaunchTemplatePending.warning(
            resource,
            message,
            "If the group should have those settings, update it to that version yourself.",
        )
    })
}

/// Something that a kubelet refuses to start with, from some version on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
enum Breaker {
    #[strum(to_string = "cgroup v1")]
    CgroupV1,
    #[strum(to_string = "the flag --pod-infra-container-image")]
    PodInfraImage,
    #[strum(to_string = "containerd 1.x")]
    Containerd1,
}

impl Breaker {
    fn since(self) -> Minor {
        Minor::v1(if self == Self::Containerd1 { 36 } else { 35 })
    }

    fn is_met(self, from: Minor, to: Minor) -> bool {
        from < self.since() && self.since() <= to
    }

    /// A Node does not give its cgroup version, so its operating system's default is taken.
    fn all_on(Machine { os_image, runtime, .. }: &Machine) -> impl Iterator<Item = Self> {
        const OLD_SYSTEMS: [&str; 6] = [
            "Ubuntu 18.",
            "Ubuntu 20.",
            "CentOS Linux 7",
            "Red Hat Enterprise Linux Server 7",
            "Red Hat Enterprise Linux 8",
            "Rocky Linux 8",
        ];
        let has_cgroup_v1 = os_image == "Amazon Linux 2" || OLD_SYSTEMS.iter().any(|it| os_image.starts_with(it));
        let signs = [(has_cgroup_v1, Self::CgroupV1), (runtime.starts_with("containerd://1."), Self::Containerd1)];
        signs.into_iter().filter_map(|(is_present, breaker)| is_present.then_some(breaker))
    }
}

/// User data goes to the new nodes unchanged.
fn breakers_in_user_data(group: &Nodegroup, roll: &GroupChange, options: &BTreeSet<BootOption>) -> Vec<Finding> {
    let is_bottlerocket = group.ami_type.channel(roll.to.version).is_some_and(|it| it.family == Family::Bottlerocket);
    let breaker = |option: &BootOption| match option {
        BootOption::CgroupV1 if !is_bottlerocket && !options.contains(&BootOption::TolerateCgroupV1) => {
            Some(Breaker::CgroupV1)
        }
        BootOption::PodInfraImage => Some(Breaker::PodInfraImage),
        _ => None,
    };
    let finding = |breaker: Breaker| {
        let resource = Resource::Nodegroup(group.name.clone());
        let message = format!(
            "The user data of {resource} sets {breaker}, and from {} no kubelet starts with that.",
            breaker.since()
        );
        Code::NodeBreaker.blocker(resource, message, "Roll out a launch template version without it first.")
    };
    options.iter().filter_map(breaker).filter(|it| it.is_met(group.version, roll.to.version)).map(finding).collect()
}

/// A stock image, or a publisher's for the new version, brings what its kubelet needs. One that the request names may not.
fn breakers_in_images(Facts { snapshot, request, .. }: Facts<'_>, ahead: Ahead<'_>) -> Vec<Finding> {
    let mut affected: BTreeMap<_, Vec<&Node>> = BTreeMap::new();
    // Fargate's and Auto Mode's machines are AWS's to fix.
    let is_ours = |node: &&Node| !matches!(node.pool, Some(Pool::Fargate | Pool::AutoMode(_)));
    let stays = |node: &&Node| node.group.as_ref().is_none_or(|group| request.drain_into(group).is_none());
    for node in snapshot.staying_nodes().filter(is_ours).filter(stays) {
        for breaker in Breaker::all_on(&node.machine).filter(|it| it.is_met(node.kubelet, ahead.target)) {
            affected.entry((node.group.as_ref(), breaker)).or_default().push(node);
        }
    }
    let finding = |((group, breaker), nodes): ((Option<&GroupName>, Breaker), Vec<&Node>)| {
        let roll = group.and_then(|group| ahead.roll_of(group));
        let is_named = roll.is_some_and(|it| request.image_choice(&it.name, it.to.version, ahead.target).is_some());
        let resource = group.map_or_else(|| "nodes".to_owned(), |name| Resource::Nodegroup(name.clone()).to_string());
        let names = listed(nodes.iter().map(|node| &node.name));
        let message =
            format!("From {} no kubelet starts with {breaker}, which these nodes have: {names}.", breaker.since());
        let waiver = if is_named { " Then waive this." } else { "" };
        let remedy = format!("Make sure that the image which they get next does not have it.{waiver}");
        roll.is_none_or(|roll| roll.strategy.uses_launch_template())
            .then(|| Code::NodeBreaker.finding(Severity::blocker_if(is_named), resource, message, remedy))
    };
    affected.into_iter().filter_map(finding).collect()
}
