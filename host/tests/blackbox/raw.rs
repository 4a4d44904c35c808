//! `send_raw`, `idn` and `check_error`.

use serde_json::json;

use crate::support::{Labgate, Sim, instrument, load_bench};

#[test]
fn send_raw_is_unlisted_and_refused_until_the_operator_switches_it_on() {
    let load = Sim::start("plz405w");
    let config = instrument("load", "kikusui-plz5w", &load);
    for (name, value, on) in [
        ("LABGATE_ENABLE_SEND_RAW", "", false),
        ("LABGATE_ENABLE_SEND_RAW", " Off ", false),
        ("RIGOL_ENABLE_SEND_RAW", " TRUE", true),
        ("BENCHTOP_ENABLE_WRITE_SCPI", "yes", true),
    ] {
        let labgate = Labgate::with(&config).env(name, value);
        let mut agent = labgate.serve();
        assert_eq!(agent.tool_names().contains(&"send_raw".into()), on, "{name}={value}");
        if on {
            agent.call("send_raw", json!({"command": "INP?"}));
        } else {
            agent.refusal("send_raw", json!({"command": "INP OFF"}), "LABGATE_ENABLE_SEND_RAW");
            assert_eq!(load.connections(), 0);
        }
    }
    let error = Labgate::with(&config).env("RIGOL_ENABLE_SEND_RAW", "enabled").startup_error();
    assert!(error.contains("RIGOL_ENABLE_SEND_RAW is `enabled`"), "{error}");
}

#[test]
fn commands_go_out_one_at_a_time_in_canonical_form_and_queries_are_answered_in_order() {
    let (load, labgate) = load_bench("");
    let result =
        labgate.serve().call("send_raw", json!({"command": "sour:cond 250 msie;cond?;curr 1;curr?\r\ncond? max"}));
    assert_eq!(load.changes(), [":CONDuctance 0.25", ":CURRent 1"]);
    let responses = result["responses"].as_array().unwrap().iter();
    let numbers: Vec<f64> = responses.map(|reply| reply.as_str().unwrap().parse().unwrap()).collect();
    assert_eq!(numbers, [0.25, 1.0, 84.0]);
}

#[test]
fn a_command_that_the_table_lacks_needs_approval_even_as_a_query() {
    let (load, labgate) = load_bench("");
    let mut agent = labgate.serve();
    for command in ["*RST", "*RCL 1", "*TST?", "DATA:R?", "CONDU 50"] {
        let refusal = agent.refusal("send_raw", json!({"command": command}), "approval");
        assert_eq!(refusal["verdicts"][0]["rule_id"], "opaque-step");
    }
    let is_one_of_them = |sent: &String| ["*R", "*TST", "DATA", "CONDU "].iter().any(|header| sent.contains(header));
    assert!(load.changes().is_empty() && !load.received().iter().any(is_one_of_them));
}

#[test]
fn the_first_rejected_step_ends_the_plan_and_older_errors_are_not_blamed_on_it() {
    let (load, labgate) = load_bench("");
    let mut agent = labgate.serve();
    load.panel("INP ON");
    load.fault(json!({"kind": "errors", "errors": ["-113,\"Undefined header\""]}));
    let error = agent.refusal("send_raw", json!({"command": "CURR 1;FUNC CP;POW 5"}), "rejected `:FUNCtion CP`");
    let statuses: Vec<_> = error["steps"].as_array().unwrap().iter().map(|step| &step["status"]).collect();
    assert_eq!(statuses, ["done", "rejected", "not_sent"]);
    assert_eq!(load.changes(), [":CURRent 1", ":FUNCtion CP"]);
    let outcome = &labgate.records()[1];
    assert_eq!(
        (&outcome["phase"], &outcome["stale_errors"]),
        (&json!("failed"), &json!(["-113,\"Undefined header\""]))
    );
}

#[test]
fn check_error_drains_the_whole_queue() {
    let (load, labgate) = load_bench("");
    let mut agent = labgate.serve();
    let errors = json!(["-113,\"Undefined header\"", "-222,\"Data out of range\"", "+102,\"Denied\""]);
    load.fault(json!({"kind": "errors", "errors": errors}));
    assert_eq!(agent.call("check_error", json!({}))["errors"], errors);
    assert_eq!(agent.call("check_error", json!({}))["errors"], json!([]));
}

#[test]
fn a_dry_run_gives_steps_and_verdicts_and_sends_no_change() {
    let (load, labgate) = load_bench("");
    let mut agent = labgate.serve();
    let fine = agent.call("load_set", json!({"resistance_ohm": 100, "dry_run": true}));
    assert_eq!((&fine["ok"], &fine["verdicts"][0]["rule_id"]), (&json!(true), &json!("no-rule-matched")));
    assert_eq!(fine["steps"][0]["effects"][0]["value"], 0.01);
    assert_eq!(agent.call("send_raw", json!({"command": "COND 50", "dry_run": true}))["ok"], false);
    assert_eq!(load.changes(), [""; 0]);
    assert_eq!(labgate.phases(), [""; 0]);
}

#[test]
fn a_device_other_than_the_configured_one_is_refused() {
    for (pin, cause) in [("model = \"PLZ1205W\"", "has model `PLZ405W`"), ("serial = \"X1\"", "has serial `SIM")] {
        let (load, labgate) = load_bench(pin);
        labgate.serve().refusal("load_set_input", json!({"on": true}), cause);
        assert_eq!(load.received(), ["*IDN?"]);
    }
}
