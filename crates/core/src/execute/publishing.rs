//! Which versions belong in SSM at each moment of a run.
//!
//! A value is published when its update begins, and not when it ends. Terraform would answer a value that lags with a
//! downgrade, and one that is early only with the update that is running already. That also holds through an abort.

use jiff::{SignedDuration, Timestamp};

use crate::{
    base::{Code, Error, Finding},
    cluster::{ResourceVersion, VersionSelector, Versions},
    images::{TemplateRef, TemplateVersion},
    state::{Activity, Entry, Journal, Progress, Run},
};

/// For this long after a change, a read may still show what was before it.
const READ_LAG: SignedDuration = SignedDuration::from_mins(2);

/// What the entry says that its resource runs, or is about to. `None` while it has changed nothing.
fn version_by(entry: &Entry) -> Option<ResourceVersion> {
    match &entry.progress {
        Progress::Active(Activity::Canary | Activity::WidthUpdate { .. })
        | Progress::Planned
        | Progress::Intended
        | Progress::Deferred => None,
        Progress::Active(Activity::StackUpdate { pending }) if !pending.is_executed => None,
        Progress::Active(Activity::AddonUndo { .. } | Activity::RolloutUndo { .. }) | Progress::Undone => {
            entry.change.version_before()
        }
        Progress::Active(_) | Progress::Applied | Progress::Confirmed => entry.change.version_after(),
        // Only the live resource can say.
        Progress::Unneeded | Progress::Paused | Progress::Lapsed | Progress::Dropped | Progress::Failed => None,
    }
}

fn unpublished(entry: &Entry) -> Option<ResourceVersion> {
    version_by(entry).filter(|version| entry.published.as_ref() != Some(version))
}

pub fn is_due(run: &Run, journal: &Journal) -> bool {
    run.publishes_versions && journal.of(&run.root.execution).any(|entry| unpublished(entry).is_some())
}

/// What has moved since it was last published. The journal counts it as published from now on.
pub fn take_due(run: &Run, journal: &mut Journal) -> Versions {
    let mut due = Versions::default();
    for entry in journal.entries_mut().iter_mut().filter(|it| it.run == run.root.execution) {
        if let Some(version) = unpublished(entry) {
            due.set(&entry.change.version_key(), version.clone());
            entry.published = Some(version);
        }
    }
    due
}

/// What to leave in SSM at the end of a run: the `live` versions, but for what is still moving or has only just moved.
pub fn at_the_end(mut live: Versions, journal: &Journal, now: Timestamp) -> Versions {
    let is_ahead_of_reads = |entry: &&Entry| entry.is_under_way() || now.duration_since(entry.updated_at) < READ_LAG;
    for entry in journal.entries().iter().filter(is_ahead_of_reads) {
        if let Some(version) = version_by(entry)
            && let Some(read) = live.0.get_mut(&entry.change.version_key())
        {
            read.version = version.version;
            read.release = version.release.or(read.release.take());
            read.image = version.image.or(read.image.take());
            read.launch_template_version = version.launch_template_version.or(read.launch_template_version);
        }
    }
    live
}

/// Whether the group is on its template's default version, by which Terraform's EKS module refers to it.
pub fn is_on_default(run: &Run, selector: VersionSelector, versions: &[TemplateVersion]) -> bool {
    run.publishes_versions && versions.iter().any(|it| it.is_default && selector == VersionSelector::Number(it.number))
}

/// The default versions that the run has taken along, as they must be for the `published` versions.
pub fn default_versions(run: &Run, journal: &Journal, published: &Versions) -> Vec<TemplateRef> {
    let wanted = |entry: &Entry| {
        let version = published.0.get(&entry.change.version_key())?.launch_template_version?;
        Some(TemplateRef { id: entry.follows_default_of.clone()?, version })
    };
    journal.of(&run.root.execution).filter_map(wanted).collect()
}

/// A run that has begun goes on without SSM, since stopping would leave the parameters no truer.
pub fn failed(error: &Error) -> Finding {
    let message = format!("The published versions may be stale, because they could not be written: {error}");
    let remedy = "Keep Terraform from applying until you have fixed that and run again, which corrects them.";
    Code::VersionsNotPublished.warning("versions", message, remedy)
}

pub fn unreadable(error: &Error) -> Finding {
    let message =
        format!("If versions are published in SSM, this run leaves them stale, because it cannot read them: {error}");
    Code::VersionsNotPublished.warning("versions", message, "Deploy this release's roles in the cluster's account.")
}
