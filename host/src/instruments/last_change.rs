//! When the bench's last change took effect, or will.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};

use crate::plugin::manifest::MAX_LAG_MS;

/// A file tells the next service, which may start at once, in milliseconds of Unix time.
pub struct LastChange {
    time: Mutex<Option<Instant>>,
    path: PathBuf,
    file: OnceLock<Option<File>>,
}

impl LastChange {
    pub fn new(path: PathBuf) -> Self {
        let noted = || {
            let noted = Timestamp::from_millisecond(i64::from_be_bytes(*std::fs::read(&path).ok()?.last_chunk()?));
            let ahead = Timestamp::now().duration_until(noted.ok()?);
            // A time further ahead than any switch-on takes was noted before the clock was set back.
            let lag = SignedDuration::from_millis(MAX_LAG_MS.into());
            (Instant::now() + lag.unsigned_abs()).checked_sub((lag - ahead).try_into().ok()?)
        };
        Self { time: Mutex::new(noted()), path, file: OnceLock::new() }
    }

    pub fn get(&self) -> Option<Instant> {
        *crate::lock(&self.time)
    }

    /// Notes a change that takes effect after `lag`.
    pub fn note(&self, lag: Duration) {
        let mut time = crate::lock(&self.time);
        let new = Some(Instant::now() + lag);
        if new > *time {
            *time = new;
            if let Some(mut file) = self.file.get_or_init(|| File::create(&self.path).ok()).as_ref() {
                let bytes = (Timestamp::now() + lag).as_millisecond().to_be_bytes();
                let _ = std::io::Seek::rewind(&mut file).and_then(|()| file.write_all(&bytes));
            }
        }
    }
}
