//! Add-on versions that need more than a new image: a Corefile to suit them, an RBAC rule, or a newer sidecar.

use std::collections::BTreeSet;

use super::{Facts, Source};
use crate::{
    base::{AddonVersion, Code, Finding, Severity},
    change::{Change, WorkloadChange},
    cluster::{SystemWorkload, Workload},
    state::Ahead,
};

/// One rule of a ClusterRole.
#[derive(Clone, Debug)]
pub struct Rule {
    pub api_groups: Vec<String>,
    pub resources: Vec<String>,
    pub verbs: Vec<String>,
}

/// A rule that a self-managed workload needs from some version on. EKS adds it for a managed one.
struct Need {
    workload: SystemWorkload,
    since: &'static str,
    role: &'static str,
    api_group: &'static str,
    resource: &'static str,
    verbs: &'static [&'static str],
}

const CNI_NODES: Need = Need {
    workload: SystemWorkload::AwsNode,
    since: "v1.15.0",
    role: "aws-node",
    api_group: "vpcresources.k8s.aws",
    resource: "cninodes",
    verbs: &["get", "list", "patch"],
};

const NEEDS: &[Need] = &[
    Need {
        workload: SystemWorkload::Coredns,
        since: "v1.8.3",
        role: "system:coredns",
        api_group: "discovery.k8s.io",
        resource: "endpointslices",
        verbs: &["list", "watch"],
    },
    CNI_NODES,
    Need { since: "v1.15.5", verbs: &["watch"], ..CNI_NODES },
];

/// Directives that CoreDNS refuses to start with, from a version on.
const REMOVED: [(&str, &str); 4] =
    [("proxy", "v1.5.0"), ("federation", "v1.7.0"), ("resyncperiod", "v1.7.0"), ("upstream", "v1.7.0")];

/// From a version of the CNI on, the oldest network policy agent that it can talk to. With an older one no pod starts.
const AGENTS: [(&str, &str); 2] = [("v1.23.0", "v1.4.1"), ("v1.20.2", "v1.2.6")];

fn is_at_least(version: &AddonVersion, floor: &str) -> bool {
    !AddonVersion::from(floor).is_newer_than(version)
}

/// Whether EKS's add-on probes `/ready`. Its guide says 1.10.1's sixth build, and users met it in the fourth.
fn probes_ready(version: &AddonVersion) -> bool {
    is_at_least(version, "v1.10.1-eksbuild.4")
        || (is_at_least(version, "v1.9.3-eksbuild.3") && !is_at_least(version, "v1.10.0"))
}

fn needs(ahead: Ahead<'_>) -> impl Iterator<Item = (&'static Need, &Change)> {
    NEEDS.iter().filter_map(move |need| {
        let has_it = |tag: &Option<AddonVersion>| tag.as_ref().is_some_and(|tag| is_at_least(tag, need.since));
        let brings_it = |change: &&Change| {
            matches!(change, Change::Workload(WorkloadChange { workload, from, to, .. })
                if *workload == need.workload && !has_it(&from.tag) && has_it(&to.tag))
        };
        Some((need, ahead.changes().find(brings_it)?))
    })
}

