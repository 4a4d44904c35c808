//! Running the shared tools on a SCPI load whose input is `INPut`.

use serde_json::json;

use super::{Level, Measured, Set, SetInput};
use crate::driver::{Call, Draft, Failure, Link, Prepared, Result, StepOutcome, all_done};
use crate::scpi::{query_boolean, query_number};
use crate::{Observation, Quality, Value};

/// Quantity, node and unit.
pub const MEASURED: [(&str, &str, &str); 3] =
    [("measured-voltage", "VOLTage", "V"), ("measured-current", "CURRent", "A"), ("measured-power", "POWer", "W")];

/// What differs from one load to the next.
pub trait Load {
    /// One for each of `CC`, `CR`, `CV` and `CP`, and any others.
    const LEVELS: &[Level];

    /// The first node of its measuring queries.
    fn measuring_node(_link: &Link) -> Result<&'static str> {
        Ok("MEASure")
    }

    /// Why a reading of no current may be wrong, if it may.
    fn doubt_of_zero(_link: &Link) -> Result<Option<String>> {
        Ok(None)
    }

    /// `CC`, `CR`, `CV`, `CP`, or the name of a mode that plays stored levels.
    fn mode(link: &Link) -> Result<&'static str>;

    /// An object with `setpoints`, and whatever else the load adds to its state.
    fn settings(link: &Link) -> Result<serde_json::Value>;

    /// The commands of `load_set`. The level goes before the mode, so that the new mode never runs at a level left from
    /// earlier work.
    fn set(link: &Link, arguments: &Set) -> Result<Vec<String>>;

    /// Fails unless the numbers of `load_set` read back.
    fn confirm(link: &Link, arguments: &Set) -> Result<()>;

    /// The level that is this quantity.
    fn level(quantity: &str) -> Option<&'static Level> {
        Self::LEVELS.iter().find(|level| level.quantity == quantity)
    }

    /// The level of a mode that [`Set::level`] gave.
    fn level_in(mode: &str) -> &'static Level {
        Self::LEVELS.iter().find(|level| level.mode == Some(mode)).expect("each mode has a level")
    }
}

/// For [`Driver::prepare`](crate::driver::Driver::prepare).
pub fn prepare<L: Load>(link: &Link, call: &Call) -> Result<Prepared> {
    let commands = match call.tool.as_str() {
        "load_get_state" => return Prepared::result(state::<L>(link)?),
        "load_set" => L::set(link, &call.arguments()?)?,
        "load_set_input" => vec![format!(":INPut {}", u8::from(call.arguments::<SetInput>()?.on))],
        _ => return Err(call.unknown()),
    };
    Ok(Prepared::Plan(Draft::of(commands)))
}

/// For [`Driver::finish`](crate::driver::Driver::finish).
pub fn finish<L: Load>(link: &Link, call: &Call, outcomes: &[StepOutcome]) -> Result<serde_json::Value> {
    let state = state::<L>(link)?;
    if !all_done(outcomes) {
        return Ok(state);
    }
    if call.tool == "load_set" {
        let arguments: Set = call.arguments()?;
        L::confirm(link, &arguments)?;
        let held = state["mode"].as_str().unwrap_or_default();
        if arguments.level()?.is_some_and(|(mode, _)| mode != held) {
            return Err(Failure::new(format!("the mode reads back as {held}")));
        }
    } else if let SetInput { on } = call.arguments()?
        && state["input_on"] != on
    {
        let held = if on { "off" } else { "on" };
        return Err(Failure::new(format!("the input reads back as {held}; see whether a protection has tripped")));
    }
    Ok(state)
}

/// The input, the mode, a level or a measurement.
pub fn observe<L: Load>(link: &Link, channel: &str, quantity: &str) -> Result<Observation> {
    let (value, unit): (Value, _) = match (quantity, MEASURED.iter().find(|(name, ..)| *name == quantity)) {
        ("output", _) => (is_on(link)?.into(), ""),
        ("mode", _) => (L::mode(link)?.into(), ""),
        (_, Some(&(_, node, unit))) => {
            let number = measure(link, L::measuring_node(link)?, node)?;
            let read = Observation::good(channel, quantity, number, unit);
            let is_doubtful = unit != "V" && number == 0.0 && L::doubt_of_zero(link)?.is_some();
            return Ok(if is_doubtful { Observation { quality: Quality::Uncertain, ..read } } else { read });
        }
        _ => {
            let level = L::level(quantity).ok_or_else(|| Failure::no_quantity(channel, quantity))?;
            (level.read(link)?.into(), level.unit)
        }
    };
    Ok(Observation::good(channel, quantity, value, unit))
}

/// Whether the input is on.
pub fn is_on(link: &Link) -> Result<bool> {
    query_boolean(link, ":INPut?")
}

/// Refuses to change mode under load, where the current would jump to whatever the new mode's level gives.
pub fn require_input_off(link: &Link, from: &str, to: &str) -> Result<()> {
    if is_on(link)? {
        return Err(Failure::new(format!(
            "the load is in {from} mode with its input on; switch it off with load_set_input before changing to {to}"
        )));
    }
    Ok(())
}

fn state<L: Load>(link: &Link) -> Result<serde_json::Value> {
    let mut state = L::settings(link)?;
    state["mode"] = L::mode(link)?.into();
    state["input_on"] = is_on(link)?.into();
    let root = L::measuring_node(link)?;
    let measured = Measured {
        voltage_v: measure(link, root, "VOLTage")?,
        current_a: measure(link, root, "CURRent")?,
        power_w: measure(link, root, "POWer")?,
    };
    state["measured"] = json!(measured);
    if measured.current_a == 0.0
        && let Some(doubt) = L::doubt_of_zero(link)?
    {
        state["measured"]["quality"] = "uncertain".into();
        state["measured"]["warnings"] = json!([doubt]);
    }
    Ok(state)
}

fn measure(link: &Link, root: &str, node: &str) -> Result<f64> {
    query_number(link, &format!(":{root}:{node}?"))
}
