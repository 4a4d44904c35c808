//! The simulated oscilloscopes, seen from a plain socket.

mod client;
mod faults;
mod play;

use client::{Client, NO_ERROR, assert_near, scope};
use serde_json::json;

const NO_VALUE: &str = "9.9E37";

#[test]
fn measurements_follow_from_the_signals() {
    let (_sim, mut scope) = scope("ds1054z");
    scope.set(":CHAN3:DISP ON;:CHAN4:DISP ON;:CHAN3:SCAL 0.5;:ACQ:TYPE AVER;AVER 1024");
    for (item, value, within) in [
        ("VAVG,CHAN1", 12.0, 0.1),
        ("VMAX,CHAN2", 3.0, 0.05),
        ("VMIN,CHAN3", -1.0, 0.03),
        ("VPP,CHAN4", 3.3, 0.05),
        ("VTOP,CHAN2", 3.0, 0.05),
        ("VBASE,CHAN2", 0.0, 0.05),
        ("VAMP,CHAN2", 3.0, 0.05),
        ("VRMS,CHAN3", 0.707, 0.01),
        ("PVRMS,CHAN2", 2.121, 0.03),
        ("VUPPER,CHAN2", 2.7, 0.05),
        ("VMID,CHAN2", 1.5, 0.05),
        ("VLOWER,CHAN2", 0.3, 0.05),
        ("VARIANCE,CHAN3", 0.5, 0.01),
        ("OVERSHOOT,CHAN2", 0.0, 0.02),
        ("PRESHOOT,CHAN2", 0.0, 0.02),
        ("MAREA,CHAN2", 9e-3, 1e-4),
        ("MPAREA,CHAN2", 1.5e-3, 3e-5),
        ("PERIOD,CHAN2", 1e-3, 2e-6),
        ("FREQUENCY,CHAN3", 1e3, 2.0),
        ("RTIME,CHAN3", 295e-6, 1e-5),
        ("FTIME,CHAN3", 295e-6, 1e-5),
        ("PWIDTH,CHAN4", 5e-6, 3e-6),
        ("NWIDTH,CHAN4", 995e-6, 3e-6),
        ("PDUTY,CHAN2", 0.5, 0.01),
        ("NDUTY,CHAN4", 0.995, 0.003),
        ("TVMAX,CHAN3", -2.625e-3, 4e-5),
        ("TVMIN,CHAN3", -2.125e-3, 4e-5),
        ("PSLEWRATE,CHAN3", 5420.0, 200.0),
        ("NSLEWRATE,CHAN3", -5420.0, 200.0),
        ("PPULSES,CHAN4", 6.0, 0.0),
        ("NPULSES,CHAN4", 5.0, 0.0),
        ("PEDGES,CHAN4", 6.0, 0.0),
        ("NEDGES,CHAN4", 6.0, 0.0),
        ("RDELAY,CHAN2,CHAN3", 125e-6, 8e-6),
        ("FPHASE,CHAN3,CHAN2", -45.0, 3.0),
    ] {
        assert_near(scope.number(&format!(":MEAS:ITEM? {item}")), value, within, item);
    }
    assert_eq!(scope.ask(":MEAS:ITEM? FREQ,CHAN1"), NO_VALUE);
    assert_eq!(scope.ask(":CHAN2:SCAL 0.1;:MEAS:ITEM? VMAX,CHAN2"), NO_VALUE, "it is off the screen");
    assert_eq!(scope.ask(":CHAN2:DISP OFF;:MEAS:ITEM? VPP,CHAN2"), "measure error!");
    assert_eq!(scope.line(), "");
}

#[test]
fn the_bandwidth_limit_and_averaging_reduce_noise() {
    let (_sim, mut scope) = scope("dho804");
    scope.set(":CHAN1:COUP AC;SCAL 0.005;:TIM:SCAL 5e-6");
    let spans = [":ACQ:TYPE NORM", ":CHAN1:BWL 20M", ":ACQ:TYPE AVER;AVER 256"]
        .map(|setting| scope.number(&format!("{setting};:MEAS:ITEM? VPP,CHAN1")));
    assert!(spans[0] > spans[1] && spans[1] > spans[2], "{spans:?}");
    assert_near(spans[2], 0.008, 0.0005, "the ripple");
    assert_near(scope.number(":MEAS:ITEM? FREQ,CHAN1"), 1e5, 500.0, "its frequency");
}

