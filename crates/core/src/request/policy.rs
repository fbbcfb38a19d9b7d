//! Reading windows, approvals and the other controls, from a request or from a standing policy.

use std::collections::BTreeSet;

use jiff::{
    SignedDuration, Timestamp,
    civil::{Date, Time},
    tz::TimeZone,
};

use super::{
    Controls, Target,
    calendar::{Freeze, Overrun, Window, Zone},
    controls::{ApprovalRule, Frequency},
    field::{Field, Parsed, Problems},
    hook, json,
    key::{self, Key},
};
use crate::base::{AlarmName, Class, Code, Error, Finding, FunctionName, Minor};

const SOAK_MINUTES_MAX: u16 = 7 * 24 * 60;

pub(super) const TIMEOUT_HOURS_MAX: u16 = 14 * 24;

/// Long enough for a run that asks on a Friday evening.
pub(super) const TIMEOUT_HOURS: u16 = 72;

/// Each is weighed on every step of a run.
const ITEMS_MAX: usize = 100;

const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

const FREQUENCIES: &[(&str, Frequency)] = &[("once", Frequency::Once), ("everyHop", Frequency::EveryHop)];

/// The keys that a request and a policy both take.
pub(super) const CONTROLS: &[Key<Controls>] = &[
    Key::new(
        "window",
        "When the run may begin a change.",
        || key::either(key::object(WINDOW), key::list_of(key::object(WINDOW))),
        |it, field, problems| {
            let windows = problems.keep(some_items(field)).unwrap_or_default();
            it.calendar.windows.push(windows.iter().filter_map(|field| window(field, problems)).collect());
        },
    ),
    Key::new(
        "freezes",
        "When it may begin none.",
        || key::list_of(key::object(FREEZE)),
        |it, field, problems| {
            let freezes = problems.keep(few_items(field)).unwrap_or_default();
            it.calendar.freezes = freezes.iter().filter_map(|field| freeze(field, problems)).collect();
        },
    ),
    Key::new(
        "approval",
        "Whether a person must approve the plan, and how often.",
        || key::either(key::boolean(), key::either(key::one_of(FREQUENCIES), key::object(APPROVAL))),
        |it, field, problems| it.approval = approval(field, problems),
    ),
    Key::number("soakMinutes", "The pause between each hop and its nodes.", [0, SOAK_MINUTES_MAX], |it, minutes| {
        it.soak = SignedDuration::from_mins(minutes.into());
    }),
    Key::number(
        "bakeMinutes",
        "How long health and alarms are watched after each hop's last node.",
        [0, SOAK_MINUTES_MAX],
        |it, minutes| {
            it.bake = SignedDuration::from_mins(minutes.into());
        },
    ),
    Key::new(
        "hooks",
        "Lambda functions that must pass for the run to go on.",
        || key::list_of(key::object(hook::KEYS)),
        |it, field, problems| it.hooks = hook::read_all(field, problems),
    ),
    Key::new(
        "alarms",
        "The names of CloudWatch alarms that stop the run.",
        || key::list_of(key::text()),
        |it, field, problems| it.alarms = problems.keep(alarms(field)).unwrap_or_default(),
    ),
    Key::flag("publishVersions", "Keep the cluster's versions in SSM, for Terraform to read.", |it, flag| {
        it.publishes_versions = flag
    }),
    Key::new(
        "block",
        "The codes of warnings that are to block the run.",
        || key::list_of(key::text()),
        |it, field, problems| it.blocking = problems.keep(codes(field)).unwrap_or_default(),
    ),
    Key::new(
        "ignoreWorkloads",
        "Globs of namespace/name, for workloads whose loss of pods does not stop the run.",
        || key::list_of(key::text()),
        |it, field, problems| it.ignored_workloads = problems.keep(workload_globs(field)).unwrap_or_default(),
    ),
];

const POLICY_ONLY: &[Key<Controls>] = &[
    Key::new("highestVersion", "No run goes further.", key::text, |it, field, problems| {
        it.highest_version = problems.keep(exact_version(field));
    }),
    // `relay_in` reads it, since a cluster must be reached whatever else its policy says.
    Key::new("relay", "The function that carries calls to the cluster's endpoint.", key::text, |_, field, problems| {
        problems.keep(hook::function(field));
    }),
    Key::flag(
        "allowIgnoreWorkloads",
        "Whether a request may ignore more workloads than the policy does.",
        |it, flag| it.forbids_ignoring = !flag,
    ),
];

/// What the keys of a window or a freeze say, where they say anything.
#[derive(Default)]
struct Times {
    days: Option<BTreeSet<i8>>,
    hours: Option<(Time, Time)>,
    zone: Option<Zone>,
    may_overrun: bool,
}

const TIME_ZONE: Key<Times> =
    Key::new("timeZone", "An IANA name. UTC by default.", key::text, |it, field, problems| {
        it.zone = problems.keep(zone(field));
    });

const WINDOW: &[Key<Times>] = &[
    Key::new(
        "days",
        "Such as Sat or Mon-Fri.",
        || key::either(key::text(), key::list_of(key::text())),
        |it, field, problems| it.days = problems.keep(days(field)),
    ),
    Key::new(
        "hours",
        "Such as 22:00-04:00.",
        || key::matching(r"^\d\d:\d\d-\d\d:\d\d$"),
        |it, field, problems| it.hours = problems.keep(hours(field)),
    ),
    TIME_ZONE,
    Key::flag("allowOverrun", "Whether a step need only begin inside.", |it, flag| it.may_overrun = flag),
];

const FREEZE: &[Key<Times>] = &[
    Key::joint("from", "A date, or a time with its offset.", key::text).required(),
    Key::joint("until", "The same. A date lasts to its end.", key::text).required(),
    TIME_ZONE,
    Key::joint("reason", "For people who read the request.", key::text),
];

