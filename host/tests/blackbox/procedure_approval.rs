//! A job is approved once, and a procedure can wait for a person.

use serde_json::{Value, json};

use crate::support::agent::Agent;
use crate::support::calls::{ASKED, NOTHING, approval, approve, supply_bench};
use crate::support::jobs::{amps, input, step, with};
use crate::support::{Labgate, Sim, eventually, instrument, load_bench};

fn bench() -> (Sim, Labgate) {
    load_bench(&approval("load CH1 output", "is = true"))
}

fn cycles(first: Value) -> Value {
    json!({"setup": [first], "steps": [input(true), input(false)], "repeat": 5, "wait_s": 250})
}

fn switch_ons(load: &Sim) -> usize {
    load.changes().iter().filter(|sent| *sent == ":INPut ON").count()
}

/// The id of the question that is waiting.
fn question(labgate: &Labgate) -> String {
    eventually("it asks", || labgate.status()["approvals"][0]["id"].is_string());
    labgate.status()["approvals"][0]["id"].as_str().unwrap().into()
}

#[test]
fn one_approval_covers_each_time_that_a_step_comes_and_one_run() {
    let (load, labgate) = bench();
    let mut agent = labgate.serve();
    let told = agent.call("procedure", with(cycles(amps(1)), json!({"dry_run": true})));
    assert!(told["ok"] == false && told["needs_approval"][0]["step"] == "step 1 of pass 1", "{told}");
    let refusal = agent.refusal("procedure", cycles(amps(1)), ASKED);
    let shown = labgate.run(&["approve"]).stdout;
    assert!(
        shown.contains("\n  step 1 of pass 1, to load: :INPut ON (with ") && shown.contains("CH1 current = 1 A"),
        "{shown}"
    );
    approve(&labgate, &refusal);
    agent.refusal("procedure", cycles(amps(2)), ASKED);
    agent.refusal("procedure", with(cycles(amps(1)), json!({"repeat": 6})), ASKED);
    agent.refusal("load_set_input", json!({"on": true}), ASKED);
    assert_eq!(load.changes(), NOTHING);
    assert_eq!(agent.call("procedure", cycles(amps(1)))["state"], "completed");
    agent.refusal("procedure", cycles(amps(1)), ASKED);
    let approved = &labgate.records_of("approved")[0]["approval"];
    let covered = labgate.records().into_iter().filter(|record| record["approval"] == *approved).count();
    assert_eq!((switch_ons(&load), covered), (5, 7));
}

#[test]
fn it_holds_in_whichever_order_a_driver_sends_the_same_settings() {
    let (psu, labgate) = supply_bench(&approval("psu CH1 voltage", "min = 10"));
    let set = step("supply_set", json!({"channel": "CH1", "voltage_v": 12, "current_a": 2}));
    let procedure = json!({"steps": [set], "repeat": 3, "wait_s": 250});
    let mut agent = labgate.serve();
    approve(&labgate, &agent.refusal("procedure", procedure.clone(), ASKED));
    agent.call("procedure", procedure);
    assert_eq!(psu.changes().len(), 6);
}

#[test]
fn a_sweep_is_approved_once_too() {
    let (load, labgate) = load_bench(&approval("load CH1 current", "min = 1"));
    let sweep = json!({"axes": [{"tool": "load_set", "vary": "current_a", "values": [0.5, 1.5, 2.5]}], "wait_s": 250});
    let mut agent = Agent::start_as(labgate.command(&["serve"]), "2025-11-25", json!({"elicitation": {}}));
    let call = agent.begin_call("sweep", sweep);
    let question = agent.wait_for(|message| message["method"] == "elicitation/create");
    let shown = question["params"]["message"].as_str().unwrap();
    assert!(shown.contains(":CURRent 1.5") && shown.contains(":CURRent 2.5") && load.changes().is_empty(), "{shown}");
    agent.send(
        &json!({"jsonrpc": "2.0", "id": question["id"], "result": {"action": "accept", "content": {"approve": true}}}),
    );
    assert_eq!(agent.end_call(call).unwrap()["rows"], 3);
    assert_eq!(load.changes(), [":CURRent 0.5", ":CURRent 1.5", ":CURRent 2.5"]);
}

