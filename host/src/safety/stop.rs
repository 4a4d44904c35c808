//! The emergency stop.

use std::sync::Arc;

use labgate_model::Endpoint;
use labgate_model::event::{Event, Phase, SafeStatus};

use super::latch::Latch;
use super::precedence::Wiring;
use super::safe::Report;
use super::shutdown::{Entry, Shutdown};
use super::stopped::Stopped;
use crate::instruments::{Instrument, Keyring};
use crate::records::RecordWriter;

const OPERATION: &str = "emergency_stop";

/// What the latch is set for.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Reach {
    /// The instruments of one alias.
    #[default]
    Named,
    /// All instruments, known or not.
    All,
    /// The same, and whoever asked has set it. Setting it again could undo a reset.
    AllLatched,
}

/// What an emergency stop is for.
#[derive(Default)]
pub struct Targets {
    pub instruments: Vec<Arc<Instrument>>,
    /// The aliases that could not be set up, and why.
    pub unusable: Vec<(String, String)>,
    /// The endpoints that are among them only because labgate has changed them.
    pub remembered: Vec<Endpoint>,
    pub reach: Reach,
    pub wiring: Wiring,
}

impl Targets {
    pub fn is_empty(&self) -> bool {
        self.instruments.is_empty() && self.unusable.is_empty()
    }

    /// Unless its endpoint is among them.
    pub fn push(&mut self, instrument: Arc<Instrument>) -> bool {
        let is_new = self.instruments.iter().all(|known| known.endpoint != instrument.endpoint);
        self.instruments.extend(is_new.then_some(instrument));
        is_new
    }
}

/// Sets the latch, makes the instruments safe, and records that if it can.
pub async fn emergency_stop(latch: &Latch, writer: &RecordWriter, keyring: &Arc<Keyring>, targets: Targets) -> Stopped {
    let Targets { instruments, unusable, remembered, reach, wiring } = targets;
    let latched = match (reach, &instruments[..]) {
        (Reach::AllLatched, _) => Ok(()),
        (Reach::Named, [only]) => latch.set(Some(&only.endpoint)),
        _ => latch.set(None),
    };
    latch.announce();
    let (exempt, others): (Vec<_>, _) = instruments.into_iter().partition(|it| it.config.exempt_from_stop);
    let mut entries = Shutdown::new(writer, keyring, OPERATION, wiring).of_instruments(&others).await;
    for former in others.iter().filter(|it| remembered.contains(&it.endpoint)) {
        let own = entries.iter_mut().filter(|entry| entry.instrument == former.alias);
        for error in own.filter_map(|entry| entry.report.error.as_mut()) {
            let file = former.pool.known.changed_file(&former.endpoint);
            *error += &format!(". labgate changed it earlier; if it is gone for good, delete {}", file.display());
        }
    }
    let untouched = |instrument, status, error| Entry { instrument, report: Report::untouched(status, error) };
    entries.extend(exempt.iter().map(|it| untouched(it.alias.clone(), SafeStatus::Exempt, None)));
    entries.extend(unusable.into_iter().map(|(alias, why)| untouched(alias, SafeStatus::Unconfirmed, Some(why))));
    tokio::task::block_in_place(|| latch.sync());
    let stopped = Stopped::of(entries, reach != Reach::Named);
    let event = Event {
        instruments: Some(stopped.instruments.iter().map(Entry::summary).collect()),
        simulated: !others.is_empty() && others.iter().all(|it| it.profile().identity.is_simulated()),
        error: stopped.error.clone(),
        ..writer.event(OPERATION)
    };
    let recorded = writer.record_in_time(Phase::Stopped, event).await;
    Stopped {
        latch_error: latched.err(),
        witness_error: recorded.clone().err(),
        witness_hash: recorded.ok().map(|receipt| receipt.sha256),
        ..stopped
    }
}
