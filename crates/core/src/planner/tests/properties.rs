//! Whatever the cluster and the request, a plan keeps the skew rules and ends at the target.
//!
//! The rules are written out again here in plain numbers, so that they share nothing with the planner.

use std::collections::BTreeMap;

use proptest::{collection::vec, prelude::*};
use serde_json::{Value, json};

use super::Case;
use crate::{
    base::{AddonVersion, Minor},
    change::Change,
    cluster::{Node, PodState, SystemWorkload, TagSurvey},
    fixtures,
    fixtures::AL2023,
};

#[derive(Clone, Debug)]
struct Group {
    lag: u16,
    /// How far one node is behind its group, as after a failed update.
    straggler: u16,
    size: usize,
    is_skipped: bool,
}

#[derive(Clone, Debug)]
struct Shape {
    from: u16,
    target: u16,
    groups: Vec<Group>,
    unmanaged_lag: Option<u16>,
    proxy_lag: u16,
    is_proxy_managed: bool,
    is_proxy_kept: bool,
    /// How many of its own minors the CNI's catalogue spans, and how many it moves up with each Kubernetes version.
    cni: (u16, u16),
    node_rolls: &'static str,
}

fn shapes() -> impl Strategy<Value = Shape> {
    let group = (0..3u16, 0..2u16, 0..4usize, prop::bool::weighted(0.15))
        .prop_map(|(lag, straggler, size, is_skipped)| Group { lag, straggler, size, is_skipped });
    let nodes = (vec(group, 0..4), prop::option::weighted(0.2, 0..3u16));
    let proxy = (0..4u16, any::<bool>(), prop::bool::weighted(0.15));
    (30..=37u16, 0..=7u16, nodes, proxy, (3..6u16, 0..3u16), prop::sample::select(&["everyHop", "fewest"][..]))
        .prop_map(
            |(from, hops, (groups, unmanaged_lag), (proxy_lag, is_proxy_managed, is_proxy_kept), cni, node_rolls)| {
                let target = (from + hops).min(37);
                Shape {
                    from,
                    target,
                    groups,
                    unmanaged_lag,
                    proxy_lag,
                    is_proxy_managed,
                    is_proxy_kept,
                    cni,
                    node_rolls,
                }
            },
        )
}

fn number(version: Minor) -> u16 {
    version.to_string()[2..].parse().unwrap()
}

fn minor_of(version: &AddonVersion) -> u16 {
    version.as_str().split('.').nth(1).unwrap().parse().unwrap()
}

impl Shape {
    fn cni_minors(&self, version: u16) -> std::ops::Range<u16> {
        let lowest = 10 + (version - 30) * self.cni.1;
        lowest..lowest + self.cni.0
    }

    fn case(&self) -> Case {
        let mut case = Case::at(self.from);
        let template = case.snapshot.nodes[0].clone();
        let node = |name: String, group: Option<&str>, minor| Node {
            name: name.into(),
            group: group.map(Into::into),
            kubelet: Minor::v1(minor),
            ..template.clone()
        };
        (case.snapshot.groups, case.snapshot.nodes) = (Vec::new(), Vec::new());
        for (index, Group { lag, straggler, size, .. }) in self.groups.iter().enumerate() {
            let (name, version) = (format!("g{index}"), self.from - lag);
            case.snapshot.groups.push(fixtures::group(&name, AL2023, version, *size));
            let kubelets = (0..*size).map(|instance| version - if instance == 0 { *straggler } else { 0 }).enumerate();
            case.snapshot
                .nodes
                .extend(kubelets.map(|(instance, minor)| node(format!("{name}-{instance}"), Some(&name), minor)));
        }
        case.snapshot.nodes.extend(self.unmanaged_lag.map(|lag| node("own".into(), None, self.from - lag)));

        let tags: Vec<_> = (27..=37).map(|minor| format!("v1.{minor}.1-eksbuild.1")).collect();
        let tag = &tags[usize::from(self.from - self.proxy_lag - 27)];
        case.registry(
            SystemWorkload::KubeProxy,
            TagSurvey::Confirmed(tags.iter().map(|it| (it.as_str().into(), None)).collect()),
        );
        case.snapshot.workloads = vec![fixtures::kube_proxy(tag, &[(tag, PodState::Ready)])];
        case.snapshot.addons.extend(self.is_proxy_managed.then(|| fixtures::addon("kube-proxy", tag)));
        case.snapshot.addons.push(fixtures::addon("vpc-cni", &format!("v1.{}.0", self.cni_minors(self.from).start)));
        for version in 30..=37 {
            let listed: Vec<_> = self.cni_minors(version).map(|minor| format!("v1.{minor}.0")).collect();
            case.catalogue("vpc-cni", version, &listed.iter().map(String::as_str).collect::<Vec<_>>());
        }
        case
    }

