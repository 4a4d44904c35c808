//! What a rule demands of live channels. `wit/watch.wit` defines the terms.

use serde::{Deserialize, Serialize};

use crate::profile::is_named;
use crate::{Profile, Signal, is_within};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LiveChannel {
    pub instrument: String,
    pub channel: String,
    /// For how many seconds it has been live.
    pub age_s: f64,
    /// How long its instrument's readings take to show a switch-on.
    pub lag_s: f64,
}

impl LiveChannel {
    pub fn output(&self) -> Signal {
        Signal::new(&self.instrument, &self.channel, "output")
    }

    /// Those that a demand on a channel is about.
    pub fn among(live: &[Self], instrument: &Profile, channel: &str) -> Vec<Self> {
        let own = || live.iter().filter(|it| it.instrument == instrument.alias);
        let Some(channels) = &instrument.channels else {
            let named: Vec<Self> = own().filter(|it| is_named(&it.channel, channel)).cloned().collect();
            let may_be_sensor = named.is_empty() && own().all(|it| it.channel.is_empty() || it.channel.contains('/'));
            return if may_be_sensor { own().cloned().collect() } else { named };
        };
        let outputs = || channels.iter().filter(|it| it.has("output")).map(|it| &it.name[..]);
        if outputs().next().is_none() {
            return live.to_vec();
        }
        // A name that fits nothing must not leave the instrument unwatched.
        let name = instrument.channel(channel).map_or("", |it| &it.name);
        let scope = outputs().filter(|outer| is_within(name, outer)).max_by_key(|outer| outer.len());
        own().filter(|it| is_within(&it.channel, scope.unwrap_or_default())).cloned().collect()
    }
}

/// What a demand is known by from one moment to the next.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct DemandKey {
    pub instrument: String,
    pub channel: String,
    pub rule_id: String,
    /// How many before it have the same names.
    pub position: usize,
}

#[derive(Debug, Clone)]
pub struct Demand {
    pub key: DemandKey,
    /// How long a breach must last.
    pub for_s: f64,
    pub guards: Vec<LiveChannel>,
    /// The signals without which it counts as broken.
    pub needed: Vec<Signal>,
    pub tried: Vec<Signal>,
    /// How far back it has looked.
    pub window_s: f64,
    pub breach: Option<String>,
}

impl Demand {
    /// All that must be read for it, the outputs that it guards included.
    pub fn signals(&self) -> impl Iterator<Item = Signal> {
        self.needed.iter().chain(&self.tried).cloned().chain(self.guards.iter().map(LiveChannel::output))
    }
}
