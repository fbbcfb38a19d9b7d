//! Reading windows, freezes, approvals, soaks and alarms, from a request or from a standing policy.

use std::collections::BTreeSet;

use jiff::{
    SignedDuration, Timestamp,
    civil::{Date, Time},
    tz::TimeZone,
};

use super::{
    Controls, Target,
    calendar::{Calendar, Freeze, Overrun, Window, Zone},
    controls::{ApprovalRule, Frequency},
    field::{Field, Parsed, Problems},
    json,
};
use crate::base::{AlarmName, Code, Finding};

pub(super) const SOAK_MINUTES_MAX: u16 = 7 * 24 * 60;

pub(super) const TIMEOUT_HOURS_MAX: u16 = 14 * 24;

/// Long enough for a run that asks on a Friday evening.
const TIMEOUT_HOURS: u16 = 72;

/// Each is weighed on every step of a run.
const ITEMS_MAX: usize = 100;

const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// Reads the standing policy in the SSM parameter `name`.
pub fn parse_policy(name: &str, text: &str) -> Result<Controls, Vec<Finding>> {
    let invalid = |cause: &str, fix: &str| {
        Code::PolicyInvalid.blocker(name, format!("The cluster's policy in {name} cannot be used: {cause}"), fix)
    };
    let value = json::read(text).map_err(|error| {
        if error.is_data() {
            vec![invalid(&format!("{error}."), "Give each key once.")]
        } else {
            vec![invalid(&format!("it is not JSON ({error})."), "Store JSON, as a plain String.")]
        }
    })?;
    let (root, mut problems) = (Field::root("policy", &value), Problems::default());
    let keys = ["window", "freezes", "approval", "soakMinutes", "alarms", "highestVersion"];
    problems.allow_only(&root, &keys, r#"{"approval": true}"#);
    let highest_version = problems.optional(&root, "highestVersion", |field| match Target::read(field)? {
        Target::Exact(version) => Ok(version),
        _ => Err(field.problem("not a version", r#"Write one such as "1.35"."#)),
    });
    let controls = Controls { highest_version, ..read(&root, &mut problems) };
    let problems: Vec<_> = problems.0.iter().map(|it| invalid(&it.message, &it.remedy)).collect();
    if problems.is_empty() { Ok(controls) } else { Err(problems) }
}

pub(super) fn read(root: &Field, problems: &mut Problems) -> Controls {
    let windows = root.get("window").map(|field| {
        let windows = problems.keep(some_items(&field)).unwrap_or_default();
        windows.iter().filter_map(|field| window(field, problems)).collect()
    });
    let freezes = problems.optional(root, "freezes", few_items).unwrap_or_default();
    let freezes = freezes.iter().filter_map(|field| freeze(field, problems)).collect();
    let soak = problems.optional(root, "soakMinutes", |field| field.whole_number(0, SOAK_MINUTES_MAX));
    let alarms = problems.optional(root, "alarms", |field| few_items(field)?.iter().map(alarm).collect());
    Controls {
        calendar: Calendar { windows: Vec::from_iter(windows), freezes },
        approval: root.get("approval").and_then(|field| approval(&field, problems)),
        soak: SignedDuration::from_mins(soak.unwrap_or(0).into()),
        alarms: alarms.unwrap_or_default(),
        highest_version: None,
    }
}

fn few_items<'a>(field: &Field<'a>) -> Parsed<Vec<Field<'a>>> {
    let items = Some(field.items()).filter(|items| items.len() <= ITEMS_MAX);
    items.ok_or_else(|| field.problem("which is too long", format!("List {ITEMS_MAX} at most.")))
}

fn some_items<'a>(field: &Field<'a>) -> Parsed<Vec<Field<'a>>> {
    let items = Some(few_items(field)?).filter(|items| !items.is_empty());
    items.ok_or_else(|| field.problem("so the window never opens", "Fill it in, or leave it out."))
}

fn window(field: &Field, problems: &mut Problems) -> Option<Window> {
    let example = r#"{"days": "Sat-Sun", "hours": "01:00-05:00", "timeZone": "Europe/Berlin"}"#;
    problems.allow_only(field, &["days", "hours", "timeZone", "allowOverrun"], example)?;
    let (opens, closes) = problems.optional(field, "hours", hours).unwrap_or((Time::MIN, Time::MIN));
    let may_overrun = problems.optional(field, "allowOverrun", |field| field.flag());
    Some(Window {
        days: problems.optional(field, "days", days).unwrap_or_else(|| (0..7).collect()),
        opens,
        closes,
        zone: zone(field, problems),
        overrun: if may_overrun == Some(true) { Overrun::Allowed } else { Overrun::Forbidden },
    })
}

