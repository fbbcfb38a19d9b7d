use std::collections::BTreeSet;

use super::{Capacity, GroupState, Growth, REBALANCING, RollStep, RollingUpdate, TemporaryMark, UNDRAINING};
use crate::{
    base::InstanceId,
    change::Eviction,
    cluster::{CapacityType, GroupInstance, Lifecycle, Mark, Node, NodeState, ScalingGroup},
    fixtures,
    fixtures::at,
    rollout::{Clock, DrainStep, EvictablePods},
};

/// A group whose instances are named after their zone and their image: `a-old`, `b-new`.
struct Case {
    group: ScalingGroup,
    nodes: Vec<Node>,
    outdated: BTreeSet<InstanceId>,
}

impl Case {
    fn of(instances: &str, max: usize) -> Self {
        let ids: Vec<InstanceId> = instances.split(' ').map(Into::into).collect();
        let member = |id: &InstanceId| GroupInstance {
            id: id.clone(),
            zone: id.as_str()[..1].into(),
            template: None,
            lifecycle: Lifecycle::InService,
            is_protected_from_scale_in: false,
        };
        let node = |id: &InstanceId| Node {
            name: id.as_str().into(),
            instance: Some(id.clone()),
            marks: [Mark::NoScaleDown].into(),
            ..fixtures::snapshot(34).nodes.remove(0)
        };
        let group = ScalingGroup {
            name: "workers".into(),
            arn: String::new(),
            desired: ids.len(),
            min: 0,
            max,
            template: None,
            suspended: UNDRAINING.map(str::to_owned).into(),
            members: ids.iter().map(member).collect(),
            capacity_type: CapacityType::OnDemand,
            subnets: Vec::new(),
            zones: ["a", "b", "c"].map(Into::into).into(),
            unsupported: [].into(),
            tags: [].into(),
        };
        let outdated = ids.iter().filter(|id| id.as_str().ends_with("old")).cloned().collect();
        Self { group, nodes: ids.iter().map(node).collect(), outdated }
    }

    fn at(&self, second: i64) -> GroupState<'_> {
        GroupState { group: &self.group, nodes: &self.nodes, outdated: &self.outdated, now: at(second) }
    }
}

/// Of a group of three that has been seen to have four.
fn raised() -> RollingUpdate {
    let before = Case::of("a-old b-old c-old", 3);
    RollingUpdate {
        growth: Growth::Seen,
        extra: 1,
        raised_max: 4,
        was_rebalancing: true,
        ..RollingUpdate::of(before.at(0))
    }
}

#[test]
fn nothing_is_drained_until_the_new_node_is_ready() {
    let before = Case::of("a-old b-old c-old", 3);
    let mut surge = RollingUpdate::of(before.at(0));
    assert_eq!(surge.next(before.at(0)), RollStep::Raise { desired: 4, max: 4 });
    let mut grown = Case::of("a-old b-old c-old b-new", 4);
    grown.nodes[3].state = NodeState::NotReady;
    assert_eq!(surge.next(grown.at(899)), RollStep::Wait);
    assert_eq!(surge.next(grown.at(900)), RollStep::NotJoining(vec!["b-new".into()]));
    grown.nodes[3].state = NodeState::Ready;
    assert_eq!(surge.next(grown.at(920)), RollStep::Claim(TemporaryMark::Exclude, vec!["b-old".into()]));
    grown.nodes[1].marks.insert(Mark::Excluded);
    assert_eq!(surge.next(grown.at(930)), RollStep::Claim(TemporaryMark::Cordon, vec!["b-old".into()]));
    assert_eq!([989, 990].map(|second| surge.is_deregistered(at(second))), [false, true]);
}

#[test]
fn an_instance_that_never_joined_for_an_earlier_run_is_replaced_once() {
    let (mut surge, mut case) = (raised(), Case::of("a-old b-old c-old b-new", 4));
    surge.restart(at(0));
    case.nodes[3].state = NodeState::NotReady;
    assert_eq!(surge.clone().next(case.at(900)), RollStep::NotJoining(vec!["b-new".into()]), "it may have pods");
    case.nodes.pop();
    assert_eq!(surge.next(case.at(900)), RollStep::Drain(vec![("b-new".into(), None)]));
    let mut successor = Case::of("a-old b-old c-old b2-new", 4);
    successor.nodes.pop();
    assert_eq!(surge.next(successor.at(1800)), RollStep::NotJoining(vec!["b2-new".into()]));
}

#[test]
fn the_extra_capacity_leaves_from_the_fullest_zone() {
    for (instances, capacity) in
        [("a-old a-new b-new c-new", Capacity::Shrink), ("a-old b-new b2-new c-new", Capacity::Replace)]
    {
        assert_eq!(raised().release(&"a-old".into(), Case::of(instances, 4).at(0)), capacity, "{instances}");
    }
    assert_eq!(
        raised().next(Case::of("a-new b-new b2-new c-new", 4).at(0)),
        RollStep::Claim(TemporaryMark::Exclude, vec!["b2-new".into()])
    );
}

#[test]
fn a_size_is_not_lowered_on_a_view_that_may_be_old() {
    let mut short = Case::of("a-new b-new c-new", 4);
    short.group.desired = 4;
    assert_eq!(
        [119, 120].map(|second| raised().next(short.at(second))),
        [RollStep::Wait, RollStep::Lower { desired: 3 }]
    );
}

#[test]
fn capacity_that_someone_has_taken_back_is_borrowed_again_before_any_drain() {
    assert_eq!(raised().next(Case::of("a-old b-old", 4).at(0)), RollStep::Raise { desired: 3, max: 4 });
}

