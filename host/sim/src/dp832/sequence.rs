//! The timer and the delayer: a table of steps that plays by itself, over and over.

use std::collections::BTreeMap;
use std::time::Instant;

use serde::Serialize;

use crate::scpi::{Bounds, Error, Reply, Unit};

const MAX_STEPS: f64 = 2048.0;

#[derive(Serialize)]
pub struct Sequence<T> {
    pub on: bool,
    /// How many steps are played.
    groups: f64,
    /// Each step's value and seconds. One that was never written is passed over.
    #[serde(skip)]
    steps: BTreeMap<u32, (T, f64)>,
    #[serde(skip)]
    started: Option<Instant>,
}

impl<T: Copy> Sequence<T> {
    pub fn new() -> Self {
        Self { on: false, groups: 1.0, steps: BTreeMap::new(), started: None }
    }

    pub fn set_groups(&mut self, unit: &Unit) -> Result<Reply, Error> {
        unit.number(&mut self.groups, Bounds { min: 1.0, max: MAX_STEPS, unit: "" })
    }

    /// Stores a step whose number is the unit's first parameter, and whose seconds are the one at `last`.
    pub fn store(&mut self, unit: &Unit, value: T, last: usize) -> Result<Reply, Error> {
        let (mut index, mut seconds) = (0.0, 0.0);
        unit.only(0).number(&mut index, Bounds { min: 0.0, max: MAX_STEPS - 1.0, unit: "" })?;
        unit.skip(last).number(&mut seconds, Bounds { min: 1.0, max: 99999.0, unit: "S" })?;
        self.steps.insert(index as u32, (value, seconds));
        Ok(None)
    }

    /// The value that is due now. It plays while it is on and `may_play`.
    pub fn due(&mut self, may_play: bool) -> Option<T> {
        if !(self.on && may_play) {
            self.started = None;
            return None;
        }
        let played = self.steps.range(..self.groups as u32).map(|(_, step)| *step);
        let cycle: f64 = played.clone().map(|(_, seconds)| seconds).sum();
        let mut left = self.started.get_or_insert_with(Instant::now).elapsed().as_secs_f64() % cycle;
        for (value, seconds) in played {
            left -= seconds;
            if left < 0.0 {
                return Some(value);
            }
        }
        None
    }
}
