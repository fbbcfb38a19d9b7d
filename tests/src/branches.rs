//! Every state and every Choice, Retry and Catch branch, taken with the real handlers. On AWS a path that leads
//! nowhere is an error that nothing can catch.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use stepup_cli::{InProcess, Rehearsal};
use stepup_sim::{FunctionError, Functions, Simulator};
use stepup_statemachine::{FLEET, LEG, UPGRADE};

use crate::{
    harness::{Inspect, asking, document, quick, rehearse, scenario, with_fault},
    postponed_steps::{self, FailingOnce},
};

/// Each Task state by name.
fn tasks(definitions: &[&str]) -> Vec<(String, Value)> {
    let states = |text: &&str| serde_json::from_str::<Value>(text).unwrap()["States"].as_object().unwrap().clone();
    definitions.iter().flat_map(states).filter(|(_, state)| state["Type"] == "Task").collect()
}

fn failing(state: &str, error: &Value) -> Value {
    json!({"taskFails": {"state": state, "error": error}})
}

/// An upgrade that passes through every Task state: it adopts an update, waits for an approval and a window, has a
/// gate after its soak and a pool to hold, and is refused its first report.
fn tour() -> Value {
    let coredns = json!({"addonName": "coredns", "addonVersion": "v1.13.2-eksbuild.19"});
    let call =
        json!({"second": 0, "action": "eks:UpdateAddon", "input": {"clusterName": "shop", "addonName": "coredns"}});
    let hook = json!({"function": "stepup-hook-smoke", "at": "afterNodes"});
    let controls = json!({"approval": "once", "window": {"hours": "10:00-20:00"}, "soakMinutes": 1, "hooks": [hook]});
    let mut document = asking(
        quick(json!({"addons": [coredns], "people": [{"does": "approve"}], "faults": [{"outsideCall": call}]})),
        controls,
    );
    document["hooks"] = json!({"stepup-hook-smoke": [{"status": "SUCCEEDED"}]});
    document["kubernetes"] =
        json!([{"kind": "Node", "metadata": {"name": "k0", "labels": {"karpenter.sh/nodepool": "default"}}}]);
    // EKS shows the update only after a while.
    document["deliveries"] = json!([{"second": 20, "event": {"id": "tour", "request": document["request"]}}]);
    document
}

/// The handlers, told that their child execution has taken many steps, so that it hands back in every stage.
struct Weary(InProcess);

impl Functions for Weary {
    async fn invoke(&self, name: &str, mut payload: Value) -> Result<Value, FunctionError> {
        if let Some(steps) = payload.pointer_mut("/run/steps").filter(|steps| steps.as_u64() > Some(1)) {
            *steps = 10_000.into();
        }
        self.0.invoke(name, payload).await
    }
}

#[derive(Default)]
struct Coverage(BTreeMap<String, bool>);

impl Coverage {
    async fn add(&mut self, document: &Value) {
        self.add_with(document, |handlers| handlers).await;
    }

    async fn add_with<F: Functions>(&mut self, document: &Value, wire: impl FnOnce(InProcess) -> F) {
        let simulator = Simulator::start(scenario(document)).await.unwrap();
        let mut runner = stepup_cli::runner(&simulator, wire(InProcess::new(&simulator).unwrap())).unwrap();
        let record = Rehearsal::on(&simulator, &mut runner, &scenario(document)).await.unwrap().record;
        assert!(record.result["outcome"].is_string(), "{:?} in {document}", runner.steps().last());
        assert!(!record.result.to_string().contains("States.Runtime"), "{}", record.result);
        assert_eq!(record.violations, [], "{document}");
        runner.branches().into_iter().for_each(|(branch, is_taken)| *self.0.entry(branch).or_default() |= is_taken);
    }
}

#[tokio::test]
#[ignore = "a sweep"]
async fn every_branch_of_every_definition_is_taken() {
    let (mut coverage, fatal) = (Coverage::default(), json!("Runtime.OutOfMemory"));

    let mut retried = tour();
    // The update to adopt must outlast the retries of `plan`.
    retried["seconds"]["addon"] = 400.into();
    for (name, task) in tasks(&[UPGRADE, LEG]) {
        for retrier in task["Retry"].as_array().unwrap() {
            retried = with_fault(retried, failing(&name, &retrier["ErrorEquals"][0]));
        }
        let document = match name.as_str() {
            "Report what can be read" => with_fault(tour(), failing("Report", &fatal)),
            "Poll after a failure" => with_fault(tour(), failing("Call a hook", &fatal)),
            _ => tour(),
        };
        coverage.add(&with_fault(document, failing(&name, &fatal))).await;
    }
    coverage.add(&with_fault(retried.clone(), failing("Call a hook", &fatal))).await;
    coverage.add(&with_fault(retried, failing("Report", &fatal))).await;
    coverage.add_with(&quick(json!({})), Weary).await;
    let outage = postponed_steps::outage().await;
    coverage.add_with(&postponed_steps::brisk(), |handlers| FailingOnce::new(handlers, &outage)).await;
    for document in choices().await {
        coverage.add(&document).await;
    }
    add_rollouts(&mut coverage, &fatal).await;
    let missed: Vec<_> = coverage.0.iter().filter(|(_, is_taken)| !**is_taken).map(|(branch, _)| branch).collect();
    assert_eq!(missed, [""; 0], "of {}", coverage.0.len());
}

