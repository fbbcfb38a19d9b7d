//! The versions that a run passes through.

use std::collections::BTreeSet;

use super::pool_options;
use crate::{
    base::{
        AddonName, ClusterArn, Code, Direction, Finding, GroupName, Minor, Outcome,
        text::{quoted, suggestion},
    },
    cluster::{ClusterVersion, LastHop, Mark, Node, Pool, Resource, Snapshot, SystemWorkload},
    request::{Controls, Request, Target, VersionChoice, policy_limit},
    state::{Ending, Journal},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    pub from: Minor,
    pub target: Minor,
}

impl Route {
    /// Holds the request against the cluster. `first_seen` is the control plane's version before the run
    /// followed the updates that were under way.
    pub fn choose(
        request: &Request,
        snapshot: &Snapshot,
        journal: &Journal,
        offered: &[ClusterVersion],
        (first_seen, last_hop): (Minor, Option<LastHop>),
    ) -> Result<Self, Ending> {
        let from = snapshot.cluster.version;
        let is_mid_hop = first_seen != from || lags(request, snapshot);
        let target = match (request.target, request.direction) {
            // So that asking twice finishes one rollback, and does not attempt a second.
            (Target::Previous, _) if last_hop.is_some_and(|hop| hop.direction == Direction::Back) => Ok(from),
            (target, Direction::Back) => target.resolve(from, from, offered).and_then(|target| way_back(from, target)),
            (target, Direction::Up) => target.resolve(from, if is_mid_hop { from } else { from.next() }, offered),
        };
        let mut mistakes = unknown_names(request, snapshot, journal);
        mistakes.extend(pool_options::mistakes(request, snapshot));
        match target {
            Ok(target) if mistakes.is_empty() && (target >= from || request.direction == Direction::Back) => {
                Ok(Self { from, target })
            }
            Ok(target) if mistakes.is_empty() => {
                let warning = Code::TargetBelowCluster.warning(
                    Resource::ControlPlane,
                    format!("The cluster is at {from}, above the target {target}. EKS would take that for a rollback."),
                    format!("Raise `targetVersion`, or use `current` to patch add-ons and nodes at {from}. A rollback needs `rollback: true`."),
                );
                Err(Ending { outcome: Outcome::UpToDate, findings: vec![warning] })
            }
            _ => {
                mistakes.extend(target.err().map(|finding| *finding));
                Err(Ending { outcome: Outcome::Invalid, findings: mistakes })
            }
        }
    }

    pub fn versions(self) -> impl Iterator<Item = Minor> {
        self.from.through(self.target)
    }

    /// Whether `version` is only the start of the way, where nothing moves unless it must.
    pub(super) fn is_departure(self, version: Minor) -> bool {
        version == self.from && self.from != self.target
    }

    /// Lowers a target such as `next` to what the policy allows. One that was named outright is left to be blocked.
    pub fn capped(self, controls: &Controls, asked: Target) -> (Self, Option<Finding>) {
        match controls.highest_version.map(|highest| highest.max(self.from)) {
            Some(target) if self.target > target && !matches!(asked, Target::Exact(_)) => {
                (Self { target, ..self }, Some(policy_limit(Code::info, self.target)))
            }
            _ => (self, None),
        }
    }
}

fn way_back(from: Minor, target: Minor) -> Result<Minor, Box<Finding>> {
    if target == from || target.next() == from {
        return Ok(target);
    }
    let message = format!("The cluster is at {from}, and a rollback goes back one minor, not to {target}.");
    Err(Code::InvalidRequest
        .blocker("request.targetVersion", message, "Write \"previous\", or remove `rollback`.")
        .into())
}

