//! The part of the Amazon States Language that the runner knows. Anything else is an error.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
pub(super) struct Machine {
    pub(super) start_at: String,
    pub(super) timeout_seconds: Option<u64>,
    pub(super) states: BTreeMap<String, State>,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "Type", rename_all_fields = "PascalCase", deny_unknown_fields)]
pub(super) enum State {
    Pass {
        input_path: Option<String>,
        parameters: Option<Value>,
        result: Option<Value>,
        result_path: Option<String>,
        next: String,
    },
    Task(Task),
    Choice {
        choices: Vec<Rule>,
        default: String,
    },
    Wait {
        seconds: Option<u64>,
        seconds_path: Option<String>,
        next: String,
    },
    Succeed {
        output_path: Option<String>,
    },
    Fail {
        error: Option<String>,
        error_path: Option<String>,
        cause: Option<String>,
        cause_path: Option<String>,
    },
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
pub(super) struct Task {
    pub(super) resource: String,
    pub(super) parameters: Value,
    #[serde(default = "whole")]
    pub(super) result_path: Option<String>,
    pub(super) output_path: Option<String>,
    pub(super) timeout_seconds_path: Option<String>,
    /// Read and never reached: an invocation takes no virtual time.
    #[serde(rename = "TimeoutSeconds")]
    _timeout_seconds: Option<u32>,
    #[serde(default)]
    pub(super) retry: Vec<Retrier>,
    #[serde(default)]
    pub(super) catch: Vec<Catcher>,
    pub(super) next: String,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
pub(super) struct Rule {
    pub(super) and: Option<Vec<Rule>>,
    pub(super) variable: Option<String>,
    pub(super) string_equals: Option<String>,
    pub(super) is_present: Option<bool>,
    /// Empty within `and`.
    #[serde(default)]
    pub(super) next: String,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
pub(super) struct Retrier {
    pub(super) error_equals: Vec<String>,
    interval_seconds: Option<u64>,
    backoff_rate: Option<u64>,
    max_delay_seconds: Option<u64>,
    jitter_strategy: Option<Jitter>,
    max_attempts: Option<u32>,
}

#[derive(Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Jitter {
    Full,
    None,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
pub(super) struct Catcher {
    pub(super) error_equals: Vec<String>,
    /// `null` keeps the state's input and drops the error.
    #[serde(default = "whole")]
    pub(super) result_path: Option<String>,
    pub(super) next: String,
}

fn whole() -> Option<String> {
    Some("$".to_owned())
}

pub(super) fn matches(names: &[String], error: &str) -> bool {
    let is_fatal = matches!(error, "States.Runtime" | "States.DataLimitExceeded");
    names.iter().any(|name| match name.as_str() {
        "States.ALL" => !is_fatal,
        "States.TaskFailed" => !is_fatal && error != "States.Timeout",
        name => name == error && error != "States.Runtime",
    })
}

impl Retrier {
    /// The wait before the next attempt, if one is left after `used` retries.
    pub(super) fn delay(&self, used: u32, random: &mut fastrand::Rng) -> Option<u64> {
        let growth = self.backoff_rate.unwrap_or(2).saturating_pow(used);
        let delay =
            self.interval_seconds.unwrap_or(1).saturating_mul(growth).min(self.max_delay_seconds.unwrap_or(u64::MAX));
        let delay = if self.jitter_strategy == Some(Jitter::Full) { random.u64(..=delay) } else { delay };
        (used < self.max_attempts.unwrap_or(3)).then_some(delay)
    }
}

/// A way out of a state. Rules count from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Exit {
    /// Its `Next`, its `Default` or its end.
    Plain,
    Choice(usize),
    Retry(usize),
    Catch(usize),
}

impl State {
    fn exits(&self) -> Vec<Exit> {
        let rules = match self {
            Self::Choice { choices, .. } => (0..choices.len()).map(Exit::Choice).collect(),
            Self::Task(task) => {
                (0..task.retry.len()).map(Exit::Retry).chain((0..task.catch.len()).map(Exit::Catch)).collect()
            }
            _ => Vec::new(),
        };
        [rules, vec![Exit::Plain]].concat()
    }

    fn successors(&self) -> Vec<&String> {
        match self {
            Self::Pass { next, .. } | Self::Wait { next, .. } => vec![next],
            Self::Task(task) => task.catch.iter().map(|catcher| &catcher.next).chain([&task.next]).collect(),
            Self::Choice { choices, default } => choices.iter().map(|rule| &rule.next).chain([default]).collect(),
            Self::Succeed { .. } | Self::Fail { .. } => Vec::new(),
        }
    }
}

impl Machine {
    pub(super) fn parse(definition: &str, substitutions: &BTreeMap<String, String>) -> Result<Self, String> {
        let text = substitutions
            .iter()
            .fold(definition.to_owned(), |text, (name, value)| text.replace(&format!("${{{name}}}"), value));
        if let Some((_, rest)) = text.split_once("${") {
            return Err(format!("nothing is substituted for {}", rest.split('}').next().unwrap_or(rest)));
        }
        let mut document: Value = serde_json::from_str(&text).map_err(|error| error.to_string())?;
        let states = document
            .get_mut("States")
            .and_then(Value::as_object_mut)
            .into_iter()
            .flat_map(|states| states.values_mut());
        for state in states.filter_map(Value::as_object_mut) {
            drop(state.shift_remove("Comment"));
        }
        document.as_object_mut().and_then(|members| members.shift_remove("Comment"));
        let machine: Self = serde_path_to_error::deserialize(document).map_err(|error| error.to_string())?;
        machine.check().map(|()| machine)
    }

    pub(super) fn branches(&self) -> impl Iterator<Item = (String, Exit)> {
        self.states.iter().flat_map(|(name, state)| state.exits().into_iter().map(|exit| (name.clone(), exit)))
    }

    fn check(&self) -> Result<(), String> {
        let (mut reached, mut pending) = (BTreeSet::new(), vec![&self.start_at]);
        while let Some(name) = pending.pop() {
            let state = self.states.get(name).ok_or_else(|| format!("there is no state {name:?}"))?;
            if reached.insert(name) {
                pending.extend(state.successors());
            }
        }
        self.states.iter().try_for_each(|(name, state)| {
            let is_misplaced = |rules: Vec<&Vec<String>>| {
                let has_all = |names: &Vec<String>| names.iter().any(|name| name == "States.ALL");
                rules
                    .iter()
                    .enumerate()
                    .any(|(index, names)| has_all(names) && (names.len() > 1 || index + 1 < rules.len()))
            };
            match state {
                _ if !reached.contains(name) => Err(format!("{name:?} cannot be reached")),
                _ if name.chars().count() > 80 => Err(format!("{name:?} is longer than 80 characters")),
                State::Task(Task { retry, catch, .. })
                    if is_misplaced(retry.iter().map(|it| &it.error_equals).collect())
                        || is_misplaced(catch.iter().map(|it| &it.error_equals).collect()) =>
                {
                    Err(format!("States.ALL must stand alone and last in {name:?}"))
                }
                _ => Ok(()),
            }
        })
    }
}
