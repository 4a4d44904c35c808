//! An oscilloscope's settings, measurements and generator, in both dialects.

use serde_json::{Value, json};

use crate::support::agent::Agent;
use crate::support::{Labgate, Sim, instrument};

pub const DIALECTS: [&str; 2] = ["ds1054z", "dho804"];

/// A simulated scope under the alias `scope`, with `send_raw` on. `more` continues its table in the configuration.
pub fn bench(model: &str, more: &str) -> (Sim, Labgate, Agent) {
    let sim = Sim::start(model);
    let labgate = Labgate::with(&(instrument("scope", "rigol-scope", &sim) + more)).raw();
    let agent = labgate.serve();
    (sim, labgate, agent)
}

#[track_caller]
pub fn assert_near(value: &Value, expected: f64, tolerance: f64) {
    let is_near = value.as_f64().is_some_and(|value| (value - expected).abs() <= tolerance);
    assert!(is_near, "{value} is not within {tolerance} of {expected}");
}

#[track_caller]
pub fn assert_says(value: &Value, text: &str) {
    assert!(value.to_string().contains(text), "expected {text:?} in {value}");
}

#[test]
fn settings_go_out_in_a_working_order_and_are_read_back() {
    for model in DIALECTS {
        let (scope, _labgate, mut agent) = bench(model, "");
        let channel = json!({"channel": "chan3", "offset_v": -0.1, "scale_v_div": "0.05", "probe": 1.0,
            "coupling": "ac", "bandwidth_limit": "20M", "display": true});
        let channel = agent.call("set_channel", channel);
        let sent = ["DISPlay ON", "PROBe 1", "COUPling AC", "BWLimit 20M", "SCALe 0.05", "OFFSet -0.1"];
        assert_eq!(scope.changes(), sent.map(|rest| format!(":CHANnel3:{rest}")));
        assert_eq!((&channel["scale_v_div"], &channel["warnings"]), (&json!(0.05), &json!([])));

        let timebase = agent.call("set_timebase", json!({"scale_s_div": 0.0011, "offset_s": 0.002}));
        assert_says(&timebase["warnings"][0], "scale_s_div was set to 0.0011 but reads back as 0.001");
        let trigger = json!({"source": "channel2", "slope": "NEG", "level": 1, "sweep": "NORMAL"});
        assert_eq!(agent.call("set_trigger", trigger)["warnings"], json!([]));
        assert_says(&agent.call("set_trigger", json!({"level": 50}))["warnings"], "reads back as 5.0");

        let state = agent.call("get_scope_state", json!({}));
        assert_eq!(state["timebase"], json!({"scale_s_div": 0.001, "offset_s": 0.002, "mode": "MAIN"}));
        assert_eq!((&state["trigger"]["source"], &state["trigger"]["slope"]), (&json!("CHAN2"), &json!("NEG")));
        assert_eq!(state["channels"]["CHAN3"]["bandwidth_limit"], "20M");

        let depth = if model == "dho804" { 10_000 } else { 30_000 };
        let set = agent.call("set_acquisition", json!({"mode": "average", "averages": 16, "memory_depth": depth}));
        assert_eq!((&set["warnings"], &scope.state()["acquire"]["depth"]), (&json!([]), &json!(depth)));
        agent.call("set_acquisition", json!({"memory_depth": 0}));
        let info = agent.call("get_acquisition_info", json!({}));
        assert_eq!([&info["mode"], &info["memory_depth"], &info["channels"][2]], ["AVERAGE", "AUTO", "CHAN3"]);

        assert_eq!(agent.call("autoscale", json!({}))["timebase"]["scale_s_div"], 5e-4);
        assert_eq!(agent.call("check_error", json!({}))["errors"], json!([]));
        agent.refusal("set_channel", json!({"channel": "CHAN1", "probe": 7}), "-222");
    }
}

#[test]
fn a_setting_that_a_hidden_channel_ignores_is_reported() {
    let (_scope, _labgate, mut agent) = bench("dho804", "");
    let result = agent.call("set_channel", json!({"channel": "CHAN4", "scale_v_div": 0.2}));
    assert_says(&result["warnings"], "give display true");
}

