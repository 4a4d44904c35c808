//! Parameters and replies in Rigol's spelling.

use crate::scpi::{Bounds, Error, Reply, Unit, reply, spells};

/// What stands for a measurement that cannot be made.
pub const NO_VALUE: &str = "9.9E37";

/// A number in the form `5.000000e-04`.
pub fn real(value: f64) -> String {
    let text = format!("{:.6e}", value + 0.0);
    match text.split_once('e').map(|(mantissa, exponent)| (mantissa, exponent.parse::<i32>())) {
        Some((mantissa, Ok(exponent))) => format!("{mantissa}e{exponent:+03}"),
        _ => NO_VALUE.to_owned(),
    }
}

/// Sets or answers a number. The bounds give a little, since they are products of rounded settings.
pub fn number(unit: &Unit, setting: &mut f64, [min, max]: [f64; 2], suffix: &'static str) -> Result<Reply, Error> {
    if unit.query {
        return unit.answer(real(*setting));
    }
    unit.number(setting, Bounds { min: min - min.abs() * 1e-12, max: max + max.abs() * 1e-12, unit: suffix })
}

/// Sets or answers a whole number.
pub fn count(unit: &Unit, setting: &mut usize, [min, max]: [usize; 2]) -> Result<Reply, Error> {
    if unit.query {
        return unit.answer(setting.to_string());
    }
    let mut value = 0.0;
    unit.number(&mut value, Bounds { min: min as f64, max: max as f64, unit: "" })?;
    *setting = value.round() as usize;
    Ok(None)
}

/// Sets or answers one of several mnemonics. The setting holds the short form.
pub fn word(unit: &Unit, setting: &mut String, choices: &[&str]) -> Result<Reply, Error> {
    if unit.query {
        return unit.answer(setting.as_str());
    }
    *setting = pick(unit.parameter()?, choices)?;
    Ok(None)
}

/// The short form of the mnemonic that a word spells.
pub fn pick(word: &str, choices: &[&str]) -> Result<String, Error> {
    let choice = choices.iter().find(|choice| spells(word, choice)).ok_or(Error::ILLEGAL_VALUE)?;
    Ok(choice.replace(|c: char| c.is_ascii_lowercase(), ""))
}

/// The index of `CHANnel<n>`.
pub fn channel(word: &str, channels: usize) -> Result<usize, Error> {
    (0..channels).find(|index| spells(word, &format!("CHANnel{}", index + 1))).ok_or(Error::ILLEGAL_VALUE)
}

/// Sets or answers a channel.
pub fn source(unit: &Unit, setting: &mut usize, channels: usize) -> Result<Reply, Error> {
    if unit.query {
        return unit.answer(format!("CHAN{}", *setting + 1));
    }
    *setting = channel(unit.parameter()?, channels)?;
    Ok(None)
}

/// The index that the numeric suffix of a header selects, if the header fits.
pub fn indexed(unit: &Unit, pattern: &str, count: usize) -> Option<usize> {
    let number = unit.suffixes(pattern)?.first().map_or(1, |&number| number as usize);
    number.checked_sub(1).filter(|&index| index < count)
}

/// A header that exists only as a command with no parameter.
pub fn action(unit: &Unit) -> Result<Reply, Error> {
    if unit.query { Err(Error::UNDEFINED_HEADER) } else { unit.no_parameter().map(|()| None) }
}

pub fn block(payload: &[u8]) -> Result<Reply, Error> {
    Ok(Some([format!("#9{:09}", payload.len()).as_bytes(), payload].concat()))
}

pub fn reading(value: Option<f64>) -> Result<Reply, Error> {
    reply(value.map_or(NO_VALUE.to_owned(), real))
}
