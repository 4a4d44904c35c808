//! The time that one channel has been on, in memory that does not grow with how often it was switched.

use std::collections::BTreeSet;

use labgate_model::TimeOn;
use serde::{Deserialize, Serialize};

/// Spans are merged while the result is at most this part of its age, so a sum is too high by no more than this part of
/// its window.
const COARSENESS: f64 = 1.0 / 64.0;
const MERGE_EVERY: usize = 1024;

#[derive(Serialize, Deserialize)]
struct Span {
    start: f64,
    end: f64,
    seconds_on: f64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Meter {
    /// The outputs, its own and its parts', that may be on.
    on: BTreeSet<String>,
    since: Option<f64>,
    spans: Vec<Span>,
    unmerged: usize,
}

impl Meter {
    pub fn is_on(&self) -> bool {
        !self.on.is_empty()
    }

    pub fn switch_on(&mut self, output: &str, time: f64) {
        self.on.insert(output.into());
        self.since.get_or_insert(time);
    }

    pub fn switch_off(&mut self, output: &str, end: f64) {
        self.on.remove(output);
        if let Some(start) = self.since.take_if(|_| self.on.is_empty()) {
            self.spans.push(Span { start, end, seconds_on: (end - start).max(0.0) });
            self.unmerged += 1;
        }
        if self.unmerged >= MERGE_EVERY {
            self.unmerged = 0;
            self.spans.dedup_by(|later, earlier| {
                let is_small = (0.0..=(end - later.end) * COARSENESS).contains(&(later.end - earlier.start));
                if is_small {
                    earlier.end = later.end;
                    earlier.seconds_on += later.seconds_on;
                }
                is_small
            });
        }
    }

    pub fn sum(&self, from: f64, now: f64) -> TimeOn {
        let mut sum = TimeOn { since: self.since, ..TimeOn::default() };
        self.spans.iter().for_each(|span| sum.add(span.start, span.end, span.seconds_on, from));
        self.since.iter().for_each(|since| sum.add(*since, now, f64::INFINITY, from));
        sum
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_million_cycles_take_little_room_and_are_never_counted_short() {
        let mut meter = Meter::default();
        for second in (0..1_000_000).map(f64::from) {
            meter.switch_on("CH1", second);
            meter.switch_off("CH1", second + 0.25);
        }
        assert!(meter.spans.len() < 3000, "{}", meter.spans.len());
        for window in [10.0, 3600.0, 86_400.0, 999_000.0] {
            let excess = meter.sum(1e6 - window, 1e6).seconds - window / 4.0;
            assert!((0.0..=window / 60.0).contains(&excess), "{excess} s too much in {window} s");
        }
    }

    #[test]
    fn a_unit_is_on_until_its_last_part_is_off() {
        let mut meter = Meter::default();
        meter.switch_on("unit", 0.0);
        meter.switch_on("unit/heater", 1.0);
        meter.switch_off("unit", 2.0);
        assert_eq!(meter.sum(0.0, 5.0), TimeOn { seconds: 5.0, first: Some(0.0), since: Some(0.0) });
        meter.switch_off("unit/heater", 6.0);
        assert_eq!(meter.sum(2.0, 9.0), TimeOn { seconds: 4.0, first: Some(0.0), since: None });
    }
}
