//! Steps that fail around a hop, when Karpenter's new nodes must still be held.

use std::{collections::BTreeSet, sync::Mutex};

use serde_json::{Value, json};
use stepup_cli::{InProcess, Rehearsal};
use stepup_sim::{FunctionError, Functions, Simulator, Step};

use crate::{
    harness::{Inspect, asking, quick, rehearse, scenario, upgraded, with_fault},
    karpenter::{HELD, cluster, marked, scale_out},
};

fn throttling(action: &str, times: u32) -> Value {
    json!({"error": {"action": action, "code": "ThrottlingException", "times": times}})
}

/// An upgrade that calls each of a leg's functions soon after its hop.
pub(crate) fn brisk() -> Value {
    let hook = json!({"function": "stepup-hook-smoke", "at": "afterControlPlane"});
    let mut document = asking(cluster(), json!({"hooks": [hook]}));
    document["hooks"] = json!({"stepup-hook-smoke": [{"status": "SUCCEEDED"}]});
    document["seconds"] = json!({"controlPlane": 100, "addon": 30, "nodegroupSetup": 30, "node": 30});
    document
}

/// An account in which no step can read its records.
pub(crate) async fn outage() -> Simulator {
    let fault = json!({"error": {"action": "s3:GetObject", "code": "SlowDown", "times": 1_000}});
    Simulator::start(scenario(&with_fault(quick(json!({})), fault))).await.unwrap()
}

/// The handlers, of which each meets the outage the first time that it is called near a hop.
pub(crate) struct FailingOnce {
    usual: InProcess,
    failing: InProcess,
    have_failed: Mutex<BTreeSet<String>>,
}

impl FailingOnce {
    pub(crate) fn new(usual: InProcess, outage: &Simulator) -> Self {
        Self { usual, failing: InProcess::new(outage).unwrap(), have_failed: Mutex::default() }
    }

    fn is_first_failure(&self, name: &str) -> bool {
        self.have_failed.lock().unwrap().insert(name.to_owned())
    }
}

impl Functions for FailingOnce {
    async fn invoke(&self, name: &str, payload: Value) -> Result<Value, FunctionError> {
        let run = &payload["run"];
        let is_near_a_hop = run["poolLooks"]["isNearAHop"] == true && run["status"] != "pools";
        if is_near_a_hop && payload.get("request").is_none() && name != "tidy-up" && self.is_first_failure(name) {
            let answer = self.failing.invoke(name, payload).await.unwrap();
            assert_eq!(answer["status"], "pools", "{name}");
            return Ok(answer);
        }
        self.usual.invoke(name, payload).await
    }
}

#[tokio::test]
async fn a_node_that_joins_while_a_step_keeps_failing_is_held_before_it_drifts() {
    let failing = with_fault(cluster(), throttling("eks:UpdateAddon", 90));
    let mut document = asking(with_fault(failing, scale_out(1_000, "late", "default")), json!({"soakMinutes": 60}));
    document["seconds"] = json!({"driftLag": 840});
    let record = upgraded(&document).await;
    let writes = record.accepted();
    let hold = writes.iter().find(|write| write.input["path"] == "/api/v1/nodes/late").unwrap();
    assert!(hold.second <= 1_030 && hold.second < record.second_of("eks:UpdateAddon", "kube-proxy"), "{hold:?}");
}

#[tokio::test]
async fn an_error_that_lasts_still_ends_the_run_and_is_named() {
    let record = rehearse(&with_fault(cluster(), throttling("eks:UpdateAddon", 100_000))).await.record;
    record.assert_outcome("Failed");
    assert!(record.finding("step-failed").contains("ThrottlingException"), "{}", record.result);
    assert_eq!((marked(&record, HELD), record.seconds < 2 * 3_600), (5, true));
}

/// Each function that was postponed, with the one that came after the look. The upgrade must be the same for all that.
async fn second_tries(document: &Value) -> Vec<String> {
    let outage = outage().await;
    let simulator = Simulator::start(scenario(document)).await.unwrap();
    let handlers = FailingOnce::new(InProcess::new(&simulator).unwrap(), &outage);
    let mut runner = stepup_cli::runner(&simulator, handlers).unwrap();
    let rehearsal = Rehearsal::on(&simulator, &mut runner, &scenario(document)).await.unwrap();
    rehearsal.record.assert_outcome("Upgraded");
    assert_eq!(rehearsal.record.violations, []);
    assert_eq!(rehearsal.record.essence(), upgraded(document).await.essence());

    let is_postponed = |step: &Step| step.outcome.as_ref().is_ok_and(|run| run["status"] == "postponed");
    let tries = runner.steps().windows(3).filter(|three| is_postponed(&three[1]));
    tries.map(|three| format!("{} {}", three[0].function, three[2].function)).collect()
}

#[tokio::test]
async fn each_step_is_taken_again_and_the_upgrade_is_the_same() {
    assert_eq!(
        second_tries(&brisk()).await,
        [
            "poll-update poll-update",
            "verify-version verify-version",
            // The way back to it is through the check that comes before.
            "resolve-kube-proxy verify-version",
            "update-addon update-addon",
            "check-health check-health",
            "run-hook run-hook",
            "update-nodegroup update-nodegroup",
        ]
    );
}

#[tokio::test]
async fn the_start_of_a_second_hop_is_taken_again_too() {
    let mut document = asking(brisk(), json!({"targetVersion": "1.36", "nodeRolls": "fewest"}));
    // Otherwise the image of a replacement node would depend on how long the run had taken.
    document["seconds"]["driftLag"] = 0.into();
    let tries = second_tries(&document).await;
    assert!(tries.iter().any(|it| it == "trigger-update trigger-update"), "{tries:?}");
}
