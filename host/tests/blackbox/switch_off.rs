//! A call that only switches off is sent, whatever else is wrong.

use serde_json::json;

use crate::sandbox::RULE;
use crate::support::calls::{NOTHING, bound, interlock, is_on, output, raw, supply_bench};
use crate::support::{Labgate, Sim, eventually, instrument};

/// Typed and raw, the switch-off arrives, while a switch-on does not. Says whether the calls succeeded.
#[track_caller]
fn only_off_is_sent(psu: &Sim, labgate: &Labgate, cause: &str) -> [bool; 2] {
    let mut agent = labgate.serve();
    agent.refusal("supply_set_output", output("CH2", true), cause);
    agent.try_call("send_raw", raw("psu", "OUTP CH1,OFF;:VOLT 1")).unwrap_err();
    assert_eq!(psu.changes(), NOTHING);
    let calls = [("supply_set_output", output("CH1", false)), ("send_raw", raw("psu", "OUTP CH1,OFF"))];
    let succeeded = calls.map(|(tool, arguments)| {
        psu.panel("OUTP CH1,ON");
        let result = agent.try_call(tool, arguments);
        eventually(&format!("the output is off after {result:?}"), || psu.state()["CH1"]["output"] == false);
        result.is_ok()
    });
    assert_eq!(psu.changes(), [":OUTPut CH1,OFF"; 2]);
    succeeded
}

#[test]
fn during_a_stop() {
    let (psu, labgate) = supply_bench("");
    labgate.write("stops/all.stopped", "");
    assert_eq!(only_off_is_sent(&psu, &labgate, "an emergency stop is in force"), [true; 2]);
    assert_eq!(labgate.phases()[2..], ["accepted", "completed", "accepted", "completed"]);
}

#[test]
fn but_not_to_an_instrument_that_is_to_run_through_a_stop() {
    let (psu, labgate) = supply_bench("exempt_from_stop = true\n");
    let mut agent = labgate.serve();
    agent.call("supply_set_output", output("CH2", false));
    agent.call("emergency_stop", json!({}));
    agent.refusal("supply_set_output", output("CH1", false), "an emergency stop is in force");
    assert_eq!(psu.changes(), [":OUTPut CH2,OFF"]);
}

#[test]
fn when_the_settings_do_not_fit_the_instrument() {
    let (psu, labgate) = supply_bench(&bound("psu CH4 voltage", "max = 5"));
    assert_eq!(only_off_is_sent(&psu, &labgate, "no channel `CH4`"), [true; 2]);
}

#[test]
fn when_a_rule_traps_but_not_when_it_refuses_on_purpose() {
    let (psu, labgate) = supply_bench("[rules.unruly-rule]\ndo = \"trap\"\n");
    labgate.write("plugins/unruly.wasm", RULE);
    assert_eq!(only_off_is_sent(&psu, &labgate, "it trapped"), [true; 2]);

    let (psu, labgate) = supply_bench("");
    labgate.write("plugins/unruly.wasm", RULE);
    labgate.serve().refusal("supply_set_output", output("CH1", false), "it refuses everything");
    assert_eq!(psu.changes(), NOTHING);
}

#[test]
fn when_a_query_gets_no_reply() {
    for (query, succeeds) in [("TRACk?", true), ("*IDN?", false), ("ERRor?", false)] {
        let (psu, labgate) = supply_bench("model = \"DP832\"\ntimeout_s = 0.5\n");
        psu.fault(json!({"kind": "silence", "on": query, "lasting": true}));
        assert_eq!(only_off_is_sent(&psu, &labgate, "no reply"), [succeeds; 2], "{query}");
    }
}

#[test]
fn when_the_error_queue_never_empties() {
    let (psu, labgate) = supply_bench("");
    psu.fault(json!({"kind": "nonsense", "text": "-310,\"System error\"", "on": "ERR", "lasting": true}));
    only_off_is_sent(&psu, &labgate, "the error queue is not empty");
}

#[test]
fn when_the_ledger_cannot_be_written() {
    let (psu, labgate) = supply_bench("");
    labgate.write("witness", "a file where the folder should be");
    assert_eq!(only_off_is_sent(&psu, &labgate, "the ledger cannot be written"), [true; 2]);
    let arguments = json!({"channel": "CH1", "on": false, "request_id": "a"});
    assert!(labgate.serve().call("supply_set_output", arguments)["witness_error"].is_string());
}

#[test]
fn when_another_process_holds_the_ledger_and_it_is_recorded_afterwards() {
    let (psu, labgate) = supply_bench("");
    let mut agent = labgate.serve();
    agent.call("supply_set_output", output("CH1", true));
    let lock = std::fs::File::open(labgate.home().join("witness/.lock")).unwrap();
    lock.lock().unwrap();
    let call = agent.begin_call("supply_set_output", output("CH1", false));
    eventually("the output is off", || psu.state()["CH1"]["output"] == false);
    drop(lock);
    agent.end_call(call).unwrap();
    assert_eq!(labgate.phases(), ["accepted", "completed", "accepted", "completed"]);
}

