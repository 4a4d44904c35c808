//! The rules on the simulated viscometer.

use serde_json::{Value, json};

use crate::support::agent::Agent;
use crate::support::{Labgate, Sim, instrument};

const LONG: &str = "Analytical Method A (30rpm)";
const SHORT: &str = "Analytical Method C (short)";
const HEATER: &str = r#"instrument = "visco", channel = "temperaturecontroller""#;

fn bench(rules: &str) -> (Sim, Labgate, Agent) {
    let sim = Sim::start("viscometer");
    let labgate = Labgate::with(&(instrument("visco", "lads", &sim) + rules));
    let agent = labgate.serve();
    (sim, labgate, agent)
}

fn target(celsius: u32) -> Value {
    json!({"alias": "visco", "function": "TemperatureController", "value": celsius})
}

fn heater(method: &str) -> Value {
    json!({"alias": "visco", "function": "TemperatureController", "method_name": method})
}

fn program(name: &str) -> Value {
    json!({"alias": "visco", "template_name": name})
}

#[test]
fn a_bounded_unit_keeps_its_targets_and_runs_only_listed_templates() {
    let (sim, _labgate, mut agent) = bench(&format!(
        r#"[rules.limits]
        bounds = [{{ {HEATER}, quantity = "target", max = "37 °C" }}]
        templates = [{{ instrument = "visco", name = "{}" }}]"#,
        SHORT.to_lowercase()
    ));
    agent.refusal("lads_set_target", target(38), "at most 37 °C");
    sim.panel("TemperatureController 90");
    agent.refusal("lads_call_method", heater("Start"), "is set to 90 °C");
    agent.refusal("lads_start_program", program(LONG), "not a listed template");
    assert_eq!(sim.changes(), [""; 0]);

    agent.call("lads_set_target", target(37));
    agent.call("lads_call_method", heater("Start"));
    agent.call("lads_start_program", program(SHORT));
    assert_eq!(sim.changes().len(), 3);
}

#[test]
fn a_target_changes_during_a_run_only_where_the_operator_says_so() {
    let (sim, _labgate, mut agent) = bench(
        r#"[[rules.lads-run-guard.adjustable]]
        instrument = "visco"
        channel = "SpeedController""#,
    );
    agent.call("lads_start_program", program(LONG));
    agent.refusal("lads_set_target", target(30), "(lads-run-guard)");
    assert_eq!(sim.changes().len(), 1);
    agent.call("lads_set_target", json!({"alias": "visco", "function": "SpeedController", "value": 20}));
    agent.call("lads_call_state_machine_method", json!({"alias": "visco", "method_name": "Stop"}));
    agent.call("lads_set_target", target(30));
    assert_eq!(sim.state()["TemperatureController"]["target"], 30.0);
}

#[test]
fn a_value_of_doubtful_quality_meets_no_condition() {
    // The idle viscometer gives its last viscosity, marked as uncertain.
    let (sim, _labgate, mut agent) = bench(&format!(
        r#"[[rules.interlock.interlocks]]
        when = {{ {HEATER}, quantity = "output", is = true }}
        needs = {{ instrument = "visco", channel = "Viscosity", quantity = "value", min = 0 }}"#
    ));
    agent.refusal("lads_call_method", heater("Start"), "and that is unknown");
    agent.refusal("lads_start_program", program(SHORT), "and that is unknown");
    assert_eq!(sim.changes(), [""; 0]);
}

#[test]
fn a_listed_template_needs_a_person() {
    let (sim, _labgate, mut agent) =
        bench(&format!("[rules.approval]\ntemplates = [{{ instrument = \"visco\", name = \"{LONG}\" }}]"));
    agent.refusal("lads_start_program", program(LONG), "needs a person's approval");
    assert_eq!(sim.changes(), [""; 0]);
    assert_eq!(agent.call("lads_start_program", program(SHORT))["verdicts"], json!([]));
}

#[test]
fn a_channel_that_the_device_turns_out_to_lack_stops_its_changes() {
    let bound = HEATER.replace("temperature", "temprature");
    let (sim, _labgate, mut agent) =
        bench(&format!("[rules.limits]\nbounds = [{{ {bound}, quantity = \"target\", max = 80 }}]"));
    agent.refusal("lads_start_program", program(SHORT), "did you mean `TemperatureController`?");
    assert_eq!(sim.changes(), [""; 0]);
}
