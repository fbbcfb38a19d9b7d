//! Stopping a run because a person or an alarm says so.

use std::collections::BTreeSet;

use crate::{
    base::{AlarmName, Code, Finding, Outcome},
    cluster::{Alarm, alarm_findings},
    state::{Run, Signal},
};

/// Has the run start nothing more if one of the `watched` alarms is firing or gone.
pub fn stop_if_alarm_fires(run: &mut Run, watched: &BTreeSet<AlarmName>, found: &[Alarm]) {
    let blockers: Vec<_> = alarm_findings(watched, found).filter(Finding::is_blocker).collect();
    if let Some(first) = blockers.first()
        && run.ending.is_none()
    {
        run.say(&first.message);
        run.stop(Outcome::Blocked, blockers);
    }
}

/// Has the run start nothing more if someone has told it to stop.
pub fn stop_if_asked(run: &mut Run, stop: Option<&Signal>) {
    if let Some(stop) = stop.filter(|stop| stop.is_for(&run.root) && run.ending.is_none()) {
        let message = stop.told("stopped the run");
        run.say(&message);
        run.stop(Outcome::Blocked, [Code::Stopped.blocker("run", message, "Run again when you are ready.")]);
    }
}
