//! The stop latch. While it is set no change is sent, by any process with this home, until the operator resets it.
//!
//! It is an empty file in `stops/`, which needs no block of the disk. Where not even that can be made, a spare file is
//! renamed.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use labgate_model::Failure;

const ALL: &str = "all.stopped";
const SPARE: &str = "spare";

pub struct Latch {
    dir: PathBuf,
    /// For this process alone.
    held: AtomicBool,
    set_here: Mutex<Option<Instant>>,
}

impl Latch {
    pub fn new(home: &Path) -> Self {
        Self { dir: home.join("stops"), held: AtomicBool::new(false), set_here: Mutex::default() }
    }

    /// Puts the spare in place while there is room for it.
    pub fn prepare(&self) {
        if !self.dir.join(SPARE).exists() {
            let _ = fs::create_dir_all(&self.dir).and_then(|()| File::create(self.dir.join(SPARE)));
        }
    }

    /// Stops one endpoint, or all. After an error it holds for this process only, and for all endpoints.
    pub fn set(&self, endpoint: Option<&str>) -> Result<(), String> {
        if endpoint.is_none() {
            *crate::lock(&self.set_here) = Some(Instant::now());
        }
        let path = self.path(endpoint);
        let create = || fs::create_dir_all(&self.dir).and_then(|()| File::create(&path)).map(drop);
        let stored = if path.exists() { Ok(()) } else { create() };
        stored.or_else(|error| fs::rename(self.dir.join(SPARE), self.path(None)).map_err(|_| error)).map_err(|error| {
            self.held.store(true, Ordering::SeqCst);
            format!("the stop will not outlast this process, as {} cannot be made: {error}", path.display())
        })
    }

    /// Makes what was set outlast a power cut. A disk can be slow, so this comes after the instruments.
    pub fn sync(&self) {
        let _ = File::open(&self.dir).and_then(|dir| dir.sync_all());
    }

    /// Whether a stop of all endpoints is stored.
    pub fn is_stored_for_all(&self) -> bool {
        self.path(None).exists()
    }

    /// Whether this process has just set that stop itself.
    pub fn was_set_here(&self) -> bool {
        crate::lock(&self.set_here).take().is_some_and(|time| time.elapsed() < Duration::from_secs(1))
    }

    /// A latch that cannot be read counts as set.
    pub fn check(&self, endpoint: &str) -> Result<(), Failure> {
        let stopped = |why: &str| Err(Failure::new(why).with("stopped", true));
        match self.path(None).try_exists().and_then(|all| Ok(all || self.path(Some(endpoint)).try_exists()?)) {
            Ok(true) => stopped(
                "an emergency stop is in force. Reading, switching off and emergency_stop still work; other changes \
                 are refused until the operator runs `labgate reset`",
            ),
            Ok(false) if self.held.load(Ordering::SeqCst) => {
                stopped("an emergency stop is in force until the operator restarts labgate; emergency_stop still works")
            }
            Ok(false) => Ok(()),
            Err(error) => Err(Failure::new(format!(
                "{} cannot be read, so a stop may be in force: {error}. emergency_stop still works",
                self.dir.display()
            ))),
        }
    }

    /// The stops that are stored.
    pub fn stored(&self) -> io::Result<Vec<PathBuf>> {
        if !self.dir.try_exists()? {
            return Ok(Vec::new());
        }
        let mut files = self.dir.read_dir()?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        files.retain(|file| file.extension().is_some_and(|extension| extension == "stopped"));
        Ok(files)
    }

    /// Clears `stops`, and so none that has come since they were listed.
    pub fn reset(&self, stops: &[PathBuf]) -> io::Result<()> {
        stops.iter().try_for_each(fs::remove_file)?;
        self.prepare();
        Ok(())
    }

    fn path(&self, endpoint: Option<&str>) -> PathBuf {
        self.dir.join(endpoint.map_or(ALL.into(), |endpoint| format!("{}.stopped", crate::short_hash(endpoint))))
    }
}
