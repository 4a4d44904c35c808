//! A rule about what a load draws holds in every mode, and whichever instrument's change leads there.

use serde_json::{Value, json};

use crate::support::calls::{ASKED, NOTHING, approval, bound, entry, interlock, is_on, output, raw, volts};
use crate::support::wired::Wired;
use crate::support::{Labgate, Sim, instrument, load_bench};

/// With 24 V on both loads.
fn powered(rules: &str) -> (Wired, Labgate) {
    let bench = Wired::start();
    bench.panel("psu", "APPL CH1,24,3;:APPL CH2,24,3;:OUTP CH1,ON;:OUTP CH2,ON");
    let labgate = bench.labgate(rules);
    (bench, labgate)
}

fn input(alias: &str) -> Value {
    json!({"instrument": alias, "on": true})
}

fn level(alias: &str, name: &str, value: f64) -> Value {
    json!({"instrument": alias, name: value})
}

#[test]
fn a_bound_on_current_or_power_holds_in_constant_resistance() {
    for (alias, quantity, keys) in [("load", "current", "max = 2"), ("load2", "power", "max = 10")] {
        let (bench, labgate) = powered(&bound(&format!("{alias} CH1 {quantity}"), keys));
        let mut agent = labgate.serve();
        agent.call("load_set", level(alias, "resistance_ohm", 2.0));
        bench.take_sent();
        agent.refusal("load_set_input", input(alias), "but the operator's limit is at most");
        assert_eq!(bench.sent(), NOTHING);

        agent.call("load_set", level(alias, "resistance_ohm", 100.0));
        agent.call("load_set_input", input(alias));
        agent.call("load_set", level(alias, "resistance_ohm", 60.0));
        bench.take_sent();
        agent.refusal("send_raw", raw(alias, if alias == "load" { "COND 0.1" } else { "RES 10" }), "may reach");
        assert_eq!(bench.sent(), NOTHING);
    }
}

#[test]
fn a_draw_that_nothing_bounds_needs_a_person() {
    let (bench, labgate) = powered(&bound("load CH1 current", "max = 2"));
    let mut agent = labgate.serve();
    for (name, value) in [("voltage_v", 12.0), ("power_w", 10.0)] {
        agent.call("load_set", level("load", name, value));
        agent.refusal("load_set_input", input("load"), ASKED);
    }
    // With no source yet, any may come.
    bench.panel("psu", "OUTP CH1,OFF");
    agent.call("load_set", level("load", "resistance_ohm", 24.0));
    agent.refusal("load_set_input", input("load"), "switch the source on first");
    assert!(!bench.sent().contains(&"load :INPut ON".into()));

    bench.panel("psu", "OUTP CH1,ON");
    agent.call("load_set", json!({"instrument": "load", "power_w": 10, "uvp_v": 6}));
    agent.call("load_set_input", input("load"));
    assert_eq!(bench.state("load")["input"], true);
}

#[test]
fn a_supply_cannot_take_a_live_load_past_its_bound() {
    let (bench, labgate) = powered(&bound("load CH1 current", "max = 2"));
    bench.panel("psu", "APPL CH1,5,3");
    let mut agent = labgate.serve();
    agent.call("load_set", level("load", "resistance_ohm", 5.0));
    agent.call("load_set_input", input("load"));
    bench.take_sent();
    agent.refusal("supply_set", volts("CH1", 12.0), "may reach 2.4 A");
    agent.call("supply_set_output", output("CH1", false));
    agent.call("supply_set", volts("CH1", 12.0));
    agent.refusal("supply_set_output", output("CH1", true), "if CH1 of psu feeds it");
    agent.call("supply_set", volts("CH1", 9.0));
    agent.call("supply_set_output", output("CH1", true));
    // This one measures another voltage than the load does.
    agent.call("supply_set", volts("CH2", 30.0));
    let sent = ["OUTPut CH1,OFF", "SOURce1:VOLTage 12", "SOURce1:VOLTage 9", "OUTPut CH1,ON", "SOURce2:VOLTage 30"];
    assert_eq!(bench.sent(), sent.map(|command| format!("psu :{command}")));
}

#[test]
fn a_load_that_is_not_there_holds_up_a_supply_only_if_labgate_left_it_on() {
    for was_left_on in [false, true] {
        let psu = Sim::start("dp832");
        let (load, labgate) =
            load_bench(&(instrument("psu", "rigol-dp800", &psu) + &bound("load CH1 power", "max = 10")));
        let mut agent = labgate.serve();
        agent.call("load_set_input", json!({"on": was_left_on}));
        drop(load);
        assert_eq!(agent.try_call("supply_set_output", output("CH1", true)).is_err(), was_left_on);
        assert_eq!(psu.changes().is_empty(), was_left_on);
    }
}

#[test]
fn a_condition_on_current_counts_unless_it_is_shown_to_be_false() {
    let guarded = entry("load CH1 current", "min = 2");
    for rules in [approval("load CH1 current", "min = 2"), interlock(&guarded, &is_on("psu CH3"))] {
        let (bench, labgate) = powered(&rules);
        let mut agent = labgate.serve();
        agent.call("load_set", level("load", "resistance_ohm", 1.0));
        agent.refusal("load_set_input", input("load"), "may reach 24 A");
        assert_eq!(bench.state("load")["input"], false);
        agent.call("load_set", level("load", "resistance_ohm", 100.0));
        agent.call("load_set_input", input("load"));
    }
}

#[test]
fn what_a_load_needs_stays_on_while_it_may_draw_that_much_in_another_mode() {
    let (bench, labgate) = powered(&interlock(&entry("load CH1 current", "min = 2"), &is_on("psu CH3")));
    let mut agent = labgate.serve();
    agent.call("supply_set_output", output("CH3", true));
    agent.call("load_set", level("load", "resistance_ohm", 10.0));
    agent.call("load_set_input", input("load"));
    agent.refusal("supply_set_output", output("CH3", false), "must stay on");
    assert_eq!(bench.state("psu")["CH3"]["output"], true);
    agent.call("load_set", level("load", "resistance_ohm", 100.0));
    agent.call("supply_set_output", output("CH3", false));
}

#[test]
fn next_to_no_volts_is_a_short_circuit_on_any_load() {
    let (bench, labgate) = powered("");
    let mut agent = labgate.serve();
    for (alias, by_hand) in [("load", "VOLT 0;:FUNC CV"), ("load2", "VOLT 0;:FUNC VOLT")] {
        agent.refusal("load_set", level(alias, "voltage_v", 0.0), "close to a short circuit");
        bench.panel(alias, by_hand);
        agent.refusal("load_set_input", input(alias), "close to a short circuit");
        assert_eq!(bench.sent(), NOTHING);
        agent.call("load_set", level(alias, "voltage_v", 0.5));
        bench.take_sent();
    }
}

#[test]
fn a_stored_curve_that_the_panel_has_chosen_needs_a_person() {
    let (load, labgate) = load_bench("");
    let mut agent = labgate.serve();
    load.panel("FUNC ARB");
    agent.refusal("load_set_input", json!({"on": true}), ASKED);
    assert_eq!(load.changes(), NOTHING);
    agent.call("send_raw", raw("load", "FUNC CC;:INP ON"));
}
