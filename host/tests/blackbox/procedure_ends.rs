//! However a procedure ends early, it leaves the bench safe, its rows, and one record of its end.

use serde_json::{Value, json};

use crate::support::agent::Agent;
use crate::support::calls::{bound, output};
use crate::support::jobs::{amps, begin, endless, input, rows, step, with};
use crate::support::{Labgate, Sim, eventually, instrument, load_bench};

const TEARDOWN: &str = ":CURRent 0.25";

/// Gives the result that the record of the end has.
#[track_caller]
fn assert_ended(labgate: &Labgate, state: &str, reason: &str) -> Value {
    eventually("its end is recorded", || !labgate.records_of("ended").is_empty());
    let [ended] = &labgate.records_of("ended")[..] else { panic!("{:?}", labgate.phases()) };
    let result = &ended["result"];
    assert!(result["state"] == state && result["reason"].as_str().unwrap().contains(reason), "{result}");
    assert!(result["passed"] == false && result["checks"][0]["passed"] == true, "{result}");
    assert!(rows(result).len() > 4 && result["rows"] == rows(result).len() && ended["artifacts"][0] == result["csv"]);
    assert_eq!(labgate.run(&["witness", "verify", "--artifacts"]).status, 0);
    result.clone()
}

/// Ends one by `cause`, and gives whether its teardown ran.
#[track_caller]
fn end(
    rules: &str,
    more: Value,
    [state, reason]: [&str; 2],
    cause: impl FnOnce(&Sim, &Labgate, &mut Agent, &Value),
) -> bool {
    let (load, labgate) = load_bench(rules);
    let mut agent = labgate.serve();
    let handle = begin(&mut agent, with(endless(), more));
    cause(&load, &labgate, &mut agent, &handle);
    let result = assert_ended(&labgate, state, reason);
    assert_eq!((&load.state()["input"], &result["made_safe"][0]["status"]), (&json!(false), &json!("confirmed")));
    assert_eq!(labgate.serve().refusal("procedure_status", handle, reason)["csv"], result["csv"]);
    load.changes().iter().any(|sent| sent == TEARDOWN)
}

#[test]
fn a_timeout_ends_it_through_its_teardown() {
    let (load, labgate) = load_bench("");
    let steps = json!([input(true), {"check": "i > 0.9"}, {"until": "i > 2", "timeout_s": 2}, amps(3)]);
    labgate.serve().refusal("procedure", with(endless(), json!({"steps": steps, "wait_s": 250})), "ended early");
    assert_ended(&labgate, "failed", "step 3: timeout: `i > 2` did not hold after 2 s (i = 1 A)");
    assert_eq!(load.changes()[..4], [":CURRent 1", ":INPut ON", TEARDOWN, ":INPut OFF"]);
}

#[test]
fn abort_if_ends_it_also_in_a_plain_wait_and_does_not_cut_the_teardown_short() {
    let more = json!({
        "abort_if": ["i > 1.5"],
        "steps": [input(true), {"check": "i > 0.9"}, {"wait_s": 3000}],
        "teardown": [{"wait_s": 0.3}, amps(0.25)],
    });
    assert!(end("", more, ["failed", "abort_if `i > 1.5` holds (i = 2 A)"], |load, _, _, _| load.panel("CURR 2")));
}

#[test]
fn a_teardown_cannot_wait_out_an_abort_that_lasts() {
    let more = json!({"abort_if": ["i > 1.5"], "teardown": [{"wait_s": 3000}, amps(0.25)]});
    assert!(!end("", more, ["failed", "Then teardown step 1: abort_if"], |load, _, _, _| load.panel("CURR 2")));
}

#[test]
fn after_an_early_end_a_teardown_switches_nothing_on_and_raises_nothing() {
    for last in [amps(2), input(true)] {
        end("", json!({"teardown": [last]}), ["cancelled", "raises nothing"], |load, labgate, _, handle| {
            labgate.call("procedure_cancel", handle.clone());
            assert!(load.changes()[2..].iter().all(|sent| sent.ends_with("OFF")), "{:?}", load.changes());
        });
    }
}

