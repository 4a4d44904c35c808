//! A rule holds for the state that a channel ends in, whether it is set first or switched on first.

use serde_json::{Value, json};

use crate::support::calls::{
    ASKED, NOTHING, approval, approve, bound, entry, interlock, is_on, output, raw, supply_bench, volts,
};
use crate::support::{Labgate, Sim, instrument, load_bench};

#[test]
fn switching_on_puts_a_held_value_under_its_interlock() {
    let (psu, labgate) = supply_bench(&interlock(&entry("psu CH1 voltage", "min = 24"), &is_on("psu CH3")));
    let mut agent = labgate.serve();
    psu.panel("VOLT 26");
    agent.refusal("supply_set_output", output("CH1", true), "only while output on CH3 of psu is on");
    assert_eq!(psu.changes(), NOTHING);
    psu.panel("VOLT 23");
    agent.call("supply_set_output", output("CH1", true));
}

#[test]
fn raising_a_live_channel_is_judged_as_switching_it_on() {
    let (psu, labgate) = supply_bench(&(interlock(&is_on("psu CH1"), &is_on("psu CH3")) + "for = \"1 h\"\n"));
    let mut agent = labgate.serve();
    psu.panel("APPL CH1,5,1;:OUTP CH1,ON");
    agent.refusal("supply_set", volts("CH1", 30.0), "raising it counts as switching it on");
    agent.refusal("send_raw", raw("psu", "CURR 2"), "raising it counts as switching it on");
    agent.call("supply_set", json!({"channel": "CH1", "voltage_v": 4, "current_a": 1, "ovp_v": 6}));
    agent.call("send_raw", raw("psu", "OUTP CH1,OFF;:VOLT 5"));
    assert_eq!(psu.state()["CH1"]["voltage"]["highest"], 5.0);
    assert!(!psu.changes().iter().any(|sent| sent.contains("CURRent 2")));
}

#[test]
fn a_live_channel_may_be_raised_towards_its_bound_but_not_beside_a_broken_one() {
    let bounds = [entry("psu CH1 voltage", "min = 3, max = 5"), entry("psu CH1 current", "max = 1")].join(", ");
    let (psu, labgate) = supply_bench(&format!("[rules.limits]\nbounds = [{bounds}]"));
    let mut agent = labgate.serve();
    psu.panel("APPL CH1,1,3;:OUTP CH1,ON");
    agent.refusal("supply_set", volts("CH1", 2.0), "current on CH1 is set to 3 A");
    psu.panel("CURR 1");
    assert_eq!(agent.call("supply_set", volts("CH1", 2.0))["verdicts"][0]["severity"], "warn");
    assert_eq!(psu.changes(), [":SOURce1:VOLTage 2"]);
}

#[test]
fn a_command_that_sets_two_levels_is_judged_in_the_worse_order() {
    let (psu, labgate) = supply_bench(&bound("psu CH1 power", "max = 10"));
    let mut agent = labgate.serve();
    psu.panel("APPL CH1,20,0.5;:OUTP CH1,ON");
    agent.refusal("send_raw", raw("psu", "APPL CH1,5,2"), "40 W");
    agent.call("send_raw", raw("psu", "APPL CH1,5,0.4"));
    assert_eq!(psu.changes(), [":APPLy CH1,5,0.4"]);
}

#[test]
fn an_approved_switch_on_does_not_cover_a_higher_voltage() {
    let (psu, labgate) = supply_bench(&approval("psu CH1 output", "is = true"));
    let mut agent = labgate.serve();
    agent.call("supply_set", volts("CH1", 3.3));
    approve(&labgate, &agent.refusal("supply_set_output", output("CH1", true), ASKED));
    agent.call("supply_set_output", output("CH1", true));
    agent.refusal("supply_set", volts("CH1", 30.0), ASKED);
    agent.call("supply_set", volts("CH1", 3.0));
    assert_eq!(psu.changes(), [":SOURce1:VOLTage 3.3", ":OUTPut CH1,ON", ":SOURce1:VOLTage 3"]);
}

