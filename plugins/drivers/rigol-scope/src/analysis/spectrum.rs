//! The strongest spectral lines.

use std::f64::consts::TAU;

use serde::Serialize;

use super::Record;

const SIZE: usize = 16_384;
const MAX_LINES: usize = 5;

#[derive(Serialize, Default)]
pub struct Spectrum {
    /// Strongest first.
    pub lines: Vec<Line>,
    pub resolution_hz: f64,
    /// The highest frequency that was looked at.
    pub span_hz: f64,
    #[serde(skip)]
    amplitudes: Vec<f64>,
}

#[derive(Serialize)]
pub struct Line {
    pub frequency_hz: f64,
    /// Peak.
    pub amplitude_v: f64,
}

impl Spectrum {
    /// A long record is averaged down to fit, which hides and folds its fast parts. So shorter stretches are tried at
    /// higher rates, and one is preferred if it shows more.
    pub fn of(record: &Record) -> Self {
        // Only the middle of a pair of extremes is a sample of the signal.
        let least = 1 + usize::from(record.is_paired);
        let mut factor = record.codes.len().div_ceil(SIZE).next_multiple_of(least);
        let mut best = Self::averaged(record, factor);
        while factor > least {
            factor = factor.div_ceil(8).next_multiple_of(least);
            let faster = Self::averaged(record, factor);
            let is_better = |new: &Line| {
                let is_poor =
                    |old: &Line| old.frequency_hz > best.span_hz / 10.0 || new.amplitude_v > 1.2 * old.amplitude_v;
                best.lines.first().is_none_or(is_poor)
            };
            if faster.lines.first().is_some_and(is_better) {
                best = faster;
            }
        }
        best
    }

    /// Of the record's start, with each `factor` samples averaged into one, under a Hann window.
    fn averaged(record: &Record, factor: usize) -> Self {
        let average = |codes: &[u16]| codes.iter().map(|&code| u64::from(code)).sum::<u64>() as f64 / factor as f64;
        let samples: Vec<f64> = record.codes.chunks_exact(factor).take(SIZE).map(average).collect();
        let count = samples.len() as f64;
        if samples.len() < 16 {
            return Self::default();
        }
        let window: Vec<f64> = (0..samples.len()).map(|index| 1.0 - (TAU * index as f64 / count).cos()).collect();
        let mean = samples.iter().zip(&window).map(|(sample, weight)| sample * weight).sum::<f64>() / count;
        let mut buffer = Box::new([0f32; SIZE]);
        for (slot, (sample, weight)) in buffer.iter_mut().zip(samples.iter().zip(&window)) {
            *slot = ((sample - mean) * weight) as f32;
        }
        let bins = microfft::real::rfft_16384(&mut buffer);
        // The transform packs the Nyquist bin in here.
        bins[0].im = 0.0;
        let scale = 2.0 * record.volts_per_code / count;
        let amplitudes = bins.iter().map(|bin| f64::from(bin.norm_sqr()).sqrt() * scale).collect();
        let rate_hz = 1.0 / (record.interval_s * factor as f64);
        let mut spectrum =
            Self { lines: Vec::new(), resolution_hz: rate_hz / count, span_hz: rate_hz / 2.0, amplitudes };
        spectrum.lines = spectrum.find_lines(record.volts_per_code / 50.0);
        spectrum
    }

    fn bin_hz(&self) -> f64 {
        2.0 * self.span_hz / SIZE as f64
    }

    /// Frequency and amplitude.
    pub fn bins(&self) -> impl Iterator<Item = (f64, f64)> {
        self.amplitudes.iter().enumerate().skip(1).map(|(bin, &volts)| (bin as f64 * self.bin_hz(), volts))
    }

    /// A line stands well above the median bin, and above the window's side lobes around it.
    fn find_lines(&self, least_v: f64) -> Vec<Line> {
        let amplitudes = &self.amplitudes;
        let mut sorted = amplitudes.clone();
        sorted.sort_unstable_by(f64::total_cmp);
        let threshold = (5.0 * sorted[sorted.len() / 2]).max(0.01 * sorted[sorted.len() - 1]).max(least_v);
        let lobe = (1.5 * self.resolution_hz / self.bin_hz()).ceil() as usize;
        let is_line = |&bin: &usize| {
            let peak = amplitudes[bin];
            // No side lobe reaches 5 %, so a peak above that is a line however close its neighbour.
            let reach = if peak > 0.05 * sorted[sorted.len() - 1] { 1 } else { lobe };
            peak > threshold
                && peak > amplitudes[bin - 1]
                && amplitudes[bin - reach..amplitudes.len().min(bin + reach + 1)].iter().all(|&other| other <= peak)
        };
        let line = |bin: usize| {
            // Near its top, the logarithm of the window's main lobe is a parabola.
            let [left, peak, right] = [bin - 1, bin, bin + 1].map(|bin| amplitudes[bin].max(1e-30).ln());
            let shift = 0.5 * (left - right) / (left - 2.0 * peak + right);
            let amplitude_v = (peak - 0.25 * (left - right) * shift).exp();
            Line { frequency_hz: (bin as f64 + shift) * self.bin_hz(), amplitude_v }
        };
        let mut lines: Vec<Line> = (lobe..amplitudes.len() - 1).filter(is_line).map(line).collect();
        lines.sort_unstable_by(|a, b| b.amplitude_v.total_cmp(&a.amplitude_v));
        lines.truncate(MAX_LINES);
        lines
    }

    /// The strongest line, if it has `share` of the power and the record holds a few of its periods.
    pub fn dominant(&self, ac_rms_v: f64, share: f64) -> Option<f64> {
        let line = self.lines.first()?;
        let is_dominant = line.amplitude_v.powi(2) / 2.0 >= share * ac_rms_v.powi(2);
        (is_dominant && line.frequency_hz >= 2.5 * self.resolution_hz).then_some(line.frequency_hz)
    }
}
