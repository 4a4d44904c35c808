//! Units in formulas and parameters. A formula converts nothing, so one that mixes units is refused. A plain number
//! takes the unit of what it meets, and a unit that is not known here fits any.

use std::collections::BTreeMap;

use super::tree::{Binary, Tally, Tree, Unary};

/// By name.
pub type Units = BTreeMap<String, String>;

/// The powers of volts, amperes, seconds and kelvins.
type Powers = [i32; 4];

const KNOWN: [(&str, Powers, f64); 17] = [
    ("V", [1, 0, 0, 0], 1.0),
    ("A", [0, 1, 0, 0], 1.0),
    ("s", [0, 0, 1, 0], 1.0),
    ("W", [1, 1, 0, 0], 1.0),
    ("Ω", [1, -1, 0, 0], 1.0),
    ("S", [-1, 1, 0, 0], 1.0),
    ("Hz", [0, 0, -1, 0], 1.0),
    ("J", [1, 1, 1, 0], 1.0),
    ("As", [0, 1, 1, 0], 1.0),
    ("K", [0, 0, 0, 1], 1.0),
    ("°C", [0, 0, 0, 1], 1.0),
    ("ohm", [1, -1, 0, 0], 1.0),
    ("Ohm", [1, -1, 0, 0], 1.0),
    ("min", [0, 0, 1, 0], 60.0),
    ("h", [0, 0, 1, 0], 3600.0),
    ("Ah", [0, 1, 1, 0], 3600.0),
    ("Wh", [1, 1, 1, 0], 3600.0),
];
const PREFIXES: [(&str, f64); 8] =
    [("", 1.0), ("n", 1e-9), ("µ", 1e-6), ("μ", 1e-6), ("u", 1e-6), ("m", 1e-3), ("k", 1e3), ("M", 1e6)];

#[derive(Clone, Copy)]
struct Unit {
    powers: Powers,
    /// In the plain units.
    size: f64,
}

impl Unit {
    fn of(symbol: &str) -> Option<Self> {
        PREFIXES.iter().find_map(|(prefix, factor)| {
            let (_, powers, size) = KNOWN.iter().find(|it| symbol.trim().strip_prefix(prefix) == Some(it.0))?;
            Some(Self { powers: *powers, size: size * factor })
        })
    }

    fn times(self, other: Self, power: i32) -> Self {
        let powers = std::array::from_fn(|index| self.powers[index] + power * other.powers[index]);
        Self { powers, size: self.size * other.size.powi(power) }
    }

    fn is(self, other: Self) -> bool {
        self.powers == other.powers && is_near(self.size, other.size)
    }

    fn symbol(self) -> Option<String> {
        let all = PREFIXES.iter().flat_map(|(prefix, _)| KNOWN.iter().map(move |it| format!("{prefix}{}", it.0)));
        all.into_iter().find(|symbol| Self::of(symbol).is_some_and(|it| it.is(self)))
    }

    fn shown(self) -> String {
        self.symbol().unwrap_or("another unit".into())
    }
}

fn is_near(a: f64, b: f64) -> bool {
    (a / b - 1.0).abs() < 1e-3
}

#[derive(Clone, Copy)]
enum Kind {
    Number(f64),
    /// Times plain numbers, which may stand for anything, as that of a shunt does.
    Amount(Unit, f64),
    Any,
}

fn kind(tree: &Tree, units: &Units) -> Result<Kind, String> {
    use Kind::{Amount, Any, Number};
    let parts: Vec<Kind> = tree.parts().iter().map(|part| kind(part, units)).collect::<Result<_, _>>()?;
    let power = |operator: &Binary| if *operator == Binary::Times { 1 } else { -1 };
    Ok(match (tree, &parts[..]) {
        (Tree::Number(number), _) => Number(*number),
        (Tree::Name(name), _) => units.get(name).and_then(|it| Unit::of(it)).map_or(Any, |unit| Amount(unit, 1.0)),
        (Tree::Unary(operator, _), [Number(number)]) => Number(operator.of(*number)),
        (Tree::Over(Tally::Integral, _), [Amount(unit, factor)]) => {
            Amount(unit.times(Unit { powers: [0, 0, 1, 0], size: 1.0 }, 1), *factor)
        }
        (Tree::Unary(Unary::Minus | Unary::Abs, _) | Tree::Over(..), [amount @ Amount(..)]) => *amount,
        (Tree::Binary(operator, _), [Number(a), Number(b)]) => Number(operator.of(*a, *b)),
        (Tree::Binary(operator @ (Binary::Times | Binary::Divided), _), [a, b]) => match (*a, *b) {
            (Amount(a, f), Amount(b, g)) => Amount(a.times(b, power(operator)), f * g.powi(power(operator))),
            (Amount(unit, factor), Number(number)) => Amount(unit, factor * number.powi(power(operator))),
            (Number(number), Amount(unit, factor)) if *operator == Binary::Times => Amount(unit, factor * number),
            _ => Any,
        },
        (Tree::Binary(operator, _), _) if operator.joins() => Any,
        (Tree::Binary(..), [Amount(a, 1.0), Amount(b, 1.0)]) if !a.is(*b) => {
            return Err(format!("mixes {} and {}", a.shown(), b.shown()));
        }
        (Tree::Binary(Binary::Plus | Binary::Minus, _), sides) => match *sides {
            [amount @ Amount(_, 1.0), Amount(_, 1.0) | Number(_)] | [Number(_), amount @ Amount(_, 1.0)] => amount,
            _ => Any,
        },
        _ => Any,
    })
}

