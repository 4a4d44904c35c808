//! Edges, and the timing that follows from them.

use serde::Serialize;

use super::{LEAST_EDGE_POINTS, Levels, Record};

/// Later edges are counted, but not timed.
const MAX_TIMED: usize = 20_000;
const TOO_FEW_POINTS: &str = "An edge spans too few points for more than a bound. To time it, call set_timebase with a \
                              smaller scale_s_div, or use memory data.";

#[derive(Serialize)]
pub struct Edges {
    pub rising: usize,
    pub falling: usize,
    /// Medians, from 10 % to 90 %.
    pub rise_s: Option<f64>,
    pub fall_s: Option<f64>,
    /// In their place, for an edge of too few points.
    pub rise_under_s: Option<f64>,
    pub fall_under_s: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advice: Option<&'static str>,
    /// Mean widths at 50 %.
    pub high_s: Option<f64>,
    pub low_s: Option<f64>,
    /// Only if the edges are evenly spaced.
    #[serde(skip)]
    pub period_s: Option<f64>,
}

struct Edge {
    rising: bool,
    /// The last sample beyond the threshold that it left, and the first beyond the one that it reached.
    from: usize,
    to: usize,
    /// Where it passes 50 %, in samples.
    at: f64,
}

impl Edges {
    /// An edge goes all the way from 30 % to 70 % or back, so noise on a slope makes no more of them.
    /// `step_s` is the time between points that are not interpolated.
    pub fn of(record: &Record, levels: &Levels, step_s: f64) -> Option<Self> {
        let code = |volts: f64| volts / record.volts_per_code + record.zero_code;
        let (base, swing) = (code(levels.base_v), code(levels.top_v) - code(levels.base_v));
        if swing < 3.5 {
            return None;
        }
        let (low, high) = ((base + 0.3 * swing).floor() as u16, (base + 0.7 * swing).ceil() as u16);
        let codes = &record.codes[..];
        let (mut edges, mut counts) = (Vec::new(), [0, 0]);
        let (mut side, mut from) = (None, 0);
        for (to, &code) in codes.iter().enumerate() {
            if code > low && code < high {
                continue;
            }
            let rising = code >= high;
            if side == Some(!rising) {
                counts[usize::from(rising)] += 1;
                if edges.len() < MAX_TIMED {
                    let at = from as f64 + middle(&codes[from..=to], base + 0.5 * swing, rising);
                    edges.push(Edge { rising, from, to, at });
                }
            }
            (side, from) = (Some(rising), to);
        }
        let seconds = |samples: Option<f64>| samples.map(|samples| samples * record.interval_s);
        let slope = |rising| {
            let of_kind = (0..edges.len()).filter(|&index| edges[index].rising == rising).take(200);
            seconds(median(of_kind.filter_map(|index| transition(codes, &edges, index, base, swing)).collect()))
        };
        let width = |rising| {
            let pulses = edges.windows(2).filter(|pair| pair[0].rising == rising);
            seconds(mean(&pulses.map(|pair| pair[1].at - pair[0].at).collect::<Vec<_>>()))
        };
        let mut rise_s = slope(true);
        let mut fall_s = slope(false);
        let bound = |time: &mut Option<f64>| {
            // Where the edge lies between two points is not known, which the extra one allows for.
            time.take_if(|time| *time < LEAST_EDGE_POINTS * step_s).map(|time| ((time / step_s).ceil() + 1.0) * step_s)
        };
        let rise_under_s = bound(&mut rise_s);
        let fall_under_s = bound(&mut fall_s);
        (!edges.is_empty()).then(|| Self {
            rising: counts[1],
            falling: counts[0],
            rise_s,
            fall_s,
            rise_under_s,
            fall_under_s,
            advice: rise_under_s.or(fall_under_s).and(Some(TOO_FEW_POINTS)),
            high_s: width(true),
            low_s: width(false),
            period_s: seconds(period(&edges, codes.len())),
        })
    }
}

/// Halfway between the first and the last crossing of `level`, which noise moves in opposite directions.
fn middle(codes: &[u16], level: f64, rising: bool) -> f64 {
    let is_past = |&code: &u16| (f64::from(code) >= level) == rising;
    let first = codes.iter().position(is_past).unwrap_or(1) - 1;
    let last = codes.iter().rposition(|code| !is_past(code)).unwrap_or(0);
    (crossing(codes, first, level) + crossing(codes, last, level)) / 2.0
}

/// Where the line from sample `index` to the next one meets `level`.
fn crossing(codes: &[u16], index: usize, level: f64) -> f64 {
    let (before, after) = (f64::from(codes[index]), f64::from(codes[index + 1]));
    index as f64 + if before == after { 0.5 } else { ((level - before) / (after - before)).clamp(0.0, 1.0) }
}

/// The samples from 10 % to 90 %, if the trace gets that far between the neighbouring edges.
fn transition(codes: &[u16], edges: &[Edge], index: usize, base: f64, swing: f64) -> Option<f64> {
    let Edge { rising, from, to, .. } = edges[index];
    let (low, high) = (base + 0.1 * swing, base + 0.9 * swing);
    let (start, end) = if rising { (low, high) } else { (high, low) };
    let is_past = |at: usize, level: f64| (f64::from(codes[at]) >= level) == rising;
    let earliest = index.checked_sub(1).map_or(0, |previous| edges[previous].to);
    let latest = edges.get(index + 1).map_or(codes.len() - 1, |next| next.from);
    let left = (earliest..=from).rev().find(|&at| !is_past(at, start))?;
    let reached = (to..=latest).find(|&at| is_past(at, end))?;
    Some(crossing(codes, reached - 1, end) - crossing(codes, left, start))
}

/// The mean time from an edge to the next of its kind, if all are alike and they go on through the record.
fn period(edges: &[Edge], samples: usize) -> Option<f64> {
    let periods: Vec<f64> = edges.windows(3).map(|three| three[2].at - three[0].at).collect();
    let typical = median(periods.clone())?;
    let is_even = periods.iter().all(|period| (period - typical).abs() <= (0.2 * typical).max(1.0).min(0.45 * typical));
    // Two pulses close together in an otherwise quiet record are an event, not a frequency.
    let is_lasting = periods.len() >= 4 || samples as f64 <= 6.0 * typical;
    mean(&periods).filter(|_| is_even && is_lasting)
}

fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_unstable_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}
