//! The present value of each name, and the sums over a pass.

use std::collections::HashMap;

use labgate_model::Failure;
use schemars::JsonSchema;
use serde::Deserialize;

use super::parse::Formula;
use super::tree::{Tally, Tree};
use super::unit::{self, Units};

/// The seconds since the pass began.
pub const ELAPSED: &str = "elapsed";

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Derived {
    pub name: String,
    pub formula: String,
    pub unit: Option<String>,
}

pub struct Sheet {
    values: HashMap<String, f64>,
    /// In their order, so that each can use those before it.
    derived: Vec<(String, Formula)>,
    /// The inner ones first.
    sums: Vec<Sum>,
    /// In seconds. After a longer time with no value, an integral or a mean is not known.
    max_gap: f64,
    /// Whether the sums have ended, with the last pass.
    pub is_frozen: bool,
}

struct Sum {
    /// A [`Tree::Over`].
    tree: Tree,
    /// How many derived values are worked out before it.
    after: usize,
    so_far: SoFar,
}

#[derive(Default)]
struct SoFar {
    /// The time of the first value, and the time and the value of the last.
    known: Option<(f64, f64, f64)>,
    unknown_since: Option<f64>,
    has_gap: bool,
    is_spoilt: bool,
    area: f64,
    extremes: Option<(f64, f64)>,
}

impl Sheet {
    pub fn new<'a>(derived: &[(String, Formula)], others: impl Iterator<Item = &'a Formula>, max_gap: f64) -> Self {
        let mut sums: Vec<Sum> = Vec::new();
        let mut add = |after: usize, formula: &Formula| {
            for tree in formula.tree.all().into_iter().filter(|part| matches!(part, Tree::Over(..))) {
                if sums.iter().all(|sum| sum.tree != *tree) {
                    sums.push(Sum { tree: tree.clone(), after, so_far: SoFar::default() });
                }
            }
        };
        derived.iter().enumerate().for_each(|(after, (_, formula))| add(after, formula));
        others.for_each(|formula| add(derived.len(), formula));
        Self { values: HashMap::new(), derived: derived.into(), sums, max_gap, is_frozen: false }
    }

    pub fn has_sums(&self) -> bool {
        !self.sums.is_empty()
    }

    pub fn begin_pass(&mut self) {
        self.sums.iter_mut().for_each(|sum| sum.so_far = SoFar::default());
    }

    /// What has been read so far is of the pass before, but for what has flowed meanwhile.
    pub fn forget_all_but_integrals(&mut self) {
        let others = self.sums.iter_mut().filter(|sum| !matches!(sum.tree, Tree::Over(Tally::Integral, _)));
        others.for_each(|sum| sum.so_far = SoFar::default());
    }

    /// Something has happened that no reading has shown, so no sum of this pass is known.
    pub fn spoil_sums(&mut self) {
        self.sums.iter_mut().for_each(|sum| sum.so_far.is_spoilt = true);
    }

    pub fn set(&mut self, name: &str, value: f64) {
        match self.values.get_mut(name) {
            Some(known) => *known = value,
            None => _ = self.values.insert(name.into(), value),
        }
    }

    pub fn get(&self, name: &str) -> f64 {
        self.values.get(name).copied().unwrap_or(f64::NAN)
    }

    /// Works out all that follows from what has been set.
    pub fn advance(&mut self, elapsed: f64) {
        self.set(ELAPSED, elapsed);
        let mut sum = 0;
        for index in 0..=self.derived.len() {
            while !self.is_frozen && self.sums.get(sum).is_some_and(|it| it.after == index) {
                let value = self.work_out(&self.sums[sum].tree.parts()[0]);
                self.sums[sum].so_far.add(elapsed, value, self.max_gap);
                sum += 1;
            }
            if let Some((name, formula)) = self.derived.get(index) {
                self.values.insert(name.clone(), self.work_out(&formula.tree));
            }
        }
    }

    /// False also if it is not known.
    pub fn holds(&self, condition: &Formula) -> bool {
        self.work_out(&condition.tree).abs() > 0.0
    }

    /// What a condition compares first, other than a plain number, with its unit where that is plain too.
    pub fn subject(&self, condition: &Formula, units: &Units) -> (f64, String) {
        let sides = condition.tree.all().into_iter().filter(|it| it.is_condition()).flat_map(Tree::parts);
        let has_name = |side: &&Tree| side.all().iter().any(|part| matches!(part, Tree::Name(_)));
        let subject = sides.filter(has_name).find(|side| !side.is_condition()).unwrap_or(&condition.tree);
        (self.work_out(subject), unit::symbol(subject, units))
    }

    /// The names and the sums in a formula, each with its value and its unit.
    pub fn operands(&self, formula: &Formula, units: &Units) -> Vec<(String, f64, String)> {
        formula
            .operands()
            .into_iter()
            .map(|(words, tree)| (words, self.work_out(tree), unit::symbol(tree, units)))
            .collect()
    }

    fn work_out(&self, tree: &Tree) -> f64 {
        match tree {
            Tree::Number(number) => *number,
            Tree::Name(name) => self.get(name),
            Tree::Unary(operator, inner) => operator.of(self.work_out(inner)),
            Tree::Binary(operator, sides) => operator.of(self.work_out(&sides[0]), self.work_out(&sides[1])),
            Tree::Over(tally, _) => {
                let sum = self.sums.iter().find(|sum| sum.tree == *tree);
                sum.and_then(|sum| sum.so_far.value(*tally)).unwrap_or(f64::NAN)
            }
        }
    }
}

impl SoFar {
    fn add(&mut self, time: f64, value: f64, max_gap: f64) {
        self.has_gap |= self.unknown_since.is_some_and(|since| time - since > max_gap);
        if !value.is_finite() {
            self.unknown_since.get_or_insert(time);
            return;
        }
        let (first, last, before) = self.known.unwrap_or((time, time, value));
        self.area += (time - last) * (before + value) / 2.0;
        self.known = Some((first, time, value));
        self.unknown_since = None;
        self.extremes = Some(self.extremes.map_or((value, value), |(min, max)| (min.min(value), max.max(value))));
    }

    fn value(&self, tally: Tally) -> Option<f64> {
        let (first, last, latest) = self.known?;
        match tally {
            _ if self.is_spoilt => None,
            Tally::Min => Some(self.extremes?.0),
            Tally::Max => Some(self.extremes?.1),
            _ if self.has_gap => None,
            Tally::Integral => Some(self.area),
            // By time, as the readings around a change come closer than the others.
            Tally::Mean => Some(if last > first { self.area / (last - first) } else { latest }),
        }
    }
}

/// Adds the unit of each derived value to `units`. It fails where a formula mixes units, or is not in the one declared.
pub fn check_units<'a>(
    derived: &[(&Derived, &Formula)],
    conditions: impl Iterator<Item = (String, &'a Formula)>,
    units: &mut Units,
) -> Result<(), Failure> {
    units.insert(ELAPSED.into(), "s".into());
    let wrong =
        |place: &str, formula: &Formula, why: String| Failure::new(format!("{place}: `{}` {why}", formula.text));
    for (Derived { name, unit, .. }, formula) in derived {
        let place = format!("the derived value `{name}`");
        unit::check(&formula.tree, units, unit.as_deref()).map_err(|why| wrong(&place, formula, why))?;
        units.insert(name.clone(), unit.clone().unwrap_or_else(|| unit::symbol(&formula.tree, units)));
    }
    for (place, formula) in conditions {
        unit::check_condition(&formula.tree, units).map_err(|why| wrong(&place, formula, why))?;
    }
    Ok(())
}
