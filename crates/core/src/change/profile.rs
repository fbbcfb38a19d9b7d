//! How long each kind of change takes, and what it must be allowed to do.

use std::fmt;

use jiff::SignedDuration;

use super::{Change, Drift, GroupChange, MoveEnd};
use crate::cluster::{Pin, Pool, SystemWorkload};

const CANARY: SignedDuration = SignedDuration::from_mins(3);

const CONFIG_UPDATE: SignedDuration = SignedDuration::from_secs(30);

const UPDATE_CONFIG: &str = "eks:UpdateNodegroupConfig";
const UPDATE_SCALING_GROUP: &str = "autoscaling:UpdateAutoScalingGroup";

/// The API servers' agreement and the add-ons, which should not be left for the next window.
const AFTER_A_HOP: SignedDuration = SignedDuration::from_mins(4);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Profile {
    /// A typical duration. It paces polls, and no change fails for outlasting it.
    pub expected: SignedDuration,
    /// The typical time that is spent before it starts.
    pub before: SignedDuration,
    /// The typical time of what must follow it in the same window.
    pub after: SignedDuration,
    /// How long a run tracks it before reporting it as still running.
    pub limit: SignedDuration,
    pub iam: Vec<IamAction>,
    pub rbac: Vec<KubernetesWrite>,
}

/// An IAM action that the operator role needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IamAction {
    /// On the resource, unless its stack makes the change.
    Update(&'static str),
    /// On the resource, whoever owns it.
    Always(&'static str),
    /// On its launch template, unless that one's stack makes the change.
    LaunchTemplate(&'static str),
    /// On the group that workloads move into, whoever owns it.
    OnDestination(&'static str),
}

/// A kind of change that a run makes through the Kubernetes API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum KubernetesWrite {
    SetImage(SystemWorkload),
    Cordon,
    Evict,
    MovePin,
}

impl Change {
    /// No arm here is a wildcard, so the compiler asks a new kind of change for all of this.
    pub fn profile(&self) -> Profile {
        let plain = |expected, limit| Profile {
            expected,
            before: SignedDuration::ZERO,
            after: SignedDuration::ZERO,
            limit,
            iam: Vec::new(),
            rbac: Vec::new(),
        };
        let drains = vec![KubernetesWrite::Cordon, KubernetesWrite::Evict];
        match self {
            Self::ControlPlane { from, to } => {
                // An upgrade has been reported to take 47 minutes. In a rollback EKS first gives Auto Mode's nodes 12 hours.
                let limit = SignedDuration::from_hours(if to < from { 15 } else { 3 });
                Profile {
                    after: AFTER_A_HOP,
                    iam: vec![IamAction::Update("eks:UpdateClusterVersion")],
                    ..plain(SignedDuration::from_mins(10), limit)
                }
            }
            Self::Addon(_) => Profile {
                iam: vec![IamAction::Update("eks:UpdateAddon")],
                ..plain(SignedDuration::from_secs(90), SignedDuration::from_hours(1))
            },
            // A rollout that stalls fails long before its limit. Only one that keeps advancing gets there.
            Self::Workload(change) => Profile {
                rbac: vec![KubernetesWrite::SetImage(change.workload)],
                ..plain(SignedDuration::from_secs(90), SignedDuration::from_hours(12))
            },
            Self::Nodegroup(GroupChange { strategy, batches, budget_wait, width, .. }) => {
                // EKS gives each batch 15 minutes to join and 15 to drain.
                let expected = minutes(3, 4, *batches) + times(*budget_wait, *batches);
                let mut roll = plain(expected, minutes(120, 30, *batches));
                if width.is_some() && strategy.is_managed() {
                    (roll.before, roll.iam) = (CONFIG_UPDATE, vec![IamAction::Always(UPDATE_CONFIG)]);
                }
                roll.iam.push(if strategy.is_managed() {
                    IamAction::Update("eks:UpdateNodegroupVersion")
                } else {
                    IamAction::Always(UPDATE_SCALING_GROUP)
                });
                if strategy.uses_launch_template() {
                    roll.before += CANARY;
                    roll.iam.push(IamAction::LaunchTemplate("ec2:CreateLaunchTemplateVersion"));
                    roll.rbac = drains;
                }
                roll
            }
            Self::Move(change) => {
                let expected = minutes(5, 1, change.batches()) + times(change.budget_wait, change.batches());
                let resize = |end: &MoveEnd| if end.is_managed { UPDATE_CONFIG } else { UPDATE_SCALING_GROUP };
                let mut iam =
                    vec![IamAction::Always(resize(&change.from)), IamAction::OnDestination(resize(&change.into))];
                if !change.from.is_managed {
                    iam.extend(["autoscaling:SuspendProcesses", "autoscaling:ResumeProcesses"].map(IamAction::Always));
                }
                Profile { iam, rbac: drains, ..plain(expected, minutes(120, 30, change.batches())) }
            }
            Self::Canary(_) => Profile { rbac: drains, ..plain(CANARY, SignedDuration::from_hours(2)) },
            Self::Pool(change) => {
                let (mut iam, mut rbac) = (Vec::new(), Vec::new());
                if change.pool == Pool::Fargate {
                    rbac.push(KubernetesWrite::Evict);
                }
                if change.drift == Drift::Hold {
                    rbac.push(KubernetesWrite::Cordon);
                }
                match change.pin.as_ref().map(|pin| &pin.to) {
                    Some(Pin::Alias(_) | Pin::Ids(_)) => rbac.push(KubernetesWrite::MovePin),
                    Some(Pin::Parameters(_)) => iam.push(IamAction::Always("ssm:PutParameter")),
                    None => {}
                }
                // A tenth at a time is Karpenter's default.
                Profile { iam, rbac, ..plain(minutes(1, 4, change.nodes.min(10)), minutes(120, 30, change.nodes)) }
            }
        }
    }
}

fn minutes(fixed: i64, each: i64, count: usize) -> SignedDuration {
    SignedDuration::from_mins(fixed) + times(SignedDuration::from_mins(each), count)
}

pub(crate) fn times(each: SignedDuration, count: usize) -> SignedDuration {
    each.saturating_mul(u16::try_from(count).unwrap_or(u16::MAX).into())
}

impl fmt::Display for KubernetesWrite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SetImage(id) => write!(f, "patch {}/{} in kube-system", id.kind(), id.name()),
            Self::Cordon => f.write_str("patch nodes"),
            Self::Evict => f.write_str("evict pods"),
            Self::MovePin => f.write_str("patch EC2NodeClasses"),
        }
    }
}
