//! One invocation's access to a cluster, through the reader or the operator role.

use std::{
    collections::BTreeMap,
    ops::{ControlFlow, Deref},
    sync::{Arc, OnceLock},
};

use aws_types::SdkConfig;
use futures_util::try_join;
use jiff::Timestamp;
use stepup_aws::{Account, Eks, EksOperator};
use stepup_core::{
    base::{AmiId, Class, Direction, GroupName, Minor, Outcome, Result, text::fingerprint},
    change::MoveEnd,
    cluster::{
        Addon, Catalogue, Cluster, Endpoint, Exposure, ImageSource, Node, NodeClass, NodePools, Nodegroup, Pin,
        Resource, Snapshot, SystemWorkload, Update, UpdateConfig, UpdateResponse, UpdateStatus, Workload, WorkloadTags,
        control_plane_parameter, versions_path,
    },
    execute::{control_plane, tracking::LiveResource},
    planner::workloads::candidate_tags,
    request::{Controls, Request, parse_policy, policy_parameter, relay_in},
    rollout::{agreement::Round, group_move::LiveGroup},
    state::{Ending, Journal, Run},
};
use stepup_kube::{Kube, Relay};

pub struct Access {
    pub account: Account,
    pub eks: Eks,
    shared_kube: OnceLock<Kube>,
    uses_relay: bool,
}

/// The reader's access, and the calls that change things.
pub struct Operator {
    access: Access,
    pub updates: EksOperator,
}

impl Operator {
    pub(crate) fn new(access: Access) -> Self {
        Self { updates: EksOperator(access.eks.clone()), access }
    }

    /// Asks EKS for a group's own `config` again. Anything but its acceptance is an error.
    pub async fn return_width(&self, run: &Run, group: &GroupName, config: UpdateConfig, now: Timestamp) -> Result<()> {
        let token = fingerprint(&format!("{}\n{group}\n{now}", run.root.execution)).into();
        match self.updates.set_width(group, config, &token).await? {
            UpdateResponse::Accepted(_) => Ok(()),
            UpdateResponse::Busy(why) => Err(Class::Transient.error(why)),
            UpdateResponse::BadParameter(why) | UpdateResponse::Refused(why) => Err(Class::Refused.error(why)),
        }
    }

    pub async fn set_pin(&self, kube: &Kube, class: &NodeClass, pin: &Pin) -> Result<()> {
        match pin {
            Pin::Alias(alias) => kube.pin_alias(class, alias).await,
            Pin::Ids(ids) => kube.pin_ids(class, ids).await,
            Pin::Parameters(values) => {
                let values = values.iter().map(|(name, id)| (name.clone(), id.to_string())).collect();
                self.account.put_parameters(&values).await
            }
        }
    }
}

impl Deref for Operator {
    type Target = Access;

    fn deref(&self) -> &Access {
        &self.access
    }
}

/// A resource that EKS updates, as it is now.
pub enum Found {
    ControlPlane(Minor),
    Addon(Addon),
    Nodegroup(Box<Nodegroup>, Vec<Node>),
    Gone,
}

impl Found {
    pub fn subject(&self) -> LiveResource<'_> {
        match self {
            Self::ControlPlane(version) => LiveResource::ControlPlane(*version),
            Self::Addon(addon) => LiveResource::Addon(addon),
            Self::Nodegroup(group, nodes) => LiveResource::Nodegroup(group, nodes),
            Self::Gone => LiveResource::Gone,
        }
    }
}

impl Access {
    pub(crate) async fn assume(own: &SdkConfig, role_name: &str, run: &Run) -> Result<Self> {
        Account::assume(own, run.cluster()?, role_name, &run.root.execution).await.map(Self::new)
    }

    pub fn new(account: Account) -> Self {
        Self { eks: account.eks(), account, shared_kube: OnceLock::new(), uses_relay: true }
    }

    /// For someone who reaches the endpoint by themselves, and need not be able to read the cluster's policy.
    pub fn direct(account: Account) -> Self {
        Self { uses_relay: false, ..Self::new(account) }
    }

    pub async fn cluster(&self) -> Result<Cluster> {
        self.eks.cluster().await?.ok_or_else(|| Class::Refused.error("the cluster no longer exists"))
    }

