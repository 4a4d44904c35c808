//! The driver for Rigol DL3000 electronic loads.

mod explain;
mod state;
mod table;

use labgate_sdk::driver::{
    Call, Draft, Driver, Expectation, Explanation, Failure, Link, Prepared, Result, SafeSteps, StepOutcome, StepStatus,
};
use labgate_sdk::load::{self, CHANNEL};
use labgate_sdk::manifest::Manifest;
use labgate_sdk::scpi::{self, query_number};
use labgate_sdk::{Observation, Quality, Step, Value, export_driver};
use serde_json::json;
use state::State;
use table::Level;

/// The bottom of the high resistance range.
const HIGH_RANGE_MIN_OHMS: f64 = 2.0;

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
            commands: scpi::table(table::COMMANDS),
            ..Manifest::default()
        })
    }

    fn prepare(link: &Link, call: &Call) -> Result<Prepared> {
        let commands = match call.tool.as_str() {
            "load_get_state" => return Prepared::result(State::read(link)?),
            "load_set" => set(link, &call.arguments()?)?,
            "load_set_input" => vec![format!(":INPut {}", u8::from(call.arguments::<load::SetInput>()?.on))],
            _ => return Err(call.unknown()),
        };
        Ok(Prepared::Plan(Draft::of(commands)))
    }

    fn explain(link: &Link, steps: &[Step]) -> Result<Vec<Explanation>> {
        explain::explain(link, steps)
    }

    fn finish(link: &Link, call: &Call, outcomes: &[StepOutcome]) -> Result<serde_json::Value> {
        let state = State::read(link)?;
        if outcomes.iter().any(|outcome| outcome.status != StepStatus::Done) {
            return Ok(json!(state));
        }
        if call.tool == "load_set" {
            let (mode, level, wanted) = level_of(&call.arguments()?)?;
            let resolution = if mode == "CP" { 0.1 } else { 0.005 };
            scpi::confirm(level.quantity, wanted, query_number(link, &format!(":{}?", level.node))?, resolution)?;
            if mode != state.mode {
                return Err(Failure::new(format!("the mode reads back as {}", state.mode)));
            }
        } else {
            load::confirm_input(call.arguments::<load::SetInput>()?.on, state.input_on)?;
        }
        Ok(json!(state))
    }

    fn observe(link: &Link, channel: &str, quantity: &str) -> Result<Observation> {
        let unknown = || Failure::new(format!("no quantity `{quantity}`"));
        let (value, unit): (Value, _) = match quantity {
            "output" => (state::is_on(link)?.into(), ""),
            // The load has no query for it.
            "short" => {
                let observation = Observation::good(channel, quantity, Value::Unknown, "");
                return Ok(Observation { quality: Quality::Uncertain, ..observation });
            }
            "mode" => (state::mode(link)?.into(), ""),
            "measured-voltage" => (state::measure(link, "VOLTage")?.into(), "V"),
            "measured-current" => (state::measure(link, "CURRent")?.into(), "A"),
            "measured-power" => (state::measure(link, "POWer")?.into(), "W"),
            _ if quantity.ends_with("-range") => {
                let level = table::level(quantity.trim_end_matches("-range")).ok_or_else(unknown)?;
                let (low, _) = level.ranges(link).ok_or_else(unknown)?;
                (if is_in_low_range(link, level, low)? { "LOW" } else { "HIGH" }.into(), "")
            }
            _ => {
                let level = table::level(quantity).ok_or_else(unknown)?;
                (query_number(link, &format!(":{}?", level.node))?.into(), level.unit)
            }
        };
        Ok(Observation::good(channel, quantity, value, unit))
    }

    /// Leaves any list or test, which a trigger could start again. The short's key toggles, so it is left alone.
    fn safe_state(_: &Link, _: Option<&str>) -> Result<SafeSteps> {
        let off = Expectation { channel: CHANNEL.into(), quantity: "output".into(), value: false.into() };
        Ok(SafeSteps { steps: Draft::of([":INPut 0", ":FUNCtion:MODE FIXed", ":INPut 0"]), confirm: vec![off] })
    }
}

/// The level goes before the mode, so that the new mode never runs at a level left from earlier work.
fn set(link: &Link, arguments: &load::Set) -> Result<Vec<String>> {
    let (to, level, value) = level_of(arguments)?;
    let mut commands = Vec::new();
    if let Some(top) = range_for(link, level, value)? {
        if state::is_on(link)? {
            return Err(Failure::new(format!(
                "{value} {} lies in the load's other range; switch the input off with load_set_input first",
                level.unit
            )));
        }
        commands.push(format!(":{}:RANGe {top}", level.node));
    }
    commands.push(format!(":{} {value}", level.node));
    let from = state::mode(link)?;
    if from != to {
        load::require_input_off(state::is_on(link)?, from, to)?;
        commands.extend(state::program(link)?.map(|_| ":FUNCtion:MODE FIXed".into()));
        commands.push(format!(":FUNCtion {}", level.node));
    }
    Ok(commands)
}

/// The mode, level and value that `load_set` asks for.
fn level_of(arguments: &load::Set) -> Result<(&'static str, &'static Level, f64)> {
    let (Some((mode, value)), None) = (arguments.level()?, arguments.uvp_v) else {
        return Err(Failure::new(
            "a DL3000 has no under-voltage cut-off that latches its input off, outside its battery test; leave uvp_v out",
        ));
    };
    let level = table::LEVELS.iter().find(|level| level.mode == Some(mode)).expect("each mode has a level");
    Ok((mode, level, value))
}

/// The top of the range to change to, if the present one cannot hold the value.
fn range_for(link: &Link, level: &Level, value: f64) -> Result<Option<f64>> {
    let Some((low, high)) = level.ranges(link) else { return Ok(None) };
    Ok(match is_in_low_range(link, level, low)? {
        true => (value > low).then_some(high),
        false => (level.mode == Some("CR") && value < HIGH_RANGE_MIN_OHMS).then_some(low),
    })
}

fn is_in_low_range(link: &Link, level: &Level, low: f64) -> Result<bool> {
    Ok(query_number(link, &format!(":{}:RANGe?", level.node))? <= low)
}