#[test]
fn bad_arguments_send_nothing() {
    let (scope, _labgate, mut agent) = bench("dho802", "");
    agent.refusal("set_trigger", json!({"source": "CHAN1;*RST"}), "source");
    agent.refusal("set_trigger", json!({"source": "CHAN1\n*RST"}), "source");
    for number in [json!("nan"), json!("inf"), json!("1;*RST"), json!(0), json!(-1)] {
        agent.refusal("set_timebase", json!({"scale_s_div": number}), "scale_s_div");
    }
    agent.refusal("set_channel", json!({"channel": "CHAN1", "coupling": "AC;*RST"}), "coupling");
    assert_eq!(scope.connections(), 0);

    agent.refusal("measure", json!({"channel": "CHAN1", "item": "VPP;*RST"}), "no such item");
    agent.refusal("set_trigger", json!({"source": "CHAN3"}), "a DHO802 has no CHAN3");
    agent.refusal("set_trigger", json!({"source": "RST"}), "no trigger source");
    agent.refusal("get_waveform", json!({"channel": "CHAN4"}), "a DHO802 has no CHAN4");
    agent.refusal("set_acquisition", json!({"mode": "HIGH_RESOLUTION"}), "use AVERAGE");
    agent.refusal("set_timebase", json!({}), "at least one setting");
    assert!(scope.received().iter().all(|message| message == "*IDN?"), "{:?}", scope.received());
    assert_eq!(agent.call("get_scope_state", json!({}))["channels"].as_object().unwrap().len(), 2);
}

#[test]
fn a_measurement_is_a_number_or_null_with_a_reason() {
    for model in DIALECTS {
        let (scope, _labgate, mut agent) = bench(model, "");
        let mut measure = |channel: &str, item: &str| agent.call("measure", json!({"channel": channel, "item": item}));
        assert_near(&measure("CHAN2", "freq")["value"], 1000.0, 10.0);
        for item in
            "VMAX VMIN VPP VTOP VBASE VAMP VAVG VRMS PVRMS VUPPER VMID VLOWER VARIANCE OVERSHOOT PRESHOOT MAREA \
                     MPAREA PERIOD FREQUENCY RTIME FTIME PWIDTH NWIDTH PDUTY NDUTY TVMAX TVMIN PSLEWRATE NSLEWRATE \
                     PPULSES NPULSES PEDGES NEDGES"
                .split(' ')
        {
            assert!(measure("CHAN2", item)["value"].is_number(), "{model} {item}");
        }
        assert_says(&measure("CHAN3", "VPP")["reason"], "switched off");
        for text in ["9.9E37", "measure error!\n"] {
            scope.fault(json!({"kind": "nonsense", "text": text, "on": "ITEM?", "lasting": true}));
            let none = measure("CHAN2", "VPP");
            assert_eq!(none["value"], Value::Null);
            assert_says(&none["reason"], "no valid value");
            scope.fault(json!({"kind": "clear"}));
            assert_near(&measure("CHAN2", "VTOP")["value"], 3.0, 0.1);
        }

        scope.panel(":CHAN3:DISP ON");
        let between = |item: &str| json!({"source1": "CHAN2", "source2": "CHAN3", "item": item});
        assert_near(&agent.call("measure_between", between("RDELAY"))["value"], 125e-6, 20e-6);
        assert_near(&agent.call("measure_between", between("FPHASE"))["value"], 45.0, 8.0);
        assert_eq!(agent.try_call("measure_between", between("RFDELAY")).is_ok(), model == "dho804");

        let raw = agent.call("send_raw", json!({"command": ":MEAS:ITEM? VTOP,CHAN2"}));
        assert_near(&json!(raw["responses"][0].as_str().unwrap().parse::<f64>().unwrap()), 3.0, 0.1);
        assert_eq!(agent.call("idn", json!({}))["model"], model.to_uppercase());
    }
}

