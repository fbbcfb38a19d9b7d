//! A minute's worth of seeded storms, and proof that they notice a missing protection.

use std::ops::Range;

use serde_json::{Value, json};
use stepup_cli::InProcess;
use stepup_lab::{NewNodes, Verdict, generate, generate_busy, generate_fleet, weather};
use stepup_sim::{FunctionError, Functions};

async fn hold(seeds: Range<u64>) {
    for seed in seeds {
        let scenario = generate(seed);
        if let Verdict::Failed(why) = weather(&scenario, |handlers| handlers).await.unwrap() {
            panic!("seed {seed}: {why}\n{}", serde_saphyr::to_string(&scenario).unwrap());
        }
    }
}

#[tokio::test]
#[ignore = "a sweep"]
async fn the_first_seeds_hold() {
    hold(0..15).await;
}

#[tokio::test]
#[ignore = "a sweep"]
async fn the_next_seeds_hold() {
    hold(15..30).await;
}

#[tokio::test]
#[ignore = "a sweep"]
async fn churn_stops_no_run_and_a_broken_application_stops_each() {
    for seed in 0..10 {
        let verdict = async |new_nodes| weather(&generate_busy(seed, new_nodes), |handlers| handlers).await.unwrap();
        assert_eq!(verdict(NewNodes::Work).await, Verdict::Finished, "seed {seed}");
        let stopped = Verdict::StoppedSafely { reading: "breaksOnNewNodes" };
        assert_eq!(verdict(NewNodes::BreakAnApplication).await, stopped, "seed {seed}");
    }
}

#[tokio::test]
#[ignore = "a sweep"]
async fn the_first_fleets_hold() {
    for seed in 0..4 {
        assert_eq!(
            weather(&generate_fleet(seed), |handlers| handlers).await.unwrap(),
            Verdict::Finished,
            "seed {seed}"
        );
    }
}

/// Someone updates an add-on as the run ends, and someone's instance refresh leaves a group without a node.
#[tokio::test]
#[ignore = "a sweep"]
async fn other_peoples_work_is_waited_for() {
    hold(101_146..101_147).await;
    hold(101_189..101_190).await;
}

/// The step that holds Karpenter's nodes fails while CoreDNS is rolling out.
#[tokio::test]
#[ignore = "a sweep"]
async fn a_failure_is_followed_up_in_its_own_stage() {
    hold(200_014..200_015).await;
}

/// EKS refuses a hop after an early canary, and the new plan has the same canary.
#[tokio::test]
#[ignore = "a sweep"]
async fn a_repeated_canary_is_a_new_instance() {
    hold(200_616..200_617).await;
}

/// Terminations are throttled for so long that Cluster Autoscaler wants the spare node.
#[tokio::test]
#[ignore = "a sweep"]
async fn a_slow_wind_down_loses_no_capacity() {
    hold(71_279..71_280).await;
}

#[derive(Clone, Copy, Debug)]
enum Protection {
    Agreement,
    Ownership,
    Tidying,
    Watching,
}

struct Without(Protection, InProcess);

impl Functions for Without {
    async fn invoke(&self, name: &str, mut payload: Value) -> Result<Value, FunctionError> {
        let skipped = match (self.0, name) {
            (Protection::Agreement, "verify-version") => Some("done"),
            (Protection::Tidying, "tidy-up") => {
                Some(if payload["run"]["stage"] == "cleaningUp" { "plan" } else { "report" })
            }
            (Protection::Ownership, "plan" | "gate") => {
                payload["request"]["stacks"] = json!("bypass");
                None
            }
            (Protection::Watching, "plan" | "gate") => {
                payload["request"]["ignoreWorkloads"] = json!("*");
                None
            }
            _ => None,
        };
        let Some(status) = skipped else { return self.1.invoke(name, payload).await };
        payload["run"]["status"] = status.into();
        Ok(payload["run"].take())
    }
}

async fn is_noticed(protection: Protection, sign: &str) -> bool {
    for seed in 0..30 {
        let verdict = weather(&generate(seed), |handlers| Without(protection, handlers)).await.unwrap();
        if matches!(verdict, Verdict::Failed(why) if why.contains(sign)) {
            return true;
        }
    }
    false
}

#[tokio::test]
#[ignore = "a sweep"]
async fn a_storm_notices_each_protection_that_is_switched_off() {
    for (protection, sign) in [
        (Protection::Agreement, "while an API server still ran"),
        (Protection::Ownership, "behind its stack's back"),
        (Protection::Tidying, "stepup cleanup"),
    ] {
        assert!(is_noticed(protection, sign).await, "no seed misses {protection:?}");
    }
}

#[tokio::test]
async fn a_storm_notices_a_run_that_does_not_watch_applications() {
    let mut scenario = generate_busy(0, NewNodes::BreakAnApplication);
    // A budget would save the application by itself.
    scenario["kubernetes"].as_array_mut().unwrap().retain(|it| it["kind"] != "PodDisruptionBudget");
    let verdict = weather(&scenario, |handlers| Without(Protection::Watching, handlers)).await.unwrap();
    assert!(matches!(&verdict, Verdict::Failed(why) if why.starts_with("rule 11")), "{verdict:?}");
}

#[tokio::test]
#[ignore = "a sweep"]
async fn a_seeds_printed_scenario_replays_it() {
    let printed = serde_saphyr::to_string(&generate(3)).unwrap();
    let replay =
        stepup_cli::Rehearsal::of(stepup_sim::Scenario::from_bytes(printed.as_bytes()).unwrap()).await.unwrap();
    assert_eq!(replay.record.writes, crate::harness::rehearse(&generate(3)).await.record.writes);
}
