//! IAM's evaluation of policy statements, as far as the shipped ones go. Anything else is an error.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use wildmatch::WildMatch;

/// One action on one resource.
#[derive(Clone, Debug)]
pub(crate) struct Need {
    pub(crate) action: String,
    pub(crate) resource: String,
    /// The resource's account, where that may not be the caller's.
    pub(crate) owner: Option<String>,
    context: BTreeMap<String, String>,
}

impl Need {
    pub(crate) fn new(action: &str, resource: impl Into<String>) -> Self {
        Self { action: action.to_owned(), resource: resource.into(), owner: None, context: BTreeMap::new() }
    }

    pub(crate) fn with(mut self, key: &str, value: &str) -> Self {
        self.context.insert(key.to_owned(), value.to_owned());
        self
    }

    pub(crate) fn owned_by(self, account: &str) -> Self {
        Self { owner: Some(account.to_owned()), ..self.with("aws:ResourceAccount", account) }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
pub(crate) struct Statement {
    effect: Effect,
    action: Texts,
    resource: Texts,
    principal: Option<Principals>,
    #[serde(default)]
    condition: BTreeMap<Operator, BTreeMap<String, Texts>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
enum Effect {
    Allow,
    Deny,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
enum Texts {
    One(String),
    Many(Vec<String>),
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
enum Principals {
    Everyone(String),
    Accounts {
        #[serde(rename = "AWS")]
        accounts: Texts,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
enum Operator {
    ArnLike,
    Bool,
    Null,
    StringEquals,
    StringLike,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Decision {
    Silent,
    Allowed,
    Denied,
}

impl Texts {
    fn iter(&self) -> impl Iterator<Item = &String> {
        match self {
            Self::One(text) => std::slice::from_ref(text).iter(),
            Self::Many(texts) => texts.iter(),
        }
    }

    fn cover(&self, text: &str) -> bool {
        self.iter().any(|glob| WildMatch::new(glob).matches(text))
    }
}

pub(crate) fn account_of(arn: &str) -> &str {
    arn.split(':').nth(4).unwrap_or(arn)
}

pub(crate) fn statements(list: &Value) -> Result<Vec<Statement>, String> {
    Vec::deserialize(list).map_err(|error| format!("a shipped policy cannot be evaluated: {error} in {list}"))
}

pub(crate) fn decide(statements: &[Statement], caller: &str, need: &Need) -> Decision {
    let applicable = statements.iter().filter(|statement| statement.applies(caller, need));
    applicable
        .map(|it| if it.effect == Effect::Deny { Decision::Denied } else { Decision::Allowed })
        .max()
        .unwrap_or(Decision::Silent)
}

impl Statement {
    pub(crate) fn actions(&self) -> impl Iterator<Item = String> {
        self.action.iter().cloned()
    }

    pub(crate) fn condition_keys(&self) -> impl Iterator<Item = &str> {
        self.condition.values().flat_map(BTreeMap::keys).map(String::as_str)
    }

    fn applies(&self, caller: &str, need: &Need) -> bool {
        let names_caller = self.principal.as_ref().is_none_or(|principals| match principals {
            Principals::Everyone(star) => star == "*",
            Principals::Accounts { accounts } => accounts.iter().any(|it| account_of(it) == account_of(caller)),
        });
        let holds = |operator: Operator, key: &str, wanted: &Texts| {
            let given =
                if key == "aws:PrincipalArn" { Some(caller) } else { need.context.get(key).map(String::as_str) };
            match operator {
                Operator::Null => wanted.iter().any(|it| *it == given.is_none().to_string()),
                Operator::StringEquals | Operator::Bool => wanted.iter().any(|it| Some(it.as_str()) == given),
                Operator::StringLike | Operator::ArnLike => given.is_some_and(|given| wanted.cover(given)),
            }
        };
        self.action.cover(&need.action)
            && self.resource.cover(&need.resource)
            && names_caller
            && self
                .condition
                .iter()
                .all(|(operator, keys)| keys.iter().all(|(key, wanted)| holds(*operator, key, wanted)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_denial_outranks_an_allowance_and_a_missing_key_meets_no_condition() {
        let all = statements(&json!([
            {"Effect": "Allow", "Action": "s3:Get*", "Resource": ["a/*"], "Condition": {"StringEquals": {"key": "yes"}}},
            {"Effect": "Deny", "Action": "*", "Resource": "a/secret"},
        ]))
        .unwrap();
        let decide = |need: Need| decide(&all, "caller", &need);
        assert_eq!(decide(Need::new("s3:GetObject", "a/b").with("key", "yes")), Decision::Allowed);
        assert_eq!(decide(Need::new("s3:GetObject", "a/b")), Decision::Silent);
        assert_eq!(decide(Need::new("s3:PutObject", "a/b").with("key", "yes")), Decision::Silent);
        assert_eq!(decide(Need::new("s3:GetObject", "a/secret").with("key", "yes")), Decision::Denied);
        assert!(statements(&json!([{"Effect": "Allow", "NotAction": "a", "Resource": "*"}])).is_err());
    }
}
