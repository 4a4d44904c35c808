//! The tools that every power supply shares. Drivers that declare them from here get one tool between them.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::driver::{Failure, Result};
pub use crate::load::Measured;
use crate::manifest::{self, Tool, ToolKind, Units};

/// The units in the arguments and results of [`tools`].
pub fn units() -> Units {
    manifest::units(&[("V", &["voltage_v", "ovp_v"]), ("A", &["current_a", "ocp_a"]), ("W", &["power_w"])])
}

/// `supply_get_state`, `supply_set` and `supply_set_output`.
pub fn tools() -> Vec<Tool> {
    vec![
        Tool::new::<GetState>(
            "supply_get_state",
            ToolKind::Measure,
            "Read each channel of a power supply: output state, setpoints, protections, whether it regulates voltage \
             (CV) or is at its current limit (CC), and the volts, amps and watts that it measures.",
        ),
        Tool::new::<Set>(
            "supply_set",
            ToolKind::Change,
            "Set a power supply channel's voltage, current limit and protections. What is left out stays as it is, and \
             so does the output. No state on the way exceeds both the old and the new one.",
        ),
        Tool::new::<SetOutput>("supply_set_output", ToolKind::Change, "Switch a power supply channel on or off."),
    ]
}

/// The arguments of `supply_get_state`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetState {
    /// Only this channel, such as CH1. Default: all.
    pub channel: Option<String>,
}

/// The arguments of `supply_set`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Set {
    /// Such as CH1.
    pub channel: String,
    /// The voltage, in volts. Negative on a negative channel.
    voltage_v: Option<f64>,
    /// The current limit, in amperes.
    #[schemars(range(min = 0))]
    current_a: Option<f64>,
    /// Arms the supply's over-voltage protection: beyond these volts it switches the output off by itself.
    ovp_v: Option<f64>,
    /// Arms the supply's over-current protection: above these amperes it switches the output off by itself.
    #[schemars(extend("exclusiveMinimum" = 0))]
    ocp_a: Option<f64>,
}

/// The arguments of `supply_set_output`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetOutput {
    /// Such as CH1.
    pub channel: String,
    /// True powers the device under test.
    pub on: bool,
}

/// A number that a channel holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// The voltage setpoint.
    Voltage,
    /// The current limit.
    Current,
    /// The threshold of the over-voltage protection.
    Ovp,
    /// The threshold of the over-current protection.
    Ocp,
}

impl Level {
    /// The level that is this quantity.
    pub fn named(quantity: &str) -> Option<Self> {
        [Self::Voltage, Self::Current, Self::Ovp, Self::Ocp].into_iter().find(|level| level.quantity() == quantity)
    }

    /// Its name in effects and observations.
    pub fn quantity(self) -> &'static str {
        match self {
            Self::Voltage => "voltage",
            Self::Current => "current",
            Self::Ovp => "ovp",
            Self::Ocp => "ocp",
        }
    }

    /// `V` or `A`.
    pub fn unit(self) -> &'static str {
        if matches!(self, Self::Voltage | Self::Ovp) { "V" } else { "A" }
    }

    /// Whether it belongs to a protection, which must also be armed.
    pub fn is_threshold(self) -> bool {
        matches!(self, Self::Ovp | Self::Ocp)
    }
}

impl Set {
    /// The levels that were given.
    pub fn levels(&self) -> Vec<(Level, f64)> {
        use Level::{Current, Ocp, Ovp, Voltage};
        let all = [(Voltage, self.voltage_v), (Current, self.current_a), (Ovp, self.ovp_v), (Ocp, self.ocp_a)];
        all.into_iter().filter_map(|(level, value)| Some((level, value?))).collect()
    }

    /// The levels in the order to send them, given what the channel holds.
    ///
    /// Whatever falls goes before whatever rises, so the power never peaks on the way. Thresholds go in the middle: they
    /// neither trip on a setpoint that is about to fall, nor leave one that rises unguarded.
    pub fn in_safe_order(&self, held: impl Fn(Level) -> Result<f64>) -> Result<Vec<(Level, f64)>> {
        let mut ranked = Vec::new();
        for (level, value) in self.levels() {
            let rises = value.abs() > held(level)?.abs();
            // False sorts first: falling setpoints, falling thresholds, rising thresholds, rising setpoints.
            ranked.push(((rises, rises != level.is_threshold()), (level, value)));
        }
        if ranked.is_empty() {
            return Err(Failure::new("give at least one of voltage_v, current_a, ovp_v and ocp_a"));
        }
        ranked.sort_by_key(|(rank, _)| *rank);
        Ok(ranked.into_iter().map(|(_, change)| change).collect())
    }
}

/// The number in `CH2`, `ch2` or `2`, on a supply with `count` channels.
pub fn channel_number(name: &str, count: usize) -> Result<usize> {
    let upper = name.trim().to_ascii_uppercase();
    let number = upper.strip_prefix("CH").unwrap_or(&upper).trim().parse().ok();
    number.filter(|number| (1..=count).contains(number)).ok_or_else(|| {
        let valid: Vec<String> = (1..=count).map(|number| format!("CH{number}")).collect();
        let name: String = name.chars().take(20).collect();
        Failure::new(format!("this supply has no channel {name:?}; it has {}", valid.join(", ")))
            .with(serde_json::json!({ "valid_channels": valid }))
    })
}
