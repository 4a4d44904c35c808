//! The right to talk to one instrument, among the calls of this process and among processes.
//!
//! Between processes it is a lock on a file. A process keeps that lock, and its link, from one call to the next, and
//! gives both up when another process wants them. That one says so by locking a second file, the queue, while it waits.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use sha2::{Digest, Sha256};
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::{Instant, sleep, timeout};

use crate::link::{Address, Link};
use crate::plan::Failure;
use crate::plan::scpi::Table;

const POLL: Duration = Duration::from_millis(10);
/// An idle SCPI link is closed after this long, so that other software can use the instrument.
const IDLE: Duration = Duration::from_secs(30);

pub struct Connection {
    pub link: Link,
    /// The commands of the model that answered.
    pub table: Arc<Table>,
    pub id: u64,
    /// Whether the driver has identified the instrument.
    pub identified: bool,
    /// Whether the rules' settings have been checked against it.
    pub validated: bool,
}

impl Connection {
    pub fn new(link: Link, table: Arc<Table>) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(1);
        Self { link, table, id: COUNT.fetch_add(1, Ordering::Relaxed), identified: false, validated: false }
    }
}

#[derive(Default)]
pub struct Slot {
    pub connection: Option<Connection>,
    lock: Option<File>,
    last_taken: Option<Instant>,
}

pub type Lease = OwnedMutexGuard<Slot>;

/// Hands out the lease of one instrument.
pub struct Leases {
    path: PathBuf,
    slot: Arc<Mutex<Slot>>,
}

impl Leases {
    pub fn new(dir: &Path, address: &Address) -> Arc<Self> {
        Arc::new(Self { path: dir.join(hex::encode(&Sha256::digest(address.key())[..8])), slot: Arc::default() })
    }

    /// None if it stays busy.
    pub async fn take(self: &Arc<Self>, patience: Duration) -> Result<Option<Lease>, Failure> {
        let taken = timeout(patience, async {
            let mut lease = self.slot.clone().lock_owned().await;
            if lease.lock.is_none() {
                let (queue, lock) = (self.open("queue")?, self.open("lock")?);
                wait_for(&queue).await?;
                wait_for(&lock).await?;
                queue.unlock()?;
                lease.lock = Some(lock);
                tokio::spawn(self.clone().yield_when_wanted(queue));
            }
            lease.last_taken = Some(Instant::now());
            Ok::<_, io::Error>(lease)
        });
        taken.await.ok().transpose().map_err(|error| {
            Failure::new(format!("cannot lock {}: {error}", self.path.with_extension("lock").display()))
        })
    }

    /// Lets other processes in. A link that can share the instrument stays open, unless `disconnect` is set.
    pub async fn release(&self, disconnect: bool) {
        let mut slot = self.slot.lock().await;
        if let Some(connection) = slot.connection.take_if(|connection| disconnect || connection.link.is_exclusive()) {
            connection.link.close().await;
        }
        slot.lock = None;
    }

    async fn yield_when_wanted(self: Arc<Self>, queue: File) {
        loop {
            sleep(POLL).await;
            let is_wanted = queue.try_lock().is_err() || queue.unlock().is_err();
            let is_idle = match self.slot.try_lock() {
                Ok(slot) if slot.lock.is_none() => return,
                Ok(slot) => slot.last_taken.is_none_or(|taken| taken.elapsed() > IDLE),
                Err(_) => false,
            };
            if is_wanted || is_idle {
                return self.release(false).await;
            }
        }
    }

    /// A file that exists is only read, so that leases work on a disk that has become read-only.
    fn open(&self, extension: &str) -> io::Result<File> {
        let path = self.path.with_extension(extension);
        File::open(&path).or_else(|_| {
            path.parent().map(std::fs::create_dir_all).transpose()?;
            File::options().append(true).read(true).create(true).open(&path)
        })
    }
}

async fn wait_for(file: &File) -> io::Result<()> {
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(()),
            Err(TryLockError::WouldBlock) => sleep(POLL / 2).await,
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
}
