use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::*;
use crate::{
    base::{ClusterArn, Code, Minor, Outcome},
    fixtures::offered,
    report::result::{BYTES_MAX, Preview},
    request::fleet::FleetRequest,
    state::{Root, Signal},
};

const START: Timestamp = Timestamp::constant(1_796_115_600, 0);

fn arn(name: &str) -> ClusterArn {
    format!("arn:aws:eks:us-west-2:111122223333:cluster/{name}").parse().unwrap()
}

struct Trial {
    rollout: Rollout,
    request: FleetRequest,
    signals: RolloutSignals,
    now: Timestamp,
}

impl Trial {
    /// Each of `clusters` is a name, a minor and the value of its tag `env`.
    fn among(input: Value, clusters: &[(String, u16, &str)]) -> Self {
        let execution = "arn:aws:states:us-west-2:111122223333:execution:eks-stepup-fleet:one".into();
        let mut rollout = Rollout::new(Root { execution, state_machine: "fleet".into(), started_at: START }, input);
        let found = |(name, minor, env): &(String, u16, &str)| FoundCluster {
            arn: arn(name),
            version: Minor::v1(*minor),
            groups: Vec::new(),
            tags: [("env".to_owned(), (*env).to_owned())].into(),
        };
        let request = rollout.request().unwrap();
        rollout.enlist(
            &request,
            &Discovery {
                clusters: clusters.iter().map(found).collect(),
                offered: [(arn("a").location, offered())].into(),
            },
        );
        Self { rollout, request, signals: RolloutSignals::default(), now: START }
    }

    /// With the clusters a to d, all planned.
    fn planned(stages: Value) -> Self {
        let mut trial = Self::among(
            json!({"targetVersion": "1.35", "stages": stages}),
            &["a", "b", "c", "d"].map(|name| (name.to_owned(), 34, "")),
        );
        trial.step(&[]);
        trial.end_all(Outcome::Planned);
        trial
    }

    /// Ends these runs and advances. Gives the clusters that then have a run, or `None` at the rollout's end.
    fn step(&mut self, ends: &[(&str, Outcome)]) -> Option<String> {
        self.now += SignedDuration::from_mins(10);
        for (name, outcome) in ends {
            let cause = Code::HealthWorse.blocker("nodes", "x".repeat(900), "");
            let findings = Vec::from_iter((outcome.exit_code() != 0).then_some(cause));
            self.rollout.note_end(
                &arn(name),
                Some(&Preview::ended(Some(name), *outcome, findings).result),
                "SUCCEEDED",
                self.now,
            );
        }
        self.rollout.advance(&self.request, &self.signals, self.now).map(|_| self.running().join(" "))
    }

    fn running(&self) -> Vec<String> {
        self.rollout.members().iter().filter(|it| it.running().is_some()).map(|it| it.arn.name.clone()).collect()
    }

    fn end_all(&mut self, outcome: Outcome) -> Option<String> {
        let running = self.running();
        self.step(&Vec::from_iter(running.iter().map(|name| (name.as_str(), outcome))))
    }

    fn result(&self) -> RolloutResult {
        self.rollout.conclude(&"eks-stepup".into(), self.now)
    }
}

#[test]
fn past_its_budget_a_stage_starts_no_cluster_and_sees_the_others_through() {
    let mut trial = Trial::planned(
        json!([{"name": "dev", "clusters": ["a", "b", "c"], "maxConcurrent": 2}, {"name": "prod", "clusters": "d"}]),
    );
    assert_eq!(trial.step(&[("a", Outcome::Failed)]).unwrap(), "b");
    assert_eq!(trial.step(&[("b", Outcome::Upgraded)]), None);
    let result = trial.result();
    let outcomes = Vec::from_iter(result.clusters.iter().map(|it| it.outcome.unwrap()));
    assert_eq!(
        (result.outcome, outcomes),
        (Outcome::Failed, vec![Outcome::Failed, Outcome::Upgraded, Outcome::Planned, Outcome::Planned])
    );
}

#[test]
fn a_failure_within_the_budget_lets_the_rollout_go_on_and_is_no_success() {
    let mut trial = Trial::planned(
        json!([{"name": "dev", "clusters": ["a", "b"], "maxFailures": 1}, {"name": "prod", "clusters": "c"}]),
    );
    assert_eq!(trial.step(&[("a", Outcome::Failed), ("b", Outcome::Upgraded)]).unwrap(), "c");
    assert_eq!(trial.end_all(Outcome::Planned).unwrap(), "");
    trial.rollout.note_look(&arn("b"), Ok(BakeStatus::well_at(trial.now)));
    assert_eq!(trial.step(&[]).unwrap(), "c");
    assert_eq!(trial.end_all(Outcome::Upgraded), None);
    assert_eq!(trial.result().outcome, Outcome::Incomplete);
}

