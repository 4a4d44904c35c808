//! Finding the change that an instrument answered with a given id.

use jiff::{SignedDuration, Timestamp};
use labgate_model::Object;
use labgate_model::event::{Event, RecordedStep};
use labgate_model::opcua::Scalar;
use serde_json::Value;

use super::{Error, Ledger, Phase};

impl Ledger {
    /// The hashes of the `accepted` records of the completed changes that have the address, the identity and all the
    /// labels of `like`, and of which a step returned the text `output` near `time`. It reads back only to the start
    /// of that window.
    pub fn changes_that_returned(
        &self,
        like: &Event,
        output: &str,
        time: Timestamp,
        tolerance: SignedDuration,
    ) -> Result<Vec<String>, Error> {
        let returned_it = |step: &RecordedStep| {
            let mut elements = step.outputs.iter().flat_map(|variant| &variant.elements);
            step.time.is_some_and(|at| at.duration_until(time).abs() <= tolerance)
                && elements.any(|element| matches!(element, Scalar::Text(text) if text == output))
        };
        let mut found = Vec::new();
        for record in self.newest_first()? {
            let event = record?.event();
            if event.time.is_some_and(|at| at.duration_until(time) > tolerance) {
                break;
            }
            if event.phase == Some(Phase::Completed) && is_like(&event, like) && event.steps().iter().any(returned_it) {
                found.extend(event.accepted_sha256);
            }
        }
        Ok(found)
    }
}

fn is_like(event: &Event, like: &Event) -> bool {
    let labels = [
        (&event.device_browse_name, &like.device_browse_name),
        (&event.unit_browse_name, &like.unit_browse_name),
        (&event.template_name, &like.template_name),
        (&event.sample_context, &like.sample_context),
    ];
    event.address == like.address
        && event.identity == like.identity
        && labels.into_iter().all(|(label, wanted)| wanted.iter().all(|wanted| holds(label.as_ref(), wanted)))
        && like.labels.iter().all(|wanted| holds_all(event.labels.as_ref(), wanted))
}

fn holds(value: Option<&Value>, wanted: &Value) -> bool {
    match wanted {
        Value::Object(wanted) => holds_all(value.and_then(Value::as_object), wanted),
        _ => value.unwrap_or(&Value::Null) == wanted,
    }
}

/// An object may have more keys than are wanted.
fn holds_all(keys: Option<&Object>, wanted: &Object) -> bool {
    wanted.iter().all(|(key, wanted)| holds(keys.and_then(|keys| keys.get(key)), wanted))
}
