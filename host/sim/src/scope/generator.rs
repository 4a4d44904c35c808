//! The two signal sources of a DS1000Z-S. Nothing is wired to them.

use serde::Serialize;

use super::words::{self, number, pick, real, word};
use crate::scpi::{Error, Reply, Unit};

const FUNCTIONS: [&str; 6] = ["SINusoid", "SQUare", "RAMP", "PULSe", "NOISe", "DC"];
const LEAVES: [&str; 10] = [
    "OUTPut#[:STATe]",
    "OUTPut#:IMPedance",
    "FUNCtion[:SHAPe]",
    "FREQuency[:FIXed]",
    "VOLTage[:LEVel][:IMMediate][:AMPLitude]",
    "VOLTage[:LEVel][:IMMediate]:OFFSet",
    "PHASe[:ADJust]",
    "PULSe:DCYCle",
    "APPLy",
    "MOD[:STATe]",
];

#[derive(Clone, Serialize)]
pub struct Generator {
    output: bool,
    modulation: bool,
    impedance: String,
    function: String,
    frequency: f64,
    /// Peak to peak.
    amplitude: f64,
    offset: f64,
    phase: f64,
    duty: f64,
}

impl Default for Generator {
    fn default() -> Self {
        let (impedance, function) = ("OMEG".into(), "SIN".into());
        Self {
            output: false,
            modulation: false,
            impedance,
            function,
            frequency: 1e3,
            amplitude: 5.0,
            offset: 0.0,
            phase: 0.0,
            duty: 20.0,
        }
    }
}

pub fn execute(generators: &mut [Generator], unit: &Unit) -> Result<Reply, Error> {
    let count = generators.len();
    let find = |leaf: &str| words::indexed(unit, &format!("[SOURce#:]{leaf}"), count);
    if let Some((index, function)) = FUNCTIONS.iter().find_map(|name| Some((find(&format!("APPLy:{name}"))?, name))) {
        generators[index] = generators[index].applied(pick(function, &FUNCTIONS)?, unit)?;
        return Ok(None);
    }
    let (index, leaf) = LEAVES.iter().find_map(|leaf| Some((find(leaf)?, *leaf))).ok_or(Error::UNDEFINED_HEADER)?;
    let generator = &mut generators[index];
    let reply = generator.execute(leaf, unit);
    generator.fit();
    reply
}

impl Generator {
    /// The highest volts at the output.
    fn peak(&self) -> f64 {
        if self.impedance == "FIFT" { 1.25 } else { 2.5 }
    }

    fn top_frequency(&self) -> f64 {
        match &*self.function {
            "SQU" => 15e6,
            "PULS" => 1e6,
            "RAMP" => 1e5,
            _ => 25e6,
        }
    }

    fn top_offset(&self) -> f64 {
        if self.function == "DC" { self.peak() } else { self.peak() - self.amplitude / 2.0 }
    }

    /// One setting narrows the range of another, which then gives way.
    fn fit(&mut self) {
        self.frequency = self.frequency.min(self.top_frequency());
        self.amplitude = self.amplitude.min(2.0 * self.peak());
        self.offset = self.offset.clamp(-self.top_offset(), self.top_offset());
    }

    fn execute(&mut self, leaf: &str, unit: &Unit) -> Result<Reply, Error> {
        let (peak, hertz, offset) = (self.peak(), self.top_frequency(), self.top_offset());
        match leaf {
            "OUTPut#[:STATe]" if unit.query => unit.answer(if self.output { "ON" } else { "OFF" }),
            "OUTPut#[:STATe]" => unit.switch(&mut self.output),
            "MOD[:STATe]" => unit.switch(&mut self.modulation),
            "OUTPut#:IMPedance" => word(unit, &mut self.impedance, &["OMEG", "FIFTy"]),
            "FUNCtion[:SHAPe]" => word(unit, &mut self.function, &FUNCTIONS),
            "FREQuency[:FIXed]" => number(unit, &mut self.frequency, [0.1, hertz], "HZ"),
            "PHASe[:ADJust]" => number(unit, &mut self.phase, [0.0, 360.0], ""),
            "PULSe:DCYCle" => number(unit, &mut self.duty, [10.0, 90.0], ""),
            "APPLy" => {
                let numbers = [self.frequency, self.amplitude, self.offset, self.phase].map(real).join(",");
                unit.answer(format!("{},{numbers}", self.function))
            }
            _ if leaf.ends_with("OFFSet") => number(unit, &mut self.offset, [-offset, offset], "V"),
            _ => number(unit, &mut self.amplitude, [peak / 125.0, 2.0 * peak], "V"),
        }
    }

    /// `APPLy` takes frequency, amplitude, offset and phase by position; noise has no frequency.
    fn applied(&self, function: String, unit: &Unit) -> Result<Self, Error> {
        if unit.query || function == "DC" {
            return Err(Error::UNDEFINED_HEADER);
        }
        let leaves = if function == "NOIS" { &LEAVES[4..6] } else { &LEAVES[3..7] };
        if unit.words().len() > leaves.len() {
            return Err(Error::EXTRA_PARAMETER);
        }
        let mut next = Self { function, ..self.clone() };
        for (position, leaf) in leaves.iter().enumerate().take(unit.words().len()) {
            next.execute(leaf, &unit.only(position))?;
        }
        next.fit();
        Ok(next)
    }
}