#[test]
fn an_approved_voltage_is_approved_for_the_output_as_it_was() {
    let (psu, labgate) = supply_bench(&approval("psu CH1 voltage", "min = 24"));
    let mut agent = labgate.serve();
    let asked = agent.refusal("supply_set", volts("CH1", 26.0), ASKED);
    assert!(labgate.run(&["approve"]).stdout.contains("CH1 output = off"));
    approve(&labgate, &asked);
    agent.call("supply_set_output", output("CH1", true));
    agent.refusal("supply_set", volts("CH1", 26.0), ASKED);
    agent.call("supply_set_output", output("CH1", false));
    agent.call("supply_set", volts("CH1", 26.0));
    assert_eq!(psu.changes(), [":OUTPut CH1,ON", ":OUTPut CH1,OFF", ":SOURce1:VOLTage 26"]);
}

#[test]
fn a_timer_is_seen_on_a_channel_that_is_not_selected() {
    for sequencer in ["TIMEr", "DELAY"] {
        let (psu, labgate) = supply_bench("");
        let mut agent = labgate.serve();
        psu.panel(&format!("INST CH2;:{sequencer} ON;:INST CH1"));
        agent.refusal("supply_set_output", output("CH2", true), "will play its stored table");
        assert_eq!(psu.state()["selected"], "CH1");
        psu.panel("INST CH2");
        agent.call("supply_set_output", output("CH1", true));
        assert_eq!(psu.changes(), [":OUTPut CH1,ON"]);
    }
}

#[test]
fn a_program_is_asked_about_for_what_it_may_set_unless_it_is_trusted() {
    let sim = Sim::start("viscometer");
    let trusted = "trusted_templates = [{ instrument = \"visc\", name = \"Analytical Method C (short)\" }]";
    let rules = approval("visc TemperatureController target", "min = 40");
    let start = |name: &str| json!({"alias": "visc", "template_name": name});
    let labgate = Labgate::with(&(instrument("visc", "lads", &sim) + &rules));
    let mut agent = labgate.serve();
    agent.refusal("lads_start_program", start("Analytical Method A (30rpm)"), "not among `trusted_templates`");
    labgate.configure(&(instrument("visc", "lads", &sim) + &rules + trusted));
    agent.refusal("lads_start_program", start("Analytical Method A (30rpm)"), ASKED);
    assert_eq!(sim.changes(), NOTHING);
    agent.call("lads_start_program", start("Analytical Method C (short)"));
}

fn ovp(volts: f64) -> Value {
    json!({"channel": "CH1", "ovp_v": volts})
}

#[test]
fn widening_or_disarming_a_protection_needs_a_person() {
    let (psu, labgate) = supply_bench("");
    let mut agent = labgate.serve();
    agent.call("supply_set", json!({"channel": "CH1", "ovp_v": 5.5, "ocp_a": 1}));
    agent.call("supply_set", ovp(5.0));
    let sent = psu.changes();
    agent.refusal("supply_set", ovp(30.0), "would widen it to 30 V");
    agent.refusal("supply_set", json!({"channel": "CH1", "ocp_a": 2}), ASKED);
    for command in [":OUTP:OVP CH1,OFF", "CURR:PROT:STAT 0", "VOLT:PROT MAX"] {
        agent.refusal("send_raw", raw("psu", command), ASKED);
    }
    assert_eq!(psu.changes(), sent);
    agent.call("send_raw", raw("psu", ":OUTP:OVP CH2,OFF"));

    let (load, labgate) = load_bench("");
    let mut agent = labgate.serve();
    agent.call("load_set", json!({"uvp_v": 3}));
    agent.call("load_set", json!({"uvp_v": 4}));
    let sent = load.changes();
    agent.refusal("load_set", json!({"uvp_v": 0}), "would disarm it");
    agent.refusal("load_set", json!({"uvp_v": 3}), "would widen it");
    assert_eq!(load.changes(), sent);
}

