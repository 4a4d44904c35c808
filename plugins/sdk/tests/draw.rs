//! What a load draws in the modes that do not regulate its current.

use labgate_sdk::rule::testing::{Instrument, Plan};
use labgate_sdk::rule::{Course, Draw, Values};

fn load(mode: &str, level: &str, value: f64) -> Instrument {
    Instrument::load("load").holding("CH1", "mode", mode).holding("CH1", level, value)
}

fn current_after(plan: Plan) -> Option<Draw> {
    Course::of(&plan).moves().last().unwrap().draw("load", "CH1", "current")
}

fn switched_on(load: Instrument) -> Option<Draw> {
    current_after(Plan::on(load).switch_on("CH1"))
}

fn stays_within(draw: &Draw, amperes: f64) -> bool {
    draw.is_among(&Values::between(None, Some(amperes), "A")) == Some(true)
}

#[test]
fn a_regulated_current_needs_no_working_out() {
    assert!(switched_on(load("CC", "current", 1.0)).is_none());
}

#[test]
fn a_resistance_draws_by_the_measured_voltage() {
    let draw = switched_on(load("CR", "resistance", 4.0)).unwrap();
    assert_eq!(draw.account, "current on CH1 of load may reach 3 A, in CR at 4 ohm on 12 V");
    assert!(draw.is_measured && stays_within(&draw, 3.0) && !stays_within(&draw, 2.9));
}

#[test]
fn with_no_source_the_rated_voltage_is_presumed() {
    let draw = switched_on(load("CR", "resistance", 10.0).holding("CH1", "measured-voltage", 0.0)).unwrap();
    assert!(!draw.is_measured && stays_within(&draw, 15.0) && !stays_within(&draw, 14.9));
}

#[test]
fn constant_power_has_no_highest_current() {
    assert!(!stays_within(&switched_on(load("CP", "power", 1.0)).unwrap(), 1000.0));
}

#[test]
fn constant_voltage_draws_only_from_a_higher_source() {
    assert!(stays_within(&switched_on(load("CV", "voltage", 13.0)).unwrap(), 0.0));
    assert!(!stays_within(&switched_on(load("CV", "voltage", 11.0)).unwrap(), 1000.0));
}

#[test]
fn raising_a_supply_counts_only_if_it_may_feed_the_load() {
    let raise_from = |volts: f64| {
        let supply = Instrument::supply("psu").holding("CH1", "output", true).holding("CH1", "measured-voltage", volts);
        let live = load("CR", "resistance", 4.0).holding("CH1", "output", true);
        current_after(Plan::on(supply).beside(live).set("CH1", "voltage", 24.0).switch_on("CH1"))
    };
    assert!(raise_from(12.0).unwrap().account.contains("may reach 6 A"));
    assert!(raise_from(5.0).is_none());
}
