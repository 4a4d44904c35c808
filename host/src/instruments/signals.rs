//! Getting at an instrument for its signals, however long a call has it.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use labgate_model::Failure;
use tokio::time::{Instant, sleep, timeout};

use super::instrument::Instrument;
use super::keyring::Keyring;
use super::session::{GaveWay, Purpose, Session};
use super::task::{Hold, Priority};

/// How often it looks whether the call that it waits for has opened the link, or a safe state is through.
const LOOK_AGAIN: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, PartialEq)]
pub enum Manner {
    /// Between the messages of any call, if the link is open.
    Passing,
    Holding,
}

impl Session {
    /// Runs `work` on an open link. A safe state has that to itself for its first `courtesy`. An error comes with why
    /// it has stood back, if it has.
    pub async fn for_signals<T>(
        instrument: &Arc<Instrument>,
        keyring: &Arc<Keyring>,
        manner: Manner,
        courtesy: Duration,
        work: impl AsyncFnOnce(Arc<Self>) -> Result<T, Failure>,
    ) -> Result<T, (Failure, Option<GaveWay>)> {
        let passage = &instrument.task.passage;
        while passage.going_safe_since().is_some_and(|since| since.elapsed() < courtesy) {
            sleep(LOOK_AGAIN).await;
        }
        let mut session = Self::new(instrument, keyring, None);
        session.interrupt = passage.interrupt();
        session.purpose = Purpose::Signals { began: Instant::now() };
        let session = Arc::new(session);
        let worked = Box::pin(async {
            if manner == Manner::Holding || !session.join().await? {
                session.hold_or_join(manner).await?;
            }
            let done = work(session.clone()).await?;
            session.vouch().await?;
            passage.unfinished.store(0, Ordering::SeqCst);
            Ok(done)
        });
        let worked = session.interrupt.run_until_cancelled(worked).await;
        let worked = worked.unwrap_or_else(|| Err(session.give_way(GaveWay::ToSafeState)));
        worked.map_err(|failure| (failure, *crate::lock(&session.gave_way)))
    }

    /// Takes up the link that is open, if it is sound.
    async fn join(&self) -> Result<bool, Failure> {
        let mut connections = self.connections().await?;
        let Some(open) = connections.current.as_mut().filter(|it| it.opened_for == self.instrument.id) else {
            return Ok(false);
        };
        self.instrument.task.passage.unfinished.store(open.id, Ordering::SeqCst);
        self.connection_id.store(open.id, Ordering::Relaxed);
        Ok(open.is_sound())
    }

    async fn hold_or_join(self: &Arc<Self>, manner: Manner) -> Result<(), Failure> {
        let mut asked = std::pin::pin!(self.instrument.task.take(Priority::Signal, &self.interrupt));
        let hold: Hold = loop {
            match timeout(LOOK_AGAIN, &mut asked).await {
                Ok(hold) => break hold,
                Err(_) if manner == Manner::Passing && self.join().await? => return Ok(()),
                Err(_) => {}
            }
        };
        *crate::lock(&self.hold) = Some(hold);
        self.reconnect().await
    }
}
