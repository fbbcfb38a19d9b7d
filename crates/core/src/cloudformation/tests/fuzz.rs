//! Mutated templates. Whatever the editor accepts must come out with the new value and nothing else changed,
//! as a second reader of YAML sees it.

use proptest::prelude::*;
use serde_json::Value;

use super::{CLUSTER, SHARED, chain};
use crate::{
    change::Eviction,
    cloudformation::{Task, redact},
    fixtures::mutations,
};

const SEEDS: &[&str] = &[
    SHARED,
    "Resources:\n  Cluster:\n    Type: AWS::EKS::Cluster\n    Properties:\n      Name: shop # é\n      Version: '1.34'\n      Tags:\n        - {Key: v, Value: \"1.34\"}\n",
    "Resources:\n  Cluster:\n    Properties:\n      Name: |\n        Version: 1.34\n      Logging: [a, b]\n  Group: {Properties: {Version: \"1.34\"}}\n",
    "Mappings: {M: {a: {b: &v '1.34'}}}\nResources:\n  Cluster:\n    Properties: {Version: {'Fn::FindInMap': [M, a, b]}, Name: x}\n",
    r#"{"Resources": {"Cluster": {"Properties": {"Name": "é\u00e9", "Version": "1.34"}}, "Group": {"Properties": {}}}}"#,
];

const TOKENS: &[&str] = &[
    "\n",
    "\r\n",
    "\r",
    " ",
    "  ",
    "\t",
    ": ",
    ":",
    "- ",
    "? ",
    ",",
    "#",
    " # c",
    "'",
    "\"",
    "\\",
    "{",
    "}",
    "[",
    "]",
    "|",
    ">-",
    "&v ",
    "*v",
    "<<: ",
    "!!str ",
    "!Ref ",
    "---\n",
    "...\n",
    "\u{feff}",
    "日",
    "~",
    "Version",
    "Version: 1.34\n",
    "Properties",
];

/// Without the values that the edit is for.
fn rest_of(text: &str) -> Option<Value> {
    let mut template: Value = serde_saphyr::from_str(&text.replace('\t', " ")).ok()?;
    template.as_object_mut()?.remove("Mappings");
    template.pointer_mut("/Resources/Cluster/Properties")?.as_object_mut()?.shift_remove("Version");
    Some(template)
}

#[test]
fn a_key_without_a_value_is_refused() {
    let text = "Mappings: {M: {a: {b, c: d}}}\nResources:\n  Cluster:\n    Properties: {Version: {'Fn::FindInMap': [M, a, b]}}\n";
    assert!(chain(text, &[]).update(&"Cluster".into(), Task::Move(&CLUSTER), &[]).is_err());
}

proptest! {
    #[test]
    fn an_edit_is_refused_or_changes_the_version_alone(text in mutations(SEEDS, TOKENS)) {
        let before = chain(&text, &[("V", "1.34")]);
        let _ = redact(&mut [before.stack.clone()], str::to_owned);
        if let Ok(Some(update)) = before.update(&"Cluster".into(), Task::Move(&CLUSTER), &[]) {
            let again = update.after.update(&"Cluster".into(), Task::Move(&CLUSTER), &update.overrides);
            prop_assert!(matches!(again, Ok(None)), "{:?}", update.body);
            // Where the two readers disagree on the original, neither can judge the other.
            if let Some(rest) = rest_of(&text) {
                prop_assert_eq!(rest_of(&update.after.stack.body), Some(rest), "{:?}", update.body);
            }
        }
    }

    #[test]
    fn a_lent_switch_is_refused_or_leaves_no_trace(text in mutations(SEEDS, TOKENS)) {
        if let Ok(Some(overridden)) = chain(&text, &[("V", "1.34")]).update(&"Group".into(), Task::Evict(Eviction::Forced), &[]) {
            let tidied = overridden.after.update(&"Group".into(), Task::Tidy, &overridden.overrides);
            prop_assert_eq!(tidied.map(|it| it.and_then(|update| update.body)), Ok(Some(text)));
        }
    }
}
