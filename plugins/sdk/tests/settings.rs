//! Amounts, names and sets of values, as operators write them.

use labgate_sdk::Value;
use labgate_sdk::rule::testing::{Bench, Instrument};
use labgate_sdk::rule::{Amount, Condition, Values};
use serde_json::{from_value, json};

fn number(text: &str, unit: &str) -> Result<f64, String> {
    from_value::<Amount>(json!(text)).unwrap().number(Some(unit))
}

fn bench() -> Bench {
    Bench::of([Instrument::supply("psu"), Instrument::oven("oven"), Instrument::new("absent")])
}

#[test]
fn an_amount_comes_in_the_unit_of_its_quantity() {
    assert_eq!(number("500 mA", "A"), Ok(0.5));
    assert_eq!(number("0,5 A", "A"), Ok(0.5));
    assert_eq!(number("4.7 kΩ", "ohm"), Ok(4700.0));
    assert_eq!(number("10 min", "s"), Ok(600.0));
    assert_eq!(number("-3", "V"), Ok(-3.0));
}

#[test]
fn an_amount_that_could_be_misread_is_refused() {
    for (text, why) in [("5 MA", "milli or mega"), ("1,500 A", "1.500 or 1500"), ("5 V", "not in A"), ("A", "amount")] {
        assert!(number(text, "A").unwrap_err().contains(why), "{text}");
    }
}

#[test]
fn a_name_may_lack_its_leading_parts_and_its_capitals() {
    let place = bench().place("oven", "heater", "Target").unwrap().unwrap();
    assert_eq!(place.to_string(), "target on Oven/Chamber/Heater");
    assert_eq!(bench().place("oven", "eater", "target").err().unwrap().path, "/channel");
}

#[test]
fn a_wrong_name_gets_the_nearest_right_one() {
    let problem = bench().place("psu", "CH1", "voltge").err().unwrap();
    assert_eq!(problem.message, "channel `CH1` has no quantity `voltge`; did you mean `voltage`?");
}

#[test]
fn names_on_an_instrument_that_is_not_yet_known_wait() {
    assert!(bench().place("absent", "CH9", "voltage").unwrap().is_none());
    assert_eq!(bench().place("nowhere", "CH1", "voltage").err().unwrap().path, "/instrument");
}

#[test]
fn an_unknown_value_is_neither_in_a_set_nor_out_of_it() {
    let values = Values::between(Some(1.0), Some(5.0), "V");
    assert_eq!(values.contains(&5.0.into()), Some(true));
    assert_eq!(values.contains(&0.9.into()), Some(false));
    assert_eq!(values.contains(&Value::Unknown), None);
    assert_eq!(values.contains(&"five".into()), None);
}

#[test]
fn jumping_across_an_interval_is_no_easing() {
    let values = Values::between(Some(1.0), Some(5.0), "V");
    assert!(values.is_no_worse(&9.0.into(), &6.0.into()));
    assert!(!values.is_no_worse(&9.0.into(), &0.5.into()));
}

#[test]
fn a_condition_that_can_never_hold_is_a_mistake() {
    let from = |volts: u32| {
        let written = json!({"instrument": "psu", "channel": "CH1", "quantity": "voltage", "min": volts});
        from_value::<Condition>(written).unwrap().validate(&bench()).err().map(|problem| problem.path)
    };
    assert_eq!(from(30), None);
    assert_eq!(from(31), Some("/min".into()));
}

#[test]
fn a_switch_off_cannot_be_guarded() {
    let can_guard = |is: bool| {
        let written = json!({"instrument": "psu", "channel": "CH1", "quantity": "output", "is": is});
        from_value::<Condition>(written).unwrap().validate_guarded(&bench()).is_ok()
    };
    assert!(can_guard(true) && !can_guard(false));
}
