//! The instruments that one plan holds, and answering the rules' questions from them.
//!
//! If a rule wants an instrument that is busy, the plan gives up all that it holds, and gathers them in the order of
//! their endpoints. So no two plans wait for each other.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::future::select_all;
use labgate_model::{Effect, Failure, Observation, PastValue, Profile, Signal, Step, TimeOn, Value, only_switches_off};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::call::Call;
use super::client::Client;
use super::predicted::PredictedState;
use crate::bench::Bench;
use crate::gate::Judgement;
use crate::instruments::{Instrument, Priority, Session};
use crate::plugin::Observer;

/// Enough for an instrument that is free to say so.
const MOMENT: Duration = Duration::from_millis(50);
/// How long a plan that waits for one instrument keeps others from the changes that want them.
const COURTESY: Duration = Duration::from_millis(500);

pub struct Held {
    client: Arc<Client>,
    bench: Arc<Bench>,
    pub own: Arc<Session>,
    others: Mutex<Vec<Arc<Session>>>,
    /// Those that a rule went without, only because another call had them.
    missed: std::sync::Mutex<Vec<Arc<Instrument>>>,
    predicted: Option<PredictedState>,
    /// Whether a read that failed must not take the next ones down with it.
    is_switch_off: AtomicBool,
}

impl Held {
    pub fn new(call: &Call, own: Arc<Session>, others: Vec<Arc<Session>>) -> Arc<Self> {
        Arc::new(Self {
            client: call.client.clone(),
            bench: call.bench().clone(),
            own,
            others: others.into(),
            missed: Default::default(),
            predicted: call.caller.predicted.clone(),
            is_switch_off: AtomicBool::new(false),
        })
    }

    /// Takes the instruments in their order. After `give_up` it takes only the plan's own.
    pub async fn gather(
        call: &Call,
        own: &Arc<Instrument>,
        others: &[Arc<Instrument>],
        priority: Priority,
        give_up: Instant,
    ) -> Result<Arc<Self>, Failure> {
        let mut wanted: Vec<&Arc<Instrument>> = others.iter().chain([own]).collect();
        wanted.sort_by_key(|instrument| &instrument.endpoint);
        let mut held: Vec<Arc<Session>> = Vec::new();
        while let Some(next) = wanted.get(held.len()) {
            let must_give_way = async {
                sleep(COURTESY).await;
                select_all(held.iter().map(|session| Box::pin(session.wanted()))).await;
            };
            tokio::select! {
                session = call.take(next, priority) => held.push(session?),
                () = must_give_way, if !held.is_empty() => held.clear(),
                () = sleep_until(give_up) => {
                    held.clear();
                    return Ok(Self::new(call, call.take(own, priority).await?, Vec::new()));
                }
            }
        }
        let at = wanted.partition_point(|other| other.endpoint < own.endpoint);
        Ok(Self::new(call, held.remove(at), held))
    }

    pub fn expect(&self, steps: &[Step]) {
        self.is_switch_off.store(only_switches_off(steps), Ordering::Relaxed);
    }

    /// Frees the other instruments.
    pub fn into_own(self: Arc<Self>) -> Arc<Session> {
        self.own.clone()
    }

    /// If a rule went without an instrument, all that the rules have read besides the plan's own.
    pub async fn all_wanted(&self) -> Option<Vec<Arc<Instrument>>> {
        let mut all = Some(crate::lock(&self.missed).clone()).filter(|missed| !missed.is_empty())?;
        all.extend(self.others.lock().await.iter().map(|session| session.instrument.clone()));
        all.sort_by(|a, b| a.endpoint.cmp(&b.endpoint));
        all.dedup_by(|a, b| a.endpoint == b.endpoint);
        Some(all)
    }

    async fn session(&self, alias: &str) -> Result<Arc<Session>, Failure> {
        let mut others = self.others.lock().await;
        if let Some(held) = others.iter().chain([&self.own]).find(|held| held.instrument.alias == alias) {
            if self.is_switch_off.load(Ordering::Relaxed) {
                held.reconnect_or_go_blind().await?;
            } else if !held.has_connected() {
                held.reconnect().await?;
            }
            return Ok(held.clone());
        }
        let instrument =
            self.bench.instruments.get(alias).ok_or_else(|| Failure::new("no such instrument is configured"))?;
        instrument.driver.ready().await?;
        let taking = Session::take(instrument, &self.client.keyring, Priority::Plan, &self.own.interrupt);
        let Ok(session) = timeout(MOMENT, taking).await else {
            crate::lock(&self.missed).push(instrument.clone());
            return Err(Failure::new("another call is using it; try again"));
        };
        let session = session?;
        session.reconnect().await?;
        others.push(session.clone());
        Ok(session)
    }

    /// The instrument, held, and its own names for a channel and a quantity.
    async fn find(&self, signal: &Signal) -> Result<(Arc<Session>, Signal), Failure> {
        let session = self.session(&signal.instrument).await?;
        let profile = session.instrument.profile();
        let (channel, quantity) = profile.quantity(&signal.channel, &signal.quantity)?;
        Ok((session, Signal::new(&signal.instrument, &channel.name, &quantity.name)))
    }

    /// The signal's instrument, once each of its changes has an outcome in the ledger.
    async fn with_whole_past(&self, signal: &Signal) -> Result<Arc<Instrument>, Failure> {
        let (session, _) = self.find(signal).await.map_err(|failure| failure.about(&signal.instrument))?;
        self.client.lab.records.conclude_cut_off_at(&session.instrument.endpoint).await?;
        Ok(session.instrument.clone())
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
    async fn observe(&self, signal: &Signal) -> Result<Observation, Failure> {
        let observed = async {
            let (session, exact) = self.find(signal).await?;
            let profile = session.instrument.profile();
            let (_, quantity) = profile.quantity(&exact.channel, &exact.quantity)?;
            match self.predicted.as_ref().and_then(|state| state.observe(&exact)) {
                Some(predicted) => Ok(predicted),
                None if !quantity.settable && self.predicted.as_ref().is_some_and(|state| state.is_blind) => {
                    Ok(Observation::assumed(&exact.channel, &exact.quantity, Value::Unknown, &quantity.unit))
                }
                None => session.observe(&exact.channel, &exact.quantity).await,
            }
        };
        observed.await.map_err(|failure| failure.about(&signal.instrument))
    }

    async fn history(&self, signal: &Signal, from: f64) -> Result<Vec<PastValue>, Failure> {
        self.client.lab.records.history(self.with_whole_past(signal).await?.place(signal)?, from)
    }

    async fn time_on(&self, output: &Signal, from: f64, now: f64) -> Result<TimeOn, Failure> {
        self.client.lab.records.time_on(self.with_whole_past(output).await?.place(output)?, from, now)
    }

    async fn reach(&self, alias: &str, role: &str) -> Result<Option<Arc<Profile>>, Failure> {
        let has_role = |it: &&Arc<Instrument>| it.manifest.has_role(role) || it.profile().has_role(role);
        let Some(instrument) = self.bench.instruments.get(alias).filter(has_role) else { return Ok(None) };
        let Err(failure) = self.session(alias).await else { return Ok(Some(instrument.profile())) };
        let may_be_live = self
            .client
            .lab
            .records
            .remember(|past| past.history(&instrument.endpoint).is_some_and(|it| it.may_be_live()))?;
        if may_be_live || !crate::lock(&self.missed).is_empty() { Err(failure.about(alias)) } else { Ok(None) }
    }
}
