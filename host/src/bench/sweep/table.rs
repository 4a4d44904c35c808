//! A sweep's rows: from tools' results to named columns with units, and from those to a summary, a CSV and a plot.

use serde_json::{Value, json};

use crate::plan::Object;
use crate::plot;

const MAX_COLUMNS: usize = 100;
/// The tools end a key with its unit.
const UNITS: [(&str, &str); 9] = [
    ("conductance_s", "S"),
    ("_v", "V"),
    ("_a", "A"),
    ("_w", "W"),
    ("_ohm", "Ω"),
    ("_hz", "Hz"),
    ("_s", "s"),
    ("_percent", "%"),
    ("_v_div", "V/div"),
];

#[derive(Clone)]
pub struct Cell {
    pub name: String,
    pub unit: String,
    pub value: Value,
}

impl Cell {
    pub fn new(name: String, value: Value) -> Self {
        let unit = UNITS.iter().find(|(end, _)| name.ends_with(end)).map_or("", |(_, unit)| unit).into();
        Self { name, unit, value }
    }

    /// The numbers and switches in a result, and the words that say how far to trust them.
    pub fn all_in(prefix: &str, result: &Object) -> Vec<Self> {
        let mut cells = Vec::new();
        for (key, value) in result {
            let name = format!("{prefix}.{key}");
            match value {
                Value::Object(file) if file.contains_key("sha256") => cells.push(Self::new(name, file["path"].clone())),
                Value::Object(inner) => cells.extend(Self::all_in(&name, inner)),
                _ if key == "value" && !value.is_array() => {
                    let unit = result.get("unit").and_then(Value::as_str).unwrap_or_default().into();
                    cells.push(Self { name, unit, value: value.clone() });
                }
                Value::String(_) if !["quality", "regulation", "reason"].contains(&&key[..]) => {}
                Value::Array(_) => {}
                _ => cells.push(Self::new(name, value.clone())),
            }
        }
        cells
    }
}

/// The first column is the time, then come the axes.
#[derive(Default)]
pub struct Table {
    /// Name and unit.
    columns: Vec<(String, String)>,
    /// An early row may be shorter than a later one.
    rows: Vec<Vec<Value>>,
}

impl Table {
    pub fn rows(&self) -> usize {
        self.rows.len()
    }

    pub fn push(&mut self, cells: Vec<Cell>) {
        let mut row = Vec::new();
        for Cell { name, unit, value } in cells {
            let column = self.columns.iter().position(|(known, _)| *known == name).unwrap_or(self.columns.len());
            if column >= MAX_COLUMNS {
                continue;
            } else if column == self.columns.len() {
                self.columns.push((name, unit));
            }
            row.resize(row.len().max(column + 1), Value::Null);
            row[column] = value;
        }
        self.rows.push(row);
    }

    fn cells(&self, column: usize) -> impl Iterator<Item = &Value> {
        self.rows.iter().map(move |row| row.get(column).unwrap_or(&Value::Null))
    }

    fn span(&self, column: usize) -> Option<(f64, f64)> {
        self.cells(column).filter_map(Value::as_f64).map(|it| (it, it)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
    }

    /// Each column's range, and the rows themselves if they are few.
    pub fn summary(&self) -> Object {
        let describe = |(index, (name, unit)): (usize, &(String, String))| match self.span(index) {
            Some((min, max)) => json!({"name": name, "unit": unit, "min": min, "max": max}),
            None => json!({"name": name}),
        };
        let mut summary =
            Object::from_iter([("columns".into(), self.columns.iter().enumerate().map(describe).collect())]);
        let rows = (self.rows.len() <= 200).then(|| json!(self.rows)).filter(|rows| rows.to_string().len() < 8000);
        summary.extend(rows.map(|rows| ("data".into(), rows)));
        summary
    }

    pub fn csv(&self) -> anyhow::Result<Vec<u8>> {
        let mut csv = csv::Writer::from_writer(Vec::new());
        let title =
            |(name, unit): &(String, String)| if unit.is_empty() { name.clone() } else { format!("{name} ({unit})") };
        csv.write_record(self.columns.iter().map(|column| crate::text::for_spreadsheet(&title(column))))?;
        for row in &self.rows {
            csv.write_record((0..self.columns.len()).map(|column| match row.get(column) {
                None | Some(Value::Null) => String::new(),
                Some(Value::String(text)) => crate::text::for_spreadsheet(text),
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
            let number = |row: &Vec<Value>, column| row.get(column).and_then(Value::as_f64).unwrap_or(f64::NAN);
            let lines: Vec<_> = self.rows.chunk_by(|a, b| axes < 2 || a[1] == b[1]).collect();
            let series = lines.iter().step_by(lines.len().div_ceil(7)).map(|rows| plot::Series {
                name: if axes < 2 { String::new() } else { format!("{} = {}", self.columns[1].0, rows[0][1]) },
                points: rows.iter().map(|row| (number(row, x), number(row, y))).collect(),
            });
            plot::Panel { x: axis(x), y: axis(y), series: series.collect() }
        };
        choices.into_iter().find(|it| !it.is_empty()).into_iter().flatten().take(6).map(panel).collect()
    }
}
