//! The time cursors. A DS1000Z places them in pixels, a DHO in seconds.

use labgate_sdk::driver::{Failure, Result};
use labgate_sdk::rounded;
use labgate_sdk::scpi::{parse_number, query_as};
use serde_json::{Value, json};

use crate::model::{Scope, input_number};
use crate::tools::SetCursors;
use crate::trust;

const PIXELS_PER_DIVISION: f64 = 50.0;
const CENTRE_PIXEL: f64 = 300.0;

/// Key and node. The last three exist only in track mode.
const READOUTS: [(&str, &str); 7] = [
    ("ax_s", "AXValue"),
    ("bx_s", "BXValue"),
    ("delta_s", "XDELta"),
    ("inverse_delta_hz", "IXDELta"),
    ("ay_v", "AYValue"),
    ("by_v", "BYValue"),
    ("delta_v", "YDELta"),
];

fn mode(scope: &Scope) -> Result<&'static str> {
    Ok(match scope.word(":CURSor:MODE?", &["OFF", "MAN", "TRAC", "AUTO", "XY"])? {
        "MAN" => "MANUAL",
        "TRAC" => "TRACK",
        other => other,
    })
}

pub fn plan(scope: &Scope, arguments: &SetCursors) -> Result<Vec<String>> {
    let mut commands: Vec<String> = arguments.mode.iter().map(|mode| format!(":CURSor:MODE {mode}")).collect();
    if arguments.ax.or(arguments.bx).is_none() {
        return if commands.is_empty() { Err(Failure::new("give mode, ax or bx")) } else { Ok(commands) };
    }
    let mode = arguments.mode.as_deref().map_or_else(|| mode(scope), Ok)?;
    if !matches!(mode, "MANUAL" | "TRACK") {
        return Err(Failure::new(format!("ax and bx need mode MANUAL or TRACK, not {mode}")));
    }
    let (scale, centre) = (scope.number(":TIMebase:SCALe?")?, scope.number(":TIMebase:OFFSet?")?);
    let (first, last) = scope.either((5.0, 594.0), (50.0, 550.0));
    for (node, time) in [("AX", arguments.ax), ("BX", arguments.bx)] {
        let Some(time) = time else { continue };
        let pixel = (CENTRE_PIXEL + (time - centre) / scale * PIXELS_PER_DIVISION).round();
        if !(first..=last).contains(&pixel) {
            let [from, to] =
                [first, last].map(|at| rounded(centre + (at - CENTRE_PIXEL) / PIXELS_PER_DIVISION * scale));
            return Err(Failure::new(format!("{time} s is off the screen, where cursors reach from {from} to {to} s")));
        }
        commands.push(format!(":CURSor:{mode}:{}{node} {}", scope.either("", "C"), scope.either(pixel, time)));
    }
    Ok(commands)
}

pub fn read(scope: &Scope) -> Result<Value> {
    let mode = mode(scope)?;
    let count = match mode {
        "MANUAL" => 4,
        "TRACK" => 7,
        _ => 0,
    };
    let mut values = json!({"mode": mode});
    for (key, node) in &READOUTS[..count] {
        let parse = |reply: &str| reply.parse::<f64>().ok().filter(|n| n.is_finite()).map(|_| parse_number(reply));
        let value = query_as(scope.link, &format!(":CURSor:{mode}:{node}?"), "a number", parse)?;
        values[key] = value.into();
        if value.is_none() {
            values["reason"] = "a null has no valid value: the cursors coincide, or one is off the trace".into();
        }
    }
    Ok(values)
}

/// Only cursors that track a trace depend on it.
pub fn measure(scope: &Scope) -> Result<Value> {
    let mut values = read(scope)?;
    if values["mode"] != "TRACK" {
        return Ok(values);
    }
    let source = |cursor| scope.keyword(&format!(":CURSor:TRACk:SOURce{cursor}?"));
    let mut sources = vec![source(1)?, source(2)?];
    sources.dedup();
    for input in sources.iter().filter_map(|name| input_number(name)) {
        trust::warn_unless_volts(&mut values, input, trust::unit(scope, input)?);
    }
    trust::dated(scope, values)
}

pub fn confirm(scope: &Scope, arguments: &SetCursors) -> Result<Value> {
    let mut values = read(scope)?;
    let pixel_s = scope.number(":TIMebase:SCALe?")? / PIXELS_PER_DIVISION;
    let mut warnings = Vec::new();
    if let Some(wanted) = arguments.mode.as_deref().filter(|wanted| values["mode"] != *wanted) {
        warnings.push(format!("mode was set to {wanted} but reads back as {}", values["mode"]));
    }
    for (key, wanted) in [("ax_s", arguments.ax), ("bx_s", arguments.bx)] {
        let is_missed = |wanted: &f64| values[key].as_f64().is_none_or(|held| (held - wanted).abs() > pixel_s);
        if let Some(wanted) = wanted.filter(is_missed) {
            warnings.push(format!("{key} was set to {wanted} but reads back as {}", values[key]));
        }
    }
    values["warnings"] = warnings.into();
    Ok(values)
}
