//! A stop needs no service, and waits for nothing that the service is doing.

use std::fs::File;

use serde_json::json;

use crate::support::calls::{output, supply_bench, volts};
use crate::support::{Labgate, Sim, eventually, instrument, is_alive, signal};

fn is_on(psu: &Sim) -> bool {
    psu.state()["CH1"]["output"] == true
}

#[test]
fn with_the_service_frozen_a_stop_makes_the_bench_safe_and_the_thawed_service_honours_it() {
    for by_agent in [false, true] {
        let (psu, labgate) = supply_bench("");
        let mut agent = labgate.serve();
        agent.call("supply_set_output", output("CH1", true));
        let service = labgate.signal_service("STOP");
        let queued = agent.begin_call("supply_set_output", output("CH2", true));
        let stopped =
            if by_agent { agent.call("emergency_stop", json!({})) } else { labgate.run(&["stop", "--json"]).json() };
        assert!(stopped["ok"] == true && !is_on(&psu), "{stopped}");
        assert!(signal(service, "CONT"));
        let refusal = agent.end_call(queued).unwrap_err();
        assert_eq!(refusal["stopped"], true, "{refusal}");
        agent.refusal("supply_set_output", output("CH1", true), "labgate reset");
        assert!(!psu.changes().iter().any(|it| it.contains("CH2,ON")) && !is_on(&psu));
        assert_eq!(labgate.status()["pid"], service);
    }
}

#[test]
fn a_frozen_service_that_keeps_an_instrument_from_the_stop_is_killed() {
    let (psu, labgate) = supply_bench("timeout_s = 1\n");
    let mut agent = labgate.serve();
    agent.call("supply_set_output", output("CH1", true));
    let service = labgate.signal_service("STOP");
    // As a device does that takes one connection.
    psu.fault(json!({"kind": "drop", "on": "*IDN?", "lasting": true}));
    let mut stop = labgate.command(&["stop"]).spawn().unwrap();
    eventually("the service is gone", || !is_alive(service));
    stop.wait().unwrap();
    psu.fault(json!({"kind": "clear"}));
    agent.refusal("supply_set_output", output("CH1", true), "labgate reset");
}

#[test]
fn a_stop_waits_neither_for_the_ledger_nor_for_a_burst_of_notes_and_none_of_those_is_lost() {
    let (psu, labgate) = supply_bench("");
    let mut agent = labgate.serve();
    agent.call("supply_set_output", output("CH1", true));
    let ledger = File::open(labgate.home().join("witness/.lock")).unwrap();
    ledger.lock().unwrap();
    let mut burst: Vec<u64> =
        (0..600).map(|at| agent.begin_call("witness_note", json!({"text": format!("{at}")}))).collect();
    burst.extend((0..400).map(|_| agent.begin_call("supply_set", json!({"volts": 1}))));
    let stopped = agent.call("emergency_stop", json!({}));
    assert!(!is_on(&psu) && stopped["witness_error"].is_string(), "{stopped}");
    drop(ledger);
    burst.into_iter().for_each(|id| _ = agent.reply(id));
    let count = |phase| labgate.phases().iter().filter(|it| *it == phase).count();
    assert_eq!(["noted", "refused", "made_safe", "stopped"].map(count), [600, 400, 1, 1]);
}

#[test]
fn a_stop_does_not_wait_for_a_drivers_rest() {
    let psu = Sim::start("dp832");
    let description = r#"
        [instruments.psu.settings]
        vendor = "RIGOL"
        models = ["DP832"]
        energy = true
        channels = [{ name = "CH1", role = "supply" }]
        commands = [
          { setting = "OUTPut[:STATe] <boolean>", sets = ["output"] },
          { setting = "[SOURce:]VOLTage <V>", sets = ["voltage"], rest_s = 10 },
        ]
        safe_state = { send = ["OUTP OFF"], expect = { output = false } }
        quantities.output = { type = "switch", query = "OUTP?" }
        quantities.voltage = { unit = "V", min = 0, max = 30, query = "VOLT?" }
    "#;
    let labgate = Labgate::with(&(instrument("psu", "scpi-generic", &psu) + description)).raw();
    let mut agent = labgate.serve();
    agent.call("send_raw", json!({"command": "OUTP ON"}));
    let resting = agent.begin_call("send_raw", json!({"command": "VOLT 1"}));
    eventually("the rest has begun", || psu.state()["CH1"]["voltage"]["setpoint"] == 1.0);
    agent.call("emergency_stop", json!({}));
    agent.end_call(resting).unwrap_err();
    let report = psu.control(r#"{"command": "report"}"#);
    let times: Vec<f64> = serde_json::from_value(report["change_times"].clone()).unwrap();
    assert!(!is_on(&psu) && times[2] < times[1] + 10.0, "the switch-off came after the rest: {report}");
}

#[test]
fn a_stop_cuts_an_export_short() {
    let scope = Sim::start("ds1054z");
    let (psu, labgate) = supply_bench(&instrument("scope", "rigol-scope", &scope));
    for text in [":CHAN1:DISP OFF", ":ACQ:MDEP 24000000", ":STOP"] {
        scope.panel(text);
    }
    let mut agent = labgate.serve();
    agent.call("supply_set_output", output("CH1", true));
    let export = agent.begin_call("export_acquisition", json!({"channels": ["CHAN2"]}));
    eventually("the export is under way", || scope.received().iter().any(|it| it.contains("DATA?")));
    assert_eq!(labgate.run(&["stop"]).status, 0);
    assert!(!is_on(&psu) && agent.end_call(export).unwrap_err()["error"].as_str().unwrap().contains("stop"));
}

#[test]
fn a_stop_covers_what_only_its_own_configuration_names() {
    let (psu, labgate) = supply_bench("");
    let load = Sim::start("plz405w");
    let other = labgate.write("other.toml", instrument("load", "kikusui-plz5w", &load));
    let mut agent = labgate.serve();
    agent.call("supply_set_output", output("CH1", true));
    load.panel("INP ON");
    let stopped = labgate.run(&["stop", "--json", "--config", other.to_str().unwrap()]).json();
    assert!(stopped["ok"] == true && !is_on(&psu) && psu.connections() == 1, "{stopped}");
    assert!(load.changes().iter().any(|it| it.contains("OFF")));
    agent.refusal("supply_set", volts("CH1", 1.0), "labgate reset");
}

#[test]
fn the_result_for_many_instruments_is_brief_with_the_unconfirmed_first() {
    let sims = [(); 20].map(|()| Sim::start("dp832"));
    let tables = sims.iter().enumerate().map(|(at, sim)| instrument(&format!("psu{at:02}"), "rigol-dp800", sim));
    let labgate = Labgate::with(&tables.collect::<String>());
    let [working @ .., dead] = sims;
    drop(dead);
    let stopped = labgate.serve().refusal("emergency_stop", json!({}), "not confirmed as safe: psu19");
    let entries = stopped["instruments"].as_array().unwrap();
    assert_eq!([&entries[0]["instrument"], &entries[1]["status"]], ["psu19", "confirmed"]);
    assert!(entries.len() == 20 && stopped.to_string().len() < 3000, "{stopped}");
    assert!(working.iter().all(|sim| !sim.changes().is_empty()));
}
