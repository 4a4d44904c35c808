use labgate_sdk::rule::testing::{Bench, Decision, Instrument, Plan, check, validate};
use labgate_sdk::{Effect, Quality};
use serde_json::{Value as Json, json};

use crate::Limits;

/// Settings with one bound, on `CH1` of `dut` unless the terms say otherwise.
fn bound(quantity: &str, terms: Json) -> Json {
    let mut bound = json!({"instrument": "dut", "channel": "CH1", "quantity": quantity});
    bound.as_object_mut().unwrap().extend(terms.as_object().unwrap().clone());
    json!({"bounds": [bound]})
}

fn five_volts() -> Json {
    bound("voltage", json!({"max": 5}))
}

fn supply(volts: f64) -> Instrument {
    Instrument::supply("dut").holding("CH1", "voltage", volts)
}

fn set(supply: Instrument, volts: f64) -> Plan {
    Plan::on(supply).set("CH1", "voltage", volts)
}

fn decide(plan: Plan, settings: Json) -> Decision {
    check::<Limits>(&plan, settings).decision
}

#[test]
fn a_bound_includes_its_end() {
    assert_eq!(decide(set(supply(0.0), 5.0), five_volts()), Decision::Allow);
    let answer = check::<Limits>(&set(supply(0.0), 5.01), five_volts());
    assert_eq!(answer.decision, Decision::Deny);
    assert_eq!(answer.reason, "voltage on CH1 would be 5.01 V, but the operator's limit is at most 5 V");
}

#[test]
fn the_rating_holds_with_no_settings() {
    assert_eq!(decide(set(supply(0.0), 30.0), json!({})), Decision::Allow);
    assert_eq!(decide(set(supply(0.0), 31.0), json!({})), Decision::Deny);
}

#[test]
fn a_knob_left_turned_up_stops_a_switch_on_but_not_the_way_back() {
    assert_eq!(decide(Plan::on(supply(12.0)).switch_on("CH1"), five_volts()), Decision::Deny);
    assert_eq!(decide(Plan::on(supply(12.0)).switch_off("CH1"), five_volts()), Decision::Allow);
    assert_eq!(decide(set(supply(12.0), 8.0), five_volts()), Decision::Warn);
    assert_eq!(decide(set(supply(12.0), 5.0).switch_on("CH1"), five_volts()), Decision::Allow);
}

#[test]
fn a_held_value_of_bad_quality_is_not_relied_on() {
    let plan = Plan::on(supply(0.0).reading("CH1", "voltage", 3.0, Quality::Bad)).switch_on("CH1");
    assert_eq!(decide(plan, five_volts()), Decision::Deny);
}

#[test]
fn a_supplys_power_is_volts_times_amps() {
    let ten_watts = || bound("power", json!({"max": 10}));
    assert_eq!(decide(set(supply(0.0), 10.0), ten_watts()), Decision::Allow);
    assert_eq!(decide(set(supply(0.0), 10.0).set("CH1", "current", 1.1), ten_watts()), Decision::Deny);
}

#[test]
fn a_bound_on_a_loads_current_holds_in_resistance_mode() {
    let two_amps = || bound("current", json!({"max": 2}));
    let load = Instrument::load("dut").holding("CH1", "mode", "CR");
    let on_at = |ohms: f64| Plan::on(load.clone()).set("CH1", "resistance", ohms).switch_on("CH1");
    assert_eq!(decide(on_at(6.0), two_amps()), Decision::Allow);
    assert_eq!(decide(on_at(5.0), two_amps()), Decision::Deny);
}

#[test]
fn a_step_is_measured_from_the_start_of_the_plan() {
    let one_volt = || bound("voltage", json!({"max_step": 1}));
    assert_eq!(decide(set(supply(2.0), 3.0), one_volt()), Decision::Allow);
    assert_eq!(decide(set(supply(2.0), 3.0).set("CH1", "voltage", 4.0), one_volt()), Decision::Deny);
}

#[test]
fn a_second_step_waits_out_the_second() {
    let delay_after = |ago_s| {
        let stepped = supply(3.0).had(60.0, "CH1", "voltage", 2.0).had(ago_s, "CH1", "voltage", 3.0);
        check::<Limits>(&set(stepped, 4.0), bound("voltage", json!({"max_step": 1}))).delay_s
    };
    assert_eq!(delay_after(0.25), 0.75);
    assert_eq!(delay_after(2.0), 0.0);
}

#[test]
fn an_armed_protection_is_widened_or_disarmed_only_by_a_person() {
    let armed = Plan::on(supply(0.0).holding("CH1", "ovp", 6.0).holding("CH1", "ovp-armed", true));
    assert_eq!(decide(armed.clone().set("CH1", "ovp", 5.5), json!({})), Decision::Allow);
    assert_eq!(decide(armed.clone().set("CH1", "ovp", 7.0), json!({})), Decision::Ask);
    assert_eq!(decide(armed.clone().set("CH1", "ovp", 7.0), bound("ovp", json!({"max": 8}))), Decision::Allow);
    assert_eq!(decide(armed.set("CH1", "ovp-armed", false), json!({})), Decision::Ask);
}

#[test]
fn a_unit_with_bounds_runs_only_listed_programs_unasked() {
    let mut settings = bound("target", json!({"channel": "Heater", "max": 100}));
    settings["templates"] = json!([{"instrument": "dut", "name": "Dry"}]);
    let run = |name: &str| Plan::on(Instrument::oven("dut")).then(Effect::start("Oven/Chamber", name));
    assert_eq!(decide(run("Dry"), settings.clone()), Decision::Allow);
    assert_eq!(decide(run("Bake"), settings), Decision::Ask);
}

#[test]
fn a_bound_that_could_never_act_is_a_mistake() {
    let path = |settings| validate::<Limits>(&Bench::of([supply(0.0)]), settings).unwrap_err().remove(0).path;
    assert_eq!(path(bound("current", json!({"max": 500}))), "/bounds/0/max");
    assert_eq!(path(bound("voltage", json!({}))), "/bounds/0");
}