#[test]
fn when_its_request_id_belongs_to_another_call() {
    let (psu, labgate) = supply_bench("");
    let mut agent = labgate.serve();
    let [on, off] = [true, false].map(|on| json!({"channel": "CH1", "on": on, "request_id": "a"}));
    agent.call("supply_set_output", on.clone());
    agent.call("supply_set_output", off);
    assert_eq!(agent.call("supply_set_output", on)["repeated"], true);
    assert_eq!(psu.changes(), [":OUTPut CH1,ON", ":OUTPut CH1,OFF"]);
}

#[test]
fn while_an_edit_is_not_in_force_and_nothing_else_is() {
    let (psu, labgate) = supply_bench(&bound("psu CH1 voltage", "max = 12"));
    let mut agent = labgate.serve();
    agent.call("supply_set_output", output("CH1", true));
    let lowered = instrument("psu", "rigol-dp800", &psu) + &bound("psu CH1 voltage", "max = 5");
    labgate.configure(&format!("{lowered}[rules.aproval]\n"));
    agent.refusal("supply_set", json!({"channel": "CH1", "voltage_v": 12}), "did you mean `approval`?");
    agent.call("supply_set_output", output("CH1", false));
    labgate.configure(&lowered);
    agent.call("supply_set", json!({"channel": "CH1", "voltage_v": 5}));
    assert_eq!(psu.changes(), [":OUTPut CH1,ON", ":OUTPut CH1,OFF", ":SOURce1:VOLTage 5"]);
}

#[test]
fn an_interlock_that_cannot_see_what_depends_on_a_channel_still_holds_that_channel_on() {
    let heater = Sim::start("plz405w");
    let rules = instrument("heater", "kikusui-plz5w", &heater) + &interlock(&is_on("heater CH1"), &is_on("psu CH1"));
    let (psu, labgate) = supply_bench(&rules);
    psu.panel("OUTP CH1,ON");
    drop(heater);
    let mut agent = labgate.serve();
    agent.refusal("supply_set_output", output("CH1", false), "use emergency_stop");
    agent.call("supply_set_output", output("CH2", false));
    assert_eq!(psu.changes(), [":OUTPut CH2,OFF"]);
}

#[test]
fn with_a_stray_argument_but_not_one_that_may_be_a_misspelling() {
    let (psu, labgate) = supply_bench("");
    let mut agent = labgate.serve();
    agent.refusal("supply_set_output", json!({"channel": "CH1", "on": true, "reason": "a test"}), "unknown name");
    agent.refusal("supply_set_output", json!({"channel": "CH1", "on": false, "dryrun": true}), "`dry_run`");
    agent.refusal("send_raw", json!({"command": "VOLT?", "reason": "a test"}), "unknown name");
    assert_eq!(psu.changes(), NOTHING);
    agent.call("supply_set_output", json!({"channel": "CH1", "on": false, "reason": "smoke"}));
    agent.call("send_raw", json!({"command": "OUTP CH1,OFF", "job_id": "j".repeat(500)}));
    assert_eq!(psu.changes(), [":OUTPut CH1,OFF"; 2]);
}

#[test]
fn from_the_shell_when_the_configuration_has_a_mistake() {
    let needs = interlock(&is_on("psu CH2"), &is_on("psu CH3"));
    for mistake in [bound("psu CH1 current", "max = 500"), "[rules.aproval]\n".into(), "operatr = 1\n".into()] {
        let (psu, labgate) = supply_bench(&format!("model = \"DP832\"\n{mistake}"));
        let call = |channel, on| labgate.run(&["call", "supply_set_output", &output(channel, on).to_string()]);
        let on = call("CH1", true);
        assert!(on.status == 2 && on.stderr.contains("labgate stop"), "{on:?}");
        assert_eq!(call("CH1", false).status, 0);
        if mistake.starts_with('[') {
            psu.panel("OUTP CH2,ON;:OUTP CH3,ON");
            labgate.configure(&(instrument("psu", "rigol-dp800", &psu) + "model = \"DP832\"\n" + &mistake + &needs));
            assert_eq!(call("CH3", false).status, 1);
        }
        assert_eq!(psu.changes(), [":OUTPut CH1,OFF"]);
    }
}

#[test]
fn ahead_of_changes_that_a_rule_keeps_waiting_and_none_of_them_undoes_it() {
    let (psu, labgate) = supply_bench(&bound("psu CH1 voltage", "max_step = 0.5"));
    let mut agent = labgate.serve();
    for step in 1..=4 {
        agent.begin_call("supply_set", json!({"channel": "CH1", "voltage_v": 0.5 * f64::from(step)}));
    }
    let on = agent.begin_call("supply_set_output", output("CH2", true));
    agent.call("supply_set_output", output("CH2", false));
    assert!(agent.end_call(on).unwrap_err()["error"].as_str().unwrap().contains("has gone ahead of it"));
    agent.call("supply_set_output", output("CH2", true));
    let sent = psu.changes();
    assert_eq!(sent[4..], [":SOURce1:VOLTage 2", ":OUTPut CH2,ON"], "{sent:?}");
}
