//! A self-managed Auto Scaling group: prove the image, have the group launch it, then replace its instances.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::tracking;
use crate::{
    base::{AmiId, Code, Finding, GroupName, InstanceId, TemplateId, later},
    cluster::{Lifecycle, ScalingGroup, VersionSelector},
    images::{Candidate, Likeness, TemplateRef, TemplateVersion},
    rollout::rolling_update::{HOOK_WAIT_MAX, LAG, LOOK_INTERVAL},
    state::{Activity, Cleanups, Entry, Journal, Progress},
};

#[derive(Debug, PartialEq, Eq)]
pub enum SelfManagedStep {
    /// `current` is the image that the group launches now.
    LaunchCanary {
        template: TemplateId,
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
    let Some((template, in_use @ TemplateVersion { number, image: Some(current), .. })) = in_use else {
        return SelfManagedStep::Unexpected("has no launch template version with an image".to_owned());
    };
    let Some(candidate) = entry.canary_test.as_ref().and_then(|test| test.passed.clone()) else {
        return SelfManagedStep::LaunchCanary { template: template.id.clone(), current: current.clone() };
    };
    let prepared = entry.change.group().and_then(|change| change.prepared);
    let has_settings = prepared
        .is_none_or(|wanted| versions.iter().any(|it| it.number == wanted.number && it.settings == in_use.settings));
    if *current == candidate.image && has_settings {
        let likeness = if prepared.is_some() { Likeness::ImageAndSettings } else { Likeness::Image };
        SelfManagedStep::Replace { outdated: group.outdated(versions, in_use, likeness) }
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

/// The time for which a lifecycle hook holds a new instance is no part of the roll's own.
pub fn allow_for_hooks(entry: &mut Entry, group: &ScalingGroup, now: Timestamp) {
    if group.members.iter().any(|member| member.lifecycle == Lifecycle::HeldAtLaunch) {
        entry.deadline = later(entry.deadline, LOOK_INTERVAL).max(later(now, HOOK_WAIT_MAX));
    }
}

/// For a roll that has ended with someone else's instance refresh waiting behind it.
pub fn refresh_goes_on(group: &GroupName, refresh: &str) -> Finding {
    let message = format!(
        "Someone started the instance refresh {refresh} of nodegroup/{group}. It was paused for the roll, and now goes on \
         to replace nodes without draining them."
    );
    Code::InstanceRefresh.warning(format!("nodegroup/{group}"), message, "If the roll has made it needless, cancel it.")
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
        assert_eq!(
            step(&entry, "ami-old", &journal),
            SelfManagedStep::LaunchCanary { template: "lt-1".into(), current: "ami-old".into() }
        );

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
