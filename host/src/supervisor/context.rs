//! What all of the supervisor's work needs.

use std::sync::Arc;

use tokio::sync::watch;

use crate::bench::Bench;
use crate::instruments::Keyring;
use crate::pipeline::{Lab, View};
use crate::records::RecordWriter;

#[derive(Clone)]
pub struct Context {
    pub lab: Arc<Lab>,
    pub in_force: watch::Receiver<View>,
    pub keyring: Arc<Keyring>,
}

impl Context {
    pub fn bench(&self) -> Arc<Bench> {
        self.in_force.borrow().bench.clone()
    }

    pub fn writer(&self) -> RecordWriter {
        RecordWriter::new(&self.lab.records, "labgate", self.bench().config.operator.clone())
    }
}
