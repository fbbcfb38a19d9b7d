//! `hooks`: the owner's own tests, as Lambda functions that a run calls and waits for.

use jiff::SignedDuration;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    field::{Field, Parsed, Problems},
    key::{self, Key},
};
use crate::base::FunctionName;

const TIMEOUT_MINUTES: u16 = 30;
const TIMEOUT_MINUTES_MAX: u16 = 24 * 60;
const HOOKS_MAX: usize = 10;

/// One function at one point.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hook {
    pub function: FunctionName,
    pub at: HookPoint,
    pub(crate) timeout: SignedDuration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub enum HookPoint {
    BeforeHop,
    AfterControlPlane,
    AfterFirstGroup,
    AfterNodes,
}

const POINTS: &[(&str, HookPoint)] = &[
    ("beforeHop", HookPoint::BeforeHop),
    ("afterControlPlane", HookPoint::AfterControlPlane),
    ("afterFirstGroup", HookPoint::AfterFirstGroup),
    ("afterNodes", HookPoint::AfterNodes),
];

#[derive(Default)]
pub(super) struct Options {
    timeout_minutes: Option<u16>,
}

pub(super) const KEYS: &[Key<Options>] = &[
    Key::joint("function", "A Lambda function's name or ARN, in the deployment's account and region.", key::text)
        .required(),
    Key::joint("at", "When it is called.", || key::either(key::one_of(POINTS), key::list_of(key::one_of(POINTS))))
        .required(),
    Key::number("timeoutMinutes", "How long it may answer IN_PROGRESS.", [1, TIMEOUT_MINUTES_MAX], |it, minutes| {
        it.timeout_minutes = Some(minutes)
    }),
];

pub(super) fn read_all(field: &Field, problems: &mut Problems) -> Vec<Hook> {
    let items = problems.keep(field.items_up_to(HOOKS_MAX)).unwrap_or_default();
    merged(items.iter().filter_map(|item| read(item, problems)).flatten())
}

/// Each function once at each point, with the shortest timeout that it was given.
pub(super) fn merged(hooks: impl IntoIterator<Item = Hook>) -> Vec<Hook> {
    let mut all: Vec<Hook> = Vec::new();
    for hook in hooks {
        match all.iter_mut().find(|it| it.function == hook.function && it.at == hook.at) {
            Some(same) => same.timeout = same.timeout.min(hook.timeout),
            None => all.push(hook),
        }
    }
    all
}

fn read(field: &Field, problems: &mut Problems) -> Option<Vec<Hook>> {
    let example = r#"{"function": "stepup-hook-smoke", "at": ["afterFirstGroup"]}"#;
    let Options { timeout_minutes } = key::read_object(KEYS, example, field, problems)?;
    let function = problems.keep(field.require("function", r#""stepup-hook-smoke""#).and_then(|it| function(&it)));
    let points = problems.keep(field.require("at", r#"["afterNodes"]"#).and_then(|it| points(&it)));
    let (function, timeout) = (function?, SignedDuration::from_mins(timeout_minutes.unwrap_or(TIMEOUT_MINUTES).into()));
    Some(points?.into_iter().map(|at| Hook { function: function.clone(), at, timeout }).collect())
}

pub(super) fn function(field: &Field) -> Parsed<FunctionName> {
    let name = field.text()?;
    if name.len() > 256 || !name.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_:$.".contains(&b)) {
        return Err(field.problem("not a function's name", "Write a Lambda function's name or ARN."));
    }
    Ok(name.into())
}

fn points(field: &Field) -> Parsed<Vec<HookPoint>> {
    let items = field.items();
    if items.is_empty() {
        return Err(field.problem("so the hook is never called", "Name a point, such as afterNodes."));
    }
    items.iter().map(|item| item.word(POINTS)).collect()
}
