//! Readings that lag behind a change are waited for, or marked.

use serde_json::{Value, json};

use crate::load_rigol::rigol_bench;
use crate::support::calls::{entry, interlock, is_on, output, supply_bench, volts};
use crate::support::wired::Wired;
use crate::support::{Labgate, Sim, instrument};

fn sweep_of_volts(values: &[f64]) -> Value {
    let axis = json!({"tool": "supply_set", "arguments": {"channel": "CH1"}, "vary": "voltage_v", "values": values});
    let read = json!({"tool": "supply_get_state", "arguments": {"channel": "CH1"}, "pick": ["measured.voltage_v"]});
    json!({"axes": [axis], "reads": [read], "wait_s": 600})
}

fn last_reading(result: &Value) -> Vec<f64> {
    let csv = std::fs::read_to_string(result["csv"]["path"].as_str().unwrap()).unwrap();
    csv.lines().skip(1).map(|row| row.rsplit(',').nth(1).unwrap().parse().unwrap()).collect()
}

#[test]
fn a_sweep_dwells_for_the_settling_time_unless_it_is_told_otherwise() {
    let (psu, labgate) = supply_bench("");
    let mut agent = labgate.serve();
    psu.panel("OUTP CH1,ON");
    assert_eq!(last_reading(&agent.call("sweep", sweep_of_volts(&[1.0, 2.0, 3.0]))), [1.0, 2.0, 3.0]);

    let values: Vec<f64> = (4..16).map(f64::from).collect();
    let mut hurried = sweep_of_volts(&values);
    hurried["dwell_s"] = json!(0);
    assert_ne!(last_reading(&agent.call("sweep", hurried)), values);
}

#[test]
fn a_switch_on_marks_its_readings_and_a_reading_tool_waits_even_in_another_process() {
    let (load, labgate) = rigol_bench();
    load.panel("CURR 0.5");
    let switched = labgate.run(&["call", "--json", "load_set_input", r#"{"on": true}"#]).json();
    let read = labgate.run(&["call", "--json", "load_get_state", "{}"]).json();
    assert_eq!(load.changes(), [":INPut ON"]);
    assert_eq!(read["measured"]["current_a"], 0.5, "{read}");
    assert!(read["measured"].get("quality").is_none(), "{read}");
    assert_eq!(switched["measured"]["quality"], "uncertain", "{switched}");
}

#[test]
fn a_supplys_reading_waits_for_a_change_to_its_load() {
    let wired = Wired::start();
    let labgate = wired.labgate("");
    let mut agent = labgate.serve();
    wired.panel("psu", "APPL CH1,5,2;:OUTP CH1,ON");
    wired.panel("load", "INP 1");
    for amperes in [0.25, 0.5] {
        agent.call("load_set", json!({"instrument": "load", "current_a": amperes}));
        let state = agent.call("supply_get_state", json!({"channel": "CH1"}));
        assert_eq!(state["channels"]["CH1"]["measured"]["current_a"], amperes);
    }
}

#[test]
fn a_rule_never_sees_a_reading_from_before_the_last_change() {
    let (psu, labgate) = supply_bench(&interlock(&is_on("psu CH2"), &entry("psu CH1 measured-voltage", "max = 5")));
    let mut agent = labgate.serve();
    psu.panel("APPL CH1,1;:OUTP CH1,ON");
    agent.call("supply_set", volts("CH1", 12.0));
    agent.refusal("supply_set_output", output("CH2", true), "measured-voltage");
    agent.call("supply_set", volts("CH1", 3.0));
    agent.call("supply_set_output", output("CH2", true));
    assert_eq!(psu.changes(), [":SOURce1:VOLTage 12", ":SOURce1:VOLTage 3", ":OUTPut CH2,ON"]);
}

#[test]
fn a_description_gives_its_own_settling_time() {
    let psu = Sim::start("dp832");
    let settings = r#"
        [instruments.psu.settings]
        vendor = "RIGOL"
        models = ["DP832"]
        energy = false
        settling_ms = 600
        channels = [{ name = "CH1", role = "meter" }]
        quantities.level = { unit = "V", query = "VOLT?" }
        quantities.reading = { measured = true, query = "MEAS?" }
        commands = [{ setting = "VOLTage <V>", sets = ["level"] }, { query = "MEASure?" }]
        tools.set = { description = "Sets.", send = ["VOLT {level}"], read = ["reading"], arguments.level = { type = "number", unit = "V" } }
        tools.get = { description = "Reads.", read = ["reading"] }
    "#;
    let labgate = Labgate::with(&(instrument("psu", "scpi-generic", &psu) + settings));
    let mut agent = labgate.serve();
    psu.panel("OUTP CH1,ON");
    assert_eq!(agent.call("set", json!({"level": 7}))["values"]["reading"]["quality"], "uncertain");
    assert_eq!(agent.call("get", json!({}))["values"]["reading"]["value"], 7.0);
}
