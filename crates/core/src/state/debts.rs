//! What runs have left for a later step or run to put right, and the images that they have seen fail.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    base::{AmiId, ChangeSetName, Code, Finding, GroupName, LogicalId, Release, StackId},
    cloudformation::{Stack, TemplateOverride},
    images::AmiType,
    rollout::rolling_update::RollingUpdate,
};

/// Long enough that a nightly schedule does not try a bad image again before its successor is out.
pub(crate) const FAILURE_MEMORY: SignedDuration = SignedDuration::from_hours(30 * 24);

/// Each is written down before it is made, so an entry may stand for something that never came to be.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Debts {
    /// Groups for which a canary may be running.
    pub canaries: BTreeSet<GroupName>,
    pub change_sets: BTreeSet<(StackId, ChangeSetName)>,
    #[serde(rename = "loans")]
    pub overrides: Vec<TemplateOverride>,
    /// Self-managed groups whose sizes, processes or nodes may not be as their owner set them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub surges: BTreeMap<GroupName, RollingUpdate>,
}

impl Debts {
    /// Whether there is something to remove before a run plans. Loans and surges can wait for its end.
    pub fn need_sweeping(&self) -> bool {
        !self.canaries.is_empty() || !self.change_sets.is_empty()
    }

    pub fn restart_surges(&mut self, now: Timestamp) {
        for surge in self.surges.values_mut() {
            surge.restart(now);
        }
    }

    /// Forgets the stack's loans that are not, or no longer, in its template.
    pub fn reconcile(&mut self, stack: &Stack) {
        self.overrides.retain(|entry| entry.stack != stack.id || entry.is_in(stack) != Ok(false));
    }

    /// Leaves an add-on's lent `ResolveConflicts` in its template for good, if putting it back is what `failed`.
    pub fn write_off_mode(&mut self, stack: &StackId, failed: &LogicalId) -> Option<Finding> {
        let entry = self.overrides.remove(self.overrides.iter().position(|entry| entry.is_mode_of(stack, failed))?);
        let message = format!(
            "{entry}. EKS refused the template's own mode, which would undo or conflict with the add-on's edited fields."
        );
        Some(Code::LeftBehind.warning(
            stack.name(),
            message,
            "Put that mode in your source, or move the edits to ConfigurationValues.",
        ))
    }

    pub(crate) fn findings(&self) -> Vec<Finding> {
        let left =
            |resource: &str, what: String| Code::LeftBehind.warning(resource, what, "The next run puts it right.");
        let canaries = self
            .canaries
            .iter()
            .map(|group| left("canary", format!("A canary of nodegroup/{group} may still be running.")));
        let sets = self
            .change_sets
            .iter()
            .map(|(stack, name)| left(stack.name(), format!("The change set {name} may still exist.")));
        let surges = self.surges.keys().map(|group| {
            left(
                &format!("nodegroup/{group}"),
                format!("nodegroup/{group} may still have extra or cordoned nodes, and rebalancing suspended."),
            )
        });
        canaries
            .chain(sets)
            .chain(surges)
            .chain(self.overrides.iter().map(|entry| left(entry.stack.name(), format!("{entry}, for the time being."))))
            .collect()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FailedImage {
    pub ami: Option<AmiId>,
    /// A stock release means an image only together with its type.
    pub release: Option<(AmiType, Release)>,
    pub at: Timestamp,
}
