//! Bounds on measurements hold for as long as a channel is live.

use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::calls::{NOTHING, bath_bench, board_bench, bound, entry, output, supply_bench};
use crate::support::{Labgate, Sim, eventually, instrument};

const SHORT: &str = "BOARD 0.2";

fn draws(labgate: &Labgate, range: std::ops::Range<f64>) -> bool {
    labgate.watched("measured-current").as_f64().is_some_and(|amps| range.contains(&amps))
}

/// Waits until the supply has been read this many more times.
fn await_readings(psu: &Sim, count: usize) {
    let readings = || psu.received().iter().filter(|message| message.contains("MEAS")).count();
    let wanted = readings() + count;
    eventually("it has been read", || readings() >= wanted);
}

#[test]
fn a_short_trips_with_no_client_and_latches_until_a_reset() {
    let (psu, labgate) = board_bench("for = \"200 ms\"", "");
    labgate.call("supply_set_output", output("CH1", true));
    labgate.call("supply_set_output", output("CH3", true));
    sleep(Duration::from_secs(2));
    assert!(psu.is_on("CH3") && draws(&labgate, 0.05..0.15) && labgate.status()["clients"] == json!([]));
    psu.panel(SHORT);
    let trip = labgate.trip();
    assert!(!psu.is_on("CH3") && !psu.is_on("CH1"));
    assert_eq!([&trip["status"], &trip["node_alias"], &trip["verdicts"][0]["rule"]], ["confirmed", "psu", "limits"]);
    let currents: Vec<f64> =
        trip["history"][0]["values"].as_array().unwrap().iter().map(|it| it["value"].as_f64().unwrap()).collect();
    assert!(currents.is_sorted() && currents[0] < 0.15 && currents[currents.len() - 1] > 1.9, "{currents:?}");

    eventually("the service has gone", || labgate.status()["running"] == false);
    assert!(labgate.status()["stops"][0]["cause"].as_str().unwrap().contains("measured-current on CH3"));
    psu.panel("BOARD 33");
    let mut agent = labgate.serve();
    agent.refusal("supply_set_output", output("CH3", true), "measured-current on CH3 of psu is 2");
    assert!(!psu.is_on("CH3") && labgate.run(&["reset"]).status == 0);
    agent.call("supply_set_output", output("CH3", true));
    await_readings(&psu, 8);
    assert!(psu.is_on("CH3") && labgate.records_of("tripped").len() == 1);
    assert_eq!(labgate.run(&["witness", "verify"]).status, 0);
}

#[test]
fn an_inrush_shorter_than_for_does_not_trip_however_often_it_comes() {
    let (psu, labgate) = board_bench("for = \"2 s\"", "[supervision]\nevery = \"20 ms\"\n");
    labgate.call("supply_set_output", output("CH3", true));
    for _ in 0..10 {
        psu.panel("BOARD 0.2,0.3");
        sleep(Duration::from_millis(300));
        eventually("the current has fallen", || draws(&labgate, 0.05..0.15));
    }
    assert!(psu.is_on("CH3") && labgate.records_of("tripped").is_empty());
    psu.panel(SHORT);
    assert!(labgate.trip()["verdicts"][0]["detail"]["lasted_s"].as_f64().unwrap() >= 2.0);
}

#[test]
fn only_what_a_rule_asks_for_is_read_and_only_while_it_is_live() {
    let (psu, labgate) = board_bench("for = 0", "[supervision]\nevery = \"10 ms\"\n");
    let is_left_alone = || {
        let before = psu.received().len();
        sleep(Duration::from_millis(400));
        psu.received().len() == before
    };
    let mut agent = labgate.serve();
    agent.call("supply_set_output", output("CH1", true));
    eventually("nothing is polled", is_left_alone);

    agent.call("supply_set_output", output("CH3", true));
    await_readings(&psu, 2);
    let first = psu.received().len();
    let records = labgate.records().len();
    await_readings(&psu, 50);
    assert!(psu.received()[first..].iter().all(|it| it.ends_with("CH3") || it == "*IDN?"), "{:?}", psu.received());
    assert_eq!(labgate.records().len(), records);

    psu.panel("OUTP CH3,OFF");
    eventually("the watch has ended", || labgate.status()["signals"] == json!([]));
    eventually("nothing is polled", is_left_alone);
    assert!(psu.is_on("CH1") && labgate.records_of("tripped").is_empty());
}

