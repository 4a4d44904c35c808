//! Concluding a sweep whose process was killed, from the rows that it had noted.

use std::io::{BufRead, BufReader, Write};

use serde_json::json;

use super::conclusion::keep;
use super::reading::Reading;
use super::table::Table;
use crate::artifacts::Batch;
use crate::bench::Bench;
use crate::bench::underway::Underway;
use labgate_ledger::{Mark, Phase, Record};
use labgate_model::Object;

/// The keys that `ended` takes over from `begun`.
const CARRIED: [&str; 4] = ["params", "job_id", "request_id", "simulated"];
const KILLED: &str = "labgate ended before the sweep did, and left the instruments as they were";

/// A row that cannot be noted still reaches the file of a sweep that ends in order.
pub fn note(underway: &Underway, row: &Reading) {
    if let Err(error) = underway.notes().write_all(format!("{}\n", json!(row)).as_bytes()) {
        tracing::warn!("a sweep's row would be lost if labgate were killed: {error}");
    }
}

impl Bench {
    /// Ends each sweep that has begun, and that no process is running any more. This blocks.
    pub fn end_killed_sweeps(&self) {
        let unended = self.recall.with(|past| past.unended().collect::<Vec<_>>());
        for begun in unended.into_iter().flatten() {
            if let Err(error) = self.end_if_killed(begun) {
                tracing::warn!("a sweep that was cut off cannot be recorded as ended: {error}");
            }
        }
    }

    fn end_if_killed(&self, at: Mark) -> Result<(), labgate_ledger::Error> {
        // A damaged record is left for `witness verify` to report.
        let Some(begun) = self.ledger.record_at(at)? else { return Ok(()) };
        let handle = begun.text("handle").unwrap_or_default();
        let Some(underway) = Underway::take_over(&self.ledger, handle) else { return Ok(()) };
        let ended = self.recall.with(|past| past.unended().any(|open| open == at)).and_then(|is_unended| {
            is_unended.then(|| self.ledger.append(Phase::Ended, &self.ending(&begun, &underway))).transpose()
        });
        ended.map(drop).inspect_err(|_| underway.leave())
    }

    fn ending(&self, begun: &Record, underway: &Underway) -> Object {
        let mut table = Table::default();
        let lines = BufReader::new(underway.notes()).lines().map_while(Result::ok);
        // The last line may have been cut short.
        lines.map_while(|line| serde_json::from_str(&line).ok()).for_each(|row| table.push(row));
        let mut result = table.summary();
        result.insert("state".into(), "interrupted".into());
        result.insert("rows".into(), table.rows().into());
        result.insert("witness_hash".into(), begun.sha256().into());
        result.extend(carried(begun, &["handle", "job_id"]));
        let artifacts = Batch::new(self.home.artifacts.clone());
        if table.rows() > 0 {
            keep(&artifacts, &mut result, "csv", table.csv());
        }
        let keys = json!({
            "begun_sha256": begun.sha256(),
            "result": result,
            "error": KILLED,
            "artifacts": artifacts.take_saved(),
        });
        let mut keys = self.scribe("labgate").keys("sweep", None, keys);
        keys.extend(carried(begun, &CARRIED));
        keys
    }
}

fn carried(begun: &Record, keys: &[&str]) -> Object {
    keys.iter().filter_map(|key| Some(((*key).to_owned(), begun.get(key)?.clone()))).collect()
}
