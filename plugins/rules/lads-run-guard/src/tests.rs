use labgate_sdk::rule::testing::{Bench, Decision, Instrument, Plan, check, validate};
use labgate_sdk::{Effect, Value};
use serde_json::{Value as Json, json};

use crate::LadsRunGuard;

fn retarget(is_running: impl Into<Value>) -> Plan {
    Plan::on(Instrument::oven("oven").holding("Chamber", "output", is_running)).set("Heater", "target", 80.0)
}

fn adjustable(channel: &str) -> Json {
    json!({"adjustable": [{"instrument": "oven", "channel": channel}]})
}

fn decide(plan: Plan) -> Decision {
    check::<LadsRunGuard>(&plan, json!({})).decision
}

#[test]
fn a_target_changes_only_while_its_unit_rests() {
    let answer = check::<LadsRunGuard>(&retarget(true), json!({}));
    assert_eq!(answer.decision, Decision::Deny);
    assert_eq!(answer.reason, "Oven/Chamber is running, so the target of Oven/Chamber/Heater may not change");
    assert_eq!(decide(retarget(false)), Decision::Allow);
}

#[test]
fn a_run_that_the_same_plan_starts_counts() {
    let start = || Effect::start("Oven/Chamber", "Bake");
    assert_eq!(decide(retarget(false).then(start())), Decision::Allow);
    assert_eq!(decide(Plan::on(Instrument::oven("oven")).then(start()).set("Heater", "target", 80.0)), Decision::Deny);
}

#[test]
fn a_unit_that_may_be_running_is_refused_and_offline_is_a_warning() {
    assert_eq!(decide(retarget(Value::Unknown)), Decision::Deny);
    assert_eq!(decide(retarget(Value::Unknown).offline()), Decision::Warn);
}

#[test]
fn an_adjustable_part_covers_its_functions_and_not_its_neighbours() {
    let decide = |channel| check::<LadsRunGuard>(&retarget(true), adjustable(channel)).decision;
    assert_eq!(decide("Chamber"), Decision::Allow);
    assert_eq!(decide("Heater"), Decision::Allow);
    assert_eq!(decide("Door"), Decision::Deny);
}

#[test]
fn nothing_starts_on_a_sleeping_device_but_anything_stops() {
    let asleep = Plan::on(Instrument::oven("oven").holding("Oven", "state", "Sleep"));
    assert_eq!(decide(asleep.clone().then(Effect::start("Oven/Chamber", "Bake"))), Decision::Deny);
    assert_eq!(decide(asleep.clone().switch_on("Heater")), Decision::Deny);
    assert_eq!(decide(asleep.switch_off("Heater")), Decision::Allow);
}

#[test]
fn a_device_that_tells_no_state_may_start() {
    let silent = Instrument::oven("oven").holding("Oven", "state", Value::Unknown);
    assert_eq!(decide(Plan::on(silent).switch_on("Heater")), Decision::Allow);
}

#[test]
fn an_adjustable_part_must_exist() {
    let problems = validate::<LadsRunGuard>(&Bench::of([Instrument::oven("oven")]), adjustable("Fan")).unwrap_err();
    assert_eq!(problems[0].path, "/adjustable/0/channel");
}
