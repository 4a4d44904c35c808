//! A sweep's rows: named columns with units, and from those a summary, a CSV and a plot.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::{Value, json};

use super::reading::{Cell, Reading, Warning};
use crate::plot;
use labgate_model::Object;

const MAX_COLUMNS: usize = 100;
const MAX_OMITTED: usize = 10_000;
const MAX_WARNINGS: usize = 10;
const WARNINGS: &str = "warnings";

/// The first column is the time, then come the axes.
#[derive(Default)]
pub struct Table {
    /// Name and unit.
    columns: Vec<(String, String)>,
    /// An early row may be shorter than a later one.
    rows: Vec<Vec<Value>>,
    /// The row and the column of each number that is not of good quality.
    doubted: BTreeSet<(usize, usize)>,
    omitted: BTreeSet<String>,
    warnings: Vec<Repeated>,
    rows_with_warnings: usize,
}

/// The first of the warnings that differ in their figures alone.
#[derive(Serialize)]
struct Repeated {
    #[serde(flatten)]
    warning: Warning,
    /// From 1.
    first_row: usize,
    rows: usize,
}

impl Table {
    pub fn rows(&self) -> usize {
        self.rows.len()
    }

    pub fn push(&mut self, Reading { cells, warnings }: Reading) {
        let mut row = Vec::new();
        let said: Vec<String> = warnings.iter().map(|it| format!("{}: {}", it.about, it.text)).collect();
        let said = (!said.is_empty()).then(|| Cell::new(WARNINGS.into(), "", said.join(" | ").into()));
        for Cell { name, unit, value, is_good } in cells.into_iter().chain(said) {
            let column = self.columns.iter().position(|(known, _)| *known == name).unwrap_or(self.columns.len());
            if column == self.columns.len() {
                if column >= MAX_COLUMNS && name != WARNINGS {
                    self.omitted.extend((self.omitted.len() < MAX_OMITTED).then_some(name));
                    continue;
                }
                self.columns.push((name, unit));
            }
            if !is_good && value.is_number() {
                self.doubted.insert((self.rows.len(), column));
            }
            row.resize(row.len().max(column + 1), Value::Null);
            row[column] = value;
        }
        self.rows.push(row);
        self.rows_with_warnings += usize::from(!warnings.is_empty());
        warnings.into_iter().for_each(|warning| self.count(warning));
    }

    fn count(&mut self, warning: Warning) {
        let words = |text: &str| -> Vec<String> {
            text.split_whitespace().filter(|word| word.starts_with(char::is_alphabetic)).map(Into::into).collect()
        };
        let is_same = |known: &Warning| known.about == warning.about && words(&known.text) == words(&warning.text);
        if let Some(known) = self.warnings.iter_mut().find(|known| is_same(&known.warning)) {
            known.rows += 1;
        } else if self.warnings.len() < MAX_WARNINGS {
            self.warnings.push(Repeated { warning, first_row: self.rows.len(), rows: 1 });
        }
    }

    fn cells(&self, column: usize) -> impl Iterator<Item = &Value> {
        self.rows.iter().map(move |row| row.get(column).unwrap_or(&Value::Null))
    }

    /// None also for a number that is not of good quality.
    fn number(&self, row: usize, column: usize) -> Option<f64> {
        self.rows[row].get(column)?.as_f64().filter(|_| !self.doubted.contains(&(row, column)))
    }

    fn span(&self, column: usize) -> Option<(f64, f64)> {
        let numbers = (0..self.rows.len()).filter_map(|row| self.number(row, column));
        numbers.map(|it| (it, it)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
    }

    /// Each column's range, the warnings, and the rows themselves if they are few.
    pub fn summary(&self) -> Object {
        let describe = |(index, (name, unit)): (usize, &(String, String))| {
            let doubted = self.doubted.iter().filter(|(_, column)| *column == index).count();
            let mut column = match self.span(index) {
                Some((min, max)) => json!({"name": name, "unit": unit, "min": min, "max": max}),
                None if doubted > 0 => json!({"name": name, "unit": unit}),
                None => json!({"name": name}),
            };
            if doubted > 0 {
                column["rows_not_good"] = doubted.into();
            }
            column
        };
        let mut summary =
            Object::from_iter([("columns".into(), self.columns.iter().enumerate().map(describe).collect())]);
        let rows = (self.rows.len() <= 200).then(|| json!(self.rows)).filter(|rows| rows.to_string().len() < 8000);
        summary.extend(rows.map(|rows| ("data".into(), rows)));
        if !self.warnings.is_empty() {
            summary.insert(WARNINGS.into(), json!(self.warnings));
            summary.insert("rows_with_warnings".into(), self.rows_with_warnings.into());
        }
        summary.extend((!self.omitted.is_empty()).then(|| ("columns_omitted".into(), self.omitted.len().into())));
        summary
    }

    pub fn csv(&self) -> anyhow::Result<Vec<u8>> {
        let mut csv = csv::Writer::from_writer(Vec::new());
        let title =
            |(name, unit): &(String, String)| if unit.is_empty() { name.clone() } else { format!("{name} ({unit})") };
        csv.write_record(self.columns.iter().map(|column| labgate_model::text::for_spreadsheet(&title(column))))?;
        for row in &self.rows {
            csv.write_record((0..self.columns.len()).map(|column| match row.get(column) {
                None | Some(Value::Null) => String::new(),
                Some(Value::String(text)) => labgate_model::text::for_spreadsheet(text),
                Some(other) => other.to_string(),
            }))?;
        }
        Ok(csv.into_inner()?)
    }

    /// What was measured against the last axis, or the time, with one line for each value of the axis before.
    pub fn panels(&self, axes: usize) -> Vec<plot::Panel> {
        let is_measured = |column: &usize| ["measured", ".value"].iter().any(|it| self.columns[*column].0.contains(it));
        let varies = |column: &usize| self.span(*column).is_some_and(|(min, max)| min < max);
        let numeric = || (axes + 1..self.columns.len()).filter(|column| self.span(*column).is_some());
        let choices: [Vec<usize>; 4] = [
            numeric().filter(is_measured).filter(varies).collect(),
            numeric().filter(varies).collect(),
            numeric().filter(is_measured).collect(),
            numeric().collect(),
        ];
        let x = if self.cells(axes).all(Value::is_number) { axes } else { 0 };
        let axis = |column: usize| {
            let (name, unit) = &self.columns[column];
            let label = name.strip_suffix(&format!("_{}", unit.to_lowercase())).unwrap_or(name);
            plot::Axis { label: label.replace(".measured.", " ").replace(".channels.", " "), unit: unit.clone() }
        };
        let panel = |y: usize| {
            let number = |row: &usize, column| self.number(*row, column).unwrap_or(f64::NAN);
            let rows: Vec<usize> = (0..self.rows.len()).collect();
            let lines: Vec<_> = rows.chunk_by(|a, b| axes < 2 || self.rows[*a][1] == self.rows[*b][1]).collect();
            let series = lines.iter().step_by(lines.len().div_ceil(7)).map(|rows| plot::Series {
                name: if axes < 2 {
                    String::new()
                } else {
                    format!("{} = {}", self.columns[1].0, self.rows[rows[0]][1])
                },
                points: rows.iter().map(|row| (number(row, x), number(row, y))).collect(),
            });
            plot::Panel { x: axis(x), y: axis(y), series: series.collect() }
        };
        choices.into_iter().find(|it| !it.is_empty()).into_iter().flatten().take(6).map(panel).collect()
    }
}
