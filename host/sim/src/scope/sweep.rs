//! Running, waiting for a trigger and stopping.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::capture::Capture;
use super::model::step_above;
use super::record::{Input, Record, Trace};
use super::settings::Settings;
use super::signal::Wave;
use crate::circuit::{OperatingPoint, Rail};

/// After this long, the status has caught up even if nobody asked for it.
const LAG: Duration = Duration::from_secs(1);

pub struct Sweep {
    rail: Rail,
    /// The rail when it was last looked at. A change since then is an edge to trigger on.
    seen: OperatingPoint,
    pub capture: Option<Arc<Capture>>,
    pub record: Record,
    pub status: &'static str,
    /// What the next status queries answer in place of the truth, and since when.
    stale: (VecDeque<&'static str>, Instant),
    seed: u64,
}

impl Sweep {
    pub fn new(rail: Rail, capture: Option<Arc<Capture>>) -> Self {
        let (seen, stale) = (rail.point(), (VecDeque::new(), Instant::now()));
        Self { rail, seen, capture, record: Record::default(), status: "AUTO", stale, seed: 0 }
    }

    pub fn is_stopped(&self) -> bool {
        self.status == "STOP"
    }

    pub fn run(&mut self, settings: &mut Settings) {
        if settings.trigger.sweep == "SING" {
            settings.trigger.sweep = "AUTO".into();
        }
        self.enter("RUN", &[]);
    }

    pub fn single(&mut self, settings: &mut Settings) {
        settings.trigger.sweep = "SING".into();
        self.enter("WAIT", &["WAIT"]);
    }

    pub fn stop(&mut self) {
        self.enter("STOP", &[]);
    }

    fn enter(&mut self, status: &'static str, on_the_way: &[&'static str]) {
        self.stale = ([&[self.status], on_the_way].concat().into(), Instant::now());
        self.status = status;
        self.renew_noise();
    }

    pub fn renew_noise(&mut self) {
        self.seed += 1;
    }

    pub fn catch_up(&mut self) {
        self.stale.0.clear();
    }

    pub fn reported_status(&mut self) -> &'static str {
        self.stale.0.pop_front().filter(|_| self.stale.1.elapsed() < LAG).unwrap_or(self.status)
    }

    /// Takes a new record, if the trigger allows one.
    pub fn advance(&mut self, settings: &Settings, is_forced: bool) {
        let before = std::mem::replace(&mut self.seen, self.rail.point());
        if self.is_stopped() {
            return;
        }
        let sweep = &*settings.trigger.sweep;
        let mut inputs: Vec<_> = (0..settings.channels.len()).map(|index| self.input(index, settings)).collect();
        if let Some(Input::Live(rail)) = &mut inputs[0]
            && sweep != "AUTO"
        {
            rail.step = Wave::on(0, settings, before).level - rail.level;
        }
        let crossing = match settings.trigger.channel() {
            Some(index) => inputs[index].as_ref().and_then(|input| crossing(input, settings)),
            None => (settings.trigger.source == "AC").then_some(0.0),
        };
        let trigger = crossing.or(is_forced.then_some(0.0));
        self.status = match (sweep, trigger) {
            ("SING", Some(_)) => "STOP",
            (_, Some(_)) => "TD",
            ("AUTO", None) => "AUTO",
            (_, None) => "WAIT",
        };
        if self.status == "WAIT" {
            return;
        }
        let (start, increment, points) = match &self.capture {
            Some(capture) => (capture.start, capture.increment, capture.points),
            None => {
                let (rate, points) = settings.sampling();
                (settings.timebase.offset - points as f64 / rate / 2.0, 1.0 / rate, points)
            }
        };
        let traces = inputs.into_iter().zip(&settings.channels);
        let traces = traces.map(|(input, channel)| Some(Trace { input: input?, channel: channel.clone() }));
        let traces = traces.map(|trace| trace.filter(|trace| trace.channel.display)).collect();
        self.record = Record { start, increment, points, trigger: trigger.unwrap_or(0.0), seed: self.seed, traces };
    }

    fn input(&self, index: usize, settings: &Settings) -> Option<Input> {
        match &self.capture {
            Some(capture) => capture.channels[index].clone().map(Input::Saved),
            None => Some(Input::Live(Wave::on(index, settings, self.seen))),
        }
    }

    /// Shows every signal at a size that fits, and triggers on the first that moves.
    pub fn autoscale(&mut self, settings: &mut Settings) {
        let mut has_trigger = false;
        for index in 0..settings.channels.len() {
            settings.channels[index].coupling = "DC".into();
            let extremes = self.input(index, settings).map(|input| match input {
                Input::Live(wave) => wave.extremes(),
                Input::Saved(volts) => {
                    volts.iter().fold([f64::MAX, f64::MIN], |[low, high], &volts| [low.min(volts), high.max(volts)])
                }
            });
            let channel = &mut settings.channels[index];
            channel.display = extremes.is_some();
            let Some([low, high]) = extremes else { continue };
            let middle = (low + high) / 2.0;
            let (scale, moves) = match self.capture {
                Some(_) => ((high - low) / 7.0, high > low),
                None => (((high - low) / 6.0).max(middle.abs() / 10.0), high - low > 0.5),
            };
            channel.scale = step_above(if scale > 0.0 { scale } else { middle.abs() }.max(channel.probe * 1e-3));
            channel.offset = -(middle / channel.scale * 5.0).round() * channel.scale / 5.0;
            if moves && !std::mem::replace(&mut has_trigger, true) {
                (settings.trigger.source, settings.trigger.level) = (format!("CHAN{}", index + 1), middle);
            }
        }
        (settings.timebase.scale, settings.timebase.offset) = self.capture.as_ref().map_or((5e-4, 0.0), |capture| {
            let span = capture.points as f64 * capture.increment;
            (span / settings.family.divisions(), capture.start + span / 2.0)
        });
        let trigger = &mut settings.trigger;
        (trigger.mode, trigger.slope, trigger.sweep) = ("EDGE".into(), "POS".into(), "AUTO".into());
        self.status = "RUN";
        self.catch_up();
    }
}

/// When the trigger's condition is met. Only edges are simulated, and a capture keeps the times that it was saved with.
fn crossing(input: &Input, settings: &Settings) -> Option<f64> {
    let trigger = Some(&settings.trigger).filter(|trigger| trigger.mode == "EDGE")?;
    match input {
        Input::Live(wave) => wave.crossing(trigger.level, &trigger.slope),
        Input::Saved(volts) => {
            let passes = |pair: &[f64]| match (pair[0] < trigger.level, pair[1] < trigger.level) {
                (true, false) => trigger.slope != "NEG",
                (false, true) => trigger.slope != "POS",
                _ => false,
            };
            volts.windows(2).any(passes).then_some(0.0)
        }
    }
}
