//! CloudWatch alarms that stop a run.

use std::collections::BTreeSet;

use crate::base::{AlarmName, Code, Finding};

#[derive(Clone, Debug)]
pub struct Alarm {
    pub name: AlarmName,
    pub state: AlarmState,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AlarmState {
    Ok,
    Firing,
    WithoutData,
}

pub(crate) fn alarm_findings<'a>(
    watched: &'a BTreeSet<AlarmName>,
    found: &'a [Alarm],
) -> impl Iterator<Item = Finding> {
    watched.iter().filter_map(|name| {
        let resource = format!("alarm/{name}");
        let Some(Alarm { state, reason, .. }) = found.iter().find(|alarm| alarm.name == *name) else {
            let message = format!("There is no alarm {name} in the cluster's account and region.");
            return Some(Code::AlarmMissing.blocker(resource, message, "Create it, or fix its name."));
        };
        match state {
            AlarmState::Ok => None,
            AlarmState::Firing => {
                let message = format!("The alarm {name} is firing: {reason}");
                Some(Code::AlarmFiring.blocker(resource, message, "Find the cause, and run again once it has cleared."))
            }
            AlarmState::WithoutData => {
                let message = format!("The alarm {name} has too little data to tell of trouble.");
                Some(Code::AlarmWithoutData.warning(resource, message, "Have it treat missing data as breaching."))
            }
        }
    })
}
