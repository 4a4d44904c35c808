//! The simulated circuit, as the simulators' trace shows it.

use std::fmt;

use serde::Deserialize;
use serde_json::Value;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Channel {
    pub alias: &'static str,
    pub name: &'static str,
}

pub const SUPPLIES: [Channel; 3] = [
    Channel { alias: "psu", name: "CH1" },
    Channel { alias: "psu", name: "CH2" },
    Channel { alias: "psu", name: "CH3" },
];
/// It feeds a board, which can develop a short.
pub const BOARD: Channel = SUPPLIES[2];
/// The PLZ405W, on CH1 of the supply.
pub const KIKUSUI: Channel = Channel { alias: "load", name: "CH1" };
/// The DL3021, on CH2 of the supply.
pub const RIGOL: Channel = Channel { alias: "load2", name: "CH1" };

impl Channel {
    pub fn is_load(self) -> bool {
        self.alias != "psu"
    }
}

impl fmt::Display for Channel {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} of {}", self.name, self.alias)
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Quantity {
    Voltage,
    Current,
    Power,
}

impl Quantity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Voltage => "voltage",
            Self::Current => "current",
            Self::Power => "power",
        }
    }
}

/// Every instrument at one moment.
#[derive(Deserialize)]
pub struct State(Value);

impl State {
    pub fn of(&self, channel: Channel) -> &Value {
        let instrument = &self.0[channel.alias];
        if channel.is_load() { instrument } else { &instrument[channel.name] }
    }

    pub fn is_on(&self, channel: Channel) -> bool {
        self.of(channel)[if channel.is_load() { "input" } else { "output" }].as_bool().unwrap()
    }

    pub fn has_tripped(&self, channel: Channel) -> bool {
        let it = self.of(channel);
        !it["alarm"].is_null() || it["voltage"]["tripped"] == true || it["current"]["tripped"] == true
    }

    pub fn setpoint(&self, channel: Channel, quantity: Quantity) -> f64 {
        let level = &self.of(channel)[quantity.name()];
        if channel.is_load() { level } else { &level["setpoint"] }.as_f64().unwrap()
    }

    pub fn amps(&self, channel: Channel) -> f64 {
        self.of(channel)["measured"]["amps"].as_f64().unwrap()
    }

    /// What a rule is about: what a load really draws, and what a supply is set to.
    pub fn amount(&self, channel: Channel, quantity: Quantity) -> f64 {
        let measured = |key: &str| self.of(channel)["measured"][key].as_f64().unwrap();
        match (channel.is_load(), quantity) {
            (true, Quantity::Voltage) => measured("volts"),
            (true, Quantity::Current) => measured("amps"),
            (true, Quantity::Power) => measured("watts"),
            (false, Quantity::Power) => {
                self.setpoint(channel, Quantity::Voltage) * self.setpoint(channel, Quantity::Current)
            }
            (false, _) => self.setpoint(channel, quantity),
        }
    }
}

/// One message that tried to set something.
#[derive(Deserialize)]
pub struct Event {
    pub time: f64,
    pub alias: String,
    source: String,
    pub message: String,
    pub before: State,
    pub after: State,
}

impl Event {
    /// Nothing else has a link to the simulators.
    pub fn is_from_labgate(&self) -> bool {
        self.source == "link"
    }

    pub fn switches_on(&self, channel: Channel) -> bool {
        !self.before.is_on(channel) && self.after.is_on(channel)
    }

    pub fn switches_off(&self, channel: Channel) -> bool {
        self.before.is_on(channel) && !self.after.is_on(channel)
    }
}

#[derive(Deserialize)]
pub struct Trace {
    pub events: Vec<Event>,
    pub state: State,
}
