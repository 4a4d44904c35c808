//! Raw messages that the gate must refuse or send, judged by what the instrument received.

use serde_json::{Value, json};

use crate::support::{Labgate, Sim, instrument};

/// `reset` puts the simulator in the state that each case starts from.
fn every_case_holds(model: &str, driver: &str, policy: &str, reset: &str) {
    let sim = Sim::start(model);
    let labgate = Labgate::with(&(instrument("it", driver, &sim) + policy)).raw();
    let mut agent = labgate.serve();
    agent.call("idn", json!({}));
    let cases =
        include_str!("../data/scpi-gate.jsonl").lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let cases: Vec<Value> = cases.filter(|case| case["model"] == model).collect();
    assert!(!cases.is_empty());
    for case in cases {
        sim.panel(reset);
        let (received, changes) = (sim.received().len(), sim.changes().len());
        let result = agent.try_call("send_raw", json!({"command": case["command"]}));
        if case["expect"] == "deny" {
            assert!(result.is_err(), "{case} gave {result:?}");
            assert_eq!(sim.changes()[changes..], [""; 0], "{case}");
        } else {
            let result = result.unwrap_or_else(|error| panic!("{case} gave {error}"));
            let received = &sim.received()[received..];
            let commands = result["commands"].as_array().unwrap();
            assert!(!commands.is_empty());
            assert!(commands.iter().all(|command| received.iter().any(|line| command == line)), "{case}: {received:?}");
        }
    }
}

#[test]
fn every_plz405w_case_holds() {
    every_case_holds("PLZ405W", "kikusui-plz5w", "", "*RST");
}
