//! What differs between the machines of a move's two groups, and above all between Amazon Linux 2 and 2023.

use super::{Move, template_of};
use crate::{
    base::{AddonVersion, Code, Finding},
    change::Change,
    cluster::SystemWorkload,
    images::BootOption,
    state::Ahead,
};

/// The first VPC CNI that works on Amazon Linux 2023.
const CNI_MIN: &str = "v1.16.2";

pub(super) fn check(it: Move<'_>, ahead: Ahead<'_>) -> Vec<Finding> {
    let (from, into) = (&it.from.name, &it.into.name);
    let misfit = |why: String, remedy: &str| {
        let message = format!("The workloads of nodegroup/{from} may not run in nodegroup/{into}: {why}.");
        Code::MoveDoesNotFit.blocker(format!("nodegroup/{from}"), message, remedy)
    };
    let mut findings = Vec::new();
    if let Some((old, new)) = it.architecture(it.from).zip(it.architecture(it.into)).filter(|(old, new)| old != new) {
        findings.push(misfit(
            format!("its nodes are {new}, and not {old}"),
            "If every image is built for both, waive this.",
        ));
    }
    if it.from.ami_type.is_windows() != it.into.ami_type.is_windows()
        && !it.from.ami_type.is_custom()
        && !it.into.ami_type.is_custom()
    {
        findings.push(misfit("only one of the two runs Windows".to_owned(), "Name another group."));
    }
    if it.hardware(it.from).iter().any(|it| it.has_accelerator)
        && it.hardware(it.into).iter().any(|it| !it.has_accelerator)
    {
        findings.push(misfit(
            "it has instance types without a GPU or another accelerator".to_owned(),
            "If no pod needs one, waive this.",
        ));
    }
    if !it.into.ami_type.is_al2023() {
        return findings;
    }
    if let Some(cni) = it.cni(ahead).filter(|cni| AddonVersion::from(CNI_MIN).is_newer_than(cni)) {
        let why = format!("Amazon Linux 2023 needs VPC CNI {CNI_MIN} or later, and the cluster has {cni}");
        findings.push(misfit(why, "Update it first, with a run whose target is `current`."));
    }
    let template = template_of(&it.facts.inspection.templates, it.into);
    if template.is_some_and(|version| version.boot_options.contains(&BootOption::BootstrapScript)) {
        let message =
            format!("The user data of nodegroup/{into} calls /etc/eks/bootstrap.sh, which fails on Amazon Linux 2023.");
        findings.push(Code::OsDiffers.warning(
            format!("nodegroup/{into}"),
            message,
            "Put its arguments in a NodeConfig, or the new nodes lack them.",
        ));
    }
    if it.from.ami_type.is_al2()
        || it.facts.snapshot.nodes_of(from).any(|node| node.machine.os_image == "Amazon Linux 2")
    {
        let reach = if it.into.launch_template.is_none() {
            "With no launch template its hop limit is 1, so pods cannot use the node's role at all."
        } else {
            "If its launch template's hop limit is 1, pods cannot use the node's role at all."
        };
        let message = format!(
            "nodegroup/{into} runs Amazon Linux 2023, and nodegroup/{from} Amazon Linux 2. The new nodes have cgroup v2, on \
             which old runtimes misread memory limits, and take only IMDSv2. {reach}"
        );
        let remedy =
            "Make sure of JDK 8u372, 11.0.16 or 15 and Node.js 20.3 at least, and give pods IAM roles of their own.";
        findings.push(Code::OsDiffers.warning(format!("nodegroup/{from}"), message, remedy));
    }
    findings
}

impl Move<'_> {
    /// The version that the VPC CNI has when the move begins.
    fn cni(self, ahead: Ahead<'_>) -> Option<AddonVersion> {
        let (snapshot, id) = (self.facts.snapshot, SystemWorkload::AwsNode);
        let earlier = ahead.changes().take_while(|change| change.group_move() != Some(self.change));
        let planned = earlier.filter(|change| change.moves(id)).filter_map(Change::addon_version).last();
        let live = snapshot
            .addon(&id.addon())
            .map(|addon| &addon.version)
            .or_else(|| snapshot.workload(id)?.image.tag.as_ref());
        planned.or(live).cloned()
    }
}
