//! The faults that strike a call or an invocation.

use std::mem::swap;

use super::{Event, ExecutionStatus, World, ec2::Instance, updates::Update};
use crate::{
    base::{Refusal, refuse},
    scenario::{Fault, Scenario, spend},
};

/// What an eventually consistent read could still show after `until`.
pub(crate) struct Past {
    until: u64,
    state: Scenario,
    updates: Vec<Update>,
    instances: Vec<Instance>,
    executions: std::collections::BTreeMap<String, ExecutionStatus>,
}

fn is_due(after: &mut u32, times: &mut u32) -> bool {
    !spend(after) && spend(times)
}

impl World {
    pub(crate) fn injected_error(&mut self, attempted: &str) -> Result<(), Refusal> {
        let due = self.state.faults.iter_mut().find_map(|fault| match fault {
            Fault::Error { action, code, times, after } if action == attempted => is_due(after, times).then_some(code),
            _ => None,
        });
        due.map_or(Ok(()), |code| {
            refuse(code, if code.contains("Throttl") { "Rate exceeded" } else { "Simulated fault" })
        })
    }

    /// Ends a call that has taken effect. Says whether its caller gets the reply.
    pub(crate) fn delivers_reply(&mut self, performed: &str) -> bool {
        let mut faults = self.state.faults.iter_mut().filter(|_| self.function.is_some());
        self.is_killed |= faults.any(|fault| match fault {
            Fault::Killed { action, times, after } if action == performed => is_due(after, times),
            _ => false,
        });
        !self.state.faults.iter_mut().any(|fault| match fault {
            Fault::LostReply { action, times } if action == performed => spend(times),
            _ => false,
        })
    }

    /// The error, if any, with which this attempt of a Task state fails.
    pub(crate) fn task_failure(&mut self, attempted: &str) -> Option<String> {
        self.state.faults.iter_mut().find_map(|fault| match fault {
            Fault::TaskFails { state, error, times, after } if state.as_ref().is_none_or(|it| it == attempted) => {
                is_due(after, times).then(|| error.clone())
            }
            _ => None,
        })
    }

    pub(crate) fn runs_twice(&mut self, invoked: &str) -> bool {
        self.state.faults.iter_mut().any(|fault| match fault {
            Fault::RunsTwice { function, times, after } if function == invoked => is_due(after, times),
            _ => false,
        })
    }

    /// Called before anything changes, so that a stale read has something to show.
    pub(crate) fn remember(&mut self) {
        let lags = self.state.faults.iter().filter_map(|fault| match fault {
            Fault::StaleRead { seconds, times: 1.., .. } => Some(u64::from(*seconds)),
            _ => None,
        });
        let Some(longest) = lags.max() else { return };
        self.pasts.retain(|past| past.until + longest > self.second);
        if self.pasts.last().is_none_or(|past| past.until < self.second) {
            self.pasts.push(Past {
                until: self.second,
                state: self.state.clone(),
                updates: self.updates.clone(),
                instances: self.instances.clone(),
                executions: self.executions.clone(),
            });
        }
    }

    /// Has `read` answered from the present or, if a fault says so, from a little earlier.
    pub(crate) fn read<T>(&mut self, attempted: &str, read: impl FnOnce(&Self) -> T) -> T {
        let stale = self.state.faults.iter_mut().find_map(|fault| match fault {
            Fault::StaleRead { action, seconds, times, after } if action == attempted => {
                let index = self.pasts.iter().position(|past| past.until + u64::from(*seconds) > self.second)?;
                is_due(after, times).then_some(index)
            }
            _ => None,
        });
        let Some(index) = stale else { return read(self) };
        self.trade_places_with(index);
        let answer = read(self);
        self.trade_places_with(index);
        self.misled_at = Some(self.second);
        answer
    }

    fn trade_places_with(&mut self, past: usize) {
        if let Some(past) = self.pasts.get_mut(past) {
            swap(&mut self.state, &mut past.state);
            swap(&mut self.updates, &mut past.updates);
            swap(&mut self.instances, &mut past.instances);
            swap(&mut self.executions, &mut past.executions);
        }
    }

    /// Ends the faults that pass, and calls off what others were going to do.
    pub(crate) fn calm(&mut self) {
        self.state.faults.retain(|fault| !fault.passes());
        self.agenda.retain(|_, event| {
            !matches!(event, Event::OutsideCall { .. } | Event::OutsideApply(_) | Event::GroupScales(..))
        });
        Vec::from_iter(self.state.auto_scaling_groups.iter().map(|it| it.name.clone()))
            .iter()
            .for_each(|name| self.scale(name));
    }
}
