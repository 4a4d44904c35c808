//! The stop latch. While it is set no change is sent, until the operator resets it.
//!
//! It is an empty file in `stops/`, which needs no block of the disk. Where not even that can be made, a spare file is
//! renamed.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use labgate_model::{Endpoint, Failure};
use tokio::sync::watch;

const ALL: &str = "all.stopped";
const SPARE: &str = "spare";

pub struct Latch {
    dir: PathBuf,
    /// A stop that could not be stored.
    held: AtomicBool,
    stops: watch::Sender<()>,
}

impl Latch {
    pub fn new(home: &Path) -> Self {
        Self { dir: home.join("stops"), held: AtomicBool::new(false), stops: watch::Sender::default() }
    }

    /// Puts the spare in place while there is room for it.
    pub fn prepare(&self) {
        if !self.dir.join(SPARE).exists() {
            let _ = fs::create_dir_all(&self.dir).and_then(|()| File::create(self.dir.join(SPARE)));
        }
    }

    /// Stops one endpoint, or all. After an error it holds for this process only, and for all endpoints.
    pub fn set(&self, endpoint: Option<&Endpoint>) -> Result<(), String> {
        let path = self.path(endpoint);
        let create = || fs::create_dir_all(&self.dir).and_then(|()| File::create(&path)).map(drop);
        let stored = if path.exists() { Ok(()) } else { create() };
        stored.or_else(|error| fs::rename(self.dir.join(SPARE), self.path(None)).map_err(|_| error)).map_err(|error| {
            self.hold();
            format!("the stop holds only while labgate runs, as {} cannot be made: {error}", path.display())
        })
    }

    /// Makes what was set outlast a power cut. A disk can be slow, so this comes after the instruments.
    pub fn sync(&self) {
        let _ = File::open(&self.dir).and_then(|dir| dir.sync_all());
    }

    /// Stops all endpoints for as long as this process lives.
    pub fn hold(&self) {
        self.held.store(true, Ordering::SeqCst);
    }

    pub fn is_held(&self) -> bool {
        self.held.load(Ordering::SeqCst)
    }

    /// Changes at each stop that is [announced](Self::announce).
    pub fn stops(&self) -> watch::Receiver<()> {
        self.stops.subscribe()
    }

    pub fn announce(&self) {
        self.stops.send_replace(());
    }

    /// When the stop of this endpoint alone, or that of all, was stored.
    pub fn since(&self, endpoint: Option<&Endpoint>) -> Option<jiff::Timestamp> {
        self.path(endpoint).metadata().ok()?.modified().ok()?.try_into().ok()
    }

    /// A latch that cannot be read counts as set.
    pub fn check(&self, endpoint: &Endpoint) -> Result<(), Failure> {
        let stopped = |why: &str| Err(Failure::new(why).with("stopped", true));
        match self.path(None).try_exists().and_then(|all| Ok(all || self.path(Some(endpoint)).try_exists()?)) {
            Ok(true) => stopped(
                "an emergency stop is in force. Reading, switching off and emergency_stop still work; other changes \
                 are refused until the operator runs `labgate reset`",
            ),
            Ok(false) if self.is_held() => stopped(
                "an emergency stop is in force until the operator restarts labgate and its clients; emergency_stop still works",
            ),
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

    fn path(&self, endpoint: Option<&Endpoint>) -> PathBuf {
        self.dir
            .join(endpoint.map_or(ALL.into(), |endpoint| format!("{}.stopped", crate::short_hash(endpoint.as_str()))))
    }
}
