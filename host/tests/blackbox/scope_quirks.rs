//! Scopes that misname themselves, understate their memory or answer while busy, and traces that mislead.

use serde_json::{Value, json};

use crate::scope::{DIALECTS, assert_near, assert_says, bench};
use crate::support::calls::{ASKED, NOTHING, raw};
use crate::support::{Labgate, Sim, eventually, instrument};

fn rename(scope: &Sim, model: &str) {
    let text = format!("RIGOL TECHNOLOGIES,{model},DS1Z000000001,00.04.04.SP4");
    scope.fault(json!({"kind": "nonsense", "text": text, "on": "*IDN?", "lasting": true}));
}

#[test]
fn generators_that_the_name_leaves_out_are_guarded_and_stopped() {
    for model in ["DS1104Z", "DS1074Z Plus", "MSO1104Z"] {
        let (scope, labgate, mut agent) = bench("ds1074z-s", "");
        rename(&scope, model);
        scope.panel(":OUTP1 ON;:OUTP2 ON");
        scope.fault(json!({"kind": "errors", "errors": ["-113,\"Undefined header\""]}));
        agent.refusal("send_raw", raw("scope", ":SOUR1:APPL:SIN 1000,5"), ASKED);
        assert_eq!(labgate.run(&["stop"]).status, 0);
        assert_eq!(scope.changes(), [":SOURce1:OUTPut1 OFF", ":SOURce2:OUTPut2 OFF"], "{model}");
        let generators = scope.state()["generators"].take();
        assert_eq!([&generators[0]["output"], &generators[1]["output"]], [false, false]);
    }
}

#[test]
fn a_scope_of_that_name_with_no_generator_is_a_plain_scope() {
    // With this timeout, a stop that waited for a reply would not be confirmed.
    let (scope, _labgate, mut agent) = bench("ds1054z", "timeout_s = 60\n");
    rename(&scope, "DS1104Z");
    assert_eq!(agent.call("check_error", json!({}))["errors"], json!([]));
    agent.call("send_raw", raw("scope", "*RST"));
    agent.refusal("send_raw", raw("scope", ":OUTP1 ON"), "has no generator");
    assert_eq!(agent.call("emergency_stop", json!({}))["instruments"][0]["status"], "confirmed");
    assert_eq!(scope.changes(), ["*RST"]);
}

#[test]
fn a_scope_that_will_not_say_whether_it_has_generators_is_sent_the_safe_state() {
    let (scope, labgate, _agent) = bench("ds1074z-s", "timeout_s = 0.5\n");
    rename(&scope, "DS1104Z");
    scope.panel(":OUTP2 ON");
    scope.fault(json!({"kind": "silence", "on": "ERRor?", "lasting": true}));
    assert_eq!(labgate.run(&["stop"]).status, 1);
    eventually("it is off", || scope.state()["generators"][1]["output"] == false);
}

#[test]
fn a_dho824_is_known() {
    let (scope, _labgate, mut agent) = bench("dho804", "model = \"DHO824\"\n");
    rename(&scope, "DHO824");
    assert_near(&agent.call("get_waveform", json!({"channel": "CHAN2"}))["frequency_hz"], 1000.0, 5.0);
}

#[test]
fn memory_is_read_whole_whatever_the_preamble_says() {
    for (model, setup, afterwards) in [
        ("ds1054z", ":ACQ:MDEP 60000", "*WAI"),
        ("ds1054z", ":TIM:SCAL 1e-5", "*WAI"),
        ("ds1054z", ":TIM:SCAL 1e-5", ":TIM:SCAL 1e-6"),
        ("ds1054z", ":TIM:SCAL 1e-5", ":TIM:SCAL 1e-4"),
        ("ds1054z", ":TIM:SCAL 2e-7", "*WAI"),
        ("dho804", ":ACQ:MDEP AUTO;:TIM:SCAL 1e-5", "*WAI"),
    ] {
        let (scope, _labgate, mut agent) = bench(model, "");
        scope.fault(json!({"kind": "stuck", "function": "preamble"}));
        scope.panel(&format!("{setup};:STOP;{afterwards}"));
        let held = scope.state()["acquire"]["points"].take();
        let export = agent.call("export_acquisition", json!({"channels": ["CHAN2"]}));
        assert_eq!(export["channels"][0]["points"], held, "{model} {setup} {afterwards}");
        assert!(scope.received().contains(&format!(":WAVeform:STOP {held}")));
        assert_eq!(agent.call("get_waveform", json!({"channel": "CHAN2", "data": "memory"}))["points"], held);
    }
}

