//! Answering the rules' questions from the instruments themselves.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::Mutex;

use super::rehearsal::Rehearsal;
use super::{Bench, Call, Instrument, Session};
use crate::gate::Judgement;
use crate::plugin::Observer;
use labgate_model::{Effect, Failure, Observation, PastValue, Profile, Step, only_switches_off};

/// Short, because the holder may be waiting for a lease of ours.
const PATIENCE: Duration = Duration::from_millis(700);

/// The leases of one plan: its own instrument's, and that of each instrument that a rule has read.
pub struct Held {
    bench: Arc<Bench>,
    pub own: Arc<Session>,
    others: Mutex<Vec<Arc<Session>>>,
    contended: AtomicBool,
    rehearsal: Option<Arc<Rehearsal>>,
    /// Whether a read that failed must not take the next ones down with it.
    is_switch_off: bool,
}

impl Held {
    pub fn new(call: &Call, own: Arc<Session>, steps: &[Step]) -> Arc<Self> {
        Arc::new(Self {
            bench: call.bench.clone(),
            own,
            others: Mutex::default(),
            contended: AtomicBool::new(false),
            rehearsal: call.caller.rehearsal.clone(),
            is_switch_off: only_switches_off(steps),
        })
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
            if self.is_switch_off {
                held.reconnect_or_go_blind().await?;
            }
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

    /// The instrument, held, and its own names for a channel and a quantity.
    async fn find(
        &self,
        alias: &str,
        channel: &str,
        quantity: &str,
    ) -> Result<(Arc<Session>, String, String), Failure> {
        let session = self.session(alias).await?;
        let profile = session.instrument.profile();
        let (channel, quantity) = profile.quantity(channel, quantity)?;
        Ok((session, channel.name.clone(), quantity.name.clone()))
    }

    /// Fails unless all that was read, of any instrument, can be relied on.
    pub async fn vouch(&self) -> Result<(), Failure> {
        for other in self.others.lock().await.iter() {
            other.vouch().await.map_err(|failure| failure.about(&other.instrument.alias))?;
        }
        self.own.vouch().await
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
        let observed = async {
            let (session, channel, quantity) = self.find(alias, channel, quantity).await?;
            match self.rehearsal.as_ref().and_then(|rehearsal| rehearsal.observe(alias, &channel, &quantity)) {
                Some(rehearsed) => Ok(rehearsed),
                None => session.observe(&channel, &quantity).await,
            }
        };
        observed.await.map_err(|failure| failure.about(alias))
    }

    async fn history(&self, alias: &str, channel: &str, quantity: &str, from: f64) -> Result<Vec<PastValue>, Failure> {
        let (session, channel, quantity) = self.find(alias, channel, quantity).await.map_err(|it| it.about(alias))?;
        let endpoint = &session.instrument.endpoint;
        self.bench.close_orphans(endpoint)?;
        let values =
            self.bench.remember(|past| past.history(endpoint).map(|it| it.since(&channel, &quantity, from)))?;
        values.unwrap_or(Ok(Vec::new())).map_err(Failure::new)
    }

    async fn reach(&self, alias: &str, role: &str) -> Result<Option<Arc<Profile>>, Failure> {
        let has_role = |it: &&Arc<Instrument>| it.manifest.has_role(role) || it.profile().has_role(role);
        let Some(instrument) = self.bench.instruments.get(alias).filter(has_role) else { return Ok(None) };
        let Err(failure) = self.session(alias).await else { return Ok(Some(instrument.profile())) };
        let may_be_live =
            self.bench.remember(|past| past.history(&instrument.endpoint).is_some_and(|it| it.may_be_live()))?;
        if may_be_live || self.was_contended() { Err(failure.about(alias)) } else { Ok(None) }
    }
}
