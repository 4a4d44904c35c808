use labgate_sdk::rule::testing::{Bench, Decision, Instrument, Plan, check, validate};
use labgate_sdk::{Effect, Value};
use serde_json::{Value as Json, json};

use crate::LowResistance;

fn load() -> Instrument {
    Instrument::load("load")
}

fn set(quantity: &str, value: f64) -> Plan {
    Plan::on(load()).set("CH1", quantity, value)
}

fn decide(plan: Plan) -> Decision {
    check::<LowResistance>(&plan, json!({})).decision
}

#[test]
fn less_than_an_ohm_is_refused() {
    let answer = check::<LowResistance>(&set("resistance", 0.1), json!({}));
    assert_eq!(answer.decision, Decision::Deny);
    assert_eq!(answer.fix, "set a resistance of at least 1 Ω");
    assert_eq!(answer.detail, json!({"ohms": 0.1, "min_ohms": 1.0}));
    assert_eq!(decide(set("resistance", 1.0)), Decision::Allow);
}

#[test]
fn the_operator_moves_the_limit_but_not_below_zero() {
    let least = |ohms: Json| json!({"min_ohms": ohms});
    assert_eq!(check::<LowResistance>(&set("resistance", 0.1), least(json!("100 mΩ"))).decision, Decision::Allow);
    assert_eq!(validate::<LowResistance>(&Bench::of([]), least(json!(-1))).unwrap_err()[0].path, "/min_ohms");
}

#[test]
fn a_held_resistance_counts_only_in_the_mode_that_uses_it() {
    let held = load().holding("CH1", "resistance", 0.1);
    assert_eq!(decide(Plan::on(held.clone()).switch_on("CH1")), Decision::Allow);
    assert_eq!(decide(Plan::on(held.holding("CH1", "mode", "CR")).switch_on("CH1")), Decision::Deny);
}

#[test]
fn easing_a_near_short_passes_with_a_warning() {
    let plan = Plan::on(load().holding("CH1", "resistance", 0.1)).set("CH1", "resistance", 0.5);
    assert_eq!(decide(plan), Decision::Warn);
}

#[test]
fn next_to_no_voltage_is_refused_on_a_load_and_not_on_a_supply() {
    assert_eq!(decide(set("voltage", 0.4)), Decision::Deny);
    assert_eq!(decide(set("voltage", 0.5)), Decision::Allow);
    assert_eq!(decide(Plan::on(Instrument::supply("psu")).set("CH1", "voltage", 0.1)), Decision::Allow);
}

#[test]
fn the_short_function_may_only_go_off() {
    let short = |on: bool| Plan::on(load()).then(Effect::switch("CH1", "short", on));
    assert_eq!(decide(short(true)), Decision::Deny);
    assert_eq!(decide(short(false)), Decision::Allow);
}

#[test]
fn a_load_does_not_go_on_into_its_short_unless_it_cannot_tell() {
    let switch_on = |short: Value| Plan::on(load().holding("CH1", "short", short)).switch_on("CH1");
    assert_eq!(decide(switch_on(true.into())), Decision::Deny);
    assert_eq!(decide(switch_on(Value::Unknown)), Decision::Allow);
}