/// Whether something that the run would move is still behind the control plane.
fn lags(request: &Request, snapshot: &Snapshot) -> bool {
    let version = snapshot.cluster.version;
    let group_lags = snapshot.groups.iter().filter(|group| !request.skips(&group.name)).any(|group| {
        let has_old_nodes = snapshot.nodes_of(&group.name).any(|node| node.kubelet < version);
        has_old_nodes || (request.upgrades(&group.name) && group.is_behind(version))
    });
    let id = SystemWorkload::KubeProxy;
    let is_kept = request.addon_version(&id.addon()) == Some(&VersionChoice::Keep) || snapshot.is_kept_by_tool(id);
    let pool_lags = |node: &Node| {
        let moves = |pool: &Pool| snapshot.pools.follows_control_plane(pool) || request.moves_pin(pool);
        node.kubelet < version
            && node.has(Mark::Held)
            && !request.skips_node(node)
            && node.pool.as_ref().is_some_and(moves)
    };
    group_lags
        || snapshot.lasting_nodes().any(pool_lags)
        || (!is_kept && snapshot.kube_proxy_minor().is_some_and(|minor| minor < version))
}

/// `neighbours` are the clusters that the account does have in that region, if they could be listed.
pub fn unknown_cluster(ClusterArn { name, location }: &ClusterArn, neighbours: Option<&[String]>) -> Finding {
    let message = format!("Account {} has no cluster \"{name}\" in {}.", location.account, location.region);
    let neighbours: Vec<_> = neighbours.into_iter().flatten().map(String::as_str).collect();
    let check = "Check `cluster`, `region` and `account`.";
    let remedy =
        if neighbours.is_empty() { check.to_owned() } else { format!("{} {check}", suggestion(name, &neighbours)) };
    Code::UnknownCluster.blocker("request.cluster", message, remedy)
}

fn unknown_names(request: &Request, snapshot: &Snapshot, journal: &Journal) -> Vec<Finding> {
    let unknown = |code: Code, key: &str, noun: &str, name: &str, known: &[&str]| {
        let message = format!("Cluster {} has no {noun} {}.", request.cluster.name, quoted(name));
        // The CNI's DaemonSet is better known than its add-on.
        let meant = if key == "addons" && name.eq_ignore_ascii_case("aws-node") { "vpc-cni" } else { name };
        (!known.contains(&name)).then(|| code.blocker(format!("request.{key}"), message, suggestion(meant, known)))
    };
    let pools: Vec<_> = snapshot.karpenter_pools().iter().map(Pool::name).collect();
    // Fargate's nodes come and go with its pods, so its name is always good.
    let groups = snapshot.groups.iter().map(|group| group.name.clone()).chain([Pool::Fargate.name()]);
    let groups: BTreeSet<_> = groups.chain(pools.clone()).collect();
    let groups: Vec<_> = groups.iter().map(GroupName::as_str).collect();
    let pools: Vec<_> = pools.iter().map(GroupName::as_str).collect();
    let self_managed = SystemWorkload::ALL.into_iter().filter_map(|id| Some(snapshot.self_managed(id)?.id.addon()));
    let addons: Vec<_> = snapshot.addons.iter().map(|addon| addon.name.clone()).chain(self_managed).collect();
    let addons: Vec<_> = addons.iter().map(AddonName::as_str).collect();

    // A group that a run has emptied may have been deleted since, or had only its nodes to be found by.
    let was_emptied = |name: &GroupName| {
        let mut history = journal.history(Resource::Nodegroup(name.clone()));
        request.drain_into(name).is_some() && history.any(|entry| entry.change.group_move().is_some())
    };
    // The name may be right. It alone proves nothing, since another cluster's group could have it.
    let with_the_tag = |finding: Finding| {
        let tag = format!("kubernetes.io/cluster/{}=owned", request.cluster.name);
        let remedy = format!("{} An Auto Scaling group that has no nodes needs the tag `{tag}`.", finding.remedy);
        Finding { remedy, ..finding }
    };
    let named_groups = request.nodegroups.named.keys().filter(|name| !was_emptied(name)).map(GroupName::as_str);
    let named_pools = request.nodepools.named.keys().map(GroupName::as_str);
    let named_addons = request.addons.named.keys().map(AddonName::as_str);
    named_groups
        .filter_map(|name| unknown(Code::UnknownNodegroup, "nodegroups", "node group or pool", name, &groups))
        .map(with_the_tag)
        .chain(named_pools.filter_map(|name| unknown(Code::UnknownNodegroup, "nodepools", "NodePool", name, &pools)))
        .chain(named_addons.filter_map(|name| unknown(Code::UnknownAddon, "addons", "add-on", name, &addons)))
        .collect()
}
