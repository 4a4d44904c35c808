//! Readings that lag behind a change. Nobody has told labgate the wiring, so a change to any instrument that has energy
//! may move what any other one measures.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use serde_json::{Value, json};

use super::Instrument;
use crate::plugin::manifest::MAX_LAG_MS;
use labgate_model::{Effect, Object};

/// When the bench's last change took effect, or will, in milliseconds of Unix time. A file shares it among instruments
/// and processes. If that cannot be written, an instrument still knows of its own changes.
pub struct LastChange {
    file: PathBuf,
    own: AtomicI64,
}

impl LastChange {
    pub fn new(home: &Path) -> Self {
        Self { file: home.join("leases").join("last-change"), own: AtomicI64::new(0) }
    }

    /// A time further ahead than any switch-on takes was noted before the clock was set back.
    fn get(&self) -> i64 {
        let mut bytes = [0; 8];
        let _ = File::open(&self.file).and_then(|mut file| file.read_exact(&mut bytes));
        let noted = [i64::from_be_bytes(bytes), self.own.load(Ordering::Relaxed)];
        noted.into_iter().filter(|time| *time <= now() + i64::from(MAX_LAG_MS)).fold(0, i64::max)
    }

    /// The file is overwritten in place, so that no reader finds it empty.
    fn advance_to(&self, time: i64) {
        let time = time.max(self.get());
        self.own.store(time, Ordering::Relaxed);
        let opened = File::options().write(true).create(true).truncate(false).open(&self.file);
        let _ = opened.and_then(|mut file| file.write_all(&time.to_be_bytes()));
    }
}

fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

impl Instrument {
    /// How long its readings take to follow a change.
    pub(super) fn settling(&self) -> Duration {
        Duration::from_millis(self.model().map_or(0, |model| model.settling_ms).into())
    }

    /// Notes that steps with these effects have just been sent.
    pub(super) fn note_change<'a>(&self, effects: impl IntoIterator<Item = &'a Effect>) {
        if self.profile().energy || !self.settling().is_zero() {
            let may_switch_on = effects.into_iter().any(|effect| effect.kind != "set" && effect.energises());
            let late = self.model().filter(|_| may_switch_on).map_or(0, |model| model.switch_on_ms);
            self.last_change.advance_to(now() + i64::from(late));
        }
    }

    /// How long it is until its readings show the bench's last change. None if they do already.
    pub(super) fn unsettled_for(&self) -> Option<Duration> {
        let settling = i64::from(self.model()?.settling_ms);
        let left = u64::try_from(self.last_change.get() + settling - now()).ok()?;
        (left > 0).then(|| Duration::from_millis(left))
    }

    pub(super) async fn wait_until_settled(&self) {
        if let Some(left) = self.unsettled_for() {
            tokio::time::sleep(left).await;
        }
    }

    /// Marks the readings in a result that were taken too early: each object that is called `measured`, or by the name
    /// of a measured quantity.
    pub(super) fn mark_unsettled(&self, result: &mut Object) {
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