pub fn roles_to_read(ahead: Ahead<'_>) -> BTreeSet<&'static str> {
    needs(ahead).map(|(need, _)| need.role).collect()
}

pub fn needs_corefile(ahead: Ahead<'_>) -> bool {
    ahead.changes().any(|change| change.moves(SystemWorkload::Coredns))
}

pub(super) fn check(Facts { inspection, snapshot, .. }: Facts<'_>, ahead: Ahead<'_>) -> Vec<Finding> {
    let rules =
        needs(ahead).filter_map(|(need, change)| need.check(change, inspection.roles.get(need.role)?.as_deref()));
    let coredns = || ahead.changes().filter(|change| change.moves(SystemWorkload::Coredns));
    let ends = coredns().next().zip(coredns().last());
    let corefile = inspection.corefile.as_deref().zip(ends).map(|(corefile, ends)| check_corefile(corefile, ends));
    let sidecar = snapshot.self_managed(SystemWorkload::AwsNode).and_then(|live| check_agent(live, ahead));
    rules.chain(corefile.into_iter().flatten()).chain(sidecar).collect()
}

fn check_agent(live: &Workload, ahead: Ahead<'_>) -> Option<Finding> {
    let (from, agent) = (live.image.tag.as_ref()?, live.policy_agent.as_ref()?.tag.as_ref()?);
    let change = ahead.changes().filter(|change| change.moves(live.id)).last()?;
    let to = change.addon_version()?;
    let (_, needed) = AGENTS.iter().find(|(since, _)| !is_at_least(from, since) && is_at_least(to, since))?;
    let message =
        format!("aws-node {to} needs its network policy agent at {needed} or later, and that stays on {agent}.");
    let remedy = "Apply the CNI's own manifest for that version, which moves both, or `keep` vpc-cni.";
    (!is_at_least(agent, needed)).then(|| Code::SidecarTooOld.blocker(change.resource(), message, remedy))
}

impl Need {
    fn check(&self, change: &Change, rules: Option<&[Rule]>) -> Option<Finding> {
        let Self { role, api_group, resource, verbs, .. } = self;
        let wanted =
            format!("{} {} needs {} on {resource}.{api_group}", change.resource(), change.after(), verbs.join(" and "));
        let Some(rules) = rules else {
            let message = format!("{wanted}, and there is no ClusterRole {role} to look in.");
            return Some(Code::CheckUnreadable.blocker(Source::ClusterRoles, message, "Grant it, then waive this."));
        };
        let names = |list: &[String], word: &str| list.iter().any(|it| it == word || it == "*");
        let grants = |verb: &&str| {
            rules
                .iter()
                .any(|it| names(&it.api_groups, api_group) && names(&it.resources, resource) && names(&it.verbs, verb))
        };
        let message = format!("{wanted}, which the ClusterRole {role} does not grant.");
        (!verbs.iter().all(grants)).then(|| {
            Code::AddonNeedsRule.blocker(
                change.resource(),
                message,
                format!("Add the rule: `kubectl edit clusterrole {role}`."),
            )
        })
    }
}

/// The first word of each line and block of a Corefile.
pub fn directives(corefile: &str) -> impl Iterator<Item = &str> {
    let lines = corefile.lines().filter_map(|line| line.split('#').next()).flat_map(|line| line.split(['{', '}']));
    lines.filter_map(|line| line.split_whitespace().next())
}

fn check_corefile(corefile: &str, (first, change): (&Change, &Change)) -> Vec<Finding> {
    let Some(version) = change.addon_version() else { return Vec::new() };
    let directives: BTreeSet<_> = directives(corefile).collect();
    let resource = change.resource();

    // If a version without the directive runs already, the word is another plugin's.
    let crosses = |since| !is_at_least(&first.before().as_str().into(), since) && is_at_least(version, since);
    let removed =
        REMOVED.iter().filter(|(word, since)| directives.contains(word) && crosses(since)).map(|(word, _)| {
            let message = format!("The Corefile has `{word}`, with which CoreDNS {version} does not start.");
            Code::CorefileIncompatible.blocker(&resource, message, "Remove it from the ConfigMap kube-system/coredns.")
        });
    // A self-managed Deployment keeps its probe.
    let lacks_ready = matches!(change, Change::Addon(_)) && probes_ready(version) && !directives.contains("ready");
    let ready = lacks_ready.then(|| {
        let message = format!(
            "{resource} {version} probes the `ready` plugin, which the Corefile lacks, so no pod would become ready."
        );
        let remedy =
            "Add `ready` to the Corefile's main server block, and to the add-on's configuration if that holds it.";
        // An imported file may have it.
        Code::CorefileIncompatible.finding(
            Severity::blocker_if(!directives.contains("import")),
            &resource,
            message,
            remedy,
        )
    });
    removed.chain(ready).collect()
}
