//! Telling that two units differ, as SCPI and as people write them. A unit that is not known here differs from none.

/// The names of each unit, in capitals.
const UNITS: [&[&str]; 11] = [
    &["V", "VOLT", "VOLTS", "VPP", "VRMS", "VDC", "VAC"],
    &["A", "AMP", "AMPS", "AMPERE", "AMPERES"],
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

pub fn differ(a: &str, b: &str) -> bool {
    Unit::new(a).zip(Unit::new(b)).is_some_and(|(a, b)| a != b)
}

pub fn agree(a: &str, b: &str) -> bool {
    Unit::new(a).is_some_and(|a| Unit::new(b) == Some(a))
}
