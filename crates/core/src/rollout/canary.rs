//! Trying a custom image on one throwaway node before any node of its group is touched.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    base::{
        AmiId, Code, Finding, InstanceId, Minor,
        text::{listed, spoken},
    },
    cluster::{Node, NodeState, Resource},
    images::Candidate,
};

/// The time that EKS itself gives a node to join.
const JOIN_MAX: SignedDuration = SignedDuration::from_mins(15);

/// Pods can land on a canary between its joining and its cordon, so it is looked for often.
pub const LOOK_INTERVAL: SignedDuration = SignedDuration::from_secs(10);

/// Bad images come in runs, so each try steps twice as far back as the one before.
const STEPS_BACK: [usize; 5] = [0, 1, 3, 7, 15];

const FAILURES_BEFORE_CONTROL: usize = 2;

/// Of `images`, newest first, the few to try, in order.
pub(crate) fn shortlist<T: Clone>(images: &[T]) -> Vec<T> {
    let last = images.len().saturating_sub(1);
    let mut picks: Vec<_> = STEPS_BACK.iter().map(|step| last.min(*step)).collect();
    picks.dedup();
    let skipped: Vec<_> = (0..last).filter(|index| !picks.contains(index)).take(STEPS_BACK.len()).collect();
    picks.iter().chain(&skipped).take(STEPS_BACK.len()).filter_map(|index| images.get(*index).cloned()).collect()
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CanaryTest {
    failed: Vec<AmiId>,
    control: Control,
    pub boot: Option<CanaryInstance>,
    /// A canary that has been judged, until it is known to be terminating.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spent: Option<InstanceId>,
    pub passed: Option<Candidate>,
}

/// Whether the group's current image has been booted, to show that the fault is the candidates'.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Control {
    #[default]
    Untried,
    Joined,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CanaryInstance {
    pub instance: InstanceId,
    pub subject: CanaryImage,
    pub since: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum CanaryImage {
    Candidate(Candidate),
    Control(AmiId),
}

impl fmt::Display for CanaryImage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}{}",
            self.image(),
            if matches!(self, Self::Control(_)) { " (the current image, as a control)" } else { "" }
        )
    }
}

