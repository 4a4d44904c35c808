//! A session as a file: one JSON document, or JSON Lines.

use std::path::Path;

use anyhow::{Context, bail, ensure};
use serde_json::Value;

use super::about::{About, MAX_RECORDS, check_about};
use super::record::Record;
use crate::input::Text;
use crate::input::json::{Budget, Error};
use labgate_model::Object;

const MAX_BYTES: u64 = 32 << 20;
/// The memory that a file may take once it is read. 100,000 records with every optional key fit.
const MAX_TREE_MIB: usize = 640;

/// The file's name is the source, unless the file gives one.
pub fn read(path: &Path) -> anyhow::Result<(About, Vec<Record>)> {
    parse(Text::read(path, MAX_BYTES)?.exact()?, &path.file_name().unwrap_or_default().to_string_lossy())
}

fn parse(text: &str, name: &str) -> anyhow::Result<(About, Vec<Record>)> {
    let mut about = Object::from_iter([("source".into(), name.into())]);
    let records = match Budget::mib(MAX_TREE_MIB).parse(text) {
        Ok(Value::Array(records)) => list(records)?,
        Ok(Value::Object(record)) if is_record(&record) => vec![Value::Object(record).into()],
        Ok(Value::Object(mut session)) => match session.remove("records") {
            Some(Value::Array(records)) => {
                about.extend(session.into_iter().filter(|(_, value)| !value.is_null()));
                list(records)?
            }
            Some(_) => bail!("`records` must be a list"),
            None if is_json_lines(text, name) => lines(text)?,
            None => bail!("it has no `records`"),
        },
        Err(excess @ Error::Large(_)) => return Err(excess.into()),
        _ if is_json_lines(text, name) => lines(text)?,
        Ok(_) => bail!("it must hold an object with `source` and `records`, a list of records, or JSON Lines"),
        Err(Error::Invalid(error)) => return Err(error).context("it is neither JSON nor JSON Lines"),
        Err(excess) => return Err(excess.into()),
    };
    check_about(&about)?;
    Ok((serde_json::from_value(about.into()).context("a key beside `records` is wrong")?, records))
}

/// A damaged document must not be read line by line, as a part of it could then pass for the whole.
fn is_json_lines(text: &str, name: &str) -> bool {
    let first = text.trim_start().lines().next().unwrap_or_default();
    [".jsonl", ".ndjson"].iter().any(|ending| name.to_lowercase().ends_with(ending))
        || Budget::mib(MAX_TREE_MIB)
            .parse::<Object>(first)
            .is_ok_and(|first| is_record(&first) || !first.contains_key("records"))
}

/// A record may have a key `records` of its own.
fn is_record(object: &Object) -> bool {
    object.contains_key("channels") && object.contains_key("values")
}

fn check_count(records: usize) -> anyhow::Result<()> {
    ensure!(records <= MAX_RECORDS, "it has more than the limit of {MAX_RECORDS} records");
    Ok(())
}

fn list(records: Vec<Value>) -> anyhow::Result<Vec<Record>> {
    check_count(records.len())?;
    Ok(records.into_iter().map(Record::from).collect())
}

fn lines(text: &str) -> anyhow::Result<Vec<Record>> {
    let lines = || (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    check_count(lines().count())?;
    let budget = Budget::mib(MAX_TREE_MIB);
    let weigh = |(_, line): (usize, &str)| match budget.spend(line.as_bytes()) {
        Err(excess @ Error::Large(_)) => Err(excess),
        weighed => Ok(weighed),
    };
    let weighed: Vec<_> = lines().map(weigh).collect::<Result<_, _>>()?;
    let record = |((number, line), weighed): ((usize, &str), Result<(), Error>)| match weighed
        .and_then(|()| Ok(serde_json::from_str(line)?))
    {
        Ok(json) => Record { json, line: Some(number), unreadable: None },
        Err(error) => {
            let why = error.to_string().replace(" line 1 ", " ");
            Record { json: line.into(), line: Some(number), unreadable: Some(why) }
        }
    };
    Ok(lines().zip(weighed).map(record).collect())
}