#[test]
fn every_format_gives_the_same_volts() {
    for (model, points) in [("ds1054z", 1200), ("dho804", 1000)] {
        let (_sim, mut scope) = scope(model);
        scope.set(&format!(":CHAN2:OFFS -1;:STOP;:WAV:SOUR CHAN2;STOP {points}"));
        let [bytes, words, text] = ["BYTE", "WORD", "ASC"].map(|format| scope.volts(format));
        assert_eq!([bytes.len(), words.len(), text.len()], [points; 3]);
        for at in 0..points {
            assert_near(bytes[at], text[at], 0.02, model);
            assert_near(words[at], text[at], 1e-5, model);
        }
        assert_near(text[points / 2 - 10], 0.0, 0.05, "before the trigger");
        assert_near(text[points / 2 + 10], 3.0, 0.05, "after the trigger");
    }
}

#[test]
fn deep_memory_needs_a_stop_and_comes_in_pieces() {
    let (_sim, mut scope) = scope("ds1054z");
    assert_eq!(scope.ask(":ACQ:MDEP?"), "AUTO");
    assert!(scope.error_after(":ACQ:MDEP 24000000").starts_with("-222"), "two channels share it");
    scope.set(":CHAN1:DISP OFF;:TIM:SCAL 0.002;:ACQ:MDEP 24000000;:WAV:SOUR CHAN2;MODE RAW");
    assert_eq!(scope.preamble()[..3], [0.0, 2.0, 1200.0]);
    scope.set(":STOP");
    assert_eq!(scope.preamble(), [0.0, 2.0, 24e6, 1.0, 1e-9, -0.012, 0.0, 0.04, 0.0, 127.0]);
    assert_eq!(scope.ask(":WAV:STAR 23750001;STOP 99000000;STOP?"), "24000000");
    let end = scope.block(":WAV:DATA?");
    assert_eq!(end.len(), 250_000);
    assert_eq!(scope.block(":WAV:STAR 23999001;DATA?"), end[249_000..]);
    for (format, limit) in [("BYTE", 250_000), ("WORD", 125_000), ("ASC", 15_625)] {
        assert!(!scope.block(&format!(":WAV:FORM {format};STAR 1;STOP {limit};DATA?")).is_empty());
        assert!(scope.block(&format!(":WAV:STOP {};DATA?", limit + 1)).is_empty());
    }
    assert_eq!(scope.ask(":RUN;:CHAN1:DISP ON;:ACQ:MDEP?;SRAT?"), "12000000;5.000000e+08");
}

#[test]
fn screen_data_widens_narrow_pulses_and_may_not_fill_the_screen() {
    let (_sim, mut scope) = scope("ds1054z");
    scope.set(":CHAN4:DISP ON;:TIM:SCAL 0.01;:ACQ:MDEP 300000;:STOP;:WAV:SOUR CHAN4");
    let rms = |volts: Vec<f64>| (volts.iter().map(|volts| volts * volts).sum::<f64>() / volts.len() as f64).sqrt();
    assert!(rms(scope.volts("BYTE")) > 0.9);
    scope.set(":WAV:MODE RAW;STOP 250000");
    assert_near(rms(scope.volts("BYTE")), 0.23, 0.02, "in memory");
    assert_eq!(scope.ask(":WAV:MODE NORM;:TIM:OFFS -0.03;:WAV:STAR 1;STAR?;STOP?"), "301;1200");
    assert_eq!(scope.volts("BYTE").len(), 900);
    assert_eq!(scope.ask(":TIM:OFFS 0.03;:WAV:STAR 1;STAR?;STOP?"), "1;900");
}

#[test]
fn a_single_sweep_waits_for_a_crossing() {
    let (sim, mut scope) = scope("ds1054z");
    scope.set(":TRIG:EDGE:LEV 4;:SING");
    assert_eq!(sim.state()["status"], "WAIT");
    scope.set(":TFOR");
    assert_eq!(sim.state()["status"], "STOP");
    scope.set(":SING;:TRIG:EDGE:SLOP NEG;LEV 1.5;:WAV:SOUR CHAN2");
    assert_eq!(sim.state()["status"], "STOP");
    let volts = scope.volts("BYTE");
    assert!(volts[590] > 2.9 && volts[610] < 0.1);
    // The lag ends after a second, which a busy machine can spend between two commands.
    let lags = |_| scope.ask(":RUN;:STOP;:TRIG:STAT?;STAT?") == "TD;STOP";
    assert!((0..10).any(lags));
}

