use serde_json::{Value, json};

use super::{HookReply, open_leg, record};
use crate::{
    base::{Class, Minor},
    change::Change,
    execute::schedule::Scheduler,
    fixtures::{self, at},
    state::{HookStatus, Journal, Leg, Plan, Run, Stage},
};

struct Case {
    run: Run,
    plan: Plan,
    journal: Journal,
}

impl Case {
    /// A run that is about to make its hop, with a hook of ten minutes before it.
    fn new() -> Self {
        let hooks = json!({"hooks": {"function": "smoke", "at": "beforeHop", "timeoutMinutes": 10}});
        let changes = vec![Change::ControlPlane { from: Minor::v1(34), to: Minor::v1(35) }];
        let (legs, controls) = (vec![Leg { version: Minor::v1(35), changes }], fixtures::request(hooks).controls);
        let plan = Plan { legs, controls, ..fixtures::empty_plan() };
        let mut case = Self { run: fixtures::run(Stage::ControlPlane), plan, journal: Journal::default() };
        open_leg(&case.run, &case.plan, &mut case.journal, at(0));
        case
    }

    fn reply(&mut self, reply: HookReply, second: i64) -> HookStatus {
        let (hook, call) = (&self.plan.controls.hooks[0], self.journal.hooks[0].clone());
        record(&mut self.run, &mut self.journal, hook, &call, reply, at(second));
        self.journal.hooks[0].status
    }

    fn answer(&mut self, answer: Value, second: i64) -> HookStatus {
        self.reply(HookReply::Returned(answer.to_string().into_bytes()), second)
    }

    fn may_hop(&self, second: i64) -> bool {
        Scheduler::new(&self.plan, &self.journal, &self.run, at(second)).startable().is_some()
    }

    fn run_again(&mut self, second: i64) {
        self.run = fixtures::run(Stage::ControlPlane);
        self.run.root.execution = format!("run-{second}").into();
        open_leg(&self.run, &self.plan, &mut self.journal, at(second));
    }
}

#[test]
fn only_succeeded_is_a_pass() {
    for answer in [
        json!(null),
        json!("SUCCEEDED"),
        json!(["SUCCEEDED", null, null]),
        json!({}),
        json!({"status": "succeeded"}),
        json!({"statusCode": 200, "body": "hunter2"}),
        json!({"status": "SUCCEEDED", "message": {}}),
        json!({"status": "FAILED"}),
    ] {
        let mut case = Case::new();
        assert_eq!((case.answer(answer.clone(), 0), case.may_hop(0)), (HookStatus::Failed, false), "{answer}");
        assert!(!format!("{:?}", case.run).contains("hunter2"));
    }
    let mut case = Case::new();
    assert!(!case.may_hop(0));
    assert_eq!(
        (case.answer(json!({"status": "SUCCEEDED", "more": 1}), 0), case.may_hop(0)),
        (HookStatus::Passed, true)
    );
}

#[test]
fn it_is_called_again_when_it_asks_and_a_last_time_at_its_deadline() {
    for (asked, next) in
        [(json!(null), 30), (json!(0), 5), (json!(-9), 5), (json!(120), 120), (json!(1e9), 600), (json!(1e99), 30)]
    {
        let mut case = Case::new();
        case.answer(json!({"status": "IN_PROGRESS", "retryAfterSeconds": asked}), 0);
        assert_eq!(case.journal.hooks[0].next_call, at(next), "{asked}");
        assert_eq!(case.answer(json!({"status": "IN_PROGRESS"}), 600), HookStatus::Failed);
    }
}

#[test]
fn a_throttle_is_waited_out_and_a_denial_is_not() {
    let status = |class: Class| Case::new().reply(HookReply::NotRun(class.error("no")), 0);
    assert_eq!([Class::Transient, Class::AccessDenied].map(status), [HookStatus::Running, HookStatus::Failed]);
}

#[test]
fn a_later_run_repeats_a_failure_and_keeps_a_pass_for_a_week() {
    let mut case = Case::new();
    case.answer(json!({"status": "FAILED"}), 0);
    case.run_again(60);
    assert!(!case.may_hop(60));
    case.answer(json!({"status": "SUCCEEDED"}), 60);
    for (days, is_passed) in [(6, true), (8, false)] {
        case.run_again(days * 86_400);
        assert_eq!(case.may_hop(days * 86_400), is_passed);
    }
}