    /// Reads the cluster, and stops the run if someone is taking the control plane away from `planned`, or has.
    pub async fn stop_if_control_plane_moved(
        &self,
        run: &mut Run,
        planned: Minor,
        journal: &Journal,
    ) -> Result<Cluster> {
        let (cluster, updates) = self.cluster_and_updates(journal).await?;
        control_plane::stop_if_moved(run, planned, cluster.version, &updates);
        Ok(cluster)
    }

    pub async fn cluster_and_updates(&self, journal: &Journal) -> Result<(Cluster, Vec<Update>)> {
        // Updates first: one that ends between the two reads then shows in at least one of them.
        let updates = self.eks.updates(&Resource::ControlPlane, &journal.past_updates).await?;
        Ok((self.cluster().await?, updates))
    }

    /// Stops an upgrade if someone else has rolled the control plane back, or is doing so.
    pub async fn stop_if_rolled_back(&self, run: &mut Run, direction: Direction, journal: &Journal) -> Result<()> {
        let updates = self.eks.updates(&Resource::ControlPlane, &journal.past_updates).await?;
        control_plane::stop_if_rolled_back(run, direction, &updates);
        Ok(())
    }

    /// The stricter of the request's and the cluster's policy's. A policy that cannot be used ends the run.
    pub async fn controls(&self, request: &Request) -> Result<ControlFlow<Ending, Controls>> {
        let (name, mut controls) = (policy_parameter(&request.cluster), request.controls.clone());
        if let Some(text) = self.account.parameter(&name).await? {
            match parse_policy(&name, &text) {
                Ok(policy) if let Some(objection) = policy.objection_to(&controls) => {
                    return Ok(ControlFlow::Break(Ending { outcome: Outcome::Blocked, findings: vec![objection] }));
                }
                Ok(policy) => controls = controls.and(policy),
                Err(findings) => return Ok(ControlFlow::Break(Ending { outcome: Outcome::Blocked, findings })),
            }
        }
        Ok(ControlFlow::Continue(controls.going(request.direction)))
    }

    /// Terraform may be reading such versions, so no run may leave them stale, whatever its request says.
    pub async fn has_published(&self) -> Result<bool> {
        Ok(self.account.parameter(&control_plane_parameter(self.account.cluster())).await?.is_some())
    }

    /// Reads the endpoint and the CA afresh, since both can change during an upgrade.
    pub async fn kube(&self) -> Result<Kube> {
        self.connect(&self.cluster().await?).await
    }

    /// One client for all the reads of a look at `cluster`, which spares each of them a TLS handshake.
    pub async fn kube_of(&self, cluster: &Cluster) -> Result<Kube> {
        if let Some(kube) = self.shared_kube.get() {
            return Ok(kube.clone());
        }
        let kube = self.connect(cluster).await?;
        Ok(self.shared_kube.get_or_init(|| kube).clone())
    }

    async fn connect(&self, cluster: &Cluster) -> Result<Kube> {
        match self.relay(endpoint(cluster)?).await? {
            Some(relay) => Ok(Kube::through(relay)),
            None => Kube::new(endpoint(cluster)?, self.account.kubernetes_token().await?),
        }
    }

    /// The one that the cluster's policy names. An endpoint that is open to all needs none.
    async fn relay(&self, endpoint: &Endpoint) -> Result<Option<Relay>> {
        if endpoint.exposure == Exposure::Public || !self.uses_relay {
            return Ok(None);
        }
        let name = policy_parameter(self.account.cluster());
        let Some(policy) = self.account.parameter(&name).await? else { return Ok(None) };
        let Some(function) = relay_in(&name, &policy)? else { return Ok(None) };
        let function = Arc::new(self.account.relay(function));
        Ok(Some(Relay::new(endpoint, self.account.kubernetes_token().await?, move |payload| {
            let function = Arc::clone(&function);
            Box::pin(async move { function.invoke(payload).await })
        })))
    }

    pub async fn sample_version(&self, planned: Minor) -> Result<Round> {
        let cluster = self.cluster().await?;
        Ok(match self.relay(endpoint(&cluster)?).await? {
            Some(relay) => relay.sample_version(planned).await,
            None => {
                stepup_kube::sample_version(endpoint(&cluster)?, self.account.kubernetes_token().await?, planned).await
            }
        })
    }

