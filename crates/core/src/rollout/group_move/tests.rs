use super::*;
use crate::{
    change::Eviction,
    fixtures::{self, AL2023, at},
};

fn change() -> GroupMove {
    let (old, new) = (fixtures::group("old", "AL2_x86_64", 32, 2), fixtures::group("new", AL2023, 32, 0));
    GroupMove::new(&old, &new, Eviction::WithinBudgets)
}

/// Two nodes that Cluster Autoscaler leaves alone and load balancers have dropped.
fn marked(is_cordoned: bool) -> LiveGroup {
    let mark = |node| Node { marks: [Mark::NoScaleDown, Mark::Excluded].into(), is_cordoned, ..node };
    LiveGroup { nodes: fixtures::snapshot(32).nodes.into_iter().map(mark).collect(), ..empty(2) }
}

fn empty(desired: usize) -> LiveGroup {
    LiveGroup { desired, nodes: Vec::new(), protected: Vec::new(), undraining: Vec::new() }
}

#[test]
fn no_old_node_is_cordoned_until_the_new_ones_are_ready() {
    let (mut progress, old) = (MoveProgress::new(at(0)), marked(false));
    assert_eq!(progress.next(&change(), &old, &empty(0), at(0)), MoveStep::Grow);
    progress.note_resized(at(0));
    assert_eq!(progress.next(&change(), &old, &empty(0), at(20)), MoveStep::Wait);
    assert_eq!(progress.next(&change(), &old, &empty(2), at(899)), MoveStep::Wait);
    assert_eq!(progress.next(&change(), &old, &empty(2), at(900)), MoveStep::NotJoining(0));
    let both = vec!["node-0".into(), "node-1".into()];
    assert_eq!(progress.next(&change(), &old, &marked(false), at(100)), MoveStep::Claim(TemporaryMark::Cordon, both));
}

#[test]
fn the_old_group_is_emptied_only_on_a_fresh_look_at_the_workloads() {
    let (mut progress, old, new) = (MoveProgress::new(at(0)), marked(true), marked(false));
    for (second, node) in [(0, "node-0"), (20, "node-1")] {
        assert_eq!(progress.next(&change(), &old, &new, at(second)), MoveStep::Drain(vec![node.into()]));
        progress.note_drained(&node.into(), at(second));
        assert_eq!(progress.next(&change(), &old, &new, at(second)), MoveStep::CheckWorkloads);
        progress.note_well(at(second));
    }
    assert_eq!(progress.next(&change(), &old, &new, at(139)), MoveStep::Wait);
    assert_eq!(progress.next(&change(), &old, &new, at(140)), MoveStep::CheckWorkloads);
    progress.note_well(at(140));
    assert_eq!(progress.next(&change(), &old, &new, at(140)), MoveStep::Empty);

    let mut grown = old.clone();
    grown.nodes[0].name = "late".into();
    assert_eq!(progress.next(&change(), &grown, &new, at(160)), MoveStep::NotEmpty);
    assert_eq!(progress.next(&change(), &empty(0), &new, at(160)), MoveStep::Done);
}

#[test]
fn a_node_that_someone_uncordons_is_drained_again() {
    let (mut progress, new) = (MoveProgress::new(at(0)), marked(false));
    progress.next(&change(), &marked(true), &new, at(0));
    progress.note_drained(&"node-0".into(), at(0));
    progress.note_well(at(0));
    assert!(matches!(progress.next(&change(), &marked(false), &new, at(20)), MoveStep::Claim(..)));
    assert_eq!(progress.next(&change(), &marked(true), &new, at(40)), MoveStep::Drain(vec!["node-0".into()]));
}

#[test]
fn a_node_that_pods_come_back_to_is_drained_again_but_not_for_ever() {
    let (mut progress, old, new) = (MoveProgress::new(at(0)), marked(true), marked(false));
    let node = NodeName::from("node-0");
    progress.next(&change(), &old, &new, at(0));
    for is_tried in [true, true, true, false] {
        old.nodes.iter().for_each(|it| progress.note_drained(&it.name, at(0)));
        assert!(progress.has_drained_all(&old));
        assert_eq!(progress.drain_again(std::slice::from_ref(&node)), is_tried);
        progress.note_well(at(0));
        assert_eq!(progress.next(&change(), &old, &new, at(0)), MoveStep::Drain(vec![node.clone()]));
    }
}

#[test]
fn nodes_that_an_earlier_run_could_not_get_ready_are_no_capacity() {
    let (change, mut new) = (GroupMove { grows_to: 3, ..change() }, LiveGroup { desired: 3, ..marked(false) });
    new.nodes[1].is_cordoned = true;
    new.nodes[1].created = at(0);
    new.nodes.push(new.nodes[1].clone());
    assert_eq!(MoveProgress::new(at(60)).next(&change, &marked(false), &new, at(60)), MoveStep::Wait);
}
