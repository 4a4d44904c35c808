//! The right to talk to one instrument, among the calls of this process and among processes.
//!
//! Between processes it is a lock on a file. A process keeps that lock, and its link, from one call to the next, and
//! gives both up when another process wants them. That one says so by locking a second file, the queue, while it waits.
//! Whoever must make the instrument safe locks a third, which interrupts the holder and holds back all others.

use std::fs::{File, TryLockError};
use std::io;
use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::instrument::AgentsLogin;
use crate::home::Home;
use crate::link::Link;
use labgate_model::Failure;
use labgate_model::scpi::Table;

const POLL: Duration = Duration::from_millis(10);
/// An idle SCPI link is closed after this long, so that other software can use the instrument.
const IDLE: Duration = Duration::from_secs(30);
/// How long a stop waits for a holder that has been told to give way.
const STOP_PATIENCE: Duration = Duration::from_secs(2);

pub struct Connection {
    pub link: Link,
    /// The commands of the model that answered.
    pub table: Arc<Table>,
    pub id: u64,
    /// Whether the driver has identified the instrument.
    pub identified: bool,
    /// The edition of the rules whose settings have been held against this device.
    pub validated: Option<u64>,
    pub login: AgentsLogin,
}

impl Connection {
    pub fn new(link: Link, table: Arc<Table>) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(1);
        Self { link, table, id: COUNT.fetch_add(1, Ordering::Relaxed), identified: false, validated: None, login: None }
    }
}

#[derive(Default)]
pub struct Slot {
    pub connection: Option<Connection>,
    /// The locked file, and the file that a stop locks.
    files: Option<(File, Arc<File>)>,
    last_taken: Option<Instant>,
}

pub struct Lease {
    slot: OwnedMutexGuard<Slot>,
    /// What a stop cancels, for as long as this lives.
    _interrupt: Option<Arc<CancellationToken>>,
    /// Locked, if this is a stop's own lease.
    _stop: Option<File>,
}

impl Deref for Lease {
    type Target = Slot;

    fn deref(&self) -> &Slot {
        &self.slot
    }
}

impl DerefMut for Lease {
    fn deref_mut(&mut self) -> &mut Slot {
        &mut self.slot
    }
}

/// Hands out the lease of one instrument.
pub struct Leases {
    path: PathBuf,
    slot: Arc<Mutex<Slot>>,
    holder: std::sync::Mutex<Weak<CancellationToken>>,
}

impl Leases {
    pub fn new(home: &Home, endpoint: &str) -> Arc<Self> {
        let path = home.root.join("leases").join(crate::short_hash(endpoint));
        Arc::new(Self { path, slot: Arc::default(), holder: Default::default() })
    }

    /// None if it stays busy. A stop that wants it later cancels `interrupt`.
    pub async fn take(
        self: &Arc<Self>,
        patience: Duration,
        interrupt: &CancellationToken,
    ) -> Result<Option<Lease>, Failure> {
        let taken = timeout(patience, async {
            loop {
                let slot = self.lock().await?;
                if !slot.files.as_ref().is_some_and(|(_, stop)| is_locked(stop)) {
                    let interrupt = Arc::new(interrupt.clone());
                    *crate::lock(&self.holder) = Arc::downgrade(&interrupt);
                    return Ok::<_, io::Error>(Lease { slot, _interrupt: Some(interrupt), _stop: None });
                }
                drop(slot);
                let stop = self.open("stop")?;
                while is_locked(&stop) {
                    sleep(POLL).await;
                }
            }
        });
        taken.await.ok().transpose().map_err(|error| {
            Failure::new(format!("cannot lock {}: {error}", self.path.with_extension("lock").display()))
        })
    }

    /// For making the instrument safe. If the holder does not give way, or no file can be locked, it goes without.
    pub async fn seize(self: &Arc<Self>) -> Lease {
        let stop = self.open("stop").ok();
        let taken = timeout(STOP_PATIENCE, async {
            if let Some(stop) = &stop {
                wait_for(stop).await?;
            }
            self.lock().await
        });
        let slot = match taken.await {
            Ok(Ok(slot)) => slot,
            _ => Arc::<Mutex<Slot>>::default().lock_owned().await,
        };
        Lease { slot, _interrupt: None, _stop: stop }
    }

    async fn lock(self: &Arc<Self>) -> io::Result<OwnedMutexGuard<Slot>> {
        let mut slot = self.slot.clone().lock_owned().await;
        if slot.files.is_none() {
            let (queue, lock, stop) = (self.open("queue")?, self.open("lock")?, Arc::new(self.open("stop")?));
            wait_for(&queue).await?;
            wait_for(&lock).await?;
            queue.unlock()?;
            slot.files = Some((lock, stop.clone()));
            let leases = self.clone();
            tokio::spawn(async move {
                tokio::select! {
                    () = leases.yield_when_wanted(&queue, &stop) => {}
                    () = leases.interrupt_for_stops(&stop) => {}
                }
            });
        }
        slot.last_taken = Some(Instant::now());
        Ok(slot)
    }

    /// Lets other processes in. A link that can share the instrument stays open, unless `disconnect` is set.
    pub async fn release(&self, disconnect: bool) {
        let mut slot = self.slot.lock().await;
        if let Some(connection) = slot.connection.take_if(|connection| disconnect || connection.link.is_exclusive()) {
            connection.link.close().await;
        }
        slot.files = None;
    }

    /// Ends when the lock that came with `stop` is given up.
    async fn yield_when_wanted(&self, queue: &File, stop: &Arc<File>) {
        loop {
            sleep(POLL).await;
            let is_idle = match self.slot.try_lock() {
                Ok(slot) if slot.files.as_ref().is_none_or(|(_, own)| !Arc::ptr_eq(own, stop)) => return,
                Ok(slot) => slot.last_taken.is_none_or(|taken| taken.elapsed() > IDLE),
                Err(_) => false,
            };
            if is_idle || is_locked(queue) {
                return self.release(false).await;
            }
        }
    }

    async fn interrupt_for_stops(&self, stop: &File) {
        loop {
            sleep(POLL).await;
            if let Some(holder) = crate::lock(&self.holder).upgrade().filter(|_| is_locked(stop)) {
                holder.cancel();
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

fn is_locked(file: &File) -> bool {
    match file.try_lock_shared() {
        Ok(()) => _ = file.unlock(),
        Err(TryLockError::WouldBlock) => return true,
        Err(TryLockError::Error(_)) => {}
    }
    false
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
