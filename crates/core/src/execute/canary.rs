//! What the journal says about canaries.

use jiff::SignedDuration;

use crate::{
    base::{Direction, Minor},
    cluster::{Node, Update, UpdateStatus},
    state::{Entry, Journal, Plan, Progress},
};

/// EC2 lists a new instance only eventually.
const LISTING_LAG: SignedDuration = SignedDuration::from_mins(1);

/// Whether a list without canaries can be believed, `looking_for` after the first look.
pub fn are_all_listed(journal: &Journal, looking_for: SignedDuration) -> bool {
    let is_new =
        |entry: &Entry| entry.canary_test.is_some() && matches!(entry.progress, Progress::Intended | Progress::Trying);
    looking_for >= LISTING_LAG || !journal.entries().iter().any(is_new)
}

/// Whether the control plane has stayed as it was verified before the latest trial, so that its canary may be cordoned.
pub fn may_cordon(journal: &Journal, cluster_updates: &[Update]) -> bool {
    let began = journal.entries().iter().filter(|entry| entry.canary_test.is_some()).map(|entry| entry.began_at).max();
    let is_past = |update: &Update| update.status != UpdateStatus::InProgress && Some(update.created) < began;
    cluster_updates.iter().filter(|update| update.version.is_some()).all(is_past)
}

/// The kubelet that a candidate must have. The journal has only inferred an earlier image's, so on the way back
/// the canary's own stands if it suits the control plane both now and afterwards.
pub fn due_kubelet(plan: &Plan, planned: Minor, canary: Option<&Node>) -> Minor {
    let suits = |kubelet: &Minor| kubelet.may_serve(plan.from) && kubelet.may_serve(plan.target);
    match canary {
        Some(node) if plan.direction == Direction::Back && suits(&node.kubelet) => node.kubelet,
        _ => planned,
    }
}
