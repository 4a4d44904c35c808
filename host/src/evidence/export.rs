//! Records for other software, oldest first and one at a time.

use std::io::{self, Write};

use serde_json::Value;

use super::{Damaged, Gist};
use labgate_ledger::Finds;
use labgate_model::text::{excerpt, for_spreadsheet};

/// Excel holds 32,767 characters in a cell, and lets the rest run into the next row.
const MAX_CELL_CHARS: usize = 30_000;

type Column = (&'static str, fn(Gist) -> String);

const COLUMNS: [Column; 23] = [
    ("seq", |it| json(it, "seq")),
    ("timestamp_utc", |it| it.text("timestamp_utc").into()),
    ("phase", |it| it.text("phase").into()),
    ("instrument", |it| it.text("node_alias").into()),
    ("model", |it| it.identity("model").into()),
    ("serial", |it| it.identity("serial").into()),
    ("simulated", |it| json(it, "simulated")),
    ("operation", |it| it.text("operation").into()),
    ("job_id", |it| it.job_ids().join("; ")),
    ("sample_id", |it| it.sample_ids().join("; ")),
    ("steps", |it| it.steps().join("; ")),
    ("verdicts", |it| it.verdicts().join("; ")),
    ("error", |it| it.text("error").into()),
    ("note", |it| it.note().into()),
    ("initiator", |it| it.text("initiator").into()),
    ("os_user", |it| it.text("os_user").into()),
    ("operator", |it| it.text("operator").into()),
    ("answered_by", |it| it.at(&["approval", "by"]).as_str().unwrap_or_default().into()),
    ("params", |it| json(it, "params")),
    ("result", |it| json(it, "result")),
    ("artifacts", |it| json(it, "artifacts")),
    ("accepted_sha256", |it| it.text("accepted_sha256").into()),
    ("sha256_hex", |it| it.text("sha256_hex").into()),
];

fn json(gist: Gist, key: &str) -> String {
    gist.0.get(key).filter(|value| !value.is_null()).map(Value::to_string).unwrap_or_default()
}

pub fn csv(finds: Finds, damaged: &mut Damaged, out: impl Write) -> io::Result<()> {
    let mut table = csv::Writer::from_writer(out);
    let mut write = |row: [String; COLUMNS.len()]| {
        table.write_record(row).map_err(|error| match error.into_kind() {
            csv::ErrorKind::Io(error) => error,
            other => io::Error::other(format!("{other:?}")),
        })
    };
    write(COLUMNS.map(|(name, _)| name.into()))?;
    for found in finds.filter_map(|found| damaged.unless(found)) {
        write(COLUMNS.map(|(_, cell)| for_spreadsheet(&excerpt(&cell(Gist(&found.record)), MAX_CELL_CHARS))))?;
    }
    table.flush()
}

/// Each record's own bytes, so that its hash can still be checked.
pub fn jsonl(finds: Finds, damaged: &mut Damaged, mut out: impl Write) -> io::Result<()> {
    for mut found in finds.filter_map(|found| damaged.unless(found)) {
        found.line.push(b'\n');
        out.write_all(&found.line)?;
    }
    out.flush()
}
