//! Numbers that come with a unit, such as `0.6A` and `200 ms`, made bare for a driver.

use labgate_model::scpi::{Command, Pattern};

/// The measurements whose unit SCPI fixes.
const MEASUREMENTS: [(&str, &str); 6] =
    [("VOLTage", "V"), ("CURRent", "A"), ("POWer", "W"), ("RESistance", "OHM"), ("FREQuency", "HZ"), ("PERiod", "S")];

/// Other names of a table's units, in capitals.
#[rustfmt::skip]
const NAMES: [(&str, &str); 7] =
    [("V", "VDC"), ("A", "ADC"), ("OHM", "OHMS"), ("OHM", "\u{3a9}"), ("OHM", "\u{2126}"), ("S", "SEC"), ("SIE", "S")];

/// Capital µ is the Greek letter.
#[rustfmt::skip]
const MULTIPLIERS: [(&str, i32); 11] = [
    ("", 0), ("T", 12), ("G", 9), ("MA", 6), ("K", 3), ("M", -3), ("U", -6), ("\u{39c}", -6), ("N", -9), ("P", -12),
    ("F", -15),
];

/// The units in which one model's driver takes bare numbers, where its table does not say.
#[derive(Default)]
pub struct Units(Vec<(Pattern, &'static str)>);

impl Units {
    /// From the names and units of the model's quantities. `MEASure:CURRent?` is in amperes if `measured-current` is,
    /// or else `current`, and nothing is in a multiple of amperes.
    pub fn new(quantities: &[(&str, &str)]) -> Self {
        let unit_of = |name: &str| quantities.iter().find(|(it, _)| *it == name).map(|(_, unit)| *unit);
        let mut patterns = Vec::new();
        for (node, unit) in MEASUREMENTS {
            let name = node.to_lowercase();
            let declared = unit_of(&format!("measured-{name}")).or_else(|| unit_of(&name));
            let is_multiple = |(_, other): &(&str, &str)| power(other, unit).is_some_and(|power| power != 0);
            if declared.and_then(|declared| power(declared, unit)) == Some(0) && !quantities.iter().any(is_multiple) {
                let pattern = |root| format!("{root}<n>[:SCALar]:{node}[:DC]?").parse().ok();
                patterns.extend(["MEASure", "FETCh", "READ"].into_iter().filter_map(pattern).map(|it| (it, unit)));
            }
        }
        Self(patterns)
    }

    /// The reply as a bare number, if it is a number in a multiple of the query's unit. Any other is left as it is, so
    /// a driver that expects a number refuses one in another unit.
    pub fn bare(&self, reply: String, query: &Command) -> String {
        let Some((mantissa, exponent, suffix)) = split(&reply) else { return reply };
        let declared = query.declared().into_iter().flat_map(|declared| &declared.units).map(String::as_str);
        let measured = self.0.iter().filter(|(pattern, _)| query.matches(pattern)).map(|(_, unit)| *unit);
        let number = declared.chain(measured).find_map(|unit| power(suffix, unit)).and_then(|power| {
            format!("{mantissa}e{}", i32::from(exponent) + power).parse::<f64>().ok().filter(|it| it.is_finite())
        });
        number.map_or(reply, |number| number.to_string())
    }
}

/// A number's mantissa and exponent, and the text after it if there is any.
fn split(reply: &str) -> Option<(&str, i16, &str)> {
    let (number, suffix) = reply.split_at(reply.find(|c: char| !c.is_ascii_digit() && !"+-.eE".contains(c))?);
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    Some((mantissa, exponent.parse().ok()?, suffix.trim()))
}

/// The power of ten by which `suffix` is a multiple of `unit`.
fn power(suffix: &str, unit: &str) -> Option<i32> {
    let upper = suffix.to_uppercase();
    let others = NAMES.iter().filter(|(of, _)| *of == unit).map(|(_, name)| *name);
    others.chain([unit]).find_map(|name| match upper.strip_suffix(name)? {
        // In SCPI, M is milli but before these two.
        "M" if suffix.starts_with('M') && matches!(unit, "OHM" | "HZ") => Some(6),
        prefix => MULTIPLIERS.iter().find(|(it, _)| *it == prefix).map(|(_, power)| *power),
    })
}
