//! The columns that a sweep adds to its readings, and those that it plots.

use std::collections::BTreeMap;

use labgate_model::Failure;
use serde_json::Value;

use super::order::{Axis, Sweep};
use crate::jobs::conductor::units;
use crate::jobs::formula::{Derived, ELAPSED, Formula, Sheet, check_name, check_units};
use crate::jobs::rehearsal::Judged;
use crate::jobs::rows::{Cell, Chart, Reading, TIME, UTC, WARNINGS};

/// An argument that is just called `value` is named by what it sets.
pub fn of_axis(axis: &Axis, value: &Value, judged: Option<&Judged>, earlier: &[Cell]) -> Cell {
    let mut cell = Cell::new(axis.vary.clone(), "", as_number(value));
    if let Some(Judged { call, judgement, .. }) = judged {
        cell.unit = units(call).remove(&axis.vary).unwrap_or_default();
        if let Some(effect) = judgement.effects().find(|effect| effect.is_set()).filter(|_| axis.vary == "value") {
            cell.name = format!("{}.{}", effect.channel.rsplit('/').next().unwrap_or_default(), effect.quantity);
            cell.unit = effect.unit.clone();
        }
    }
    if earlier.iter().any(|twin| twin.name == cell.name) {
        cell.name.insert_str(0, "second.");
    }
    cell
}

/// Clients put numbers in quotes.
pub fn as_number(value: &Value) -> Value {
    let number = value.as_str().and_then(|text| text.trim().parse::<f64>().ok()).filter(|it| it.is_finite());
    number.map_or(value.clone(), Value::from)
}

pub struct Computed {
    pub sheet: Sheet,
    formulas: Vec<(String, Formula)>,
    /// The column behind each name in the formulas.
    columns: BTreeMap<String, String>,
    units: BTreeMap<String, String>,
}

impl Computed {
    pub fn new(derived: &[Derived]) -> Result<Self, Failure> {
        let parse = |Derived { name, formula, .. }: &Derived| {
            check_name(name)?;
            Ok((name.clone(), Formula::parse(formula).map_err(|it| it.about(&format!("the derived value `{name}`")))?))
        };
        let formulas: Vec<_> = derived.iter().map(parse).collect::<Result<_, Failure>>()?;
        let sheet = Sheet::new(&formulas, [].into_iter(), 0.0);
        Ok(Self { sheet, formulas, columns: BTreeMap::new(), units: BTreeMap::new() })
    }

    /// Finds the formulas' names in a first row.
    pub fn bind(&mut self, derived: &[Derived], row: &Reading) -> Result<(), Failure> {
        for (index, (own, formula)) in self.formulas.iter().enumerate() {
            let is_earlier = |name: &str| self.formulas[..index].iter().any(|(earlier, _)| earlier == name);
            if is_earlier(own) || [UTC, WARNINGS].contains(&&own[..]) || row.cells.iter().any(|it| it.name == *own) {
                return Err(Failure::new(format!(
                    "there is a column `{own}` already; give the derived one another name"
                )));
            }
            for name in formula.names().into_iter().filter(|name| *name != ELAPSED && !is_earlier(name)) {
                let cell = row.find(name).map_err(|failure| failure.about(&format!("the derived value `{own}`")))?;
                self.columns.insert(name.into(), cell.name.clone());
                self.units.insert(name.into(), cell.unit.clone());
            }
        }
        let derived: Vec<_> = derived.iter().zip(self.formulas.iter().map(|(_, formula)| formula)).collect();
        check_units(&derived, [].into_iter(), &mut self.units)
    }

    pub fn add_to(&mut self, row: &mut Reading, seconds: f64) {
        for (name, column) in &self.columns {
            self.sheet.set(name, row.cells.iter().find(|cell| cell.name == *column).map_or(f64::NAN, Cell::operand));
        }
        self.sheet.advance(seconds);
        let cell =
            |(name, _): &(String, Formula)| Cell::new(name.clone(), &self.units[name], self.sheet.get(name).into());
        row.cells.extend(self.formulas.iter().map(cell));
    }
}

/// By default, what was measured against the last axis or the time, with a line for each value of the axis before.
pub fn chart(sweep: &Sweep, axes: &[Cell], row: &Reading) -> Result<Chart, Failure> {
    let plot = sweep.plot.clone().unwrap_or_default();
    let find = |name: &String| Ok(row.find(name).map_err(|failure| failure.about("`plot`"))?.name.clone());
    let usual = axes.last().filter(|axis| axis.value.is_number()).map_or(TIME, |axis| &axis.name);
    let x = plot.x.as_ref().map_or(Ok(usual.into()), find)?;
    Ok(Chart {
        y: plot.y.iter().map(find).collect::<Result<_, Failure>>()?,
        is_log_x: plot.log_x == Some(true),
        is_of_points: !axes.is_empty(),
        lines: axes.first().filter(|outer| axes.len() == 2 && outer.name != x).map(|outer| outer.name.clone()),
        inputs: axes.iter().map(|axis| axis.name.clone()).collect(),
        named: sweep.derived.iter().map(|derived| derived.name.clone()).collect(),
        x,
    })
}
