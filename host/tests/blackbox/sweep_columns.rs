//! A sweep's derived columns, and what it plots.

use serde_json::{Value, json};

use crate::support::jobs::{rows, with};
use crate::support::{Labgate, Sim, instrument};

fn png(result: &Value) -> Vec<u8> {
    std::fs::read(result["plot"]["path"].as_str().unwrap()).unwrap()
}

#[test]
fn the_caller_adds_columns_and_chooses_the_plot_and_what_is_left_out_is_said() {
    let labgate = Labgate::new();
    let mut agent = labgate.serve_with(&["--demo"]);
    agent.call("supply_set", json!({"channel": "CH1", "voltage_v": 3.3, "current_a": 2.2}));
    agent.call("supply_set_output", json!({"channel": "CH1", "on": true}));
    agent.call("load_set_input", json!({"on": true}));
    let sweep = json!({
        "axes": [{"tool": "load_set", "vary": "current_a", "values": [0.02, 0.2, 2]}],
        "reads": [
            {"tool": "load_get_state", "pick": ["measured"]},
            {"tool": "supply_get_state", "arguments": {"channel": "CH1"}, "pick": ["measured"]},
        ],
        "derived": [{"name": "efficiency", "formula": "100 * load.power_w / psu.power_w", "unit": "%"}],
        "job_id": "same title",
        "wait_s": 250,
    });
    let mut swept = |more: Value| agent.try_call("sweep", with(sweep.clone(), more));
    let [linear, log] =
        [false, true].map(|log_x| swept(json!({"plot": {"y": ["efficiency"], "log_x": log_x}})).unwrap());
    let last = rows(&log).pop().unwrap();
    assert!((last["efficiency (%)"].parse::<f64>().unwrap() - 100.0 * 3.2 / 3.29).abs() < 0.1, "{last:?}");
    assert!(last["time_utc"].parse::<jiff::Timestamp>().is_ok() && png(&linear) != png(&log));

    let many: Vec<Value> = (0..6).map(|n| json!({"name": format!("d{n}"), "formula": "load.power_w"})).collect();
    let crowded = swept(json!({"derived": many})).unwrap();
    let left_out = crowded["not_plotted"].to_string();
    assert!(left_out.contains("load.measured.voltage_v") && !left_out.contains("current_a"), "{left_out}");
    for (more, cause) in [
        (json!({"plot": {"y": ["power_w"]}}), "must name one value"),
        (json!({"derived": [{"name": "x", "formula": "load.power_w - load.voltage_v"}]}), "mixes W and V"),
    ] {
        let refusal = swept(more).unwrap_err()["error"].to_string();
        assert!(refusal.contains(cause) && refusal.contains("did not start"), "{refusal}");
    }
}

#[test]
fn a_lads_axis_is_named_by_its_function_and_unit_and_ranges_are_no_columns() {
    let lads = Sim::start("viscometer");
    let labgate = Labgate::with(&instrument("visco", "lads", &lads));
    let at = |function: &str| json!({"alias": "visco", "function": function});
    let axis = json!({"tool": "lads_set_target", "arguments": at("TemperatureController"), "vary": "value", "values": [30, 31]});
    let read = json!({"tool": "lads_get_sensor_value", "arguments": at("Temperature")});
    let row = rows(&labgate.call("sweep", json!({"axes": [axis], "reads": [read]}))).pop().unwrap();
    assert!(row["TemperatureController.target (°C)"] == "31" && !format!("{row:?}").contains("range"), "{row:?}");
}
