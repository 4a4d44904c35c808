//! The helpers for drivers that need no link.

use labgate_sdk::supply::{Level, Set, channel_number};
use labgate_sdk::{schema_of, scpi};
use serde_json::{from_value, json};

#[test]
fn scpis_infinity_and_not_a_number_are_no_numbers() {
    assert_eq!(scpi::parse_number(" +1.5E+00\r"), Some(1.5));
    for text in ["9.9E37", "-9.9E37", "9.91E37", "nan", "inf", ""] {
        assert_eq!(scpi::parse_number(text), None, "{text}");
    }
}

#[test]
fn a_mnemonic_has_two_forms_and_none_between() {
    assert!(scpi::is_form_of("freq", "FREQuency") && scpi::is_form_of("FREQUENCY", "FREQuency"));
    assert!(!scpi::is_form_of("FREQU", "FREQuency"));
}

#[test]
fn a_read_back_may_differ_by_a_hundredth_or_the_resolution() {
    assert!(scpi::confirm("voltage", 10.0, 10.09, 0.001).is_ok());
    assert!(scpi::confirm("voltage", 0.0, 0.001, 0.001).is_ok());
    let failure = scpi::confirm("voltage", 10.0, 10.2, 0.001).unwrap_err();
    assert_eq!(failure.message, "voltage was set to 10 but reads back as 10.2");
}

#[test]
fn what_falls_is_sent_before_thresholds_and_what_rises_after_them() {
    let set: Set = from_value(json!({"channel": "CH1", "voltage_v": 12, "current_a": 0.5, "ovp_v": 13})).unwrap();
    let order = set.in_safe_order(|level| Ok(if level == Level::Current { 2.0 } else { 5.0 })).unwrap();
    let names: Vec<_> = order.iter().map(|(level, _)| level.quantity()).collect();
    assert_eq!(names, ["current", "ovp", "voltage"]);
}

#[test]
fn a_supply_has_only_its_own_channels() {
    let numbers = ["CH2", "ch2", "2", "CH0", "CH4"].map(|name| channel_number(name, 3).ok());
    assert_eq!(numbers, [Some(2), Some(2), Some(2), None, None]);
}

#[test]
fn an_optional_argument_has_a_plain_type() {
    let schema = schema_of::<Set>();
    assert_eq!(schema["required"], json!(["channel"]));
    assert_eq!(schema["properties"]["voltage_v"]["type"], "number");
    assert_eq!(schema["properties"]["voltage_v"].get("format"), None);
}