async fn add_rollouts(coverage: &mut Coverage, fatal: &Value) {
    let mut tour = quick(json!({"request": null, "people": [{"does": "approve"}]}));
    tour["fleet"] =
        json!({"targetVersion": "1.35", "stages": [{"name": "only", "clusters": "shop", "approval": true}]});
    let mut retried = tour.clone();
    for (name, task) in tasks(&[FLEET]) {
        for retrier in task["Retry"].as_array().unwrap() {
            retried = with_fault(retried, failing(&name, &retrier["ErrorEquals"][0]));
        }
        coverage.add(&with_fault(tour.clone(), failing(&name, fatal))).await;
    }
    coverage.add(&retried).await;
    coverage.add_with(&tour, Weary).await;
}

/// Someone deletes the control plane's change set between its making and its execution.
async fn change_set_deleted() -> Value {
    let document = document("stack-shared-parameter");
    let record = rehearse(&document).await.record;
    // The one before it is only a trial.
    let made =
        record.accepted().into_iter().filter(|write| write.action == "cloudformation:CreateChangeSet").nth(1).unwrap();
    let input = json!({"StackName": made.input["StackName"], "ChangeSetName": made.input["ChangeSetName"]});
    with_fault(
        document,
        json!({"outsideCall": {"second": made.second + 7, "action": "cloudformation:DeleteChangeSet", "input": input}}),
    )
}

async fn choices() -> Vec<Value> {
    let asked = |keys| asking(quick(json!({})), keys);
    let stopped = |second| quick(json!({"people": [{"does": "stop", "second": second}]}));
    let edited = |second, name, template| {
        let manifest = json!({"kind": "DaemonSet", "metadata": {"name": name, "namespace": "kube-system"}, "spec": {"template": template}});
        quick(json!({"faults": [{"outsideApply": {"second": second, "manifest": manifest}}]}))
    };
    let mut unsettled = asking(
        edited(150, "aws-node", json!({"metadata": {"annotations": {"restarted": "now"}}})),
        json!({"addons": {"*": "keep"}}),
    );
    unsettled["seconds"]["addon"] = 200.into();
    let mut two_hops = asking(
        quick(json!({"people": [{"does": "approve"}]})),
        json!({"targetVersion": "1.36", "approval": "everyHop"}),
    );
    two_hops["seconds"]["insightsRefresh"] = 30.into();
    let mut aborted = document("in-house-image");
    (aborted["people"], aborted["thenRunAgain"]) = (json!([{"does": "abort", "second": 900}]), true.into());
    // A run that begins before the cleanup does must remove the canary itself.
    let mut overtaking = aborted.clone();
    let delivery = |second, id| json!({"second": second, "event": {"id": id, "request": aborted["request"]}});
    overtaking["deliveries"] = json!([delivery(0, "first"), delivery(960, "second")]);
    let addon_faults = json!([
        {"error": {"action": "eks:UpdateAddon", "code": "ResourceInUseException"}},
        {"updateFails": {"of": "kube-proxy", "code": "Unknown", "message": "Simulated fault"}},
    ]);
    let built = [
        stopped(120),
        quick(
            json!({"faults": [failing("Upgrade, one version at a time", &json!("StepFunctions.ExecutionAlreadyExistsException"))]}),
        ),
        asking(stopped(60), json!({"window": {"hours": "20:00-23:00"}})),
        asked(json!({"approval": true})),
        edited(
            50,
            "kube-proxy",
            json!({"spec": {"containers": [{"name": "kube-proxy", "image": "example.com/proxy:v1.34.0"}]}}),
        ),
        quick(json!({"addons": [{"addonName": "kube-proxy"}], "faults": addon_faults})),
        unsettled,
        two_hops,
        aborted,
        overtaking,
        crate::hooks::at_every_point(),
        crate::hooks::repeated_after_the_control_plane(),
        crate::way_back::cni_fails_its_health_check(),
        change_set_deleted().await,
        crate::applications::broken_at_the_very_end(true).await,
    ];
    let names =
        "active-but-busy approval-goes-stale ubuntu-join window-closes-mid-run trouble-passes insight-for-the-next-hop";
    names.split(' ').map(document).chain(built).collect()
}
