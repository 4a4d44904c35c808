//! Signals whose true values are known, through an 8-bit converter at 1 V a division and a million samples a second.

use std::f64::consts::TAU;

use super::{Analysis, Record, analyse};

fn record(points: usize, noise_v: f64, seed: u64, signal: impl Fn(f64) -> f64) -> Record {
    let mut state = seed;
    let mut uniform = move || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        ((state >> 11) + 1) as f64 / (1u64 << 53) as f64
    };
    let code = |index| {
        let noise = noise_v * (-2.0 * uniform().ln()).sqrt() * (TAU * uniform()).cos();
        (127.0 + (signal(index as f64 * 1e-6) + noise) / 0.04).round().clamp(0.0, 255.0) as u16
    };
    let codes = (0..points).map(code).collect();
    Record {
        codes,
        full_scale: 255,
        zero_code: 127.0,
        volts_per_code: 0.04,
        start_s: 0.0,
        interval_s: 1e-6,
        is_paired: false,
    }
}

fn screen(noise_v: f64, seed: u64, signal: impl Fn(f64) -> f64) -> Analysis {
    analyse(&record(1200, noise_v, seed, signal), true, 1e9)
}

fn sine(hertz: f64, peak_v: f64) -> impl Fn(f64) -> f64 {
    move |time| peak_v * (TAU * hertz * time + 1.0).sin()
}

fn pulses(hertz: f64, duty: f64) -> impl Fn(f64) -> f64 {
    move |time| if (time * hertz + 0.6001).fract() < duty { 3.0 } else { 0.0 }
}

#[track_caller]
fn assert_near(value: impl Into<Option<f64>>, expected: f64, tolerance: f64) {
    let value = value.into().expect("a value");
    assert!((value / expected - 1.0).abs() <= tolerance, "{value} is not within {tolerance} of {expected}");
}

fn kinds(analysis: &Analysis) -> Vec<&str> {
    analysis.warnings.iter().map(|warning| warning.split(':').next().unwrap()).collect()
}

#[test]
fn a_noisy_sine_gives_its_frequency_and_no_warning() {
    for seed in 0..60 {
        let hertz = 3100.0 + 1370.0 * (seed / 3) as f64;
        let analysis = screen([0.02, 0.15, 0.4][seed as usize % 3], seed, sine(hertz, 2.0));
        assert_near(analysis.frequency_hz, hertz, 0.01);
        assert_near(analysis.spectrum.lines[0].amplitude_v, 2.0, 0.04);
        assert_eq!((kinds(&analysis), analysis.overshoot_percent), (vec![], None), "seed {seed}");
    }
}

#[test]
fn a_square_wave_gives_levels_duty_and_odd_harmonics() {
    let analysis = screen(0.03, 1, pulses(10e3, 0.5));
    assert_near(analysis.frequency_hz, 10e3, 0.001);
    assert_near(analysis.duty_percent, 50.0, 0.01);
    assert_near(analysis.levels.top_v - analysis.levels.base_v, 3.0, 0.01);
    assert_near(analysis.levels.rms_v, 3.0 / 2f64.sqrt(), 0.01);
    for (line, harmonic) in analysis.spectrum.lines.iter().zip([1.0, 3.0, 5.0]) {
        assert_near(line.frequency_hz, 10e3 * harmonic, 0.005);
        assert_near(line.amplitude_v, 12.0 / TAU / harmonic, 0.02);
    }
    assert_eq!((analysis.spectrum.lines.len(), kinds(&analysis)), (5, vec![]));
}

#[test]
fn a_harmonic_shows_in_a_record_of_few_periods() {
    let lines = screen(0.0, 1, |time| sine(2200.0, 3.0)(time) + sine(4400.0, 0.75)(time)).spectrum.lines;
    assert_near(lines[1].frequency_hz, 4400.0, 0.06);
    assert_near(lines[1].amplitude_v, 0.75, 0.15);
}

#[test]
fn edges_give_rise_time_and_overshoot() {
    // Up in 20 us to 20 % too far, back to 3 V, and down in 40 us.
    let corners =
        [(0.0, 0.0), (50.0, 0.0), (70.0, 3.0), (74.0, 3.6), (78.0, 3.0), (250.0, 3.0), (290.0, 0.0), (400.0, 0.0)];
    let analysis = screen(0.0, 1, |time| {
        let at = time * 1e6 % 400.0;
        let pair = corners.windows(2).find(|pair| at <= pair[1].0).unwrap();
        pair[0].1 + (pair[1].1 - pair[0].1) * (at - pair[0].0) / (pair[1].0 - pair[0].0)
    });
    let edges = analysis.edges.unwrap();
    assert_eq!((edges.rising, edges.falling), (3, 3));
    assert_near(edges.rise_s, 16e-6, 0.03);
    assert_near(edges.fall_s, 32e-6, 0.03);
    assert_near(analysis.overshoot_percent, 20.0, 0.03);
}

