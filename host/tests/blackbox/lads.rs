//! The LADS tools, judged by what the simulated viscometer received.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::agent::Agent;
use crate::support::labgate::{Labgate, instrument};
use crate::support::sim::Sim;

const SHORT: &str = "Analytical Method C (short)";
const LONG: &str = "Analytical Method A (30rpm)";
const UNIT: &str = "myViscometer/ViscometerUnit";

fn bench(keys: &str) -> (Sim, Labgate, Agent) {
    let sim = Sim::start("viscometer");
    let labgate = Labgate::with(&(instrument("visco", "lads", &sim) + keys));
    let agent = labgate.serve();
    (sim, labgate, agent)
}

fn on(mut arguments: Value) -> Value {
    arguments["alias"] = json!("visco");
    arguments
}

fn plate(wells: u32) -> Value {
    (0..wells).map(|well| json!({"ContainerId": "plate", "Position": well.to_string()})).collect()
}

fn run_to_the_end(sim: &Sim, agent: &mut Agent, mut arguments: Value) -> Value {
    arguments["template_name"] = json!(SHORT);
    let started = agent.call("lads_start_program", on(arguments));
    while sim.state()["running"] == true {
        std::thread::sleep(Duration::from_millis(50));
    }
    started
}

#[test]
fn functions_come_once_each_in_browse_name_order_and_read_by_index_or_name() {
    let (sim, _labgate, mut agent) = bench("");
    let units = agent.call("lads_get_functional_units", on(json!({"device_index": 0})));
    let functions = units["functional_units"][0]["functions"].as_array().unwrap();
    let names: Vec<_> = functions.iter().map(|function| function["browse_name"].as_str().unwrap()).collect();
    assert!(names.len() == 8 && names.is_sorted_by(|a, b| a < b), "{names:?}");
    for (index, name) in names.iter().enumerate() {
        assert_eq!(agent.call("lads_get_sensor_value", on(json!({"function_index": index})))["function"], *name);
    }

    sim.panel("TemperatureController 42");
    let heater = agent.call("lads_get_sensor_value", on(json!({"function": "temperaturecontroller"})));
    assert_eq!((&heater["target"], &heater["unit"], &heater["state"]), (&json!(42.0), &json!("°C"), &json!("Stopped")));
    let idle = agent.call("lads_get_sensor_value", on(json!({"function": "Viscosity"})));
    assert_eq!((&idle["quality"], &idle["status"]), (&json!("uncertain"), &json!("UncertainLastUsableValue")));
    assert_eq!((sim.changes(), sim.connections()), (vec![], 1));
}

#[test]
fn a_place_that_is_missing_or_unclear_is_refused_with_the_valid_names() {
    let (_sim, _labgate, mut agent) = bench("");
    for (place, cause) in [
        (json!({"device": "Freezer"}), "Valid devices: `myViscometer`"),
        (json!({"unit_index": 1}), "Valid units: `ViscometerUnit`"),
        (json!({}), "give `function` or `function_index`"),
        (json!({"function": "Torque", "function_index": 0}), "is not the function with the index 0"),
        (json!({"function": "Torque", "unit_idx": 0}), "unit_idx"),
    ] {
        agent.refusal("lads_get_sensor_value", on(place), cause);
    }
}

#[test]
fn a_run_reads_back_as_sent_and_the_ledger_names_it() {
    let (sim, labgate, mut agent) = bench("");
    let properties = json!({"Note": "25 °C", "Speed": "30"});
    let samples = json!([{"ContainerId": "vial-01", "SampleId": "öl", "Position": "A1", "CustomData": ""}]);
    let order = json!({"properties": properties, "samples": samples, "supervisory_job_id": "job-7"});
    let started = run_to_the_end(&sim, &mut agent, order);
    assert_eq!(started["invocation"], json!({"method": "StartProgram", "status": "Good", "run_id": "Run-0001"}));
    assert_eq!((sim.changes().len(), &started["placeholder_sample"]), (1, &json!(false)));
    assert_eq!(sim.state()["runs"][0]["samples"], json!([["vial-01", "öl", "A1", ""]]));

    let result = &agent.call("lads_list_results", on(json!({})))["results"][0];
    assert_eq!((&result["properties"], &result["samples"]), (&properties, &samples));
    assert_eq!((&result["template"], &result["supervisory_job_id"]), (&json!(SHORT), &json!("job-7")));
    assert!(result["started"].as_str().unwrap() < result["stopped"].as_str().unwrap());

    assert_eq!(labgate.phases(), ["accepted", "completed"]);
    let accepted = &labgate.records()[0];
    assert_eq!((&accepted["template_name"], &accepted["sample_context"]), (&json!(SHORT), &samples));
    let effect = &accepted["steps"][0]["effects"][0];
    assert_eq!((&effect["kind"], &effect["channel"], &effect["value"]), (&json!("start"), &json!(UNIT), &json!(SHORT)));
}

