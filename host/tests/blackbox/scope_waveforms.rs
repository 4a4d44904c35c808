//! Traces, pictures and files from an oscilloscope, over a good link and a bad one.

use std::path::Path;

use serde_json::{Value, json};

use crate::scope::{DIALECTS, assert_near, assert_says, bench};
use crate::support::{Labgate, Sim, eventually, instrument};

fn read(saved: &Value) -> Vec<u8> {
    std::fs::read(saved["path"].as_str().unwrap()).unwrap()
}

fn waveform_files(labgate: &Labgate) -> usize {
    std::fs::read_dir(labgate.home().join("artifacts/waveforms")).map_or(0, Iterator::count)
}

#[test]
fn a_trace_comes_with_its_analysis_a_plot_and_a_csv_file() {
    for (model, points) in [("ds1054z", 1200), ("dho804", 1000)] {
        let (scope, _labgate, mut agent) = bench(model, "");
        let square = agent.call("get_waveform", json!({"channel": "CHAN2", "raw_data": true}));
        assert_eq!((&square["data"], &square["points"]), (&json!("screen"), &json!(points)));
        assert_near(&square["frequency_hz"], 1000.0, 5.0);
        assert_near(&square["duty_percent"], 50.0, 1.0);
        assert_near(&square["levels"]["top_v"], 3.0, 0.05);
        let csv = String::from_utf8(read(&square["csv"])).unwrap();
        let row: Vec<f64> = csv.lines().nth(51).unwrap().split(',').map(|cell| cell.parse().unwrap()).collect();
        assert_eq!(json!(row), json!([square["times_s"][50], square["voltages_v"][50]]));
        assert_eq!(csv.lines().count(), points + 1);

        agent.refusal("get_waveform", json!({"channel": "CHAN3"}), "switched off");
        scope.panel(":CHAN3:DISP ON;:CHAN3:SCAL 0.5");
        let sine = agent.call("get_waveform", json!({"channel": "CHAN3"}));
        assert_near(&sine["frequency_hz"], 1000.0, 10.0);
        assert_eq!(sine["warnings"], json!([]));
        scope.panel(":CHAN3:SCAL 0.1");
        assert_says(&agent.call("get_waveform", json!({"channel": "CHAN3"}))["warnings"], "Clipping");

        for (tool, arguments) in [("get_waveform", json!({"channel": "CHAN2"})), ("screenshot", json!({}))] {
            let call = agent.begin_call(tool, arguments);
            assert_eq!(agent.reply(call)["result"]["content"][1]["mimeType"], "image/png", "{tool}");
        }
    }
}

#[test]
fn memory_shows_the_narrow_pulses_that_the_screen_widens() {
    let (scope, _labgate, mut agent) = bench("ds1054z", "");
    scope.panel(":CHAN4:DISP ON;:TIM:SCAL 0.001;:ACQ:MDEP 300000");
    let memory = json!({"channel": "CHAN4", "data": "memory"});
    agent.refusal("get_waveform", memory.clone(), "call stop or capture first");
    assert_says(&agent.call("get_waveform", json!({"channel": "CHAN4"}))["warnings"], "Narrow pulses");
    agent.call("stop", json!({}));
    let pulses = agent.call("get_waveform", memory);
    assert_eq!(json!([pulses["data"], pulses["points"], pulses["warnings"]]), json!(["memory", 300_000, []]));
    assert_near(&pulses["duty_percent"], 0.5, 0.02);
    agent.refusal(
        "get_waveform",
        json!({"channel": "CHAN4", "data": "memory", "raw_data": true}),
        "export_acquisition",
    );
}

#[test]
fn a_trace_that_fills_part_of_the_screen_keeps_its_times() {
    let (scope, _labgate, mut agent) = bench("ds1054z", "");
    agent.call("stop", json!({}));
    for (offset, start_s) in [(-0.002, -0.003), (0.002, -0.001)] {
        scope.panel(&format!(":TIM:OFFS {offset}"));
        let part = agent.call("get_waveform", json!({"channel": "CHAN2"}));
        assert_near(&part["points"], 800.0, 2.0);
        assert_near(&part["start_s"], start_s, 1e-5);
    }
}

