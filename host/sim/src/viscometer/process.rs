//! The physics and the programs, with no OPC UA in them.

use serde::Serialize;

const AMBIENT_CELSIUS: f64 = 22.0;
const FULL_SCALE_TORQUE: f64 = 0.7187;

pub struct Template {
    pub name: &'static str,
    pub rpm: f64,
    /// One step for each.
    pub temperatures: &'static [f64],
    pub step_seconds: f64,
}

pub static TEMPLATES: [Template; 3] = [
    Template { name: "Analytical Method A (30rpm)", rpm: 30.0, temperatures: &[30.0, 40.0, 50.0], step_seconds: 4.0 },
    Template { name: "Analytical Method B (50rpm)", rpm: 50.0, temperatures: &[30.0, 40.0, 50.0], step_seconds: 4.0 },
    Template { name: "Analytical Method C (short)", rpm: 50.0, temperatures: &[30.0], step_seconds: 1.0 },
];

impl Template {
    pub fn seconds(&self) -> f64 {
        self.step_seconds * self.temperatures.len() as f64
    }

    pub fn step_name(&self, step: usize) -> String {
        format!("Viscosity {}°C", self.temperatures[step])
    }
}

#[derive(Serialize)]
pub struct Controller {
    pub target: f64,
    pub current: f64,
    pub running: bool,
}

impl Controller {
    /// Closes in on the target while running, and on `rest` otherwise. The hardware saturates at 200.
    fn advance(&mut self, seconds: f64, rest: f64, time_constant: f64) {
        let goal = if self.running && !self.target.is_nan() { self.target.clamp(rest.min(20.0), 200.0) } else { rest };
        self.current = goal + (self.current - goal) * (-seconds / time_constant).exp();
    }
}

pub struct Process {
    pub temperature: Controller,
    pub speed: Controller,
}

impl Default for Process {
    fn default() -> Self {
        Self {
            temperature: Controller { target: 25.0, current: AMBIENT_CELSIUS, running: false },
            speed: Controller { target: 30.0, current: 0.0, running: false },
        }
    }
}

impl Process {
    pub fn advance(&mut self, seconds: f64) {
        self.temperature.advance(seconds, AMBIENT_CELSIUS, if self.temperature.running { 0.5 } else { 10.0 });
        self.speed.advance(seconds, 0.0, 0.1);
    }

    pub fn controllers(&mut self) -> [(&'static str, &mut Controller); 2] {
        [("TemperatureController", &mut self.temperature), ("SpeedController", &mut self.speed)]
    }

    /// Only a turning spindle measures viscosity.
    pub fn is_measuring(&self) -> bool {
        self.speed.current > 0.5
    }

    /// The sample is an oil of 500 mPa·s at 25 °C that follows Arrhenius's law.
    pub fn sensors(&self) -> [(&'static str, f64); 6] {
        let celsius = self.temperature.current;
        let of_sample = 500.0 * (3500.0 * (1.0 / (celsius + 273.15) - 1.0 / 298.15)).exp();
        let viscosity = if self.is_measuring() { of_sample } else { 0.0 };
        let shear_rate = if self.is_measuring() { 0.93 * self.speed.current } else { 0.0 };
        let shear_stress = viscosity * shear_rate / 100.0;
        let relative_torque = shear_stress / 4.65;
        [
            ("Viscosity", viscosity),
            ("Temperature", celsius),
            ("Torque", FULL_SCALE_TORQUE * relative_torque / 100.0),
            ("RelativeTorque", relative_torque),
            ("ShearRate", shear_rate),
            ("ShearStress", shear_stress),
        ]
    }
}
