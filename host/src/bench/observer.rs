//! Answering the rules' questions from the instruments themselves.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::Mutex;

use super::{Bench, Session};
use crate::gate::Judgement;
use crate::plan::{Effect, Failure, Observation, Step};
use crate::plugin::Observer;

/// Short, because the holder may be waiting for a lease of ours.
const PATIENCE: Duration = Duration::from_millis(700);

/// The leases of one plan: its own instrument's, and that of each instrument that a rule has read.
pub struct Held {
    bench: Arc<Bench>,
    pub own: Arc<Session>,
    others: Mutex<Vec<Arc<Session>>>,
    contended: AtomicBool,
}

impl Held {
    pub fn new(bench: Arc<Bench>, own: Arc<Session>) -> Arc<Self> {
        Arc::new(Self { bench, own, others: Mutex::default(), contended: AtomicBool::new(false) })
    }

    /// Frees the other instruments.
    pub fn into_own(self: Arc<Self>) -> Arc<Session> {
        self.own.clone()
    }

    /// Whether a rule went without a value only because another call had the instrument.
    pub fn was_contended(&self) -> bool {
        self.contended.load(Ordering::Relaxed)
    }

    async fn session(&self, alias: &str) -> Result<Arc<Session>, Failure> {
        let mut others = self.others.lock().await;
        if let Some(held) = others.iter().chain([&self.own]).find(|held| held.instrument.alias == alias) {
            return Ok(held.clone());
        }
        let instrument =
            self.bench.instruments.get(alias).ok_or_else(|| Failure::new("no such instrument is configured"))?;
        let Some(session) = Session::lease(instrument, PATIENCE, &self.own.interrupt).await? else {
            self.contended.store(true, Ordering::Relaxed);
            return Err(Failure::new("another call is using it; try again"));
        };
        session.reconnect().await?;
        others.push(session.clone());
        Ok(session)
    }

    /// Fails if a setting that the verdicts relied on has changed since, other than by the steps already `sent`.
    pub async fn confirm_setpoints(&self, judgement: &Judgement, sent: &[Step]) -> Result<(), Failure> {
        for reading in judgement.readings() {
            let Observation { channel, quantity, value: before, .. } = &reading.observation;
            let session = self.session(&reading.instrument).await?;
            let is_setpoint = session.instrument.profile().quantity(channel, quantity)?.1.settable;
            let sets_it = |effect: &Effect| effect.channel == *channel && effect.quantity == *quantity;
            let was_set = Arc::ptr_eq(&session, &self.own) && sent.iter().flat_map(|step| &step.effects).any(sets_it);
            if !is_setpoint || was_set {
                continue;
            }
            let now = session.observe(channel, quantity).await?;
            if now.value != *before || now.quality != reading.observation.quality {
                return Err(Failure::new(format!(
                    "{quantity} on {channel} of {} went from {before} to {} after the rules had read it",
                    reading.instrument, now.value
                )));
            }
        }
        Ok(())
    }
}

#[async_trait::async_trait]
impl Observer for Held {
    async fn observe(&self, alias: &str, channel: &str, quantity: &str) -> Result<Observation, Failure> {
        let observed = async { self.session(alias).await?.observe(channel, quantity).await };
        observed.await.map_err(|failure| failure.about(alias))
    }
}
