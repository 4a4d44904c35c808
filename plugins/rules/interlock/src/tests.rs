use labgate_sdk::Quality;
use labgate_sdk::rule::testing::{Bench, Decision, Instrument, Moment, Plan, check, validate, watch};
use serde_json::{Value as Json, json};

use crate::Interlock;

fn load_needs_supply() -> Json {
    let on = |alias| json!({"instrument": alias, "channel": "CH1", "quantity": "output", "is": true});
    json!({"interlocks": [{"when": on("load"), "needs": on("psu")}]})
}

fn heater_needs_door() -> Json {
    json!({"interlocks": [{
        "when": {"instrument": "oven", "channel": "Heater", "quantity": "output", "is": true},
        "needs": {"instrument": "oven", "channel": "Door", "quantity": "state", "is": "Closed"},
    }]})
}

fn supply(is_on: bool) -> Instrument {
    Instrument::supply("psu").holding("CH1", "output", is_on)
}

fn load(is_on: bool) -> Instrument {
    Instrument::load("load").holding("CH1", "output", is_on)
}

fn decide(plan: Plan, settings: Json) -> Decision {
    check::<Interlock>(&plan, settings).decision
}

#[test]
fn an_effect_begins_only_while_its_condition_holds() {
    let start = |supply| Plan::on(load(false)).beside(supply).switch_on("CH1");
    let answer = check::<Interlock>(&start(supply(false)), load_needs_supply());
    assert_eq!(answer.decision, Decision::Deny);
    assert_eq!(answer.fix, "first see to it that output on CH1 of psu is on");
    assert_eq!(decide(start(supply(true)), load_needs_supply()), Decision::Allow);
}

#[test]
fn a_condition_is_broken_only_once_the_effect_is_over() {
    let end = |load| Plan::on(supply(true)).beside(load).switch_off("CH1");
    let answer = check::<Interlock>(&end(load(true)), load_needs_supply());
    assert_eq!(answer.decision, Decision::Deny);
    assert_eq!(answer.fix, "first switch off output on CH1 of load; in an emergency, use emergency_stop");
    assert_eq!(decide(end(load(false)), load_needs_supply()), Decision::Allow);
}

#[test]
fn the_guarded_channel_may_always_go_off() {
    let plan = Plan::on(load(true)).beside(supply(false)).switch_off("CH1");
    assert_eq!(decide(plan, load_needs_supply()), Decision::Allow);
}

#[test]
fn tripping_the_needed_supply_counts_as_switching_it_off() {
    let armed = supply(true).holding("CH1", "ovp", 13.0).holding("CH1", "ovp-armed", true);
    let set = |volts: f64| Plan::on(armed.clone()).beside(load(true)).set("CH1", "voltage", volts);
    assert_eq!(decide(set(14.0), load_needs_supply()), Decision::Deny);
    assert_eq!(decide(set(12.0), load_needs_supply()), Decision::Allow);
}

#[test]
fn a_reading_of_doubtful_quality_does_not_meet_a_condition() {
    let oven = Instrument::oven("oven").reading("Door", "state", "Closed", Quality::Uncertain);
    let plan = Plan::on(oven).switch_on("Heater");
    assert_eq!(decide(plan.clone(), heater_needs_door()), Decision::Deny);
    assert_eq!(decide(plan.offline(), heater_needs_door()), Decision::Warn);
}

#[test]
fn the_order_of_steps_within_a_plan_counts() {
    let hot = Plan::on(Instrument::oven("oven").holding("Heater", "output", true));
    let off_first = hot.clone().switch_off("Heater").set("Door", "state", "Opened");
    let open_first = hot.set("Door", "state", "Opened").switch_off("Heater");
    assert_eq!(decide(off_first, heater_needs_door()), Decision::Allow);
    assert_eq!(decide(open_first, heater_needs_door()), Decision::Deny);
}

#[test]
fn the_host_is_told_what_must_go_safe_first() {
    let bench = Bench::of([supply(false), load(false), Instrument::oven("oven")]);
    validate::<Interlock>(&bench, heater_needs_door()).unwrap();
    assert_eq!(bench.dependencies(), [], "a safe state leaves a door as it is");
    validate::<Interlock>(&bench, load_needs_supply()).unwrap();
    let order: Vec<_> = bench.dependencies().into_iter().map(|it| [it.instrument, it.needs_instrument]).collect();
    assert_eq!(order, [["load", "psu"]]);
}

#[test]
fn a_misspelt_state_is_found_at_start_up() {
    let mut settings = heater_needs_door();
    settings["interlocks"][0]["needs"]["is"] = json!("Closd");
    let problems = validate::<Interlock>(&Bench::of([Instrument::oven("oven")]), settings).unwrap_err();
    assert_eq!(problems[0].path, "/interlocks/0/needs/is");
    assert_eq!(problems[0].message, "there is no state `Closd`; did you mean `Closed`?");
}

#[test]
fn a_broken_condition_is_a_breach_only_while_its_effect_is_at_work() {
    let settings = json!({"interlocks": [{
        "when": {"instrument": "load", "channel": "CH1", "quantity": "current", "min": 2},
        "needs": {"instrument": "psu", "channel": "CH1", "quantity": "output", "is": true},
    }]});
    let breaches = |load, is_needed_on| {
        let supply = Instrument::supply("psu").holding("CH1", "output", is_needed_on);
        watch::<Interlock>(&Moment::of([load, supply]), settings.clone()).len()
    };
    let load = || Instrument::load("load").holding("CH1", "output", true).holding("CH1", "current", 3.0);
    assert_eq!([breaches(load(), false), breaches(load(), true)], [1, 0]);
    assert_eq!(breaches(load().holding("CH1", "current", 1.0), false), 0);
    assert_eq!(breaches(load().holding("CH1", "output", false), false), 0);
    assert_eq!(breaches(load().holding("CH1", "mode", "CV"), false), 0);
}
