//! The emergency stop, judged by the state that the simulators end in.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::support::{Labgate, Sim, eventually, instrument};

/// A supply with two outputs on. `more` continues its table.
fn live_supply(more: &str) -> (Sim, Labgate) {
    let psu = Sim::start("dp832");
    psu.panel("OUTP CH1,ON;:OUTP CH3,ON");
    let labgate = Labgate::with(&(instrument("psu", "rigol-dp800", &psu) + more)).raw();
    (psu, labgate)
}

fn is_off(psu: &Sim) -> bool {
    let state = psu.state();
    ["CH1", "CH2", "CH3"].iter().all(|channel| state[channel]["output"] == false)
}

fn status_of<'a>(stopped: &'a Value, alias: &str) -> &'a Value {
    &stopped["instruments"].as_array().unwrap().iter().find(|entry| entry["instrument"] == alias).unwrap()["status"]
}

#[test]
fn every_kind_of_instrument_is_made_safe_and_loads_go_first() {
    let [load, rigol, scope, lads] = ["plz405w", "dl3021", "ds1074z-s", "viscometer"].map(Sim::start);
    let tables = [
        instrument("load", "kikusui-plz5w", &load),
        instrument("rigol", "rigol-dl3000", &rigol),
        instrument("scope", "rigol-scope", &scope),
        instrument("visco", "lads", &lads),
    ];
    let (psu, labgate) = live_supply(&tables.concat());
    let mut agent = labgate.serve();
    load.panel("INP ON");
    rigol.panel("INP ON");
    scope.panel(":OUTP2 ON");
    agent.call("lads_start_program", json!({"alias": "visco", "template_name": "Analytical Method A (30rpm)"}));
    load.fault(json!({"kind": "delay", "ms": 200, "on": "INPut"}));

    let stopped = agent.call("emergency_stop", json!({}));
    assert!(is_off(&psu));
    assert_eq!([&load.state()["input"], &rigol.state()["input"]], [false, false]);
    assert_eq!(scope.state()["generators"][1]["output"], false);
    let viscometer = lads.state();
    let running = ["TemperatureController", "SpeedController"].map(|name| &viscometer[name]["running"]);
    assert_eq!([&viscometer["running"], running[0], running[1]], [false; 3]);
    let entries = stopped["instruments"].as_array().unwrap();
    assert!(entries.len() == 5 && entries.iter().all(|entry| entry["status"] == "confirmed"), "{stopped}");
    let first_step = |alias: &str| {
        let entry = entries.iter().find(|entry| entry["instrument"] == alias).unwrap();
        entry["steps"][0]["time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap()
    };
    assert!(first_step("load") < first_step("psu"));
    let phases = labgate.phases();
    assert_eq!((phases.iter().filter(|phase| *phase == "made_safe").count(), &phases[7][..]), (5, "stopped"));
}

#[test]
fn a_stop_latches_across_processes_and_restarts_until_the_operator_resets_it() {
    let (psu, labgate) = live_supply("");
    let mut agent = labgate.serve();
    agent.call("supply_get_state", json!({}));
    let stopped = labgate.run(&["stop"]);
    assert!(stopped.status == 0 && stopped.stdout.contains("confirmed") && is_off(&psu), "{stopped:?}");
    let (sent, on) = (psu.changes().len(), json!({"channel": "CH1", "on": true}));
    for agent in [&mut agent, &mut labgate.serve()] {
        assert!(agent.refusal("supply_set_output", on.clone(), "labgate reset")["witness_hash"].is_string());
        agent.refusal("send_raw", json!({"command": "OUTP CH1,ON"}), "emergency stop");
        assert_eq!(agent.call("send_raw", json!({"command": "OUTP? CH1"}))["responses"], json!(["OFF"]));
    }
    assert_eq!(psu.changes().len(), sent);
    psu.panel("OUTP CH2,ON");
    agent.call("emergency_stop", json!({}));
    assert!(is_off(&psu));

    assert_eq!(labgate.run(&["reset"]).status, 0);
    assert!(is_off(&psu) && labgate.phases().ends_with(&["reset".into()]));
    agent.call("supply_set_output", on);
}

#[test]
fn a_stop_of_one_instrument_and_an_exemption_leave_the_others_running() {
    let [load, freezer] = ["plz405w", "dl3021"].map(Sim::start);
    let exempt = instrument("freezer", "rigol-dl3000", &freezer) + "exempt_from_stop = true\n";
    let (psu, labgate) = live_supply(&(instrument("load", "kikusui-plz5w", &load) + &exempt));
    let mut agent = labgate.serve();
    load.panel("INP ON");
    agent.call("emergency_stop", json!({"instrument": "load"}));
    assert!(load.state()["input"] == false && !is_off(&psu));
    agent.refusal("load_set_input", json!({"instrument": "load", "on": true}), "emergency stop");
    agent.call("supply_set", json!({"channel": "CH1", "voltage_v": 1}));
    assert_eq!(status_of(&agent.call("emergency_stop", json!({})), "freezer"), "exempt");
    assert!(is_off(&psu) && freezer.connections() == 0);
}

#[test]
fn a_stop_works_past_a_broken_rule_a_bad_configuration_and_a_silent_neighbour() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap();
    let (psu, labgate) = live_supply(&format!(
        "[instruments.load]\ndriver = \"kikusui-plz5w\"\naddress = \"tcp://{address}\"\ntimeout_s = 2\n\
         [instruments.typo]\ndriver = \"rigol-dp800\"\nadress = 1\n[rules.limits]\nbounds = [ oops\n"
    ));
    labgate.write("plugins/broken.wasm", b"\0asm\x0d\0\x01\0 not the rest of a component");
    let ran = labgate.run(&["stop", "--json"]);
    let statuses = ["psu", "load", "typo"].map(|alias| status_of(&ran.json(), alias).clone());
    assert_eq!((ran.status, json!(statuses)), (1, json!(["confirmed", "unconfirmed", "unconfirmed"])), "{ran:?}");
    assert!(is_off(&psu));
    psu.panel("OUTP CH1,ON");
    assert_eq!(labgate.run(&["call", "emergency_stop", r#"{"instrument": "psu"}"#]).status, 0);
    assert!(is_off(&psu));
}

#[cfg(target_os = "linux")]
#[test]
fn a_stop_works_and_latches_on_a_full_disk() {
    use std::os::unix::fs::symlink;
    let (psu, labgate) = live_supply("");
    let mut agent = labgate.serve();
    labgate.write("witness/.lock", "");
    symlink("/dev/full", labgate.home().join("witness/9999-12.jsonl")).unwrap();
    symlink("no/room/for/it", labgate.home().join("stops/all.stopped")).unwrap();
    let refused = agent.refusal("supply_set_output", json!({"channel": "CH2", "on": true}), "No space left");
    assert!(refused["error"].as_str().unwrap().contains("emergency_stop") && psu.changes().is_empty());
    let stopped = agent.call("emergency_stop", json!({}));
    assert!(is_off(&psu) && stopped["witness_error"].is_string() && stopped.get("latch_error").is_none());
    assert_eq!(labgate.run(&["reset"]).status, 1);
    std::fs::remove_file(labgate.home().join("witness/9999-12.jsonl")).unwrap();
    labgate.serve().refusal("supply_set", json!({"channel": "CH1", "voltage_v": 1}), "labgate reset");
}

#[test]
fn a_stop_cuts_into_a_download_in_this_process_or_another() {
    let scope = Sim::start("ds1074z-s");
    let labgate = Labgate::with(&(instrument("scope", "rigol-scope", &scope) + "timeout_s = 200\n"));
    let mut agent = labgate.serve();
    scope.panel(":ACQ:MDEP 600000;:STOP");
    for from_terminal in [false, true] {
        scope.panel(":OUTP1 ON");
        scope.fault(json!({"kind": "silence", "on": "STARt 250001"}));
        let asked = scope.received().len();
        let export = agent.begin_call("export_acquisition", json!({}));
        eventually("it stalls", || scope.was_asked_after(asked, "STARt 250001"));
        match from_terminal {
            true => assert_eq!(labgate.run(&["stop"]).status, 0),
            false => _ = agent.call("emergency_stop", json!({})),
        }
        assert_eq!(scope.state()["generators"][0]["output"], false);
        assert!(agent.end_call(export).unwrap_err()["error"].as_str().unwrap().contains("cut short by a stop"));
    }
}

#[test]
fn a_stop_that_races_a_plan_ends_with_the_outputs_off() {
    let (psu, labgate) = live_supply("timeout_s = 60\n");
    let mut agent = labgate.serve();
    let plan = json!({"command": "OUTP CH1,ON;:OUTP CH2,ON;:OUTP CH3,ON;".repeat(10).trim_end_matches(';')});
    let faults = [json!({"kind": "delay", "ms": 3, "lasting": true}), json!({"kind": "silence", "on": "CH2,ON"})];
    for (round, steps_ahead) in [0, 0, 1, 1, 2, 2, 2, 2, 17, 17, 29, 29].into_iter().enumerate() {
        psu.fault(json!({"kind": "clear"}));
        psu.fault(faults[usize::from((4..6).contains(&round))].clone());
        let sent = psu.changes().len();
        let call = agent.begin_call("send_raw", plan.clone());
        eventually("the plan is under way", || psu.changes().len() >= sent + steps_ahead);
        match round % 2 {
            0 => _ = agent.call("emergency_stop", json!({})),
            _ => assert_eq!(labgate.run(&["stop"]).status, 0),
        }
        let _ = agent.end_call(call);
        assert!(is_off(&psu), "round {round}: {:?}", &psu.changes()[sent..]);
        assert_eq!(labgate.run(&["reset"]).status, 0);
    }
    let phases = labgate.phases();
    assert!(phases.contains(&"unknown".into()) && phases.contains(&"failed".into()), "no stop met a plan: {phases:?}");
}

#[cfg(unix)]
#[test]
fn a_stop_goes_round_a_frozen_process_which_then_sends_no_more() {
    let (psu, labgate) = live_supply("timeout_s = 60\n");
    let mut agent = labgate.serve();
    psu.fault(json!({"kind": "silence", "on": "CH1,ON"}));
    let call = agent.begin_call("send_raw", json!({"command": "OUTP CH1,ON;:OUTP CH2,ON"}));
    eventually("it waits for the answer", || {
        psu.received().ends_with(&[":OUTPut CH1,ON".into(), ":SYSTem:ERRor?".into()])
    });
    agent.signal("STOP");
    assert_eq!(labgate.run(&["stop"]).status, 0);
    assert!(is_off(&psu));
    agent.signal("CONT");
    agent.call("emergency_stop", json!({}));
    assert_eq!(agent.end_call(call).unwrap_err()["steps"][1]["status"], "not_sent");
    assert!(is_off(&psu));
}

#[test]
fn an_instrument_that_does_not_obey_is_reported_as_unconfirmed() {
    let (psu, labgate) = live_supply("");
    psu.fault(json!({"kind": "reject", "on": "CH1,OFF", "lasting": true}));
    let failure = labgate.serve().refusal("emergency_stop", json!({}), "not confirmed as safe: psu");
    assert!(failure["instruments"][0]["error"].as_str().unwrap().contains("output on CH1 reads back as on"));
    assert_eq!(psu.state()["CH3"]["output"], false);
}

#[test]
fn a_server_makes_safe_what_only_it_knows_of() {
    let (lads, labgate) = (Sim::start("viscometer"), Labgate::new());
    let mut agent = labgate.serve();
    agent.call("lads_connect", json!({"alias": "mine", "server_url": lads.address()}));
    lads.panel("TemperatureController start");
    labgate.run(&["stop"]);
    eventually("the heater is off", || lads.state()["TemperatureController"]["running"] == false);

    agent.call("lads_register_alias", json!({"alias": "kept", "server_url": lads.address()}));
    drop(agent);
    lads.panel("TemperatureController start");
    assert_eq!(status_of(&labgate.run(&["stop", "--json"]).json(), "kept"), "confirmed");
    assert_eq!(lads.state()["TemperatureController"]["running"], false);
}

#[test]
fn read_only_mode_hides_and_refuses_changes_but_stops() {
    let (psu, labgate) = live_supply("");
    let mut agent = labgate.serve_with(&["--read-only"]);
    let names = agent.tool_names();
    assert!(
        names.contains(&"supply_get_state".into())
            && !names.iter().any(|name| name.contains("_set") || name == "send_raw")
    );
    agent.refusal("supply_set", json!({"channel": "CH1", "voltage_v": 1}), "--read-only");
    agent.refusal("send_raw", json!({"command": "VOLT 1"}), "--read-only");
    assert_eq!(agent.call("supply_get_state", json!({}))["channels"]["CH1"]["output_on"], true);
    assert!(psu.changes().is_empty());
    agent.call("emergency_stop", json!({}));
    assert!(is_off(&psu));
}

#[test]
fn the_operator_can_ask_for_the_safe_state_when_the_client_goes() {
    let load = Sim::start("plz405w");
    let (psu, labgate) =
        live_supply(&format!("safe_on_disconnect = true\n{}", instrument("load", "kikusui-plz5w", &load)));
    load.panel("INP ON");
    labgate.serve().call("supply_set", json!({"channel": "CH3", "voltage_v": 1}));
    eventually("the outputs are off", || is_off(&psu));
    assert_eq!(load.state()["input"], true);
    let mut agent = labgate.serve();
    agent.call("supply_set_output", json!({"channel": "CH2", "on": true}));
    if cfg!(unix) {
        agent.signal("TERM");
        eventually("the output is off", || is_off(&psu));
    }
    assert!(labgate.records().iter().any(|record| record["operation"] == "client_disconnected"));
}

#[test]
fn a_stop_with_another_configuration_still_ends_with_this_servers_outputs_off() {
    let (psu, labgate) = live_supply("");
    let mut agent = labgate.serve();
    agent.call("supply_get_state", json!({}));
    labgate.run(&["stop", "--config", labgate.write("other.toml", "").to_str().unwrap()]);
    eventually("the outputs are off", || is_off(&psu));
}
