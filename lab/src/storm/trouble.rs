//! What goes wrong while a generated cluster is upgraded.

use serde_json::{Value, json};

use super::{
    Dice,
    cluster::{Cluster, Image, Minor, Owner},
};

/// The unverified facts that are either so or not.
const READINGS: [(&str, u32); 13] = [
    ("ignoreTokens", 2),
    ("strictNodeLag", 2),
    ("staleGroupVersion", 2),
    ("dropsConfiguration", 2),
    ("leavesNodesMixed", 2),
    ("strayPod", 2),
    ("omittedVersionIsGroups", 2),
    ("appliesConflictMode", 2),
    ("datedImagesAsJson", 2),
    // These can end an upgrade for good, and would otherwise hide all that comes later.
    ("manglesTemplates", 8),
    ("resetsDesiredSize", 8),
    ("refusesJumps", 8),
    ("refusesVersionWithRelease", 8),
];

const WRITES: [&str; 17] = [
    "autoscaling:UpdateAutoScalingGroup",
    "autoscaling:TerminateInstanceInAutoScalingGroup",
    "autoscaling:SuspendProcesses",
    "autoscaling:ResumeProcesses",
    "eks:UpdateClusterVersion",
    "eks:UpdateAddon",
    "eks:UpdateNodegroupVersion",
    "kubernetes:patch",
    "kubernetes:create",
    "ec2:RunInstances",
    "ec2:TerminateInstances",
    "ec2:CreateLaunchTemplateVersion",
    "cloudformation:CreateChangeSet",
    "cloudformation:ExecuteChangeSet",
    "eks:StartInsightsRefresh",
    "s3:DeleteObject",
    "sns:Publish",
];

const EVENTUALLY_CONSISTENT: [&str; 9] = [
    "eks:DescribeCluster",
    "eks:DescribeNodegroup",
    "eks:DescribeAddon",
    "eks:DescribeUpdate",
    "eks:ListUpdates",
    "ec2:DescribeInstances",
    "ec2:DescribeLaunchTemplateVersions",
    "autoscaling:DescribeAutoScalingGroups",
    "states:DescribeExecution",
];

/// What nearly every step calls.
const ROUTINE: [&str; 8] = [
    "s3:PutObject",
    "s3:PutObject",
    "s3:GetObject",
    "sts:AssumeRole",
    "kubernetes:get",
    "kubernetes:list",
    "cloudformation:DescribeStacks",
    "cloudformation:DescribeChangeSet",
];

/// Long after the upgrade has ended, however it did.
pub(super) const ROLLBACK_SECOND: u32 = 3 * 86_400;

pub(super) struct Trouble {
    pub(super) faults: Vec<Value>,
    /// When an event with that id starts a run.
    pub(super) runs: Vec<(u32, u32)>,
    pub(super) aborts: Vec<u32>,
    /// Whether retries can outlast it all, so that the first run must finish.
    pub(super) is_mild: bool,
}

impl Trouble {
    pub(super) fn roll(cluster: &Cluster, dice: &mut Dice) -> Self {
        let mut trouble = Self {
            faults: circumstances(cluster, dice),
            runs: vec![(0, 0)],
            aborts: Vec::new(),
            is_mild: !cluster.goes_back && dice.one_in(3),
        };
        trouble.faults.extend((0..dice.within(2..=10)).map(|_| hiccup(dice)));
        trouble.runs.extend(dice.one_in(4).then(|| (dice.within(0..=600), 0)));
        if !trouble.is_mild {
            (1..=dice.within(1..=4)).for_each(|index| trouble.add_blow(index, cluster, dice));
        }
        trouble
    }

    fn add_blow(&mut self, index: u32, cluster: &Cluster, dice: &mut Dice) {
        let second = dice.within(0..=cluster.hops() * 1_100);
        match dice.within(0..=9) {
            0..=2 => {
                self.aborts.push(second);
                self.runs.extend(dice.one_in(2).then(|| (second + dice.within(1..=500), index)));
            }
            3 => self.runs.push((second, index)),
            4 => {
                let (action, after) = call(dice);
                self.faults.push(json!({"error": {"action": action, "code": passing_error(action, dice), "after": after, "times": dice.within(40..=150)}}));
            }
            5 => {
                let groups = cluster.groups.iter().map(|group| group.name.as_str());
                let all = groups.chain(cluster.addons.iter().map(|addon| addon.name)).map(Some).chain([None]);
                self.faults.push(json!({"updateFails": {"of": dice.among(all).flatten(), "code": "Unknown", "message": "Simulated fault"}}));
            }
            6 => self.faults.push(
                json!({"taskFails": {"error": "Runtime.OutOfMemory", "after": dice.within(0..=cluster.hops() * 45)}}),
            ),
            7 if cluster.groups.iter().any(|group| group.is_self_managed) => self.faults.push(json!({"duds": 1})),
            // The journal cannot take back what it never saw.
            _ if cluster.goes_back => self.aborts.push(ROLLBACK_SECOND + second),
            _ => self.faults.extend(meddling(second, cluster, dice)),
        }
    }
}

