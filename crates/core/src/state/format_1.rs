//! Reading the journal of format 1, which kept what is temporary in `debts`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::{Cleanups, Entry, Undo};
use crate::{
    base::{ChangeSetName, GroupName, StackId},
    change::Change,
    cloudformation::TemplateOverride,
    rollout::rolling_update::RollingUpdate,
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Debts {
    canaries: BTreeSet<GroupName>,
    change_sets: BTreeSet<(StackId, ChangeSetName)>,
    loans: Vec<TemplateOverride>,
    #[serde(default)]
    surges: BTreeMap<GroupName, RollingUpdate>,
}

impl Debts {
    /// A rollout that was open had no debt, only its entry.
    pub(super) fn into_cleanups(self, entries: &[Entry]) -> Cleanups {
        let Self { canaries, change_sets, loans, surges } = self;
        let mut all = Vec::new();
        if !canaries.is_empty() {
            all.push(Undo::TerminateCanaries { groups: canaries });
        }
        all.extend(change_sets.into_iter().map(|(stack, name)| Undo::DeleteChangeSet { stack, name }));

        let mut by_stack = BTreeMap::<_, Vec<_>>::new();
        for loan in loans {
            by_stack.entry(loan.stack.clone()).or_default().push(loan);
        }
        all.extend(by_stack.into_iter().map(|(stack, overrides)| Undo::RevertTemplate { stack, overrides }));
        all.extend(surges.into_iter().map(|(group, roll)| Undo::RestoreGroup { group, roll }));

        let mut cleanups = Cleanups::from_iter(all);
        for entry in entries.iter().filter(|entry| entry.is_open() && matches!(entry.change, Change::Workload(_))) {
            cleanups.track_rollout(entry);
        }
        cleanups
    }
}
