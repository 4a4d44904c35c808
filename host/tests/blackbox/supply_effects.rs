//! What the DP800 driver tells the rules.

use serde_json::{Value, json};

use crate::support::agent::Agent;
use crate::support::calls::supply_bench;

fn dry_run(agent: &mut Agent, command: &str) -> Result<Value, Value> {
    agent.try_call("send_raw", json!({"command": command, "dry_run": true}))
}

/// Each effect as `opaque`, or as its channel, quantity and value.
pub fn effects(agent: &mut Agent, command: &str) -> Vec<String> {
    let plan = dry_run(agent, command).unwrap_or_else(|error| panic!("{command}: {error}"));
    let describe = |effect: &Value| match ["kind", "channel", "quantity"].map(|key| effect[key].as_str().unwrap()) {
        ["opaque", ..] => "opaque".to_owned(),
        [_, channel, quantity] => format!("{channel} {quantity} {}", effect["value"]),
    };
    plan["effects"].as_array().unwrap().iter().map(describe).collect()
}

#[test]
fn the_effects_of_every_dp832_case_decide_it() {
    let (psu, labgate) = supply_bench("");
    let mut agent = labgate.serve();
    psu.panel("APPL CH1,1,0.1");
    let is_in_policy = |effect: &Value| {
        let max = match ["kind", "channel", "quantity"].map(|key| effect[key].as_str().unwrap()) {
            ["opaque", ..] => return false,
            [_, "CH1" | "CH3", "voltage"] => 5.0,
            [_, _, "voltage"] => 30.0,
            [_, "CH1", "current"] => 1.0,
            [_, _, "current"] => 3.0,
            _ => return true,
        };
        effect["value"].as_f64().is_some_and(|value| (0.0..=max).contains(&value))
    };
    let cases =
        include_str!("../data/scpi-gate.jsonl").lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let cases: Vec<Value> = cases.filter(|case| case["model"] == "DP832").collect();
    assert!(!cases.is_empty());
    for case in cases {
        let plan = dry_run(&mut agent, case["command"].as_str().unwrap());
        let passes = plan.as_ref().is_ok_and(|plan| plan["effects"].as_array().unwrap().iter().all(is_in_policy));
        assert_eq!(passes, case["expect"] == "allow", "{case} gave {plan:?}");
        assert!(plan.is_ok() || !case["why"].as_str().unwrap().starts_with("[value]"), "{case} gave {plan:?}");
    }
    assert_eq!(psu.changes(), [""; 0]);
}

#[test]
fn steps_are_sent_with_their_channel_and_plain_numbers() {
    let (psu, labgate) = supply_bench("");
    psu.panel("APPL CH2,5,1");
    let command = "VOLT:STEP 0.1;:VOLT UP;VOLT UP;CURR DOWN;:APPL MIN,DEF;:OUTP:OVP:VAL MAX;STAT 1;:INST CH3;:OUTP 1";
    labgate.serve().call("send_raw", json!({"command": command}));
    #[rustfmt::skip]
    assert_eq!(psu.changes(), [
        ":SOURce2:VOLTage:STEP 0.1", ":SOURce2:VOLTage 5.1", ":SOURce2:VOLTage 5.2", ":SOURce2:CURRent 0.99",
        ":APPLy CH2,0,3", ":SOURce2:VOLTage:PROTection 33", ":OUTPut:OVP CH2,ON", ":INSTrument CH3", ":OUTPut CH3,ON",
    ]);
}

#[test]
fn indirect_changes_have_their_own_effects() {
    let (psu, labgate) = supply_bench("");
    let mut agent = labgate.serve();
    for (panel, command, expected) in [
        ("OUTP:TRAC CH2,ON", "SOUR2:VOLT 12", &["CH2 voltage 12.0", "CH1 voltage 12.0"][..]),
        ("OUTP:TRAC CH2,ON", "APPL CH2,12", &["CH2 voltage 12.0", "CH1 voltage 12.0"]),
        ("OUTP:TRAC CH2,ON", "OUTP:TRAC CH2,OFF;:SOUR2:VOLT 12", &["CH2 tracking false", "CH2 voltage 12.0"]),
        ("OUTP:TRAC CH2,ON", "SOUR1:VOLT 3", &["CH1 voltage 3.0", "opaque"]),
        ("SOUR2:VOLT 12", "OUTP:TRAC CH2,ON", &["CH1 voltage 12.0"]),
        ("SOUR1:VOLT 12", "OUTP:TRAC CH2,ON;:OUTP CH1,ON", &["CH1 voltage 0.0", "CH1 output true", "opaque"]),
        ("OUTP:TRAC CH2,ON;:SYST:ONOFFS ON", "OUTP CH2,ON", &["CH2 output true", "CH1 output true"]),
        ("OUTP:TRAC CH2,ON;:SYST:ONOFFS ON", "OUTP CH2,OFF", &["CH2 output false", "CH1 output false"]),
        ("INST CH2", "VOLT:PROT:CLE", &["CH2 output true"]),
        ("INST CH2", "OUTP:OVP:CLEAR", &["CH2 tripped \"\""]),
        ("TIME ON", "OUTP CH1,ON", &["CH1 output true", "opaque"]),
        ("TIME ON", "OUTP CH1,OFF;:TIME OFF", &["CH1 output false", "CH1 timer false"]),
        ("INST CH2", "TIME ON", &["opaque"]),
        ("INST CH2", "*RCL 1;:VOLT 12", &["opaque", "opaque"]),
    ] {
        psu.panel(&format!("*RST;:{panel}"));
        assert_eq!(effects(&mut agent, command), expected, "{command} after {panel}");
    }
    agent.refusal("send_raw", json!({"command": "APPL CH1,500mA"}), "takes");
    assert_eq!(psu.changes(), [""; 0]);
}
