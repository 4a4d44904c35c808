//! Readings that lag behind a change. Nobody has told labgate the wiring, so a change to any instrument that has energy
//! may move what any other one measures.

use std::time::{Duration, Instant};

use labgate_model::{Effect, Object};
use serde_json::{Value, json};

use super::instrument::Instrument;

impl Instrument {
    /// How long its readings take to follow a change.
    pub fn settling(&self) -> Duration {
        Duration::from_millis(self.model().map_or(0, |model| model.settling_ms).into())
    }

    /// Notes that steps with these effects have just been sent.
    pub fn note_change<'a>(&self, effects: impl IntoIterator<Item = &'a Effect>) {
        if self.profile().energy || !self.settling().is_zero() {
            let may_switch_on = effects.into_iter().any(|effect| !effect.is_set() && effect.energises());
            let late = self.model().filter(|_| may_switch_on).map_or(0, |model| model.switch_on_ms);
            self.pool.last_change.note(Duration::from_millis(late.into()));
        }
    }

    /// How long it is until its readings show the bench's last change. None if they do already.
    pub fn unsettled_for(&self) -> Option<Duration> {
        let settled = self.pool.last_change.get()? + Duration::from_millis(self.model()?.settling_ms.into());
        settled.checked_duration_since(Instant::now())
    }

    pub async fn wait_until_settled(&self) {
        if let Some(left) = self.unsettled_for() {
            tokio::time::sleep(left).await;
        }
    }

    /// Marks the readings in a result that were taken too early: each object that is called `measured`, or by the name
    /// of a measured quantity.
    pub fn mark_unsettled(&self, result: &mut Object) {
        let profile = self.profile();
        let quantities = profile.channels.iter().flatten().flat_map(|channel| &channel.quantities);
        let names: Vec<&str> =
            quantities.filter(|it| !it.settable).map(|it| &it.name[..]).chain(["measured"]).collect();
        mark(result, &names);
    }
}

fn mark(result: &mut Object, names: &[&str]) {
    for (key, value) in result {
        let Value::Object(inner) = value else { continue };
        if !names.contains(&key.as_str()) {
            mark(inner, names);
            continue;
        }
        if inner.get("quality").is_none_or(|quality| quality == "good") {
            inner.insert("quality".into(), "uncertain".into());
        }
        if let Value::Array(warnings) = inner.entry("warnings").or_insert_with(|| json!([])) {
            warnings.push("this may be from before the change; call a measuring tool for a settled reading".into());
        }
    }
}
