//! A Kikusui PLZ405W electronic load: 150 V, 80 A, 400 W.

use std::time::Instant;

use serde::Serialize;
use serde_json::json;

use super::circuit::{Demand, OperatingPoint, Protection, Rail, Sink, Trip};
use super::scpi::{Bounds, Device, Error, Reply, Unit, real};
use super::simulator::Simulator;
use super::site::{Lead, Site};

/// The resistance of the input when it is fully on.
const MIN_OHMS: f64 = 0.01;
const INPUT_IS_ON: Error = Error(102, "Operation denied while the input is on");
const TRIGGER_DEADLOCK: Error = Error(-214, "Trigger deadlock");
const ALARM_IS_SET: Error = Error(101, "Operation denied during an alarm");

const MODES: [(&str, Mode); 5] =
    [("CC", Mode::Cc), ("CR", Mode::Cr), ("CV", Mode::Cv), ("CP", Mode::Cp), ("ARB", Mode::Arb)];
const CURRENT_RANGES: [(&str, Range); 3] = [("LOW", Range::Low), ("MEDium", Range::Medium), ("HIGH", Range::High)];
const VOLTAGE_RANGES: [(&str, Range); 2] = [("LOW", Range::Low), ("HIGH", Range::High)];
const TRIGGER_SOURCES: [(&str, &str); 3] = [("IMMediate", "IMM"), ("BUS", "BUS"), ("DIGITAL2", "DIGITAL2")];
const PANEL_STATES: [(&str, &str); 3] = [("LOCal", "LOC"), ("REMote", "REM"), ("RWLock", "RWL")];

pub(super) fn start(site: Site, lead: Lead) -> anyhow::Result<Simulator> {
    let description = format!("A simulated electronic load, wired to {}", lead.from);
    Simulator::scpi(["load", "kikusui-plz5w", "PLZ405W"], description, Load::new(lead.rail), site)
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "UPPERCASE")]
enum Mode {
    Cc,
    Cr,
    Cv,
    Cp,
    Arb,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "UPPERCASE")]
enum Range {
    Low,
    Medium,
    High,
}

/// What `*RST` restores.
#[derive(Serialize)]
struct Settings {
    input: bool,
    short: bool,
    mode: Mode,
    /// Shared by CC, CR and CP.
    current_range: Range,
    voltage_range: Range,
    current: f64,
    conductance: f64,
    voltage: f64,
    power: f64,
    pulse_conductance: f64,
    slew: f64,
    over_current: Protection,
    over_power: Protection,
    under_voltage: Protection,
    watchdog: bool,
    alarm: Option<Trip>,
}

impl Settings {
    const RESET: Self = Self {
        input: false,
        short: false,
        mode: Mode::Cc,
        current_range: Range::High,
        voltage_range: Range::High,
        current: 0.0,
        conductance: 0.0,
        voltage: 157.5,
        power: 0.0,
        pulse_conductance: 0.0,
        slew: 1.0,
        over_current: Protection { level: 88.0, trips: false },
        over_power: Protection { level: 440.0, trips: false },
        under_voltage: Protection { level: 0.0, trips: false },
        watchdog: false,
        alarm: None,
    };

    /// The bounds of current, conductance, power and voltage in the present ranges.
    fn bounds(&self) -> [Bounds; 4] {
        let (amps, watts) = match self.current_range {
            Range::Low => (0.84, 4.2),
            Range::Medium => (8.4, 42.0),
            Range::High => (84.0, 420.0),
        };
        let volts = if self.voltage_range == Range::Low { 15.75 } else { 157.5 };
        [up_to(amps, "A"), up_to(amps, "SIE"), up_to(watts, "W"), up_to(volts, "V")]
    }

