//! What the bench gives a simulator that is starting.

use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::circuit::Rail;
use crate::trace::Trace;

/// A simulator's place on the bench.
pub struct Site {
    pub listener: TcpListener,
    pub serial: String,
    pub trace: Trace,
    pub stop: CancellationToken,
}

/// What a load or a probe is wired to.
#[derive(Clone)]
pub struct Lead {
    pub rail: Rail,
    /// For the instrument's description.
    pub from: &'static str,
}