#[test]
fn a_stage_in_which_nothing_succeeded_never_passes() {
    let mut trial = Trial::planned(
        json!([{"name": "dev", "clusters": ["a", "b"], "maxFailures": 5}, {"name": "prod", "clusters": "c"}]),
    );
    assert_eq!(trial.end_all(Outcome::Failed), None);
    assert!(trial.result().summary.starts_with("Stage dev has failed in 2 clusters: a, b. A stage needs one success."));
}

#[test]
fn a_failure_after_a_stop_is_still_a_failure() {
    let mut trial = Trial::planned(json!([{"name": "dev", "clusters": ["a", "b"], "maxConcurrent": 1}]));
    trial.signals.stop =
        Some(Signal { run: trial.rollout.root.execution.clone(), by: "someone".into(), at: trial.now, reason: None });
    assert_eq!(trial.step(&[]).unwrap(), "a");
    assert_eq!(trial.result().outcome, Outcome::Blocked);
    assert_eq!(trial.end_all(Outcome::Failed), None);
    assert_eq!(trial.result().outcome, Outcome::Failed);
}

#[test]
fn a_busy_cluster_is_tried_again_under_a_new_name_but_not_for_ever() {
    let (mut trial, mut names) =
        (Trial::planned(json!([{"name": "dev", "clusters": "a"}])), std::collections::BTreeSet::new());
    loop {
        names.extend(trial.rollout.members()[0].running().map(|(name, _)| name.to_owned()));
        if trial.end_all(Outcome::Busy).is_none() {
            break;
        }
    }
    assert_eq!((names.len(), trial.result().outcome), (11, Outcome::Blocked));
}

#[test]
fn a_name_outranks_a_selector_and_a_relative_target_is_the_lowest() {
    let stages = json!([{"name": "dev", "select": {"tags": {"env": "dev"}}}, {"name": "last", "clusters": "b"}]);
    let clusters = [("a", 35, "dev"), ("b", 34, "dev"), ("c", 31, "other")]
        .map(|(name, minor, env)| (name.to_owned(), minor, env));
    let result = Trial::among(json!({"targetVersion": "next", "stages": stages}), &clusters).result();
    let members = Vec::from_iter(result.clusters.iter().map(|it| format!("{}/{}", it.stage, it.arn.name)));
    assert_eq!((members.join(" "), result.target_version), ("dev/a last/b".to_owned(), Some(Minor::v1(35))));
}

#[test]
fn the_result_of_the_largest_rollout_fits_in_a_cause_with_its_failures_first() {
    let clusters = Vec::from_iter((0..500).map(|index| (format!("{index:0>100}"), 34, "dev")));
    let stage = json!({"name": "dev", "select": {"tags": {"env": "dev"}}, "maxFailures": 30});
    let mut trial = Trial::among(json!({"targetVersion": "1.35", "stages": [stage]}), &clusters);
    for round in 0.. {
        if trial.end_all(if round > 23 { Outcome::Blocked } else { Outcome::Planned }).is_none() {
            break;
        }
    }
    let result = trial.result().bounded();
    assert!(serde_json::to_string(&result).unwrap().len() <= BYTES_MAX);
    assert_eq!((result.stages[0].failed, result.clusters[39].outcome), (40, Some(Outcome::Blocked)));
}

#[test]
fn a_rollout_does_not_count_its_clusters_before_it_has_found_them() {
    let root = Root { execution: "one".into(), state_machine: "fleet".into(), started_at: START };
    assert_eq!(Rollout::new(root, json!({})).progress().summary, "Finding the clusters.");
}

#[test]
fn a_wide_stage_starts_its_runs_twenty_at_a_time() {
    let clusters = Vec::from_iter((0..60).map(|index| (format!("cluster-{index}"), 34, "dev")));
    let stage = json!({"name": "dev", "select": {"tags": {"env": "dev"}}, "maxConcurrent": 50});
    let mut trial = Trial::among(json!({"targetVersion": "1.35", "stages": [stage]}), &clusters);
    for _ in 0..4 {
        trial.end_all(Outcome::Planned);
    }
    for upgrading in [20, 40, 50, 50] {
        assert_eq!(trial.running().len(), upgrading);
        trial.step(&[]);
    }
}

#[test]
fn a_blocked_dry_run_is_planned_again_and_a_blocked_rollout_is_resumed() {
    for (is_dry_run, remedy) in [(true, "plan the rollout again."), (false, "resume the rollout.")] {
        let input =
            json!({"targetVersion": "1.35", "dryRun": is_dry_run, "stages": [{"name": "dev", "clusters": "a"}]});
        let mut trial = Trial::among(input, &[("a".to_owned(), 34, "")]);
        trial.step(&[]);
        assert_eq!(trial.end_all(Outcome::Blocked), None);
        let stage_failed = trial.result().findings.into_iter().find(|it| it.code == Code::StageFailed).unwrap();
        assert!(stage_failed.remedy.ends_with(remedy), "{}", stage_failed.remedy);
    }
}
