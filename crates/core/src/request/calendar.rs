//! Maintenance windows and freezes, and the first moment at which a step of some length may begin.

use std::{collections::BTreeSet, fmt, ops::Range, str::FromStr};

use jiff::{
    SignedDuration, Timestamp,
    civil::{Date, Time},
    tz::{TimeZone, TimeZoneDatabase},
};
use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

/// No run waits longer. It is well short of the journal's retention.
pub(crate) const HORIZON_DAYS: i64 = 60;

pub(crate) const HORIZON: SignedDuration = SignedDuration::from_hours(24 * HORIZON_DAYS);

pub(crate) const SLACK: SignedDuration = SignedDuration::from_mins(2);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Calendar {
    /// The request's windows and the policy's. A step must be inside one of each.
    pub(crate) windows: Vec<Vec<Window>>,
    pub(crate) freezes: Vec<Freeze>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Window {
    /// On which it opens. Monday is 0.
    pub(crate) days: BTreeSet<i8>,
    pub(crate) opens: Time,
    /// On the next day, unless it is after `opens`.
    pub(crate) closes: Time,
    pub(crate) zone: Zone,
    pub(crate) overrun: Overrun,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Overrun {
    Forbidden,
    /// A step need only begin inside.
    Allowed,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Freeze {
    pub(crate) from: Timestamp,
    pub(crate) until: Timestamp,
}

/// An IANA time zone, from the database that is built in.
#[derive(Clone, Debug, PartialEq, Eq, SerializeDisplay, DeserializeFromStr)]
pub(crate) struct Zone(pub(crate) TimeZone);

impl FromStr for Zone {
    type Err = jiff::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        TimeZoneDatabase::bundled().get(name).map(Self)
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.iana_name().unwrap_or("UTC"))
    }
}

impl Calendar {
    pub(crate) fn and(self, other: Self) -> Self {
        Self { windows: [self.windows, other.windows].concat(), freezes: [self.freezes, other.freezes].concat() }
    }

    /// The first moment from `now` on at which a step that needs `room` may begin, if there is one in sight.
    pub(crate) fn opening(&self, now: Timestamp, room: SignedDuration) -> Option<Timestamp> {
        let mut moment = now;
        while moment.duration_since(now) <= HORIZON {
            let end = moment.checked_add(room).ok()?;
            let freezes = self.freezes.iter().filter(|freeze| freeze.from < end).map(|freeze| Some(freeze.until));
            let windows = self.windows.iter().map(|windows| opening_of_any(windows, moment, room));
            match freezes.chain(windows).try_fold(moment, |latest, each| Some(latest.max(each?)))? {
                later if later > moment => moment = later,
                _ => return Some(moment),
            }
        }
        None
    }
}

fn opening_of_any(windows: &[Window], now: Timestamp, room: SignedDuration) -> Option<Timestamp> {
    let spans = |window| Window::spans(window, now, room);
    let lenient = windows.iter().filter(|window| window.overrun == Overrun::Allowed).flat_map(spans);
    let lenient = lenient.filter(|span| now < span.end).map(|span| span.start.max(now));
    let whole = joined(windows.iter().flat_map(spans).collect()).into_iter();
    let roomy =
        whole.filter(|span| span.end.duration_since(span.start.max(now)) >= room).map(|span| span.start.max(now));
    roomy.chain(lenient).min()
}

/// Windows that touch or overlap are one.
fn joined(mut spans: Vec<Range<Timestamp>>) -> Vec<Range<Timestamp>> {
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        kept.end = if touches { kept.end.max(next.end) } else { kept.end };
        touches
    });
    spans
}

impl Window {
    /// From yesterday's on, for two weeks and `room`: a change of the clocks can spoil one week's.
    fn spans(&self, now: Timestamp, room: SignedDuration) -> impl Iterator<Item = Range<Timestamp>> {
        let days =
            std::iter::successors(self.zone.0.to_datetime(now).date().yesterday().ok(), |day| day.tomorrow().ok());
        let count = usize::try_from(17 + room.as_hours() / 24).unwrap_or(usize::MAX);
        days.take(count)
            .filter(|day| self.days.contains(&day.weekday().to_monday_zero_offset()))
            .filter_map(|day| self.on(day))
    }

    /// By the wall clock, so the night on which daylight saving changes is an hour shorter or longer.
    fn on(&self, day: Date) -> Option<Range<Timestamp>> {
        let last_day = if self.closes > self.opens { day } else { day.tomorrow().ok()? };
        let moment = |day: Date, time| self.zone.0.to_timestamp(day.to_datetime(time)).ok();
        Some(moment(day, self.opens)?..moment(last_day, self.closes)?).filter(|span| !span.is_empty())
    }
}
