//! A time budget and a sweep each answer for their own channels, whoever else is at the bench.

use serde_json::{Value, json};

use crate::support::agent::Agent;
use crate::support::calls::{bound, output, supply_bench, volts};
use crate::support::{Labgate, Sim, eventually, instrument};

fn budget(alias: &str, channel: &str, keys: &str) -> String {
    format!("[rules.time-budget]\nbudgets = [{{ instrument = \"{alias}\", channel = \"{channel}\", {keys} }}]\n")
}

/// Of CH1, at 2 V and 3 V. Gives the arguments that wait for its end, once it has set the first.
fn begin_sweep(agent: &mut Agent, psu: &Sim, dwell_s: u32) -> Value {
    agent.call("supply_set_output", output("CH1", true));
    let axis = json!({"tool": "supply_set", "arguments": {"channel": "CH1"}, "vary": "voltage_v", "values": [2, 3]});
    let read = json!({"tool": "supply_get_state", "arguments": {"channel": "CH1"}});
    let begun = agent.call("sweep", json!({"axes": [axis], "reads": [read], "dwell_s": dwell_s, "wait_s": 0}));
    eventually("it dwells", || psu.state()["CH1"]["voltage"]["setpoint"] == 2.0);
    json!({"handle": begun["handle"], "wait_s": 120})
}

#[test]
fn a_budget_runs_from_the_first_change_of_a_channel_that_a_hand_has_switched_on() {
    let (psu, labgate) = supply_bench(&budget("psu", "CH1", "max_on = 1"));
    assert_eq!(labgate.call("supply_set", volts("CH1", 3.0)).get("deadlines"), None);
    psu.panel("OUTP CH1,ON");
    assert_eq!(labgate.call("supply_set", volts("CH1", 2.0))["deadlines"][0]["channel"], "CH1");
    eventually("it is off", || !psu.is_on("CH1"));
}

#[test]
fn the_deadline_of_a_unit_stands_until_its_controllers_are_off_too() {
    let visco = Sim::start("viscometer");
    let labgate = Labgate::with(&(instrument("v", "lads", &visco) + &budget("v", "ViscometerUnit", "max_on = 4")));
    let mut agent = labgate.serve();
    agent.call("lads_start_program", json!({"alias": "v", "template_name": "Analytical Method A (30rpm)"}));
    agent.call("lads_call_state_machine_method", json!({"alias": "v", "method_name": "Stop"}));
    let is_heating = || visco.state()["TemperatureController"]["running"] == true;
    assert!(is_heating() || !labgate.records_of("made_safe").is_empty());
    eventually("the heater is off", || !is_heating());
}

#[test]
fn a_new_budget_and_a_new_limit_are_held_against_what_is_on_already() {
    let (psu, labgate) = supply_bench("");
    let mut agent = labgate.serve();
    agent.call("supply_set", volts("CH2", 12.0));
    agent.call("supply_set_output", output("CH1", true));
    agent.call("supply_set_output", output("CH2", true));
    let rules = budget("psu", "CH1", "max_on = 1") + &bound("psu CH2 voltage", "max = 5");
    labgate.configure(&(instrument("psu", "rigol-dp800", &psu) + &rules));
    eventually("it is off", || !psu.is_on("CH1"));
    let is_warning = |it: &Value| it["channel"] == "CH2" && it["verdicts"][0]["rule"] == "limits";
    eventually("the limit has warned", || labgate.records_of("observed").iter().any(is_warning));
    assert!(psu.is_on("CH2"));
}

#[test]
fn cycling_goes_on_while_time_is_left_with_records_of_one_size() {
    let (_psu, labgate) = supply_bench(&budget("psu", "CH1", "total = \"50 min\", window = \"1 h\""));
    let mut agent = labgate.serve();
    for _ in 0..850 {
        agent.call("send_raw", json!({"command": "OUTP CH1,ON"}));
        agent.call("send_raw", json!({"command": "OUTP CH1,OFF"}));
    }
    let sizes: Vec<usize> = labgate.records_of("accepted").iter().step_by(2).map(|it| it.to_string().len()).collect();
    assert!(sizes.iter().all(|size| *size < sizes[1] + 100), "{sizes:?}");
}

#[test]
fn the_deadline_of_another_channel_does_not_end_a_sweep() {
    let (psu, labgate) = supply_bench(&budget("psu", "CH2", "max_on = 2"));
    let mut agent = labgate.serve();
    agent.call("supply_set_output", output("CH2", true));
    let handle = begin_sweep(&mut agent, &psu, 2);
    let ended = agent.call("sweep_status", handle);
    assert!(ended["state"] == "completed" && ended["rows"] == 2, "{ended}");
    assert!(psu.is_on("CH1") && !psu.is_on("CH2"));
}

#[test]
fn others_may_read_what_a_sweep_sets_and_switch_it_off_but_not_change_it() {
    let (psu, labgate) = supply_bench("");
    let [mut owner, mut other] = [labgate.serve(), labgate.serve()];
    let handle = begin_sweep(&mut owner, &psu, 6);
    other.refusal("supply_set", volts("CH1", 9.0), handle["handle"].as_str().unwrap());
    other.refusal("send_raw", json!({"command": "SOUR1:VOLT 9"}), "is setting CH1");
    other.call("supply_set", volts("CH3", 1.0));
    other.call("supply_get_state", json!({}));
    other.call("supply_set_output", output("CH1", false));
    let ended = owner.try_call("sweep_status", handle).unwrap_err();
    assert!(ended["rows"] == 0 && psu.state()["CH1"]["voltage"]["setpoint"] == 2.0, "{ended}");
    other.call("supply_set", volts("CH1", 9.0));
}
