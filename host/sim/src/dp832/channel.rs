//! One output of the supply.

use std::time::Duration;

use serde::Serialize;

use super::sequence::Sequence;
use crate::circuit::{OperatingPoint, Protection, Rail, Source, Trip};
use crate::scpi::{Bounds, Error, Reply, Unit, reply};

const OUTPUT_OHMS: f64 = 0.005;
const LEAD_OHMS: f64 = 0.045;
/// The supply renews its readings two or three times a second.
const READING_PERIOD: Duration = Duration::from_millis(400);

/// The voltage or the current, and all that belongs to it.
#[derive(Serialize)]
pub struct Level {
    pub setpoint: f64,
    /// Since power-on, `*RST` notwithstanding.
    pub highest: f64,
    step: f64,
    pub triggered: f64,
    pub protection: Protection,
    pub tripped: bool,
    #[serde(skip)]
    bounds: Bounds,
    #[serde(skip)]
    default: f64,
    #[serde(skip)]
    max_threshold: f64,
}

impl Level {
    fn new(unit: &'static str, default: f64, max: f64, max_threshold: f64) -> Self {
        Self {
            setpoint: default,
            highest: default,
            step: 0.01,
            triggered: 0.0,
            protection: Protection { level: max_threshold, trips: false },
            tripped: false,
            bounds: Bounds { min: 0.0, max, unit },
            default,
            max_threshold,
        }
    }

    fn reset(&mut self) {
        let fresh = Self::new(self.bounds.unit, self.default, self.bounds.max, self.max_threshold);
        *self = Self { highest: self.highest, ..fresh };
    }

    /// The setpoint that a command's parameter stands for.
    pub fn parse(&self, unit: &Unit) -> Result<f64, Error> {
        let mut value = match () {
            () if unit.says("DEFault") => self.default,
            () if unit.says("UP") => self.setpoint + self.step,
            () if unit.says("DOWN") => self.setpoint - self.step,
            () => {
                let mut value = 0.0;
                unit.number(&mut value, self.bounds)?;
                value
            }
        };
        value = (value * 1000.0).round() / 1000.0;
        if (0.0..=self.bounds.max).contains(&value) { Ok(value) } else { Err(Error::OUT_OF_RANGE) }
    }

    pub fn threshold(&mut self, unit: &Unit) -> Result<Reply, Error> {
        decimal(unit, &mut self.protection.level, Bounds { min: 0.001, max: self.max_threshold, ..self.bounds })
    }

    pub fn answer_tripped(&self, unit: &Unit) -> Result<Reply, Error> {
        unit.answer(if self.tripped { "YES" } else { "NO" })
    }

    /// Carries out what follows `VOLTage` or `CURRent`, which `is` tests for.
    pub fn execute(&mut self, unit: &Unit, is: impl Fn(&str) -> bool) -> Option<Result<Reply, Error>> {
        Some(match () {
            () if is("[:LEVel][:IMMediate][:AMPLitude]") && unit.query => {
                decimal(unit, &mut self.setpoint, self.bounds)
            }
            () if is("[:LEVel][:IMMediate][:AMPLitude]") => self.parse(unit).map(|value| {
                self.setpoint = value;
                None
            }),
            () if is("[:LEVel][:IMMediate]:STEP[:INCRement]") => decimal(unit, &mut self.step, self.bounds),
            () if is("[:LEVel]:TRIGgered[:AMPLitude]") => decimal(unit, &mut self.triggered, self.bounds),
            () if is(":PROTection[:LEVel]") => self.threshold(unit),
            () if is(":PROTection:STATe") => on_off(unit, &mut self.protection.trips),
            () if is(":PROTection:TRIPped") => self.answer_tripped(unit),
            () => return None,
        })
    }
}

#[derive(Serialize)]
pub struct Channel {
    pub output: bool,
    pub voltage: Level,
    pub current: Level,
    /// Whether a change of its voltage moves its partner's.
    pub tracking: bool,
    pub timer: Sequence<(f64, f64)>,
    pub delayer: Sequence<bool>,
    #[serde(skip)]
    pub rated_volts: u8,
    #[serde(skip)]
    pub rail: Rail,
}

impl Channel {
    pub fn new(rated_volts: u8, max_volts: f64, max_ovp: f64, rail: Rail) -> Self {
        rail.supply(Source::OFF);
        Self {
            output: false,
            voltage: Level::new("V", 0.0, max_volts, max_ovp),
            current: Level::new("A", 3.0, 3.2, 3.3),
            tracking: false,
            timer: Sequence::new(),
            delayer: Sequence::new(),
            rated_volts,
            rail,
        }
    }

    pub fn reset(&mut self) {
        self.voltage.reset();
        self.current.reset();
        (self.output, self.tracking, self.timer, self.delayer) = (false, false, Sequence::new(), Sequence::new());
    }

    pub fn switch(&mut self, on: bool) {
        self.output = on;
        if on {
            (self.voltage.tripped, self.current.tripped) = (false, false);
        }
    }

    pub fn settle(&mut self) {
        self.output = self.delayer.due(true).unwrap_or(self.output);
        if let Some(step) = self.timer.due(self.output) {
            (self.voltage.setpoint, self.current.setpoint) = step;
        }
        for level in [&mut self.voltage, &mut self.current] {
            level.highest = level.highest.max(level.setpoint);
        }
        let source = Source {
            volts: self.voltage.setpoint,
            ohms: OUTPUT_OHMS + LEAD_OHMS,
            max_amps: self.current.setpoint,
            over_voltage: self.voltage.protection,
            over_current: self.current.protection,
        };
        if let Some(trip) = self.rail.supply(if self.output { source } else { Source::OFF }) {
            self.output = false;
            let level = if trip == Trip::OverVoltage { &mut self.voltage } else { &mut self.current };
            level.tripped = true;
        }
        self.rail.sample(READING_PERIOD);
    }

    /// At the supply's own terminals.
    pub fn measured(&self) -> OperatingPoint {
        at_terminals(self.rail.point())
    }

    /// The same, as the supply last read it.
    pub fn reading(&self) -> OperatingPoint {
        at_terminals(self.rail.sample(READING_PERIOD))
    }

    pub fn regulation(&self) -> &'static str {
        if self.output && self.measured().amps >= self.current.setpoint { "CC" } else { "CV" }
    }
}

fn at_terminals(OperatingPoint { volts, amps }: OperatingPoint) -> OperatingPoint {
    OperatingPoint { volts: volts + amps * LEAD_OHMS, amps }
}

/// Sets a number, or answers it with three decimals.
fn decimal(unit: &Unit, setting: &mut f64, bounds: Bounds) -> Result<Reply, Error> {
    match unit.query {
        false => unit.number(setting, bounds),
        true if unit.says("MINimum") => reply(format!("{:.3}", bounds.min)),
        true if unit.says("MAXimum") => reply(format!("{:.3}", bounds.max)),
        true => unit.answer(format!("{setting:.3}")),
    }
}

/// Sets a boolean, or answers it as a word.
pub fn on_off(unit: &Unit, setting: &mut bool) -> Result<Reply, Error> {
    if unit.query { unit.answer(if *setting { "ON" } else { "OFF" }) } else { unit.switch(setting) }
}