    pub async fn snapshot(&self, cluster: Cluster) -> Result<Snapshot> {
        self.snapshot_with(cluster, &[]).await
    }

    /// Also with the `named` self-managed groups, even if none of their instances has joined.
    pub async fn snapshot_with(&self, cluster: Cluster, named: &[&GroupName]) -> Result<Snapshot> {
        let kube = self.kube_of(&cluster).await?;
        // In turn, so that they share one connection.
        let objects = async {
            let mut workloads = Vec::new();
            for id in SystemWorkload::ALL {
                workloads.extend(kube.workload(id).await?);
            }
            Ok((kube.nodes().await?, workloads, self.node_pools(&kube).await?))
        };
        let (addons, groups, (nodes, workloads, pools)) = try_join!(self.eks.addons(), self.eks.nodegroups(), objects)?;
        let mut snapshot = Snapshot { cluster, addons, groups, nodes, workloads, pools };
        snapshot.claim(self.account.auto_scaling().groups(snapshot.unowned_instances().collect()).await?, named);
        Ok(snapshot)
    }

    /// A class whose SSM parameters are all below the cluster's own path counts as pinned to their values.
    pub async fn node_pools(&self, kube: &Kube) -> Result<NodePools> {
        let (mut pools, folder) = (kube.node_pools().await?, format!("{}/", versions_path(self.account.cluster())));
        for class in pools.all.iter_mut().filter_map(|pool| pool.class.as_mut()) {
            let ImageSource::Parameters(names) = &class.source else { continue };
            let mut values = BTreeMap::new();
            for name in names.iter().filter(|name| name.starts_with(&folder)) {
                let value = self.account.parameter(name).await?;
                values.extend(value.and_then(|it| AmiId::parse(it.trim())).map(|id| (name.clone(), id)));
            }
            if values.len() == names.len() {
                class.source = ImageSource::Pinned(Pin::Parameters(values));
            }
        }
        Ok(pools)
    }

    pub async fn find(&self, resource: &Resource) -> Result<Found> {
        Ok(match resource {
            Resource::ControlPlane => Found::ControlPlane(self.cluster().await?.version),
            Resource::Addon(name) => self.eks.addon(name).await?.map_or(Found::Gone, Found::Addon),
            Resource::Nodegroup(name) => match self.eks.nodegroup(name).await? {
                Some(group) => Found::Nodegroup(Box::new(group), self.kube().await?.nodes().await?),
                None => Found::Gone,
            },
            Resource::Workload(_) | Resource::Pool(_) | Resource::Canary(_) => {
                return Err(Class::Unexpected.error(format!("EKS does not update {resource}")));
            }
        })
    }

    /// One of the two groups of a move, unless it has been deleted.
    pub async fn live_group(&self, end: &MoveEnd, nodes: &[Node]) -> Result<Option<LiveGroup>> {
        Ok(if end.is_managed {
            self.eks.nodegroup(&end.name).await?.map(|group| LiveGroup::managed(&group, nodes))
        } else {
            self.account.auto_scaling().group(&end.name).await?.map(|group| LiveGroup::self_managed(&group, nodes))
        })
    }

    pub async fn running_updates(&self, resource: &Resource, journal: &Journal) -> Result<Vec<Update>> {
        let mut updates = self.eks.updates(resource, &journal.past_updates).await?;
        updates.retain(|update| update.status == UpdateStatus::InProgress);
        Ok(updates)
    }

    /// Asks the workload's registries about each build in the catalogues.
    pub async fn survey_tags<'a>(
        &self,
        live: &Workload,
        catalogues: impl IntoIterator<Item = &'a Catalogue>,
    ) -> Result<WorkloadTags> {
        let tags = candidate_tags(live, catalogues);
        let init = match live.init.as_ref().zip(live.id.init_repository()) {
            Some((init, upstream)) => Some(self.account.survey_tags(&init.image, upstream, &tags).await?),
            None => None,
        };
        Ok(WorkloadTags { main: self.account.survey_tags(&live.image, live.id.repository(), &tags).await?, init })
    }
}

fn endpoint(cluster: &Cluster) -> Result<&Endpoint> {
    let missing = || Class::Refused.error(format!("the cluster is {} and has no endpoint", cluster.status));
    cluster.endpoint.as_ref().ok_or_else(missing)
}