#[test]
fn autoscale_waits_for_a_busy_dho() {
    let (scope, _labgate, mut agent) = bench("dho804", "");
    scope.panel(":TIM:SCAL 0.1");
    assert_eq!(agent.call("autoscale", json!({}))["timebase"]["scale_s_div"], 5e-4);
    assert_eq!(scope.changes(), [":AUToset"]);
}

#[test]
fn a_dhos_csv_plays_on_the_channels_that_it_names() {
    let labgate = Labgate::new();
    let row = |at: i32| format!("{:e},{},0.5\n", f64::from(at) * 1e-6, at / 100 % 2);
    let file = labgate.write("dho.csv", "Time(s),CH3V,CH4A\n".to_owned() + &(0..1000).map(row).collect::<String>());
    let narrow = labgate.command(&["sim", "dho802", "--control", "--play", file.to_str().unwrap()]).output().unwrap();
    assert!(String::from_utf8_lossy(&narrow.stderr).contains("channels that a DHO802 lacks"));
    let scope = Sim::start_with(&["dho804", "--play", file.to_str().unwrap()]);
    labgate.configure(&instrument("scope", "rigol-scope", &scope));
    let mut agent = labgate.serve();
    assert_eq!(agent.call("get_acquisition_info", json!({}))["channels"], json!(["CHAN3", "CHAN4"]));
    assert_near(&agent.call("get_waveform", json!({"channel": "CHAN3"}))["frequency_hz"], 5000.0, 5.0);
}

#[test]
fn an_edge_of_too_few_points_is_a_bound() {
    for model in DIALECTS {
        let (scope, _labgate, mut agent) = bench(model, "");
        let mut rise_at = |scale: f64| {
            scope.panel(&format!(":TIM:SCAL {scale}"));
            let measured = agent.call("measure", json!({"channel": "CHAN2", "item": "RTIME"}));
            (agent.call("get_waveform", json!({"channel": "CHAN2"}))["edges"].take(), measured)
        };
        for scale in [5e-4, 5e-3] {
            let (edges, measured) = rise_at(scale);
            assert_eq!([&edges["rise_s"], &edges["fall_s"]], [&Value::Null; 2], "{model} {scale}");
            assert!((3.2e-6..=scale / 19.0).contains(&edges["rise_under_s"].as_f64().unwrap()), "{edges}");
            assert_says(&edges["advice"], "smaller scale_s_div");
            assert_says(&measured["warnings"], "this is a bound");
        }
        let (edges, measured) = rise_at(5e-6);
        assert_near(&edges["rise_s"], 3.2e-6, 0.3e-6);
        assert_eq!([&edges["rise_under_s"], &edges["advice"], &measured["warnings"]], [&Value::Null; 3]);
    }
}

#[test]
fn pairs_of_extremes_make_no_spectral_line() {
    for (model, mode) in [("ds1054z", "NORM"), ("dho804", "PEAK")] {
        let (scope, _labgate, mut agent) = bench(model, "");
        scope.panel(&format!(":CHAN3:DISP ON;:TIM:SCAL 0.0005;:ACQ:TYPE {mode}"));
        let mut lines = |channel| agent.call("get_waveform", json!({"channel": channel}))["spectrum"]["lines"].take();
        let sine = lines("CHAN3");
        assert_eq!(sine.as_array().unwrap().len(), 1, "{model}: {sine}");
        assert_near(&sine[0]["amplitude_v"], 1.0, 0.03);
        assert_near(&lines("CHAN2")[1]["frequency_hz"], 3000.0, 30.0);
    }
}

#[test]
fn a_dho_may_show_stars_for_no_value_and_its_harmless_queries_need_no_approval() {
    let (scope, _labgate, mut agent) = bench("dho804", "");
    rename(&scope, "DHO924S");
    scope.fault(json!({"kind": "nonsense", "text": "****", "on": "ITEM?", "lasting": true}));
    assert_says(&agent.call("measure", json!({"channel": "CHAN2", "item": "VMAX"}))["reason"], "no valid value");
    let before = scope.changes().len();
    for command in [":LAN:MAC?", ":LA:DIG:ENAB? D3", ":LA:POD1:THR 1.65"] {
        let dry = agent.call("send_raw", json!({"command": command, "dry_run": true}));
        assert_eq!(dry["effects"], json!([]), "{command}");
    }
    assert_eq!(scope.changes()[before..], NOTHING);
}
