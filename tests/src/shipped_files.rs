//! The template, the definitions and the docs must agree with the code.

use std::{collections::BTreeSet, fs};

use serde_json::Value;
use stepup_cli::{FLEET_FUNCTION, FUNCTIONS};
use stepup_core::{
    base::{Class, Code, Outcome},
    checks::Source,
    report::{result, result::RunResult},
    request,
    state::QUIET_PERIOD,
};
use stepup_statemachine::{FLEET, LEG, UPGRADE};
use strum::IntoEnumIterator;

use crate::harness::project;

fn read(path: &str) -> String {
    fs::read_to_string(project(path)).unwrap()
}

/// The template without its short tags, which leaves each reference as plain text.
fn template() -> Value {
    let text = ["!Ref", "!Sub", "!GetAtt", "!Split", "!Join", "!If", "!Not", "!Equals"]
        .iter()
        .fold(read("infra/template.yaml"), |text, tag| text.replace(tag, ""));
    serde_saphyr::from_str(&text).unwrap()
}

fn states(definition: &str) -> Vec<Value> {
    serde_json::from_str::<Value>(definition).unwrap()["States"].as_object().unwrap().values().cloned().collect()
}

fn invocations() -> impl Iterator<Item = Value> {
    [UPGRADE, LEG, FLEET].into_iter().flat_map(states).filter(|state| state["Parameters"]["FunctionName"].is_string())
}

#[test]
fn the_template_substitutes_exactly_what_each_definition_names() {
    for (resource, definition) in
        [("UpgradeStateMachine", UPGRADE), ("LegStateMachine", LEG), ("FleetStateMachine", FLEET)]
    {
        let named: BTreeSet<_> = definition.split("${").skip(1).map(|rest| rest.split('}').next().unwrap()).collect();
        let properties = &template()["Resources"][resource]["Properties"];
        let given = properties["DefinitionSubstitutions"].as_object().unwrap();
        assert_eq!(given.keys().map(String::as_str).collect::<BTreeSet<_>>(), named);
        // So that a deploy changes nothing for a run that is under way.
        let is_pinned =
            |(key, value): (&String, &Value)| key == "Partition" || value.as_str().unwrap().ends_with("Version");
        assert!(given.iter().all(is_pinned), "{given:?}");
    }
}

#[test]
fn each_function_is_deployed_and_may_assume_the_one_role_that_it_uses() {
    let resources = &template()["Resources"];
    let deployed = [&FUNCTIONS[..], &[FLEET_FUNCTION]].concat();
    // The relay has a template of its own.
    assert_eq!(fs::read_dir(project("functions")).unwrap().count(), deployed.len() + 1);
    for (name, id) in deployed {
        let properties = &resources[id]["Properties"];
        assert_eq!(properties["CodeUri"], format!("../target/lambda/{name}/"));
        let files = fs::read_dir(project(&format!("functions/{name}/src"))).unwrap();
        let source: String = files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect();
        let source = source.replace("Seen::read(", "deployment.reader(").replace(".reader_in(", ".reader(");
        for (role, path, call) in
            [("Reader", "/reads/", "deployment.reader("), ("Operator", "/changes/", "deployment.operator(")]
        {
            let may_assume = properties["Policies"].as_array().unwrap().contains(&format!("Assume{role}").into());
            let is_trusted = properties["RolePath"].as_str().unwrap().ends_with(path);
            assert_eq!([may_assume, is_trusted], [source.contains(call); 2], "{name} and the {role}");
        }
    }
}

#[test]
fn no_partition_is_written_out() {
    for file in
        ["infra/template.yaml", "infra/cluster-roles.yaml", "infra/relay.yaml", "infra/examples/parent.asl.json"]
            .map(read)
            .iter()
            .map(String::as_str)
            .chain([UPGRADE, LEG, FLEET])
    {
        assert!(!file.contains("arn:aws"));
    }
}

#[test]
fn the_published_schemas_are_those_of_the_types() {
    for (name, schema) in
        [("request", request::schema()), ("result", result::schema()), ("fleet", request::fleet::schema())]
    {
        let published: Value = serde_json::from_str(&read(&format!("docs/{name}.schema.json"))).unwrap();
        assert_eq!(published, schema.to_value(), "run `stepup schema {name} > docs/{name}.schema.json`");
    }
}

#[test]
fn no_function_can_outlive_its_task_or_the_locks_quiet_period() {
    let text = read("infra/template.yaml");
    let timeouts = text.lines().filter_map(|line| line.trim().strip_prefix("Timeout: "));
    let timeout = timeouts.map(|seconds| seconds.parse::<i64>().unwrap()).max().unwrap();
    assert!(timeout < QUIET_PERIOD.as_secs());
    let mut brief = invocations().filter(|task| task.get("TimeoutSecondsPath").is_none());
    assert!(brief.all(|task| task["TimeoutSeconds"].as_i64().unwrap() > timeout));
}

#[test]
fn every_invocation_retries_with_jitter_and_catches_the_rest() {
    for task in invocations() {
        assert_eq!(task["Catch"].as_array().unwrap().last().unwrap()["ErrorEquals"][0], "States.ALL");
        assert_eq!(task["Retry"][0]["JitterStrategy"], "FULL");
        let names =
            task["Retry"].as_array().unwrap().iter().flat_map(|retrier| retrier["ErrorEquals"].as_array().unwrap());
        let ours = names.map(|name| name.as_str().unwrap()).filter(|name| name.starts_with("Stepup."));
        let retried: Vec<Class> = ours.map(|name| name.parse().unwrap()).collect();
        let is_last_resort = task["Parameters"]["Payload"]["attempt"] == "last";
        assert!(
            is_last_resort || retried == [Class::Transient, Class::Unreachable, Class::Unauthorized, Class::Waking],
            "{task}"
        );
    }
}

#[test]
fn the_cause_of_last_resort_is_a_result() {
    let cause = states(UPGRADE).into_iter().find_map(|state| state["Cause"].as_str().map(str::to_owned)).unwrap();
    assert_eq!(serde_json::from_str::<RunResult>(&cause).unwrap().outcome, Outcome::Failed);
}

#[test]
fn the_docs_list_every_code_outcome_and_error_name() {
    let page = read("docs/reference/findings.md");
    let documented: BTreeSet<_> =
        page.lines().filter_map(|line| Some(line.strip_prefix("| `")?.split('`').next()?.to_owned())).collect();
    assert_eq!(documented, Code::iter().map(|code| code.to_string()).collect());
    for code in Code::iter() {
        let row = page.lines().find(|line| line.starts_with(&format!("| `{code}`"))).unwrap();
        assert_eq!(row.contains("blocker†"), code.is_waivable(), "{row}");
    }
    assert!(Source::iter().all(|source| read("docs/reference/checks.md").contains(&format!("`{source}`"))));
    assert!(Outcome::iter().all(|outcome| read("docs/reference/results.md").contains(&format!("`{outcome}`"))));
    assert!(Class::iter().all(|class| read("docs/internals/architecture.md").contains(&format!("`{class}`"))));
}
