//! What a simulator was sent.

use std::collections::VecDeque;

use serde::Serialize;

/// A demo may run for days, so only the latest messages are kept.
const KEPT: usize = 100_000;

#[derive(Debug, Clone, Default, Serialize)]
pub struct Journal {
    received: VecDeque<String>,
    /// Those that tried to set something. A rejected or idle attempt counts: the gate still let it through.
    changes: VecDeque<String>,
    /// How many were ever accepted; for OPC UA, how many log-ins.
    connections: u64,
}

impl Journal {
    pub fn connected(&mut self) {
        self.connections += 1;
    }

    pub fn record(&mut self, message: &str, is_change: bool) {
        keep(&mut self.received, message);
        if is_change {
            keep(&mut self.changes, message);
        }
    }
}

fn keep(list: &mut VecDeque<String>, message: &str) {
    if list.len() == KEPT {
        list.pop_front();
    }
    list.push_back(message.to_owned());
}