fn zone(of: &Field, problems: &mut Problems) -> Zone {
    let read = |field: &Field| {
        field.text()?.parse().map_err(|_| field.problem("not a time zone", "Write an IANA name such as Europe/Berlin."))
    };
    problems.optional(of, "timeZone", read).unwrap_or(Zone(TimeZone::UTC))
}

/// Names and ranges, in a list or between commas. A range may wrap round the weekend.
fn days(field: &Field) -> Parsed<BTreeSet<i8>> {
    let day = |word: &str| (0..).zip(DAYS).find(|(_, name)| word.trim().len() >= 3 && name.starts_with(word.trim()));
    let range = |text: &str| {
        let (first, last) = text.split_once(['-', '–']).unwrap_or((text, text));
        let (first, last): (i8, i8) = (day(first)?.0, day(last)?.0);
        Some((first..=first + (last - first).rem_euclid(7)).map(|day| day % 7))
    };
    let mut all = BTreeSet::new();
    for item in some_items(field)? {
        for text in item.text()?.to_lowercase().split(',') {
            all.extend(range(text).ok_or_else(|| item.problem("not a day", r#"Write "Sat" or "Mon-Fri"."#))?);
        }
    }
    Ok(all)
}

fn hours(field: &Field) -> Parsed<(Time, Time)> {
    let time = |text: &str| match text.trim() {
        "24:00" => Some(Time::MIN),
        text => Time::strptime("%H:%M", text).ok(),
    };
    let text = field.text()?;
    if text.starts_with("24:") {
        return Err(
            field.problem("which could open on either of two days", "Write 00:00, with the day that begins then.")
        );
    }
    let ends = text.split_once(['-', '–']).and_then(|(opens, closes)| time(opens).zip(time(closes)));
    let hours = ends.filter(|(opens, closes)| opens != closes || text.ends_with("24:00"));
    hours.ok_or_else(|| field.problem("not a span of hours", r#"Write two times of the 24-hour clock: "22:00-04:00"."#))
}

fn freeze(field: &Field, problems: &mut Problems) -> Option<Freeze> {
    let example = r#"{"from": "2027-11-24", "until": "2027-11-29"}"#;
    problems.allow_only(field, &["from", "until", "timeZone", "reason"], example)?;
    let Zone(zone) = zone(field, problems);
    let mut end = |key, day_ends: fn(Date) -> Option<Date>| -> Option<Timestamp> {
        let midnight = |day| zone.to_timestamp(day_ends(day)?.into()).ok();
        problems.keep(field.require(key, r#""2027-11-24""#).and_then(|field| field.moment(midnight)))
    };
    let (from, until) = (end("from", Some), end("until", |day| day.tomorrow().ok()));
    let freeze = Some(Freeze { from: from?, until: until? }).filter(|it| it.from < it.until);
    problems.keep(freeze.ok_or_else(|| field.problem("which ends before it begins", "Swap the two.")))
}

fn approval(field: &Field, problems: &mut Problems) -> Option<ApprovalRule> {
    let frequency = |field: &Field| field.word(&[("once", Frequency::Once), ("everyHop", Frequency::EveryHop)]);
    let (when, hours) = match field.flag() {
        Ok(is_wanted) => (is_wanted.then_some(Frequency::Once)?, None),
        Err(_) if field.value.is_string() => (problems.keep(frequency(field))?, None),
        Err(_) => {
            problems.allow_only(
                field,
                &["when", "timeoutHours"],
                r#"true, or {"when": "everyHop", "timeoutHours": 24}"#,
            )?;
            let hours = problems.optional(field, "timeoutHours", |field| field.whole_number(1, TIMEOUT_HOURS_MAX));
            (problems.optional(field, "when", frequency).unwrap_or(Frequency::Once), hours)
        }
    };
    Some(ApprovalRule { when, timeout: SignedDuration::from_hours(hours.unwrap_or(TIMEOUT_HOURS).into()) })
}

fn alarm(field: &Field) -> Parsed<AlarmName> {
    match field.text()? {
        // It could name another account or region, where an alarm of the same name is not the same alarm.
        arn if arn.starts_with("arn:") => {
            Err(field.problem("an ARN", "Write the name of an alarm beside the cluster."))
        }
        name if name.chars().count() > 255 => Err(field.problem("too long for an alarm's name", "Write its name.")),
        name => Ok(name.into()),
    }
}
