//! A Rigol DL3021 electronic load: 150 V, 40 A, 200 W.

use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::json;

use super::circuit::{Demand, Protection, Rail, Sink, Trip};
use super::scpi::{Bounds, Device, Error, Reply, Unit, reply};
use super::simulator::Simulator;
use super::site::{Lead, Site};

/// The resistance of the input when it is fully on.
const MIN_OHMS: f64 = 0.025;
/// How long after a switch-on the load first shows a current.
const ONSET: Duration = Duration::from_millis(700);
const MODES: [(&str, &str); 4] = [("CURRent", "CC"), ("RESistance", "CR"), ("VOLTage", "CV"), ("POWer", "CP")];
const PROGRAMS: [(&str, &str); 6] =
    [("FIXed", "FIX"), ("LIST", "LIST"), ("WAVe", "WAV"), ("BATTery", "BATT"), ("OCP", "OCP"), ("OPP", "OPP")];

pub(super) fn start(site: Site, lead: Lead) -> anyhow::Result<Simulator> {
    let description = format!("A simulated electronic load, wired to {}", lead.from);
    Simulator::scpi(["load", "rigol-dl3000", "DL3021"], description, Load::new(lead.rail), site)
}

#[derive(Serialize)]
struct Load {
    input: bool,
    /// Only a key changes it, and no query reads it.
    short: bool,
    mode: &'static str,
    /// `WAV` is only a display, and holds a fixed level as `FIX` does.
    program: &'static str,
    /// Whether the transient generator is armed.
    transient: bool,
    current: f64,
    resistance: f64,
    voltage: f64,
    power: f64,
    /// Each range is its top.
    current_range: f64,
    resistance_range: f64,
    voltage_range: f64,
    slew: f64,
    /// What every program and the transient generator draw: the simulator keeps one level in place of their tables.
    program_current: f64,
    alarm: Option<Trip>,
    #[serde(skip)]
    switched_on: Option<Instant>,
    #[serde(skip)]
    is_at_panel: bool,
    #[serde(skip)]
    rail: Rail,
}

impl Load {
    fn new(rail: Rail) -> Self {
        Self {
            input: false,
            short: false,
            mode: "CC",
            program: "FIX",
            transient: false,
            current: 0.0,
            resistance: 2.0,
            voltage: 0.0,
            power: 0.0,
            current_range: 4.0,
            resistance_range: 15000.0,
            voltage_range: 150.0,
            slew: 0.001,
            program_current: 2.0,
            alarm: None,
            switched_on: None,
            is_at_panel: false,
            rail,
        }
    }

    fn ohms(&self) -> Bounds {
        Bounds { min: if self.resistance_range > 15.0 { 2.0 } else { 0.08 }, max: self.resistance_range, unit: "OHM" }
    }

    fn press_key(&mut self, unit: &Unit) -> Result<Reply, Error> {
        let mut key = 0;
        unit.mask(&mut key, 42)?;
        self.input ^= key == 32;
        self.short ^= key == 33;
        Ok(None)
    }

    fn switch_input(&mut self, unit: &Unit) -> Result<Reply, Error> {
        let was_on = self.input;
        let reply = unit.switch(&mut self.input)?;
        if self.input && !was_on {
            self.switched_on = (!self.is_at_panel).then(Instant::now);
        }
        Ok(reply)
    }

    /// Once it has left `FIX`, no command from a link takes it back to a fixed level, and no error says so.
    fn choose_program(&mut self, unit: &Unit) -> Result<Reply, Error> {
        let mut chosen = self.program;
        let reply = unit.choice(&mut chosen, &PROGRAMS)?;
        if self.is_at_panel || self.program == "FIX" || !is_fixed(chosen) {
            self.program = chosen;
        }
        Ok(reply)
    }

    fn measurement(&self, unit: &Unit) -> Option<f64> {
        let mut point = self.rail.point();
        if self.switched_on.is_some_and(|time| time.elapsed() < ONSET) {
            point.amps = 0.0;
        }
        let ohms = if point.amps > 0.0 { point.volts / point.amps } else { 9.9e37 };
        let readings =
            [("[:VOLTage]", point.volts), (":CURRent", point.amps), (":POWer", point.watts()), (":RESistance", ohms)];
        let asked = |leaf| ["MEASure", "FETCh"].iter().any(|root| unit.is(&format!("{root}{leaf}[:DC]")));
        readings.into_iter().find(|(leaf, _)| asked(*leaf)).map(|(_, value)| value)
    }

    fn sink(&self) -> Sink {
        let demand = match self.mode {
            _ if !self.input => return Sink::default(),
            _ if self.short => Demand::Volts(0.0),
            _ if self.transient || !is_fixed(self.program) => Demand::Amps(self.program_current),
            "CR" => Demand::Siemens(1.0 / self.resistance),
            "CV" => Demand::Volts(self.voltage),
            "CP" => Demand::Watts(self.power),
            _ => Demand::Amps(self.current),
        };
        let [over_current, over_power] = [44.0, 220.0].map(|level| Protection { level, trips: true });
        Sink { demand, min_ohms: MIN_OHMS, over_current, over_power, under_voltage: Protection::NONE }
    }
}

impl Device for Load {
    fn identity(&self, serial: &str) -> String {
        format!("RIGOL TECHNOLOGIES,DL3021,{serial},00.01.05.00.01")
    }

