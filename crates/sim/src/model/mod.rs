//! The live state of everything that is simulated.

mod addons;
mod affinity;
mod build;
mod capacity;
mod cluster;
mod defaults;
mod drains;
mod ec2;
mod faults;
mod group_config;
pub(crate) mod iam;
mod images;
mod insights;
mod karpenter;
mod listings;
mod nodes;
mod objects;
mod pdbs;
mod pods;
mod pools;
mod region;
mod relay;
mod scaling;
mod scaling_activities;
mod selection;
mod services;
pub(crate) mod stacks;
mod updates;
mod user_data;
mod workloads;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

pub(crate) use self::{
    addons::{digest_of, repository_uri},
    capacity::{Machine, vcpus_of},
    cluster::{LiveCluster, Writer},
    drains::EXCLUDED,
    ec2::{Instance, InstanceState, drop_snapshots},
    images::{Parameter, release_rank},
    karpenter::{DriftedNode, KarpenterEvent, is_undisturbed},
    nodes::{group_of, is_ready, kubelet_of},
    objects::{Key, Lists, merge},
    pools::{compute_type, pool_of},
    region::{AlarmChange, Region},
    relay::{RelayCall, RelayCode, Relays},
    scaling::{NodeLoss, instance_of},
    selection::ClusterId,
    updates::{Goal, STATUS_LAG_SECONDS, Update, UpdateStatus},
    workloads::{Health, containers, split_image},
};
use self::{faults::Past, iam::Grants, objects::Objects, selection::Unselected};
use crate::{
    base::{CallCount, Exchange, HookInvocation, Minor, Notice, Role, Violation, Write, to_json},
    scenario::{Fault, Scenario, join_clusters},
};

/// Its `scenario`, `faults`, `region`, `cluster`, `grants`, `pasts` and `agenda` are those of the selected cluster.
pub(crate) struct World {
    /// The input, which nothing changes.
    pub(crate) scenario: Arc<Scenario>,
    /// The scenario's, as far as they have not been spent.
    pub(crate) faults: Vec<Fault>,
    pub(crate) region: Region,
    pub(crate) cluster: LiveCluster,
    unselected: Vec<Unselected>,
    other_regions: Vec<Region>,
    /// Virtual seconds since the scenario's `now`.
    pub(crate) second: u64,
    pub(crate) audience: Audience,
    pub(crate) sessions: BTreeMap<String, Session>,
    pub(crate) bucket: BTreeMap<String, bytes::Bytes>,
    pub(crate) executions: BTreeMap<String, ExecutionStatus>,
    /// What Step Functions has been told, for the runner to act on.
    pub(crate) orders: Vec<Order>,
    /// The tokens of the tasks that are waiting.
    pub(crate) task_tokens: BTreeSet<String>,
    pub(crate) notices: Vec<Notice>,
    pub(crate) bus: Vec<Value>,
    pub(crate) hook_invocations: Vec<HookInvocation>,
    pub(crate) relays: Relays,
    /// By action.
    pub(crate) calls: BTreeMap<String, CallCount>,
    pub(crate) grants: Grants,
    /// The function that is being invoked.
    pub(crate) function: Option<String>,
    /// The run on whose behalf a function is being invoked.
    pub(crate) acting: Option<Acting>,
    /// Whether that function has died, so that nothing more of it may have any effect.
    pub(crate) is_killed: bool,
    /// The last second in which a read was stale.
    pub(crate) last_stale_read: Option<u64>,
    /// Every call with its reply, while someone listens.
    pub(crate) traffic: Option<Vec<Exchange>>,
    pub(crate) writes: Vec<Write>,
    pub(crate) violations: Vec<Violation>,
    pub(crate) losses: Vec<NodeLoss>,
    pub(crate) random: fastrand::Rng,
    pub(crate) pasts: Vec<Past>,
    pub(crate) agenda: BTreeMap<(u64, u64), Event>,
    pub(crate) serial: u64,
}

/// Whom the simulator answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Audience {
    /// The product's functions and the roles that they assume.
    Product,
    /// Any credentials too, as an administrator's.
    Anyone,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Upgrade {
    pub(crate) from: Minor,
    pub(crate) finished: u64,
}

