//! The DL3000 driver.

use serde_json::json;

use crate::supply_effects::effects;
use crate::support::{Labgate, Sim, instrument};

pub fn rigol_bench() -> (Sim, Labgate) {
    let sim = Sim::start("dl3021");
    let labgate = Labgate::with(&instrument("load", "rigol-dl3000", &sim)).raw();
    (sim, labgate)
}

#[test]
fn a_rigol_load_takes_ohms_and_every_other_mode() {
    let (load, labgate) = rigol_bench();
    let mut agent = labgate.serve();
    agent.call("load_set", json!({"resistance_ohm": 100}));
    agent.call("load_set_input", json!({"on": true}));
    let measured = &agent.call("load_get_state", json!({}))["measured"];
    let ohms = measured["voltage_v"].as_f64().unwrap() / measured["current_a"].as_f64().unwrap();
    assert!((ohms - 100.0).abs() < 0.1, "{measured}");
    agent.refusal("load_set", json!({"power_w": 5}), "load_set_input");
    agent.refusal("load_set", json!({"resistance_ohm": 1.5}), "other range");
    agent.refusal("load_set", json!({"current_a": 1, "uvp_v": 3}), "no under-voltage cut-off");
    agent.call("load_set_input", json!({"on": false}));
    for arguments in [json!({"current_a": 10}), json!({"voltage_v": 11}), json!({"power_w": 5})] {
        agent.call("load_set", arguments);
    }
    #[rustfmt::skip]
    assert_eq!(load.changes(), [
        ":RESistance 100", ":FUNCtion RESistance", ":INPut ON", ":INPut OFF",
        ":CURRent:RANGe 40", ":CURRent 10", ":FUNCtion CURRent",
        ":VOLTage 11", ":FUNCtion VOLTage", ":POWer 5", ":FUNCtion POWer",
    ]);
    let state = agent.call("load_get_state", json!({}));
    assert_eq!(
        state["setpoints"],
        json!({"resistance_ohm": 100.0, "current_a": 10.0, "voltage_v": 11.0, "power_w": 5.0})
    );
}

#[test]
fn load_set_tries_to_leave_a_stored_program_and_says_if_the_load_stays() {
    let (load, labgate) = rigol_bench();
    let mut agent = labgate.serve();
    load.panel("FUNC:MODE LIST");
    assert_eq!(agent.call("load_get_state", json!({}))["mode"], "LIST");
    agent.refusal("load_set", json!({"current_a": 1}), "reads back as LIST");
    assert_eq!(load.changes(), [":CURRent 1", ":FUNCtion:MODE FIXed"]);
    load.panel("FUNC:MODE FIX");
    assert_eq!(agent.call("load_set", json!({"current_a": 1}))["mode"], "CC");
}

#[test]
fn keys_triggers_programs_and_ranges_are_not_taken_for_safe() {
    let (load, labgate) = rigol_bench();
    let mut agent = labgate.serve();
    for (panel, command, expected) in [
        ("INP 0", ":SOUR:RES:LEV:IMM 100", &["CH1 resistance 100.0"][..]),
        ("RES:RANG MIN", "RES MIN", &["CH1 resistance 0.08"]),
        ("INP 0", "SYST:KEY 33", &["opaque", "CH1 short null"]),
        ("INP 0", "SYST:KEY 32", &["opaque", "CH1 output null"]),
        ("INP 0", "TRIG", &["opaque"]),
        ("FUNC:MODE BATT", "INP 1", &["CH1 output true", "opaque"]),
        ("FUNC:MODE BATT", "INP 0", &["CH1 output false"]),
        ("INP 1", "RES:RANG MIN", &["CH1 resistance-range \"LOW\"", "opaque"]),
        ("INP 0", "RES:RANG 15;:INP 1", &["CH1 resistance-range \"LOW\"", "CH1 output true", "opaque"]),
    ] {
        load.panel(&format!("*RST;:{panel}"));
        assert_eq!(effects(&mut agent, command), expected, "{command} after {panel}");
    }
    assert_eq!(load.changes(), [""; 0]);

    load.panel("*RST;:SYST:KEY 33;:TRIG");
    assert_eq!((&load.state()["short"], &load.state()["alarm"]), (&json!(true), &json!("over_current")));
}
