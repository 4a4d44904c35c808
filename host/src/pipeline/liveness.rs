//! Which channels are live: from when labgate switches one on, or finds it on, until it is read as off.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use labgate_model::{Effect, EffectKind, Endpoint, Value, is_within};
use tokio::sync::watch;
use tokio::time::Instant;

use crate::gate::Judgement;
use crate::instruments::{Arrival, Instrument};

/// An instrument may read as off for this long after it has taken a switch-on.
const ONSET: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub struct Mark {
    pub since: Instant,
    /// Of the last call that switched it on, or found it on.
    pub arrival: Arrival,
    /// When that was sent. None while it is being sent.
    sent: Option<Instant>,
    /// Whether a person has approved its switch-on.
    pub is_approved: bool,
}

/// By channel.
pub type Marks = BTreeMap<(Endpoint, String), Mark>;

/// It tells of a channel that has come or gone.
#[derive(Default)]
pub struct Liveness(pub watch::Sender<Marks>);

/// The channels that a plan may switch on. None of them can be read as off before this is dropped.
pub struct GoingLive<'a> {
    liveness: &'a Liveness,
    /// Each with whether it was off.
    channels: Vec<((Endpoint, String), bool)>,
}

impl Liveness {
    pub fn found_on(&self, instrument: &Instrument, channel: &str) {
        self.found_on_for(instrument, channel, Duration::ZERO);
    }

    pub fn found_on_for(&self, instrument: &Instrument, channel: &str, age: Duration) {
        let now = Instant::now();
        let since = now.checked_sub(age).unwrap_or(now);
        self.0.send_if_modified(|marks| {
            let key = (instrument.endpoint.clone(), channel.into());
            let arrival = Arrival::now();
            let is_new = !marks.contains_key(&key);
            marks.entry(key).or_insert(Mark { since, arrival, sent: Some(now), is_approved: false });
            is_new
        });
    }

    /// Takes in the outputs that the rules have read as on, whatever comes of the plan.
    pub fn note_readings(&self, judgement: &Judgement, instruments: &BTreeMap<String, Arc<Instrument>>) {
        for reading in judgement.readings() {
            let read = &reading.observation;
            if let Some(instrument) = instruments.get(&reading.instrument).filter(|_| read.quantity == "output")
                && read.value == Value::Boolean(true)
            {
                self.found_on(instrument, &read.channel);
            }
        }
    }

    pub fn begin(&self, instrument: &Instrument, plan: &Judgement, arrival: Arrival) -> GoingLive<'_> {
        let profile = instrument.profile();
        let outputs = profile.channels.iter().flatten().filter(|it| it.has("output")).map(|it| &it.name);
        let reaches = |effect: &Effect, output: &str| match effect.kind {
            EffectKind::Set => false,
            EffectKind::Switch => effect.channel == output && effect.energises(),
            _ => is_within(output, &effect.channel),
        };
        let mut channels = Vec::new();
        self.0.send_if_modified(|marks| {
            for output in outputs.filter(|output| plan.effects().any(|effect| reaches(effect, output))) {
                let key = (instrument.endpoint.clone(), output.clone());
                let old = marks.get(&key).filter(|old| !instrument.task.was_switched_off(output, old.arrival));
                let since = old.map_or_else(Instant::now, |old| old.since);
                let is_approved = plan.approval().is_some() || old.is_some_and(|old| old.is_approved);
                channels.push((key.clone(), old.is_none()));
                marks.insert(key, Mark { since, arrival, sent: None, is_approved });
            }
            channels.iter().any(|(_, is_new)| *is_new)
        });
        GoingLive { liveness: self, channels }
    }

    /// Whether a reading that was asked for at `time` can end a channel's life.
    pub fn may_be_off(&self, instrument: &Instrument, channel: &str, time: Instant) -> Option<Ending> {
        let mark = *self.0.borrow().get(&(instrument.endpoint.clone(), channel.into()))?;
        let sent = mark.sent.filter(|sent| *sent < time)?;
        match instrument.task.was_switched_off(channel, mark.arrival) {
            true => Some(Ending::ToldTo),
            false => (sent + ONSET < time).then_some(Ending::ByItself),
        }
    }

    /// Unless it has been switched on again since `time`.
    pub fn end(&self, instrument: &Instrument, channel: &str, time: Instant) {
        self.forget(|(endpoint, name), mark| {
            *endpoint == instrument.endpoint && name == channel && mark.sent.is_some_and(|sent| sent < time)
        });
    }

    pub fn forget(&self, is_meant: impl Fn(&(Endpoint, String), &Mark) -> bool) {
        self.0.send_if_modified(|marks| marks.extract_if(.., |key, mark| is_meant(key, mark)).count() > 0);
    }
}

#[derive(PartialEq)]
pub enum Ending {
    ToldTo,
    ByItself,
}

impl Mark {
    pub fn is_recent(&self) -> bool {
        self.sent.is_none_or(|sent| sent.elapsed() < ONSET)
    }
}

impl Drop for GoingLive<'_> {
    fn drop(&mut self) {
        let now = Instant::now();
        self.liveness.0.send_if_modified(|marks| {
            for (key, is_new) in &self.channels {
                if let Some(mark) = marks.get_mut(key) {
                    mark.sent = Some(now);
                    mark.since = if *is_new { now } else { mark.since };
                }
            }
            self.channels.iter().any(|(_, is_new)| *is_new)
        });
    }
}
