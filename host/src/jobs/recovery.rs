//! Concluding a sweep whose service was killed, from the rows that it had noted.

use labgate_ledger::{Error, Mark, Phase};
use labgate_model::event::Event;
use serde_json::json;

use super::conclusion::keep;
use super::journal::Journal;
use super::table::Table;
use crate::artifacts::{Batch, Folders};
use crate::records::Records;

const KILLED: &str = "labgate ended before the sweep did, and left the instruments as they were";

/// Ends each sweep that has begun, and that nothing is running any more. This blocks.
pub fn end_killed_sweeps(records: &Records, artifacts: &Folders) {
    for begun in records.state(|past| past.unended().collect::<Vec<_>>()).into_iter().flatten() {
        if let Err(error) = end_if_killed(records, artifacts, begun) {
            tracing::warn!("a sweep that was cut off cannot be recorded as ended: {error}");
        }
    }
}

fn end_if_killed(records: &Records, artifacts: &Folders, at: Mark) -> Result<(), Error> {
    // A damaged record is left for `witness verify` to report.
    let Some(begun) = records.ledger.record_at(at)?.map(|record| record.event()) else { return Ok(()) };
    let handle = begun.handle.as_deref().unwrap_or_default();
    let Some(journal) = Journal::take_over(&records.ledger, handle) else { return Ok(()) };
    let ended = records.state(|past| past.unended().any(|open| open == at)).and_then(|is_unended| {
        is_unended.then(|| records.ledger.append(Phase::Ended, &ending(&begun, &journal, artifacts))).transpose()
    });
    ended.map(drop).inspect_err(|_| journal.leave())
}

fn ending(begun: &Event, journal: &Journal, artifacts: &Folders) -> Event {
    let mut table = Table::default();
    journal.rows().for_each(|row| table.push(row));
    let mut result = table.summary();
    result.insert("state".into(), "interrupted".into());
    result.insert("rows".into(), table.rows().into());
    result.insert("witness_hash".into(), json!(begun.sha256));
    result.insert("handle".into(), json!(begun.handle));
    result.insert("job_id".into(), json!(begun.job_id));
    let artifacts = Batch::new(artifacts.clone());
    if table.rows() > 0 {
        keep(&artifacts, &mut result, "csv", table.csv());
    }
    Event {
        initiator: "labgate".into(),
        begun_sha256: Some(begun.sha256.clone()),
        result: Some(result),
        error: Some(KILLED.into()),
        artifacts: Some(artifacts.take_saved()),
        ..begun.sequel()
    }
}
