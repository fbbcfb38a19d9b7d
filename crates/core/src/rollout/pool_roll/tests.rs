use super::*;
use crate::{
    base::Minor,
    cluster::{Allowance, DisruptionBudget, NodePool, Pool},
    fixtures::{self, at},
};

/// An Auto Mode pool of 1.34 nodes on its way to 1.35, whose controller takes whatever is released unless it is `idle`.
struct Case {
    change: PoolChange,
    nodes: Vec<Node>,
    pools: NodePools,
    roll: PoolRoll,
    holds: PodHolds,
    is_in_window: bool,
    is_idle: bool,
    second: i64,
}

impl Case {
    fn new(size: usize, budget: &str) -> Self {
        let (pool, model) = (Pool::AutoMode("default".into()), fixtures::snapshot(34).nodes.remove(0));
        let node = |index| Node {
            name: format!("n{index:02}").into(),
            pool: Some(pool.clone()),
            group: None,
            ..model.clone()
        };
        let budgets = vec![DisruptionBudget { nodes: Allowance::parse(budget).unwrap(), schedule: None }];
        let settings = NodePool { name: pool.name(), class: None, budgets, has_grace_period: false };
        Self {
            change: PoolChange::new(&pool, Minor::v1(34), Minor::v1(35), size, Drift::Hold),
            nodes: (0..size).map(node).collect(),
            pools: NodePools { all: vec![settings], claims: None },
            roll: PoolRoll::starting(at(0)),
            holds: PodHolds::new(),
            is_in_window: true,
            is_idle: false,
            second: 0,
        }
    }

    /// What the next look that does not just wait decides.
    fn decide(&mut self) -> String {
        loop {
            for node in self.nodes.iter_mut().filter(|node| !self.is_idle && self.roll.is_released(&node.name)) {
                node.kubelet = self.change.to;
            }
            self.second += 60;
            let (Self { change, nodes, pools, is_in_window, .. }, now) = (&*self, at(self.second));
            let state = PoolState {
                change,
                nodes,
                pools,
                opening: Some(now),
                is_in_window: *is_in_window,
                are_workloads_well: true,
                now,
            };
            let mut roll = self.roll.clone();
            let said = match roll.next(&state) {
                PoolRollStep::Choose => roll.choose(&state, &self.holds),
                step => step,
            };
            let said = match said {
                PoolRollStep::Wait => None,
                PoolRollStep::Release(count) => Some(count.to_string()),
                PoolRollStep::Fail(finding, _) => Some(finding.code.to_string()),
                PoolRollStep::Pause(_) => Some("pause".to_owned()),
                other => Some(format!("{other:?}")),
            };
            self.roll = roll;
            if let Some(said) = said {
                return said;
            }
        }
    }

    fn decisions(&mut self, count: usize) -> String {
        Vec::from_iter((0..count).map(|_| self.decide())).join(" ")
    }
}

#[test]
fn one_node_goes_first_and_then_as_many_as_the_budget_allows_up_to_a_third() {
    assert_eq!(Case::new(12, "20%").decisions(6), "1 3 3 3 2 Done");
    assert_eq!(Case::new(12, "100%").decisions(5), "1 4 4 3 Done");
}

#[test]
fn a_node_that_its_owner_or_a_pod_holds_is_never_released() {
    let mut case = Case::new(4, "2");
    case.nodes[0].marks.insert(Mark::DoNotDisrupt);
    case.holds.insert("n01".into(), "a pod".into());
    assert_eq!(case.decisions(3), "1 1 Lapse");
    assert_eq!(Vec::from_iter(case.nodes.iter().map(|it| it.kubelet == Minor::v1(35))), [false, false, true, true]);
}

#[test]
fn with_a_grace_period_a_node_that_a_pod_holds_goes_last() {
    let mut case = Case::new(2, "2");
    case.pools.all[0].has_grace_period = true;
    case.holds.insert("n00".into(), "a pod".into());
    assert_eq!(case.decide(), "1");
    assert!(case.roll.is_released(&"n01".into()));
    assert_eq!(case.decisions(2), "1 Done");
}

#[test]
fn a_controller_that_takes_nothing_fails_the_roll_after_two_nodes() {
    let mut case = Case { is_idle: true, ..Case::new(9, "3") };
    assert_eq!((case.decisions(3), case.second / 60), ("1 1 pool-stalled".to_owned(), 61));
}

#[test]
fn a_closing_window_takes_back_all_but_the_node_that_is_being_drained() {
    let mut case = Case::new(9, "3");
    assert_eq!(case.decisions(2), "1 3");
    (case.is_in_window, case.is_idle) = (false, true);
    case.nodes[1].marks.insert(Mark::Draining);
    let began = case.second;
    assert_eq!((case.decide(), case.second - began), ("pause".to_owned(), 7_200));
    assert_eq!(case.roll.passed_over, ["n01".into()].into());
}
