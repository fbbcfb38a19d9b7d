use proptest::prelude::*;
use serde_json::{Value, json};

use super::{Mode, Target, parse};
use crate::{
    base::{Code, Finding, Minor},
    change::Eviction,
    fixtures,
    fixtures::{home, offered, request},
};

fn problems(value: &Value) -> Vec<Finding> {
    parse(value, &home()).unwrap_err()
}

#[test]
fn versions_are_read_as_people_type_them() {
    for typed in [json!("1.35"), json!("v1.35"), json!(" V1.35 "), json!(1.35)] {
        assert_eq!(request(json!({"targetVersion": typed})).target, Target::Exact(Minor::v1(35)));
    }
    assert_eq!(request(json!({"targetVersion": "Latest"})).target, Target::Latest(0));
    assert_eq!(request(json!({"targetVersion": "latest - 1"})).target, Target::Latest(1));
}

#[test]
fn flags_and_numbers_may_come_as_text() {
    let request = request(json!({"dryRun": " True", "maxConcurrentGroups": "5", "firstGroupAlone": null}));
    assert_eq!((request.mode, request.max_concurrent_groups, request.first_group_alone), (Mode::DryRun, 5, true));
}

#[test]
fn a_cluster_is_a_name_with_a_place_or_an_arn() {
    let arn = "arn:aws:eks:eu-west-1:444455556666:cluster/shop";
    assert_eq!(request(json!({"cluster": arn})).cluster.to_string(), arn);
    let by_name = json!({"cluster": " shop ", "region": "eu-west-1", "account": 444_455_556_666_u64});
    assert_eq!(request(by_name).cluster.to_string(), arn);
}

#[test]
fn a_name_overrides_the_wildcard_option_by_option() {
    let request = request(json!({"nodegroups": {"*": {"skip": true, "force": true}, "web": {"skip": false}}}));
    assert!(request.skips(&"batch".into()) && !request.skips(&"web".into()));
    assert_eq!(request.eviction(&"web".into()), Eviction::Forced);
}

#[test]
fn each_mistake_gets_its_cause_and_its_fix() {
    let arn = "arn:aws:eks:eu-west-1:444455556666:cluster/shop";
    for (mistake, cause, fix) in [
        (json!({"targetVersion": 1.30}), "lost its zero", r#"Quote it: "1.30"."#),
        (json!({"targetVersion": "1.35.2"}), "chooses the patch", r#"Write "1.35"."#),
        (json!({"targetVersion": "lastest"}), "not a version", r#"Did you mean "latest"?"#),
        (json!({"targetVersion": "1,35"}), "not a version", "such as \"1.35\""),
        (json!({"targetVersion": null}), "has no \"targetVersion\"", "Add it"),
        (json!({"dryrun": true}), "\"dryrun\" is not a key", r#"Did you mean "dryRun"?"#),
        (json!({"rollback": true, "targetVersion": "next"}), "no target for a rollback", "previous"),
        (json!({"targetVersion": "previous"}), "would be a rollback", "\"rollback\": true"),
        (json!({"dryRun": "maybe"}), "neither true nor false", "Write true or false"),
        (json!({"nodegroups": {"web": {"skipp": true}}}), "\"skipp\"", r#"Did you mean "skip"?"#),
        (json!({"nodegroups": ["web"]}), "not an object", "{\"NAME\""),
        (json!({"addons": {"coredns": "newest"}}), "not a choice", "default, latest, keep"),
        (json!({"maxConcurrentGroups": 0}), "out of range", "from 1 to 100"),
        (json!({"account": 11_112_222_333_u64}), "not an AWS account", "all 12 digits"),
        (json!({"cluster": "a/b"}), "not a cluster's name", "hyphens"),
        (json!({"cluster": arn, "region": "us-east-1"}), "ARN says eu-west-1", "Remove it"),
        (json!({"cluster": arn.replace(":aws:", ":aws-cn:")}), "another partition", "Deploy"),
    ] {
        let found = problems(&fixtures::request_json(mistake.clone()));
        assert_eq!(found.len(), 1, "{mistake}: {found:?}");
        assert!(found[0].message.contains(cause) && found[0].remedy.contains(fix), "{mistake}: {found:?}");
    }
}

#[test]
fn all_mistakes_come_at_once() {
    let codes: Vec<_> = problems(&json!({"clutser": "shop", "targetVersion": 1.3})).iter().map(|f| f.code).collect();
    assert_eq!(codes, [Code::UnknownKey, Code::InvalidRequest, Code::InvalidRequest]);
    assert_eq!(problems(&json!("shop")).len(), 1);
}

#[test]
fn each_target_resolves_against_what_eks_offers() {
    let resolve = |target: Target, current| target.resolve(Minor::v1(current), Minor::v1(current + 1), &offered());
    for (target, current, meant) in [
        (Target::Current, 33, 33),
        (Target::Next, 33, 34),
        (Target::Next, 37, 37),
        (Target::Default, 33, 36),
        (Target::Latest(2), 33, 35),
        (Target::Exact(Minor::v1(20)), 33, 20),
    ] {
        assert_eq!(resolve(target, current), Ok(Minor::v1(meant)), "{target:?}");
    }
    for (version, current) in [("1.38", 33), ("2.0", 33), ("1.31", 27)] {
        let refusal = resolve(Target::Exact(version.parse().unwrap()), current).unwrap_err();
        assert_eq!(refusal.code, Code::VersionNotOffered);
    }
}

proptest! {
    #[test]
    fn any_text_is_a_request_or_a_finding(key in "cluster|targetVersion|region|addons|stacks|\\PC*", text in "\\PC*") {
        let result = parse(&fixtures::request_json(json!({key: text})), &home());
        prop_assert!(result.err().is_none_or(|found| !found.is_empty()));
    }
}

#[test]
fn a_cleanup_needs_no_target_and_refuses_the_keys_that_it_would_ignore() {
    assert_eq!(
        parse(&json!({"cluster": "shop", "cleanup": "True", "dryRun": null}), &home()).unwrap().mode,
        Mode::Cleanup
    );
    let refused = problems(&json!({"cluster": "shop", "cleanup": true, "dryRun": true, "window": {}}));
    assert_eq!(Vec::from_iter(refused.iter().map(|it| &it.resource)), ["request.dryRun", "request.window"]);
    assert_eq!(problems(&json!({"cluster": "shop", "cleanup": false}))[0].resource, "request.targetVersion");
}
