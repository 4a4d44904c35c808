//! One trace as an agent gets it: the analysis, a plot and a file.

use std::fmt::Write;

use labgate_sdk::artifacts::{self, Artifact, Axis, Panel, Series};
use labgate_sdk::driver::{Failure, Link, Result};
use labgate_sdk::rounded;
use serde_json::{Value, json};

use crate::analysis::{Analysis, Record, analyse};
use crate::export::{WAVEFORMS, npy_header};
use crate::model::Scope;
use crate::tools::{Data, GetWaveform};
use crate::transfer::{Transfer, no_trace};
use crate::trust;

/// What fits the sandbox's memory and fuel.
const MAX_ANALYSED: u32 = 25_000_000;
const MAX_CSV_ROWS: usize = 300_000;
const MAX_RAW: u32 = 12_000;

pub fn get(scope: &Scope, arguments: &GetWaveform) -> Result<Value> {
    let input = scope.input(arguments.channel)?;
    scope.require_shown(input)?;
    if scope.is_armed()? {
        return Ok(json!({"channel": format!("CHAN{input}"), "triggered": false, "reason": trust::UNTRIGGERED}));
    }
    report(scope, input, arguments.data.unwrap_or_default(), arguments.raw_data == Some(true))
}

pub fn report(scope: &Scope, input: u32, data: Data, raw: bool) -> Result<Value> {
    let transfer = Transfer::begin(scope, input, data, scope.is_dho())?;
    let (limit, what) = if raw { (MAX_RAW, "raw_data returns") } else { (MAX_ANALYSED, "can be analysed") };
    if transfer.points > limit {
        return Err(Failure::new(format!(
            "the memory holds {} points, more than the {limit} that {what}; use export_acquisition",
            transfer.points
        )));
    }
    let record = transfer.read()?.ok_or_else(|| no_trace(input))?;
    let (status, sample_rate_hz) = (scope.status()?, scope.number(":ACQuire:SRATe?")?);
    let analysis = analyse(&record, data == Data::Screen, sample_rate_hz);

    let (channel, data) = (format!("CHAN{input}"), if data == Data::Screen { "screen" } else { "memory" });
    let mut result = json!(analysis);
    round_all(&mut result);
    let unit = trust::unit(scope, input)?;
    trust::warn_unless_volts(&mut result, input, unit);
    result["unit"] = unit.into();
    let title = format!("{} {channel}: {} points of {data} data", scope.spec.name, record.codes.len());
    let (name, panels) = (format!("{channel}-{data}"), panels(&record, &analysis, unit));
    result["plot"] = json!(artifacts::show_plot(scope.link, WAVEFORMS, &format!("{name}.png"), &title, &panels)?);
    match record.codes.len() <= MAX_CSV_ROWS {
        true => result["csv"] = save_csv(scope.link, &name, &record)?,
        false => result["npy"] = save_npy(scope.link, &name, &record)?,
    }
    result["channel"] = channel.into();
    result["data"] = data.into();
    result["status"] = status.into();
    result["points"] = record.codes.len().into();
    result["start_s"] = tidy(record.start_s, record.interval_s).into();
    result["interval_s"] = record.interval_s.into();
    result["sample_rate_hz"] = sample_rate_hz.into();
    if raw {
        let (times, volts): (Vec<f64>, Vec<f64>) = samples(&record).unzip();
        result["times_s"] = times.into();
        result["voltages_v"] = volts.into();
    }
    Ok(result)
}

fn round_all(value: &mut Value) {
    match value {
        Value::Number(number) if number.is_f64() => *value = number.as_f64().map(rounded).into(),
        Value::Array(items) => items.iter_mut().for_each(round_all),
        Value::Object(fields) => fields.values_mut().for_each(round_all),
        _ => {}
    }
}

/// Rounds to about a thousandth of `step`, which drops the noise in a float's last digits.
fn tidy(value: f64, step: f64) -> f64 {
    let scale = 10f64.powi(4 - step.log10().ceil() as i32);
    (value * scale).round() / scale
}

fn samples(record: &Record) -> impl Iterator<Item = (f64, f64)> {
    record.codes.iter().enumerate().map(|(index, &code)| {
        (tidy(record.time(index), record.interval_s), tidy(record.volts(code.into()), record.volts_per_code))
    })
}

fn save_csv(link: &Link, name: &str, record: &Record) -> Result<Value> {
    let mut text = String::from("time_s,voltage_v\n");
    samples(record).for_each(|(time, volts)| _ = writeln!(text, "{time:e},{volts}"));
    Ok(json!(artifacts::save(link, WAVEFORMS, &format!("{name}.csv"), text.as_bytes())?))
}

/// Volts, which `start_s` and `interval_s` place in time.
fn save_npy(link: &Link, name: &str, record: &Record) -> Result<Value> {
    let file = Artifact::create(link, WAVEFORMS, &format!("{name}.npy"))?;
    file.write(&npy_header("<f4", record.codes.len()))?;
    let volts: Vec<[u8; 4]> = (0..=u16::MAX).map(|code| (record.volts(code.into()) as f32).to_le_bytes()).collect();
    for chunk in record.codes.chunks(1 << 19) {
        file.write(chunk.iter().map(|&code| volts[usize::from(code)]).collect::<Vec<_>>().as_flattened())?;
    }
    Ok(json!(file.finish()?))
}

fn panels(record: &Record, analysis: &Analysis, unit: &str) -> Vec<Panel> {
    let level = Axis::new(if unit == "V" { "Voltage" } else { "Level" }, unit);
    let panel = |x, y, points| Panel { x, y, series: vec![Series { name: String::new(), points }] };
    let mut panels = vec![panel(Axis::new("Time from trigger", "s"), level, record.envelope(1200))];
    let spectrum = &analysis.spectrum;
    if let Some(highest) = spectrum.lines.iter().map(|line| line.frequency_hz).reduce(f64::max) {
        let reach = (1.5 * highest).max(10.0 * spectrum.lines[0].frequency_hz);
        let floor = spectrum.lines[0].amplitude_v * 1e-4;
        let bins = spectrum.bins().take_while(|(hertz, _)| *hertz <= reach);
        let points = bins.map(|(hertz, volts)| (hertz, 20.0 * volts.max(floor).log10())).collect();
        panels.push(panel(
            Axis::new("Frequency", "Hz"),
            Axis::new("Amplitude", &format!("dB re 1 {unit} peak")),
            points,
        ));
    }
    panels
}
