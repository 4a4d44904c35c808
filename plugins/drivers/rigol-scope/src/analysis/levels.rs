//! Voltage levels, from the histogram of the codes.

use std::ops::Range;

use serde::Serialize;

use super::Record;

#[derive(Serialize)]
pub struct Levels {
    pub min_v: f64,
    pub max_v: f64,
    pub peak_to_peak_v: f64,
    pub mean_v: f64,
    pub rms_v: f64,
    /// With the mean taken out.
    pub ac_rms_v: f64,
    /// Where the trace rests when high, or else its maximum.
    pub top_v: f64,
    pub base_v: f64,
    #[serde(skip)]
    pub top_is_flat: bool,
    #[serde(skip)]
    pub base_is_flat: bool,
    /// The number of samples at either end of the converter's range.
    #[serde(skip)]
    pub clipped: u32,
}

impl Levels {
    pub fn of(record: &Record) -> Self {
        let full_scale = usize::from(record.full_scale);
        let mut counts = vec![0u32; full_scale + 1];
        for &code in &record.codes {
            counts[usize::from(code)] += 1;
        }
        let min = counts.iter().position(|&count| count > 0).unwrap_or(0);
        let max = counts.iter().rposition(|&count| count > 0).unwrap_or(0);
        let volts = |code: usize| record.volts(code as f64);
        let mean_of = |term: &dyn Fn(f64) -> f64| {
            (min..=max).map(|code| f64::from(counts[code]) * term(volts(code))).sum::<f64>() / record.codes.len() as f64
        };
        let mean_v = mean_of(&|volts| volts);
        let ac_rms_v = mean_of(&|volts| (volts - mean_v).powi(2)).sqrt();

        let (middle, span) = ((min + max).div_ceil(2), max - min);
        let (mut base, mut top) = (plateau(&counts, min..middle, span), plateau(&counts, middle..max + 1, span));
        // Noise has two crowded halves too, but they crowd towards the middle.
        let least_fifths = if top.and(base).is_some() { 2 } else { 4 };
        if (top.unwrap_or(max) - base.unwrap_or(min)) * 5 < span * least_fifths || span * 50 < full_scale {
            (base, top) = (None, None);
        }
        // A scope's limits can lie a code or two inside those of the number format.
        let margin = full_scale / 100;
        Self {
            min_v: volts(min),
            max_v: volts(max),
            peak_to_peak_v: span as f64 * record.volts_per_code,
            mean_v,
            rms_v: mean_v.hypot(ac_rms_v),
            ac_rms_v,
            top_v: volts(top.unwrap_or(max)),
            base_v: volts(base.unwrap_or(min)),
            top_is_flat: top.is_some(),
            base_is_flat: base.is_some(),
            clipped: counts[..=margin].iter().chain(&counts[full_scale - margin..]).sum(),
        }
    }
}

/// The median of one half of the histogram, if most of that half lies near it. Of a sine's half, 40 % does.
fn plateau(counts: &[u32], half: Range<usize>, span: usize) -> Option<usize> {
    let total: u32 = counts[half.clone()].iter().sum();
    let mut below = 0;
    let median = half.clone().find(|&code| {
        below += counts[code];
        2 * below >= total
    })?;
    let near: u32 = half.filter(|code| code.abs_diff(median) * 12 <= span).map(|code| counts[code]).sum();
    (f64::from(near) >= 0.65 * f64::from(total)).then_some(median)
}
