//! Finding the change that an instrument answered with a given id.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::{Error, Ledger, Phase, Record};

impl Ledger {
    /// The hashes of the `accepted` records of the completed changes that hold all of `keys`, and of which a step
    /// returned the text `output` near `time`. It reads back only to the start of that window.
    pub fn changes_that_returned(
        &self,
        keys: &Value,
        output: &str,
        time: Timestamp,
        tolerance: SignedDuration,
    ) -> Result<Vec<String>, Error> {
        let returned_it = |step: &Value| {
            let is_near = timestamp(step.get("time")).is_some_and(|at| at.duration_until(time).abs() <= tolerance);
            is_near
                && items(step.get("outputs")).flat_map(|it| items(it.get("elements"))).any(|it| it["text"] == output)
        };
        let mut found = Vec::new();
        for record in self.newest_first()? {
            let record = record?;
            if timestamp(record.get("timestamp_utc")).is_some_and(|at| at.duration_until(time) > tolerance) {
                break;
            }
            if record.phase() == Some(Phase::Completed)
                && has_keys(&record, keys)
                && items(record.get("steps")).any(returned_it)
            {
                found.extend(record.text("accepted_sha256").map(str::to_owned));
            }
        }
        Ok(found)
    }
}

fn has_keys(record: &Record, keys: &Value) -> bool {
    keys.as_object().into_iter().flatten().all(|(key, wanted)| holds(record.get(key), wanted))
}

/// An object may have more keys than are wanted.
fn holds(value: Option<&Value>, wanted: &Value) -> bool {
    match wanted {
        Value::Object(keys) => keys.iter().all(|(key, wanted)| holds(value.and_then(|it| it.get(key)), wanted)),
        _ => value == Some(wanted),
    }
}

fn items(list: Option<&Value>) -> impl Iterator<Item = &Value> {
    list.and_then(Value::as_array).into_iter().flatten()
}

fn timestamp(value: Option<&Value>) -> Option<Timestamp> {
    value?.as_str()?.parse().ok()
}
