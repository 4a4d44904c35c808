//! A moment as plain data: a bench, on which each output that holds `true` is live.

use std::cell::RefCell;
use std::rc::Rc;

use super::instrument::NOW;
use super::{Bench, Instrument};
use crate::rule::{LiveChannel, PastValue, Place};
use crate::{Channel, Observation, Quantity, Value, is_within};

/// The bench at one moment.
pub struct Moment {
    bench: Bench,
    age: f64,
    breaches: Rc<RefCell<Vec<String>>>,
}

/// One thing that must be so while a channel is live.
pub struct Demand {
    bench: Bench,
    age: f64,
    breaches: Rc<RefCell<Vec<String>>>,
}

/// For tests only.
impl Moment {
    /// Its channels have been live for an hour.
    pub fn of(instruments: impl Into<Vec<Instrument>>) -> Self {
        Self { bench: Bench::of(instruments), age: 3600.0, breaches: Rc::default() }
    }

    /// They have been live for this many seconds.
    pub fn after(self, age: f64) -> Self {
        Self { age, ..self }
    }

    pub(super) fn take_breaches(&self) -> Vec<String> {
        self.breaches.take()
    }
}

/// As in `wit/watch.wit`.
impl Moment {
    /// Every instrument that the operator has configured.
    pub fn bench(&self) -> Bench {
        self.bench.clone()
    }

    /// In seconds since 1970.
    pub fn time(&self) -> f64 {
        NOW
    }

    /// The channels that are live.
    pub fn live(&self) -> Vec<LiveChannel> {
        let mut live = Vec::new();
        for instrument in self.bench.instruments() {
            let is_on = |it: &Channel| it.has("output") && instrument.observe(&it.name, "output").value == true.into();
            let on = instrument.channels().into_iter().flatten().filter(is_on);
            live.extend(on.map(|it| LiveChannel { instrument: instrument.alias(), channel: it.name }));
        }
        live
    }

    /// None if the channel has no such quantity.
    pub fn quantity(&self, alias: &str, channel: &str, quantity: &str) -> Option<Quantity> {
        let place = Place::find(&self.bench.named(alias).channels()?, channel, quantity).ok()?;
        (!place.is_product).then_some(place.quantity)
    }

    /// Begins a demand on a channel, or gives none if that is not live.
    pub fn demand(&self, alias: &str, channel: &str, _rule_id: &str, _seconds: f64) -> Option<Demand> {
        let channels = self.bench.named(alias).channels()?;
        let name = &Place::find_channel(&channels, channel).ok()?.name;
        let is_meant = |live: &LiveChannel| match Channel::scope_of(&channels, name) {
            Some(scope) => live.instrument == alias && is_within(&live.channel, scope),
            None => true,
        };
        let demand = || Demand { bench: self.bench(), age: self.age, breaches: self.breaches.clone() };
        self.live().iter().any(is_meant).then(demand)
    }
}

/// As in `wit/watch.wit`.
impl Demand {
    /// The seconds since the channel went live.
    pub fn age(&self) -> f64 {
        self.age
    }

    /// The latest reading. The host makes a breach of one that is not of good quality.
    pub fn observe(&self, alias: &str, channel: &str, quantity: &str) -> Observation {
        self.bench.named(alias).observe(channel, quantity)
    }

    /// The same for a signal that the rule can do without.
    pub fn try_observe(&self, alias: &str, channel: &str, quantity: &str) -> Observation {
        self.observe(alias, channel, quantity)
    }

    /// The good readings of the last `seconds`, oldest first. In a test, what it `had`, and then what it holds.
    pub fn recent(&self, alias: &str, channel: &str, quantity: &str, seconds: f64) -> Vec<PastValue> {
        let mut past = self.bench.named(alias).history(channel, quantity, seconds);
        past.push(PastValue { time: NOW, value: self.observe(alias, channel, quantity).trusted(), certain: true });
        past.retain(|it| it.time >= NOW - seconds.min(self.age) && it.value != Value::Unknown);
        past
    }

    /// Says that it is not so at this moment.
    pub fn breach(&self, reason: &str) {
        self.breaches.borrow_mut().push(reason.into());
    }
}
