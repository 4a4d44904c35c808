//! What all calls share, for as long as the service lives.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use labgate_ledger::Ledger;
use labgate_model::Endpoint;
use tokio::sync::{Notify, watch};

use super::claims::Claims;
use super::liveness::Liveness;
use crate::home::Home;
use crate::instruments::Instrument;
use crate::records::Records;
use crate::safety::{Approvals, Latch};

#[derive(Clone, Copy, PartialEq)]
pub enum Look {
    /// A call has read it, and there may be many of those.
    UnlessJustDone,
    Now,
}

pub struct Lab {
    pub records: Arc<Records>,
    pub latch: Latch,
    pub approvals: Approvals,
    /// Told when a record has set a deadline.
    pub deadline_set: Notify,
    /// Told when the service may have lost a reason to stay.
    pub duty_ended: Notify,
    pub live: Liveness,
    /// The instruments that may have a channel on of which the supervisor does not know.
    pub read: watch::Sender<BTreeMap<Endpoint, Look>>,
    pub claims: Claims,
    changed: Mutex<BTreeMap<Endpoint, Arc<Instrument>>>,
}

impl Lab {
    pub fn new(home: &Home) -> Arc<Self> {
        let latch = Latch::new(&home.root);
        latch.prepare();
        Arc::new(Self {
            records: Records::new(Ledger::new(home.witness.clone())),
            latch,
            approvals: Approvals::new(&home.root),
            deadline_set: Notify::new(),
            duty_ended: Notify::new(),
            live: Liveness::default(),
            read: watch::Sender::default(),
            claims: Claims::default(),
            changed: Mutex::default(),
        })
    }

    /// Has the supervisor look for live channels.
    pub fn look_at(&self, instrument: &Instrument) {
        self.read.send_modify(|read| _ = read.insert(instrument.endpoint.clone(), Look::Now));
    }

    /// Keeps an instrument within reach, whatever becomes of its client or of the configuration.
    pub fn note_changed(&self, instrument: &Arc<Instrument>) {
        crate::lock(&self.changed).insert(instrument.endpoint.clone(), instrument.clone());
    }

    /// The instrument at an endpoint, as it was last changed.
    pub fn changed_at(&self, endpoint: &Endpoint) -> Option<Arc<Instrument>> {
        crate::lock(&self.changed).get(endpoint).cloned()
    }

    pub fn changed(&self) -> Vec<Arc<Instrument>> {
        crate::lock(&self.changed).values().cloned().collect()
    }
}