#[test]
fn with_no_samples_one_placeholder_is_sent() {
    let (sim, _labgate, mut agent) = bench("");
    assert_eq!(run_to_the_end(&sim, &mut agent, json!({"samples": []}))["placeholder_sample"], true);
    assert_eq!(sim.state()["runs"][0]["samples"].as_array().unwrap().len(), 1);
}

#[test]
fn an_inexact_template_or_an_uncallable_method_is_refused_unsent_and_witnessed() {
    let (sim, labgate, mut agent) = bench("");
    for name in ["", "Analytical Method C", &SHORT.to_lowercase()] {
        let refusal = agent.refusal("lads_start_program", on(json!({"template_name": name})), "no template");
        assert_eq!(refusal["valid_templates"][2], SHORT);
    }
    for (name, cause) in [("ArbitraryExec", "no method"), ("Start", "not executable"), ("StartProgram", "template")] {
        let refusal = agent.refusal("lads_call_state_machine_method", on(json!({"method_name": name})), cause);
        assert_eq!(refusal["valid_methods"], json!(["Stop"]));
    }
    assert_eq!(sim.changes(), [""; 0]);
    assert_eq!(labgate.phases(), ["refused"; 6]);
    assert!(labgate.records().iter().all(|record| record["unit_browse_name"] == "ViscometerUnit"));
}

#[test]
fn stop_names_the_controllers_that_run_on_and_a_second_stop_gives_the_real_status() {
    let (sim, _labgate, mut agent) = bench("");
    agent.call("lads_start_program", on(json!({"template_name": LONG})));
    let stop = on(json!({"method_name": "Stop"}));
    let stopped = agent.call("lads_call_state_machine_method", stop.clone());
    assert_eq!(stopped["state"], "Stopped");
    assert_eq!(stopped["running_controllers"], json!(["SpeedController", "TemperatureController"]));

    let again = agent.refusal("lads_call_state_machine_method", stop, "BadInvalidState");
    assert_eq!((&again["invocation"]["status"], sim.changes().len()), (&json!("BadInvalidState"), 3));
}

#[test]
fn a_start_with_no_answer_is_unknown_and_is_not_repeated() {
    let (sim, labgate, mut agent) = bench("timeout_s = 5\n");
    sim.fault(json!({"kind": "silence", "on": "StartProgram"}));
    let order = on(json!({"template_name": SHORT, "properties": {"Speed": "30"}}));
    let failure = agent.refusal("lads_start_program", order, "did not answer");
    assert_eq!(failure["invocation"]["status"], "Unknown");
    assert_eq!(labgate.phases(), ["accepted", "unknown"]);
    assert_eq!(agent.call("lads_list_results", on(json!({})))["total"], 1);
    assert_eq!(sim.changes().len(), 1);
}

#[test]
fn results_come_newest_first_in_pages_that_fit() {
    let (sim, _labgate, mut agent) = bench("");
    run_to_the_end(&sim, &mut agent, json!({"properties": {"Speed": "30"}, "samples": plate(384)}));
    run_to_the_end(&sim, &mut agent, json!({"properties": {"Speed": "50"}}));

    let first = agent.call("lads_list_results", on(json!({"limit": 1})));
    assert_eq!((&first["results"][0]["name"], &first["next_offset"]), (&json!("Run-0002"), &json!(1)));
    let second = agent.call("lads_list_results", on(json!({"offset": 1})));
    assert!(second.to_string().len() < 25_000 && second.get("next_offset").is_none());
    let run = &second["results"][0];
    assert_eq!(run["samples"].as_array().unwrap().len() as u64 + run["samples_omitted"].as_u64().unwrap(), 384);
}

#[test]
fn more_samples_than_the_server_takes_are_refused_unsent() {
    let (sim, labgate, mut agent) = bench("");
    agent.refusal("lads_start_program", on(json!({"template_name": SHORT, "samples": plate(1536)})), "at most 1000");
    assert_eq!((sim.changes().len(), labgate.phases()), (0, vec!["refused".to_owned()]));
}

#[test]
fn a_server_that_is_off_is_an_error_and_works_again_once_it_is_back() {
    let (sim, _labgate, mut agent) = bench("");
    agent.call("lads_get_state", on(json!({})));
    let port = sim.port();
    drop(sim);
    agent.refusal("lads_get_state", on(json!({})), "Check that the");
    let _sim = Sim::start_on("viscometer", port);
    assert_eq!(agent.call("lads_get_state", on(json!({})))["state"], "Stopped");
}