/// The error goes on from the formula's text.
pub fn check(tree: &Tree, units: &Units, declared: Option<&str>) -> Result<(), String> {
    let (Kind::Amount(unit, factor), Some(wanted)) = (kind(tree, units)?, declared.and_then(Unit::of)) else {
        return Ok(());
    };
    let declared = declared.unwrap_or_default();
    let missing = unit.size / wanted.size / factor;
    // Any other factor may be meant, as for two cells in a pack.
    let is_slip = factor == 1.0
        || (!is_near(unit.size, wanted.size) && is_near(1000f64.powf(missing.log(1000.0).round()), missing));
    if unit.powers != wanted.powers && factor == 1.0 {
        Err(format!("is in {}, and not in {declared}", unit.shown()))
    } else if unit.powers == wanted.powers && !is_near(missing, 1.0) && is_slip {
        let figure = labgate_model::text::figure;
        let how = if missing > 1.0 {
            format!("multiply it by {}", figure(missing))
        } else {
            format!("divide it by {}", figure(1.0 / missing))
        };
        Err(format!("is not in {declared}; {how}"))
    } else {
        Ok(())
    }
}

pub fn check_condition(tree: &Tree, units: &Units) -> Result<(), String> {
    kind(tree, units)?;
    let joined = tree.all().into_iter().filter(|it| match it {
        Tree::Binary(operator, _) => operator.joins(),
        other => other.is_condition(),
    });
    let is_number = |part: &&Tree| match part {
        Tree::Name(name) => units.get(name).is_some_and(|unit| !unit.is_empty()),
        other => !other.is_condition(),
    };
    match joined.flat_map(Tree::parts).chain([tree]).find(is_number) {
        Some(_) => Err("has a number in the place of a condition; compare it, as in `v < 3`".into()),
        None => Ok(()),
    }
}

/// Empty unless it is plain.
pub fn symbol(tree: &Tree, units: &Units) -> String {
    let is_temperature = |unit: Unit| unit.powers[3] != 0;
    match (tree, kind(tree, units)) {
        (Tree::Name(name), _) => units.get(name).cloned().unwrap_or_default(),
        (Tree::Over(Tally::Min | Tally::Max | Tally::Mean, inner) | Tree::Unary(Unary::Abs, inner), _) => {
            symbol(inner, units)
        }
        (_, Ok(Kind::Amount(unit, 1.0))) if !is_temperature(unit) => unit.symbol().unwrap_or_default(),
        _ => String::new(),
    }
}

/// False only if both are known, and differ.
pub fn agree(a: &str, b: &str) -> bool {
    Unit::of(a).zip(Unit::of(b)).is_none_or(|(a, b)| a.is(b))
}

/// A number in `unit`, from a text such as `0.5` or `500 mA`.
pub fn amount(text: &str, unit: &str) -> Option<f64> {
    let text = text.trim();
    let mut ends = (1..=text.len().min(40)).rev().filter(|end| text.is_char_boundary(*end));
    let (number, end) =
        ends.find_map(|end| Some((text[..end].parse::<f64>().ok().filter(|it| it.is_finite())?, end)))?;
    match text[end..].trim() {
        written if written.is_empty() || written == unit => Some(number),
        written => {
            // Kelvins and degrees differ by more than a factor.
            let (from, to) =
                Unit::of(written).zip(Unit::of(unit)).filter(|(a, b)| a.powers == b.powers && a.powers[3] == 0)?;
            format!("{:.12e}", number * from.size / to.size).parse().ok()
        }
    }
}
