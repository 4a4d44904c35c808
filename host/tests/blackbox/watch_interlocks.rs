//! An interlock holds between calls too, across protocols and across the death of the service.

use serde_json::{Value, json};

use crate::sandbox::RULE;
use crate::support::calls::{bath_bench, entry, interlock, is_on, output};
use crate::support::wired::Wired;
use crate::support::{Labgate, Sim, eventually, instrument};

const COOLER: &str = "visco TemperatureController";

struct Bench {
    psu: Sim,
    visco: Sim,
    labgate: Labgate,
}

impl Bench {
    /// A hand has started the viscometer's controller, and `labgate call` has switched CH1 on.
    fn live(rules: &str) -> Self {
        let bench = Self::idle(rules);
        bench.visco.panel("TemperatureController start");
        bench.labgate.call("supply_set_output", output("CH1", true));
        bench
    }

    fn idle(rules: &str) -> Self {
        let psu = Sim::start("dp832");
        let visco = Sim::start("viscometer");
        let tables = instrument("psu", "rigol-dp800", &psu) + &instrument("visco", "lads", &visco);
        let labgate = Labgate::with(&(tables + rules));
        if rules.contains("unruly") {
            labgate.write("plugins/unruly.wasm", RULE);
        }
        Self { psu, visco, labgate }
    }
}

/// Gives the cause that is recorded. The fault comes while a service watches, after one has been killed, and while none runs.
fn trips_on(rules: &str, fault: impl Fn(&Bench) + Sync) -> Vec<String> {
    let trial = |story: &str| {
        let bench = Bench::live(rules);
        let Bench { psu, labgate, .. } = &bench;
        for step in story.split(' ') {
            match step {
                "kill" => labgate.crash(labgate.serve()),
                "start" => drop(labgate.call("list_rules", json!({}))),
                "read" => eventually("both are read", || {
                    labgate.status()["signals"].as_array().unwrap().iter().filter(|it| it["value"] == true).count() > 1
                }),
                _ => {
                    assert!(psu.is_on("CH1"));
                    fault(&bench);
                }
            }
        }
        let trip = labgate.trip();
        assert!(!psu.is_on("CH1") && trip["node_alias"] == "psu" && trip["status"] == "confirmed", "{story}: {trip}");
        assert_eq!(labgate.status()["stops"][0]["instrument"], "psu");
        trip["error"].as_str().unwrap().to_owned()
    };
    ["read fault", "kill start read fault", "kill fault start"].map(trial).into()
}

fn supply_needs_cooler() -> String {
    interlock(&is_on("psu CH1"), &is_on(COOLER))
}

#[test]
fn a_supply_trips_when_the_lads_controller_that_it_needs_stops() {
    for cause in trips_on(&supply_needs_cooler(), |bench| bench.visco.panel("TemperatureController stop")) {
        assert!(cause.contains("only while output on TemperatureController of visco is on"), "{cause}");
    }
}

#[test]
fn a_supply_trips_when_the_lads_device_that_it_needs_goes_silent() {
    for cause in trips_on(&supply_needs_cooler(), |bench| bench.visco.signal("STOP")) {
        assert!(cause.contains("has not been read for"), "{cause}");
    }
}

#[test]
fn a_supply_trips_when_the_rule_that_watches_it_traps() {
    let rule = "[rules.unruly-rule]\ndo = \"allow\"\nwatch = [\"visco\", \"TemperatureController\", \"output\"]\nthen = { do = \"trap\" }\n";
    for cause in trips_on(rule, |bench| bench.visco.panel("TemperatureController stop")) {
        assert!(cause.contains("rule-failed"), "{cause}");
    }
}

#[test]
fn a_lads_controller_trips_when_the_supply_that_it_needs_goes_off_or_silent() {
    let faults: [fn(&Sim); 2] = [|psu| psu.panel("OUTP CH1,OFF"), |psu| psu.signal("STOP")];
    for fault in faults {
        let Bench { psu, visco, labgate } = Bench::idle(&interlock(&is_on(COOLER), &is_on("psu CH1")));
        labgate.call("supply_set_output", output("CH1", true));
        labgate.call(
            "lads_call_method",
            json!({"alias": "visco", "function": "TemperatureController", "method_name": "Start"}),
        );
        fault(&psu);
        assert_eq!(labgate.trip()["node_alias"], "visco");
        assert_eq!(visco.state()["TemperatureController"]["running"], false);
    }
}

#[test]
fn a_heater_trips_when_its_pump_stops_moving_anything() {
    let (bath, labgate) = bath_bench(&interlock(&is_on("bath CH1"), &entry("bath CH1 measured-flow", "min = 1")));
    labgate.call("bath_set", json!({"pump": true}));
    labgate.call("bath_set", json!({"heater": true}));
    bath.panel("BLOCK ON");
    assert!(labgate.trip()["error"].as_str().unwrap().contains("measured-flow") && bath.state()["output"] == false);
}

#[test]
fn a_trip_takes_what_depends_on_the_instrument_off_first() {
    let wired = Wired::start();
    let rules = interlock(&is_on("psu CH2"), &is_on("psu CH3")) + &interlock(&is_on("load2 CH1"), &is_on("psu CH1"));
    let labgate = wired.labgate(&rules);
    let mut agent = labgate.serve();
    for channel in ["CH1", "CH3", "CH2"] {
        agent.call("supply_set_output", output(channel, true));
    }
    agent.call("load_set_input", json!({"instrument": "load2", "on": true}));
    wired.take_sent();
    wired.panel("psu", "OUTP CH3,OFF");
    labgate.trip();
    let sent = wired.take_sent();
    let position = |text: &str| sent.iter().position(|it| it.contains(text)).unwrap_or_else(|| panic!("{sent:?}"));
    assert!(position("load2") < position("CH1,OFF") && position("CH2,OFF") < position("CH3,OFF"), "{sent:?}");
    let tripped: Vec<Value> = labgate.records_of("tripped").into_iter().map(|mut it| it["node_alias"].take()).collect();
    assert_eq!(tripped, ["psu"]);
}

#[test]
fn switching_both_off_in_the_right_order_never_trips() {
    let wired = Wired::start();
    let labgate =
        wired.labgate(&(interlock(&is_on("load CH1"), &is_on("psu CH1")) + "[supervision]\nevery = \"1 ms\"\n"));
    let mut agent = labgate.serve();
    for _ in 0..40 {
        agent.call("supply_set_output", output("CH1", true));
        agent.call("load_set_input", json!({"instrument": "load", "on": true}));
        agent.call("load_set_input", json!({"instrument": "load", "on": false}));
        agent.call("supply_set_output", output("CH1", false));
    }
    assert!(labgate.records_of("tripped").is_empty());
}
