//! `labgate sim ds1054z --play`.

use super::client::{assert_near, scope_with};
use crate::support::Labgate;

const RIGOL_HEADER: &str = "X,CH1,CH3,Start,Increment,\r\nSequence,Volt,Volt,-1.200000e-03,1.000000e-06\r\n";

/// A 5 kHz square wave, with a pattern on it that shows a misplaced sample.
fn volts(at: usize) -> f64 {
    (at / 100 % 2) as f64 * 2.8 + (at % 7) as f64 * 0.02
}

fn rows(row: impl Fn(usize, f64, f64) -> String) -> String {
    (0..2400).map(|at| row(at, at as f64 * 1e-6 - 1.2e-3, volts(at))).collect()
}

#[test]
fn a_capture_fills_the_screen_and_memory_holds_every_sample() {
    let plain = rows(|_, time, volts| format!("{time:e},{volts:.2}\n"));
    for file in [
        RIGOL_HEADER.to_owned() + &rows(|at, _, volts| format!("{at},{volts:.2e},0.00e+00,\r\n")),
        format!("time_s,volts\n{plain}"),
        format!("\u{feff}Bench 2\n\nTime (s);CH1 (V)\n{}\n\n", plain.replace(',', ";").replace('.', ",")),
        "note\tVOLTS\tTIME\n".to_owned() + &rows(|_, time, volts| format!("ok\t{volts}\t{time}\n")),
        plain,
    ] {
        let labgate = Labgate::new();
        let (_sim, mut scope) = scope_with("ds1054z", &["--play", labgate.write("a.csv", &file).to_str().unwrap()]);
        assert_eq!(scope.ask(":TIM:SCAL?;:CHAN1:SCAL?;:CHAN2:DISP?;:ACQ:MDEP?"), "2.000000e-04;5.000000e-01;0;2400");
        assert_eq!(scope.ask(":CHAN3:DISP?") == "1", file.starts_with(RIGOL_HEADER));
        assert_near(scope.number(":MEAS:ITEM? FREQ,CHAN1"), 5e3, 10.0, "the frequency");
        assert_eq!(scope.volts("ASC").len(), 1200);
        scope.set(":STOP;:WAV:MODE RAW;STOP 2400");
        assert_eq!(scope.preamble()[2..6], [2400.0, 1.0, 1e-6, -1.2e-3]);
        let played = scope.volts("BYTE");
        (0..2400).for_each(|at| assert_near(played[at], volts(at), 1e-9, "a sample"));
    }
}

#[test]
fn a_bad_capture_is_refused_with_its_cause() {
    let labgate = Labgate::new();
    let refusal = |model: &str, path: &std::path::Path| {
        let output = labgate.command(&["sim", model, "--control", "--play", path.to_str().unwrap()]).output().unwrap();
        assert!(!output.status.success());
        String::from_utf8(output.stderr).unwrap()
    };
    for (model, file, cause) in [
        ("ds1054z", "", "at least two rows"),
        ("ds1054z", "t,v\n0,1\n1,nan\n", "line 3, column 2: `nan`"),
        ("ds1054z", "t,v\nn/a,1\n1,1\n2,1\n", "line 2, column 1: `n/a`"),
        ("ds1054z", "t,v\n0,1\n1,1\n2,1\n3,1\n5,1\n", "line 6: the times must rise in even steps"),
        ("ds1054z", "time (ms),v\n0,1\n1,1\n", "seconds and volts"),
        ("ds1054z", "X,CH1\nSequence,Volt\n0,1\n1,1\n", "Start and Increment"),
        ("dho802", "t,CH3\n0,1\n1,1\n", "channels that a DHO802 lacks"),
        ("plz405w", "0,1\n1,1\n", "for oscilloscopes"),
    ] {
        let said = refusal(model, &labgate.write("a.csv", file));
        assert!(said.contains(cause), "{file:?}: {said}");
    }
    let path = labgate.write("large.csv", "");
    std::fs::File::create(&path).unwrap().set_len(65 << 20).unwrap();
    assert!(refusal("ds1054z", &path).contains("larger than 64 MiB"));
}
