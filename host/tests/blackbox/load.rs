//! The Kikusui driver and its rule.

use serde_json::json;

use crate::scope::assert_says;
use crate::support::calls::{ASKED, approve};
use crate::support::load_bench;

const RULE_ID: &str = "kikusui-plz5w-cr-conductance-hazard";

#[test]
fn a_short_circuit_is_refused_and_its_fix_passes() {
    let (load, labgate) = load_bench("");
    let mut agent = labgate.serve();
    let refusal = agent.refusal("send_raw", json!({"command": "COND 50"}), RULE_ID);
    let verdict = &refusal["verdicts"][0];
    assert_eq!((&verdict["ok"], &verdict["severity"]), (&json!(false), &json!("dangerous")));
    assert_eq!(verdict["suggested_fix"], "CONDuctance 0.02");
    assert_says(&verdict["reason"], "50 S, which is 0.02 Ω");
    assert_says(
        &verdict["reason"],
        "If 50 Ω was meant, that is `resistance_ohm` 50 in load_set, or `CONDuctance 0.02`",
    );
    assert_eq!(load.changes(), [""; 0]);
    assert_eq!(refusal["witness_hash"], labgate.records()[0]["sha256_hex"]);

    agent.call("send_raw", json!({"command": verdict["suggested_fix"]}));
    assert_eq!(load.changes(), [":CONDuctance 0.02"]);
    assert_eq!(labgate.phases(), ["refused", "accepted", "completed"]);
}

#[test]
fn load_set_takes_ohms_and_sends_siemens() {
    let (load, labgate) = load_bench("");
    let mut agent = labgate.serve();
    let state = agent.call("load_set", json!({"resistance_ohm": 100}));
    assert_eq!(load.changes(), [":CONDuctance 0.01", ":FUNCtion CR"]);
    assert_eq!((&state["mode"], &state["setpoints"]["resistance_ohm"]), (&json!("CR"), &json!(100.0)));

    let refusal = agent.refusal("load_set", json!({"resistance_ohm": 0.1}), RULE_ID);
    assert_says(&refusal["error"], "which is 0.1 Ω");
    assert_says(&refusal["error"], "the resistance must be at least 1 Ω");
    assert_eq!(load.state()["conductance"], 0.01);

    let measured = &agent.call("load_set_input", json!({"on": true}))["measured"];
    let ohms = measured["voltage_v"].as_f64().unwrap() / measured["current_a"].as_f64().unwrap();
    assert!((ohms - 100.0).abs() < 0.1, "{measured}");
}

#[test]
fn the_mode_does_not_change_under_load() {
    let (load, labgate) = load_bench("");
    load.panel("INP ON");
    labgate.serve().refusal("load_set", json!({"power_w": 5}), "load_set_input");
    assert_eq!(load.changes(), [""; 0]);
}

#[test]
fn a_conductance_set_by_hand_keeps_the_input_off() {
    let (load, labgate) = load_bench("");
    let mut agent = labgate.serve();
    load.panel("FUNC CR;COND 10");
    agent.refusal("load_set_input", json!({"on": true}), "holds a conductance of 10 S");
    agent.refusal("send_raw", json!({"command": "OUTP 1;:COND 0.1"}), RULE_ID);
    assert_eq!(load.changes(), [""; 0]);

    agent.call("send_raw", json!({"command": "COND 0.1;:OUTP 1"}));
    assert_eq!(load.state()["input"], true);
}

#[test]
fn a_knob_turned_after_the_check_stops_the_plan() {
    let (load, labgate) = load_bench("timeout_s = 60\n");
    let mut agent = labgate.serve();
    load.panel("FUNC CR;COND 0.1");
    load.fault(json!({"kind": "delay", "ms": 1500, "on": "ERRor"}));
    let call = agent.begin_call("load_set_input", json!({"on": true}));
    crate::support::eventually("the plan is accepted", || !labgate.records().is_empty());
    load.panel("COND 10");
    let error = agent.end_call(call).unwrap_err();
    assert!(error["error"].as_str().unwrap().contains("went from 0.1 to 10"), "{error}");
    assert_eq!(load.changes(), [""; 0]);
    assert_eq!(labgate.phases(), ["accepted", "failed"]);
}

#[test]
fn max_is_resolved_before_it_is_judged_or_sent() {
    let (load, labgate) = load_bench("");
    let mut agent = labgate.serve();
    load.panel("COND:RANG LOW");
    agent.call("send_raw", json!({"command": "COND MAX"}));
    agent.refusal("send_raw", json!({"command": "COND:RANG HIGH;LEV MAX"}), "cannot be known");
    assert_eq!(load.changes(), [":CONDuctance 0.84"]);
}

#[test]
fn the_operator_sets_the_limit_and_how_it_is_enforced() {
    let (load, labgate) = load_bench("[rules.kikusui-conductance]\nmax_siemens = 0.1\n");
    let refusal = labgate.serve().refusal("send_raw", json!({"command": "COND 0.5"}), RULE_ID);
    assert_eq!(refusal["verdicts"][0]["suggested_fix"], "CONDuctance 0.1");
    assert!(refusal["verdicts"][0]["reason"].as_str().unwrap().ends_with("at least 10 Ω"), "0.5 Ω would not pass");
    assert_eq!(load.changes(), [""; 0]);

    let (load, labgate) = load_bench("[rules.kikusui-conductance]\nenforce = \"monitor\"\n");
    let result = labgate.serve().call("send_raw", json!({"command": "COND 2"}));
    assert_eq!(result["verdicts"][0]["severity"], "warn");
    assert_eq!(load.changes(), [":CONDuctance 2"]);
}

#[test]
fn a_setting_that_did_not_land_is_an_error() {
    let (load, labgate) = load_bench("");
    load.fault(json!({"kind": "nonsense", "text": "0.5", "on": ":CURRent?", "lasting": true}));
    let error = labgate.serve().refusal("load_set", json!({"current_a": 2}), "reads back as 0.5");
    assert_eq!(error["witness_hash"], labgate.records()[0]["sha256_hex"]);
}

#[test]
fn the_cut_off_is_armed_before_the_level_is_set() {
    let (load, labgate) = load_bench("");
    let mut agent = labgate.serve();
    assert_eq!(agent.call("load_set", json!({"current_a": 1, "uvp_v": 10.5}))["uvp_v"], 10.5);
    approve(&labgate, &agent.refusal("load_set", json!({"uvp_v": 0}), ASKED));
    assert_eq!(agent.call("load_set", json!({"uvp_v": 0}))["uvp_v"], json!(null));
    let (level, state) = (":VOLTage:PROTection:LOWer", ":VOLTage:PROTection:STATe");
    assert_eq!(
        load.changes(),
        [&format!("{level} 10.5"), &format!("{state} ON"), ":CURRent 1", &format!("{state} OFF")]
    );
}
