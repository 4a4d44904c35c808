//! Telling that two units differ, as SCPI and as people write them. A unit that is not known here differs from none.

/// The names of each unit, in capitals.
const UNITS: [&[&str]; 11] = [
    &["V", "VOLT", "VOLTS", "VPP", "VRMS", "VDC", "VAC"],
    &["A", "AMP", "AMPS", "AMPERE", "AMPERES", "ADC", "AAC"],
    &["W", "WATT", "WATTS"],
    &["OHM", "OHMS", "Ω", "\u{2126}"],
    &["HZ", "HERTZ"],
    &["S", "SEC", "SECOND", "SECONDS", "SIE", "SIEMENS"],
    &["MIN", "MINUTE", "MINUTES"],
    &["DBM"],
    &["CEL", "°C", "DEGC"],
    &["FAR", "°F", "DEGF"],
    &["K", "KELVIN"],
];

/// Capital µ is the Greek letter.
#[rustfmt::skip]
const PREFIXES: [(&str, i32); 16] = [
    ("", 0), ("G", 9), ("GIGA", 9), ("MA", 6), ("MEGA", 6), ("K", 3), ("KILO", 3), ("M", -3), ("MILLI", -3),
    ("U", -6), ("\u{39c}", -6), ("MICRO", -6), ("N", -9), ("NANO", -9), ("P", -12), ("PICO", -12),
];

#[derive(Clone, Copy, PartialEq)]
pub struct Unit {
    base: &'static str,
    power: i32,
}

impl Unit {
    /// From the first word, as of `V peak to peak`.
    pub fn new(text: &str) -> Option<Self> {
        let word = text.split([' ', ',']).find(|word| !word.is_empty())?;
        let upper = word.to_uppercase();
        PREFIXES.into_iter().find_map(|(prefix, power)| {
            let name = upper.strip_prefix(prefix)?;
            let base = UNITS.into_iter().find(|names| names.contains(&name))?[0];
            // In SCPI, M is milli but before these two.
            let is_mega = prefix == "M" && word.starts_with('M') && matches!(base, "OHM" | "HZ");
            Some(Self { base, power: if is_mega { 6 } else { power } })
        })
    }

    pub fn is_multiple(self) -> bool {
        self.power != 0
    }

    pub fn is_multiple_of(self, other: Self) -> bool {
        self.base == other.base && self.is_multiple() && !other.is_multiple()
    }
}

/// A finite number in `unit`, from a reply that is bare or has any multiple of that unit after it.
pub fn number_in(reply: &str, unit: &str) -> Option<f64> {
    let end = reply.find(|c: char| !c.is_ascii_digit() && !"+-.eE".contains(c)).unwrap_or(reply.len());
    let (number, suffix) = reply.split_at(end);
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let exponent = i32::from(exponent.parse::<i16>().ok()?) + power_between(suffix.trim(), unit)?;
    format!("{mantissa}e{exponent}").parse().ok().filter(|number: &f64| number.is_finite())
}

fn power_between(suffix: &str, unit: &str) -> Option<i32> {
    if suffix.is_empty() || suffix == unit {
        return Some(0);
    }
    let is_rms = |text: &str| text.to_uppercase().contains("RMS");
    match (Unit::new(suffix), Unit::new(unit)) {
        _ if suffix.contains([' ', ',']) || (is_rms(suffix) && !is_rms(unit)) => None,
        _ if is_rms(unit) && suffix.to_uppercase().ends_with("PP") => None,
        (Some(given), Some(wanted)) => (given.base == wanted.base).then_some(given.power - wanted.power),
        _ => suffix.eq_ignore_ascii_case(unit).then_some(0),
    }
}

pub fn differ(a: &str, b: &str) -> bool {
    Unit::new(a).zip(Unit::new(b)).is_some_and(|(a, b)| a != b)
}

pub fn agree(a: &str, b: &str) -> bool {
    Unit::new(a).is_some_and(|a| Unit::new(b) == Some(a))
}