#[test]
fn settings_bend_as_the_firmware_bends_them() {
    let (sim, mut scope) = scope("ds1054z");
    assert_eq!(scope.ask(":CHAN2:OFFS 2;PROB 1.0;SCAL?;OFFS?"), "1.000000e-01;2.000000e-01");
    assert_eq!(scope.ask(":TIM:SCAL 0.0022;SCAL?"), "2.000000e-03");
    assert_eq!(scope.ask(":CURS:MODE MANUAL;MODE?;MAN:AX 250;BX 400;AXV?;IXDEL?"), "MAN;-2.000000e-03;1.666667e+02");
    for (bad, code) in
        [(":CURS:MAN:AX 595", "-222"), (":CHAN5:DISP ON", "-113"), (":OUTP1 ON", "-113"), (":X?", "-113")]
    {
        assert!(scope.error_after(bad).starts_with(code), "{bad}");
    }
    assert_eq!(scope.ask(":AUToscale;*OPC?"), "1");
    assert_eq!(sim.state()["channels"][2]["scale"], 0.5);
    assert_eq!(scope.ask(":CURS:MODE TRACK;TRAC:SOUR1 CHAN2;AX 325;AYV?"), "3.000000e+00");
}

#[test]
fn a_dho_has_its_own_ways() {
    let (sim, mut scope) = scope("dho802");
    assert_eq!(scope.ask("*IDN?").split(',').nth(1), Some("DHO802"));
    assert_eq!(scope.ask(":WAV:FORM?;STOP?"), "WORD;2");
    for (bad, code) in [(":CHAN1:PROB 10.0", "-222"), (":AUToscale", "-109"), (":CHAN3:DISP ON", "-113")] {
        assert!(scope.error_after(bad).starts_with(code), "{bad}");
    }
    for unanswered in [":NO:SUCH?", ":AUToset;*OPC?"] {
        assert_eq!(scope.error_after(unanswered), NO_ERROR);
    }
    scope.set(":MEAS:STAT:ITEM VPP,CHAN2;:STOP");
    assert_near(scope.number(":MEAS:ITEM? VPP,CHAN2"), 3.0, 0.05, "an item that was on show");
    assert_eq!(scope.ask(":MEAS:ITEM? VMAX,CHAN2"), NO_VALUE);
    assert_eq!(sim.state()["measurements"], json!(["VPP", "VMAX"]));
    assert_eq!(scope.ask(":CURS:MAN:CAX 1e-3;AXV?"), "1.000000e-03");
    assert_eq!(scope.ask(":CHAN2:SCAL 2;DISP OFF;SCAL 5;SCAL?"), "2.000000e+00");
}

#[test]
fn a_screenshot_shows_the_traces() {
    let (_sim, mut scope) = scope("ds1054z");
    let cyan = |scope: &mut Client| {
        let file = std::io::Cursor::new(scope.block(":DISP:DATA? ON,OFF,PNG"));
        let mut pixels = vec![0; 800 * 480 * 3];
        png::Decoder::new(file).read_info().unwrap().next_frame(&mut pixels).unwrap();
        pixels.chunks(3).filter(|pixel| *pixel == [0, 255, 255]).count()
    };
    assert!(cyan(&mut scope) > 1500);
    scope.set(":CHAN2:DISP OFF");
    assert_eq!(cyan(&mut scope), 0);
}

#[test]
fn the_generators_answer_to_every_spelling() {
    let (sim, mut scope) = scope("ds1074z-s");
    assert_eq!(scope.ask("*IDN?").split(',').nth(1), Some("DS1074Z-S Plus"));
    scope.set(":SOUR2:APPL:SQU 100,2,0.5;:OUTP2 ON;:VOLT 1;:SOUR1:VOLT:OFFS 2;:SOURce1:OUTPut 1");
    assert_eq!(scope.ask(":SOUR2:FUNC?;FREQ?;VOLT?;OUTP?"), "SQU;1.000000e+02;2.000000e+00;ON");
    assert!(scope.error_after(":SOUR1:VOLT:OFFS 2.1").starts_with("-222"));
    let first = &sim.state()["generators"][0];
    assert_eq!([&first["output"], &first["amplitude"], &first["offset"]], [&json!(true), &json!(1.0), &json!(2.0)]);
}

#[test]
fn the_demo_scope_triggers_on_the_supply_coming_up() {
    let labgate = crate::support::Labgate::new();
    let mut agent = labgate.serve_with(&["--demo"]);
    agent.call("set_trigger", json!({"source": "CHAN1", "level": 3}));
    agent.call("single", json!({}));
    agent.call("supply_set", json!({"channel": "CH1", "voltage_v": 5, "current_a": 1}));
    agent.call("supply_set_output", json!({"channel": "CH1", "on": true}));
    let trace = agent.call("get_waveform", json!({"channel": "CHAN1", "raw_data": true, "data": "screen"}));
    for (at, volts) in [(0, 0.0), (600, 3.0), (1199, 5.0)] {
        assert_near(trace["voltages_v"][at].as_f64().unwrap(), volts, 0.21, "the rail");
    }
}
