//! What the probes touch.

use std::f64::consts::TAU;
use std::sync::LazyLock;

use super::settings::Settings;
use crate::circuit::OperatingPoint;

/// The points in one period of a shape.
const POINTS: usize = 4000;
/// The time constant with which the rail follows a change.
const RAIL_SECONDS: f64 = 2e-4;

/// Ripple, a square wave, a sine and pulses. Each has its first point again at its end, for interpolation.
static SHAPES: LazyLock<[Vec<f64>; 4]> = LazyLock::new(|| {
    let pulse = |x: f64, from: f64, width: f64, edge: f64| {
        let from_middle = ((x - from - width / 2.0 + 0.5).rem_euclid(1.0) - 0.5).abs();
        ((width / 2.0 - from_middle) / edge + 0.5).clamp(0.0, 1.0)
    };
    let shapes: [&dyn Fn(f64) -> f64; 4] = [
        &|x| (x / 0.3).min((1.0 - x) / 0.7) - 0.5,
        &|x| pulse(x, 0.0, 0.5, 0.004),
        &|x| (TAU * (x - 0.125)).sin(),
        &|x| pulse(x, 0.25, 0.005, 0.0005),
    ];
    shapes.map(|shape| (0..=POINTS).map(|index| shape((index % POINTS) as f64 / POINTS as f64)).collect())
});

/// A periodic signal with noise, as it leaves a channel's amplifier.
#[derive(Clone, Copy)]
pub struct Wave {
    shape: &'static [f64],
    pub hertz: f64,
    gain: f64,
    pub level: f64,
    /// RMS.
    noise: f64,
    /// How far from `level` the signal lay until time 0.
    pub step: f64,
}

impl Wave {
    pub fn on(index: usize, settings: &Settings, rail: OperatingPoint) -> Self {
        let ripple = if rail.volts.abs() > 0.1 { 0.008 + 0.015 * rail.amps.min(10.0) } else { 0.0 };
        let (hertz, gain, level, noise) = match index {
            0 => (1e5, ripple, rail.volts, 0.002),
            1 => (1e3, 3.0, 0.0, 0.004),
            2 => (1e3, 1.0, 0.0, 0.03),
            _ => (1e3, 3.3, 0.0, 0.004),
        };
        let (channel, shape) = (&settings.channels[index], &SHAPES[index][..]);
        let (gain, level) = match &*channel.coupling {
            "GND" => (0.0, 0.0),
            "AC" => (gain, -gain * shape[1..].iter().sum::<f64>() / POINTS as f64),
            _ => (gain, level),
        };
        let smoothing = match &*settings.acquire.kind {
            "AVER" => settings.acquire.averages as f64,
            "HRES" => 16.0,
            _ => 1.0,
        };
        let passed = match () {
            () if channel.coupling == "GND" => 0.0,
            () if channel.bandwidth_limit == "20M" => 0.5,
            () => 1.0,
        };
        let sign = if channel.invert { -1.0 } else { 1.0 };
        Self {
            shape,
            hertz,
            gain: gain * sign,
            level: level * sign,
            noise: noise * passed / smoothing.sqrt(),
            step: 0.0,
        }
    }

    /// The volts at a time. `draw` picks the noise. Plain arithmetic keeps this quick in an unoptimised build.
    #[inline(always)]
    pub fn volts(&self, time: f64, draw: u64) -> f64 {
        let cycles = time * self.hertz;
        let phase = cycles - cycles as i64 as f64;
        let place = (if phase < 0.0 { phase + 1.0 } else { phase }) * POINTS as f64;
        let (index, between) = (place as usize % POINTS, place - place as usize as f64);
        let shape = self.shape[index] + (self.shape[index + 1] - self.shape[index]) * between;
        let bits = draw.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let bits = (bits ^ bits >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        // The sum of three bytes is bell-shaped, with this mean and deviation.
        let noise = (((bits >> 56) + (bits >> 48 & 255) + (bits >> 40 & 255)) as f64 - 382.5) / 128.0;
        let left = if self.step == 0.0 || time <= 0.0 { self.step } else { self.step * (-time / RAIL_SECONDS).exp() };
        self.level + self.gain * shape + self.noise * noise + left
    }

    /// The lowest and the highest volts.
    pub fn extremes(&self) -> [f64; 2] {
        let volts = self.shape.iter().map(|shape| self.level + self.gain * shape);
        volts.fold([f64::MAX, f64::MIN], |[low, high], volts| [low.min(volts), high.max(volts)])
    }

    /// A time at which the signal passes a level on a slope, if it ever does.
    pub fn crossing(&self, level: f64, slope: &str) -> Option<f64> {
        let passes = |from: f64, to: f64| match slope {
            "POS" => from < level && level <= to,
            "NEG" => from > level && level >= to,
            _ => (from < level) != (to < level),
        };
        if passes(self.level + self.step, self.level) && level != self.level {
            return Some(RAIL_SECONDS * (self.step / (level - self.level)).ln());
        }
        (0..POINTS).find_map(|index| {
            let (from, to) =
                (self.level + self.gain * self.shape[index], self.level + self.gain * self.shape[index + 1]);
            passes(from, to).then(|| (index as f64 + (level - from) / (to - from)) / POINTS as f64 / self.hertz)
        })
    }
}
