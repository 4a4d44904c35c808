//! Times. Instruments often have no time source, so the server's clock may be far from the host's.

use jiff::Timestamp;
use labgate_sdk::driver::{Link, Result};

use crate::ua::Values;

const CURRENT_TIME: &str = "i=2258";

/// One moment on both clocks, in seconds since 1970.
pub struct Clocks {
    pub host: f64,
    /// The host's time if the server does not tell its own.
    pub server: f64,
}

impl Clocks {
    pub fn read(link: &Link) -> Result<Self> {
        let (node, before) = (Some(CURRENT_TIME.to_owned()), link.time());
        let values = Values::read(link, [&node])?;
        let host = before.midpoint(link.time());
        Ok(Self { host, server: values.text(&node).and_then(seconds).unwrap_or(host) })
    }
}

/// Seconds since 1970 of a time in RFC 3339.
pub fn seconds(time: &str) -> Option<f64> {
    time.parse::<Timestamp>().ok().map(|time| time.as_duration().as_secs_f64())
}

/// The span between two times, to the millisecond.
pub fn span(from: f64, to: f64) -> f64 {
    ((to - from) * 1000.0).round() / 1000.0
}
