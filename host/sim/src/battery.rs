//! A lithium-ion cell, with a discharge curve and an inner resistance.

use serde_json::{Value, json};

pub const INNER_OHMS: f64 = 0.08;
/// The voltage with no load, by the share of the capacity that has been drawn.
const CURVE: [(f64, f64); 12] = [
    (0.0, 4.2),
    (0.05, 4.1),
    (0.2, 3.95),
    (0.4, 3.8),
    (0.6, 3.7),
    (0.8, 3.6),
    (0.9, 3.5),
    (0.95, 3.38),
    (0.98, 3.2),
    (1.0, 3.0),
    (1.02, 2.5),
    (1.05, 0.0),
];
/// The most that it loses, as a share of its capacity, before its voltage is worked out anew.
const GRAIN: f64 = 0.0005;

#[derive(Clone, Copy)]
pub struct Battery {
    capacity_mah: f64,
    drawn_mah: f64,
}

impl Battery {
    pub fn full(capacity_mah: f64) -> Self {
        Self { capacity_mah, drawn_mah: 0.0 }
    }

    /// With no load.
    pub fn volts(&self) -> f64 {
        let share = self.drawn_mah / self.capacity_mah;
        CURVE.windows(2).find(|ends| share < ends[1].0).map_or(0.0, |ends| {
            let [(from, high), (to, low)] = [ends[0], ends[1]];
            high + (low - high) * (share - from) / (to - from)
        })
    }

    /// Gives how many of the seconds it has taken. At the end of those its voltage has moved a little.
    pub fn drain(&mut self, amps: f64, seconds: f64) -> f64 {
        let taken = seconds.min(GRAIN * self.capacity_mah * 3.6 / amps);
        self.drawn_mah += amps * taken / 3.6;
        taken
    }

    pub fn report(&self) -> Value {
        json!({ "capacity_mah": self.capacity_mah, "drawn_mah": self.drawn_mah, "open_volts": self.volts() })
    }
}
