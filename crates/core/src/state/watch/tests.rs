use serde_json::json;

use super::Watch;
use crate::{
    base::Minor,
    cluster::{Applications, Node, NodeState, ObjectId, PodHealth, PodTrouble, Replicas},
    fixtures::{self, at},
    request::Controls,
    rollout::settling::Occasion,
};

/// A node, a revision, a trouble, and how many pods are like that.
type Pods = (&'static str, &'static str, Option<PodTrouble>, usize);

const CRASHING: Option<PodTrouble> = Some(PodTrouble::Crashing);
const STARTING: Option<PodTrouble> = Some(PodTrouble::Starting);

fn web() -> ObjectId {
    ObjectId { namespace: "shop".into(), name: "web".into(), kind: "Deployment".into() }
}

/// `web` on the nodes `old`, `new` and `dead`. Without `wanted`, its controller cannot be listed.
fn look(wanted: Option<usize>, pods: &[Pods]) -> Applications {
    let old = Node { name: "old".into(), ..fixtures::snapshot(34).nodes.remove(0) };
    let new = Node { name: "new".into(), kubelet: Minor::v1(35), created: at(100), ..old.clone() };
    let dead = Node { name: "dead".into(), state: NodeState::NotReady, ..old.clone() };
    let mut live = Applications::new(wanted.map(|wanted| vec![(web(), Replicas { ready: 0, wanted })]));
    live.expect_pods(&[old, new, dead], Minor::v1(35), at(0));
    for (node, revision, trouble, count) in pods {
        for _ in 0..*count {
            let node = (!node.is_empty()).then(|| (*node).into());
            live.count(PodHealth {
                workload: web(),
                node,
                revision: Some((*revision).into()),
                trouble: trouble.clone(),
            });
        }
    }
    live
}

fn ready(count: usize, wanted: usize) -> Applications {
    look(Some(wanted), &[("old", "a", None, count), ("old", "a", STARTING, wanted - count)])
}

fn start(live: &Applications) -> Watch {
    Watch::start(&"run".into(), live, at(0))
}

/// What is said of `web` at the last of `looks`, the first of which is the baseline.
fn verdict(looks: &[Applications]) -> Option<String> {
    let mut watch = start(&looks[0]);
    let all: Vec<_> = looks.iter().map(|live| watch.observe(live, &Controls::default(), at(200))).collect();
    all.last()?.first().map(|suspect| suspect.finding.message.clone())
}

#[test]
fn only_a_loss_of_more_than_a_quarter_is_material() {
    for (before, after, is_lost) in [
        ((8, 8), (6, 8), false),
        ((8, 8), (5, 8), true),
        ((1, 1), (0, 1), true),
        // Scaled out, scaled in, and scaled to zero.
        ((3, 3), (3, 30), false),
        ((30, 30), (3, 3), false),
        ((3, 3), (0, 0), false),
        // Broken before.
        ((0, 3), (0, 3), false),
        ((2, 6), (2, 6), false),
        ((2, 6), (1, 3), false),
        ((2, 6), (0, 1), true),
    ] {
        let looks = [ready(before.0, before.1), ready(after.0, after.1)];
        assert_eq!(verdict(&looks).is_some(), is_lost, "{before:?} to {after:?}");
    }
}

#[test]
fn a_workload_is_held_to_its_latest_whole_state() {
    assert!(verdict(&[ready(0, 3), ready(3, 3), ready(0, 3)]).is_some(), "it had recovered");
    assert!(verdict(&[ready(3, 3), ready(0, 0), ready(0, 3)]).is_some(), "it was scaled to zero and back");
    assert!(verdict(&[ready(20, 20), ready(3, 3), ready(3, 20)]).is_none(), "it is scaling out again");
    assert!(verdict(&[Applications::default(), ready(3, 3), ready(0, 3)]).is_some(), "it is new");
    assert!(verdict(&[ready(3, 3), Applications::default()]).is_none(), "it was deleted");
}

