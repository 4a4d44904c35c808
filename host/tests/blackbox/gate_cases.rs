//! Raw messages that the gate must refuse or send, judged by what the instrument received.

use serde_json::{Value, json};

use crate::support::{Labgate, Sim, instrument};

/// `reset` puts the simulator in the state that each case starts from. Each suggested fix that is a command is sent
/// too; the result says how many were.
fn every_case_holds(model: &str, driver: &str, policy: &str, reset: &str) -> usize {
    let sim = Sim::start(model);
    let labgate = Labgate::with(&(instrument("it", driver, &sim) + policy)).raw();
    let mut agent = labgate.serve();
    agent.call("idn", json!({}));
    let cases =
        include_str!("../data/scpi-gate.jsonl").lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let cases: Vec<Value> = cases.filter(|case| case["model"] == model).collect();
    assert!(!cases.is_empty());
    let mut fixes = 0;
    for case in cases {
        sim.panel(reset);
        let (received, changes) = (sim.received().len(), sim.changes().len());
        let result = agent.try_call("send_raw", json!({"command": case["command"]}));
        if case["expect"] == "deny" {
            assert!(result.is_err(), "{case} gave {result:?}");
            assert_eq!(sim.changes()[changes..], [""; 0], "{case}");
            let fix = result.unwrap_err()["verdicts"][0]["suggested_fix"].clone();
            // Prose starts with a word in lower case.
            if fix.as_str().is_some_and(|fix| !fix.starts_with(char::is_lowercase)) {
                agent.call("send_raw", json!({"command": fix}));
                assert_eq!(sim.changes().len(), changes + 1, "{case}");
                fixes += 1;
            }
        } else if case["why"].as_str().unwrap().contains("binary block") {
            let response = result.unwrap()["responses"][0].take();
            let (size, path) = response.as_str().unwrap().split_once(" bytes, saved as ").unwrap();
            assert_eq!(std::fs::read(path).unwrap().len().to_string(), size);
        } else {
            let result = result.unwrap_or_else(|error| panic!("{case} gave {error}"));
            let received = &sim.received()[received..];
            let commands = result["commands"].as_array().unwrap();
            assert!(!commands.is_empty());
            assert!(commands.iter().all(|command| received.iter().any(|line| command == line)), "{case}: {received:?}");
        }
    }
    fixes
}

#[test]
fn every_plz405w_case_holds_and_its_fix_passes() {
    assert!(every_case_holds("PLZ405W", "kikusui-plz5w", "", "*RST") >= 15);
}

#[test]
fn every_dp832_case_holds() {
    let policy = r#"[rules.limits]
        bounds = [
            { instrument = "it", channel = "CH1", quantity = "voltage", max = 5 },
            { instrument = "it", channel = "CH1", quantity = "current", max = 1 },
        ]"#;
    every_case_holds("DP832", "rigol-dp800", policy, "*RST;:APPL CH1,1,0.1");
}

#[test]
fn every_dl3021_case_holds() {
    every_case_holds("DL3021", "rigol-dl3000", "", "*RST");
}

#[test]
fn every_ds1054z_case_holds() {
    every_case_holds("DS1054Z", "rigol-scope", "", "*CLS");
}
