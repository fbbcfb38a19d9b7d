//! `waive`: blockers that the user has decided to live with.

use jiff::{Timestamp, tz::TimeZone};

use wildmatch::WildMatch;

use super::{
    Request,
    field::{Field, Parsed, Problems},
    key::{self, Key},
};
use crate::base::{Code, Finding, Severity};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Waiver {
    code: Code,
    /// A glob.
    resource: String,
    until: Option<Timestamp>,
}

/// What the keys say, where they say anything.
#[derive(Default)]
pub(super) struct Options {
    resource: Option<String>,
    until: Option<Timestamp>,
}

pub(super) const KEYS: &[Key<Options>] = &[
    Key::joint("code", "A finding's code.", key::text).required(),
    Key::new("resource", "A glob.", key::text, |it, field, problems| it.resource = problems.keep(field.text())),
    Key::new("until", "A date, or a time with its offset.", key::text, |it, field, problems| {
        it.until = problems.keep(expiry(field));
    }),
];

impl Waiver {
    pub(super) fn read(field: &Field, problems: &mut Problems) -> Option<Self> {
        if field.value.is_string() {
            return Some(Self { code: problems.keep(code(field))?, resource: "*".to_owned(), until: None });
        }
        let example = r#"{"code": "upgrade-insight", "resource": "insight/ID", "until": "2027-01-31"}"#;
        let Options { resource, until } = key::read_object(KEYS, example, field, problems)?;
        let code = problems.keep(field.require("code", r#""upgrade-insight""#).and_then(|field| code(&field)));

        Some(Self { code: code?, resource: resource.unwrap_or_else(|| "*".to_owned()), until })
    }

    /// The resource's kind may be left out: `shop/db` names `poddisruptionbudget/shop/db`.
    fn names(&self, code: Code, resource: &str) -> bool {
        let glob = WildMatch::new_case_insensitive(&self.resource);
        self.code == code
            && (glob.matches(resource) || resource.split_once('/').is_some_and(|(_, it)| glob.matches(it)))
    }
}

fn code(field: &Field) -> Parsed<Code> {
    let code = field.code(Code::is_waivable)?;
    if !code.is_waivable() {
        let fix = "Remove it. A warning needs no waiver, and docs/reference/findings.md marks the blockers that can have one.";
        return Err(field.problem("which cannot be waived", fix));
    }
    Ok(code)
}

/// A date lasts to its end, in UTC.
fn expiry(field: &Field) -> Parsed<Timestamp> {
    field.moment(|day| TimeZone::UTC.to_timestamp(day.at(23, 59, 59, 0)).ok())
}

impl Request {
    /// The end of the longest waiver that names this finding.
    fn waived_until(&self, code: Code, resource: &str) -> Option<Timestamp> {
        self.waivers.iter().filter(|it| it.names(code, resource)).map(|it| it.until.unwrap_or(Timestamp::MAX)).max()
    }

    pub fn waives(&self, code: Code, resource: &str, now: Timestamp) -> bool {
        self.waived_until(code, resource).is_some_and(|until| now <= until)
    }

    /// Whether the finding stood only under a waiver that has run out.
    pub fn has_outlived_its_waiver(&self, finding: &Finding, now: Timestamp) -> bool {
        self.waived_until(finding.code, &finding.resource).is_some_and(|until| until < now)
    }

    /// A waived blocker as a warning that says so or, once its waiver has expired, as a blocker that says that.
    pub(crate) fn waive(&self, finding: &Finding, now: Timestamp) -> Option<Finding> {
        let Finding { code, resource, message, remedy, .. } = finding;
        if !finding.is_blocker() {
            return None;
        }
        let (severity, note) = match self.waived_until(*code, resource)? {
            until if until == Timestamp::MAX => (Severity::Warning, "Waived.".to_owned()),
            until if now <= until => (Severity::Warning, format!("Waived until {until}.")),
            until => (Severity::Blocker, format!("Its waiver expired at {until}.")),
        };
        Some(code.finding(severity, resource, format!("{message} {note}"), remedy))
    }

    pub(crate) fn waiver_expires(&self, finding: &Finding) -> bool {
        self.waived_until(finding.code, &finding.resource).is_some_and(|until| until < Timestamp::MAX)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{fixtures, request::parse};

    fn blocks(waive: Value, now: &str) -> bool {
        let finding = Code::BudgetBlocksDrain.blocker("poddisruptionbudget/shop/db", "No.", "Yes.");
        fixtures::request(json!({"waive": waive}))
            .waive(&finding, now.parse().unwrap())
            .is_none_or(|it| it.is_blocker())
    }

    #[test]
    fn a_waiver_covers_its_code_and_its_resources_alone() {
        let with = |resource| json!([{"code": "budget-blocks-drain", "resource": resource}]);
        for waive in [json!("budget-blocks-drain"), with("poddisruptionbudget/shop/db"), with("shop/*"), with("*/d?")] {
            assert!(!blocks(waive.clone(), "2027-01-01T00:00:00Z"), "{waive}");
        }
        for waive in [json!([]), json!(["budget-exhausted"]), with("shop/d"), with("db"), with("bank/*")] {
            assert!(blocks(waive.clone(), "2027-01-01T00:00:00Z"), "{waive}");
        }
    }

    #[test]
    fn a_date_lasts_to_its_end() {
        let until = |until| json!([{"code": "budget-blocks-drain", "until": until}]);
        assert!(!blocks(until("2027-01-31"), "2027-01-31T23:59:00Z"));
        assert!(blocks(until("2027-01-31"), "2027-02-01T00:00:00Z"));
        assert!(blocks(until("2027-01-31T10:00:00+02:00"), "2027-01-31T09:00:00Z"));
    }

    #[test]
    fn a_waiver_that_could_never_work_is_refused() {
        for (waiver, expected) in [
            (json!("version-skew"), "cannot be waived"),
            (json!({"code": "upgrade-insights"}), r#"Did you mean "upgrade-insight"?"#),
            (json!({"resource": "*"}), r#"has no "code""#),
            (json!({"code": "subnet-full", "until": "31/01/2027"}), "four digits of the year"),
            (json!({"code": "subnet-full", "until": "soon"}), "not a date"),
            (json!({"code": "subnet-full", "until": "2027-01-31T10:00:00"}), "with its offset"),
        ] {
            let problems = parse(&fixtures::request_json(json!({"waive": [waiver]})), &fixtures::home()).unwrap_err();
            assert!(format!("{} {}", problems[0].message, problems[0].remedy).contains(expected), "{problems:?}");
        }
    }
}