#[test]
fn a_second_cancellation_and_a_read_only_clients_first_go_straight_to_the_safe_state() {
    let slow = json!({"teardown": [{"wait_s": 3000}, amps(0.25)]});
    assert!(!end("", slow, ["cancelled", "cancelled"], |_, _, agent, handle| {
        let first = agent.call("procedure_cancel", with(handle.clone(), json!({"wait_s": 1})));
        assert!(first["state"] == "running" && first["reason"].is_string(), "{first}");
        agent.call("procedure_cancel", handle.clone());
    }));
    assert!(!end("", json!({}), ["cancelled", "cancelled"], |_, labgate, _, handle| {
        labgate.serve_with(&["--read-only"]).call("procedure_cancel", handle.clone());
    }));
}

#[test]
fn what_only_the_teardown_switches_off_goes_safe_though_the_teardown_fails() {
    let (load, labgate) = load_bench("");
    load.panel("CURR 1;:INP ON");
    let teardown = json!([{"until": "i > 5", "timeout_s": 0.1}, input(false)]);
    let watching =
        with(endless(), json!({"setup": [], "steps": [{"check": "i > 0.9"}], "teardown": teardown, "wait_s": 250}));
    labgate.serve().refusal("procedure", watching, "teardown step 1: timeout");
    assert_eq!(load.state()["input"], false);
}

#[test]
fn a_cancellation_ends_it_through_its_teardown() {
    assert!(end("", json!({}), ["cancelled", "cancelled"], |_, labgate, _, handle| {
        assert_eq!(labgate.call("procedure_cancel", handle.clone())["state"], "cancelled");
    }));
}

#[test]
fn cancelling_the_call_that_began_it_ends_it() {
    let (load, labgate) = load_bench("");
    let mut agent = labgate.serve();
    let call = agent.begin_call("procedure", with(endless(), json!({"wait_s": 3600})));
    agent.wait_for(|message| message["params"]["message"].as_str().is_some_and(|it| it.starts_with("step 3")));
    agent.cancel(call);
    assert_ended(&labgate, "cancelled", "cancelled");
    assert_eq!(load.state()["input"], false);
}

#[test]
fn a_stop_ends_it_with_no_teardown_even_if_it_is_reset_at_once() {
    assert!(!end("", json!({}), ["failed", "an emergency stop"], |_, labgate, _, _| {
        assert_eq!([labgate.run(&["stop"]).status, labgate.run(&["reset"]).status], [0, 0]);
    }));
}

#[test]
fn a_trip_ends_it_with_no_teardown() {
    let rules = bound("load CH1 measured-current", "max = 1.5");
    assert!(!end(&rules, json!({}), ["failed", "a trip ended the procedure"], |load, _, _, _| load.panel("CURR 2")));
}

#[test]
fn a_deadline_ends_it_with_no_teardown() {
    let rules = "[[rules.time-budget.budgets]]\ninstrument = \"load\"\nchannel = \"CH1\"\nmax_on = 8\n";
    assert!(!end(rules, json!({}), ["failed", "safe state"], |_, _, _, _| {}));
}

#[test]
fn anothers_switch_off_ends_it_with_no_teardown() {
    assert!(!end("", json!({}), ["failed", "cli has switched off"], |_, labgate, _, _| {
        labgate.call("load_set_input", json!({"on": false}));
    }));
}

#[test]
fn an_instruments_own_protection_ends_it_though_that_meets_its_condition() {
    let more = json!({"steps": [input(true), {"check": "i > 0.9"}, {"until": "i < 0.5", "timeout_s": 3000}]});
    assert!(end("", more, ["failed", "has gone off"], |load, _, _, _| load.panel("INP OFF")));
}

#[test]
fn ending_the_service_ends_it_through_its_teardown() {
    assert!(end("", json!({}), ["cancelled", "cancelled"], |_, labgate, _, _| {
        assert_eq!(labgate.run(&["service", "stop"]).status, 0);
    }));
}

#[test]
fn the_operators_safe_on_disconnect_holds_for_it_too() {
    let (load, labgate) = load_bench("safe_on_disconnect = true\n");
    begin(&mut labgate.serve(), endless());
    assert_ended(&labgate, "failed", "safe state");
    assert_eq!(load.state()["input"], false);
}

