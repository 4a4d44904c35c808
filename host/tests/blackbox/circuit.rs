//! The demo's supply and load are one circuit.

use serde_json::{Value, json};

use crate::support::Labgate;
use crate::support::agent::Agent;

fn powered(labgate: &Labgate, load: Value) -> Agent {
    let mut agent = labgate.serve_with(&["--demo"]);
    agent.call("supply_set", json!({"channel": "CH1", "voltage_v": 5, "current_a": 1}));
    agent.call("supply_set_output", json!({"channel": "CH1", "on": true}));
    agent.call("load_set", load);
    agent.call("load_set_input", json!({"on": true}));
    agent
}

fn supply(agent: &mut Agent) -> Value {
    agent.call("supply_get_state", json!({"channel": "CH1"}))["channels"]["CH1"].take()
}

#[track_caller]
fn assert_measures(state: &Value, volts: f64, amps: f64) {
    let off_by = |key: &str, expected: f64| (state["measured"][key].as_f64().unwrap() - expected).abs();
    assert!(off_by("voltage_v", volts) < 1e-3 && off_by("current_a", amps) < 1e-3, "{state}");
}

#[test]
fn the_rail_sags_under_load_and_folds_back_at_the_limit() {
    let labgate = Labgate::new();
    let mut agent = powered(&labgate, json!({"resistance_ohm": 9.95}));
    assert_measures(&agent.call("load_get_state", json!({})), 4.975, 0.5);
    assert_measures(&supply(&mut agent), 4.9975, 0.5);

    assert_measures(&agent.call("load_set", json!({"resistance_ohm": 2})), 2.0, 1.0);
    assert_eq!(supply(&mut agent)["regulation"], "CC");

    agent.call("supply_set_output", json!({"channel": "CH1", "on": false}));
    assert_measures(&agent.call("load_get_state", json!({})), 0.0, 0.0);
}

#[test]
fn the_load_trips_the_supplys_over_current_protection() {
    let labgate = Labgate::new();
    let mut agent = powered(&labgate, json!({"current_a": 0.5}));
    agent.call("supply_set", json!({"channel": "CH1", "ocp_a": 0.7}));
    assert_measures(&agent.call("load_set", json!({"current_a": 0.8})), 0.0, 0.0);
    agent.call("load_set", json!({"current_a": 0.1}));
    let state = supply(&mut agent);
    assert_eq!((&state["output_on"], &state["protection"]["ocp_tripped"]), (&json!(false), &json!(true)));
}

#[test]
fn a_dip_of_the_supply_trips_the_loads_cut_off() {
    let labgate = Labgate::new();
    let mut agent = powered(&labgate, json!({"current_a": 0.5, "uvp_v": 4}));
    agent.call("supply_set", json!({"channel": "CH1", "voltage_v": 3}));
    agent.call("supply_set", json!({"channel": "CH1", "voltage_v": 5}));
    assert_measures(&supply(&mut agent), 5.0, 0.0);
    assert_eq!(agent.call("load_get_state", json!({}))["input_on"], false);
}
