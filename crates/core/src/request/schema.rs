//! The request in its plainest spelling, from which its JSON Schema is generated. The parser is more forgiving.
#![expect(dead_code, reason = "these types are only described")]

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, schema_for};

use super::{
    NodeRolls,
    controls::Frequency,
    options::StackPolicy,
    policy::{SOAK_MINUTES_MAX, TIMEOUT_HOURS_MAX},
};
use crate::change::ResolveConflicts;

pub fn schema() -> Schema {
    schema_for!(Request)
}

/// The input of eks-stepup's state machine.
#[derive(JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Request {
    /// The cluster's name or ARN.
    cluster: String,
    #[schemars(regex(pattern = r"^(1\.\d\d+|current|next|default|previous|latest(-[12])?)$"))]
    target_version: String,
    /// Where a cluster that is given by name is. By default, where the deployment is.
    #[schemars(regex(pattern = r"^\d{12}$"))]
    account: Option<String>,
    region: Option<String>,
    /// Plan and report only.
    dry_run: Option<bool>,
    /// By name, or "*" for all.
    addons: Option<BTreeMap<String, ShortOrLong<String, Addon>>>,
    /// By name, or "*" for all.
    nodegroups: Option<BTreeMap<String, Nodegroup>>,
    #[schemars(range(min = 1, max = 100))]
    max_concurrent_groups: Option<u16>,
    first_group_alone: Option<bool>,
    #[schemars(range(max = 365))]
    min_image_age_days: Option<u16>,
    /// AMI ids, public AMIs' names, releases, or dates such as v20261101.
    deny_images: Option<Vec<String>>,
    stacks: Option<StackPolicy>,
    node_rolls: Option<NodeRolls>,
    /// Blockers to let pass.
    waive: Option<Vec<ShortOrLong<String, Waiver>>>,
    /// When the run may begin a change.
    window: Option<ShortOrLong<Window, Vec<Window>>>,
    freezes: Option<Vec<Freeze>>,
    approval: Option<Approval>,
    /// The pause between each hop and its nodes.
    #[schemars(range(max = SOAK_MINUTES_MAX))]
    soak_minutes: Option<u16>,
    /// The names of CloudWatch alarms that stop the run.
    alarms: Option<Vec<String>>,
    /// Must be true for a target below the cluster's version to mean a rollback.
    rollback: Option<bool>,
    /// Links the execution to a parent workflow's.
    #[serde(rename = "AWS_STEP_FUNCTIONS_STARTED_BY_EXECUTION_ID")]
    parent: Option<String>,
}

#[derive(JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
enum ShortOrLong<S, L> {
    Short(S),
    Long(L),
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Addon {
    /// "default", "latest", "keep" or an exact version.
    version: Option<String>,
    resolve_conflicts: Option<ResolveConflicts>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Nodegroup {
    skip: Option<bool>,
    /// Evict pods whatever their disruption budgets say.
    force: Option<bool>,
    release_version: Option<String>,
    /// An AMI id.
    image: Option<String>,
    /// An SSM parameter's name, which may hold {version}.
    image_parameter: Option<String>,
}

#[derive(JsonSchema)]
#[serde(deny_unknown_fields)]
struct Waiver {
    code: String,
    /// A glob.
    resource: Option<String>,
    /// A date, or a time with its offset.
    until: Option<String>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Window {
    /// Such as "Sat" or "Mon-Fri".
    days: Option<ShortOrLong<String, Vec<String>>>,
    #[schemars(regex(pattern = r"^\d\d:\d\d-\d\d:\d\d$"))]
    hours: Option<String>,
    /// An IANA name. UTC by default.
    time_zone: Option<String>,
    /// Whether a step need only begin inside.
    allow_overrun: Option<bool>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Freeze {
    /// A date, or a time with its offset.
    from: String,
    /// The same. A date lasts to its end.
    until: String,
    time_zone: Option<String>,
    reason: Option<String>,
}

#[derive(JsonSchema)]
#[serde(untagged, rename_all_fields = "camelCase", deny_unknown_fields)]
enum Approval {
    Wanted(bool),
    When(Frequency),
    Rule {
        when: Option<Frequency>,
        #[schemars(range(min = 1, max = TIMEOUT_HOURS_MAX))]
        timeout_hours: Option<u16>,
    },
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{base::Code, fixtures, request::parse};

    fn assert_known(definition: &Value, wrap: impl Fn(Value) -> Value) {
        let keys = definition["properties"].as_object().unwrap().keys();
        let all: Value = keys.map(|key| (key.clone(), Value::Null)).collect();
        let problems = parse(&wrap(all), &fixtures::home()).err().unwrap_or_default();
        assert!(problems.iter().all(|it| it.code != Code::UnknownKey), "{problems:?}");
    }

    #[test]
    fn the_parser_knows_every_key_of_the_schema_and_no_other_at_the_top() {
        let schema = schema().to_value();
        assert_eq!(Vec::from_iter(schema["properties"].as_object().unwrap().keys()), parse::KEYS);
        assert_known(&schema["$defs"]["Addon"], |it| json!({"addons": {"*": it}}));
        assert_known(&schema["$defs"]["Nodegroup"], |it| json!({"nodegroups": {"*": it}}));
        assert_known(&schema["$defs"]["Waiver"], |it| json!({"waive": [it]}));
        assert_known(&schema["$defs"]["Window"], |it| json!({"window": it}));
        assert_known(&schema["$defs"]["Freeze"], |it| json!({"freezes": [it]}));
        assert_known(&schema["$defs"]["Approval"]["anyOf"][2], |it| json!({"approval": it}));
    }
}
