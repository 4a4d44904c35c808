use labgate_sdk::Effect;
use labgate_sdk::manifest::Quantity;
use labgate_sdk::rule::testing::{Bench, Decision, Instrument, Plan, check, validate};
use serde_json::json;

use crate::KikusuiConductance;

fn load(mode: &str, siemens: f64) -> Instrument {
    let quantities =
        [Quantity::setting("output", ""), Quantity::setting("mode", ""), Quantity::setting("conductance", "S")];
    Instrument::new("load")
        .known_as("kikusui-plz5w", "PLZ405W")
        .with_channel("CH1", "load", quantities)
        .holding("CH1", "output", false)
        .holding("CH1", "mode", mode)
        .holding("CH1", "conductance", siemens)
}

fn set(siemens: f64) -> Plan {
    Plan::on(load("CR", 0.1)).set("CH1", "conductance", siemens)
}

fn decide(plan: Plan) -> Decision {
    check::<KikusuiConductance>(&plan, json!({})).decision
}

#[test]
fn ohms_given_as_siemens_are_refused_with_the_command_that_was_meant() {
    let answer = check::<KikusuiConductance>(&set(100.0), json!({}));
    assert_eq!(answer.decision, Decision::Deny);
    assert_eq!(answer.rule_id, "kikusui-plz5w-cr-conductance-hazard");
    assert_eq!(answer.fix, "CONDuctance 0.01");
    assert_eq!(answer.detail, json!({"siemens": 100.0, "ohms": 0.01, "max_siemens": 1.0}));
}

#[test]
fn the_limit_itself_passes() {
    assert_eq!(decide(set(1.0)), Decision::Allow);
    assert_eq!(decide(set(1.001)), Decision::Deny);
}

#[test]
fn the_fix_keeps_to_the_operators_limit() {
    let settings = json!({"max_siemens": 0.2});
    assert_eq!(check::<KikusuiConductance>(&set(2.0), settings.clone()).fix, "CONDuctance 0.2");
    let notes = validate::<KikusuiConductance>(&Bench::of([]), settings).unwrap();
    assert_eq!(notes, ["A PLZ-5W load's conductance stays at or below 0.2 S."]);
}

#[test]
fn a_held_conductance_counts_only_in_the_mode_that_uses_it() {
    assert_eq!(decide(Plan::on(load("CR", 50.0)).switch_on("CH1")), Decision::Deny);
    let in_cc = Plan::on(load("CC", 50.0)).switch_on("CH1");
    assert_eq!(decide(in_cc.clone()), Decision::Allow);
    assert_eq!(decide(in_cc.set("CH1", "mode", "CR")), Decision::Deny);
}

#[test]
fn easing_a_near_short_passes_with_a_warning() {
    assert_eq!(decide(Plan::on(load("CR", 50.0)).set("CH1", "conductance", 5.0)), Decision::Warn);
}

#[test]
fn the_short_function_may_only_go_off() {
    let short = |on: bool| Plan::on(load("CC", 0.1)).then(Effect::switch("CH1", "short", on));
    assert_eq!(decide(short(true)), Decision::Deny);
    assert_eq!(decide(short(false)), Decision::Allow);
}

#[test]
fn another_family_is_left_alone() {
    let other = load("CR", 0.1).known_as("scpi-generic", "PLZ164W");
    assert_eq!(decide(Plan::on(other).set("CH1", "conductance", 100.0)), Decision::Allow);
}
