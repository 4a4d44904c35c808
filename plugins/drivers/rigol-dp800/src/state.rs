//! Reading a channel.

use labgate_sdk::driver::{Failure, Link, Result};
use labgate_sdk::scpi::{parse_number, query_as, query_boolean, query_number, query_word, readout};
use labgate_sdk::supply::{Level, Measured};
use serde::Serialize;

use crate::models::{Supply, name};
use crate::table::{header, protection};

#[derive(Serialize)]
pub struct State {
    channel: String,
    pub output_on: bool,
    /// `CV`, `CC` or `UR` (unregulated); none while the output is off.
    regulation: Option<&'static str>,
    setpoints: Setpoints,
    pub protection: Protection,
    measured: Measured,
}

#[derive(Serialize)]
struct Setpoints {
    voltage_v: f64,
    current_a: f64,
}

#[derive(Serialize)]
pub struct Protection {
    /// None unless it is armed.
    ovp_v: Option<f64>,
    ocp_a: Option<f64>,
    pub ovp_tripped: bool,
    pub ocp_tripped: bool,
}

impl State {
    pub fn read(link: &Link, channel: usize) -> Result<Self> {
        let threshold = |which| is_armed(link, channel, which)?.then(|| level(link, channel, which)).transpose();
        let tripped = |which| has_tripped(link, channel, which);
        let regulation = || query_word(link, &format!(":OUTPut:MODE? CH{channel}"), &["CV", "CC", "UR"]);
        let output_on = is_on(link, channel)?;
        Ok(Self {
            channel: name(channel),
            output_on,
            regulation: output_on.then(regulation).transpose()?,
            setpoints: Setpoints {
                voltage_v: level(link, channel, Level::Voltage)?,
                current_a: level(link, channel, Level::Current)?,
            },
            protection: Protection {
                ovp_v: threshold(Level::Ovp)?,
                ocp_a: threshold(Level::Ocp)?,
                ovp_tripped: tripped(Level::Ovp)?,
                ocp_tripped: tripped(Level::Ocp)?,
            },
            measured: measure(link, channel)?,
        })
    }

    /// None for a protection that is not armed.
    pub fn level(&self, level: Level) -> Option<f64> {
        match level {
            Level::Voltage => Some(self.setpoints.voltage_v),
            Level::Current => Some(self.setpoints.current_a),
            Level::Ovp => self.protection.ovp_v,
            Level::Ocp => self.protection.ocp_a,
        }
    }
}

pub fn is_on(link: &Link, channel: usize) -> Result<bool> {
    query_boolean(link, &format!(":OUTPut? CH{channel}"))
}

pub fn level(link: &Link, channel: usize, level: Level) -> Result<f64> {
    query_number(link, &format!("{}?", header(channel, level)))
}

pub fn is_armed(link: &Link, channel: usize, threshold: Level) -> Result<bool> {
    query_boolean(link, &format!("{}? CH{channel}", protection(threshold)))
}

fn has_tripped(link: &Link, channel: usize, threshold: Level) -> Result<bool> {
    query_boolean(link, &format!("{}:QUES? CH{channel}", protection(threshold)))
}

/// The protections that have tripped, such as `OCP`. Empty if none has.
pub fn trips(link: &Link, channel: usize) -> Result<String> {
    let mut names = Vec::new();
    for threshold in [Level::Ovp, Level::Ocp] {
        names.extend(has_tripped(link, channel, threshold)?.then(|| threshold.quantity().to_uppercase()));
    }
    Ok(names.join(" and "))
}

pub fn selected(link: &Link, supply: &Supply) -> Result<usize> {
    match supply.channels()[..] {
        [only] => Ok(only),
        _ => query_as(link, ":INSTrument:NSELect?", "a channel", |reply| supply.channel(reply).ok()),
    }
}

/// Whether a channel's timer and its delayer are on. Their queries name no channel, so it is selected meanwhile.
pub fn sequencers(link: &Link, channel: usize) -> Result<(bool, bool)> {
    let before = selected(link, Supply::of(link)?)?;
    let select =
        |number| if before == channel { Ok(()) } else { readout(link, &format!(":INSTrument:NSELect {number}")) };
    select(channel)?;
    if before != channel && selected(link, Supply::of(link)?)? != channel {
        return Err(Failure::new(format!(
            "the supply did not select CH{channel}, so its timer is not known; try again"
        )));
    }
    let on = (query_boolean(link, ":TIMEr?")?, query_boolean(link, ":DELAY?")?);
    select(before).map(|()| on)
}

pub fn measure(link: &Link, channel: usize) -> Result<Measured> {
    query_as(link, &format!(":MEASure:ALL? CH{channel}"), "volts, amps and watts", |reply| {
        let numbers: Vec<f64> = reply.split(',').map(parse_number).collect::<Option<_>>()?;
        let [voltage_v, current_a, power_w] = numbers.try_into().ok()?;
        Some(Measured { voltage_v, current_a, power_w })
    })
}
