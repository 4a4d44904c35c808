//! What a stop must know of the bench when neither the configuration, the rules nor the ledger can tell it. These are
//! files in `known/`, and whatever cannot be written there is done without.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::config::InstrumentConfig;
use crate::link::port_behind;
use labgate_model::{Dependency, Endpoint, Identity};

const MAX_BYTES: u64 = 4 << 20;
const CHANGED: &str = "changed";
const IDENTITY: &str = "identity";
const REVIEWED: &str = "reviewed.json";
const LEDGER: &str = "ledger.json";
const DEPENDENCIES: &str = "dependencies.json";

#[derive(Clone)]
pub struct Known {
    dir: PathBuf,
}

/// An instrument that labgate has changed, and has not since confirmed as wholly safe.
#[derive(Serialize, Deserialize)]
pub struct Changed {
    pub alias: String,
    pub config: InstrumentConfig,
}

/// What the rules that were last in force said must go safe before what.
#[derive(Default, Serialize, Deserialize)]
pub struct Declared {
    pub configuration_sha256: String,
    pub dependencies: Vec<Dependency>,
}

/// What a service leaves about an instrument for the next one.
#[derive(Clone, Copy)]
pub enum Note {
    /// An MCP client has changed it, and it has `safe_on_disconnect`.
    Attended,
    /// Its channels that are being watched, and the signals read for them.
    Watched,
    /// It has tripped, and is not yet confirmed as safe.
    Tripped,
}

impl Note {
    fn extension(self) -> &'static str {
        match self {
            Self::Attended => "attended",
            Self::Watched => "watched",
            Self::Tripped => "tripped",
        }
    }
}

impl Known {
    pub fn new(home: &Path) -> Self {
        Self { dir: home.join("known") }
    }

    /// Who last answered there.
    pub fn identity(&self, endpoint: &Endpoint) -> Option<Identity> {
        read(&self.path(endpoint, IDENTITY))
    }

    pub fn keep_identity(&self, endpoint: &Endpoint, identity: &Identity) {
        write(&self.path(endpoint, IDENTITY), identity);
    }

    pub fn changed(&self) -> Vec<Changed> {
        let mut files: Vec<PathBuf> = self.dir.read_dir().into_iter().flatten().flatten().map(|it| it.path()).collect();
        files.retain(|file| file.extension().is_some_and(|extension| extension == CHANGED));
        files.sort();
        files.iter().filter_map(|file| read(file)).collect()
    }

    pub fn changed_at(&self, endpoint: &Endpoint) -> Option<Changed> {
        read(&self.changed_file(endpoint))
    }

    pub fn keep_changed(&self, endpoint: &Endpoint, changed: &Changed) {
        write(&self.changed_file(endpoint), changed);
    }

    pub fn forget_changed(&self, endpoint: &Endpoint) {
        for endpoint in port_behind(endpoint).iter().chain([endpoint]) {
            let _ = std::fs::remove_file(self.changed_file(endpoint));
        }
    }

    pub fn changed_file(&self, endpoint: &Endpoint) -> PathBuf {
        self.path(endpoint, CHANGED)
    }

    pub fn has_any(&self, notes: &[Note]) -> bool {
        self.files_of(notes).next().is_some()
    }

    pub fn forget_all(&self, notes: &[Note]) {
        self.files_of(notes).for_each(|file| _ = std::fs::remove_file(file));
    }

    fn files_of(&self, notes: &[Note]) -> impl Iterator<Item = PathBuf> {
        let files = self.dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        files.filter(|file| notes.iter().any(|note| file.extension().is_some_and(|it| it == note.extension())))
    }

    pub fn get<T: DeserializeOwned>(&self, endpoint: &Endpoint, note: Note) -> Option<T> {
        read(&self.path(endpoint, note.extension()))
    }

    /// Since it was last written.
    pub fn age(&self, endpoint: &Endpoint, note: Note) -> std::time::Duration {
        let written = self.path(endpoint, note.extension()).metadata().and_then(|file| file.modified());
        written.ok().and_then(|time| time.elapsed().ok()).unwrap_or_default()
    }

    pub fn keep(&self, endpoint: &Endpoint, note: Note, content: &impl Serialize) {
        write(&self.path(endpoint, note.extension()), content);
    }

    pub fn forget(&self, endpoint: &Endpoint, note: Note) {
        let _ = std::fs::remove_file(self.path(endpoint, note.extension()));
    }

    /// The folder of the ledger that the last service used, if that was not this one.
    pub fn other_ledger(&self, ours: &Path) -> Option<PathBuf> {
        read(&self.dir.join(LEDGER)).filter(|last: &PathBuf| last != ours)
    }

    pub fn keep_ledger(&self, ours: &Path) {
        write(&self.dir.join(LEDGER), &ours);
    }

    /// By name, a hash of each rule with its settings, as the live channels were last held against them.
    pub fn reviewed(&self) -> BTreeMap<String, String> {
        read(&self.dir.join(REVIEWED)).unwrap_or_default()
    }

    pub fn keep_reviewed(&self, rules: &BTreeMap<String, String>) {
        write(&self.dir.join(REVIEWED), rules);
    }

    pub fn declared(&self) -> Declared {
        read(&self.dir.join(DEPENDENCIES)).unwrap_or_default()
    }

    pub fn keep_declared(&self, declared: &Declared) {
        write(&self.dir.join(DEPENDENCIES), declared);
    }

    pub(super) fn last_change_file(&self) -> PathBuf {
        self.dir.join("last-change")
    }

    fn path(&self, endpoint: &Endpoint, kind: &str) -> PathBuf {
        self.dir.join(format!("{}.{kind}", crate::short_hash(endpoint.as_str())))
    }
}

fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&crate::input::read(path, MAX_BYTES).ok()?).ok()
}

fn write(path: &Path, content: &impl Serialize) {
    if let Ok(new) = serde_json::to_vec(content)
        && !std::fs::read(path).is_ok_and(|old| old == new)
    {
        let _ = crate::replace_file(path, &new);
    }
}