#[test]
fn an_approval_covers_no_other_state_no_changed_rule_and_no_stop() {
    let pausing = cycles(json!({"ask": "Go?"}));
    let rule = |keys| approval("load CH1 output", keys);
    type Change<'a> = &'a dyn Fn(&Sim, &Labgate);
    let changes: [(Change, &str); 3] = [
        (&|load, _| load.panel("CURR 7"), "No approval covers it"),
        (
            &|load, labgate| {
                labgate.configure(&(instrument("load", "kikusui-plz5w", load) + &rule("is_not = false") + "# end\n"))
            },
            "No approval covers it",
        ),
        (&|_, labgate| assert_eq!(labgate.run(&["stop"]).status, 0), "emergency stop"),
    ];
    for (change, cause) in changes {
        let (load, labgate) = bench();
        let mut agent = labgate.serve();
        approve(&labgate, &agent.refusal("procedure", pausing.clone(), ASKED));
        let waiting = agent.call("procedure", pausing.clone());
        change(&load, &labgate);
        labgate.run(&["approve", waiting["waiting_for"]["approval_id"].as_str().unwrap(), "--yes"]);
        agent.refusal("procedure_status", json!({"handle": waiting["handle"], "wait_s": 250}), cause);
        assert_eq!((switch_ons(&load), &labgate.status()["approvals"]), (0, &json!([])));
    }
    let (load, labgate) = bench();
    let mut agent = labgate.serve();
    approve(&labgate, &agent.refusal("procedure", pausing.clone(), ASKED));
    load.panel("CURR 7");
    agent.refusal("procedure", pausing, ASKED);
}

fn asking(timeout_s: f64) -> Value {
    json!({"for_each": [{"part": "R7"}], "steps": [{"ask": "Fit $part.\nSteps:", "timeout_s": timeout_s}, amps(1)], "wait_s": 250})
}

#[test]
fn a_question_is_answered_at_the_terminal_or_times_out() {
    let (load, labgate) = load_bench("");
    let mut agent = labgate.serve();
    let timed_out = agent.call("procedure", asking(0.5));
    agent.refusal("procedure_status", json!({"handle": timed_out["handle"], "wait_s": 250}), "nobody has answered");
    for (answer, state) in [("--no", "failed"), ("--yes", "completed")] {
        assert_eq!(load.changes(), NOTHING);
        let waiting = agent.call("procedure", asking(3000.0));
        assert_eq!(waiting["waiting_for"]["ask"], "Fit R7.\nSteps:");
        assert!(labgate.run(&["approve"]).stdout.contains("In its author's words: \"Fit R7.\\nSteps:\""));
        assert_eq!(labgate.run(&["approve", &question(&labgate), answer]).status, 0);
        let ended = agent.try_call("procedure_status", json!({"handle": waiting["handle"], "wait_s": 250}));
        assert_eq!(ended.unwrap_or_else(|error| error)["state"], state);
    }
    assert_eq!((load.changes(), labgate.records_of("declined").len()), (vec![":CURRent 1".into()], 1));
}

#[test]
fn a_question_is_put_by_elicitation_in_both_generations_and_begins_no_second_procedure() {
    let yes = json!({"action": "accept", "content": {"approve": true}});
    let (load, labgate) = load_bench("");
    let mut agent = Agent::start_as(labgate.command(&["serve"]), "2025-11-25", json!({"elicitation": {}}));
    let call = agent.begin_call("procedure", asking(3000.0));
    let question = agent.wait_for(|message| message["method"] == "elicitation/create");
    assert!(question["params"]["message"].as_str().unwrap().contains("Fit R7.") && load.changes().is_empty());
    agent.send(&json!({"jsonrpc": "2.0", "id": question["id"], "result": yes}));
    assert_eq!(agent.end_call(call).unwrap()["state"], "completed");

    let mut agent = Agent::spawn(labgate.command(&["serve"]));
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}},
        "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "1"},
    });
    let mut call = json!({"name": "procedure", "arguments": asking(3000.0), "_meta": meta});
    call["requestState"] = agent.request("tools/call", call.clone())["result"]["requestState"].take();
    call["inputResponses"] = json!({"approval": yes});
    assert_eq!(agent.request("tools/call", call)["result"]["structuredContent"]["state"], "completed");
    assert_eq!([load.changes().len(), labgate.records_of("begun").len()], [2, 2]);
}
