//! What the journal says about canaries.

use jiff::{SignedDuration, Timestamp};

use crate::{
    base::{Direction, Finding, Minor},
    change::Change,
    cluster::{Node, Update, UpdateStatus},
    rollout::canary::{CanaryImage, CanaryTest},
    state::{Activity, Entry, Journal, Plan, Progress},
};

/// EC2 lists a new instance only eventually.
const LISTING_LAG: SignedDuration = SignedDuration::from_mins(1);

/// Whether a list without canaries can be believed, `looking_for` after the first look.
pub fn are_all_listed(journal: &Journal, looking_for: SignedDuration) -> bool {
    let is_new = |entry: &Entry| {
        entry.canary_test.is_some() && matches!(entry.progress, Progress::Intended | Progress::Active(Activity::Canary))
    };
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

/// Records how the canary did, and readies the entry for its next step. `kubelet` is the one that it had to have.
pub fn record_verdict(
    entry: &mut Entry,
    journal: &mut Journal,
    image: CanaryImage,
    verdict: Result<(), Finding>,
    kubelet: Minor,
    now: Timestamp,
) {
    let test = entry.canary_test.get_or_insert_default();
    test.record(image, verdict.map_err(|failure| entry.findings.push(failure)));
    if let (Some(passed), Change::Nodegroup(change) | Change::Canary(change)) = (&test.passed, &mut entry.change) {
        change.aim_at(&passed.image);
        change.to.version = kubelet;
        remember_failures(test, journal, now);
    }
    entry.next_attempt(Progress::Planned, now);
}

/// For a test that is over, so that later runs pass over the images that failed it.
pub fn remember_failures(test: &CanaryTest, journal: &mut Journal, now: Timestamp) {
    for image in test.culprits() {
        journal.mark_image_failed(Some(image), None, now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        base::Code,
        change::GroupChange,
        fixtures::{self, at},
        images::Candidate,
    };
    #[test]
    fn an_image_is_remembered_as_bad_only_once_another_has_joined() {
        let (group, mut journal) = (fixtures::group("a", "CUSTOM", 34, 2), Journal::default());
        let mut entry =
            Entry::intend(&"run".into(), None, Change::Nodegroup(GroupChange::new(&group, group.runs())), at(0));
        let image = |id: &str| CanaryImage::Candidate(Candidate { image: id.into(), parameter: None });
        let failure = Code::CanaryFailed.warning("nodegroup/a", "It did not join.", "Look.");
        record_verdict(&mut entry, &mut journal, image("ami-bad"), Err(failure), Minor::v1(35), at(1));
        assert_eq!((entry.findings.len(), journal.failed_images.len()), (1, 0));
        record_verdict(&mut entry, &mut journal, image("ami-good"), Ok(()), Minor::v1(35), at(2));
        assert_eq!(journal.failed_images[0].ami, Some("ami-bad".into()));
        assert_eq!((entry.change.after(), entry.attempt), ("1.35 (ami-good)".to_owned(), 3));
    }
}
