//! A SCPI instrument that is off, silent or talking nonsense.

use serde_json::json;

use crate::support::{Sim, eventually, load_bench};

#[test]
fn an_instrument_that_is_off_gives_an_error_and_works_once_it_is_on() {
    let (load, labgate) = load_bench("");
    let port = load.port();
    drop(load);
    let mut agent = labgate.serve();
    agent.refusal("idn", json!({}), "load: cannot connect to tcp://127.0.0.1");
    for _ in 0..2 {
        let _load = Sim::start_on("plz405w", port);
        assert_eq!(agent.call("idn", json!({}))["model"], "PLZ405W");
    }
}

#[test]
fn each_fault_names_its_cause_and_the_next_call_gets_its_own_reply() {
    let (load, labgate) = load_bench("timeout_s = 1\n");
    let mut agent = labgate.serve();
    load.panel("CURR 2;COND 0.5");
    for (mut fault, cause) in [
        (json!({"kind": "silence"}), "no reply within 1s"),
        (json!({"kind": "delay", "ms": 2500}), "no reply within 1s"),
        (json!({"kind": "drop"}), "closed the connection"),
        (json!({"kind": "nonsense", "text": "nan"}), "not a number"),
        (json!({"kind": "nonsense", "text": "9.9E37"}), "not a number"),
        (json!({"kind": "nonsense", "text": "#9999999999"}), "the limit is 16 MiB"),
        (json!({"kind": "stray_before", "text": "hello"}), "load: "),
    ] {
        fault["on"] = json!(":CONDuctance?");
        load.fault(fault.clone());
        agent.refusal("load_get_state", json!({}), cause);
        // The simulator may still be busy with the delayed message.
        let mut state = agent.try_call("load_get_state", json!({}));
        while fault["kind"] == "delay" && state.as_ref().is_err_and(|error| error.to_string().contains("no reply")) {
            state = agent.try_call("load_get_state", json!({}));
        }
        let setpoints = &state.unwrap()["setpoints"];
        assert_eq!((&setpoints["conductance_s"], &setpoints["current_a"]), (&json!(0.5), &json!(2.0)), "{fault}");
    }
}

#[test]
fn split_packets_and_a_blank_line_do_no_harm() {
    let (load, labgate) = load_bench("");
    let mut agent = labgate.serve();
    load.panel("CURR 2");
    for fault in [json!({"kind": "split", "on": ":CURRent?"}), json!({"kind": "stray_after", "text": "", "on": "FUNC"})]
    {
        load.fault(fault);
        assert_eq!(agent.call("load_get_state", json!({}))["setpoints"]["current_a"], 2.0);
    }
}

#[test]
fn a_change_with_no_answer_is_unknown_and_is_not_sent_again() {
    let (load, labgate) = load_bench("");
    load.fault(json!({"kind": "drop", "on": ":CURRent 1"}));
    let mut agent = labgate.serve();
    agent.refusal("send_raw", json!({"command": "CURR 1;POW 2"}), "unknown whether `:CURRent 1` took effect");
    agent.call("idn", json!({}));
    assert_eq!(load.changes(), [":CURRent 1"]);
    assert_eq!(labgate.phases(), ["accepted", "unknown"]);
}

#[test]
fn a_cancelled_change_still_gets_its_outcome_record() {
    let (load, labgate) = load_bench("timeout_s = 60\n");
    let mut agent = labgate.serve();
    load.fault(json!({"kind": "delay", "ms": 1000, "on": ":CURRent 1"}));
    let call = agent.begin_call("send_raw", json!({"command": "CURR 1"}));
    eventually("the plan is accepted", || !labgate.records().is_empty());
    agent.cancel(call);
    eventually("the outcome is recorded", || labgate.phases() == ["accepted", "completed"]);
    assert_eq!(agent.call("load_get_state", json!({}))["setpoints"]["current_a"], 1.0);
}
