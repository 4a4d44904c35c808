//! What a procedure gives besides its rows: checks, last values and a line for each pass.

use labgate_model::Object;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::reading::Cell;

/// Each must fit in the record of the end. The CSV has all.
const MAX_CHECKS: usize = 500;
const MAX_PASS_BYTES: usize = 200_000;
const MAX_UNITS: usize = 150;

#[derive(Clone, Serialize, Deserialize)]
pub struct Check {
    pub step: String,
    pub check: String,
    pub passed: bool,
    /// Of what it compares first. Null if that is not known.
    pub value: Value,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub unit: String,
    /// Each name and sum in it, unless `value` is all.
    #[serde(default, skip_serializing_if = "Object::is_empty")]
    pub values: Object,
}

#[derive(Default)]
pub struct Findings {
    checks: Vec<Check>,
    made: usize,
    failed: usize,
    values: Object,
    units: Object,
    passes: Vec<Object>,
    pass_bytes: usize,
    passes_left_out: usize,
}

impl Findings {
    /// Past the limit, one that has failed takes the place of one that has passed.
    pub fn add_check(&mut self, check: Check) {
        self.made += 1;
        self.failed += usize::from(!check.passed);
        if self.checks.len() >= MAX_CHECKS {
            let Some(spare) = self.checks.iter().rposition(|old| old.passed && !check.passed) else { return };
            self.checks.remove(spare);
        }
        self.checks.push(check);
    }

    pub fn set_value(&mut self, cell: &Cell) {
        self.values.insert(cell.name.clone(), cell.value.clone());
        self.note_unit(cell);
    }

    pub fn note_unit(&mut self, Cell { name, unit, .. }: &Cell) {
        if !unit.is_empty() && !self.units.contains_key(name) && self.units.len() < MAX_UNITS {
            self.units.insert(name.clone(), unit.clone().into());
        }
    }

    pub fn add_pass<'a>(&mut self, cells: impl Iterator<Item = &'a Cell>) {
        if self.pass_bytes > MAX_PASS_BYTES {
            self.passes_left_out += 1;
            return;
        }
        let pass: Object =
            cells.inspect(|it| self.note_unit(it)).map(|it| (it.name.clone(), it.value.clone())).collect();
        self.pass_bytes += json!(pass).to_string().len();
        self.passes.push(pass);
    }

    pub(super) fn summary(&self) -> Object {
        let mut summary = Object::from_iter([
            ("checks".into(), json!(self.checks)),
            ("checks_made".into(), self.made.into()),
            ("checks_failed".into(), self.failed.into()),
            ("values".into(), json!(self.values)),
            ("units".into(), json!(self.units)),
        ]);
        summary.extend((!self.passes.is_empty()).then(|| ("passes".into(), json!(self.passes))));
        summary.extend((self.passes_left_out > 0).then(|| ("passes_left_out".into(), self.passes_left_out.into())));
        summary
    }
}