#[test]
fn a_channel_that_a_hand_has_switched_on_is_watched_once_a_call_has_found_it() {
    let (psu, labgate) = board_bench("for = 0", "");
    psu.panel("OUTP CH3,ON");
    labgate.call("supply_get_state", json!({}));
    psu.panel(SHORT);
    assert!(labgate.trip()["status"] == "confirmed" && !psu.is_on("CH3"));
}

#[test]
fn a_bound_that_is_added_covers_what_is_on_already() {
    let (psu, labgate) = supply_bench("");
    psu.panel("APPL CH3,3.3,2");
    psu.panel(SHORT);
    let mut agent = labgate.serve();
    agent.call("supply_set_output", output("CH3", true));
    labgate.configure(&(instrument("psu", "rigol-dp800", &psu) + &bound("psu CH3 measured-current", "max = 1")));
    assert!(labgate.trip()["status"] == "confirmed" && !psu.is_on("CH3"));
}

#[test]
fn a_broken_bound_refuses_a_switch_on() {
    let (bath, labgate) = bath_bench(&bound("bath CH1 measured-temperature", "max = \"15 °C\""));
    labgate.serve().refusal("bath_set", json!({"heater": true}), "is 21 °C, but the operator's limit is at most 15");
    assert_eq!(bath.changes(), NOTHING);
}

#[test]
fn a_min_waits_for_a_channel_to_come_up_and_then_holds() {
    let (psu, labgate) = supply_bench(&bound("psu CH3 measured-voltage", "min = 3"));
    psu.panel("APPL CH3,3.3,1");
    labgate.call("supply_set_output", output("CH3", true));
    eventually("it is up", || labgate.watched("measured-voltage").as_f64() > Some(3.0));
    assert!(labgate.records_of("tripped").is_empty());
    psu.panel(SHORT);
    assert!(labgate.trip()["error"].as_str().unwrap().contains("at least 3 V") && !psu.is_on("CH3"));
}

#[test]
fn a_lads_sensor_is_bounded_as_any_other() {
    let visco = Sim::start("viscometer");
    let rule = bound("visco Temperature value", "max = \"26 °C\"");
    let labgate = Labgate::with(&(instrument("visco", "lads", &visco) + &rule));
    visco.panel("TemperatureController 90");
    labgate.call(
        "lads_call_method",
        json!({"alias": "visco", "function": "TemperatureController", "method_name": "Start"}),
    );
    assert!(labgate.trip()["observations"][0]["value"].as_f64() > Some(26.0));
    assert_eq!(visco.state()["TemperatureController"]["running"], false);
}