/// How this account and its AWS are, from start to end.
fn circumstances(cluster: &Cluster, dice: &mut Dice) -> Vec<Value> {
    let mut faults: Vec<_> =
        READINGS.iter().filter(|(_, odds)| dice.one_in(*odds)).map(|(it, _)| json!({*it: true})).collect();
    // Under both, EKS would refuse every hop of a cluster with a custom group, whoever asked.
    if faults.iter().any(|it| it["strictNodeLag"] == true) {
        faults.retain(|it| it.get("staleGroupVersion").is_none());
    }
    let bad_image = Image::Ubuntu.id(Minor(dice.within(cluster.version.0 + 1..=cluster.target.0)), 1);
    let others = [
        (2, json!({"staleApiServer": {"servers": dice.within(2..=3), "seconds": dice.within(30..=240)}})),
        (8, json!({"error": {"action": "ecr:BatchGetImage", "code": "AccessDeniedException", "times": 100_000}})),
        (8, json!({"pageSize": dice.within(1..=5)})),
        (6, json!({"neverJoins": {"image": bad_image}})),
    ];
    faults.extend(others.into_iter().filter(|(odds, _)| dice.one_in(*odds)).map(|(_, fault)| fault));
    faults
}

/// An action, and a number of its calls that a run is likely to get past.
fn call(dice: &mut Dice) -> (&'static str, u32) {
    match dice.within(0..=3) {
        0 | 1 => (dice.pick(WRITES), dice.pick([0, 0, 0, 1, 1, 2, 3])),
        2 => (dice.pick(ROUTINE), dice.within(0..=50)),
        _ => (dice.pick(EVENTUALLY_CONSISTENT), dice.within(0..=15)),
    }
}

/// Throttling or a 5xx, by that service's name for it.
fn passing_error(action: &str, dice: &mut Dice) -> &'static str {
    dice.pick(match action.split(':').next() {
        Some("kubernetes") => ["TooManyRequests", "InternalError"],
        Some("eks") => ["ThrottlingException", "ServerException"],
        Some("s3") => ["SlowDown", "InternalError"],
        Some("ec2") => ["RequestLimitExceeded", "InternalError"],
        _ => ["Throttling", "InternalFailure"],
    })
}

fn hiccup(dice: &mut Dice) -> Value {
    let ((action, after), times) = (call(dice), dice.within(1..=3));
    match dice.within(0..=9) {
        0 | 1 => {
            json!({"error": {"action": action, "code": passing_error(action, dice), "after": after, "times": times}})
        }
        // The first plan gives a Kubernetes API that drops its connections only three more tries.
        2 | 3 if !action.starts_with("kubernetes:") || action == "kubernetes:patch" => {
            json!({"lostReply": {"action": action, "times": times}})
        }
        2..=5 => json!({"killed": {"action": action, "after": after}}),
        6 => {
            json!({"runsTwice": {"function": dice.pick(stepup_cli::FUNCTIONS).0, "after": dice.pick([0, 0, 1, 4]), "times": dice.pick([1, 100])}})
        }
        7 | 8 => {
            json!({"staleRead": {"action": dice.pick(EVENTUALLY_CONSISTENT), "seconds": dice.within(2..=30), "after": dice.within(0..=3), "times": dice.within(1..=6)}})
        }
        _ => {
            json!({"runsTwice": {"function": dice.pick(["trigger-update", "update-addon", "update-nodegroup"]), "times": 100}})
        }
    }
}

/// A person at the console. What a stack owns they leave alone, since such drift rightly blocks every later run.
fn meddling(second: u32, cluster: &Cluster, dice: &mut Dice) -> Option<Value> {
    let call = |action: &str, input| json!({"outsideCall": {"second": second, "action": action, "input": input}});
    let group = dice.among(&cluster.groups)?;
    match dice.within(0..=4) {
        // With an older group, or a further hop, they could break version skew by themselves.
        0 if cluster.owner != Owner::Platform => {
            let oldest = cluster.groups.iter().map(|group| group.version).min()?;
            let version = Minor(dice.within(cluster.version.0 + 1..=cluster.target.0.min(oldest.0 + 3)));
            Some(call("eks:UpdateClusterVersion", json!({"name": "shop", "version": version.to_string()})))
        }
        1 if group.owner == Owner::Nobody && !group.is_custom() => {
            Some(call("eks:UpdateNodegroupVersion", json!({"clusterName": "shop", "nodegroupName": group.name})))
        }
        2 => dice.among(cluster.addons.iter().filter(|addon| addon.owner == Owner::Nobody)).map(|addon| {
            call(
                "eks:UpdateAddon",
                json!({"clusterName": "shop", "addonName": addon.name, "resolveConflicts": "PRESERVE"}),
            )
        }),
        3 => {
            let template =
                json!({"metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": second.to_string()}}});
            let (kind, name) =
                dice.pick([("DaemonSet", "kube-proxy"), ("DaemonSet", "aws-node"), ("Deployment", "coredns")]);
            let manifest = json!({"kind": kind, "metadata": {"name": name, "namespace": "kube-system"}, "spec": {"template": template}});
            Some(json!({"outsideApply": {"second": second, "manifest": manifest}}))
        }
        _ => Some(json!({"groupScales": {"second": second, "name": group.name, "desiredSize": dice.within(2..=5)}})),
    }
}
