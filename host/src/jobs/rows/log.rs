//! All that a job has found, and the result and the files that come of it.

use std::path::PathBuf;

use labgate_model::event::Saved;
use labgate_model::{Failure, Object};
use serde_json::{Value, json};

use super::chart::Chart;
use super::findings::Findings;
use super::reading::{Cell, Reading};
use super::table::Table;
use crate::artifacts::{self, Batch};
use crate::pipeline::MAX_RESULT_CHARS;
use crate::plot;

#[derive(Default)]
pub struct Log {
    pub table: Table,
    /// For a procedure.
    pub findings: Option<Findings>,
    /// Further keys of the result.
    pub more: Object,
}

#[derive(Default)]
pub struct Kept {
    pub result: Object,
    pub files: Vec<Saved>,
    pub images: Vec<Vec<u8>>,
}

impl Log {
    pub fn open(&mut self, csv: PathBuf) -> Result<Chart, Failure> {
        self.table.open(csv).map_err(unwritable)?;
        Ok(self.table.chart.clone())
    }

    pub fn push(&mut self, row: Reading, is_point: bool) -> Result<(), Failure> {
        self.table.push(row, is_point).map_err(unwritable)
    }

    /// For a job that has no row.
    pub fn discard(&mut self) {
        self.table.close();
        let _ = self.table.path.take().map(std::fs::remove_file);
    }

    /// For a job that was cut off: takes in its file.
    pub fn reread(&mut self) {
        self.table.reread();
        let Some(findings) = &mut self.findings else { return };
        self.table.chart.is_of_points = false;
        for column in self.table.columns.iter().filter(|column| self.table.chart.named.contains(&column.name)) {
            findings.set_value(&Cell::new(column.name.clone(), &column.unit, column.last.clone()));
        }
    }

    pub fn so_far(&self) -> Object {
        let mut result = self.more.clone();
        result.insert("rows".into(), self.table.rows().into());
        result.extend(self.table.path.as_ref().map(|path| ("csv".into(), json!({"path": path}))));
        result.extend(self.findings.iter().flat_map(Findings::summary));
        result
    }

    pub fn panels(&self) -> Vec<plot::Panel> {
        self.table.panels().0
    }

    /// Ends the file and draws the plot, or says in the result why one is missing. `word` is the job's tool. This
    /// blocks.
    pub fn close(&mut self, title: &str, artifacts: &Batch, word: &str) -> Kept {
        let mut kept = Kept { result: self.table.summary(), ..Kept::default() };
        kept.result.extend(self.table.data().filter(|_| self.findings.is_none()).map(|rows| ("data".into(), rows)));
        self.table.close();
        if self.table.rows() == 0 {
            self.discard();
            kept.result.insert("csv".into(), Value::Null);
        }
        self.table.path.iter().for_each(|csv| kept.add("csv", artifacts::seal(csv).map_err(|it| it.to_string())));
        let (panels, left_out) = self.table.panels();
        kept.result.extend((!left_out.is_empty()).then(|| ("not_plotted".into(), json!(left_out))));
        if !panels.is_empty() && self.table.rows() > 0 {
            let drawn = plot::render(title, &panels).map_err(|error| error.to_string());
            kept.images.extend(drawn.clone());
            kept.add("plot", drawn.and_then(|png| artifacts.save(&format!("{word}s"), &format!("{word}.png"), &png)));
        }
        self.table.forget_rows();
        kept
    }
}

impl Kept {
    fn add(&mut self, key: &str, saved: Result<Saved, String>) {
        match saved {
            Ok(saved) => {
                self.result.insert(key.into(), json!(saved));
                self.files.push(saved);
            }
            Err(why) => _ = self.result.insert(format!("{key}_error"), why.into()),
        }
    }
}

fn unwritable(error: std::io::Error) -> Failure {
    Failure::new(format!("its rows cannot be written: {error}"))
}

/// Shortens the lists of a result until a client takes it whole. The checks that have failed go last.
pub fn fit(result: &mut Object) {
    let mut excess = json!(result).to_string().len().saturating_sub(MAX_RESULT_CHARS - 2000);
    for (key, passed) in [("passes", None), ("checks", Some(true)), ("checks", None), ("columns", None)] {
        let Some(Value::Array(list)) = result.get_mut(key) else { continue };
        let before = list.len();
        list.reverse();
        list.retain(|item| {
            let goes = excess > 0 && passed.is_none_or(|passed| item["passed"] == passed);
            excess = excess.saturating_sub(if goes { item.to_string().len() } else { 0 });
            !goes
        });
        list.reverse();
        let gone = (before - list.len()) as u64;
        if gone > 0 {
            let count = result.entry(format!("{key}_left_out")).or_insert(0.into());
            *count = (count.as_u64().unwrap_or_default() + gone).into();
        }
    }
}
