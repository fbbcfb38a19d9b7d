//! The fingerprint that binds an approval to one plan.

use serde_json::json;

use super::Plan;
use crate::{
    base::{PlanHash, text::fingerprint},
    change::Change,
};

impl Plan {
    /// Of what changes, to what, and how. Node counts and the order that follows from them move with every autoscaler.
    pub(crate) fn hash(&self) -> PlanHash {
        let material = |change: &Change| match change {
            Change::Nodegroup(group) | Change::Canary(group) => {
                let images: Vec<_> = group.candidates.iter().map(|candidate| &candidate.image).collect();
                let material = json!([group.name, group.from, group.to, images, group.eviction]);
                match group.prepared {
                    Some(prepared) => json!([material, prepared.number]),
                    None => material,
                }
            }
            Change::Move(change) => json!([change.from.name, change.into.name, change.eviction]),
            Change::Pool(change) => json!([change.pool, change.to, change.drift, change.pin]),
            other => json!(other),
        };
        let ways = self.owners.iter().map(|it| json!([it.resource, it.part, it.way]));
        // An approver has accepted that Karpenter's nodes follow, however many there turn out to be.
        let was_planned = |change: &&Change| change.pool().is_none_or(|pool| !pool.is_unforeseen);
        let changes = self
            .legs
            .iter()
            .flat_map(|leg| leg.changes.iter().filter(was_planned).map(|it| json!([leg.version, material(it)])));
        let hooks = self.controls.hooks.iter().map(|hook| json!(hook));
        let mut lines: Vec<_> = changes.chain(ways).chain(hooks).map(|line| line.to_string()).collect();
        lines.sort_unstable();
        fingerprint(&lines.join("\n")).chars().take(16).collect::<String>().into()
    }
}