    fn execute(&mut self, unit: &Unit) -> Result<Reply, Error> {
        let source = |rest: &str| unit.is(&format!("[SOURce:]{rest}"));
        let level = |quantity: &str| source(&format!("{quantity}[:LEVel][:IMMediate][:AMPLitude]"));
        let input = |rest: &str| ["INPut", "OUTPut"].iter().any(|root| unit.is(&format!("{root}{rest}")));
        let [amps, siemens, watts, volts] = self.bounds();
        match () {
            () if level("CURRent") => unit.number(&mut self.current, amps),
            () if level("CONDuctance") => unit.number(&mut self.conductance, siemens),
            () if level("POWer") => unit.number(&mut self.power, watts),
            () if level("VOLTage") => unit.number(&mut self.voltage, volts),
            () if source("CONDuctance:PULSe:LEVel") => unit.number(&mut self.pulse_conductance, siemens),
            () if source("CURRent:SLEWrate") => unit.number(&mut self.slew, Bounds { min: 0.001, max: 20.0, unit: "" }),
            () if source("FUNCtion[:MODE]") => choose_while_off(unit, self.input, &mut self.mode, &MODES),
            () if source("CURRent:RANGe") || source("CONDuctance:RANGe") || source("POWer:RANGe") => {
                choose_while_off(unit, self.input, &mut self.current_range, &CURRENT_RANGES)
            }
            () if source("VOLTage:RANGe") => {
                choose_while_off(unit, self.input, &mut self.voltage_range, &VOLTAGE_RANGES)
            }
            () if source("CURRent:PROTection[:LEVel]") => unit.number(&mut self.over_current.level, up_to(88.0, "A")),
            () if source("CURRent:PROTection:STATe") => unit.switch(&mut self.over_current.trips),
            () if source("POWer:PROTection[:LEVel]") => unit.number(&mut self.over_power.level, up_to(440.0, "W")),
            () if source("POWer:PROTection:STATe") => unit.switch(&mut self.over_power.trips),
            () if source("VOLTage:PROTection[:LEVel]:LOWer") => {
                unit.number(&mut self.under_voltage.level, up_to(150.0, "V"))
            }
            () if source("VOLTage:PROTection:STATe") => unit.switch(&mut self.under_voltage.trips),
            () if input("[:STATe]") => self.switch_input(unit),
            () if input(":SHORt[:STATe]") => unit.switch(&mut self.short),
            () if input(":PROTection:WDOG[:STATe]") => unit.switch(&mut self.watchdog),
            () if input(":PROTection:CLEar") && !unit.query => {
                unit.no_parameter()?;
                self.alarm = None;
                Ok(None)
            }
            () => Err(Error::UNDEFINED_HEADER),
        }
    }

    fn switch_input(&mut self, unit: &Unit) -> Result<Reply, Error> {
        let mut on = self.input;
        let reply = unit.switch(&mut on)?;
        if on && self.alarm.is_some() {
            return Err(ALARM_IS_SET);
        }
        self.input = on;
        Ok(reply)
    }

    /// A lower range pulls the setpoints down with it.
    fn clamp(&mut self) {
        let [amps, siemens, watts, volts] = self.bounds();
        self.current = self.current.min(amps.max);
        self.conductance = self.conductance.min(siemens.max);
        self.pulse_conductance = self.pulse_conductance.min(siemens.max);
        self.power = self.power.min(watts.max);
        self.voltage = self.voltage.min(volts.max);
    }

    fn demand(&self) -> Demand {
        match self.mode {
            _ if self.short => Demand::Volts(0.0),
            Mode::Cc => Demand::Amps(self.current),
            Mode::Cr => Demand::Siemens(self.conductance),
            Mode::Cv => Demand::Volts(self.voltage),
            Mode::Cp => Demand::Watts(self.power),
            // No table can be loaded, and an empty one draws nothing.
            Mode::Arb => Demand::Amps(0.0),
        }
    }

    fn sink(&self) -> Sink {
        let &Self { over_current, over_power, under_voltage, .. } = self;
        let on = Sink { demand: self.demand(), min_ohms: MIN_OHMS, over_current, over_power, under_voltage };
        if self.input { on } else { Sink::default() }
    }
}

fn up_to(max: f64, unit: &'static str) -> Bounds {
    Bounds { min: 0.0, max, unit }
}

fn choose_while_off<T: Copy + PartialEq>(
    unit: &Unit,
    input: bool,
    setting: &mut T,
    choices: &[(&str, T)],
) -> Result<Reply, Error> {
    let mut chosen = *setting;
    let reply = unit.choice(&mut chosen, choices)?;
    if input && chosen != *setting {
        return Err(INPUT_IS_ON);
    }
    *setting = chosen;
    Ok(reply)
}

