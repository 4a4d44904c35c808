//! The automatic measurements, made on screen data as the firmware makes them.

use super::record::Screen;

pub const ITEMS: &str = "VMAX VMIN VPP VTOP VBASe VAMP VAVG VRMS PVRMS VUPper VMID VLOWer VARIance OVERshoot PREShoot \
    MARea MPARea PERiod FREQuency RTIMe FTIMe PWIDth NWIDth PDUTy NDUTy TVMAX TVMIN PSLEWrate NSLEWrate PPULses \
    NPULses PEDGes NEDGes";

/// A passage from one of the 10 % and 90 % levels to the other, in places among the screen's points.
#[derive(Clone, Copy)]
struct Edge {
    is_rising: bool,
    middle: f64,
    length: f64,
}

pub struct Analysis {
    screen: Screen,
    min: f64,
    max: f64,
    base: f64,
    top: f64,
    edges: Vec<Edge>,
}

impl Analysis {
    /// A trace lower than half a division has no edges.
    pub fn new(screen: Screen, volts_per_division: f64) -> Self {
        let mut sorted = screen.volts.clone();
        sorted.sort_by(f64::total_cmp);
        let (min, max) = (sorted[0], sorted[sorted.len() - 1]);
        let (lower, upper) = sorted.split_at(sorted.partition_point(|&volts| volts < (min + max) / 2.0));
        let [base, top] = [(lower, min), (upper, max)].map(|(half, end)| plateau(half, max - min).unwrap_or(end));
        let edges = if top - base < volts_per_division / 2.0 { Vec::new() } else { edges(&screen.volts, base, top) };
        Self { screen, min, max, base, top, edges }
    }

    /// An item, by its short form.
    pub fn item(&self, item: &str) -> Option<f64> {
        let Self { screen, min, max, base, top, .. } = self;
        let (volts, amplitude) = (&screen.volts[..], top - base);
        let level = |value: f64| (!screen.is_clipped).then_some(value);
        let is_rising = item.starts_with(['P', 'R']);
        let rms = |volts: &[f64]| mean(volts.iter().map(|volts| volts * volts)).map(f64::sqrt);
        let average = mean(volts.iter().copied())?;
        let slope = || mean(self.edges(is_rising).map(|edge| edge.length * screen.increment));
        let pulses = || self.edges.windows(2).filter(move |pair| pair[0].is_rising == is_rising);
        let width = || mean(pulses().map(|pair| (pair[1].middle - pair[0].middle) * screen.increment));
        let time_of = |value: &f64| volts.iter().position(|volts| volts == value).map(|at| screen.time(at as f64));
        let cycle = || Some(&volts[self.edges.first()?.middle as usize..self.edges.get(2)?.middle as usize]);
        let shoot = |beyond: f64| self.edges.first().and(level(beyond / amplitude));
        match item {
            "VMAX" => level(*max),
            "VMIN" => level(*min),
            "VPP" => level(max - min),
            "VTOP" => level(*top),
            "VBAS" => level(*base),
            "VAMP" => level(amplitude),
            "VAVG" => level(average),
            "VRMS" => level(rms(volts)?),
            "PVRMS" => level(rms(cycle()?)?),
            "VUP" => level(base + 0.9 * amplitude),
            "VMID" => level(base + 0.5 * amplitude),
            "VLOW" => level(base + 0.1 * amplitude),
            "VARI" => level(mean(volts.iter().map(|volts| (volts - average).powi(2)))?),
            "OVER" => shoot(max - top),
            "PRES" => shoot(base - min),
            "MAR" => level(volts.iter().sum::<f64>() * screen.increment),
            "MPAR" => level(cycle()?.iter().sum::<f64>() * screen.increment),
            "PER" => self.period(),
            "FREQ" => self.period().map(f64::recip),
            "RTIM" | "FTIM" => slope(),
            "PWID" | "NWID" => width(),
            "PDUT" | "NDUT" => Some(width()? / self.period()?),
            "TVMAX" => time_of(max),
            "TVMIN" => time_of(min),
            "PSLEW" => Some(0.8 * amplitude / slope()?),
            "NSLEW" => Some(-0.8 * amplitude / slope()?),
            "PPUL" | "NPUL" => Some(pulses().count() as f64),
            "PEDG" | "NEDG" => Some(self.edges(is_rising).count() as f64),
            _ => None,
        }
    }

    pub fn period(&self) -> Option<f64> {
        mean(self.edges.windows(3).map(|run| (run[2].middle - run[0].middle) * self.screen.increment))
    }

    /// The time from this trace's edge nearest the centre to the nearest edge of another.
    pub fn delay(&self, other: &Self, [from_rising, to_rising]: [bool; 2]) -> Option<f64> {
        let from = self.edge_near(self.screen.time(self.screen.volts.len() as f64 / 2.0), from_rising)?;
        Some(other.edge_near(from, to_rising)? - from)
    }

    fn edge_near(&self, time: f64, is_rising: bool) -> Option<f64> {
        let times = self.edges(is_rising).map(|edge| self.screen.time(edge.middle));
        times.min_by(|a, b| (a - time).abs().total_cmp(&(b - time).abs()))
    }

    fn edges(&self, is_rising: bool) -> impl Iterator<Item = &Edge> {
        self.edges.iter().filter(move |edge| edge.is_rising == is_rising)
    }
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}

/// The level at which most of some sorted points rest, if there is one.
fn plateau(sorted: &[f64], range: f64) -> Option<f64> {
    let [low, median, high] = [1, 2, 3].map(|quarter| sorted.get(sorted.len() * quarter / 4).copied());
    median.filter(|_| high.zip(low).is_some_and(|(high, low)| high - low <= range / 20.0))
}

fn edges(volts: &[f64], base: f64, top: f64) -> Vec<Edge> {
    let [low, middle, high] = [0.1, 0.5, 0.9].map(|part| base + part * (top - base));
    let passing = |at: usize, level: f64| at as f64 + (level - volts[at]) / (volts[at + 1] - volts[at]);
    let settled: Vec<usize> = (0..volts.len()).filter(|&at| volts[at] <= low || volts[at] >= high).collect();
    let edge = |pair: &[usize]| {
        let (from, to, is_rising) = (pair[0], pair[1], volts[pair[1]] >= high);
        let [left, reached] = if is_rising { [low, high] } else { [high, low] };
        // Noise can pass the middle several times in one edge.
        let passes = (from..to).filter(|&at| (volts[at] < middle) != (volts[at + 1] < middle));
        let middle = mean(passes.map(|at| passing(at, middle))).filter(|_| (volts[from] >= high) != is_rising)?;
        Some(Edge { is_rising, middle, length: passing(to - 1, reached) - passing(from, left) })
    };
    settled.windows(2).filter_map(edge).collect()
}
