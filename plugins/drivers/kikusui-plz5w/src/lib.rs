//! The driver for Kikusui PLZ-5W electronic loads.

mod explain;
mod table;

use labgate_sdk::driver::{
    Call, Draft, Driver, Expectation, Explanation, Link, Prepared, Result, SafeSteps, StepOutcome,
};
use labgate_sdk::load::{self, CHANNEL, Level, Load};
use labgate_sdk::manifest::Manifest;
use labgate_sdk::scpi::{self, query_boolean, query_number, query_word};
use labgate_sdk::{Observation, Step, Value, export_driver, rounded};
use serde_json::json;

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
        let value: Value = match quantity {
            "short" => query_boolean(link, ":INPut:SHORt?")?.into(),
            "uvp-armed" => is_uvp_armed(link)?.into(),
            "current-range" => query_word(link, ":CURRent:RANGe?", table::CURRENT_RANGES)?.into(),
            "voltage-range" => query_word(link, ":VOLTage:RANGe?", table::VOLTAGE_RANGES)?.into(),
            _ => return load::observe::<Self>(link, channel, quantity),
        };
        Ok(Observation::good(channel, quantity, value, ""))
    }

    fn safe_state(_: &Link, _: Option<&str>) -> Result<SafeSteps> {
        let confirm = vec![Expectation::off(CHANNEL), Expectation::switched_off(CHANNEL, "short")];
        Ok(SafeSteps { steps: Draft::of([":INPut 0", ":INPut:SHORt 0"]), confirm })
    }
}

impl Load for Plz5w {
    const LEVELS: &[Level] = table::LEVELS;

    /// `READ` keeps the acquisition settings, which `MEASure` resets, but it fails or waits if it needs a trigger.
    fn measuring_node(link: &Link) -> Result<&'static str> {
        let source = scpi::query(link, ":TRIGger:ACQuire:SOURce?")?;
        Ok(if scpi::is_form_of(source.trim(), "IMMediate") { "READ" } else { "MEASure" })
    }

    fn mode(link: &Link) -> Result<&'static str> {
        query_word(link, ":FUNCtion?", table::MODES)
    }

    fn settings(link: &Link) -> Result<serde_json::Value> {
        let siemens = query_number(link, ":CONDuctance?")?;
        let setpoints = json!({
            "resistance_ohm": (siemens > 0.0).then(|| rounded(1.0 / siemens)),
            "conductance_s": siemens,
            "current_a": query_number(link, ":CURRent?")?,
            "voltage_v": query_number(link, ":VOLTage?")?,
            "power_w": query_number(link, ":POWer?")?,
        });
        Ok(json!({"setpoints": setpoints, "uvp_v": uvp(link)?}))
    }

    /// The cut-off goes first, to guard what follows.
    fn set(link: &Link, arguments: &load::Set) -> Result<Vec<String>> {
        let mut commands = match arguments.uvp_v {
            None => Vec::new(),
            Some(0.0) => vec![":VOLTage:PROTection:STATe 0".into()],
            Some(volts) => vec![format!(":VOLTage:PROTection:LOWer {volts}"), ":VOLTage:PROTection:STATe 1".into()],
        };
        if let Some((to, value)) = arguments.level()? {
            commands.push(Self::level_in(to).command(in_own_unit(to, value)));
            let from = Self::mode(link)?;
            if from != to {
                load::require_input_off(link, from, to)?;
                commands.push(format!(":FUNCtion {to}"));
            }
        }
        Ok(commands)
    }

    fn confirm(link: &Link, arguments: &load::Set) -> Result<()> {
        if let Some(volts) = arguments.uvp_v {
            scpi::confirm("uvp", volts, uvp(link)?.unwrap_or(0.0), 0.006)?;
        }
        let Some((mode, value)) = arguments.level()? else { return Ok(()) };
        // The coarsest step, in the high range of the largest model.
        let (level, resolution) = (Self::level_in(mode), if mode == "CP" { 0.05 } else { 0.006 });
        scpi::confirm_within(level.quantity, in_own_unit(mode, value), level.read(link)?, resolution)
    }
}

fn in_own_unit(mode: &str, value: f64) -> f64 {
    if mode == "CR" { rounded(1.0 / value) } else { value }
}

fn is_uvp_armed(link: &Link) -> Result<bool> {
    query_boolean(link, ":VOLTage:PROTection:STATe?")
}

/// None unless the under-voltage cut-off is armed.
fn uvp(link: &Link) -> Result<Option<f64>> {
    is_uvp_armed(link)?.then(|| query_number(link, ":VOLTage:PROTection:LOWer?")).transpose()
}
