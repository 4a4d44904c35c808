//! Reads a unit's parameters and writes replies.

use super::parser::{is_space, spells};
use super::{Error, Reply, Unit, reply};

const MULTIPLIERS: [(&str, i32); 10] =
    [("", 0), ("T", 12), ("G", 9), ("MA", 6), ("K", 3), ("M", -3), ("U", -6), ("N", -9), ("P", -12), ("F", -15)];

/// What a numeric setting accepts.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub min: f64,
    pub max: f64,
    pub unit: &'static str,
}

impl Bounds {
    fn keyword(&self, word: &str) -> Option<f64> {
        spells(word, "MINimum").then_some(self.min).or(spells(word, "MAXimum").then_some(self.max))
    }
}

impl Unit {
    pub fn parameter(&self) -> Result<&str, Error> {
        match &self.parameters[..] {
            [] => Err(Error::MISSING_PARAMETER),
            [only] => Ok(only),
            _ => Err(Error::EXTRA_PARAMETER),
        }
    }

    pub fn no_parameter(&self) -> Result<(), Error> {
        if self.parameters.is_empty() { Ok(()) } else { Err(Error::EXTRA_PARAMETER) }
    }

    /// Answers a header that exists only as a query.
    pub fn answer(&self, text: impl Into<String>) -> Result<Reply, Error> {
        if !self.query {
            return Err(Error::UNDEFINED_HEADER);
        }
        self.no_parameter()?;
        reply(text)
    }

    /// Sets or answers a number.
    pub fn number(&self, setting: &mut f64, bounds: Bounds) -> Result<Reply, Error> {
        if self.query && self.parameters.is_empty() {
            return reply(real(*setting));
        }
        let text = self.parameter()?;
        if self.query {
            return reply(real(bounds.keyword(text).ok_or(Error::ILLEGAL_VALUE)?));
        }
        let value = bounds.keyword(text).map_or_else(|| quantity(text, bounds.unit), Ok)?;
        if !(bounds.min..=bounds.max).contains(&value) {
            return Err(Error::OUT_OF_RANGE);
        }
        *setting = value;
        Ok(None)
    }

    /// Sets or answers a status register.
    pub fn mask(&self, setting: &mut u16, max: u16) -> Result<Reply, Error> {
        if self.query {
            return self.answer(format!("{setting:+}"));
        }
        let mut value = 0.0;
        self.number(&mut value, Bounds { min: 0.0, max: max.into(), unit: "" })?;
        *setting = value.round() as u16;
        Ok(None)
    }

    /// Sets or answers a boolean.
    pub fn switch(&self, setting: &mut bool) -> Result<Reply, Error> {
        if self.query {
            return self.answer(flag(*setting));
        }
        *setting = match self.parameter()? {
            word if spells(word, "ON") => true,
            word if spells(word, "OFF") => false,
            number => quantity(number, "")?.round() != 0.0,
        };
        Ok(None)
    }

    /// Sets or answers one of several words. The answer is the short form.
    pub fn choice<T: Copy + PartialEq>(&self, setting: &mut T, choices: &[(&str, T)]) -> Result<Reply, Error> {
        if self.query {
            let (name, _) = choices.iter().find(|(_, value)| value == setting).ok_or(Error::ILLEGAL_VALUE)?;
            return self.answer(name.trim_end_matches(|c: char| c.is_ascii_lowercase()));
        }
        let word = self.parameter()?;
        *setting = choices.iter().find(|(name, _)| spells(word, name)).ok_or(Error::ILLEGAL_VALUE)?.1;
        Ok(None)
    }
}

/// A number with an optional multiplier and unit.
fn quantity(text: &str, unit: &str) -> Result<f64, Error> {
    let text = text.replace(is_space, "").to_ascii_uppercase();
    for (prefix, radix) in [("#H", 16), ("#Q", 8), ("#B", 2)] {
        if let Some(digits) = text.strip_prefix(prefix) {
            return u32::from_str_radix(digits, radix).map(f64::from).map_err(|_| Error::DATA_TYPE);
        }
    }
    let digits_end = text.rfind(|c: char| c.is_ascii_digit() || c == '.').ok_or(Error::DATA_TYPE)? + 1;
    let (number, suffix) = text.split_at(digits_end);
    let multiplier = if suffix.is_empty() { "" } else { suffix.strip_suffix(unit).ok_or(Error::INVALID_SUFFIX)? };
    let (_, power) = MULTIPLIERS.iter().find(|(name, _)| *name == multiplier).ok_or(Error::INVALID_SUFFIX)?;
    let (mantissa, exponent) = number.split_once('E').unwrap_or((number, "0"));
    let exponent = i32::from(exponent.parse::<i16>().map_err(|_| Error::DATA_TYPE)?) + power;
    // Scaling in decimal keeps 1000 MSIE at exactly 1 S.
    format!("{mantissa}E{exponent}").parse().map_err(|_| Error::DATA_TYPE)
}

/// A number in the form `+3.80000E+02`.
pub fn real(value: f64) -> String {
    let text = format!("{value:+.5E}");
    match text.split_once('E').map(|(mantissa, exponent)| (mantissa, exponent.parse::<i32>())) {
        Some((mantissa, Ok(exponent))) => format!("{mantissa}E{exponent:+03}"),
        _ => "+9.91000E+37".to_owned(),
    }
}

fn flag(on: bool) -> &'static str {
    if on { "1" } else { "0" }
}
