//! Storing the records of a session that have been judged, and witnessing that.

use std::collections::BTreeMap;

use labgate_model::event::{Event, Phase, Rejection, Saved};
use labgate_model::{Decision, Failure, Verdict};
use serde::Serialize;
use serde_json::{Value, json};

use super::about::About;
use super::judge;
use super::record::Record;
use crate::artifacts::{Batch, Folders};
use crate::bench::Bench;
use crate::records::RecordWriter;

pub const OPERATION: &str = "import_external_session";
/// How much room a list may take in the result, and in the ledger. The artifacts always hold everything.
const LISTED_BYTES: usize = 9_000;
const WITNESSED_BYTES: usize = 256 << 10;

/// A line of the artifact that holds the rejected records.
#[derive(Serialize)]
struct Rejected<'a> {
    #[serde(flatten)]
    rejection: &'a Rejection,
    record: &'a Value,
}

/// The result of an import, and the keys of its ledger record.
#[derive(Serialize)]
pub struct Summary {
    /// Whether any record was stored.
    pub ok: bool,
    pub session_id: Option<String>,
    pub records_accepted: usize,
    pub records_rejected: usize,
    /// Accepted, with a command that no driver could read.
    pub records_unchecked: usize,
    pub rejections: Vec<Rejection>,
    /// On the accepted records, each once, with `records` and `first_index` in its detail.
    pub verdicts: Vec<Verdict>,
    pub artifact: Option<Saved>,
    pub rejected_artifact: Option<Saved>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub witness_hash: Option<String>,
}

/// Who imports what.
pub struct Import<'a> {
    /// The one that judged the records.
    pub bench: &'a Bench,
    pub writer: &'a RecordWriter,
    pub artifacts: &'a Folders,
    pub about: &'a About,
}

impl Import<'_> {
    /// Stores the records as `judge` has sorted them. If that cannot be witnessed, nothing is kept.
    pub async fn store(&self, records: &[Record], verdicts: Vec<Vec<Verdict>>) -> Result<Summary, Failure> {
        let batch = Batch::new(self.artifacts.clone());
        let stored = async {
            let mut summary = sort(&batch, records, verdicts)?;
            summary.witness_hash = Some(self.witness(&mut summary).await?);
            Ok::<_, String>(summary)
        };
        let mut summary = stored.await.map_err(|why| {
            batch.take_saved().iter().for_each(|saved| _ = std::fs::remove_file(&saved.path));
            Failure::new(format!("nothing was imported: {why}"))
        })?;
        shorten(&mut summary.rejections, LISTED_BYTES);
        shorten(&mut summary.verdicts, LISTED_BYTES);
        Ok(summary)
    }

    async fn witness(&self, summary: &mut Summary) -> Result<String, String> {
        shorten(&mut summary.rejections, WITNESSED_BYTES);
        shorten(&mut summary.verdicts, WITNESSED_BYTES);
        let event = Event {
            params: json!(self.about),
            session_id: summary.session_id.clone(),
            records_accepted: Some(summary.records_accepted),
            records_rejected: Some(summary.records_rejected),
            records_unchecked: Some(summary.records_unchecked),
            rejections: Some(summary.rejections.clone()),
            verdicts: Some(summary.verdicts.clone()),
            artifacts: Some(summary.artifact.iter().chain(&summary.rejected_artifact).cloned().collect()),
            hashes: Some(self.bench.hashes(None)),
            ..self.writer.event(OPERATION)
        };
        let receipt = self.writer.record(Phase::Imported, event).await;
        receipt.map(|receipt| receipt.sha256).map_err(|error| format!("the ledger cannot be written: {error}"))
    }
}

/// Writes the accepted records into one artifact, and the rejected ones with their verdicts into another.
fn sort(batch: &Batch, records: &[Record], verdicts: Vec<Vec<Verdict>>) -> Result<Summary, String> {
    let mut accepted = String::new();
    let mut rejected = String::new();
    let mut rejections = Vec::new();
    let mut warnings: BTreeMap<(String, String), (Verdict, usize, usize)> = BTreeMap::new();
    for (index, (record, mut verdicts)) in records.iter().zip(verdicts).enumerate() {
        if verdicts.first().is_some_and(|verdict| verdict.decision > Decision::Warn) {
            let rejection = Rejection { index, line: record.line, verdict: verdicts.swap_remove(0) };
            let line = Rejected { rejection: &rejection, record: &record.json };
            let line = serde_json::to_string(&line).map_err(|error| error.to_string())?;
            rejected += &format!("{line}\n");
            rejections.push(rejection);
            continue;
        }
        accepted += &format!("{}\n", record.json);
        for verdict in verdicts {
            warnings.entry((verdict.rule_id.clone(), verdict.reason.clone())).or_insert((verdict, index, 0)).2 += 1;
        }
    }
    let save = |name: &str, lines: &str| -> Result<Option<Saved>, String> {
        if lines.is_empty() {
            return Ok(None);
        }
        let id = batch.create("imports", name)?;
        batch.write(id, lines.as_bytes())?;
        batch.finish(id).map(Some)
    };
    let artifact = save("records.jsonl", &accepted)?;
    let rejected_artifact = save("rejected.jsonl", &rejected)?;
    let mut warnings: Vec<_> = warnings.into_values().collect();
    warnings.sort_by_key(|(verdict, first, _)| (verdict.rule_id != judge::NOT_CHECKED, *first));
    let unchecked =
        warnings.iter().filter(|(verdict, ..)| verdict.rule.is_none() && verdict.rule_id == judge::NOT_CHECKED);
    let records_unchecked = unchecked.map(|(.., count)| count).sum();
    let mut verdicts: Vec<Verdict> = warnings.into_iter().map(counted).collect();
    if verdicts.is_empty() && artifact.is_some() {
        verdicts.push(Verdict::no_rule_matched());
    }
    Ok(Summary {
        ok: artifact.is_some(),
        session_id: artifact.as_ref().map(session_id),
        records_accepted: records.len() - rejections.len(),
        records_rejected: rejections.len(),
        records_unchecked,
        rejections,
        verdicts,
        artifact,
        rejected_artifact,
        witness_hash: None,
    })
}

fn counted((mut verdict, first, count): (Verdict, usize, usize)) -> Verdict {
    verdict.detail.extend([("first_index".into(), Value::from(first)), ("records".into(), Value::from(count))]);
    verdict
}

/// The start of an artifact's name is unique, and leads from the id to the file.
fn session_id(artifact: &Saved) -> String {
    let name = std::path::Path::new(&artifact.path).file_name().unwrap_or_default().to_string_lossy();
    format!("ext-{}", name.trim_end_matches("-records.jsonl"))
}

/// Keeps as many of the first items as fit.
fn shorten(list: &mut Vec<impl Serialize>, bytes: usize) {
    let mut used = 0;
    let fitting = list.iter().take_while(|item| {
        used += json!(item).to_string().len() + 1;
        used <= bytes
    });
    list.truncate(fitting.count());
}
