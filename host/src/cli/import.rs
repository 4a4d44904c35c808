//! `labgate import`: the import path, from a file.

use std::path::PathBuf;

use anyhow::Context;
use clap::Args;

use super::global::{Exit, Global};
use super::output;
use crate::offline::import::{self, About, Record, Summary};
use labgate_model::Decision;

#[derive(Args)]
#[command(after_help = examples![
    "labgate import cycler.json",
    "labgate import log.jsonl --source cycler --model PLZ405W",
])]
pub struct Import {
    /// JSON (an object with `source` and `records`, or a list of records) or JSON Lines, of up to 32 MiB
    file: PathBuf,
    /// The software that made the measurements [default: the file's `source`, or else its name]
    #[arg(long)]
    source: Option<String>,
    /// The model for the records that name none
    #[arg(long)]
    model: Option<String>,
}

pub async fn run(global: &Global, options: Import) -> Result<(), Exit> {
    let (about, records) =
        read(&options).with_context(|| format!("nothing was imported from {}", options.file.display()))?;
    let bench = global.bench().await?;
    let verdicts = import::judge(&bench, &records, about.instrument_config.as_ref()).await?;
    let home = bench.home();
    let import =
        import::Import { bench: &bench, writer: &global.writer(home), artifacts: &home.artifacts, about: &about };
    let summary = import.store(&records, verdicts).await?;
    if global.json {
        output::json(&summary)?;
    } else {
        print(&summary);
    }
    if summary.records_rejected == 0 { Ok(()) } else { Err(Exit::Reported) }
}

fn read(Import { file, source, model }: &Import) -> anyhow::Result<(About, Vec<Record>)> {
    let (mut about, records) = import::file::read(file)?;
    about.source = source.clone().unwrap_or(about.source);
    if let Some(model) = model {
        about.instrument_config.get_or_insert_default().insert("model".into(), model.clone().into());
    }
    import::admit(&about, &records)?;
    Ok((about, records))
}

fn print(summary: &Summary) {
    let Summary { records_accepted, records_rejected, rejections, .. } = summary;
    for rejection in rejections {
        let line = rejection.line.map(|line| format!(" (line {line})")).unwrap_or_default();
        output::verdict(&format!("record {}{line}: rejected: ", rejection.index), &rejection.verdict);
    }
    if *records_rejected > rejections.len() {
        output::line(&format!("and {} more rejections", records_rejected - rejections.len()));
    }
    for verdict in &summary.verdicts {
        let lead = match (verdict.decision, verdict.detail.get("first_index"), verdict.detail.get("records")) {
            (Decision::Warn, Some(first), Some(count)) => format!("record {first} ({count} in all): warning: "),
            _ => "accepted records: ".into(),
        };
        output::verdict(&lead, verdict);
    }
    output::line(&format!("{records_accepted} accepted, {records_rejected} rejected"));
    let facts = [
        ("session", summary.session_id.as_ref()),
        ("records", summary.artifact.as_ref().map(|saved| &saved.path)),
        ("rejected", summary.rejected_artifact.as_ref().map(|saved| &saved.path)),
        ("witness", summary.witness_hash.as_ref()),
    ];
    for (name, value) in facts {
        value.iter().for_each(|value| output::line(&format!("{name:9}{value}")));
    }
}
