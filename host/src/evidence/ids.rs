//! Where a record names samples and jobs.

use std::collections::HashSet;

use serde_json::Value;

use labgate_model::event::Event;

/// That of a note, those of a LADS run that was asked for, and those that a device has stored in a result.
pub fn samples(event: &Event) -> Vec<&str> {
    let lists = inside(event, "samples").chain(&event.sample_context);
    let of_runs = lists.filter_map(Value::as_array).flatten().filter_map(|sample| sample["SampleId"].as_str());
    distinct(event.params["sample_id"].as_str().into_iter().chain(of_runs))
}

pub fn jobs(event: &Event) -> Vec<&str> {
    let of_runs = inside(event, "supervisory_job_id").filter_map(Value::as_str);
    distinct(event.job_id.as_deref().into_iter().chain(of_runs))
}

/// The hashes of the changes and jobs that it belongs to.
pub fn causes(event: &Event) -> impl Iterator<Item = &str> {
    let started_by = event.labels.as_ref().and_then(|labels| labels.get("started_by_sha256")?.as_str());
    let set_by = event.params["set_by_sha256"].as_str();
    [event.accepted_sha256.as_deref(), event.begun_sha256.as_deref(), started_by, set_by].into_iter().flatten()
}

fn inside<'a>(event: &'a Event, key: &str) -> impl Iterator<Item = &'a Value> {
    event.params.get(key).into_iter().chain(event.result.as_ref().and_then(|result| result.get(key)))
}

fn distinct<'a>(ids: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = HashSet::new();
    ids.filter(|id| !id.is_empty() && seen.insert(*id)).collect()
}
