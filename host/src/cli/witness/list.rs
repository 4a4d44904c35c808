//! `labgate witness list` and `show`.

use anyhow::anyhow;
use serde_json::{Value, json};

use crate::cli::{Exit, output};
use crate::text::excerpt;
use crate::witness::{Error, Ledger, Record, Shown};

pub fn list(ledger: &Ledger, limit: usize, as_json: bool) -> Result<(), Exit> {
    let (mut records, mut first_error) = (Vec::new(), None);
    for record in ledger.newest_first()?.take(limit) {
        match record {
            Ok(record) => records.push(record),
            Err(error) => _ = first_error.get_or_insert(error),
        }
    }
    if as_json {
        output::json(&json!({ "records": records }))?;
    } else if !records.is_empty() {
        table(&records);
    } else if first_error.is_none() {
        output::line(&format!("No records to list in {}", ledger.dir().display()));
    }
    first_error.map_or(Ok(()), |error| Err(error.into()))
}

pub fn show(ledger: &Ledger, prefix: &str, as_json: bool) -> Result<(), Exit> {
    match ledger.show(prefix) {
        Ok(Shown::One { record, outcome }) => {
            Ok(output::json(&json!({ "chained": record.is_chained(), "record": record, "outcome": outcome }))?)
        }
        Ok(Shown::Several(records)) => {
            if as_json {
                output::json(&json!({ "matches": records }))?;
            } else {
                table(&records);
            }
            Err(anyhow!("{} records have a hash that starts with {prefix}; give more of it", records.len()).into())
        }
        Ok(Shown::None) => {
            Err(anyhow!("no record in {} has a hash that starts with {prefix}", ledger.dir().display()).into())
        }
        Err(error @ Error::BadPrefix) => Err(Exit::Usage(error.into())),
        Err(error) => Err(error.into()),
    }
}

fn table(records: &[Record]) {
    output::table(["SEQ", "TIME (UTC)", "HASH", "PHASE", "INSTRUMENT", "OPERATION", "NOTE"], records.iter().map(row));
}

fn row(record: &Record) -> [String; 7] {
    let cell = |key| excerpt(record.text(key).unwrap_or_default(), 60);
    let simulated = if record.get("simulated") == Some(&Value::Bool(true)) { "[simulated] " } else { "" };
    [
        record.seq().map_or_else(|| "unchained".to_owned(), |seq| seq.to_string()),
        cell("timestamp_utc").chars().take("YYYY-MM-DDThh:mm:ss".len()).collect(),
        record.sha256().chars().take(12).collect(),
        cell("phase"),
        cell("node_alias"),
        cell("operation"),
        format!("{simulated}{}", cell("error")),
    ]
}
