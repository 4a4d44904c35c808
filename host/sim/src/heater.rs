//! A bath with a heater and a pump. Its thermostat sits in the flow, so without that the heater runs away.

use std::time::Instant;

use serde::Serialize;
use serde_json::json;

use super::scpi::{Bounds, Device, Error, Reply, Unit};
use super::simulator::Simulator;
use super::site::Site;

pub const DESCRIPTION: &str = include_str!("heater.toml");

const ROOM_C: f64 = 21.0;
const LITRES_PER_MINUTE: f64 = 4.0;
/// In kelvins a second.
const WARMING: f64 = 0.5;
const RUNAWAY: f64 = 5.0;
const MAX_C: f64 = 400.0;
const COOLING_S: f64 = 30.0;

pub(super) fn start(site: Site) -> anyhow::Result<Simulator> {
    let description = "A simulated bath. Its heater overheats unless its pump is running".into();
    let mut simulator = Simulator::scpi(["heater", "scpi-generic", "BATH1"], description, Bath::new(), site)?;
    simulator.instrument.settings = Some(DESCRIPTION);
    Ok(simulator)
}

#[derive(Serialize)]
struct Bath {
    output: bool,
    pump: bool,
    /// Whether the pump turns without moving anything.
    blocked: bool,
    target: f64,
    temperature: f64,
    /// In seconds, or 0 if it is not armed. Only `SYSTem:WDOG:FEED` and arming start its time afresh.
    watchdog: f64,
    watchdog_has_acted: bool,
    #[serde(skip)]
    fed: Instant,
    #[serde(skip)]
    settled: Instant,
    #[serde(skip)]
    is_at_panel: bool,
}

impl Bath {
    fn new() -> Self {
        let now = Instant::now();
        Self {
            output: false,
            pump: false,
            blocked: false,
            target: 37.0,
            temperature: ROOM_C,
            watchdog: 0.0,
            watchdog_has_acted: false,
            fed: now,
            settled: now,
            is_at_panel: false,
        }
    }

    fn flow(&self) -> f64 {
        if self.pump && !self.blocked { LITRES_PER_MINUTE } else { 0.0 }
    }
}

impl Device for Bath {
    fn identity(&self, serial: &str) -> String {
        format!("LABGATE,BATH1,{serial},1.0")
    }

    fn reset(&mut self) {
        *self = Self { temperature: self.temperature, blocked: self.blocked, ..Self::new() };
    }

    fn execute(&mut self, unit: &Unit) -> Result<Reply, Error> {
        match () {
            () if unit.is("HEATer[:STATe]") => unit.switch(&mut self.output),
            () if unit.is("PUMP[:STATe]") => unit.switch(&mut self.pump),
            () if unit.is("TEMPerature") => unit.number(&mut self.target, Bounds { min: 20.0, max: 95.0, unit: "CEL" }),
            () if unit.is("MEASure:TEMPerature") => unit.answer(format!("{:.2}", self.temperature)),
            () if unit.is("MEASure:FLOW") => unit.answer(format!("{:.1}", self.flow())),
            () if unit.is("SYSTem:WDOG") => {
                self.fed = if unit.query { self.fed } else { Instant::now() };
                unit.number(&mut self.watchdog, Bounds { min: 0.0, max: 3600.0, unit: "S" })
            }
            () if unit.is("SYSTem:WDOG:FEED") && !unit.query => {
                self.fed = Instant::now();
                Ok(None)
            }
            () if unit.is("BLOCK") && self.is_at_panel => unit.switch(&mut self.blocked),
            () => Err(Error::UNDEFINED_HEADER),
        }
    }

    fn settle(&mut self) {
        let seconds = std::mem::replace(&mut self.settled, Instant::now()).elapsed().as_secs_f64();
        let cooled = ROOM_C + (self.temperature - ROOM_C) * (-seconds / COOLING_S).exp();
        self.temperature = match self.output {
            true if self.flow() == 0.0 => MAX_C.min(self.temperature + RUNAWAY * seconds),
            true => self.target.min(self.temperature + WARMING * seconds).max(cooled),
            false => cooled,
        };
        if self.watchdog > 0.0 && self.fed.elapsed().as_secs_f64() > self.watchdog {
            self.output = false;
            self.watchdog = 0.0;
            self.watchdog_has_acted = true;
        }
    }

    fn before_panel(&mut self) {
        self.is_at_panel = true;
    }

    fn after_panel(&mut self) {
        self.is_at_panel = false;
    }

    fn conditions(&self) -> [u16; 2] {
        [0, 0]
    }

    fn state(&self) -> serde_json::Value {
        let mut state = json!(self);
        state["flow"] = self.flow().into();
        state
    }
}
