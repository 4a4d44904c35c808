//! Where the records of a LADS instrument name samples and jobs.

use serde_json::Value;

use labgate_ledger::Record;

/// Those of a run that was asked for, and those that a device has stored in a result.
pub fn sample_ids(record: &Record) -> impl Iterator<Item = &str> {
    let lists = inside(record, "samples").chain(record.get("sample_context"));
    lists.filter_map(Value::as_array).flatten().filter_map(|sample| sample["SampleId"].as_str())
}

pub fn job_ids(record: &Record) -> impl Iterator<Item = &str> {
    inside(record, "supervisory_job_id").filter_map(Value::as_str)
}

fn inside<'a>(record: &'a Record, key: &'static str) -> impl Iterator<Item = &'a Value> {
    ["params", "result"].into_iter().filter_map(move |outer| record.get(outer)?.get(key))
}