#[test]
fn a_lost_instrument_ends_it_and_is_made_safe_once_it_answers_again() {
    let psu = Sim::start("dp832");
    let (load, labgate) = load_bench(&format!("timeout_s = 0.5\n{}", instrument("psu", "rigol-dp800", &psu)));
    let setup = json!([step("supply_set_output", output("CH1", true)), amps(1)]);
    begin(&mut labgate.serve(), with(endless(), json!({"setup": setup})));
    load.fault(json!({"kind": "drop", "lasting": true}));
    let result = assert_ended(&labgate, "failed", "load");
    assert_eq!([&result["made_safe"][0]["status"], &result["made_safe"][1]["status"]], ["unconfirmed", "confirmed"]);
    assert!(!psu.is_on("CH1") && labgate.status()["jobs"][0]["progress"].as_str().unwrap().contains("make load safe"));
    load.fault(json!({"kind": "clear"}));
    eventually("the service has ended", || labgate.status()["running"] == false);
    assert_eq!((&load.state()["input"], labgate.records_of("ended").len()), (&json!(false), 1));
}

#[test]
fn a_link_that_drops_once_does_not_end_it() {
    let (load, labgate) = load_bench("[supervision]\nstale = 30\n");
    let mut agent = labgate.serve();
    let handle = begin(&mut agent, endless());
    let connections = load.connections();
    load.fault(json!({"kind": "drop"}));
    eventually("it has connected again", || load.connections() > connections);
    let mut rows = || agent.call("procedure_status", with(handle.clone(), json!({"wait_s": 0.1})))["rows"].as_u64();
    let before = rows();
    eventually("it goes on", || rows() > before);
    assert_eq!(load.state()["input"], true);
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_ledger_ends_it_and_the_next_service_records_the_end() {
    let (load, labgate) = load_bench("");
    let steps = json!([input(true), {"check": "i > 0.9"}, {"until": "i > 1.5", "timeout_s": 3000}, amps(3)]);
    let mut agent = labgate.serve();
    let handle = begin(&mut agent, with(endless(), json!({"steps": steps})));
    let full = labgate.home().join("witness/9999-12.jsonl");
    std::os::unix::fs::symlink("/dev/full", &full).unwrap();
    load.panel("CURR 2");
    assert!(agent.refusal("procedure_status", handle, "the ledger cannot be written")["witness_error"].is_string());
    assert!(load.state()["input"] == false && !load.changes().contains(&":CURRent 3".into()));
    std::fs::remove_file(full).unwrap();
    labgate.run(&["service", "stop"]);
    agent.call("load_get_state", json!({}));
    assert_ended(&labgate, "failed", "the ledger cannot be written");
}

#[cfg(target_os = "linux")]
#[test]
fn rows_that_cannot_be_written_end_it_and_those_before_stay_whole() {
    let (load, labgate) = load_bench("");
    // A limit on the size of files is a full disk for the one that grows. The plugins are compiled already.
    let serve = labgate.command(&["serve"]);
    let mut limited = std::process::Command::new("bash");
    limited.args(["-c", "trap '' XFSZ; ulimit -f 100; exec \"$0\" serve"]).arg(serve.get_program());
    limited.envs(serve.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let mut agent = Agent::start(limited);
    let wide = json!({"for_each": [{"remark": "x".repeat(500)}], "every_s": 0.01});
    let handle = begin(&mut agent, with(endless(), wide));
    agent.refusal("procedure_status", handle, "its rows cannot be written");
    assert_ended(&labgate, "failed", "its rows cannot be written");
    assert_eq!(load.state()["input"], false);
}

#[test]
fn after_a_kill_the_next_service_makes_it_safe_and_never_takes_it_up_again() {
    let (load, labgate) = load_bench("");
    let mut agent = labgate.serve();
    let handle = begin(&mut agent, endless());
    labgate.crash(agent);
    let sent = load.changes().len();
    assert!(load.state()["input"] == true && labgate.run(&["status"]).stdout.contains("NOTHING GUARDS"));
    let told = labgate.serve().refusal("procedure_status", handle, "labgate ended before the procedure did");
    let result = assert_ended(&labgate, "failed", "not taken up again");
    assert_eq!(
        (&told["csv"], result["values"]["i"].as_f64(), &load.state()["input"]),
        (&result["csv"], Some(1.0), &json!(false))
    );
    assert!(result["plot"]["path"].is_string() && load.changes()[sent..].iter().all(|it| it.ends_with("OFF")));
}
