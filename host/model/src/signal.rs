//! One quantity of one channel of one instrument.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Profile;
use crate::profile::is_named;

/// The channel and the quantity are spelt as whoever names the signal wrote them.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Signal {
    /// The alias.
    pub instrument: String,
    pub channel: String,
    pub quantity: String,
}

impl Signal {
    pub fn new(instrument: &str, channel: &str, quantity: &str) -> Self {
        Self { instrument: instrument.into(), channel: channel.into(), quantity: quantity.into() }
    }

    /// Whether this is a spelling of `other`. Without the instrument's channels, `other` must be spelt in full.
    pub fn names(&self, other: &Self, instrument: Option<&Profile>) -> bool {
        let full = |it: &Self| Some(&instrument?.quantity(&it.channel, &it.quantity).ok()?.0.name);
        self.instrument == other.instrument
            && self.quantity.eq_ignore_ascii_case(&other.quantity)
            && match full(self).zip(full(other)) {
                Some((own, others)) => own == others,
                None => is_named(&other.channel, &self.channel),
            }
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {} of {}", self.quantity, self.channel, self.instrument)
    }
}