/// Credentials that STS has issued, by access key id.
#[derive(Clone, Debug)]
pub(crate) struct Session {
    pub(crate) role: Role,
    pub(crate) account: String,
    pub(crate) secret: String,
    pub(crate) issued: u64,
    pub(crate) expires: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct ExecutionStatus {
    pub(crate) machine: String,
    pub(crate) status: &'static str,
    pub(crate) started: u64,
    pub(crate) stopped: Option<u64>,
    pub(crate) input: Value,
    /// The input as it was sent, which can say more than its JSON value.
    pub(crate) text: String,
    pub(crate) redrives: u32,
    /// Its output, or its error and its cause, as DescribeExecution gives them.
    pub(crate) ending: Value,
}

impl ExecutionStatus {
    pub(crate) fn running(machine: String, input: Value, started: u64) -> Self {
        Self {
            machine,
            status: "RUNNING",
            started,
            stopped: None,
            text: input.to_string(),
            redrives: 0,
            input,
            ending: Value::Null,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Order {
    /// The execution with this ARN, which is on record already.
    Start(String),
    Wake {
        token: String,
        output: Value,
    },
}

#[derive(Clone, Debug)]
pub(crate) struct Acting {
    pub(crate) execution: String,
    pub(crate) request: Value,
}

#[derive(Clone, Debug)]
pub(crate) enum Event {
    /// The update at this index makes its next move.
    Update(usize),
    Instance(usize),
    /// The stack update of the change set at this index makes its next move.
    ChangeSet(usize),
    /// What this stack was busy with when the scenario began ends.
    StackSettles(String),
    /// That instance of that self-managed group leaves that state, if it is still in it.
    Member(String, String, &'static str),
    /// The group's scaling policy has seen its spare capacity for long enough.
    PolicyActs(String),
    /// A node of this managed group, which has been given a larger size.
    NodeBoots(String),
    /// It has been up for long enough for Cluster Autoscaler to judge it.
    Unneeded(String, String),
    Karpenter(KarpenterEvent),
    FargateBoots(Key),
    /// The namespace controller gets to the pods of this terminating namespace.
    NamespaceEmpties(String),
    InsightsRefreshed,
    /// The add-on whose update EKS gave up on becomes healthy.
    AddonArrives(String),
    OutsideApply(Value),
    OutsideDelete(Key),
    /// A node of this group, for so many seconds.
    NodeDies(String, u32),
    NodeIsReplaced(Key),
    AlarmChanges(String, Option<String>),
    ParameterChanges(String, String),
    GroupScales(String, u8),
    OutsideCall {
        action: String,
        input: Value,
    },
}

impl World {
    pub(crate) fn time(&self, second: u64) -> Timestamp {
        let elapsed = SignedDuration::from_secs(second.try_into().unwrap_or(i64::MAX));
        self.scenario.now.checked_add(elapsed).unwrap_or(Timestamp::MAX)
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.time(self.second)
    }

    /// `days` before the scenario began.
    pub(crate) fn days_ago(&self, days: i64) -> Timestamp {
        self.scenario.now.checked_sub(SignedDuration::from_hours(24 * days)).unwrap_or(Timestamp::MIN)
    }

    /// A number that nothing else has had.
    pub(crate) fn serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub(crate) fn schedule(&mut self, delay: u32, event: Event) {
        let order = self.serial();
        self.agenda.insert((self.second + u64::from(delay), order), event);
    }

    pub(crate) fn has_fault(&self, test: impl Fn(&Fault) -> bool) -> bool {
        self.faults.iter().any(test)
    }

    /// How many API servers there are. While one lags, it is number 0.
    pub(crate) fn api_servers(&self) -> u8 {
        self.staleness().map_or(2, |(servers, _)| servers)
    }

    fn staleness(&self) -> Option<(u8, u32)> {
        self.faults.iter().find_map(|fault| match fault {
            Fault::StaleApiServer { servers, seconds } => Some((servers.get(), *seconds)),
            _ => None,
        })
    }

    pub(crate) fn version_of_server(&self, server: u8) -> Minor {
        let is_stale = |upgrade: &Upgrade| {
            server == 0
                && self.staleness().is_some_and(|(_, seconds)| self.second < upgrade.finished + u64::from(seconds))
        };
        self.cluster.last_upgrade.filter(is_stale).map_or(self.cluster.control_plane.version, |upgrade| upgrade.from)
    }

    /// The most items that a page may hold, given the service's own limit.
    pub(crate) fn page_size(&self, limit: usize) -> usize {
        let sizes = self.faults.iter().filter_map(|fault| match fault {
            Fault::PageSize(size) => Some(usize::from(size.get())),
            _ => None,
        });
        sizes.fold(limit.max(1), usize::min)
    }

    pub(crate) fn note_write(&mut self, action: &str, input: Value, accepted: bool) {
        let (second, cluster) = (self.second, self.scenario.cluster_arn());
        self.writes.push(Write { second, cluster, action: action.to_owned(), input, accepted });
    }

    /// The present state, as a scenario.
    pub(crate) fn export(&mut self) -> Value {
        if self.unselected.is_empty() {
            return self.export_selected();
        }
        join_clusters(self.with_each_cluster(|world| world.export_selected()))
    }

    fn export_selected(&self) -> Value {
        let kubernetes = self.cluster.objects.all().map(|(key, object)| self.with_status(key, object)).collect();
        let parameters = self
            .scenario
            .parameters
            .clone()
            .into_iter()
            .chain(self.parameters_in_use())
            .chain(self.published_versions())
            .collect();
        to_json(&Scenario {
            now: self.now(),
            deliveries: Vec::new(),
            people: self.scenario.people.iter().filter(|it| it.request.is_none()).cloned().collect(),
            then_run_again: false,
            kubernetes,
            parameters,
            faults: self.faults.clone(),
            cluster: self.cluster.control_plane.clone(),
            nodegroups: self.cluster.nodegroups.clone(),
            addons: self.cluster.addons.clone(),
            insights: self.cluster.insights.clone(),
            cluster_versions: self.region.cluster_versions.clone(),
            addon_versions: self.region.addon_versions.clone(),
            images: self.region.images.clone(),
            launch_template_versions: self.region.launch_template_versions.clone(),
            subnets: self.region.subnets.clone(),
            alarms: self.region.alarms.clone(),
            auto_scaling_groups: self
                .region
                .auto_scaling_groups
                .iter()
                .filter(|it| self.scenario.has_scaling_group(&it.name))
                .cloned()
                .collect(),
            stacks: self.region.stacks.iter().filter(|it| self.scenario.has_stack(&it.stack_name)).cloned().collect(),
            ..Scenario::clone(&self.scenario)
        })
    }
}

#[derive(Clone)]
pub(crate) struct Shared(pub(crate) Arc<Mutex<World>>);

impl Shared {
    pub(crate) fn lock(&self) -> MutexGuard<'_, World> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