#[test]
fn one_pod_is_enough_if_the_new_nodes_are_what_breaks_it() {
    let with = |pods: &[Pods]| verdict(&[ready(10, 10), look(Some(10), pods)]);
    assert_eq!(
        with(&[("old", "a", None, 9), ("new", "a", CRASHING, 1)]).unwrap(),
        "deployment/shop/web had 10 of 10 pods ready and now has 9 of 10: 1 crashing. Its pods are unwell only on new nodes."
    );
    let scaled_out = look(Some(13), &[("old", "a", None, 12), ("new", "a", CRASHING, 1)]);
    assert!(verdict(&[ready(10, 10), scaled_out]).is_some(), "more pods on old nodes do not make up for it");
    let one_has_moved = look(Some(3), &[("old", "a", None, 2), ("new", "a", CRASHING, 1)]);
    assert_eq!(verdict(&[ready(2, 3), one_has_moved]), None, "that pod was broken before");
    assert_eq!(with(&[("old", "a", None, 9), ("new", "b", CRASHING, 1)]), None, "a deploy has stalled");
    assert_eq!(with(&[("old", "a", None, 8), ("new", "a", None, 1), ("new", "a", CRASHING, 1)]), None);
}

#[test]
fn pods_on_a_dead_node_are_excused_unless_no_other_is_ready() {
    let with = |alive| {
        verdict(&[
            ready(alive + 1, alive + 1),
            look(Some(alive + 1), &[("old", "a", None, alive), ("dead", "a", STARTING, 1)]),
        ])
    };
    assert_eq!([with(1).is_some(), with(0).is_some()], [false, true]);
}

#[test]
fn the_finding_gives_the_schedulers_reason_and_counts_pods_that_were_never_made() {
    let pending = Some(PodTrouble::Unschedulable("0/2 nodes are available.".into()));
    let message = verdict(&[ready(3, 3), look(Some(3), &[("", "a", pending, 2)])]).unwrap();
    assert!(message.contains("0 of 3: 2 Pending (0/2 nodes are available); 1 not created"), "{message}");
}

#[test]
fn without_its_controller_a_workload_is_known_by_its_pods() {
    let looks = [look(None, &[("old", "a", None, 1)]), look(None, &[]), look(None, &[("new", "a", CRASHING, 1)])];
    assert_eq!([verdict(&looks[..2]).is_some(), verdict(&looks).is_some()], [false, true]);
}

#[test]
fn a_rolling_deploy_counts_as_progress() {
    let mut watch = start(&ready(3, 3));
    let mut progress = |new| {
        let live = look(Some(3), &[("old", "a", None, 2 - new), ("old", "b", None, new), ("old", "b", STARTING, 1)]);
        watch.observe(&live, &Controls::default(), at(0))[0].progress
    };
    assert_eq!([progress(0), progress(1), progress(2)], [0, 1, 2]);
}

#[test]
fn globs_exempt_by_namespace_and_name() {
    for (glob, is_watched) in [("shop/w*", false), ("*/web", false), ("shop/*", false), ("bank/web", true)] {
        let controls = fixtures::request(json!({"ignoreWorkloads": [glob]})).controls;
        assert_eq!(
            start(&ready(3, 3)).observe(&ready(0, 3), &controls, at(0)).len(),
            usize::from(is_watched),
            "{glob}"
        );
    }
}

#[test]
fn pods_are_listed_after_a_change_on_a_loss_and_every_ten_minutes() {
    let is_reassured = |count, occasion, second| {
        let listed = Applications::new(Some(vec![(web(), Replicas { ready: count, wanted: 8 })]));
        start(&ready(8, 8)).is_reassured_by(&listed, &Controls::default(), occasion, at(second))
    };
    assert!(is_reassured(8, Occasion::Soak, 599));
    assert!(!is_reassured(8, Occasion::Soak, 600));
    assert!(!is_reassured(7, Occasion::Soak, 60));
    assert!(!is_reassured(8, Occasion::AfterChange, 60));
}

#[test]
fn a_later_run_hears_of_what_this_one_left_broken_for_a_week() {
    let (mut watch, controls) = (start(&ready(3, 3)), Controls::default());
    let left = |watch: &Watch| watch.losses_left(&ready(0, 3), &controls).len();
    assert_eq!(left(&watch), 1, "it was aborted");
    watch.close(&[]);
    assert_eq!((left(&watch), watch.may_have_left_losses(at(0))), (0, false));
    let suspects = watch.observe(&ready(0, 3), &controls, at(0));
    watch.close(&suspects);
    assert_eq!((left(&watch), [6, 7].map(|days| watch.may_have_left_losses(at(days * 86_400)))), (1, [true, false]));
}
