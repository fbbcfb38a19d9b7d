use jiff::SignedDuration;
use serde_json::{Value, json};

use super::{review, start, stop_if_asked};
use crate::{
    base::{Code, Minor},
    change::{Change, Eviction, GroupChange},
    checks::controls::check,
    cluster::{Alarm, AlarmState},
    fixtures,
    fixtures::{AL2023, at},
    planner::Route,
    request,
    request::{Controls, Target, parse_policy},
    state::{ApprovalDecision, ApprovalStatus, Hold, Journal, Leg, Next, Plan, Run, Signal, Signals, Stage},
};

fn controls(keys: Value) -> Controls {
    fixtures::request(keys).controls
}

fn opening(controls: &Controls, now: &str, minutes: i64) -> Option<String> {
    controls.calendar.opening(now.parse().unwrap(), SignedDuration::from_mins(minutes)).map(|it| it.to_string())
}

#[test]
fn a_step_begins_only_where_it_fits() {
    // 2027-01-15 is a Friday.
    let nights = controls(json!({"window": {"days": "Fri-Sat", "hours": "22:00-02:00"}}));
    for (now, minutes, expected) in [
        ("2027-01-15T12:00:00Z", 60, Some("2027-01-15T22:00:00Z")),
        ("2027-01-16T01:00:00Z", 60, Some("2027-01-16T01:00:00Z")),
        ("2027-01-16T01:00:01Z", 60, Some("2027-01-16T22:00:00Z")),
        ("2027-01-17T01:30:00Z", 60, Some("2027-01-22T22:00:00Z")),
        ("2027-01-15T12:00:00Z", 241, None),
    ] {
        assert_eq!(opening(&nights, now, minutes).as_deref(), expected, "{now} {minutes}");
    }
}

#[test]
fn whole_days_run_into_each_other_and_an_overrun_need_only_begin_inside() {
    let weekend = controls(json!({"window": {"days": ["saturday", "Sun"]}}));
    assert_eq!(opening(&weekend, "2027-01-15T12:00:00Z", 48 * 60).unwrap(), "2027-01-16T00:00:00Z");
    assert_eq!(opening(&weekend, "2027-01-15T12:00:00Z", 48 * 60 + 1), None);
    let lenient = controls(json!({"window": {"hours": "01:00-02:00", "allowOverrun": true}}));
    assert_eq!(opening(&lenient, "2027-01-15T01:59:00Z", 600).unwrap(), "2027-01-15T01:59:00Z");
    assert_eq!(opening(&lenient, "2027-01-15T02:00:00Z", 600).unwrap(), "2027-01-16T01:00:00Z");
}

#[test]
fn windows_follow_the_wall_clock_across_daylight_saving() {
    // Berlin's clocks go forward at 02:00 on 2027-03-28, and back at 03:00 on 2027-10-31.
    let sundays = controls(json!({"window": {"days": "Sun", "hours": "01:00-04:00", "timeZone": "Europe/Berlin"}}));
    for (now, minutes, expected) in [
        ("2027-03-27T00:00:00Z", 120, "2027-03-28T00:00:00Z"),
        ("2027-03-27T00:00:00Z", 121, "2027-04-03T23:00:00Z"),
        ("2027-10-30T00:00:00Z", 240, "2027-10-30T23:00:00Z"),
        ("2027-11-01T00:00:00Z", 60, "2027-11-07T00:00:00Z"),
    ] {
        assert_eq!(opening(&sundays, now, minutes).unwrap(), expected, "{now} {minutes}");
    }
}

#[test]
fn nothing_runs_into_a_freeze_even_with_an_overrun() {
    let freeze = json!({"from": "2027-01-16", "until": "2027-01-17", "timeZone": "America/New_York"});
    let frozen = controls(json!({"window": {"hours": "04:00-06:00", "allowOverrun": true}, "freezes": [freeze]}));
    assert_eq!(opening(&frozen, "2027-01-16T04:00:00Z", 60).unwrap(), "2027-01-16T04:00:00Z");
    assert_eq!(opening(&frozen, "2027-01-16T04:00:00Z", 61).unwrap(), "2027-01-18T05:00:00Z");
    let for_good = controls(json!({"freezes": {"from": "2027-01-01", "until": "2028-01-01"}}));
    assert_eq!(opening(&for_good, "2027-01-16T04:00:00Z", 1), None);
}

#[test]
fn a_request_tightens_a_policy_and_cannot_loosen_it() {
    let policy = json!({
        "window": {"hours": "01:00-05:00"}, "approval": {"when": "everyHop", "timeoutHours": 4},
        "soakMinutes": 30, "alarms": "errors", "highestVersion": "1.35",
    });
    let policy = parse_policy("name", &policy.to_string()).unwrap();
    let loose = controls(json!({"window": {"allowOverrun": true}, "approval": false, "soakMinutes": 0, "alarms": []}));
    let both = loose.and(policy.clone());
    assert_eq!(Controls { calendar: policy.calendar.clone(), ..both.clone() }, policy);
    assert_eq!(opening(&both, "2027-01-15T04:30:00Z", 60).unwrap(), "2027-01-16T01:00:00Z");

    let both =
        controls(json!({"window": {"hours": "03:00-09:00"}, "soakMinutes": 60, "alarms": ["latency"]})).and(policy);
    assert_eq!((both.soak.as_mins(), both.alarms.len()), (60, 2));
    assert_eq!(opening(&both, "2027-01-15T00:00:00Z", 120).unwrap(), "2027-01-15T03:00:00Z");
    assert_eq!(opening(&both, "2027-01-15T00:00:00Z", 121), None);
}

