//! A command's parameters: what its row allows, and the checked values.

use std::fmt;
use std::str::FromStr;

use super::header::is_form_of;
use super::syntax::{self, Data};
use crate::text::excerpt;

const MAX_CHANNELS: usize = 1000;

#[rustfmt::skip]
const MULTIPLIERS: [(&str, i32); 13] = [
    ("EX", 18), ("PE", 15), ("T", 12), ("G", 9), ("MA", 6), ("K", 3), ("", 0),
    ("M", -3), ("U", -6), ("N", -9), ("P", -12), ("F", -15), ("A", -18),
];

/// A checked value. `Display` gives the one spelling that is sent.
#[derive(Debug, Clone, PartialEq)]
pub enum Argument {
    /// Finite, and in the parameter's base unit.
    Number(f64),
    Boolean(bool),
    /// Spelt as in the table.
    Keyword(String),
    Text(String),
    Block(Vec<u8>),
    Channels(Vec<u32>),
}

impl fmt::Display for Argument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) if *number == 0.0 => f.write_str("0"),
            Self::Number(number) if (1e-6..1e12).contains(&number.abs()) => number.fmt(f),
            Self::Number(number) => write!(f, "{number:E}"),
            Self::Boolean(on) => f.write_str(if *on { "ON" } else { "OFF" }),
            Self::Keyword(keyword) => f.write_str(keyword),
            Self::Text(text) => Data::Text(text.clone()).fmt(f),
            Self::Block(bytes) => Data::Block(bytes.clone()).fmt(f),
            Self::Channels(list) => write!(f, "(@{})", list.iter().map(u32::to_string).collect::<Vec<_>>().join(",")),
        }
    }
}

/// What a row allows, written as in `[CH1|CH2], <V>|MINimum|MAXimum`.
#[derive(Debug, Clone, Default)]
pub struct Parameters(Vec<Parameter>);

#[derive(Debug, Clone)]
struct Parameter {
    optional: bool,
    forms: Vec<String>,
}

impl FromStr for Parameters {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut parameters = Vec::new();
        for part in text.split(',').map(str::trim).filter(|part| !part.is_empty()) {
            let bracketed = part.strip_prefix('[').and_then(|part| part.strip_suffix(']'));
            let forms: Vec<String> = bracketed.unwrap_or(part).split('|').map(|form| form.trim().into()).collect();
            if let Some(bad) = forms.iter().find(|form| !is_well_formed(form)) {
                return Err(format!(
                    "`{bad}` is not a keyword, a unit in capitals such as <V>, or one of <number>, <integer>, \
                     <boolean>, <string>, <block> and <channels>"
                ));
            }
            parameters.push(Parameter { optional: bracketed.is_some(), forms });
        }
        if parameters.len() > 16 {
            return Err("a command takes at most 16 parameters".into());
        }
        Ok(Self(parameters))
    }
}

fn type_name(form: &str) -> Option<&str> {
    form.strip_prefix('<')?.strip_suffix('>')
}

fn is_well_formed(form: &str) -> bool {
    match type_name(form) {
        Some("number" | "integer" | "boolean" | "string" | "block" | "channels") => true,
        Some(unit) => !unit.is_empty() && unit.chars().all(|c| c.is_ascii_uppercase() || c == '/'),
        None => {
            form.starts_with(|c: char| c.is_ascii_uppercase() || c.is_ascii_digit())
                && form.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        }
    }
}

impl fmt::Display for Parameters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let written = |Parameter { optional, forms }: &Parameter| match optional {
            true => format!("[{}]", forms.join("|")),
            false => forms.join("|"),
        };
        match &self.0[..] {
            [] => f.write_str("no parameter"),
            all => f.write_str(&all.iter().map(written).collect::<Vec<_>>().join(", ")),
        }
    }
}

impl Parameters {
    /// The parameters of a setting's query: all but the value, in whose place a bound may be asked for.
    pub fn of_query(&self) -> Self {
        let mut parameters = self.0.clone();
        let mut bounds = parameters.pop().map(|value| value.forms).unwrap_or_default();
        bounds.retain(|form| matches!(form.as_str(), "MINimum" | "MAXimum" | "DEFault"));
        if !bounds.is_empty() {
            parameters.push(Parameter { optional: true, forms: bounds });
        }
        Self(parameters)
    }

