//! Rigol DS1000Z and DHO800 oscilloscopes.

mod analysis;
mod capture;
mod cursor;
mod display;
mod generator;
mod measure;
mod model;
mod readout;
mod record;
mod settings;
mod signal;
mod sweep;
mod words;

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::json;

use super::circuit::Rail;
use super::scpi::{Device, Error, Frailty, Reply, Unit, spells};
use super::simulator::Simulator;
use super::site::{Lead, Site};
pub use capture::Capture;
use cursor::Cursors;
use generator::Generator;
use measure::Measure;
pub(super) use model::{DHO802, DHO804, DS1054Z, DS1074Z_S};
use model::{Family, Variant};
use readout::Readout;
use settings::Settings;
use sweep::Sweep;
use words::{action, real};

/// How a simulated scope departs from its usual self.
#[derive(Clone, Default)]
pub struct ScopeOptions {
    /// Shown in place of the built-in signals.
    pub capture: Option<Arc<Capture>>,
    /// Be as slow and as frail as the real one.
    pub realistic: bool,
}

pub(super) fn start(
    variant: &'static Variant,
    site: Site,
    lead: Lead,
    options: &ScopeOptions,
) -> anyhow::Result<Simulator> {
    let others = if variant.channels == 4 { ", CH3 a noisy sine and CH4 narrow pulses" } else { "" };
    let description = match &options.capture {
        Some(capture) => {
            let fits = capture.channels[variant.channels..].iter().all(Option::is_none);
            anyhow::ensure!(fits, "the capture has channels that a {} lacks; play it on ds1054z", variant.name);
            "A simulated oscilloscope that plays a saved capture".to_owned()
        }
        None => format!("A simulated oscilloscope: CH1 shows {}, CH2 a 1 kHz square wave{others}", lead.from),
    };
    let scope = Scope::new(variant, lead.rail, options.clone());
    Simulator::scpi(["scope", "rigol-scope", variant.name], description, scope, site)
}

struct Scope {
    variant: &'static Variant,
    rail: Rail,
    options: ScopeOptions,
    settings: Settings,
    sweep: Sweep,
    readout: Readout,
    measure: Measure,
    cursors: Cursors,
    generators: Vec<Generator>,
    /// How long the real one would have taken over the present message.
    seconds_busy: f64,
    autoset: Option<Autoset>,
    /// Set anew before each `settle`, for as long as the fault is armed.
    is_preamble_stuck: bool,
}

/// A DHO's autoset under way. It goes on answering meanwhile, with the old settings.
struct Autoset {
    ends: Instant,
    /// Unless it is realistic, it also ends after `*OPC?` has been asked this often, so that nobody has to wait.
    polls_left: u32,
}

impl Scope {
    fn new(variant: &'static Variant, rail: Rail, options: ScopeOptions) -> Self {
        let (mut settings, mut sweep) = (Settings::new(variant), Sweep::new(rail.clone(), options.capture.clone()));
        if sweep.capture.is_some() {
            sweep.autoscale(&mut settings);
        }
        Self {
            variant,
            rail,
            options,
            settings,
            sweep,
            readout: Readout::new(variant.family),
            measure: Measure::default(),
            cursors: Cursors::new(variant.family),
            generators: vec![Generator::default(); variant.generators],
            seconds_busy: 0.0,
            autoset: None,
            is_preamble_stuck: false,
        }
    }

    fn end_autoset(&mut self) {
        if self.autoset.take().is_some() {
            self.sweep.autoscale(&mut self.settings);
        }
    }

    fn dispatch(&mut self, unit: &Unit) -> Result<Reply, Error> {
        let is_dho = self.variant.family == Family::Dho;
        let Self { settings, sweep, .. } = self;
        match () {
            () if unit.is_under("WAVeform") => {
                let reply = self.readout.execute(unit, settings, sweep)?;
                if unit.is("WAVeform:DATA") {
                    self.seconds_busy += reply.as_ref().map_or(0, Vec::len) as f64 / 5e5;
                    sweep.renew_noise();
                }
                Ok(reply)
            }
            () if unit.is_under("MEASure") => self.measure.execute(unit, settings, sweep),
            () if unit.is_under("CURSor") => self.cursors.execute(unit, settings, &sweep.record),
            () if unit.is("RUN") => action(unit).inspect(|_| sweep.run(settings)),
            () if unit.is("STOP") => action(unit).inspect(|_| sweep.stop()),
            () if unit.is("SINGle") => action(unit).inspect(|_| sweep.single(settings)),
            () if unit.is("TFORce") => action(unit).inspect(|_| sweep.advance(settings, true)),
            () if unit.is("CLEar") => action(unit).inspect(|_| sweep.record.traces.clear()),
            () if unit.is("TRIGger:STATus") => unit.answer("").and_then(|_| unit.answer(sweep.reported_status())),
            () if unit.is("AUToscale") && is_dho => Err(Error::MISSING_PARAMETER),
            () if unit.is("AUToset") && is_dho => action(unit).inspect(|_| {
                let polls_left = if self.options.realistic { u32::MAX } else { 3 };
                self.autoset = Some(Autoset { ends: Instant::now() + Duration::from_secs(4), polls_left });
            }),
            () if unit.is("AUToscale") => action(unit).inspect(|_| {
                sweep.autoscale(settings);
                self.seconds_busy += 4.0;
            }),
            () if unit.is("ACQuire:SRATe") => unit.answer(real(sweep.record.increment.recip())),
            () if unit.is("ACQuire:MDEPth") && unit.query => {
                unit.answer(match sweep.capture.as_ref().map(|capture| capture.points).or(settings.depth()) {
                    None => "AUTO".to_owned(),
                    Some(depth) if is_dho => real(depth as f64),
                    Some(depth) => depth.to_string(),
                })
            }
            () if unit.is("ACQuire:MDEPth") && sweep.is_stopped() && !is_dho => Err(Error::CONFLICT),
            () if unit.is("ACQuire:MDEPth") => settings.set_depth(unit.parameter()?),
            () if unit.is("DISPlay:DATA") && unit.query => self.screenshot(unit),
            () => match settings.execute(unit) {
                Err(Error::UNDEFINED_HEADER) => generator::execute(&mut self.generators, unit),
                result => result,
            },
        }
    }

