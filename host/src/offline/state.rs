//! What an instrument holds, as far as the commands so far tell.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::plugin::{BenchView, Observer};
use labgate_model::{Effect, EffectKind, Failure, InstrumentState, Observation, PastValue, Profile, Signal, Value};

/// A switch or a mode, as people write it.
pub fn word_value(word: &str) -> Value {
    match &word.to_uppercase()[..] {
        "ON" | "TRUE" => Value::Boolean(true),
        "OFF" | "FALSE" => Value::Boolean(false),
        word => Value::Text(word.into()),
    }
}

#[derive(Clone)]
pub struct State {
    own: Arc<Profile>,
    bench: BenchView,
    values: InstrumentState,
    /// By the exact names.
    past: BTreeMap<Signal, Vec<PastValue>>,
}

impl State {
    pub fn new(own: Arc<Profile>, bench: BenchView) -> Self {
        Self { own, bench, values: InstrumentState::default(), past: BTreeMap::new() }
    }

    pub fn assume(&mut self, channel: &str, quantity: &str, value: Value) -> Result<(), Failure> {
        let (channel, quantity) = self.own.quantity(channel, quantity)?;
        if !quantity.unit.is_empty() && !matches!(value, Value::Number(_) | Value::Unknown) {
            return Err(Failure::new(format!("{} takes a plain number, in {}", quantity.name, quantity.unit)));
        }
        self.values.apply(&Effect::new(EffectKind::Set, &channel.name, &quantity.name, value));
        Ok(())
    }

    /// A quantity took a value earlier. It still holds the newest that is certain.
    pub fn remember(&mut self, channel: &str, quantity: &str, value: PastValue) -> Result<(), Failure> {
        let (channel, quantity) = self.own.quantity(channel, quantity)?;
        let signal = Signal::new(&self.own.alias, &channel.name, &quantity.name);
        let past = self.past.entry(signal.clone()).or_default();
        past.insert(past.partition_point(|other| other.time <= value.time), value);
        let held = past.last().filter(|last| last.certain).map_or(Value::Unknown, |last| last.value.clone());
        self.assume(&signal.channel, &signal.quantity, held)
    }

    pub fn holds_the_same(&self, other: &Self) -> bool {
        self.values == other.values
    }

    pub fn apply(&mut self, effect: &Effect) {
        self.values.apply_or_forget(effect, &self.own);
    }
}

#[async_trait::async_trait]
impl Observer for State {
    async fn observe(&self, Signal { instrument: alias, channel, quantity }: &Signal) -> Result<Observation, Failure> {
        let profile = self.bench.iter().find(|profile| profile.alias == *alias);
        let profile = profile.ok_or_else(|| Failure::new("no such instrument is configured").about(alias))?;
        if profile.channels.is_none() {
            return Ok(Observation::assumed(channel, quantity, Value::Unknown, ""));
        }
        let (channel, quantity) = profile.quantity(channel, quantity).map_err(|failure| failure.about(alias))?;
        let value = self.values.value(&channel.name, &quantity.name).filter(|_| *alias == self.own.alias);
        Ok(Observation::assumed(&channel.name, &quantity.name, value.unwrap_or(Value::Unknown), &quantity.unit))
    }

    async fn history(&self, signal: &Signal, from: f64) -> Result<Vec<PastValue>, Failure> {
        let Observation { channel, quantity, .. } = self.observe(signal).await?;
        let past = self.past.get(&Signal::new(&signal.instrument, &channel, &quantity));
        Ok(PastValue::since(past.cloned().unwrap_or_default(), from))
    }

    async fn reach(&self, _: &str, _: &str) -> Result<Option<Arc<Profile>>, Failure> {
        Ok(None)
    }
}
