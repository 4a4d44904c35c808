//! What a trace shows. Nothing here talks to the host, so its tests run natively.

mod edges;
mod levels;
mod spectrum;
#[cfg(test)]
mod tests;

use edges::Edges;
use levels::Levels;
use serde::Serialize;
use spectrum::Spectrum;

/// The share of the input range below which a trace is mostly the converter's steps and noise.
pub const LEAST_SPAN: f64 = 0.03;
pub const TO_SEE_RIPPLE: &str = "To see ripple, call set_channel with coupling AC and a smaller scale_v_div.";
/// An edge that takes fewer points than this shows their spacing more than its own speed.
pub const LEAST_EDGE_POINTS: f64 = 3.5;

/// Samples as the converter gave them, which keeps 25 million in 50 MB.
pub struct Record {
    /// Never empty.
    pub codes: Vec<u16>,
    /// The highest code that there is.
    pub full_scale: u16,
    pub zero_code: f64,
    pub volts_per_code: f64,
    pub start_s: f64,
    pub interval_s: f64,
    /// Each two codes are the lowest and the highest of a stretch, so their zigzag is not the signal's.
    pub is_paired: bool,
}

impl Record {
    pub fn volts(&self, code: f64) -> f64 {
        (code - self.zero_code) * self.volts_per_code
    }

    pub fn time(&self, index: usize) -> f64 {
        self.start_s + index as f64 * self.interval_s
    }

    /// The lowest and the highest sample of each of about `columns` stretches, so that a spike survives.
    pub fn envelope(&self, columns: usize) -> Vec<(f64, f64)> {
        let width = self.codes.len().div_ceil(columns);
        let mut points = Vec::new();
        for (column, codes) in self.codes.chunks(width).enumerate() {
            let (mut low, mut high) = (u16::MAX, 0);
            for &code in codes {
                (low, high) = (low.min(code), high.max(code));
            }
            let ends = if codes[0] > codes[codes.len() - 1] { [high, low] } else { [low, high] };
            points.extend(ends.map(|code| (self.time(column * width), self.volts(code.into()))));
        }
        points.dedup();
        points
    }
}

#[derive(Serialize)]
pub struct Analysis {
    pub levels: Levels,
    pub frequency_hz: Option<f64>,
    pub period_s: Option<f64>,
    /// `edges` or `spectrum`.
    pub frequency_from: Option<&'static str>,
    /// Why there is no frequency.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<&'static str>,
    pub duty_percent: Option<f64>,
    /// None if the trace crosses its thresholds only as noise does.
    pub edges: Option<Edges>,
    /// Only beyond a level at which the trace rests.
    pub overshoot_percent: Option<f64>,
    pub undershoot_percent: Option<f64>,
    pub spectrum: Spectrum,
    pub warnings: Vec<String>,
}

/// `sample_rate_hz` is the converter's. On a fast timebase, screen points are interpolated and so lie closer.
pub fn analyse(record: &Record, is_screen: bool, sample_rate_hz: f64) -> Analysis {
    let step_s = if sample_rate_hz > 0.0 { record.interval_s.max(1.0 / sample_rate_hz) } else { record.interval_s };
    let levels = Levels::of(record);
    let mut edges = Edges::of(record, &levels, step_s);
    let is_band = edges.take_if(|it| record.is_paired && it.rising + it.falling > record.codes.len() / 2).is_some();
    let spectrum = Spectrum::of(record);
    let is_pulsed = levels.top_is_flat || levels.base_is_flat;
    let edges = edges.filter(|edges| is_pulsed || edges.period_s.is_some() || edges.rising + edges.falling <= 4);
    let by_edges = edges.as_ref().and_then(|edges| edges.period_s).map(|period| (1.0 / period, "edges"));
    // Uneven pulses, such as serial data, have strong lines but no frequency.
    let has_two_levels = levels.top_is_flat && levels.base_is_flat && edges.is_some();
    let by_spectrum = spectrum.dominant(levels.ac_rms_v, if has_two_levels { 0.7 } else { 0.2 });
    let (frequency_hz, frequency_from) = by_edges.or(by_spectrum.map(|hertz| (hertz, "spectrum"))).unzip();
    let reason = frequency_hz.is_none().then_some(match &edges {
        None if is_band => {
            "the trace is a band between the extremes of noise, or of a signal too fast for it; try a faster timebase"
        }
        None => {
            "the trace is flat or noise, with no line that stands out; for ripple, try AC coupling and a finer scale"
        }
        Some(edges) if edges.rising.max(edges.falling) < 2 => "the trace holds no whole period; try a slower timebase",
        Some(_) => "the edges are not evenly spaced",
    });
    let swing = levels.top_v - levels.base_v;
    let beyond = |volts: f64| (has_two_levels && levels.clipped == 0).then_some(100.0 * volts / swing);
    let mut analysis = Analysis {
        frequency_hz,
        period_s: frequency_hz.map(f64::recip),
        frequency_from,
        reason,
        duty_percent: edges.as_ref().and_then(|edges| Some(100.0 * edges.high_s? / edges.period_s?)),
        overshoot_percent: beyond(levels.max_v - levels.top_v),
        undershoot_percent: beyond(levels.base_v - levels.min_v),
        levels,
        edges,
        spectrum,
        warnings: Vec::new(),
    };
    analysis.warnings = warnings(&analysis, record, is_screen, step_s);
    analysis
}

fn warnings(analysis: &Analysis, record: &Record, is_screen: bool, step_s: f64) -> Vec<String> {
    let Analysis { levels, edges, period_s, .. } = analysis;
    let mut warnings = Vec::new();
    if levels.clipped > 0 {
        warnings.push(format!(
            "Clipping: {} of {} samples are at the end of the input range, so the levels are wrong. Raise \
             scale_v_div or move offset_v.",
            levels.clipped,
            record.codes.len()
        ));
    } else if levels.peak_to_peak_v < LEAST_SPAN * f64::from(record.full_scale) * record.volts_per_code {
        warnings.push(format!(
            "Resolution: the trace spans under 3 % of the input range, so its peak-to-peak value is mostly the \
             scope's own. {TO_SEE_RIPPLE}"
        ));
    }
    if let Some(samples) = period_s.map(|period| period / step_s).filter(|samples| *samples < 5.0) {
        warnings.push(format!(
            "Aliasing: there are only {samples:.1} samples a period, so the true frequency may be higher. Use a \
             faster timebase."
        ));
    } else if let Some(edges) = edges
        && is_screen
        && (levels.top_is_flat || levels.base_is_flat)
        && edges.high_s.into_iter().chain(edges.low_s).any(|width| width < 3.0 * record.interval_s)
    {
        warnings.push(
            "Narrow pulses: screen data widens or drops pulses of under three points, which spoils duty, mean and \
             RMS. Stop the scope and use memory data."
                .into(),
        );
    }
    warnings
}
