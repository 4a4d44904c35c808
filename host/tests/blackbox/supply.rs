//! The DP800 driver's tools.

use serde_json::json;

use crate::support::Sim;
use crate::support::calls::{entry, supply_bench};

#[test]
fn a_channel_is_set_switched_and_read_whichever_is_selected() {
    let (psu, labgate) = supply_bench("");
    let mut agent = labgate.serve();
    psu.panel("INST CH3");
    let state = agent.call("supply_set", json!({"channel": "ch2", "voltage_v": 12, "current_a": 0.5}));
    assert_eq!(state["setpoints"], json!({"voltage_v": 12.0, "current_a": 0.5}));
    let state = agent.call("supply_set_output", json!({"channel": 2, "on": true}));
    assert_eq!(state["measured"]["quality"], "uncertain");
    let state = agent.call("supply_get_state", json!({}))["channels"][state["channel"].as_str().unwrap()].take();
    assert_eq!((&state["measured"]["voltage_v"], &state["regulation"]), (&json!(12.0), &json!("CV")));
    assert_eq!(psu.changes(), [":SOURce2:CURRent 0.5", ":SOURce2:VOLTage 12", ":OUTPut CH2,ON"]);
    assert_eq!(psu.state()["selected"], "CH3");

    let channels = &agent.call("supply_get_state", json!({}))["channels"];
    assert_eq!(["CH1", "CH2", "CH3"].map(|name| channels[name]["output_on"] == true), [false, true, false]);
    let channels = &agent.call("supply_get_state", json!({"channel": "CH3"}))["channels"];
    assert_eq!(channels.as_object().unwrap().keys().collect::<Vec<_>>(), ["CH3"]);
    agent.call("supply_set_output", json!({"channel": "CH2", "on": false}));
    assert_eq!(psu.state()["CH2"]["output"], false);
}

#[test]
fn what_falls_goes_first_and_no_protection_trips_on_the_way() {
    let thresholds = [entry("psu CH1 ovp", "max = 22"), entry("psu CH1 ocp", "max = 2.5")].join(", ");
    let (psu, labgate) = supply_bench(&format!("[rules.limits]\nbounds = [{thresholds}]"));
    let mut agent = labgate.serve();
    psu.panel("APPL CH1,5,2;:OUTP:OVP:VAL CH1,6;STAT CH1,ON;:OUTP CH1,ON");
    agent.call("supply_set", json!({"channel": "CH1", "voltage_v": 20, "current_a": 0.5, "ovp_v": 22, "ocp_a": 0.6}));
    let state =
        agent.call("supply_set", json!({"channel": "CH1", "voltage_v": 3, "current_a": 2, "ovp_v": 4, "ocp_a": 2.5}));
    #[rustfmt::skip]
    assert_eq!(psu.changes(), [
        ":SOURce1:CURRent 0.5",
        ":SOURce1:CURRent:PROTection 0.6", ":OUTPut:OCP CH1,ON",
        ":SOURce1:VOLTage:PROTection 22", ":OUTPut:OVP CH1,ON",
        ":SOURce1:VOLTage 20",
        ":SOURce1:VOLTage 3",
        ":SOURce1:VOLTage:PROTection 4", ":OUTPut:OVP CH1,ON",
        ":SOURce1:CURRent:PROTection 2.5", ":OUTPut:OCP CH1,ON",
        ":SOURce1:CURRent 2",
    ]);
    assert_eq!(state["output_on"], true);
    assert_eq!(state["protection"], json!({"ovp_v": 4.0, "ocp_a": 2.5, "ovp_tripped": false, "ocp_tripped": false}));
    assert_eq!(psu.state()["CH1"]["voltage"]["highest"], 20.0);
}

