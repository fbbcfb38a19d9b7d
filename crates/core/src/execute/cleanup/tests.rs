use super::{steps::ControlPlane, *};
use crate::{
    base::Direction,
    change::{Change, OnFailure, WorkloadChange},
    cloudformation::ChangeSetState,
    cluster::{PodState, SystemWorkload, Update, UpdateStatus},
    fixtures::{self, at},
    rollout::{EvictablePods, canary::InstanceState, workload::RolloutProgress},
    state::{Activity, Entry, Progress, Stage},
};

const OLD: &str = "v1.34.6-eksbuild.62";
const NEW: &str = "v1.35.3-eksbuild.62";

struct Case {
    run: Run,
    pass: CleanupPass,
    journal: Journal,
}

impl Case {
    /// With a canary, a change set and an image, all left by `owner`.
    fn of(stage: Stage, owner: &str) -> Self {
        let (mut run, mut journal) = (fixtures::run(stage), Journal::default());
        journal.cleanups.record_canary(&owner.into(), &"workers".into());
        journal.cleanups.record(&owner.into(), Undo::DeleteChangeSet { stack: "stack".into(), name: "set".into() });
        journal.cleanups.record(&owner.into(), Undo::RestoreImage { workload: SystemWorkload::KubeProxy });
        Self { pass: begin(&mut run, &mut journal, at(0)), run, journal }
    }

    fn due(&self) -> Vec<CleanupId> {
        due(&self.run, &self.pass, &self.journal).iter().map(|it| it.undo.id()).collect()
    }

    fn fail(&mut self, class: Class) -> Result<(), Error> {
        let canaries = self.journal.cleanups.get(&CleanupId::Canaries).unwrap().clone();
        note_error(&mut self.pass, &mut self.journal, &canaries, class.error("no"))
    }

    fn delete_change_set(&mut self, state: Option<ChangeSetState>) {
        let cleanup = self.journal.cleanups.get(&CleanupId::ChangeSet("set".into())).unwrap().clone();
        let step = steps::change_set(&"stack".into(), &"set".into(), state);
        note_step(&mut self.run, &mut self.pass, &mut self.journal, &cleanup, &step);
    }

    fn roll_out(&mut self) {
        let (from, to) = (fixtures::kube_proxy_image(OLD), fixtures::kube_proxy_image(NEW));
        let change =
            WorkloadChange { workload: SystemWorkload::KubeProxy, from, to, init: None, undo: OnFailure::RestorePrior };
        let mut entry = Entry::intend(&"earlier".into(), None, Change::Workload(change), at(0));
        entry.launch(Activity::Rollout { watch: RolloutProgress::starting(at(0)) }, at(0));
        self.journal.record(entry);
    }

    fn sees(&mut self, tag: &str, state: PodState, control_plane: &ControlPlane) -> CleanupStep {
        let seen = steps::Rollout { live: Some(fixtures::kube_proxy(tag, &[(tag, state)])), nodes: &[], control_plane };
        steps::image(SystemWorkload::KubeProxy, seen, &mut self.run, &mut self.journal, at(1_500))
    }
}

/// A control plane whose latest hop began at `second`.
fn hopped_at(second: i64) -> ControlPlane {
    let version = Minor::v1(35);
    let update = Update {
        id: "hop".into(),
        status: UpdateStatus::Successful,
        direction: Direction::Up,
        version: Some(version),
        release: None,
        addon_version: None,
        template_version: None,
        errors: Vec::new(),
        created: at(second),
    };
    ControlPlane { version, updates: vec![update] }
}

#[test]
fn before_planning_only_what_no_run_can_use_is_due() {
    let rest = [CleanupId::Canaries, CleanupId::ChangeSet("set".into())];
    assert_eq!(Case::of(Stage::CleaningUp, "earlier").due(), rest);
    assert_eq!(
        Case::of(Stage::Nodes, "earlier").due(),
        [&[CleanupId::Image(SystemWorkload::KubeProxy)], &rest[..]].concat()
    );
}

#[test]
fn a_lasting_error_ends_one_cleanup_and_no_other() {
    let mut case = Case::of(Stage::CleaningUp, "earlier");
    for _ in 0..10 {
        case.fail(Class::Transient).unwrap();
    }
    for _ in 0..FAILURES_MAX {
        assert_eq!(case.due().len(), 2);
        case.fail(Class::AccessDenied).unwrap();
    }
    assert_eq!(case.due(), [CleanupId::ChangeSet("set".into())]);
    assert!(case.journal.cleanups.get(&CleanupId::Canaries).unwrap().setback.as_ref().unwrap().contains("no"));
    assert_eq!(case.fail(Class::LockLost).unwrap_err().class, Class::LockLost);
}

#[test]
fn a_run_that_may_wait_for_days_carries_nothing_on() {
    let Case { mut journal, .. } = Case::of(Stage::Planning, "earlier");
    journal.cleanups.forget(&CleanupId::Canaries);
    journal.cleanups.forget(&CleanupId::ChangeSet("set".into()));
    let start = |request| {
        let controls = fixtures::request(request).controls;
        before_planning(fixtures::run(Stage::Planning), &controls, &journal)
    };
    assert!(start(serde_json::json!({})).is_continue());
    for request in [serde_json::json!({"approval": true}), serde_json::json!({"window": {"days": "Sat"}})] {
        let run = start(request).break_value().unwrap();
        assert_eq!(due(&run, &CleanupPass::starting(at(0)), &journal).len(), 1);
    }
}

