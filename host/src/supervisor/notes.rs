//! What is being watched, left in files for the next service in case this one dies.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use labgate_model::{Endpoint, Signal};
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, watch};
use tokio::task::spawn_blocking;
use tokio_util::task::AbortOnDropHandle;

use super::snapshot::SignalStatus;
use crate::instruments::{Instrument, Known, Note};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Watch {
    pub channels: BTreeSet<String>,
    pub signals: BTreeSet<Signal>,
}

pub type Watches = BTreeMap<Endpoint, Watch>;

/// Writes in the background, so that no disk holds up a trip.
pub struct Notes {
    wanted: watch::Sender<Watches>,
    written: watch::Receiver<Watches>,
    _task: AbortOnDropHandle<()>,
}

impl Notes {
    /// `left` is what the files hold.
    pub fn new(known: Known, left: Watches, done: Arc<Notify>) -> Self {
        let (wanted, mut wishes) = watch::channel(left.clone());
        let (progress, written) = watch::channel(left);
        let task = tokio::spawn(async move {
            while wishes.changed().await.is_ok() {
                let old = progress.borrow().clone();
                let new = wishes.borrow_and_update().clone();
                let known = known.clone();
                let written = spawn_blocking(move || {
                    old.keys().filter(|it| !new.contains_key(it)).for_each(|it| known.forget(it, Note::Watched));
                    new.iter().for_each(|(endpoint, watch)| known.keep(endpoint, Note::Watched, watch));
                    new
                });
                progress.send_replace(written.await.unwrap_or_default());
                done.notify_one();
            }
        });
        Self { wanted, written, _task: AbortOnDropHandle::new(task) }
    }

    pub fn keep(&self, watches: Watches) {
        self.wanted.send_if_modified(|old| std::mem::replace(old, watches) != *old);
    }

    pub fn is_written(&self) -> bool {
        *self.wanted.borrow() == *self.written.borrow()
    }

    pub async fn flush(&mut self) {
        let _ = self.written.wait_for(|written| *written == *self.wanted.borrow()).await;
    }
}

/// The signals that a service that has died was reading, and whether it has left a trip unconfirmed.
pub fn signals_left(instruments: &[Arc<Instrument>]) -> (Vec<SignalStatus>, bool) {
    let watches = instruments.iter().filter_map(|it| it.pool.known.get::<Watch>(&it.endpoint, Note::Watched));
    let signals: BTreeSet<Signal> = watches.flat_map(|watch| watch.signals).collect();
    let has_trip = instruments.iter().any(|it| it.pool.known.get::<()>(&it.endpoint, Note::Tripped).is_some());
    (signals.into_iter().map(SignalStatus::unread).collect(), has_trip)
}