#[test]
fn a_signal_too_small_for_its_scale_is_measured_with_a_warning() {
    for model in DIALECTS {
        let (scope, _labgate, mut agent) = bench(model, "");
        let mut warnings =
            |item: &str| agent.call("measure", json!({"channel": "CHAN1", "item": item}))["warnings"].take();
        scope.panel(":CHAN1:SCAL 2;:CHAN1:OFFS -10");
        for item in ["VPP", "VAMP", "FREQ"] {
            assert_says(&warnings(item), "coupling AC and a smaller scale_v_div");
        }
        assert_eq!(warnings("VAVG"), Value::Null, "the rail's level is sound");
        scope.panel(":CHAN1:COUP AC;:CHAN1:OFFS 0");
        assert_says(&warnings("VRMS"), "at 2 V/div");
        scope.panel(":CHAN1:SCAL 0.01");
        assert_eq!(["VPP", "VRMS", "VAVG", "FREQ"].map(&mut warnings), [(); 4].map(|()| Value::Null));
    }
}

#[test]
fn cursors_are_placed_in_seconds_in_both_dialects() {
    for (model, placed) in [("ds1054z", ":CURSor:MANUAL:AX 200"), ("dho804", ":CURSor:MANUAL:CAX -0.001")] {
        let (scope, _labgate, mut agent) = bench(model, "");
        agent.refusal("set_cursors", json!({"ax": 0}), "MANUAL or TRACK");
        agent.refusal("set_cursors", json!({"mode": "MANUAL", "ax": 0.004}), "off the screen");
        let set = agent.call("set_cursors", json!({"mode": "MANUAL", "ax": -0.001, "bx": 0.001}));
        assert!(scope.changes()[1].eq_ignore_ascii_case(placed), "{:?}", scope.changes());
        assert_eq!((&set["inverse_delta_hz"], &set["warnings"]), (&json!(500.0), &json!([])));
        agent.call("set_cursors", json!({"mode": "TRACK", "ax": 0.00025, "bx": 0.00025}));
        let values = agent.call("get_cursor_values", json!({}));
        assert_eq!((&values["ax_s"], &values["inverse_delta_hz"]), (&json!(0.00025), &Value::Null));
        assert!(values["ay_v"].is_number() && values["reason"].is_string(), "{values}");
    }
}

#[test]
fn run_stop_and_single_wait_for_the_status_to_follow() {
    for model in DIALECTS {
        let (scope, _labgate, mut agent) = bench(model, "");
        assert_eq!(agent.call("stop", json!({}))["status"], "STOP");
        assert_ne!(agent.call("run", json!({}))["status"], "STOP");
        scope.panel(":TRIG:EDGE:LEV 4");
        assert_eq!(agent.call("single", json!({}))["status"], "WAIT");
        assert_eq!(scope.changes(), [":STOP", ":RUN", ":CLEar", ":SINGle"]);
    }
}

#[test]
fn a_generator_sources_energy_and_a_plain_scope_does_not() {
    let (scope, _labgate, mut agent) = bench("ds1074z-s", "");
    scope.panel(":SOUR2:OUTP:IMP FIFT");
    let command = "SOUR2:VOLT 1;VOLT:OFFS -500mV;:OUTP2 ON";
    let effects = agent.call("send_raw", json!({"command": command, "dry_run": true}))["effects"].take();
    let effect = |at: usize| json!([effects[at]["channel"], effects[at]["quantity"], effects[at]["value"]]);
    assert_eq!([effect(3), effect(4)], [json!(["GEN2", "peak-voltage", 2.0]), json!(["GEN2", "output", true])]);
    agent.call("send_raw", json!({"command": command}));
    assert_eq!(scope.state()["generators"][1]["output"], true);
    for opaque in ["*RST", "SOUR1:OUTP:IMP FIFT", "SOUR1:APPL:SIN 1000,5"] {
        assert!(agent.try_call("send_raw", json!({"command": opaque})).is_err(), "{opaque}");
    }
    agent.refusal("send_raw", json!({"command": "SOUR1:OUTP2 ON"}), "name one generator");
    assert_eq!(scope.changes().len(), 3);

    let (scope, _labgate, mut agent) = bench("ds1054z", "");
    agent.call("send_raw", json!({"command": "*RST"}));
    assert_eq!(scope.changes(), ["*RST"]);
}