#[test]
fn a_played_capture_gives_its_frequency() {
    let labgate = Labgate::new();
    let row = |index: i32| format!("{:e},{}\n", f64::from(index) * 1e-8, if index % 400 < 100 { 3.3 } else { 0.0 });
    let file = labgate.write("pwm.csv", (0..6000).map(row).collect::<String>());
    let scope = Sim::start_with(&["ds1054z", "--play", file.to_str().unwrap()]);
    labgate.configure(&instrument("scope", "rigol-scope", &scope));
    let pwm = labgate.serve().call("capture", json!({"channel": "CHAN1", "data": "memory"}));
    assert_near(&pwm["frequency_hz"], 250e3, 1.0);
    assert_near(&pwm["duty_percent"], 25.0, 0.1);
}

#[test]
fn capture_waits_for_a_trigger_and_does_not_take_a_stop_for_one() {
    for model in DIALECTS {
        let (scope, _labgate, mut agent) = bench(model, "");
        scope.panel(":TRIG:EDGE:LEV 4;:STOP");
        let late = agent.call("capture", json!({"channel": "CHAN2", "timeout_s": 0.1}));
        assert_eq!((&late["triggered"], &late["levels"]), (&json!(false), &Value::Null));
        assert_says(&late["reason"], "still armed");

        for (event, triggered) in [(":STOP", false), (":TFOR", false), (":TRIG:EDGE:LEV 1", true)] {
            let before = scope.changes().len();
            let call = agent.begin_call("capture", json!({"channel": "CHAN2", "timeout_s": 200}));
            eventually("the scope is armed", || scope.changes().len() == before + 2);
            scope.panel(event);
            let result = agent.end_call(call).unwrap();
            assert_eq!(result["triggered"], triggered, "{model} {event}: {result}");
            assert_eq!(result["frequency_hz"].is_number(), triggered);
        }
    }
}

#[test]
fn an_export_holds_every_point_and_restores_the_readout() {
    for (model, points) in [("ds1054z", 600_000), ("dho804", 1_000_000)] {
        let (scope, labgate, mut agent) = bench(model, "");
        scope.panel(&format!(":ACQ:MDEP {points};:WAV:FORM ASC"));
        agent.refusal("export_acquisition", json!({}), "call stop or capture first");
        agent.call("stop", json!({}));
        agent.refusal("export_acquisition", json!({"output_dir": "../out"}), "artifacts stay inside");
        agent.refusal("export_acquisition", json!({"channels": ["CHAN3"]}), "switched off");
        assert_eq!(waveform_files(&labgate), 0);

        let readout = scope.state()["waveform"].take();
        let export = agent.call("export_acquisition", json!({"output_dir": "run 1/"}));
        assert_eq!(scope.state()["waveform"], readout);
        agent.wait_for(|message| message["params"]["total"] == f64::from(2 * points));
        let channel = serde_json::from_slice::<Value>(&read(&export["manifest"])).unwrap()["channels"][1].take();
        let folder = labgate.home().join("artifacts/waveforms/run 1");
        let file = std::fs::read(folder.join(channel["file"].as_str().unwrap())).unwrap();
        let (header, codes) = file.split_at(128);
        assert!(String::from_utf8_lossy(header).contains(&format!("'shape': ({points},)")));
        assert_eq!(codes.len(), points as usize);
        let number = |key: &str| channel[key].as_f64().unwrap();
        let volts_at = |time: f64| {
            let code = codes[((time - number("x_origin")) / number("x_increment")) as usize];
            json!((f64::from(code) - number("y_origin") - number("y_reference")) * number("y_increment"))
        };
        for (time, volts) in [(-1.75e-3, 3.0), (-0.25e-3, 0.0), (0.25e-3, 3.0), (1.75e-3, 0.0)] {
            assert_near(&volts_at(time), volts, 0.1);
        }
        assert_says(&json!(labgate.records()), channel["sha256"].as_str().unwrap());
    }
}

