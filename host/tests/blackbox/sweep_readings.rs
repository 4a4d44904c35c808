//! Readings that a sweep must not take at face value: those with warnings, frozen ones and those of poor quality.

use serde_json::{Value, json};

use crate::scope::{DIALECTS, assert_says, bench};
use crate::support::{Labgate, Sim, instrument};
use crate::sweep_trips::{Wired, amps};

fn ripple() -> Value {
    json!({"tool": "measure", "arguments": {"channel": "CHAN1", "item": "VPP"}, "pick": ["value"]})
}

fn csv(result: &Value) -> String {
    std::fs::read_to_string(result["csv"]["path"].as_str().unwrap()).unwrap()
}

#[test]
fn a_readings_warning_reaches_its_row_the_result_and_the_report() {
    let (wired, labgate, mut agent) = Wired::start("");
    let order = json!({"axes": [amps(json!([0.5, 1, 2]))], "reads": [ripple()], "wait_s": 250});
    agent.call("set_channel", json!({"channel": "CHAN1", "scale_v_div": 1}));
    let coarse = agent.call("sweep", order.clone());
    assert_eq!(csv(&coarse).lines().filter(|row| row.contains("Resolution")).count(), 3);
    assert_says(&coarse["warnings"][0]["text"], "Resolution");
    assert_eq!([&coarse["warnings"][0]["rows"], &coarse["rows_with_warnings"]], [3, 3]);
    assert!(labgate.run(&["witness", "report"]).stdout.contains("in 3 rows from row 1: Resolution"));

    agent.call("set_channel", json!({"channel": "CHAN1", "coupling": "AC", "scale_v_div": 0.02, "offset_v": 0}));
    let fine = agent.call("sweep", order);
    assert!(fine.get("warnings").is_none() && !csv(&fine).contains("warnings"), "{fine}");
    assert_eq!(wired.currents(), [0.5, 1.0, 2.0, 0.5, 1.0, 2.0]);
}

#[test]
fn a_setting_that_the_instrument_rounds_is_marked_in_its_row() {
    let (scope, _labgate, mut agent) = bench("ds1054z", "");
    let axis = json!({"tool": "set_timebase", "vary": "scale_s_div", "values": [0.001, 0.0011]});
    let result = agent.call("sweep", json!({"axes": [axis], "wait_s": 250}));
    assert_says(&result["warnings"][0]["text"], "reads back as 0.001");
    assert_eq!((&result["warnings"][0]["first_row"], scope.changes().len()), (&json!(2), 2));
}

#[test]
fn a_frozen_trace_is_refused_unless_each_point_takes_a_new_one() {
    let (wired, _labgate, mut agent) = Wired::start("");
    let sweep = |axes: Value, read: Value| json!({"axes": axes, "reads": [read], "wait_s": 250});
    let load = json!([amps(json!([0.5, 1]))]);
    agent.call("capture", json!({"channel": "CHAN2"}));
    let waveform = json!({"tool": "get_waveform", "arguments": {"channel": "CHAN1"}});
    for read in [ripple(), waveform, json!({"tool": "screenshot"})] {
        agent.refusal("sweep", sweep(load.clone(), read), "call run");
    }
    agent.refusal("sweep", sweep(json!([]), ripple()), "the scope is stopped");
    agent.call("set_trigger", json!({"level": 4}));
    agent.call("single", json!({}));
    agent.refusal("sweep", sweep(load.clone(), ripple()), "armed for a single shot");
    assert!(wired.currents().is_empty());

    agent.call("set_trigger", json!({"level": 1.5}));
    let shots = json!([amps(json!([0.7])), {"tool": "capture", "vary": "channel", "values": ["CHAN2"]}]);
    assert_eq!(agent.call("sweep", sweep(shots, ripple()))["rows"], 1);
    let cursor = json!([{"tool": "set_cursors", "arguments": {"mode": "TRACK"}, "vary": "ax", "values": [0, 1e-4]}]);
    let along = agent.call("sweep", sweep(cursor, json!({"tool": "get_cursor_values"})));
    assert_says(&along["warnings"], "the scope is stopped");
    agent.call("run", json!({}));
    assert_eq!(agent.call("sweep", sweep(load, ripple()))["rows"], 2);
    assert_eq!(wired.currents(), [0.7, 0.5, 1.0]);
}

#[test]
fn a_trace_that_waits_for_its_trigger_is_kept_out_of_the_figures() {
    let (scope, _labgate, mut agent) = bench("ds1054z", "");
    let axis = json!({"tool": "set_trigger", "arguments": {"sweep": "NORMAL"}, "vary": "level", "values": [1, 4]});
    let read = json!({"tool": "measure", "arguments": {"channel": "CHAN2", "item": "VPP"}, "pick": ["value"]});
    let result = agent.call("sweep", json!({"axes": [axis], "reads": [read], "wait_s": 250}));
    assert_eq!([&result["columns"][2]["rows_not_good"], &result["rows_with_warnings"]], [1, 1], "{result}");
    assert_says(&result["warnings"], "waiting for a trigger");
    assert_says(&json!(scope.changes()), "LEVel 4");
}

#[test]
fn readings_of_poor_quality_are_marked_and_give_no_range_and_no_plot() {
    let lads = Sim::start("viscometer");
    let labgate = Labgate::with(&instrument("visco", "lads", &lads));
    let mut agent = labgate.serve();
    let mut log = |function: &str| {
        let arguments = json!({"alias": "visco", "function": function});
        let read = json!({"tool": "lads_get_sensor_value", "arguments": arguments, "pick": [".value"]});
        agent.call("sweep", json!({"reads": [read], "count": 2, "wait_s": 250}))
    };
    let at_rest = log("Viscosity");
    let column =
        at_rest["columns"].as_array().unwrap().iter().find(|it| it["name"] == "visco.Viscosity.value").unwrap();
    assert!(column.get("min").is_none() && column["rows_not_good"] == 2, "{at_rest}");
    assert!(at_rest.get("plot").is_none() && csv(&at_rest).lines().skip(1).all(|row| row.contains(",uncertain,")));
    let good = log("Temperature");
    assert!(good["columns"][1]["min"].is_number() && good["plot"].is_object() && good.get("warnings").is_none());
    assert!(lads.changes().is_empty());
}

#[test]
fn a_channel_that_displays_amperes_is_not_read_as_volts() {
    for model in DIALECTS {
        let (scope, _labgate, mut agent) = bench(model, "");
        let peak = json!({"channel": "CHAN2", "item": "VPP"});
        assert_eq!(agent.call("measure", peak.clone())["unit"], "V");
        scope.panel(":CHAN2:UNIT AMP");
        assert_eq!(agent.call("measure", peak)["unit"], "A");
        let trace = agent.call("get_waveform", json!({"channel": "CHAN2"}));
        assert_says(&trace["warnings"], "CHAN2 displays A");
        assert!(trace["unit"] == "A" && scope.received().contains(&":CHANnel2:UNITs?".into()));
    }
}