    /// The units that the last parameter takes.
    pub fn last_units(&self) -> Vec<String> {
        let types = self.0.last().into_iter().flat_map(|last| &last.forms).filter_map(|form| type_name(form));
        types.filter(|name| name.starts_with(|c: char| c.is_ascii_uppercase())).map(Into::into).collect()
    }

    /// One argument for each parameter; none for an optional one that was left out.
    pub fn check(&self, data: &[Data]) -> Result<Vec<Option<Argument>>, String> {
        fit(&self.0, data).ok_or_else(|| {
            let given = data.iter().map(Data::to_string).collect::<Vec<_>>().join(",");
            let given = if data.is_empty() { "none".into() } else { format!("`{}`", excerpt(&given, 60)) };
            format!("takes {self}, but was given {given}")
        })
    }

    /// The arguments as they are sent. That is without units, so one that only its unit tells from a parameter left out
    /// before it would take that parameter's place: `APPLy 2A` would arrive as two volts.
    pub fn spell(&self, arguments: &[Option<Argument>]) -> Result<Vec<String>, String> {
        let values: Vec<String> = arguments.iter().flatten().map(Argument::to_string).collect();
        let arriving = syntax::parse(&format!("X {}", values.join(","))).ok().and_then(|mut units| units.pop());
        match arriving.and_then(|unit| fit(&self.0, &unit.data)) {
            Some(arriving) if arriving == arguments => Ok(values),
            _ => Err(format!("takes {self} by position; give the parameters that were left out too")),
        }
    }
}

fn fit(parameters: &[Parameter], data: &[Data]) -> Option<Vec<Option<Argument>>> {
    let Some((parameter, parameters)) = parameters.split_first() else {
        return data.is_empty().then(Vec::new);
    };
    let present = data.split_first().and_then(|(first, data)| {
        let argument = parameter.forms.iter().find_map(|form| convert(form, first))?;
        Some((Some(argument), fit(parameters, data)?))
    });
    let (argument, mut rest) = match present {
        None if parameter.optional => (None, fit(parameters, data)?),
        present => present?,
    };
    rest.insert(0, argument);
    Some(rest)
}

fn convert(form: &str, data: &Data) -> Option<Argument> {
    match (type_name(form), data) {
        // Some keywords look like numbers, such as the bandwidth limit `20M`.
        (None, Data::Word(_) | Data::Decimal { .. }) => {
            is_form_of(&data.to_string(), form).then(|| Argument::Keyword(form.into()))
        }
        (Some("boolean"), Data::Word(word)) if word == "ON" || word == "OFF" => Some(Argument::Boolean(word == "ON")),
        (Some("boolean"), _) => number(data, "").map(|number| Argument::Boolean(number.round() != 0.0)),
        (Some("integer"), _) => number(data, "").filter(|number| number.fract() == 0.0).map(Argument::Number),
        (Some("number"), _) => number(data, "").map(Argument::Number),
        (Some("string"), Data::Text(text)) => Some(Argument::Text(text.clone())),
        (Some("block"), Data::Block(bytes)) => Some(Argument::Block(bytes.clone())),
        (Some("channels"), Data::Expression(text)) => channels(text).map(Argument::Channels),
        (Some("string" | "block" | "channels") | None, _) => None,
        (Some(unit), _) => number(data, unit).map(Argument::Number),
    }
}

/// A number in `unit`. SCPI's stand-ins for infinity and NaN, 9.9E37 and 9.91E37, are not numbers.
fn number(data: &Data, unit: &str) -> Option<f64> {
    let Data::Decimal { mantissa, exponent, suffix } = data else { return None };
    let power = match suffix.as_str() {
        "" => 0,
        _ if unit.is_empty() => return None,
        "MOHM" | "MHZ" if suffix[1..] == *unit => 6,
        _ => MULTIPLIERS.iter().find(|(prefix, _)| suffix.strip_suffix(unit) == Some(prefix))?.1,
    };
    format!("{mantissa}e{}", exponent + power).parse().ok().filter(|number: &f64| number.abs() < 9.9e37)
}

/// A channel list such as `@1,3:5`.
fn channels(text: &str) -> Option<Vec<u32>> {
    let mut list = Vec::new();
    for item in text.trim().strip_prefix('@')?.split(',') {
        let (first, last) = item.split_once(':').unwrap_or((item, item));
        let (first, last): (u32, u32) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
        if list.len() + first.abs_diff(last) as usize >= MAX_CHANNELS {
            return None;
        }
        if first <= last { list.extend(first..=last) } else { list.extend((last..=first).rev()) }
    }
    Some(list)
}
