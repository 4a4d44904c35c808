//! What was promised holds when the service is replaced, frozen or killed together with its client.

use std::process::Stdio;

use serde_json::json;

use crate::support::agent::Agent;
use crate::support::calls::{output, supply_bench};
use crate::support::{Sim, eventually, is_alive, signal};

const BUDGET: &str = "[rules.time-budget]\nbudgets = [{ instrument = \"psu\", channel = \"CH1\", max_on = 3 }]\n";
const ON_DISCONNECT: &str = "safe_on_disconnect = true\n";

fn is_on(psu: &Sim) -> bool {
    psu.state()["CH1"]["output"] == true
}

#[test]
fn an_idle_client_joins_the_service_that_takes_over_and_replaces_it_when_it_dies() {
    let (psu, labgate) = supply_bench(ON_DISCONNECT);
    let mut agent = labgate.serve();
    agent.call("supply_set_output", output("CH1", true));
    let mut lasting = labgate.command(&["service"]).stdout(Stdio::null()).spawn().unwrap();
    let has_client = |is_lasting| {
        let status = labgate.status();
        (status["pid"] == lasting.id()) == is_lasting && status["clients"][0]["pid"] == agent.pid()
    };
    eventually("the client has joined", || has_client(true));
    signal(lasting.id().into(), "KILL");
    eventually("the client has started another", || has_client(false));
    lasting.wait().unwrap();
    assert!(is_on(&psu));
    drop(agent);
    eventually("its going has switched off", || !is_on(&psu));
}

#[test]
fn the_next_service_acts_for_a_client_that_died_with_the_last() {
    let (psu, labgate) = supply_bench(ON_DISCONNECT);
    let mut agent = labgate.serve();
    agent.call("supply_set_output", output("CH1", true));
    labgate.crash(agent);
    assert!(is_on(&psu) && labgate.run(&["call", "list_rules"]).status == 0);
    eventually("it is off, and the service has gone", || !is_on(&psu) && labgate.status()["running"] == false);
}

#[test]
fn a_frozen_service_is_replaced_by_a_client_that_waits_for_it() {
    std::thread::scope(|scope| {
        for is_attached in [false, true] {
            scope.spawn(move || {
                let (psu, labgate) = supply_bench("");
                let mut first = labgate.serve();
                first.call("supply_set_output", output("CH1", true));
                let service = labgate.signal_service("STOP");
                if is_attached {
                    first.refusal("supply_set_output", output("CH1", false), "service ended");
                }
                if is_attached { first } else { labgate.serve() }.call("supply_set_output", output("CH1", false));
                assert!(!is_on(&psu) && !is_alive(service));
            });
        }
    });
}

#[test]
fn a_deadline_in_another_ledger_is_met() {
    let (psu, labgate) = supply_bench(BUDGET);
    let mut command = labgate.command(&["serve"]);
    command.env("LABGATE_WITNESS_DIR", labgate.home().join("elsewhere"));
    let mut agent = Agent::start(command);
    agent.call("supply_set_output", output("CH1", true));
    labgate.crash(agent);
    assert_eq!(labgate.run(&["call", "list_rules"]).status, 0);
    eventually("it is off", || !is_on(&psu));
}

#[test]
fn service_stop_makes_safe_what_a_dead_service_has_left() {
    let (psu, labgate) = supply_bench(&BUDGET.replace('3', "3000"));
    let mut agent = labgate.serve();
    agent.call("supply_set_output", output("CH1", true));
    labgate.crash(agent);
    assert_eq!(labgate.run(&["service", "stop", "--json"]).json()["made_safe"][0]["status"], json!("confirmed"));
    assert!(!is_on(&psu) && labgate.status()["running"] == false);
}
