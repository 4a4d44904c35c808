//! Setting targets and waiting, on the simulated viscometer.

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

fn heater(mut arguments: Value) -> Value {
    arguments["alias"] = json!("visco");
    arguments["function"] = json!("TemperatureController");
    arguments
}

fn next_progress(agent: &mut Agent) -> String {
    let progress = agent.wait_for(|message| message["method"] == "notifications/progress");
    progress["params"]["message"].as_str().unwrap().to_owned()
}

#[test]
fn a_wait_reports_progress_and_lets_other_calls_bring_its_value_about() {
    let (sim, _labgate, mut agent) = bench();
    let settled = json!({"until": "value", "value": 37, "tolerance": 0.2, "hold_s": 0.5, "timeout_s": 250});
    let wait = agent.begin_call("lads_wait", heater(settled));
    assert!(next_progress(&mut agent).contains("the controller is not running"));
    agent.call("lads_set_target", heater(json!({"value": 37})));
    agent.call("lads_call_method", heater(json!({"method_name": "Start"})));

    let result = agent.end_call(wait).unwrap();
    assert!(result["reached"] == true && result["held_s"].as_f64().unwrap() >= 0.5, "{result}");
    assert!(result["witness_hash"].is_string());
    let held = &sim.state()["TemperatureController"];
    assert!(held["target"] == 37.0 && (held["current"].as_f64().unwrap() - 37.0).abs() <= 0.2, "{held}");
}

#[test]
fn a_cancelled_wait_for_a_run_can_be_taken_up_again_even_after_the_run() {
    let (_sim, _labgate, mut agent) = bench();
    let start = json!({"alias": "visco", "template_name": "Analytical Method C (short)"});
    let run_id = agent.call("lads_start_program", start)["invocation"]["run_id"].take();
    let finished = json!({"alias": "visco", "until": "run_finished", "timeout_s": 250});
    let first = agent.begin_call("lads_wait", finished.clone());
    next_progress(&mut agent);
    agent.cancel(first);
    for _ in 0..2 {
        let result = agent.call("lads_wait", finished.clone());
        assert_eq!((&result["reached"], &result["run_id"]), (&json!(true), &run_id));
    }
}

#[test]
fn a_wait_that_could_never_end_or_would_ignore_an_argument_is_refused() {
    let (_sim, _labgate, mut agent) = bench();
    for (arguments, cause) in [
        (json!({"until": "value", "value": 37}), "give `tolerance`"),
        (json!({"until": "value", "tolerance": 1, "hold_s": 60}), "Raise `timeout_s`"),
        (json!({"until": "state", "state": "Opened"}), "Valid states: `Stopped`"),
        (json!({"until": "state", "state": "Stopped", "value": 1}), "`value` does not go with"),
        (json!({"until": "run_finished"}), "`function` does not go with"),
    ] {
        agent.refusal("lads_wait", heater(arguments), cause);
    }
}
