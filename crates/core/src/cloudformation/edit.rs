//! Edits to a template's text. Each changes one value and leaves every other byte as it was.

use std::ops::Range;

use granit_parser::{ScalarStyle, StructureStyle};
use serde::{Deserialize, Serialize};

use super::{
    Obstacle,
    evaluate::Template,
    syntax::{Kind, Node, is_json},
};
use crate::base::{LogicalId, StackName};

pub(super) const UPDATE_POLICY: &str = "UpdatePolicy";

/// A value that is written for good, and that the stack's source must get too.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edit {
    pub stack: StackName,
    /// A parameter's name, or a path such as `Group.LaunchTemplate.Version`.
    pub key: String,
    pub value: String,
}

/// A resource's property or a member of one, its `UpdatePolicy` or, with an empty path, the whole resource.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Place {
    pub(super) resource: LogicalId,
    pub(super) path: Vec<String>,
}

impl Place {
    pub(super) fn new(resource: &LogicalId, path: &[&str]) -> Self {
        Self { resource: resource.clone(), path: path.iter().map(|&key| key.to_owned()).collect() }
    }

    /// From the template's root.
    pub(super) fn keys(&self) -> Vec<&str> {
        let is_property = self.path.first().is_some_and(|key| key != UPDATE_POLICY);
        ["Resources", self.resource.as_str()]
            .into_iter()
            .chain(is_property.then_some("Properties"))
            .chain(self.path.iter().map(String::as_str))
            .collect()
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.resource)?;
        self.path.iter().try_for_each(|key| write!(f, ".{key}"))
    }
}

/// `old`, at byte `at`, becomes `new`.
#[derive(Clone, Debug)]
pub(super) struct Splice {
    at: usize,
    pub(super) old: String,
    pub(super) new: String,
}

impl Splice {
    fn of(text: &str, range: Range<usize>, new: String) -> Result<Self, Obstacle> {
        let old = text.get(range.clone()).ok_or_else(|| Obstacle::Unreadable("a value lies outside it".into()))?;
        Ok(Self { at: range.start, old: old.to_owned(), new })
    }

    pub(super) fn apply(&self, text: &str) -> String {
        let (before, rest) = text.split_at_checked(self.at).unwrap_or((text, ""));
        format!("{before}{}{}", self.new, rest.strip_prefix(&self.old).unwrap_or(rest))
    }
}

/// Quoted, since CloudFormation may read a bare 1.30 as 1.3. JSON's quoting is also YAML's.
pub(super) fn quoted(value: &str) -> String {
    serde_json::Value::from(value).to_string()
}

/// Replaces a scalar, keeping its kind of quotes.
pub(super) fn replace_scalar(text: &str, node: &Node, value: &str) -> Result<Splice, Obstacle> {
    let is_word = value.bytes().all(|b| b.is_ascii_alphanumeric() || b"-./_".contains(&b));
    let new = match node.kind {
        _ if node.range.is_empty() => return Err(Obstacle::Computed("a key has no value to replace".into())),
        Kind::Scalar(_, ScalarStyle::SingleQuoted) if is_word => format!("'{value}'"),
        Kind::Scalar(_, ScalarStyle::Plain) if is_word && value.contains('-') && !is_json(text) => value.to_owned(),
        Kind::Scalar(_, ScalarStyle::Plain | ScalarStyle::SingleQuoted | ScalarStyle::DoubleQuoted) => quoted(value),
        _ => return Err(Obstacle::Computed("a version is written as a block of text".into())),
    };
    Splice::of(text, node.range.clone(), new)
}

/// Puts `source`, which is JSON, in the place of a whole node and its tag.
pub(super) fn replace_node(text: &str, node: &Node, source: &str) -> Result<Splice, Obstacle> {
    let Range { start, end } = node.range.clone();
    let tag = node.tag.as_ref().and_then(|tag| text.get(..start)?.rfind(&format!("!{tag}")));
    if text.get(start..end).is_some_and(|it| it.ends_with(char::is_whitespace)) {
        return Err(Obstacle::Computed("an image is written as a block of text".into()));
    }
    Splice::of(text, tag.unwrap_or(start)..end, source.to_owned())
}

/// Makes `source`, which is JSON, the whole value at `place`, adding the key if it is absent.
pub(super) fn set(template: &Template<'_>, place: &Place, source: &str) -> Result<Splice, Obstacle> {
    let (text, keys) = (template.stack.body.as_str(), place.keys());
    let parent = keys.split_last().and_then(|(key, parent)| Some((key, template.taken(template.follow(parent)?))));
    let parent = parent.filter(|(_, node)| node.call().is_none());
    let unwritten = || Obstacle::Computed(format!("what holds {place} is not written out in the template"));
    let Some((key, parent @ Node { kind: Kind::Map(members, style), .. })) = parent else { return Err(unwritten()) };
    if let Some(member) = parent.member(key) {
        let ends_in_block =
            |node: &Node| text.get(node.range.clone()).is_some_and(|it| it.ends_with(char::is_whitespace));
        return if ends_in_block(&member.value) {
            Err(Obstacle::Computed(format!("{place} is written as a block of text")))
        } else {
            Splice::of(text, member.key_range.end..member.value.range.end, format!(": {source}"))
        };
    }

    // The new member goes first, where it can copy the indentation and needs no comma before it.
    let at = members.first().ok_or_else(unwritten)?.key_range.start;
    let before = text.get(..at).unwrap_or_default();
    let indent = before.rsplit('\n').next().filter(|indent| indent.trim().is_empty());
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let gap = match (style, indent) {
        (StructureStyle::Flow, Some(indent)) => format!(",{newline}{indent}"),
        (StructureStyle::Flow, None) => ", ".to_owned(),
        (_, Some(indent)) => format!("{newline}{indent}"),
        (_, None) => return Err(unwritten()),
    };
    let key = if is_json(text) { quoted(key) } else { (*key).to_owned() };
    Splice::of(text, at..at, format!("{key}: {source}{gap}"))
}

/// Takes back a [`set`] that replaced `old` with `new`. `None` if the template no longer has `new` there.
pub(super) fn unset(text: &str, root: &Node, place: &Place, old: &str, new: &str) -> Option<Splice> {
    let keys = place.keys();
    let (key, parent) = keys.split_last()?;
    // Its conditions may have turned since, so every branch is searched.
    let mut parents = vec![root];
    for key in parent {
        parents = parents.iter().filter_map(|it| it.member(key)).flat_map(|it| it.value.branches()).collect();
    }
    parents.iter().find_map(|parent| {
        let key_range = &parent.member(key)?.key_range;
        let at = if old.is_empty() { key_range.start } else { key_range.end };
        text.get(at..)?.starts_with(new).then(|| Splice { at, old: new.to_owned(), new: old.to_owned() })
    })
}
