//! A small driver for a Rigol DP832. It reads and proposes, and only labgate sends a change. Unlike the bundled
//! `rigol-dp800`, it knows nothing of channel tracking or the timer.

use labgate_sdk::driver::{
    Call, Draft, Driver, Expectation, Explanation, Failure, Link, Prepared, Result, SafeSteps, StepOutcome, all_done,
};
use labgate_sdk::manifest::{Channel, CommandKind, Manifest, Model, Quantity, Row, Tool, ToolKind};
use labgate_sdk::supply::channel_number;
use labgate_sdk::{Effect, Observation, ScpiCommand, Step, export_driver, scpi};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

/// Each channel, with the volts that it is rated for.
const CHANNELS: [(&str, f64); 3] = [("CH1", 30.0), ("CH2", 30.0), ("CH3", 5.0)];

#[rustfmt::skip]
const COMMANDS: &[Row] = &[
    ("voltage", CommandKind::Setting, "SOURce<n>:VOLTage[:LEVel]", "<V>"),
    ("current", CommandKind::Setting, "SOURce<n>:CURRent[:LEVel]", "<A>"),
    ("output",  CommandKind::Change,  "OUTPut[:STATe]",            "CH1|CH2|CH3,<boolean>"),
    ("",        CommandKind::Query,   "OUTPut[:STATe]?",           "CH1|CH2|CH3"),
];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Read {
    /// CH1, CH2 or CH3
    channel: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Set {
    /// CH1, CH2 or CH3
    channel: String,
    /// In volts
    voltage: Option<f64>,
    /// In amperes
    current: Option<f64>,
    output: Option<bool>,
}

#[derive(Serialize)]
struct State {
    voltage: f64,
    current: f64,
    output: bool,
}

pub struct Supply;
export_driver!(Supply);

impl Driver for Supply {
    fn describe(_settings: &str) -> Result<Manifest, String> {
        let channel = |(name, volts): (&str, f64)| Channel {
            name: name.into(),
            role: "supply".into(),
            quantities: vec![
                Quantity::setting("voltage", "V").rated(0.0, volts),
                Quantity::setting("current", "A").rated(0.0, 3.0),
                Quantity::setting("output", ""),
            ],
        };
        Ok(Manifest {
            name: "example-plugin",
            version: env!("CARGO_PKG_VERSION"),
            description: "Sets and switches the channels of a Rigol DP832.",
            protocol: "scpi",
            default_port: Some(5555),
            models: vec![Model {
                vendor: "RIGOL".into(),
                model: "DP832".into(),
                energy: true,
                channels: CHANNELS.map(channel).into(),
                ..Model::default()
            }],
            tools: vec![
                Tool::new::<Read>("psu_read", ToolKind::Read, "Reads one channel's setpoints, and whether it is on."),
                Tool::new::<Set>("psu_set", ToolKind::Change, "Sets one channel's levels, and switches it on or off."),
            ],
            commands: scpi::table(COMMANDS),
            ..Manifest::default()
        })
    }

    fn prepare(link: &Link, call: &Call) -> Result<Prepared> {
        match call.tool.as_str() {
            "psu_read" => Prepared::result(state(link, &call.arguments::<Read>()?.channel)?),
            "psu_set" => Ok(Prepared::Plan(Draft::of(commands(&call.arguments()?)?))),
            _ => Err(call.unknown()),
        }
    }

    fn explain(_link: &Link, steps: &[Step]) -> Result<Vec<Explanation>> {
        Ok(steps.iter().map(|step| Explanation::of(step.scpi().as_ref().and_then(effect))).collect())
    }

    fn finish(link: &Link, call: &Call, outcomes: &[StepOutcome]) -> Result<serde_json::Value> {
        let wanted: Set = call.arguments()?;
        let held = state(link, &wanted.channel)?;
        if all_done(outcomes) {
            wanted.voltage.map_or(Ok(()), |volts| scpi::confirm("voltage", volts, held.voltage, 0.01))?;
            wanted.current.map_or(Ok(()), |amperes| scpi::confirm("current", amperes, held.current, 0.01))?;
            if wanted.output.is_some_and(|on| on != held.output) {
                return Err(Failure::new(format!("output reads back as {}", held.output)));
            }
        }
        Ok(json!(held))
    }

    fn observe(link: &Link, channel: &str, quantity: &str) -> Result<Observation> {
        let number = channel_number(channel, CHANNELS.len())?;
        Ok(match quantity {
            "voltage" => Observation::good(channel, quantity, level(link, number, "VOLTage")?, "V"),
            "current" => Observation::good(channel, quantity, level(link, number, "CURRent")?, "A"),
            "output" => Observation::good(channel, quantity, is_on(link, number)?, ""),
            _ => return Err(Failure::no_quantity(channel, quantity)),
        })
    }

    fn safe_state(_link: &Link, channel: Option<&str>) -> Result<SafeSteps> {
        let names = CHANNELS.iter().map(|(name, _)| *name).filter(|name| channel.is_none_or(|only| only == *name));
        Ok(SafeSteps {
            steps: Draft::of(names.clone().map(|name| format!(":OUTPut {name},OFF"))),
            confirm: names.map(Expectation::off).collect(),
        })
    }
}

/// Off comes before the levels and on after them, so that the output never carries a half-made setting.
fn commands(set: &Set) -> Result<Vec<String>> {
    let number = channel_number(&set.channel, CHANNELS.len())?;
    let commands = [
        (set.output == Some(false)).then(|| format!(":OUTPut CH{number},OFF")),
        set.current.map(|amperes| format!(":SOURce{number}:CURRent {amperes}")),
        set.voltage.map(|volts| format!(":SOURce{number}:VOLTage {volts}")),
        (set.output == Some(true)).then(|| format!(":OUTPut CH{number},ON")),
    ];
    Ok(commands.into_iter().flatten().collect())
}

/// What a command does. The rows with no id change nothing that matters to safety.
fn effect(command: &ScpiCommand) -> Option<Effect> {
    Some(match (command.id.as_str(), &command.suffixes[..], command.keyword(0)) {
        ("", ..) => return None,
        ("voltage", [Some(n @ 1..=3)], _) => Effect::set(&format!("CH{n}"), "voltage", command.number(0), "V"),
        ("current", [Some(n @ 1..=3)], _) => Effect::set(&format!("CH{n}"), "current", command.number(0), "A"),
        ("output", _, Some(channel)) => Effect::switch(channel, "output", command.is_on(1)),
        _ => Effect::opaque("", "it names no channel of this supply"),
    })
}

fn state(link: &Link, channel: &str) -> Result<State> {
    let number = channel_number(channel, CHANNELS.len())?;
    Ok(State {
        voltage: level(link, number, "VOLTage")?,
        current: level(link, number, "CURRent")?,
        output: is_on(link, number)?,
    })
}

fn level(link: &Link, number: usize, node: &str) -> Result<f64> {
    scpi::query_number(link, &format!(":SOURce{number}:{node}?"))
}

fn is_on(link: &Link, number: usize) -> Result<bool> {
    scpi::query_boolean(link, &format!(":OUTPut? CH{number}"))
}

#[cfg(test)]
mod tests {
    use super::{Set, commands};

    #[test]
    fn the_output_goes_off_before_a_level_and_on_after_it() {
        let set = |on| Set { channel: "CH2".into(), voltage: Some(5.0), current: None, output: Some(on) };
        assert_eq!(commands(&set(false)).unwrap(), [":OUTPut CH2,OFF", ":SOURce2:VOLTage 5"]);
        assert_eq!(commands(&set(true)).unwrap(), [":SOURce2:VOLTage 5", ":OUTPut CH2,ON"]);
    }
}
