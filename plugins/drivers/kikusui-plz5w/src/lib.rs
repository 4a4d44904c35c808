//! The driver for Kikusui PLZ-5W electronic loads.

mod explain;
mod table;

use labgate_sdk::driver::{
    Call, Draft, Driver, Expectation, Explanation, Failure, Link, Prepared, Result, SafeSteps, StepOutcome, StepStatus,
};
use labgate_sdk::load::{self, CHANNEL, Measured};
use labgate_sdk::manifest::Manifest;
use labgate_sdk::scpi::{self, query_boolean, query_number, query_word};
use labgate_sdk::{Observation, Step, Value, export_driver, rounded};
use serde::Serialize;
use serde_json::json;
use table::Level;

/// The driver.
pub struct Plz5w;
export_driver!(Plz5w);

impl Driver for Plz5w {
    fn describe(_: &str) -> Result<Manifest, String> {
        Ok(Manifest {
            name: "kikusui-plz5w",
            version: env!("CARGO_PKG_VERSION"),
            description: "Kikusui PLZ-5W electronic loads",
            protocol: "scpi",
            default_port: Some(5025),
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
            confirm_set(link, &call.arguments()?, &state)?;
        } else {
            load::confirm_input(call.arguments::<load::SetInput>()?.on, state.input_on)?;
        }
        Ok(json!(state))
    }

    fn observe(link: &Link, channel: &str, quantity: &str) -> Result<Observation> {
        let (value, unit): (Value, _) = match quantity {
            "output" => (query_boolean(link, ":INPut?")?.into(), ""),
            "short" => (query_boolean(link, ":INPut:SHORt?")?.into(), ""),
            "uvp-armed" => (query_boolean(link, ":VOLTage:PROTection:STATe?")?.into(), ""),
            "mode" => (mode(link)?.into(), ""),
            "current-range" => (query_word(link, ":CURRent:RANGe?", &["LOW", "MED", "HIGH"])?.into(), ""),
            "voltage-range" => (query_word(link, ":VOLTage:RANGe?", &["LOW", "HIGH"])?.into(), ""),
            "measured-voltage" => (measure(link, "VOLTage")?.into(), "V"),
            "measured-current" => (measure(link, "CURRent")?.into(), "A"),
            "measured-power" => (measure(link, "POWer")?.into(), "W"),
            _ => {
                let level = table::level(quantity).ok_or_else(|| Failure::new(format!("no quantity `{quantity}`")))?;
                (query_number(link, &format!("{}?", level.header))?.into(), level.unit)
            }
        };
        Ok(Observation::good(channel, quantity, value, unit))
    }

    fn safe_state(_: &Link, _: Option<&str>) -> Result<SafeSteps> {
        let off = Expectation { channel: CHANNEL.into(), quantity: "output".into(), value: false.into() };
        Ok(SafeSteps { steps: Draft::of([":INPut 0", ":INPut:SHORt 0"]), confirm: vec![off] })
    }
}

/// The cut-off goes first, to guard what follows. The level goes before the mode, so that the new mode never runs at a
/// level left from earlier work.
fn set(link: &Link, arguments: &load::Set) -> Result<Vec<String>> {
    let mut commands = match arguments.uvp_v {
        None => Vec::new(),
        Some(0.0) => vec![":VOLTage:PROTection:STATe 0".into()],
        Some(volts) => vec![format!(":VOLTage:PROTection:LOWer {volts}"), ":VOLTage:PROTection:STATe 1".into()],
    };
    if let Some((to, value)) = arguments.level()? {
        let (from, (level, value)) = (mode(link)?, in_own_unit(to, value));
        commands.push(format!("{} {value}", level.header));
        if from != to {
            load::require_input_off(query_boolean(link, ":INPut?")?, from, to)?;
            commands.push(format!(":FUNCtion {to}"));
        }
    }
    Ok(commands)
}

fn confirm_set(link: &Link, arguments: &load::Set, state: &State) -> Result<()> {
    if let Some(volts) = arguments.uvp_v {
        scpi::confirm("uvp", volts, state.uvp_v.unwrap_or(0.0), 0.006)?;
    }
    let Some((mode, value)) = arguments.level()? else { return Ok(()) };
    let (level, wanted) = in_own_unit(mode, value);
    // The coarsest step, in the high range of the largest model.
    let resolution = if level.quantity == "power" { 0.05 } else { 0.006 };
    scpi::confirm(level.quantity, wanted, query_number(link, &format!("{}?", level.header))?, resolution)?;
    if mode != state.mode {
        return Err(Failure::new(format!("the mode reads back as {}", state.mode)));
    }
    Ok(())
}

fn in_own_unit(mode: &str, value: f64) -> (&'static Level, f64) {
    let level = table::LEVELS.iter().find(|level| level.mode == Some(mode)).expect("each mode has a level");
    (level, if mode == "CR" { rounded(1.0 / value) } else { value })
}

fn mode(link: &Link) -> Result<&'static str> {
    query_word(link, ":FUNCtion?", &["CC", "CR", "CV", "CP", "ARB"])
}

/// `MEASure` would do the same, but resets the acquisition settings.
fn measure(link: &Link, what: &str) -> Result<f64> {
    query_number(link, &format!(":READ:{what}?"))
}

#[derive(Serialize)]
struct State {
    mode: &'static str,
    input_on: bool,
    setpoints: Setpoints,
    /// None unless the under-voltage cut-off is armed.
    uvp_v: Option<f64>,
    measured: Measured,
}

#[derive(Serialize)]
struct Setpoints {
    /// None for an open circuit.
    resistance_ohm: Option<f64>,
    conductance_s: f64,
    current_a: f64,
    voltage_v: f64,
    power_w: f64,
}

impl State {
    fn read(link: &Link) -> Result<Self> {
        let conductance_s = query_number(link, ":CONDuctance?")?;
        Ok(Self {
            mode: mode(link)?,
            input_on: query_boolean(link, ":INPut?")?,
            setpoints: Setpoints {
                resistance_ohm: (conductance_s > 0.0).then(|| rounded(1.0 / conductance_s)),
                conductance_s,
                current_a: query_number(link, ":CURRent?")?,
                voltage_v: query_number(link, ":VOLTage?")?,
                power_w: query_number(link, ":POWer?")?,
            },
            uvp_v: query_boolean(link, ":VOLTage:PROTection:STATe?")?
                .then(|| query_number(link, ":VOLTage:PROTection:LOWer?"))
                .transpose()?,
            measured: Measured {
                voltage_v: measure(link, "VOLTage")?,
                current_a: measure(link, "CURRent")?,
                power_w: measure(link, "POWer")?,
            },
        })
    }
}
