//! Reading the load's mode and range.

use labgate_sdk::driver::{Link, Result};
use labgate_sdk::load::Level;
use labgate_sdk::scpi::{query_boolean, query_number, query_word};

/// What the load regulates when no program has the input.
pub fn function(link: &Link) -> Result<&'static str> {
    query_word(link, ":FUNCtion?", &["CC", "CR", "CV", "CP"])
}

/// The list or test that drives the input in place of a fixed level. `WAV` is only the plot display: some loads say it
/// from power-on, and never `FIX`.
pub fn program(link: &Link) -> Result<Option<&'static str>> {
    let word = query_word(link, ":FUNCtion:MODE?", &["FIX", "LIST", "WAV", "BATT", "OCP", "OPP"])?;
    Ok((!matches!(word, "FIX" | "WAV")).then_some(word))
}

/// Whether the transient generator, which has levels of its own, is armed.
pub fn is_transient_armed(link: &Link) -> Result<bool> {
    query_boolean(link, ":TRANsient?")
}

pub fn is_in_low_range(link: &Link, level: &Level, low: f64) -> Result<bool> {
    Ok(query_number(link, &format!(":{}:RANGe?", level.node))? <= low)
}
