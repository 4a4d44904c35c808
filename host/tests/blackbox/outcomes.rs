//! The ledger says of a change what its caller was told.

use serde_json::{Value, json};

use crate::support::Labgate;
use crate::support::calls::{output, raw, supply_bench, volts};
use crate::support::wired::Wired;

/// The load draws this much from CH1, which is off.
fn loaded(amperes: f64) -> (Wired, Labgate) {
    let bench = Wired::start();
    bench.panel("psu", "APPL CH1,3.3,2.2");
    bench.panel("load", &format!("CURR {amperes};:INP ON"));
    let labgate = bench.labgate("");
    (bench, labgate)
}

#[track_caller]
fn assert_recorded(labgate: &Labgate, error: &Value, phase: &str) -> Value {
    let mut outcomes = labgate.records();
    outcomes.retain(|record| record["accepted_sha256"] == error["witness_hash"]);
    let [outcome] = &outcomes[..] else { panic!("{outcomes:?}") };
    assert_eq!(outcome["phase"], phase);
    assert!(error["error"].as_str().unwrap().ends_with(outcome["error"].as_str().unwrap()), "{outcome}");
    let read_back = outcome["read_back"].as_array().into_iter().flatten();
    read_back.map(|read| (read["quantity"].as_str().unwrap().to_owned(), read["value"].clone())).collect()
}

#[test]
fn a_switch_on_that_trips_has_failed_and_the_next_names_the_trip_that_it_clears() {
    let (bench, labgate) = loaded(1.0);
    let mut agent = labgate.serve();
    agent.call("supply_set", json!({"channel": "CH1", "ocp_a": 0.5}));
    for (tool, arguments) in [("supply_set_output", output("CH1", true)), ("send_raw", raw("psu", "OUTP CH1,ON"))] {
        let error = agent.refusal(tool, arguments, "has tripped");
        assert_eq!(assert_recorded(&labgate, &error, "failed"), json!({"output": false, "tripped": "OCP"}));
    }
    bench.panel("load", "CURR 0.1");
    let verdicts = agent.call("supply_set_output", output("CH1", true))["verdicts"].take();
    assert_eq!(verdicts[0]["reason"], "the OCP of CH1 had tripped, and this clears that");
    assert_eq!(agent.call("supply_set_output", output("CH1", true))["verdicts"], json!([]));
    assert_eq!(labgate.phases().last().unwrap(), "completed");
}

#[test]
fn a_setting_that_costs_a_live_channel_its_output_has_failed() {
    let (bench, labgate) = loaded(2.0);
    bench.panel("psu", "OUTP CH1,ON");
    let mut agent = labgate.serve();
    agent.call("supply_set", json!({"channel": "CH1", "ocp_a": 2.1}));
    let error = agent.refusal("load_set", json!({"instrument": "load", "uvp_v": 5}), "has gone off");
    assert_eq!(assert_recorded(&labgate, &error, "failed")["output"], false);

    bench.panel("load", "*RST;:CURR 2;:INP ON");
    let error = agent.refusal("supply_set", json!({"channel": "CH1", "ocp_a": 1.2}), "its OCP has tripped");
    assert_eq!(assert_recorded(&labgate, &error, "failed")["ocp"], 1.2);
    assert_eq!(bench.state("psu")["CH1"]["output"], false);
}

#[test]
fn a_setting_that_reads_back_wrong_has_failed_and_one_that_cannot_be_read_back_is_unknown() {
    let (psu, labgate) = supply_bench("timeout_s = 1\n");
    let mut agent = labgate.serve();
    psu.fault(json!({"kind": "nonsense", "text": "7.000", "on": "SOURce1:VOLTage?", "lasting": true}));
    let error = agent.refusal("supply_set", volts("CH1", 5.0), "reads back as 7");
    assert_eq!(assert_recorded(&labgate, &error, "failed")["voltage"], 7.0);
    assert!(labgate.run(&["witness", "list", "--phase", "failed"]).stdout.contains("supply_set"));

    psu.fault(json!({"kind": "clear"}));
    psu.fault(json!({"kind": "silence", "on": "MEAS"}));
    let error = agent.refusal("supply_set", volts("CH1", 4.0), "could not be confirmed");
    assert_recorded(&labgate, &error, "unknown");
    assert_eq!(psu.changes(), [":SOURce1:VOLTage 5", ":SOURce1:VOLTage 4"]);
}
