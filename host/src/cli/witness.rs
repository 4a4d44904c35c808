//! `labgate witness`: read and check the ledger.

use anyhow::anyhow;
use clap::Subcommand;
use serde_json::{Value, json};

use super::{Exit, Global, output};
use crate::home::Home;
use crate::text::excerpt;
use crate::witness::{Error, Ledger, Record, Shown, Verification};

#[derive(Subcommand)]
pub enum Command {
    /// List the newest records
    List {
        /// How many
        #[arg(long, default_value_t = 20, value_name = "N")]
        limit: usize,
    },
    /// Print one record and its outcome
    Show {
        /// The start of the record's hash, 4 characters at least
        prefix: String,
    },
    /// Check every record and the chain, and name the first bad line
    Verify,
}

pub fn run(global: &Global, command: Command) -> Result<(), Exit> {
    let ledger = Ledger::new(Home::from_env().map_err(Exit::Usage)?.witness);
    match command {
        Command::List { limit } => list(&ledger, limit, global.json),
        Command::Show { prefix } => show(&ledger, &prefix, global.json),
        Command::Verify => verify(&ledger, global.json),
    }
}

fn list(ledger: &Ledger, limit: usize, as_json: bool) -> Result<(), Exit> {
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

fn show(ledger: &Ledger, prefix: &str, as_json: bool) -> Result<(), Exit> {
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

fn verify(ledger: &Ledger, as_json: bool) -> Result<(), Exit> {
    let verification = ledger.verify()?;
    if as_json {
        output::json(&verification)?;
    } else {
        describe(ledger, &verification);
    }
    if verification.ok { Ok(()) } else { Err(Exit::Reported) }
}

fn describe(ledger: &Ledger, Verification { records, unchained, head, first_bad, .. }: &Verification) {
    let dir = ledger.dir();
    match first_bad {
        Some(bad) => {
            output::line(&format!("Damaged: {}, line {}: {}", dir.join(&bad.file).display(), bad.line, bad.problem));
            output::line(&format!("Intact records before that line: {records}"));
        }
        None if *records == 0 => output::line(&format!("No records to verify in {}", dir.display())),
        None => output::line(&format!("Verified: every record in {} is intact ({records} in all)", dir.display())),
    }
    if *unchained > 0 {
        output::line(&format!("Of these, unchained and so checked by their own hash alone: {unchained}"));
    }
    if let Some(head) = head {
        output::line(&format!("Last verified link: seq {}, {}", head.seq, head.sha256));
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
