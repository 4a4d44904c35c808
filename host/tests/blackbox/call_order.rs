//! Calls that a client sends without waiting for the answers.

use serde_json::json;

use crate::support::agent::Agent;
use crate::support::calls::{approval, output, raw, supply_bench, volts};
use crate::support::{Sim, eventually, instrument};

#[test]
fn changes_reach_an_instrument_in_the_order_sent_and_a_read_sees_those_before_it() {
    let (psu, labgate) = supply_bench("");
    let mut agent = labgate.serve();
    let mut reads = Vec::new();
    for _ in 0..25 {
        agent.begin_call("supply_set_output", output("CH1", true));
        agent.begin_call("supply_set", volts("CH1", 99.0));
        agent.begin_call("send_raw", raw("psu", "OUTP CH1,OFF"));
        reads.push(agent.begin_call("supply_get_state", json!({"channel": "CH1"})));
    }
    let last = reads.into_iter().map(|read| agent.end_call(read).unwrap()).last().unwrap();
    assert_eq!(psu.changes(), [":OUTPut CH1,ON", ":OUTPut CH1,OFF"].repeat(25));
    assert_eq!(last["channels"]["CH1"]["output_on"], false);
}

#[test]
fn a_cancelled_call_lets_none_overtake_and_another_instrument_does_not_wait() {
    let load = Sim::start("plz405w");
    let (psu, labgate) = supply_bench(&(instrument("load", "kikusui-plz5w", &load) + "timeout_s = 600\n"));
    load.fault(json!({"kind": "silence", "on": "*IDN?"}));
    let mut agent = labgate.serve();
    let calls = [1, 2, 3].map(|amperes| agent.begin_call("load_set", json!({"current_a": amperes})));
    eventually("the first call waits", || load.connections() == 1);
    agent.cancel(calls[1]);
    agent.call("supply_set_output", output("CH1", true));
    assert_eq!((psu.changes().len(), load.changes().len()), (1, 0));
    agent.cancel(calls[0]);
    agent.end_call(calls[2]).unwrap();
    assert_eq!(load.changes(), [":CURRent 3"]);
}

#[test]
fn a_switch_on_that_waits_for_a_person_does_not_undo_the_switch_off_behind_it() {
    let (psu, labgate) = supply_bench(&approval("psu CH1 output", "is = true"));
    let mut agent = Agent::start_as(labgate.command(&["serve"]), "2025-11-25", json!({"elicitation": {}}));
    let on = agent.begin_call("supply_set_output", output("CH1", true));
    agent.call("supply_set_output", output("CH1", false));
    let question = agent.wait_for(|message| message["method"] == "elicitation/create");
    let yes = json!({"action": "accept", "content": {"approve": true}});
    agent.send(&json!({"jsonrpc": "2.0", "id": question["id"], "result": yes}));
    assert!(agent.end_call(on).unwrap_err()["error"].as_str().unwrap().contains("a later change"));
    assert_eq!(psu.changes(), [":OUTPut CH1,OFF"]);
    agent.call("supply_set_output", output("CH1", true));
}
