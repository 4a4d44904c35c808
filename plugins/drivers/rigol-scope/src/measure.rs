//! The scope's own measurements, for tools and for rules.

use labgate_sdk::driver::{Failure, Result};
use labgate_sdk::manifest::Quantity;
use labgate_sdk::scpi::{is_form_of, parse_number, query_as};
use labgate_sdk::{Observation, Quality};
use serde_json::{Value, json};

use crate::analysis::{LEAST_EDGE_POINTS, LEAST_SPAN, TO_SEE_RIPPLE};
use crate::model::{Scope, hidden, input_number};
use crate::tools::{Measure, MeasureBetween};
use crate::trust;

/// Mnemonic and unit. Duty cycles and overshoots come as fractions.
#[rustfmt::skip]
pub const ITEMS: &[(&str, &str)] = &[
    ("VMAX", "V"), ("VMIN", "V"), ("VPP", "V"), ("VTOP", "V"), ("VBASe", "V"), ("VAMP", "V"), ("VAVG", "V"),
    ("VRMS", "V"), ("PVRMS", "V"), ("VUPper", "V"), ("VMID", "V"), ("VLOWer", "V"), ("VARIance", "V^2"),
    ("OVERshoot", "ratio"), ("PREShoot", "ratio"), ("MARea", "V*s"), ("MPARea", "V*s"), ("PERiod", "s"),
    ("FREQuency", "Hz"), ("RTIMe", "s"), ("FTIMe", "s"), ("PWIDth", "s"), ("NWIDth", "s"), ("PDUTy", "ratio"),
    ("NDUTy", "ratio"), ("TVMAX", "s"), ("TVMIN", "s"), ("PSLEWrate", "V/s"), ("NSLEWrate", "V/s"),
    ("PPULses", "count"), ("NPULses", "count"), ("PEDGes", "count"), ("NEDGes", "count"),
];

/// The DS1000Z's mnemonic, if it has one, the DHO's, and the unit.
#[rustfmt::skip]
pub const PAIR_ITEMS: &[(Option<&str>, &str, &str)] = &[
    (Some("RDELay"), "RRDelay", "s"),   (Some("FDELay"), "FFDelay", "s"),
    (Some("RPHase"), "RRPHase", "deg"), (Some("FPHase"), "FFPHase", "deg"),
    (None, "RFDelay", "s"), (None, "FRDelay", "s"), (None, "RFPHase", "deg"), (None, "FRPHase", "deg"),
];

/// The input range, which goes a division beyond each edge of the screen.
const RANGE_DIVISIONS: f64 = 10.0;

/// What rules may observe on an input: quantity, item and unit.
const OBSERVED: [(&str, &str, &str); 6] = [
    ("measured-voltage", "VAVG", "V"),
    ("measured-maximum", "VMAX", "V"),
    ("measured-minimum", "VMIN", "V"),
    ("measured-peak-to-peak", "VPP", "V"),
    ("measured-rms", "VRMS", "V"),
    ("measured-frequency", "FREQuency", "Hz"),
];

pub fn one(scope: &Scope, Measure { channel, item }: &Measure) -> Result<Value> {
    let input = scope.input(*channel)?;
    let found = ITEMS.iter().find(|(mnemonic, _)| is_form_of(item.trim(), mnemonic));
    let (item, unit) = found.ok_or_else(|| unknown(ITEMS.iter().map(|item| item.0)))?;
    let mut result = report(scope, item, unit, &[input])?;
    if unit.contains('V') {
        result["unit"] = unit.replace('V', trust::unit(scope, input)?).into();
    }
    result["channel"] = format!("CHAN{input}").into();
    Ok(result)
}

pub fn between(scope: &Scope, MeasureBetween { source1, source2, item }: &MeasureBetween) -> Result<Value> {
    let inputs = [scope.input(*source1)?, scope.input(*source2)?];
    let offered = || PAIR_ITEMS.iter().filter(|(ds1000z, ..)| scope.is_dho() || ds1000z.is_some());
    let is_it = |name: &str| is_form_of(item.trim(), name);
    let found = offered().find(|(ds1000z, dho, _)| ds1000z.is_some_and(is_it) || is_it(dho));
    let (ds1000z, dho, unit) = found.ok_or_else(|| unknown(offered().map(|item| item.0.unwrap_or(item.1))))?;
    let mut result = report(scope, scope.either(ds1000z.unwrap_or(dho), dho), unit, &inputs)?;
    result["source1"] = format!("CHAN{}", inputs[0]).into();
    result["source2"] = format!("CHAN{}", inputs[1]).into();
    Ok(result)
}

fn unknown<'a>(items: impl Iterator<Item = &'a str>) -> Failure {
    let items: Vec<String> = items.map(str::to_ascii_uppercase).collect();
    Failure::new(format!("this scope has no such item; give one of {}", items.join(" ")))
}

