//! Values that are written into a template for a while, and taken back.

use serde::{Deserialize, Serialize};

use super::{
    Obstacle, Stack, edit,
    edit::{Place, Splice},
    syntax,
};
use crate::{
    base::{LogicalId, StackId},
    change::ResolveConflicts,
};

/// A value that is in a template for a while, with the text that it displaced.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TemplateOverride {
    pub stack: StackId,
    pub(super) place: Place,
    pub(super) wanted: Wanted,
    pub(super) old: String,
    pub(super) new: String,
}

impl TemplateOverride {
    /// Whether it can be taken back at any time. A version's override must wait for the rest of what its parameter feeds.
    pub fn is_switch(&self) -> bool {
        self.wanted.is_switch()
    }

    /// Whether it is the `ResolveConflicts` of this add-on.
    pub(crate) fn is_mode_of(&self, stack: &StackId, addon: &LogicalId) -> bool {
        matches!(self.wanted, Wanted::Mode(_)) && self.stack == *stack && self.place.resource == *addon
    }

    pub fn is_in(&self, stack: &Stack) -> Result<bool, Obstacle> {
        Ok(self.stack == stack.id && self.revert(&stack.body)?.is_some())
    }

    pub(super) fn revert(&self, body: &str) -> Result<Option<Splice>, Obstacle> {
        Ok(edit::unset(body, &syntax::parse(body)?, &self.place, &self.old, &self.new))
    }
}

impl std::fmt::Display for TemplateOverride {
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
    /// A flag, which is only ever overridden.
    Switch(bool),
    /// An add-on's `ResolveConflicts`, which is only ever overridden too.
    Mode(ResolveConflicts),
    /// Nothing, even in the place of a parameter.
    Dropped,
    /// An `UpdatePolicy` that replaces no instance, as JSON.
    Policy(String),
    /// A resource that stands for nothing. CloudFormation refuses an update that changes only policies.
    Marker,
}

impl Wanted {
    pub(super) fn is_switch(&self) -> bool {
        matches!(self, Self::Switch(_) | Self::Mode(_) | Self::Policy(_) | Self::Marker)
    }

    fn text(&self) -> Option<String> {
        match self {
            Self::Text(text) | Self::Image(text, _) | Self::Frozen(text) => Some(text.clone()),
            Self::Switch(on) => Some(on.to_string()),
            Self::Mode(mode) => Some(mode.to_string()),
            Self::Nothing | Self::Dropped | Self::Policy(_) | Self::Marker => None,
        }
    }

    pub(super) fn source(&self) -> String {
        match self {
            Self::Text(text) | Self::Image(text, _) | Self::Frozen(text) => edit::quoted(text),
            Self::Switch(on) => on.to_string(),
            Self::Mode(mode) => edit::quoted(&mode.to_string()),
            Self::Policy(json) => json.clone(),
            Self::Marker => r#"{"Type": "AWS::CloudFormation::WaitConditionHandle"}"#.to_owned(),
            Self::Nothing | Self::Dropped => r#"{"Ref": "AWS::NoValue"}"#.to_owned(),
        }
    }

    pub(super) fn is(&self, value: &serde_json::Value) -> bool {
        match (self, value.as_str()) {
            (Self::Switch(false) | Self::Mode(ResolveConflicts::None) | Self::Nothing | Self::Dropped, None) => {
                value.is_null()
            }
            (Self::Policy(json), _) => serde_json::from_str::<serde_json::Value>(json).is_ok_and(|it| it == *value),
            (Self::Marker, _) => !value.is_null(),
            (Self::Image(_, Some(path)), _) if ssm_path(value) == Some(path) => true,
            (_, actual) => actual.zip(self.text()).is_some_and(|(actual, wanted)| actual.eq_ignore_ascii_case(&wanted)),
        }
    }
}

/// The SSM parameter that `value` is a dynamic reference to.
pub(super) fn ssm_path(value: &serde_json::Value) -> Option<&str> {
    value.as_str()?.strip_prefix("{{resolve:ssm:")?.strip_suffix("}}")
}

pub(super) fn ssm_reference(path: &str) -> String {
    ["{{resolve:ssm:", path, "}}"].concat()
}
