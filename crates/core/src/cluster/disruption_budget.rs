//! A NodePool's budgets, as far as they limit drift.

use jiff::{SignedDuration, Timestamp};

use crate::base::later;

/// A pool that stays shut for longer than this is not waited for.
const SHUT_MAX: SignedDuration = SignedDuration::from_hours(35 * 24);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DisruptionBudget {
    pub nodes: Allowance,
    /// Without one it always applies.
    pub schedule: Option<Schedule>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allowance {
    Nodes(usize),
    Percent(usize),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Schedule {
    /// In UTC.
    pub cron: String,
    pub duration: SignedDuration,
}

impl Allowance {
    pub fn parse(text: &str) -> Option<Self> {
        match text.strip_suffix('%') {
            Some(percent) => percent.parse().ok().map(Self::Percent),
            None => text.parse().ok().map(Self::Nodes),
        }
    }

    fn of(self, nodes: usize) -> usize {
        match self {
            Self::Nodes(count) => count,
            Self::Percent(percent) => nodes.saturating_mul(percent).div_ceil(100),
        }
    }
}

impl Schedule {
    /// The end of a period that covers `time`, if one does. As in Karpenter, a schedule that cannot be read never ends.
    fn active_until(&self, time: Timestamp) -> Option<Timestamp> {
        let fields = match self.cron.trim() {
            "@yearly" | "@annually" => "0 0 1 1 *",
            "@monthly" => "0 0 1 * *",
            "@weekly" => "0 0 * * 0",
            "@daily" | "@midnight" => "0 0 * * *",
            "@hourly" => "0 * * * *",
            fields => fields,
        };
        let Ok(cron) = cronexpr::parse_crontab(&format!("{} UTC", fields.to_uppercase().replace('?', "*"))) else {
            return Some(Timestamp::MAX);
        };
        let began = cron.find_next(time.checked_sub(self.duration).ok()?).ok()?.timestamp();
        (began <= time).then(|| later(began, self.duration))
    }
}

impl DisruptionBudget {
    fn active_until(&self, time: Timestamp) -> Option<Timestamp> {
        self.schedule.as_ref().map_or(Some(Timestamp::MAX), |schedule| schedule.active_until(time))
    }
}

/// How many of a pool's `nodes` may drift at once at `time`. The strictest budget decides.
pub(super) fn allowed(budgets: &[DisruptionBudget], nodes: usize, time: Timestamp) -> usize {
    let active = budgets.iter().filter(|budget| budget.active_until(time).is_some());
    active.map(|budget| budget.nodes.of(nodes)).min().unwrap_or(nodes)
}

/// The first moment from `now` on at which a node may drift, if there is one in sight.
pub(super) fn opening(budgets: &[DisruptionBudget], now: Timestamp) -> Option<Timestamp> {
    let mut moment = now;
    while moment.duration_since(now) <= SHUT_MAX {
        let shutting = budgets.iter().filter(|budget| budget.nodes.of(1) == 0);
        match shutting.filter_map(|budget| budget.active_until(moment)).max() {
            Some(end) => moment = end,
            None => return Some(moment),
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn budget(nodes: &str, schedule: Option<(&str, i64)>) -> DisruptionBudget {
        let schedule =
            schedule.map(|(cron, hours)| Schedule { cron: cron.into(), duration: SignedDuration::from_hours(hours) });
        DisruptionBudget { nodes: Allowance::parse(nodes).unwrap(), schedule }
    }

    /// The first of December 2026 is a Tuesday.
    fn december(day_and_time: &str) -> Timestamp {
        format!("2026-12-{day_and_time}Z").parse().unwrap()
    }

    #[test]
    fn the_strictest_active_budget_decides_and_a_percentage_rounds_up() {
        let budgets = [budget("20%", None), budget("5", None), budget("1", Some(("0 9 * * mon-fri", 8)))];
        let at = |nodes, time| allowed(&budgets, nodes, december(time));
        assert_eq!([at(11, "01T08:59"), at(99, "01T17:00"), at(99, "01T09:00"), at(99, "05T09:00")], [3, 5, 1, 5]);
    }

    #[test]
    fn a_pool_opens_when_its_last_zero_budget_ends() {
        let budgets = [budget("0", Some(("0 9 * * 1-5", 8))), budget("0%", Some(("0 16 * * *", 3))), budget("1", None)];
        assert_eq!(opening(&budgets, december("01T10:00")), Some(december("01T19:00")));
        assert_eq!(opening(&budgets, december("01T20:00")), Some(december("01T20:00")));
    }

    #[test]
    fn a_schedule_without_a_gap_or_that_cannot_be_read_never_opens() {
        for schedule in [None, Some(("@daily", 24)), Some(("at night", 1))] {
            assert_eq!(opening(&[budget("0", schedule)], december("01T10:00")), None, "{schedule:?}");
        }
    }
}
