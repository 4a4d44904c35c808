//! Reading the load.

use labgate_sdk::driver::{Link, Result};
use labgate_sdk::load::Measured;
use labgate_sdk::scpi::{query_boolean, query_number, query_word};
use serde::Serialize;

#[derive(Serialize)]
pub struct State {
    pub mode: &'static str,
    pub input_on: bool,
    setpoints: Setpoints,
    measured: Measured,
}

#[derive(Serialize)]
struct Setpoints {
    resistance_ohm: f64,
    current_a: f64,
    voltage_v: f64,
    power_w: f64,
}

impl State {
    pub fn read(link: &Link) -> Result<Self> {
        Ok(Self {
            mode: mode(link)?,
            input_on: is_on(link)?,
            setpoints: Setpoints {
                resistance_ohm: query_number(link, ":RESistance?")?,
                current_a: query_number(link, ":CURRent?")?,
                voltage_v: query_number(link, ":VOLTage?")?,
                power_w: query_number(link, ":POWer?")?,
            },
            measured: Measured {
                voltage_v: measure(link, "VOLTage")?,
                current_a: measure(link, "CURRent")?,
                power_w: measure(link, "POWer")?,
            },
        })
    }
}

pub fn is_on(link: &Link) -> Result<bool> {
    query_boolean(link, ":INPut?")
}

/// The program that has the input, or else the function.
pub fn mode(link: &Link) -> Result<&'static str> {
    program(link)?.map_or_else(|| function(link), Ok)
}

/// What the load regulates when no program has the input.
pub fn function(link: &Link) -> Result<&'static str> {
    query_word(link, ":FUNCtion?", &["CC", "CR", "CV", "CP"])
}

/// The list, waveform or test that drives the input in place of a fixed level.
pub fn program(link: &Link) -> Result<Option<&'static str>> {
    let word = query_word(link, ":FUNCtion:MODE?", &["FIX", "LIST", "WAV", "BATT", "OCP", "OPP"])?;
    Ok((word != "FIX").then_some(word))
}

pub fn measure(link: &Link, what: &str) -> Result<f64> {
    query_number(link, &format!(":MEASure:{what}?"))
}
