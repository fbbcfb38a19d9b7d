//! The `stepup` binary, as a user or a script meets it.

use std::{
    io::Write,
    process::{Command, Stdio},
};

use serde_json::{Value, json};

use crate::harness::{binary, plain, scenario_path};

/// The exit code, standard output and standard error.
fn stepup(arguments: &[&str], input: &[u8]) -> (i32, String, String) {
    let mut command = Command::new(binary("stepup"));
    // A rehearsal must not care about any of these. Nothing listens on the loopback port that they name.
    let nowhere = ["AWS_ENDPOINT_URL", "HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, "http://127.0.0.1:1"));
    command
        .args(arguments)
        .env_clear()
        .envs(nowhere)
        .env("AWS_PROFILE", "missing")
        .env("AWS_EC2_METADATA_DISABLED", "true");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

#[test]
fn the_demo_shows_each_trap_that_it_caught() {
    let (code, output, _) = stepup(&["demo"], b"");
    assert_eq!(code, 0);
    let output = output.split_whitespace().collect::<Vec<_>>().join(" ");
    for expected in
        ["EKS is busy", "still answers 1.34", "has no such image", "EKS refused", "Upgraded shop from 1.34 to 1.35"]
    {
        assert!(output.contains(expected), "{expected}: {output}");
    }
}

#[test]
fn json_is_one_record_and_the_exit_code_follows_the_outcome() {
    for (name, outcome, expected) in [
        ("dry-run", "Planned", 0),
        ("control-plane-fails", "Failed", 1),
        ("version-as-number", "Invalid", 2),
        ("amazon-linux-2-ends", "Blocked", 3),
    ] {
        let (code, output, errors) = stepup(&["rehearse", scenario_path(name).to_str().unwrap(), "--json"], b"");
        let record: Value = serde_json::from_str(&output).unwrap();
        assert_eq!((code, &record["result"]["outcome"], errors.as_str()), (expected, &json!(outcome), ""));
        let keys: Vec<_> = record.as_object().unwrap().keys().collect();
        assert_eq!(
            keys,
            ["result", "seconds", "transitions", "writes", "violations", "notices", "events", "hooks", "world"]
        );
    }
}

#[test]
fn a_file_saved_on_windows_gives_the_same_record() {
    let text = std::fs::read_to_string(scenario_path("dry-run")).unwrap();
    let record = |text: &str| stepup(&["rehearse", "-", "--json"], text.as_bytes());
    assert_eq!(record(&format!("\u{feff}{}", text.replace('\n', "\r\n"))), record(&text));
}

#[test]
fn a_bad_file_gets_one_sentence_and_exit_code_2() {
    for (file, input, expected) in
        [("missing.yaml", "", "cannot read missing.yaml"), ("-", "clustre: {}", "did you mean `cluster`?")]
    {
        let (code, output, errors) = stepup(&["rehearse", file, "--json"], input.as_bytes());
        assert!(code == 2 && output.is_empty() && errors.contains(expected), "{errors}");
    }
}

#[test]
fn a_scenarios_text_cannot_drive_the_terminal() {
    let document = plain(json!({"about": "\u{1b}]0;title\u{7}", "request": {}}));
    let (_, output, _) = stepup(&["rehearse", "-"], document.to_string().as_bytes());
    assert!(output.contains(r"\u{1b}]0;title\u{7}"), "{output}");
}