fn report(scope: &Scope, item: &str, unit: &str, inputs: &[u32]) -> Result<Value> {
    let mut result = json!({"item": item.to_ascii_uppercase(), "value": null, "unit": unit, "data": "screen"});
    for &input in inputs {
        if !scope.is_shown(input)? {
            result["reason"] = hidden(input).into();
            return Ok(result);
        }
    }
    if scope.is_armed()? {
        result["status"] = scope.status()?.into();
        result["reason"] = trust::UNTRIGGERED.into();
        return Ok(result);
    }
    let mut value = read(scope, item, inputs)?;
    let status = scope.status()?;
    if value.is_none() && status != "STOP" {
        // A measurement that is new to the scope has no value until the next acquisition.
        scope.link.sleep(0.3)?;
        value = read(scope, item, inputs)?;
    }
    result["status"] = status.into();
    match (value, status) {
        (Some(value), _) => result["value"] = value.into(),
        (None, "STOP") if scope.is_dho() => result["reason"] = NOT_WHILE_STOPPED.into(),
        (None, "WAIT") => result["reason"] = "the scope has no valid value, and is waiting for a trigger".into(),
        (None, _) => result["reason"] = NO_VALUE.into(),
    }
    let warning = |&input: &u32| resolution_warning(scope, input, item, unit, value).transpose();
    let mut warnings: Vec<String> = inputs.iter().filter_map(warning).collect::<Result<_>>()?;
    warnings.extend(edge_warning(scope, item, inputs, value)?);
    if !warnings.is_empty() {
        result["warnings"] = warnings.into();
    }
    Ok(result)
}

/// A level that is large for the scale, such as a rail's mean, is sound however flat the trace.
fn resolution_warning(scope: &Scope, input: u32, item: &str, unit: &str, value: Option<f64>) -> Result<Option<String>> {
    let scale = scope.number(&format!(":CHANnel{input}:SCALe?"))?;
    let is_small = |volts: &f64| volts.abs() < LEAST_SPAN * RANGE_DIVISIONS * scale;
    let span = match item {
        "VPP" => value,
        _ if unit == "V" && value.filter(is_small).is_none() => None,
        _ => read(scope, "VPP", &[input])?,
    };
    Ok(span.filter(is_small).map(|span| {
        format!(
            "Resolution: CHAN{input} spans only {span} V at {scale} V/div, so the scope's own steps and noise spoil \
             this measurement. {TO_SEE_RIPPLE}"
        )
    }))
}

/// The scope times an edge on its screen's points, however few of them the edge takes.
fn edge_warning(scope: &Scope, item: &str, inputs: &[u32], value: Option<f64>) -> Result<Option<String>> {
    let edge_s = match item {
        "RTIMe" | "FTIMe" => value,
        "PSLEWrate" => read(scope, "RTIMe", inputs)?,
        "NSLEWrate" => read(scope, "FTIMe", inputs)?,
        _ => None,
    };
    let Some(edge_s) = edge_s else { return Ok(None) };
    let points = edge_s / scope.screen_span_s()? * f64::from(scope.screen_points());
    Ok((points < LEAST_EDGE_POINTS).then(|| {
        format!(
            "Edge: it spans only {points:.1} points of the screen, so this is a bound and the edge may be much faster. \
             To time it, call set_timebase with a smaller scale_s_div."
        )
    }))
}

const NOT_WHILE_STOPPED: &str =
    "the scope has no valid value; a stopped DHO cannot start a new measurement, so call run or use get_waveform";
const NO_VALUE: &str = "the scope has no valid value: the trace may leave the screen, or show too few edges for this \
                        item. Look at it with get_waveform";

fn read(scope: &Scope, item: &str, inputs: &[u32]) -> Result<Option<f64>> {
    let parameters = inputs.iter().fold(item.to_owned(), |text, input| format!("{text},CHANnel{input}"));
    scope.select(&format!("{} {parameters}", scope.either(":MEASure:ITEM", ":MEASure:STATistic:ITEM")))?;
    query_as(scope.link, &format!(":MEASure:ITEM? {parameters}"), "a number", |reply| {
        let is_no_value = reply.eq_ignore_ascii_case("measure error!")
            || reply.starts_with("***")
            || reply.parse::<f64>().is_ok_and(|number| number.is_finite() && number.abs() >= 9e37);
        if is_no_value { Some(None) } else { parse_number(reply).map(Some) }
    })
}

pub fn quantities() -> Vec<Quantity> {
    let settings = [("display", ""), ("coupling", ""), ("probe", ""), ("scale", "V"), ("offset", "V")];
    let measured = OBSERVED.map(|(name, _, unit)| Quantity::measured(name, unit));
    settings.into_iter().map(|(name, unit)| Quantity::setting(name, unit)).chain(measured).collect()
}

pub fn observe(scope: &Scope, channel: &str, quantity: &str) -> Result<Observation> {
    let missing = || Failure::no_quantity(channel, quantity);
    let input = input_number(channel).ok_or_else(missing)?;
    let query = |node: &str| format!(":CHANnel{input}:{node}?");
    let good = |value: labgate_sdk::Value, unit| Observation::good(channel, quantity, value, unit);
    Ok(match quantity {
        "display" => good(scope.is_shown(input)?.into(), ""),
        "coupling" => good(scope.word(&query("COUPling"), &["AC", "DC", "GND"])?.into(), ""),
        "probe" => good(scope.number(&query("PROBe"))?.into(), ""),
        "scale" => good(scope.number(&query("SCALe"))?.into(), "V"),
        "offset" => good(scope.number(&query("OFFSet"))?.into(), "V"),
        _ => {
            let (_, item, unit) = OBSERVED.iter().find(|(name, ..)| *name == quantity).ok_or_else(missing)?;
            let value = if scope.is_shown(input)? { read(scope, item, &[input])? } else { None };
            // A scope that is stopped or waiting measures a trace of any age.
            let quality = match (value, scope.status()?) {
                (None, _) => Quality::Bad,
                (_, "STOP" | "WAIT") => Quality::Uncertain,
                _ => Quality::Good,
            };
            Observation { quality, ..good(value.into(), unit) }
        }
    })
}
