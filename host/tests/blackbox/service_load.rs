//! Many calls at once, from several clients.

use std::fs::File;

use serde_json::json;

use crate::support::calls::{interlock, is_on, output, supply_bench, volts};
use crate::support::wired::Wired;
use crate::support::{Sim, eventually};

#[test]
fn a_switch_off_goes_ahead_of_another_clients_queue_and_nothing_in_that_undoes_it() {
    let (psu, labgate) = supply_bench("");
    let [mut busy, mut other] = [labgate.serve(), labgate.serve()];
    busy.call("supply_set_output", output("CH1", true));
    psu.fault(json!({"kind": "delay", "ms": 10, "lasting": true}));
    let mut queued: Vec<u64> =
        (0..100).map(|at| busy.begin_call("supply_set", volts("CH2", f64::from(at % 5)))).collect();
    queued.extend((0..200).map(|_| busy.begin_call("idn", json!({}))));
    let undoing = busy.begin_call("supply_set_output", output("CH1", true));
    let harmless = busy.begin_call("supply_set_output", output("CH3", true));
    busy.call("list_instruments", json!({}));
    other.call("supply_set_output", output("CH1", false));
    psu.fault(json!({"kind": "clear"}));
    queued.into_iter().for_each(|id| _ = busy.end_call(id).unwrap());
    assert!(busy.end_call(undoing).unwrap_err()["error"].as_str().unwrap().contains("has gone ahead"));
    busy.end_call(harmless).unwrap();
    let sent = psu.changes();
    assert!(sent.iter().position(|it| it.contains("CH1,OFF")).unwrap() < 50, "{sent:?}");
    assert_eq!([&psu.state()["CH1"]["output"], &psu.state()["CH3"]["output"]], [false, true]);
    busy.call("supply_set_output", output("CH1", true));
}

#[test]
fn calls_past_the_limit_are_refused_at_once_but_a_switch_off_is_not() {
    let (psu, labgate) = supply_bench("");
    let mut agent = labgate.serve();
    agent.call("supply_set_output", output("CH1", true));
    let ledger = File::open(labgate.home().join("witness/.lock")).unwrap();
    ledger.lock().unwrap();
    let heavy = json!({"text": "x".repeat(3500)});
    let admitted: Vec<u64> = (0..2048).map(|_| agent.begin_call("witness_note", heavy.clone())).collect();
    agent.refusal("supply_set", volts("CH1", 1.0), "too many calls in flight");
    let off = agent.begin_call("supply_set_output", output("CH1", false));
    eventually("it is off", || psu.state()["CH1"]["output"] == false);
    drop(ledger);
    agent.end_call(off).unwrap();
    admitted.into_iter().for_each(|id| _ = agent.end_call(id).unwrap());
    agent.call("supply_set", volts("CH1", 1.0));
}

#[test]
fn plans_that_each_read_the_others_instrument_all_get_through() {
    let wired = Wired::start();
    let rules = interlock(&is_on("psu CH3"), &is_on("load2 CH1")) + &interlock(&is_on("load CH1"), &is_on("psu CH1"));
    let labgate = wired.labgate(&rules);
    wired.panel("psu", "OUTP CH1,ON");
    wired.panel("load2", "INP ON");
    let calls = [
        ("supply_set_output", output("CH3", true)),
        ("load_set_input", json!({"instrument": "load", "on": true})),
        ("load_set", json!({"instrument": "load2", "current_a": 0.01})),
    ];
    let mut agents = [(); 6].map(|()| labgate.serve());
    let begin = |(agent, (tool, arguments)): (&mut crate::support::agent::Agent, &(&str, serde_json::Value))| {
        (0..8).map(|_| agent.begin_call(tool, arguments.clone())).collect::<Vec<_>>()
    };
    let begun: Vec<Vec<u64>> = agents.iter_mut().zip(calls.iter().cycle()).map(begin).collect();
    for (agent, ids) in agents.iter_mut().zip(begun) {
        ids.into_iter().for_each(|id| _ = agent.end_call(id).unwrap());
    }
    assert_eq!(wired.sent().iter().filter(|it| it.contains("CH3,ON")).count(), 16);
}

#[test]
fn an_instrument_that_hangs_holds_up_no_other() {
    let dead = Sim::start("plz405w");
    let (_psu, labgate) =
        supply_bench(&(crate::support::instrument("load", "kikusui-plz5w", &dead) + "timeout_s = 600\n"));
    dead.fault(json!({"kind": "silence", "lasting": true}));
    let mut agent = labgate.serve();
    let hung: Vec<u64> = (0..200).map(|_| agent.begin_call("load_get_state", json!({}))).collect();
    agent.call("supply_set", volts("CH1", 1.0));
    assert!(agent.backlog.iter().all(|message| !hung.iter().any(|id| message["id"] == *id)));
}
