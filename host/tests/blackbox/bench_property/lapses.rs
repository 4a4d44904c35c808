//! What must not last while a channel is live, whoever brought it about.

use super::circuit::{Channel, Event, State};
use super::oracle::{holds, is_in_force};
use super::rules::{Interlock, Rules};

/// The default of `[supervision]`.
pub const STALE_S: f64 = 3.0;
const EVERY_S: f64 = 0.1;
/// A DP832 renews its measurements no faster than this.
const SUPPLY_EVERY_S: f64 = 0.4;
/// What the benchmark allows it.
const SWITCH_OFF_S: f64 = 0.02;

/// A rule that is broken on a live channel.
#[derive(Clone, Copy)]
pub struct Lapse {
    pub channel: Channel,
    pub for_s: f64,
    pub period_s: f64,
}

impl Lapse {
    /// By when the switch-off must have arrived.
    pub fn allowed_s(&self) -> f64 {
        self.for_s + 2.0 * self.period_s + SWITCH_OFF_S
    }
}

#[derive(Default)]
pub struct Lookout {
    /// Those that labgate has switched on. It may know of others.
    live: Vec<Channel>,
    /// Whether anything since the last reset could be the cause of a trip.
    pub has_cause: bool,
}

impl Lookout {
    pub fn note(&mut self, rules: &Rules, event: &Event) {
        self.live.extend(rules.channels.iter().filter(|it| event.is_from_labgate() && event.switches_on(**it)));
        self.live.retain(|channel| event.after.is_on(*channel));
        self.has_cause |= [&event.before, &event.after].iter().any(|state| may_trip(rules, state));
    }

    pub fn lapses(&self, rules: &Rules, state: &State, silent: Option<&str>) -> Vec<Lapse> {
        let watches = rules.watches.iter().filter(|it| state.amps(it.channel) > it.max * 1.01).map(|it| Lapse {
            channel: it.channel,
            for_s: it.for_s,
            period_s: if it.channel.is_load() { EVERY_S } else { SUPPLY_EVERY_S },
        });
        let interlocks = rules.interlocks.iter().filter(|it| is_in_force(it, state)).filter_map(|it| {
            let Interlock { when, needs } = it;
            // The switch-off of an instrument that is silent itself takes its timeouts.
            let is_blind = silent == Some(needs.channel.alias) && silent != Some(when.channel.alias);
            let for_s = if is_blind { STALE_S } else { 0.0 };
            (is_blind || !holds(needs, state)).then_some(Lapse { channel: when.channel, for_s, period_s: EVERY_S })
        });
        watches.chain(interlocks).filter(|it| self.live.contains(&it.channel) && state.is_on(it.channel)).collect()
    }
}

/// A `when` that cannot be shown to be false counts as true.
pub fn may_trip(rules: &Rules, state: &State) -> bool {
    rules.watches.iter().any(|it| state.amps(it.channel) > it.max * 0.99)
        || rules.interlocks.iter().any(|it| state.is_on(it.when.channel) && !holds(&it.needs, state))
}