    fn reset(&mut self) {
        let program = if self.is_at_panel { "FIX" } else { self.program };
        *self = Self { program, is_at_panel: self.is_at_panel, ..Self::new(self.rail.clone()) };
    }

    fn execute(&mut self, unit: &Unit) -> Result<Reply, Error> {
        if let Some(value) = self.measurement(unit) {
            return unit.answer(format!("{value:.6}"));
        }
        let source = |rest: &str| unit.is(&format!("[SOURce:]{rest}"));
        let level = |quantity: &str| source(&format!("{quantity}[:LEVel][:IMMediate]"));
        let command = |pattern: &str| unit.is(pattern) && !unit.query;
        let up_to = |max, unit| Bounds { min: 0.0, max, unit };
        let ohms = self.ohms();
        match () {
            () if level("CURRent") => decimal(unit, &mut self.current, up_to(self.current_range, "A"), 0.0),
            () if level("RESistance") => decimal(unit, &mut self.resistance, ohms, 2.0),
            () if level("VOLTage") => decimal(unit, &mut self.voltage, up_to(self.voltage_range, "V"), 0.0),
            () if level("POWer") => decimal(unit, &mut self.power, up_to(200.0, "W"), 0.0),
            () if source("CURRent:SLEW[:BOTH]") => decimal(unit, &mut self.slew, up_to(3.0, ""), 0.001),
            () if source("CURRent:RANGe") => range(unit, &mut self.current_range, 4.0, up_to(40.0, "A")),
            () if source("RESistance:RANGe") => range(unit, &mut self.resistance_range, 15.0, up_to(15000.0, "OHM")),
            () if source("VOLTage:RANGe") => range(unit, &mut self.voltage_range, 15.0, up_to(150.0, "V")),
            () if source("BATTary[:LEVel][:IMMediate]") || source("OCP:ISET") || source("CURRent:TRANsient:ALEVel") => {
                decimal(unit, &mut self.program_current, up_to(40.0, "A"), 0.0)
            }
            () if source("FUNCtion") && unit.query => unit.answer(self.mode),
            () if source("FUNCtion") => unit.choice(&mut self.mode, &MODES),
            () if source("FUNCtion:MODE") => self.choose_program(unit),
            () if source("TRANsient[:STATe]") => unit.switch(&mut self.transient),
            () if source("INPut[:STATe]") => self.switch_input(unit),
            // Only the battery test counts these.
            () if unit.is("FETCh:CAPability") || unit.is("FETCh:WATThours") => unit.answer("0.000000"),
            () if command("SYSTem:KEY") => self.press_key(unit),
            () if command("DEBug:KEY") => Ok(None),
            () if command("TRIGger[:IMMediate]") || command("*TRG") => {
                self.input = true;
                Ok(None)
            }
            () => Err(Error::UNDEFINED_HEADER),
        }
    }

    fn settle(&mut self) {
        // A new range pulls the setpoint into it.
        let ohms = self.ohms();
        self.resistance = self.resistance.clamp(ohms.min, ohms.max);
        self.current = self.current.min(self.current_range);
        self.voltage = self.voltage.min(self.voltage_range);
        if self.input {
            self.alarm = None;
        }
        if let Some(trip) = self.rail.draw(self.sink()) {
            (self.input, self.alarm) = (false, Some(trip));
        }
    }

    fn before_panel(&mut self) {
        self.is_at_panel = true;
    }

    fn after_panel(&mut self) {
        self.is_at_panel = false;
        self.rail.drop_sample();
    }

    fn force_on(&mut self, function: &str) -> bool {
        if function == "list" {
            self.program = "LIST";
        }
        function == "list"
    }

    fn conditions(&self) -> [u16; 2] {
        let cause = |trip| if trip == Trip::OverCurrent { 1 << 1 } else { 1 << 3 };
        [0, self.alarm.map_or(0, |trip| cause(trip) | 1 << 13)]
    }

    fn state(&self) -> serde_json::Value {
        let mut state = json!(self);
        state["measured"] = self.rail.point().report();
        self.rail.battery().inspect(|battery| state["battery"] = battery.report());
        state
    }
}

fn is_fixed(program: &str) -> bool {
    matches!(program, "FIX" | "WAV")
}

/// Sets a number, or answers it with six decimals.
fn decimal(unit: &Unit, setting: &mut f64, bounds: Bounds, default: f64) -> Result<Reply, Error> {
    let keywords = [("MINimum", bounds.min), ("MAXimum", bounds.max), ("DEFault", default)];
    match (unit.query, keywords.into_iter().find(|(keyword, _)| unit.says(keyword))) {
        (true, Some((_, value))) => reply(format!("{value:.6}")),
        (true, None) => unit.answer(format!("{setting:.6}")),
        (false, Some((_, value))) => {
            *setting = value;
            Ok(None)
        }
        (false, None) => unit.number(setting, bounds),
    }
}

/// Chooses the lowest range that holds the value.
fn range(unit: &Unit, top: &mut f64, low: f64, bounds: Bounds) -> Result<Reply, Error> {
    let reply = decimal(unit, top, bounds, low)?;
    *top = if *top > low { bounds.max } else { low };
    Ok(reply)
}
