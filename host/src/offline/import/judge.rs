//! The verdicts on a session's records.

use std::collections::BTreeMap;

use super::record::Record;
use crate::bench::Bench;
use crate::offline::Models;
use labgate_model::text::excerpt;
use labgate_model::{Decision, Failure, Object, Verdict};

const MAX_INSTRUMENTS: usize = 100;
pub const NOT_CHECKED: &str = "command-not-checked";

/// The commands for one instrument, and the index of the record that holds each.
#[derive(Default)]
struct Script<'a> {
    model: String,
    indices: Vec<usize>,
    commands: Vec<&'a str>,
}

/// For each record, what is to be said of it: the strictest first, and nothing if no rule has anything to say.
pub async fn judge(bench: &Bench, records: &[Record], config: Option<&Object>) -> Result<Vec<Vec<Verdict>>, Failure> {
    let mut verdicts = vec![Vec::new(); records.len()];
    let mut scripts: BTreeMap<Vec<String>, Script> = BTreeMap::new();
    // The command of a malformed record was sent all the same, and may have selected a channel.
    for (index, record) in records.iter().enumerate() {
        let Some(command) = record.command() else { continue };
        let Some(source) = record.source(config) else {
            verdicts[index].push(not_checked("neither `instrument` nor `instrument_config` names a model"));
            continue;
        };
        let script = scripts.entry(source.key).or_insert_with(|| Script { model: source.model, ..Script::default() });
        script.indices.push(index);
        script.commands.push(command);
    }
    if scripts.len() > MAX_INSTRUMENTS {
        let count = scripts.len();
        return Err(Failure::new(format!("{count} instruments are more than the limit of {MAX_INSTRUMENTS}")));
    }
    let mut models = Models::new(bench);
    for Script { model, indices, commands } in scripts.into_values() {
        let Some(offline) = models.find(&model).await? else {
            let verdict = not_checked(&format!("no driver knows the model `{}`", excerpt(&model, 60)));
            indices.into_iter().for_each(|index| verdicts[index].push(verdict.clone()));
            continue;
        };
        for (index, finding) in indices.into_iter().zip(offline.check(&commands).await?) {
            verdicts[index].extend(finding.verdicts.into_iter().filter(|verdict| verdict.decision > Decision::Allow));
        }
    }
    for (record, verdicts) in records.iter().zip(&mut verdicts) {
        if let Err(cause) = record.validate() {
            verdicts.insert(0, Verdict::new(Decision::Deny, "malformed-record", cause));
        }
    }
    Ok(verdicts)
}

fn not_checked(why: &str) -> Verdict {
    Verdict::new(Decision::Warn, NOT_CHECKED, format!("`raw.command` was not checked: {why}"))
}
