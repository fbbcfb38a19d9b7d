//! How many pods the workloads had ready before a run, and at its end.

use std::cmp::Reverse;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{cluster::Replicas, request::Controls, state::Watch};

const ROWS_MAX: usize = 500;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Availability {
    /// How many workloads there were. `workloads` may list fewer.
    pub count: usize,
    /// The pods of all of them.
    pub before: Replicas,
    pub after: Replicas,
    /// Those that lack the most pods come first.
    pub workloads: Vec<WorkloadAvailability>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct WorkloadAvailability {
    pub resource: String,
    /// Null if it appeared during the run.
    pub before: Option<Replicas>,
    pub after: Replicas,
    /// Whether `ignoreWorkloads` names it.
    pub ignored: bool,
}

impl WorkloadAvailability {
    pub fn missing_pods(&self) -> usize {
        self.after.wanted.saturating_sub(self.after.ready)
    }
}

impl Availability {
    /// `None` for a cluster without workloads of its own.
    pub(super) fn of(watch: &Watch, controls: &Controls) -> Option<Self> {
        let mut workloads = Vec::new();
        for (id, it) in &watch.workloads {
            let (resource, ignored) = (id.to_string(), controls.ignores(id));
            workloads.push(WorkloadAvailability { resource, before: it.before, after: it.latest, ignored });
        }
        let (before, after) =
            (total(workloads.iter().filter_map(|it| it.before)), total(workloads.iter().map(|it| it.after)));
        let count = workloads.len();
        workloads.sort_by_key(|it| Reverse(it.missing_pods()));
        workloads.truncate(ROWS_MAX);
        (count > 0).then_some(Self { count, before, after, workloads })
    }
}

fn total(all: impl Iterator<Item = Replicas>) -> Replicas {
    all.fold(Replicas::default(), Replicas::plus)
}
