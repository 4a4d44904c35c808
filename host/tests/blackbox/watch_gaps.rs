//! A watch must not end, or begin anew, while its channel is at work.

use serde_json::json;

use crate::support::calls::{bath_bench, board_bench, bound, entry, interlock, is_on, output};
use crate::support::{Labgate, Sim, eventually, instrument};

#[test]
fn an_interlock_on_a_second_switch_is_watched_though_the_output_is_off() {
    let psu = Sim::start("dp832");
    psu.panel("OUTP CH3,ON");
    let rules = interlock(&entry("bath CH1 pump", "is = true"), &is_on("psu CH3"));
    let (bath, labgate) = bath_bench(&(instrument("psu", "rigol-dp800", &psu) + &rules));
    labgate.call("bath_set", json!({"pump": true}));
    // Past the time for which a channel may read as off after its switch-on.
    std::thread::sleep(std::time::Duration::from_secs(3));
    psu.panel("OUTP CH3,OFF");
    assert_eq!((&labgate.trip()["node_alias"], &bath.state()["pump"]), (&json!("bath"), &json!(false)));
}

#[test]
fn one_call_switches_a_heater_and_the_pump_that_it_needs_off() {
    let (bath, labgate) = bath_bench(&interlock(&is_on("bath CH1"), &entry("bath CH1 pump", "is = true")));
    labgate.call("bath_set", json!({"pump": true, "heater": true}));
    labgate.call("bath_set", json!({"pump": false, "heater": false}));
    let switched: Vec<String> = bath.changes().into_iter().filter(|sent| !sent.contains("WDOG")).collect();
    assert_eq!(switched, [":PUMP ON", ":HEATer ON", ":HEATer OFF", ":PUMP OFF"]);
}

#[test]
fn a_trip_that_is_not_confirmed_is_shown_and_a_reset_does_not_abandon_it() {
    let (psu, labgate) = board_bench("for = 0", "");
    labgate.call("supply_set_output", output("CH3", true));
    psu.fault(json!({"kind": "ignore", "on": "OFF", "lasting": true}));
    psu.panel("BOARD 0.2");
    assert_eq!(labgate.trip()["status"], "unconfirmed");
    assert!(labgate.run(&["status"]).stdout.contains("NOT CONFIRMED"));
    assert!(labgate.run(&["reset"]).stderr.contains("NOT confirmed"));
    eventually("it has tripped again", || labgate.records_of("tripped").len() == 2);
    psu.fault(json!({"kind": "clear"}));
    eventually("it is off", || !psu.is_on("CH3"));
}

#[test]
fn a_unit_stays_watched_when_a_hand_starts_one_controller_and_stops_the_other() {
    let lads = Sim::start("viscometer");
    let labgate = Labgate::with(&(instrument("visco", "lads", &lads) + &bound("visco Temperature value", "max = 40")));
    labgate.call("lads_call_method", json!({"alias": "visco", "function": "SpeedController", "method_name": "Start"}));
    lads.panel("TemperatureController start");
    lads.panel("SpeedController stop");
    let is_watched = |channel: &str| labgate.status()["signals"].to_string().contains(channel);
    eventually("the first is given up", || !is_watched("SpeedController"));
    lads.panel("TemperatureController 60");
    assert_eq!(labgate.trip()["node_alias"], "visco");
}

#[test]
fn edits_of_another_bound_do_not_give_a_breach_its_time_anew() {
    let (psu, labgate) = board_bench("for = 4", "");
    labgate.call("supply_set_output", output("CH3", true));
    psu.panel("BOARD 0.2");
    let watched = entry("psu CH3 measured-current", "max = 0.5, for = 4");
    let mut edits = 0;
    eventually("it trips", || {
        edits += 1;
        let other = entry("psu CH1 voltage", &format!("max = {}", 5 + edits % 10));
        labgate.configure(&format!(
            "{}[rules.limits]\nbounds = [{watched}, {other}]\n# end\n",
            instrument("psu", "rigol-dp800", &psu)
        ));
        std::thread::sleep(std::time::Duration::from_millis(1100));
        !psu.is_on("CH3")
    });
}

#[test]
fn a_crash_does_not_give_a_channel_its_time_to_come_up_anew() {
    let (bath, labgate) = bath_bench(&bound("bath CH1 measured-flow", "min = 1"));
    let mut agent = labgate.serve();
    agent.call("bath_set", json!({"pump": true, "heater": true}));
    let note = || {
        let files = labgate.home().join("known").read_dir().unwrap().map(|entry| entry.unwrap().path());
        files.into_iter().find(|file| file.extension().is_some_and(|it| it == "watched"))
    };
    eventually("the watch is noted", || note().is_some());
    labgate.crash(agent);
    let a_minute_ago = std::time::SystemTime::now() - std::time::Duration::from_secs(60);
    std::fs::File::options().write(true).open(note().unwrap()).unwrap().set_modified(a_minute_ago).unwrap();
    bath.panel("SYST:WDOG 0;:BLOCK ON;:HEAT ON");
    let _agent = labgate.serve();
    assert!(labgate.trip()["live"][0]["age_s"].as_f64() > Some(59.0));
}