#[test]
fn a_threshold_may_move_within_its_bound_but_not_be_disarmed() {
    for (keys, may_widen) in [("max = 7", true), ("min = 1", false)] {
        let (psu, labgate) = supply_bench(&bound("psu CH1 ovp", keys));
        let mut agent = labgate.serve();
        agent.call("supply_set", ovp(5.5));
        assert_eq!(agent.try_call("supply_set", ovp(7.0)).is_ok(), may_widen);
        agent.refusal("send_raw", raw("psu", ":OUTP:OVP CH1,OFF"), ASKED);
        assert_eq!(psu.changes().len(), if may_widen { 4 } else { 2 });
    }
}

#[test]
fn a_step_that_comes_within_a_second_of_the_last_waits() {
    let (psu, labgate) = supply_bench(&bound("psu CH1 voltage", "max_step = 0.5"));
    let mut agent = labgate.serve();
    agent.call("supply_set", volts("CH1", 0.5));
    assert_eq!(labgate.run(&["call", "supply_set", &volts("CH1", 1.0).to_string()]).status, 0);
    let axis = json!({"tool": "supply_set", "arguments": {"channel": "CH1"}, "vary": "voltage_v", "values": [1.5, 2]});
    agent.call("sweep", json!({"axes": [axis]}));
    assert_eq!(psu.changes(), [0.5, 1.0, 1.5, 2.0].map(|volts| format!(":SOURce1:VOLTage {volts}")));
    // The least that a wait can last does not depend on the machine's speed.
    let mut sent = labgate.records();
    sent.retain(|record| record["phase"] == "completed");
    let times: Vec<jiff::Timestamp> =
        sent.iter().map(|it| it["steps"][0]["time"].as_str().unwrap().parse().unwrap()).collect();
    assert!(times.windows(2).all(|pair| pair[0].duration_until(pair[1]).as_secs_f64() >= 1.0), "{times:?}");
}

#[test]
fn a_unit_counts_as_on_while_a_controller_of_it_runs() {
    let heater = |method: &str| json!({"alias": "visc", "function": "TemperatureController", "method_name": method});
    let visc = Sim::start("viscometer");
    let table = instrument("visc", "lads", &visc);
    let asking = Labgate::with(&(table.clone() + &approval("visc ViscometerUnit output", "is = true")));
    asking.serve().refusal("lads_call_method", heater("Start"), ASKED);
    let (psu, labgate) = supply_bench(&(table + &interlock(&is_on("visc ViscometerUnit"), &is_on("psu CH1"))));
    let mut agent = labgate.serve();
    agent.refusal("lads_call_method", heater("Start"), "only while output on CH1 of psu is on");
    assert_eq!(visc.changes(), NOTHING);
    psu.panel("OUTP CH1,ON");
    agent.call("lads_call_method", heater("Start"));
    agent.refusal("supply_set_output", output("CH1", false), "TemperatureController is on");
    agent.call("lads_call_method", heater("Stop"));
    agent.call("supply_set_output", output("CH1", false));
}

#[test]
fn tripping_a_channels_own_protection_is_no_way_to_take_it_from_what_needs_it() {
    let (psu, labgate) = supply_bench(&interlock(&is_on("psu CH3"), &is_on("psu CH1")));
    psu.panel("VOLT 5;:OUTP CH1,ON;:OUTP CH3,ON");
    let mut agent = labgate.serve();
    agent.refusal("supply_set", ovp(4.0), "must stay on");
    agent.call("supply_set", ovp(6.0));
    agent.refusal("supply_set", volts("CH1", 12.0), "must stay on");
    agent.call("supply_set", volts("CH1", 5.5));
    assert_eq!(psu.state()["CH1"]["output"], true);
}
