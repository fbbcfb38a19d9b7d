//! Makes the shipped definitions from `source/`, where each Task only names its retry policy.
//!
//! `UPDATE_DEFINITIONS=1 cargo test -p stepup-statemachine` rewrites them. Without the variable it compares.
#![cfg(test)]

use std::{fs, path::Path};

/// Lambda could not run the function, or it ran out of time.
const LAMBDA: &[&str] = &[
    "Lambda.ServiceException",
    "Lambda.AWSLambdaException",
    "Lambda.SdkClientException",
    "Lambda.ClientExecutionTimeoutException",
    "Lambda.TooManyRequestsException",
    "Lambda.Unknown",
    "Sandbox.Timedout",
];

/// A function or a relay in a VPC that has been idle takes minutes to get its network interface back.
const WAKING: &[&str] = &[
    "Lambda.ResourceNotReadyException",
    "Lambda.ResourceConflictException",
    "Lambda.CodeArtifactUserPendingException",
    "Stepup.Waking",
];

const STARTING_A_CHILD: &[&str] = &[
    "StepFunctions.ExecutionLimitExceeded",
    "StepFunctions.ExecutionLimitExceededException",
    "StepFunctions.AWSStepFunctionsException",
    "StepFunctions.SdkClientException",
];

const TRANSIENT: &[&str] = &["Stepup.Transient"];
const UNREACHABLE: &[&str] = &["Stepup.Unreachable"];
const TIMEOUT: &[&str] = &["States.Timeout"];

fn retriers(policy: &str) -> Vec<String> {
    let patient = |errors: &[&[&str]], attempts| {
        let timing = r#""IntervalSeconds": 4, "BackoffRate": 2, "MaxDelaySeconds": 240, "JitterStrategy": "FULL""#;
        retrier(&errors.concat(), timing, attempts)
    };
    let brief = |errors, attempts| {
        retrier(errors, r#""IntervalSeconds": 10, "BackoffRate": 2, "JitterStrategy": "FULL""#, attempts)
    };
    let unauthorized = retrier(&["Stepup.Unauthorized"], r#""IntervalSeconds": 5"#, 1);
    let waking = retrier(WAKING, r#""IntervalSeconds": 30, "BackoffRate": 1"#, 20);
    match policy {
        "step" => vec![patient(&[TRANSIENT, UNREACHABLE, LAMBDA, TIMEOUT], 12), unauthorized, waking],
        // Here an endpoint that cannot be reached is more likely to be private than to be down.
        "first look" => vec![patient(&[TRANSIENT, LAMBDA, TIMEOUT], 8), brief(UNREACHABLE, 3), unauthorized, waking],
        "notice" => vec![patient(&[TRANSIENT, UNREACHABLE, LAMBDA, TIMEOUT], 5), unauthorized, waking],
        // Its timeout is the end of its wait.
        "long wait" => vec![patient(&[TRANSIENT, UNREACHABLE, LAMBDA], 12), unauthorized, waking],
        "last resort" => vec![patient(&[LAMBDA, TIMEOUT], 3), waking],
        "child" => vec![brief(STARTING_A_CHILD, 5)],
        _ => panic!("there is no retry policy {policy:?}"),
    }
}

fn retrier(errors: &[&str], timing: &str, attempts: u8) -> String {
    let timing = format!(r#"{timing}, "MaxAttempts": {attempts}"#);
    if let [error] = errors {
        return format!(r#"        {{"ErrorEquals": ["{error}"], {timing}}}"#);
    }
    let lines: Vec<_> = errors.chunks(3).map(|names| format!(r#"            "{}""#, names.join(r#"", ""#))).collect();
    format!(
        "        {{\n          \"ErrorEquals\": [\n{}\n          ],\n          {timing}\n        }}",
        lines.join(",\n")
    )
}

fn expand(line: &str) -> String {
    match line.strip_prefix(r#"      "Retry": ""#).and_then(|rest| rest.strip_suffix(r#"","#)) {
        Some(policy) => format!("      \"Retry\": [\n{}\n      ],\n", retriers(policy).join(",\n")),
        None => format!("{line}\n"),
    }
}

#[test]
fn the_shipped_definitions_are_their_sources_with_the_retry_policies_written_out() {
    // Cargo runs it in the package. A path that is compiled in goes stale when checkouts share a target folder.
    let folder = Path::new(".");
    for name in ["upgrade", "leg", "fleet"] {
        let source = fs::read_to_string(folder.join(format!("source/{name}.json"))).unwrap();
        let (path, expanded) =
            (folder.join(format!("{name}.asl.json")), source.lines().map(expand).collect::<String>());
        if std::env::var_os("UPDATE_DEFINITIONS").is_some() {
            fs::write(&path, &expanded).unwrap();
        }
        let is_current = fs::read_to_string(&path).unwrap() == expanded;
        assert!(
            is_current,
            "edit source/{name}.json, then run `UPDATE_DEFINITIONS=1 cargo test -p stepup-statemachine`"
        );
    }
}
