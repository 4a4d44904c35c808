//! The driver for Rigol DP800 power supplies.

mod explain;
mod known;
mod models;
mod pairing;
mod queries;
mod state;
mod table;

use std::collections::BTreeMap;

use labgate_sdk::driver::{
    Call, Draft, Driver, Expectation, Explanation, Failure, Link, Prepared, Result, SafeSteps, StepOutcome, all_done,
};
use labgate_sdk::manifest::Manifest;
use labgate_sdk::supply::{self, GetState, Level, Set, SetOutput};
use labgate_sdk::{Observation, Step, Value, export_driver, scpi};
use models::{Supply, name};
use serde_json::json;
use state::State;
use table::{header, protection, switch};

/// The driver.
pub struct Dp800;
export_driver!(Dp800);

impl Driver for Dp800 {
    fn describe(_: &str) -> Result<Manifest, String> {
        Ok(Manifest {
            name: "rigol-dp800",
            version: env!("CARGO_PKG_VERSION"),
            description: "Rigol DP800 power supplies",
            protocol: "scpi",
            default_port: Some(5555),
            models: models::models(),
            tools: supply::tools(),
            units: supply::units(),
            commands: scpi::table(&[table::COMMANDS, &queries::rows()].concat()),
            ..Manifest::default()
        })
    }

    fn prepare(link: &Link, call: &Call) -> Result<Prepared> {
        let supply = Supply::of(link)?;
        let commands = match call.tool.as_str() {
            "supply_get_state" => {
                let channels = chosen(supply, call.arguments::<GetState>()?.channel.as_deref())?;
                let read = |channel| Ok((name(channel), State::read(link, channel)?));
                let states: BTreeMap<_, _> = channels.into_iter().map(read).collect::<Result<_>>()?;
                return Prepared::result(json!({ "channels": states }));
            }
            "supply_set" => set(link, supply, &call.arguments()?)?,
            "supply_set_output" => {
                let SetOutput { channel, on } = call.arguments()?;
                vec![switch(":OUTPut", supply.channel(&channel)?, on)]
            }
            _ => return Err(call.unknown()),
        };
        Ok(Prepared::Plan(Draft::of(commands)))
    }

    fn explain(link: &Link, steps: &[Step]) -> Result<Vec<Explanation>> {
        explain::explain(link, steps)
    }

    fn finish(link: &Link, call: &Call, outcomes: &[StepOutcome]) -> Result<serde_json::Value> {
        let read = |channel: &str| State::read(link, Supply::of(link)?.channel(channel)?);
        let (state, confirmed) = if call.tool == "supply_set" {
            let arguments: Set = call.arguments()?;
            let state = read(&arguments.channel)?;
            let confirmed = confirm_levels(&arguments, &state);
            (state, confirmed)
        } else {
            let SetOutput { channel, on } = call.arguments()?;
            let state = read(&channel)?;
            let confirmed = confirm_output(on, &state);
            (state, confirmed)
        };
        if all_done(outcomes) {
            confirmed.map_err(|failure| failure.with(json!(state)))?;
        }
        Ok(json!(state))
    }

    fn observe(link: &Link, channel: &str, quantity: &str) -> Result<Observation> {
        let number = Supply::of(link)?.channel(channel)?;
        let (value, unit): (Value, _) = match quantity {
            "output" => (state::is_on(link, number)?.into(), ""),
            "ovp-armed" => (state::is_armed(link, number, Level::Ovp)?.into(), ""),
            "ocp-armed" => (state::is_armed(link, number, Level::Ocp)?.into(), ""),
            "timer" => (state::sequencers(link, number)?.0.into(), ""),
            "delayer" => (state::sequencers(link, number)?.1.into(), ""),
            "tracking" => (scpi::query_boolean(link, &format!(":OUTPut:TRACk? CH{number}"))?.into(), ""),
            "tripped" => (state::trips(link, number)?.as_str().into(), ""),
            "measured-voltage" => (state::measure(link, number)?.voltage_v.into(), "V"),
            "measured-current" => (state::measure(link, number)?.current_a.into(), "A"),
            "measured-power" => (state::measure(link, number)?.power_w.into(), "W"),
            _ => {
                let level = Level::named(quantity).ok_or_else(|| Failure::no_quantity(channel, quantity))?;
                (state::level(link, number, level)?.into(), level.unit())
            }
        };
        Ok(Observation::good(channel, quantity, value, unit))
    }

    /// The outputs go off first, which is what is urgent, and again last, because a delayer may switch one as it stops.
    fn safe_state(link: &Link, channel: Option<&str>) -> Result<SafeSteps> {
        let supply = Supply::of(link)?;
        let channels = chosen(supply, channel)?;
        let off = |channel: &usize| switch(":OUTPut", *channel, false);
        let mut commands: Vec<String> = channels.iter().map(off).collect();
        for channel in &channels {
            // Timer and delayer commands act on the selected channel.
            commands.extend((supply.channels().len() > 1).then(|| format!(":INSTrument:NSELect {channel}")));
            commands.extend([":TIMEr OFF".into(), ":DELAY OFF".into(), off(channel)]);
        }
        let each = |switch| channels.iter().map(move |channel| Expectation::switched_off(&name(*channel), switch));
        let confirm = ["output", "timer", "delayer"].into_iter().flat_map(each).collect();
        Ok(SafeSteps { steps: Draft::of(commands), confirm })
    }
}

fn chosen(supply: &Supply, channel: Option<&str>) -> Result<Vec<usize>> {
    Ok(match channel {
        Some(channel) => vec![supply.channel(channel)?],
        None => supply.channels(),
    })
}

fn set(link: &Link, supply: &Supply, arguments: &Set) -> Result<Vec<String>> {
    let channel = supply.channel(&arguments.channel)?;
    let is_negative = supply.is_negative(channel);
    let mut commands = Vec::new();
    for (level, value) in arguments.in_safe_order(|level| state::level(link, channel, level))? {
        if level.unit() == "V" && value != 0.0 && (value < 0.0) != is_negative {
            let sign = if is_negative { "negative" } else { "positive" };
            return Err(Failure::new(format!("CH{channel} is a {sign} output, and cannot take {value} V")));
        }
        commands.push(format!("{} {value}", header(channel, level)));
        commands.extend(level.is_threshold().then(|| switch(&protection(level), channel, true)));
    }
    Ok(commands)
}

fn confirm_levels(arguments: &Set, state: &State) -> Result<()> {
    arguments.levels().into_iter().try_for_each(|(level, wanted)| {
        let what = level.quantity();
        let held = state.level(level).ok_or_else(|| Failure::new(format!("{what} reads back as not armed")))?;
        scpi::confirm_within(what, wanted, held, models::RESOLUTION)
    })
}

fn confirm_output(wanted: bool, state: &State) -> Result<()> {
    Err(Failure::new(match state.output_on {
        held if held == wanted => return Ok(()),
        true => "the output reads back as on",
        false if state.protection.ovp_tripped => "the output is off again: its over-voltage protection has tripped",
        false if state.protection.ocp_tripped => "the output is off again: its over-current protection has tripped",
        false => "the output reads back as off",
    }))
}
