//! An instrument's state along a plan.

use labgate_sdk::rule::testing::{Instrument, Plan};
use labgate_sdk::rule::{Breach, Course, Place, Values};
use labgate_sdk::{Effect, Quality, Value};

fn load(amperes: f64) -> Instrument {
    Instrument::load("load").holding("CH1", "current", amperes)
}

fn at_end(plan: &Plan, channel: &str, quantity: &str) -> Value {
    Course::of(plan).moves().last().unwrap().after.value(channel, quantity)
}

/// How each move stands to a current of at most 3 A.
fn breaches(plan: Plan) -> Vec<&'static str> {
    let course = Course::of(&plan);
    let place = Place::find(&course.channels, "CH1", "current").unwrap();
    let allowed = Values::between(None, Some(3.0), "A");
    let name = |breach| match breach {
        None => "keeps",
        Some(Breach::Sets(_)) => "sets",
        Some(Breach::Holds(_)) => "holds",
        Some(Breach::Eases(_)) => "eases",
        Some(Breach::Unknown) => "unknown",
    };
    course.moves().map(|change| name(change.breach(&place, &allowed))).collect()
}

#[test]
fn the_last_effect_gives_the_value_and_else_the_instrument() {
    let plan = Plan::on(load(1.0)).set("CH1", "current", 2.0).set("CH1", "current", 3.0);
    assert_eq!(at_end(&plan, "CH1", "current"), 3.0.into());
    assert_eq!(at_end(&plan, "CH1", "mode"), "CC".into());
}

#[test]
fn an_opaque_step_makes_its_own_channel_unknown() {
    let after = |channel| Plan::on(Instrument::oven("oven")).then(Effect::opaque(channel, "a vendor's method"));
    let target = |channel| at_end(&after(channel), "Oven/Chamber/Heater", "target");
    assert_eq!(target(""), Value::Unknown);
    assert_eq!(target("Oven/Chamber"), Value::Unknown);
    assert_eq!(target("Oven/Chamber/Door"), 20.0.into());
}

#[test]
fn a_units_output_and_state_follow_its_program() {
    let started = Plan::on(Instrument::oven("oven")).then(Effect::start("Oven/Chamber", "Bake"));
    assert_eq!(at_end(&started, "Oven/Chamber", "output"), true.into());
    assert_eq!(at_end(&started, "Oven/Chamber", "state"), "Running".into());
    assert_eq!(at_end(&started.switch_off("Chamber"), "Oven/Chamber", "program"), "".into());
}

#[test]
fn a_setting_keeps_to_a_limit_breaks_it_or_eases_towards_it() {
    let steps = [3.0, 9.0, 5.0, 6.0].into_iter();
    let plan = steps.fold(Plan::on(load(0.0)), |plan, amperes| plan.set("CH1", "current", amperes));
    assert_eq!(breaches(plan), ["keeps", "sets", "eases", "sets"]);
}

#[test]
fn a_held_value_counts_when_it_is_put_to_work() {
    assert_eq!(breaches(Plan::on(load(9.0)).switch_on("CH1").switch_off("CH1")), ["holds", "keeps"]);
    let in_cr = Plan::on(load(9.0).holding("CH1", "mode", "CR"));
    assert_eq!(breaches(in_cr.clone().set("CH1", "mode", "CC")), ["keeps"]);
    assert_eq!(breaches(in_cr.switch_on("CH1").set("CH1", "mode", "CC")), ["keeps", "holds"]);
}

#[test]
fn an_unknown_mode_may_be_any() {
    assert_eq!(breaches(Plan::on(load(9.0).holding("CH1", "mode", Value::Unknown)).switch_on("CH1")), ["holds"]);
}

#[test]
fn only_a_good_reading_is_a_value() {
    for (quality, breach) in [(Quality::Good, "keeps"), (Quality::Uncertain, "unknown"), (Quality::Bad, "unknown")] {
        assert_eq!(breaches(Plan::on(load(0.0).reading("CH1", "current", 1.0, quality)).switch_on("CH1")), [breach]);
    }
}

#[test]
fn clearing_a_trip_may_switch_on() {
    let send = |header| Plan::on(load(9.0)).command(header, [Effect::opaque("CH1", "it is not in the table")]);
    assert_eq!(breaches(send("INPut:PROTection:CLEar")), ["holds", "keeps"]);
    assert_eq!(breaches(send("SYSTem:BEEPer")), ["keeps"]);
}

#[test]
#[should_panic(expected = "has no quantity `frequency`")]
fn observing_what_does_not_exist_ends_a_test_as_it_ends_a_check() {
    Plan::on(load(0.0)).observe("load", "CH1", "frequency");
}
