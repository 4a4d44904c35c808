use labgate_sdk::rule::testing::{Bench, Decision, Instrument, Plan, check, validate};
use labgate_sdk::{Effect, Value};
use serde_json::{Value as Json, json};

use crate::Approval;

fn high_voltage() -> Json {
    json!({"effects": [{"instrument": "psu", "channel": "CH1", "quantity": "voltage", "min": 24}]})
}

fn decide(plan: Plan, settings: Json) -> Decision {
    check::<Approval>(&plan, settings).decision
}

fn run(template: impl Into<Value>) -> Plan {
    Plan::on(Instrument::oven("oven")).then(Effect::start("Oven/Chamber", template))
}

#[test]
fn a_listed_value_is_asked_about_and_one_below_it_is_not() {
    let set = |volts: f64| Plan::on(Instrument::supply("psu")).set("CH1", "voltage", volts);
    let answer = check::<Approval>(&set(24.0), high_voltage());
    assert_eq!(answer.decision, Decision::Ask);
    assert_eq!(answer.reason, "voltage on CH1 would be 24 V, which the operator wants to be asked about");
    assert_eq!(decide(set(23.9), high_voltage()), Decision::Allow);
}

#[test]
fn another_instrument_is_left_alone() {
    let plan = Plan::on(Instrument::supply("other")).beside(Instrument::supply("psu")).set("CH1", "voltage", 30.0);
    assert_eq!(decide(plan, high_voltage()), Decision::Allow);
}

#[test]
fn a_value_set_by_hand_counts_at_switch_on_and_never_at_switch_off() {
    let plan = Plan::on(Instrument::supply("psu").holding("CH1", "voltage", 28.0));
    assert_eq!(decide(plan.clone().switch_on("CH1"), high_voltage()), Decision::Ask);
    assert_eq!(decide(plan.switch_off("CH1"), high_voltage()), Decision::Allow);
}

#[test]
fn an_unknown_value_is_asked_about_and_offline_is_a_warning() {
    let plan = Plan::on(Instrument::supply("psu").holding("CH1", "voltage", Value::Unknown)).switch_on("CH1");
    assert_eq!(decide(plan.clone(), high_voltage()), Decision::Ask);
    assert_eq!(decide(plan.offline(), high_voltage()), Decision::Warn);
}

#[test]
fn a_listed_or_unnamed_program_is_asked_about() {
    let settings = || json!({"templates": [{"instrument": "oven", "name": "bake"}]});
    assert_eq!(decide(run("Bake"), settings()), Decision::Ask);
    assert_eq!(decide(run(Value::Unknown), settings()), Decision::Ask);
    assert_eq!(decide(run("Dry"), settings()), Decision::Allow);
}

#[test]
fn only_a_trusted_program_may_drive_a_listed_function_unasked() {
    let settings = json!({
        "effects": [{"instrument": "oven", "channel": "Heater", "quantity": "target", "min": 200}],
        "trusted_templates": [{"instrument": "oven", "name": "Dry"}],
    });
    assert_eq!(decide(run("Bake"), settings.clone()), Decision::Ask);
    assert_eq!(decide(run("Dry"), settings), Decision::Allow);
}

#[test]
fn a_measurement_cannot_be_listed() {
    let settings = json!({"effects": [{"instrument": "psu", "channel": "CH1", "quantity": "measured-voltage"}]});
    let problems = validate::<Approval>(&Bench::of([Instrument::supply("psu")]), settings).unwrap_err();
    assert_eq!(problems[0].path, "/effects/0/quantity");
}