#[test]
fn narrow_pulses_are_timed_and_screen_data_is_doubted() {
    let record = record(1200, 0.03, 2, pulses(5e3, 0.01));
    let analysis = analyse(&record, true, 1e9);
    assert_near(analysis.frequency_hz, 5e3, 0.001);
    assert_near(analysis.duty_percent, 1.0, 0.05);
    assert_eq!(kinds(&analysis), ["Narrow pulses"]);
    assert!(analyse(&record, false, 1e6).warnings.is_empty());
}

#[test]
fn ripple_in_the_noise_on_a_rail_is_found_in_the_spectrum() {
    for seed in 0..10 {
        let analysis = screen(0.04, seed, |time| 3.3 + sine(47e3, 0.05)(time));
        assert_near(analysis.frequency_hz, 47e3, 0.005);
        assert_near(analysis.levels.mean_v, 3.3, 0.002);
        assert_near(analysis.spectrum.lines[0].amplitude_v, 0.05, 0.15);
        assert_eq!(analysis.frequency_from, Some("spectrum"));
    }
}

#[test]
fn flat_traces_and_noise_have_no_frequency() {
    for seed in 0..40 {
        let analysis = screen([0.0, 0.01, 0.05, 0.5][seed as usize % 4], seed, |_| 1.0);
        assert_eq!((analysis.frequency_hz, analysis.duty_percent, analysis.overshoot_percent), (None, None, None));
        let reason = analysis.reason.unwrap();
        assert!(reason.contains("flat or noise") && reason.contains("AC coupling"), "seed {seed}: {reason}");
        assert!(analysis.spectrum.lines.is_empty(), "seed {seed}");
    }
    assert_eq!(kinds(&screen(0.01, 1, |_| 1.0)), ["Resolution"]);
}

#[test]
fn a_step_and_serial_data_have_edges_but_no_frequency() {
    let step = screen(0.03, 1, |time| if time > 6e-4 { 3.0 } else { 0.0 });
    assert_eq!((step.frequency_hz, step.edges.unwrap().rising), (None, 1));
    assert!(step.reason.unwrap().contains("no whole period"));
    let serial = screen(0.03, 1, |time| f64::from((0x00D3_4E95_u32 >> (time / 50e-6) as u32) & 1) * 3.0);
    assert_eq!((serial.frequency_hz, serial.reason), (None, Some("the edges are not evenly spaced")));
}

#[test]
fn clipping_is_the_converters_limit_and_not_a_flat_top() {
    let clipped = screen(0.02, 1, sine(5e3, 7.0));
    assert_near(clipped.frequency_hz, 5e3, 0.005);
    assert_eq!((kinds(&clipped), clipped.overshoot_percent), (vec!["Clipping"], None));
    assert_eq!(kinds(&screen(0.0, 1, |_| 20.0)), ["Clipping"]);
    assert!(screen(0.0, 1, sine(5e3, 4.0)).warnings.is_empty());
}

#[test]
fn too_few_samples_a_period_warn_of_aliasing() {
    for hertz in [230e3, 410e3, 700e3, 1270e3] {
        assert_eq!(kinds(&screen(0.02, 1, sine(hertz, 2.0))), ["Aliasing"], "{hertz}");
    }
    // The screen's points are interpolated from a converter that is ten times slower.
    assert_eq!(kinds(&analyse(&record(1200, 0.02, 1, sine(30e3, 2.0)), true, 1e5)), ["Aliasing"]);
}

#[test]
fn deep_memory_shows_slow_and_fast_signals() {
    for hertz in [20.0, 3e3, 90e3] {
        let analysis = analyse(&record(300_000, 0.3, 1, sine(hertz, 2.0)), false, 1e6);
        assert_near(analysis.frequency_hz, hertz, 0.01);
        assert_near(analysis.spectrum.lines[0].frequency_hz, hertz, 0.01);
        assert_near(analysis.spectrum.lines[0].amplitude_v, 2.0, 0.05);
    }
}

#[test]
fn the_zigzag_of_pairs_of_extremes_is_no_frequency() {
    let zigzag = |time: f64| if (time * 1e6).round() % 2.0 == 0.0 { -1.0 } else { 1.0 };
    let band = analyse(&Record { is_paired: true, ..record(1200, 0.02, 1, zigzag) }, true, 1e9);
    assert_eq!((band.frequency_hz, band.spectrum.lines.len()), (None, 0));
    assert!(band.reason.unwrap().contains("faster timebase"));
}

#[test]
fn the_envelope_keeps_a_spike_of_one_sample() {
    let mut record = record(100_000, 0.0, 1, |_| 0.0);
    record.codes[54_321] = 227;
    let envelope = record.envelope(1000);
    assert!(
        envelope.len() <= 2000 && envelope.iter().any(|&(time, volts)| volts == 4.0 && (time - 0.0543).abs() < 1e-4)
    );
}

#[test]
fn no_short_or_wild_record_panics_or_gives_a_number_that_is_not_finite() {
    for seed in 0..120 {
        let analysis =
            analyse(&record(1 + seed as usize / 3, [0.05, 1.0, 9.0][seed as usize % 3], seed, |_| 0.0), true, 0.0);
        let numbers = [analysis.frequency_hz, analysis.duty_percent, analysis.overshoot_percent];
        assert!(numbers.into_iter().flatten().all(f64::is_finite), "seed {seed}");
    }
}