#[test]
fn no_run_plans_beside_a_canary_that_cannot_be_terminated() {
    let mut case = Case::of(Stage::CleaningUp, "earlier");
    for _ in 0..FAILURES_MAX {
        case.fail(Class::AccessDenied).unwrap();
    }
    let run = next_step(case.run, case.pass, &case.journal, at(60));
    assert_eq!(run.ending.unwrap().outcome, Outcome::Blocked);
}

#[test]
fn a_rollout_is_still_judged_days_later() {
    let mut case = Case::of(Stage::Planning, "earlier");
    case.roll_out();
    let live = Some(fixtures::kube_proxy(NEW, &[(NEW, PodState::Crashing)]));
    let seen = steps::Rollout { live, nodes: &[], control_plane: &hopped_at(-900) };
    let step = steps::image(SystemWorkload::KubeProxy, seen, &mut case.run, &mut case.journal, at(3 * 86_400));
    assert!(matches!(step.calls(), [Call::SetImages(_, images)] if images.main.label() == OLD));
}

#[test]
fn a_pass_ends_after_half_an_hour() {
    let Case { run, pass, journal } = Case::of(Stage::Nodes, "run");
    let status = |second| next_step(run.clone(), pass.clone(), &journal, at(second)).status;
    assert_eq!([status(1_799), status(1_800)], [Next::Wait, Next::Report]);
}

#[test]
fn a_result_hears_only_of_what_another_run_really_left() {
    for (owner, state, is_told) in [
        ("earlier", Some(ChangeSetState::Ready), true),
        ("earlier", None, false),
        ("run", Some(ChangeSetState::Ready), false),
    ] {
        let mut case = Case::of(Stage::CleaningUp, owner);
        case.delete_change_set(state);
        assert_eq!(case.due(), [CleanupId::Canaries]);
        assert_eq!((case.run.has_cleaned_up, case.run.warnings.len()), (is_told, usize::from(is_told)));
    }
}

#[test]
fn a_canary_with_pods_is_drained_and_cordoned_only_beside_a_settled_control_plane() {
    let Case { mut run, pass, journal } = Case::of(Stage::Nodes, "run");
    let calls = |run: &Run, staying| {
        let node = (fixtures::snapshot(35).nodes.remove(0), EvictablePods { staying, leaving: Vec::new() });
        let found = vec![steps::Canary { instance: "i-1".into(), state: InstanceState::Alive, node: Some(node) }];
        match steps::canaries(found, Some(&hopped_at(0)), run, &pass, &journal, at(10)) {
            CleanupStep::Continue(calls) => calls,
            other => panic!("{other:?}"),
        }
    };
    assert!(matches!(calls(&run, Vec::new())[..], [Call::Terminate(_)]));
    assert!(matches!(calls(&run, vec![fixtures::pod("api", "node-0")])[..], [Call::AskApiServers, Call::Drain(..)]));
    run.agreed_on = Some(Minor::v1(35));
    assert!(matches!(calls(&run, vec![fixtures::pod("api", "node-0")])[..], [Call::Cordon(_), Call::Drain(..)]));
}

#[test]
fn an_unwatched_rollout_is_undone_only_if_it_fails() {
    let mut case = Case::of(Stage::Planning, "earlier");
    case.roll_out();
    assert!(
        matches!(case.sees(NEW, PodState::Ready, &hopped_at(-900)), CleanupStep::Finish(calls) if calls.is_empty())
    );
    assert_eq!(case.journal.entries()[0].progress, Progress::Applied);

    case.roll_out();
    let CleanupStep::Continue(calls) = case.sees(NEW, PodState::Crashing, &hopped_at(5)) else { panic!() };
    assert!(matches!(calls[..], [Call::AskApiServers]), "someone has moved the control plane since");
    let CleanupStep::Continue(calls) = case.sees(NEW, PodState::Crashing, &hopped_at(-900)) else { panic!() };
    assert!(matches!(&calls[..], [Call::SetImages(_, images)] if images.main.label() == OLD));
}

#[test]
fn an_image_that_someone_else_has_set_stays() {
    let mut case = Case::of(Stage::Planning, "earlier");
    case.roll_out();
    let step = case.sees("v1.35.9-eksbuild.1", PodState::Crashing, &hopped_at(-900));
    assert!(matches!(step, CleanupStep::Finish(calls) if calls.is_empty()));
    assert!(case.run.ending.is_none() && !case.journal.entries()[0].is_open());
}

#[test]
fn a_kind_that_this_release_does_not_know_is_refused() {
    let journal = serde_json::json!({"entries": [], "cleanups": [{"owner": "run", "undo": {"kind": "releaseHold"}}]});
    assert!(serde_json::from_value::<Journal>(journal).unwrap_err().to_string().contains("releaseHold"));
}
