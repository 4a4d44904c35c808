//! One acquisition. Its samples are computed when asked for, so deep memory takes no room.

use std::ops::Range;
use std::sync::Arc;

use super::model::Family;
use super::settings::{Channel, Settings};
use super::signal::Wave;

/// How many samples are looked at for one column of the screen.
const LOOKS: usize = 128;

#[derive(Clone)]
pub enum Input {
    Live(Wave),
    Saved(Arc<[f64]>),
}

/// A channel's part of a record, with the settings that it was taken at.
#[derive(Clone)]
pub struct Trace {
    pub input: Input,
    pub channel: Channel,
}

#[derive(Clone, Default)]
pub struct Record {
    /// The time of the first sample, from the trigger.
    pub start: f64,
    pub increment: f64,
    pub points: usize,
    /// The time of the trigger, on the clock of the signals.
    pub trigger: f64,
    pub seed: u64,
    /// None for a channel that was hidden.
    pub traces: Vec<Option<Trace>>,
}

/// Turns volts into codes and back.
#[derive(Clone, Copy)]
pub struct Converter {
    pub increment: f64,
    pub origin: f64,
    pub reference: f64,
    top: f64,
}

/// What the screen shows of a channel.
pub struct Screen {
    /// The first point that has a sample: a stopped record may not reach the edges.
    pub first: usize,
    pub volts: Vec<f64>,
    /// The time of point 0.
    pub left: f64,
    pub increment: f64,
    pub is_clipped: bool,
}

impl Converter {
    /// A DS1000Z has eight bits even where it sends two bytes.
    pub fn new(family: Family, channel: &Channel, is_wide: bool) -> Self {
        let (per_division, reference, top) = match family {
            Family::Ds1000z => (25.0, 127.0, 255.0),
            Family::Dho if is_wide => (7500.0, 32768.0, 65535.0),
            Family::Dho => (7500.0 / 256.0, 128.0, 255.0),
        };
        let increment = channel.scale / per_division;
        Self { increment, origin: (channel.offset / increment).round(), reference, top }
    }

    #[inline(always)]
    pub fn code(&self, volts: f64) -> u16 {
        let code = volts / self.increment + self.origin + self.reference + 0.5;
        (if code > self.top { self.top } else { code }) as u16
    }

    pub fn volts(&self, code: u16) -> f64 {
        (f64::from(code) - self.origin - self.reference) * self.increment
    }

    fn is_at_limit(&self, code: u16) -> bool {
        code == 0 || f64::from(code) == self.top
    }
}

impl Record {
    pub fn trace(&self, index: usize) -> Option<&Trace> {
        self.traces.get(index)?.as_ref()
    }

    #[inline(always)]
    pub fn volts(&self, trace: &Trace, at: usize) -> f64 {
        match &trace.input {
            Input::Live(wave) => {
                wave.volts(self.trigger + self.start + at as f64 * self.increment, self.seed << 32 | at as u64)
            }
            Input::Saved(volts) => volts[at],
        }
    }

    pub fn screen(&self, index: usize, settings: &Settings) -> Option<Screen> {
        let trace = self.trace(index).filter(|_| settings.channels[index].display)?;
        let (family, (left, span)) = (settings.family, settings.window());
        let increment = span / family.screen_points() as f64;
        let place = |point: usize| (left + point as f64 * increment - self.start) / self.increment + 1e-6;
        let is_held = |point: &usize| (0.0..self.points as f64).contains(&place(*point));
        let first = (0..family.screen_points()).find(is_held)?;
        let end = (first..family.screen_points()).rfind(is_held)? + 1;
        let keeps_peaks = family == Family::Ds1000z || settings.acquire.kind == "PEAK";
        let mut volts: Vec<f64> = if keeps_peaks && increment >= 2.0 * self.increment {
            let column = |point| self.peaks(trace, place(point) as usize..(place(point + 2) as usize).min(self.points));
            (first..end).step_by(2).flat_map(column).take(end - first).collect()
        } else {
            (first..end).map(|point| self.between(trace, place(point))).collect()
        };
        let mut is_clipped = false;
        for channel in [&trace.channel, &settings.channels[index]] {
            let converter = Converter::new(family, channel, true);
            for volts in &mut volts {
                let code = converter.code(*volts);
                is_clipped |= converter.is_at_limit(code);
                *volts = converter.volts(code);
            }
        }
        Some(Screen { first, volts, left, increment, is_clipped })
    }

    /// The lowest and the highest of some samples, in the order that they came. This is what widens narrow pulses.
    fn peaks(&self, trace: &Trace, samples: Range<usize>) -> [f64; 2] {
        let mut low = (samples.start, self.volts(trace, samples.start));
        let mut high = low;
        for at in samples.clone().step_by(samples.len() / LOOKS + 1) {
            let volts = self.volts(trace, at);
            if volts < low.1 {
                low = (at, volts);
            } else if volts > high.1 {
                high = (at, volts);
            }
        }
        if low.0 < high.0 { [low.1, high.1] } else { [high.1, low.1] }
    }

    fn between(&self, trace: &Trace, place: f64) -> f64 {
        let [before, after] = [0, 1].map(|ahead| self.volts(trace, (place as usize + ahead).min(self.points - 1)));
        before + (after - before) * place.fract()
    }
}

impl Screen {
    /// The time of a place in `volts`.
    pub fn time(&self, place: f64) -> f64 {
        self.left + (self.first as f64 + place) * self.increment
    }

    pub fn volts_at(&self, time: f64) -> Option<f64> {
        let place = ((time - self.time(0.0)) / self.increment).round();
        self.volts.get(usize::try_from(place as i64).ok()?).copied()
    }
}