#[test]
fn bad_arguments_to_a_supply_send_nothing() {
    let (psu, labgate) = supply_bench("");
    let mut agent = labgate.serve();
    for (arguments, cause) in [
        (json!({"channel": "CH4", "voltage_v": 1}), "it has CH1, CH2, CH3"),
        (json!({"channel": "CH1;*RST", "voltage_v": 1}), "no channel"),
        (json!({"channel": "CH1"}), "at least one"),
        (json!({"channel": "CH1", "voltage_v": -5}), "positive output"),
    ] {
        agent.refusal("supply_set", arguments, cause);
    }
    agent.refusal("send_raw", json!({"command": "INST:NSEL 9;:VOLT 12"}), "no channel");
    assert_eq!(psu.changes(), [""; 0]);
}

#[test]
fn a_trip_or_a_setpoint_that_did_not_land_is_an_error() {
    let (psu, labgate) = supply_bench("");
    let mut agent = labgate.serve();
    agent.call("supply_set", json!({"channel": "CH1", "voltage_v": 5, "ovp_v": 4}));
    agent.refusal("supply_set_output", json!({"channel": "CH1", "on": true}), "over-voltage protection has tripped");
    psu.fault(json!({"kind": "nonsense", "text": "1.000", "on": ":SOURce1:VOLTage?", "lasting": true}));
    agent.refusal("supply_set", json!({"channel": "CH1", "voltage_v": 3}), "reads back as 1");
}

#[test]
fn other_models_have_their_own_channels_and_ratings() {
    let posing_as = |model: &str| {
        let (psu, labgate) = supply_bench("");
        let identity = format!("RIGOL TECHNOLOGIES,{model},SIM1,1");
        psu.fault(json!({"kind": "nonsense", "text": identity, "on": "*IDN?", "lasting": true}));
        let agent = labgate.serve();
        (psu, labgate, agent)
    };
    let (psu, _labgate, mut agent) = posing_as("DP831A");
    agent.refusal("supply_set", json!({"channel": "CH3", "voltage_v": 12}), "negative output");
    psu.panel("OUTP:TRAC CH2,ON");
    let effects = crate::supply_effects::effects(&mut agent, "SOUR2:VOLT 15");
    assert_eq!(effects, ["CH2 voltage 15.0", "CH3 voltage -15.0"]);

    let (psu, _labgate, mut agent) = posing_as("DP811");
    agent.refusal("supply_set_output", json!({"channel": "CH2", "on": true}), "it has CH1");
    assert_eq!(crate::supply_effects::effects(&mut agent, "CURR DEF"), ["CH1 current null", "opaque"]);
    assert_eq!(psu.changes(), [""; 0]);
}

#[test]
fn the_simulated_supply_has_the_hazards_of_the_real_one() {
    let psu = Sim::start("dp832");
    for (commands, pointer, expected) in [
        ("APPL CH2;:VOLT 12", "/CH2/voltage/setpoint", json!(12.0)),
        ("OUTP:TRAC CH2,ON;:SOUR2:VOLT 9", "/CH1/voltage/setpoint", json!(9.0)),
        ("VOLT 5;:VOLT:STEP 2;:VOLT UP", "/CH1/voltage/setpoint", json!(7.0)),
        ("VOLT:TRIG 8;*TRG", "/CH1/voltage/setpoint", json!(8.0)),
        ("TIME:PARA 0,11,1,10;:TIME ON;:OUTP ON", "/CH1/measured/volts", json!(11.0)),
        ("DELAY:PARA 0,ON,10;:DELAY ON;:OUTP OFF", "/CH1/output", json!(true)),
        ("VOLT:PROT:CLE", "/CH1/output", json!(true)),
        ("OUTP:OVP:CLEAR CH1", "/CH1/output", json!(false)),
        ("CURR 1;*RST", "/CH1/current/setpoint", json!(3.0)),
        ("SIM:HIGH:CLE;:VOLT 4;*RST", "/CH1/voltage/highest", json!(4.0)),
    ] {
        psu.panel(&format!("*RST;:{commands}"));
        assert_eq!(psu.state().pointer(pointer), Some(&expected), "{commands}");
    }
    psu.panel("INST CH2");
    assert!(psu.control(r#"{"command": "panel", "text": "INST:NSEL 9"}"#)["error"].is_string());
    assert_eq!(psu.state()["selected"], "CH2");
}
