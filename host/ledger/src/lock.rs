//! The lock file. Each holder opens it afresh, so it keeps threads apart as well as processes.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::Path;
use std::time::{Duration, Instant};

use super::Error;

const NAME: &str = ".lock";
/// A suspended holder must not hang every other process for ever.
const PATIENCE: Duration = Duration::from_secs(30);

/// Held until the file is dropped.
pub fn exclusive(dir: &Path) -> Result<File, Error> {
    let path = dir.join(NAME);
    let open = || File::options().create(true).truncate(false).write(true).open(&path);
    let mut file = open();
    if file.is_err() {
        fs::create_dir_all(dir).map_err(Error::io("create", dir))?;
        file = open();
    }
    wait(file.map_err(Error::io("open", &path))?, &path, File::try_lock)
}

/// Keeps writers out, and writes nothing. Where there is no lock file, nobody is writing.
pub fn shared(dir: &Path) -> Result<Option<File>, Error> {
    let path = dir.join(NAME);
    match File::open(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        file => wait(file.map_err(Error::io("open", &path))?, &path, File::try_lock_shared).map(Some),
    }
}

fn wait(file: File, path: &Path, try_lock: fn(&File) -> Result<(), TryLockError>) -> Result<File, Error> {
    let started = Instant::now();
    while started.elapsed() < PATIENCE {
        match try_lock(&file) {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_micros(250)),
            Err(TryLockError::Error(cause)) => return Err(Error::io("lock", path)(cause)),
        }
    }
    Err(Error::Busy { path: path.to_owned(), seconds: PATIENCE.as_secs() })
}