    /// Of the image formats, only PNG is simulated.
    fn screenshot(&mut self, unit: &Unit) -> Result<Reply, Error> {
        let (format, seconds) = match (self.variant.family, unit.words()) {
            (Family::Ds1000z, [_, _, format]) => (format, 2.0),
            (Family::Dho, [format]) => (format, 0.3),
            _ => return Err(Error::ILLEGAL_VALUE),
        };
        if !spells(format, "PNG") {
            return Err(Error::ILLEGAL_VALUE);
        }
        self.seconds_busy += seconds;
        let Self { settings, sweep, cursors, measure, .. } = &*self;
        let shown = display::Shown { model: self.variant.name, settings, sweep, cursors, measure };
        words::block(&display::png(&shown).map_err(|_| Error(-200, "Execution error"))?)
    }
}

impl Device for Scope {
    fn identity(&self, serial: &str) -> String {
        format!("RIGOL TECHNOLOGIES,{},{serial},{}", self.variant.name, self.variant.firmware)
    }

    fn reset(&mut self) {
        *self = Self::new(self.variant, self.rail.clone(), self.options.clone());
    }

    fn execute(&mut self, unit: &Unit) -> Result<Reply, Error> {
        let is_dho = self.variant.family == Family::Dho;
        if is_dho && unit.query {
            self.seconds_busy += 0.03;
        }
        match self.dispatch(unit) {
            Err(Error::UNDEFINED_HEADER) if is_dho && unit.query => Ok(None),
            result => result,
        }
    }

    fn is_complete(&mut self) -> bool {
        let Some(autoset) = &mut self.autoset else { return true };
        autoset.polls_left = autoset.polls_left.saturating_sub(1);
        false
    }

    fn force_on(&mut self, function: &str) -> bool {
        self.is_preamble_stuck |= function == "preamble";
        function == "preamble"
    }

    fn settle(&mut self) {
        self.readout.understates = std::mem::take(&mut self.is_preamble_stuck);
        if self.autoset.as_ref().is_some_and(|it| it.polls_left == 0 || it.ends <= Instant::now()) {
            self.end_autoset();
        }
        if !self.sweep.is_stopped() {
            self.measure.feed();
        }
        self.sweep.advance(&self.settings, false);
    }

    fn conditions(&self) -> [u16; 2] {
        [0; 2]
    }

    fn state(&self) -> serde_json::Value {
        let mut state = json!(self.settings);
        state["status"] = self.sweep.status.into();
        state["acquire"]["depth"] = self.settings.depth().into();
        state["acquire"]["points"] = self.sweep.record.points.into();
        state["waveform"] = json!(self.readout);
        state["waveform"]["source"] = format!("CHAN{}", self.readout.source + 1).into();
        state["measurements"] = self.measure.shown.iter().map(|item| &*item.name).collect();
        state["cursors"] = json!(self.cursors);
        state["generators"] = json!(self.generators);
        state
    }

    fn ends_message(&self, unit: &Unit) -> bool {
        unit.is("AUToset")
    }

    fn after_panel(&mut self) {
        self.end_autoset();
        self.sweep.catch_up();
        self.seconds_busy = 0.0;
    }

    fn time_taken(&mut self) -> Duration {
        let seconds = std::mem::take(&mut self.seconds_busy);
        Duration::from_secs_f64(if self.options.realistic { seconds } else { 0.0 })
    }

    fn frailty(&self) -> Option<Frailty> {
        let frailty = if self.variant.family == Family::Dho { Frailty::SplitMessages } else { Frailty::Crowding };
        self.options.realistic.then_some(frailty)
    }
}
