//! The driver for Rigol DS1000Z, MSO1000Z, DHO800 and DHO900 oscilloscopes.

mod acquire;
mod analysis;
mod cursors;
mod explain;
mod export;
mod generator;
mod measure;
mod model;
mod settings;
mod state;
mod table;
mod tools;
mod transfer;
mod trust;
mod waveform;

use labgate_sdk::driver::{Call, Draft, Driver, Explanation, Link, Prepared, Result, SafeSteps, StepOutcome, all_done};
use labgate_sdk::manifest::{self, Manifest};
use labgate_sdk::{Observation, Step, export_driver};
use model::Scope;
use serde_json::{Value, json};
use tools::{Capture, SetAcquisition, SetChannel, SetTimebase, SetTrigger};

#[rustfmt::skip]
const UNITS: &[(&str, &[&str])] = &[
    ("V", &["offset_v", "ay_v", "by_v", "delta_v", "amplitude_v"]),
    ("V", &["min_v", "max_v", "peak_to_peak_v", "mean_v", "rms_v", "ac_rms_v", "top_v", "base_v"]),
    ("V/div", &["scale_v_div"]),
    ("s", &["offset_s", "timeout_s", "ax_s", "bx_s", "delta_s", "start_s", "interval_s"]),
    ("s", &["period_s", "rise_s", "fall_s", "rise_under_s", "fall_under_s", "high_s", "low_s"]),
    ("Hz", &["sample_rate_hz", "inverse_delta_hz", "frequency_hz", "resolution_hz", "span_hz"]),
    ("%", &["duty_percent", "overshoot_percent", "undershoot_percent"]),
];

/// The driver.
pub struct RigolScope;
export_driver!(RigolScope);

impl Driver for RigolScope {
    fn describe(_: &str) -> Result<Manifest, String> {
        Ok(Manifest {
            name: "rigol-scope",
            version: env!("CARGO_PKG_VERSION"),
            description: "Rigol DS1000Z, MSO1000Z, DHO800 and DHO900 oscilloscopes",
            protocol: "scpi",
            default_port: Some(5555),
            models: model::models(),
            tools: tools::all(),
            units: manifest::units(UNITS),
            commands: table::commands(),
            ..Manifest::default()
        })
    }

    fn prepare(link: &Link, call: &Call) -> Result<Prepared> {
        let scope = &Scope::on(link)?;
        let dated = |result| trust::dated(scope, result);
        let result = match call.tool.as_str() {
            "get_scope_state" => state::whole(scope),
            "get_acquisition_info" => state::acquisition(scope),
            "get_cursor_values" => cursors::measure(scope),
            "measure" => measure::one(scope, &call.arguments()?).and_then(dated),
            "measure_between" => measure::between(scope, &call.arguments()?).and_then(dated),
            "get_waveform" => waveform::get(scope, &call.arguments()?).and_then(dated),
            "screenshot" => export::screenshot(scope).and_then(dated),
            "export_acquisition" => export::acquisition(scope, &call.arguments()?).and_then(dated),
            "capture" if call.arguments::<Capture>()?.arm == Some(false) => acquire::collect(scope, &call.arguments()?),
            _ => return Ok(Prepared::Plan(Draft::of(plan(scope, call)?))),
        };
        Prepared::result(result?)
    }

    fn explain(link: &Link, steps: &[Step]) -> Result<Vec<Explanation>> {
        explain::explain(&Scope::on(link)?, steps)
    }

    fn finish(link: &Link, call: &Call, outcomes: &[StepOutcome]) -> Result<Value> {
        let scope = &Scope::on(link)?;
        match call.tool.as_str() {
            "set_channel" => settings::confirm(scope, &call.arguments::<SetChannel>()?),
            "set_timebase" => settings::confirm(scope, &call.arguments::<SetTimebase>()?),
            "set_trigger" => settings::confirm(scope, &call.arguments::<SetTrigger>()?),
            "set_acquisition" => settings::confirm(scope, &call.arguments::<SetAcquisition>()?),
            _ if !all_done(outcomes) => Ok(json!({})),
            "set_cursors" => cursors::confirm(scope, &call.arguments()?),
            "run" => acquire::confirm_running(scope, true),
            "stop" => acquire::confirm_running(scope, false),
            "single" => acquire::confirm_armed(scope),
            "capture" => acquire::capture(scope, &call.arguments()?),
            "autoscale" => acquire::complete(scope).and_then(|()| state::whole(scope)),
            _ => Err(call.unknown()),
        }
    }

    fn observe(link: &Link, channel: &str, quantity: &str) -> Result<Observation> {
        let scope = &Scope::on(link)?;
        match generator::number_of(channel) {
            Some(number) => generator::observe(scope, number, quantity),
            None => measure::observe(scope, channel, quantity),
        }
    }

    fn safe_state(link: &Link, channel: Option<&str>) -> Result<SafeSteps> {
        Ok(generator::safe_state(&Scope::on(link)?, channel))
    }
}

fn plan(scope: &Scope, call: &Call) -> Result<Vec<String>> {
    match call.tool.as_str() {
        "set_channel" => settings::plan(scope, &call.arguments::<SetChannel>()?),
        "set_timebase" => settings::plan(scope, &call.arguments::<SetTimebase>()?),
        "set_trigger" => settings::plan(scope, &call.arguments::<SetTrigger>()?),
        "set_acquisition" => settings::plan(scope, &call.arguments::<SetAcquisition>()?),
        "set_cursors" => cursors::plan(scope, &call.arguments()?),
        "run" => Ok(vec![":RUN".into()]),
        "stop" => Ok(vec![":STOP".into()]),
        "single" => Ok(acquire::arming()),
        "autoscale" => Ok(vec![scope.either(":AUToscale", ":AUToset").into()]),
        "capture" => acquire::inputs(scope, &call.arguments()?).map(|_| acquire::arming()),
        _ => Err(call.unknown()),
    }
}
