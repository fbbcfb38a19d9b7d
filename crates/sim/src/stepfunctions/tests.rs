use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Deployment, FunctionError, Functions, Runner, execution::Outcome};
use crate::{
    base::{Error, members},
    engine::Simulator,
    scenario::Scenario,
};

/// Each function fails with the error that it is named after, except `echo`.
struct Named;

impl Functions for Named {
    async fn invoke(&self, name: &str, payload: Value) -> Outcome {
        if name == "echo" {
            Ok(payload)
        } else {
            Err(FunctionError { error: name.to_owned(), cause: "why".to_owned() })
        }
    }
}

/// Runs `states` from `A`, and gives the outcome and the second at which it came.
async fn run(states: Value, input: Value) -> Result<(Outcome, u64), Error> {
    let simulator =
        Simulator::start(Scenario::from_bytes(b"{request: {}, cluster: {name: a, version: '1.34'}}")?).await?;
    let definition = json!({"StartAt": "A", "States": states}).to_string();
    let deployment = Deployment { machines: &[("Main", &definition)], substitutions: BTreeMap::new() };
    let mut runner = Runner::new(&simulator, deployment, Named)?;
    let id = runner.start("Main", input)?;
    runner.run().await;
    Ok((runner.outcome(id).unwrap().clone(), runner.record(id).seconds))
}

fn task(function: &str, payload: Value, extra: Value) -> Value {
    let mut task = json!({
        "Type": "Task",
        "Resource": "arn:aws:states:::lambda:invoke",
        "Parameters": {"FunctionName": function, "Payload": payload},
        "Catch": [{"ErrorEquals": ["States.ALL"], "ResultPath": "$.error", "Next": "Z"}],
        "Next": "Z",
    });
    task.as_object_mut().unwrap().extend(members(extra));
    json!({"A": task, "Z": {"Type": "Succeed"}})
}

async fn error_of(states: Value, input: Value) -> String {
    run(states, input).await.unwrap().0.unwrap_err().error
}

#[tokio::test]
async fn retries_back_off_up_to_their_cap_and_then_catch_takes_over() {
    let retry =
        json!({"Retry": [{"ErrorEquals": ["Oops"], "IntervalSeconds": 10, "MaxDelaySeconds": 25, "MaxAttempts": 3}]});
    let (outcome, second) = run(task("Oops", json!({}), retry), json!({"kept": 1})).await.unwrap();
    assert_eq!((outcome, second), (Ok(json!({"kept": 1, "error": {"Error": "Oops", "Cause": "why"}})), 10 + 20 + 25));
}

#[tokio::test]
async fn nothing_catches_a_missing_path_or_an_oversized_payload() {
    assert_eq!(error_of(task("echo", json!({"a.$": "$.missing"}), json!({})), json!({})).await, "States.Runtime");
    let doubled = task("echo", json!({"a.$": "$", "b.$": "$"}), json!({}));
    assert_eq!(error_of(doubled, json!("x".repeat(140_000))).await, "States.DataLimitExceeded");
    let rule = json!({"Variable": "$.missing", "StringEquals": "", "Next": "Z"});
    let choice = json!({"A": {"Type": "Choice", "Choices": [rule], "Default": "Z"}, "Z": {"Type": "Succeed"}});
    assert_eq!(error_of(choice, json!({})).await, "States.Runtime");
}

#[tokio::test]
async fn a_history_has_a_limit() {
    let (outcome, second) =
        run(json!({"A": {"Type": "Wait", "SecondsPath": "$", "Next": "A"}}), json!(1)).await.unwrap();
    assert_eq!((outcome.unwrap_err().cause.contains("25000"), second), (true, 12_499));
}

#[tokio::test]
async fn a_faulty_definition_is_refused() {
    let all_first = json!({"Retry": [{"ErrorEquals": ["States.ALL"]}, {"ErrorEquals": ["Oops"]}]});
    for (states, reason) in [
        (task("echo", json!({}), json!({"Retyr": []})), "unknown field `Retyr`"),
        (task("echo", json!({}), json!({"Next": "Y"})), "no state \"Y\""),
        (task("echo", json!({}), all_first), "alone and last"),
        (task("${Missing}", json!({}), json!({})), "nothing is substituted for Missing"),
        (json!({"A": {"Type": "Succeed"}, "B": {"Type": "Succeed"}}), "cannot be reached"),
    ] {
        let error = run(states, json!({})).await.unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}
