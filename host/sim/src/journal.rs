//! What a simulator was sent.

use std::collections::VecDeque;
use std::time::UNIX_EPOCH;

use serde::Serialize;

/// A demo may run for days, so only the latest messages are kept.
const KEPT: usize = 100_000;

#[derive(Debug, Clone, Default, Serialize)]
pub struct Journal {
    received: VecDeque<String>,
    /// Those that tried to set something. A rejected or idle attempt counts: the gate still let it through.
    pub changes: VecDeque<String>,
    /// When each of those came, in seconds since 1970.
    change_times: VecDeque<f64>,
    /// How many were ever accepted; for OPC UA, how many log-ins.
    connections: u64,
}

impl Journal {
    pub fn connected(&mut self) {
        self.connections += 1;
    }

    pub fn record(&mut self, message: &str, is_change: bool) {
        keep(&mut self.received, message.to_owned());
        if is_change {
            keep(&mut self.changes, message.to_owned());
            keep(&mut self.change_times, UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64());
        }
    }
}

fn keep<T>(list: &mut VecDeque<T>, item: T) {
    if list.len() == KEPT {
        list.pop_front();
    }
    list.push_back(item);
}
