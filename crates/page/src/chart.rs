//! The timeline: a bar for each change. Long waits are cut out, or one night's work would be a hairline in a week.

use jiff::{SignedDuration, Timestamp};
use stepup_core::{base::text::spoken, report::result::ChangeRecord};

/// A longer time in which nothing ran is drawn this long.
const GAP_MAX: SignedDuration = SignedDuration::from_mins(10);

pub(crate) struct Chart<'a> {
    pub(crate) start: Timestamp,
    pub(crate) end: Timestamp,
    pub(crate) bars: Vec<Bar<'a>>,
    pub(crate) gaps: Vec<Stretch>,
}

pub(crate) struct Bar<'a> {
    pub(crate) change: &'a ChangeRecord,
    pub(crate) stretch: Stretch,
}

pub(crate) struct Stretch {
    /// In percent of the chart's width.
    pub(crate) left: f64,
    pub(crate) width: f64,
    pub(crate) took: String,
}

impl<'a> Chart<'a> {
    pub(crate) fn of(changes: &'a [ChangeRecord]) -> Option<Self> {
        let end = changes.iter().flat_map(|change| [change.started_at, change.ended_at]).flatten().max()?;
        let mut spans: Vec<_> =
            changes.iter().filter_map(|it| Some((it.started_at?, it.ended_at.unwrap_or(end), it))).collect();
        spans.sort_by_key(|(start, ..)| *start);
        let start = spans.first()?.0;

        let (mut gaps, mut busy_until) = (Vec::new(), start);
        for (from, until, _) in &spans {
            gaps.extend((from.duration_since(busy_until) > GAP_MAX * 2).then_some((busy_until, *from)));
            busy_until = busy_until.max(*until);
        }
        let place = |time: Timestamp| {
            let passed = gaps.iter().filter(|(_, until)| *until <= time);
            let cut: SignedDuration = passed.map(|(from, until)| until.duration_since(*from) - GAP_MAX).sum();
            (time.duration_since(start) - cut).as_secs_f64()
        };
        let percent = |time| 100.0 * place(time) / place(end).max(1.0);
        let stretch = |from, until: Timestamp| Stretch {
            left: percent(from),
            width: percent(until) - percent(from),
            took: spoken(until.duration_since(from)),
        };
        Some(Self {
            start,
            end,
            bars: spans.iter().map(|&(from, until, change)| Bar { change, stretch: stretch(from, until) }).collect(),
            gaps: gaps.iter().map(|&(from, until)| stretch(from, until)).collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use stepup_core::report::result::ChangeStatus;

    use super::*;

    #[test]
    fn a_week_between_two_windows_is_drawn_short() {
        let change = |minutes: [i64; 2]| {
            let [started_at, ended_at] = minutes.map(|minute| Timestamp::from_second(minute * 60).ok());
            ChangeRecord {
                resource: "a".into(),
                expected_start: None,
                from: "1".into(),
                to: "2".into(),
                status: ChangeStatus::Done,
                started_at,
                ended_at,
            }
        };
        let changes = [change([0, 10]), change([10_080, 10_100])];
        let Chart { bars, gaps, .. } = Chart::of(&changes).unwrap();
        let stretches = [&bars[0].stretch, &gaps[0], &bars[1].stretch];
        assert_eq!(stretches.map(|it| (it.left, it.width)), [(0.0, 25.0), (25.0, 25.0), (50.0, 50.0)]);
        assert_eq!(gaps[0].took, "6d 23h");
    }
}