#[test]
fn a_dead_instrument_does_not_hold_up_the_trip_of_another() {
    let psu = Sim::start("dp832");
    let load = Sim::start("plz405w");
    let bounds = [entry("load CH1 measured-current", "max = 1"), entry("psu CH3 measured-current", "max = 1")];
    let tables =
        instrument("load", "kikusui-plz5w", &load) + "timeout_s = 300\n" + &instrument("psu", "rigol-dp800", &psu);
    let rules = format!("[supervision]\nstale = \"1 h\"\n[rules.limits]\nbounds = [{}]\n", bounds.join(", "));
    let labgate = Labgate::with(&(tables + &rules));
    psu.panel("APPL CH3,3.3,2");
    labgate.call("load_set_input", json!({"on": true}));
    labgate.call("supply_set_output", output("CH3", true));
    load.signal("STOP");
    psu.panel(SHORT);
    assert!(labgate.trip()["node_alias"] == "psu" && !psu.is_on("CH3"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_trip_switches_off_and_latches_on_a_full_disk() {
    let (psu, labgate) = board_bench("for = 0", "");
    let mut agent = labgate.serve();
    agent.call("supply_set_output", output("CH3", true));
    std::os::unix::fs::symlink("/dev/full", labgate.home().join("witness/9999-12.jsonl")).unwrap();
    psu.panel(SHORT);
    eventually("it is off", || !psu.is_on("CH3"));
    agent.refusal("supply_set_output", output("CH3", true), "measured-current");
}

#[test]
fn a_safe_state_that_is_not_confirmed_is_sent_again_even_by_the_next_service() {
    for is_killed in [false, true] {
        let (psu, labgate) = board_bench("for = 0", "");
        labgate.call("supply_set_output", output("CH3", true));
        psu.fault(json!({"kind": "ignore", "on": "OFF", "lasting": true}));
        psu.panel(SHORT);
        assert!(labgate.trip()["status"] == "unconfirmed" && psu.is_on("CH3"));
        if is_killed {
            labgate.crash(labgate.serve());
            labgate.call("list_rules", json!({}));
        }
        psu.fault(json!({"kind": "clear"}));
        eventually("it is off, and the service has gone", || !psu.is_on("CH3") && labgate.status()["running"] == false);
        assert_eq!(labgate.records_of("made_safe").pop().unwrap()["status"], "confirmed");
    }
}

#[test]
fn a_service_that_is_told_to_end_leaves_nothing_live_that_it_was_watching() {
    let (psu, labgate) = board_bench("for = 0", "");
    labgate.call("supply_set_output", output("CH1", true));
    labgate.call("supply_set_output", output("CH3", true));
    assert_eq!(labgate.run(&["service", "stop"]).status, 0);
    assert!(psu.is_on("CH1") && !psu.is_on("CH3") && labgate.status()["stops"] == json!([]));
}

#[test]
fn a_rule_that_only_monitors_records_the_breach_once_and_leaves_it_on() {
    let (psu, labgate) = board_bench("for = 0", "enforce = \"monitor\"\n");
    labgate.call("supply_set_output", output("CH3", true));
    psu.panel(SHORT);
    let warnings = || labgate.records_of("observed").iter().filter(|it| it["operation"] == "supervision").count();
    eventually("it is recorded", || warnings() > 0);
    await_readings(&psu, 5);
    assert!(psu.is_on("CH3") && warnings() == 1 && labgate.status()["stops"] == json!([]));
}

#[test]
fn a_trip_is_replayed_and_reported() {
    let (psu, labgate) = board_bench("for = 0", "");
    labgate.call("supply_set_output", output("CH3", true));
    psu.panel(SHORT);
    labgate.trip();
    let replay = || labgate.run(&["witness", "replay", "--json"]).json()["findings"].take();
    assert_eq!(replay(), json!([]));
    let report = labgate.home().join("report.html");
    assert_eq!(labgate.run(&["witness", "report", "--output", report.to_str().unwrap()]).status, 0);
    assert!(std::fs::read_to_string(report).unwrap().contains("measured-current on CH3 of psu is 2"));

    labgate.configure(&(instrument("psu", "rigol-dp800", &psu) + &bound("psu CH3 measured-current", "max = 2.5")));
    let changes: Vec<[Value; 2]> =
        replay().as_array().unwrap().iter().map(|it| [it["was"].clone(), it["now"].clone()]).collect();
    assert_eq!(changes, [["deny", "allow"]]);
}

#[test]
fn a_mistake_in_the_settings_stops_start_up_with_its_line() {
    for (settings, cause) in [
        (bound("psu CH1 voltage", "max = 5, for = \"1 s\""), "measurement"),
        (bound("psu CH1 measured-current", "max = 1, for = \"1 V\""), "not in s"),
        ("[supervision]\nevery = \"fast\"\n".into(), "such as \"100 ms\""),
        ("[supervision]\nevery = \"2 s\"\nstale = \"3 s\"\n".into(), "twice `every`"),
    ] {
        let error = supply_bench(&format!("model = \"DP832\"\n{settings}")).1.startup_error();
        assert!(error.contains(cause) && error.contains("labgate.toml:"), "{error}");
    }
}