#[test]
fn a_policy_that_cannot_be_read_is_no_licence() {
    for text in ["", "[]", r#"{"windw": {}}"#, r#"{"highestVersion": 1.3}"#, r#"{"highestVersion": "next"}"#] {
        assert_eq!(parse_policy("name", text).unwrap_err()[0].code, Code::PolicyInvalid, "{text}");
    }
}

#[test]
fn mistakes_in_controls_are_named_with_their_fix() {
    for (keys, expected) in [
        (json!({"window": {"timeZone": "Berlin"}}), "Europe/Berlin"),
        (json!({"window": {"hours": "9-5pm"}}), "22:00-04:00"),
        (json!({"window": {"hours": "03:00-03:00"}}), "22:00-04:00"),
        (json!({"window": {"days": ["Sat", "Funday"]}}), "Mon-Fri"),
        (json!({"window": {"days": []}}), "never opens"),
        (json!({"window": []}), "never opens"),
        (json!({"freezes": {"from": "2027-02-01", "until": "2027-01-01"}}), "ends before it begins"),
        (json!({"approval": "everyhops"}), "everyHop"),
        (json!({"alarms": [{"name": "a"}]}), "not text"),
        (json!({"highestVersion": "1.35"}), "not a key"),
    ] {
        let problems = request::parse(&fixtures::request_json(keys), &fixtures::home()).unwrap_err();
        assert!(format!("{} {}", problems[0].message, problems[0].remedy).contains(expected), "{problems:?}");
    }
}

#[test]
fn a_moving_target_is_lowered_to_the_policy_and_a_named_one_is_blocked() {
    let policy = parse_policy("name", r#"{"highestVersion": "1.35"}"#).unwrap();
    let route = Route { from: Minor::v1(34), target: Minor::v1(36) };
    assert_eq!(route.capped(&policy, Target::Latest(1)).0.target, Minor::v1(35));
    assert_eq!(route.capped(&policy, Target::Exact(route.target)), (route, None));
    assert_eq!(check(&policy, two_hops(json!({})).ahead(0), &[], at(0))[0].code, Code::PolicyLimit);
}

fn two_hops(keys: Value) -> Plan {
    let hop = |minor| {
        let (from, to) = (Minor::v1(minor - 1), Minor::v1(minor));
        let roll = GroupChange::new(
            &fixtures::group("a", AL2023, minor - 1, 2),
            fixtures::group("a", AL2023, minor, 2).runs(),
        );
        Leg { version: to, changes: vec![Change::ControlPlane { from, to }, Change::Nodegroup(roll)] }
    };
    Plan { target: Minor::v1(36), legs: vec![hop(35), hop(36)], controls: controls(keys), ..fixtures::empty_plan() }
}

#[test]
fn only_an_alarm_that_is_firing_or_missing_blocks() {
    let plan = two_hops(json!({"alarms": ["a"]}));
    let told = |state: Option<AlarmState>| {
        let found = Vec::from_iter(state.map(|state| Alarm { name: "a".into(), state, reason: "why".into() }));
        check(&plan.controls, plan.ahead(0), &found, at(0)).first().map(|it| (it.code, it.is_blocker()))
    };
    assert_eq!(
        [Some(AlarmState::Ok), Some(AlarmState::WithoutData), Some(AlarmState::Firing), None].map(told),
        [
            None,
            Some((Code::AlarmWithoutData, false)),
            Some((Code::AlarmFiring, true)),
            Some((Code::AlarmMissing, true))
        ]
    );
}

fn approved(plan: &Plan) -> Run {
    let run = start(fixtures::run(Stage::Planning), plan, at(0));
    let Some(Hold::Approval(ask)) = run.hold().cloned() else { panic!("{run:?}") };
    let signal = Signal { run: "run".into(), by: "someone".into(), at: at(5), reason: None };
    let signals =
        Signals { stop: None, ruling: Some(ApprovalDecision { ask, decision: ApprovalStatus::Approved, signal }) };
    review(run, &plan.controls, &signals, &Journal::default(), at(5))
}

#[test]
fn an_approval_covers_its_own_plan_and_its_own_hops() {
    for (when, at_second_hop) in [("once", Next::Begin), ("everyHop", Next::Ask)] {
        let plan = two_hops(json!({"approval": when}));
        assert_eq!(start(approved(&plan), &plan, at(9)).status, Next::Begin);
        let mut later = approved(&plan);
        later.leg = 1;
        assert_eq!(start(later, &plan, at(9)).status, at_second_hop);
    }
    let plan = two_hops(json!({"approval": true}));
    let after = |edit: fn(&mut GroupChange)| {
        let mut edited = plan.clone();
        let Change::Nodegroup(roll) = &mut edited.legs[1].changes[1] else { panic!() };
        edit(roll);
        start(approved(&plan), &edited, at(9)).status
    };
    assert_eq!(after(|roll| (roll.nodes, roll.batches) = (9, 9)), Next::Begin);
    assert_eq!(after(|roll| roll.to.release = Some("newer".into())), Next::Ask);
    assert_eq!(after(|roll| roll.eviction = Eviction::Forced), Next::Ask);
}

#[test]
fn a_signal_for_an_earlier_run_of_the_same_name_is_not_heeded() {
    for (run, second, is_heeded) in [("run", 5, true), ("other", 5, false), ("run", -91 * 86_400, false)] {
        let mut ours = fixtures::run(Stage::Nodes);
        stop_if_asked(&mut ours, Some(&Signal { run: run.into(), by: "someone".into(), at: at(second), reason: None }));
        assert_eq!(ours.ending.is_some(), is_heeded);
    }
}