#[test]
fn a_broken_or_cancelled_export_leaves_no_file() {
    let (scope, labgate, mut agent) = bench("ds1054z", "timeout_s = 60\n");
    scope.panel(":ACQ:MDEP 600000;:STOP");
    for (fault, cause) in [
        (json!({"kind": "resized", "bytes": 1000, "on": "SOURce CHANnel2"}), "incomplete"),
        (json!({"kind": "truncated", "close": true, "on": "STARt 500001"}), "broke off"),
        (json!({"kind": "reject", "on": "SOURce CHANnel2"}), "not one of CHAN2"),
    ] {
        scope.fault(fault);
        agent.refusal("export_acquisition", json!({}), cause);
        assert_eq!(waveform_files(&labgate), 0);
    }
    scope.fault(json!({"kind": "silence", "on": "STARt 250001"}));
    let asked = scope.received().len();
    let call = agent.begin_call("export_acquisition", json!({}));
    eventually("a chunk is in", || scope.was_asked_after(asked, "STARt 250001"));
    agent.cancel(call);
    eventually("the partial files are gone", || waveform_files(&labgate) == 0);
    assert_eq!(agent.call("export_acquisition", json!({"channels": ["CHAN2"]}))["channels"][0]["points"], 600_000);
}

#[test]
fn each_fault_gives_an_error_and_then_a_correct_trace() {
    for model in DIALECTS {
        let (scope, _labgate, mut agent) = bench(model, "timeout_s = 2\n");
        for (mut fault, on, cause) in [
            (json!({"kind": "silence"}), "DATA?", "no reply"),
            (json!({"kind": "delay", "ms": 3500}), "DATA?", "no reply"),
            (json!({"kind": "drop"}), "DATA?", "closed the connection"),
            (json!({"kind": "truncated"}), "DATA?", "broke off"),
            (json!({"kind": "oversized"}), "DATA?", "the limit is 16 MiB"),
            (json!({"kind": "resized", "bytes": 600}), "DATA?", "incomplete"),
            (json!({"kind": "resized", "bytes": 5000}), "DATA?", "incomplete"),
            (json!({"kind": "stray_before", "text": "hello"}), "DATA?", "scope: "),
            (json!({"kind": "nonsense"}), "DATA?", "scope: "),
            (json!({"kind": "nonsense", "text": "0,0,1200,1,nan,0,0,1,0,127"}), "PREamble?", "not the preamble"),
        ] {
            fault["on"] = on.into();
            scope.fault(fault.clone());
            agent.refusal("get_waveform", json!({"channel": "CHAN2"}), cause);
            // The simulator may still be busy with the delayed message.
            eventually("the scope answers", || fault["kind"] != "delay" || agent.try_call("idn", json!({})).is_ok());
            assert_near(&agent.call("get_waveform", json!({"channel": "CHAN2"}))["frequency_hz"], 1000.0, 5.0);
        }
        for harmless in [json!({"kind": "split", "on": "DATA?"}), json!({"kind": "stray_after", "on": "DATA?"})] {
            scope.fault(harmless);
            assert_near(&agent.call("get_waveform", json!({"channel": "CHAN2"}))["frequency_hz"], 1000.0, 5.0);
        }
        scope.fault(json!({"kind": "resized", "bytes": 500}));
        agent.refusal("screenshot", json!({}), "not a whole PNG");
        assert!(read(&agent.call("screenshot", json!({}))).starts_with(b"\x89PNG"));
    }
}

#[test]
fn the_variables_of_rigol_mcp_find_the_scope_and_move_its_files() {
    let (scope, elsewhere) = (Sim::start("dho804"), tempfile::tempdir().unwrap());
    let [shots, waves] = ["shots", "waves"].map(|name| elsewhere.path().join(name));
    let labgate = Labgate::new()
        .env("RIGOL_IP", &format!("127.0.0.1:{}", scope.port()))
        .env("RIGOL_SCREENSHOT_DIR", shots.to_str().unwrap())
        .env("RIGOL_WAVEFORM_DIR", waves.to_str().unwrap());
    let mut agent = labgate.serve();
    let folder = |saved: &Value| Path::new(saved["path"].as_str().unwrap()).parent().unwrap().to_owned();
    assert_eq!(folder(&agent.call("screenshot", json!({}))), shots);
    assert_eq!(folder(&agent.call("get_waveform", json!({"channel": "CHAN2"}))["csv"]), waves);
    assert_eq!(agent.call("disconnect", json!({}))["instrument"], "scope");
    agent.call("idn", json!({}));
    assert_eq!(scope.connections(), 2);
}
