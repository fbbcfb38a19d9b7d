//! Values that are written into a template for a while, and taken back.

use serde::{Deserialize, Serialize};

use super::{
    Obstacle, Stack,
    edit::{self, Place, Splice},
    evaluate::{Origin, Template},
    syntax,
};
use crate::{names::StackId, text::listed};

/// A value that is in a template for a while, with the text that it displaced.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loan {
    pub stack: StackId,
    pub(super) place: Place,
    pub(super) wanted: Wanted,
    pub(super) old: String,
    pub(super) new: String,
}

impl Loan {
    /// Whether it can be taken back at any time. A lent version must wait for the rest of what its parameter feeds.
    pub fn is_switch(&self) -> bool {
        matches!(self.wanted, Wanted::Switch(_))
    }

    pub fn is_in(&self, stack: &Stack) -> Result<bool, Obstacle> {
        Ok(self.stack == stack.id && self.repayment(&stack.body)?.is_some())
    }

    pub(super) fn repayment(&self, body: &str) -> Result<Option<Splice>, Obstacle> {
        Ok(edit::unset(body, &syntax::parse(body)?, &self.place, &self.old, &self.new))
    }
}

impl std::fmt::Display for Loan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} is set to {} in the template of {}", self.place, self.wanted.source(), self.stack.name())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Wanted {
    Text(String),
    /// An AMI, and the SSM parameter that names it, for templates that take one of those.
    Image(String, Option<String>),
    Nothing,
    /// The image in use, held while the SSM parameter that it came from names a newer one.
    Frozen(String),
    /// A flag that is only ever lent.
    Switch(bool),
}

impl Wanted {
    fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) | Self::Image(text, _) | Self::Frozen(text) => Some(text),
            Self::Switch(on) => Some(if *on { "true" } else { "false" }),
            Self::Nothing => None,
        }
    }

    pub(super) fn source(&self) -> String {
        match self {
            Self::Text(text) | Self::Image(text, _) | Self::Frozen(text) => edit::quoted(text),
            Self::Switch(on) => on.to_string(),
            Self::Nothing => r#"{"Ref": "AWS::NoValue"}"#.to_owned(),
        }
    }

    pub(super) fn is(&self, value: &serde_json::Value) -> bool {
        match (self, value.as_str()) {
            (Self::Switch(false) | Self::Nothing, None) => value.is_null(),
            (_, actual) => actual.zip(self.text()).is_some_and(|(actual, wanted)| actual.eq_ignore_ascii_case(wanted)),
        }
    }
}

/// Why a lent version could not be given back: what else its parameter feeds.
pub(crate) fn entanglement(stack: &Stack, loans: &[Loan]) -> Result<Option<Obstacle>, Obstacle> {
    let Some(loan) = loans.iter().find(|loan| loan.stack == stack.id && !loan.is_switch()) else { return Ok(None) };
    if matches!(loan.wanted, Wanted::Frozen(_)) {
        let message =
            format!("{} comes from an SSM parameter that has a new value, and this run does not move it", loan.place);
        return Ok(Some(Obstacle::Entangled(message)));
    }
    let mut home = stack.clone();
    home.body = loan.repayment(&stack.body)?.map_or(home.body, |splice| splice.apply(&stack.body));
    let template = Template::of(&home)?;
    let Origin::Parameter(name) = template.origin(&loan.place) else { return Ok(None) };
    let others = template.uses(name).into_iter().filter(|keys| !keys.starts_with(&loan.place.keys()));
    let others = others
        .map(|keys| keys.iter().skip(1).filter(|key| **key != "Properties").copied().collect::<Vec<_>>().join("."));
    let message =
        format!("its parameter {name} also feeds what this run does not move to that value ({})", listed(others));
    Ok(Some(Obstacle::Entangled(message)))
}
