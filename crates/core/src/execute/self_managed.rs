//! A self-managed Auto Scaling group: prove the image, have the group launch it, then replace its instances.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::tracking;
use crate::{
    base::{AmiId, Code, Finding, GroupName, InstanceId},
    cluster::{ScalingGroup, VersionSelector},
    images::{Candidate, TemplateRef, TemplateVersion},
    rollout::rolling_update::{LAG, LOOK_INTERVAL},
    state::{Activity, Cleanups, Entry, Journal, Progress},
};

#[derive(Debug, PartialEq, Eq)]
pub enum SelfManagedStep {
    /// `current` is the image that the group launches now.
    LaunchCanary {
        current: AmiId,
    },
    /// Give back what an earlier roll has added. A stack update would terminate those nodes undrained.
    WindDown,
    SwitchImage {
        candidate: Candidate,
        in_use: TemplateRef,
        selector: VersionSelector,
    },
    Replace {
        outdated: BTreeSet<InstanceId>,
    },
    /// The group is not as it should be, in this way.
    Unexpected(String),
}

pub fn next(entry: &Entry, group: &ScalingGroup, versions: &[TemplateVersion], cleanups: &Cleanups) -> SelfManagedStep {
    let in_use = group.template.as_ref().and_then(|template| Some((template, template.resolve(versions)?)));
    let Some((template, TemplateVersion { number, image: Some(current), .. })) = in_use else {
        return SelfManagedStep::Unexpected("has no launch template version with an image".to_owned());
    };
    let Some(candidate) = entry.canary_test.as_ref().and_then(|test| test.passed.clone()) else {
        return SelfManagedStep::LaunchCanary { current: current.clone() };
    };
    if *current == candidate.image {
        SelfManagedStep::Replace { outdated: group.outdated(versions, current) }
    } else if entry.activity() == Some(&Activity::RollingUpdate) {
        SelfManagedStep::Unexpected(format!("was pointed at {current} during its roll"))
    } else if cleanups.roll(&group.name).is_some() {
        SelfManagedStep::WindDown
    } else {
        let in_use = TemplateRef { id: template.id.clone(), version: *number };
        SelfManagedStep::SwitchImage { candidate, in_use, selector: template.version }
    }
}

/// Notes that the group's instances are being replaced, and takes over any roll that an earlier run left.
pub fn begin_replacing(entry: &mut Entry, group: &GroupName, journal: &mut Journal, now: Timestamp) {
    if entry.activity() != Some(&Activity::RollingUpdate) {
        journal.cleanups.restart_rolls(Some(group), now);
        entry.launch(Activity::RollingUpdate, now);
        journal.record(entry.clone());
    }
    entry.look_again(LOOK_INTERVAL, now);
}

/// Ends the roll of a run that is stopping, and says so.
pub fn halt(entry: &mut Entry, now: Timestamp) -> String {
    let resource = entry.change.resource();
    let message = format!("The roll of {resource} was halted, so it has old and new nodes.");
    fail(entry, Code::RollHalted.warning(resource, message, "Run again, to finish it."), now)
}

pub fn fail(entry: &mut Entry, finding: Finding, now: Timestamp) -> String {
    let note = finding.message.clone();
    entry.close(Progress::Failed, finding, now);
    note
}

/// Auto Scaling and EC2 show a change only eventually, so what they say soon after one of the run's own may be old.
pub fn look_again_or_fail(entry: &mut Entry, what: &str, now: Timestamp) -> Option<String> {
    let resource = entry.change.resource();
    if entry.is_pending() {
        Some(tracking::defer(entry, &format!("it {what}"), now))
    } else if now.duration_since(entry.updated_at) >= LAG {
        Some(fail(entry, Code::ChangedMeanwhile.blocker(&resource, format!("{resource} {what}."), "Run again."), now))
    } else {
        entry.look_again(LOOK_INTERVAL, now);
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        change::{Change, GroupChange},
        fixtures::{self, at},
        rollout::{canary::CanaryImage, rolling_update::RollingUpdate},
        state::Undo,
    };

    fn entry() -> Entry {
        let group = fixtures::group("workers", "CUSTOM", 34, 2);
        Entry::intend(&"run".into(), None, Change::Nodegroup(GroupChange::new(&group, group.runs())), at(0))
    }

    #[test]
    fn the_image_is_proven_then_switched_to_and_only_then_rolled_out() {
        let (group, mut entry, mut journal) = (fixtures::scaling_group(), entry(), Journal::default());
        let step = |entry: &Entry, image: &str, journal: &Journal| {
            next(entry, &group, &[fixtures::template_version(image)], &journal.cleanups)
        };
        assert_eq!(step(&entry, "ami-old", &journal), SelfManagedStep::LaunchCanary { current: "ami-old".into() });

        let candidate = Candidate { image: "ami-new".into(), parameter: None };
        entry.canary_test.get_or_insert_default().record(CanaryImage::Candidate(candidate), Ok(()));
        assert!(matches!(step(&entry, "ami-old", &journal), SelfManagedStep::SwitchImage { .. }));
        assert!(matches!(step(&entry, "ami-new", &journal), SelfManagedStep::Replace { .. }));

        let roll = RollingUpdate::after_reset(&group, 1, at(0));
        journal.cleanups.record(&"earlier".into(), Undo::RestoreGroup { group: group.name.clone(), roll });
        assert_eq!(step(&entry, "ami-old", &journal), SelfManagedStep::WindDown);

        begin_replacing(&mut entry, &group.name, &mut journal, at(0));
        assert!(matches!(step(&entry, "ami-old", &journal), SelfManagedStep::Unexpected(_)));
    }

    #[test]
    fn a_surprise_fails_a_roll_only_once_it_cannot_be_a_stale_read() {
        let mut entry = entry();
        entry.launch(Activity::RollingUpdate, at(0));
        assert_eq!(look_again_or_fail(&mut entry, "is odd", at(119)), None);
        assert_eq!(look_again_or_fail(&mut entry, "is odd", at(120)).unwrap(), "nodegroup/workers is odd.");
        assert_eq!(entry.progress, Progress::Failed);
    }
}