struct Load {
    settings: Settings,
    rail: Rail,
    panel: &'static str,
    /// What starts a measurement.
    trigger_source: &'static str,
    point: OperatingPoint,
    settled_at: Instant,
    seconds_on: f64,
    amp_hours: f64,
    watt_hours: f64,
}

impl Load {
    fn new(rail: Rail) -> Self {
        Self {
            settings: Settings::RESET,
            rail,
            panel: "LOC",
            trigger_source: "IMM",
            point: OperatingPoint::default(),
            settled_at: Instant::now(),
            seconds_on: 0.0,
            amp_hours: 0.0,
            watt_hours: 0.0,
        }
    }

    fn measurement(&self, unit: &Unit) -> Option<f64> {
        let readings = [
            ("VOLTage[:DC]", self.point.volts),
            ("CURRent[:DC]", self.point.amps),
            ("POWer[:DC]", self.point.watts()),
            ("CAPacity", self.amp_hours),
            ("ENERgy", self.watt_hours),
            ("ETIMe", self.seconds_on),
        ];
        let asked = |leaf| ["MEASure", "READ", "FETCh"].iter().any(|root| unit.is(&format!("{root}[:SCALar]:{leaf}")));
        readings.into_iter().find(|(leaf, _)| asked(*leaf)).map(|(_, value)| value)
    }
}

impl Device for Load {
    fn identity(&self, serial: &str) -> String {
        format!("KIKUSUI,PLZ405W,{serial},1.00")
    }

    fn reset(&mut self) {
        *self = Self::new(self.rail.clone());
    }

    fn execute(&mut self, unit: &Unit) -> Result<Reply, Error> {
        if let Some(value) = self.measurement(unit) {
            if unit.is_under("MEASure") {
                self.trigger_source = "IMM";
            }
            match self.trigger_source {
                "BUS" if unit.is_under("READ") => Err(TRIGGER_DEADLOCK),
                // It waits for a trigger, and nothing is wired to that input.
                "DIGITAL2" if unit.is_under("READ") => Ok(None),
                _ => unit.answer(real(value)),
            }
        } else if unit.is("TRIGger:ACQuire:SOURce") {
            unit.choice(&mut self.trigger_source, &TRIGGER_SOURCES)
        } else if unit.is("SYSTem:COMMunicate:RLSTate") {
            unit.choice(&mut self.panel, &PANEL_STATES)
        } else {
            self.settings.execute(unit)
        }
    }

    fn settle(&mut self) {
        let seconds = std::mem::replace(&mut self.settled_at, Instant::now()).elapsed().as_secs_f64();
        if self.settings.input {
            self.seconds_on += seconds;
        }
        self.amp_hours += self.point.amps * seconds / 3600.0;
        self.watt_hours += self.point.watts() * seconds / 3600.0;
        self.settings.clamp();
        if let Some(trip) = self.rail.draw(self.settings.sink()) {
            self.settings.alarm = Some(trip);
            self.settings.input = false;
        }
        self.point = self.rail.point();
    }

    fn after_panel(&mut self) {
        self.rail.drop_sample();
    }

    fn force_on(&mut self, function: &str) -> bool {
        self.settings.short |= function == "short";
        function == "short"
    }

    fn no_error(&self) -> &'static str {
        "+0,\"No error\""
    }

    fn conditions(&self) -> [u16; 2] {
        let regulating = match self.settings.mode {
            Mode::Cv => 1,
            Mode::Cc => 1 << 1,
            Mode::Cr => 1 << 2,
            Mode::Cp => 1 << 3,
            Mode::Arb => 0,
        };
        let operation = if self.settings.input { regulating | 1 << 8 } else { 0 };
        let questionable = match self.settings.alarm {
            None => 0,
            Some(Trip::OverVoltage) => 1,
            Some(Trip::OverCurrent) => 1 << 1,
            Some(Trip::OverPower) => 1 << 3,
            Some(Trip::UnderVoltage) => 1 << 9,
        };
        [operation, questionable]
    }

    fn state(&self) -> serde_json::Value {
        let mut state = json!(self.settings);
        state["trigger_source"] = self.trigger_source.into();
        state["measured"] = self.point.report();
        self.rail.battery().inspect(|battery| state["battery"] = battery.report());
        state
    }
}
