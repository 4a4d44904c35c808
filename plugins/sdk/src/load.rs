//! The tools that every electronic load shares. Drivers that declare them from here get one tool between them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Nothing;
use crate::driver::{Failure, Result};
use crate::manifest::{Tool, ToolKind};

/// The name of a load's only channel.
pub const CHANNEL: &str = "CH1";

/// `load_get_state`, `load_set` and `load_set_input`.
pub fn tools() -> Vec<Tool> {
    vec![
        Tool::new::<Nothing>(
            "load_get_state",
            ToolKind::Measure,
            "Read an electronic load's mode, input state and setpoints, and the volts, amps and watts that it measures.",
        ),
        Tool::new::<Set>(
            "load_set",
            ToolKind::Change,
            "Set an electronic load's level, and with it the mode. Give exactly one of resistance_ohm, current_a, \
             voltage_v and power_w; or uvp_v, alone or with one of them. The input stays as it is, and must be off for \
             the mode to change.",
        ),
        Tool::new::<SetInput>("load_set_input", ToolKind::Change, "Switch an electronic load's input on or off."),
    ]
}

/// The arguments of `load_set`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Set {
    /// Constant resistance, in ohms whatever unit the load itself takes.
    #[schemars(extend("exclusiveMinimum" = 0))]
    resistance_ohm: Option<f64>,
    /// Constant current, in amperes.
    #[schemars(range(min = 0))]
    current_a: Option<f64>,
    /// Constant voltage, in volts.
    #[schemars(range(min = 0))]
    voltage_v: Option<f64>,
    /// Constant power, in watts.
    #[schemars(range(min = 0))]
    power_w: Option<f64>,
    /// Arms the load's under-voltage cut-off: below these volts it switches its input off by itself. 0 disarms it.
    #[schemars(range(min = 0))]
    pub uvp_v: Option<f64>,
}

impl Set {
    /// The mode (`CR`, `CC`, `CV` or `CP`) and its level; none if only the cut-off is given.
    pub fn level(&self) -> Result<Option<(&'static str, f64)>> {
        let all = [("CR", self.resistance_ohm), ("CC", self.current_a), ("CV", self.voltage_v), ("CP", self.power_w)];
        let mut given = all.into_iter().filter_map(|(mode, level)| Some((mode, level?)));
        match (given.next(), given.next()) {
            (only, None) if only.is_some() || self.uvp_v.is_some() => Ok(only),
            _ => Err(Failure::new("give exactly one of resistance_ohm, current_a, voltage_v and power_w")),
        }
    }
}

/// The arguments of `load_set_input`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetInput {
    /// True draws current from the device under test.
    pub on: bool,
}

/// What a supply or a load measures.
#[derive(Serialize)]
pub struct Measured {
    /// Volts.
    pub voltage_v: f64,
    /// Amperes.
    pub current_a: f64,
    /// Watts.
    pub power_w: f64,
}

/// Refuses to change mode under load, where the current would jump to whatever the new mode's level gives.
pub fn require_input_off(input_on: bool, from: &str, to: &str) -> Result<()> {
    if input_on {
        return Err(Failure::new(format!(
            "the load is in {from} mode with its input on; switch it off with load_set_input before changing to {to}"
        )));
    }
    Ok(())
}

/// Fails unless the input is as it was told to be.
pub fn confirm_input(wanted: bool, held: bool) -> Result<()> {
    if wanted != held {
        let state = if held { "on" } else { "off" };
        return Err(Failure::new(format!("the input reads back as {state}; see whether a protection has tripped")));
    }
    Ok(())
}