#[derive(Default)]
struct ApprovalOptions {
    when: Option<Frequency>,
    timeout_hours: Option<u16>,
}

const APPROVAL: &[Key<ApprovalOptions>] = &[
    Key::new(
        "when",
        "Once for the plan, or before every hop.",
        || key::one_of(FREQUENCIES),
        |it, field, problems| it.when = problems.keep(field.word(FREQUENCIES)),
    ),
    Key::number("timeoutHours", "How long to wait for an answer.", [1, TIMEOUT_HOURS_MAX], |it, hours| {
        it.timeout_hours = Some(hours)
    }),
];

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
    let mut controls = Controls::default();
    problems.allow_only(&root, &[key::names(CONTROLS), key::names(POLICY_ONLY)].concat(), r#"{"approval": true}"#);
    key::read_keys(POLICY_ONLY, &root, &mut controls, &mut problems);
    key::read_keys(CONTROLS, &root, &mut controls, &mut problems);
    let problems: Vec<_> = problems.0.iter().map(|it| invalid(&it.message, &it.remedy)).collect();
    if problems.is_empty() { Ok(controls) } else { Err(problems) }
}

/// The relay that the standing policy in the SSM parameter `name` gives the cluster.
pub fn relay_in(name: &str, text: &str) -> Result<Option<FunctionName>, Error> {
    // Such a policy blocks every run by itself. It must not also keep a cleanup from a cluster that needs no relay.
    let Ok(value) = json::read(text) else { return Ok(None) };
    let relay = Field::root("policy", &value).get("relay").map(|field| hook::function(&field));
    relay
        .transpose()
        .map_err(|mistake| Class::Refused.error(format!("the relay in {name} cannot be used: {}", mistake.message)))
}

fn exact_version(field: &Field) -> Parsed<Minor> {
    match Target::read(field)? {
        Target::Exact(version) => Ok(version),
        _ => Err(field.problem("not a version", r#"Write one such as "1.35"."#)),
    }
}

fn alarms(field: &Field) -> Parsed<BTreeSet<AlarmName>> {
    few_items(field)?.iter().map(alarm).collect()
}

fn codes(field: &Field) -> Parsed<BTreeSet<Code>> {
    few_items(field)?.iter().map(|item| item.code(|_| true)).collect()
}

fn workload_globs(field: &Field) -> Parsed<BTreeSet<String>> {
    let glob = |item: &Field| {
        let text = item.text()?.to_lowercase();
        let is_part =
            |part: &str| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || "-.*?".contains(c));
        match text.split_once('/') {
            Some((namespace, name)) if is_part(namespace) && is_part(name) => Ok(text),
            None if text == "*" => Ok(text),
            _ => Err(item
                .problem("not namespace/name", r#"Write one such as "shop/checkout" or "batch/*", without a kind."#)),
        }
    };
    few_items(field)?.iter().map(glob).collect()
}

fn few_items<'a>(field: &Field<'a>) -> Parsed<Vec<Field<'a>>> {
    field.items_up_to(ITEMS_MAX)
}

fn some_items<'a>(field: &Field<'a>) -> Parsed<Vec<Field<'a>>> {
    let items = Some(few_items(field)?).filter(|items| !items.is_empty());
    items.ok_or_else(|| field.problem("so the window never opens", "Fill it in, or leave it out."))
}

fn window(field: &Field, problems: &mut Problems) -> Option<Window> {
    let example = r#"{"days": "Sat-Sun", "hours": "01:00-05:00", "timeZone": "Europe/Berlin"}"#;
    let Times { days, hours, zone, may_overrun } = key::read_object(WINDOW, example, field, problems)?;
    let (opens, closes) = hours.unwrap_or((Time::MIN, Time::MIN));
    Some(Window {
        days: days.unwrap_or_else(|| (0..7).collect()),
        opens,
        closes,
        zone: zone.unwrap_or(Zone(TimeZone::UTC)),
        overrun: if may_overrun { Overrun::Allowed } else { Overrun::Forbidden },
    })
}

fn zone(field: &Field) -> Parsed<Zone> {
    field.text()?.parse().map_err(|_| field.problem("not a time zone", "Write an IANA name such as Europe/Berlin."))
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
    let Zone(zone) = key::read_object(FREEZE, example, field, problems)?.zone.unwrap_or(Zone(TimeZone::UTC));
    let mut end = |key, day_ends: fn(Date) -> Option<Date>| -> Option<Timestamp> {
        let midnight = |day| zone.to_timestamp(day_ends(day)?.into()).ok();
        problems.keep(field.require(key, r#""2027-11-24""#).and_then(|field| field.moment(midnight)))
    };
    let (from, until) = (end("from", Some), end("until", |day| day.tomorrow().ok()));
    let freeze = Some(Freeze { from: from?, until: until? }).filter(|it| it.from < it.until);
    problems.keep(freeze.ok_or_else(|| field.problem("which ends before it begins", "Swap the two.")))
}

fn approval(field: &Field, problems: &mut Problems) -> Option<ApprovalRule> {
    let ApprovalOptions { when, timeout_hours } = match field.flag() {
        Ok(false) => return None,
        Ok(true) => ApprovalOptions::default(),
        Err(_) if field.value.is_string() => {
            ApprovalOptions { when: problems.keep(field.word(FREQUENCIES)), timeout_hours: None }
        }
        Err(_) => key::read_object(APPROVAL, r#"true, or {"when": "everyHop", "timeoutHours": 24}"#, field, problems)?,
    };
    let timeout = SignedDuration::from_hours(timeout_hours.unwrap_or(TIMEOUT_HOURS).into());
    Some(ApprovalRule { when: when.unwrap_or(Frequency::Once), timeout })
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
