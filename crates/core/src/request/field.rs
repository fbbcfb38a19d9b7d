//! One value of a request, with the path that error messages name it by.

use std::fmt::Display;

use jiff::{Timestamp, civil::Date};
use serde_json::Value;
use strum::IntoEnumIterator;

use crate::base::{
    Code, Finding,
    text::{clipped, closest, quoted, suggestion},
};

pub(super) type Parsed<T> = Result<T, Box<Finding>>;

#[derive(Clone)]
pub(super) struct Field<'a> {
    path: String,
    pub(super) value: &'a Value,
}

impl<'a> Field<'a> {
    pub(super) fn root(name: &str, value: &'a Value) -> Self {
        Self { path: name.to_owned(), value }
    }

    /// Another value in the same place.
    pub(super) fn holding<'b>(&self, value: &'b Value) -> Field<'b> {
        Field { path: self.path.clone(), value }
    }

    fn child(&self, key: &str, value: &'a Value) -> Self {
        Self { path: format!("{}.{}", self.path, clipped(key, 80).escape_debug()), value }
    }

    pub(super) fn problem(&self, cause: impl Display, fix: impl Display) -> Box<Finding> {
        // JSON leaves some control characters as they are.
        let escaped = |c: char| if c.is_control() { c.escape_unicode().to_string() } else { c.to_string() };
        let shown: String = clipped(&self.value.to_string(), 120).chars().map(escaped).collect();
        Code::InvalidRequest.blocker(&self.path, format!("{} is {shown}, {cause}.", self.path), fix).into()
    }

    /// The member `key`. `null` counts as unset, as templates and YAML often leave it.
    pub(super) fn get(&self, key: &str) -> Option<Self> {
        self.value.get(key).filter(|value| !value.is_null()).map(|value| self.child(key, value))
    }

    pub(super) fn require(&self, key: &str, example: &str) -> Parsed<Self> {
        self.get(key).ok_or_else(|| {
            let (path, fix) = (format!("{}.{key}", self.path), format!("Add it, as in \"{key}\": {example}."));
            Code::InvalidRequest.blocker(path, format!("{} has no \"{key}\".", self.subject()), fix).into()
        })
    }

    /// Whether it is what `"*"` has.
    pub(super) fn is_for_any_name(&self) -> bool {
        self.path.trim_end().ends_with('*')
    }

    fn subject(&self) -> &str {
        if self.path == "request" { "The request" } else { &self.path }
    }

    pub(super) fn members(&self, example: &str) -> Parsed<impl Iterator<Item = (&'a str, Self)>> {
        let object =
            self.value.as_object().ok_or_else(|| self.problem("not an object", format!("Write {example}.")))?;
        Ok(object.iter().map(|(key, value)| (key.as_str(), self.child(key, value))))
    }

    pub(super) fn unknown_key(&self, key: &str, known: &[&str]) -> Box<Finding> {
        let message = format!("{} is not a key that eks-stepup knows here.", quoted(key));
        let guess =
            closest(key, known.iter().copied()).map(|it| format!("Did you mean \"{it}\"? ")).unwrap_or_default();
        Code::UnknownKey.blocker(&self.path, message, format!("{guess}Use one of: {}.", known.join(", "))).into()
    }

    /// A list's items. A lone value is a list of one.
    pub(super) fn items(&self) -> Vec<Self> {
        match self.value.as_array() {
            Some(items) => items.iter().enumerate().map(|(index, item)| self.child(&index.to_string(), item)).collect(),
            None => vec![self.clone()],
        }
    }

    pub(super) fn items_up_to(&self, max: usize) -> Parsed<Vec<Self>> {
        let items = Some(self.items()).filter(|items| items.len() <= max);
        items.ok_or_else(|| self.problem("which is too long", format!("List {max} at most.")))
    }

    /// The value as trimmed text. YAML turns a name such as `2024` into a number, so numbers count.
    pub(super) fn text(&self) -> Parsed<String> {
        match self.value {
            Value::String(text) if text.trim().is_empty() => Err(self.problem("which is empty", "Fill it in.")),
            Value::String(text) => Ok(text.trim().to_owned()),
            Value::Number(number) => Ok(number.to_string()),
            _ => Err(self.problem("not text", "Write a string in quotes.")),
        }
    }

    pub(super) fn flag(&self) -> Parsed<bool> {
        let word = || self.value.as_str()?.trim().to_ascii_lowercase().parse().ok();
        self.value.as_bool().or_else(word).ok_or_else(|| self.problem("neither true nor false", "Write true or false."))
    }

    pub(super) fn whole_number(&self, min: u16, max: u16) -> Parsed<u16> {
        let number = self.text().ok().and_then(|text| text.strip_suffix(".0").unwrap_or(&text).parse().ok());
        number
            .filter(|number| (min..=max).contains(number))
            .ok_or_else(|| self.problem("which is out of range", format!("Write a whole number from {min} to {max}.")))
    }

    /// A time with its offset, or a date, of which `of_day` says which moment is meant.
    pub(super) fn moment(&self, of_day: impl Fn(Date) -> Option<Timestamp>) -> Parsed<Timestamp> {
        let text = self.text()?;
        if text.split(['-', '/', '.']).next().is_some_and(|year| year.len() < 4) && text.contains(['-', '/', '.']) {
            let fix = r#"Begin with all four digits of the year, as in "2027-01-31"."#;
            return Err(self.problem("which can be read as several dates", fix));
        }
        let end_of_day = || {
            let (day, rest) = text.split_once("T24:00")?;
            let offset = rest.strip_prefix(":00").unwrap_or(rest);
            format!("{}T00:00{offset}", day.parse::<Date>().ok()?.tomorrow().ok()?).parse().ok()
        };
        let moment = text.parse().ok().or_else(end_of_day).or_else(|| of_day(Date::strptime("%Y-%m-%d", &text).ok()?));
        let fix = r#"Write a date such as "2027-01-31", or a time with its offset such as "2027-01-31T18:00:00Z"."#;
        moment.ok_or_else(|| self.problem("not a date", fix))
    }

    /// A finding's code. A misspelt one gets a suggestion among those that `would_do`.
    pub(super) fn code(&self, would_do: fn(Code) -> bool) -> Parsed<Code> {
        let text = self.text()?.to_ascii_lowercase().replace('_', "-");
        Code::iter().find(|code| code.to_string() == text).ok_or_else(|| {
            let choices: Vec<&str> = Code::iter().filter(|code| would_do(*code)).map(Into::into).collect();
            self.problem("not a finding's code", suggestion(&text, &choices))
        })
    }

    /// One of `choices`, in any case.
    pub(super) fn word<T: Clone>(&self, choices: &[(&str, T)]) -> Parsed<T> {
        let text = self.text()?;
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        let choice = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&text));
        choice.map(|(_, value)| value.clone()).ok_or_else(|| self.problem("not a choice", suggestion(&text, &names)))
    }
}

/// Collects every problem, so that the user can fix them all at once.
#[derive(Default)]
pub(super) struct Problems(pub(super) Vec<Finding>);

impl Problems {
    pub(super) fn keep<T>(&mut self, parsed: Parsed<T>) -> Option<T> {
        parsed.map_err(|finding| self.0.push(*finding)).ok()
    }

    pub(super) fn allow_only(&mut self, field: &Field, known: &[&str], example: &str) -> Option<()> {
        let unknown = self.keep(field.members(example))?.filter(|(key, _)| !known.contains(key));
        self.0.extend(unknown.map(|(key, member)| *member.unknown_key(key, known)));
        Some(())
    }
}
