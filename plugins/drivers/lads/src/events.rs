//! The events that the server has sent on this connection.

use labgate_sdk::driver::{Link, Result};
use labgate_sdk::opcua;
use serde_json::{Value, json};

use crate::page::{MAX_BYTES, fitting};
use crate::tools::RecentEvents;

const DEFAULT_LIMIT: usize = 50;
const BROWSE_NAME: u32 = 3;

pub fn recent(link: &Link, wanted: &RecentEvents) -> Result<Value> {
    let log = opcua::recent_events(link)?;
    let severe: Vec<_> = log.events.iter().rev().filter(|it| Some(it.severity) >= wanted.min_severity).collect();
    let shown = &severe[..severe.len().min(wanted.limit.unwrap_or(DEFAULT_LIMIT))];

    let mut types: Vec<_> = shown.iter().map(|event| (event.event_type.clone(), BROWSE_NAME)).collect();
    types.sort();
    types.dedup();
    // The events are worth having even if their types cannot be named.
    let names = opcua::read(link, &types).unwrap_or_default();
    let type_name = |id: &str| {
        let name = names.get(types.iter().position(|(known, _)| known == id)?)?.value.elements.first()?;
        Some(format!("{:.100}", crate::ua::text_of(name)?.split_once(':')?.1))
    };

    let entries = shown.iter().map(|event| {
        json!({
            "time": event.time,
            "type": type_name(&event.event_type).unwrap_or_else(|| event.event_type.clone()),
            "severity": event.severity,
            "source": if event.source_name.is_empty() { &event.source } else { &event.source_name },
            "message": event.message,
        })
    });
    Ok(json!({ "events": fitting(entries, MAX_BYTES), "total": severe.len(), "known_since": log.since }))
}
