//! The driver for Rigol DL3000 electronic loads.

mod explain;
mod state;
mod table;

use labgate_sdk::driver::{
    Call, Draft, Driver, Expectation, Explanation, Failure, Link, Prepared, Result, SafeSteps, StepOutcome,
};
use labgate_sdk::load::{self, CHANNEL, Level, Load};
use labgate_sdk::manifest::Manifest;
use labgate_sdk::scpi::{self, query_number};
use labgate_sdk::{Observation, Quality, Step, Value, export_driver};
use serde_json::json;

/// The bottom of the high resistance range.
const HIGH_RANGE_MIN_OHMS: f64 = 2.0;
/// A current below this may truly read as 0.
const LEAST_READ_AMPERES: f64 = 0.001;

/// The driver.
pub struct Dl3000;
export_driver!(Dl3000);

impl Driver for Dl3000 {
    fn describe(_: &str) -> Result<Manifest, String> {
        Ok(Manifest {
            name: "rigol-dl3000",
            version: env!("CARGO_PKG_VERSION"),
            description: "Rigol DL3000 electronic loads",
            protocol: "scpi",
            default_port: Some(5555),
            models: table::models(),
            tools: load::tools(),
            units: load::units(),
            commands: scpi::table(table::COMMANDS),
            ..Manifest::default()
        })
    }

    fn prepare(link: &Link, call: &Call) -> Result<Prepared> {
        load::prepare::<Self>(link, call)
    }

    fn explain(link: &Link, steps: &[Step]) -> Result<Vec<Explanation>> {
        explain::explain(link, steps)
    }

    fn finish(link: &Link, call: &Call, outcomes: &[StepOutcome]) -> Result<serde_json::Value> {
        load::finish::<Self>(link, call, outcomes)
    }

    fn observe(link: &Link, channel: &str, quantity: &str) -> Result<Observation> {
        let good = |value: Value| Observation::good(channel, quantity, value, "");
        if quantity == "short" {
            // The load has no query for it.
            return Ok(Observation { quality: Quality::Uncertain, ..good(Value::Unknown) });
        }
        if quantity == "playback" {
            return Ok(good(state::program(link)?.is_some().into()));
        }
        if quantity == "transient" {
            return Ok(good(state::is_transient_armed(link)?.into()));
        }
        if let Some(level) = quantity.strip_suffix("-range").and_then(Self::level)
            && let Some((low, _)) = table::ranges(link, level)
        {
            return Ok(good(if state::is_in_low_range(link, level, low)? { "LOW" } else { "HIGH" }.into()));
        }
        load::observe::<Self>(link, channel, quantity)
    }

    /// Leaves any transient, list or test, which a trigger could start again. The short's key toggles, so it is left
    /// alone.
    fn safe_state(_: &Link, _: Option<&str>) -> Result<SafeSteps> {
        let steps = Draft::of([":INPut 0", ":TRANsient 0", ":FUNCtion:MODE FIXed", ":INPut 0"]);
        let confirm = ["output", "transient", "playback"].map(|switch| Expectation::switched_off(CHANNEL, switch));
        Ok(SafeSteps { steps, confirm: confirm.into() })
    }
}

impl Load for Dl3000 {
    const LEVELS: &[Level] = table::LEVELS;

    /// A DL3031A in CR mode has been seen to read 0 A while 200 mA flowed.
    fn doubt_of_zero(link: &Link) -> Result<Option<String>> {
        if !load::is_on(link)? || Self::mode(link)? != "CR" {
            return Ok(None);
        }
        let amperes = query_number(link, ":MEASure:VOLTage?")? / query_number(link, ":RESistance?")?;
        Ok((amperes > LEAST_READ_AMPERES).then(|| {
            format!(
                "the load reads 0 A, but its volts and ohms give {amperes:.3} A; in CR mode a DL3000 can miss a small \
                 current, so read it at the source, or use CC"
            )
        }))
    }

    fn mode(link: &Link) -> Result<&'static str> {
        state::program(link)?.map_or_else(|| state::function(link), Ok)
    }

    fn settings(link: &Link) -> Result<serde_json::Value> {
        let setpoints = json!({
            "resistance_ohm": query_number(link, ":RESistance?")?,
            "current_a": query_number(link, ":CURRent?")?,
            "voltage_v": query_number(link, ":VOLTage?")?,
            "power_w": query_number(link, ":POWer?")?,
        });
        Ok(json!({"setpoints": setpoints, "transient_armed": state::is_transient_armed(link)?}))
    }

    fn set(link: &Link, arguments: &load::Set) -> Result<Vec<String>> {
        let (to, level, value) = level_of(arguments)?;
        let mut commands = Vec::new();
        if let Some(top) = range_for(link, level, value)? {
            if load::is_on(link)? {
                return Err(Failure::new(format!(
                    "{value} {} lies in the load's other range; switch the input off with load_set_input first",
                    level.unit
                )));
            }
            commands.push(format!(":{}:RANGe {top}", level.node));
        }
        commands.push(level.command(value));
        let from = Self::mode(link)?;
        if from != to {
            load::require_input_off(link, from, to)?;
            commands.extend(state::program(link)?.map(|_| ":FUNCtion:MODE FIXed".into()));
            commands.push(format!(":FUNCtion {}", level.node));
        }
        Ok(commands)
    }

    fn confirm(link: &Link, arguments: &load::Set) -> Result<()> {
        let (mode, level, wanted) = level_of(arguments)?;
        if let Some(program) = state::program(link)? {
            return Err(Failure::new(format!(
                "the load has stayed in {program} mode, where its setpoints have no effect; have a person leave that mode \
                 at the panel, or switch the load off and on"
            )));
        }
        // The steps of a resistance grow with it.
        let confirm = if mode == "CR" { scpi::confirm } else { scpi::confirm_within };
        confirm(level.quantity, wanted, level.read(link)?, if mode == "CP" { 0.1 } else { 0.005 })
    }
}

/// The mode, level and value that `load_set` asks for.
fn level_of(arguments: &load::Set) -> Result<(&'static str, &'static Level, f64)> {
    let (Some((mode, value)), None) = (arguments.level()?, arguments.uvp_v) else {
        return Err(Failure::new(
            "a DL3000 has no under-voltage cut-off that latches its input off, outside its battery test; leave uvp_v out",
        ));
    };
    Ok((mode, Dl3000::level_in(mode), value))
}

/// The top of the range to change to, if the present one cannot hold the value.
fn range_for(link: &Link, level: &Level, value: f64) -> Result<Option<f64>> {
    let Some((low, high)) = table::ranges(link, level) else { return Ok(None) };
    Ok(match state::is_in_low_range(link, level, low)? {
        true => (value > low).then_some(high),
        false => (level.mode == Some("CR") && value < HIGH_RANGE_MIN_OHMS).then_some(low),
    })
}