    fn request(&self) -> Value {
        let skips =
            self.groups.iter().enumerate().map(|(index, it)| (format!("g{index}"), json!({"skip": it.is_skipped})));
        json!({
            "targetVersion": format!("1.{}", self.target),
            "nodeRolls": self.node_rolls,
            "nodegroups": skips.collect::<Value>(),
            "addons": {"kube-proxy": {"version": self.is_proxy_kept.then_some("keep")}},
        })
    }

    /// The oldest kubelet of each group, and of what no group has.
    fn kubelets(&self) -> BTreeMap<String, (u16, bool)> {
        let oldest = |it: &Group| self.from - it.lag - if it.size > 0 { it.straggler } else { 0 };
        let groups =
            self.groups.iter().enumerate().map(|(index, it)| (format!("g{index}"), (oldest(it), it.is_skipped)));
        groups.chain(self.unmanaged_lag.map(|lag| ("own".to_owned(), (self.from - lag, true)))).collect()
    }

    /// Whether something that may not move would end more than three minors behind.
    fn is_impossible(&self) -> bool {
        let held = self.kubelets().into_values().filter_map(|(minor, is_held)| is_held.then_some(minor));
        self.target > self.from
            && held.chain(self.is_proxy_kept.then_some(self.from - self.proxy_lag)).any(|minor| self.target - minor > 3)
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2_000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_plan_keeps_the_skew_rules_and_ends_at_the_target(shape in shapes()) {
        let plan = shape.case().plan(shape.request());
        prop_assert_eq!(plan.is_blocked(), shape.is_impossible(), "{:?}", plan.findings);
        if plan.is_blocked() {
            return Ok(());
        }
        let (mut server, mut proxy, mut kubelets) = (shape.from, shape.from - shape.proxy_lag, shape.kubelets());
        let mut cni = shape.cni_minors(shape.from).start;
        for change in plan.changes() {
            match change {
                Change::ControlPlane { from, to } => {
                    prop_assert_eq!((number(*from), number(*to)), (server, server + 1));
                    let is_level = kubelets.values().all(|&(minor, is_held)| is_held || minor == server);
                    prop_assert!(is_level || shape.node_rolls == "fewest");
                    server += 1;
                    prop_assert!(kubelets.values().map(|it| it.0).chain([proxy]).all(|minor| server - minor <= 3));
                    prop_assert!(shape.cni_minors(server).contains(&cni));
                }
                Change::Nodegroup(roll) => {
                    let (kubelet, is_held) = kubelets.get_mut(roll.name.as_str()).unwrap();
                    prop_assert!(!*is_held && number(roll.to.version) == server && *kubelet < server);
                    prop_assert!(shape.node_rolls == "everyHop" || server == shape.target || server - *kubelet >= 3);
                    *kubelet = server;
                }
                _ if change.is_kube_proxy() => {
                    let to = minor_of(change.addon_version().unwrap());
                    prop_assert!(!shape.is_proxy_kept && proxy <= to && to <= server);
                    proxy = to;
                }
                _ => {
                    cni += 1;
                    prop_assert_eq!(minor_of(change.addon_version().unwrap()), cni);
                    prop_assert!(shape.cni_minors(server).contains(&cni));
                }
            }
        }
        prop_assert_eq!(server, shape.target);
        prop_assert!(shape.is_proxy_kept || proxy == server);
        prop_assert!(kubelets.values().all(|&(minor, is_held)| is_held || minor == server));
    }
}
