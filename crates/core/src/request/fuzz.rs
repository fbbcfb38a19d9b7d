//! Mutated requests, and requests past the limits.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::{parse, parse_policy};
use crate::{
    base::Finding,
    change::pace,
    fixtures::{at, home, mutations},
};

const SEEDS: &[&str] = &[
    r#"{"cluster": "arn:aws:eks:eu-west-1:111122223333:cluster/shop", "targetVersion": "latest-1", "dryRun": "true"}"#,
    r#"{"cluster": "a", "targetVersion": 1.35, "addons": {"*": "v1.2.3"}, "nodegroups": {"g": {"image": "ami-0123456789abcdef0"}}}"#,
    r#"{"cluster": "a", "targetVersion": "next", "waive": [{"code": "webhook-down", "resource": "a*", "until": "2027-01-31"}]}"#,
    r#"{"cluster": "a", "targetVersion": "v1.35", "window": {"days": "Mon-Fri", "hours": "22:00-04:00", "timeZone": "Europe/Berlin"}}"#,
    r#"{"cluster": "a", "targetVersion": "current", "freezes": [{"from": "2026-12-20", "until": "2027-01-02T00:00:00Z"}], "soakMinutes": 5}"#,
];

const TOKENS: &[&str] = &[
    "",
    "0",
    "9",
    "-",
    "9999",
    "99999999999999999999",
    "1e308",
    ".",
    ":",
    " ",
    "*",
    "é",
    "\\u0000",
    "\\u001b",
    "\\n",
    "24",
    "null",
    "[]",
    "{}",
];

fn is_fit_to_show(finding: &Finding) -> bool {
    [&finding.message, &finding.remedy]
        .iter()
        .all(|text| (1..=2_000).contains(&text.len()) && !text.contains(char::is_control))
}

proptest! {
    #[test]
    fn a_request_is_usable_or_refused_with_a_cause_and_a_fix(text in mutations(SEEDS, TOKENS)) {
        let refusals = match serde_json::from_str(&text).map(|value: Value| parse(&value, &home())) {
            Ok(Ok(request)) => {
                prop_assert_eq!(request.cluster.to_string().parse().ok(), Some(request.cluster.clone()));
                prop_assert!(request.controls.calendar.opening(at(0), pace::BUSY_INTERVAL).is_none_or(|it| it >= at(0)));
                None
            }
            Ok(Err(findings)) => Some(findings),
            Err(_) => parse_policy("policy", &text).err(),
        };
        prop_assert!(refusals.as_ref().is_none_or(|all| !all.is_empty() && all.iter().all(is_fit_to_show)), "{refusals:?}");
    }
}

#[test]
fn control_characters_are_shown_escaped() {
    let findings = parse(&json!({"cluster": "\u{7f}\u{9b}", "targetVersion": "next"}), &home()).unwrap_err();
    assert!(findings[0].message.contains(r"\u{7f}\u{9b}"), "{findings:?}");
}

#[test]
fn a_request_past_the_limits_gets_one_finding() {
    let with = |images: Value| parse(&json!({"cluster": "a", "targetVersion": "next", "denyImages": images}), &home());
    let refusal = |images| Vec::from_iter(with(images).unwrap_err().into_iter().map(|finding| finding.message));
    assert!(with("ami-0123abcd,".repeat(5_000).into()).is_ok());
    assert_eq!(refusal("x".repeat(65_536).into()), ["The request is larger than 64 KiB."]);
    assert_eq!(
        refusal((0..16).fold(json!(0), |it, _| json!([it]))),
        ["The request is nested more than 16 levels deep."]
    );
}
