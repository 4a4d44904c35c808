//! Results, history and events of the simulated viscometer.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::agent::Agent;
use crate::support::labgate::{Labgate, instrument};
use crate::support::sim::Sim;

fn bench() -> (Sim, Labgate, Agent) {
    let sim = Sim::start("viscometer");
    let labgate = Labgate::with(&instrument("visco", "lads", &sim));
    let agent = labgate.serve();
    (sim, labgate, agent)
}

fn text_of(saved: &Value) -> String {
    std::fs::read_to_string(saved["path"].as_str().unwrap()).unwrap()
}

/// Calls a tool until its result fits.
fn until(agent: &mut Agent, tool: &str, mut arguments: Value, fits: impl Fn(&Value) -> bool) -> Value {
    arguments["alias"] = json!("visco");
    for _ in 0..600 {
        let result = agent.call(tool, arguments.clone());
        if fits(&result) {
            return result;
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    panic!("{tool} never gave the result that was waited for");
}

#[test]
fn a_run_leaves_files_events_and_history_and_reading_them_changes_nothing() {
    let (sim, labgate, mut agent) = bench();
    assert_eq!(agent.call("lads_recent_events", json!({"alias": "visco"}))["total"], 0);
    let start = json!({"alias": "visco", "template_name": "Analytical Method C (short)"});
    let started = agent.call("lads_start_program", start);
    let events = until(&mut agent, "lads_recent_events", json!({}), |recent| recent["total"] == 3);
    assert_eq!(events["events"][0]["message"], "Run-0001 completed");

    let result = agent.call("lads_get_result", json!({"alias": "visco", "run_id": started["invocation"]["run_id"]}));
    assert_eq!(result["status"], "ended");
    let viscosity = result["values"]["Viscosity 30°C/Viscosity"].as_f64().unwrap();
    let report: Value = serde_json::from_str(&text_of(&result["files"][0])).unwrap();
    assert!(
        viscosity > 100.0 && (report["steps"][0]["values"]["Viscosity"].as_f64().unwrap() - viscosity).abs() < 1e-9
    );
    assert_eq!(result["value_units"]["Viscosity 30°C/Viscosity"], "mPa·s");
    let table = text_of(&result["files"][1]);
    assert!(table.starts_with("step,quantity,value,unit\nViscosity 30°C,Viscosity,") && table.contains(",mPa·s\n"));
    let observed = labgate.records().pop().unwrap();
    assert_eq!(observed["labels"]["started_by_sha256"], started["witness_hash"]);
    assert_eq!(observed["artifacts"].as_array().unwrap().len(), 3);

    let history = agent.call("lads_read_history", json!({"alias": "visco", "function": "Temperature", "last_s": 3600}));
    assert!(history["summary"]["max"].as_f64() > history["summary"]["first"].as_f64(), "{history}");
    assert_eq!(history["count"], text_of(&history["csv"]).lines().count() - 1);
    assert_eq!((sim.changes().len(), &sim.state()["open_files"]), (1, &json!(0)));
}

#[test]
fn an_unclear_span_or_an_unknown_run_is_refused_with_its_cause() {
    let (_sim, _labgate, mut agent) = bench();
    for (mut span, cause) in [
        (json!({"start": "2026-08-26 10:00"}), "not a time with a zone"),
        (json!({"start": "2026-08-26T10:00:00Z", "last_s": 5}), "either"),
        (json!({"start": "2026-08-27T10:00:00Z", "end": "2026-08-26T10:00:00Z"}), "after its end"),
    ] {
        (span["alias"], span["function"]) = (json!("visco"), json!("Temperature"));
        agent.refusal("lads_read_history", span, cause);
    }
    agent.refusal("lads_get_result", json!({"alias": "visco", "run_id": "Run-0001"}), "no result `Run-0001`");
}