#[test]
fn what_would_terminate_a_node_is_suspended_whoever_has_grown_the_group_and_only_that_is_resumed() {
    let (mut roll, mut grown) = (raised(), Case::of("a-old b-old c-old a-new", 4));
    grown.group.suspended = ["InstanceRefresh".to_owned()].into();
    let ours = vec![REBALANCING.to_owned(), "AlarmNotification".to_owned()];
    assert_eq!(roll.next(grown.at(0)), RollStep::Suspend(ours.clone()));
    assert_eq!(roll.next(Case::of("a-new b-new c-new", 4).at(0)), RollStep::Restore { max: Some(3), resume: ours });
}

#[test]
fn a_ready_node_that_a_launch_hook_holds_replaces_nothing_yet() {
    let mut grown = Case::of("a-old b-old c-old a-new", 4);
    grown.group.members[3].lifecycle = Lifecycle::HeldAtLaunch;
    assert_eq!(raised().next(grown.at(7_200)), RollStep::Wait);
    assert_eq!(raised().next(grown.at(9_000)), RollStep::NotJoining(vec!["a-new".into()]));
}

#[test]
fn a_node_has_its_whole_time_to_join_once_a_launch_hook_lets_it_go() {
    let (mut roll, mut grown) = (raised(), Case::of("a-old b-old c-old a-new", 4));
    grown.nodes[3].state = NodeState::NotReady;
    grown.group.members[3].lifecycle = Lifecycle::HeldAtLaunch;
    assert_eq!(roll.next(grown.at(3_600)), RollStep::Wait);
    grown.group.members[3].lifecycle = Lifecycle::InService;
    assert_eq!(roll.next(grown.at(4_499)), RollStep::Wait);
    assert_eq!(roll.next(grown.at(4_500)), RollStep::NotJoining(vec!["a-new".into()]));
}

#[test]
fn nothing_is_given_back_below_a_raised_minimum() {
    let mut case = Case::of("a-new b-new c-new a2-new", 4);
    case.group.min = 4;
    assert_eq!(raised().next(case.at(0)), RollStep::Restore { max: None, resume: vec![REBALANCING.to_owned()] });
}

#[test]
fn a_maximum_that_someone_else_has_changed_stays_theirs() {
    for (live, max) in [(4, Some(3)), (9, None)] {
        assert_eq!(
            raised().next(Case::of("a-new b-new c-new", live).at(0)),
            RollStep::Restore { max, resume: vec![REBALANCING.to_owned()] }
        );
    }
}

#[test]
fn zones_that_someone_left_uneven_are_evened_out_once_before_rebalancing_resumes() {
    let (mut surge, uneven) = (raised(), Case::of("a-new a2-new b-new", 4));
    assert_eq!(surge.next(uneven.at(0)), RollStep::Raise { desired: 4, max: 4 });
    assert_eq!(surge.next(uneven.at(120)), RollStep::Raise { desired: 4, max: 4 }, "the first call never arrived");
    let mut grown = Case::of("a-new a2-new b-new c-new", 4);
    grown.nodes[3].state = NodeState::NotReady;
    assert_eq!(surge.next(grown.at(140)), RollStep::Wait);
    grown.nodes[3].state = NodeState::Ready;
    assert_eq!(surge.next(grown.at(160)), RollStep::Claim(TemporaryMark::Exclude, vec!["a2-new".into()]));
    let still_uneven = Case::of("a-new b-new b2-new", 4);
    assert_eq!(
        surge.next(still_uneven.at(300)),
        RollStep::Restore { max: Some(3), resume: vec![REBALANCING.to_owned()] }
    );
}

#[test]
fn a_pod_is_waited_for_only_while_its_kubelet_answers_and_outlasted_only_by_force() {
    let next = |staying, leaving, state, eviction, clock| {
        let node = Node { state, ..fixtures::snapshot(34).nodes.remove(0) };
        let [staying, leaving] = [staying, leaving].map(|count| vec![fixtures::pod("web", "node-0"); count]);
        EvictablePods { staying, leaving }.next(&node, eviction, clock)
    };
    let (ready, dead, careful) = (NodeState::Ready, NodeState::NotReady, Eviction::WithinBudgets);
    assert!(matches!(next(0, 1, ready, careful, Clock::InTime), DrainStep::Evict(pods) if pods.is_empty()));
    assert!(matches!(next(0, 1, dead, careful, Clock::InTime), DrainStep::Terminate));
    assert!(matches!(next(1, 1, dead, Eviction::Forced, Clock::InTime), DrainStep::Evict(pods) if pods.len() == 1));
    assert!(matches!(next(1, 1, ready, careful, Clock::Late), DrainStep::GiveUp(pods) if pods.len() == 2));
    assert!(matches!(next(1, 1, ready, Eviction::Forced, Clock::Late), DrainStep::Terminate));
}

#[test]
fn a_drain_is_called_off_when_someone_takes_the_spare_node() {
    for (instances, going) in [("a-old b-old c-old", "b-old"), ("a-new b-new c-new", "b-new")] {
        let (mut roll, mut case) =
            (RollingUpdate { draining: [going.into()].into(), ..raised() }, Case::of(instances, 4));
        case.nodes[1].marks.insert(Mark::Cordoned);
        assert_eq!(roll.next(case.at(600)), RollStep::Unclaim(TemporaryMark::Cordon, vec![going.into()]));
    }
}

#[test]
fn the_last_new_node_is_guarded_until_the_spare_capacity_has_gone() {
    let mut case = Case::of("a-new b-new b2-new c-new", 4);
    case.nodes[3].marks.clear();
    assert_eq!(raised().next(case.at(0)), RollStep::Claim(TemporaryMark::Guard, vec!["c-new".into()]));
}