impl CanaryImage {
    pub fn image(&self) -> &AmiId {
        match self {
            Self::Candidate(Candidate { image, .. }) | Self::Control(image) => image,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstanceState {
    /// Also one that EC2 does not show yet.
    Alive,
    Stopped,
    ShuttingDown,
    Terminated,
}

impl CanaryTest {
    /// What to boot next, or why the trial is lost. `current` is the image that the group runs now.
    pub fn next(
        &self,
        candidates: &[Candidate],
        current: &AmiId,
        group: &Resource,
    ) -> Result<CanaryImage, Box<Finding>> {
        let untried = candidates.iter().find(|candidate| !self.failed.contains(&candidate.image));
        let tried = listed(&self.failed);
        match (self.control, untried) {
            // No image is blamed for what would have stopped any node.
            (Control::Untried, _) if self.failed.len() >= FAILURES_BEFORE_CONTROL || untried.is_none() => Ok(CanaryImage::Control(current.clone())),
            (Control::Failed, _) => Err(Code::CanaryControlFailed.blocker(
                group,
                format!("The fault is not the new images' ({tried}): the current image of {group}, {current}, does not join either."),
                "Check its user data, role, subnets and security groups, and that the operator role may use the key of its \
                 volumes. Then run again.",
            )
            .into()),
            (_, Some(candidate)) => Ok(CanaryImage::Candidate(candidate.clone())),
            (_, None) => Err(Code::NoImageJoins.blocker(
                group,
                format!("No image for {group} joined the cluster ({tried}). Its nodes were not touched."),
                "Read the boot output in the other findings. Wait for a newer image, or name one with `image`.",
            )
            .into()),
        }
    }

    /// Gives the canary up without a verdict.
    pub fn call_off(&mut self) {
        self.spent = self.boot.take().map(|boot| boot.instance);
    }

    pub fn record(&mut self, subject: CanaryImage, outcome: Result<(), ()>) {
        self.call_off();
        match (subject, outcome) {
            (CanaryImage::Candidate(candidate), Ok(())) => self.passed = Some(candidate),
            (CanaryImage::Candidate(candidate), Err(())) => self.failed.push(candidate.image),
            (CanaryImage::Control(_), Ok(())) => self.control = Control::Joined,
            (CanaryImage::Control(_), Err(())) => self.control = Control::Failed,
        }
    }

    /// The images to remember as bad once the trial is over. If the control failed too, none is to blame.
    pub fn culprits(&self) -> &[AmiId] {
        if self.control == Control::Failed { &[] } else { &self.failed }
    }
}

impl CanaryInstance {
    /// `None` while it is too early to say. `Err` says what went wrong.
    pub fn judge(
        &self,
        instance: InstanceState,
        node: Option<&Node>,
        version: Minor,
        now: Timestamp,
    ) -> Option<Result<(), String>> {
        let is_candidate = matches!(self.subject, CanaryImage::Candidate(_));
        let is_late = now.duration_since(self.since) >= JOIN_MAX;
        Some(match node {
            Some(node) if is_candidate && node.kubelet != version => {
                Err(format!("has a {} kubelet, not {version}", node.kubelet))
            }
            Some(node) if node.state == NodeState::Ready => Ok(()),
            _ if instance != InstanceState::Alive => Err("stopped before it was Ready".to_owned()),
            Some(_) if is_late => Err(format!("joined, but was not Ready after {}", spoken(JOIN_MAX))),
            None if is_late => Err(format!("did not join within {}", spoken(JOIN_MAX))),
            _ => return None,
        })
    }

    /// Whether to stop waiting for stray pods to leave. They get as long again as joining may take.
    pub fn has_had_its_time(&self, now: Timestamp) -> bool {
        now.duration_since(self.since) >= JOIN_MAX * 2
    }

    pub fn failure(&self, group: &Resource, why: &str, console: &str) -> Finding {
        let (image, instance) = (&self.subject, &self.instance);
        let message = format!("The canary {instance} of {group}, on {image}, {why}. Its boot output ends: {console}");
        Code::CanaryFailed.warning(
            group,
            message,
            "Later runs pass over an image that failed while another joined. To try it again, name it with `image`.",
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{base::Direction, execute::canary::due_kubelet, fixtures, fixtures::at, state::Plan};

    fn candidate(image: &str) -> Candidate {
        Candidate { image: image.into(), parameter: None }
    }

    /// What is booted, in order, and how the trial ends.
    fn canary_test(images: &[&str], bad: &[&str]) -> (Vec<String>, Result<CanaryTest, Code>) {
        let candidates: Vec<_> = images.iter().map(|image| candidate(image)).collect();
        let (mut canary_test, mut booted) = (CanaryTest::default(), Vec::new());
        while canary_test.passed.is_none() {
            match canary_test.next(&candidates, &"now".into(), &Resource::ControlPlane) {
                Ok(subject) => {
                    booted.push(subject.image().to_string());
                    let outcome = if bad.contains(&subject.image().as_str()) { Err(()) } else { Ok(()) };
                    canary_test.record(subject, outcome);
                }
                Err(finding) => return (booted, Err(finding.code)),
            }
        }
        (booted, Ok(canary_test))
    }

    #[test]
    fn tries_step_further_back_each_time() {
        let list = |count: usize| shortlist(&(0..count).collect::<Vec<_>>());
        assert_eq!([list(0), list(1), list(5), list(40)], [vec![], vec![0], vec![0, 1, 3, 4, 2], vec![0, 1, 3, 7, 15]]);
    }

    #[test]
    fn after_two_failures_the_current_image_is_the_control() {
        let (booted, end) = canary_test(&["a", "b", "c"], &["a", "b"]);
        assert_eq!((booted.join(" "), end.unwrap().culprits().len()), ("a b now c".to_owned(), 2));
        assert_eq!(canary_test(&["a", "b", "c"], &["a", "b", "now"]).1, Err(Code::CanaryControlFailed));
        assert_eq!(canary_test(&["a"], &["a"]), (vec!["a".into(), "now".into()], Err(Code::NoImageJoins)));
    }

    #[test]
    fn only_on_the_way_back_does_a_canarys_kubelet_correct_the_plan() {
        let up = fixtures::empty_plan();
        let back = Plan { from: Minor::v1(35), target: Minor::v1(34), direction: Direction::Back, ..up.clone() };
        let due = |plan, kubelet| due_kubelet(plan, Minor::v1(33), fixtures::snapshot(kubelet).nodes.first());
        assert_eq!([31, 32, 34, 35].map(|kubelet| due(&back, kubelet)), [33, 32, 34, 33].map(Minor::v1));
        assert_eq!(due(&up, 34), Minor::v1(33));
    }

    #[test]
    fn a_ready_canary_with_the_wrong_kubelet_fails() {
        let boot =
            CanaryInstance { instance: "i-1".into(), subject: CanaryImage::Candidate(candidate("a")), since: at(0) };
        let node = &fixtures::snapshot(34).nodes[0];
        let judge = |node, version, second| boot.judge(InstanceState::Alive, node, Minor::v1(version), at(second));
        assert_eq!(judge(Some(node), 34, 10), Some(Ok(())));
        assert_eq!(judge(Some(node), 35, 10), Some(Err("has a 1.34 kubelet, not 1.35".into())));
        assert_eq!((judge(None, 35, 899), judge(None, 35, 900).is_some()), (None, true));
    }
}
