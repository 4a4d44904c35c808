//! Loads and supplies as they really behave, and the queries that other drivers send to them.

use serde_json::json;

use crate::load_rigol::rigol_bench;
use crate::support::calls::{ASKED, NOTHING, raw, supply_bench};
use crate::support::{Labgate, load_bench};

#[test]
fn an_armed_transient_generator_makes_switching_on_opaque_until_it_is_disarmed() {
    let (load, labgate) = rigol_bench();
    let mut agent = labgate.serve();
    load.panel("TRAN 1");
    agent.refusal("load_set_input", json!({"on": true}), "transient generator is armed");
    assert_eq!(load.changes(), NOTHING);
    assert_eq!(agent.call("load_get_state", json!({}))["transient_armed"], true);
    agent.call("send_raw", raw("load", "TRAN 0;:INP 1"));
    agent.refusal("send_raw", raw("load", "TRAN 1"), ASKED);
    assert_eq!(load.changes(), [":TRANsient OFF", ":INPut ON"]);
}

#[test]
fn a_stop_disarms_the_transient_generator() {
    let (load, labgate) = rigol_bench();
    load.panel("TRAN 1;:TRIG");
    assert_eq!(labgate.run(&["stop"]).status, 0);
    assert_eq!(load.changes()[..2], [":INPut OFF", ":TRANsient OFF"]);
    assert_eq!(load.state()["transient"], false);
}

#[test]
fn the_plot_display_is_a_fixed_level() {
    let (load, labgate) = rigol_bench();
    let mut agent = labgate.serve();
    load.panel("FUNC:MODE WAV");
    assert_eq!(agent.call("load_set", json!({"current_a": 0.1}))["mode"], "CC");
    agent.call("load_set_input", json!({"on": true}));
    assert_eq!(load.changes(), [":CURRent 0.1", ":INPut ON"]);
    agent.call("emergency_stop", json!({}));
    assert_eq!(load.state()["program"], "WAV");
}

#[test]
fn no_current_through_a_live_resistance_is_doubted() {
    let (load, labgate) = rigol_bench();
    let mut agent = labgate.serve();
    let mut measured = || agent.call("load_get_state", json!({}))["measured"].take();
    load.panel("RES 100;:FUNC RES");
    assert!(measured().get("quality").is_none());
    load.panel("INP 1");
    assert!(measured().get("quality").is_none());
    load.fault(json!({"kind": "nonsense", "text": "0.000000", "on": "MEASure:CURRent"}));
    assert_eq!(measured()["quality"], "uncertain");
}

#[test]
fn a_kikusui_load_is_read_whatever_its_trigger_source() {
    let (load, labgate) = load_bench("timeout_s = 1\n");
    let mut agent = labgate.serve();
    for (source, query) in [("IMM", ":READ:VOLTage?"), ("BUS", ":MEASure:VOLTage?"), ("DIGITAL2", ":MEASure:VOLTage?")]
    {
        load.panel(&format!("TRIG:ACQ:SOUR {source}"));
        let before = load.received().len();
        assert_eq!(agent.call("load_get_state", json!({}))["measured"]["voltage_v"], 12.0);
        assert!(load.received()[before..].contains(&query.into()), "{source}");
    }
}

#[test]
fn the_queries_of_other_drivers_need_no_approval_but_unknown_ones_do() {
    let benches = [(rigol_bench(), "load", ":FETCh:CAPability?"), (supply_bench(""), "psu", ":SYSTem:OTP?")];
    for ((sim, labgate), alias, query) in benches {
        let mut agent = labgate.serve();
        agent.call("send_raw", raw(alias, query));
        agent.refusal("send_raw", raw(alias, "*TST?"), ASKED);
        assert!(sim.received().contains(&query.into()) && !sim.received().contains(&"*TST?".into()));
    }
    for (model, queries) in [
        ("DL3031A", ":FETC:WATT?;:FETCh:DISChargingTime?;:TRIG:SOUR?;:SENS?;:TRAN?"),
        ("DP832", ":OUTP:SENS? CH1;:STAT:QUES:INST:ISUM2:COND?;:TIMEr:CYCLEs?;:TRIG:IN:TYPE? D0;:OUTP:TRAC?"),
    ] {
        let ran = Labgate::new().run(&["check", "--model", model, queries]);
        assert_eq!(ran.status, 0, "{ran:?}");
    }
}
