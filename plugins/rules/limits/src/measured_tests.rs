use labgate_sdk::manifest::Quantity;
use labgate_sdk::rule::testing::{Bench, Decision, Instrument, Moment, Plan, check, validate, watch};
use serde_json::{Value as Json, json};

use crate::Limits;

const VOLTS: &str = "measured-voltage";

fn bound(alias: &str, mut keys: Json) -> Json {
    for (key, value) in [("instrument", alias), ("channel", "CH1"), ("quantity", VOLTS)] {
        keys.as_object_mut().unwrap().entry(key).or_insert(value.into());
    }
    json!({"bounds": [keys]})
}

fn live_at(volts: f64) -> Instrument {
    Instrument::supply("psu").holding("CH1", "output", true).holding("CH1", VOLTS, volts)
}

fn meter_at(volts: f64) -> Instrument {
    Instrument::new("dmm").with_channel("CH1", "meter", [Quantity::measured(VOLTS, "V")]).holding("CH1", VOLTS, volts)
}

#[test]
fn only_a_live_channel_past_its_bound_is_a_breach() {
    let breaches = |supply| watch::<Limits>(&Moment::of([supply]), bound("psu", json!({"max": "5 V"})));
    assert_eq!(
        breaches(live_at(5.1)),
        ["measured-voltage on CH1 of psu is 5.1 V, but the operator's limit is at most 5 V"]
    );
    assert!(breaches(live_at(5.0)).is_empty());
    assert!(breaches(live_at(5.1).holding("CH1", "output", false)).is_empty());
}

#[test]
fn a_min_waits_while_the_channel_comes_up_and_no_longer() {
    let is_broken =
        |supply, age| !watch::<Limits>(&Moment::of([supply]).after(age), bound("psu", json!({"min": 4.5}))).is_empty();
    assert!(!is_broken(live_at(0.0), 0.5));
    assert!(!is_broken(live_at(3.0).had(1.9, "CH1", VOLTS, 2.0), 60.0), "it is still rising");
    assert!(is_broken(live_at(0.1).had(1.9, "CH1", VOLTS, 0.1), 2.5), "it never came up");
    assert!(is_broken(live_at(0.1).had(0.2, "CH1", VOLTS, 5.0), 0.5), "it was up, and fell");
}

#[test]
fn a_broken_bound_refuses_a_switch_on_unless_that_would_mend_it() {
    let decision = |it: Instrument, keys| {
        let settings = bound(&it.alias(), keys);
        check::<Limits>(&Plan::on(it).switch_on("CH1"), settings).decision
    };
    let supply = || Instrument::supply("psu");
    assert_eq!(decision(supply().holding("CH1", VOLTS, 9.0), json!({"max": 5})), Decision::Deny);
    assert_eq!(decision(supply(), json!({"min": 4.5, "max": 5})), Decision::Allow);
    assert_eq!(decision(Instrument::load("load"), json!({"min": 13})), Decision::Deny);
}

#[test]
fn a_meters_bound_guards_the_whole_bench() {
    let settings = || bound("dmm", json!({"max": 5}));
    let plan = Plan::on(Instrument::supply("psu")).beside(meter_at(6.0)).switch_on("CH1");
    assert_eq!(check::<Limits>(&plan, settings()).decision, Decision::Deny);
    assert_eq!(watch::<Limits>(&Moment::of([live_at(1.0), meter_at(6.0)]), settings()).len(), 1);
    assert!(watch::<Limits>(&Moment::of([Instrument::supply("psu"), meter_at(6.0)]), settings()).is_empty());
}

#[test]
fn keys_that_cannot_act_are_mistakes() {
    for (keys, path) in [
        (json!({"quantity": "voltage", "max": 5, "for": 1}), "/bounds/0/for"),
        (json!({"max": 5, "for": "-1 s"}), "/bounds/0/for"),
        (json!({"max": 5, "for": "1 V"}), "/bounds/0/for"),
        (json!({"max_step": 1}), "/bounds/0/max_step"),
    ] {
        assert_eq!(validate::<Limits>(&Bench::of([live_at(1.0)]), bound("psu", keys)).unwrap_err()[0].path, path);
    }
}
