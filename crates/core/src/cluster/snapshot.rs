//! One reading of the whole cluster.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::{
    Addon, Cluster, Lifecycle, Node, NodePool, NodePools, NodeState, Nodegroup, Pool, Resource, ScalingGroup,
    SelfManaged, Status, SystemWorkload, Tags, UpdateConfig, Workload,
};
use crate::base::{AddonName, GroupName, InstanceId, Minor};

#[derive(Clone, Debug)]
pub struct Snapshot {
    pub cluster: Cluster,
    pub addons: Vec<Addon>,
    pub groups: Vec<Nodegroup>,
    pub nodes: Vec<Node>,
    pub workloads: Vec<Workload>,
    pub pools: NodePools,
}

impl Snapshot {
    pub(crate) fn has_dead_workload(&self, addon: &AddonName) -> bool {
        self.workloads.iter().any(|it| it.id.addon() == *addon && it.is_dead())
    }

    pub fn addon(&self, name: &AddonName) -> Option<&Addon> {
        self.addons.iter().find(|addon| addon.name == *name)
    }

    pub fn group(&self, name: &GroupName) -> Option<&Nodegroup> {
        self.groups.iter().find(|group| group.name == *name)
    }

    pub fn workload(&self, id: SystemWorkload) -> Option<&Workload> {
        self.workloads.iter().find(|workload| workload.id == id)
    }

    pub fn tags(&self, resource: &Resource) -> Option<&Tags> {
        match resource {
            Resource::ControlPlane => Some(&self.cluster.tags),
            Resource::Addon(name) => self.addon(name).map(|addon| &addon.tags),
            Resource::Nodegroup(name) => self.group(name).map(|group| &group.tags),
            Resource::Workload(_) | Resource::Pool(_) | Resource::Canary(_) => None,
        }
    }

    /// The workload, unless an EKS add-on manages it.
    pub fn self_managed(&self, id: SystemWorkload) -> Option<&Workload> {
        if self.addon(&id.addon()).is_some() { None } else { self.workload(id) }
    }

    /// Whether kube-proxy or the like is self-managed and deployed by a tool, which alone may change it.
    pub(crate) fn is_kept_by_tool(&self, id: SystemWorkload) -> bool {
        self.self_managed(id).is_some_and(|workload| workload.managed_by.is_some())
    }

    /// The Kubernetes version that kube-proxy is set to.
    pub(crate) fn kube_proxy_minor(&self) -> Option<Minor> {
        let id = SystemWorkload::KubeProxy;
        self.addon(&id.addon()).map(|addon| &addon.version).or_else(|| self.workload(id)?.image.tag.as_ref())?.minor()
    }

    /// Those whose kubelet's version counts.
    pub(crate) fn lasting_nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.may_stay())
    }

    /// The group's nodes, without those on their way out.
    pub(crate) fn nodes_of<'a>(&'a self, group: &'a GroupName) -> impl Iterator<Item = &'a Node> {
        self.staying_nodes().filter(move |node| node.group.as_ref() == Some(group))
    }

    /// Karpenter's and Auto Mode's, with those that are empty.
    pub(crate) fn karpenter_pools(&self) -> BTreeSet<Pool> {
        let with_nodes = self.nodes.iter().filter_map(|node| node.pool.clone()).filter(|pool| *pool != Pool::Fargate);
        let mut pools: BTreeSet<_> = with_nodes.collect();
        let names: BTreeSet<_> = pools.iter().map(Pool::name).collect();
        pools.extend(self.pools.all.iter().filter(|pool| !names.contains(&pool.name)).map(NodePool::id));
        pools
    }

    pub(crate) fn nodes_in<'a>(&'a self, pool: &'a Pool) -> impl Iterator<Item = &'a Node> + Clone {
        self.nodes.iter().filter(move |node| node.may_stay() && node.pool.as_ref() == Some(pool))
    }

    /// A drained node's object goes within minutes. One that lingers is simply down, and its pods with it.
    pub fn count_lingering_nodes_as_down(&mut self, now: Timestamp) {
        let lingers = |since| now.duration_since(since) > SignedDuration::from_mins(30);
        let lingering = self.nodes.iter_mut().filter(|node| node.silent_since.is_some_and(lingers));
        for node in lingering {
            node.state = NodeState::NotReady;
        }
    }

    pub(crate) fn staying_nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.state != NodeState::Leaving)
    }

    /// The instances of the nodes that nobody is known to own.
    pub fn unowned_instances(&self) -> impl Iterator<Item = &InstanceId> {
        self.nodes.iter().filter(|node| node.is_unowned()).filter_map(|node| node.instance.as_ref())
    }

    /// Adds each of `groups` that has nodes here, has no instance in service, or is `named` by a request. A cluster's tag is
    /// found on other machines too.
    pub fn claim(&mut self, groups: Vec<ScalingGroup>, named: &[&GroupName]) {
        let unowned = self.nodes.iter_mut().filter(|node| node.is_unowned());
        let mut unowned: BTreeMap<_, &mut Node> = unowned.filter_map(|it| Some((it.instance.clone()?, it))).collect();
        for group in groups {
            let mut kubelets = BTreeSet::new();
            for member in &group.members {
                if let Some(node) = unowned.remove(&member.id) {
                    node.group = Some(group.name.clone());
                    node.state = if member.is_leaving() { NodeState::Leaving } else { node.state };
                    kubelets.insert(node.kubelet);
                }
            }
            let is_idle = group.members.iter().all(|member| member.lifecycle != Lifecycle::InService);
            let version =
                kubelets.first().copied().or((is_idle || named.contains(&&group.name)).then_some(self.cluster.version));
            self.groups.extend(version.map(|version| Nodegroup {
                name: group.name.clone(),
                arn: group.arn.clone(),
                ami_type: "CUSTOM".into(),
                version,
                release: None,
                status: Status::Active,
                issues: Vec::new(),
                desired_size: group.desired,
                min_size: group.min,
                max_size: group.max,
                update_config: UpdateConfig::of_width(group.batch()),
                instance_types: Vec::new(),
                node_role: None,
                taints: Vec::new(),
                capacity_type: group.capacity_type,
                subnets: group.subnets.clone(),
                launch_template: None,
                auto_scaling_group: Some(group.name.to_string()),
                labels: Tags::new(),
                tags: group.tags.clone(),
                self_managed: Some(Box::new(SelfManaged { group, has_stragglers: false })),
            }));
        }
    }
}
