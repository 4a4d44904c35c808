//! Interlocks between a supply and a load.

use serde_json::{Value, json};

use crate::support::agent::Agent;
use crate::support::{Labgate, Sim, instrument};

const LOAD_ON: &str = r#"{ instrument = "load", channel = "CH1", quantity = "output", is = true }"#;
const SUPPLY_ON: &str = r#"{ instrument = "psu", channel = "ch1", quantity = "output", is = "on" }"#;

fn bench(interlocks: &[(&str, &str)]) -> (Sim, Sim, Labgate) {
    let (psu, load) = (Sim::start("dp832"), Sim::start("plz405w"));
    let mut config = instrument("psu", "rigol-dp800", &psu) + &instrument("load", "kikusui-plz5w", &load);
    for (when, needs) in interlocks {
        config += &format!("[[rules.interlock.interlocks]]\nwhen = {when}\nneeds = {needs}\n");
    }
    (psu, load, Labgate::with(&config))
}

fn supply(on: bool) -> Value {
    json!({"channel": "CH1", "on": on})
}

#[test]
fn the_load_goes_on_after_the_supply_and_off_before_it() {
    let (psu, load, labgate) = bench(&[(LOAD_ON, SUPPLY_ON)]);
    let mut agent = labgate.serve();
    agent.refusal("load_set_input", json!({"on": true}), "only while output on ch1 of psu is on, and that is off");
    agent.call("supply_set_output", supply(true));
    agent.call("load_set_input", json!({"on": true}));
    agent.refusal("supply_set_output", supply(false), "first switch off output on CH1 of load");
    agent.call("supply_set_output", json!({"channel": "CH2", "on": false}));
    agent.call("load_set_input", json!({"on": false}));
    agent.call("supply_set_output", supply(false));
    assert_eq!(load.changes(), [":INPut ON", ":INPut OFF"]);
    assert_eq!(psu.changes(), [":OUTPut CH1,ON", ":OUTPut CH2,OFF", ":OUTPut CH1,OFF"]);

    // What is already broken cannot be broken by switching off.
    load.panel("INP ON");
    agent.call("supply_set_output", supply(false));
}

#[test]
fn a_measurement_is_a_condition_and_its_setpoint_cannot_undo_it() {
    let needs = r#"{ instrument = "psu", channel = "CH1", quantity = "measured-voltage", min = "4500 mV" }"#;
    let (psu, load, labgate) = bench(&[(LOAD_ON, needs)]);
    let mut agent = labgate.serve();
    psu.panel("VOLT 3;:OUTP CH1,ON");
    agent.refusal("load_set_input", json!({"on": true}), "at least 4500 mV");
    psu.panel("VOLT 5");
    agent.call("load_set_input", json!({"on": true}));
    agent.refusal("supply_set", json!({"channel": "CH1", "voltage_v": 3}), "must stay at least 4500 mV");
    agent.refusal("supply_set_output", supply(false), "must stay at least 4500 mV");
    agent.call("supply_set", json!({"channel": "CH1", "voltage_v": 6}));
    assert_eq!((psu.changes(), load.changes()), (vec![":SOURce1:VOLTage 6".into()], vec![":INPut ON".into()]));
}

#[test]
fn a_neighbour_that_is_gone_blocks_only_what_depends_on_it() {
    let (psu, load, labgate) = bench(&[(LOAD_ON, SUPPLY_ON)]);
    drop(psu);
    let mut agent = labgate.serve();
    agent.call("load_set", json!({"current_a": 1}));
    agent.refusal("load_set_input", json!({"on": true}), "could not read output");
    agent.call("load_set_input", json!({"on": false}));
    assert_eq!(load.changes(), [":CURRent 1", ":INPut OFF"]);
}

#[test]
fn of_two_that_exclude_each_other_one_goes_on() {
    let off = |on: &str| on.replace("is =", "is_not =");
    let (psu, load, labgate) = bench(&[(LOAD_ON, &off(SUPPLY_ON)), (SUPPLY_ON, &off(LOAD_ON))]);
    let (mut first, mut second) = (labgate.serve(), labgate.serve());
    for in_two_processes in [false, true] {
        psu.panel("*RST");
        load.panel("*RST");
        // So that each call has its own instrument when it asks for the other.
        psu.fault(json!({"kind": "delay", "ms": 200, "on": "TRACk?"}));
        let supply_call = first.begin_call("supply_set_output", supply(true));
        let other: &mut Agent = if in_two_processes { &mut second } else { &mut first };
        let results = [other.try_call("load_set_input", json!({"on": true})), first.end_call(supply_call)];
        let refusals: Vec<&Value> = results.iter().filter_map(|result| result.as_ref().err()).collect();
        assert!(matches!(refusals[..], [only] if only["verdicts"][0]["rule_id"] == "interlock"), "{results:?}");
        assert_ne!(psu.state()["CH1"]["output"], load.state()["input"]);
    }
}

#[test]
fn switching_on_cannot_carry_a_measurement_past_its_condition() {
    let needs = r#"{ instrument = "psu", channel = "CH1", quantity = "measured-voltage", max = 5 }"#;
    let (psu, _load, labgate) = bench(&[(LOAD_ON, needs)]);
    let mut agent = labgate.serve();
    agent.call("supply_set", json!({"channel": "CH1", "voltage_v": 12}));
    agent.call("load_set_input", json!({"on": true}));
    agent.refusal("supply_set_output", supply(true), "must stay at most 5 V");
    assert_eq!(psu.state()["CH1"]["output"], false);
    agent.call("supply_set", json!({"channel": "CH1", "voltage_v": 5}));
    agent.call("supply_set_output", supply(true));
}
